//! The routes that check and draw DAGs. A caller can name only those in the home's `dags` folder.

use std::sync::Arc;

use ak::model::job::JobId;
use ak::requests::{CheckDag, DagReport, DagSource, ListDags, Plot, PlotDag, PlotFormat, PlotJob};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reply;
use crate::handling::{Answer, App, Door, Path, Query};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(list_dags))
        .routes(routes!(get_dag))
        .routes(routes!(plot_dag))
        .routes(routes!(plot_job))
        .routes(routes!(get_dag_schema))
}

/// The DAGs that a caller can start, by name.
#[derive(Serialize, ToSchema)]
struct DagList {
    dags: Vec<DagReport>,
}

/// List the DAGs
#[utoipa::path(
    get, path = "/v1/dags", tag = "dags",
    responses((status = 200, body = DagList, description = "Each DAG, checked."))
)]
async fn list_dags(door: Door) -> Answer {
    let dags = door.call(ListDags).await?;
    reply::ok(DagList { dags })
}

/// Check a DAG
#[utoipa::path(
    get, path = "/v1/dags/{name}", tag = "dags",
    params(("name" = String, Path, description = "NAME, for the file `dags/NAME.yaml` in the home.")),
    responses((status = 200, body = DagReport, description = "Whether it is valid, and can run here."))
)]
async fn get_dag(door: Door, Path(name): Path<String>) -> Answer {
    reply::ok(door.call(CheckDag(name)).await?)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PlotOptions {
    /// The default is `mermaid`.
    format: Option<PlotFormat>,
}

/// Draw a DAG
#[utoipa::path(
    get, path = "/v1/dags/{name}/plot", tag = "dags",
    params(("name" = String, Path, description = "NAME, for the file `dags/NAME.yaml` in the home."), PlotOptions),
    responses((status = 200, body = Plot, description = "The drawing."))
)]
async fn plot_dag(
    door: Door,
    Path(name): Path<String>,
    Query(options): Query<PlotOptions>,
) -> Answer {
    let plot = PlotDag {
        dag: DagSource::Named(name),
        format: options.format.unwrap_or_default(),
    };
    reply::ok(door.call(plot).await?)
}

/// Draw a job with the states of its nodes
#[utoipa::path(
    get, path = "/v1/jobs/{id}/plot", tag = "jobs",
    params(("id" = String, Path, description = "The job's id."), PlotOptions),
    responses((status = 200, body = Plot, description = "The drawing."))
)]
async fn plot_job(door: Door, Path(id): Path<JobId>, Query(options): Query<PlotOptions>) -> Answer {
    let _lock = door.lock_if_large(&id).await?;
    let format = options.format.unwrap_or_default();
    reply::ok(door.call(PlotJob { id, format }).await?)
}

/// Get the JSON Schema of DAG files
#[utoipa::path(
    get, path = "/v1/dag-schema", tag = "dags",
    responses((status = 200, body = HashMap<String, Value>, description = "The schema, for editors."))
)]
async fn get_dag_schema() -> Answer {
    reply::ok(ak::dag::json_schema())
}
