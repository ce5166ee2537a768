//! One request for one message, and what its reply means.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request, StatusCode};
use jiff::Timestamp;

use crate::model::channel::Destination;
use crate::model::clock::{Clock, Moment};
use crate::model::kind::{Message, Retraction};
use crate::model::lane::Claim;
use crate::model::post::{Attempt, Details, Outcome};
use crate::model::retry::{MAX_STRIKES, Report};
use crate::model::text::excerpt;
use crate::outbound::{Limits, Outbound, Reply, SendError, budget_reset, retry_after};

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
    let texts = to.kind.messages(&claim.content);
    let more_parts = texts.len() > index as usize + 1;
    let message = Message {
        id: &claim.id,
        part: index,
        earlier_ids: &claim.earlier_ids,
        text: texts.get(index as usize).map_or("", |text| text),
        title: claim.content.details.title.as_deref().filter(|_| index == 0),
        details: &claim.content.details,
        scheduled_at: claim.scheduled_at,
        now,
    };
    let exchange = send(to.kind.request(builder(to), to, &message), to, message.details, outbound);
    (Sent { destination: to.clone(), at: now, part: index + 1, more_parts }, exchange)
}

fn builder(to: &Destination) -> http::request::Builder {
    let builder = Request::post(to.endpoint.clone())
        .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
        .header(USER_AGENT, HeaderValue::from_static(to.kind.profile().user_agent));
    to.authorization.iter().fold(builder, |builder, credentials| builder.header(AUTHORIZATION, credentials))
}

fn send(
    request: http::Result<Request<Bytes>>,
    to: &Destination,
    details: &Details,
    outbound: &Outbound,
) -> impl Future<Output = Result<Reply, SendError>> + use<> {
    let (kind, outbound) = (to.kind, outbound.clone());
    let limits = Limits {
        timeout: to.timeout,
        max_reply_bytes: MAX_REPLY_BYTES,
        reuse_connection: kind.profile().idempotent,
        public_only: details.public_only,
    };
    async move {
        let request = request.map_err(|error| SendError::NotSent(format!("cannot build the request: {error}")))?;
        let copy = kind.profile().chat.then(|| Box::new(request.clone()));
        let reply = outbound.send(request, limits).await?;
        match copy
            .filter(|_| reply.response.status().is_client_error())
            .and_then(|copy| kind.redirect(*copy, &reply.response))
        {
            Some(request) => Box::pin(outbound.send(request, limits)).await,
            None => Ok(reply),
        }
    }
}

/// Deletes one message, sitting out short rate limits. `None` if its kind cannot.
pub async fn retract(
    what: &Retraction<'_>,
    to: &Arc<Destination>,
    outbound: &Outbound,
    clock: &Clock,
) -> Option<Attempt> {
    for tries_left in (0..MAX_STRIKES).rev() {
        let sent = Sent { destination: to.clone(), at: clock.now(), part: 1, more_parts: false };
        let result = send(to.kind.retract(builder(to), to, what)?, to, what.details, outbound).await;
        let is_absent = result.as_ref().is_ok_and(|reply| to.kind.read(&reply.response).already_retracted);
        let Report { mut attempt, wait, .. } = sent.report(result, clock.now());
        match wait.filter(|wait| attempt.outcome == Outcome::RateLimited && tries_left > 0 && wait.as_secs() < 10) {
            Some(wait) => tokio::time::sleep(wait).await,
            None => {
                attempt.outcome = if is_absent || attempt.outcome == Outcome::Delivered {
                    Outcome::Retracted
                } else {
                    attempt.outcome
                };
                return Some(Attempt { remote_id: Some(what.remote_id.to_owned()), ..attempt });
            }
        }
    }
    None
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
            remote_home: None,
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
                attempt.remote_id = reading.remote_id.as_deref().filter(|_| status.is_success()).map(keep);
                attempt.remote_home = attempt.remote_id.as_ref().map(|_| self.destination.fingerprint());
                attempt.outcome = match status {
                    _ if status.is_success() => Outcome::Delivered,
                    StatusCode::TOO_MANY_REQUESTS => Outcome::RateLimited,
                    _ if reading.gone || status == StatusCode::GONE => Outcome::Gone,
                    _ => Outcome::Failed,
                };
                let asked = reading.retry_after.or_else(|| retry_after(response.headers(), now));
                wait = asked.filter(|_| !status.is_success()).or_else(|| budget_reset(response.headers(), now));
                let Destination { kind, url, .. } = &*self.destination;
                // A server that only speaks the service's protocol does not have its limits.
                wait = wait.or(kind
                    .spacing(&self.destination)
                    .filter(|_| status.is_success() && kind.recognises(url.expose())));
            }
        }
        Report { attempt, more_parts: self.more_parts, wait, cut_short: false }
    }
}
