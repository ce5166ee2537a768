//! Starting one step of a claim: preparing it, and handing it to the channel's driver.

use std::future::ready;

use futures_util::future::LocalBoxFuture;
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::task::unconstrained;

use super::driver::{Answer, Finished, Retraction, Saved, Step, Verdict, driver_of};
use super::preparing::{PreparedMessage, prepare};
use super::rehearsal;
use super::reporting::{Purpose, Started};
use crate::model::channel::Destination;
use crate::model::delivery::budget::SMALL_POST_BYTES;
use crate::model::delivery::lane::{Claim, Work};
use crate::model::delivery::memory::LaneMemory;
use crate::model::delivery::retraction::{self, SentPart};
use crate::model::owner::Lease;
use crate::model::post::{Content, Details};
use crate::model::text::excerpt;

/// How much of a large post's text its claim keeps, for an alert to quote.
const KEPT_BODY_CHARS: usize = 200;

/// Large posts are prepared on other threads, this many at a time.
static PREPARING: Semaphore = Semaphore::const_new(2);

/// A step that acts when its future is polled.
pub struct Exchange {
    pub started: Started,
    pub future: LocalBoxFuture<'static, Finished>,
}

/// What the driver of `to` has stored for `claim` and its lane.
pub fn saved_for(claim: &Claim, memory: &LaneMemory, to: &Destination) -> Saved {
    let mut saved = Saved::default();
    if let Some(checkpoint) = &claim.checkpoint
        && checkpoint.setup == to.setup_digest()
    {
        saved.checkpoint = checkpoint.value.clone();
    }
    if let Some(state) = &memory.state
        && state.setup == to.setup_digest()
    {
        saved.state = state.value.clone();
    }
    saved
}

/// Whether the next step of `claim` lets readers see a message.
pub fn is_publishing(claim: &Claim, saved: &Saved, to: &Destination) -> bool {
    !claim.is_retraction()
        && driver_of(to).is_publishing(&claim.content.details, claim.progress.parts_sent, saved)
}

/// Prepares the next step of `claim`.
///
/// The content of a large post moves from `claim` into the future, which frees it as soon as the step is prepared.
pub fn begin(claim: &mut Claim, step: Step, lease: &Lease, now: Timestamp) -> Exchange {
    let purpose = if is_publishing(claim, &step.saved, &step.to) {
        Purpose::Publish
    } else {
        Purpose::Prepare
    };
    let started = Started {
        destination: step.to.clone(),
        at: now,
        part: claim.progress.parts_sent + 1,
        purpose,
    };
    if let Work::Retract(parts) = &claim.work {
        return begin_retraction(parts, &claim.content.details, step, started);
    }
    let file_bytes: usize = claim
        .content
        .details
        .attachments
        .iter()
        .map(|file| file.size)
        .sum();
    let future = if claim.content.body.len() + file_bytes <= SMALL_POST_BYTES
        && !rehearsal::is_needed(claim)
    {
        send(prepare(claim, &step.to, &step.saved, now), step)
    } else {
        let sending = send_with_care(take_content(claim), step, lease.clone(), now);
        // All steps run in one task, so Tokio's budget of polls for a task would starve them.
        Box::pin(unconstrained(sending))
    };
    Exchange { started, future }
}

fn send(
    prepared: Result<PreparedMessage, String>,
    step: Step,
) -> LocalBoxFuture<'static, Finished> {
    match prepared {
        Ok(prepared) => prepared.ready.send(step, prepared.more_parts),
        Err(why) => Box::pin(ready(unsent(Verdict::Unsendable, why))),
    }
}

/// Sends a post that is too large to prepare on this thread, or that may crash the process.
async fn send_with_care(claim: Claim, step: Step, lease: Lease, now: Timestamp) -> Finished {
    let permit = PREPARING.acquire().await;
    if rehearsal::is_needed(&claim)
        && let Some(danger) = rehearsal::find_danger(&claim, &step.to, &step.saved).await
    {
        return unsent(Verdict::Unsendable, danger);
    }
    let to = step.to.clone();
    let saved = step.saved.clone();
    let prepared = tokio::task::spawn_blocking(move || prepare(&claim, &to, &saved, now)).await;
    drop(permit);
    match prepared {
        Ok(prepared) if lease.is_held() => send(prepared, step).await,
        _ => {
            let cause = "ak was held up while it prepared the request".to_owned();
            unsent(Verdict::Exhausted, cause)
        }
    }
}

fn begin_retraction(
    parts: &[SentPart],
    details: &Details,
    step: Step,
    mut started: Started,
) -> Exchange {
    let deletion = match retraction::next_deletion(parts, &step.to) {
        Ok(deletion) => deletion,
        Err(why) => {
            let future = Box::pin(ready(unsent(Verdict::Unsendable, why)));
            return Exchange { started, future };
        }
    };
    started.part = deletion.sent.part;
    started.purpose = Purpose::Retract {
        remote_id: deletion.remote.id.clone(),
        is_setup_unchanged: deletion.sent.setup == Some(step.to.setup_digest()),
    };
    let first = parts.iter().find_map(|sent| sent.remote.as_ref());
    let what = Retraction {
        remote: deletion.remote.clone(),
        first_id: first.unwrap_or(deletion.remote).id.clone(),
        details: details.clone(),
    };
    let more_parts = deletion.is_followed;
    let future = Box::pin(async move {
        let answer = driver_of(&step.to).retract(what, step).await;
        Finished { answer, more_parts }
    });
    Exchange { started, future }
}

/// The end of a step that never reached its driver.
fn unsent(verdict: Verdict, why: String) -> Finished {
    Finished {
        answer: Answer::new(verdict, why),
        more_parts: false,
    }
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
