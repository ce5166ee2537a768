//! A job that this process owns: its state machine, its running tasks, and who waits to hear of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use actix::Addr;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tracing::{error, info, warn};

use super::machine::{Halt, Machine, TaskId};
use super::task::{Secrets, Surroundings, Task};
use super::{Dag, DagRegistryActor};
use crate::messages::{JobChange, JobWrite};
use crate::model::error::Result;
use crate::model::job::{Job, JobRecord, JobStatus, LogLine, Request};
use crate::model::owner::Lease;

pub type Caller = oneshot::Sender<Result<JobRecord>>;

pub struct Live {
    pub machine: Machine,
    pub dag: Dag,
    pub secrets: Arc<Secrets>,
    /// `None` until a new job's first commit.
    pub lease: Option<Lease>,
    /// It stays here while it waits for approval, because no daemon is sure to take it up again.
    pub attended: bool,
    pub write: JobWrite,
    /// Tasks marked as running, which start once that is on disk.
    pub starting: Vec<TaskId>,
    /// Dropping a sender interrupts its task.
    pub running: HashMap<TaskId, Option<oneshot::Sender<()>>>,
    /// By group: whether it stands in its category's line.
    pub in_line: Vec<bool>,
    pub deadline: Option<Timestamp>,
    /// Stored requests that have been applied.
    pub requests: Vec<i64>,
    /// Told at the next commit.
    pub callers: Vec<Caller>,
    /// Told when the job leaves this process.
    pub halters: Vec<Caller>,
    pub waiters: Vec<oneshot::Sender<Job>>,
    /// Its last commit is under way.
    pub leaving: bool,
    /// Whether its failure has been announced already.
    pub alerted: bool,
}

impl Live {
    pub fn new(machine: Machine, dag: Dag, lease: Option<Lease>) -> Self {
        Self {
            in_line: vec![false; dag.graph.groups.len()],
            alerted: machine.record().status == JobStatus::Failed,
            machine,
            dag,
            lease,
            secrets: Arc::default(),
            attended: false,
            write: JobWrite::Update,
            starting: Vec::new(),
            running: HashMap::new(),
            deadline: None,
            requests: Vec::new(),
            callers: Vec::new(),
            halters: Vec::new(),
            waiters: Vec::new(),
            leaving: false,
        }
    }

    pub fn apply(&mut self, request: &Request, now: Timestamp) -> Result<()> {
        self.machine.apply(request, now)?;
        if self.machine.halt() >= Some(Halt::Stop) {
            self.interrupt(|_| true);
        }
        Ok(())
    }

    /// Starts nothing more here. A job that no daemon may take over is stopped.
    pub fn let_go(&mut self, now: Timestamp) {
        self.machine.hold(if self.machine.record().resumable { Halt::HandOver } else { Halt::Stop }, now);
    }

    pub fn lease_has_lapsed(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.is_held())
    }

    pub fn interrupt(&mut self, which: impl Fn(&super::nodes::NodeKind) -> bool) {
        let chosen = self.running.iter_mut().filter(|(task, _)| which(self.dag.graph.nodes[task.node].kind));
        chosen.for_each(|(_, interrupt)| *interrupt = None);
    }

    /// Takes what must be saved. If nothing is left to do here, that also gives the job up.
    pub fn take_change(&mut self) -> JobChange {
        let stays = match self.machine.record().status {
            JobStatus::Running => self.machine.halt().is_none() || !self.machine.is_idle(),
            JobStatus::Waiting => self.attended && self.machine.halt().is_none(),
            _ => false,
        };
        self.leaving = !stays;
        let changes = self.machine.take_changes();
        JobChange {
            record: self.machine.record().clone(),
            write: std::mem::take(&mut self.write),
            keep_ownership: stays,
            tasks: changes.tasks,
            log: changes.log,
            posts: changes.posts,
            requests: std::mem::take(&mut self.requests),
        }
    }

    pub fn launch(&mut self, id: TaskId, around: &Arc<Surroundings>, registry: Addr<DagRegistryActor>) {
        let ((interrupt, interrupted), (unfinished, finished)) = (oneshot::channel(), mpsc::channel(1));
        if self.lease_has_lapsed() {
            self.let_go(around.clock.now());
        }
        let machine = &self.machine;
        let task = Task {
            id,
            name: machine.name(id),
            dag: self.dag.clone(),
            scope: machine.scope.clone(),
            locals: machine.locals(id),
            whole: (Some(id.node) == self.dag.graph.hook()).then(|| Arc::new(machine.as_ended())),
            round: machine.state(TaskId { item: None, ..id }).round,
            is_rerun: machine.state(id).attempts > 1,
            tokens_left: self
                .dag
                .spec()
                .token_budget
                .map(|budget| budget.saturating_sub(machine.record().usage.total())),
            secrets: self.secrets.clone(),
            around: around.clone(),
            registry,
            usage: Mutex::default(),
            unfinished,
        };
        // A task that may no longer start reports itself interrupted, by the same road as any other.
        let may_start = machine.halt().is_none();
        self.running.insert(id, may_start.then_some(interrupt));
        tokio::spawn(task.run(interrupted, finished));
    }
}

/// Repeats a job's saved events in the process's log.
pub fn tell(record: &JobRecord, log: &[LogLine]) {
    for LogLine { node, event, text, .. } in log.iter().filter(|line| !line.is_output()) {
        let (job, node, detail) = (&*record.id.0, node.as_deref(), Some(text.as_str()).filter(|text| !text.is_empty()));
        let (subject, name) = if node.is_some() { ("node", None) } else { ("job", Some(record.name.as_str())) };
        if ["done", "failed", "skipped", "blocked", "cancelled"].contains(&&**event) {
            crate::model::metrics::METRICS.ended(node.is_some(), event);
        }
        match &**event {
            "failed" => error!(job, name, node, error = detail, "{subject} {event}"),
            "will retry" | "rate limited" => warn!(job, name, node, detail, "{subject} {event}"),
            _ => info!(job, name, node, detail, "{subject} {event}"),
        }
    }
}
