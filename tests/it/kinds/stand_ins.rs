//! A strict stand-in for each service: it refuses what the service's documentation says that it refuses.

use serde_json::{Value, json};
use testkit::{Answer, Hit};
use unicode_segmentation::UnicodeSegmentation;

pub const TOKEN: &str = "s3cr3t-token";

pub struct StandIn {
    pub kind: &'static str,
    pub path: &'static str,
    /// More keys of its channel.
    pub keys: &'static str,
    /// The text that a request posts, or why the service would refuse it.
    pub judge: fn(&Hit) -> Result<String, &'static str>,
    pub accept: fn(usize) -> Answer,
    /// The body of an error, in the service's own form.
    pub error: &'static str,
    pub gone: fn() -> Answer,
    /// Asks for a wait of at least five seconds.
    pub limited: fn() -> Answer,
    /// The method and the end of the path that delete message 1.
    pub deletes: Option<(&'static str, &'static str)>,
}

fn require(holds: bool, why: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(why) }
}

fn text(value: &Value) -> Result<String, &'static str> {
    value
        .as_str()
        .filter(|text| !text.trim().is_empty())
        .map(str::to_owned)
        .ok_or("no text")
}

fn is_signed_in(hit: &Hit) -> bool {
    hit.header("authorization") == format!("Bearer {TOKEN}")
}

fn retry_after() -> Answer {
    Answer::new(429, "").header("retry-after", 600)
}

/// What Telegram shows of `html`, if its tags are known and nest.
fn telegram_text(html: &str) -> Result<String, &'static str> {
    let (mut pieces, mut open) = (html.split('<'), Vec::new());
    let mut shown = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (tag, rest) = piece.split_once('>').ok_or("unclosed tag")?;
        match (
            tag.strip_prefix('/'),
            tag.split(' ').next().unwrap_or_default(),
        ) {
            (Some(name), _) => require(open.pop() == Some(name), "unmatched end tag")?,
            (None, name @ ("b" | "i" | "s" | "a" | "code" | "pre" | "blockquote")) => {
                open.push(name);
            }
            _ => return Err("unsupported tag"),
        }
        shown += rest;
    }
    let shown = ["&lt;", "&gt;", "&amp;", "&quot;"]
        .iter()
        .fold(shown, |shown, entity| shown.replace(entity, "x"));
    require(open.is_empty() && !shown.contains(['&', '>']), "bad markup").map(|()| shown)
}

fn slack_text(hit: &Hit) -> Result<String, &'static str> {
    let text = text(&hit.json()["text"])?;
    require(
        text.split('<').skip(1).all(|rest| rest.starts_with("http")),
        "a control sequence",
    )?;
    require(text.chars().count() <= 40_000, "truncated").map(|()| text)
}

pub fn stand_in(kind: &str) -> &'static StandIn {
    let found = ALL.iter().find(|service| service.kind == kind);
    found.unwrap_or_else(|| panic!("{kind} needs a stand-in"))
}

