//! The hints that processes send each other. A nudge only saves time, and may be lost.

use tokio::sync::mpsc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NudgeKind {
    /// There may be work for a daemon, or a request for a job's owner.
    Work,
    /// Something was committed. It concerns only those who watch a post or a job.
    Commit,
}

/// Where the nudges of other processes go.
#[derive(Clone)]
pub struct Wakeups {
    pub scheduler: mpsc::Sender<()>,
    pub watchers: mpsc::Sender<()>,
}

impl Wakeups {
    pub fn pass_on(&self, nudge: NudgeKind) {
        // A full channel already holds a wake-up.
        let _ = self.watchers.try_send(());
        if nudge == NudgeKind::Work {
            let _ = self.scheduler.try_send(());
        }
    }
}
