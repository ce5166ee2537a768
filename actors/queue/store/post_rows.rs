//! How a post's rows are read.

use std::sync::LazyLock;

use jiff::Timestamp;

use super::codes::ATTEMPT_UNKNOWN;
use super::codes::{Stage, StoredStatus};
use super::contents::{self, Reader, Size};
use crate::model::delivery::lane::LaneId;
use crate::model::post::{NewPost, Post, PostId, Status};
use crate::queue::drivers::{Columns, Param, StoreResult};

impl From<StoredStatus> for Status {
    fn from(stored: StoredStatus) -> Self {
        match stored {
            StoredStatus::Pending => Self::Pending,
            StoredStatus::Published => Self::Published,
            StoredStatus::Failed => Self::Failed,
        }
    }
}

impl From<StoredStatus> for Param<'_> {
    fn from(status: StoredStatus) -> Self {
        Self::Int(status as i64)
    }
}

impl From<Stage> for Param<'_> {
    fn from(stage: Stage) -> Self {
        Self::Int(stage as i64)
    }
}

/// What must be known of a post to remove it and keep its lane's counts right.
pub(super) struct PostRef {
    pub seq: i64,
    pub lane: LaneId,
    pub status: StoredStatus,
}

/// A post with its place in the store.
pub(super) struct StoredPost {
    pub seq: i64,
    pub lane: LaneId,
    pub stage: Stage,
    pub due_at: Timestamp,
    pub post: Post,
    pub size: Size,
    /// What could not be read. `post` has a default in its place.
    pub flaw: Option<String>,
}

impl StoredPost {
    pub fn reference(&self) -> PostRef {
        PostRef {
            seq: self.seq,
            lane: self.lane,
            status: self.post.status.into(),
        }
    }
}

/// The columns of [`POST_TABLES`] that [`read_post`] takes.
pub(super) static POST_COLUMNS: LazyLock<String> = LazyLock::new(|| {
    format!(
        "p.seq, p.lane, p.status, p.stage, p.due_at, c.id, l.channel, l.url, {},
        p.scheduled_at, c.zone, p.expires_at, c.key, c.created_at, p.attempts, p.last_error, p.parts_sent",
        contents::columns()
    )
});
/// An expression that is not 0 if some request for the post `p` has an unknown outcome.
pub(super) static MAY_HAVE_ARRIVED: LazyLock<String> = LazyLock::new(|| {
    format!(
        "CASE WHEN p.records = 0 THEN p.interrupted
        ELSE p.interrupted + (SELECT count(*) FROM attempts WHERE post = p.seq AND outcome = {ATTEMPT_UNKNOWN}) END"
    )
});
pub(super) const POST_TABLES: &str =
    "posts p JOIN contents c ON c.seq = p.seq JOIN lanes l ON l.id = p.lane";

/// A large content is left for [`Tx::complete`](super::Tx::complete).
pub(super) fn read_post(row: &mut Columns<'_>) -> StoreResult<StoredPost> {
    let mut row = Reader::new(row);
    let seq = row.require()?;
    let lane = row.require()?;
    let status = row.require::<StoredStatus>()?.into();
    let stage = row.take("stage");
    let due_at = row.take("time");
    let id = PostId(row.take("id"));
    let target = row.target();
    let (content, size) = row.content();
    let given = NewPost {
        id,
        target,
        content,
        scheduled_at: row.take("time"),
        zone: row.take("zone"),
        expires_at: row.take("expiry"),
        key: row.take("key"),
        created_at: row.take("time"),
    };
    let post = Post {
        given,
        status,
        attempts: row.take("attempts"),
        last_error: row.take("error"),
        parts_sent: row.take("progress"),
    };
    Ok(StoredPost {
        seq,
        lane,
        stage,
        due_at,
        post,
        size,
        flaw: row.flaw,
    })
}
