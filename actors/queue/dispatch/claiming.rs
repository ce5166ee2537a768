//! From due lanes to claims: resolving each lane, choosing its posts, and loading them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Delivery, Dispatcher, Round};
use crate::messages::{Deliver, Scope};
use crate::model::channel::Destination;
use crate::model::delivery::lane::{ClaimCapacity, LaneId, Window};
use crate::model::delivery::retry;
use crate::model::owner::Lease;
use crate::model::time::clock::Moment;
use crate::queue::drivers::StoreResult;
use crate::queue::giving_up::GivingUp;
use crate::queue::loading::Loader;
use crate::queue::store::{
    Demand, DueLane, Front, Horizon, LaneTarget, Loaded, Sending, Tx, Urgent,
};

/// How long a busy lane goes on with the secrets that it has read.
const RESOLVE_EVERY: Duration = Duration::from_secs(1);
/// The first wait between probes when a command that makes no pass finds a channel down, and no daemon runs.
const USUAL_POLL_INTERVAL: Duration = Duration::from_secs(60);

/// About the most posts that are read at once from the fronts of several lanes.
const MAX_FRONT_ROWS: usize = 4096;

/// A lane's destination, with its secrets as they were at some time.
struct Resolved {
    destination: Arc<Destination>,
    at: Timestamp,
}

impl Dispatcher {
    /// Chooses the posts to send in each of the `due` lanes: any that are due, or only those `listed`.
    pub(super) fn choose(
        &mut self,
        tx: &mut Tx<'_>,
        lease: &Lease,
        mut due: Vec<DueLane>,
        listed: Option<&[String]>,
        round: &mut Round,
    ) -> StoreResult {
        let poll_interval = self.poll_interval(tx)?;
        let horizon = self.horizon(tx.now);
        for lane in &due {
            round
                .recalls
                .extend(self.recall(lane, lease, horizon, poll_interval));
        }
        due.retain(|lane| self.can_take_more(lane));
        let wanted = due.len();
        due = tx.hold_due_lanes(lease.owner, due)?;
        round.has_skipped_lanes = due.len() < wanted;
        // A lane that will probably find no memory again must not take the room of one that needs none.
        due.sort_by_key(|lane| self.short_of_memory.contains(&lane.id));
        let destinations = self.resolve(tx, &due, round)?;
        let mut room = self.room();
        let nothing = Sending::default();
        let mut fronts = HashMap::new();
        for (index, lane) in due.iter().enumerate() {
            let Some(resolved) = destinations.get(&lane.id) else {
                continue;
            };
            let demand = self.demand(lane, &resolved.destination, room, &nothing);
            let Demand { sending, quota, .. } = demand;

            // A retraction goes ahead of the backlog, since what it deletes is there to be read meanwhile.
            let mut retraction = None;
            if lane.has_retractions && quota.limit > 0 {
                retraction = tx.choose_retraction(lane.id, sending, horizon, listed)?;
            }
            let chosen = if quota.limit == 0 {
                Vec::new()
            } else if let Some(seq) = retraction {
                vec![seq]
            } else if let Some(ids) = listed {
                tx.choose_listed(lane, sending, ids, quota.limit)?
            } else if let Some(outage) = lane.pacing.outage {
                tx.choose_probe(lane.id, outage, horizon)?
            } else {
                if !fronts.contains_key(&lane.id) {
                    fronts = self.read_fronts(tx, &due[index..], &destinations, room, horizon)?;
                }
                let front = fronts
                    .remove(&lane.id)
                    .expect("the first lane's front is always read");
                tx.choose_due(&demand, front, horizon)
            };
            if chosen.is_empty() {
                if self.short_of_memory.contains(&lane.id) {
                    round.short_of_memory.insert(lane.id);
                }
                continue;
            }
            let destination = resolved.destination.clone();
            room.take(&destination, sending.seqs.len(), chosen.len());
            let deliver = Deliver {
                lane: lane.id,
                lease: lease.clone(),
                destination,
                pacing: lane.pacing,
                memory: lane.memory.clone(),
                is_up_to_date: sending.seqs.is_empty(),
                poll_interval,
                claims: Vec::with_capacity(chosen.len()),
                unreadable: HashMap::new(),
                is_recall: false,
            };
            round.deliveries.push(Delivery {
                deliver,
                resolved_at: resolved.at,
                chosen,
                is_retraction: retraction.is_some(),
                costs: HashMap::new(),
            });
        }
        Ok(())
    }

