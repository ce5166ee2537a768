//! Answers, and errors as RFC 9457 problem details.

use ak::Error;
use ak::model::error::{Class, ContentError};
use ak::model::secret::hide_urls;
use ak::model::time::when::TimeError;
use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use serde::Serialize;
use serde_json::json;

pub type Answer = Result<Response<Bytes>, Problem>;

pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
    /// The methods that the path does take, for the `Allow` header of a 405.
    pub allow: Option<HeaderValue>,
}

pub fn respond(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    for (name, value) in [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

pub fn json(status: StatusCode, body: impl Serialize) -> Answer {
    let body = serde_json::to_vec(&body)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(respond(status, "application/json", body))
}

pub fn no_content() -> Answer {
    Ok(respond(StatusCode::NO_CONTENT, "application/json", ""))
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            status,
            detail: hide_urls(&detail.to_string()),
            allow: None,
        }
    }

    pub fn invalid(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self {
            detail: format!("{place}: {}", self.detail),
            ..self
        }
    }
}

impl From<Problem> for Response<Bytes> {
    fn from(problem: Problem) -> Self {
        let status = problem.status;
        let body = json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "detail": problem.detail,
        });
        let mut response = respond(status, "application/problem+json", body.to_string());
        let headers = response.headers_mut();
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if let Some(methods) = problem.allow {
            headers.insert(ALLOW, methods);
        }
        response
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::PostNotFound(_) | Error::JobNotFound(_) | Error::ScheduleNotFound { .. } => {
                StatusCode::NOT_FOUND
            }
            Error::WrongStatus { .. }
            | Error::WrongJobStatus { .. }
            | Error::NotWaiting { .. }
            | Error::PartlySent(_)
            | Error::EditConflict(_)
            | Error::HasGoneOut(_)
            | Error::MayHaveGoneOut(_)
            | Error::UnreadablePost { .. }
            | Error::MayHaveArrived(_)
            | Error::Superseded { .. }
            | Error::CannotRun { .. }
            | Error::JobTakenOver(_) => StatusCode::CONFLICT,
            other => match other.class() {
                Class::Runtime => StatusCode::SERVICE_UNAVAILABLE,
                _ => StatusCode::UNPROCESSABLE_ENTITY,
            },
        };
        Self::new(status, error)
    }
}

crate::failure::through_the_library_error!(Problem: actix::MailboxError, ContentError, TimeError);
