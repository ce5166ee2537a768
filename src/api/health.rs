//! `/healthz`, `/readyz` and `/metrics`.

use std::time::{Duration, Instant};

use ak::messages::Overview;
use ak::metrics::METRICS;
use ak::model::health::ConcernKind;
use ak::model::time::clock::Moment;
use ak::{Health, Service};
use http::StatusCode;
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde_json::json;
use strum::VariantArray;
use tokio::sync::Mutex;

use super::Api;
use super::problem::{Answer, Problem, json as answer, respond};
use super::routes::Call;

/// A probe's result is reused for this long, because anyone may ask and each is a synced write.
const PROBE_LIFETIME: Duration = Duration::from_millis(250);

/// Gauges that share a name and are told apart by one label.
type LabelledGauges = Family<[(&'static str, &'static str); 1], Gauge>;

#[derive(Default)]
pub struct Readiness {
    last_probe: Mutex<Option<CheckWritable>>,
}

struct CheckWritable {
    at: Instant,
    fault: Option<ConcernKind>,
}

impl Readiness {
    /// The kind of fault that keeps this daemon from working, if there is one.
    async fn fault(&self, ak: &Service) -> Option<ConcernKind> {
        let mut last_probe = self.last_probe.lock().await;
        if let Some(probe) = &*last_probe
            && probe.at.elapsed() <= PROBE_LIFETIME
        {
            return probe.fault;
        }
        let fault = ak.own_fault().await.map(|concern| concern.kind);
        *last_probe = Some(CheckWritable {
            at: Instant::now(),
            fault,
        });
        fault
    }
}

pub async fn alive(_: &Api, _: Call) -> Answer {
    answer(StatusCode::OK, json!({ "status": "ok" }))
}

pub async fn ready(api: &Api, call: Call) -> Answer {
    // This route needs no token, so its answer names no host and no path.
    let cause = match api.readiness.fault(&api.ak).await {
        None => return alive(api, call).await,
        Some(ConcernKind::Store) => "the store cannot be written",
        Some(_) => "the daemon is not at work",
    };
    Err(Problem::new(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("{cause}; `ak status` and the daemon's log say why"),
    ))
}

pub async fn show(api: &Api, _: Call) -> Answer {
    let health = api.ak.health().await;
    answer(
        StatusCode::OK,
        json!({ "healthy": health.fault().is_none(), "concerns": health.concerns }),
    )
}

pub async fn metrics(api: &Api, _: Call) -> Answer {
    let health = api.ak.health().await;
    let mut registry = Registry::with_prefix("ak");
    register_health(&health, &mut registry);
    if let Some(overview) = &health.overview {
        register_overview(overview, api.ak.clock.now(), &mut registry);
    }
    METRICS.register(&mut registry);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(respond(
        StatusCode::OK,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
        text,
    ))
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
