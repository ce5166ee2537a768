//! The registry's heartbeat: fill free slots, commit all that has changed, and only then act on it.

use std::sync::Arc;

use actix::prelude::*;
use tracing::warn;

use super::DagRegistryActor;
use super::attempt::TaskId;
use super::budget::Share;
use super::live::{Caller, LiveJob, log_events};
use super::slots::Taker;
use super::task::{TaskEvent, TaskReport, TaskUpdate};
use crate::messages::JobChange;
use crate::model::error::Error;
use crate::model::job::JobId;
use crate::model::owner::Lease;

/// Keeps a huge `for_each` from holding the write lock for long.
const MAX_STARTS_PER_COMMIT: usize = 1024;

/// What waits for one job's change to be on disk.
pub(super) struct Effects {
    pub job: JobId,
    starting: Vec<TaskId>,
    callers: Vec<Caller>,
    pub shares: Vec<Share>,
}

/// The changes of one commit, and in the same order what waits for each.
#[derive(Default)]
pub(super) struct Batch {
    pub changes: Vec<JobChange>,
    pub effects: Vec<Effects>,
}

impl Batch {
    pub fn push(&mut self, change: JobChange, effects: Effects) {
        self.changes.push(change);
        self.effects.push(effects);
    }
}

impl DagRegistryActor {
    /// Notes that the job `id` has changed.
    pub(super) fn touch(&mut self, id: &JobId, ctx: &mut Context<Self>) {
        self.dirty.insert(id.clone());
        self.cycle_soon(ctx);
    }

    /// One commit is under way at a time; what changes meanwhile goes in the next.
    fn cycle_soon(&mut self, ctx: &mut Context<Self>) {
        if self.committing {
            return;
        }
        self.committing = true;
        ctx.spawn(fut::ready(()).map(|(), this: &mut Self, ctx| this.cycle(ctx)));
    }

    pub(super) fn cycle(&mut self, ctx: &mut Context<Self>) {
        let changed = std::mem::take(&mut self.dirty);
        let registry = ctx.address();
        for id in changed {
            self.line_up(id, &registry);
        }
        self.fill_slots();

        let mut batch = Batch::default();
        for id in std::mem::take(&mut self.dirty) {
            self.add_change(&id, &mut batch);
        }
        self.tell_scheduler();
        if batch.changes.is_empty() {
            self.committing = false;
            self.tell_drained();
            return;
        }
        self.commit(batch, ctx);
    }