pub const ALL: &[StandIn] = &[
    StandIn {
        kind: "discord",
        path: "/api/webhooks/1/s3cr3t-token",
        keys: "",
        judge: |hit| {
            require(
                hit.header("user-agent").starts_with("DiscordBot (")
                    && hit.uri.query() == Some("wait=true"),
                "blocked",
            )?;
            text(&hit.json()["content"])
                .and_then(|text| require(text.chars().count() <= 2000, "too long").map(|()| text))
        },
        accept: |n| Answer::json(200, json!({ "id": n.to_string() })),
        error: r#"{"code": 50035, "message": "Invalid Form Body"}"#,
        gone: || Answer::json(404, json!({ "code": 10015 })),
        limited: || Answer::json(429, json!({ "retry_after": 600.0 })),
        deletes: Some(("DELETE", "/s3cr3t-token/messages/1")),
    },
    StandIn {
        kind: "slack",
        path: "/services/T1/B1/s3cr3t-token",
        keys: "",
        judge: slack_text,
        accept: |_| Answer::new(200, "ok"),
        error: "no_text",
        gone: || Answer::new(404, "no_service"),
        limited: retry_after,
        deletes: None,
    },
    StandIn {
        kind: "slack",
        path: "",
        keys: "token = 's3cr3t-token'\nchat_id = 'general'",
        judge: |hit| {
            require(
                hit.uri == "/api/chat.postMessage" && is_signed_in(hit),
                "not_authed",
            )?;
            require(hit.json()["channel"] == "general", "channel_not_found")?;
            slack_text(hit)
        },
        accept: |n| {
            Answer::json(
                200,
                json!({ "ok": true, "channel": "C1", "ts": format!("{n}.000100") }),
            )
        },
        error: r#"{"ok": false, "error": "invalid_arguments"}"#,
        gone: || Answer::json(200, json!({ "ok": false, "error": "not_in_channel" })),
        limited: retry_after,
        deletes: Some(("POST", "/api/chat.delete")),
    },
    StandIn {
        kind: "teams",
        path: "/workflows/1/invoke?sig=s3cr3t-token",
        keys: "",
        judge: |hit| {
            let attachment = &hit.json()["attachments"][0];
            require(
                hit.body.len() < 28_000 && hit.uri.query() == Some("sig=s3cr3t-token"),
                "refused",
            )?;
            require(
                attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
                    && attachment["content"]["type"] == "AdaptiveCard",
                "no card",
            )?;
            let blocks = attachment["content"]["body"].as_array().ok_or("no body")?;
            let texts = blocks
                .iter()
                .map(|block| text(block.get("text").unwrap_or(&block["inlines"][0]["text"])));
            Ok(texts.collect::<Result<Vec<_>, _>>()?.join("\n"))
        },
        accept: |_| Answer::new(202, ""),
        error: r#"{"error": {"code": "TriggerFailed"}}"#,
        gone: || Answer::json(404, json!({ "error": { "code": "WorkflowNotFound" } })),
        limited: retry_after,
        deletes: None,
    },
    StandIn {
        kind: "telegram",
        path: "",
        keys: "token = 's3cr3t-token'\nchat_id = -100",
        judge: |hit| {
            let body = hit.json();
            require(
                hit.uri == "/bots3cr3t-token/sendMessage"
                    && body["chat_id"] == -100
                    && body["parse_mode"] == "HTML",
                "not found",
            )?;
            let html = text(&body["text"])?;
            require(
                telegram_text(&html)?.encode_utf16().count() <= 4096,
                "too long",
            )
            .map(|()| html)
        },
        accept: |n| Answer::json(200, json!({ "ok": true, "result": { "message_id": n } })),
        error: r#"{"ok": false, "error_code": 400}"#,
        gone: || {
            Answer::json(
                403,
                json!({ "ok": false, "description": "Forbidden: bot was kicked" }),
            )
        },
        limited: || {
            Answer::json(
                429,
                json!({ "ok": false, "parameters": { "retry_after": 600 } }),
            )
        },
        deletes: Some(("POST", "/bots3cr3t-token/deleteMessage")),
    },
    StandIn {
        kind: "mastodon",
        path: "",
        keys: "token = 's3cr3t-token'",
        judge: |hit| {
            require(
                hit.uri == "/api/v1/statuses"
                    && is_signed_in(hit)
                    && !hit.header("idempotency-key").is_empty(),
                "unauthorized",
            )?;
            let text = text(&hit.json()["status"])?;
            let count = |word: &str| {
                if word.starts_with("https://") {
                    24
                } else {
                    word.graphemes(true).count()
                }
            };
            require(
                text.split_inclusive(char::is_whitespace)
                    .map(count)
                    .sum::<usize>()
                    <= 501,
                "too long",
            )
            .map(|()| text)
        },
        accept: |n| Answer::json(200, json!({ "id": n.to_string() })),
        error: r#"{"error": "Validation failed"}"#,
        gone: || Answer::json(401, json!({ "error": "The access token was revoked" })),
        limited: || {
            Answer::new(429, "")
                .header("x-ratelimit-remaining", 0)
                .header("x-ratelimit-reset", "2099-01-01T00:00:00.000000Z")
        },
        deletes: Some(("DELETE", "/api/v1/statuses/1")),
    },
    StandIn {
        kind: "matrix",
        path: "",
        keys: "token = 's3cr3t-token'\nroom = '!r:example.com'",
        judge: |hit| {
            require(
                hit.uri.path().starts_with(
                    "/_matrix/client/v3/rooms/%21r%3Aexample.com/send/m.room.message/",
                ),
                "unrecognized",
            )?;
            let body = hit.json();
            require(
                hit.method == "PUT"
                    && is_signed_in(hit)
                    && body["msgtype"] == "m.text"
                    && hit.body.len() < 65_000,
                "refused",
            )?;
            text(&body["body"]).and(text(body.get("formatted_body").unwrap_or(&body["body"])))
        },
        accept: |n| Answer::json(200, json!({ "event_id": format!("${n}") })),
        error: r#"{"errcode": "M_UNKNOWN"}"#,
        gone: || Answer::json(401, json!({ "errcode": "M_UNKNOWN_TOKEN" })),
        limited: || {
            Answer::json(
                429,
                json!({ "errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 600_000 }),
            )
        },
        deletes: Some(("PUT", "/redact/%241/retract-%241")),
    },
    StandIn {
        kind: "ntfy",
        path: "/s3cr3t-token",
        keys: "",
        judge: |hit| {
            let (body, message) = (hit.json(), text(&hit.json()["message"])?);
            require(
                hit.uri == "/"
                    && body["topic"] == TOKEN
                    && message.len() < 4096
                    && hit.body.len() <= 8192,
                "refused",
            )?;
            Ok(body["title"]
                .as_str()
                .map(|title| format!("{title}\n"))
                .unwrap_or_default()
                + &message)
        },
        accept: |n| Answer::json(200, json!({ "id": n.to_string() })),
        error: r#"{"code": 40009, "error": "invalid topic"}"#,
        gone: || Answer::json(403, json!({ "code": 40301 })),
        limited: || Answer::json(429, json!({ "code": 42908 })),
        deletes: Some(("DELETE", "/s3cr3t-token/1")),
    },
];
