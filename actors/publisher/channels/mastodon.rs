//! Mastodon statuses. The parts of a split post form a thread.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::request::Builder;
use http::{Method, Request, Response, StatusCode};
use serde_json::json;
use url::Url;

use super::markup::{PLAIN, without_pings};
use crate::model::channel::Destination;
use crate::model::channel::kind::{CHAT, Kind, Message, Profile, Reading, Retraction};
use crate::model::error::ContentError;
use crate::model::post::Content;
use crate::model::text::split::Unit;

const STATUSES: &str = "/api/v1/statuses";

#[derive(Debug)]
pub struct Mastodon;

impl Kind for Mastodon {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "mastodon",
            limit: 500,
            unit: Unit::Toot,
            idempotent: true,
            required: &["token"],
            optional: &["visibility"],
            ..CHAT
        }
    }

    fn mistake<'a>(&self, url: &Url, _: &dyn Fn(&str) -> Option<&'a str>) -> Option<&'static str> {
        if url.path().starts_with("/@") {
            return Some("the URL must be the server's, not a profile's");
        }
        None
    }

    fn recognises(&self, url: &Url) -> bool {
        url.path().ends_with(STATUSES)
            || url
                .host_str()
                .is_some_and(|host| host.starts_with("mastodon.") || host.starts_with("mstdn."))
    }

    fn title_length(&self, title: &str) -> usize {
        // Each `@` may get an invisible character that keeps it from pinging.
        Unit::Toot.measure(title) + "\n\n".len() + title.matches('@').count()
    }

    fn text<'a>(&self, content: &'a Content) -> Cow<'a, str> {
        let text = PLAIN.render(&content.body, &content.details);
        Cow::Owned(without_pings(&text, &content.details).into_owned())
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
        // The title goes into the text, because `spoiler_text` would hide the post behind a warning.
        let heading = message
            .title
            .map(|title| format!("{}\n\n", without_pings(title, message.details)))
            .unwrap_or_default();
        let mut body = json!({ "status": heading + message.text });
        if let Some(visibility) = to.option("visibility") {
            body["visibility"] = visibility.into();
        }
        if let Some(previous_id) = message.earlier_ids.last() {
            body["in_reply_to_id"] = previous_id.as_str().into();
        }
        let request = request
            .uri(to.base(STATUSES) + STATUSES)
            .header(AUTHORIZATION, to.bearer());
        request
            .header("idempotency-key", message.idempotency_key())
            .body(super::json_body(message, &body))
    }

    fn read(&self, reply: &Response<Bytes>) -> Reading {
        let status = reply.status();
        Reading {
            remote_id: super::json(reply)["id"].as_str().map(str::to_owned),
            gone: status == StatusCode::UNAUTHORIZED,
            already_retracted: status == StatusCode::NOT_FOUND,
            ..Reading::default()
        }
    }

    fn retract(
        &self,
        request: Builder,
        to: &Destination,
        what: &Retraction<'_>,
    ) -> Option<http::Result<Request<Bytes>>> {
        let uri = format!(
            "{}{STATUSES}/{}",
            to.base(STATUSES),
            super::segment(what.remote_id)
        );
        Some(
            request
                .method(Method::DELETE)
                .uri(uri)
                .header(AUTHORIZATION, to.bearer())
                .body(Bytes::new()),
        )
    }
}
