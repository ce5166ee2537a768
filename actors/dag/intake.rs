//! How jobs come to be live here: created, or taken up for a request or a retry.

use std::sync::Arc;

use actix::prelude::*;

use super::definition::Dag;
use super::live::{Asker, Caller, LiveJob};
use super::machine::{Halt, Machine, revise};
use super::messages::{CreateJob, Placement, RetryJob};
use super::process::sweep;
use super::secrets::Secrets;
use super::task::idempotency_key;
use super::{DagRegistryActor, nodes};
use crate::messages::{JobDefinition, JobWrite};
use crate::model::error::{Error, Result};
use crate::model::job::{JobEvent, JobRecord, JobStatus, Parked, Request, Spec, StoredJob};
use crate::model::json::Json;
use crate::model::owner::Lease;

/// What a job does in this process. `event` is what its log says about that.
pub(super) enum Disposition {
    Run {
        secrets: Arc<Secrets>,
        event: Option<JobEvent>,
    },
    /// It runs nothing, and goes back to the store at its next commit.
    Release { event: Option<JobEvent> },
    /// Likewise, and it then waits for this.
    Park(Parked),
}

impl DagRegistryActor {
    pub(super) fn dag_of(&self, job: &StoredJob) -> Dag {
        let closures = self
            .defined
            .get(&job.spec.name)
            .cloned()
            .unwrap_or_default();
        Dag {
            graph: Arc::new(nodes::graph_of(job.spec.clone())),
            closures,
        }
    }

    pub(super) fn define(&mut self, dag: &Dag) {
        if !dag.closures.is_empty()
            && !self
                .defined
                .get(&dag.spec().name)
                .is_some_and(|known| Arc::ptr_eq(known, &dag.closures))
        {
            self.defined
                .insert(dag.spec().name.clone(), dag.closures.clone());
        }
    }

    /// The secrets of `dag`, if this process has all that it needs.
    pub(super) fn prepare(&self, dag: &Dag, context: &Json) -> Result<Arc<Secrets>> {
        if self.draining.is_some() {
            return Err(Error::Stopped);
        }
        let cannot_run = |lacks: String| Error::CannotRun {
            name: dag.spec().name.clone(),
            lacks,
        };
        let unmet = dag.unmet_needs(&self.resources.channels);
        if !unmet.is_empty() {
            return Err(cannot_run(unmet.join("\n  ")));
        }
        let secrets =
            Secrets::reveal(dag.spec(), context).map_err(|error| cannot_run(error.to_string()))?;
        Ok(Arc::new(secrets))
    }

    pub(super) fn revive(&self, job: StoredJob, dag: Dag, lease: Option<Lease>) -> LiveJob {
        LiveJob::new(
            Machine::new(
                job.record,
                dag.graph.clone(),
                job.context,
                job.tasks,
                self.resources.clock.now(),
            ),
            dag,
            lease,
        )
    }

    /// Makes `job` live.
    pub(super) fn admit(
        &mut self,
        mut job: LiveJob,
        disposition: Disposition,
        ctx: &mut Context<Self>,
    ) -> &mut LiveJob {
        let id = job.machine.record().id.clone();
        let now = self.resources.clock.now();
        if let Disposition::Run {
            event: Some(event), ..
        }
        | Disposition::Release { event: Some(event) } = disposition
        {
            job.machine.note(None, event, String::new(), now);
        }
        match disposition {
            Disposition::Run { secrets, .. } => {
                job.secrets = secrets;
                job.machine.advance(now);
            }
            Disposition::Release { .. } => job.machine.hold(Halt::HandOver, now),
            Disposition::Park(reason) => job.park(reason, now),
        }
        self.touch(&id, ctx);
        self.jobs.entry(id).insert_entry(job).into_mut()
    }

    pub(super) fn create(&mut self, message: CreateJob, caller: Caller, ctx: &mut Context<Self>) {
        self.define(&message.dag);
        match self.new_job(message) {
            Ok((job, disposition)) => self
                .admit(job, disposition, ctx)
                .told_at_commit
                .push(caller),
            Err(error) => drop(caller.send(Err(error))),
        }
    }

