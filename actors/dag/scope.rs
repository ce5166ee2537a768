//! What a task may see of its job: the context, and the nodes that have ended.
//!
//! Each node's entry is written once, so tasks share the table and starting one copies nothing.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::graph::Graph;
use crate::model::job::{Job, JobId, JobRecord, TaskState};
use crate::model::json::Json;

/// Names a value that a job holds for its templates.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Key {
    Context,
    Job,
    /// The whole job with its outcome, which is `job` for `on_complete`.
    EndedJob,
    Secrets,
    Item,
    Index,
    /// The item of the first list that the task's item came from.
    Source,
    /// The list of those, for all the node's items. It is null if the node's own list is the first.
    Sources,
    /// The names of the nodes upstream.
    Upstream,
    /// A field of a node that has ended.
    Node {
        name: String,
        field: String,
    },
    /// Another value as it goes into Markdown, or null if it is no Markdown itself. The templates answer this.
    AsMarkdown(Box<Key>),
}

impl Key {
    /// Whether the value is the same for every task of a job, once it exists.
    pub fn is_shared(&self) -> bool {
        if let Self::AsMarkdown(key) = self {
            return key.is_shared();
        }
        matches!(
            self,
            Self::Context | Self::Job | Self::Secrets | Self::Node { .. }
        )
    }
}

pub struct Scope {
    /// Differs from that of every other scope in this process, also one of the same job before a retry.
    pub number: u64,
    pub id: JobId,
    pub created_at: Timestamp,
    pub graph: Arc<Graph>,
    pub context: Json,
    /// Held while the job uses the sandbox, so that one job's slow templates cannot take all the workers.
    pub sandbox_turn: tokio::sync::Mutex<()>,
    ended: Vec<OnceLock<TaskState>>,
    /// The variable `job`, made at its first use.
    summary: OnceLock<Json>,
}

/// A job's scope with what one of its tasks has of its own.
#[derive(Clone)]
pub struct TaskScope {
    pub job: Arc<Scope>,
    pub node: usize,
    pub item: Option<Item>,
    /// For each of the node's items, its `source`. It is `None` if those are the items themselves, or are not read.
    pub sources: Option<Arc<[Json]>>,
    pub secrets: Option<Json>,
    /// The whole job, for `on_complete`.
    pub ended_job: Option<Arc<Job>>,
}

#[derive(Clone)]
pub struct Item {
    pub index: u32,
    pub value: Json,
}

impl Scope {
    pub fn new(record: &JobRecord, graph: Arc<Graph>, context: Json) -> Self {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
        Self {
            number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed),
            id: record.id.clone(),
            created_at: record.created_at,
            ended: graph.nodes.iter().map(|_| OnceLock::new()).collect(),
            graph,
            context,
            sandbox_turn: tokio::sync::Mutex::new(()),
            summary: OnceLock::new(),
        }
    }

    pub fn add_ended(&self, node: usize, state: TaskState) {
        self.ended[node].get_or_init(|| state);
    }

    pub fn ended(&self, name: &str) -> Option<&TaskState> {
        self.ended[self.graph.index(name)?].get()
    }

    fn summary(&self) -> &Json {
        #[derive(Serialize)]
        struct Summary<'a> {
            id: &'a JobId,
            name: &'a str,
            created_at: Timestamp,
            context: &'a Json,
        }
        self.summary.get_or_init(|| {
            let name = &self.graph.spec.name;
            Json::of(&Summary {
                id: &self.id,
                name,
                created_at: self.created_at,
                context: &self.context,
            })
        })
    }
}

impl TaskScope {
    /// What the variable `job` stands for.
    pub fn job_key(&self) -> Key {
        if self.ended_job.is_some() {
            Key::EndedJob
        } else {
            Key::Job
        }
    }

    pub fn value(&self, key: &Key) -> Option<Json> {
        match key {
            Key::Context => Some(self.job.context.clone()),
            Key::Job => Some(self.job.summary().clone()),
            Key::EndedJob => self.ended_job.as_deref().map(Job::for_templates),
            Key::Secrets => self.secrets.clone(),
            Key::Item => self.item.as_ref().map(|item| item.value.clone()),
            Key::Index => self.item.as_ref().map(|item| Json::of(&item.index)),
            Key::Source if self.sources.is_none() => self.value(&Key::Item),
            Key::Source => {
                let index = self.item.as_ref()?.index as usize;
                self.sources.as_ref()?.get(index).cloned()
            }
            Key::Sources => {
                let list = self.sources.as_ref().map(|all| Json::list(all.to_vec()));
                Some(list.unwrap_or_default())
            }
            Key::AsMarkdown(_) => None,
            Key::Upstream => Some(self.upstream_names()),
            Key::Node { name, field } => {
                let state = self.job.ended(name)?;
                match field.as_str() {
                    "status" => Some(Json::of(&state.status)),
                    "attempts" => Some(Json::of(&state.attempts)),
                    "result" => Some(state.result.clone().unwrap_or_default()),
                    "error" => Some(Json::of(&state.error)),
                    _ => None,
                }
            }
        }
    }

    fn upstream_names(&self) -> Json {
        let graph = &self.job.graph;
        let mut upstream: Vec<usize> = graph.upstream(self.node).into_iter().collect();
        upstream.sort_unstable();
        Json::of(
            &upstream
                .into_iter()
                .map(|index| &graph.nodes[index].name)
                .collect::<Vec<_>>(),
        )
    }
}
