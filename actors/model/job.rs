//! A job as it is stored and shown. How it moves is the business of the registry's state machine.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::secret::Secret;
use super::when;

/// The name under which a job's `on_complete` is stored, like a node.
pub const ON_COMPLETE: &str = "on_complete";

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobId(pub Arc<str>);

impl JobId {
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().to_string().into())
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A DAG's definition, with its templates as they were written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub name: String,
    /// Defaults, which a job's own context overrides key by key.
    pub context: Map<String, Value>,
    pub category_map: HashMap<String, String>,
    pub max_concurrency: HashMap<String, usize>,
    pub secrets: IndexMap<String, Secret>,
    /// The most LLM tokens, in and out, that one job may use.
    pub token_budget: Option<u64>,
    pub nodes: IndexMap<String, NodeSpec>,
    pub on_complete: Option<NodeSpec>,
    /// Where commands run and relative paths start.
    pub folder: PathBuf,
    /// The job's context came from an API caller.
    pub from_api: bool,
}

impl Spec {
    /// The definition as it is stored.
    pub fn json(&self) -> Arc<str> {
        serde_json::to_string(self).unwrap_or_default().into()
    }

    /// The default context with `overrides` laid over it.
    pub fn context_with(&self, overrides: Map<String, Value>) -> Arc<Value> {
        Arc::new(self.context.clone().into_iter().chain(overrides).collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", with = "when::optional_duration")]
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<RetrySpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_each: Option<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// The key of its kind, and the keys that go beside that.
    #[serde(flatten)]
    pub body: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RetrySpec {
    /// In all, the first included.
    pub attempts: u32,
    #[serde(with = "when::optional_duration")]
    pub delay: Option<Duration>,
    pub backoff: super::retry::Backoff,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum, strum::Display, strum::IntoStaticStr, strum::FromRepr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(i64)]
pub enum JobStatus {
    Running = 0,
    /// Nothing can go on before a person decides.
    Waiting = 1,
    Stopped = 2,
    Done = 3,
    Failed = 4,
    Cancelled = 5,
}

impl JobStatus {
    /// Whether the job will move without a retry.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::Display, strum::FromRepr,
)]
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
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Waiting)
    }
}

/// How many of a job's nodes are in each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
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
#[derive(Clone, Debug, Serialize)]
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
            counts: NodeCounts { total, pending: total, ..NodeCounts::default() },
            usage: Usage::default(),
            schedule: None,
            resumable: true,
            wake_at: Some(now),
            log_lines: 0,
        }
    }
}

/// How far a task has come. A task is a node, or one item of a node with `for_each`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TaskState {
    pub status: NodeStatus,
    /// How often it was started.
    pub attempts: u32,
    /// While it waits for approval, this is its message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Arc<Value>>,
    /// On a skipped task, this is the rejection that also skips all that needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// When its next attempt is due, or its approval times out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Usage::is_zero")]
    pub usage: Usage,
    /// The attempts that count against `retry`; a crash or a stop is none of them.
    #[serde(skip)]
    pub failures: u32,
    /// How often a person has asked for finished work to be done again. It is part of the idempotency key.
    #[serde(skip)]
    pub round: u32,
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
            Some((node, item)) => Self { node: node.into(), item: Some(item) },
            None => Self { node: text.into(), item: None },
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
pub type TaskRow = (TaskName, TaskState);

/// All that the store has of a job.
#[derive(Clone, Debug)]
pub struct StoredJob {
    pub record: JobRecord,
    pub spec: Spec,
    pub context: Arc<Value>,
    /// Each node's items in order.
    pub tasks: Vec<TaskRow>,
    /// It had failed, and a later job has taken over the items that it found unseen.
    pub superseded: bool,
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
    },
    Reject {
        task: TaskName,
        reason: Option<String>,
    },
}

/// An event in a job's life, or a line that one of its commands printed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogLine {
    pub number: i64,
    pub at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub event: std::borrow::Cow<'static, str>,
    pub text: String,
}

impl LogLine {
    pub fn is_output(&self) -> bool {
        matches!(&*self.event, "stdout" | "stderr")
    }
}

