//! A change to a stored post.

use jiff::Timestamp;
use serde::Deserialize;
use utoipa::ToSchema;

use super::fields;
use super::post::Reach;
use super::time::{TimeReader, When};
use crate::model::channel::fit::fit;
use crate::model::channel::{Channels, Target};
use crate::model::draft::Overflow;
use crate::model::error::{Error, Result};
use crate::model::post::{Content, Mention, NewPost, Post};
use crate::model::time::clock::Moment;

/// Changes to a pending or failed post. What is left out stays as it is.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "the changes to a post")]
pub struct PostEdit {
    /// The new channel.
    pub channel: Option<String>,
    /// The new URL, when the channel is a kind.
    pub webhook_url: Option<String>,
    /// The new text.
    #[serde(default, deserialize_with = "fields::optional_text")]
    pub body: Option<String>,
    /// The new title. An empty one removes it.
    #[serde(default, deserialize_with = "fields::optional_text")]
    pub title: Option<String>,
    /// The new time: RFC 3339, `2027-03-01 09:00` or `in 2h`.
    #[serde(alias = "at")]
    #[schema(value_type = Option<String>)]
    pub scheduled_at: Option<When>,
    /// The zone of a time that names none.
    #[serde(alias = "tz")]
    pub timezone: Option<String>,
    /// Accepts a local time that is more than a day ago.
    #[serde(default)]
    pub allow_past: bool,
    /// What to do with text that is too long.
    #[serde(default, deserialize_with = "fields::optional_word")]
    pub overflow: Option<Overflow>,
    /// Who may be pinged. An empty list means nobody.
    #[serde(default, deserialize_with = "fields::optional_words")]
    pub mentions: Option<Vec<Mention>>,
}

impl PostEdit {
    /// Refuses an edit that names no change, or that says how to read a time and gives none.
    pub fn check(&self) -> Result<()> {
        let has_time = self.scheduled_at.is_some();
        if !has_time && (self.timezone.is_some() || self.allow_past) {
            let problem =
                "a zone, or allowing the past, applies only to a new time; give the time too";
            return Err(Error::BadRequest(problem.to_owned()));
        }
        let texts = [&self.channel, &self.webhook_url, &self.body, &self.title];
        let has_text = texts.iter().any(|text| text.is_some());
        if has_time || has_text || self.overflow.is_some() || self.mentions.is_some() {
            return Ok(());
        }
        let problem = "the edit changes nothing; give a new text, title, time or channel";
        Err(Error::BadRequest(problem.to_owned()))
    }

    /// `post` as it would be after this edit, checked like a new one.
    pub fn apply(
        mut self,
        post: &Post,
        channels: &Channels,
        reach: Reach,
        now: Timestamp,
    ) -> Result<NewPost> {
        let old = &post.given;
        let mut new = old.clone();
        if let Some(time) = self.scheduled_at.take() {
            let times = TimeReader {
                settings: &channels.settings,
                timezone: self.timezone.as_deref(),
                now,
                allow_past: self.allow_past,
            };
            let time = times.read(time)?;
            new.scheduled_at = time.at;
            new.zone = Some(time.zone);
            new.expires_at = old
                .expires_at
                .map(|expiry| time.at.plus(expiry.after(old.scheduled_at)));
        }
        self.change_message(&mut new.target, &mut new.content, channels, reach)?;

        // A post from a `queue.json` or an earlier version names no kind, and gaining one is no change of its text.
        if old.content.details.made_for.is_none() && new.content.body == old.content.body {
            new.content.details.made_for = None;
        }
        let is_another_message =
            new.content != old.content || new.target.channel != old.target.channel;
        if post.parts_sent > 0 && is_another_message {
            return Err(Error::PartlySent(old.id.clone()));
        }
        Ok(new)
    }

    /// Changes where a post goes and what it says.
    fn change_message(
        self,
        target: &mut Target,
        content: &mut Content,
        channels: &Channels,
        reach: Reach,
    ) -> Result<()> {
        // A post that moves to another channel does not take its URL along.
        let kept_url = match &target.url {
            Some(url) if self.channel.is_none() => Some(url.expose().as_str()),
            _ => None,
        };
        let channel = self.channel.as_ref().unwrap_or(&target.channel);
        let (new_target, kind) =
            channels.target(channel, self.webhook_url.as_deref().or(kept_url))?;
        *target = new_target;

        let details = &mut content.details;
        if self.webhook_url.is_some() {
            details.public_only = reach == Reach::PublicOnly;
        }
        details.public_only &= target.url.is_some();
        if details.public_only {
            channels.check_address(target)?;
        }
        if let Some(title) = self.title {
            details.title = Some(title).filter(|title| !title.trim().is_empty());
        }
        if let Some(mentions) = self.mentions {
            details.mentions = fields::mentions_to_store(mentions);
        }
        details.limit = channels.max_length(target);
        let kept_overflow = if details.split {
            Overflow::Split
        } else {
            Overflow::Refuse
        };
        if let Some(body) = self.body {
            content.body = body;
        }
        let overflow = self.overflow.unwrap_or(kept_overflow);
        *content = fit(std::mem::take(content), kind, overflow)?;
        Ok(())
    }
}
