//! The backstop for deaths that cannot be caught.
//!
//! A job that was at work when its daemon died twice in a row may be the cause, or an operator may have killed the
//! daemon. To tell which, the job runs in a process of its own. It fails only if that process dies while the daemon
//! lives on.

mod lending;

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use actix::prelude::*;
use rustix::process::Signal;
use tokio::process::{Child, Command};
use tracing::{error, warn};

use self::lending::{Borrower, listen_for_loans};
use super::DagRegistryActor;
use super::definition::Dag;
use super::loading::{Purpose, hand_in};
use super::messages::{IsolateWith, RunIsolated};
use super::resources::Store;
use crate::messages::{EndIsolation, IsolationEnd, TakeOverJob};
use crate::model::error::{Error, Result};
use crate::model::job::{JobId, JobRecord, Parked};
use crate::model::owner::OwnerId;

const MAX_PROCESSES: usize = 16;
/// Whoever kills all of ak's processes gets to the daemon within this time, and then no job takes the blame.
const WAIT_BEFORE_BLAME: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The exit status of a panic.
const PANICKED: i32 = 1;

#[derive(Default)]
pub struct Isolation {
    /// See [`IsolateWith`].
    arguments: Option<Vec<OsString>>,
    processes: HashMap<JobId, Borrower>,
    /// The DAGs of which a job has lately killed its process.
    pub suspect_dags: Vec<String>,
}

impl Isolation {
    pub fn free_slots(&self) -> Option<usize> {
        self.arguments
            .as_ref()
            .map(|_| MAX_PROCESSES.saturating_sub(self.processes.len()))
    }

    pub fn jobs(&self) -> impl Iterator<Item = &JobId> {
        self.processes.keys()
    }

    /// Whether the jobs of `dag` run in isolation from their start.
    pub fn suspects(&self, dag: &Dag) -> bool {
        self.arguments.is_some() && self.suspect_dags.contains(&dag.spec().name)
    }

    pub fn borrower(&mut self, id: &JobId) -> Option<&mut Borrower> {
        self.processes.get_mut(id)
    }

    /// Tells every process to hand its job back.
    pub fn recall_all(&mut self) {
        for process in self.processes.values_mut() {
            process.recall();
        }
    }

    fn start(&self, id: &JobId, daemon: OwnerId) -> std::io::Result<Child> {
        Command::new(crate::sandbox::own_program()?)
            .arg0("ak")
            .args(self.arguments.iter().flatten())
            .args([id.to_string(), daemon.0.to_string()])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
    }
}

impl DagRegistryActor {
    /// Runs a job that the daemon `me` has claimed, and not loaded, in a process of its own.
    pub(super) fn isolate(&mut self, job: JobRecord, me: OwnerId, ctx: &mut Context<Self>) {
        let JobRecord {
            id, name, parked, ..
        } = job;
        if !matches!(parked, Some(Parked::Lacks(_))) {
            warn!(
                job = &*id.0,
                name, "job runs in a process of its own, since it may have crashed the daemon"
            );
        }
        let mut process = self.isolation.start(&id, me);
        let pipes = process
            .as_mut()
            .ok()
            .and_then(|process| process.stdin.take().zip(process.stdout.take()));
        let borrower = match pipes {
            Some((input, output)) => Borrower::connect(id.clone(), input, output, ctx.address()),
            None => Borrower::default(),
        };
        self.isolation.processes.insert(id.clone(), borrower);
        if self.draining.is_some() {
            self.isolation.recall_all();
        }

        let supervision = supervise(process, id.clone(), self.resources.store.clone());
        ctx.spawn(supervision.into_actor(self).map(move |end, this, ctx| {
            if let Some(borrower) = this.isolation.processes.remove(&id) {
                borrower.settle(&mut this.slots);
                this.fill_slots_soon(ctx);
            }
            match end {
                Some(IsolationEnd::Released(job)) => {
                    if let Some(reason @ Parked::Lacks(_)) = &job.parked {
                        this.claims.decline(&id, parked.as_ref(), reason);
                    }
                }
                Some(IsolationEnd::Doomed { lease, job }) => {
                    this.give_back(*job, lease, ctx);
                }
                None => {}
            }
            this.check_store(ctx);
        }));
    }
}

/// Waits for the process to end, and tells the store how it did. Gives `None` if the job or the queue is gone.
async fn supervise(
    process: std::io::Result<Child>,
    id: JobId,
    store: Store,
) -> Option<IsolationEnd> {
    let status = match process {
        Ok(mut process) => process.wait().await,
        Err(error) => Err(error),
    };
    let status = status.inspect_err(
        |error| error!(job = &*id.0, %error, "no process could be started for the job"),
    );
    let death = status.ok().and_then(cause_of_death);
    if let Some(cause) = &death {
        tokio::time::sleep(WAIT_BEFORE_BLAME).await;
        error!(job = &*id.0, error = cause, "job killed its own process");
    }
    loop {
        match store
            .end_isolation
            .send(EndIsolation {
                id: id.clone(),
                death: death.clone(),
            })
            .await
        {
            Ok(Err(Error::Store(_))) => tokio::time::sleep(RETRY_AFTER).await,
            end => return end.ok()?.ok(),
        }
    }
}

/// What to tell the user, unless the process ended by its own choice or was asked to.
fn cause_of_death(status: ExitStatus) -> Option<String> {
    let how = match status.signal().map(Signal::from_named_raw) {
        None if status.code() == Some(PANICKED) => "a bug in ak; please report it".to_owned(),
        None | Some(Some(Signal::TERM | Signal::INT | Signal::HUP)) => return None,
        Some(Some(Signal::KILL)) => "killed, perhaps for lack of memory".to_owned(),
        Some(_) => status.to_string(),
    };
    Some(format!(
        "the process that ran it died, though it ran no other job ({how})"
    ))
}

impl Handler<IsolateWith> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, IsolateWith(arguments): IsolateWith, _: &mut Context<Self>) {
        self.isolation.arguments = Some(arguments);
    }
}

impl Handler<RunIsolated> for DagRegistryActor {
    type Result = ResponseFuture<Result<()>>;

    fn handle(
        &mut self,
        RunIsolated { id, daemon }: RunIsolated,
        ctx: &mut Context<Self>,
    ) -> Self::Result {
        self.slots.borrow_from_now_on();
        let registry = ctx.address();
        let recalled = listen_for_loans(registry.clone());
        let taken = self
            .resources
            .store
            .take_over
            .send(TakeOverJob { id, daemon });
        Box::pin(async move {
            let job = taken.await??;
            let released = hand_in(&registry, job, |caller| Purpose::RunIsolated { caller });
            tokio::select! {
                released = released => released.map(drop),
                _ = recalled => Ok(()),
            }
        })
    }
}
