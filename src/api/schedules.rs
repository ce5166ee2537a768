//! `/v1/schedules`.

mod new_schedule;

use std::sync::Arc;

use ak::model::schedule::{FiringView, ScheduleView};
use ak::requests::{
    AddSchedule, CronTimes, GetSchedule, PageOfSchedules, PauseSchedule, RemoveSchedule,
    ResumeSchedule, TriggerSchedule,
};
use axum::response::IntoResponse;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::new_schedule::NewSchedule;
use super::paging::Limit;
use super::publishing::{DryRun, idempotency_key};
use super::reply;
use crate::handling::{Answer, App, Door, Path, Query, RawBody};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(add_schedule, list_schedules))
        .routes(routes!(get_schedule, remove_schedule))
        .routes(routes!(pause_schedule))
        .routes(routes!(resume_schedule))
        .routes(routes!(trigger_schedule))
        .routes(routes!(list_cron_times))
}

/// Add a schedule
///
/// A schedule that has the same name is replaced.
#[utoipa::path(
    post, path = "/v1/schedules", tag = "schedules", params(DryRun),
    request_body = NewSchedule,
    responses(
        (status = 201, body = ScheduleView, description = "The schedule is on disk."),
        (status = 200, body = ScheduleView, description = "This was a dry run."),
    )
)]
async fn add_schedule(door: Door, Query(query): Query<DryRun>, RawBody(body): RawBody) -> Answer {
    let NewSchedule(mut request) =
        ak::work_on(body.len(), move || NewSchedule::parse(&body)).await??;
    request.dry_run |= query.dry_run;
    let status = if request.dry_run {
        StatusCode::OK
    } else {
        StatusCode::CREATED
    };
    let schedule = door.call(AddSchedule(request)).await?;
    Ok((status, axum::Json(ScheduleView::from(&schedule))).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ScheduleSelection {
    /// The `next_after` of the page before.
    after: Option<String>,
    /// How many at most.
    #[serde(default)]
    #[param(value_type = usize, required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

/// Some schedules, by name.
#[derive(Serialize, ToSchema)]
struct SchedulePage {
    schedules: Vec<ScheduleView>,
    /// The `after` of the next page, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_after: Option<String>,
}

/// List schedules
#[utoipa::path(
    get, path = "/v1/schedules", tag = "schedules", params(ScheduleSelection),
    responses((status = 200, body = SchedulePage, description = "One page."))
)]
async fn list_schedules(door: Door, Query(selection): Query<ScheduleSelection>) -> Answer {
    let wanted = PageOfSchedules {
        after: selection.after.unwrap_or_default(),
        limit: selection.limit.0,
    };
    let page = door.call(wanted).await?;
    reply::ok(SchedulePage {
        schedules: page.schedules.iter().map(ScheduleView::from).collect(),
        next_after: page.next_after,
    })
}

/// Show a schedule
#[utoipa::path(
    get, path = "/v1/schedules/{name}", tag = "schedules",
    params(("name" = String, Path, description = "The schedule's name.")),
    responses((status = 200, body = ScheduleView, description = "The schedule, with its latest firings."))
)]
async fn get_schedule(door: Door, Path(name): Path<String>) -> Answer {
    reply::ok(ScheduleView::from(door.call(GetSchedule(name)).await?))
}

/// Remove a schedule
#[utoipa::path(
    delete, path = "/v1/schedules/{name}", tag = "schedules",
    params(("name" = String, Path, description = "The schedule's name.")),
    responses((status = 204, description = "It is gone. What it has queued stays."))
)]
async fn remove_schedule(door: Door, Path(name): Path<String>) -> Answer {
    door.call(RemoveSchedule(name)).await?;
    reply::no_content()
}

/// Pause a schedule
#[utoipa::path(
    post, path = "/v1/schedules/{name}/pause", tag = "schedules",
    params(("name" = String, Path, description = "The schedule's name.")),
    responses((status = 200, body = ScheduleView, description = "It fires no more until it is resumed."))
)]
async fn pause_schedule(door: Door, Path(name): Path<String>) -> Answer {
    reply::ok(ScheduleView::from(&door.call(PauseSchedule(name)).await?))
}

/// Resume a schedule
#[utoipa::path(
    post, path = "/v1/schedules/{name}/resume", tag = "schedules",
    params(("name" = String, Path, description = "The schedule's name.")),
    responses((status = 200, body = ScheduleView, description = "It fires again from now on."))
)]
async fn resume_schedule(door: Door, Path(name): Path<String>) -> Answer {
    reply::ok(ScheduleView::from(&door.call(ResumeSchedule(name)).await?))
}

/// Fire a schedule once now
#[utoipa::path(
    post, path = "/v1/schedules/{name}/trigger", tag = "schedules",
    params(
        ("name" = String, Path, description = "The schedule's name."),
        ("Idempotency-Key" = Option<String>, Header, description = "A second request with this key fires nothing, and gets the first firing."),
    ),
    responses((status = 200, body = FiringView, description = "What came of the firing."))
)]
async fn trigger_schedule(door: Door, Path(name): Path<String>, headers: HeaderMap) -> Answer {
    let trigger = TriggerSchedule {
        key: idempotency_key(&headers),
        ..TriggerSchedule::new(name)
    };
    reply::ok(FiringView::from(door.call(trigger).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct CronQuery {
    /// As in a crontab, such as `0 9 * * mon`.
    cron: String,
    /// Its zone. The default is the config's, or else the system's.
    timezone: Option<String>,
    /// Starts after this time. The default is now.
    from: Option<String>,
    /// How many at most.
    #[serde(default)]
    #[param(value_type = usize, required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

/// List when a cron expression would fire
#[utoipa::path(
    get, path = "/v1/cron", tag = "schedules", params(CronQuery),
    responses((status = 200, body = CronTimes, description = "Its next times."))
)]
async fn list_cron_times(door: Door, Query(query): Query<CronQuery>) -> Answer {
    let zone = door.channels().settings.zone(query.timezone.as_deref())?;
    let from = query.from.as_deref().unwrap_or("now");
    reply::ok(CronTimes::of(
        &query.cron,
        &zone,
        from,
        query.limit.0,
        door.now(),
    )?)
}
