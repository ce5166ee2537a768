//! Asking the queue to store, change and show posts. A write is answered once it is on disk.

use actix::Message;
use jiff::Timestamp;

use super::survey::{Counts, Down};
use crate::model::channel::Target;
pub use crate::model::delivery::wait::Wait;
use crate::model::error::Result;
use crate::model::post::actions::PostAction;
use crate::model::post::search::Search;
use crate::model::post::{Attempt, NewPost, Outcome, Post, PostId, Status};

/// Queue a post.
#[derive(Debug, Message)]
#[rtype("Result<Submitted>")]
pub struct Submit(pub NewPost);

/// Queue several posts in one transaction.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Submitted>>")]
pub struct SubmitAll(pub Vec<NewPost>);

/// Queue several posts in one transaction, unless posts were queued under `key` before. Those must be the same ones,
/// and are then the answer.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Submitted>>")]
pub struct SubmitBatch {
    pub posts: Vec<NewPost>,
    pub key: String,
}

/// Write something that changes nothing, to learn whether the store can be written.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct CheckWritable;

/// Queue a post ahead of any backlog, for one attempt, to be sent only while this process lives.
#[derive(Debug, Message)]
#[rtype("Result<Submitted>")]
pub struct SubmitNow(pub NewPost);

/// A post as it is stored after it was queued.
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

/// Remove a post that has not gone out. One that has, or may have, is refused and keeps its record.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct CancelPost(pub PostId);

/// Delete the record of a post in any status but `sending`. Its messages stay where they are.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct RemovePost(pub PostId);

/// Make a failed post due now with a fresh run of attempts, or end a pending one's wait for its next try.
#[derive(Debug, Message)]
#[rtype("Result<()>")]
pub struct RetryPost(pub PostId);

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

/// Show a post with all that has happened to it.
#[derive(Debug, Message)]
#[rtype("Result<PostReport>")]
pub struct GetPost(pub PostId);

/// A post with all that has happened to it.
#[derive(Clone, Debug)]
pub struct PostReport {
    pub post: Post,
    pub history: Vec<Attempt>,
    /// Set while it is pending.
    pub wait: Option<Wait>,
    /// When a daemon would next try it.
    pub next_try: Option<Timestamp>,
    /// Set while it waits for a channel that is down.
    pub down: Option<Down>,
    /// Some of it has arrived or may have, so it can no longer be cancelled.
    pub may_have_gone_out: bool,
}

impl PostReport {
    /// Whether `action` would be accepted now.
    pub fn allows(&self, action: PostAction) -> bool {
        action.check(&self.post, self.may_have_gone_out).is_ok()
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

/// Which posts to list.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub status: Option<Status>,
    pub channel: Option<String>,
    pub limit: Option<u64>,
    pub after: Option<Cursor>,
    /// Only posts scheduled within this.
    pub during: Option<std::ops::Range<Timestamp>>,
    pub search: Option<Search>,
    pub latest_first: bool,
}

/// A place in the scheduled order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub(crate) scheduled_at_micros: i64,
    pub(crate) seq: i64,
}

impl std::fmt::Display for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}_{}", self.scheduled_at_micros, self.seq)
    }
}

impl std::str::FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const REFUSAL: &str = "the cursor is not one that a page gave";
        let (time, seq) = text.split_once('_').ok_or(REFUSAL)?;
        Ok(Self {
            scheduled_at_micros: time.parse().map_err(|_| REFUSAL)?,
            seq: seq.parse().map_err(|_| REFUSAL)?,
        })
    }
}

/// The most posts that one page holds.
pub const MAX_PAGE_POSTS: u64 = 1000;

/// One page of the matching posts, in scheduled order. It holds at most 1,000 posts and about 4 MiB.
///
/// A search looks at no more posts than that either, so its page may be empty although later posts match.
#[derive(Debug, Message)]
#[rtype("Result<PostPage>")]
pub struct ListPosts(pub Filter);

/// One page of a list of posts.
#[derive(Debug, Default)]
pub struct PostPage {
    pub posts: Vec<Post>,
    /// The first one's place.
    pub first: Option<Cursor>,
    /// The place of the last post that was looked at.
    pub last: Option<Cursor>,
    /// The page ended at one of its limits, so more posts may follow.
    pub is_full: bool,
}

/// The first `limit` matching posts of each of these periods, which follow one another. Large posts are cut short.
#[derive(Debug, Message)]
#[rtype("Result<Vec<SomePosts>>")]
pub struct ListPeriods {
    pub periods: Vec<std::ops::Range<Timestamp>>,
    pub channel: Option<String>,
    pub status: Option<Status>,
    pub limit: u64,
}

/// The first few of some posts, and how many there are of them all.
#[derive(Debug, Default)]
pub struct SomePosts {
    pub posts: Vec<Post>,
    pub counts: Counts,
}

/// A count of the posts of one status in a period stops here, so that it stays quick.
pub const MOST_COUNTED_IN_PERIOD: u64 = 10_000;

/// Count the posts in each status.
#[derive(Debug, Message)]
#[rtype("Result<Counts>")]
pub struct TallyPosts {
    pub channel: Option<String>,
    pub during: Option<std::ops::Range<Timestamp>>,
}

/// Show those of these posts that are stored. Large ones are cut short.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Post>>")]
pub struct PreviewPosts(pub Vec<PostId>);

impl PostPage {
    /// Where the next page starts, if there may be one.
    pub fn next_cursor(&self) -> Option<Cursor> {
        if self.is_full { self.last } else { None }
    }
}

/// The names of the channels that stored posts go to, whether or not the config still has them.
#[derive(Debug, Message)]
#[rtype("Result<Vec<String>>")]
pub struct StoredChannels;

/// Settle which post has `key` at `target`, for a task that will store its post later, with its own completion.
#[derive(Debug, Message)]
#[rtype("Result<KeyUse>")]
pub struct ReserveKey {
    pub key: String,
    pub target: Target,
    /// The id that the task would give its post.
    pub id: PostId,
    /// Names the task, so that its next attempt finds the reservation again.
    pub task: String,
}

/// The answer to [`ReserveKey`].
#[derive(Debug)]
pub enum KeyUse {
    /// The task is the first. Its post is to have this id.
    Own(PostId),
    /// Another task is about to store a post with this id. The first of the two to be stored is the post.
    Shared(PostId),
    Taken(Box<Post>),
}

/// Those of these posts that are stored.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Post>>")]
pub struct FindPosts(pub Vec<String>);
