//! Working out whether a node runs, for which items, and where those came from.

use std::borrow::Cow;

use jiff::Timestamp;

use super::{BYTES_PER_TASK, Machine};
use crate::dag::attempt::{TaskId, Verdict};
use crate::dag::graph::Graph;
use crate::dag::lineage;
use crate::dag::template::{Exclusion, Plan, Query, Request};
use crate::model::job::{NodeSpec, NodeStatus, TaskState};
use crate::model::json::{Elements, Json};

/// What must be asked of the templates before `node` can run, if it has `when` or `for_each`.
pub fn plan_request(graph: &Graph, node: usize) -> Option<Request<'_>> {
    let spec @ NodeSpec { when, for_each, .. } = graph.node(node);
    if when.is_none() && for_each.is_none() {
        return None;
    }
    Some(Request::Plan {
        when: when.as_deref().map(Cow::Borrowed),
        filters_items: lineage::filters_items(spec),
        for_each: for_each.as_ref().map(Cow::Borrowed),
    })
}

impl Machine {
    /// Works out the plan of `node`, whose needs allow it to run, and follows it.
    pub(super) fn plan(&mut self, node: usize) {
        if let Some(first) = lineage::list_of_sources(&self.graph, node)
            && !self.nodes[first].items.is_empty()
        {
            let Some(list) = self.nodes[first].values.clone() else {
                // Lists are not stored, so after a restart the first one is worked out again.
                self.awaiting_sources.push(node);
                self.ask_for_plan(first);
                return;
            };
            let sources = self.sources_of(node, &list);
            self.list_bytes += sources.iter().map(Json::bytes).sum::<usize>();
            self.nodes[node].sources = Some(sources.into());
        }
        self.ask_for_plan(node);
    }

    /// The items of `first_list` that the items of `node` came from.
    fn sources_of(&self, node: usize, first_list: &Elements) -> Vec<Json> {
        let mut sources: Vec<Json> = first_list.iter().collect();
        for step in lineage::steps_before(&self.graph, node) {
            // A step's result has an entry for each of its items that is done.
            let with_states = sources.into_iter().zip(&self.nodes[step].items);
            sources = with_states
                .filter(|(_, item)| item.status == NodeStatus::Done)
                .map(|(source, _)| source)
                .collect();
        }
        sources
    }

    fn ask_for_plan(&mut self, node: usize) {
        let task = TaskId::of_node(node);
        let Some(request) = plan_request(&self.graph, node) else {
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

    /// Whether the tasks of `node` are not known until the sandbox has answered.
    pub(super) fn is_unplanned(&self, node: usize) -> bool {
        self.unplanned.contains(&node) || self.awaiting_sources.contains(&node)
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
        if self.state(task).status.has_ended() {
            self.restore_list(node, plan);
            return;
        }
        match plan {
            Err(cause) => self.end(task, Verdict::Failed(cause)),
            Ok(plan) if plan.is_skipped => self.end(task, Verdict::Skipped),
            Ok(plan) => match plan.items {
                Some(items) => self.fan_out(node, items, &plan.excluded),
                None => self.enqueue(task),
            },
        }
    }

    /// Gives `first`, which has ended, its list again, and lets the nodes go on that take their sources from it.
    fn restore_list(&mut self, first: usize, plan: Result<Plan, String>) {
        let list = plan.and_then(|plan| plan.items.ok_or_else(|| "its `when` is false now".into()));
        for node in std::mem::take(&mut self.awaiting_sources) {
            if lineage::list_of_sources(&self.graph, node) != Some(first) {
                self.awaiting_sources.push(node);
            } else if let Err(cause) = &list {
                let name = &self.graph.nodes[first].name;
                let cause = format!("`source` needs the list of `{name}`: {cause}");
                self.end(TaskId::of_node(node), Verdict::Failed(cause));
            } else {
                self.undecided.push_back(node);
            }
        }
        if let Ok(list) = list {
            self.list_bytes += list.whole().bytes();
            self.nodes[first].values = Some(list);
        }
    }

    fn fan_out(&mut self, index: usize, values: Elements, excluded: &[Exclusion]) {
        let now = self.now;
        self.state_mut(TaskId::of_node(index))
            .started_at
            .get_or_insert(now);
        let node = &mut self.nodes[index];
        node.items.resize(values.len(), TaskState::default());
        self.list_bytes += values.whole().bytes() + values.len() * BYTES_PER_TASK;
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
                Ok(Some(cause)) => self.end(task, Verdict::Failed(cause)),
                Ok(None) => self.end(task, Verdict::Skipped),
                Err(_) => self.enqueue(task),
            }
        }
    }
}
