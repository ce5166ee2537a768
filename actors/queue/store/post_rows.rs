//! How a post's rows are read.

use crate::model::channel::Target;
use crate::model::lane::LaneId;
use crate::model::post::{Content, NewPost, Post, Status};
use crate::queue::drivers::{Cell, Columns, Outcome, Param};
use jiff::Timestamp;

/// The `status` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(i64)]
pub enum Standing {
    Pending,
    Published,
    Failed,
}

/// The `stage` column, which means something while a post is pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(i64)]
pub enum Stage {
    InLine,
    Aside,
}

impl From<Status> for Standing {
    fn from(status: Status) -> Self {
        match status {
            Status::Pending | Status::Sending => Self::Pending,
            Status::Published => Self::Published,
            Status::Failed => Self::Failed,
        }
    }
}

impl From<Standing> for Status {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::Pending => Self::Pending,
            Standing::Published => Self::Published,
            Standing::Failed => Self::Failed,
        }
    }
}

impl Cell<'_> for Standing {
    fn read(value: Param<'_>) -> Option<Self> {
        Self::from_repr(i64::read(value)?)
    }
}

impl Cell<'_> for Stage {
    fn read(value: Param<'_>) -> Option<Self> {
        Self::from_repr(i64::read(value)?)
    }
}

/// A post with its place in the store.
pub(super) struct Stored {
    pub seq: i64,
    pub lane: LaneId,
    pub stage: Stage,
    pub due_at: Timestamp,
    pub post: Post,
}

pub(super) const POST_COLUMNS: &str =
    "p.seq, p.lane, p.status, p.stage, p.due_at, c.id, l.channel, l.url, c.body, c.details,
    p.scheduled_at, c.zone, p.expires_at, c.key, c.created_at, p.attempts, p.last_error, p.parts_sent";
/// Of the post `p`.
pub(super) const MAY_HAVE_ARRIVED: &str = "CASE WHEN p.records = 0 THEN p.interrupted ELSE p.interrupted + (SELECT count(*) FROM attempts WHERE post = p.seq AND outcome = 4) END";
pub(super) const POST_TABLES: &str = "posts p JOIN contents c ON c.seq = p.seq JOIN lanes l ON l.id = p.lane";

pub(super) fn stored(row: &mut Columns<'_>) -> Outcome<Stored> {
    let (seq, lane, status, stage, due_at) =
        (row.take()?, row.take()?, row.take::<Standing>()?.into(), row.take()?, row.take()?);
    let given = NewPost {
        id: row.take()?,
        target: Target { channel: row.take()?, url: row.take()? },
        content: Content { body: row.take()?, details: row.json()? },
        scheduled_at: row.take()?,
        zone: row.take()?,
        expires_at: row.take()?,
        key: row.take()?,
        created_at: row.take()?,
    };
    let post = Post { given, status, attempts: row.take()?, last_error: row.take()?, parts_sent: row.take()? };
    Ok(Stored { seq, lane, stage, due_at, post })
}
