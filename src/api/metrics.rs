//! `/metrics`.

use std::sync::Arc;

use ak::Health;
use ak::metrics::METRICS;
use ak::model::health::ConcernKind;
use ak::model::time::clock::Moment;
use ak::requests::{GetHealth, Overview};
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use strum::VariantArray;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::handling::{Answer, App, Door, Problem};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Gauges that share a name and are told apart by one label.
type LabelledGauges = Family<[(&'static str, &'static str); 1], Gauge>;

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new().routes(routes!(get_metrics))
}

/// Get the metrics for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "health",
    responses((status = 200, body = String, content_type = "text/plain", description = "The metrics, in the OpenMetrics format."))
)]
async fn get_metrics(door: Door) -> Answer {
    let health = door.call(GetHealth).await?;
    let mut registry = Registry::with_prefix("ak");
    register_health(&health, &mut registry);
    if let Some(overview) = &health.overview {
        register_overview(overview, door.now(), &mut registry);
    }
    METRICS.register(&mut registry);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

fn register_health(health: &Health, registry: &mut Registry) {
    let is_healthy = ConstGauge::new(i64::from(health.fault().is_none()));
    registry.register(
        "healthy",
        "1 while ak itself can work, as `ak status` judges it",
        is_healthy,
    );
    let concerns = LabelledGauges::default();
    for kind in ConcernKind::VARIANTS {
        let count = health
            .concerns
            .iter()
            .filter(|concern| concern.kind == *kind)
            .count();
        concerns
            .get_or_create(&[("kind", kind.into())])
            .set(count as i64);
    }
    registry.register("concerns", "What `ak status` lists, by kind", concerns);
}

fn register_overview(overview: &Overview, now: Timestamp, registry: &mut Registry) {
    let counts = overview.counts;
    let posts = LabelledGauges::default();
    for (status, count) in [
        ("pending", counts.pending),
        ("sending", counts.sending),
        ("published", counts.published),
        ("failed", counts.failed),
    ] {
        posts.get_or_create(&[("status", status)]).set(count as i64);
    }
    registry.register("posts", "Stored posts, by status", posts);

    let overdue_seconds = overview
        .oldest_overdue
        .map_or(0.0, |at| now.after(at).as_secs_f64());
    let paused_lanes = overview
        .lanes
        .iter()
        .filter(|lane| lane.paused_until.is_some())
        .count();
    let mut gauge = |name, help, value: f64| registry.register(name, help, ConstGauge::new(value));
    gauge(
        "oldest_overdue_seconds",
        "How late the oldest unsent post is",
        overdue_seconds,
    );
    gauge(
        "paused_lanes",
        "Destinations that wait for their rate limit",
        paused_lanes as f64,
    );
    gauge(
        "jobs_waiting",
        "Jobs that wait for an approval",
        overview.jobs_waiting as f64,
    );
    gauge(
        "daemons",
        "Daemons on this store",
        overview.daemons.len() as f64,
    );
}
