//! The road of a due post: scheduler to queue to publisher, and back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use actix::Message;
use jiff::Timestamp;
use serde::Serialize;

use crate::model::channel::Destination;
use crate::model::delivery::lane::{Claim, LaneId, Pacing, Settlement};
use crate::model::delivery::memory::LaneMemory;
use crate::model::error::Result;
use crate::model::owner::{Lease, OwnerId};
use crate::model::post::{NewPost, PostId};

/// Which posts a process sends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Whatever comes due. A post that failed is due one `poll_interval` later.
    Everything { poll_interval: Duration },
    /// What was due or had failed by this time, each once.
    DueBy(Timestamp),
    /// These posts, each once, without the pass lock.
    Posts(Vec<PostId>),
}

/// Why the queue should look for work, from the lightest reason to the weightiest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TickCause {
    /// A post's time has come.
    Deadline,
    /// Another process has changed something, or may have let go of something.
    Nudge,
    /// A full pass, which is logged and takes in `queue.json`.
    Poll,
}

/// To the queue: claim what is due within `scope`, and go on doing so as claims are settled.
#[derive(Clone, Debug, PartialEq, Eq, Message)]
#[rtype("()")]
pub struct Tick {
    pub scope: Scope,
    pub reason: TickCause,
}

/// To the scheduler, after each look at the store: when to look again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Message)]
#[rtype("()")]
pub struct NextCheck {
    pub subject: Subject,
    /// When the next thing comes due.
    pub next_due: Option<Timestamp>,
    /// When the first pause ends that holds back a due post.
    pub resumes_at: Option<Timestamp>,
    /// Another process has work that falls to this one if it stops.
    pub contested: bool,
}

/// What a deadline is for, and so who is told when it comes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    #[default]
    Posts,
    Jobs,
    Schedules,
}

/// What this process has delivered since it was last asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub published: u64,
    /// Failed for good.
    pub failed: u64,
    /// Failed, with attempts left.
    pub retrying: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.published += other.published;
        self.failed += other.failed;
        self.retrying += other.retrying;
    }
}

/// To the queue: answer once this process has no post under way.
#[derive(Debug, Message)]
#[rtype("Result<Idle>")]
pub struct AwaitIdle;

/// How a pass ended, and when to look for work again.
#[derive(Clone, Copy, Debug)]
pub struct Idle {
    pub tally: Tally,
    pub next_check: NextCheck,
    /// Another process holds the pass lock.
    pub skipped: bool,
}

/// To the publisher: these posts are marked as being sent. Each must come back in a [`Settled`].
#[derive(Message)]
#[rtype("()")]
pub struct Deliver {
    pub lane: LaneId,
    pub lease: Lease,
    pub destination: Arc<Destination>,
    pub pacing: Pacing,
    pub memory: LaneMemory,
    /// The queue has saved all of the lane's earlier outcomes, so `pacing` and `memory` are newer than what the publisher remembers.
    pub is_up_to_date: bool,
    /// The first wait between probes, should the destination be down.
    pub poll_interval: Duration,
    /// While the destination is down: the post to probe with, and perhaps another to compare it with.
    pub claims: Vec<Claim>,
    /// Why some of the claims could not be read from the store, by row. Those fail.
    pub unreadable: HashMap<i64, String>,
    /// Another post has turned out to come first, so the claims whose requests have not started are to be given back.
    pub is_recall: bool,
}

/// To the queue: what became of some claims. It is never refused.
#[derive(Debug, Message)]
#[rtype("()")]
pub struct Settled(pub Vec<LaneReport>);

/// What a lane has done since its last report.
#[derive(Debug)]
pub struct LaneReport {
    pub lane: LaneId,
    pub owner: OwnerId,
    pub pacing: Pacing,
    /// The digest of the set-up under which the requests were made.
    pub setup: i64,
    /// Set if it has changed. It is stored in the same transaction as the settlements.
    pub memory: Option<LaneMemory>,
    pub settlements: Vec<Settlement>,
    /// That the channel is down, or has recovered. They are queued in the same transaction as that state.
    pub alerts: Vec<NewPost>,
    /// Set if the channel's patience has run out, or it was found closed: the error that its due posts fail with.
    pub given_up: Option<String>,
}

/// To the queue: have the lane of a post that has gone out delete its messages.
#[derive(Message)]
#[rtype("Result<()>")]
pub(crate) struct Retract {
    pub id: PostId,
    /// A retraction that cannot work for this destination is refused.
    pub destination: Arc<Destination>,
}

/// To the queue: say how far the retraction of a post has come.
#[derive(Debug, Message)]
#[rtype("Result<RetractionState>")]
pub(crate) struct GetRetraction(pub PostId);

#[derive(Debug)]
pub(crate) enum RetractionState {
    NotAskedFor,
    /// No attempt has failed, and it waits for its lane with this many messages `deleted`.
    Waiting {
        paused_until: Timestamp,
        deleted: usize,
    },
    UnderWay,
    /// An attempt failed, and it has more.
    Retrying {
        error: String,
    },
    Failed {
        error: String,
    },
    Complete {
        messages: usize,
    },
}
