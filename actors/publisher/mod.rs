//! The actor that sends: one lane per destination, each with its own order, concurrency and pauses.

pub mod channels;
mod exchange;
mod lane;
mod story;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::oneshot;

use self::lane::{Lane, Shared};
use crate::messages::{Deliver, Reconfigure, Retract, Settled, WindDown};
use crate::model::alert::Alerts;
use crate::model::channel::Channels;
use crate::model::clock::Clock;
use crate::model::kind::Retraction;
use crate::model::lane::LaneId;
use crate::model::owner::OwnerId;
use crate::model::post::Attempt;
use crate::outbound::{Outbound, Reply, SendError};

/// How long outcomes may gather while their lanes have enough claimed to stay busy.
const GATHER: Duration = Duration::from_millis(10);

/// A lane as one owner holds it. What is left of an owner that was fenced off stays apart from its successor.
type LaneKey = (LaneId, OwnerId);

pub struct PublisherActor {
    shared: Shared,
    queue: Recipient<Settled>,
    lanes: HashMap<LaneKey, Lane>,
    report_now: bool,
    report_later: bool,
    /// Set once winding down: who waits for the last request to end.
    draining: Option<Vec<oneshot::Sender<()>>>,
}

/// From the task that made a request.
#[derive(Message)]
#[rtype("()")]
struct Finished {
    lane: LaneKey,
    seq: i64,
    result: Result<Reply, SendError>,
}

impl PublisherActor {
    pub fn new(clock: Clock, channels: Arc<Channels>, outbound: Outbound, queue: Recipient<Settled>) -> Self {
        let shared = Shared { clock, channels, outbound, alerts: Alerts::default() };
        Self { shared, queue, lanes: HashMap::new(), report_now: false, report_later: false, draining: None }
    }

    fn advance(&mut self, key: LaneKey, ctx: &mut Context<Self>) {
        let Some(lane) = self.lanes.get_mut(&key) else { return };
        lane.advance(key, &mut self.shared, self.draining.is_none(), &ctx.address());
        if lane.needs_report() {
            // Runs once the mailbox is empty, so outcomes that arrive together travel together.
            if !std::mem::replace(&mut self.report_now, true) {
                ctx.spawn(fut::ready(()).map(|(), this: &mut Self, _| this.report()));
            }
        } else if !std::mem::replace(&mut self.report_later, true) {
            ctx.run_later(GATHER, |this, _| {
                this.report_later = false;
                this.report();
            });
        }
    }

    fn report(&mut self) {
        self.report_now = false;
        let reports: Vec<_> = self.lanes.iter_mut().filter_map(|(key, lane)| lane.take_report(*key)).collect();
        if !reports.is_empty() {
            self.queue.do_send(Settled(reports));
        }
        // A paused lane is remembered, for claims that the queue made before it heard of the pause.
        let now = self.shared.clock.now();
        self.lanes.retain(|_, lane| lane.is_busy() || lane.is_paused(now));
        if let Some(waiters) = self.draining.as_mut().filter(|_| !self.lanes.values().any(Lane::is_busy)) {
            waiters.clear();
        }
    }
}

impl Actor for PublisherActor {
    type Context = Context<Self>;
}

impl Handler<Deliver> for PublisherActor {
    type Result = ();

    fn handle(&mut self, deliver: Deliver, ctx: &mut Context<Self>) {
        let key = (deliver.lane, deliver.lease.owner);
        self.lanes.entry(key).or_insert_with(|| Lane::new(&deliver)).accept(deliver, &mut self.shared);
        self.advance(key, ctx);
    }
}

impl Handler<Finished> for PublisherActor {
    type Result = ();

    fn handle(&mut self, Finished { lane: key, seq, result }: Finished, ctx: &mut Context<Self>) {
        if let Some(lane) = self.lanes.get_mut(&key) {
            lane.finish(seq, result, &mut self.shared);
            self.advance(key, ctx);
        }
    }
}

impl Handler<Retract> for PublisherActor {
    type Result = ResponseFuture<Option<Attempt>>;

    fn handle(
        &mut self,
        Retract { destination, details, remote_ids, index }: Retract,
        _: &mut Context<Self>,
    ) -> Self::Result {
        let (outbound, clock) = (self.shared.outbound.clone(), self.shared.clock.clone());
        Box::pin(async move {
            let what = Retraction { remote_id: remote_ids.get(index)?, all_ids: &remote_ids, details: &details };
            Some(Attempt { part: index as u32 + 1, ..exchange::retract(&what, &destination, &outbound, &clock).await? })
        })
    }
}

impl Handler<Reconfigure> for PublisherActor {
    type Result = ();

    fn handle(&mut self, Reconfigure { channels, outbound }: Reconfigure, _: &mut Context<Self>) {
        (self.shared.channels, self.shared.outbound) = (channels, outbound);
    }
}

impl Handler<WindDown> for PublisherActor {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, WindDown { grace }: WindDown, ctx: &mut Context<Self>) -> Self::Result {
        let (waiter, drained) = oneshot::channel();
        self.draining.get_or_insert_default().push(waiter);
        for key in self.lanes.keys().copied().collect::<Vec<_>>() {
            self.advance(key, ctx);
        }
        self.report();
        ctx.run_later(grace, |this, _| {
            this.lanes.values_mut().for_each(|lane| lane.cut_off(&mut this.shared));
            this.report();
        });
        Box::pin(async move { drained.await.unwrap_or_default() })
    }
}
