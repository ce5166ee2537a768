//! The posts that this process has claimed for one destination.

mod outages;

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;

use super::driver::{Finished, Step};
use super::exchange;
use super::reporting::{Purpose, Started};
use super::{LaneKey, log};
use crate::messages::{Deliver, LaneReport};
use crate::model::channel::{Channels, Destination};
use crate::model::delivery::alert::Alerts;
use crate::model::delivery::lane::{Claim, LEAD, Next, Pacing, Settlement, Waiter};
use crate::model::delivery::memory::{ChannelState, Closure, LaneMemory};
use crate::model::delivery::outage;
use crate::model::delivery::retry::{self, StepResult, Trouble};
use crate::model::owner::Lease;
use crate::model::post::{NewPost, Outcome};
use crate::model::time::clock::{Clock, Moment};
use crate::outbound::Outbound;

/// What all lanes use.
pub struct Shared {
    pub clock: Clock,
    pub channels: Arc<Channels>,
    pub outbound: Outbound,
    pub alerts: Alerts,
    pub requests: FuturesUnordered<InFlight>,
}

pub struct Lane {
    destination: Arc<Destination>,
    lease: Lease,
    pacing: Pacing,
    memory: LaneMemory,
    /// The queue has not been told the latest `memory`.
    is_memory_changed: bool,
    poll_interval: Duration,
    /// The claims whose requests have not started, in the order in which they will.
    waiting: VecDeque<Claim>,
    in_flight: usize,
    /// How many requests have got through.
    delivered: u64,
    undecided: Vec<Undecided>,
    has_sent_control: bool,
    /// The claims at hand were made to find out whether an outage has ended.
    is_probing: bool,
    /// The outcomes that the queue has not been told yet.
    settled: Vec<Settlement>,
    alerts: Vec<NewPost>,
    /// The error that the lane's due posts fail with, once the channel's patience has run out or it is found closed.
    given_up: Option<String>,
}

/// A failed request that may be the post's fault or a sign of an outage.
struct Undecided {
    claim: Claim,
    report: StepResult,
}

/// A request under way, and what it is for.
pub struct InFlight {
    /// It is `None` only once the future has ended.
    pub context: Option<RequestContext>,
    exchange: LocalBoxFuture<'static, Finished>,
}

pub struct RequestContext {
    pub(super) lane: LaneKey,
    claim: Claim,
    started: Started,
    /// How many of the lane's requests had got through when this one left.
    delivered_before: u64,
}

impl Future for InFlight {
    type Output = (RequestContext, Finished);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = ready!(self.exchange.as_mut().poll(cx));
        let context = self
            .context
            .take()
            .expect("a future is not polled after it has ended");
        Poll::Ready((context, result))
    }
}

impl Lane {
    pub fn new(first: &Deliver) -> Self {
        Self {
            destination: first.destination.clone(),
            lease: first.lease.clone(),
            pacing: first.pacing,
            memory: first.memory.clone(),
            is_memory_changed: false,
            poll_interval: first.poll_interval,
            waiting: VecDeque::new(),
            in_flight: 0,
            delivered: 0,
            undecided: Vec::new(),
            has_sent_control: false,
            is_probing: false,
            settled: Vec::new(),
            alerts: Vec::new(),
            given_up: None,
        }
    }

    pub fn accept(&mut self, mut deliver: Deliver, shared: &mut Shared) {
        self.destination = deliver.destination;
        self.poll_interval = deliver.poll_interval;
        if deliver.is_up_to_date {
            self.pacing = deliver.pacing;
            self.memory = deliver.memory;
            if self.destination.policy.patience.is_zero() {
                self.pacing.outage = None;
            }
            self.is_probing = self.pacing.outage.is_some();
        }
        if deliver.is_recall {
            self.release_waiting();
        }
        let now = shared.clock.now();
        if !self.is_busy()
            && let Some(first) = deliver.claims.first()
            && first.due_at > now
        {
            shared.outbound.connect_ahead(
                self.destination.url.expose(),
                first.content.details.public_only,
            );
        }
        for mut claim in deliver.claims {
            if claim.interrupted {
                // A step that readers could not see is simply done again.
                let saved = exchange::saved_for(&claim, &self.memory, &self.destination);
                claim.interrupted = exchange::is_publishing(&claim, &saved, &self.destination);
            }
            // The claim is checked at once, or a pause could release an interrupted post without a record of its attempt.
            let settlement = match deliver.unreadable.remove(&claim.seq) {
                Some(cause) => Some(retry::refused(
                    &claim,
                    format!("set aside, because {cause}"),
                )),
                None => self.before_sending(&claim, now),
            };
            match settlement {
                Some(settlement) => self.settle(&claim, settlement, shared),
                None => self.enqueue(claim, now),
            }
        }
    }

