//! Names for the numbers that the tables store, to be put into statements with [`sql!`](super::sql).
//!
//! A status is written into a statement, and not bound as a parameter, because a database uses a partial index only
//! when it sees the literal. Columns that hold a yes or a no, such as `held`, are compared with a plain 1 or 0.

use crate::model::job::{JobStatus, NodeStatus};
use crate::model::post::{Outcome, Status};
use crate::queue::drivers::{Cell, Param};

// The column `posts.status`.
pub const POST_PENDING: i64 = StoredStatus::Pending as i64;
pub const POST_PUBLISHED: i64 = StoredStatus::Published as i64;
pub const POST_FAILED: i64 = StoredStatus::Failed as i64;

// The column `posts.stage`.
pub const IN_LINE: i64 = Stage::InLine as i64;
pub const ASIDE: i64 = Stage::Aside as i64;

// The column `attempts.outcome`.
pub const ATTEMPT_DELIVERED: i64 = Outcome::Delivered as i64;
pub const ATTEMPT_RETRACTED: i64 = Outcome::Retracted as i64;
pub const ATTEMPT_UNKNOWN: i64 = Outcome::Unknown as i64;

// The column `imports.committed`.
pub const IMPORT_STAGING: i64 = ImportState::Staging as i64;
pub const IMPORT_COMMITTED: i64 = ImportState::Committed as i64;
pub const IMPORT_ABANDONED: i64 = ImportState::Abandoned as i64;

// The column `jobs.status`.
pub const JOB_RUNNING: i64 = JobStatus::Running as i64;
pub const JOB_WAITING: i64 = JobStatus::Waiting as i64;
pub const JOB_DONE: i64 = JobStatus::Done as i64;
pub const JOB_FAILED: i64 = JobStatus::Failed as i64;

// The column `tasks.status`.
pub const TASK_RUNNING: i64 = NodeStatus::Running as i64;
pub const TASK_FAILED: i64 = NodeStatus::Failed as i64;
pub const TASK_SKIPPED: i64 = NodeStatus::Skipped as i64;

/// The `status` column. A post that is being sent is stored as pending, and listed in its lane's row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(i64)]
pub enum StoredStatus {
    Pending,
    Published,
    Failed,
}

impl From<Status> for StoredStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Pending | Status::Sending => Self::Pending,
            Status::Published => Self::Published,
            Status::Failed => Self::Failed,
        }
    }
}

impl Cell<'_> for StoredStatus {
    fn read(value: Param<'_>) -> Option<Self> {
        Self::from_repr(i64::read(value)?)
    }
}

/// The `stage` column, which means something while a post is pending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::FromRepr)]
#[repr(i64)]
pub enum Stage {
    #[default]
    /// The post is sent at its `due_at`.
    InLine,
    /// The post failed at its `due_at`, and waits for the next pass.
    Aside,
}

impl Cell<'_> for Stage {
    fn read(value: Param<'_>) -> Option<Self> {
        Self::from_repr(i64::read(value)?)
    }
}

/// The column `imports.committed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(i64)]
pub enum ImportState {
    Abandoned = -1,
    Staging = 0,
    Committed = 1,
}

impl Cell<'_> for ImportState {
    fn read(value: Param<'_>) -> Option<Self> {
        Self::from_repr(i64::read(value)?)
    }
}
