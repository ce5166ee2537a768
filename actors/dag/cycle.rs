//! The registry's heartbeat: fill free slots, commit all that has changed, and only then act on it.

use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use tracing::{error, info, warn};

use super::DagRegistryActor;
use super::live::{Caller, Live, tell};
use super::machine::TaskId;
use super::task::{News, Report};
use crate::messages::{Commit, JobChange, JobWrite};
use crate::model::error::{Error, Result};
use crate::model::job::{JobId, JobStatus};
use crate::model::owner::Lease;

/// Keeps a huge `for_each` from holding the write lock for long.
const MAX_STARTS_PER_COMMIT: usize = 1024;
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// What waits for one job's change to be on disk.
struct Effects {
    starting: Vec<TaskId>,
    callers: Vec<Caller>,
}

impl DagRegistryActor {
    /// Notes that the job `id` has changed.
    pub(super) fn touch(&mut self, id: &JobId, ctx: &mut Context<Self>) {
        self.dirty.insert(id.clone());
        self.cycle_soon(ctx);
    }

    /// One commit is under way at a time; what changes meanwhile goes in the next.
    fn cycle_soon(&mut self, ctx: &mut Context<Self>) {
        if !std::mem::replace(&mut self.committing, true) {
            ctx.spawn(fut::ready(()).map(|(), this: &mut Self, ctx| this.cycle(ctx)));
        }
    }

