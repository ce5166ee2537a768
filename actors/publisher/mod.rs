//! The actor that sends: one lane per destination, each with its own order, concurrency and pauses.

mod alarm;
pub mod channels;
pub mod driver;
mod exchange;
mod lane;
mod log;
mod preparing;
pub(crate) mod rehearsal;
mod reporting;

use std::collections::{BTreeSet, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use actix::prelude::*;
use foldhash::HashMap;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use self::alarm::Alarm;
use self::driver::Finished;
use self::lane::{Lane, RequestContext, Shared};
use crate::messages::{Deliver, Reconfigure, Settled, WindDown};
use crate::model::channel::Channels;
use crate::model::delivery::alert::Alerts;
use crate::model::delivery::lane::LaneId;
use crate::model::owner::OwnerId;
use crate::model::time::clock::{Clock, Moment};
use crate::outbound::Outbound;

/// How long outcomes may gather while their lanes have enough claimed to stay busy.
const REPORT_DELAY: Duration = Duration::from_millis(50);
/// After this many replies, the other actors of this thread get to run.
const MAX_REPLIES_PER_POLL: usize = 256;

/// After this many lanes have started, the sockets are looked at. A quick server's first answers then free
/// connections for the lanes behind, which would otherwise all open their own.
const MAX_STARTS_PER_TURN: usize = 64;

/// A lane as one owner holds it. The owner is part of the key, so that the claims of an owner that was fenced off do not
/// mix with its successor's.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct LaneKey {
    lane: LaneId,
    owner: OwnerId,
}

/// A lane whose next post was claimed before its time. Sleepers sort by that time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sleeper {
    due_at: Timestamp,
    key: LaneKey,
}

pub struct PublisherActor {
    shared: Shared,
    queue: Recipient<Settled>,
    lanes: HashMap<LaneKey, Lane>,
    sleepers: BTreeSet<Sleeper>,
    /// The lanes that have got new claims, or whose time has come.
    ready: VecDeque<LaneKey>,
    /// It ends once the runtime has looked at the sockets. No more of the ready lanes start until then.
    turn_of_sockets: Option<JoinHandle<()>>,
    alarm: Alarm,
    /// The time that the alarm is set for.
    alarm_at: Option<Timestamp>,
    is_pump_running: bool,
    /// Some lane will run out of claims unless the queue hears of its outcomes at once.
    is_report_urgent: bool,
    is_report_timer_set: bool,
    phase: Phase,
}

enum Phase {
    Sending,
    /// No new request starts. The waiters are answered when the last request has ended.
    WindingDown {
        waiters: Vec<oneshot::Sender<()>>,
    },
}

/// Drives all requests and the alarm, for as long as any lane is busy.
struct Pump;

impl ActorFuture<PublisherActor> for Pump {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        publisher: &mut PublisherActor,
        ctx: &mut Context<PublisherActor>,
        cx: &mut task::Context<'_>,
    ) -> Poll<()> {
        publisher.wake_sleepers(cx);
        publisher.start_ready_lanes(cx);
        publisher.take_replies(cx);
        publisher.set_alarm(cx);
        if publisher.is_report_urgent {
            publisher.report();
        } else {
            publisher.report_later(ctx);
        }
        if publisher.shared.requests.is_empty()
            && publisher.sleepers.is_empty()
            && publisher.ready.is_empty()
        {
            publisher.is_pump_running = false;
            return Poll::Ready(());
        }
        Poll::Pending
    }
}

impl PublisherActor {
    pub fn new(
        clock: Clock,
        channels: Arc<Channels>,
        outbound: Outbound,
        queue: Recipient<Settled>,
    ) -> Self {
        Self {
            shared: Shared {
                clock,
                channels,
                outbound,
                alerts: Alerts::default(),
                requests: Default::default(),
            },
            queue,
            lanes: HashMap::default(),
            sleepers: BTreeSet::new(),
            ready: VecDeque::new(),
            turn_of_sockets: None,
            alarm: Alarm::new().expect("a process that has just started can open a timer"),
            alarm_at: None,
            is_pump_running: false,
            is_report_urgent: false,
            is_report_timer_set: false,
            phase: Phase::Sending,
        }
    }

    fn advance(&mut self, key: LaneKey) {
        let Some(lane) = self.lanes.get_mut(&key) else {
            return;
        };
        if matches!(self.phase, Phase::WindingDown { .. }) {
            lane.release_waiting();
        }
        if let Some(due_at) = lane.advance(key, &mut self.shared) {
            self.sleepers.insert(Sleeper { due_at, key });
        }
        self.is_report_urgent |= lane.needs_report();
    }

    fn finish_request(&mut self, request: RequestContext, result: Option<Finished>) {
        let key = request.lane;
        if let Some(lane) = self.lanes.get_mut(&key) {
            lane.finish_request(request, result, &mut self.shared);
        }
        self.advance(key);
    }

