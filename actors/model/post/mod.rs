//! A post: what it says, where it goes, and how far it has come.

pub mod actions;
pub mod attachment;
pub mod entry;
mod id;
pub mod limits;
pub mod search;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::id::{PostId, Status};
use crate::model::channel::Target;
use crate::model::post::attachment::Attachment;

/// Who a post may ping.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Mention {
    None,
    Users,
    Roles,
    Everyone,
    All,
}

/// What made a post, where that was not a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Alert,
    ChannelTest,
    Schedule(String),
    Job {
        id: crate::model::job::JobId,
        node: String,
    },
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alert => f.write_str("alert"),
            Self::ChannelTest => f.write_str("channel test"),
            Self::Schedule(name) => write!(f, "schedule {name}"),
            Self::Job { id, node } => write!(f, "job {id}, node {node}"),
        }
    }
}

/// Everything about a post's content besides its body. Most posts have none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a key of the stored JSON"
)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The body is the destination's own JSON, to be sent byte for byte.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub payload: bool,
    /// The body may go out as several messages.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub split: bool,
    /// The body is to be shown as it is, and not read as Markdown.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plain: bool,
    /// The post's URL came from an API caller, so it may reach only public addresses.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub public_only: bool,
    /// The channel's `max_length` when the post was made, so that the post is split the same way whenever it is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// The kind that a payload was written for or a long body is split for. No other kind can send it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made_for: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// The values that only its kind knows. The kind's profile declares them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extras: BTreeMap<String, serde_json::Value>,
    /// Whom the post may ping. An empty list leaves that to the destination.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mentions: Vec<Mention>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// Metadata from a `queue.json` that means nothing to ak, kept for whoever put it there.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub foreign: BTreeMap<String, serde_json::Value>,
}

impl Details {
    /// Whether pinging `group` was asked for.
    pub fn may_ping(&self, group: Mention) -> bool {
        self.mentions.contains(&group) || self.mentions.contains(&Mention::All)
    }
}

/// What a post says, and how it is to be sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub body: String,
    pub details: Details,
}

/// A post that has passed validation. [`Channels::admit`](crate::model::channel::Channels::admit) makes one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewPost {
    pub id: PostId,
    pub target: Target,
    pub content: Content,
    pub scheduled_at: Timestamp,
    /// The zone in which its time was given.
    pub zone: Option<String>,
    pub expires_at: Option<Timestamp>,
    /// A second post with the same key is the same post.
    pub key: Option<String>,
    pub created_at: Timestamp,
}

impl NewPost {
    /// A digest that is equal for two posts that say the same thing to the same place at the same time.
    pub fn fingerprint(&self) -> i64 {
        let url = self
            .target
            .url
            .as_ref()
            .map_or("", |url| url.expose().as_str());
        let Details {
            title,
            payload,
            split,
            plain,
            mentions,
            attachments,
            extras,
            ..
        } = &self.content.details;
        let times = [Some(self.scheduled_at), self.expires_at]
            .map(|time| time.unwrap_or_default().as_microsecond().to_be_bytes());
        let options: Vec<u8> = [*payload, *split, *plain]
            .map(u8::from)
            .into_iter()
            .chain(mentions.iter().map(|mention| *mention as u8))
            .collect();
        let files = attachments
            .iter()
            .map(|file| format!("{} {}", file.name, file.digest));
        let more: String = files
            .chain(extras.iter().map(|(key, value)| format!("{key}={value}")))
            .collect();
        let texts = [
            &self.target.channel,
            url,
            title.as_deref().unwrap_or_default(),
            self.content.body.trim(),
            &more,
        ]
        .map(str::as_bytes);
        fingerprint(&[&texts[..], &[times.as_flattened(), &options]].concat())
    }
}

/// A stable 64-bit digest of `fields`.
pub fn fingerprint(fields: &[&[u8]]) -> i64 {
    let mut digest = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
    for field in fields {
        digest.update(field);
        digest.update(&[0]);
    }
    let digest = digest.finish();
    digest
        .as_ref()
        .first_chunk()
        .map_or(0, |bytes| i64::from_be_bytes(*bytes))
}

/// A stored post.
#[derive(Clone, Debug, PartialEq)]
pub struct Post {
    pub given: NewPost,
    pub status: Status,
    pub attempts: u32,
    pub last_error: Option<String>,
    /// How many messages of a split post have arrived.
    pub parts_sent: u32,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::FromRepr,
    utoipa::ToSchema,
)]
/// How one attempt to deliver a post ended.
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[repr(i64)]
pub enum Outcome {
    Delivered = 0,
    /// The destination refused it, or could not be reached.
    Failed = 1,
    RateLimited = 2,
    /// The destination no longer exists.
    Gone = 3,
    /// The request may or may not have arrived.
    Unknown = 4,
    /// The message was deleted again.
    Retracted = 5,
}

/// The record of one request.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Attempt {
    pub at: Timestamp,
    pub outcome: Outcome,
    /// Which message of a split post this was, from 1.
    pub part: u32,
    pub duration_ms: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,
    /// The start of the reply, or what went wrong, with secrets removed.
    pub reply: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_id: Option<String>,
    /// The fingerprint of the destination that gave `remote_id`.
    #[serde(skip)]
    pub destination_fingerprint: Option<u32>,
}

impl Attempt {
    /// What happened, in a line.
    pub fn summary(&self) -> String {
        let prefix = match self.outcome {
            Outcome::Unknown => "outcome unknown: ",
            Outcome::Gone => "the destination is gone: ",
            _ => "",
        };
        match self.http_status {
            Some(status) if self.reply.is_empty() => format!("{prefix}HTTP {status}"),
            Some(status) => format!("{prefix}HTTP {status}: {}", self.reply),
            None => format!("{prefix}{}", self.reply),
        }
    }
}
