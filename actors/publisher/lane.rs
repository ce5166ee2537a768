//! The posts that this process has claimed for one destination.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use actix::Addr;
use jiff::Timestamp;
use tokio::task::AbortHandle;

use super::exchange::{self, Sent};
use super::{Finished, LaneKey, PublisherActor, story};
use crate::messages::{Deliver, LaneReport};
use crate::model::alert::Alerts;
use crate::model::channel::{Channels, Destination};
use crate::model::clock::Clock;
use crate::model::lane::{Claim, Next, Pacing, Settlement, Waiter};
use crate::model::owner::Lease;
use crate::model::retry::{self, Report};
use crate::outbound::{Outbound, Reply, SendError};

/// What all lanes use.
pub struct Shared {
    pub clock: Clock,
    pub channels: Arc<Channels>,
    pub outbound: Outbound,
    pub alerts: Alerts,
}

pub struct Lane {
    destination: Arc<Destination>,
    lease: Lease,
    pacing: Pacing,
    waiting: VecDeque<Claim>,
    in_flight: HashMap<i64, Flight>,
    settled: Vec<Settlement>,
}

struct Flight {
    claim: Claim,
    sent: Sent,
    task: AbortHandle,
}

impl Lane {
    pub fn new(first: &Deliver) -> Self {
        Self {
            destination: first.destination.clone(),
            lease: first.lease.clone(),
            pacing: first.pacing,
            waiting: VecDeque::new(),
            in_flight: HashMap::new(),
            settled: Vec::new(),
        }
    }

    pub fn accept(&mut self, deliver: Deliver, shared: &mut Shared) {
        self.destination = deliver.destination;
        for claim in deliver.claims {
            // Judged at once, so that a pause cannot hand an interrupted post back without its record.
            match retry::before_sending(&claim, self.destination.policy, shared.clock.now()) {
                Some(settlement) => self.settle(&claim, settlement, shared),
                None if claim.waiter == Waiter::Present => self.waiting.push_front(claim),
                None => self.waiting.push_back(claim),
            }
        }
    }

    /// Starts as many requests as the lane allows, or gives its posts back if it may not send.
    pub fn advance(&mut self, key: LaneKey, shared: &mut Shared, may_send: bool, actor: &Addr<PublisherActor>) {
        let now = shared.clock.now();
        if !may_send || self.is_paused(now) || !self.lease.is_held() {
            self.settled.extend(self.waiting.drain(..).map(|claim| retry::unsent(&claim)));
        }
        while self.in_flight.len() < self.destination.concurrency
            && let Some(claim) = self.waiting.pop_front()
        {
            if let Some(settlement) = retry::before_sending(&claim, self.destination.policy, now) {
                self.settle(&claim, settlement, shared);
                continue;
            }
            let (sent, exchange) = exchange::begin(&claim, &self.destination, &shared.outbound, now);
            let (seq, actor) = (claim.seq, actor.clone());
            let task = tokio::spawn(async move { actor.do_send(Finished { lane: key, seq, result: exchange.await }) });
            self.in_flight.insert(seq, Flight { claim, sent, task: task.abort_handle() });
        }
    }

    pub fn finish(&mut self, seq: i64, result: Result<Reply, SendError>, shared: &mut Shared) {
        if let Some(Flight { claim, sent, .. }) = self.in_flight.remove(&seq) {
            self.conclude(&claim, sent.report(result, shared.clock.now()), shared);
        }
    }

    /// Gives up on the requests under way.
    pub fn cut_off(&mut self, shared: &mut Shared) {
        for (_, Flight { claim, task, .. }) in std::mem::take(&mut self.in_flight) {
            task.abort();
            let report = Report::cut_short(&claim, "the process stopped before the reply came", shared.clock.now());
            self.conclude(&claim, report, shared);
        }
    }

    fn conclude(&mut self, claim: &Claim, report: Report, shared: &mut Shared) {
        let (policy, now) = (self.destination.policy, shared.clock.now());
        let settlement = retry::after_sending(claim, report, policy, &mut self.pacing, now, fastrand::f64());
        self.settle(claim, settlement, shared);
    }

    fn settle(&mut self, claim: &Claim, mut settlement: Settlement, shared: &mut Shared) {
        let (channel, now) = (&self.destination.channel, shared.clock.now());
        story::tell(channel, claim, &settlement, self.pacing, now);
        if let (Next::Failed, Some(error)) = (settlement.next, &settlement.error) {
            settlement.alert = shared.alerts.post_failed(&shared.channels, channel, claim, error, now).map(Box::new);
        }
        self.settled.push(settlement);
    }

    /// Whether the lane risks running dry unless the queue hears of its outcomes now.
    pub fn needs_report(&self) -> bool {
        !self.settled.is_empty() && self.waiting.len() <= self.settled.len()
    }

    pub fn take_report(&mut self, (lane, owner): LaneKey) -> Option<LaneReport> {
        let settlements = std::mem::take(&mut self.settled);
        (!settlements.is_empty()).then_some(LaneReport { lane, owner, pacing: self.pacing, settlements })
    }

    pub fn is_busy(&self) -> bool {
        !self.in_flight.is_empty() || !self.waiting.is_empty()
    }

    pub fn is_paused(&self, now: Timestamp) -> bool {
        self.pacing.paused_until > now
    }
}
