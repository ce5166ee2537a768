//! Discord's Execute Webhook.

use bytes::Bytes;
use http::request::Builder;
use http::{Request, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;

use crate::model::channel::Destination;
use crate::model::error::ContentError;
use crate::model::kind::{Kind, Message, Profile, Reading};
use crate::model::post::Mention;
use crate::model::split::Unit;

const UNKNOWN_WEBHOOK: u64 = 10015;
const INVALID_WEBHOOK_TOKEN: u64 = 50027;

#[derive(Debug)]
pub struct Discord;

impl Kind for Discord {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "discord",
            limit: 2000,
            unit: Unit::CodePoints,
            chat: true,
            idempotent: false,
            // Cloudflare may block any other form.
            user_agent: concat!("DiscordBot (ak-scheduler, ", env!("CARGO_PKG_VERSION"), ")"),
        }
    }

    fn recognises(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let domain = ["ptb.", "canary.", "www."].iter().find_map(|prefix| host.strip_prefix(prefix)).unwrap_or(host);
        ["discord.com", "discordapp.com"].contains(&domain)
    }

    fn endpoint(&self, mut url: Url) -> Url {
        // A URL without a version gets v6, where `retry_after` is in milliseconds.
        if let Some((_, hook)) = url.path().split_once("/webhooks/").filter(|_| self.recognises(&url)) {
            url.set_path(&format!("/api/v10/webhooks/{hook}"));
        }
        // Without `wait`, Discord answers 204 even when it did not save the message.
        let kept =
            url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("wait="));
        let query = kept.chain(["wait=true"]).collect::<Vec<_>>().join("&");
        url.set_query(Some(&query));
        url
    }

    fn title_length(&self, title: &str) -> usize {
        heading(title).chars().count()
    }

    fn check_payload(&self, payload: &Value) -> Result<(), ContentError> {
        let has = |field: &str| ![Value::Null, json!(""), json!([])].contains(&payload[field]);
        if !["content", "embeds", "components", "poll"].into_iter().any(has) {
            return Err(ContentError::Payload(
                "Discord needs one of `content`, `embeds`, `components` or `poll`".into(),
            ));
        }
        match (payload["content"].as_str().unwrap_or_default().chars().count(), self.profile().limit) {
            (length, limit) if length <= limit => Ok(()),
            (length, limit) => {
                Err(ContentError::Payload(format!("its `content` has {length} characters and Discord takes {limit}")))
            }
        }
    }

    fn request(&self, request: Builder, _: &Destination, message: &Message<'_>) -> http::Result<Request<Bytes>> {
        let mut body = json!({ "content": message.title.map(heading).unwrap_or_default() + message.text });
        let mentions = &message.details.mentions;
        if !mentions.is_empty() {
            let allowed = |group: &Mention| mentions.contains(group) || mentions.contains(&Mention::All);
            let groups: Vec<_> =
                [Mention::Users, Mention::Roles, Mention::Everyone].into_iter().filter(allowed).collect();
            body["allowed_mentions"] = json!({ "parse": groups });
        }
        request.body(super::json_body(message, &body))
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let limited = reply.status() == StatusCode::TOO_MANY_REQUESTS;
        Reading {
            remote_id: body["id"].as_str().filter(|_| reply.status().is_success()).map(str::to_owned),
            gone: matches!(body["code"].as_u64(), Some(UNKNOWN_WEBHOOK | INVALID_WEBHOOK_TOKEN)),
            retry_after: body["retry_after"].as_f64().filter(|_| limited).map(crate::outbound::seconds),
        }
    }
}

/// `title` as a bold line, with its own Markdown made literal.
fn heading(title: &str) -> String {
    let mut line = String::from("**");
    for c in title.trim().chars() {
        if "\\*_~`|[]".contains(c) {
            line.push('\\');
        }
        line.push(if c.is_control() { ' ' } else { c });
    }
    line + "**\n"
}
