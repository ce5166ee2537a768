//! The queue's side of delivery: which lanes this process holds, and how many posts to claim for each.
//!
//! A round is planned inside a transaction and takes effect only once that has committed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::drivers::Outcome;
use super::store::{DueLane, Horizon, Tx};
use crate::messages::{Deliver, LaneReport, Outlook, Scope, Subject, Tally};
use crate::model::channel::{Channels, Destination};
use crate::model::clock::Moment;
use crate::model::lane::{LaneId, Next, Pacing, Window};
use crate::model::owner::Lease;
use crate::model::post::Outcome as AttemptOutcome;

/// How long a busy lane goes on with the secrets that it has read.
const RESOLVE_EVERY: Duration = Duration::from_secs(1);

pub struct Dispatcher {
    pub channels: Arc<Channels>,
    /// `None` claims nothing.
    pub scope: Option<Scope>,
    pub tally: Tally,
    held: HashMap<LaneId, Held>,
    /// Outcomes that are not on disk yet. No round commits without them.
    unsaved: Vec<LaneReport>,
    /// Lanes that the log has called unresolvable in this pass.
    reported: HashSet<LaneId>,
}

struct Held {
    destination: Arc<Destination>,
    resolved_at: Timestamp,
    /// Posts with the publisher.
    out: usize,
    window: Window,
    pacing: Pacing,
}

#[derive(Default)]
pub struct Round {
    deliveries: Vec<(Deliver, Timestamp)>,
    released: Vec<LaneId>,
    pub outlook: Outlook,
}

impl Dispatcher {
    pub fn new(channels: Arc<Channels>) -> Self {
        let (tally, held, unsaved, reported) = Default::default();
        Self { channels, scope: None, tally, held, unsaved, reported }
    }

