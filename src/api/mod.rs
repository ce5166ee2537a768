//! The HTTP API. Each handler turns its input into a request for the service, and the reply into JSON.

mod channels;
mod dags;
mod health;
mod jobs;
mod metrics;
mod openapi;
mod operations;
mod paging;
mod post_files;
mod posts;
mod problem_details;
mod publishing;
mod reply;
mod schedules;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;

pub use self::jobs::LONGEST_WAIT;
pub use self::operations::{BodyKind, Operations};
pub use self::problem_details::write_problem;
use crate::handling::App;

/// The API's routes, and what each of them takes.
pub struct Routes {
    /// The probes, which need no token.
    pub public: Router<Arc<App>>,
    pub private: Router<Arc<App>>,
    pub operations: Operations,
}

/// Builds the routers and the OpenAPI document from the same handlers.
pub fn routes() -> Routes {
    let (public, public_document) = health::probes().split_for_parts();
    let (private, mut document) = OpenApiRouter::new()
        .merge(publishing::routes())
        .merge(posts::routes())
        .merge(post_files::routes())
        .merge(channels::routes())
        .merge(schedules::routes())
        .merge(jobs::routes())
        .merge(dags::routes())
        .merge(health::routes())
        .merge(metrics::routes())
        .split_for_parts();
    document.merge(public_document);
    openapi::complete(&mut document);

    let operations = Operations::of(&document);
    let json = bytes::Bytes::from(document.to_json().expect("the document is plain data"));
    let serve_document = async move || ([(http::header::CONTENT_TYPE, "application/json")], json);
    Routes {
        public,
        private: private.route("/openapi.json", get(serve_document)),
        operations,
    }
}
