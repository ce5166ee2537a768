//! Retrying, dismissing and cancelling a job.

use ak::model::error::Code;
use ak::model::job::{JobId, JobRecord, JobStatus, Spec};
use ak::model::revision::Revision;
use ak::requests::{CancelJob, GetJobRecord, RemoveJob, RetryJob, RetryJobFromItsFile};
use maud::{Markup, html};

use crate::handling::{Answer, Door, Path};
use crate::web::action::Action;
use crate::web::fields::Fields;
use crate::web::outcome::Done;
use crate::web::parts::path;

pub fn buttons(job: &JobRecord, spec: &Spec) -> Markup {
    let here = path("jobs", &job.id);
    let status = job.status;
    let can_retry = matches!(status, JobStatus::Failed | JobStatus::Stopped);
    let can_dismiss = status == JobStatus::Failed && job.in_registry;
    let can_cancel = status.is_active() || status == JobStatus::Stopped;
    let button = |label, verb| Action::new(label, &here, verb).seen(revision(job)).button();
    html! {
        @if can_retry { (button("Retry", "retry")) }
        @if can_retry && spec.file.is_some() { (button("Retry with the mended file", "retry-from-file")) }
        @if can_dismiss { (button("Dismiss", "remove")) }
        @if can_cancel { (Action::new("Cancel job", &here, "cancel").confirmed("The job will end for good.")) }
    }
}

/// Each run adds to the log, so a job that was retried and has failed again has a new revision.
fn revision(job: &JobRecord) -> Revision {
    Revision::of(&format!(
        "{} {} {}",
        job.status, job.in_registry, job.log_lines
    ))
}

pub async fn retry(door: Door, Path(id): Path<JobId>, fields: Fields) -> Answer {
    let retry = RetryJob {
        id: id.clone(),
        from: None,
        dag: None,
    };
    act_once(&door, id, &fields, retry, Done::JobRetried).await
}

pub async fn retry_from_file(door: Door, Path(id): Path<JobId>, fields: Fields) -> Answer {
    act_once(
        &door,
        id.clone(),
        &fields,
        RetryJobFromItsFile(id),
        Done::JobRetried,
    )
    .await
}

pub async fn remove(door: Door, Path(id): Path<JobId>, fields: Fields) -> Answer {
    act_once(
        &door,
        id.clone(),
        &fields,
        RemoveJob(id),
        Done::JobDismissed,
    )
    .await
}

/// Makes `request` unless the job is no longer as the form was shown for it.
async fn act_once(
    door: &Door,
    id: JobId,
    fields: &Fields,
    request: impl ak::Request,
    done: Done,
) -> Answer {
    let here = path("jobs", &id);
    let job = door.call(GetJobRecord(id)).await?;
    if fields.is_out_of_date(revision(&job))? {
        return Done::Changed.on_page(&here);
    }
    match door.try_call(request).await {
        Ok(_) => done.on_page(&here),
        // Another press came first, after the job was read.
        Err(error) if matches!(error.code(), Code::WrongStatus | Code::JobNotFound) => {
            Done::Changed.on_page(&here)
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn cancel(door: Door, Path(id): Path<JobId>) -> Answer {
    let here = path("jobs", &id);
    if let Err(problem) = door.call(CancelJob(id.clone())).await
        && door.call(GetJobRecord(id)).await?.status != JobStatus::Cancelled
    {
        return Err(problem);
    }
    Done::JobCancelled.on_page(&here)
}
