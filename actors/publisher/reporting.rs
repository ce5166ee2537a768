//! Turning a driver's answer into the record of an attempt, and into what the retry rules need to know.

use std::sync::Arc;

use jiff::Timestamp;

use super::driver::{Down, Finished, Verdict};
use crate::model::channel::Destination;
use crate::model::delivery::lane::Claim;
use crate::model::delivery::memory::{Checkpoint, Remote, RemoteDetails};
use crate::model::delivery::retry::{StepResult, Trouble};
use crate::model::post::{Attempt, Outcome};
use crate::model::text::excerpt;
use crate::model::time::clock::Moment;

const KEPT_REPLY_CHARS: usize = 300;

/// What must be remembered of a step to understand its answer.
pub struct Started {
    pub destination: Arc<Destination>,
    pub at: Timestamp,
    /// Which message of its post the step is for, from 1.
    pub part: u32,
    pub purpose: Purpose,
}

/// What a step is for.
#[derive(PartialEq, Eq)]
pub enum Purpose {
    /// It lets readers see a message.
    Publish,
    /// It comes before that, and can be repeated unseen.
    Prepare,
    Retract {
        remote_id: String,
        /// The channel is known to have the very URL and keys that the message was sent with.
        is_setup_unchanged: bool,
    },
}

impl Started {
    pub fn report(&self, claim: &Claim, finished: Finished, now: Timestamp) -> StepResult {
        let answer = finished.answer;
        let attempt = Attempt {
            at: self.at,
            outcome: Outcome::Failed,
            part: self.part,
            duration_ms: now
                .after(self.at)
                .as_millis()
                .try_into()
                .unwrap_or(u32::MAX),
            http_status: answer.http_status,
            reply: self.safe_excerpt(&String::from_utf8_lossy(&answer.text)),
            remote_id: None,
            destination_fingerprint: None,
        };
        let mut report = StepResult {
            attempt,
            more_parts: finished.more_parts,
            wait: answer.wait,
            trouble: None,
            remote: None,
            checkpoint: None,
            warning: answer.warning.map(|warning| self.safe_excerpt(&warning)),
        };
        match answer.verdict {
            Verdict::Done(remote) => self.note_success(remote, &mut report),
            Verdict::GoOn(value) => {
                let steps_before = claim.checkpoint.as_ref().map_or(0, |earlier| earlier.steps);
                report.checkpoint = Some(Box::new(Checkpoint {
                    setup: self.destination.setup_digest(),
                    steps: steps_before + 1,
                    value,
                }));
            }
            Verdict::Missing => self.note_missing(&mut report),
            Verdict::RateLimited => report.attempt.outcome = Outcome::RateLimited,
            Verdict::Gone => report.attempt.outcome = Outcome::Gone,
            Verdict::Closed => {
                report.attempt.outcome = Outcome::Gone;
                report.trouble = Some(Trouble::Closed);
            }
            Verdict::Unknown if self.purpose == Purpose::Publish => {
                report.attempt.outcome = Outcome::Unknown;
            }
            // Any other step can be repeated, so all that matters is that the service did not answer it.
            Verdict::Unknown | Verdict::Down(Down::ServerError) => {
                report.trouble = Some(Trouble::ServerError);
            }
            Verdict::Down(Down::Unreachable) => report.trouble = Some(Trouble::Unreachable),
            Verdict::Down(Down::Unavailable) => report.trouble = Some(Trouble::Unavailable),
            Verdict::Refused => {}
            Verdict::Failed => report.trouble = Some(Trouble::Unexplained),
            Verdict::Rejected => report.trouble = Some(Trouble::Rejected),
            Verdict::Exhausted => report.trouble = Some(Trouble::Exhausted),
            Verdict::Unsendable => report.trouble = Some(Trouble::Unsendable),
        }
        report
    }

    fn note_success(&self, remote: Option<Remote>, report: &mut StepResult) {
        if let Purpose::Retract { remote_id, .. } = &self.purpose {
            report.attempt.outcome = Outcome::Retracted;
            report.attempt.remote_id = Some(remote_id.clone());
            return;
        }
        report.attempt.outcome = Outcome::Delivered;
        if let Some(remote) = remote {
            report.attempt.remote_id = Some(self.safe_excerpt(&remote.id));
            report.attempt.destination_fingerprint = Some(self.destination.fingerprint());
            report.remote = Some(Box::new(RemoteDetails {
                setup: self.destination.setup_digest(),
                address: remote.address,
                is_partial: remote.is_partial,
            }));
            report.more_parts |= remote.is_partial;
        }
    }

    /// A message that is not found has been deleted already, unless it was looked for in another thread or account.
    fn note_missing(&self, report: &mut StepResult) {
        let Purpose::Retract {
            is_setup_unchanged, ..
        } = self.purpose
        else {
            return;
        };
        if is_setup_unchanged {
            self.note_success(None, report);
        } else {
            report.trouble = Some(Trouble::Rejected);
            report.attempt.reply =
                "the message was not found, but its channel may have changed since; \
                set the channel back, or look for the post and delete it by hand"
                    .to_owned();
        }
    }

    /// The start of `text`, without the destination's secrets.
    fn safe_excerpt(&self, text: &str) -> String {
        excerpt(&self.destination.scrubber.scrub(text), KEPT_REPLY_CHARS)
    }
}
