//! Which process is responsible for a busy lane.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct OwnerId(pub i64);

/// A process that has registered in the store to take work.
#[derive(Clone, Debug, Serialize)]
pub struct Owner {
    #[serde(skip)]
    pub id: OwnerId,
    pub pid: u32,
    pub host: String,
    pub started_at: Timestamp,
    /// Set for a daemon, which takes any work; other processes only see their own command through.
    pub poll_interval_seconds: Option<i64>,
}

/// The right to act for an owner. Whoever causes an effect checks it first.
#[derive(Clone, Debug)]
pub struct Lease {
    pub owner: OwnerId,
    held: Arc<AtomicBool>,
}

impl Lease {
    pub fn new(owner: OwnerId) -> Self {
        Self { owner, held: Arc::new(AtomicBool::new(true)) }
    }

    pub fn is_held(&self) -> bool {
        self.held.load(Ordering::Relaxed)
    }

    pub fn revoke(&self) {
        self.held.store(false, Ordering::Relaxed);
    }
}
