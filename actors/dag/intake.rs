//! How jobs come to be live here: created, claimed as a daemon, or taken up for a request or a retry.

use std::sync::Arc;

use actix::prelude::*;
use tokio::sync::oneshot;
use tracing::{error, warn};

use super::graph::Graph;
use super::live::{Caller, Live};
use super::machine::{Halt, Machine, revise};
use super::messages::{CreateJob, Placement, RetryJob};
use super::process::sweep;
use super::task::{Secrets, idempotency_key};
use super::{Dag, DagRegistryActor};
use crate::messages::{ClaimJobs, Claimed, JobWrite, Look, Reason};
use crate::model::error::{ContentError, Error, Result};
use crate::model::job::{JobId, JobRecord, JobStatus, Request, Spec, StoredJob};
use crate::model::owner::Lease;

/// Few at a time, so that daemons which look at once each get some.
const CLAIM_AT_ONCE: usize = 16;
const MAX_CLAIMED: usize = 1024;
const MAX_CONTEXT_BYTES: usize = 16 << 20;

impl DagRegistryActor {
    fn dag_of(&self, job: &StoredJob) -> Dag {
        let closures = self.defined.get(&job.spec.name).cloned().unwrap_or_default();
        Dag { graph: Arc::new(Graph::new(job.spec.clone()).0), closures }
    }

    pub(super) fn define(&mut self, dag: &Dag) {
        if !dag.closures.is_empty()
            && !self.defined.get(&dag.spec().name).is_some_and(|known| Arc::ptr_eq(known, &dag.closures))
        {
            self.defined.insert(dag.spec().name.clone(), dag.closures.clone());
        }
    }

    /// The secrets of `dag`, if this process has all that it needs.
    fn prepare(&self, dag: &Dag) -> Result<Arc<Secrets>> {
        let cannot_run = |lacks: String| Error::CannotRun { name: dag.spec().name.clone(), lacks };
        match dag.unmet_needs(&self.around.channels) {
            _ if self.draining.is_some() => Err(Error::Stopped),
            unmet if unmet.is_empty() => {
                Secrets::reveal(dag.spec()).map(Arc::new).map_err(|error| cannot_run(error.to_string()))
            }
            unmet => Err(cannot_run(unmet.join("\n  "))),
        }
    }

    fn revive(&self, job: StoredJob, dag: Dag, lease: Option<Lease>) -> Live {
        Live::new(
            Machine::new(job.record, dag.graph.clone(), job.context, job.tasks, self.around.clock.now()),
            dag,
            lease,
        )
    }

    /// Makes `job` live. With no `secrets` it runs nothing here, and leaves again at its next commit.
    fn admit(
        &mut self,
        mut job: Live,
        secrets: Option<Arc<Secrets>>,
        event: Option<&'static str>,
        ctx: &mut Context<Self>,
    ) -> &mut Live {
        let (id, now) = (job.machine.record().id.clone(), self.around.clock.now());
        event.into_iter().for_each(|event| job.machine.note(None, event, String::new(), now));
        match secrets {
            Some(secrets) => {
                job.secrets = secrets;
                job.machine.advance(now);
            }
            None => job.machine.hold(Halt::HandOver, now),
        }
        self.touch(&id, ctx);
        self.jobs.entry(id).insert_entry(job).into_mut()
    }

    pub(super) fn create(
        &mut self,
        CreateJob { dag, context, placement }: CreateJob,
        caller: Caller,
        ctx: &mut Context<Self>,
    ) {
        self.define(&dag);
        let context = dag.spec().context_with(context);
        let secrets = match (placement != Placement::Daemon).then(|| self.prepare(&dag)).transpose() {
            Ok(_) if context.to_string().len() > MAX_CONTEXT_BYTES => {
                return drop(caller.send(Err(
                    ContentError::OverLimit { what: "context", limit: MAX_CONTEXT_BYTES, unit: "bytes" }.into(),
                )));
            }
            Ok(secrets) => secrets,
            Err(error) => return drop(caller.send(Err(error))),
        };
        let now = self.around.clock.now();
        let record = JobRecord { resumable: placement != Placement::OnlyHere, ..JobRecord::new(dag.spec(), now) };
        let machine = Machine::new(record, dag.graph.clone(), context.clone(), Vec::new(), now);
        let write = JobWrite::Create(dag.graph.json(), context);
        let attended = !self.is_daemon || placement == Placement::OnlyHere;
        let event = if secrets.is_some() { "started" } else { "submitted" };
        self.admit(
            Live { write, attended, callers: vec![caller], ..Live::new(machine, dag, None) },
            secrets,
            Some(event),
            ctx,
        );
    }

    /// Applies `request` to a job that is live here, or to one that has just been `acquired` for it.
    pub(super) fn apply(
        &mut self,
        id: &JobId,
        request: &Request,
        acquired: Option<(Lease, StoredJob)>,
        ctx: &mut Context<Self>,
    ) -> Option<oneshot::Receiver<Result<JobRecord>>> {
        if let Some((lease, stored)) = acquired {
            let dag = self.dag_of(&stored);
            let job = self.revive(stored, dag, Some(lease));
            if matches!(request, Request::Stop | Request::Cancel) {
                // If the job's process died, what had left its commands' groups is still running.
                let keys = job.machine.unfinished().map(|(task, round)| idempotency_key(id, &task, round));
                ctx.wait(sweep(keys.collect()).into_actor(self));
            }
            self.admit(job, None, None, ctx);
        }
        let job = self.jobs.get_mut(id).filter(|job| !job.leaving)?;
        let (caller, answer) = oneshot::channel();
        match job.apply(request, self.around.clock.now()) {
            Err(error) => drop(caller.send(Err(error))),
            Ok(()) if matches!(request, Request::Stop | Request::Cancel) => job.halters.push(caller),
            Ok(()) => job.callers.push(caller),
        }
        self.touch(id, ctx);
        Some(answer)
    }

