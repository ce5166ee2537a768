//! A running program with all that it has started, which ends when this is dropped.

use std::io::{self, ErrorKind};
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::guard::Guarded;
use super::sweep;

/// What a program gets between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

pub struct Tree {
    /// `None` once the program has ended of its own accord.
    child: Option<Child>,
    group: Option<Pid>,
    key: String,
    /// It is `None` only while this is being dropped.
    guarded: Option<Guarded>,
    /// The task counts as running for as long as a clone of this is held.
    unfinished: mpsc::Sender<()>,
}

impl Tree {
    pub fn new(
        child: Child,
        key: String,
        mut guarded: Guarded,
        unfinished: mpsc::Sender<()>,
    ) -> Self {
        let group = child.id().and_then(|pid| Pid::from_raw(pid as i32));
        if let Some(group) = group {
            guarded.add_group(group);
        }
        Self {
            child: Some(child),
            group,
            key,
            guarded: Some(guarded),
            unfinished,
        }
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.as_mut().ok_or(ErrorKind::NotFound)?.wait().await
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            let _ = kill_process_group(group, signal);
        }
    }

    /// The program has exited by itself, so only what is left in its group needs killing.
    pub fn note_clean_end(&mut self) {
        self.child = None;
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let Some(group) = self.group else { return };
        let (Some(mut child), Ok(runtime)) = (self.child.take(), Handle::try_current()) else {
            kill_group(group);
            return;
        };
        self.signal(Signal::TERM);
        let key = std::mem::take(&mut self.key);
        let unfinished = self.unfinished.clone();
        let guarded = self.guarded.take();
        runtime.spawn(async move {
            let _ = tokio::time::timeout(GRACE, child.wait()).await;
            kill_group(group);
            sweep(vec![key]).await;
            drop(guarded);
            drop(unfinished);
        });
    }
}

fn kill_group(group: Pid) {
    let _ = kill_process_group(group, Signal::KILL);
}
