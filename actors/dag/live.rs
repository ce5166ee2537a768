//! A job that this process owns: its state machine, its running tasks, and who waits to hear of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use actix::Addr;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tracing::{error, info, warn};

use super::DagRegistryActor;
use super::attempt::TaskId;
use super::budget::Share;
use super::definition::Dag;
use super::machine::{Halt, Machine};
use super::nodes::{NodeKind, kind_of};
use super::planner::Planner;
use super::resources::Resources;
use super::scope::TaskScope;
use super::secrets::Secrets;
use super::task::Task;
use crate::messages::{JobChange, JobWrite};
use crate::metrics::METRICS;
use crate::model::error::Result;
use crate::model::job::{JobEvent, JobRecord, JobStatus, LogLine, Parked, Request};
use crate::model::owner::Lease;

pub type Caller = oneshot::Sender<Result<JobRecord>>;

/// Where a request came from.
pub enum Asker {
    Here(Caller),
    /// Another process, which has stored it under this number.
    Stored(i64),
}

struct Deferred {
    request: Request,
    asker: Asker,
}

pub struct LiveJob {
    pub machine: Machine,
    pub dag: Dag,
    pub secrets: Arc<Secrets>,
    /// `None` until a new job's first commit.
    pub lease: Option<Lease>,
    /// It stays here while it waits, because no daemon is sure to take it up again.
    pub is_pinned: bool,
    pub write: JobWrite,
    /// Tasks marked as running, which start once that is on disk.
    pub starting: Vec<TaskId>,
    /// Dropping a sender interrupts its task.
    pub running: HashMap<TaskId, Option<oneshot::Sender<()>>>,
    pub planner: Option<Planner>,
    /// By group: whether it stands in its category's line.
    pub in_line: Vec<bool>,
    pub deadline: Option<Timestamp>,
    /// Requests about items that the planner has yet to list.
    deferred: Vec<Deferred>,
    /// Stored requests that have been applied.
    requests: Vec<i64>,
    /// Told at the next commit.
    pub told_at_commit: Vec<Caller>,
    /// Told when the job leaves this process.
    pub told_on_leaving: Vec<Caller>,
    /// The budgets that its results take until they are on disk.
    pub shares: Vec<Share>,
    /// Its part of the registry's count of memory.
    pub counted_bytes: usize,
    /// What it will wait for in the store, once its running tasks have ended.
    pub parking: Option<Parked>,
    /// The store has refused its last change, which is being tried again by itself.
    pub is_set_apart: bool,
    /// The commit that gives the job up is under way.
    pub leaving: bool,
    /// When it had ended before this process took it, if it had. That end has had its alert.
    pub ended_before: Option<Timestamp>,
}

impl LiveJob {
    pub fn new(machine: Machine, dag: Dag, lease: Option<Lease>) -> Self {
        Self {
            in_line: vec![false; dag.graph.groups.len()],
            ended_before: machine.record().completed_at,
            machine,
            dag,
            lease,
            secrets: Arc::default(),
            is_pinned: false,
            write: JobWrite::Update,
            starting: Vec::new(),
            running: HashMap::new(),
            planner: None,
            deadline: None,
            deferred: Vec::new(),
            requests: Vec::new(),
            told_at_commit: Vec::new(),
            told_on_leaving: Vec::new(),
            shares: Vec::new(),
            counted_bytes: 0,
            parking: None,
            is_set_apart: false,
            leaving: false,
        }
    }

    /// Applies `request`, or keeps it until that is possible.
    pub fn ask(&mut self, request: Request, asker: Asker, now: Timestamp) {
        self.machine.advance(now);
        if self.machine.must_defer(&request) {
            self.deferred.push(Deferred { request, asker });
            return;
        }
        let outcome = self.machine.apply(&request, now);
        if self.machine.halt() >= Some(Halt::Stop) {
            self.interrupt(|_| true);
        }
        let ends_its_tasks = matches!(request, Request::Stop | Request::Cancel);
        match (asker, outcome) {
            // One that no longer applies has been overtaken, and its asker sees that in the store.
            (Asker::Stored(number), _) => self.requests.push(number),
            (Asker::Here(caller), Err(error)) => drop(caller.send(Err(error))),
            (Asker::Here(caller), Ok(())) if ends_its_tasks => self.told_on_leaving.push(caller),
            (Asker::Here(caller), Ok(())) => self.told_at_commit.push(caller),
        }
    }

    pub fn has_stored_request(&self, number: i64) -> bool {
        let is_deferred = self
            .deferred
            .iter()
            .any(|deferred| matches!(deferred.asker, Asker::Stored(own) if own == number));
        is_deferred || self.requests.contains(&number)
    }

    /// Applies the requests that need wait no longer, and starts or ends the planner as the job needs it.
    pub fn update_planner(&mut self, registry: &Addr<DagRegistryActor>, now: Timestamp) {
        for Deferred { request, asker } in std::mem::take(&mut self.deferred) {
            self.ask(request, asker, now);
        }
        let wants_plans = self.machine.halt().is_none() || !self.deferred.is_empty();
        match self.machine.next_unplanned() {
            Some(node) if wants_plans => {
                let scope = self.machine.task_scope(TaskId::of_node(node));
                self.planner
                    .get_or_insert_with(|| Planner::start(scope, registry.clone()));
            }
            _ => self.planner = None,
        }
    }

