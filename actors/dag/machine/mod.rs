//! One job's state machine. Events and the time go in; changed rows, log lines and ready tasks come out.
//! It does no I/O and reads no clock.

mod attempts;
mod decide;
mod plans;
mod requests;
pub mod revise;
mod suspension;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

pub use self::plans::plan_request;
use self::suspension::Suspended;
use super::attempt::{TaskId, Wakeup};
use super::graph::Graph;
use super::scope::{Item, Scope, TaskScope};
use crate::model::job::{
    Job, JobEvent, JobRecord, JobStatus, LogLine, NodeCounts, NodeStatus, TaskName, TaskRow,
    TaskState, sum_up,
};
use crate::model::json::{Elements, Json};
use crate::model::post::NewPost;
use crate::model::seen::ItemChanges;

/// About what a node or an item takes in memory, beside its result.
const BYTES_PER_TASK: usize = 200;

/// What has changed since it was last taken.
#[derive(Default)]
pub struct Changes {
    pub tasks: Vec<TaskRow>,
    pub log: Vec<LogLine>,
    pub posts: Vec<NewPost>,
    pub items: ItemChanges,
}

/// Why a job has failed.
pub struct JobFailure<'a> {
    /// The node to blame, or `job` if there is none.
    pub node: &'a str,
    pub cause: &'a str,
}

/// Why a job starts nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Halt {
    /// This process will not run it; another may.
    HandOver,
    Stop,
    Cancel,
}

#[derive(Default)]
struct Node {
    state: TaskState,
    /// Needs that have not ended.
    unmet: usize,
    items: Vec<TaskState>,
    values: Option<Elements>,
    /// The `source` of each item, if its templates read that.
    sources: Option<Arc<[Json]>>,
    /// How many of `items` are running or ready to, and how many are shown as waiting.
    busy_items: usize,
    waiting_items: usize,
}

impl Node {
    /// The counter for its items in `status`. Those that have ended are not counted.
    fn count_of_items(&mut self, status: NodeStatus) -> Option<&mut usize> {
        match status {
            NodeStatus::Pending | NodeStatus::Running => Some(&mut self.busy_items),
            NodeStatus::Waiting => Some(&mut self.waiting_items),
            _ => None,
        }
    }
}

pub struct Machine {
    record: JobRecord,
    graph: Arc<Graph>,
    pub scope: Arc<Scope>,
    nodes: Vec<Node>,
    /// Nodes whose needs have all ended.
    undecided: VecDeque<usize>,
    /// Nodes that wait for the sandbox to work out their `when` and `for_each`.
    unplanned: BTreeSet<usize>,
    /// Nodes whose sources come from the list of a node in `unplanned`, which had ended before the job was loaded.
    awaiting_sources: Vec<usize>,
    /// By group.
    ready: Vec<VecDeque<TaskId>>,
    /// By limit.
    in_use: Vec<usize>,
    running: usize,
    suspended: Suspended,
    halt: Option<Halt>,
    result_bytes: usize,
    /// What the lists of `for_each` nodes take.
    list_bytes: usize,
    /// Set once it sheds its results: what it took in memory then.
    bytes_before_shedding: Option<usize>,
    changed: BTreeSet<TaskId>,
    log: Vec<LogLine>,
    posts: Vec<NewPost>,
    item_changes: ItemChanges,
    now: Timestamp,
}

