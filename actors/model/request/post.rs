//! A new post as it is asked for, by a command, the API, the dashboard, a sheet's row or a `publish` node.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::fields::{self, Format, Names, Upload};
use super::time::{TimeReader, When};
use crate::model::channel::Channels;
use crate::model::channel::fit::check_stored_json;
use crate::model::draft::{Draft, Overflow, Source};
use crate::model::error::{ContentError, Error, Result};
use crate::model::json::Json;
use crate::model::json::size::JsonSize;
use crate::model::post::attachment::Attachment;
use crate::model::post::{Mention, NewPost, Origin};
use crate::model::time::clock::Moment;
use crate::model::time::when::{self, TimeError};

/// A post to one or more channels.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a post")]
#[schema(as = NewPost)]
pub struct PostRequest {
    /// A configured channel, or a kind such as `discord` with `webhook_url`. Each channel of a list gets its own post.
    pub channel: Names,
    /// Where the post goes, when `channel` is a kind.
    pub webhook_url: Option<String>,
    /// The text to post.
    #[serde(default, deserialize_with = "fields::optional_text")]
    pub body: Option<String>,
    /// The destination's own JSON, in place of `body`.
    #[schema(value_type = Option<Value>)]
    pub payload: Option<Json>,
    /// A heading for the post.
    #[serde(default, deserialize_with = "fields::optional_text")]
    pub title: Option<String>,
    /// What `body` is. The default is `markdown`.
    #[serde(default, deserialize_with = "fields::optional_word")]
    pub format: Option<Format>,
    /// When the post goes out: RFC 3339, `2027-03-01 09:00` or `in 2h`. The default is now.
    #[serde(alias = "at")]
    #[schema(value_type = Option<String>)]
    pub scheduled_at: Option<When>,
    /// The day on which the post goes out. With `time`, it stands in place of `scheduled_at`.
    pub date: Option<String>,
    /// The time of day that goes with `date`.
    pub time: Option<String>,
    /// The zone of times that name none. The default is the config's, or else the system's.
    #[serde(alias = "tz")]
    pub timezone: Option<String>,
    /// Accepts a local time that is more than a day ago. The post is then due at once.
    #[serde(default)]
    pub allow_past: bool,
    /// Fails the post instead of sending it after this time.
    #[schema(value_type = Option<String>)]
    pub expires_at: Option<When>,
    /// Fails the post instead of sending it more than this late, such as `30m`.
    #[serde(default, with = "when::optional_duration")]
    #[schema(value_type = Option<String>)]
    pub expires_after: Option<Duration>,
    /// A second post with this key to the same destination adds nothing, and returns the first.
    #[serde(default, deserialize_with = "fields::optional_text")]
    pub key: Option<String>,
    /// What to do with text that is too long. The default is to refuse it.
    #[serde(default, deserialize_with = "fields::optional_word")]
    pub overflow: Option<Overflow>,
    /// Who may be pinged. An empty list means nobody. By default the destination decides.
    #[serde(default, deserialize_with = "fields::optional_words")]
    pub mentions: Option<Vec<Mention>>,
    /// What only some kinds of channel take, such as Discord's `embeds`, `username` or `thread_id`.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub extras: Option<Json>,
    /// Files that go with the post, and are stored with it.
    #[serde(default, deserialize_with = "fields::uploads")]
    #[schema(value_type = Option<Vec<Upload>>)]
    pub attachments: Vec<Attachment>,
    /// Checks the post and shows it, but stores and sends nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Whether a person typed the body, or a template made it.
    #[serde(skip)]
    pub source: Source,
    /// What made the post, if it was not a person.
    #[serde(skip)]
    pub origin: Option<Origin>,
}

/// Which addresses a URL in a request may lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Anywhere,
    /// The internet, and the networks in the config's `allow_addresses`.
    PublicOnly,
}

impl PostRequest {
    /// A request to send `body` to one channel now.
    pub fn new(channel: impl Into<String>, body: impl Into<String>) -> Self {
        Self {
            channel: Names::one(channel),
            body: Some(body.into()),
            ..Self::default()
        }
    }

    /// Whether the request says when the post goes out.
    pub fn has_time(&self) -> bool {
        self.scheduled_at.is_some() || self.date.is_some() || self.time.is_some()
    }

