//! Telling the alert channel about failures, without flooding it.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::channel::Channels;
use crate::model::delivery::lane::Claim;
use crate::model::draft::{Draft, Overflow, Source};
use crate::model::job::JobRecord;
use crate::model::post::{NewPost, Origin};
use crate::model::text::excerpt;
use crate::model::time::clock::Moment;
use crate::model::time::when::in_words;

const PERIOD: Duration = Duration::from_secs(60);
const MAX_PER_PERIOD: u32 = 10;
const QUOTED_BODY_CHARS: usize = 120;
const QUOTED_ERROR_CHARS: usize = 500;

/// Counts recent alerts by subject. Past its share, a subject gets one notice that there is more.
#[derive(Debug, Default)]
pub struct Alerts {
    period_start: Timestamp,
    raised: HashMap<String, u32>,
}

impl Alerts {
    /// The alert for a post, or its retraction, that failed for good. An alert that fails raises none.
    pub fn post_failed(
        &mut self,
        channels: &Channels,
        channel: &str,
        claim: &Claim,
        error: &str,
        now: Timestamp,
    ) -> Option<NewPost> {
        let id = &claim.id;
        if claim.is_retraction() {
            let text = format!("Post {id} to {channel} was not retracted: {error}");
            let more = format!("More retractions from {channel} are failing.");
            return self.raise(channels, channel, text, more, now);
        }
        if matches!(
            claim.content.details.origin,
            Some(Origin::Alert | Origin::ChannelTest)
        ) {
            return None;
        }
        let start = excerpt(&claim.content.body, QUOTED_BODY_CHARS);
        let text = format!(
            "Post {id} to {channel} failed: {error}\n> {start}\nSend it again with `ak content queue retry {id}`."
        );
        let more = format!(
            "More posts to {channel} are failing. `ak content queue list --status failed` shows them all."
        );
        self.raise(channels, channel, text, more, now)
    }

    pub fn job_failed(
        &mut self,
        channels: &Channels,
        job: &JobRecord,
        node: &str,
        error: &str,
        now: Timestamp,
    ) -> Option<NewPost> {
        let JobRecord { id, name, .. } = job;
        let text = format!(
            "Job {name} ({id}) failed at {node}: {}\nGo on from there with `ak dag retry {id}`.",
            excerpt(error, QUOTED_ERROR_CHARS)
        );
        let more = format!("More {name} jobs are failing. `ak dag list` shows them all.");
        self.raise(channels, &format!("job {name}"), text, more, now)
    }

    pub fn schedule_failed(
        &mut self,
        channels: &Channels,
        name: &str,
        error: &str,
        now: Timestamp,
    ) -> Option<NewPost> {
        let more = format!(
            "Schedule {name} keeps failing. `ak content schedule show {name}` has the record."
        );
        self.raise(
            channels,
            &format!("schedule {name}"),
            format!(
                "Schedule {name} could not fire: {}",
                excerpt(error, QUOTED_ERROR_CHARS)
            ),
            more,
            now,
        )
    }

    /// The alert with `text`. The first one past the share of `subject` says `more` instead, and later ones are dropped.
    fn raise(
        &mut self,
        channels: &Channels,
        subject: &str,
        text: String,
        more: String,
        now: Timestamp,
    ) -> Option<NewPost> {
        channels.settings.alert_channel.as_ref()?;
        if now.after(self.period_start) >= PERIOD || now < self.period_start {
            *self = Self {
                period_start: now,
                raised: HashMap::new(),
            };
        }
        let raised = self.raised.entry(subject.to_owned()).or_default();
        *raised += 1;
        let body = if *raised <= MAX_PER_PERIOD {
            text
        } else if *raised == MAX_PER_PERIOD + 1 {
            more
        } else {
            return None;
        };
        alert(channels, body, now)
    }
}

/// The alert for a channel that has been down for `lasted`.
pub fn channel_down(
    channels: &Channels,
    channel: &str,
    lasted: Duration,
    error: &str,
    now: Timestamp,
) -> Option<NewPost> {
    let text = format!(
        "Channel {channel} has been down for {}: {error}\nIts posts wait for it.",
        in_words(lasted)
    );
    alert(channels, text, now)
}

pub fn channel_recovered(channels: &Channels, channel: &str, now: Timestamp) -> Option<NewPost> {
    alert(
        channels,
        format!("Channel {channel} has recovered, and its posts are going out."),
        now,
    )
}

/// The one alert for all the posts that fail when a channel's patience runs out, or it is found closed.
pub fn channel_given_up(
    channels: &Channels,
    channel: &str,
    error: &str,
    now: Timestamp,
) -> Option<NewPost> {
    let text = format!(
        "The posts that were due to {channel} have failed: {error}\n\
         Send them again with `ak content queue retry --failed --channel {channel}`."
    );
    alert(channels, text, now)
}

fn alert(channels: &Channels, body: String, now: Timestamp) -> Option<NewPost> {
    let draft = Draft {
        source: Source::Generated,
        overflow: Some(Overflow::Truncate),
        origin: Some(Origin::Alert),
        ..Draft::new(channels.settings.alert_channel.as_ref()?, body)
    };
    // An alert quotes what went wrong, which may not be acceptable as Markdown.
    let literal = Draft {
        plain: true,
        ..draft.clone()
    };
    channels
        .admit(draft, now)
        .or_else(|_| channels.admit(literal, now))
        .ok()
}