/// A whole job, with its results.
#[derive(Clone, Debug, Serialize)]
pub struct Job {
    #[serde(flatten)]
    pub record: JobRecord,
    pub context: Arc<Value>,
    pub nodes: IndexMap<String, Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_complete: Option<Node>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Node {
    #[serde(flatten)]
    pub state: TaskState,
    /// Under `for_each`, the items that wait or went wrong, by index.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub items: IndexMap<u32, TaskState>,
}

impl Job {
    pub fn new(record: JobRecord, spec: &Spec, context: Arc<Value>, tasks: impl IntoIterator<Item = TaskRow>) -> Self {
        let mut nodes: IndexMap<_, _> = spec.nodes.keys().map(|name| (name.clone(), Node::default())).collect();
        let mut on_complete = spec.on_complete.as_ref().map(|_| Node::default());
        let mut items = HashMap::<_, Vec<_>>::new();
        for (TaskName { node: name, item }, state) in tasks {
            match (item, nodes.get_mut(&*name).or(on_complete.as_mut())) {
                (None, Some(node)) => node.state = state,
                (Some(item), Some(_)) => items.entry(name).or_default().push((item, state)),
                (_, None) => {}
            }
        }
        for (name, node) in nodes.iter_mut().filter(|(name, _)| spec.nodes[*name].for_each.is_some()) {
            let items = items.remove(name.as_str()).unwrap_or_default();
            node.state = sum_up(&node.state, items.iter().map(|(_, state)| state));
            node.items = items
                .into_iter()
                .filter(|(_, state)| state.status == NodeStatus::Waiting || state.error.is_some())
                .collect();
        }
        Self { record, context, nodes, on_complete }
    }

    /// The result of the node `name`, if it has one.
    pub fn result(&self, name: &str) -> Option<&Value> {
        self.nodes.get(name).filter(|node| node.state.status.has_ended())?.state.result.as_deref()
    }

    /// The approvals that wait, with their messages.
    pub fn approvals(&self) -> impl Iterator<Item = (TaskName, &Value)> {
        let tasks = self.nodes.iter().flat_map(|(name, node)| {
            let items = node.items.iter().map(|(item, state)| (Some(*item), state));
            items.chain([(None, &node.state)]).map(move |(item, state)| (name, item, state))
        });
        let waiting = tasks.filter(|(.., state)| state.status == NodeStatus::Waiting);
        waiting.filter_map(|(name, item, state)| {
            Some((TaskName { node: name.as_str().into(), item }, state.result.as_deref()?))
        })
    }
}

impl From<StoredJob> for Job {
    fn from(stored: StoredJob) -> Self {
        Self::new(stored.record, &stored.spec, stored.context, stored.tasks)
    }
}

/// A `for_each` node with what it owes to its items, which is stored with them and not again with it.
pub fn sum_up<'a>(node: &TaskState, items: impl Iterator<Item = &'a TaskState>) -> TaskState {
    let (mut node, mut results) = (node.clone(), Vec::new());
    let has_result = matches!(node.status, NodeStatus::Done | NodeStatus::Failed);
    for item in items {
        node.attempts = node.attempts.max(item.attempts);
        node.usage += item.usage;
        results.extend(item.result.as_deref().filter(|_| has_result && item.status == NodeStatus::Done).cloned());
    }
    TaskState { result: node.result.clone().or(has_result.then(|| Arc::new(results.into()))), ..node }
}

/// Something wrong with a DAG's definition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flaw {
    /// 0 for a DAG that was built in code.
    pub line: usize,
    pub problem: String,
}

#[derive(Debug, thiserror::Error)]
pub struct Flaws {
    pub file: String,
    pub flaws: Vec<Flaw>,
}

impl fmt::Display for Flaws {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN: usize = 100;
        write!(f, "{} is not a valid DAG:", self.file)?;
        for Flaw { line, problem } in self.flaws.iter().take(MAX_SHOWN) {
            if *line == 0 { write!(f, "\n  {problem}")? } else { write!(f, "\n  {}:{line}: {problem}", self.file)? }
        }
        self.flaws.len().checked_sub(MAX_SHOWN + 1).map_or(Ok(()), |more| write!(f, "\n  and {} more", more + 1))
    }
}
