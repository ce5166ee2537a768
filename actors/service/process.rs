//! Putting this process to work as a daemon or for one command, and stopping it.

use std::ffi::OsString;
use std::time::Duration;

use super::Service;
use crate::dag::messages::{IsolateWith, RunIsolated};
use crate::messages::{Ping, Reap, Start, Stop, TakeInQueueFile};
use crate::model::error::Result;
use crate::model::job::JobId;
use crate::model::owner::OwnerId;

impl Service {
    /// Makes this process a daemon, which sends posts and runs jobs as they come due, and makes a full pass each
    /// `poll_interval`.
    pub async fn run_as_daemon(&self, poll_interval: Duration) -> Result<()> {
        self.scheduler.send(Start { poll_interval }).await?
    }

    /// Lets this daemon run a job that may have crashed it in a process of its own.
    ///
    /// That is this program with `arguments`, the job's id and the daemon's. It must call
    /// [`run_isolated`](Self::run_isolated), leave its standard input and output alone, and exit with status 1 only
    /// after a panic.
    pub async fn isolate_jobs_with(&self, arguments: Vec<OsString>) -> Result<()> {
        Ok(self.registry.send(IsolateWith(arguments)).await?)
    }

    /// Takes a job over from the daemon that started this process. It returns when the job has ended or must wait, or
    /// the daemon wants it back.
    pub async fn run_isolated(&self, id: JobId, daemon: OwnerId) -> Result<()> {
        self.registry.send(RunIsolated { id, daemon }).await?
    }

    /// Frees whatever dead processes had claimed. A daemon does this by itself.
    pub async fn free_dead_claims(&self) -> Result<()> {
        self.queue.send(Reap).await?
    }

    /// Takes in the home's `queue.json`, if it has one, and returns how many posts were new. A daemon does this by
    /// itself.
    pub async fn take_in_queue_file(&self) -> Result<u64> {
        self.queue.send(TakeInQueueFile).await?
    }

    /// Returns once every actor has answered.
    pub async fn ping(&self) -> Result<()> {
        tokio::try_join!(
            self.scheduler.send(Ping),
            self.queue.send(Ping),
            self.publisher.send(Ping),
            self.registry.send(Ping)
        )?;
        Ok(())
    }

    /// Lets the work under way finish, saves, and gives up all that this process owns.
    pub async fn stop(&self) -> Result<()> {
        self.scheduler.send(Stop).await?
    }

    /// Cuts short the time that a [`stop`](Self::stop) under way gives to unfinished work.
    pub fn stop_at_once(&self) {
        self.scheduler.do_send(Stop);
    }
}
