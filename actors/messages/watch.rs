//! Waiting for a post or a job to change, whichever process changes it.

use std::time::Duration;

use actix::{Message, Recipient};
use tokio::sync::watch;

use crate::model::error::{Error, Result};
use crate::model::job::JobId;
use crate::model::post::PostId;

/// A row can change and change back before the queue compares it, so a wait ends after this long in any case.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// What a caller waits on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Watched {
    /// The post's row, and the owner and the pauses of its lane.
    Post(PostId),
    /// The job's record and its owner. Each line of its log changes the record.
    Job(JobId),
}

/// To the queue: signal each change of this, until the receiver is dropped. Use it through a [`Watcher`].
#[derive(Debug, Message)]
#[rtype("watch::Receiver<()>")]
pub struct Watch(pub Watched);

/// Wakes a caller when a post or a job has changed, is gone, or has lost its owner.
///
/// Read what you wait for, call [`changed`](Self::changed) if it is not there yet, and read again. No change is
/// missed that way. A watcher costs nothing before its first wait, and nothing after it is dropped.
pub struct Watcher {
    queue: Recipient<Watch>,
    watched: Watched,
    signal: Option<watch::Receiver<()>>,
}

impl Watcher {
    /// A watcher that has not started to watch yet.
    pub fn new(queue: impl Into<Recipient<Watch>>, watched: Watched) -> Self {
        Self {
            queue: queue.into(),
            watched,
            signal: None,
        }
    }

    /// What it watches.
    pub fn watched(&self) -> &Watched {
        &self.watched
    }

    /// Returns when there may have been a change since the last call returned. The first call returns soon.
    ///
    /// It is safe to drop the future, as `select!` and timeouts do.
    pub async fn changed(&mut self) -> Result<()> {
        let signal = match &mut self.signal {
            Some(signal) => signal,
            None => {
                let signal = self.queue.send(Watch(self.watched.clone())).await?;
                self.signal.insert(signal)
            }
        };
        match tokio::time::timeout(LONGEST_WAIT, signal.changed()).await {
            Ok(Err(_)) => Err(Error::Stopped),
            Ok(Ok(())) | Err(_) => Ok(()),
        }
    }

    /// Like [`changed`](Self::changed), but it returns after `limit` at the latest.
    pub async fn changed_within(&mut self, limit: Duration) -> Result<()> {
        tokio::time::timeout(limit, self.changed())
            .await
            .unwrap_or(Ok(()))
    }
}
