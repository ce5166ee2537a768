//! Errors as RFC 9457 problem details, with advice in the API's terms.

use ak::model::error::Advice;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{self, HeaderValue};
use serde::Serialize;
use utoipa::ToSchema;

use crate::handling::Problem;

pub const CONTENT_TYPE: &str = "application/problem+json";

/// Why a request failed, as RFC 9457 has it.
#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemDetails {
    r#type: &'static str,
    /// The status in words.
    title: &'static str,
    status: u16,
    /// What kind of error it is, such as `post_not_found`.
    code: &'static str,
    /// The cause, and the next step.
    detail: String,
    /// The fields or routes that take that step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hints: Vec<String>,
}

pub fn write_problem(problem: Problem) -> Response {
    let status = problem.status;
    let details = ProblemDetails {
        r#type: "about:blank",
        title: status.canonical_reason().unwrap_or_default(),
        status: status.as_u16(),
        code: problem.code,
        detail: problem.detail,
        hints: problem.advice.iter().filter_map(hint).collect(),
    };
    let content_type = [(header::CONTENT_TYPE, CONTENT_TYPE)];
    let mut response = (status, content_type, axum::Json(details)).into_response();
    if status == StatusCode::UNAUTHORIZED {
        let scheme = HeaderValue::from_static("Bearer");
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, scheme);
    }
    response
}

/// How a caller of the API takes a step, if one can.
fn hint(advice: &Advice) -> Option<String> {
    Some(match advice {
        Advice::Set { option, value } if value.is_empty() => format!("set `{option}` to true"),
        Advice::Set { option, value } => format!("set `{option}` to {value}"),
        Advice::Confirm => "set `confirm` to true".to_owned(),
        Advice::AddChannel => "GET /v1/channels lists the channels".to_owned(),
        Advice::ListPosts => "GET /v1/posts lists the posts".to_owned(),
        Advice::ShowPost(id) => format!("GET /v1/posts/{id} shows the post"),
        Advice::RetryPost(id) => format!("POST /v1/posts/{id}/retry sends it again"),
        Advice::RetractPost(id) => format!("POST /v1/posts/{id}/retract deletes its messages"),
        Advice::RemovePost(id) => format!("POST /v1/posts/{id}/remove deletes its record"),
        Advice::ListJobs => "GET /v1/jobs lists the jobs".to_owned(),
        Advice::ShowJob(id) => format!("GET /v1/jobs/{id} shows the job"),
        Advice::ListDags => "GET /v1/dags lists the DAGs".to_owned(),
        Advice::RestoreBackup | Advice::CreateUtf8Database => return None,
    })
}
