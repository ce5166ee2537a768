//! What becomes of a post and its lane after a request, or instead of one.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::delivery::lane::{Claim, Next, Pacing, Progress, Settlement, Waiter};
use crate::model::delivery::memory::{Checkpoint, RemoteDetails};
use crate::model::delivery::policy::{Backoff, Policy, UnknownOutcome};
use crate::model::post::{Attempt, Origin, Outcome};
use crate::model::time::clock::Moment;

pub const MIN_PAUSE: Duration = Duration::from_millis(100);
pub const MAX_PAUSE: Duration = Duration::from_secs(3600);
/// A post fails after this many pauses in a row for a rate limit, once the pauses also add up to [`LONGEST_RATE_LIMIT`].
pub const MAX_STRIKES: u32 = 10;
pub const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(10 * 60);
/// The longest pause that ak chooses by itself.
const LONGEST_OWN_PAUSE: Duration = Duration::from_secs(64);
const FIRST_BACKOFF: Duration = Duration::from_secs(2);
pub const MAX_BACKOFF: Duration = Duration::from_secs(3600);
/// This many doublings are far past [`MAX_BACKOFF`], and more could overflow.
const MAX_DOUBLINGS: u32 = 20;

/// A message fails if its driver has not finished it after this many steps.
pub const MAX_STEPS: u32 = 1000;

/// A lane is ordered by due time, so this time puts a post ahead of every scheduled one.
pub const URGENT: Timestamp = Timestamp::constant(-200_000_000_000, 0);
/// This time puts the rest of a post that has begun to go out ahead even of [`URGENT`] posts.
pub const FRONT: Timestamp = Timestamp::constant(-200_000_000_001, 0);

/// What kind of trouble a request met, where that decides whether it uses an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The request could not leave.
    Unreachable,
    /// The service said that it is unavailable.
    Unavailable,
    /// The service had an error, which may be an outage or this post's own fault.
    ServerError,
    /// The service failed in a way that shows neither an outage nor its end.
    Unexplained,
    /// The service will never take this message.
    Rejected,
    /// The destination is gone, and its lane must make no more requests.
    Closed,
    /// This process ran out of files, memory or ports, and nothing left.
    Exhausted,
    /// No request can be made of this post, now or later.
    Unsendable,
    /// Our own process ended before the reply came.
    CutShort,
}

/// What came of one request.
#[derive(Clone, Debug)]
pub struct StepResult {
    pub attempt: Attempt,
    /// The post has more messages to send.
    pub more_parts: bool,
    /// How long the destination asked to be left alone.
    pub wait: Option<Duration>,
    pub trouble: Option<Trouble>,
    /// What is stored about a delivered message besides its id.
    pub remote: Option<Box<RemoteDetails>>,
    /// Set if the message needs another step. Then `attempt` is not recorded.
    pub checkpoint: Option<Box<Checkpoint>>,
    /// What fell short in a delivery.
    pub warning: Option<String>,
}

impl StepResult {
    /// Whether the service has shown that it is up, whatever it made of the request.
    pub fn shows_service_is_up(&self) -> bool {
        match self.trouble {
            None => self.attempt.outcome != Outcome::Unknown,
            Some(trouble) => matches!(trouble, Trouble::Rejected | Trouble::Closed),
        }
    }

    /// The report for a step that this process, or the one before it, did not see the end of.
    pub fn cut_short(claim: &Claim, why: &str, now: Timestamp) -> Self {
        let attempt = Attempt {
            at: now,
            outcome: Outcome::Unknown,
            part: claim.progress.parts_sent + 1,
            duration_ms: 0,
            http_status: None,
            reply: why.to_owned(),
            remote_id: None,
            destination_fingerprint: None,
        };
        Self {
            attempt,
            more_parts: false,
            wait: None,
            trouble: Some(Trouble::CutShort),
            remote: None,
            checkpoint: None,
            warning: None,
        }
    }
}

/// The place in its lane that the post had before it was claimed.
fn same_place(claim: &Claim) -> Next {
    Next::Due(claim.due_at.min(claim.scheduled_at))
}

/// The claim given back as if it had never been made.
pub fn unsent(claim: &Claim) -> Settlement {
    Settlement {
        seq: claim.seq,
        is_retraction: claim.is_retraction(),
        next: same_place(claim),
        progress: claim.progress,
        checkpoint: claim.checkpoint.clone(),
        remote: None,
        attempt: None,
        error: None,
        late: None,
        alert: None,
    }
}

