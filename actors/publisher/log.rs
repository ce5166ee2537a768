//! The publisher's log lines and metrics.

use std::time::Duration;

use jiff::Timestamp;
use tracing::{debug, error, info, warn};

use crate::metrics::METRICS;
use crate::model::delivery::lane::{Claim, Next, Pacing, Settlement};
use crate::model::delivery::outage::{Outage, Verdict};
use crate::model::post::Outcome;
use crate::model::time::clock::Moment;
use crate::model::time::when::in_words;

/// Logs and counts what became of a claim.
pub fn settled(
    channel: &str,
    claim: &Claim,
    settlement: &Settlement,
    pacing: Pacing,
    now: Timestamp,
) {
    let id = &*claim.id.0;
    let attempts = settlement.progress.attempts;
    let error = settlement.error.as_deref();
    let pause_ms = match pacing.paused_until.after(now).as_millis() as u64 {
        0 => None,
        ms => Some(ms),
    };
    if claim.is_retraction() {
        retraction_settled(channel, claim, settlement, pause_ms);
        return;
    }
    let Some(attempt) = &settlement.attempt else {
        if settlement.next == Next::Failed {
            error!(id, channel, attempts, error, "publish failed for good");
        } else if error.is_some() {
            warn!(id, channel, pause_ms, error, "not sent yet, lane paused");
        } else {
            debug!(id, channel, pause_ms, "step done");
        }
        return;
    };
    METRICS.attempted(channel, attempt.outcome);
    if pause_ms.is_some() {
        METRICS.paused(channel);
    }
    if let Some(late) = settlement.late {
        METRICS.published(late);
    }
    let status = attempt.http_status;
    let remote_id = attempt.remote_id.as_deref();
    match (settlement.next, attempt.outcome) {
        (Next::Published, _) => {
            let late_ms = settlement.late.unwrap_or_default().as_millis() as u64;
            info!(
                id,
                channel,
                attempts,
                late_ms,
                status,
                remote_id,
                pause_ms,
                warning = error,
                "published"
            );
        }
        (Next::Failed, _) => error!(id, channel, attempts, error, "publish failed for good"),
        (_, Outcome::Delivered) => info!(
            id,
            channel,
            part = attempt.part,
            status,
            remote_id,
            pause_ms,
            "part sent"
        ),
        (_, Outcome::RateLimited) => {
            warn!(id, channel, pause_ms, error, "rate limited, lane paused");
        }
        (_, Outcome::Unknown) => {
            warn!(
                id,
                channel,
                attempts,
                status,
                error = attempt.reply,
                "outcome unknown, will retry and may repeat"
            );
        }
        (Next::Due(retry_at), _) if attempts > claim.progress.attempts => {
            warn!(id, channel, attempts, %retry_at, pause_ms, error, "publish failed, will retry");
        }
        _ => warn!(
            id,
            channel, attempts, pause_ms, error, "publish failed, will retry"
        ),
    }
}

fn retraction_settled(
    channel: &str,
    claim: &Claim,
    settlement: &Settlement,
    pause_ms: Option<u64>,
) {
    let id = &*claim.id.0;
    let attempts = settlement.progress.attempts;
    let error = settlement.error.as_deref();
    match (settlement.next, error) {
        (Next::Published, _) => info!(id, channel, "retracted"),
        (Next::Failed, _) => error!(id, channel, attempts, error, "retraction failed for good"),
        (_, Some(_)) => warn!(
            id,
            channel, pause_ms, error, "retraction failed, will retry"
        ),
        (_, None) => {}
    }
}

/// Logs a failed probe, if it begins an outage or uses up the channel's patience.
pub fn channel_down(channel: &str, earlier: Option<Outage>, verdict: &Verdict, error: &str) {
    let next_probe = verdict.outage.next_probe;
    if verdict.gives_up {
        error!(channel, error, "channel down for longer than its patience");
    } else if earlier.is_none() {
        warn!(channel, %next_probe, error, "channel down, its posts wait");
    }
}

pub fn channel_recovered(channel: &str, down_for: Duration) {
    info!(channel, down_for = in_words(down_for), "channel recovered");
}
