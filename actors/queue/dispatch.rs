//! The queue's side of delivery: which lanes this process owns, and how many posts to claim for each.
//!
//! Delivery goes in rounds. A round saves what the publisher has reported and claims more posts. It is planned inside
//! a transaction, and takes effect in memory only once that has committed.

mod claiming;
mod planning;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::giving_up::{GivingUp, Step};
use super::loading::{Cost, Files};
use super::store::{Sending, Urgent};
use crate::messages::{Deliver, LaneReport, NextCheck, Scope, Tally};
use crate::model::channel::{Channels, Destination};
use crate::model::delivery::lane::{ClaimCapacity, LaneId, Next, Pacing, Window};
use crate::model::post::{Outcome, PostId};
use crate::model::time::clock::Moment;
use crate::outbound::connection_limit;

/// One in this many connections is kept for lanes that have no request under way.
const RESERVED_ONE_IN: usize = 4;
const LONGEST_SKIPPING: Duration = Duration::from_millis(500);

pub struct Dispatcher {
    pub channels: Arc<Channels>,
    /// Which posts this process sends. With `None` it claims nothing.
    pub scope: Option<Scope>,
    pub tally: Tally,
    owned: HashMap<LaneId, OwnedLane>,
    /// Outcomes that are not on disk yet. No round commits without them.
    unsaved: Vec<LaneReport>,
    /// Lanes whose channel could not be resolved in this pass. The log has had a warning about each.
    unresolvable: HashSet<LaneId>,
    /// How many connections fit in the limit on open files.
    connection_limit: usize,
    files: Files,
    /// Lanes whose next post found no memory in the last round.
    short_of_memory: HashSet<LaneId>,
    giving_up: Vec<GivingUp>,
    /// The last round left work that waits for no reply and no time.
    has_work_left: bool,
    /// When the last round of this pass was planned.
    last_round_at: Option<Timestamp>,
    /// The config has changed, which may have mended channels that are down.
    is_reconfigured: bool,
    /// Since when every round has had to skip some lane.
    skipping_since: Option<Timestamp>,
}

/// A lane in which this process is sending posts.
struct OwnedLane {
    destination: Arc<Destination>,
    /// When the destination's secrets were read.
    resolved_at: Timestamp,
    /// The posts that the publisher has.
    sending: Sending,
    /// The memory that the large ones among them take, by row.
    costs: HashMap<i64, Cost>,
    window: Window,
    pacing: Pacing,
    /// When the post that was claimed last is due.
    claimed_for: Timestamp,
}

/// The posts of one lane that a round claims.
struct Delivery {
    deliver: Deliver,
    resolved_at: Timestamp,
    chosen: Vec<i64>,
    /// The one chosen post is to be retracted, not sent.
    is_retraction: bool,
    costs: HashMap<i64, Cost>,
}

#[derive(Default)]
pub struct Round {
    planned_at: Timestamp,
    deliveries: Vec<Delivery>,
    recalls: Vec<Deliver>,
    released: Vec<LaneId>,
    short_of_memory: HashSet<LaneId>,
    giving_up: Vec<GivingUp>,
    /// One for each of `giving_up`.
    steps: Vec<Step>,
    has_work_left: bool,
    /// Another process had locked a due lane, which it may not take after all.
    has_skipped_lanes: bool,
    pub next_check: NextCheck,
}

