//! Those who wait for a job to end. The registry answers them itself if the job ends here, and otherwise watches the
//! job in the store.

use std::collections::HashMap;

use actix::dev::{MessageResponse, OneshotSender};
use actix::prelude::*;
use tokio::task::AbortHandle;

use super::DagRegistryActor;
use super::messages::WaitForJob;
use super::resources::Store;
use crate::messages::{GetJobRecord, LoadJob, Watched, Watcher};
use crate::model::error::{Error, Result};
use crate::model::job::{Job, JobId};

type Waiter = OneshotSender<Result<Job>>;

#[derive(Default)]
pub struct Waiters {
    by_job: HashMap<JobId, Awaited>,
}

#[derive(Default)]
struct Awaited {
    waiters: Vec<Waiter>,
    /// The one task that watches the store for them all.
    watching: Option<AbortHandle>,
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if let Some(task) = &self.watching {
            task.abort();
        }
    }
}

impl Waiters {
    pub fn tell(&mut self, id: &JobId, outcome: impl Fn() -> Result<Job>) {
        let Some(mut awaited) = self.by_job.remove(id) else {
            return;
        };
        for waiter in awaited.waiters.drain(..) {
            let _ = waiter.send(outcome());
        }
    }

    /// Forgets those who have stopped waiting, and stops watching the jobs that nobody waits for.
    pub fn forget_abandoned(&mut self) {
        self.by_job.retain(|_, awaited| {
            awaited.waiters.retain(|waiter| !waiter.is_closed());
            !awaited.waiters.is_empty()
        });
    }
}

/// To the registry itself: the store shows that the job has ended or been stopped, or cannot show it.
#[derive(Message)]
#[rtype("()")]
struct EndedInStore {
    id: JobId,
    job: Result<Job>,
    /// The task that found it.
    finder: tokio::task::Id,
}

impl DagRegistryActor {
    pub(super) fn watch_store_if_awaited(&mut self, id: &JobId, ctx: &mut Context<Self>) {
        let Some(awaited) = self.waiters.by_job.get_mut(id) else {
            return;
        };
        if awaited.watching.is_some() || self.jobs.contains_key(id) {
            return;
        }
        let id = id.clone();
        let store = self.resources.store.clone();
        let registry = ctx.address();
        let task = tokio::spawn(async move {
            let job = wait_in_store(&id, &store).await;
            let finder = tokio::task::id();
            registry.do_send(EndedInStore { id, job, finder });
        });
        awaited.watching = Some(task.abort_handle());
    }
}

async fn wait_in_store(id: &JobId, store: &Store) -> Result<Job> {
    let mut watcher = Watcher::new(store.watch.clone(), Watched::Job(id.clone()));
    loop {
        let record = store.record.send(GetJobRecord(id.clone())).await??;
        if !record.status.is_active() {
            let job = store.load.send(LoadJob(id.clone())).await??;
            // It may have been retried between the two reads.
            if !job.record.status.is_active() {
                return Ok(job.into());
            }
        }
        watcher.changed().await?;
    }
}

impl Handler<EndedInStore> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, EndedInStore { id, job, finder }: EndedInStore, _: &mut Context<Self>) {
        // Those who came after the finder's waiters were answered may be waiting for a retry.
        let awaited = self.waiters.by_job.get(&id);
        let watching = awaited.and_then(|awaited| awaited.watching.as_ref());
        if watching.is_some_and(|task| task.id() == finder) {
            self.waiters
                .tell(&id, || job.as_ref().cloned().map_err(Error::duplicate));
        }
    }
}

/// Hands the registry the channel on which the sender waits, which shows when the sender has gone away.
pub struct AddWaiter(JobId);

impl MessageResponse<DagRegistryActor, WaitForJob> for AddWaiter {
    fn handle(self, ctx: &mut Context<DagRegistryActor>, waiter: Option<Waiter>) {
        let Self(id) = self;
        ctx.spawn(
            fut::ready(()).map(move |(), registry: &mut DagRegistryActor, ctx| {
                let awaited = registry.waiters.by_job.entry(id.clone()).or_default();
                awaited.waiters.extend(waiter);
                registry.watch_store_if_awaited(&id, ctx);
            }),
        );
    }
}

impl Handler<WaitForJob> for DagRegistryActor {
    type Result = AddWaiter;

    fn handle(&mut self, WaitForJob(id): WaitForJob, _: &mut Context<Self>) -> AddWaiter {
        AddWaiter(id)
    }
}
