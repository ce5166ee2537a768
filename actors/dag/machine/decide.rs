//! What becomes of a node once its needs have ended, and what its own end sets off.

use jiff::Timestamp;

use super::{Machine, TaskId};
use crate::dag::nodes::Role;
use crate::dag::template::{Exclusion, Plan};
use crate::model::job::{NodeStatus, TaskState};
use crate::model::json::Elements;
use crate::model::time::clock::Moment;
use crate::model::time::when::in_words;

/// How a node ends without running.
struct Verdict {
    status: NodeStatus,
    reason: Option<String>,
}

impl Machine {
    pub(super) fn decide(&mut self, node: usize) {
        let task = TaskId::of_node(node);
        if let Some(Verdict { status, reason }) = self.held_back_by_needs(node) {
            self.end(task, status, reason);
            return;
        }
        let Some(request) = self.graph.plan_request(node) else {
            self.enqueue(task);
            return;
        };
        let Some(answer) = request.answer_at_once(&self.task_scope(task)) else {
            self.unplanned.insert(node);
            return;
        };
        let plan = answer.and_then(|plan| plan.read().map_err(|error| error.to_string()));
        self.follow(node, plan);
    }

    /// A node whose `when` or `for_each` must be worked out in the sandbox, and given to [`Machine::take_plan`].
    pub fn next_unplanned(&self) -> Option<usize> {
        self.unplanned.first().copied()
    }

    pub fn take_plan(&mut self, node: usize, plan: Result<Plan, String>, now: Timestamp) {
        self.now = now;
        let was_awaited = self.unplanned.remove(&node);
        if was_awaited {
            self.follow(node, plan);
        }
        self.advance(now);
    }

    /// A plan follows from results that are stored, so it comes out the same after a crash.
    fn follow(&mut self, node: usize, plan: Result<Plan, String>) {
        let task = TaskId::of_node(node);
        match plan {
            Err(cause) => self.end(task, NodeStatus::Failed, Some(cause)),
            Ok(Plan {
                is_skipped: true, ..
            }) => self.end(task, NodeStatus::Skipped, None),
            Ok(Plan {
                items: Some(items),
                excluded,
                ..
            }) => self.fan_out(node, items, &excluded),
            Ok(Plan { items: None, .. }) => self.enqueue(task),
        }
    }

    fn held_back_by_needs(&self, node: usize) -> Option<Verdict> {
        let needs = &self.graph.nodes[node].needs;
        let because_of = |need: usize, status, what: &str| {
            let name = &self.graph.nodes[need].name;
            Some(Verdict {
                status,
                reason: Some(format!("it needs `{name}`, which {what}")),
            })
        };
        if let Some(&need) = needs.iter().find(|need| self.blocks_its_dependants(**need)) {
            return because_of(need, NodeStatus::Blocked, "did not succeed");
        }
        if let Some(&need) = needs
            .iter()
            .find(|need| self.nodes[**need].state.is_rejected())
        {
            return because_of(need, NodeStatus::Skipped, "was not approved");
        }
        let is_skipped = |need: &usize| self.nodes[*need].state.status == NodeStatus::Skipped;
        if !needs.is_empty() && needs.iter().all(is_skipped) {
            return Some(Verdict {
                status: NodeStatus::Skipped,
                reason: None,
            });
        }
        None
    }

    fn blocks_its_dependants(&self, node: usize) -> bool {
        match self.nodes[node].state.status {
            NodeStatus::Failed => {
                !self.graph.node(node).optional || self.graph.nodes[node].kind.role == Role::Gate
            }
            NodeStatus::Blocked | NodeStatus::Cancelled => true,
            _ => false,
        }
    }

    fn fan_out(&mut self, index: usize, values: Elements, excluded: &[Exclusion]) {
        let now = self.now;
        self.state_mut(TaskId::of_node(index))
            .started_at
            .get_or_insert(now);
        let node = &mut self.nodes[index];
        node.items.resize(values.len(), TaskState::default());
        self.list_bytes += values.whole().bytes() + values.len() * super::BYTES_PER_TASK;
        node.values = Some(values);
        let open: Vec<u32> = (0..node.items.len() as u32)
            .filter(|item| !node.items[*item as usize].status.has_ended())
            .collect();
        node.waiting_items = node
            .items
            .iter()
            .filter(|item| item.status == NodeStatus::Waiting)
            .count();
        node.busy_items = open.len() - node.waiting_items;
        self.gather(index);
        for item in open {
            let task = TaskId {
                node: index,
                item: Some(item),
            };
            let position = excluded.binary_search_by_key(&item, |exclusion| exclusion.item);
            match position.map(|position| excluded[position].error.clone()) {
                Ok(Some(cause)) => self.end(task, NodeStatus::Failed, Some(cause)),
                Ok(None) => self.end(task, NodeStatus::Skipped, None),
                Err(_) => self.enqueue(task),
            }
        }
    }

    /// Puts an open task where its status and wake time say that it belongs.
    pub(super) fn enqueue(&mut self, task: TaskId) {
        let TaskState {
            status, wake_at, ..
        } = *self.state(task);
        match (status, wake_at) {
            (NodeStatus::Waiting, None) => {}
            (NodeStatus::Waiting, Some(deadline)) => {
                self.expiring.insert((deadline, task));
            }
            (_, Some(retry_at)) => {
                self.delayed.insert((retry_at, task));
            }
            (_, None) => self.ready[self.graph.nodes[task.node].group].push_back(task),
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

    pub(super) fn end(&mut self, task: TaskId, status: NodeStatus, error: Option<String>) {
        let now = self.now;
        let state = self.state_mut(task);
        let detail = match (&error, state.started_at) {
            (Some(error), _) => error.clone(),
            (None, Some(start)) if status == NodeStatus::Done => {
                format!("in {}", in_words(now.after(start)))
            }
            (None, _) => String::new(),
        };
        state.error = error;
        state.ended_at = Some(now);
        if status != NodeStatus::Done {
            state.result = None;
        }
        if let Some(deadline) = state.wake_at.take() {
            self.expiring.remove(&(deadline, task));
        }
        self.set_status(task, status);
        self.note(Some(task), status.into(), detail, now);
        if task.item.is_some() {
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
    fn gather(&mut self, index: usize) {
        let node = &self.nodes[index];
        let task = TaskId::of_node(index);
        if node.busy_items + node.waiting_items == 0 {
            let Verdict { status, reason } = verdict_of_items(&node.items);
            self.end(task, status, reason);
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
        return Verdict {
            status: NodeStatus::Failed,
            reason: Some(reason),
        };
    }
    let has_a_result = items.iter().any(|item| item.status == NodeStatus::Done);
    if !has_a_result && items.iter().any(TaskState::is_rejected) {
        return Verdict {
            status: NodeStatus::Skipped,
            reason: Some("no item was approved".to_owned()),
        };
    }
    Verdict {
        status: NodeStatus::Done,
        reason: None,
    }
}
