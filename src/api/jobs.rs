//! The routes that start jobs and show them.

mod control;
mod showing;

use std::sync::Arc;
use std::time::Duration;

use ak::model::job::{Job, JobId, JobRecord, LogLine};
use ak::requests::{
    AwaitJob, DagSource, GetJob, JobSet, ListJobs, Placement, ReadLog, StartJob, StartJobOnce,
    StartedJob,
};
use axum::Extension;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::time::timeout;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::showing::{answer_with_job, show};
use super::paging::Limit;
use super::publishing::idempotency_key;
use super::reply;
use crate::handling::{Answer, App, Door, HangUp, Json, Path, Problem, Query};

pub const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(start_job, list_jobs))
        .routes(routes!(get_job))
        .routes(routes!(get_job_log))
        .merge(control::routes())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wait {
    /// Answers when the job has ended, or after two minutes with the job as it then is.
    #[serde(default)]
    wait: bool,
}

/// A job to start.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewJob {
    /// NAME, for the file `dags/NAME.yaml` in the home.
    dag: String,
    /// It is laid over the DAG's own.
    #[serde(default, deserialize_with = "ak::model::request::context")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    context: Option<Map<String, Value>>,
}

/// Start a job
#[utoipa::path(
    post, path = "/v1/jobs", tag = "jobs",
    params(Wait, ("Idempotency-Key" = Option<String>, Header, description = "A second request with this key starts nothing, and gets the first job.")),
    request_body = NewJob,
    responses(
        (status = 201, body = Job, description = "The job is on disk."),
        (status = 200, body = Job, description = "The job has ended or been stopped, or the key is taken and this is the earlier job."),
    )
)]
async fn start_job(
    door: Door,
    Query(query): Query<Wait>,
    Extension(hang_up): Extension<HangUp>,
    headers: HeaderMap,
    Json(job): Json<NewJob>,
) -> Answer {
    let start = StartJob {
        dag: DagSource::Named(job.dag),
        context: job.context.unwrap_or_default(),
        placement: Placement::Here,
    };
    let StartedJob { id, is_new } = match idempotency_key(&headers) {
        Some(key) => door.call(StartJobOnce { job: start, key }).await?,
        None => StartedJob {
            id: door.call(start).await?,
            is_new: true,
        },
    };
    if query.wait {
        let ended = tokio::select! {
            ended = wait_for_end(&door, &id) => ended?,
            () = hang_up.happened() => None,
        };
        if let Some(job) = ended {
            return answer_with_job(&door, StatusCode::OK, job).await;
        }
    }
    let job = door.call(GetJob(id)).await?;
    let status = if is_new {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    };
    answer_with_job(&door, status, job).await
}

/// Returns the job if it ends within [`LONGEST_WAIT`].
async fn wait_for_end(door: &Door, id: &JobId) -> Result<Option<Job>, Problem> {
    let ended = timeout(LONGEST_WAIT, door.call(AwaitJob(id.clone()))).await;
    ended.ok().transpose()
}

/// Show a job
#[utoipa::path(
    get, path = "/v1/jobs/{id}", tag = "jobs",
    params(("id" = String, Path, description = "The job's id."), Wait),
    responses((status = 200, body = Job, description = "The job, with its results."))
)]
async fn get_job(door: Door, Path(id): Path<JobId>, Query(query): Query<Wait>) -> Answer {
    if query.wait
        && let Some(job) = wait_for_end(&door, &id).await?
    {
        return answer_with_job(&door, StatusCode::OK, job).await;
    }
    show(&door, id).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct JobSelection {
    /// Lists the jobs that have ended, latest first, instead of those in the registry.
    #[serde(default)]
    history: bool,
    /// Only jobs of this DAG.
    name: Option<String>,
    /// Only jobs whose context has this value, such as `tag=v1.0`.
    #[serde(default)]
    context: Vec<String>,
    /// Leaves out this many at the start.
    #[serde(default)]
    skip: u32,
    /// How many at most.
    #[serde(default)]
    #[param(value_type = usize, required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

/// Some jobs, without their nodes.
#[derive(Serialize, ToSchema)]
struct JobList {
    jobs: Vec<JobRecord>,
}

/// List jobs
#[utoipa::path(
    get, path = "/v1/jobs", tag = "jobs", params(JobSelection),
    responses((status = 200, body = JobList, description = "One page."))
)]
async fn list_jobs(door: Door, Query(selection): Query<JobSelection>) -> Answer {
    let mut listing = ListJobs {
        among: if selection.history {
            JobSet::History
        } else {
            JobSet::Registry
        },
        name: selection.name,
        skip: selection.skip as usize,
        limit: Some(selection.limit.0),
        ..ListJobs::default()
    };
    for condition in &selection.context {
        let Some((key, value)) = condition.split_once('=') else {
            return Err(Problem::invalid("`context`: write it like tag=v1.0"));
        };
        listing.context.push((key.to_owned(), value.to_owned()));
    }
    let jobs = door.call(listing).await?;
    reply::ok(JobList { jobs })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogSelection {
    /// The `next_after` of the page before.
    #[serde(default)]
    after: u32,
    /// Only the lines of this node, or of NODE[i].
    node: Option<String>,
    /// If there is no new line, waits up to two minutes for one, or for the job to end.
    #[serde(default)]
    wait: bool,
}

/// Up to 2,000 lines of a job's log.
#[derive(Serialize, ToSchema)]
struct JobLog {
    lines: Vec<LogLine>,
    /// The `after` of the next page.
    next_after: i64,
    /// True if there is no further line, and the job has ended or been stopped.
    complete: bool,
}

/// Read a job's log
#[utoipa::path(
    get, path = "/v1/jobs/{id}/logs", tag = "jobs",
    params(("id" = String, Path, description = "The job's id."), LogSelection),
    responses((status = 200, body = JobLog, description = "One page."))
)]
async fn get_job_log(
    door: Door,
    Path(id): Path<JobId>,
    Query(selection): Query<LogSelection>,
) -> Answer {
    let read = ReadLog {
        id,
        after: selection.after.into(),
        node: selection.node,
        wait: selection.wait,
    };
    let page = match timeout(LONGEST_WAIT, door.call(read.clone())).await {
        Ok(page) => page?,
        Err(_) => {
            door.call(ReadLog {
                wait: false,
                ..read
            })
            .await?
        }
    };
    reply::ok(JobLog {
        complete: !page.may_have_more(),
        next_after: page.next_after,
        lines: page.lines,
    })
}
