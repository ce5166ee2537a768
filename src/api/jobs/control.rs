//! The routes that steer a job.

use std::sync::Arc;

use ak::model::job::{Job, JobId, JobRecord};
use ak::requests::{ApproveTask, CancelJob, DagSource, RejectTask, RemoveJob, RetryJob, StopJob};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::showing::show;
use crate::api::reply;
use crate::handling::{Answer, App, Door, Json, Path};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(stop_job))
        .routes(routes!(cancel_job))
        .routes(routes!(remove_job))
        .routes(routes!(retry_job))
        .routes(routes!(approve_task))
        .routes(routes!(reject_task))
}

/// End what a job is running
#[utoipa::path(
    post, path = "/v1/jobs/{id}/stop", tag = "jobs",
    params(("id" = String, Path, description = "The job's id.")),
    responses((status = 200, body = JobRecord, description = "The job is stopped until it is retried."))
)]
async fn stop_job(door: Door, Path(id): Path<JobId>) -> Answer {
    reply::ok(door.call(StopJob(id)).await?)
}

/// End a job for good
#[utoipa::path(
    post, path = "/v1/jobs/{id}/cancel", tag = "jobs",
    params(("id" = String, Path, description = "The job's id.")),
    responses((status = 200, body = JobRecord, description = "The job is cancelled."))
)]
async fn cancel_job(door: Door, Path(id): Path<JobId>) -> Answer {
    reply::ok(door.call(CancelJob(id)).await?)
}

/// Take a failed or stopped job out of the registry
#[utoipa::path(
    delete, path = "/v1/jobs/{id}", tag = "jobs",
    params(("id" = String, Path, description = "The job's id.")),
    responses((status = 200, body = JobRecord, description = "The job stays in history."))
)]
async fn remove_job(door: Door, Path(id): Path<JobId>) -> Answer {
    reply::ok(door.call(RemoveJob(id)).await?)
}

/// How to go on with a job.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct JobRetry {
    /// Also does this node again, and all that is downstream of it.
    from: Option<String>,
    /// Uses the present `dags/NAME.yaml` in the home as a mended definition.
    dag: Option<String>,
}

/// Go on with a job that failed or was stopped
#[utoipa::path(
    post, path = "/v1/jobs/{id}/retry", tag = "jobs",
    params(("id" = String, Path, description = "The job's id.")),
    request_body = JobRetry,
    responses((status = 200, body = Job, description = "The job goes on."))
)]
async fn retry_job(door: Door, Path(id): Path<JobId>, Json(body): Json<JobRetry>) -> Answer {
    let retry = RetryJob {
        id: id.clone(),
        from: body.from,
        dag: body.dag.map(DagSource::Named),
    };
    door.call(retry).await?;
    show(&door, id).await
}

/// A decision for an approval.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// The node, or NODE[i] for an item.
    node: String,
    /// It is used instead of the node's own message.
    message: Option<String>,
}

/// Let an approval through
#[utoipa::path(
    post, path = "/v1/jobs/{id}/approve", tag = "jobs",
    params(("id" = String, Path, description = "The job's id.")),
    request_body = Approval,
    responses((status = 200, body = JobRecord, description = "The job goes on."))
)]
async fn approve_task(door: Door, Path(id): Path<JobId>, Json(body): Json<Approval>) -> Answer {
    let approval = ApproveTask {
        id,
        task: body.node.as_str().into(),
        message: body.message,
        seen: None,
    };
    reply::ok(door.call(approval).await?)
}

/// A decision against an approval.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rejection {
    /// The node, or NODE[i] for an item.
    node: String,
    /// It is kept for the record.
    reason: Option<String>,
}

/// Turn an approval down
#[utoipa::path(
    post, path = "/v1/jobs/{id}/reject", tag = "jobs",
    params(("id" = String, Path, description = "The job's id.")),
    request_body = Rejection,
    responses((status = 200, body = JobRecord, description = "Nothing that needs the node runs."))
)]
async fn reject_task(door: Door, Path(id): Path<JobId>, Json(body): Json<Rejection>) -> Answer {
    let rejection = RejectTask {
        id,
        task: body.node.as_str().into(),
        reason: body.reason,
        seen: None,
    };
    reply::ok(door.call(rejection).await?)
}
