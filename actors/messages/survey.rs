//! Asking the queue how things stand as a whole.

use actix::Message;
use jiff::Timestamp;
use serde::Serialize;

use crate::model::channel::{Channels, Target};
use crate::model::delivery::activity::Activity;
use crate::model::delivery::outage::Outage;
use crate::model::error::Result;
use crate::model::owner::Owner;
use crate::model::post::Status;

/// The daemons that are running.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Owner>>")]
pub struct Daemons;

/// Asks for an [`Overview`].
#[derive(Debug, Message)]
#[rtype("Result<Overview>")]
pub struct Survey;

/// The state of the whole store, as `ak status` shows it.
#[derive(Clone, Debug)]
pub struct Overview {
    /// Where the store is, without any password.
    pub store: String,
    pub daemons: Vec<Owner>,
    pub counts: Counts,
    /// Pending posts and firings whose time has passed. Only a lower bound if over 50,000 are, and as many are not.
    pub overdue: u64,
    pub oldest_overdue: Option<Timestamp>,
    pub next_due: Option<Timestamp>,
    /// The lanes that are paused or down, and those of named channels with posts to send.
    pub lanes: Vec<LaneSummary>,
    /// How many jobs have a node that waits for approval.
    pub jobs_waiting: u64,
    /// How many jobs have failed, and have been neither retried nor removed.
    pub jobs_failed: u64,
    /// How many jobs could go on, and have no process to run them.
    pub jobs_unattended: u64,
}

/// How many posts there are in each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[schema(as = PostCounts)]
pub struct Counts {
    pub pending: u64,
    pub sending: u64,
    pub published: u64,
    pub failed: u64,
}

impl Counts {
    /// The count of the posts in `status`.
    pub fn of(&mut self, status: Status) -> &mut u64 {
        match status {
            Status::Pending => &mut self.pending,
            Status::Sending => &mut self.sending,
            Status::Published => &mut self.published,
            Status::Failed => &mut self.failed,
        }
    }

    /// How many posts there are in all.
    pub fn total(self) -> u64 {
        self.pending + self.sending + self.published + self.failed
    }
}

/// The state of one destination.
#[derive(Clone, Debug)]
pub struct LaneSummary {
    pub target: Target,
    /// Those being sent count as pending.
    pub counts: Counts,
    pub paused_until: Option<Timestamp>,
    pub last_try: Option<Timestamp>,
    /// Set if the last request went wrong.
    pub last_error: Option<String>,
    /// The digest of the channel's set-up at its last request.
    pub(crate) tried_setup: Option<i64>,
    /// Set while the destination is down.
    pub down: Option<Down>,
}

/// The state of a channel that is down.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[schema(as = Outage)]
pub struct Down {
    pub since: Timestamp,
    /// What the last probe met.
    pub error: String,
    /// The earliest time of the next probe. There is one only if a post is due.
    pub next_probe: Timestamp,
}

impl Down {
    pub(crate) fn new(outage: Outage, last_error: Option<String>) -> Self {
        Self {
            since: outage.since,
            error: last_error.unwrap_or_default(),
            next_probe: outage.next_probe,
        }
    }
}

impl LaneSummary {
    /// The summary of a destination that has never had a post.
    pub fn unused(target: Target) -> Self {
        Self {
            target,
            counts: Counts::default(),
            paused_until: None,
            last_try: None,
            last_error: None,
            tried_setup: None,
            down: None,
        }
    }

    /// Drops what is known only of a URL or token that the channel no longer has.
    pub(crate) fn forget_earlier_setup(&mut self, channels: &Channels) {
        if let Some(tried) = self.tried_setup
            && let Ok(destination) = channels.resolve(&self.target)
            && destination.setup_digest() != tried
        {
            self.last_try = None;
            self.last_error = None;
            self.down = None;
        }
    }
}

/// The lanes of all named channels, then up to this many others, those in trouble first.
#[derive(Debug, Message)]
#[rtype("Result<Vec<LaneSummary>>")]
pub struct ListLanes(pub usize);

/// What was delivered in one hour.
#[derive(Clone, Copy, Debug)]
pub struct Hour {
    pub start: Timestamp,
    pub activity: Activity,
}

/// This many hours, up to the present one and oldest first. A week is kept.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Hour>>")]
pub struct RecentActivity(pub u32);
