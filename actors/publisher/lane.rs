//! The posts that this process has claimed for one destination.
//!
//! When a request cannot be sent, or gets a 500 or 503, the lane does not know yet whether the destination is down or
//! the post is at fault. The failure stays *undecided* until the other requests under way have ended. After a single
//! server error, the lane also sends one more post as a *control*. If any of these gets through, the failed post is at
//! fault. If none does, the destination is down.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;

use super::exchange::{self, ExchangeResult, Sent};
use super::{LaneKey, log};
use crate::messages::{Deliver, LaneReport};
use crate::model::channel::{Channels, Destination};
use crate::model::delivery::alert::{self, Alerts};
use crate::model::delivery::lane::{Claim, LEAD, Next, Pacing, Settlement, Waiter};
use crate::model::delivery::outage::{self, FailedProbe};
use crate::model::delivery::retry::{self, Report, Trouble};
use crate::model::owner::Lease;
use crate::model::post::{NewPost, Outcome};
use crate::model::time::clock::{Clock, Moment};
use crate::model::time::when::in_words;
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
    /// The error that the lane's due posts fail with, once the channel's patience has run out.
    given_up: Option<String>,
}

/// A failed request that may be the post's fault or a sign of an outage.
struct Undecided {
    claim: Claim,
    report: Report,
}

/// A request under way, and what it is for.
pub struct InFlight {
    /// It is `None` only once the future has ended.
    pub context: Option<RequestContext>,
    exchange: LocalBoxFuture<'static, ExchangeResult>,
}

pub struct RequestContext {
    pub(super) lane: LaneKey,
    claim: Claim,
    sent: Sent,
    /// How many of the lane's requests had got through when this one left.
    delivered_before: u64,
}

impl Future for InFlight {
    type Output = (RequestContext, ExchangeResult);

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
            if self.destination.policy.patience.is_zero() {
                self.pacing.outage = None;
            }
            self.is_probing = self.pacing.outage.is_some();
        }
        let now = shared.clock.now();
        for claim in deliver.claims {
            // The claim is checked at once, or a pause could release an interrupted post without a record of its attempt.
            let settlement = match deliver.unreadable.remove(&claim.seq) {
                Some(cause) => Some(retry::refused(
                    &claim,
                    format!("set aside, because {cause}"),
                )),
                None => retry::before_sending(&claim, self.destination.policy, now),
            };
            match settlement {
                Some(settlement) => self.settle(&claim, settlement, shared),
                None => self.enqueue(claim, now),
            }
        }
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

    /// Whether a single server error is all that speaks for an outage.
    fn needs_control(&self) -> bool {
        let is_single = matches!(&self.undecided[..], [only] if only.report.trouble == Some(Trouble::ServerError));
        is_single && !self.has_sent_control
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
            if let Some(settlement) = retry::before_sending(&claim, self.destination.policy, now) {
                self.settle(&claim, settlement, shared);
                continue;
            }
            let (sent, exchange) = exchange::begin(
                &mut claim,
                &self.destination,
                &shared.outbound,
                &self.lease,
                now,
            );
            let context = RequestContext {
                lane,
                claim,
                sent,
                delivered_before: self.delivered,
            };
            shared.requests.push(InFlight {
                context: Some(context),
                exchange,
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
        result: Option<ExchangeResult>,
        shared: &mut Shared,
    ) {
        let claim = request.claim;
        let now = shared.clock.now();
        let report = match result {
            Some(result) => request.sent.report(result, now),
            None => Report::cut_short(&claim, "the process stopped before the reply came", now),
        };
        self.in_flight -= 1;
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

    /// Ends an outage if the destination has answered, and prolongs it if a probe got no clear answer.
    fn update_outage(
        &mut self,
        claim: &Claim,
        report: &Report,
        shared: &mut Shared,
        now: Timestamp,
    ) {
        let is_answer = report
            .attempt
            .http_status
            .is_some_and(|status| status < 500);
        if is_answer {
            self.recover(shared, now);
        } else if self.is_probing && report.trouble.is_none() && claim.waiter == Waiter::Nobody {
            let probe = FailedProbe {
                at: now,
                waiting_since: claim.scheduled_at,
                lone_post: None,
            };
            self.note_failed_probe(probe, &report.attempt.summary(), shared);
        }
    }

    fn apply_retry_policy(&mut self, claim: &Claim, report: Report, now: Timestamp) -> Settlement {
        let policy = self.destination.policy;
        let jitter = fastrand::f64();
        retry::after_sending(claim, report, policy, &mut self.pacing, now, jitter)
    }

    fn may_be_outage(&self, claim: &Claim, report: &Report) -> bool {
        if self.destination.policy.patience.is_zero() || claim.waiter != Waiter::Nobody {
            return false;
        }
        match report.trouble {
            Some(Trouble::Unreachable) => true,
            Some(Trouble::ServerError) => {
                !claim.progress.is_at_fault || self.pacing.outage.is_some()
            }
            _ => false,
        }
    }

    /// Settles the undecided requests, now that another has got through.
    fn blame_undecided_posts(&mut self, shared: &mut Shared, now: Timestamp) {
        for Undecided { mut claim, report } in std::mem::take(&mut self.undecided) {
            let settlement = if report.attempt.http_status.is_some() {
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
    fn declare_down(&mut self, shared: &mut Shared, now: Timestamp) {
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
        Some(LaneReport {
            lane,
            owner,
            pacing: self.pacing,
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
