//! The steps of a round inside its transaction.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::{Dispatcher, Round};
use crate::messages::{NextCheck, Scope, Subject};
use crate::model::delivery::lane::{LEAD, LaneId};
use crate::model::owner::{Lease, OwnerId};
use crate::model::time::clock::Moment;
use crate::model::time::clock_check::SKEW;
use crate::queue::drivers::StoreResult;
use crate::queue::store::{DueLane, Horizon, Tx};

/// How many more due lanes a round looks at than it could take, in case some cannot be resolved here.
const SPARE_LANES: usize = 64;
/// How long after it began a round that had to skip a lane is followed by another.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(10);

impl Dispatcher {
    /// Saves outcomes, and claims more posts if `may_claim` allows it. That is called only when something is due.
    pub fn plan(
        &mut self,
        tx: &mut Tx<'_>,
        lease: &Lease,
        may_claim: impl FnOnce() -> bool,
    ) -> StoreResult<Round> {
        let mut round = Round {
            planned_at: tx.now,
            giving_up: self.giving_up.clone(),
            ..Round::default()
        };
        tx.lock_lanes(self.unsaved.iter().map(|report| report.lane))?;
        let settled_lanes = self.save_outcomes(tx)?;
        self.end_needless_waits(tx)?;
        self.files.forget_unused();

        let unresolvable_before = self.unresolvable.len();
        self.claim(tx, lease, may_claim, &mut round)?;
        self.save_sending(tx, lease.owner, settled_lanes, &mut round)?;
        for giving_up in &round.giving_up {
            tx.must_run_alone()?;
            tx.update_lane_summaries()?;
            round.steps.push(giving_up.step(tx, &self.channels)?);
        }
        tx.update_lane_summaries()?;

        round.next_check = self.next_check(tx, lease.owner)?;
        if self.unresolvable.len() >= unresolvable_before + SPARE_LANES {
            // More due lanes may stand behind those that could not be resolved, so the next round is due at once.
            round.next_check.next_due = earliest([round.next_check.next_due, Some(tx.now)]);
        }
        if round.has_skipped_lanes {
            let soon = tx.now.plus(LOOK_AGAIN_AFTER);
            round.next_check.next_due = earliest([round.next_check.next_due, Some(soon)]);
        }
        Ok(round)
    }

    /// Saves what the publisher has reported, and returns the lanes concerned.
    fn save_outcomes(&self, tx: &mut Tx<'_>) -> StoreResult<HashSet<LaneId>> {
        let mut pacings = HashMap::new();
        for report in &self.unsaved {
            tx.settle(report)?;
            for alert in &report.alerts {
                tx.queue_alert(alert)?;
            }
            if let Some(memory) = &report.memory {
                tx.set_memory(report.lane, memory)?;
            }
            pacings.insert(report.lane, report.pacing);
        }
        for (lane, pacing) in &pacings {
            tx.set_pacing(*lane, self.owned[lane].pacing, *pacing)?;
        }
        Ok(pacings.into_keys().collect())
    }

    /// Ends the waits that a wrong clock has set, or that a new config may have made needless.
    fn end_needless_waits(&self, tx: &mut Tx<'_>) -> StoreResult {
        let is_first_round = self.last_round_at.is_none();
        let clock_went_back = self
            .last_round_at
            .is_some_and(|last| last.after(tx.now) > SKEW);
        if is_first_round || clock_went_back {
            tx.end_impossible_waits()?;
        }
        if self.is_reconfigured {
            tx.probe_all_now()?;
        }
        Ok(())
    }

    /// Adds the posts that are in scope and due to the deliveries of `round`.
    fn claim(
        &mut self,
        tx: &mut Tx<'_>,
        lease: &Lease,
        may_claim: impl FnOnce() -> bool,
        round: &mut Round,
    ) -> StoreResult {
        match &self.scope {
            None => return Ok(()),
            Some(Scope::Posts(ids)) => {
                let ids: Vec<String> = ids.iter().map(|id| id.0.clone()).collect();
                let due = tx.lanes_of(lease.owner, &ids)?;
                if due.is_empty() {
                    return Ok(());
                }
                self.choose(tx, lease, due, Some(&ids), round)?;
            }
            Some(Scope::Everything { .. } | Scope::DueBy(_)) => {
                let due = self.due_lanes(tx, lease.owner)?;
                if due.is_empty() {
                    return Ok(());
                }
                let is_allowed = may_claim();
                if !is_allowed {
                    return Ok(());
                }
                self.choose(tx, lease, due, None, round)?;
            }
        }
        self.load(tx, round)
    }