    /// Starts nothing more here. A job that no daemon may take over is stopped.
    pub fn hand_over(&mut self, now: Timestamp) {
        let halt = if self.machine.record().resumable {
            Halt::HandOver
        } else {
            Halt::Stop
        };
        self.machine.hold(halt, now);
    }

    /// Whether it can wait in the store. Closures could be other ones when it comes back.
    pub fn may_be_released(&self) -> bool {
        !self.is_pinned && self.dag.closures.is_empty()
    }

    /// Starts nothing more here, and leaves the job in the store until `reason` has passed.
    pub fn park(&mut self, reason: Parked, now: Timestamp) {
        self.parking = Some(reason);
        self.machine.hold(Halt::HandOver, now);
    }

    /// Marks the next ready task of `group` as running. Returns whether there was one, and so whether the group stays
    /// in its line.
    pub fn start_next(&mut self, group: usize, now: Timestamp) -> bool {
        // The place in line may be left over from before a retry with another definition.
        if group >= self.in_line.len() {
            return false;
        }
        let may_start = !self.leaving && !self.is_set_apart;
        let task = if may_start {
            self.machine.start(group, now)
        } else {
            None
        };
        self.in_line[group] = task.is_some();
        if let Some(task) = task {
            self.starting.push(task);
        }
        task.is_some()
    }

    /// Whether a task or the planner is at work.
    pub fn is_busy(&self) -> bool {
        !self.machine.is_idle() || self.planner.is_some()
    }

    pub fn lease_has_lapsed(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.is_held())
    }

    pub fn interrupt(&mut self, which: impl Fn(&NodeKind) -> bool) {
        for (task, interrupt) in &mut self.running {
            if which(kind_of(self.dag.graph.node(task.node))) {
                *interrupt = None;
            }
        }
    }

    fn stays(&self) -> bool {
        if self.is_busy() {
            return true;
        }
        if self.machine.halt().is_some() {
            return false;
        }
        match self.machine.record().status {
            JobStatus::Running => !(self.machine.is_asleep() && self.may_be_released()),
            JobStatus::Waiting => self.is_pinned,
            _ => false,
        }
    }

    /// Takes what must be saved. If nothing is left to do here, that also gives the job up.
    pub fn take_change(&mut self) -> JobChange {
        self.leaving = !self.stays();
        let changes = self.machine.take_changes();
        let mut record = self.machine.record().clone();
        // A death cannot be recorded when it happens, so it is counted ahead for as long as work is under way.
        record.deaths += u32::from(self.is_busy());
        if self.leaving
            && self.parking.is_some()
            && record.status == JobStatus::Running
            && !self.machine.is_asleep()
        {
            record.parked = self.parking.clone();
            record.wake_at = self.machine.next_deadline();
        }
        JobChange {
            record,
            write: std::mem::take(&mut self.write),
            keep_ownership: !self.leaving,
            tasks: changes.tasks,
            log: changes.log,
            posts: changes.posts,
            items: changes.items,
            requests: std::mem::take(&mut self.requests),
        }
    }

    pub fn launch(
        &mut self,
        id: TaskId,
        resources: &Arc<Resources>,
        registry: Addr<DagRegistryActor>,
    ) {
        let (interrupt, interrupted) = oneshot::channel();
        let (unfinished, finished) = mpsc::channel(1);
        if self.lease_has_lapsed() {
            self.hand_over(resources.clock.now());
        }
        let kind = kind_of(self.dag.graph.node(id.node));
        let machine = &self.machine;
        let task = Task {
            id,
            name: machine.name(id),
            kind: kind.name,
            dag: self.dag.clone(),
            scope: TaskScope {
                secrets: self.secrets.values.clone(),
                ..machine.task_scope(id)
            },
            round: machine.state(TaskId::of_node(id.node)).round,
            is_rerun: machine.state(id).attempts > 1,
            tokens_left: self
                .dag
                .spec()
                .token_budget
                .map(|budget| budget.saturating_sub(machine.record().usage.total())),
            secrets: self.secrets.clone(),
            resources: resources.clone(),
            registry,
            usage: Mutex::default(),
            reply_share: Mutex::default(),
            unfinished,
        };
        // A task that may no longer start reports itself interrupted, by the same road as any other.
        let may_start = machine.halt().is_none();
        self.running.insert(id, may_start.then_some(interrupt));
        tokio::spawn(task.run(kind, interrupted, finished));
    }
}

/// Repeats a job's saved events in the process's log.
pub fn log_events(record: &JobRecord, log: &[LogLine]) {
    let job = &*record.id.0;
    for line in log.iter().filter(|line| !line.is_output()) {
        let event = line.event;
        let node = line.node.as_deref();
        let detail = Some(line.text.as_str()).filter(|text| !text.is_empty());
        let subject = if node.is_some() { "node" } else { "job" };
        let name = node.is_none().then_some(record.name.as_str());
        if event.is_end() {
            if node.is_some() {
                METRICS.node_ended(event.name());
            } else {
                METRICS.job_ended(event.name());
            }
        }
        match event {
            JobEvent::Failed => error!(job, name, node, error = detail, "{subject} {event}"),
            JobEvent::WillRetry | JobEvent::RateLimited | JobEvent::HeldUp => {
                warn!(job, name, node, detail, "{subject} {event}")
            }
            _ => info!(job, name, node, detail, "{subject} {event}"),
        }
    }
}
