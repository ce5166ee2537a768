//! An ntfy topic.

use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::request::Builder;
use http::{Request, Response, StatusCode};
use serde_json::json;
use url::Url;

use crate::model::channel::Destination;
use crate::model::channel::kind::{CHAT, Kind, Message, Profile, Reading};
use crate::model::delivery::retry::MAX_PAUSE;
use crate::model::text::split::Unit;

const FORBIDDEN: [u64; 2] = [40101, 40301];
const DAILY_QUOTA: u64 = 42908;
/// ntfy names no wait; its limit gives back one request in this time.
const REFILL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Ntfy;

impl Kind for Ntfy {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "ntfy",
            limit: 4095,
            unit: Unit::Bytes,
            optional: &["token"],
            ..CHAT
        }
    }

    fn mistake<'a>(&self, url: &Url, _: &dyn Fn(&str) -> Option<&'a str>) -> Option<&'static str> {
        if url.path().trim_matches('/').is_empty() {
            return Some("the URL must end in the topic, as in https://ntfy.sh/alerts");
        }
        None
    }

    fn recognises(&self, url: &Url) -> bool {
        url.host_str().is_some_and(|host| host.starts_with("ntfy."))
    }

    fn title_length(&self, _: &str) -> usize {
        0
    }

    fn request(
        &self,
        mut request: Builder,
        to: &Destination,
        message: &Message<'_>,
    ) -> http::Result<Request<Bytes>> {
        // JSON goes to the server's root; at the topic's URL it would be shown as the message.
        let base = to.base("?");
        let (root, topic) = base.rsplit_once('/').unwrap_or_default();
        let mut body =
            json!({ "topic": topic, "message": message.text, "markdown": !message.details.plain });
        if let Some(title) = message.title {
            body["title"] = title.into();
        }
        if to.option("token").is_some() {
            request = request.header(AUTHORIZATION, to.bearer());
        }
        let query = to
            .endpoint
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        request
            .uri(format!("{root}/{query}"))
            .body(super::json_body(message, &body))
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        let body = super::json(reply);
        let code = body["code"].as_u64().unwrap_or(0);
        let names_wait = reply.headers().contains_key(http::header::RETRY_AFTER);
        let retry_after = if reply.status() != StatusCode::TOO_MANY_REQUESTS || names_wait {
            None
        } else if code == DAILY_QUOTA {
            Some(MAX_PAUSE)
        } else {
            Some(REFILL)
        };
        Reading {
            remote_id: body["id"].as_str().map(str::to_owned),
            gone: FORBIDDEN.contains(&code),
            retry_after,
            ..Reading::default()
        }
    }
}
