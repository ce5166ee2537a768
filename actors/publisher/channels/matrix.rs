//! A Matrix room, through the client-server API.

use std::collections::BTreeSet;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::request::Builder;
use http::{Method, Request, Response};
use serde_json::{Value, json};
use url::Url;

use super::markup::{self, PLAIN, escape_html};
use super::segment;
use crate::model::channel::Destination;
use crate::model::channel::kind::{CHAT, Kind, Message, Profile, Reading, Retraction};
use crate::model::error::ContentError;
use crate::model::post::{Details, Mention};
use crate::model::text::split::Unit;

/// Of an event's 65,536 bytes, the server's own fields need some.
const MAX_CONTENT_BYTES: usize = 62_000;

#[derive(Debug)]
pub struct Matrix;

fn in_room(request: Builder, to: &Destination, path: &str) -> Builder {
    let room = segment(to.option("room").unwrap_or_default());
    request
        .method(Method::PUT)
        .uri(format!(
            "{}/_matrix/client/v3/rooms/{room}/{path}",
            to.base("/_matrix")
        ))
        .header(AUTHORIZATION, to.bearer())
}

/// The value of `m.mentions`: those whom `text` names and `details` allows it to ping.
fn mentions(text: &str, details: &Details) -> Value {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric() && !"@:._=+-".contains(c))
        .map(bare_name);
    let mut mentions = json!({});
    if details.may_ping(Mention::Everyone) && words.clone().any(|word| word == "@room") {
        mentions["room"] = true.into();
    }
    if details.may_ping(Mention::Users) {
        let users: BTreeSet<&str> = words
            .filter(|word| word.starts_with('@') && word.contains(':'))
            .collect();
        if !users.is_empty() {
            mentions["user_ids"] = json!(users);
        }
    }
    mentions
}

/// `cc:@ann:example.org.` as `@ann:example.org`.
fn bare_name(word: &str) -> &str {
    let start = word.find(":@").map_or(0, |colon| colon + 1);
    word[start..].trim_end_matches(['.', ':'])
}

impl Kind for Matrix {
    fn profile(&self) -> &'static Profile {
        // The limit is far below an event's size because the text goes twice, once as HTML.
        &Profile {
            name: "matrix",
            limit: 16_000,
            unit: Unit::Bytes,
            idempotent: true,
            required: &["token", "room"],
            ..CHAT
        }
    }

    fn mistake<'a>(
        &self,
        _: &Url,
        option: &dyn Fn(&str) -> Option<&'a str>,
    ) -> Option<&'static str> {
        if option("room")?.starts_with('!') {
            return None;
        }
        Some("`room` must be the room's id, which starts with `!`; see its advanced settings")
    }

    fn recognises(&self, url: &Url) -> bool {
        url.path().contains("/_matrix")
            || url.host_str().is_some_and(|host| {
                host.starts_with("matrix.") || host.starts_with("matrix-client.")
            })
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
        let Message {
            details,
            title,
            text,
            ..
        } = *message;
        let plain = title.map(|title| format!("{title}\n")).unwrap_or_default()
            + &PLAIN.render(text, details);
        let mut body = json!({ "msgtype": "m.text", "body": plain });
        // With `m.mentions`, clients no longer search the text for names.
        if !details.mentions.is_empty() {
            body["m.mentions"] = mentions(&plain, details);
        }
        let heading = title
            .map(|title| format!("<p><strong>{}</strong></p>", escape_html(title)))
            .unwrap_or_default();
        let html = Value::from(heading + &markup::html(text));
        if !details.plain && body.to_string().len() + html.to_string().len() < MAX_CONTENT_BYTES {
            body["format"] = "org.matrix.custom.html".into();
            body["formatted_body"] = html;
        }
        let path = format!(
            "send/m.room.message/{}",
            segment(&message.idempotency_key())
        );
        in_room(request, to, &path).body(super::json_body(message, &body))
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        let body = super::json(reply);
        // Only older servers give the wait in the body alone.
        let wait_ms = if reply.headers().contains_key(http::header::RETRY_AFTER) {
            None
        } else {
            body["retry_after_ms"].as_f64()
        };
        Reading {
            remote_id: body["event_id"].as_str().map(str::to_owned),
            gone: matches!(
                body["errcode"].as_str(),
                Some("M_UNKNOWN_TOKEN" | "M_FORBIDDEN" | "M_USER_DEACTIVATED")
            ),
            retry_after: wait_ms.map(|ms| crate::outbound::seconds(ms / 1e3)),
            ..Reading::default()
        }
    }

    fn retract(
        &self,
        request: Builder,
        to: &Destination,
        what: &Retraction<'_>,
    ) -> Option<http::Result<Request<Bytes>>> {
        let path = format!("redact/{0}/retract-{0}", segment(what.remote_id));
        Some(in_room(request, to, &path).body(Bytes::from_static(b"{}")))
    }
}