    /// About how many bytes must be parsed or converted to check the request.
    pub fn bytes_to_check(&self) -> usize {
        let body = self.body.as_ref().map_or(0, String::len);
        let payload = self.payload.as_ref().map_or(0, Json::bytes);
        let extras = self.extras.as_ref().map_or(0, Json::bytes);
        (body + payload + extras).saturating_mul(self.channel.0.len())
    }

    /// The posts that the request asks for, one to each channel, checked against their destinations' rules.
    pub fn admit(
        mut self,
        channels: &Channels,
        reach: Reach,
        now: Timestamp,
    ) -> Result<Vec<NewPost>> {
        let names = std::mem::take(&mut self.channel.0);
        let draft = self.into_draft(channels, reach, now)?;
        let mut posts = Vec::new();
        for draft in draft.to_each(names)? {
            posts.push(channels.admit(draft, now)?);
        }
        Ok(posts)
    }

    /// The post with every field read, and no channel yet.
    fn into_draft(self, channels: &Channels, reach: Reach, now: Timestamp) -> Result<Draft> {
        let times = TimeReader {
            settings: &channels.settings,
            timezone: self
                .timezone
                .as_deref()
                .filter(|name| !name.trim().is_empty()),
            now,
            allow_past: self.allow_past,
        };
        let mut draft = Draft {
            webhook_url: self.webhook_url,
            source: self.source,
            plain: self.format == Some(Format::Plain),
            title: self.title,
            expires_after: self.expires_after,
            key: self.key,
            overflow: self.overflow,
            mentions: self
                .mentions
                .map(fields::mentions_to_store)
                .unwrap_or_default(),
            origin: self.origin,
            public_only: reach == Reach::PublicOnly,
            attachments: self.attachments,
            extras: read_extras(self.extras.as_ref())?,
            ..Draft::default()
        };

        if self.payload.is_some() || self.format == Some(Format::Payload) {
            draft.source = Source::Payload;
        }
        draft.body = match (self.body, self.payload) {
            (Some(_), Some(_)) => return Err(not_both("`body`", "`payload`")),
            (None, Some(payload)) => payload.as_text().into_owned(),
            (body, None) => body.unwrap_or_default(),
        };

        match scheduled_time(self.scheduled_at, self.date, self.time)? {
            Some(time) => {
                let time = times.read(time)?;
                draft.at = Some(time.at);
                draft.zone = Some(time.zone);
            }
            None => draft.zone = times.zone_name()?,
        }
        if let Some(expiry) = self.expires_at {
            if draft.expires_after.is_some() {
                return Err(not_both("`expires_at`", "`expires_after`"));
            }
            let due_at = draft.at.unwrap_or(now);
            let expires_at = times.read(expiry)?.at;
            if expires_at < due_at || expires_at <= now {
                return Err(TimeError::EarlyExpiry.into());
            }
            draft.expires_after = Some(expires_at.after(due_at));
        }
        Ok(draft)
    }
}

fn not_both(one: &str, other: &str) -> Error {
    Error::BadRequest(format!("give {one} or {other}, not both"))
}

/// The time that a request gives in one field or in two.
fn scheduled_time(
    whole: Option<When>,
    date: Option<String>,
    time_of_day: Option<String>,
) -> Result<Option<When>> {
    match (whole, date, time_of_day) {
        (whole, None, None) => Ok(whole),
        (Some(_), _, _) => Err(not_both("`scheduled_at`", "`date` and `time`")),
        (None, Some(date), Some(time)) => Ok(Some(When::Text(format!("{date} {time}")))),
        (None, date, time) => Ok(date.or(time).map(When::Text)),
    }
}

fn read_extras(extras: Option<&Json>) -> Result<BTreeMap<String, Value>, ContentError> {
    let Some(extras) = extras else {
        return Ok(BTreeMap::new());
    };
    // The size is checked first, because the parsed form can be a hundred times larger.
    check_stored_json("JSON in `extras`", JsonSize::of(extras.text().as_bytes()))?;
    extras
        .read()
        .map_err(|_| ContentError::Format("`extras` must be a JSON object".to_owned()))
}