    /// Puts a changed job in line for the slots that it needs, and among the jobs of the next commit.
    fn line_up(&mut self, id: JobId, registry: &Addr<Self>) {
        self.park_if_memory_is_short(&id);
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.is_set_apart) else {
            return;
        };
        job.update_planner(registry, self.resources.clock.now());
        for (index, group) in job.dag.graph.groups.iter().enumerate() {
            if job.machine.has_ready(index) && !job.in_line[index] {
                job.in_line[index] = true;
                self.slots.join(&id, index, group);
            }
        }
        self.dirty.insert(id);
    }

    /// Notes that slots have come free, or are wanted, though no live job has changed.
    pub(super) fn fill_slots_soon(&mut self, ctx: &mut Context<Self>) {
        self.more_to_start = true;
        self.cycle_soon(ctx);
    }

    fn fill_slots(&mut self) {
        let Self {
            jobs,
            dirty,
            slots,
            resources,
            isolation,
            ..
        } = self;
        let now = resources.clock.now();
        let mut offer = |category: &Arc<str>, id: &JobId, taker| match taker {
            Taker::Process => isolation
                .borrower(id)
                .is_some_and(|process| process.lend(category)),
            Taker::Group(group) => {
                let has_started = jobs
                    .get_mut(id)
                    .is_some_and(|job| job.start_next(group, now));
                if has_started {
                    dirty.insert(id.clone());
                }
                has_started
            }
        };
        self.more_to_start = slots.fill(
            &resources.channels.settings,
            MAX_STARTS_PER_COMMIT,
            &mut offer,
        );
    }

    /// Moves what the job `id` has to save into `batch`.
    pub(super) fn add_change(&mut self, id: &JobId, batch: &mut Batch) {
        self.park_if_crowded_out(id);
        let Some(job) = self.jobs.get_mut(id) else {
            return;
        };
        let mut change = job.take_change();
        if job.ended_before.is_none()
            && let Some(failure) = job.machine.failure_to_report()
        {
            let now = self.resources.clock.now();
            change.posts.extend(self.alerts.job_failed(
                &self.resources.channels,
                &change.record,
                failure.node,
                failure.cause,
                now,
            ));
        }
        if let Some(old) = job.deadline.take() {
            self.deadlines.remove(&(old, id.clone()));
        }
        if !job.leaving {
            job.deadline = job.machine.next_deadline();
        }
        if let Some(at) = job.deadline {
            self.deadlines.insert((at, id.clone()));
        }
        let effects = Effects {
            job: id.clone(),
            starting: std::mem::take(&mut job.starting),
            callers: std::mem::take(&mut job.told_at_commit),
            shares: std::mem::take(&mut job.shares),
        };
        batch.push(change, effects);
    }

    /// Does what had to wait for `change` to be on disk. `is_lost` says that another process has the job.
    pub(super) fn act_on(
        &mut self,
        change: &JobChange,
        effects: Effects,
        lease: &Lease,
        is_lost: bool,
        ctx: &mut Context<Self>,
    ) {
        let id = &change.record.id;
        if is_lost {
            warn!(job = &*id.0, "job was taken over by another process");
            self.forget(effects, || Error::JobTakenOver(id.clone()), ctx);
            self.claims.want_check();
            return;
        }
        let Some(job) = self.jobs.get_mut(id) else {
            return;
        };
        job.lease.get_or_insert_with(|| lease.clone());
        log_events(&change.record, &change.log);
        for task in effects.starting {
            job.launch(task, &self.resources, ctx.address());
        }
        let mut callers = effects.callers;
        if !change.keep_ownership
            && let Some(mut job) = self.remove(id)
        {
            callers.append(&mut job.told_on_leaving);
            if change.record.status.is_active() || job.machine.is_shedding() {
                self.watch_store_if_awaited(id, ctx);
            } else {
                self.waiters.tell(id, || Ok(job.machine.view().masked()));
            }
            self.claims.note_release(&change.record);
        }
        for caller in callers {
            let _ = caller.send(Ok(change.record.clone()));
        }
    }

    /// Starts the next cycle, and the next check, if they are needed.
    pub(super) fn end_cycle(&mut self, ctx: &mut Context<Self>) {
        self.committing = false;
        if !self.dirty.is_empty() || self.more_to_start {
            self.cycle_soon(ctx);
        }
        self.check_store_if_worthwhile(ctx);
        self.tell_drained();
    }

    fn remove(&mut self, id: &JobId) -> Option<LiveJob> {
        let job = self.jobs.remove(id)?;
        self.bytes_held -= job.counted_bytes;
        if job.in_line.contains(&true) {
            self.slots.leave_lines(id, &job.dag.graph.groups);
        }
        Some(job)
    }

    /// Drops a job without saving it, which interrupts its tasks and frees their slots.
    pub(super) fn forget(
        &mut self,
        effects: Effects,
        error: impl Fn() -> Error,
        ctx: &mut Context<Self>,
    ) {
        let id = &effects.job;
        let Some(LiveJob {
            dag,
            starting,
            running,
            told_at_commit,
            told_on_leaving,
            ..
        }) = self.remove(id)
        else {
            return;
        };
        for task in effects
            .starting
            .iter()
            .chain(&starting)
            .chain(running.keys())
        {
            self.slots.release(&dag.graph.group_of(task.node).category);
        }
        self.more_to_start = true;
        for caller in effects
            .callers
            .into_iter()
            .chain(told_at_commit)
            .chain(told_on_leaving)
        {
            let _ = caller.send(Err(error()));
        }
        self.watch_store_if_awaited(id, ctx);
    }
}

impl Handler<TaskReport> for DagRegistryActor {
    type Result = ();

    fn handle(
        &mut self,
        TaskReport {
            job: scope,
            task,
            update,
        }: TaskReport,
        ctx: &mut Context<Self>,
    ) {
        // The job may have been lost and taken up again since the task began.
        let is_current =
            |job: &&mut LiveJob| Arc::ptr_eq(&job.machine.scope, &scope) && !job.leaving;
        let Some(job) = self.jobs.get_mut(&scope.id).filter(is_current) else {
            return;
        };
        let now = self.resources.clock.now();
        match update {
            TaskUpdate::Output(lines) => {
                for TaskEvent { event, text } in lines {
                    job.machine.note(Some(task), event, text, now);
                }
            }
            TaskUpdate::Ended {
                ending,
                usage,
                shares,
            } => {
                job.running.remove(&task);
                job.shares.extend(shares);
                self.slots
                    .release(&job.dag.graph.group_of(task.node).category);
                job.machine.finish(task, ending, usage, now);
            }
            TaskUpdate::Planned(plan) => {
                job.planner = None;
                job.machine.take_plan(task.node, plan, now);
            }
        }
        self.touch(&scope.id, ctx);
    }
}
