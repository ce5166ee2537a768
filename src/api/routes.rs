//! The table of routes, from which both the router and the OpenAPI document are made.

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::{Method, StatusCode};
use serde::de::DeserializeOwned;

use super::openapi::{self, Field};
use super::problem::{Answer, Problem};
use super::{Api, health, jobs, posts, schedules};

pub struct Route {
    pub method: &'static str,
    /// At most one segment is a `{name}`.
    pub path: &'static str,
    pub summary: &'static str,
    pub query: &'static [Field],
    /// The fields of its JSON body, if it takes one.
    pub body: Option<&'static [Field]>,
    /// The statuses of a success.
    pub answers: &'static [u16],
    pub is_public: bool,
    pub handle: for<'a> fn(&'a Api, Call) -> LocalBoxFuture<'a, Answer>,
}

pub struct Call {
    /// The value of the path's `{name}`.
    pub name: String,
    pub head: http::request::Parts,
    pub body: Bytes,
}

macro_rules! route {
    ($method:literal $path:literal => $handler:path, $summary:literal $(, $key:ident: $value:expr)*) => {
        Route {
            $($key: $value,)*
            ..Route {
                method: $method, path: $path, summary: $summary, query: &[], body: None, answers: &[200], is_public: false,
                handle: |api, call| Box::pin($handler(api, call)),
            }
        }
    };
}

pub static ROUTES: &[Route] = &[
    route!("POST" "/v1/posts" => posts::create, "Queue a post; 200 if its key is taken", body: Some(posts::ROW), answers: &[201, 200]),
    route!("POST" "/v1/posts/batch" => posts::create_many, "Queue all of some posts, or none", body: Some(posts::BATCH), answers: &[201]),
    route!("GET" "/v1/posts" => posts::list, "A page of posts in scheduled order", query: posts::PAGE),
    route!("GET" "/v1/posts/{id}" => posts::show, "A post with its attempts"),
    route!("PATCH" "/v1/posts/{id}" => posts::edit, "Change a pending or failed post", body: Some(posts::EDIT)),
    route!("DELETE" "/v1/posts/{id}" => posts::cancel, "Remove a post", answers: &[204]),
    route!("POST" "/v1/posts/{id}/retry" => posts::retry, "Give a failed post a fresh run of attempts"),
    route!("POST" "/v1/jobs" => jobs::create, "Start a job of a DAG in the home's dags folder", query: jobs::WAIT, body: Some(jobs::NEW), answers: &[201, 200]),
    route!("GET" "/v1/jobs" => jobs::list, "The jobs in the registry, or those that have ended", query: jobs::SELECTION),
    route!("GET" "/v1/jobs/{id}" => jobs::show, "A job with its results", query: jobs::WAIT),
    route!("DELETE" "/v1/jobs/{id}" => jobs::remove, "Take a failed or stopped job out of the registry"),
    route!("GET" "/v1/jobs/{id}/logs" => jobs::logs, "A page of a job's log", query: jobs::AFTER),
    route!("POST" "/v1/jobs/{id}/stop" => jobs::stop, "End what a job is running"),
    route!("POST" "/v1/jobs/{id}/cancel" => jobs::cancel, "End a job for good"),
    route!("POST" "/v1/jobs/{id}/retry" => jobs::retry, "Go on from what failed or was stopped", body: Some(jobs::RETRY)),
    route!("POST" "/v1/jobs/{id}/approve" => jobs::approve, "Let an approval through", body: Some(jobs::APPROVAL)),
    route!("POST" "/v1/jobs/{id}/reject" => jobs::reject, "Turn an approval down", body: Some(jobs::REJECTION)),
    route!("POST" "/v1/schedules" => schedules::put, "Add or replace a schedule", body: Some(schedules::NEW), answers: &[201]),
    route!("GET" "/v1/schedules" => schedules::list, "All schedules"),
    route!("GET" "/v1/schedules/{name}" => schedules::show, "A schedule with its latest firings"),
    route!("DELETE" "/v1/schedules/{name}" => schedules::remove, "Remove a schedule", answers: &[204]),
    route!("POST" "/v1/schedules/{name}/pause" => schedules::pause, "Fire no more until resumed"),
    route!("POST" "/v1/schedules/{name}/resume" => schedules::resume, "Fire again from now on"),
    route!("POST" "/v1/schedules/{name}/trigger" => schedules::trigger, "Fire once now"),
    route!("GET" "/healthz" => health::alive, "The process answers", is_public: true),
    route!("GET" "/readyz" => health::ready, "The store can be written and the scheduler is ticking", is_public: true),
    route!("GET" "/metrics" => health::metrics, "Prometheus metrics"),
    route!("GET" "/openapi.json" => openapi::document, "This document"),
];

/// The value of `{name}`, or nothing if `pattern` has none, if `path` fits it.
fn fit<'a>(pattern: &str, path: &'a str) -> Option<&'a str> {
    let Some((head, rest)) = pattern.split_once('{') else { return (pattern == path).then_some("") };
    path.strip_prefix(head)?
        .strip_suffix(rest.split_once('}')?.1)
        .filter(|name| !name.is_empty() && !name.contains('/'))
}

pub fn find(method: &Method, path: &str) -> Result<(&'static Route, String), Problem> {
    let first = ROUTES.iter().find(|route| fit(route.path, path).is_some());
    let pattern =
        first.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "no such route; /openapi.json lists them"))?.path;
    let here = || ROUTES.iter().filter(|route| route.path == pattern);
    let route = here().find(|route| route.method == method).ok_or_else(|| {
        let methods = here().map(|route| route.method).collect::<Vec<_>>().join(", ");
        let mut problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {methods}"));
        problem.allow = methods.try_into().ok();
        problem
    })?;
    Ok((
        route,
        percent_encoding::percent_decode_str(fit(pattern, path).unwrap_or_default()).decode_utf8_lossy().into_owned(),
    ))
}

impl Call {
    /// The body, where none at all is an empty object.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        serde_json::from_slice(if self.body.is_empty() { b"{}" } else { &self.body }).map_err(|error| {
            match error.is_data() {
                true => {
                    Problem::invalid(ak::model::text::explain_unknown(&error.to_string()).unwrap_or(error.to_string()))
                }
                false => Problem::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {error}")),
            }
        })
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let query = serde_urlencoded::from_str(self.head.uri.query().unwrap_or_default());
        query.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("the query is not usable: {error}")))
    }
}