impl Machine {
    /// A job at its start, or where `tasks` left it. It decides nothing before [`Machine::advance`].
    pub fn new(
        mut record: JobRecord,
        graph: Arc<Graph>,
        context: Json,
        tasks: Vec<TaskRow>,
        now: Timestamp,
    ) -> Self {
        let result_bytes = tasks
            .iter()
            .filter_map(|task| task.state.result.as_ref())
            .map(Json::bytes)
            .sum();
        let nodes = restore_nodes(&graph, tasks);
        // `on_complete`, which comes last, is not counted among the job's nodes.
        let step_count = graph.spec.nodes.len();
        record.parked = None;
        record.counts = NodeCounts {
            total: step_count as u64,
            ..NodeCounts::default()
        };
        for node in &nodes[..step_count] {
            *record.counts.of(node.state.status) += 1;
        }
        let mut machine = Self {
            scope: Arc::new(Scope::new(&record, graph.clone(), context)),
            undecided: VecDeque::new(),
            unplanned: BTreeSet::new(),
            ready: vec![VecDeque::new(); graph.groups.len()],
            in_use: vec![0; graph.limits.len()],
            halt: (record.status == JobStatus::Stopped).then_some(Halt::Stop),
            running: 0,
            suspended: Suspended::default(),
            awaiting_sources: Vec::new(),
            result_bytes,
            list_bytes: 0,
            bytes_before_shedding: None,
            changed: BTreeSet::new(),
            log: Vec::new(),
            posts: Vec::new(),
            item_changes: ItemChanges::default(),
            record,
            graph,
            nodes,
            now,
        };
        for index in 0..step_count {
            let node = &machine.nodes[index];
            if node.state.status.has_ended() {
                machine.share_result(index);
            } else if node.unmet == 0 {
                machine.undecided.push_back(index);
            }
        }
        machine.queue_hook_if_due();
        machine
    }

    pub fn record(&self) -> &JobRecord {
        &self.record
    }

    pub fn state(&self, task: TaskId) -> &TaskState {
        let node = &self.nodes[task.node];
        match task.item {
            Some(item) => &node.items[item as usize],
            None => &node.state,
        }
    }

    fn state_mut(&mut self, task: TaskId) -> &mut TaskState {
        self.changed.insert(task);
        let node = &mut self.nodes[task.node];
        match task.item {
            Some(item) => &mut node.items[item as usize],
            None => &mut node.state,
        }
    }

    pub fn name(&self, task: TaskId) -> TaskName {
        TaskName {
            node: self.graph.nodes[task.node].name.clone(),
            item: task.item,
        }
    }

    /// What `task` may see, apart from the secrets.
    pub fn task_scope(&self, task: TaskId) -> TaskScope {
        let item = |index: u32| {
            Some(Item {
                index,
                value: self.nodes[task.node].values.as_ref()?.get(index as usize)?,
            })
        };
        TaskScope {
            job: self.scope.clone(),
            node: task.node,
            item: task.item.and_then(item),
            sources: self.nodes[task.node].sources.clone(),
            secrets: None,
            ended_job: (Some(task.node) == self.graph.hook()).then(|| Arc::new(self.as_ended())),
        }
    }

    /// From now on the job keeps no result past its commit, and so decides nothing more. It is for a job that will be
    /// loaded again, and has only its running tasks to see to their end.
    pub fn start_shedding(&mut self) {
        self.bytes_before_shedding = Some(self.bytes());
    }

    pub fn is_shedding(&self) -> bool {
        self.bytes_before_shedding.is_some()
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.bytes_before_shedding.unwrap_or_else(|| self.bytes())
    }

    /// About what the job takes in memory with all its results.
    pub fn bytes(&self) -> usize {
        let definition = self.graph.json().len() + self.nodes.len() * BYTES_PER_TASK;
        definition + self.scope.context.bytes() + self.list_bytes + self.result_bytes
    }

    /// The tasks that have begun and not ended, each with its round.
    pub fn unfinished(&self) -> impl Iterator<Item = (TaskName, u32)> {
        let begun = self
            .tasks()
            .filter(|task| self.state(*task).attempts > 0 && !self.state(*task).status.has_ended());
        begun.map(|task| (self.name(task), self.nodes[task.node].state.round))
    }

    fn tasks(&self) -> impl Iterator<Item = TaskId> {
        let items = |node: &Node| (0..node.items.len() as u32).map(Some).chain([None]);
        self.nodes
            .iter()
            .enumerate()
            .flat_map(move |(node, entry)| items(entry).map(move |item| TaskId { node, item }))
    }

