//! One request for one message, and what its reply means.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use jiff::Timestamp;

use crate::model::channel::Destination;
use crate::model::clock::Moment;
use crate::model::kind::Message;
use crate::model::lane::Claim;
use crate::model::post::{Attempt, Outcome};
use crate::model::retry::Report;
use crate::model::text::excerpt;
use crate::outbound::{Limits, Outbound, Reply, SendError};

const MAX_REPLY_BYTES: usize = 64 << 10;
const KEPT_REPLY_CHARS: usize = 300;

/// What must be remembered of a request to read its reply.
pub struct Sent {
    destination: Arc<Destination>,
    at: Timestamp,
    part: u32,
    more_parts: bool,
}

/// Prepares the next message of `claim`. The request leaves when the future is polled.
pub fn begin(
    claim: &Claim,
    to: &Arc<Destination>,
    outbound: &Outbound,
    now: Timestamp,
) -> (Sent, impl Future<Output = Result<Reply, SendError>> + use<>) {
    let index = claim.progress.parts_sent;
    let mut parts = to.kind.parts(&claim.content).into_iter().flatten().skip(index as usize);
    let (part, more_parts) = (parts.next(), parts.next().is_some());
    let message = Message {
        id: &claim.id,
        text: part.as_ref().unwrap_or(&claim.content.body),
        title: claim.content.details.title.as_deref().filter(|_| index == 0),
        details: &claim.content.details,
        scheduled_at: claim.scheduled_at,
        now,
    };
    let profile = to.kind.profile();
    let mut builder = Request::post(to.endpoint.clone())
        .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
        .header(USER_AGENT, HeaderValue::from_static(profile.user_agent));
    if let Some(credentials) = &to.authorization {
        builder = builder.header(AUTHORIZATION, credentials);
    }
    let request = to.kind.request(builder, to, &message);
    let limits = Limits { timeout: to.timeout, max_reply_bytes: MAX_REPLY_BYTES, reuse_connection: profile.idempotent };
    let outbound = outbound.clone();
    let exchange = async move {
        let request = request.map_err(|error| SendError::NotSent(format!("cannot build the request: {error}")))?;
        outbound.send(request, limits).await
    };
    (Sent { destination: to.clone(), at: now, part: index + 1, more_parts }, exchange)
}

impl Sent {
    pub fn report(self, result: Result<Reply, SendError>, now: Timestamp) -> Report {
        let keep = |text: &str| excerpt(&self.destination.scrubber.scrub(text), KEPT_REPLY_CHARS);
        let mut attempt = Attempt {
            at: self.at,
            outcome: Outcome::Failed,
            part: self.part,
            duration_ms: now.after(self.at).as_millis().try_into().unwrap_or(u32::MAX),
            http_status: None,
            reply: String::new(),
            remote_id: None,
        };
        let mut wait = None;
        match result {
            Err(SendError::NotSent(cause)) => attempt.reply = keep(&cause),
            Err(SendError::NoReply(cause)) => (attempt.outcome, attempt.reply) = (Outcome::Unknown, keep(&cause)),
            // The status has said what happened, even if the body broke off.
            Ok(Reply { response, .. }) => {
                let (status, reading) = (response.status(), self.destination.kind.read(&response));
                attempt.http_status = Some(status.as_u16());
                attempt.reply = match status.is_redirection() {
                    true => "redirects are not followed; use the final URL".to_owned(),
                    false => keep(&String::from_utf8_lossy(response.body())),
                };
                attempt.remote_id = reading.remote_id.as_deref().map(keep);
                attempt.outcome = match status {
                    _ if status.is_success() => Outcome::Delivered,
                    StatusCode::TOO_MANY_REQUESTS => Outcome::RateLimited,
                    _ if reading.gone || status == StatusCode::GONE => Outcome::Gone,
                    _ => Outcome::Failed,
                };
                wait = reading.retry_after.or_else(|| asked_wait(&response, now));
            }
        }
        Report { attempt, more_parts: self.more_parts, wait, cut_short: false }
    }
}

/// How long the standard headers ask a sender to wait.
fn asked_wait(response: &Response<Bytes>, now: Timestamp) -> Option<Duration> {
    let headers = response.headers();
    let retry_after = header(headers, RETRY_AFTER.as_str()).filter(|_| !response.status().is_success());
    let retry_after =
        retry_after.and_then(|text| seconds(text).or_else(|| until(httpdate::parse_http_date(text).ok()?, now)));
    retry_after.or_else(|| {
        header(headers, "x-ratelimit-remaining").filter(|left| *left == "0")?;
        header(headers, "x-ratelimit-reset-after").and_then(seconds).or_else(|| {
            let reset = seconds(header(headers, "x-ratelimit-reset")?)?;
            // Services differ on whether this is a time or a delay; no delay is a year long.
            let is_time = reset > Duration::from_secs(365 * 86400);
            Some(if is_time { Timestamp::UNIX_EPOCH.plus(reset).after(now) } else { reset })
        })
    })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn seconds(text: &str) -> Option<Duration> {
    text.parse().ok().map(super::channels::seconds)
}

fn until(time: SystemTime, now: Timestamp) -> Option<Duration> {
    Some(Timestamp::try_from(time).ok()?.after(now))
}
