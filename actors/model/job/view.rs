//! A job as it is shown, with the items of each node summed up.

use std::collections::HashMap;
use std::sync::OnceLock;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::credentials::{self, credential_urls};
use super::{JobRecord, NodeStatus, Spec, StoredJob, TaskName, TaskRow, TaskState};
use crate::model::json::Json;
use crate::model::revision::Revision;
use crate::model::secret::Scrubber;

/// A whole job, with its results.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Job {
    #[serde(flatten)]
    pub record: JobRecord,
    /// It is serialised without the URLs that carry credentials.
    #[serde(serialize_with = "credentials::serialize_hidden")]
    #[schema(value_type = HashMap<String, Value>)]
    pub context: Json,
    pub nodes: IndexMap<String, Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_complete: Option<Node>,
}

/// One node of a job.
#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Node {
    #[serde(flatten)]
    pub state: TaskState,
    /// Under `for_each`, the items that wait or went wrong, by index.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = HashMap<String, TaskState>)]
    pub items: IndexMap<u32, TaskState>,
    /// Filled when [`Job::result`] is first asked for it.
    #[serde(skip)]
    parsed_result: OnceLock<Box<Value>>,
}

impl Job {
    pub fn new(
        record: JobRecord,
        spec: &Spec,
        context: Json,
        tasks: impl IntoIterator<Item = TaskRow>,
    ) -> Self {
        let mut nodes: IndexMap<_, _> = spec
            .nodes
            .keys()
            .map(|name| (name.clone(), Node::default()))
            .collect();
        let mut on_complete = spec.on_complete.as_ref().map(|_| Node::default());
        let mut items = HashMap::<_, Vec<_>>::new();
        for TaskRow { name, state } in tasks {
            let TaskName { node: name, item } = name;
            match (item, nodes.get_mut(&*name).or(on_complete.as_mut())) {
                (None, Some(node)) => node.state = state,
                (Some(item), Some(_)) => items.entry(name).or_default().push((item, state)),
                (_, None) => {}
            }
        }
        for (name, node) in nodes
            .iter_mut()
            .filter(|(name, _)| spec.nodes[*name].for_each.is_some())
        {
            let items = items.remove(name.as_str()).unwrap_or_default();
            node.state = sum_up(&node.state, items.iter().map(|(_, state)| state));
            node.items = items
                .into_iter()
                .filter(|(_, state)| state.status == NodeStatus::Waiting || state.error.is_some())
                .collect();
        }
        Self {
            record,
            context,
            nodes,
            on_complete,
        }
    }

    /// The job with its results as they are stored. It must not be shown.
    pub(crate) fn unmasked(stored: StoredJob) -> Self {
        Self::new(stored.record, &stored.spec, stored.context, stored.tasks)
    }

    /// The job as it may be shown: its results no longer repeat the credentials in its context.
    pub fn masked(mut self) -> Self {
        let urls = credential_urls(&self.context);
        if urls.is_empty() {
            return self;
        }
        let mut scrubber = Scrubber::default();
        for url in &urls {
            scrubber.add_url(url);
        }
        for node in self.nodes.values_mut().chain(&mut self.on_complete) {
            for state in node.items.values_mut().chain([&mut node.state]) {
                state.result = state
                    .result
                    .as_ref()
                    .map(|result| result.scrubbed(&scrubber).unwrap_or_default());
            }
        }
        self
    }

    /// The result of the node `name`, if it has one. It is parsed here; [`TaskState::result`] has it as text.
    pub fn result(&self, name: &str) -> Option<&Value> {
        let node = self
            .nodes
            .get(name)
            .filter(|node| node.state.status.has_ended())?;
        let result = node.state.result.as_ref()?;
        Some(
            node.parsed_result
                .get_or_init(|| Box::new(result.to_value())),
        )
    }

    /// The job as its own templates see it, with nothing hidden in its context.
    pub fn for_templates(&self) -> Json {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            record: &'a JobRecord,
            context: &'a Json,
            nodes: &'a IndexMap<String, Node>,
        }
        Json::of(&Whole {
            record: &self.record,
            context: &self.context,
            nodes: &self.nodes,
        })
    }

    /// The approvals that wait, with their messages.
    pub fn approvals(&self) -> impl Iterator<Item = (TaskName, &Json)> {
        self.nodes.iter().flat_map(|(name, node)| {
            let items = node.items.iter().map(|(item, state)| (Some(*item), state));
            items
                .chain([(None, &node.state)])
                .filter_map(move |(item, state)| {
                    let message = state.message_to_approve()?;
                    Some((
                        TaskName {
                            node: name.as_str().into(),
                            item,
                        },
                        message,
                    ))
                })
        })
    }
}

/// An approval that waits, as it is shown to the person who decides.
#[derive(Clone, Debug)]
pub struct Approval {
    pub task: TaskName,
    pub message: Json,
    /// A decision that carries this holds only for this message.
    pub revision: Revision,
    pub expires_at: Option<Timestamp>,
}

impl Job {
    /// The job as it may be shown, with the first `limit` of the approvals that wait.
    pub(crate) fn with_approvals(stored: StoredJob, limit: usize) -> (Self, Vec<Approval>) {
        let job = Self::unmasked(stored);
        // The revisions are those of the stored messages, which masking may change.
        let revisions: Vec<Revision> = job
            .approvals()
            .take(limit)
            .map(|(_, message)| Revision::of(&message.text()))
            .collect();
        let job = job.masked();
        let mut approvals = Vec::new();
        for ((task, message), revision) in job.approvals().zip(revisions) {
            let node = &job.nodes[&*task.node];
            let state = task.item.map_or(&node.state, |item| &node.items[&item]);
            approvals.push(Approval {
                task,
                message: message.clone(),
                revision,
                expires_at: state.wake_at,
            });
        }
        (job, approvals)
    }
}

impl From<StoredJob> for Job {
    fn from(stored: StoredJob) -> Self {
        Self::unmasked(stored).masked()
    }
}

/// A `for_each` node with what it owes to its items, which is stored with them and not again with it.
pub fn sum_up<'a>(node: &TaskState, items: impl Iterator<Item = &'a TaskState>) -> TaskState {
    let mut node = node.clone();
    let needs_result =
        node.result.is_none() && matches!(node.status, NodeStatus::Done | NodeStatus::Failed);
    let mut results = Vec::new();
    for item in items {
        node.attempts = node.attempts.max(item.attempts);
        node.usage += item.usage;
        if needs_result
            && item.status == NodeStatus::Done
            && let Some(result) = &item.result
        {
            results.push(result.clone());
        }
    }
    if needs_result {
        node.result = Some(Json::list(results));
    }
    node
}