    fn due_lanes(&self, tx: &mut Tx<'_>, me: OwnerId) -> StoreResult<Vec<DueLane>> {
        let mut horizon = self.horizon(tx.now);
        horizon.due_by = horizon.due_by.plus(self.lead().end);
        let passed_over = self.unresolvable.len() + self.short_of_memory.len();
        let limit = self.owned.len() + self.room().free + passed_over + SPARE_LANES;
        tx.due_lanes(me, horizon, limit)
    }

    /// Stores what is being sent in each lane that has gained or lost posts, and releases those that have none left.
    fn save_sending(
        &self,
        tx: &mut Tx<'_>,
        me: OwnerId,
        mut settled_lanes: HashSet<LaneId>,
        round: &mut Round,
    ) -> StoreResult {
        for delivery in &round.deliveries {
            let lane = delivery.deliver.lane;
            let mut sending = self
                .owned
                .get(&lane)
                .map(|owned| owned.sending.clone())
                .unwrap_or_default();
            sending
                .seqs
                .extend(delivery.deliver.claims.iter().map(|claim| claim.seq));
            tx.set_sending(lane, me, &sending)?;
            settled_lanes.remove(&lane);
        }
        for lane in settled_lanes {
            let sending = &self.owned[&lane].sending;
            tx.set_sending(lane, me, sending)?;
            if sending.seqs.is_empty() {
                round.released.push(lane);
            }
        }
        Ok(())
    }

    /// When a round must come for a post that is due at `due_at`, or `None` if one is needed at once.
    pub fn time_to_claim(&self, due_at: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let lead = self.lead();
        (due_at > now.plus(lead.end)).then(|| due_at.minus(lead.start))
    }

    /// When the scheduler should ask for the next round.
    fn next_check(&self, tx: &mut Tx<'_>, me: OwnerId) -> StoreResult<NextCheck> {
        let horizon = self.horizon(tx.now);
        let ahead = tx.look_ahead(me, horizon)?;
        let next_claim = ahead.next_due.map(|due_at| {
            let early = due_at.minus(self.lead().start);
            if early > tx.now { early } else { due_at }
        });
        let wait_after_failure = horizon.due_by.after(horizon.failed_by);
        let next_retry = ahead
            .next_aside
            .map(|failed_at| failed_at.plus(wait_after_failure));
        Ok(NextCheck {
            subject: Subject::Posts,
            next_due: earliest([next_claim, next_retry, ahead.next_probe]),
            resumes_at: ahead.resumes_at,
            contested: ahead.is_contested,
        })
    }

    pub(super) fn horizon(&self, now: Timestamp) -> Horizon {
        match self.scope {
            Some(Scope::Everything { poll_interval }) => Horizon {
                due_by: now,
                failed_by: now.minus(poll_interval),
                probe_by: now,
            },
            Some(Scope::DueBy(time)) => {
                let time = time.min(now);
                Horizon {
                    due_by: time,
                    failed_by: time,
                    probe_by: time,
                }
            }
            Some(Scope::Posts(_)) | None => Horizon {
                due_by: now,
                failed_by: Timestamp::MIN,
                probe_by: now,
            },
        }
    }

    /// How long before its time a post may be claimed. Only a daemon claims early.
    pub(super) fn lead(&self) -> Range<Duration> {
        match self.scope {
            Some(Scope::Everything { .. }) => LEAD,
            _ => Duration::ZERO..Duration::ZERO,
        }
    }
}

fn earliest(times: impl IntoIterator<Item = Option<Timestamp>>) -> Option<Timestamp> {
    times.into_iter().flatten().min()
}