    /// The settlement of a claim that must not be sent, if this is one.
    fn before_sending(&self, claim: &Claim, now: Timestamp) -> Option<Settlement> {
        if let Some(settlement) = retry::before_sending(claim, self.destination.policy, now) {
            return Some(settlement);
        }
        let closure = self.memory.closure.as_ref()?;
        if closure.holds(self.destination.setup_digest(), now) {
            return Some(retry::refused(claim, closure.error.clone()));
        }
        None
    }

    /// Puts `claim` behind all that are due no later, or in front if a command is waiting for it.
    fn enqueue(&mut self, claim: Claim, now: Timestamp) {
        if claim.waiter == Waiter::Present {
            self.waiting.push_front(claim);
            return;
        }
        let due_at = claim.due_at.max(now);
        let last_ahead = self
            .waiting
            .iter()
            .rposition(|other| other.due_at <= due_at);
        self.waiting
            .insert(last_ahead.map_or(0, |index| index + 1), claim);
    }

    /// Starts as many requests as the lane allows, or releases its claims if it may not send.
    /// Returns when the next post is due, if only that holds it back.
    pub(super) fn advance(&mut self, lane: LaneKey, shared: &mut Shared) -> Option<Timestamp> {
        let now = shared.clock.now();
        if !self.may_keep_waiting_claims(now) {
            self.release_waiting();
        }
        let next_due = self.start_requests(lane, shared, now);
        if self.in_flight == 0 && !self.undecided.is_empty() {
            self.declare_down(shared, now);
            return None;
        }
        next_due
    }

    fn may_keep_waiting_claims(&self, now: Timestamp) -> bool {
        // No post is claimed this far ahead of its time.
        let clock_went_back = self
            .waiting
            .front()
            .is_some_and(|claim| claim.due_at > now.plus(2 * LEAD.end));
        // The second claim of a probe is only ever sent as a control.
        let is_probe_over =
            self.is_probing && self.undecided.is_empty() && !self.settled.is_empty();
        let is_down = self.pacing.outage.is_some() && !self.is_probing;
        let must_release = clock_went_back || is_probe_over || is_down || self.is_paused(now);
        !must_release && self.lease.is_held()
    }

    /// Gives the claims whose requests have not started back to the queue.
    pub fn release_waiting(&mut self) {
        for claim in self.waiting.drain(..) {
            self.settled.push(retry::unsent(&claim));
        }
    }

    fn may_start_request(&self) -> bool {
        let concurrency = if self.is_probing {
            1
        } else {
            self.destination.concurrency
        };
        self.in_flight < concurrency && (self.undecided.is_empty() || self.needs_control())
    }

    fn start_requests(
        &mut self,
        lane: LaneKey,
        shared: &mut Shared,
        now: Timestamp,
    ) -> Option<Timestamp> {
        while self.may_start_request() {
            let Some(mut claim) = self.waiting.pop_front_if(|claim| claim.due_at <= now) else {
                return self.waiting.front().map(|claim| claim.due_at);
            };
            if let Some(settlement) = self.before_sending(&claim, now) {
                self.settle(&claim, settlement, shared);
                continue;
            }
            let step = Step {
                to: self.destination.clone(),
                saved: exchange::saved_for(&claim, &self.memory, &self.destination),
                outbound: shared.outbound.clone(),
                clock: shared.clock.clone(),
                public_only: claim.content.details.public_only,
            };
            let exchange = exchange::begin(&mut claim, step, &self.lease, now);
            let context = RequestContext {
                lane,
                claim,
                started: exchange.started,
                delivered_before: self.delivered,
            };
            shared.requests.push(InFlight {
                context: Some(context),
                exchange: exchange.future,
            });
            self.in_flight += 1;
            self.has_sent_control = !self.undecided.is_empty();
        }
        None
    }

