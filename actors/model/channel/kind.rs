//! What ak needs to know about one kind of destination.

use std::any::Any;
use std::borrow::Cow;

use url::Url;

use crate::model::channel::keys::{Extra, Key, Setup};
use crate::model::error::ContentError;
use crate::model::post::{Content, Details};
use crate::model::secret::{Schemes, SecretError};
use crate::model::text::split::{self, Unit};

/// The fixed facts of a kind.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Profile {
    pub name: &'static str,
    /// A URL that the kind accepts. It stands in wherever the real one is not at hand, and is never called.
    pub example_url: &'static str,
    /// The schemes that a configured channel's URL may have. A post's own URL is always HTTP.
    pub schemes: Schemes,
    /// The longest message, in `unit`.
    pub limit: usize,
    pub unit: Unit,
    /// People read its posts in sequence, so they go out one at a time.
    pub chat: bool,
    /// The destination can tell a resend from a new post.
    pub idempotent: bool,
    /// Its driver can delete a message.
    pub retracts: bool,
    /// The keys of its own that a channel may have.
    pub keys: &'static [Key],
    /// The names of those keys whose value is a list. Its items reach the kind joined by commas.
    pub list_keys: &'static [&'static str],
    /// The keys that a post's `extras` may have.
    pub extras: &'static [Extra],
    pub takes_attachments: bool,
}

/// The defaults for a chat service. A kind's profile ends in `..CHAT`.
pub const CHAT: Profile = Profile {
    name: "",
    example_url: "https://service.invalid/hook",
    schemes: Schemes::HTTP,
    limit: 0,
    unit: Unit::CodePoints,
    chat: true,
    idempotent: false,
    retracts: false,
    keys: &[],
    list_keys: &[],
    extras: &[],
    takes_attachments: false,
};

impl Profile {
    /// The key of a channel that is called `name`.
    pub fn key(&self, name: &str) -> Option<&Key> {
        self.keys.iter().find(|key| key.name == name)
    }

    /// The key of a post's `extras` that is called `name`.
    pub fn extra(&self, name: &str) -> Option<&Extra> {
        self.extras.iter().find(|extra| extra.name == name)
    }
}

/// A channel's [`Driver`](crate::publisher::driver::Driver), made with `driver.into()`. Drivers do I/O, so the model
/// only carries one to the publisher.
pub struct DriverHandle(pub(crate) Box<dyn Any + Send + Sync>);

/// The rules of one kind of destination. They do no I/O.
pub trait Kind: Send + Sync + std::fmt::Debug {
    fn profile(&self) -> &'static Profile;

    /// The driver for a channel, or what is wrong with its URL or keys. All required keys are there.
    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError>;

    /// Whether `url` is plainly one of this kind's.
    fn recognises(&self, _url: &Url) -> bool {
        false
    }

    /// Whether `url` leads to this kind's own service, which takes no other kind's messages there.
    fn owns(&self, _url: &Url) -> bool {
        false
    }

    /// The URL to request, given the one that the user copied.
    fn endpoint(&self, url: Url) -> Url {
        url
    }

    /// Corrects or refuses what people paste by mistake. It sees only a channel that is being added, with the keys
    /// that were given for it.
    fn correct(&self, _pasted: &mut Setup) -> Result<(), SecretError> {
        Ok(())
    }

    /// How much of the first message `title` takes up.
    fn title_length(&self, title: &str) -> usize {
        self.profile().unit.measure(title) + "**\n".len()
    }

    /// How much of every message is taken up by something besides its text.
    fn reserved_length(&self, _details: &Details) -> usize {
        0
    }

    /// The body as it is measured and split.
    fn text<'a>(&self, content: &'a Content) -> Cow<'a, str> {
        content.body.as_str().into()
    }

    /// How long the destination finds `text` when it goes as one message.
    fn length(&self, text: &str, _details: &Details) -> usize {
        self.profile().unit.measure(text)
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
}

impl dyn Kind {
    /// The longest that a message of `content` may be.
    fn limit(&self, content: &Content) -> usize {
        let limit = content.details.limit.unwrap_or(self.profile().limit);
        limit.saturating_sub(self.reserved_length(&content.details))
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
        let sent_length = |part: &str| self.length(part, &content.details);
        split::parts(&text, self.profile().unit, limit, limit - room, sent_length)
            .take(crate::model::post::limits::MAX_PARTS + 1)
            .map(Cow::Owned)
            .collect()
    }
}