/// The claim failed for good, with no request.
pub fn refused(claim: &Claim, why: String) -> Settlement {
    Settlement {
        next: Next::Failed,
        error: Some(why),
        ..unsent(claim)
    }
}

/// The claim back at its place after a request that is on record but uses no attempt.
pub fn excused(
    claim: &Claim,
    report: StepResult,
    pacing: &mut Pacing,
    now: Timestamp,
) -> Settlement {
    pace(pacing, report.attempt.outcome, report.wait, now);
    let mut settlement = unsent(claim);
    settlement.progress.records += 1;
    settlement.error = Some(report.attempt.summary());
    settlement.attempt = Some(report.attempt);
    settlement
}

/// The settlement of a claim that must not be sent, if this is one.
pub fn before_sending(claim: &Claim, policy: Policy, now: Timestamp) -> Option<Settlement> {
    if claim.interrupted {
        let report = StepResult::cut_short(claim, "the process that was sending it died", now);
        return Some(after_sending(
            claim,
            report,
            policy,
            &mut Pacing::default(),
            now,
            0.0,
        ));
    }
    if claim.waiter == Waiter::Gone {
        let why = "not sent: the command that was waiting for it ended";
        return Some(refused(claim, why.to_owned()));
    }
    if let Some(expiry) = claim.expires_at
        && now > expiry
        && claim.progress.parts_sent == 0
    {
        return Some(refused(claim, format!("not sent: it expired at {expiry}")));
    }
    None
}

/// Settles `claim` by `report`, and updates its lane's `pacing`. `jitter` lies in `0.0..1.0`.
pub fn after_sending(
    claim: &Claim,
    report: StepResult,
    policy: Policy,
    pacing: &mut Pacing,
    now: Timestamp,
    jitter: f64,
) -> Settlement {
    if report.trouble == Some(Trouble::Unsendable) {
        let why = report.attempt.reply;
        if claim.is_retraction() {
            return refused(claim, why);
        }
        return refused(claim, format!("not sent: {why}"));
    }
    if report.trouble == Some(Trouble::Exhausted) {
        pause(pacing, (pacing.paused_for / 2).min(LONGEST_OWN_PAUSE), now);
        return Settlement {
            error: Some(report.attempt.reply),
            ..unsent(claim)
        };
    }
    if let Some(checkpoint) = report.checkpoint {
        pace(pacing, Outcome::Delivered, report.wait, now);
        return go_on(claim, checkpoint);
    }

    pace(pacing, report.attempt.outcome, report.wait, now);
    let mut settlement = unsent(claim);
    settlement.progress.records += 1;
    let next = next_after(claim, &report, policy, &mut settlement.progress, pacing);
    settlement.next = next.unwrap_or_else(|| next_try(settlement.progress, policy, now, jitter));
    let attempt = report.attempt;
    if matches!(attempt.outcome, Outcome::Delivered | Outcome::Retracted) {
        settlement.checkpoint = None;
        settlement.error = report.warning;
    } else {
        settlement.error = Some(attempt.summary());
    }
    if settlement.next == Next::Published && !claim.is_retraction() {
        settlement.late = Some(attempt.at.after(claim.scheduled_at));
    }
    settlement.remote = report.remote;
    settlement.attempt = Some(attempt);
    settlement
}

/// The claim at the front of its lane, for the step that starts from `checkpoint`.
fn go_on(claim: &Claim, mut checkpoint: Box<Checkpoint>) -> Settlement {
    if checkpoint.steps >= MAX_STEPS {
        let why = format!("the service had not finished with it after {MAX_STEPS} steps");
        return Settlement {
            checkpoint: None,
            ..refused(claim, why)
        };
    }
    if claim.is_retraction() {
        checkpoint.value = serde_json::Value::Null;
    }
    Settlement {
        next: Next::Due(FRONT),
        checkpoint: Some(checkpoint),
        ..unsent(claim)
    }
}