    /// Asks for a chat's early claim back if a post has come since that must go first.
    fn recall(
        &self,
        lane: &DueLane,
        lease: &Lease,
        horizon: Horizon,
        poll_interval: Duration,
    ) -> Option<Deliver> {
        let owned = self.owned.get(&lane.id)?;
        let has_early_claim = !owned.sending.seqs.is_empty() && owned.claimed_for > horizon.due_by;
        if !has_early_claim || owned.destination.may_claim_ahead() {
            return None;
        }
        let has_earlier_post = lane
            .heads
            .in_line
            .is_some_and(|due_at| due_at < owned.claimed_for);
        let has_due_retry = lane
            .heads
            .aside
            .is_some_and(|failed_at| failed_at <= horizon.failed_by);
        if !has_earlier_post && !has_due_retry {
            return None;
        }
        Some(Deliver {
            lane: lane.id,
            lease: lease.clone(),
            destination: owned.destination.clone(),
            pacing: lane.pacing,
            memory: lane.memory.clone(),
            is_up_to_date: false,
            poll_interval,
            claims: Vec::new(),
            unreadable: HashMap::new(),
            is_recall: true,
        })
    }

    /// What may be taken from `lane` while there is this much `room`.
    fn demand<'a>(
        &'a self,
        lane: &'a DueLane,
        destination: &Destination,
        room: ClaimCapacity,
        nothing: &'a Sending,
    ) -> Demand<'a> {
        let owned = self.owned.get(&lane.id);
        let sending = owned.map_or(nothing, |owned| &owned.sending);
        let window = owned.map_or(Window::default(), |owned| owned.window);
        let window_size = window.size(destination, lane.pacing);
        let quota = room.quota(
            destination,
            window_size,
            sending.seqs.len(),
            self.lead().end,
        );
        Demand {
            lane,
            sending,
            quota,
        }
    }

    /// Reads the fronts of the first of `lanes`, and of as many more as `room` could serve if each had one post.
    ///
    /// The room only shrinks during a round, so no lane's demand will be larger when its turn comes.
    fn read_fronts(
        &self,
        tx: &mut Tx<'_>,
        lanes: &[DueLane],
        destinations: &HashMap<LaneId, Resolved>,
        room: ClaimCapacity,
        horizon: Horizon,
    ) -> StoreResult<HashMap<LaneId, Front>> {
        let nothing = Sending::default();
        let mut demands = Vec::new();
        let mut rows = 0;
        for lane in lanes.iter().take(room.free.max(1)) {
            if let Some(resolved) = destinations.get(&lane.id)
                && rows < MAX_FRONT_ROWS
            {
                let demand = self.demand(lane, &resolved.destination, room, &nothing);
                rows += demand.quota.limit;
                demands.push(demand);
            }
        }
        tx.read_fronts(&demands, horizon)
    }

    fn can_take_more(&self, lane: &DueLane) -> bool {
        let is_full = self.owned.get(&lane.id).is_some_and(|owned| {
            owned.sending.seqs.len() >= owned.window.size(&owned.destination, lane.pacing)
        });
        let is_given_up = self
            .giving_up
            .iter()
            .any(|giving_up| giving_up.lane == lane.id);
        !is_full && !is_given_up
    }

    /// Makes claims of the chosen posts, as far as there is memory for them.
    pub(super) fn load(&mut self, tx: &mut Tx<'_>, round: &mut Round) -> StoreResult {
        let chosen: Vec<i64> = round
            .deliveries
            .iter()
            .flat_map(|delivery| &delivery.chosen)
            .copied()
            .collect();
        let mut posts = tx.load_claims(&chosen)?;
        let costs = self.owned.values().flat_map(|owned| owned.costs.values());
        let content_bytes = costs.map(|cost| cost.content).sum();
        let mut loader = Loader::new(&mut self.files, content_bytes);
        for delivery in &mut round.deliveries {
            let lane = delivery.deliver.lane;
            let lane_bytes = match self.owned.get(&lane) {
                Some(owned) => owned.costs.values().map(|cost| cost.total()).sum(),
                None => 0,
            };
            let has_loaded_all = delivery.load(tx, &mut loader, &mut posts, lane_bytes)?;
            if !has_loaded_all {
                // The heads have moved past posts that are not sent after all.
                tx.invalidate_heads(lane);
                round.short_of_memory.insert(lane);
                round.has_work_left |= !self.short_of_memory.contains(&lane);
            }
        }
        round.has_work_left |= loader.has_left_some;
        round
            .deliveries
            .retain(|delivery| !delivery.deliver.claims.is_empty());
        Ok(())
    }

    /// The destinations of those `lanes` that this process can send to.
    fn resolve(
        &mut self,
        tx: &mut Tx<'_>,
        lanes: &[DueLane],
        round: &mut Round,
    ) -> StoreResult<HashMap<LaneId, Resolved>> {
        let mut resolved = HashMap::new();
        let mut unresolved = Vec::new();
        let recently = tx.now.minus(RESOLVE_EVERY)..=tx.now;
        for lane in lanes {
            if let Some(owned) = self.owned.get(&lane.id)
                && recently.contains(&owned.resolved_at)
            {
                resolved.insert(
                    lane.id,
                    Resolved {
                        destination: owned.destination.clone(),
                        at: owned.resolved_at,
                    },
                );
            } else {
                unresolved.push(lane.id.0);
            }
        }
        for LaneTarget { lane, target, flaw } in tx.lane_targets(&unresolved)? {
            if let Some(flaw) = flaw {
                round.giving_up.push(GivingUp {
                    lane,
                    channel: target.channel,
                    due_by: tx.now,
                    error: format!("set aside, because {flaw}"),
                    urgent: Urgent::Fail,
                    failed: 0,
                });
                continue;
            }
            match self.channels.resolve(&target) {
                Ok(destination) => {
                    resolved.insert(
                        lane,
                        Resolved {
                            destination: Arc::new(destination),
                            at: tx.now,
                        },
                    );
                }
                Err(error) => {
                    let is_new = self.unresolvable.insert(lane);
                    if is_new {
                        tracing::warn!(%error, "posts are waiting for their channel");
                    }
                }
            }
        }
        Ok(resolved)
    }

    /// The first wait between the probes of a channel that this process finds down.
    fn poll_interval(&self, tx: &mut Tx<'_>) -> StoreResult<Duration> {
        Ok(match self.scope {
            Some(Scope::Everything { poll_interval }) => poll_interval,
            // The next pass probes again, whenever that is.
            Some(Scope::DueBy(_)) => Duration::ZERO,
            _ => tx.poll_interval()?.unwrap_or(USUAL_POLL_INTERVAL),
        })
    }
}

