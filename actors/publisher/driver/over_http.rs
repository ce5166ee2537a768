//! What all drivers that speak HTTP share: making a request, and the meaning of its reply's status and headers.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::request::Builder;
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use jiff::Timestamp;
use serde_json::Value;

use super::answer::{Answer, Down, Verdict};
use super::steps::{Step, Unsendable};
use crate::model::channel::keys::{Setup, unusable_url};
use crate::model::delivery::memory::Remote;
use crate::model::delivery::policy::UnknownOutcome;
use crate::model::panics;
use crate::model::secret::SecretError;
use crate::outbound::{Limits, Reuse, SendError, budget_reset, request_target, retry_after};

const MAX_REPLY_BYTES: usize = 64 << 10;
const OUR_USER_AGENT: &str = concat!("ak/", env!("CARGO_PKG_VERSION"));

/// A channel's URL, ready for requests.
pub struct Endpoint {
    pub uri: Uri,
    pub user_agent: HeaderValue,
    /// The header made from the user name and password in the URL.
    authorization: Option<HeaderValue>,
}

impl Endpoint {
    pub fn new(setup: &Setup) -> Result<Self, SecretError> {
        let (uri, authorization) = request_target(setup.url.clone()).map_err(unusable_url)?;
        Ok(Self {
            uri,
            user_agent: HeaderValue::from_static(OUR_USER_AGENT),
            authorization,
        })
    }

