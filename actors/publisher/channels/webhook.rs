//! Any HTTP receiver, following the Standard Webhooks specification.

use std::borrow::Cow;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use http::{HeaderName, Request};
use jiff::Timestamp;
use serde::Serialize;

use super::common::json_body;
use crate::markdown;
use crate::model::channel::keys::{Key, Role, Setup};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::post::Content;
use crate::model::post::limits::MAX_BODY_BYTES;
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

#[derive(Debug)]
pub struct Webhook;

#[derive(Serialize)]
struct Event<'a> {
    r#type: &'static str,
    timestamp: Timestamp,
    data: Data<'a>,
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
            keys: &[SECRET],
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        let receiver = Receiver {
            endpoint: Endpoint::new(setup)?,
            signing_key: setup.get(&SECRET).map(signing_key).transpose()?,
        };
        Ok(receiver.into())
    }

    fn title_length(&self, _: &str) -> usize {
        0
    }

    /// A program gets a template's values as they are.
    fn text<'a>(&self, content: &'a Content) -> Cow<'a, str> {
        markdown::without_guards(&content.body)
    }
}

fn signing_key(secret: &str) -> Result<hmac::Key, SecretError> {
    let encoded = secret
        .strip_prefix("whsec_")
        .unwrap_or(secret)
        .trim_end_matches('=');
    match BASE64_STANDARD_NO_PAD.decode(encoded) {
        Ok(key) if !key.is_empty() => Ok(hmac::Key::new(hmac::HMAC_SHA256, &key)),
        _ => Err(SECRET.unusable(
            "it must be whsec_ followed by base64; make one with `echo whsec_$(openssl rand -base64 32)`",
        )),
    }
}

struct Receiver {
    endpoint: Endpoint,
    signing_key: Option<hmac::Key>,
}

impl Driver for Receiver {
    type Prepared = Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Request<Bytes>, Unsendable> {
        let id = &*message.id.0;
        let sent_at = message.now.as_second();

        let data = Data {
            id,
            title: message.title,
            body: message.text,
        };
        let body = json_body(
            message,
            &Event {
                r#type: "post.published",
                timestamp: message.scheduled_at,
                data,
            },
        );
        let mut request = self
            .endpoint
            .post()
            .header(ID, id)
            .header(TIMESTAMP, sent_at);
        if let Some(key) = &self.signing_key {
            let mut signature = hmac::Context::with_key(key);
            signature.update(format!("{id}.{sent_at}.").as_bytes());
            signature.update(&body);
            request = request.header(
                SIGNATURE,
                format!("v1,{}", BASE64_STANDARD.encode(signature.sign())),
            );
        }
        Ok(request.body(body)?)
    }

    async fn send(&self, request: Request<Bytes>, step: &Step) -> Answer {
        over_http::send(request, step, |_| Reading::default()).await
    }
}
