//! Any HTTP receiver, following the Standard Webhooks specification.

use std::borrow::Cow;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use http::{HeaderName, Request};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::common::{checked_extra, json_body, text_extra};
use crate::markdown;
use crate::model::channel::keys::{Extra, Form, Key, Purpose, Role, Setup};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::limits::MAX_BODY_BYTES;
use crate::model::post::{Content, Details};
use crate::model::secret::SecretError;
use crate::model::text::split::Unit;
use crate::publisher::driver::over_http::{self, Endpoint, Reading};
use crate::publisher::driver::{Answer, Driver, Message, Step, Unsendable};

const ID: HeaderName = HeaderName::from_static("webhook-id");
const TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
const SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");

const SECRET: Key = Key {
    name: "secret",
    help: "sign each request with this whsec_ secret",
    role: Role::Secret,
    is_required: false,
    // A `secret` in the URL's query is the receiver's own.
    query_names: &[],
    example: "whsec_ZXhhbXBsZQ",
};

const PREVIOUS_SECRET: Key = Key {
    name: "previous_secret",
    help: "sign with this secret too, until every receiver has the new one",
    example: "whsec_b2xkZXI",
    ..SECRET
};

const EVENT_TYPE: Extra = Extra {
    name: "event_type",
    flag: "event-type",
    value_name: "TYPE",
    help: "the event's type; a payload then becomes the event's data",
    form: Form::Text,
    purpose: Purpose::Routing,
};
const MAX_EVENT_TYPE_BYTES: usize = 256;

#[derive(Debug)]
pub struct Webhook;

#[derive(Serialize)]
struct Event<'a, D> {
    r#type: &'a str,
    timestamp: Timestamp,
    data: D,
}

#[derive(Serialize)]
struct Data<'a> {
    id: &'a str,
    title: Option<&'a str>,
    body: &'a str,
}

impl Kind for Webhook {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "webhook",
            limit: MAX_BODY_BYTES,
            unit: Unit::Bytes,
            chat: false,
            idempotent: true,
            keys: &[SECRET, PREVIOUS_SECRET],
            extras: &[EVENT_TYPE],
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        let mut signing_keys = Vec::new();
        for key in [&SECRET, &PREVIOUS_SECRET] {
            if let Some(secret) = setup.get(key) {
                signing_keys.push(signing_key(key, secret)?);
            }
        }
        let receiver = Receiver {
            endpoint: Endpoint::new(setup)?,
            signing_keys,
        };
        Ok(receiver.into())
    }

    fn check(&self, details: &Details, _: Option<&Value>) -> Result<(), ContentError> {
        let is_event_type = |text: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
            (1..=MAX_EVENT_TYPE_BYTES).contains(&text.len()) && text.bytes().all(is_allowed)
        };
        let rule = "up to 256 letters, digits, `.`, `_` and `-`, such as order.shipped";
        checked_extra(details, &EVENT_TYPE, is_event_type, rule)
    }

    fn title_length(&self, _: &str) -> usize {
        0
    }

    /// A program gets a template's values as they are.
    fn text<'a>(&self, content: &'a Content) -> Cow<'a, str> {
        markdown::without_guards(&content.body)
    }
}

fn signing_key(key: &Key, secret: &str) -> Result<hmac::Key, SecretError> {
    let encoded = secret
        .strip_prefix("whsec_")
        .unwrap_or(secret)
        .trim_end_matches('=');
    match BASE64_STANDARD_NO_PAD.decode(encoded) {
        Ok(key) if !key.is_empty() => Ok(hmac::Key::new(hmac::HMAC_SHA256, &key)),
        _ => Err(key.unusable(
            "it must be whsec_ followed by base64; make one with `echo whsec_$(openssl rand -base64 32)`",
        )),
    }
}

struct Receiver {
    endpoint: Endpoint,
    signing_keys: Vec<hmac::Key>,
}

impl Driver for Receiver {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let id = &*message.id.0;
        let sent_at = message.now.as_second();

        let body = body(message)?;
        let mut request = self
            .endpoint
            .post()
            .header(ID, id)
            .header(TIMESTAMP, sent_at);
        let sign = |key| {
            let mut signature = hmac::Context::with_key(key);
            signature.update(format!("{id}.{sent_at}.").as_bytes());
            signature.update(&body);
            format!("v1,{}", BASE64_STANDARD.encode(signature.sign()))
        };
        let signatures: Vec<String> = self.signing_keys.iter().map(sign).collect();
        if !signatures.is_empty() {
            request = request.header(SIGNATURE, signatures.join(" "));
        }
        Ok(request.body(body)?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        over_http::send(request, step, |_| Reading::default()).await
    }
}

fn body(message: &Message<'_>) -> Result<Bytes, Unsendable> {
    let event_type = text_extra(message.details, &EVENT_TYPE);
    if let Some(event_type) = event_type
        && message.details.payload
    {
        let not_json =
            |error: serde_json::Error| Unsendable(format!("the payload is not JSON: {error}"));
        let event = Event {
            r#type: event_type,
            timestamp: message.scheduled_at,
            data: serde_json::from_str::<&RawValue>(message.text).map_err(not_json)?,
        };
        return Ok(serde_json::to_vec(&event).map_err(not_json)?.into());
    }
    let event = Event {
        r#type: event_type.unwrap_or("post.published"),
        timestamp: message.scheduled_at,
        data: Data {
            id: &message.id.0,
            title: message.title,
            body: message.text,
        },
    };
    Ok(json_body(message, &event))
}
