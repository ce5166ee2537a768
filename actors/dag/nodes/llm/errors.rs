//! What an API's error means: wait, ask differently, or fail.

use std::time::Duration;

use serde_json::Value;

use crate::dag::attempt::Failure;

const BILLING_WORDS: [&str; 6] = [
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "credit_balance",
    "credit balance",
    "spend_limit",
];

/// One request is over the account's limit for a whole minute or day, so no wait makes room for it.
const TOO_LARGE: &str = "request too large";
const SCHEMA_WORDS: [&str; 4] = ["schema", "response_format", "grammar", "structured output"];
/// The HTTP status that goes with each type of error, for an error that comes without one.
const STATUS_OF_TYPE: [(&str, u16); 6] = [
    ("overloaded", 529),
    ("rate_limit", 429),
    ("invalid_request", 400),
    ("authentication", 401),
    ("permission", 403),
    ("not_found", 404),
];
const SERVER_ERROR: u16 = 500;

pub(super) enum NoAnswer {
    /// The model is rate-limited or overloaded, so the same request may succeed later.
    Busy(Failure),
    /// The request was refused or misunderstood. If it had a schema, that may be why.
    Unfit(Failure),
    Failed(Failure),
}

impl From<Failure> for NoAnswer {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub(super) struct ApiError {
    pub status: u16,
    /// The server's own words, without secrets.
    pub cause: String,
    pub retry_after: Option<Duration>,
    /// The server has said that asking again is no use.
    pub is_final: bool,
}

impl From<ApiError> for NoAnswer {
    fn from(error: ApiError) -> Self {
        let lowercase = error.cause.to_lowercase();
        let mentions = |words: &[&str]| words.iter().any(|word| lowercase.contains(word));
        // A spent quota also answers 429, and no wait mends that.
        if error.status == 402 || mentions(&BILLING_WORDS) {
            return Self::Failed(Failure::permanent(format!(
                "the model's account cannot pay; check its billing. {}",
                error.cause
            )));
        }
        if mentions(&[TOO_LARGE]) {
            return Self::Failed(Failure::permanent(format!(
                "the request is over the account's limit; shorten the prompt or lower `max_tokens`. {}",
                error.cause
            )));
        }
        let may_pass = matches!(error.status, 408 | 409 | 429 | 500..) && !error.is_final;
        let failure = Failure {
            permanent: !may_pass,
            retry_after: error.retry_after,
            ..Failure::new(&error.cause)
        };
        match error.status {
            429 | 503 | 529 if may_pass => Self::Busy(failure),
            // Many servers do not say what they dislike about a request.
            400 | 422 => Self::Unfit(failure),
            500 | 501 if mentions(&SCHEMA_WORDS) => Self::Unfit(failure),
            _ => Self::Failed(failure),
        }
    }
}

/// The error that a reply holds although its status is 200. Gateways send that status before the model has answered.
pub(super) fn error_within(reply: &Value) -> Option<&Value> {
    let places = [&reply["error"], &reply["choices"][0]["error"]];
    places.into_iter().find(|error| match error {
        Value::Object(fields) => !fields.is_empty(),
        Value::String(text) => !text.is_empty(),
        _ => false,
    })
}

/// The HTTP status that `error` would have had by itself.
pub(super) fn status_of(error: &Value) -> u16 {
    let code = error["code"].to_string();
    if let Ok(status @ 400..600) = code.trim_matches('"').parse() {
        return status;
    }
    let names = format!("{} {code}", error["type"]);
    let known = STATUS_OF_TYPE.iter().find(|(word, _)| names.contains(word));
    known.map_or(SERVER_ERROR, |(_, status)| *status)
}