impl Dispatcher {
    pub fn new(channels: Arc<Channels>) -> Self {
        Self {
            channels,
            scope: None,
            tally: Tally::default(),
            owned: HashMap::new(),
            unsaved: Vec::new(),
            unresolvable: HashSet::new(),
            connection_limit: connection_limit(),
            files: Files::default(),
            short_of_memory: HashSet::new(),
            giving_up: Vec::new(),
            has_work_left: false,
            last_round_at: None,
            is_reconfigured: false,
            skipping_since: None,
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.owned.is_empty() || self.has_work_left
    }

    /// Whether a round is needed even if nothing comes due.
    pub fn needs_round(&self) -> bool {
        !self.unsaved.is_empty() || self.has_work_left
    }

    /// Whether the next round is likely to need no step that must run alone. Trying it shared would only cost time.
    pub fn can_share(&self, now: Timestamp) -> bool {
        let is_daemon = matches!(self.scope, Some(Scope::Everything { .. }));
        // Running alone waits for whoever keeps a lane locked, and evicts it if it has stalled.
        let is_kept_out = self
            .skipping_since
            .is_some_and(|since| now.after(since) > LONGEST_SKIPPING);
        is_daemon
            && self.last_round_at.is_some()
            && !self.is_reconfigured
            && self.giving_up.is_empty()
            && !is_kept_out
    }

    pub fn begin_pass(&mut self) {
        self.unresolvable.clear();
        self.last_round_at = None;
        self.connection_limit = connection_limit();
    }

    /// Forgets the lanes and outcomes of a lost lease; another process has already taken them back.
    pub fn disown(&mut self) {
        self.owned.clear();
        self.unsaved.clear();
    }

    pub fn receive(&mut self, report: LaneReport, now: Timestamp) {
        let Some(lane) = self.owned.get_mut(&report.lane) else {
            return;
        };
        for settlement in &report.settlements {
            lane.sending.seqs.remove(&settlement.seq);
            lane.costs.remove(&settlement.seq);
        }
        let attempts = report
            .settlements
            .iter()
            .filter(|settlement| settlement.attempt.is_some());
        lane.window.note_finished(attempts.count(), now);
        if let Some(error) = &report.given_up {
            self.giving_up.push(GivingUp {
                lane: report.lane,
                channel: lane.destination.channel.clone(),
                due_by: now,
                error: error.clone(),
                urgent: Urgent::Spare,
                failed: 0,
            });
        }
        for settlement in &report.settlements {
            if let Some(alert) = &settlement.alert {
                self.send_also(&alert.id);
            }
        }
        for alert in &report.alerts {
            self.send_also(&alert.id);
        }
        self.unsaved.push(report);
    }

    /// Adds `alert` to the scope, because a process that sends only certain posts also sends their alerts.
    fn send_also(&mut self, alert: &PostId) {
        if let Some(Scope::Posts(ids)) = &mut self.scope {
            ids.push(alert.clone());
        }
    }

    /// Makes `new` the scope, or part of it.
    pub fn add_scope(&mut self, new: Scope) {
        match (&mut self.scope, new) {
            // A daemon's scope takes in every other.
            (Some(Scope::Everything { .. }), Scope::DueBy(_) | Scope::Posts(_)) => {}
            (Some(Scope::Posts(listed)), Scope::Posts(more)) => {
                let distinct: indexmap::IndexSet<PostId> = listed.drain(..).chain(more).collect();
                *listed = Vec::from_iter(distinct);
            }
            (current, new) => *current = Some(new),
        }
    }

    fn room(&self) -> ClaimCapacity {
        let under_way = self
            .owned
            .values()
            .map(|lane| lane.sending.seqs.len().min(lane.destination.concurrency));
        let whole = self
            .channels
            .settings
            .max_in_flight()
            .min(self.connection_limit);
        let shared = self.connection_limit - self.connection_limit / RESERVED_ONE_IN;
        ClaimCapacity {
            free: whole.saturating_sub(under_way.sum()),
            whole,
            reserved: whole.saturating_sub(shared),
        }
    }

    pub fn reconfigure(&mut self, channels: Arc<Channels>) {
        self.channels = channels;
        self.unresolvable.clear();
        for lane in self.owned.values_mut() {
            lane.resolved_at = Timestamp::MIN;
        }
        self.is_reconfigured = true;
    }

    /// Takes a committed round into account, and returns what to hand to the publisher.
    pub fn conclude(&mut self, round: Round) -> Vec<Deliver> {
        for report in self.unsaved.drain(..) {
            if let Some(lane) = self.owned.get_mut(&report.lane) {
                lane.pacing = report.pacing;
            }
            count_outcomes(&mut self.tally, &report);
        }
        self.giving_up.clear();
        for (giving_up, step) in round.giving_up.into_iter().zip(round.steps) {
            if step.failed > 0 {
                self.go_on_giving_up(giving_up, &step);
            }
        }
        self.has_work_left = round.has_work_left || !self.giving_up.is_empty();
        self.short_of_memory = round.short_of_memory;
        self.last_round_at = Some(round.planned_at);
        self.is_reconfigured = false;
        if round.has_skipped_lanes {
            self.skipping_since.get_or_insert(round.planned_at);
        } else {
            self.skipping_since = None;
        }
        for lane in &round.released {
            self.owned.remove(lane);
        }
        let mut to_publish = round.recalls;
        for delivery in round.deliveries {
            to_publish.push(self.note_claims(delivery));
        }
        to_publish
    }

    /// Reports the posts that `step` has failed, and keeps `giving_up` for another step in the next round.
    fn go_on_giving_up(&mut self, mut giving_up: GivingUp, step: &Step) {
        let GivingUp { channel, error, .. } = &giving_up;
        tracing::error!(
            channel,
            posts = step.failed,
            error,
            "publish failed for good"
        );
        self.tally.failed += step.failed as u64;
        if let Some(alert) = &step.alert {
            self.send_also(alert);
        }
        giving_up.failed += step.failed;
        self.giving_up.push(giving_up);
    }

    /// Notes that the posts of `delivery` are being sent, and returns the message for the publisher.
    fn note_claims(&mut self, delivery: Delivery) -> Deliver {
        let Delivery {
            deliver,
            resolved_at,
            costs,
            ..
        } = delivery;
        let lane = self.owned.entry(deliver.lane).or_insert_with(|| OwnedLane {
            destination: deliver.destination.clone(),
            resolved_at,
            sending: Sending::default(),
            costs: HashMap::new(),
            window: Window::default(),
            pacing: deliver.pacing,
            claimed_for: Timestamp::MIN,
        });
        if let Some(last) = deliver.claims.last() {
            lane.claimed_for = last.due_at;
        }
        lane.destination = deliver.destination.clone();
        lane.resolved_at = resolved_at;
        lane.pacing = deliver.pacing;
        lane.window.note_claimed(&deliver.claims);
        lane.sending
            .seqs
            .extend(deliver.claims.iter().map(|claim| claim.seq));
        lane.costs.extend(costs);
        deliver
    }
}

fn count_outcomes(tally: &mut Tally, report: &LaneReport) {
    for settlement in &report.settlements {
        if settlement.is_retraction {
            continue;
        }
        let attempt_failed = settlement
            .attempt
            .as_ref()
            .is_some_and(|attempt| attempt.outcome == Outcome::Failed);
        // In a lane that is given up, the pending posts are about to fail, and are counted then.
        let will_retry = report.given_up.is_none();
        match settlement.next {
            Next::Published => tally.published += 1,
            Next::Failed => tally.failed += 1,
            Next::NextPass(_) if will_retry => tally.retrying += 1,
            Next::Due(_) if will_retry && attempt_failed => tally.retrying += 1,
            Next::NextPass(_) | Next::Due(_) => {}
        }
    }
}

impl Round {
    pub fn released_any(&self) -> bool {
        !self.released.is_empty()
    }
}
