//! The probes, and the routes that say how ak is doing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ak::Service;
use ak::model::health::{Concern, ConcernKind};
use ak::requests::{GetHealth, GetStatusReport, StatusReport, StoreStatus};
use axum::Extension;
use axum::extract::State;
use http::StatusCode;
use serde::Serialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reply;
use crate::handling::{Answer, App, Door, Problem};

/// A probe's result is reused for this long, because anyone may ask and each is a synced write.
const PROBE_LIFETIME: Duration = Duration::from_millis(250);

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(get_health))
        .routes(routes!(get_status))
}

/// The routes that need no token.
pub fn probes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(check_alive))
        .routes(routes!(check_ready))
        .layer(Extension(Arc::new(Readiness::default())))
}

#[derive(Default)]
struct Readiness {
    last_probe: Mutex<Option<Probe>>,
}

struct Probe {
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
        *last_probe = Some(Probe {
            at: Instant::now(),
            fault,
        });
        fault
    }
}

/// The answer to a probe.
#[derive(Serialize, ToSchema)]
struct Alive {
    /// Always `ok`.
    status: &'static str,
}

/// Check that the process answers
#[utoipa::path(
    get, path = "/healthz", tag = "health", security(()),
    responses((status = 200, body = Alive, description = "It does."))
)]
async fn check_alive() -> Answer {
    reply::ok(Alive { status: "ok" })
}

/// Check that this daemon is at work
///
/// The answer is 503 if the daemon is stalled, or cannot write to the store.
#[utoipa::path(
    get, path = "/readyz", tag = "health", security(()),
    responses((status = 200, body = Alive, description = "It is."))
)]
async fn check_ready(
    State(app): State<Arc<App>>,
    Extension(readiness): Extension<Arc<Readiness>>,
) -> Answer {
    // This route needs no token, so its answer names no host and no path.
    let cause = match readiness.fault(&app.ak).await {
        None => return check_alive().await,
        Some(ConcernKind::Store) => "the store cannot be written",
        Some(_) => "the daemon is not at work",
    };
    let detail = format!("{cause}; /v1/health and the daemon's log say why");
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail))
}

/// What is wrong with ak or around it.
#[derive(Serialize, ToSchema)]
struct Health {
    /// False if some concern is a fault.
    healthy: bool,
    /// The faults come first.
    concerns: Vec<Concern>,
}

/// List what is wrong
#[utoipa::path(
    get, path = "/v1/health", tag = "health",
    responses((status = 200, body = Health, description = "The concerns, if there are any."))
)]
async fn get_health(door: Door) -> Answer {
    let health = door.call(GetHealth).await?;
    reply::ok(Health {
        healthy: health.fault().is_none(),
        concerns: health.concerns,
    })
}

/// What is stored, who is at work, and what is wrong.
#[derive(Serialize, ToSchema)]
struct Status {
    #[serde(flatten)]
    store: StoreStatus,
    #[serde(flatten)]
    health: Health,
}

/// Show the store, the daemons and what is due
///
/// The answer is 503 if the store does not respond.
#[utoipa::path(
    get, path = "/v1/status", tag = "health",
    responses((status = 200, body = Status, description = "How things stand."))
)]
async fn get_status(door: Door) -> Answer {
    let StatusReport {
        store,
        healthy,
        concerns,
    } = door.call(GetStatusReport::default()).await?;
    let Some(store) = store else {
        let cause = concerns.first().map_or("", |fault| &fault.text);
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, cause));
    };
    let health = Health { healthy, concerns };
    reply::ok(Status { store, health })
}
