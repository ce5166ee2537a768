//! Answering with a whole job, with at most one large job in memory.

use ak::model::job::{Job, JobId};
use ak::requests::GetJob;
use http::StatusCode;
use tokio::sync::MutexGuard;

use crate::api::reply;
use crate::handling::{Answer, Door};

/// Answers with a job that is in memory already, so that only writing it out needs the lock.
pub async fn answer_with_job(door: &Door, status: StatusCode, job: Job) -> Answer {
    let lock = door.lock_for(job.record.bytes).await;
    write_job(status, job, lock).await
}

/// Writes a job out. That is done on another thread for one so large that it needed the `lock`.
async fn write_job(status: StatusCode, job: Job, lock: Option<MutexGuard<'_, ()>>) -> Answer {
    let bytes = if lock.is_some() { job.record.bytes } else { 0 };
    reply::sized(status, bytes, job).await
}

/// Loads a job, and answers with it.
pub async fn show(door: &Door, id: JobId) -> Answer {
    let lock = door.lock_if_large(&id).await?;
    let job = door.call(GetJob(id)).await?;
    write_job(StatusCode::OK, job, lock).await
}
