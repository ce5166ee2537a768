//! Telling an outage from a bad post.
//!
//! When a request cannot be sent, or gets a server error, the lane does not know yet whether the destination is down or
//! the post is at fault. The failure stays *undecided* until the other requests under way have ended. After a single
//! server error, the lane also sends one more post as a *control*. If any of these gets through, the failed post is at
//! fault. If none does, the destination is down.

use jiff::Timestamp;

use super::{Lane, Shared, Undecided};
use crate::model::channel::Destination;
use crate::model::delivery::alert;
use crate::model::delivery::lane::{Claim, Next, Settlement, Waiter};
use crate::model::delivery::outage::{self, FailedProbe};
use crate::model::delivery::retry::{self, StepResult, Trouble};
use crate::model::time::clock::Moment;
use crate::model::time::when::in_words;
use crate::publisher::log;

impl Lane {
    /// Whether a single server error is all that speaks for an outage.
    pub(super) fn needs_control(&self) -> bool {
        let is_single = matches!(&self.undecided[..], [only] if only.report.trouble == Some(Trouble::ServerError));
        is_single && !self.has_sent_control
    }

    pub(super) fn may_be_outage(&self, claim: &Claim, report: &StepResult) -> bool {
        if self.destination.policy.patience.is_zero() || !waits_out_outages(claim) {
            return false;
        }
        match report.trouble {
            Some(Trouble::Unreachable | Trouble::Unavailable) => true,
            Some(Trouble::ServerError) => {
                !claim.progress.is_at_fault || self.pacing.outage.is_some()
            }
            _ => false,
        }
    }

    /// Ends an outage if the destination has answered, and prolongs it if a probe got no clear answer.
    pub(super) fn update_outage(
        &mut self,
        claim: &Claim,
        report: &StepResult,
        shared: &mut Shared,
        now: Timestamp,
    ) {
        let is_unclear = matches!(report.trouble, None | Some(Trouble::Unexplained));
        if report.shows_service_is_up() {
            self.recover(shared, now);
        } else if self.is_probing && is_unclear && waits_out_outages(claim) {
            let probe = FailedProbe {
                at: now,
                waiting_since: claim.scheduled_at,
                lone_post: None,
            };
            self.note_failed_probe(probe, &report.attempt.summary(), shared);
        }
    }

    /// Settles the undecided requests, now that another has got through.
    pub(super) fn blame_undecided_posts(&mut self, shared: &mut Shared, now: Timestamp) {
        for Undecided { mut claim, report } in std::mem::take(&mut self.undecided) {
            let settlement = if report.trouble != Some(Trouble::Unreachable) {
                claim.progress.is_at_fault = true;
                self.apply_retry_policy(&claim, report, now)
            } else {
                // A request that never left cannot be its post's fault.
                Settlement {
                    next: Next::NextPass(now),
                    ..retry::excused(&claim, report, &mut self.pacing, now)
                }
            };
            self.settle(&claim, settlement, shared);
        }
        self.has_sent_control = false;
    }

    /// Settles the undecided requests, now that no other has got through. They keep their places and their attempts.
    pub(super) fn declare_down(&mut self, shared: &mut Shared, now: Timestamp) {
        let is_lone = self.needs_control();
        let undecided = std::mem::take(&mut self.undecided);
        let Some(first) = undecided.first() else {
            return;
        };
        let lone_post = if is_lone { Some(first.claim.seq) } else { None };
        let probe = FailedProbe {
            at: now,
            waiting_since: first.claim.scheduled_at,
            lone_post,
        };
        self.note_failed_probe(probe, &first.report.attempt.summary(), shared);
        for Undecided { claim, report } in undecided {
            let mut settlement = retry::excused(&claim, report, &mut self.pacing, now);
            // A post that may be at fault waits for the probe alone, so that any other post that comes due is tried.
            if let Some(outage) = self.pacing.outage
                && outage.suspect == Some(claim.seq)
            {
                settlement.next = Next::Due(outage.next_probe);
            }
            self.settle(&claim, settlement, shared);
        }
        self.has_sent_control = false;
        self.is_probing = false;
        self.release_waiting();
    }

    fn note_failed_probe(&mut self, probe: FailedProbe, error: &str, shared: &mut Shared) {
        let Destination {
            channel, policy, ..
        } = &*self.destination;
        let verdict = outage::judge(
            self.pacing.outage,
            probe,
            policy.patience,
            self.poll_interval,
        );
        log::channel_down(channel, self.pacing.outage, &verdict, error);
        self.pacing.outage = Some(verdict.outage);
        if verdict.raises_alert
            && let Some(alert) = alert::channel_down(
                &shared.channels,
                channel,
                verdict.outage.lasted,
                error,
                probe.at,
            )
        {
            self.alerts.push(alert);
        }
        if verdict.gives_up {
            let patience = in_words(policy.patience);
            self.given_up = Some(format!(
                "the channel was down for longer than its patience of {patience}: {error}"
            ));
        }
    }

    fn recover(&mut self, shared: &mut Shared, now: Timestamp) {
        let Some(outage) = self.pacing.outage.take() else {
            return;
        };
        let channel = &self.destination.channel;
        log::channel_recovered(channel, now.after(outage.since));
        if outage.is_alerted
            && let Some(alert) = alert::channel_recovered(&shared.channels, channel, now)
        {
            self.alerts.push(alert);
        }
    }
}

/// A post that a command waits for gets its one attempt whatever the channel's state, and a retraction all of its own.
fn waits_out_outages(claim: &Claim) -> bool {
    claim.waiter == Waiter::Nobody && !claim.is_retraction()
}
