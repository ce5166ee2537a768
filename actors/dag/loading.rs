//! Reading a job that this process has taken. That happens outside the transaction that took it, because posts would
//! wait while the writer read a large job.

use std::time::Duration;

use actix::prelude::*;
use tokio::sync::oneshot;

use super::DagRegistryActor;
use super::live::Caller;
use super::messages::RetryJob;
use crate::messages::{LoadJob, TakenJob};
use crate::model::error::{Error, Result};
use crate::model::job::{JobRecord, Request, StoredJob};

const LOAD_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// Why a job was taken.
pub(super) enum Purpose {
    Run,
    /// Its caller has been told of an error, so the job only has to go back to the store.
    Release,
    Request {
        request: Request,
        caller: Caller,
    },
    Retry {
        retry: RetryJob,
        caller: Caller,
    },
    /// `caller` gets the job's record when it leaves this process.
    RunIsolated {
        caller: Caller,
    },
}

impl Purpose {
    /// Tells the caller, if there is one, that the job could not be read. Returns what is left to do.
    fn after_failure(self, error: Error) -> Self {
        match self {
            Self::Run | Self::Release => self,
            Self::Request { caller, .. }
            | Self::Retry { caller, .. }
            | Self::RunIsolated { caller } => {
                let _ = caller.send(Err(error));
                Self::Release
            }
        }
    }
}

/// To the registry itself: this process has taken a job from the store.
#[derive(Message)]
#[rtype("()")]
struct Load {
    job: TakenJob,
    purpose: Purpose,
}

/// Hands the registry a job that has been taken from the store, and waits for what comes of its purpose.
pub(super) async fn hand_in(
    registry: &Addr<DagRegistryActor>,
    job: TakenJob,
    purpose_for: impl FnOnce(Caller) -> Purpose,
) -> Result<JobRecord> {
    let (caller, outcome) = oneshot::channel();
    let purpose = purpose_for(caller);
    registry.do_send(Load { job, purpose });
    outcome.await.map_err(|_| Error::Stopped)?
}

impl Handler<Load> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, Load { job, purpose }: Load, ctx: &mut Context<Self>) {
        self.load(job, purpose, ctx);
    }
}

impl DagRegistryActor {
    pub(super) fn load(&mut self, job: TakenJob, purpose: Purpose, ctx: &mut Context<Self>) {
        self.bytes_held += job.record.bytes;
        self.claims.loading.insert(job.record.id.clone());
        self.read_until_loaded(job, purpose, ctx);
    }

    fn read_until_loaded(&mut self, job: TakenJob, purpose: Purpose, ctx: &mut Context<Self>) {
        let answer = self
            .resources
            .store
            .load
            .send(LoadJob(job.record.id.clone()));
        ctx.spawn(answer.into_actor(self).map(|answer, this, ctx| {
            let answer = answer.unwrap_or(Err(Error::Stopped));
            if let Err(error @ Error::Store(_)) = answer {
                let purpose = purpose.after_failure(error);
                ctx.run_later(LOAD_AGAIN_AFTER, |this, ctx| {
                    this.read_until_loaded(job, purpose, ctx)
                });
                return;
            }
            this.bytes_held -= job.record.bytes;
            this.claims.loading.remove(&job.record.id);
            match answer {
                Ok(stored) => this.carry_out(purpose, job, stored, ctx),
                Err(error) => drop(purpose.after_failure(error)),
            }
        }));
    }

    fn carry_out(
        &mut self,
        purpose: Purpose,
        TakenJob {
            lease,
            record,
            requests,
        }: TakenJob,
        mut stored: StoredJob,
        ctx: &mut Context<Self>,
    ) {
        // The stored record already counts this process's death, and has lost the reason why it was parked.
        stored.record = JobRecord {
            error: stored.record.error,
            ..record
        };
        stored.reset_running_tasks();
        match purpose {
            Purpose::Run => {
                self.take_up(stored, lease, ctx);
                self.apply_requests(requests, ctx);
            }
            Purpose::Release => {
                self.give_back(stored, lease, ctx);
            }
            Purpose::Request { request, caller } => {
                self.apply_to_stored(request, lease, stored, caller, ctx)
            }
            Purpose::Retry { retry, caller } => self.retry(retry, lease, stored, caller, ctx),
            Purpose::RunIsolated { caller } => {
                self.take_up(stored, lease, ctx)
                    .told_on_leaving
                    .push(caller);
                self.apply_requests(requests, ctx);
            }
        }
    }
}
