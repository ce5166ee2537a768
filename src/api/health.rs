//! `/healthz`, `/readyz` and `/metrics`.

use std::time::{Duration, Instant};

use ak::messages::{Counts, Survey};
use ak::model::clock::Moment;
use ak::model::metrics::METRICS;
use http::StatusCode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio::sync::Mutex;

use super::Api;
use super::problem::{Answer, Problem, json as answer, respond};
use super::routes::Call;

const PATIENCE: Duration = Duration::from_secs(2);
/// Anyone may ask, and each probe is a synced write.
const PROBE_EVERY: Duration = Duration::from_millis(250);

/// The last probe's time, and what it found wrong.
#[derive(Default)]
pub struct Readiness(Mutex<Option<(Instant, Option<&'static str>)>>);

pub async fn alive(_: &Api, _: Call) -> Answer {
    answer(StatusCode::OK, json!({ "status": "ok" }))
}

impl Api {
    /// Why the daemon cannot do its work, if it cannot.
    pub async fn ailment(&self) -> Option<&'static str> {
        let mut last = self.readiness.0.lock().await;
        if last.is_none_or(|(at, _)| at.elapsed() > PROBE_EVERY) {
            let probe = tokio::time::timeout(PATIENCE, self.ak.ailment()).await;
            *last = Some((Instant::now(), probe.unwrap_or(Some("the scheduler or the store does not answer"))));
        }
        last.and_then(|(_, ailment)| ailment)
    }
}

pub async fn ready(api: &Api, call: Call) -> Answer {
    match api.ailment().await {
        Some(ailment) => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("{ailment}; see the daemon's log"))),
        None => alive(api, call).await,
    }
}

pub async fn metrics(api: &Api, _: Call) -> Answer {
    let (overview, mut registry) = (api.ak.queue.send(Survey).await??, Registry::with_prefix("ak"));
    let (Counts { pending, sending, published, failed }, posts) =
        (overview.counts, Family::<[(&str, &str); 1], Gauge>::default());
    for (status, count) in [("pending", pending), ("sending", sending), ("published", published), ("failed", failed)] {
        posts.get_or_create(&[("status", status)]).set(count as i64);
    }
    registry.register("posts", "Stored posts, by status", posts);
    let gauges = [
        (
            "oldest_overdue_seconds",
            "How late the oldest unsent post is",
            overview.oldest_overdue.map_or(0.0, |at| api.ak.clock.now().after(at).as_secs_f64()),
        ),
        (
            "paused_lanes",
            "Destinations that wait for their rate limit",
            overview.lanes.iter().filter(|lane| lane.paused_until.is_some()).count() as f64,
        ),
        ("jobs_waiting", "Jobs that wait for an approval", overview.jobs_waiting as f64),
        ("daemons", "Daemons on this store", overview.daemons.len() as f64),
    ];
    gauges.into_iter().for_each(|(name, about, value)| registry.register(name, about, ConstGauge::new(value)));
    METRICS.register(&mut registry);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(respond(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", text))
}
