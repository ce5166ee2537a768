//! The log line and the metrics for each thing that can become of a claim.

use jiff::Timestamp;
use tracing::{error, info, warn};

use crate::model::clock::Moment;
use crate::model::lane::{Claim, Next, Pacing, Settlement};
use crate::model::metrics::METRICS;
use crate::model::post::Outcome;

pub fn tell(channel: &str, claim: &Claim, settlement: &Settlement, pacing: Pacing, now: Timestamp) {
    let (id, attempts, error) = (&*claim.id.0, settlement.progress.attempts, settlement.error.as_deref());
    let pause_ms = Some(pacing.paused_until.after(now).as_millis() as u64).filter(|ms| *ms > 0);
    let Some(attempt) = &settlement.attempt else {
        return error!(id, channel, attempts, error, "publish failed for good");
    };
    METRICS.attempted(channel, attempt.outcome, pause_ms.is_some(), settlement.late);
    let (status, remote_id) = (attempt.http_status, attempt.remote_id.as_deref());
    match (settlement.next, attempt.outcome) {
        (Next::Published, _) => {
            let late_ms = settlement.late.unwrap_or_default().as_millis() as u64;
            info!(id, channel, attempts, late_ms, status, remote_id, pause_ms, "published");
        }
        (Next::Failed, _) => error!(id, channel, attempts, error, "publish failed for good"),
        (_, Outcome::Delivered) => info!(id, channel, part = attempt.part, status, remote_id, pause_ms, "part sent"),
        (_, Outcome::RateLimited) => warn!(id, channel, pause_ms, error, "rate limited, lane paused"),
        (_, Outcome::Unknown) => {
            warn!(id, channel, attempts, error = attempt.reply, "outcome unknown, will retry and may repeat")
        }
        (Next::Due(retry_at), _) => {
            warn!(id, channel, attempts, %retry_at, pause_ms, error, "publish failed, will retry")
        }
        (Next::NextPass(_), _) => warn!(id, channel, attempts, pause_ms, error, "publish failed, will retry"),
    }
}
