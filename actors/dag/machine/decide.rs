//! What becomes of a node once its needs have ended, and what its own end sets off.

use super::Machine;
use crate::dag::attempt::{TaskId, Verdict};
use crate::dag::nodes::{Role, kind_of, missed_by};
use crate::model::job::{NodeStatus, TaskState};
use crate::model::time::clock::Moment;
use crate::model::time::when::in_words;

impl Machine {
    pub(super) fn decide(&mut self, node: usize) {
        match self.verdict_of_needs(node) {
            Some(verdict) => self.end(TaskId::of_node(node), verdict),
            None => self.plan(node),
        }
    }

    /// How `node` ends without running, if what became of its needs keeps it from running.
    fn verdict_of_needs(&self, node: usize) -> Option<Verdict> {
        let needs = &self.graph.nodes[node].needs;
        let because_of = |need: usize, what: &str| {
            format!("it needs `{}`, which {what}", self.graph.nodes[need].name)
        };
        if let Some(&need) = needs.iter().find(|need| self.blocks_its_dependants(**need)) {
            return Some(Verdict::Blocked(because_of(need, "did not succeed")));
        }
        if let Some(&need) = needs
            .iter()
            .find(|need| self.nodes[**need].state.is_rejected)
        {
            return Some(Verdict::Rejected(because_of(need, "was not approved")));
        }
        let is_skipped = |need: &usize| self.nodes[*need].state.status == NodeStatus::Skipped;
        if !needs.is_empty() && needs.iter().all(is_skipped) {
            return Some(Verdict::Skipped);
        }
        None
    }

    fn blocks_its_dependants(&self, node: usize) -> bool {
        let spec = self.graph.node(node);
        match self.nodes[node].state.status {
            NodeStatus::Failed => !spec.optional || kind_of(spec).role == Role::Gate,
            NodeStatus::Blocked | NodeStatus::Cancelled => true,
            _ => false,
        }
    }

    /// Puts an open task among the suspended ones, or else in line to start.
    pub(super) fn enqueue(&mut self, task: TaskId) {
        let state = self.state(task);
        match state.suspension.clone() {
            Some(reason) => self.suspended.insert(task, &reason, state.wake_at),
            None => self.ready[self.graph.nodes[task.node].group].push_back(task),
        }
    }

    /// Changes a task's status, and all that is counted from it.
    pub(super) fn set_status(&mut self, task: TaskId, status: NodeStatus) {
        let before = std::mem::replace(&mut self.state_mut(task).status, status);
        if task.item.is_none() {
            if Some(task.node) != self.graph.hook() {
                *self.record.counts.of(before) -= 1;
                *self.record.counts.of(status) += 1;
            }
            return;
        }
        let node = &mut self.nodes[task.node];
        if let Some(count) = node.count_of_items(before) {
            *count = count.saturating_sub(1);
        }
        if let Some(count) = node.count_of_items(status) {
            *count += 1;
            self.gather(task.node);
        }
    }

    pub(super) fn end(&mut self, task: TaskId, verdict: Verdict) {
        if self.state(task).suspension.is_some() {
            self.clear_suspension(task);
        }
        let now = self.now;
        let status = verdict.status();
        let state = self.state_mut(task);
        state.is_rejected = matches!(verdict, Verdict::Rejected(_));
        state.error = verdict.into_reason();
        state.ended_at = Some(now);
        let mut detail = state.error.clone().unwrap_or_default();
        if status != NodeStatus::Done {
            state.result = None;
        } else if let Some(start) = state.started_at {
            detail = format!("in {}", in_words(now.after(start)));
        }
        self.set_status(task, status);
        self.note(Some(task), status.into(), detail, now);
        if task.item.is_some() {
            if status == NodeStatus::Failed {
                let missed = missed_by(&self.task_scope(task));
                self.item_changes.missed.extend(missed);
            }
            self.gather(task.node);
            return;
        }
        self.share_result(task.node);
        for &dependant in &self.graph.nodes[task.node].dependants {
            let node = &mut self.nodes[dependant];
            node.unmet -= 1;
            if node.unmet == 0 && !node.state.status.has_ended() {
                self.undecided.push_back(dependant);
            }
        }
        self.queue_hook_if_due();
    }

    /// Makes a `for_each` node's status follow from its items'.
    pub(super) fn gather(&mut self, index: usize) {
        let node = &self.nodes[index];
        let task = TaskId::of_node(index);
        if node.busy_items + node.waiting_items == 0 {
            self.end(task, verdict_of_items(&node.items));
            return;
        }
        let status = if node.busy_items > 0 {
            NodeStatus::Running
        } else {
            NodeStatus::Waiting
        };
        if node.state.status != status {
            self.set_status(task, status);
        }
    }
}

/// How a node ends whose `items` have all ended.
fn verdict_of_items(items: &[TaskState]) -> Verdict {
    let has_failed = |item: &TaskState| item.status == NodeStatus::Failed;
    if let Some(first) = items.iter().position(has_failed) {
        let failed = items.iter().filter(|item| has_failed(item)).count();
        let cause = items[first].error.as_deref().unwrap_or_default();
        let reason = format!(
            "{failed} of {} items failed; item {first}: {cause}",
            items.len()
        );
        return Verdict::Failed(reason);
    }
    let has_a_result = items.iter().any(|item| item.status == NodeStatus::Done);
    if !has_a_result && items.iter().any(|item| item.is_rejected) {
        return Verdict::Rejected("no item was approved".to_owned());
    }
    Verdict::Done
}