    fn cycle(&mut self, ctx: &mut Context<Self>) {
        let Self { jobs, dirty, slots, around, .. } = self;
        let now = around.clock.now();
        for (id, live) in dirty
            .iter()
            .filter_map(|id| Some((id, jobs.get(id)?)))
            .map(|(id, live)| (id, live.dag.clone()))
            .collect::<Vec<_>>()
        {
            let Some(job) = jobs.get_mut(id) else { continue };
            for (index, group) in
                live.graph.groups.iter().enumerate().filter(|(index, _)| job.machine.has_ready(*index))
            {
                if !std::mem::replace(&mut job.in_line[index], true) {
                    slots.join(id, index, group);
                }
            }
        }
        self.more_to_start = slots.fill(&around.channels.settings, MAX_STARTS_PER_COMMIT, |id, group| {
            let Some(job) = jobs.get_mut(id).filter(|job| group < job.in_line.len() && !job.leaving) else {
                return false;
            };
            let task = job.machine.start(group, now);
            job.starting.extend(task);
            dirty.extend(task.map(|_| id.clone()));
            job.in_line[group] = task.is_some();
            task.is_some()
        });

        let (changes, effects): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.dirty).iter().filter_map(|id| self.take_change(id)).unzip();
        self.tell_scheduler();
        if changes.is_empty() {
            self.committing = false;
            return self.tell_drained();
        }
        self.commit(Arc::new(changes), effects, ctx);
    }

    fn take_change(&mut self, id: &JobId) -> Option<(JobChange, Effects)> {
        let job = self.jobs.get_mut(id)?;
        let mut change = job.take_change();
        if let Some((node, cause)) =
            (change.record.status == JobStatus::Failed && !job.alerted).then(|| job.machine.first_failure()).flatten()
        {
            change.posts.extend(self.alerts.job_failed(
                &self.around.channels,
                &change.record,
                node,
                cause,
                self.around.clock.now(),
            ));
        }
        let deadline = job.machine.next_deadline().filter(|_| !job.leaving);
        std::mem::replace(&mut job.deadline, deadline).map(|old| self.deadlines.remove(&(old, id.clone())));
        self.deadlines.extend(deadline.map(|at| (at, id.clone())));
        Some((
            change,
            Effects { starting: std::mem::take(&mut job.starting), callers: std::mem::take(&mut job.callers) },
        ))
    }

    fn commit(&mut self, changes: Arc<Vec<JobChange>>, effects: Vec<Effects>, ctx: &mut Context<Self>) {
        let answer = self.around.store.commit.send(Commit(changes.clone()));
        ctx.spawn(answer.into_actor(self).map(|answer, this, ctx| match answer.unwrap_or(Err(Error::Stopped)) {
            Ok((lease, lost)) => this.act(&changes, effects, &lease, &lost, ctx),
            Err(error) => this.keep_trying(changes, effects, &error, ctx),
        }));
    }

    /// Results are kept until they can be saved. A new job is refused instead, so that its caller knows.
    fn keep_trying(
        &mut self,
        changes: Arc<Vec<JobChange>>,
        effects: Vec<Effects>,
        error: &Error,
        ctx: &mut Context<Self>,
    ) {
        if !std::mem::replace(&mut self.in_trouble, true) {
            error!(%error, "job update failed; no node starts until it works");
        }
        let is_new = |change: &JobChange| matches!(change.write, JobWrite::Create(..));
        let mut kept = (Vec::new(), Vec::new());
        let changes = match Arc::try_unwrap(changes) {
            Ok(changes) => changes,
            // The queue has answered, and is about to drop its share.
            Err(shared) => {
                let error = error.duplicate();
                ctx.run_later(Duration::from_millis(1), move |this, ctx| {
                    this.keep_trying(shared, effects, &error, ctx)
                });
                return;
            }
        };
        for (change, effects) in changes.into_iter().zip(effects) {
            if is_new(&change) || matches!(error, Error::Stopped) {
                self.forget(&change.record.id, effects, || error.duplicate());
            } else {
                kept.extend([(change, effects)]);
            }
        }
        ctx.run_later(RETRY_AFTER, |this, ctx| {
            let unsaved = this
                .dirty
                .iter()
                .filter_map(|id| this.jobs.get(id))
                .filter(|job| matches!(job.write, JobWrite::Create(..)));
            // Jobs created meanwhile join the next try, so that their callers get an answer too.
            for id in unsaved.map(|job| job.machine.record().id.clone()).collect::<Vec<_>>() {
                kept.extend(this.take_change(&id));
            }
            if kept.0.is_empty() { this.cycle(ctx) } else { this.commit(Arc::new(kept.0), kept.1, ctx) }
        });
    }

    fn act(
        &mut self,
        changes: &[JobChange],
        effects: Vec<Effects>,
        lease: &Lease,
        lost: &[JobId],
        ctx: &mut Context<Self>,
    ) {
        if std::mem::take(&mut self.in_trouble) {
            info!("jobs can be saved again");
        }
        for (change, effects) in changes.iter().zip(effects) {
            let id = &change.record.id;
            if lost.contains(id) {
                warn!(job = &*id.0, "job was taken over by another process");
                self.forget(id, effects, || Error::JobTakenOver(id.clone()));
                self.look_again = true;
                continue;
            }
            let Some(job) = self.jobs.get_mut(id) else { continue };
            job.lease.get_or_insert_with(|| lease.clone());
            tell(&change.record, &change.log);
            effects.starting.into_iter().for_each(|task| job.launch(task, &self.around, ctx.address()));
            let mut callers = effects.callers;
            if let Some(job) = (!change.keep_ownership).then(|| self.jobs.remove(id)).flatten() {
                callers.extend(job.halters);
                // A job that only moves on is not what its waiters wait for; they look in the store.
                if !change.record.status.is_active() {
                    job.waiters.into_iter().for_each(|waiter| drop(waiter.send(job.machine.view())));
                }
                self.look_again |= change.record.wake_at.is_some() || self.more_to_claim;
            }
            callers.into_iter().for_each(|caller| drop(caller.send(Ok(change.record.clone()))));
        }
        self.committing = false;
        if !self.dirty.is_empty() || self.more_to_start {
            self.cycle_soon(ctx);
        }
        if self.look_again && self.is_daemon {
            self.look(ctx);
        }
        self.tell_drained();
    }

    /// Drops a job without saving it, which interrupts its tasks and frees their slots.
    fn forget(&mut self, id: &JobId, effects: Effects, error: impl Fn() -> Error) {
        let Some(Live { dag, starting, running, callers, halters, .. }) = self.jobs.remove(id) else { return };
        for task in effects.starting.iter().chain(&starting).chain(running.keys()) {
            self.slots.release(&dag.graph.groups[dag.graph.nodes[task.node].group]);
        }
        self.more_to_start = true;
        effects
            .callers
            .into_iter()
            .chain(callers)
            .chain(halters)
            .for_each(|caller| drop(caller.send(Result::Err(error()))));
    }
}

impl Handler<Report> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, Report { job: scope, task, news }: Report, ctx: &mut Context<Self>) {
        // The job may have been lost and taken up again since the task began.
        let Some(job) = self.jobs.get_mut(&scope.id).filter(|job| Arc::ptr_eq(&job.machine.scope, &scope)) else {
            return;
        };
        let now = self.around.clock.now();
        match news {
            News::Output(lines) => {
                lines.into_iter().for_each(|(event, text)| job.machine.note(Some(task), event, text, now))
            }
            News::Ended(ending, usage) => {
                job.running.remove(&task);
                self.slots.release(&job.dag.graph.groups[job.dag.graph.nodes[task.node].group]);
                job.machine.finish(task, ending, usage, now);
            }
        }
        self.touch(&scope.id, ctx);
    }
}
