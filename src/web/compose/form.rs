//! What the fields of the form mean, as new posts or as an edit.

use std::sync::Arc;
use std::time::Duration;

use ak::model::channel::Channels;
use ak::model::draft::Overflow;
use ak::model::post::{NewPost, Post, Status};
use ak::model::request::{Format, Names, PostEdit, PostRequest, Reach, When};
use ak::model::time::clock::Moment;
use ak::model::time::when::{self, TimeError};
use jiff::Timestamp;

use crate::handling::{Door, Problem};
use crate::web::fields::Fields;
use crate::web::inputs;
use crate::web::times::Times;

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

    /// The fields as the post that the form changes has them now.
    pub fn stored_fields(&self) -> Fields {
        let mut fields = Fields::default();
        let Some(old) = &self.old else {
            return fields;
        };
        let post = &old.given;
        let details = &post.content.details;
        let at = self.times.format(post.scheduled_at, LOCAL_TIME_FORMAT);
        for offset in self.repeated_hour(&at).into_iter().flatten() {
            let minute = when::parse(&format!("{at}{offset}"), &self.times.zone, self.times.now);
            if minute.is_ok_and(|minute| {
                (minute..minute.plus(Duration::from_mins(1))).contains(&post.scheduled_at)
            }) {
                fields.prefill("offset", offset);
            }
        }
        fields.prefill("channel", &post.target.channel);
        fields.prefill("title", details.title.as_deref().unwrap_or_default());
        fields.prefill("body", &post.content.body);
        fields.prefill("split", inputs::tick_value(details.split));
        fields.prefill("at", at);
        fields
    }

    /// The two offsets that the local time `at` can have, if the clocks go back then.
    pub fn repeated_hour(&self, at: &str) -> Option<[String; 2]> {
        match when::parse(at, &self.times.zone, self.times.now) {
            Err(TimeError::Repeated { first, second, .. }) => Some([first, second]),
            _ => None,
        }
    }

    fn has_new_time(&self) -> bool {
        self.fields.is_edited("at") || self.fields.is_edited("offset")
    }

    /// Whoever gives a failed post a new time wants it to go out then.
    pub fn requeues_failed_post(&self) -> bool {
        self.has_failed_post() && self.has_new_time()
    }

    pub fn has_failed_post(&self) -> bool {
        self.old
            .as_ref()
            .is_some_and(|old| old.status == Status::Failed)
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
        inputs::overflow(&self.fields)
    }

    /// When the post is to go out. It is known even while the rest of the form is not valid.
    pub fn due_at(&self) -> Result<Timestamp, Problem> {
        match &self.old {
            Some(old) if !self.has_new_time() => Ok(old.given.scheduled_at),
            _ => Ok(when::parse(
                &self.time_text()?,
                &self.times.zone,
                self.times.now,
            )?),
        }
    }

    fn time_text(&self) -> Result<String, Problem> {
        let Some(at) = self.fields.get("at") else {
            return Ok("now".to_owned());
        };
        let Some(offsets) = self.repeated_hour(at) else {
            return Ok(at.to_owned());
        };
        match offsets
            .iter()
            .find(|offset| *offset == self.fields.text("offset"))
        {
            Some(offset) => Ok(format!("{at}{offset}")),
            None => Err(Problem::invalid(
                "that time happens twice, because the clocks go back; choose the first or the second",
            )),
        }
    }

    /// The time to set, if any.
    fn time(&self) -> Result<Option<When>, Problem> {
        if !self.has_new_time() {
            return Ok(None);
        }
        let at = self.due_at()?;
        if self.times.now.after(at) > MAX_TIME_IN_THE_PAST {
            return Err(Problem::invalid(
                "that time has passed; correct it, or clear it to send the post now",
            ));
        }
        Ok(Some(When::Text(self.time_text()?)))
    }

    /// An edit of only the fields that were touched, so that it undoes no one else's change.
    pub fn edit(&self, overflow: Overflow) -> Result<PostEdit, Problem> {
        let edited = |name| self.fields.edited(name);
        let keeps_overflow = overflow == self.overflow() && !self.fields.is_edited("split");
        Ok(PostEdit {
            channel: edited("channel"),
            body: edited("body"),
            title: edited("title"),
            scheduled_at: self.time()?,
            overflow: if keeps_overflow { None } else { Some(overflow) },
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

    /// Whether `earlier`, which this use of the form has queued, is what the form would queue now.
    pub fn is_same_as(&self, earlier: &NewPost) -> Result<bool, Problem> {
        let now = self.times.now;
        let is_same = |post: &NewPost| {
            let are_both_due = post.scheduled_at <= now && earlier.scheduled_at <= now;
            let has_same_time = are_both_due || post.scheduled_at == earlier.scheduled_at;
            post.target == earlier.target && post.content == earlier.content && has_same_time
        };
        Ok(self.posts(self.overflow())?.iter().any(is_same))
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
