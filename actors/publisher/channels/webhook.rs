//! Any HTTP receiver, following the Standard Webhooks specification.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use http::request::Builder;
use http::{HeaderName, Request};
use jiff::Timestamp;
use serde::Serialize;

use crate::model::channel::Destination;
use crate::model::channel::kind::{CHAT, Kind, Message, Profile};
use crate::model::draft::MAX_BODY_BYTES;
use crate::model::text::split::Unit;

const ID: HeaderName = HeaderName::from_static("webhook-id");
const TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
const SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");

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
            ..CHAT
        }
    }

    fn title_length(&self, _: &str) -> usize {
        0
    }

    fn signing_key(&self, secret: &str) -> Result<hmac::Key, &'static str> {
        let encoded = secret
            .strip_prefix("whsec_")
            .unwrap_or(secret)
            .trim_end_matches('=');
        let key = BASE64_STANDARD_NO_PAD
            .decode(encoded)
            .ok()
            .filter(|key| !key.is_empty());
        let key =
            key.ok_or("it must be whsec_ followed by base64; make one with `echo whsec_$(openssl rand -base64 32)`")?;
        Ok(hmac::Key::new(hmac::HMAC_SHA256, &key))
    }

    fn request(
        &self,
        request: Builder,
        to: &Destination,
        message: &Message<'_>,
    ) -> http::Result<Request<Bytes>> {
        let id = &*message.id.0;
        let sent_at = message.now.as_second();

        let data = Data {
            id,
            title: message.title,
            body: message.text,
        };
        let body = super::json_body(
            message,
            &Event {
                r#type: "post.published",
                timestamp: message.scheduled_at,
                data,
            },
        );
        let mut request = request.header(ID, id).header(TIMESTAMP, sent_at);
        if let Some(key) = &to.signing_key {
            let mut signature = hmac::Context::with_key(key);
            signature.update(format!("{id}.{sent_at}.").as_bytes());
            signature.update(&body);
            request = request.header(
                SIGNATURE,
                format!("v1,{}", BASE64_STANDARD.encode(signature.sign())),
            );
        }
        request.body(body)
    }
}
