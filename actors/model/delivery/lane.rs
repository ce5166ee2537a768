//! A lane is the line of posts for one destination. These types cross between its store and its sender.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::channel::Destination;
use crate::model::delivery::memory::{Checkpoint, Remote, RemoteDetails};
use crate::model::delivery::outage::Outage;
use crate::model::delivery::retraction::SentPart;
use crate::model::post::{Attempt, Content, NewPost, PostId};
use crate::model::time::clock::Moment;

/// How long before its time a daemon claims a post, in a lane that may claim early. The post then waits for no
/// commit and no handshake when it is due, and a steady stream of posts shares its commits.
pub const LEAD: std::ops::Range<Duration> = Duration::from_millis(200)..Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LaneId(pub i64);

/// How far a post has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub attempts: u32,
    /// Attempts made before the last `queue retry`, which no longer count against the limit.
    pub attempts_before_retry: u32,
    pub parts_sent: u32,
    /// Requests on record, including those that used no attempt.
    pub records: u32,
    /// The post got a server error while other posts got through, so such errors use its attempts.
    pub is_at_fault: bool,
}

/// Whether a command is waiting for a post that it wants sent now or never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Waiter {
    #[default]
    Nobody,
    Present,
    Gone,
}

/// What a post was claimed for.
#[derive(Clone, Debug, Default)]
pub enum Work {
    #[default]
    Send,
    /// Deleting these messages of it, one in each claim.
    Retract(Vec<SentPart>),
}

/// A post that is marked in the store as being worked on, for one step.
#[derive(Clone, Debug)]
pub struct Claim {
    pub work: Work,
    /// The post's row in the store.
    pub seq: i64,
    pub id: PostId,
    pub content: Content,
    pub scheduled_at: Timestamp,
    /// The post must not go out before this time.
    pub due_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub progress: Progress,
    /// The post's last owner died while sending it.
    pub interrupted: bool,
    /// How many owners have died while sending the post.
    pub deaths: u32,
    pub waiter: Waiter,
    /// The parts that have arrived.
    pub earlier: Vec<Remote>,
    pub checkpoint: Option<Box<Checkpoint>>,
}

impl Claim {
    pub fn is_retraction(&self) -> bool {
        matches!(self.work, Work::Retract(_))
    }
}

/// Where a post goes after its claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// All its messages are out. For a retraction, all are deleted.
    Published,
    Failed,
    /// The post returns to its lane, and is due at this time.
    Due(Timestamp),
    /// The post waits for the first pass after this time.
    NextPass(Timestamp),
}

/// The end of a claim.
#[derive(Clone, Debug)]
pub struct Settlement {
    pub seq: i64,
    /// The claim was for a retraction, which `next` and `progress` then describe in place of the post.
    pub is_retraction: bool,
    pub next: Next,
    pub progress: Progress,
    /// What the post's next step starts from.
    pub checkpoint: Option<Box<Checkpoint>>,
    /// What is stored with `attempt` about the message that it delivered.
    pub remote: Option<Box<RemoteDetails>>,
    /// `None` if no request was made.
    pub attempt: Option<Attempt>,
    pub error: Option<String>,
    /// For a published post, how long after its scheduled time its last request left.
    pub late: Option<Duration>,
    /// The alert is queued in the same transaction as the failure, so that no crash loses it.
    pub alert: Option<Box<NewPost>>,
}

/// When a destination may be sent to: what it has said about its rate limit, and whether it is down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pacing {
    /// When the pause ends. It is the epoch if the lane has never paused.
    pub paused_until: Timestamp,
    /// How often the lane has paused for a 429 since a post last got through.
    pub strikes: u32,
    /// The length of all pauses since a post last got through.
    pub paused_for: Duration,
    pub outage: Option<Outage>,
}

/// How many posts of a lane may be claimed at once.
///
/// A lane that may claim ahead gets as many extra posts as it lately finished. So a fast one
/// never waits for the store, and a hung one ties up no more than its concurrency.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    period_start: Timestamp,
    finished_this_period: usize,
    finished_last_period: usize,
    finished_ever: usize,
    largest_body: usize,
}

impl Window {
    /// A steady stream of posts is thus claimed as far ahead as [`LEAD`] allows, and outlasts a slow commit.
    const PERIOD: Duration = LEAD.start;
    const MAX_AHEAD: usize = 1024;
    const MAX_AHEAD_BYTES: usize = 4 << 20;

    pub fn note_finished(&mut self, count: usize, now: Timestamp) {
        let age = now.after(self.period_start);
        if age >= Self::PERIOD || now < self.period_start {
            let is_next_period = age < 2 * Self::PERIOD;
            self.finished_last_period = if is_next_period {
                self.finished_this_period
            } else {
                0
            };
            self.finished_this_period = 0;
            self.period_start = now;
        }
        self.finished_this_period += count;
        self.finished_ever += count;
    }

    pub fn note_claimed(&mut self, claims: &[Claim]) {
        self.largest_body = claims
            .iter()
            .map(|claim| claim.content.body.len())
            .max()
            .unwrap_or(0);
    }

    pub fn size(&self, destination: &Destination, pacing: Pacing) -> usize {
        if pacing.strikes > 0 || pacing.outage.is_some() {
            // One request finds out whether the limit has lifted, or the outage has ended.
            return 1;
        }
        if !destination.may_claim_ahead() {
            return destination.concurrency;
        }
        let affordable = (Self::MAX_AHEAD_BYTES / self.largest_body.max(1)).min(Self::MAX_AHEAD);
        let lately = self.finished_this_period + self.finished_last_period;
        // Slow replies come in waves, with nothing finished in between, so one wave is always allowed for.
        let one_wave = self.finished_ever.min(destination.concurrency);
        destination.concurrency + lately.max(one_wave).min(affordable)
    }
}

/// How many more of a lane's posts to claim.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub limit: usize,
    /// How long before its time a post may be claimed.
    pub lead: Duration,
    /// The limit that applies to posts which are not due yet.
    pub early_limit: usize,
}

/// How many more requests a process may have under way, out of how many.
#[derive(Clone, Copy, Debug)]
pub struct ClaimCapacity {
    pub free: usize,
    pub whole: usize,
    /// How much of it is kept for lanes that have nothing under way, so that hung destinations cannot take it all.
    pub reserved: usize,
}

impl ClaimCapacity {
    /// The quota for a lane that has `held` posts claimed already, and a window of `size`.
    pub fn quota(
        self,
        destination: &Destination,
        size: usize,
        held: usize,
        lead: Duration,
    ) -> Quota {
        let first_request = if held == 0 { self.free.min(1) } else { 0 };
        let usable = self.free.saturating_sub(self.reserved).max(first_request);
        let is_tight = destination.concurrency.saturating_sub(held) > usable;
        let most = if is_tight { usable } else { usize::MAX };
        let allowed = |size: usize| size.saturating_sub(held).min(most);
        // Early posts leave a quarter of the window, and half of the room, to those that come due meanwhile.
        let may_be_early = destination.may_claim_early() && self.free * 2 > self.whole;
        Quota {
            limit: allowed(size),
            lead: if may_be_early { lead } else { Duration::ZERO },
            early_limit: allowed(size - size / 4),
        }
    }

    /// Counts the requests that `claimed` more posts will start, in a lane that had `held` posts.
    pub fn take(&mut self, destination: &Destination, held: usize, claimed: usize) {
        let idle_slots = destination.concurrency.saturating_sub(held);
        self.free = self.free.saturating_sub(claimed.min(idle_slots));
    }
}
