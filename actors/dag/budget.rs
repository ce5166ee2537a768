//! What all the tasks of a process may take between them while they run: memory for what they send and receive,
//! and threads for what takes long to read.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::attempt::Failure;
use crate::model::panics;

/// The limits of the categories bound the memory of things up to this size.
pub const SMALL_BYTES: usize = 256 << 10;

/// For the rendered keys of running tasks.
pub static RENDERED: Budget = Budget::new(96 << 20);
/// For replies, from their first large part until the result is on disk.
pub static REPLIES: Budget = Budget::new(128 << 20);
/// For results on their way to the store. Posts share its commits, and would be late behind a huge one.
pub static UNSAVED: Budget = Budget::new(8 << 20);
static THREADS: Semaphore = Semaphore::const_new(2);

pub struct Budget {
    free: Semaphore,
    total: usize,
}

/// A part of a budget, which is given back when this is dropped.
pub type Share = SemaphorePermit<'static>;

impl Budget {
    const fn new(total: usize) -> Self {
        Self {
            free: Semaphore::const_new(total),
            total,
        }
    }

    /// Waits until there is room for `bytes`. What is small needs none.
    pub async fn reserve(&'static self, bytes: usize) -> Option<Share> {
        if bytes <= SMALL_BYTES {
            return None;
        }
        self.free
            .acquire_many(bytes.min(self.total) as u32)
            .await
            .ok()
    }
}

/// Does `work` on an input of `bytes`: on another thread if that would keep the registry from its other jobs.
pub async fn off_thread_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let contained = || panics::catch(work).map_err(Failure::of_panic)?;
    if bytes <= SMALL_BYTES {
        return contained();
    }
    let thread = THREADS.acquire().await;
    let done = tokio::task::spawn_blocking(move || {
        let _thread = thread;
        contained()
    });
    done.await.map_err(Failure::new)?
}
