//! Asking the queue to store, change and show posts. A write is answered once it is on disk.

use actix::Message;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tokio::sync::mpsc;

use crate::model::channel::Target;
use crate::model::entry::{Entry, Secrets};
use crate::model::error::Result;
use crate::model::owner::Owner;
use crate::model::post::{Attempt, NewPost, Outcome, Post, PostId, Status};

/// Queue a post.
#[derive(Debug, Message)]
#[rtype("Result<Submitted>")]
pub struct Submit(pub NewPost);

/// Queue several posts in one transaction.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Submitted>>")]
pub struct SubmitAll(pub Vec<NewPost>);

/// Write something that changes nothing, to learn whether the store can be written.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct Probe;

/// Queue a post ahead of any backlog, for one attempt, to be sent only while this process lives.
#[derive(Debug, Message)]
#[rtype("Result<Submitted>")]
pub struct SubmitNow(pub NewPost);

#[derive(Clone, Debug)]
pub struct Submitted {
    pub post: Post,
    /// `false` if its key was taken; `post` is then the first post with that key.
    pub is_new: bool,
}

/// Fail a post that this process submitted to go now, unless it is being sent or has ended.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct Withdraw {
    pub id: PostId,
    pub why: String,
}

/// Replace a pending or failed post, if it is still as it was `before`.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct Revise {
    /// If the old text has arrived, the destination would drop the new as a resend.
    pub needs_known_outcome: bool,
    pub before: Post,
    pub after: NewPost,
}

/// Remove a post in any status but `sending`.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct Cancel(pub PostId);

/// Make a failed post due now with a fresh run of attempts, or end a pending one's wait for its next try.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct Retry(pub PostId);

/// Retry some of the posts that failed by `ended_by`. Send it until it answers 0.
#[derive(Clone, Debug, Message)]
#[rtype("Result<u64>")]
pub struct RetryFailed {
    pub ended_by: Timestamp,
    pub channel: Option<String>,
}

/// Remove some of the posts that were published or failed by `ended_by`. Send it until it answers 0.
#[derive(Clone, Debug, Message)]
#[rtype("Result<u64>")]
pub struct Prune {
    pub ended_by: Timestamp,
}

/// Free whatever dead processes had claimed.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct Reap;

/// Take in `queue.json`, if there is one. The answer is how many posts were new.
#[derive(Debug, Message)]
#[rtype("Result<u64>")]
pub struct TakeInQueueFile;

#[derive(Debug, Message)]
#[rtype("Result<Story>")]
pub struct GetPost(pub PostId);

/// A post with all that has happened to it.
#[derive(Clone, Debug)]
pub struct Story {
    pub post: Post,
    pub history: Vec<Attempt>,
    /// Set while it is pending.
    pub wait: Option<Wait>,
    /// When a daemon would next try it.
    pub next_try: Option<Timestamp>,
}

impl Story {
    pub fn to_json(&self) -> serde_json::Value {
        let mut data = json!(Entry::new(self.post.clone(), Secrets::Redacted));
        let more = [
            ("remote_id", json!(self.remote_ids(Outcome::Delivered).first())),
            ("waits_for", json!(self.wait)),
            ("next_try", json!(self.next_try)),
            ("history", json!(self.history)),
        ];
        more.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| data[key] = value);
        data
    }

    /// The destination's ids for the messages that had `outcome`.
    pub fn remote_ids(&self, outcome: Outcome) -> Vec<String> {
        self.history
            .iter()
            .filter(|attempt| attempt.outcome == outcome)
            .filter_map(|attempt| attempt.remote_id.clone())
            .collect()
    }
}

/// What a pending post waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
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
    #[strum(to_string = "its turn")]
    ItsTurn,
    #[strum(to_string = "a scheduler that can resolve its channel; see the daemon's log")]
    Channel,
    #[strum(to_string = "a scheduler; start `ak content schedule daemon`, or run `ak content queue run-pending`")]
    Scheduler,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub status: Option<Status>,
    pub channel: Option<String>,
    pub limit: Option<u64>,
    pub after: Option<Cursor>,
}

/// A place in the scheduled order.
pub type Cursor = (i64, i64);

/// Send `pages` the matching posts as they stood at one moment, in scheduled order. The answer is the last one's place.
#[derive(Debug, Message)]
#[rtype("Result<Option<Cursor>>")]
pub struct ListPosts {
    pub filter: Filter,
    pub pages: mpsc::Sender<Vec<Post>>,
}

/// The daemons that are running.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Owner>>")]
pub struct Daemons;

#[derive(Debug, Message)]
#[rtype("Result<Overview>")]
pub struct Survey;

#[derive(Clone, Debug)]
pub struct Overview {
    /// Where the store is, without any password.
    pub store: String,
    pub daemons: Vec<Owner>,
    pub counts: Counts,
    /// Pending posts whose time has passed.
    pub overdue: u64,
    pub oldest_overdue: Option<Timestamp>,
    pub next_due: Option<Timestamp>,
    /// The lanes that are paused, and those of named channels with posts to send.
    pub lanes: Vec<LaneSummary>,
    /// The jobs with a node that waits for approval.
    pub waiting: Vec<crate::model::job::JobRecord>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub pending: u64,
    pub sending: u64,
    pub published: u64,
    pub failed: u64,
}

#[derive(Clone, Debug)]
pub struct LaneSummary {
    pub target: Target,
    pub pending: u64,
    pub paused_until: Option<Timestamp>,
}
