//! Following a job to its end, and exiting with a status that says how it ended.

use ak::Caller::Local;
use ak::Service;
use ak::model::job::{Job, JobId, JobRecord, JobStatus, NodeStatus};
use ak::requests::{AwaitJob, GetJobRecord, StopJob};

use super::{note_missing_daemon, progress, show};
use crate::cli::Session;
use crate::failure::{Failure, Result};
use crate::signals;

const MAX_FAILED_NODES_NAMED: usize = 5;

/// Runs a job in this process, showing its progress after the log line `after`.
/// An interruption stops the job.
pub async fn run_to_end(ak: &Service, id: JobId, after: i64, session: &Session) -> Result {
    let job = tokio::select! {
        job = ak.run_to_end(&id) => job.map_err(Failure::from),
        failure = progress::show(ak, &id, after, &session.out) => Err(failure),
        () = signals::interruption()? => Err(Failure::Interrupted),
    };
    if let Err(Failure::Interrupted) = job {
        // A refusal is ignored, because it only means that the job has ended meanwhile.
        let _ = ak.call(Local, StopJob(id.clone())).await;
        session.out.note(format!(
            "Job {id} is stopped; go on with `ak dag retry {id}`."
        ));
    }
    ak.stop().await?;
    report_end(&job?, session)
}

/// `ak dag wait`: follows a job that another process runs.
pub async fn wait(id: JobId, session: &Session) -> Result {
    let ak = session.open().await?;
    let record = ak.call(Local, GetJobRecord(id.clone())).await?;
    note_missing_daemon(&ak, &record, session).await?;
    let progress = progress::show(&ak, &id, progress::BEFORE_FIRST_LINE, &session.out);
    let job = tokio::select! {
        job = ak.call(Local, AwaitJob(id.clone())) => job?,
        failure = progress => return Err(failure),
    };
    report_end(&job, session)
}

/// Prints the job, and fails unless it is done.
fn report_end(job: &Job, session: &Session) -> Result {
    show::print_ended(job, session)?;
    let JobRecord { id, status, .. } = &job.record;
    let message = match status {
        JobStatus::Done => return Ok(()),
        JobStatus::Failed => describe_failure(job),
        JobStatus::Stopped => format!("job {id} is stopped; go on with `ak dag retry {id}`"),
        status => format!("job {id} is {status}"),
    };
    Err(Failure::Unsuccessful(message))
}

fn describe_failure(job: &Job) -> String {
    let id = &job.record.id;
    let mut text =
        format!("job {id} failed; see `ak dag logs {id}`, and go on with `ak dag retry {id}`");
    if let Some(error) = &job.record.error {
        text += &format!("\n  {error}");
    }
    let failed = job
        .nodes
        .iter()
        .filter(|(_, node)| node.state.status == NodeStatus::Failed);
    for (name, node) in failed.take(MAX_FAILED_NODES_NAMED) {
        let error = node.state.error.as_deref().unwrap_or_default();
        text += &format!("\n  {name}: {error}");
    }
    text
}
