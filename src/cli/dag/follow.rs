//! Following a job to its end, and exiting with a status that says how it ended.

use ak::Caller::Local;
use ak::Service;
use ak::model::job::{Job, JobId, JobRecord, JobStatus, NodeStatus};
use ak::model::post::Status;
use ak::requests::{AwaitJob, GetJobRecord, ListUnpublishedPosts, PostReport, StopJob};

use super::{note_missing_daemon, progress, show};
use crate::cli::Session;
use crate::failure::{Failure, Result};
use crate::signals;

const MAX_FAILED_NODES_NAMED: usize = 5;
const MAX_POSTS_NAMED: usize = 5;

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
    let list = ListUnpublishedPosts {
        job: id,
        wait: false,
    };
    let unpublished = ak.call(Local, list).await;
    ak.stop().await?;
    report_end(&job?, &unpublished?, session)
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
    let list = ListUnpublishedPosts {
        job: id,
        wait: true,
    };
    let unpublished = ak.call(Local, list).await?;
    ak.stop().await?;
    report_end(&job, &unpublished, session)
}

/// Prints the job, and fails unless it is done and none of its due posts has met an error.
fn report_end(job: &Job, unpublished: &[PostReport], session: &Session) -> Result {
    show::print_ended(job, session)?;
    let JobRecord { id, status, .. } = &job.record;
    if let Some(hook) = &job.on_complete
        && hook.state.status == NodeStatus::Failed
    {
        let error = hook.state.error.as_deref().unwrap_or_default();
        session.out.warn(format!("on_complete failed: {error}"));
    }
    let has_post_errors = unpublished
        .iter()
        .any(|report| report.post.last_error.is_some());
    let posts = describe_posts(unpublished);
    let message = match status {
        JobStatus::Done if unpublished.is_empty() => return Ok(()),
        JobStatus::Done if !has_post_errors => {
            session.out.warn(format!(
                "job {id} is done, but not all its posts have been tried yet{posts}"
            ));
            return Ok(());
        }
        JobStatus::Done => format!("job {id} is done, but not all its posts went out"),
        JobStatus::Failed => describe_failure(job),
        JobStatus::Stopped => format!("job {id} is stopped; go on with `ak dag retry {id}`"),
        status => format!("job {id} is {status}"),
    };
    Err(Failure::Unsuccessful(message + &posts))
}

/// An indented line for each post.
fn describe_posts(unpublished: &[PostReport]) -> String {
    let mut text = String::new();
    for PostReport { post, wait, .. } in unpublished.iter().take(MAX_POSTS_NAMED) {
        let id = &post.given.id;
        let state = match (post.status, wait) {
            (Status::Failed, _) => {
                format!("failed, and `ak content queue retry {id}` sends it again")
            }
            (_, Some(wait)) => format!("stays queued, and waits for {wait}"),
            (_, None) => "is being sent".to_owned(),
        };
        text += &format!("\n  post {id} {state}");
        if let Some(error) = &post.last_error {
            text += &format!("\n    {error}");
        }
    }
    if unpublished.len() > MAX_POSTS_NAMED {
        text += "\n  `ak content queue list` shows the others";
    }
    text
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
