//! A job as it is stored. How it moves is the business of the registry's state machine.

mod admission;
mod credentials;
mod id;
mod log;
mod spec;
mod summary;
mod suspension;
mod view;

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::admission::{
    Admission, Capacity, DEATHS_BEFORE_ISOLATION, MAX_JOB_BYTES, Parked, must_wait_for_memory,
};
pub use self::credentials::{credential_urls, without_credentials};
pub use self::id::{JobId, JobStatus};
pub use self::log::{JobEvent, LogLine};
pub use self::spec::{NodeSpec, RetrySpec, Spec};
pub use self::summary::{JobSummary, Setback};
pub use self::suspension::{Suspension, TIMED_OUT};
pub use self::view::{Approval, Job, Node, sum_up};
use crate::model::json::Json;
use crate::model::revision::Revision;

/// The name under which a job's `on_complete` is stored, like a node.
pub const ON_COMPLETE: &str = "on_complete";

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    strum::IntoStaticStr,
    strum::Display,
    strum::FromRepr,
    utoipa::ToSchema,
)]
/// Where a node stands.
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(i64)]
pub enum NodeStatus {
    #[default]
    Pending = 0,
    Running = 1,
    Waiting = 2,
    Done = 3,
    Failed = 4,
    Skipped = 5,
    /// A need failed.
    Blocked = 6,
    Cancelled = 7,
}

impl NodeStatus {
    /// Whether nothing more will happen to the node unless its job is retried.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Waiting)
    }
}

/// How many of a job's nodes are in each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct NodeCounts {
    pub total: u64,
    pub pending: u64,
    pub running: u64,
    pub waiting: u64,
    pub done: u64,
    pub failed: u64,
    pub skipped: u64,
    pub blocked: u64,
    pub cancelled: u64,
}

impl NodeCounts {
    pub fn of(&mut self, status: NodeStatus) -> &mut u64 {
        match status {
            NodeStatus::Pending => &mut self.pending,
            NodeStatus::Running => &mut self.running,
            NodeStatus::Waiting => &mut self.waiting,
            NodeStatus::Done => &mut self.done,
            NodeStatus::Failed => &mut self.failed,
            NodeStatus::Skipped => &mut self.skipped,
            NodeStatus::Blocked => &mut self.blocked,
            NodeStatus::Cancelled => &mut self.cancelled,
        }
    }

    pub fn open(&self) -> u64 {
        self.pending + self.running + self.waiting
    }
}

/// LLM tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }

    pub fn is_zero(&self) -> bool {
        self.total() == 0
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
    }
}

/// A job without its nodes.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct JobRecord {
    pub id: JobId,
    pub name: String,
    pub status: JobStatus,
    pub in_registry: bool,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Timestamp>,
    pub counts: NodeCounts,
    #[serde(skip_serializing_if = "Usage::is_zero")]
    pub usage: Usage,
    /// The schedule that started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// Why it failed, where no node is to blame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What it waits for while it is ready to go on and no process has it.
    #[serde(rename = "waits_for", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub parked: Option<Parked>,
    /// Its place in the order of creation, once it has been read from the store.
    #[serde(skip)]
    pub seq: i64,
    /// About what it takes in memory.
    #[serde(skip)]
    pub bytes: usize,
    /// How many of its owners have died while it was at work, since it last came to rest.
    #[serde(skip)]
    pub deaths: u32,
    /// A daemon takes it over when its process dies.
    #[serde(skip)]
    pub resumable: bool,
    /// When a daemon should take it up, while nobody owns it.
    #[serde(skip)]
    pub wake_at: Option<Timestamp>,
    #[serde(skip)]
    pub log_lines: i64,
}

impl JobRecord {
    pub fn new(spec: &Spec, now: Timestamp) -> Self {
        let total = spec.nodes.len() as u64;
        Self {
            id: JobId::generate(),
            name: spec.name.clone(),
            status: JobStatus::Running,
            in_registry: true,
            created_at: now,
            completed_at: None,
            counts: NodeCounts {
                total,
                pending: total,
                ..NodeCounts::default()
            },
            usage: Usage::default(),
            schedule: None,
            error: None,
            parked: None,
            seq: 0,
            bytes: 0,
            deaths: 0,
            resumable: true,
            wake_at: Some(now),
            log_lines: 0,
        }
    }

    /// What becomes of a job whose process is gone. One that no daemon may resume is stopped, unless it only waits.
    pub(crate) fn lose_owner(&mut self) {
        if self.status == JobStatus::Running && !self.resumable {
            self.status = JobStatus::Stopped;
        }
        // Only its owner knew its deadlines, so it is due at once. Its time of creation keeps its place in line.
        self.wake_at = self.status.is_active().then_some(self.created_at);
    }
}