    fn row(&self, task: TaskId) -> TaskRow {
        TaskRow {
            name: self.name(task),
            state: self.state(task).clone(),
        }
    }

    pub fn view(&self) -> Job {
        let tasks = self.tasks().map(|task| self.row(task));
        Job::new(
            self.record.clone(),
            &self.graph.spec,
            self.scope.context.clone(),
            tasks,
        )
    }

    /// The job as `on_complete` sees it: with its outcome, and still in the registry.
    pub fn as_ended(&self) -> Job {
        let mut job = self.view();
        job.on_complete = None;
        job.record.status = self.outcome();
        job.record.completed_at = Some(self.now);
        job
    }

    fn outcome(&self) -> JobStatus {
        if self.first_failure().is_some() {
            JobStatus::Failed
        } else {
            JobStatus::Done
        }
    }

    /// The first thing that makes the job a failure.
    pub fn first_failure(&self) -> Option<JobFailure<'_>> {
        if let Some(cause) = &self.record.error {
            return Some(JobFailure { node: "job", cause });
        }
        let steps = &self.graph.spec.nodes;
        let failed = (0..steps.len()).find(|index| {
            self.nodes[*index].state.status == NodeStatus::Failed && !steps[*index].optional
        })?;
        Some(self.failure_of(failed))
    }

    /// What the alert channel should hear of a job that has ended: its failure, or else that of `on_complete`.
    pub fn failure_to_report(&self) -> Option<JobFailure<'_>> {
        match self.record.status {
            JobStatus::Failed => self.first_failure(),
            JobStatus::Done => {
                let hook = self.graph.hook()?;
                let has_failed = self.nodes[hook].state.status == NodeStatus::Failed;
                has_failed.then(|| self.failure_of(hook))
            }
            _ => None,
        }
    }

    fn failure_of(&self, node: usize) -> JobFailure<'_> {
        JobFailure {
            node: &self.graph.nodes[node].name,
            cause: self.nodes[node].state.error.as_deref().unwrap_or_default(),
        }
    }

    pub fn note(&mut self, task: Option<TaskId>, event: JobEvent, text: String, at: Timestamp) {
        self.record.log_lines += 1;
        let node = task.map(|task| self.name(task).to_string());
        self.log.push(LogLine {
            number: self.record.log_lines,
            at,
            node,
            event,
            text,
        });
    }

    /// Applies deadlines, decides the nodes whose needs have ended, and brings the job's status up to date.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = now;
        if self.record.completed_at.is_some() {
            return;
        }
        loop {
            if let Some(node) = self.next_undecided() {
                self.decide(node);
            } else if let Some(task) = self.suspended.first_due(now) {
                self.resume(task, Wakeup::Deadline);
            } else {
                break;
            }
        }
        if self.halt == Some(Halt::Cancel) && self.is_idle() {
            self.cancel_the_rest();
        }
        let status = self.status();
        self.record.wake_at = match status {
            JobStatus::Running if self.is_asleep() => self.next_deadline(),
            // Its time of creation keeps its place among the jobs that are due.
            JobStatus::Running => Some(self.record.created_at.min(now)),
            JobStatus::Waiting => self.next_deadline(),
            _ => None,
        };
        if status != self.record.status {
            self.change_status(status);
        }
    }

    fn next_undecided(&mut self) -> Option<usize> {
        if self.is_shedding() {
            None
        } else {
            self.undecided.pop_front()
        }
    }

    /// The status that follows from those of the tasks.
    fn status(&self) -> JobStatus {
        if !self.is_idle() {
            return JobStatus::Running;
        }
        if self.halt == Some(Halt::Cancel) {
            return JobStatus::Cancelled;
        }
        let can_move = !self.is_asleep() || self.suspended.has_any_that_ends_by_itself();
        if self.record.counts.open() == 0 && !can_move {
            self.outcome()
        } else if self.halt == Some(Halt::Stop) {
            JobStatus::Stopped
        } else if can_move {
            JobStatus::Running
        } else {
            JobStatus::Waiting
        }
    }

    fn change_status(&mut self, status: JobStatus) {
        self.record.status = status;
        let mut detail = String::new();
        match status {
            JobStatus::Running => return,
            JobStatus::Waiting | JobStatus::Stopped => self.record.in_registry = true,
            JobStatus::Done | JobStatus::Cancelled => {
                self.record.completed_at = Some(self.now);
                self.record.in_registry = false;
            }
            JobStatus::Failed => {
                self.record.completed_at = Some(self.now);
                self.record.in_registry = true;
                if let Some(JobFailure { node, cause }) = self.first_failure() {
                    detail = format!("{node}: {cause}");
                }
            }
        }
        self.note(None, status.into(), detail, self.now);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.suspended.next_deadline()
    }

    pub fn halt(&self) -> Option<Halt> {
        self.halt
    }

    pub fn is_idle(&self) -> bool {
        self.running == 0
    }

    /// Whether nothing runs or could run before a suspended task is woken.
    pub fn is_asleep(&self) -> bool {
        self.running == 0
            && self.undecided.is_empty()
            && self.unplanned.is_empty()
            && self.ready.iter().all(VecDeque::is_empty)
    }

    pub fn take_changes(&mut self) -> Changes {
        self.record.bytes = self.bytes();
        if self.record.status != JobStatus::Running || self.is_asleep() {
            // All that it had to do for now is done, so none of that kills a process.
            self.record.deaths = 0;
        }
        let mut tasks = Vec::with_capacity(self.changed.len());
        for task in std::mem::take(&mut self.changed) {
            tasks.push(self.row(task));
            if self.is_shedding() && self.state(task).status == NodeStatus::Done {
                self.state_mut(task).result = None;
                self.changed.remove(&task);
            }
        }
        self.item_changes.are_final = self.graph.holds_items && self.record.completed_at.is_some();
        Changes {
            tasks,
            log: std::mem::take(&mut self.log),
            posts: std::mem::take(&mut self.posts),
            items: std::mem::take(&mut self.item_changes),
        }
    }

    /// For a retry, whose rows replace all the stored ones.
    pub fn mark_all_changed(&mut self) {
        self.changed = self
            .tasks()
            .filter(|task| *self.state(*task) != TaskState::default())
            .collect();
    }

    /// Lets tasks see a node that has ended.
    fn share_result(&self, index: usize) {
        if self.is_shedding() {
            return;
        }
        let Node { state, items, .. } = &self.nodes[index];
        let has_items = self.graph.node(index).for_each.is_some();
        let state = if has_items {
            sum_up(state, items.iter())
        } else {
            state.clone()
        };
        self.scope.add_ended(index, state);
    }

    /// Lets `on_complete` be decided, if every other node has ended and it has not.
    fn queue_hook_if_due(&mut self) {
        if let Some(hook) = self.graph.hook()
            && self.record.counts.open() == 0
            && !self.nodes[hook].state.status.has_ended()
        {
            self.undecided.push_back(hook);
        }
    }
}

/// The nodes of `graph`, in the states that `tasks` record.
fn restore_nodes(graph: &Graph, tasks: Vec<TaskRow>) -> Vec<Node> {
    let mut nodes: Vec<Node> = graph.nodes.iter().map(|_| Node::default()).collect();
    for TaskRow { name, state } in tasks {
        let Some(index) = graph.index(&name.node) else {
            continue;
        };
        let node = &mut nodes[index];
        match name.item.map(|item| item as usize) {
            None => node.state = state,
            Some(item) => {
                node.items
                    .resize(node.items.len().max(item + 1), TaskState::default());
                node.items[item] = state;
            }
        }
    }
    for (index, vertex) in graph.nodes.iter().enumerate() {
        let unmet = vertex
            .needs
            .iter()
            .filter(|need| !nodes[**need].state.status.has_ended())
            .count();
        nodes[index].unmet = unmet;
    }
    nodes
}
