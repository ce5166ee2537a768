//! What ak needs to know about one kind of destination.

use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use jiff::Timestamp;
use url::Url;

use super::channel::Destination;
use super::error::ContentError;
use super::post::{Content, Details, PostId};
use super::split::{self, Unit};

/// The fixed facts of a kind.
#[derive(Debug)]
pub struct Profile {
    pub name: &'static str,
    /// The longest message, in `unit`.
    pub limit: usize,
    pub unit: Unit,
    /// People read its posts in sequence, so they go out one at a time.
    pub chat: bool,
    /// The destination can tell a resend from a new post.
    pub idempotent: bool,
    pub user_agent: &'static str,
}

/// One message of a post, ready for its kind to wrap.
#[derive(Debug)]
pub struct Message<'a> {
    pub id: &'a PostId,
    pub text: &'a str,
    /// Only the first message of a post has it.
    pub title: Option<&'a str>,
    pub details: &'a Details,
    pub scheduled_at: Timestamp,
    pub now: Timestamp,
}

/// What a reply means beyond its status and the standard headers.
#[derive(Debug, Default)]
pub struct Reading {
    pub remote_id: Option<String>,
    pub gone: bool,
    pub retry_after: Option<Duration>,
}

pub trait Kind: Send + Sync + std::fmt::Debug {
    fn profile(&self) -> &'static Profile;

    /// Whether `url` is plainly one of this kind's.
    fn recognises(&self, _url: &Url) -> bool {
        false
    }

    /// The URL to request, given the one that the user copied.
    fn endpoint(&self, url: Url) -> Url {
        url
    }

    /// The key that a channel's `secret` stands for.
    fn signing_key(&self, _secret: &str) -> Result<aws_lc_rs::hmac::Key, &'static str> {
        Err("this kind signs nothing; remove `secret`")
    }

    /// How much of the first message `title` takes up.
    fn title_length(&self, _title: &str) -> usize {
        0
    }

    /// Refuses a payload that the destination is known to refuse.
    fn check_payload(&self, _payload: &serde_json::Value) -> Result<(), ContentError> {
        Ok(())
    }

    /// Completes `request`, a JSON POST to the endpoint, so that it carries `message`.
    fn request(&self, request: Builder, to: &Destination, message: &Message<'_>) -> http::Result<http::Request<Bytes>>;

    fn read(&self, _reply: &http::Response<Bytes>) -> Reading {
        Reading::default()
    }
}

impl dyn Kind {
    /// The room left for text in the first message of `content`.
    pub fn room(&self, content: &Content) -> usize {
        let title = content.details.title.as_deref().map_or(0, |title| self.title_length(title));
        self.profile().limit.saturating_sub(title)
    }

    /// The messages of a post that does not fit in one, or `None` if it goes out whole.
    pub fn parts(&self, content: &Content) -> Option<impl Iterator<Item = String>> {
        let Profile { unit, limit, .. } = *self.profile();
        let room = self.room(content);
        let splits = content.details.split && unit.measure(&content.body) > room;
        splits.then(|| split::parts(&content.body, unit, limit, limit - room))
    }
}
