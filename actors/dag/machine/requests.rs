//! Stopping, cancelling, removing, approving and rejecting.

use jiff::Timestamp;

use super::{Halt, Machine};
use crate::dag::attempt::{TaskId, Wakeup};
use crate::dag::graph::MAX_NAMES_TO_SUGGEST_FROM;
use crate::model::error::{ContentError, Error, Result};
use crate::model::job::{
    Job, JobEvent, JobStatus, Node, NodeStatus, Request, StoredJob, Suspension, TaskName, TaskState,
};
use crate::model::json::Json;
use crate::model::json::size::JsonSize;
use crate::model::revision::Revision;
use crate::model::text::{excerpt, suggest};

const MAX_APPROVALS_NAMED: usize = 20;

/// `message` in place of what was `shown`: as JSON if that was not text.
fn edited(shown: &Json, message: &str) -> Result<Json> {
    let wrong = |problem: String| Error::from(ContentError::Format(problem));
    if message.trim().is_empty() {
        return Err(wrong(
            "the edited message is blank; write one, or reject it".into(),
        ));
    }
    if shown.is_string() {
        return Ok(Json::of(&message));
    }
    JsonSize::of(message.as_bytes()).check("edited message")?;
    Json::parse(message)
        .map_err(|error| wrong(format!("the message is JSON, and its edit is not: {error}")))
}

/// Whether the approval is done, with `message` as its result if that is given, and otherwise with what was `seen`.
fn is_approved_with(state: &TaskState, message: Option<&str>, seen: Option<Revision>) -> bool {
    if state.status != NodeStatus::Done {
        return false;
    }
    match (message, &state.result) {
        (Some(message), Some(result)) => edited(result, message).is_ok_and(|edit| edit == *result),
        (None, Some(result)) => is_as_seen(result, seen),
        (_, None) => true,
    }
}

fn is_as_seen(message: &Json, seen: Option<Revision>) -> bool {
    seen.is_none_or(|seen| seen == Revision::of(&message.text()))
}

/// Refuses a decision on `task` that was made about another message than the one that waits now.
fn check_seen(task: &TaskName, message: &Json, seen: Option<Revision>) -> Result<()> {
    if is_as_seen(message, seen) {
        Ok(())
    } else {
        Err(Error::Changed(format!("the message of {task}")))
    }
}

fn not_waiting(job: &Job, task: &TaskName) -> Error {
    let Some(node) = job.nodes.get(&*task.node) else {
        let names = job.nodes.keys().take(MAX_NAMES_TO_SUGGEST_FROM);
        let names: Vec<&str> = names.map(String::as_str).collect();
        return Error::UnknownNode {
            name: excerpt(&task.node, 60),
            hint: suggest(&task.node, &names),
        };
    };
    let names: Vec<String> = job
        .approvals()
        .take(MAX_APPROVALS_NAMED)
        .map(|(name, _)| name.to_string())
        .collect();
    let mut waiting = why_not_waiting(job, node, task);
    if !names.is_empty() {
        waiting += &format!("; these wait: {}", names.join(", "));
    }
    Error::NotWaiting {
        id: job.record.id.clone(),
        task: excerpt(&task.to_string(), 60),
        waiting,
    }
}

fn why_not_waiting(job: &Job, node: &Node, task: &TaskName) -> String {
    let item = task.item.and_then(|item| node.items.get(&item));
    let state = item.unwrap_or(&node.state);
    if state.is_rejected {
        let why = state.error.as_deref().unwrap_or_default();
        return format!("it was not approved ({why})");
    }
    match state.status {
        status if status.has_ended() => format!("it is {status} already"),
        NodeStatus::Waiting if node.items.is_empty() => "it has no items".to_owned(),
        NodeStatus::Waiting if task.item.is_none() => "name one of its items".to_owned(),
        NodeStatus::Waiting => "that item is decided or does not exist".to_owned(),
        _ if !job.record.status.is_active() => {
            format!("the job is {}, and had not got that far", job.record.status)
        }
        _ => "the job has not got that far yet, so ask again once it waits".to_owned(),
    }
}

impl Request {
    /// Whether `job` is as this would leave it.
    pub(crate) fn is_met_by(&self, job: &StoredJob) -> bool {
        let state_of = |task: &TaskName| {
            let row = job.tasks.iter().find(|row| row.name == *task)?;
            Some(&row.state)
        };
        match self {
            Self::Stop => job.record.status == JobStatus::Stopped,
            Self::Cancel => job.record.status == JobStatus::Cancelled,
            Self::Remove => !job.record.in_registry,
            Self::Reject { task, .. } => state_of(task).is_some_and(|state| state.is_rejected),
            Self::Approve {
                task,
                message,
                seen,
            } => state_of(task)
                .is_some_and(|state| is_approved_with(state, message.as_deref(), *seen)),
        }
    }

