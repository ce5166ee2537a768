//! Why a pending post has not gone out.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::delivery::outage::Outage;
use crate::model::post::NewPost;
use crate::model::time::clock::Moment;

/// A daemon takes a due lane within milliseconds, unless it cannot resolve the lane's channel.
pub const PICK_UP_TIME: Duration = Duration::from_secs(2);

/// What a pending post waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    #[strum(to_string = "its time")]
    ItsTime,
    #[strum(to_string = "the end of its backoff")]
    Backoff,
    #[strum(to_string = "the next pass")]
    NextPass,
    #[strum(to_string = "the destination's rate limit")]
    RateLimit,
    #[strum(to_string = "its channel, which is down")]
    ChannelDown,
    #[strum(to_string = "its turn")]
    ItsTurn,
    #[strum(to_string = "a scheduler that can resolve its channel; see the daemon's log")]
    Channel,
    #[strum(
        to_string = "a scheduler; start `ak content schedule daemon`, or run `ak content queue run-pending`"
    )]
    Scheduler,
}

/// Where a pending post stands.
pub struct PendingState {
    /// When the post is due. For one that `stands_aside`, when it failed.
    pub due_at: Timestamp,
    /// The post has failed an attempt, and waits for the next pass.
    pub stands_aside: bool,
    pub lane_paused_until: Timestamp,
    pub lane_is_busy: bool,
    pub outage: Option<Outage>,
    /// The shortest poll interval of any daemon. It is `None` if no daemon is running.
    pub poll_interval: Option<Duration>,
}

impl PendingState {
    /// What `post` waits for, and when a daemon would try it.
    pub fn judge(&self, post: &NewPost, now: Timestamp) -> (Wait, Option<Timestamp>) {
        if let Some(outage) = self.outage
            && post.scheduled_at <= now
        {
            return (
                Wait::ChannelDown,
                Some(outage.next_probe.max(self.lane_paused_until)),
            );
        }
        let due_at = if self.stands_aside {
            self.poll_interval
                .map(|interval| self.due_at.plus(interval))
        } else {
            Some(self.due_at.max(post.scheduled_at))
        };
        let next_try = due_at.map(|due_at| due_at.max(self.lane_paused_until));
        let earliest = due_at.map_or(now, |due_at| due_at.max(now));
        let wait = if self.lane_paused_until > earliest {
            Wait::RateLimit
        } else if earliest > now {
            self.wait_until_due(post, earliest)
        } else {
            self.wait_when_due(post, next_try, now)
        };
        (wait, next_try)
    }

    fn wait_until_due(&self, post: &NewPost, due_at: Timestamp) -> Wait {
        if self.stands_aside {
            Wait::NextPass
        } else if due_at > post.scheduled_at {
            Wait::Backoff
        } else {
            Wait::ItsTime
        }
    }

    fn wait_when_due(&self, post: &NewPost, next_try: Option<Timestamp>, now: Timestamp) -> Wait {
        let ready_since = next_try.map_or(post.created_at, |at| at.max(post.created_at));
        if self.lane_is_busy {
            Wait::ItsTurn
        } else if self.poll_interval.is_none() {
            Wait::Scheduler
        } else if ready_since < now.minus(PICK_UP_TIME) {
            Wait::Channel
        } else {
            Wait::ItsTurn
        }
    }
}