    fn new_job(
        &self,
        CreateJob {
            dag,
            context,
            placement,
            id,
        }: CreateJob,
    ) -> Result<(LiveJob, Disposition)> {
        let context = dag.spec().job_context(context)?;
        let secrets = (placement != Placement::Daemon)
            .then(|| self.prepare(&dag, &context))
            .transpose()?;
        let disposition = match secrets {
            Some(secrets) if placement == Placement::OnlyHere || !self.isolation.suspects(&dag) => {
                Disposition::Run {
                    secrets,
                    event: Some(JobEvent::Started),
                }
            }
            _ => Disposition::Release {
                event: Some(JobEvent::Submitted),
            },
        };
        let now = self.resources.clock.now();
        let mut record = JobRecord::new(dag.spec(), now);
        record.resumable = placement != Placement::OnlyHere;
        if let Some(id) = id {
            record.id = id;
        }
        let write = JobWrite::Create(JobDefinition {
            spec: dag.graph.json(),
            context: context.clone(),
        });
        let machine = Machine::new(record, dag.graph.clone(), context, Vec::new(), now);
        let mut job = LiveJob::new(machine, dag, None);
        job.write = write;
        job.is_pinned = !self.is_daemon || placement == Placement::OnlyHere;
        Ok((job, disposition))
    }

    /// Applies `request` to a job that has been taken from the store for it.
    pub(super) fn apply_to_stored(
        &mut self,
        request: Request,
        lease: Lease,
        stored: StoredJob,
        caller: Caller,
        ctx: &mut Context<Self>,
    ) {
        let dag = self.dag_of(&stored);
        let job = self.revive(stored, dag, Some(lease));
        if matches!(request, Request::Stop | Request::Cancel) {
            // If the job's process died, what had left its commands' groups is still running.
            let id = &job.machine.record().id;
            let keys = job
                .machine
                .unfinished()
                .map(|(task, round)| idempotency_key(id, &task, round));
            ctx.wait(sweep(keys.collect()).into_actor(self));
        }
        let now = self.resources.clock.now();
        self.admit(job, Disposition::Release { event: None }, ctx)
            .ask(request, Asker::Here(caller), now);
    }

    pub(super) fn retry(
        &mut self,
        retry: RetryJob,
        lease: Lease,
        stored: StoredJob,
        caller: Caller,
        ctx: &mut Context<Self>,
    ) {
        let is_plain = retry.from.is_none() && retry.dag.is_none();
        let has_nothing_to_do =
            is_plain && stored.record.status == JobStatus::Done && !stored.has_failed_hook();
        if has_nothing_to_do {
            self.give_back(stored, lease, ctx)
                .told_at_commit
                .push(caller);
            return;
        }
        match self.retried_job(retry, lease.clone(), stored.clone()) {
            Ok((job, disposition)) => self
                .admit(job, disposition, ctx)
                .told_at_commit
                .push(caller),
            Err(error) => {
                self.give_back(stored, lease, ctx);
                let _ = caller.send(Err(error));
            }
        }
    }

    fn retried_job(
        &self,
        retry: RetryJob,
        lease: Lease,
        stored: StoredJob,
    ) -> Result<(LiveJob, Disposition)> {
        let dag = match retry.dag {
            None => self.dag_of(&stored),
            Some(mended) => {
                // The job keeps its name, which is what its `unseen` nodes remember by.
                let spec = Spec {
                    name: stored.spec.name.clone(),
                    from_api: stored.spec.from_api,
                    ..mended.spec().clone()
                };
                Dag {
                    graph: Arc::new(nodes::graph_of(spec)),
                    ..mended
                }
            }
        };
        let revised = revise::for_retry(stored, &dag.graph, retry.from.as_deref())?;
        let secrets = self.prepare(&dag, &revised.context)?;
        let disposition = if self.isolation.suspects(&dag) {
            Disposition::Release {
                event: Some(JobEvent::Retried),
            }
        } else {
            Disposition::Run {
                secrets,
                event: Some(JobEvent::Retried),
            }
        };
        let write = JobWrite::Rewrite(JobDefinition {
            spec: dag.graph.json(),
            context: revised.context.clone(),
        });
        let mut job = self.revive(revised, dag, Some(lease));
        job.write = write;
        job.is_pinned = !self.is_daemon;
        job.machine.mark_all_changed();
        Ok((job, disposition))
    }

    /// Returns a job that this process has taken to the store, without running anything of it.
    pub(super) fn give_back(
        &mut self,
        stored: StoredJob,
        lease: Lease,
        ctx: &mut Context<Self>,
    ) -> &mut LiveJob {
        let dag = self.dag_of(&stored);
        self.admit(
            self.revive(stored, dag, Some(lease)),
            Disposition::Release { event: None },
            ctx,
        )
    }
}
