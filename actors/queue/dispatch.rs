//! The queue's side of delivery: which lanes this process holds, and how many posts to claim for each.
//!
//! A round is planned inside a transaction and takes effect only once that has committed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::drivers::Outcome;
use super::store::{DueLane, Horizon, Sending, Tx};
use crate::messages::{Deliver, LaneReport, Outlook, Scope, Subject, Tally};
use crate::model::channel::{Channels, Destination};
use crate::model::clock::Moment;
use crate::model::lane::{LEAD, LaneId, Next, Pacing, Room, Window};
use crate::model::owner::Lease;
use crate::model::post::Outcome as AttemptOutcome;

/// How long a busy lane goes on with the secrets that it has read.
const RESOLVE_EVERY: Duration = Duration::from_secs(1);
/// How many more due lanes a round looks at than it could take, in case some cannot be resolved here.
const SPARE_LANES: usize = 64;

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
    out: Sending,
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
        for settlement in &report.settlements {
            held.out.0.remove(&settlement.seq);
        }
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
            tx.settle(report.lane, &report.settlements, !self.held[&report.lane].out.0.is_empty())?;
            pacings.insert(report.lane, report.pacing);
        }
        for (lane, pacing) in pacings.iter().filter(|(lane, pacing)| self.held[lane].pacing != **pacing) {
            tx.set_pacing(*lane, *pacing)?;
        }
        tx.sum_up_lanes()?;

        let (horizon, lead) = self.horizon(tx.now);
        let listed = match &self.scope {
            Some(Scope::Posts(ids)) => Some(ids.iter().map(|id| id.0.clone()).collect::<Vec<_>>()),
            _ => None,
        };
        let due = match (&self.scope, &listed) {
            (None, _) => Vec::new(),
            (_, Some(ids)) => tx.lanes_of(lease.owner, ids)?,
            (_, None) => {
                let limit = self.held.len() + self.room().free + self.reported.len() + SPARE_LANES;
                tx.due_lanes(lease.owner, Horizon { due_by: horizon.due_by.plus(lead.end), ..horizon }, limit)?
            }
        };
        let known_unresolvable = self.reported.len();
        if !due.is_empty() && (listed.is_some() || may_claim()) {
            self.claim(tx, lease, due, listed.as_deref(), &mut round)?;
        }
        for (Deliver { lane, claims, .. }, _) in &round.deliveries {
            let mut sending = self.held.get(lane).map(|held| held.out.clone()).unwrap_or_default();
            sending.0.extend(claims.iter().map(|claim| claim.seq));
            tx.set_sending(*lane, lease.owner, &sending)?;
            pacings.remove(lane);
        }
        for (lane, out) in pacings.into_keys().map(|lane| (lane, &self.held[&lane].out)) {
            tx.set_sending(lane, lease.owner, out)?;
            round.released.extend(out.0.is_empty().then_some(lane));
        }
        tx.sum_up_lanes()?;

        let ([next_due, next_aside, resumes_at], contested) = tx.look_ahead(lease.owner, horizon)?;
        let next_claim = next_due.map(|at| Some(at.minus(lead.start)).filter(|early| *early > tx.now).unwrap_or(at));
        let next_retry = next_aside.map(|failed_at| failed_at.plus(horizon.due_by.after(horizon.failed_by)));
        // Other due lanes may stand behind those.
        let again = (self.reported.len() >= known_unresolvable + SPARE_LANES).then_some(tx.now);
        round.outlook = Outlook {
            subject: Subject::Posts,
            next_due: [next_claim, next_retry, again].into_iter().flatten().min(),
            resumes_at,
            contested,
        };
        Ok(round)
    }

    /// What is due, and how long before its time a post may be claimed.
    fn horizon(&self, now: Timestamp) -> (Horizon, std::ops::Range<Duration>) {
        match self.scope {
            Some(Scope::Everything { poll_interval }) => {
                (Horizon { due_by: now, failed_by: now.minus(poll_interval) }, LEAD)
            }
            Some(Scope::DueBy(time)) => {
                (Horizon { due_by: time.min(now), failed_by: time.min(now) }, Default::default())
            }
            _ => (Horizon { due_by: now, failed_by: Timestamp::MIN }, Default::default()),
        }
    }

    fn room(&self) -> Room {
        let under_way = self.held.values().map(|held| held.out.0.len().min(held.destination.concurrency));
        let whole = self.channels.settings.max_in_flight();
        Room { free: whole.saturating_sub(under_way.sum()), whole }
    }

    fn claim(
        &mut self,
        tx: &mut Tx<'_>,
        lease: &Lease,
        mut due: Vec<DueLane>,
        listed: Option<&[String]>,
        round: &mut Round,
    ) -> Outcome {
        let ((horizon, lead), mut room, none) = (self.horizon(tx.now), self.room(), Sending::default());
        due.retain(|lane| {
            self.held
                .get(&lane.id)
                .is_none_or(|held| held.out.0.len() < held.window.size(&held.destination, lane.pacing))
        });
        let (mut destinations, mut seqs, mut counts) = (self.resolve(tx, &due)?, Vec::new(), Vec::new());
        for lane in due {
            let (out, window) =
                self.held.get(&lane.id).map_or((&none, Window::default()), |held| (&held.out, held.window));
            let Some((destination, resolved_at)) = destinations.remove(&lane.id) else { continue };
            let quota = room.quota(&destination, window.size(&destination, lane.pacing), out.0.len(), lead.end);
            let chosen = match listed {
                _ if quota.limit == 0 => continue,
                Some(ids) => tx.choose_listed(lane.id, out, ids, quota.limit)?,
                None => tx.choose_due(&lane, out, horizon, quota)?,
            };
            if !chosen.is_empty() {
                room.take(&destination, out.0.len(), chosen.len());
                counts.push(chosen.len());
                seqs.extend(chosen);
                round.deliveries.push((
                    Deliver {
                        lane: lane.id,
                        lease: lease.clone(),
                        destination,
                        pacing: lane.pacing,
                        claims: Vec::new(),
                    },
                    resolved_at,
                ));
            }
        }
        let mut claims = tx.load_claims(&seqs)?.into_iter();
        round
            .deliveries
            .iter_mut()
            .zip(counts)
            .for_each(|((deliver, _), count)| deliver.claims.extend(claims.by_ref().take(count)));
        Ok(())
    }

    /// The destinations of those `lanes` that this process can send to, each with when its secrets were read.
    fn resolve(
        &mut self,
        tx: &mut Tx<'_>,
        lanes: &[DueLane],
    ) -> Outcome<HashMap<LaneId, (Arc<Destination>, Timestamp)>> {
        let (mut known, mut unknown) = (HashMap::new(), Vec::new());
        for DueLane { id, .. } in lanes {
            match self.held.get(id).filter(|held| tx.now.after(held.resolved_at) < RESOLVE_EVERY) {
                Some(held) => known.extend([(*id, (held.destination.clone(), held.resolved_at))]),
                None => unknown.push(id.0),
            }
        }
        for (lane, target) in tx.lane_targets(&unknown)? {
            match self.channels.resolve(&target) {
                Ok(destination) => known.extend([(lane, (Arc::new(destination), tx.now))]),
                Err(error) if self.reported.insert(lane) => {
                    tracing::warn!(%error, "posts are waiting for their channel")
                }
                Err(_) => {}
            }
        }
        Ok(known)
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
            let (mut out, mut window) =
                self.held.remove(&deliver.lane).map(|held| (held.out, held.window)).unwrap_or_default();
            window.note_claimed(&deliver.claims);
            out.0.extend(deliver.claims.iter().map(|claim| claim.seq));
            let destination = deliver.destination.clone();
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
