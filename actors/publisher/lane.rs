//! The posts that this process has claimed for one destination.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;

use super::exchange::{self, Sent};
use super::{LaneKey, story};
use crate::messages::{Deliver, LaneReport};
use crate::model::alert::Alerts;
use crate::model::channel::{Channels, Destination};
use crate::model::clock::{Clock, Moment};
use crate::model::lane::{Claim, LEAD, Next, Pacing, Settlement, Waiter};
use crate::model::owner::Lease;
use crate::model::retry::{self, Report};
use crate::outbound::{Outbound, Reply, SendError};

/// What all lanes use.
pub struct Shared {
    pub clock: Clock,
    pub channels: Arc<Channels>,
    pub outbound: Outbound,
    pub alerts: Alerts,
    pub flights: FuturesUnordered<Flight>,
}

pub struct Lane {
    destination: Arc<Destination>,
    lease: Lease,
    pacing: Pacing,
    waiting: VecDeque<Claim>,
    in_flight: usize,
    settled: Vec<Settlement>,
}

/// A request under way, and what it is for.
pub struct Flight {
    pub cargo: Option<Cargo>,
    exchange: LocalBoxFuture<'static, Result<Reply, SendError>>,
}

pub struct Cargo {
    pub lane: LaneKey,
    claim: Claim,
    sent: Sent,
}

impl Future for Flight {
    type Output = (Cargo, Result<Reply, SendError>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = ready!(self.exchange.as_mut().poll(cx));
        Poll::Ready((self.cargo.take().expect("a flight lands once"), result))
    }
}

impl Lane {
    pub fn new(first: &Deliver) -> Self {
        Self {
            destination: first.destination.clone(),
            lease: first.lease.clone(),
            pacing: first.pacing,
            waiting: VecDeque::new(),
            in_flight: 0,
            settled: Vec::new(),
        }
    }

    pub fn accept(&mut self, deliver: Deliver, shared: &mut Shared) {
        self.destination = deliver.destination;
        let now = shared.clock.now();
        for claim in deliver.claims {
            // Judged at once, so that a pause cannot hand an interrupted post back without its record.
            match retry::before_sending(&claim, self.destination.policy, now) {
                Some(settlement) => self.settle(&claim, settlement, shared),
                None if claim.waiter == Waiter::Present => self.waiting.push_front(claim),
                None => {
                    let later =
                        self.waiting.iter().rev().take_while(|other| other.due_at > claim.due_at.max(now)).count();
                    self.waiting.insert(self.waiting.len() - later, claim);
                }
            }
        }
    }

    /// Starts as many requests as the lane allows, or gives its posts back if it may not send.
    /// Returns when the next post is due, if only that holds it back.
    pub fn advance(&mut self, lane: LaneKey, shared: &mut Shared, may_send: bool) -> Option<Timestamp> {
        let now = shared.clock.now();
        let was_set_back = self.waiting.front().is_some_and(|claim| claim.due_at > now.plus(2 * LEAD.end));
        if !may_send || was_set_back || self.is_paused(now) || !self.lease.is_held() {
            self.settled.extend(self.waiting.drain(..).map(|claim| retry::unsent(&claim)));
        }
        while self.in_flight < self.destination.concurrency {
            let Some(claim) = self.waiting.pop_front_if(|claim| claim.due_at <= now) else {
                return self.waiting.front().map(|claim| claim.due_at);
            };
            if let Some(settlement) = retry::before_sending(&claim, self.destination.policy, now) {
                self.settle(&claim, settlement, shared);
                continue;
            }
            let (sent, exchange) = exchange::begin(&claim, &self.destination, &shared.outbound, now);
            // A task's fair share of polls is meant for one connection, not for all of them.
            let exchange = Box::pin(tokio::task::unconstrained(exchange));
            shared.flights.push(Flight { cargo: Some(Cargo { lane, claim, sent }), exchange });
            self.in_flight += 1;
        }
        None
    }

    /// Takes in what came of a request. With no `result`, it was given up.
    pub fn land(
        &mut self,
        Cargo { claim, sent, .. }: Cargo,
        result: Option<Result<Reply, SendError>>,
        shared: &mut Shared,
    ) {
        let (policy, now) = (self.destination.policy, shared.clock.now());
        let report = match result {
            Some(result) => sent.report(result, now),
            None => Report::cut_short(&claim, "the process stopped before the reply came", now),
        };
        self.in_flight -= 1;
        let settlement = retry::after_sending(&claim, report, policy, &mut self.pacing, now, fastrand::f64());
        self.settle(&claim, settlement, shared);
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
        self.in_flight > 0 || !self.waiting.is_empty()
    }

    pub fn is_paused(&self, now: Timestamp) -> bool {
        self.pacing.paused_until > now
    }
}
