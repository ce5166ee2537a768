//! One request for one message, and what its reply means.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::rehearsal;
use crate::model::channel::Destination;
use crate::model::channel::fit;
use crate::model::channel::kind::{Kind, Message, Reading, Retraction};
use crate::model::delivery::budget::SMALL_POST_BYTES;
use crate::model::delivery::lane::Claim;
use crate::model::delivery::retry::{MAX_STRIKES, Report, Trouble};
use crate::model::owner::Lease;
use crate::model::panics;
use crate::model::post::{Attempt, Content, Details, Outcome};
use crate::model::text::excerpt;
use crate::model::time::clock::{Clock, Moment};
use crate::outbound::{Limits, Outbound, Reply, SendError, budget_reset, retry_after};

const MAX_REPLY_BYTES: usize = 64 << 10;
const KEPT_REPLY_CHARS: usize = 300;
/// How much of a large post's text its claim keeps, for an alert to quote.
const KEPT_BODY_CHARS: usize = 200;

/// A retraction waits out a rate limit only if it is shorter than this, because a command is waiting for it.
const LONGEST_RETRACTION_WAIT: Duration = Duration::from_secs(10);

/// Large posts are prepared on other threads, this many at a time.
static PREPARING: Semaphore = Semaphore::const_new(2);

/// What must be remembered of a request to read its reply.
pub struct Sent {
    destination: Arc<Destination>,
    at: Timestamp,
    part: u32,
}

/// What came of trying to send one message.
pub enum ExchangeResult {
    Replied {
        reply: Reply,
        more_parts: bool,
    },
    Failed(SendError),
    /// No request could be made of the message, for this reason.
    Unsendable(String),
}

struct Prepared {
    request: Request<Bytes>,
    more_parts: bool,
}

/// Prepares the next message of `claim`. The request leaves when the future is polled.
///
/// The content of a large post moves from `claim` into the future, which frees it as soon as the request is built.
pub fn begin(
    claim: &mut Claim,
    to: &Arc<Destination>,
    outbound: &Outbound,
    lease: &Lease,
    now: Timestamp,
) -> (Sent, LocalBoxFuture<'static, ExchangeResult>) {
    let sent = Sent {
        destination: to.clone(),
        at: now,
        part: claim.progress.parts_sent + 1,
    };
    let limits = limits(to, &claim.content.details);
    let kind = to.kind;
    let outbound = outbound.clone();
    if claim.content.body.len() <= SMALL_POST_BYTES && !rehearsal::is_needed(claim) {
        let exchange = deliver(prepare(claim, to, now), kind, limits, outbound);
        // All requests run in one task, so Tokio's budget of polls for a task would starve them.
        return (sent, Box::pin(tokio::task::unconstrained(exchange)));
    }

    let whole = take_content(claim);
    let to = to.clone();
    let lease = lease.clone();
    let exchange = async move {
        let permit = PREPARING.acquire().await;
        if rehearsal::is_needed(&whole)
            && let Some(danger) = rehearsal::find_danger(&whole, &to).await
        {
            return ExchangeResult::Unsendable(danger);
        }
        let prepared = tokio::task::spawn_blocking(move || prepare(&whole, &to, now)).await;
        drop(permit);
        match prepared {
            Ok(prepared) if lease.is_held() => deliver(prepared, kind, limits, outbound).await,
            _ => {
                let cause = "ak was held up while it prepared the request".to_owned();
                ExchangeResult::Failed(SendError::Exhausted(cause))
            }
        }
    };
    (sent, Box::pin(tokio::task::unconstrained(exchange)))
}

/// Returns a copy of `claim` that owns its content. `claim` keeps only what an alert needs.
fn take_content(claim: &mut Claim) -> Claim {
    let summary = Content {
        body: excerpt(&claim.content.body, KEPT_BODY_CHARS),
        details: Details {
            origin: claim.content.details.origin.clone(),
            ..Details::default()
        },
    };
    let content = std::mem::replace(&mut claim.content, summary);
    Claim {
        content,
        ..claim.clone()
    }
}

fn prepare(claim: &Claim, to: &Destination, now: Timestamp) -> Result<Prepared, String> {
    panics::catch(|| build(claim, to, now))
        .map_err(|panic| format!("ak could not build its request ({panic})"))?
}