/// Counts the request in `progress`, and says where the post goes. `None` means that it waits for another attempt.
fn next_after(
    claim: &Claim,
    report: &StepResult,
    policy: Policy,
    progress: &mut Progress,
    pacing: &mut Pacing,
) -> Option<Next> {
    let was_cut_short = report.trouble == Some(Trouble::CutShort);
    let next = match report.attempt.outcome {
        Outcome::Delivered | Outcome::Retracted if report.more_parts => {
            progress.parts_sent += 1;
            Next::Due(FRONT)
        }
        Outcome::Delivered | Outcome::Retracted => {
            progress.attempts += 1;
            Next::Published
        }
        Outcome::RateLimited if has_been_limited_too_long(pacing) => {
            progress.attempts += 1;
            // The next post gets its own run of chances.
            pacing.strikes = 1;
            pacing.paused_for = Duration::ZERO;
            Next::Failed
        }
        Outcome::RateLimited => same_place(claim),
        // The end of our own process is not the post's fault, so it uses no attempt.
        Outcome::Unknown if was_cut_short && may_resend(claim, policy) => same_place(claim),
        Outcome::Unknown if was_cut_short => Next::Failed,
        Outcome::Failed | Outcome::Gone | Outcome::Unknown => {
            progress.attempts += 1;
            if may_try_again(claim, report, *progress, policy) {
                return None;
            }
            Next::Failed
        }
    };
    Some(next)
}

fn has_been_limited_too_long(pacing: &Pacing) -> bool {
    pacing.strikes >= MAX_STRIKES && pacing.paused_for >= LONGEST_RATE_LIMIT
}

/// Whether a post that may already have arrived is sent again. One that a command waits for gets a single try.
fn may_resend(claim: &Claim, policy: Policy) -> bool {
    claim.waiter == Waiter::Nobody && policy.unknown_outcome == UnknownOutcome::Resend
}

/// The attempts that count against the limit.
fn spent_attempts(progress: Progress) -> u32 {
    progress.attempts - progress.attempts_before_retry
}

fn may_try_again(claim: &Claim, report: &StepResult, progress: Progress, policy: Policy) -> bool {
    let is_final = match report.attempt.outcome {
        Outcome::Gone => true,
        Outcome::Unknown => !may_resend(claim, policy),
        _ => report.trouble == Some(Trouble::Rejected),
    };
    !is_final && claim.waiter == Waiter::Nobody && spent_attempts(progress) < policy.max_attempts
}

fn next_try(progress: Progress, policy: Policy, now: Timestamp, jitter: f64) -> Next {
    match policy.backoff {
        Backoff::None => Next::NextPass(now),
        Backoff::Exponential => Next::Due(now.plus(backoff(spent_attempts(progress), jitter))),
    }
}

/// Updates a lane's `pacing` after a request with this `outcome`, whose reply `asked` for a wait or did not.
fn pace(pacing: &mut Pacing, outcome: Outcome, asked: Option<Duration>, now: Timestamp) {
    if outcome == Outcome::RateLimited {
        let doubling =
            Duration::from_secs(1 << pacing.strikes.min(LONGEST_OWN_PAUSE.as_secs().ilog2()));
        let mut wait = asked.unwrap_or(doubling);
        if pacing.strikes >= MAX_STRIKES {
            // The short waits that the destination names have not been enough.
            wait = wait.max((pacing.paused_for / 4).min(LONGEST_OWN_PAUSE));
        }
        // Requests that were under way together earn one strike.
        if pacing.paused_until <= now {
            pacing.strikes += 1;
        }
        pause(pacing, wait, now);
        return;
    }
    if let Some(wait) = asked {
        pause(pacing, wait, now);
    }
    if outcome != Outcome::Unknown {
        pacing.strikes = 0;
        pacing.paused_for = Duration::ZERO;
    }
}

fn pause(pacing: &mut Pacing, wait: Duration, now: Timestamp) {
    let until = now.plus(wait.clamp(MIN_PAUSE, MAX_PAUSE));
    pacing.paused_for += until.after(pacing.paused_until.max(now));
    pacing.paused_until = pacing.paused_until.max(until);
}

/// The wait before a retry, which doubles with each failure. Its upper half is random, so that posts that failed together spread out.
pub fn backoff(failures: u32, jitter: f64) -> Duration {
    let full = FIRST_BACKOFF
        .saturating_mul(1 << failures.saturating_sub(1).min(MAX_DOUBLINGS))
        .min(MAX_BACKOFF);
    full.mul_f64(0.5 + jitter / 2.0)
}

/// The due time that puts a post back at its place in its lane, after it has waited for a probe as an outage's suspect.
pub fn place_of_suspect(claim: &Claim) -> Timestamp {
    if claim.progress.parts_sent > 0 {
        FRONT
    } else if claim.content.details.origin == Some(Origin::Alert) {
        URGENT
    } else {
        claim.scheduled_at
    }
}
