//! A post as a user asks for it, and the checks that it passes before it is stored.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::model::channel::fit::{check_text, fit, size_as_json};
use crate::model::channel::{Channels, Target};
use crate::model::config::address;
use crate::model::error::{ContentError, Error, Result};
use crate::model::post::attachment::Attachment;
use crate::model::post::limits::MAX_KEY_BYTES;
pub use crate::model::post::limits::Overflow;
use crate::model::post::{Content, Details, Mention, NewPost, Origin, PostId};
use crate::model::text::split;
use crate::model::time::clock::Moment;

/// The most that the posts of one command or request may hold together. Files are shared, and do not count.
pub const MAX_TOTAL_BYTES: usize = 64 << 20;

/// About the memory that one post takes.
pub fn weight(body: &str, extras: &BTreeMap<String, serde_json::Value>) -> usize {
    const ALL_ELSE: usize = 1024;
    body.len() + size_as_json(extras).parsed_bytes() + ALL_ELSE
}

/// Refuses posts that together take `bytes`, if that is too much.
pub fn check_total(bytes: usize) -> Result<(), ContentError> {
    if bytes > MAX_TOTAL_BYTES {
        return Err(ContentError::OverLimit {
            what: "sum of all the posts",
            limit: MAX_TOTAL_BYTES,
            unit: "bytes",
        });
    }
    Ok(())
}

/// Where a body came from, which decides its defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// A person wrote it: it is refused if too long, and pings as the destination would.
    #[default]
    Typed,
    /// A template or a job made it: it is split if too long, and pings nobody.
    Generated,
    /// It is the destination's own JSON.
    Payload,
}

/// A post that has not been checked against its channel yet.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// A configured channel, or a kind if there is a `webhook_url`.
    pub channel: String,
    pub webhook_url: Option<String>,
    pub body: String,
    pub source: Source,
    pub title: Option<String>,
    /// When to send the post. `None` means now.
    pub at: Option<Timestamp>,
    /// The name of the zone in which `at` was given.
    pub zone: Option<String>,
    /// How late the post may still go out. `None` means that it never expires.
    pub expires_after: Option<Duration>,
    pub key: Option<String>,
    pub overflow: Option<Overflow>,
    pub mentions: Vec<Mention>,
    pub origin: Option<Origin>,
    /// The body is to be shown as it is, and not read as Markdown.
    pub plain: bool,
    /// `webhook_url` may reach only public addresses.
    pub public_only: bool,
    pub attachments: Vec<Attachment>,
    /// What only some kinds take, such as Discord's `username` or `embeds`.
    pub extras: BTreeMap<String, serde_json::Value>,
}

impl Draft {
    /// A post to a configured channel, to be sent now.
    pub fn new(channel: impl Into<String>, body: impl Into<String>) -> Self {
        Self {
            channel: channel.into(),
            body: body.into(),
            ..Self::default()
        }
    }

    /// A copy for each of `channels`.
    pub fn to_each(self, mut channels: Vec<String>) -> Result<Vec<Self>, ContentError> {
        remove_repeats(&mut channels);
        if channels.len() <= 1 {
            let Some(channel) = channels.pop() else {
                return Err(ContentError::Format("it names no channel".into()));
            };
            return Ok(vec![Self { channel, ..self }]);
        }
        check_total(self.weight_of_a_copy().saturating_mul(channels.len()))?;
        Ok(channels
            .into_iter()
            .map(|channel| Self {
                channel,
                ..self.clone()
            })
            .collect())
    }

    fn weight_of_a_copy(&self) -> usize {
        let texts = [&self.title, &self.key, &self.webhook_url];
        let text_bytes: usize = texts.into_iter().flatten().map(String::len).sum();
        weight(&self.body, &self.extras) + text_bytes
    }
}

/// Keeps the first of the names that differ only in letter case.
fn remove_repeats(names: &mut Vec<String>) {
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.to_lowercase()));
}

impl Channels {
    /// Checks `draft` against its destination's rules and gives it an id.
    pub fn admit(&self, draft: Draft, now: Timestamp) -> Result<NewPost> {
        let (target, kind) = self.target(&draft.channel, draft.webhook_url.as_deref())?;
        let generated = draft.source == Source::Generated;
        // A configured channel is trusted, so only a post's own URL is confined to public addresses.
        let public_only = draft.public_only && target.url.is_some();
        if public_only {
            self.check_address(&target)?;
        }
        let details = Details {
            title: draft.title.filter(|title| !title.trim().is_empty()),
            payload: draft.source == Source::Payload,
            mentions: if generated && draft.mentions.is_empty() {
                vec![Mention::None]
            } else {
                draft.mentions
            },
            origin: draft.origin,
            plain: draft.plain && draft.source != Source::Payload,
            limit: self.max_length(&target),
            public_only,
            attachments: draft.attachments,
            extras: draft.extras,
            ..Details::default()
        };
        let overflow = draft.overflow.unwrap_or(if generated {
            Overflow::Split
        } else {
            Overflow::Refuse
        });
        let key = draft.key.filter(|key| !key.is_empty());
        check_text(
            "key",
            key.as_deref().unwrap_or_default(),
            split::Unit::Bytes,
            MAX_KEY_BYTES,
        )?;
        let content = Content {
            body: draft.body,
            details,
        };
        let scheduled_at = draft.at.unwrap_or(now);
        Ok(NewPost {
            id: PostId::generate(),
            target,
            content: fit(content, kind, overflow)?,
            scheduled_at,
            zone: draft.zone,
            expires_at: draft.expires_after.map(|grace| scheduled_at.plus(grace)),
            key,
            created_at: now,
        })
    }

    /// Refuses a URL whose host is an IP address that an API caller may not reach. Names are checked when connecting.
    pub(crate) fn check_address(&self, target: &Target) -> Result<()> {
        if let Some(url) = &target.url
            && let Some(host) = url.expose().host_str()
            && let Ok(address) = host.trim_matches(['[', ']']).parse()
            && !address::may_reach(address, &self.settings.allow_addresses)
        {
            return Err(Error::BadUrl(address::REFUSAL));
        }
        Ok(())
    }
}
