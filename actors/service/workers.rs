//! Keeping long parsing and converting off the threads that answer callers.

use tokio::sync::Semaphore;

use crate::model::error::{Error, Result};

/// Work on no more input than this is done in place, which is quicker than handing it over.
const INLINE_BYTES: usize = 8 << 10;

/// Parsing and converting take many times the memory of their input, so only this many large ones run at once.
static WORKERS: Semaphore = Semaphore::const_new(2);

/// Runs `work`, which parses or converts `input_bytes` of text. If that is much, it runs on another thread.
pub async fn work_on<T: Send + 'static>(
    input_bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if input_bytes <= INLINE_BYTES {
        return Ok(work());
    }
    on_another_thread(work).await
}

/// Runs `work`, which may be slow or read a file, when a worker is free.
pub(super) async fn on_another_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let turn = WORKERS.acquire().await.map_err(|_| Error::Stopped)?;
    let working = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    working.await.map_err(|_| Error::Stopped)
}
