//! The Telegram Bot API's `sendMessage`.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use http::{Request, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::markup::{Dialect, Marks, PLAIN, escape_html, without_pings};
use crate::model::channel::Destination;
use crate::model::channel::kind::{CHAT, Kind, Message, Profile, Reading, Retraction};
use crate::model::error::ContentError;
use crate::model::post::Details;
use crate::model::text::split::Unit;
use crate::model::text::value_as_text;

const HTML: Dialect = Dialect {
    escape: escape_html,
    escape_code: escape_html,
    bold: Marks::new("<b>", "</b>"),
    italic: Marks::new("<i>", "</i>"),
    struck: Marks::new("<s>", "</s>"),
    code: Marks::new("<code>", "</code>"),
    code_block: Marks::new("<pre>", "</pre>"),
    quote: Some(Marks::new("<blockquote>", "</blockquote>")),
    bullet: "• ",
    link: |label, url| {
        format!(
            "<a href=\"{}\">{}</a>",
            escape_html(url).replace('"', "&quot;"),
            if label.is_empty() { "link" } else { label }
        )
    },
};

/// What is left of [`HTML`] once Telegram has parsed it, which is what it counts.
const SHOWN: Dialect = Dialect {
    struck: Marks::NONE,
    code: Marks::NONE,
    quote: Some(Marks::NONE),
    link: |label, _| if label.is_empty() { "link" } else { label }.to_owned(),
    ..PLAIN
};
/// The most HTML that a message may have. It leaves room for a title.
const MAX_BYTES: usize = 30_000;
/// Telegram allows one message a second to a person, and twenty a minute to a group or channel.
const SPACING_FOR_A_PERSON: Duration = Duration::from_secs(1);
const SPACING_FOR_A_GROUP: Duration = Duration::from_secs(3);

/// Groups that have become supergroups, by their old ids.
static MIGRATED: Mutex<BTreeMap<String, Value>> = Mutex::new(BTreeMap::new());

#[derive(Debug)]
pub struct Telegram;

fn chat(to: &Destination) -> Value {
    let configured = to.option("chat_id").unwrap_or_default();
    let migrated = MIGRATED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .get(configured)
        .cloned();
    migrated.unwrap_or_else(|| {
        configured
            .parse::<i64>()
            .map_or(configured.into(), Value::from)
    })
}

/// The URL of the API method `name`. The channel's URL may hold the bot's token and a method, or be only the server's.
fn method(to: &Destination, name: &str) -> String {
    let base = to.base("/sendMessage");
    let url_has_token = to.endpoint.path().contains("/bot");
    match to.option("token") {
        Some(token) if !url_has_token => format!("{base}/bot{token}/{name}"),
        _ => format!("{base}/{name}"),
    }
}

impl Kind for Telegram {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "telegram",
            limit: 4096,
            unit: Unit::Utf16,
            required: &["chat_id"],
            optional: &["token", "thread_id"],
            ..CHAT
        }
    }

    fn mistake<'a>(
        &self,
        _: &Url,
        option: &dyn Fn(&str) -> Option<&'a str>,
    ) -> Option<&'static str> {
        match option("thread_id")?.parse::<i64>() {
            Ok(_) => None,
            Err(_) => Some("`thread_id` must be the topic's number"),
        }
    }

    fn recognises(&self, url: &Url) -> bool {
        url.host_str() == Some("api.telegram.org")
    }

    fn also_requires(&self, url: &Url) -> Option<&'static str> {
        if url.path().contains("/bot") {
            None
        } else {
            Some("token")
        }
    }

    fn length(&self, text: &str, details: &Details) -> usize {
        let fits = text.len() <= MAX_BYTES && HTML.render(text, details).len() <= MAX_BYTES;
        let shown = if fits {
            SHOWN.render(text, details)
        } else {
            text.to_owned()
        };
        Unit::Utf16.measure(&without_pings(&shown, details))
    }

    fn spacing(&self, to: &Destination) -> Option<Duration> {
        // Only a person's chat has an id that is a positive number.
        if chat(to).as_u64().is_some() {
            Some(SPACING_FOR_A_PERSON)
        } else {
            Some(SPACING_FOR_A_GROUP)
        }
    }

    fn check_markdown(&self, markdown: &str) -> Result<(), ContentError> {
        super::markup::check(markdown)
    }

    fn request(
        &self,
        request: Builder,
        to: &Destination,
        message: &Message<'_>,
    ) -> http::Result<Request<Bytes>> {
        let heading = message
            .title
            .map(|title| format!("<b>{}</b>\n", escape_html(title)))
            .unwrap_or_default();
        let text = heading + &HTML.render(message.text, message.details);
        let mut body = json!({
            "chat_id": chat(to),
            "text": without_pings(&text, message.details),
            "parse_mode": "HTML",
        });
        if let Some(thread) = to.option("thread_id")
            && let Ok(id) = thread.parse::<i64>()
        {
            body["message_thread_id"] = id.into();
        }
        request
            .uri(method(to, "sendMessage"))
            .body(super::json_body(message, &body))
    }

    fn redirect(&self, request: Request<Bytes>, reply: &Response<Bytes>) -> Option<Request<Bytes>> {
        let new_id = super::json(reply)["parameters"]
            .get_mut("migrate_to_chat_id")?
            .take();
        let mut body: Value = serde_json::from_slice(request.body()).ok()?;
        // A deletion must not follow, because in the new chat the same id belongs to another message.
        if body.get("message_id").is_some() {
            return None;
        }
        let old_id = value_as_text(body.get("chat_id")?).into_owned();
        body["chat_id"] = new_id.clone();
        tracing::warn!(old_id, %new_id, "a Telegram group has become a supergroup; put the new chat_id in the config");
        MIGRATED
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(old_id, new_id);
        Some(request.map(|_| body.to_string().into()))
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        let body = super::json(reply);
        let description = body["description"].as_str().unwrap_or_default();
        let is_refused = matches!(
            reply.status(),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
        ) && body["ok"] == false;
        Reading {
            remote_id: body["result"]["message_id"]
                .as_i64()
                .map(|id| id.to_string()),
            gone: is_refused || description.contains("chat not found"),
            retry_after: body["parameters"]["retry_after"]
                .as_f64()
                .map(crate::outbound::seconds),
            already_retracted: description.contains("message to delete not found"),
        }
    }

    fn retract(
        &self,
        request: Builder,
        to: &Destination,
        what: &Retraction<'_>,
    ) -> Option<http::Result<Request<Bytes>>> {
        // A payload names a chat of its own, which need not be the channel's.
        if what.details.payload {
            return None;
        }
        let chat = to.option("chat_id")?;
        let body = json!({ "chat_id": chat, "message_id": what.remote_id.parse::<i64>().ok()? });
        Some(
            request
                .uri(method(to, "deleteMessage"))
                .body(body.to_string().into()),
        )
    }
}
