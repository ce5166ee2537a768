//! A task at work, as its kind sees it.

use std::sync::{Arc, Mutex, PoisonError};

use actix::{Addr, Message};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;

use super::DagRegistryActor;
use super::attempt::{Ending, Failure, TaskId};
use super::budget::{self, Share};
use super::definition::Dag;
use super::resources::Resources;
use super::scope::{Scope, TaskScope};
use super::secrets::Secrets;
use super::template::{self, Plan, Query, Request};
use crate::model::job::{JobEvent, JobId, NodeSpec, TaskName, Usage};
use crate::model::text::excerpt;

pub struct Task {
    pub id: TaskId,
    pub name: TaskName,
    /// The key that gives the node its kind.
    pub kind: &'static str,
    pub dag: Dag,
    pub scope: TaskScope,
    pub round: u32,
    /// An earlier attempt may have left something running.
    pub is_rerun: bool,
    pub tokens_left: Option<u64>,
    pub secrets: Arc<Secrets>,
    pub resources: Arc<Resources>,
    pub registry: Addr<DagRegistryActor>,
    pub usage: Mutex<Usage>,
    /// The memory that its reply takes, until the result is on disk.
    pub reply_share: Mutex<Option<Share>>,
    /// Whatever holds a clone of this is waited for before the attempt counts as over.
    pub unfinished: mpsc::Sender<()>,
}

/// From a task to the registry.
#[derive(Message)]
#[rtype("()")]
pub struct TaskReport {
    pub job: Arc<Scope>,
    pub task: TaskId,
    pub update: TaskUpdate,
}

/// A line for the job's log.
pub struct TaskEvent {
    pub event: JobEvent,
    pub text: String,
}

pub enum TaskUpdate {
    Output(Vec<TaskEvent>),
    Ended {
        ending: Ending,
        usage: Usage,
        /// Kept until the result is on disk.
        shares: Vec<Share>,
    },
    Planned(Result<Plan, String>),
}

impl Task {
    pub fn job(&self) -> &JobId {
        &self.scope.job.id
    }

    /// The same for every attempt, and after a crash.
    pub fn idempotency_key(&self) -> String {
        idempotency_key(self.job(), &self.name, self.round)
    }

    /// Whether the URL that `template` gives may reach only public addresses, because a caller could have chosen its host.
    pub fn is_public_only(&self, template: &Value) -> bool {
        self.dag.spec().from_api && template.as_str().is_some_and(template::has_open_host)
    }

    /// The node's own keys, before rendering.
    pub fn body(&self) -> &Value {
        self.node().body.get(self.kind).unwrap_or(&Value::Null)
    }

    pub fn node(&self) -> &NodeSpec {
        self.dag.graph.node(self.id.node)
    }

    pub fn add_usage(&self, usage: Usage) {
        crate::metrics::METRICS.used(usage);
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner) += usage;
    }

    /// Waits until the process can hold a reply of `bytes`, in place of any earlier one of this task.
    pub async fn make_room_for_reply(&self, bytes: usize) {
        let hold = |share| {
            *self
                .reply_share
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = share
        };
        hold(None);
        hold(budget::REPLIES.reserve(bytes).await);
    }

    /// The start of `text` on one line. Secrets go first, so that the cut cannot leave half of one.
    pub fn excerpt(&self, text: &str, max: usize) -> String {
        excerpt(&self.secrets.scrubber.scrub(text), max)
    }

    pub fn report(&self, update: TaskUpdate) {
        self.registry.do_send(TaskReport {
            job: self.scope.job.clone(),
            task: self.id,
            update,
        });
    }

    pub fn log(&self, event: JobEvent, text: String) {
        self.report(TaskUpdate::Output(vec![TaskEvent { event, text }]));
    }
}

/// The answer to `request`, from wherever it can safely be worked out.
pub async fn ask_templates<T>(request: Request<'_>, scope: &TaskScope) -> Result<T, Failure>
where
    T: DeserializeOwned + Send + 'static,
{
    if let Some(answer) = request.answer_at_once(scope) {
        return answer
            .map_err(Failure::permanent)?
            .read()
            .map_err(Failure::permanent);
    }
    let _turn = scope.job.sandbox_turn.lock().await;
    request
        .answer_in_sandbox(scope)
        .await
        .map_err(Failure::of_template)
}

pub fn idempotency_key(job: &JobId, task: &TaskName, round: u32) -> String {
    let name =
        percent_encoding::utf8_percent_encode(&task.node, crate::model::secret::URL_COMPONENT);
    let item = task.item.map(|item| format!(":{item}")).unwrap_or_default();
    let round = if round > 0 {
        format!(":r{round}")
    } else {
        String::new()
    };
    format!("{job}:{name}{item}{round}")
}
