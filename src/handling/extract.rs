//! Extractors like axum's own, whose refusals are [`Problem`]s that name the field.

use ak::model::text::explain_unknown;
use axum::extract::{FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::problem::Problem;

/// The parameter in a route's path.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(value)) => Ok(Self(value)),
            Err(rejection) => Err(Problem::new(rejection.status(), rejection.body_text())),
        }
    }
}

/// The query. A parameter that comes several times fills a list.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = parts.uri.query().unwrap_or_default();
        let fields = serde_html_form::Deserializer::from_bytes(query.as_bytes());
        match serde_path_to_error::deserialize(fields) {
            Ok(query) => Ok(Self(query)),
            Err(error) => Err(Problem::new(
                StatusCode::BAD_REQUEST,
                format!("the query is not usable: {error}"),
            )),
        }
    }
}

/// The body as it came. The server has read it already, within its limits.
pub struct RawBody(pub Bytes);

impl<S: Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        match axum::body::to_bytes(request.into_body(), usize::MAX).await {
            Ok(bytes) => Ok(Self(bytes)),
            Err(error) => Err(Problem::new(StatusCode::BAD_REQUEST, error)),
        }
    }
}

/// A JSON body, whatever its `Content-Type` says, since `curl -d` calls it a form.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned + Send + 'static, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let RawBody(body) = RawBody::from_request(request, state).await?;
        let value = ak::work_on(body.len(), move || parse_json(&body)).await??;
        Ok(Self(value))
    }
}

/// Parses a body. An empty one counts as an empty object.
pub fn parse_json<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Problem> {
    let body = if body.is_empty() { b"{}" } else { body };
    serde_json::from_slice(body).map_err(|error| {
        if !error.is_data() {
            return Problem::new(
                StatusCode::BAD_REQUEST,
                format!("the body is not JSON: {error}"),
            );
        }
        // Tracking the path slows parsing down, so it is done only for a body that has failed.
        let mut json = serde_json::Deserializer::from_slice(body);
        match serde_path_to_error::deserialize::<_, T>(&mut json) {
            Err(located) => bad_field(&located),
            Ok(_) => Problem::invalid(error),
        }
    })
}

fn bad_field(error: &serde_path_to_error::Error<serde_json::Error>) -> Problem {
    let message = error.inner().to_string();
    let message = message.split(" at line ").next().unwrap_or_default();
    if message.starts_with("unknown field")
        && let Some(explanation) = explain_unknown(message)
    {
        return Problem::invalid(explanation);
    }
    match error.path().iter().next() {
        Some(_) => Problem::invalid(format!("`{}`: {message}", error.path())),
        None => Problem::invalid(message),
    }
}

/// Tells a handler that changes something, and so runs on without its client, when that client has gone.
#[derive(Clone)]
pub struct HangUp(watch::Receiver<()>);

impl HangUp {
    /// The client counts as gone once the returned sender has been dropped.
    pub fn new() -> (Self, watch::Sender<()>) {
        let (still_connected, receiver) = watch::channel(());
        (Self(receiver), still_connected)
    }

    pub async fn happened(mut self) {
        while self.0.changed().await.is_ok() {}
    }
}
