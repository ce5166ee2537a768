//! Asking the queue how things stand as a whole.

use actix::Message;
use jiff::Timestamp;
use serde::Serialize;

use crate::model::channel::Target;
use crate::model::delivery::activity::Activity;
use crate::model::delivery::outage::Outage;
use crate::model::error::Result;
use crate::model::owner::Owner;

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
            down: None,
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
