//! What ak needs to know about one kind of destination.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use jiff::Timestamp;
use url::Url;

use crate::model::channel::Destination;
use crate::model::error::ContentError;
use crate::model::post::{Content, Details, PostId};
use crate::model::text::split::{self, Unit};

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
    /// The keys of its own that a channel must have, and may have. Each may also stand in the URL's query.
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
    /// The keys that a post's `extras` may have.
    pub extras: &'static [&'static str],
    pub takes_attachments: bool,
}

/// The defaults for a chat service. A kind's profile ends in `..CHAT`.
pub const CHAT: Profile = Profile {
    name: "",
    limit: 0,
    unit: Unit::CodePoints,
    chat: true,
    idempotent: false,
    user_agent: concat!("ak/", env!("CARGO_PKG_VERSION")),
    required: &[],
    optional: &[],
    extras: &[],
    takes_attachments: false,
};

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
    /// Which message of the post this is, from 0.
    pub part: u32,
    /// The destination's ids for the messages before it.
    pub earlier_ids: &'a [String],
}

impl Message<'_> {
    pub fn idempotency_key(&self) -> String {
        format!("{}-{}", self.id, self.part)
    }
}

/// One message to delete.
#[derive(Debug)]
pub struct Retraction<'a> {
    pub remote_id: &'a str,
    pub all_ids: &'a [String],
    pub details: &'a Details,
}

/// What a reply means beyond its status and the standard headers.
#[derive(Debug, Default)]
pub struct Reading {
    pub remote_id: Option<String>,
    pub gone: bool,
    pub retry_after: Option<Duration>,
    /// The message that was to be deleted is not there.
    pub already_retracted: bool,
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

    /// A key that this URL makes necessary.
    fn also_requires(&self, _url: &Url) -> Option<&'static str> {
        None
    }

    /// What is plainly wrong with a channel's URL or keys, and what to give instead.
    fn mistake<'a>(
        &self,
        _url: &Url,
        _option: &dyn Fn(&str) -> Option<&'a str>,
    ) -> Option<&'static str> {
        None
    }

    /// How much of the first message `title` takes up.
    fn title_length(&self, title: &str) -> usize {
        self.profile().unit.measure(title) + "**\n".len()
    }

    /// The body as it is measured and split.
    fn text<'a>(&self, content: &'a Content) -> Cow<'a, str> {
        content.body.as_str().into()
    }

    /// How long the destination finds `text` when it goes as one message.
    fn length(&self, text: &str, _details: &Details) -> usize {
        self.profile().unit.measure(text)
    }

    /// The pause that the service wants between messages, where its replies do not say so.
    fn spacing(&self, _to: &Destination) -> Option<Duration> {
        None
    }

    /// Refuses what the destination is known to refuse, apart from long text.
    fn check(
        &self,
        _details: &Details,
        _payload: Option<&serde_json::Value>,
    ) -> Result<(), ContentError> {
        Ok(())
    }

    /// Refuses Markdown that this kind would convert, and cannot.
    fn check_markdown(&self, _markdown: &str) -> Result<(), ContentError> {
        Ok(())
    }

    /// Completes `request`, a JSON POST to the endpoint, so that it carries `message`.
    fn request(
        &self,
        request: Builder,
        to: &Destination,
        message: &Message<'_>,
    ) -> http::Result<http::Request<Bytes>>;

    fn read(&self, _reply: &http::Response<Bytes>) -> Reading {
        Reading::default()
    }

    /// The request to make instead, if `reply` says that nothing was posted because the destination has moved.
    fn redirect(
        &self,
        _request: http::Request<Bytes>,
        _reply: &http::Response<Bytes>,
    ) -> Option<http::Request<Bytes>> {
        None
    }

    /// Completes `request` so that it deletes a message, if the service allows that.
    fn retract(
        &self,
        _request: Builder,
        _to: &Destination,
        _what: &Retraction<'_>,
    ) -> Option<http::Result<http::Request<Bytes>>> {
        None
    }
}

impl dyn Kind {
    /// The longest that a message of `content` may be.
    fn limit(&self, content: &Content) -> usize {
        content.details.limit.unwrap_or(self.profile().limit)
    }

    /// How much of the first message is left for text, beside the title.
    pub(super) fn room_for_text(&self, content: &Content) -> usize {
        let title = content.details.title.as_deref();
        let title_length = title.map_or(0, |title| self.title_length(title));
        self.limit(content).saturating_sub(title_length)
    }

    /// How long the destination finds the body of `content` when it goes as one message.
    pub(super) fn text_length(&self, content: &Content) -> usize {
        self.length(&self.text(content), &content.details)
    }

    /// How long `content` is as one message, title included, and how long it may be.
    pub fn length_and_limit(&self, content: &Content) -> (usize, usize) {
        let limit = self.limit(content);
        let title_length = limit - self.room_for_text(content);
        (title_length + self.text_length(content), limit)
    }

    /// The text of each message of `content`.
    pub fn messages<'a>(&self, content: &'a Content) -> Vec<Cow<'a, str>> {
        let text = if content.details.payload {
            content.body.as_str().into()
        } else {
            self.text(content)
        };
        let room = self.room_for_text(content);
        if !content.details.split || self.length(&text, &content.details) <= room {
            return vec![text];
        }
        let limit = self.limit(content);
        // One part more than is allowed is enough to show that there are too many.
        split::parts(&text, self.profile().unit, limit, limit - room)
            .take(crate::model::draft::MAX_PARTS + 1)
            .map(Cow::Owned)
            .collect()
    }
}
