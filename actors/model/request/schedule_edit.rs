//! A change to a stored schedule.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::edit::PostEdit;
use super::post::Reach;
use crate::model::channel::Channels;
use crate::model::draft::Overflow;
use crate::model::error::{Error, Result};
use crate::model::post::{NewPost, Post, Status};
use crate::model::schedule::{Action, CatchUp, Definition, Overlap};
use crate::model::secret::hide_credentials_in_json;
use crate::model::time::when;

/// Changes to a schedule. What is left out stays as it is, such as the files of its post or the DAG that it runs.
#[derive(Clone, Debug, Default)]
pub struct ScheduleEdit {
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub catch_up: Option<CatchUp>,
    pub overlap: Option<Overlap>,
    /// All the channels that its post is to go to.
    pub channels: Option<Vec<String>>,
    /// An empty title removes it.
    pub title: Option<String>,
    pub body: Option<String>,
    pub overflow: Option<Overflow>,
    /// The whole context of its job. A value that is given as it is shown, with its credentials masked, keeps them.
    pub context: Option<Map<String, Value>>,
}

impl ScheduleEdit {
    /// `old` as it would be after this edit, checked like a new schedule.
    pub fn apply(
        self,
        old: &Definition,
        channels: &Channels,
        reach: Reach,
        now: Timestamp,
    ) -> Result<Definition> {
        let mut new = old.clone();
        if let Some(cron) = &self.cron {
            new.cron.clone_from(cron);
        }
        if let Some(name) = &self.timezone {
            new.zone = when::zone_name(&when::zone(name)?).to_owned();
        }
        new.cron()?.first_after(now)?;
        new.catch_up = self.catch_up.unwrap_or(old.catch_up);
        new.overlap = self.overlap.unwrap_or(old.overlap);
        match &mut new.action {
            Action::Posts(posts) => {
                *posts = self.edit_posts(posts, channels, reach, now)?;
                for post in posts {
                    post.zone = Some(new.zone.clone());
                }
            }
            Action::Job { context, .. } => {
                if let Some(edited) = self.context {
                    *context = with_credentials_kept(edited, context);
                    new.from_api |= reach == Reach::PublicOnly;
                }
            }
        }
        new.to_stored()?;
        Ok(new)
    }

    /// One post for each channel. A channel that is added gets a copy of the first post.
    fn edit_posts(
        &self,
        old: &[NewPost],
        channels: &Channels,
        reach: Reach,
        now: Timestamp,
    ) -> Result<Vec<NewPost>> {
        let names = match &self.channels {
            Some(names) => names.clone(),
            None => old.iter().map(|post| post.target.channel.clone()).collect(),
        };
        if names.is_empty() || old.is_empty() {
            return Err(Error::BadRequest(
                "a recurring post needs a channel; choose one".to_owned(),
            ));
        }
        let mut posts = Vec::new();
        for name in names {
            let own = old.iter().find(|post| post.target.channel == name);
            let edit = PostEdit {
                channel: if own.is_some() { None } else { Some(name) },
                title: self.title.clone(),
                body: self.body.clone(),
                overflow: self.overflow,
                ..PostEdit::default()
            };
            let unsent = Post {
                given: own.unwrap_or(&old[0]).clone(),
                status: Status::Pending,
                attempts: 0,
                last_error: None,
                parts_sent: 0,
            };
            posts.push(edit.apply(&unsent, channels, reach, now)?);
        }
        Ok(posts)
    }
}

/// `edited`, with the `stored` value in each place where that was left as it was shown.
fn with_credentials_kept(
    edited: Map<String, Value>,
    stored: &Map<String, Value>,
) -> Map<String, Value> {
    let stored = Value::Object(stored.clone());
    let mut shown = stored.clone();
    hide_credentials_in_json(&mut shown);
    let mut context = edited;
    for (key, value) in &mut context {
        restore(value, &shown[key], &stored[key]);
    }
    context
}

fn restore(edited: &mut Value, shown: &Value, stored: &Value) {
    if edited == shown {
        edited.clone_from(stored);
        return;
    }
    match edited {
        Value::Object(members) => {
            for (key, member) in members {
                restore(member, &shown[key], &stored[key]);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                restore(item, &shown[index], &stored[index]);
            }
        }
        _ => {}
    }
}