fn build(claim: &Claim, to: &Destination, now: Timestamp) -> Result<Prepared, String> {
    let index = claim.progress.parts_sent as usize;
    let texts = fit::messages_to_send(&claim.content, to).map_err(|error| error.to_string())?;
    let Some(text) = texts.get(index) else {
        return Err(
            "its channel has changed since its first messages went out; publish the rest anew"
                .to_owned(),
        );
    };
    let title = if index == 0 {
        claim.content.details.title.as_deref()
    } else {
        None
    };
    let message = Message {
        id: &claim.id,
        part: claim.progress.parts_sent,
        earlier_ids: &claim.earlier_ids,
        text,
        title,
        details: &claim.content.details,
        scheduled_at: claim.scheduled_at,
        now,
    };
    let request = to
        .kind
        .request(builder(to), to, &message)
        .map_err(cannot_build)?;
    Ok(Prepared {
        request,
        more_parts: texts.len() > index + 1,
    })
}

fn cannot_build(error: http::Error) -> String {
    format!("cannot build the request: {error}")
}

async fn deliver(
    prepared: Result<Prepared, String>,
    kind: &'static dyn Kind,
    limits: Limits,
    outbound: Outbound,
) -> ExchangeResult {
    let prepared = match prepared {
        Ok(prepared) => prepared,
        Err(why) => return ExchangeResult::Unsendable(why),
    };
    match send(prepared.request, kind, limits, &outbound).await {
        Ok(reply) => ExchangeResult::Replied {
            reply,
            more_parts: prepared.more_parts,
        },
        Err(error) => ExchangeResult::Failed(error),
    }
}

fn builder(to: &Destination) -> http::request::Builder {
    let mut builder = Request::post(to.endpoint.clone())
        .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
        .header(
            USER_AGENT,
            HeaderValue::from_static(to.kind.profile().user_agent),
        );
    if let Some(credentials) = &to.authorization {
        builder = builder.header(AUTHORIZATION, credentials);
    }
    builder
}

fn limits(to: &Destination, details: &Details) -> Limits {
    Limits {
        timeout: to.timeout,
        max_reply_bytes: MAX_REPLY_BYTES,
        reuse_connection: to.kind.profile().idempotent,
        public_only: details.public_only,
    }
}

/// Sends `request`, and sends it once more if a chat service answers that the destination has moved.
async fn send(
    request: Request<Bytes>,
    kind: &dyn Kind,
    limits: Limits,
    outbound: &Outbound,
) -> Result<Reply, SendError> {
    if !kind.profile().chat {
        return outbound.send(request, limits).await;
    }
    let copy = Box::new(request.clone());
    let reply = outbound.send(request, limits).await?;
    if !reply.response.status().is_client_error() {
        return Ok(reply);
    }
    match panics::catch(|| kind.redirect(*copy, &reply.response)) {
        Ok(Some(request)) => Box::pin(outbound.send(request, limits)).await,
        _ => Ok(reply),
    }
}

/// Deletes one message, and waits out short rate limits. Returns `None` if the kind cannot delete messages.
pub async fn retract(
    what: &Retraction<'_>,
    to: &Arc<Destination>,
    outbound: &Outbound,
    clock: &Clock,
) -> Option<Attempt> {
    let mut tries = 1;
    loop {
        let report = try_to_retract(what, to, outbound, clock).await?;
        let may_try_again = report.attempt.outcome == Outcome::RateLimited && tries < MAX_STRIKES;
        match report.wait {
            Some(wait) if may_try_again && wait < LONGEST_RETRACTION_WAIT => {
                tokio::time::sleep(wait).await;
            }
            _ => return Some(report.attempt),
        }
        tries += 1;
    }
}

async fn try_to_retract(
    what: &Retraction<'_>,
    to: &Arc<Destination>,
    outbound: &Outbound,
    clock: &Clock,
) -> Option<Report> {
    let sent = Sent {
        destination: to.clone(),
        at: clock.now(),
        part: 1,
    };
    let result = match to.kind.retract(builder(to), to, what)? {
        Ok(request) => send(request, to.kind, limits(to, what.details), outbound).await,
        Err(error) => Err(SendError::NotSent(cannot_build(error))),
    };
    let was_already_deleted = result.as_ref().is_ok_and(|reply| {
        panics::catch(|| to.kind.read(&reply.response).already_retracted) == Ok(true)
    });
    let result = match result {
        Ok(reply) => ExchangeResult::Replied {
            reply,
            more_parts: false,
        },
        Err(error) => ExchangeResult::Failed(error),
    };
    let mut report = sent.report(result, clock.now());
    if was_already_deleted || report.attempt.outcome == Outcome::Delivered {
        report.attempt.outcome = Outcome::Retracted;
    }
    report.attempt.remote_id = Some(what.remote_id.to_owned());
    Some(report)
}