    /// Whether this can be asked of a job as it is.
    pub(crate) fn check(&self, job: &Job) -> Result<()> {
        let status = job.record.status;
        let refuse = |action| {
            Err(Error::WrongJobStatus {
                id: job.record.id.clone(),
                status,
                action,
            })
        };
        let message_of = |task: &TaskName| {
            let found = job.approvals().find(|(name, _)| name == task);
            found
                .map(|(_, shown)| shown)
                .ok_or_else(|| not_waiting(job, task))
        };
        match self {
            Self::Stop if status.is_active() || status == JobStatus::Stopped => Ok(()),
            Self::Stop => refuse("stopped"),
            Self::Cancel if matches!(status, JobStatus::Done | JobStatus::Failed) => {
                refuse("cancelled")
            }
            Self::Remove if !job.record.in_registry => {
                Err(Error::JobNotFound(job.record.id.clone()))
            }
            Self::Remove if status.is_active() => {
                refuse("removed before it is stopped or cancelled")
            }
            Self::Cancel | Self::Remove => Ok(()),
            Self::Approve {
                task,
                message,
                seen,
            } => {
                let shown = message_of(task)?;
                check_seen(task, shown, *seen)?;
                if let Some(message) = message {
                    edited(shown, message)?;
                }
                Ok(())
            }
            Self::Reject { task, seen, .. } => check_seen(task, message_of(task)?, *seen),
        }
    }
}

impl Machine {
    /// Whether `request` is about a node whose items are not known yet, and so must wait for its plan.
    pub fn must_defer(&self, request: &Request) -> bool {
        let (Request::Approve { task, .. } | Request::Reject { task, .. }) = request else {
            return false;
        };
        self.graph
            .index(&task.node)
            .is_some_and(|node| self.is_unplanned(node))
    }

    /// The caller interrupts what is running if this leaves the job halted.
    pub fn apply(&mut self, request: &Request, now: Timestamp) -> Result<()> {
        self.advance(now);
        match request {
            Request::Approve {
                task,
                message,
                seen,
            } => {
                let task = self.open_approval(task, *seen)?;
                self.approve(task, message.as_deref())?;
            }
            Request::Reject { task, reason, seen } => {
                let task = self.open_approval(task, *seen)?;
                let reason = reason.clone();
                self.resume(task, Wakeup::Rejected { reason });
            }
            Request::Stop => {
                request.check(&self.view())?;
                self.halt = self.halt.max(Some(Halt::Stop));
            }
            Request::Cancel | Request::Remove => {
                request.check(&self.view())?;
                self.halt = Some(Halt::Cancel);
                if *request == Request::Remove {
                    self.record.in_registry = false;
                }
            }
        }
        self.advance(now);
        Ok(())
    }

    fn approve(&mut self, task: TaskId, message: Option<&str>) -> Result<()> {
        let edit = match (message, &self.state(task).result) {
            (Some(message), Some(shown)) => Some(edited(shown, message)?),
            _ => None,
        };
        let detail = if edit.is_some() { "with edits" } else { "" };
        self.note(Some(task), JobEvent::Approved, detail.to_owned(), self.now);
        self.resume(task, Wakeup::Approved { edit });
        Ok(())
    }

    /// Starts nothing more, for `why`.
    pub fn hold(&mut self, why: Halt, now: Timestamp) {
        self.halt = self.halt.max(Some(why));
        self.advance(now);
    }

    fn open_approval(&self, name: &TaskName, seen: Option<Revision>) -> Result<TaskId> {
        let task = match self.task_named(name) {
            Some(task) if self.state(task).suspension == Some(Suspension::Approval) => task,
            _ => return Err(not_waiting(&self.view(), name)),
        };
        if let Some(message) = &self.state(task).result {
            check_seen(name, message, seen)?;
        }
        Ok(task)
    }

    /// A node with items is no task itself.
    fn task_named(&self, name: &TaskName) -> Option<TaskId> {
        let node = self.graph.index(&name.node)?;
        let exists = match name.item {
            Some(item) => (item as usize) < self.nodes[node].items.len(),
            None => self.graph.node(node).for_each.is_none(),
        };
        exists.then_some(TaskId {
            node,
            item: name.item,
        })
    }

    pub(super) fn cancel_the_rest(&mut self) {
        let now = self.now;
        // An item that never began has no row, and needs none to say that it was cancelled.
        let needs_a_record = |task: &TaskId| {
            let state = self.state(*task);
            !state.status.has_ended() && (task.item.is_none() || state.attempts > 0)
        };
        let open: Vec<TaskId> = self.tasks().filter(needs_a_record).collect();
        for task in open {
            self.clear_suspension(task);
            let state = self.state_mut(task);
            state.result = None;
            state.ended_at = Some(now);
            self.set_status(task, NodeStatus::Cancelled);
        }
        self.awaiting_sources.clear();
        self.undecided.clear();
        self.unplanned.clear();
    }
}