    pub fn is_busy(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn begin_pass(&mut self) {
        self.reported.clear();
    }

    /// Forgets all that a lost lease held; another process has already taken it back.
    pub fn disown(&mut self) {
        self.held.clear();
        self.unsaved.clear();
    }

    pub fn receive(&mut self, report: LaneReport, now: Timestamp) {
        let Some(held) = self.held.get_mut(&report.lane) else { return };
        held.out -= report.settlements.len();
        held.window
            .note_finished(report.settlements.iter().filter(|settlement| settlement.attempt.is_some()).count(), now);
        if let Some(Scope::Posts(ids)) = &mut self.scope {
            ids.extend(report.settlements.iter().filter_map(|settlement| Some(settlement.alert.as_ref()?.id.clone())));
        }
        self.unsaved.push(report);
    }

    /// Saves outcomes, then claims more if `may_claim`, which is asked only when something is due.
    pub fn plan(&mut self, tx: &mut Tx<'_>, lease: &Lease, may_claim: impl FnOnce() -> bool) -> Outcome<Round> {
        let mut round = Round::default();
        let mut pacings = HashMap::new();
        for report in &self.unsaved {
            tx.settle(report.lane, &report.settlements)?;
            pacings.insert(report.lane, report.pacing);
        }
        for (lane, pacing) in pacings.into_iter().filter(|(lane, pacing)| self.held[lane].pacing != *pacing) {
            tx.set_pacing(lane, pacing)?;
        }
        tx.sum_up_lanes()?;

        let horizon = self.horizon(tx.now);
        let listed = match &self.scope {
            Some(Scope::Posts(ids)) => Some(ids.iter().map(|id| id.0.clone()).collect::<Vec<_>>()),
            _ => None,
        };
        let due = match (&self.scope, &listed) {
            (None, _) => Vec::new(),
            (_, Some(ids)) => tx.lanes_of(lease.owner, ids)?,
            (_, None) => tx.due_lanes(lease.owner, horizon)?,
        };
        if !due.is_empty() && (listed.is_some() || may_claim()) {
            self.claim(tx, lease, due, horizon, listed.as_deref(), &mut round)?;
            tx.sum_up_lanes()?;
        }

        let claimed: HashSet<LaneId> = round.deliveries.iter().map(|(deliver, _)| deliver.lane).collect();
        round.released =
            self.held.iter().filter(|(id, held)| held.out == 0 && !claimed.contains(id)).map(|(id, _)| *id).collect();
        round.released.iter().try_for_each(|lane| tx.set_lane_owner(*lane, None))?;
        claimed
            .iter()
            .filter(|lane| !self.held.contains_key(lane))
            .try_for_each(|lane| tx.set_lane_owner(*lane, Some(lease.owner)))?;

        let ([next_due, next_aside, resumes_at], contested) = tx.look_ahead(lease.owner, horizon)?;
        let next_retry = next_aside.map(|failed_at| failed_at.plus(horizon.due_by.after(horizon.failed_by)));
        round.outlook = Outlook {
            subject: Subject::Posts,
            next_due: next_due.into_iter().chain(next_retry).min(),
            resumes_at,
            contested,
        };
        Ok(round)
    }

    fn horizon(&self, now: Timestamp) -> Horizon {
        match self.scope {
            Some(Scope::Everything { poll_interval }) => Horizon { due_by: now, failed_by: now.minus(poll_interval) },
            Some(Scope::DueBy(time)) => Horizon { due_by: time, failed_by: time },
            _ => Horizon { due_by: now, failed_by: Timestamp::MIN },
        }
    }

    fn claim(
        &mut self,
        tx: &mut Tx<'_>,
        lease: &Lease,
        due: Vec<DueLane>,
        horizon: Horizon,
        listed: Option<&[String]>,
        round: &mut Round,
    ) -> Outcome {
        let under_way: usize = self.held.values().map(|held| held.out.min(held.destination.concurrency)).sum();
        let mut room = self.channels.settings.max_in_flight().saturating_sub(under_way);
        for lane in due {
            let (out, window) = self.held.get(&lane.id).map_or((0, Window::default()), |held| (held.out, held.window));
            if room == 0 && out == 0 {
                continue;
            }
            let Some((destination, resolved_at)) = self.resolve(tx, lane.id)? else { continue };
            let free_slots = destination.concurrency.saturating_sub(out);
            let wanted = window.size(&destination, lane.pacing).saturating_sub(out);
            let limit = if free_slots > room { wanted.min(room) } else { wanted };
            let claims = match listed {
                _ if limit == 0 => continue,
                Some(ids) => tx.claim_listed(lane.id, ids, limit)?,
                None => tx.claim_due(&lane, horizon, limit)?,
            };
            room -= claims.len().min(free_slots);
            if !claims.is_empty() {
                let deliver = Deliver { lane: lane.id, lease: lease.clone(), destination, pacing: lane.pacing, claims };
                round.deliveries.push((deliver, resolved_at));
            }
        }
        Ok(())
    }

    fn resolve(&mut self, tx: &mut Tx<'_>, lane: LaneId) -> Outcome<Option<(Arc<Destination>, Timestamp)>> {
        if let Some(held) = self.held.get(&lane).filter(|held| tx.now.after(held.resolved_at) < RESOLVE_EVERY) {
            return Ok(Some((held.destination.clone(), held.resolved_at)));
        }
        match tx.lane_target(lane)?.map(|target| self.channels.resolve(&target)).transpose() {
            Ok(destination) => Ok(destination.map(|destination| (Arc::new(destination), tx.now))),
            Err(error) => {
                if self.reported.insert(lane) {
                    tracing::warn!(%error, "posts are waiting for their channel");
                }
                Ok(None)
            }
        }
    }

    pub fn reconfigure(&mut self, channels: Arc<Channels>) {
        self.channels = channels;
        self.reported.clear();
        self.held.values_mut().for_each(|held| held.resolved_at = Timestamp::MIN);
    }

    /// Takes a committed round into account, and returns what to hand to the publisher.
    pub fn conclude(&mut self, round: Round) -> Vec<Deliver> {
        for report in self.unsaved.drain(..) {
            self.held.entry(report.lane).and_modify(|held| held.pacing = report.pacing);
            for settlement in &report.settlements {
                match (settlement.next, settlement.attempt.as_ref().map(|attempt| attempt.outcome)) {
                    (Next::Published, _) => self.tally.published += 1,
                    (Next::Failed, _) => self.tally.failed += 1,
                    (Next::NextPass(_), _) | (_, Some(AttemptOutcome::Failed)) => self.tally.retrying += 1,
                    _ => {}
                }
            }
        }
        round.released.iter().for_each(|lane| drop(self.held.remove(lane)));
        let hold = |(deliver, resolved_at): (Deliver, Timestamp)| {
            let (out, mut window) =
                self.held.get(&deliver.lane).map_or((0, Window::default()), |held| (held.out, held.window));
            window.note_claimed(&deliver.claims);
            let (destination, out) = (deliver.destination.clone(), out + deliver.claims.len());
            self.held.insert(deliver.lane, Held { destination, resolved_at, out, window, pacing: deliver.pacing });
            deliver
        };
        round.deliveries.into_iter().map(hold).collect()
    }
}

impl Round {
    pub fn released_any(&self) -> bool {
        !self.released.is_empty()
    }
}
