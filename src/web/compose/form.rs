//! What the fields of the form mean, as new posts or as an edit.

use std::sync::Arc;
use std::time::Duration;

use ak::model::channel::Channels;
use ak::model::draft::Overflow;
use ak::model::post::{NewPost, Post};
use ak::model::request::{Format, Names, PostEdit, PostRequest, Reach, When};
use ak::model::time::clock::Moment;
use ak::model::time::when;

use crate::handling::{Door, Problem};
use crate::web::fields::Fields;
use crate::web::parts::Times;

/// The format of a browser's `datetime-local` field.
const LOCAL_TIME_FORMAT: &str = "%Y-%m-%dT%H:%M";
/// A time may pass while the form is filled in. One that is older than this is taken for a mistake.
const MAX_TIME_IN_THE_PAST: Duration = Duration::from_mins(10);

pub struct Form {
    pub channels: Arc<Channels>,
    pub times: Times,
    reach: Reach,
    pub fields: Fields,
    /// The post that the form changes, or `None` if the form is for a new post.
    pub old: Option<Post>,
}

impl Form {
    pub fn new(door: &Door, fields: Fields, old: Option<Post>) -> Result<Self, Problem> {
        Ok(Self {
            channels: door.channels(),
            times: Times::new(door)?,
            reach: door.caller().reach(),
            fields,
            old,
        })
    }

    /// Fills the fields in from the post that the form changes.
    pub fn prefill(&mut self) {
        let Some(old) = &self.old else {
            return;
        };
        let post = &old.given;
        let details = &post.content.details;
        let title = details.title.clone().unwrap_or_default();
        let split = if details.split { "on" } else { "" };
        let at = self.times.format(post.scheduled_at, LOCAL_TIME_FORMAT);
        self.fields.prefill("channel", post.target.channel.clone());
        self.fields.prefill("title", title);
        self.fields.prefill("body", post.content.body.clone());
        self.fields.prefill("split", split.to_owned());
        self.fields.prefill("at", at);
    }

    /// How much text it takes to check the form: the old body, and the new one for each channel.
    pub fn bytes_to_process(&self) -> usize {
        let old_bytes = self
            .old
            .as_ref()
            .map_or(0, |old| old.given.content.body.len());
        let channels = self.fields.all("channel").count().max(1);
        old_bytes + self.fields.text("body").len() * channels
    }

    pub fn overflow(&self) -> Overflow {
        if self.fields.is_ticked("split") {
            Overflow::Split
        } else {
            Overflow::Refuse
        }
    }

    /// The time to set, if any.
    fn time(&self) -> Result<Option<When>, Problem> {
        let Some(text) = self.fields.edited("at") else {
            return Ok(None);
        };
        let text = if text.is_empty() { "now" } else { text };
        let at = when::parse(text, &self.times.zone, self.times.now)?;
        if self.times.now.after(at) > MAX_TIME_IN_THE_PAST {
            return Err(Problem::invalid(
                "that time has passed; correct it, or clear it to send the post now",
            ));
        }
        Ok(Some(When::Text(text.to_owned())))
    }

    /// An edit of only the fields that were touched, so that it undoes no one else's change.
    pub fn edit(&self, overflow: Overflow) -> Result<PostEdit, Problem> {
        let edited = |name| self.fields.edited(name).map(str::to_owned);
        Ok(PostEdit {
            channel: edited("channel"),
            body: edited("body"),
            title: edited("title"),
            scheduled_at: self.time()?,
            overflow: Some(overflow),
            ..PostEdit::default()
        })
    }

    /// The request for a new post.
    pub fn request(&self, overflow: Overflow) -> Result<PostRequest, Problem> {
        let names: Vec<String> = self.fields.all("channel").map(str::to_owned).collect();
        if names.is_empty() {
            return Err(Problem::invalid("choose a channel"));
        }
        Ok(PostRequest {
            channel: Names(names),
            body: self.fields.get("body").map(str::to_owned),
            title: self.fields.get("title").map(str::to_owned),
            scheduled_at: self.time()?,
            format: self.fields.is_ticked("plain").then_some(Format::Plain),
            overflow: Some(overflow),
            ..PostRequest::default()
        })
    }

    /// The posts as they would be stored: the edited one, or a new one for each channel.
    pub fn posts(&self, overflow: Overflow) -> Result<Vec<NewPost>, Problem> {
        let now = self.times.now;
        match &self.old {
            Some(old) => Ok(vec![self.edit(overflow)?.apply(
                old,
                &self.channels,
                self.reach,
                now,
            )?]),
            None => Ok(self
                .request(overflow)?
                .admit(&self.channels, self.reach, now)?),
        }
    }
}
