//! One request for one message, and what its reply means.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request, StatusCode};
use jiff::Timestamp;

use crate::model::channel::Destination;
use crate::model::clock::Moment;
use crate::model::kind::Message;
use crate::model::lane::Claim;
use crate::model::post::{Attempt, Outcome};
use crate::model::retry::Report;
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
                let asked = reading.retry_after.or_else(|| retry_after(response.headers(), now));
                wait = asked.filter(|_| !status.is_success()).or_else(|| budget_reset(response.headers(), now));
            }
        }
        Report { attempt, more_parts: self.more_parts, wait, cut_short: false }
    }
}