/// How far a task has come. A task is a node, or one item of a node with `for_each`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub struct TaskState {
    pub status: NodeStatus,
    /// How often it was started.
    pub attempts: u32,
    /// While it waits for approval, this is its message.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    pub result: Option<Json>,
    /// Why it failed, was blocked or was rejected, or why its last attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// When its wait ends at the latest: its next attempt is due, or its approval times out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Usage::is_zero")]
    pub usage: Usage,
    /// What it waits for, while it has begun and takes no slot.
    #[serde(skip)]
    pub suspension: Option<Suspension>,
    /// It, or something that it needs, was turned down or not approved in time. It is shown as skipped.
    #[serde(skip)]
    pub is_rejected: bool,
    /// The attempts that count against `retry`; a crash or a stop is none of them.
    #[serde(skip)]
    pub failures: u32,
    /// How often a person has asked for finished work to be done again. It is part of the idempotency key.
    #[serde(skip)]
    pub round: u32,
}

impl TaskState {
    pub(crate) fn message_to_approve(&self) -> Option<&Json> {
        if self.suspension == Some(Suspension::Approval) {
            self.result.as_ref()
        } else {
            None
        }
    }

    /// Makes a running task pending again, since the process that ran it is gone.
    pub(crate) fn interrupt(&mut self) {
        if self.status == NodeStatus::Running {
            self.status = NodeStatus::Pending;
        }
    }

    /// Fails the task if it was running when its job killed a process of its own. Returns whether it was.
    pub(crate) fn blame_for_death(&mut self, cause: &str, now: Timestamp) -> bool {
        // A node with items has no attempts of its own, and its status follows from theirs.
        if self.status != NodeStatus::Running || self.attempts == 0 {
            return false;
        }
        self.status = NodeStatus::Failed;
        self.error = Some(cause.to_owned());
        self.ended_at = Some(now);
        true
    }
}

/// Names a task: `node`, or `node[item]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskName {
    pub node: Arc<str>,
    pub item: Option<u32>,
}

impl From<&str> for TaskName {
    fn from(text: &str) -> Self {
        let indexed = text.strip_suffix(']').and_then(|text| text.split_once('['));
        match indexed.and_then(|(node, item)| Some((node, item.parse().ok()?))) {
            Some((node, item)) => Self {
                node: node.into(),
                item: Some(item),
            },
            None => Self {
                node: text.into(),
                item: None,
            },
        }
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.node)?;
        self.item.map_or(Ok(()), |item| write!(f, "[{item}]"))
    }
}

/// A task that has no row is pending.
#[derive(Clone, Debug)]
pub struct TaskRow {
    pub name: TaskName,
    pub state: TaskState,
}

/// All that the store has of a job.
#[derive(Clone, Debug)]
pub struct StoredJob {
    pub record: JobRecord,
    pub spec: Spec,
    pub context: Json,
    /// Each node's items in order.
    pub tasks: Vec<TaskRow>,
    /// It had failed, and a later job has taken over the items that it found unseen.
    pub superseded: bool,
}

impl StoredJob {
    /// Makes its running tasks pending again, since the process that ran them is gone.
    pub fn reset_running_tasks(&mut self) {
        for task in &mut self.tasks {
            task.state.interrupt();
        }
        let counts = &mut self.record.counts;
        counts.pending += counts.running;
        counts.running = 0;
    }

    /// Whether its `on_complete` has failed, which leaves the job's own status as it is.
    pub(crate) fn has_failed_hook(&self) -> bool {
        let is_hook = |task: &&TaskRow| &*task.name.node == ON_COMPLETE;
        self.tasks
            .iter()
            .find(is_hook)
            .is_some_and(|hook| hook.state.status == NodeStatus::Failed)
    }

    /// Stands in for a job that cannot be loaded, for `cause`. It has no nodes, and fails as soon as it runs.
    pub fn unloadable(record: JobRecord, cause: String) -> Self {
        Self {
            spec: Spec {
                name: record.name.clone(),
                ..Spec::default()
            },
            record: JobRecord {
                error: Some(cause),
                ..record
            },
            context: Json::of(&serde_json::Map::new()),
            tasks: Vec::new(),
            superseded: false,
        }
    }
}

/// Something asked of a job, which its owner applies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Ends what is running and holds the rest, until a retry.
    Stop,
    /// Ends the job for good.
    Cancel,
    /// Takes a failed or stopped job out of the registry.
    Remove,
    /// `message` replaces the one that was shown.
    Approve {
        task: TaskName,
        message: Option<String>,
        /// The revision of the message that was shown, if the decision is to hold only for that.
        #[serde(default)]
        seen: Option<Revision>,
    },
    Reject {
        task: TaskName,
        reason: Option<String>,
        #[serde(default)]
        seen: Option<Revision>,
    },
}