    /// Takes in what came of a request. A `result` of `None` means that the request was abandoned.
    pub fn finish_request(
        &mut self,
        request: RequestContext,
        result: Option<Finished>,
        shared: &mut Shared,
    ) {
        let claim = request.claim;
        let now = shared.clock.now();
        let started = request.started;
        self.in_flight -= 1;
        let report = match result {
            Some(mut finished) => {
                if let Some(value) = finished.answer.state.take() {
                    let setup = started.destination.setup_digest();
                    self.memory.state = Some(Box::new(ChannelState { setup, value }));
                    self.is_memory_changed = true;
                }
                started.report(&claim, finished, now)
            }
            None if started.purpose == Purpose::Publish => {
                StepResult::cut_short(&claim, "the process stopped before the reply came", now)
            }
            None => {
                self.settled.push(retry::unsent(&claim));
                return;
            }
        };
        if report.trouble == Some(Trouble::Closed) {
            self.close(&started, &report, now);
        }
        if self.may_be_outage(&claim, &report) {
            self.undecided.push(Undecided { claim, report });
            if self.delivered > request.delivered_before {
                self.blame_undecided_posts(shared, now);
            }
            return;
        }

        if report.attempt.outcome == Outcome::Delivered {
            self.delivered += 1;
            self.blame_undecided_posts(shared, now);
        }
        if self.undecided.is_empty() {
            self.update_outage(&claim, &report, shared, now);
        }
        let settlement = self.apply_retry_policy(&claim, report, now);
        self.settle(&claim, settlement, shared);
    }

    /// Stops all requests to a destination that is gone, and has the posts that are due fail.
    fn close(&mut self, started: &Started, report: &StepResult, now: Timestamp) {
        let error = format!("no request was made, because {}", report.attempt.summary());
        self.given_up = Some(error.clone());
        self.memory.closure = Some(Box::new(Closure {
            setup: started.destination.setup_digest(),
            found_at: now,
            error,
        }));
        self.is_memory_changed = true;
    }

    fn apply_retry_policy(
        &mut self,
        claim: &Claim,
        report: StepResult,
        now: Timestamp,
    ) -> Settlement {
        let policy = self.destination.policy;
        let jitter = fastrand::f64();
        retry::after_sending(claim, report, policy, &mut self.pacing, now, jitter)
    }

    fn settle(&mut self, claim: &Claim, mut settlement: Settlement, shared: &mut Shared) {
        let channel = &self.destination.channel;
        let now = shared.clock.now();
        log::settled(channel, claim, &settlement, self.pacing, now);
        if settlement.next == Next::Failed
            && let Some(error) = &settlement.error
        {
            settlement.alert = shared
                .alerts
                .post_failed(&shared.channels, channel, claim, error, now)
                .map(Box::new);
        }
        self.settled.push(settlement);
    }

    /// Whether the lane risks running dry unless the queue hears of its outcomes now.
    pub fn needs_report(&self) -> bool {
        !self.settled.is_empty() && self.waiting.len() <= self.settled.len()
    }

    pub(super) fn take_report(&mut self, LaneKey { lane, owner }: LaneKey) -> Option<LaneReport> {
        if self.settled.is_empty() {
            return None;
        }
        let mut memory = None;
        if self.is_memory_changed {
            self.is_memory_changed = false;
            memory = Some(self.memory.clone());
        }
        Some(LaneReport {
            memory,
            lane,
            owner,
            pacing: self.pacing,
            setup: self.destination.setup_digest(),
            settlements: std::mem::take(&mut self.settled),
            alerts: std::mem::take(&mut self.alerts),
            given_up: self.given_up.take(),
        })
    }

    pub fn is_busy(&self) -> bool {
        self.in_flight > 0 || !self.waiting.is_empty()
    }

    fn is_paused(&self, now: Timestamp) -> bool {
        self.pacing.paused_until > now
    }

    /// Whether an idle lane must be kept, because the queue may have made claims before it heard of a pause or an outage.
    pub fn must_be_remembered(&self, now: Timestamp) -> bool {
        let is_down =
            |outage: outage::Outage| now.after(outage.probed_at) < outage::LONGEST_PROBE_WAIT;
        self.is_paused(now) || self.pacing.outage.is_some_and(is_down)
    }
}