    /// The start of a JSON POST to the URL.
    pub fn post(&self) -> Builder {
        let mut builder = Request::post(self.uri.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header(USER_AGENT, self.user_agent.clone());
        if let Some(credentials) = &self.authorization {
            builder = builder.header(AUTHORIZATION, credentials);
        }
        builder
    }
}

impl From<http::Error> for Unsendable {
    fn from(error: http::Error) -> Self {
        Self(format!("cannot build the request: {error}"))
    }
}

/// What a reply means beyond its status and the standard headers.
#[derive(Debug, Default)]
pub struct Reading {
    /// The id of the message, which counts only if the reply is a success.
    pub remote_id: Option<String>,
    /// Set if a success is only a step, such as an upload: what the message's next step starts from.
    pub checkpoint: Option<Value>,
    /// What the body says went wrong. It overrules the status, unless that is a rate limit or leaves the outcome unknown.
    pub error: Option<Verdict>,
    /// The wait that the body asks for.
    pub retry_after: Option<Duration>,
    /// The pause that the service wants after a success, where its headers name none.
    pub spacing: Option<Duration>,
    /// The channel's new state.
    pub state: Option<Value>,
}

/// A request extension with the [`Remote::address`] of the message that the request posts.
#[derive(Clone, Debug)]
pub struct Address(pub Value);

/// Sends `request`, and judges its reply with the help of `read`.
pub async fn send(
    mut request: Request<Bytes>,
    step: &Step,
    read: impl FnOnce(&Response<Bytes>) -> Reading,
) -> Answer {
    let profile = step.to.kind.profile();
    let address = request.extensions_mut().remove::<Address>();
    let reuse = match step.to.policy.unknown_outcome {
        _ if profile.idempotent => Reuse::Always,
        UnknownOutcome::Resend => Reuse::WithCare,
        UnknownOutcome::Hold => Reuse::Never,
    };
    let limits = Limits {
        timeout: step.to.timeout,
        max_reply_bytes: MAX_REPLY_BYTES,
        reuse,
        public_only: step.public_only,
    };
    let response = match step.outbound.send(request, limits).await {
        Ok(reply) => reply.response,
        Err(error) => return unanswered(error),
    };

    // The status decides the outcome even if the body broke off or cannot be read.
    let mut text = response.body().clone();
    let mut reading = match panics::catch(|| read(&response)) {
        Ok(reading) => reading,
        Err(panic) => {
            text = format!("ak could not read the reply ({panic})").into();
            Reading::default()
        }
    };
    if response.status().is_redirection() {
        text = "redirects are not followed; use the final URL".into();
    } else if profile.chat && response.status().is_success() {
        if is_web_page(response.body()) {
            text = "the reply is a web page, so the URL leads to a site or a login, not to the service".into();
            reading.error = Some(Verdict::Refused);
        } else if reading.error.is_none() && json(&response)["ok"] == false {
            reading.error = Some(Verdict::Refused);
        }
    }
    let mut answer = judge(&response, reading, text, step.clock.now());
    if let Verdict::Done(Some(remote)) = &mut answer.verdict
        && let Some(Address(address)) = address
    {
        remote.address = address;
    }
    answer
}

/// Like [`send`], for a request that is built in the same step.
pub async fn send_built(
    request: http::Result<Request<Bytes>>,
    step: &Step,
    read: impl FnOnce(&Response<Bytes>) -> Reading,
) -> Answer {
    match request {
        Ok(request) => send(request, step, read).await,
        Err(error) => Answer::new(Verdict::Unsendable, Unsendable::from(error).0),
    }
}

/// A reply's body, or null if it is not a JSON object.
pub fn json(reply: &Response<Bytes>) -> Value {
    serde_json::from_slice(reply.body())
        .ok()
        .filter(Value::is_object)
        .unwrap_or_default()
}

fn unanswered(error: SendError) -> Answer {
    match error {
        SendError::NotSent(cause) => Answer::new(Verdict::Down(Down::Unreachable), cause),
        SendError::Exhausted(cause) => Answer::new(Verdict::Exhausted, cause),
        SendError::NoReply(cause) => Answer::new(Verdict::Unknown, cause),
    }
}

fn judge(response: &Response<Bytes>, reading: Reading, text: Bytes, now: Timestamp) -> Answer {
    let status = response.status();
    let headers = response.headers();
    let budget_wait = budget_reset(headers, now);
    let verdict;
    let wait;
    if status.is_success() && reading.error.is_none() {
        let remote = reading.remote_id.map(|id| Remote {
            id,
            ..Remote::default()
        });
        verdict = match reading.checkpoint {
            Some(checkpoint) => Verdict::GoOn(checkpoint),
            None => Verdict::Done(remote),
        };
        wait = budget_wait.or(reading.spacing);
    } else {
        let asked_wait = reading.retry_after.or_else(|| retry_after(headers, now));
        verdict = verdict_on_failure(status, reading.error, asked_wait);
        wait = asked_wait.or(budget_wait);
    }
    Answer {
        verdict,
        text,
        http_status: Some(status.as_u16()),
        wait,
        state: reading.state,
        warning: None,
    }
}

fn verdict_on_failure(
    status: StatusCode,
    from_body: Option<Verdict>,
    asked_wait: Option<Duration>,
) -> Verdict {
    let from_status = match status.as_u16() {
        429 => return Verdict::RateLimited,
        // A gateway gives these after it has passed the request on.
        502 | 504 | 520..=529 => return Verdict::Unknown,
        410 => Verdict::Gone,
        503 if asked_wait.is_some() => Verdict::Down(Down::Unavailable),
        500 | 503 => Verdict::Down(Down::ServerError),
        501.. => Verdict::Failed,
        _ => Verdict::Refused,
    };
    match from_body {
        // A body that says only that there was an error adds nothing to the status.
        None | Some(Verdict::Refused) => from_status,
        Some(verdict) => verdict,
    }
}

/// Whether `body` is a whole HTML document, such as a login page.
fn is_web_page(body: &[u8]) -> bool {
    const LONGEST_PREAMBLE: usize = 4096;
    let start = String::from_utf8_lossy(&body[..body.len().min(LONGEST_PREAMBLE)]).to_lowercase();
    let mut rest = start.trim_start_matches('\u{feff}').trim_start();
    // Comments and an XML declaration may come before the document.
    for (opening, closing) in [("<?xml", "?>"), ("<!--", "-->")] {
        while rest.starts_with(opening)
            && let Some((_, after)) = rest.split_once(closing)
        {
            rest = after.trim_start();
        }
    }
    ["<!doctype html", "<html", "<head>", "<body"]
        .iter()
        .any(|opening| rest.starts_with(opening))
}
