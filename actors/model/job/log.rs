//! A job's log.

use jiff::Timestamp;
use serde::Serialize;

use super::{JobStatus, NodeStatus};

/// An event in a job's life, or a line that one of its commands printed.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct LogLine {
    pub number: i64,
    pub at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[schema(value_type = String)]
    pub event: JobEvent,
    pub text: String,
}

impl LogLine {
    /// Whether a command printed it.
    pub fn is_output(&self) -> bool {
        matches!(self.event, JobEvent::Stdout | JobEvent::Stderr)
    }
}

/// What a line of the log says has happened to the job, or to one of its tasks. It is shown and stored by its name.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum JobEvent {
    Submitted,
    Started,
    Resumed,
    Retried,
    Waiting,
    Approved,
    Interrupted,
    Stopped,
    Done,
    Failed,
    Skipped,
    Blocked,
    Cancelled,
    #[strum(serialize = "will retry")]
    WillRetry,
    #[strum(serialize = "rate limited")]
    RateLimited,
    /// This process is short of files, memory or ports.
    #[strum(serialize = "held up")]
    HeldUp,
    #[strum(serialize = "asking again")]
    AskingAgain,
    #[strum(serialize = "first run")]
    FirstRun,
    #[strum(serialize = "not modified")]
    NotModified,
    #[strum(serialize = "passed over")]
    PassedOver,
    /// The post whose id is the line's text has the key of the node's post, and has not been published yet.
    #[strum(serialize = "earlier post")]
    EarlierPost,
    Stdout,
    Stderr,
    #[strum(serialize = "log full")]
    LogFull,
    /// The store has a name that this version does not know.
    Unknown,
}

impl JobEvent {
    /// The name by which it is shown and stored.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the job or the task has ended with it.
    pub fn is_end(self) -> bool {
        matches!(
            self,
            Self::Done | Self::Failed | Self::Skipped | Self::Blocked | Self::Cancelled
        )
    }
}

impl Serialize for JobEvent {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// The event of a job that gets this status.
impl From<JobStatus> for JobEvent {
    fn from(status: JobStatus) -> Self {
        match status {
            JobStatus::Running => Self::Resumed,
            JobStatus::Waiting => Self::Waiting,
            JobStatus::Stopped => Self::Stopped,
            JobStatus::Done => Self::Done,
            JobStatus::Failed => Self::Failed,
            JobStatus::Cancelled => Self::Cancelled,
        }
    }
}

/// The event of a task that gets this status.
impl From<NodeStatus> for JobEvent {
    fn from(status: NodeStatus) -> Self {
        match status {
            NodeStatus::Pending => Self::Interrupted,
            NodeStatus::Running => Self::Started,
            NodeStatus::Waiting => Self::Waiting,
            NodeStatus::Done => Self::Done,
            NodeStatus::Failed => Self::Failed,
            NodeStatus::Skipped => Self::Skipped,
            NodeStatus::Blocked => Self::Blocked,
            NodeStatus::Cancelled => Self::Cancelled,
        }
    }
}