/// What a status says by itself.
fn outcome_of(status: StatusCode) -> Outcome {
    match status.as_u16() {
        200..=299 => Outcome::Delivered,
        410 => Outcome::Gone,
        429 => Outcome::RateLimited,
        // A gateway gives these after it has passed the request on.
        502 | 504 | 520..=529 => Outcome::Unknown,
        _ => Outcome::Failed,
    }
}

impl Sent {
    pub fn report(self, result: ExchangeResult, now: Timestamp) -> Report {
        let attempt = Attempt {
            at: self.at,
            outcome: Outcome::Failed,
            part: self.part,
            duration_ms: now
                .after(self.at)
                .as_millis()
                .try_into()
                .unwrap_or(u32::MAX),
            http_status: None,
            reply: String::new(),
            remote_id: None,
            remote_home: None,
        };
        let mut report = Report {
            attempt,
            more_parts: false,
            wait: None,
            trouble: None,
        };
        let cause = match result {
            ExchangeResult::Replied { reply, more_parts } => {
                report.more_parts = more_parts;
                self.read_reply(&reply.response, &mut report, now);
                return report;
            }
            ExchangeResult::Unsendable(why) => {
                report.trouble = Some(Trouble::Unsendable);
                why
            }
            ExchangeResult::Failed(SendError::NotSent(cause)) => {
                report.trouble = Some(Trouble::Unreachable);
                cause
            }
            ExchangeResult::Failed(SendError::Exhausted(cause)) => {
                report.trouble = Some(Trouble::Exhausted);
                cause
            }
            ExchangeResult::Failed(SendError::NoReply(cause)) => {
                report.attempt.outcome = Outcome::Unknown;
                cause
            }
        };
        report.attempt.reply = self.safe_excerpt(&cause);
        report
    }

    /// The start of `text`, without the destination's secrets.
    fn safe_excerpt(&self, text: &str) -> String {
        excerpt(&self.destination.scrubber.scrub(text), KEPT_REPLY_CHARS)
    }

    /// Fills in `report` from `response`. The status decides the outcome even if the body broke off or cannot be read.
    fn read_reply(&self, response: &Response<Bytes>, report: &mut Report, now: Timestamp) {
        report.attempt.http_status = Some(response.status().as_u16());
        report.attempt.outcome = outcome_of(response.status());
        let read = panics::catch(|| self.read_headers_and_body(response, report, now));
        if let Err(panic) = read {
            report.attempt.reply =
                self.safe_excerpt(&format!("ak could not read the reply ({panic})"));
        }
    }

    fn read_headers_and_body(
        &self,
        response: &Response<Bytes>,
        report: &mut Report,
        now: Timestamp,
    ) {
        let reading = self.destination.kind.read(response);
        report.attempt.reply = if response.status().is_redirection() {
            "redirects are not followed; use the final URL".to_owned()
        } else {
            self.safe_excerpt(&String::from_utf8_lossy(response.body()))
        };
        report.wait = budget_reset(response.headers(), now);
        if response.status().is_success() {
            self.read_success(reading, report);
        } else {
            read_failure(response, &reading, report, now);
        }
    }

    fn read_success(&self, reading: Reading, report: &mut Report) {
        let to = &*self.destination;
        if let Some(id) = reading.remote_id {
            report.attempt.remote_id = Some(self.safe_excerpt(&id));
            report.attempt.remote_home = Some(to.fingerprint());
        }
        // A server that only speaks the service's protocol does not have its limits.
        if report.wait.is_none() && to.kind.recognises(to.url.expose()) {
            report.wait = to.kind.spacing(to);
        }
    }
}

fn read_failure(
    response: &Response<Bytes>,
    reading: &Reading,
    report: &mut Report,
    now: Timestamp,
) {
    let status = response.status();
    let asked_wait = reading
        .retry_after
        .or_else(|| retry_after(response.headers(), now));
    report.wait = asked_wait.or(report.wait);
    if reading.gone && report.attempt.outcome == Outcome::Failed {
        report.attempt.outcome = Outcome::Gone;
    } else if status == StatusCode::SERVICE_UNAVAILABLE && asked_wait.is_some() {
        report.trouble = Some(Trouble::Unreachable);
    } else if matches!(
        status,
        StatusCode::INTERNAL_SERVER_ERROR | StatusCode::SERVICE_UNAVAILABLE
    ) {
        report.trouble = Some(Trouble::ServerError);
    }
}