    pub(super) fn retry(
        &mut self,
        retry: RetryJob,
        lease: Lease,
        stored: StoredJob,
        caller: Caller,
        ctx: &mut Context<Self>,
    ) {
        let own = self.dag_of(&stored);
        let is_complete = stored.record.status == JobStatus::Done && retry.from.is_none() && retry.dag.is_none();
        // The job keeps its name, which is what its `unseen` nodes remember by.
        let renamed = |dag: Dag| Dag {
            graph: Arc::new(
                Graph::new(Spec {
                    name: stored.spec.name.clone(),
                    from_api: stored.spec.from_api,
                    ..dag.spec().clone()
                })
                .0,
            ),
            ..dag
        };
        let dag = retry.dag.map_or(own.clone(), renamed);
        let revised = revise::for_retry(stored.clone(), &dag.graph, retry.from.as_deref());
        match revised.and_then(|revised| Ok((revised, self.prepare(&dag)?))) {
            Ok((revised, secrets)) if !is_complete => {
                let write = JobWrite::Rewrite(dag.graph.json(), revised.context.clone());
                let mut job = Live {
                    write,
                    attended: !self.is_daemon,
                    callers: vec![caller],
                    ..self.revive(revised, dag, Some(lease))
                };
                job.machine.mark_all_changed();
                self.admit(job, Some(secrets), Some("retried"), ctx);
            }
            refused => {
                let job = self.admit(self.revive(stored, own, Some(lease)), None, None, ctx);
                match refused {
                    Err(error) if !is_complete => drop(caller.send(Err(error))),
                    _ => job.callers.push(caller),
                }
            }
        }
    }

    /// Fetches the requests for this process's jobs and, as a daemon, claims the jobs that are due.
    pub(super) fn look(&mut self, ctx: &mut Context<Self>) {
        self.look_again = std::mem::replace(&mut self.looking, true);
        if self.look_again {
            return;
        }
        let takes_jobs = self.is_daemon && self.draining.is_none();
        let limit = if takes_jobs { MAX_CLAIMED.saturating_sub(self.jobs.len()).min(CLAIM_AT_ONCE) } else { 0 };
        // A copy that lost its lease must be gone before the job is taken again.
        let stale = self.jobs.iter().filter(|(_, job)| job.leaving || job.lease_has_lapsed());
        let except = stale.map(|(id, _)| id).chain(&self.declined).map(ToString::to_string).collect();
        let claimed = self.around.store.claim.send(ClaimJobs { limit, except, as_owner: self.owner });
        ctx.spawn(claimed.into_actor(self).map(move |claimed, this, ctx| {
            this.looking = false;
            match claimed.unwrap_or(Err(Error::Stopped)) {
                Ok(claimed) => {
                    this.more_to_claim = takes_jobs && claimed.jobs.len() == limit;
                    this.take_in(claimed, ctx);
                }
                Err(error) => {
                    if !std::mem::replace(&mut this.in_trouble, true) {
                        error!(%error, "jobs cannot be loaded");
                    }
                    (this.contested, this.more_to_claim) = (true, false);
                }
            }
            this.tell_scheduler();
            this.tell_drained();
            if this.look_again || (this.more_to_claim && limit > 0) {
                this.look(ctx);
            }
        }));
    }

    fn take_in(&mut self, Claimed { lease, jobs, requests, next_wake, contested }: Claimed, ctx: &mut Context<Self>) {
        (self.next_wake, self.contested) = (next_wake.filter(|_| self.is_daemon), contested && self.is_daemon);
        self.look_again |= self.owner.replace(lease.owner).is_some_and(|before| before != lease.owner);
        for stored in jobs {
            let (dag, id) = (self.dag_of(&stored), stored.record.id.clone());
            let secrets = self.prepare(&dag).inspect_err(|error| {
                warn!(job = &*id.0, %error, "job is waiting for a process that can run it");
                self.declined.insert(id.clone());
            });
            let event = if stored.tasks.iter().any(|(_, state)| state.attempts > 0) { "resumed" } else { "started" };
            let event = secrets.is_ok().then_some(event);
            self.admit(self.revive(stored, dag, Some(lease.clone())), secrets.ok(), event, ctx);
        }
        let now = self.around.clock.now();
        for (id, number, request) in requests {
            if let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.leaving && !job.requests.contains(&number)) {
                // One that no longer applies has been overtaken, and its asker sees that in the store.
                let _ = job.apply(&request, now);
                job.requests.push(number);
                self.touch(&id, ctx);
            }
        }
    }
}

impl Handler<Look> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, Look { as_daemon, reason }: Look, ctx: &mut Context<Self>) {
        self.is_daemon |= as_daemon;
        if reason == Reason::Poll {
            self.declined.clear();
        }
        let now = self.around.clock.now();
        while let Some((_, id)) =
            self.deadlines.first().is_some_and(|(at, _)| *at <= now).then(|| self.deadlines.pop_first()).flatten()
        {
            self.jobs.get_mut(&id).filter(|job| !job.leaving).into_iter().for_each(|job| job.machine.advance(now));
            self.touch(&id, ctx);
        }
        let lapsed = self.jobs.iter_mut().filter(|(_, job)| job.lease_has_lapsed() && !job.leaving).map(|(id, job)| {
            job.let_go(now);
            job.interrupt(|_| true);
            id.clone()
        });
        lapsed.collect::<Vec<_>>().iter().for_each(|id| self.touch(id, ctx));
        self.told = None;
        if self.is_daemon || !self.jobs.is_empty() {
            self.look(ctx);
        }
    }
}