impl Delivery {
    /// Moves the chosen posts from `posts` into the message, until memory runs out. Returns whether all of them fit.
    ///
    /// The posts that the lane is sending already take `lane_bytes`.
    fn load(
        &mut self,
        tx: &mut Tx<'_>,
        loader: &mut Loader<'_>,
        posts: &mut HashMap<i64, Loaded>,
        mut lane_bytes: usize,
    ) -> StoreResult<bool> {
        let outage = self.deliver.pacing.outage;
        let is_probe = outage.is_some();
        // A probe's two posts are loaded together or not at all.
        if is_probe {
            for post in self.chosen.iter().filter_map(|seq| posts.get(seq)) {
                if !loader.has_room_for(post, lane_bytes) {
                    return Ok(false);
                }
            }
        }
        for seq in &self.chosen {
            let Some(mut post) = posts.remove(seq) else {
                continue;
            };
            if self.is_retraction {
                tx.claim_as_retraction(&mut post.claim)?;
            }
            if !is_probe && !loader.has_room_for(&post, lane_bytes) {
                return Ok(false);
            }
            let cost = loader.complete(tx, &mut post)?;
            let mut claim = post.claim;
            if cost.total() > 0 {
                lane_bytes += cost.total();
                self.costs.insert(claim.seq, cost);
            }
            if let Some(flaw) = post.flaw {
                self.deliver.unreadable.insert(claim.seq, flaw);
            }
            if outage.is_some_and(|outage| outage.suspect == Some(claim.seq)) {
                claim.due_at = retry::place_of_suspect(&claim);
            }
            self.deliver.claims.push(claim);
        }
        Ok(true)
    }
}
