//! Writing replies.

use axum::response::IntoResponse;
use http::StatusCode;
use serde::Serialize;

use crate::handling::Answer;

pub fn ok(body: impl Serialize) -> Answer {
    Ok(axum::Json(body).into_response())
}

/// A reply of about `bytes`. A large one is written on another thread, so that it delays no other client.
pub async fn sized(
    status: StatusCode,
    bytes: usize,
    body: impl Serialize + Send + 'static,
) -> Answer {
    Ok(ak::work_on(bytes, move || (status, axum::Json(body)).into_response()).await?)
}

pub fn no_content() -> Answer {
    Ok(StatusCode::NO_CONTENT.into_response())
}
