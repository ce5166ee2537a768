//! The registry's public messages. A job that is not live here is looked for in the store.

use std::time::Duration;

use actix::prelude::*;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::DagRegistryActor;
use super::live::Asker;
use super::loading::{Purpose, hand_in};
use super::messages::{Ask, CreateJob, Define, FindJob, GetStatus, ListJobs, RetryJob};
use super::resources::Store;
use crate::messages::{AcquireJob, LoadJob, Watched, Watcher};
use crate::model::error::{Error, Result};
use crate::model::job::{Job, JobId, JobRecord, JobStatus, Request};

/// How long an asker waits for the job's owner to apply its request.
const OWNER_PATIENCE: Duration = Duration::from_secs(20);

impl Handler<CreateJob> for DagRegistryActor {
    type Result = ResponseFuture<Result<JobId>>;

    fn handle(&mut self, message: CreateJob, ctx: &mut Context<Self>) -> Self::Result {
        let (caller, created) = oneshot::channel();
        self.create(message, caller, ctx);
        Box::pin(async move { Ok(created.await.map_err(|_| Error::Stopped)??.id) })
    }
}

impl Handler<Define> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, Define(dag): Define, ctx: &mut Context<Self>) {
        self.define(&dag);
        self.claims.forget_lacks();
        if self.is_daemon {
            self.check_store(ctx);
        }
    }
}

impl DagRegistryActor {
    fn find(&self, id: JobId) -> ResponseFuture<Result<Job>> {
        // A job's end is told only once it is on disk.
        if let Some(job) = self.jobs.get(&id)
            && job.machine.record().status.is_active()
            && !job.machine.is_shedding()
        {
            return Box::pin(std::future::ready(Ok(job.machine.view().masked())));
        }
        let stored = self.resources.store.load.send(LoadJob(id));
        Box::pin(async move { Ok(stored.await??.into()) })
    }
}

impl Handler<FindJob> for DagRegistryActor {
    type Result = ResponseFuture<Result<Job>>;

    fn handle(&mut self, FindJob(id): FindJob, _: &mut Context<Self>) -> Self::Result {
        self.find(id)
    }
}

impl Handler<GetStatus> for DagRegistryActor {
    type Result = ResponseFuture<Result<Job>>;

    fn handle(&mut self, GetStatus(id): GetStatus, _: &mut Context<Self>) -> Self::Result {
        let found = self.find(id.clone());
        Box::pin(async move {
            let job = found.await?;
            if job.record.in_registry {
                Ok(job)
            } else {
                Err(Error::JobNotFound(id))
            }
        })
    }
}

impl Handler<ListJobs> for DagRegistryActor {
    type Result = ResponseFuture<Result<Vec<JobRecord>>>;

    fn handle(&mut self, message: ListJobs, _: &mut Context<Self>) -> Self::Result {
        let listed = self.resources.store.list.send(message);
        Box::pin(async move { listed.await? })
    }
}

impl Handler<Ask> for DagRegistryActor {
    type Result = ResponseFuture<Result<JobRecord>>;

    fn handle(&mut self, Ask { id, request }: Ask, ctx: &mut Context<Self>) -> Self::Result {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.leaving) else {
            return Box::pin(ask_through_the_store(
                id,
                request,
                self.resources.store.clone(),
                ctx.address(),
            ));
        };
        let (caller, answer) = oneshot::channel();
        job.ask(request, Asker::Here(caller), self.resources.clock.now());
        self.touch(&id, ctx);
        Box::pin(async move { answer.await.map_err(|_| Error::Stopped)? })
    }
}

/// Takes the job and applies `request` if nobody owns it. Otherwise leaves the request for its owner, and watches.
async fn ask_through_the_store(
    id: JobId,
    request: Request,
    store: Store,
    registry: Addr<DagRegistryActor>,
) -> Result<JobRecord> {
    let started = Instant::now();
    let mut watcher = Watcher::new(store.watch.clone(), Watched::Job(id.clone()));
    let mut is_left_for_owner = false;
    loop {
        let job = store.load.send(LoadJob(id.clone())).await??;
        if is_left_for_owner && request.is_met_by(&job) {
            return Ok(job.record);
        }
        request.check(&Job::unmasked(job))?;
        if started.elapsed() > OWNER_PATIENCE {
            return Err(Error::OwnerSilent(id));
        }
        let acquire = AcquireJob {
            id: id.clone(),
            request: Some(request.clone()),
        };
        let Some(taken) = store.acquire.send(acquire).await?? else {
            is_left_for_owner = true;
            watcher
                .changed_within(OWNER_PATIENCE.saturating_sub(started.elapsed()))
                .await?;
            continue;
        };
        let purpose_for = |caller| Purpose::Request {
            request: request.clone(),
            caller,
        };
        let outcome = hand_in(&registry, taken, purpose_for).await;
        if outcome.is_err() && is_left_for_owner {
            // The owner may have done as asked, and let go, since the job was loaded. Then a refusal is no failure.
            let job = store.load.send(LoadJob(id)).await??;
            if request.is_met_by(&job) {
                return Ok(job.record);
            }
        }
        return outcome;
    }
}

impl Handler<RetryJob> for DagRegistryActor {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, retry: RetryJob, ctx: &mut Context<Self>) -> Self::Result {
        if let Some(dag) = &retry.dag {
            self.define(dag);
        }
        let registry = ctx.address();
        let acquired = self.resources.store.acquire.send(AcquireJob {
            id: retry.id.clone(),
            request: None,
        });
        Box::pin(async move {
            match acquired.await?? {
                Some(taken) => hand_in(&registry, taken, |caller| Purpose::Retry { retry, caller })
                    .await
                    .map(drop),
                // It is going on already, which is all that a plain retry asks for.
                None if retry.from.is_none() && retry.dag.is_none() => Ok(()),
                None => Err(Error::WrongJobStatus {
                    id: retry.id,
                    status: JobStatus::Running,
                    action: "changed before it is stopped",
                }),
            }
        })
    }
}
