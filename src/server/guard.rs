//! What every request passes on its way to a handler: the check of its caller, and the limits.

use std::sync::Arc;

use ak::Caller;
use axum::body::Body;
use axum::extract::{MatchedPath, Request};
use axum::middleware::Next;
use axum::response::Response;
use http::header::{CACHE_CONTROL, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};

use super::body::{self, Admitted, Syntax};
use super::budget::Budgets;
use super::connections::Connection;
use super::running;
use crate::api::{self, BodyKind, Operations};
use crate::handling::{Answer, App, Problem, is_cross_site};
use crate::web;

const MAX_BODY_BYTES: usize = 8 << 20;
/// The limit for a route that needs no token.
const MAX_PUBLIC_BODY_BYTES: usize = 16 << 10;

/// What all requests share.
pub struct Site {
    app: Arc<App>,
    operations: Operations,
    budgets: Arc<Budgets>,
}

impl Site {
    pub fn new(app: Arc<App>, operations: Operations) -> Self {
        Self {
            app,
            operations,
            budgets: Arc::new(Budgets::new()),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Front {
    Api,
    Dashboard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Public,
    /// The caller must have the token.
    Private,
}

pub async fn answer(
    site: &Site,
    front: Front,
    access: Access,
    mut request: Request,
    next: Next,
) -> Response {
    let refusal = match front {
        Front::Api => refuse_api_caller(&site.app, access, &request),
        Front::Dashboard => refuse_browser(&site.app, access, &request),
    };
    if let Some(response) = refusal {
        return with_common_headers(response);
    }
    if access == Access::Private {
        request.extensions_mut().insert(Caller::Remote);
        if let Some(connection) = request.extensions().get::<Connection>() {
            connection.mark_authenticated();
        }
    }
    let answer = run_within_limits(site, front, access, request, next).await;
    let response = answer.unwrap_or_else(|problem| match front {
        Front::Api => api::write_problem(problem),
        Front::Dashboard => web::problem_page(problem),
    });
    with_common_headers(response)
}

fn refuse_api_caller(app: &App, access: Access, request: &Request) -> Option<Response> {
    let has_token = || {
        app.token
            .current()
            .is_some_and(|token| token.is_bearer(request.headers()))
    };
    if access == Access::Public || has_token() {
        return None;
    }
    let advice =
        "send `Authorization: Bearer` with AK_API_TOKEN, or the token in content/api-token";
    Some(api::write_problem(Problem::new(
        StatusCode::UNAUTHORIZED,
        advice,
    )))
}

fn refuse_browser(app: &App, access: Access, request: &Request) -> Option<Response> {
    let is_read = request.method().is_safe();
    if !is_read && is_cross_site(request.headers()) {
        let refusal = "the request came from another site, so nothing was done";
        return Some(web::problem_page(Problem::new(
            StatusCode::FORBIDDEN,
            refusal,
        )));
    }
    if access == Access::Public {
        return None;
    }
    match app.token.current() {
        Some(token) if token.is_signed_in(request.headers(), app.ak.clock.now()) => None,
        _ => Some(web::ask_for_token(request)),
    }
}

async fn run_within_limits(
    site: &Site,
    front: Front,
    access: Access,
    request: Request,
    next: Next,
) -> Answer {
    let (head, body) = request.into_parts();
    let route = head.extensions.get::<MatchedPath>();
    let operation = route.and_then(|route| site.operations.find(route.as_str(), &head.method));
    let syntax = match (front, operation.map(|operation| operation.body)) {
        (Front::Dashboard, _) => Syntax::Form,
        (Front::Api, Some(BodyKind::File)) => Syntax::File,
        (Front::Api, _) => Syntax::Json,
    };
    let limit = match access {
        Access::Public => MAX_PUBLIC_BODY_BYTES,
        Access::Private => MAX_BODY_BYTES,
    };
    let Admitted { body, share } = body::read(body, syntax, limit, &site.budgets).await?;
    if let Some(operation) = operation {
        if let Some(query) = head.uri.query() {
            operation.check_query(query)?;
        }
        operation.check_body(&body)?;
    }

    let request = Request::from_parts(head, Body::from(body));
    if access == Access::Public && request.method().is_safe() {
        // Public replies are small or built into the program. They are not counted, so that a client
        // without the token cannot use up the budget.
        running::run_handler(request, next).await
    } else if request.method().is_safe() {
        running::run_read(request, next, &site.budgets).await
    } else {
        running::run_write(request, next, share, site.budgets.clone()).await
    }
}

fn with_common_headers(mut response: Response) -> Response {
    let is_unavailable = response.status() == StatusCode::SERVICE_UNAVAILABLE;
    let headers = response.headers_mut();
    headers
        .entry(CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if is_unavailable {
        headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
