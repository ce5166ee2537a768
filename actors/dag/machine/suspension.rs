//! The one way for a task to wait.
//!
//! A task is suspended for a reason, and perhaps until a deadline. Both are stored with it, so a job in which all
//! open tasks wait can leave memory. Whatever ends a wait goes through [`Machine::resume`].

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Machine;
use crate::dag::attempt::{Resumption, Suspend, TaskId, Wakeup};
use crate::dag::nodes::kind_of;
use crate::model::job::{NodeStatus, Suspension};

/// What the machine must know of its suspended tasks without going through them all.
#[derive(Default)]
pub struct Suspended {
    deadlines: BTreeSet<(Timestamp, TaskId)>,
    /// Those that keep the job running.
    ending_by_themselves: BTreeSet<TaskId>,
}

impl Suspended {
    pub fn insert(&mut self, task: TaskId, reason: &Suspension, deadline: Option<Timestamp>) {
        if let Some(deadline) = deadline {
            self.deadlines.insert((deadline, task));
        }
        if reason.ends_by_itself() {
            self.ending_by_themselves.insert(task);
        }
    }

    fn remove(&mut self, task: TaskId, deadline: Option<Timestamp>) {
        if let Some(deadline) = deadline {
            self.deadlines.remove(&(deadline, task));
        }
        self.ending_by_themselves.remove(&task);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    pub fn first_due(&self, now: Timestamp) -> Option<TaskId> {
        let &(deadline, task) = self.deadlines.first()?;
        (deadline <= now).then_some(task)
    }

    pub fn has_any_that_ends_by_itself(&self) -> bool {
        !self.ending_by_themselves.is_empty()
    }
}

impl Machine {
    pub(super) fn suspend(&mut self, task: TaskId, Suspend { reason, deadline }: Suspend) {
        let status = if reason.ends_by_itself() {
            NodeStatus::Pending
        } else {
            NodeStatus::Waiting
        };
        let state = self.state_mut(task);
        state.suspension = Some(reason);
        state.wake_at = deadline;
        self.set_status(task, status);
        self.enqueue(task);
    }

    /// Ends the wait of `task`. If its kind asked for the wait, the kind says what follows.
    pub(super) fn resume(&mut self, task: TaskId, wakeup: Wakeup) {
        let Some(reason) = self.clear_suspension(task) else {
            return;
        };
        let held = self.state_mut(task).result.take();
        self.result_bytes -= held.as_ref().map_or(0, |result| result.bytes());
        let resumption = match kind_of(self.graph.node(task.node)).resume {
            Some(resume) if reason.is_asked_by_kind() => resume(wakeup, held.unwrap_or_default()),
            // A retry delay is over, or a mended definition has given the node a kind that does not wait.
            _ => Resumption::Run,
        };
        match resumption {
            Resumption::Run => {
                self.set_status(task, NodeStatus::Pending);
                self.enqueue(task);
            }
            Resumption::Succeed(product) => self.succeed(task, product),
            Resumption::End(verdict) => self.end(task, verdict),
        }
    }

    /// Forgets that `task` waits, and returns what it waited for.
    pub(super) fn clear_suspension(&mut self, task: TaskId) -> Option<Suspension> {
        let state = self.state_mut(task);
        let reason = state.suspension.take();
        let deadline = state.wake_at.take();
        self.suspended.remove(task, deadline);
        reason
    }
}