    fn start_ready_lanes(&mut self, cx: &mut task::Context<'_>) {
        if let Some(turn) = &mut self.turn_of_sockets
            && turn.poll_unpin(cx).is_pending()
        {
            return;
        }
        self.turn_of_sockets = None;
        for _ in 0..MAX_STARTS_PER_TURN {
            let Some(key) = self.ready.pop_front() else {
                return;
            };
            self.advance(key);
        }
        self.turn_of_sockets = Some(tokio::spawn(tokio::task::yield_now()));
        cx.waker().wake_by_ref();
    }

    fn take_replies(&mut self, cx: &mut task::Context<'_>) {
        for _ in 0..MAX_REPLIES_PER_POLL {
            let Poll::Ready(Some((request, result))) = self.shared.requests.poll_next_unpin(cx)
            else {
                return;
            };
            self.finish_request(request, Some(result));
        }
        cx.waker().wake_by_ref();
    }

    /// Gives up on the requests that are still unanswered when the grace period of a stop ends.
    fn abandon_requests(&mut self) {
        for request in std::mem::take(&mut self.shared.requests) {
            if let Some(context) = request.context {
                self.finish_request(context, None);
            }
        }
        self.report();
    }

    fn wake_sleepers(&mut self, cx: &mut task::Context<'_>) {
        while self.alarm.poll(cx).is_ready() {
            // The alarm may ring before the wall clock shows its time. A lane that is woken early goes back to sleep.
            let now = self.shared.clock.now();
            let due_by = self.alarm_at.take().map_or(now, |at| at.max(now));
            for sleeper in self.take_sleepers(due_by) {
                self.ready.push_back(sleeper.key);
            }
        }
    }

    fn take_sleepers(&mut self, due_by: Timestamp) -> BTreeSet<Sleeper> {
        let lowest_key = LaneKey {
            lane: LaneId(i64::MIN),
            owner: OwnerId(i64::MIN),
        };
        let later = self.sleepers.split_off(&Sleeper {
            due_at: due_by.plus(Duration::from_micros(1)),
            key: lowest_key,
        });
        std::mem::replace(&mut self.sleepers, later)
    }

    fn set_alarm(&mut self, cx: &task::Context<'_>) {
        if let Some(first) = self.sleepers.first()
            && self.alarm_at != Some(first.due_at)
        {
            self.alarm_at = Some(first.due_at);
            self.alarm
                .set(first.due_at.after(self.shared.clock.now()), cx);
        }
    }

    fn report_later(&mut self, ctx: &mut Context<Self>) {
        if self.is_report_timer_set {
            return;
        }
        self.is_report_timer_set = true;
        ctx.run_later(REPORT_DELAY, |this, _| {
            this.is_report_timer_set = false;
            this.report();
        });
    }

    /// Sends the queue all outcomes so far, and forgets the lanes that are done.
    fn report(&mut self) {
        self.is_report_urgent = false;
        let mut reports = Vec::new();
        for (key, lane) in &mut self.lanes {
            if let Some(report) = lane.take_report(*key) {
                reports.push(report);
            }
        }
        if !reports.is_empty() {
            self.queue.do_send(Settled(reports));
        }
        let now = self.shared.clock.now();
        self.lanes
            .retain(|_, lane| lane.is_busy() || lane.must_be_remembered(now));
        if let Phase::WindingDown { waiters } = &mut self.phase
            && !self.lanes.values().any(Lane::is_busy)
        {
            for waiter in waiters.drain(..) {
                let _ = waiter.send(());
            }
        }
    }
}

impl Actor for PublisherActor {
    type Context = Context<Self>;
}

impl Handler<Deliver> for PublisherActor {
    type Result = ();

    fn handle(&mut self, deliver: Deliver, ctx: &mut Context<Self>) {
        let key = LaneKey {
            lane: deliver.lane,
            owner: deliver.lease.owner,
        };
        self.lanes
            .entry(key)
            .or_insert_with(|| Lane::new(&deliver))
            .accept(deliver, &mut self.shared);
        self.ready.push_back(key);
        if !self.is_pump_running {
            self.is_pump_running = true;
            ctx.spawn(Pump);
        }
    }
}

impl Handler<Reconfigure> for PublisherActor {
    type Result = ();

    fn handle(&mut self, Reconfigure { channels, outbound }: Reconfigure, _: &mut Context<Self>) {
        self.shared.channels = channels;
        self.shared.outbound = outbound;
    }
}

impl Handler<WindDown> for PublisherActor {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, WindDown { grace }: WindDown, ctx: &mut Context<Self>) -> Self::Result {
        let (waiter, drained) = oneshot::channel();
        match &mut self.phase {
            Phase::Sending => {
                self.phase = Phase::WindingDown {
                    waiters: vec![waiter],
                }
            }
            Phase::WindingDown { waiters } => waiters.push(waiter),
        }
        for key in self.lanes.keys().copied().collect::<Vec<_>>() {
            self.advance(key);
        }
        self.report();
        ctx.run_later(grace, |this, _| this.abandon_requests());
        Box::pin(async move { drained.await.unwrap_or_default() })
    }
}
