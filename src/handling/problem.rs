//! Why a request failed. The API shows it as RFC 9457 problem details, and the dashboard as a page.

use ak::Error;
use ak::model::error::{Advice, Code, ContentError};
use ak::model::secret::hide_urls;
use ak::model::time::when::TimeError;
use axum::response::{IntoResponse, Response};
use http::StatusCode;

/// What a handler returns.
pub type Answer<T = Response> = Result<T, Problem>;

#[derive(Clone, Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub code: &'static str,
    pub detail: String,
    pub advice: Vec<Advice>,
}

impl Problem {
    /// A problem with the request itself, which takes its code from `status`.
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let code = match status {
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::FORBIDDEN => Code::Forbidden.name(),
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => "no_such_route",
            StatusCode::REQUEST_TIMEOUT => "timeout",
            StatusCode::PAYLOAD_TOO_LARGE => Code::OverLimit.name(),
            StatusCode::INTERNAL_SERVER_ERROR => "bug",
            StatusCode::SERVICE_UNAVAILABLE => "not_ready",
            _ => Code::BadValue.name(),
        };
        Self {
            status,
            code,
            detail: hide_urls(&detail.to_string()),
            advice: Vec::new(),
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

/// The response only carries the problem. The guard of the API or the dashboard then writes it in its own form.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = error.code();
        Self {
            code: code.name(),
            advice: error.advice(),
            ..Self::new(status_for(code), error)
        }
    }
}

fn status_for(code: Code) -> StatusCode {
    match code {
        Code::BadValue
        | Code::BadTime
        | Code::UnknownChannel
        | Code::UnknownNode
        | Code::BadContent
        | Code::TooLong
        | Code::OverLimit
        | Code::BadUrl
        | Code::BadDag
        | Code::BadRows
        | Code::ChannelUnresolved => StatusCode::UNPROCESSABLE_ENTITY,
        Code::PostNotFound | Code::JobNotFound | Code::ScheduleNotFound | Code::DagNotFound => {
            StatusCode::NOT_FOUND
        }
        Code::WrongStatus
        | Code::GoneOut
        | Code::Conflict
        | Code::CannotRun
        | Code::KeyOfFailedPost
        | Code::NotRetracted => StatusCode::CONFLICT,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::NotDelivered => StatusCode::BAD_GATEWAY,
        Code::BadConfig
        | Code::File
        | Code::Store
        | Code::Busy
        | Code::Stopped
        | Code::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
    }
}

crate::failure::through_the_library_error!(Problem: ContentError, TimeError);
