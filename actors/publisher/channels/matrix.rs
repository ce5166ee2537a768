//! A Matrix room, through the client-server API.

use std::collections::BTreeSet;

use bytes::Bytes;
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::request::Builder;
use http::{Method, Request, Response};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::common::{ACCESS_TOKEN, bearer, correct_token, is_under, json_body, segment};
use crate::markdown::{self, Document, Plain, escape_html};
use crate::model::channel::keys::{Key, Role, Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::{Details, Mention};
use crate::model::secret::SecretError;
use crate::model::text::split::Unit;
use crate::publisher::driver::over_http::{self, Endpoint, Reading};
use crate::publisher::driver::{Answer, Driver, Message, Retraction, Step, Unsendable, Verdict};

/// Of an event's 65,536 bytes, the server's own fields need some.
const MAX_CONTENT_BYTES: usize = 62_000;

const ROOM: Key = Key {
    name: "room",
    help: "the room's id, which starts with !",
    role: Role::Place,
    is_required: true,
    query_names: &["room"],
    example: "!room:service.invalid",
};

#[derive(Debug)]
pub struct Matrix;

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
            retracts: true,
            keys: &[ACCESS_TOKEN, ROOM],
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        let id = setup.require(&ROOM)?;
        if !id.starts_with('!') {
            return Err(ROOM.unusable(
                "it must be the room's id, which starts with `!`; see its advanced settings",
            ));
        }
        let server = setup.base_before("/_matrix");
        let room = Room {
            endpoint: Endpoint::new(setup)?,
            url: format!("{server}/_matrix/client/v3/rooms/{}", segment(id)),
            authorization: bearer(setup.require(&ACCESS_TOKEN)?),
        };
        Ok(room.into())
    }

    fn correct(&self, pasted: &mut Setup) -> Result<(), SecretError> {
        if is_under(&pasted.url, "matrix.to") || pasted.url.host_str() == Some("app.element.io") {
            return Err(unusable_url(
                "it is a link to a room; give the URL of the account's homeserver",
            ));
        }
        correct_token(pasted);
        if let Some(room) = pasted.get(&ROOM) {
            let id = room_in_link(room);
            pasted.set(&ROOM, id);
        }
        Ok(())
    }

    fn recognises(&self, url: &Url) -> bool {
        url.path().contains("/_matrix")
            || url.host_str().is_some_and(|host| {
                host.starts_with("matrix.") || host.starts_with("matrix-client.")
            })
    }

    fn check_markdown(&self, markdown: &str) -> Result<(), ContentError> {
        markdown::check(markdown)
    }
}

/// The room in a link such as `https://matrix.to/#/!id:example.org?via=example.org`. Other text stays as it is.
fn room_in_link(text: &str) -> String {
    let Some((_, route)) = text.split_once("/#/") else {
        return text.to_owned();
    };
    let route = route.strip_prefix("room/").unwrap_or(route);
    let room = route.split(['/', '?']).next().unwrap_or_default();
    percent_decode_str(room).decode_utf8_lossy().into_owned()
}

struct Room {
    endpoint: Endpoint,
    /// The URL under which the homeserver has the room.
    url: String,
    authorization: String,
}

impl Room {
    fn put(&self, path: &str) -> Builder {
        self.endpoint
            .post()
            .method(Method::PUT)
            .uri(format!("{}/{path}", self.url))
            .header(AUTHORIZATION, &self.authorization)
    }
}

impl Driver for Room {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let Message {
            details,
            title,
            text,
            ..
        } = *message;
        let document = Document::of_post(text, details);
        let plain =
            title.map(|title| format!("{title}\n")).unwrap_or_default() + &document.write(&Plain);
        let mut body = json!({ "msgtype": "m.text", "body": plain });
        // With `m.mentions`, clients no longer search the text for names.
        if !details.mentions.is_empty() {
            body["m.mentions"] = mentions(&plain, details);
        }
        let heading = title
            .map(|title| format!("<p><strong>{}</strong></p>", escape_html(title)))
            .unwrap_or_default();
        let html = Value::from(heading + &document.html());
        if !details.plain && body.to_string().len() + html.to_string().len() < MAX_CONTENT_BYTES {
            body["format"] = "org.matrix.custom.html".into();
            body["formatted_body"] = html;
        }
        let path = format!(
            "send/m.room.message/{}",
            segment(&message.idempotency_key())
        );
        Ok(self.put(&path).body(json_body(message, &body))?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        over_http::send(request, step, read).await
    }

    async fn retract(&self, what: &Retraction, step: &Step) -> Answer {
        let path = format!("redact/{0}/retract-{0}", segment(&what.remote.id));
        let request = self.put(&path).body(Bytes::from_static(b"{}"));
        over_http::send_built(request, step, read).await
    }
}

fn read(reply: &Response<Bytes>) -> Reading {
    let body = over_http::json(reply);
    // Only older servers give the wait in the body alone.
    let wait_ms = if reply.headers().contains_key(RETRY_AFTER) {
        None
    } else {
        body["retry_after_ms"].as_f64()
    };
    let error = body["errcode"].as_str().map(|code| match code {
        "M_UNKNOWN_TOKEN" | "M_FORBIDDEN" | "M_USER_DEACTIVATED" => Verdict::Gone,
        _ => Verdict::Refused,
    });
    Reading {
        remote_id: body["event_id"].as_str().map(str::to_owned),
        error,
        retry_after: wait_ms.map(|ms| crate::outbound::seconds(ms / 1e3)),
        ..Reading::default()
    }
}
