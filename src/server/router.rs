//! Putting the routes of the API and the dashboard behind their guards.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use http::StatusCode;

use super::guard::{self, Access, Front, Site};
use crate::handling::{App, Problem};
use crate::{api, web};

pub fn build(app: Arc<App>) -> Router {
    let api = api::routes();
    let site = Arc::new(Site::new(app.clone(), api.operations));
    let guarded = |routes: Router<Arc<App>>, front: Front, access: Access| {
        let check = move |State(site): State<Arc<Site>>, request: Request, next: Next| async move {
            guard::answer(&site, front, access, request, next).await
        };
        routes
            .method_not_allowed_fallback(wrong_method)
            .route_layer(middleware::from_fn_with_state(site.clone(), check))
    };
    Router::new()
        .fallback(no_such_route)
        .layer(middleware::from_fn_with_state(
            site.clone(),
            guard_unknown_path,
        ))
        .merge(guarded(api.public, Front::Api, Access::Public))
        .merge(guarded(api.private, Front::Api, Access::Private))
        .merge(guarded(
            web::public_routes(),
            Front::Dashboard,
            Access::Public,
        ))
        .merge(guarded(
            web::private_routes(),
            Front::Dashboard,
            Access::Private,
        ))
        .with_state(app)
}

/// A path that no route has belongs to the dashboard if a browser asks for it.
fn front_for(request: &Request) -> Front {
    let accept = request.headers().get("accept");
    if accept.is_some_and(|accept| accept.as_bytes().starts_with(b"text/html")) {
        Front::Dashboard
    } else {
        Front::Api
    }
}

async fn guard_unknown_path(
    State(site): State<Arc<Site>>,
    request: Request,
    next: Next,
) -> Response {
    guard::answer(&site, front_for(&request), Access::Private, request, next).await
}

async fn no_such_route(request: Request) -> Problem {
    let detail = match front_for(&request) {
        Front::Dashboard => "there is no such page",
        Front::Api => "no such route; /openapi.json lists them",
    };
    Problem::new(StatusCode::NOT_FOUND, detail)
}

async fn wrong_method() -> Problem {
    let detail = "this path does not take that method; the Allow header lists those that it does";
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)
}
