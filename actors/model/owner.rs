//! Which process is responsible for a busy lane.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use serde::Serialize;

/// Names one process among those that use a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct OwnerId(pub i64);

impl OwnerId {
    /// Stands for a process that has not registered.
    pub(crate) const NOBODY: Self = Self(0);

    pub fn generate() -> Self {
        // The low 62 bits of such a UUID follow its variant bits, and always make a positive number.
        const LOW_62_BITS: u64 = u64::MAX >> 2;
        let (_, low_half) = uuid::Uuid::now_v7().as_u64_pair();
        Self((low_half & LOW_62_BITS) as i64)
    }
}

/// A process that has registered in the store to take work.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = Daemon)]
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
    term: Arc<Mutex<Term>>,
}

/// How long a lease may be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// For as long as the process lives.
    Open,
    /// Until either clock reaches its time. The steady one stands still while a machine sleeps, and the wall clock may
    /// be set back.
    Until {
        steady: Instant,
        wall: SystemTime,
    },
    Revoked,
}

impl Term {
    pub fn from_now(length: Duration) -> Self {
        Self::Until {
            steady: Instant::now() + length,
            wall: SystemTime::now() + length,
        }
    }
}

impl Lease {
    pub fn new(owner: OwnerId) -> Self {
        Self {
            owner,
            term: Arc::new(Mutex::new(Term::Open)),
        }
    }

    fn term(&self) -> MutexGuard<'_, Term> {
        self.term.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A lease that has lapsed is held again if it is renewed before anyone else notices.
    pub fn is_held(&self) -> bool {
        match *self.term() {
            Term::Open => true,
            Term::Until { steady, wall } => Instant::now() < steady && SystemTime::now() < wall,
            Term::Revoked => false,
        }
    }

    pub fn is_revoked(&self) -> bool {
        *self.term() == Term::Revoked
    }

    /// Extends the lease to a new term.
    pub fn renew(&self, new: Term) {
        let mut term = self.term();
        if *term != Term::Revoked {
            *term = new;
        }
    }

    /// Ends the lease for good. Nothing more may be done under it.
    pub fn revoke(&self) {
        self.renew(Term::Revoked);
    }
}
