//! A post as JSON: the shape of listings, exports and AgentKit's `queue.json`.

mod queue_file;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::queue_file::parse_queue_file;
use crate::model::channel::Target;
use crate::model::channel::fit::{check_stored_json, check_text};
use crate::model::json::size::JsonSize;
use crate::model::post::limits::MAX_BODY_BYTES;
use crate::model::post::{Content, Details, Mention, NewPost, Post, PostId, Status};
use crate::model::secret::{Scrubber, SecretUrl, hide_urls};
use crate::model::text;
use crate::model::text::split::Unit;
use crate::model::time::clock::from_micros;

const MAX_ERROR_CHARS: usize = 500;

/// A post.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = Post)]
pub struct Entry {
    pub id: PostId,
    /// A configured channel, or a kind.
    pub channel: String,
    pub body: String,
    pub scheduled_at: Timestamp,
    #[serde(default = "pending", deserialize_with = "status_in_any_case")]
    #[schema(required)]
    pub status: Status,
    /// How often it was tried, the successful attempt included.
    #[serde(default)]
    #[schema(required)]
    pub attempts: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
    /// Its title, key, zone and other options, as strings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<BTreeMap<String, Value>>,
    #[schema(value_type = Timestamp, required)]
    pub created_at: Option<Timestamp>,
}

fn pending() -> Status {
    Status::Pending
}

fn status_in_any_case<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Status, D::Error> {
    let word = String::deserialize(deserializer)?;
    word.trim()
        .parse::<Status>()
        .map_err(|_| serde::de::Error::custom(format!("unknown status {word:?}")))
}

/// Whether an entry shows its webhook URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    Redacted,
    Shown,
}

impl Entry {
    pub fn new(post: Post, secrets: Secrets) -> Self {
        let NewPost {
            id,
            target,
            content,
            scheduled_at,
            zone,
            expires_at,
            key,
            created_at,
        } = post.given;
        let url = target.url.map(|url| match secrets {
            Secrets::Shown => url.expose().to_string(),
            Secrets::Redacted => url.to_string(),
        });
        let mut metadata = Metadata::of(content.details);
        metadata.set_if_some("webhook_url", url);
        metadata.set_if_some("timezone", zone);
        metadata.set_if_some("key", key);
        metadata.set_if_some("expires_at", expires_at.map(|time| time.to_string()));
        if post.parts_sent > 0 {
            metadata.set("parts_sent", post.parts_sent.to_string());
        }
        Self {
            id,
            channel: target.channel,
            body: content.body,
            scheduled_at,
            status: post.status,
            attempts: post.attempts,
            last_error: post.last_error,
            metadata: if metadata.0.is_empty() {
                None
            } else {
                Some(metadata.0)
            },
            created_at: Some(created_at),
        }
    }

    fn into_post(self, now: Timestamp) -> Result<Post, String> {
        let mut metadata = Metadata(self.metadata.unwrap_or_default());
        let url = metadata
            .take("webhook_url")
            .map(|url| SecretUrl::parse(&url))
            .transpose()
            .map_err(|problem| format!("its webhook_url is not usable: {problem}"))?;
        if self.id.0.is_empty() || !self.id.0.chars().all(|c| c.is_ascii_graphic()) {
            return Err("its id must be printable ASCII without spaces".to_owned());
        }
        let expires_at = metadata
            .take("expires_at")
            .and_then(|time| time.parse().ok());
        let parts_sent = metadata
            .take("parts_sent")
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);
        let zone = metadata.take("timezone");
        let key = metadata.take("key");
        let attachments = metadata.take("attachments");
        if attachments.is_some() {
            return Err(
                "it has attachments, which an export does not hold; move it with `ak db backup`"
                    .to_owned(),
            );
        }
        check_text("body", &self.body, Unit::Bytes, MAX_BODY_BYTES)
            .map_err(|error| error.to_string())?;
        let details = metadata.into_details()?;
        let last_error = self
            .last_error
            .filter(|error| !error.is_empty())
            .map(|error| without_secrets(&error, url.as_ref()));
        let given = NewPost {
            id: self.id,
            target: Target {
                channel: self.channel,
                url,
            },
            content: Content {
                body: self.body,
                details,
            },
            scheduled_at: from_micros(self.scheduled_at.as_microsecond()),
            zone,
            expires_at,
            key,
            created_at: self.created_at.unwrap_or(now),
        };
        Ok(Post {
            given,
            status: self.status,
            attempts: self.attempts,
            last_error,
            parts_sent,
        })
    }
}

/// AgentKit's errors quote the URL that failed, so an imported error must be scrubbed.
fn without_secrets(error: &str, url: Option<&SecretUrl>) -> String {
    let mut scrubber = Scrubber::default();
    if let Some(url) = url {
        scrubber.add_webhook(url.expose());
    }
    text::excerpt(&scrubber.scrub(&hide_urls(error)), MAX_ERROR_CHARS)
}

/// An entry's `metadata`. It holds, as strings, all that ak knows of a post and an entry has no field for.
struct Metadata(BTreeMap<String, Value>);

impl Metadata {
    fn of(details: Details) -> Self {
        // Every field is named, so that a new one cannot be forgotten here.
        let Details {
            title,
            payload,
            split,
            plain,
            limit: _,
            made_for: _,
            public_only,
            attachments,
            extras,
            mentions,
            origin,
            foreign,
        } = details;
        let mut metadata = Self(foreign);
        metadata.set_if_some("title", title);
        metadata.set_if_some("origin", origin.map(|origin| origin.to_string()));
        if payload {
            metadata.set("format", "payload");
        } else if plain {
            metadata.set("format", "plain");
        }
        if split {
            metadata.set("overflow", "split");
        }
        if public_only {
            metadata.set("reach", "public");
        }
        if !attachments.is_empty() {
            let names: Vec<String> = attachments.into_iter().map(|file| file.name).collect();
            metadata.set("attachments", names.join("; "));
        }
        if !extras.is_empty() {
            metadata.set("extras", serde_json::json!(extras).to_string());
        }
        if !mentions.is_empty() {
            let names: Vec<String> = mentions.iter().map(Mention::to_string).collect();
            metadata.set("mentions", names.join(","));
        }
        metadata
    }

    /// Reads the keys that describe a post's content. All keys that are left are kept as `foreign`.
    fn into_details(mut self) -> Result<Details, String> {
        let mut details = Details::default();
        if let Some(json) = self.take("extras") {
            check_stored_json("JSON in `extras`", JsonSize::of(json.as_bytes()))
                .map_err(|error| error.to_string())?;
            details.extras = serde_json::from_str(&json).unwrap_or_default();
        }
        if let Some(list) = self.take("mentions") {
            details.mentions = list
                .split(',')
                .filter_map(|word| word.parse::<Mention>().ok())
                .collect();
        }
        let format = self.take("format").unwrap_or_default();
        details.plain = format == "plain";
        details.payload = format == "payload";
        details.public_only = self.take("reach").is_some();
        details.title = self.take("title");
        details.split = self.take("overflow").as_deref() == Some("split");
        details.foreign = self.0;
        Ok(details)
    }

    fn set(&mut self, name: &str, text: impl Into<String>) {
        self.0.insert(name.to_owned(), Value::String(text.into()));
    }

    fn set_if_some(&mut self, name: &str, text: Option<String>) {
        if let Some(text) = text {
            self.set(name, text);
        }
    }

    /// Removes `name`, and returns its value if that is a string with something in it.
    fn take(&mut self, name: &str) -> Option<String> {
        match self.0.remove(name)? {
            Value::String(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }
}
