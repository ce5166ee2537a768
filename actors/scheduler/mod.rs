//! The actor that knows when: the first pass, the poll, the next deadline, and the order of a stop.

use std::time::Duration;

use actix::prelude::*;
use futures_util::future::join_all;
use futures_util::stream::poll_fn;
use jiff::Timestamp;

use crate::messages::{Close, Enlist, Nudge, Outlook, Reason, Scope, Start, Stop, Tick, WindDown};
use crate::model::clock::{Clock, Moment};
use crate::model::error::Result;

/// How long a stop waits for work under way. Docker kills after 10 s.
pub const STOP_GRACE: Duration = Duration::from_secs(8);
/// Timers stand still while a machine sleeps, so none runs longer before the wall clock is read again.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// How often to look whether another process has let go of its work.
const RECHECK: Duration = Duration::from_millis(250);

/// The actors that a scheduler drives.
pub struct Neighbours {
    pub enlist: Recipient<Enlist>,
    pub tick: Recipient<Tick>,
    /// The queue, which must stop handing out work before the workers wind down.
    pub source: Recipient<WindDown>,
    pub workers: Vec<Recipient<WindDown>>,
    pub close: Recipient<Close>,
}

pub struct SchedulerActor {
    clock: Clock,
    neighbours: Neighbours,
    /// Set between `Start` and `Stop`.
    scope: Option<Scope>,
    deadline: Option<Timestamp>,
    timer: Option<SpawnHandle>,
    recheck_armed: bool,
    stopping: bool,
}

impl SchedulerActor {
    pub fn new(clock: Clock, neighbours: Neighbours) -> Self {
        Self { clock, neighbours, scope: None, deadline: None, timer: None, recheck_armed: false, stopping: false }
    }

    fn tick(&self, reason: Reason) {
        if let Some(scope) = self.scope.clone() {
            self.neighbours.tick.do_send(Tick { scope, reason });
        }
    }

    fn watch_deadline(&mut self, ctx: &mut Context<Self>) {
        self.timer.take().map(|timer| ctx.cancel_future(timer));
        let Some(deadline) = self.deadline else { return };
        let left = deadline.after(self.clock.now());
        if left.is_zero() {
            self.deadline = None;
            self.tick(Reason::Deadline);
        } else {
            self.timer = Some(ctx.run_later(left.min(LONGEST_SLEEP), Self::watch_deadline));
        }
    }
}

impl Actor for SchedulerActor {
    type Context = Context<Self>;
}

impl Handler<Start> for SchedulerActor {
    type Result = ResponseActFuture<Self, Result<()>>;

    fn handle(&mut self, Start { poll_interval }: Start, _: &mut Context<Self>) -> Self::Result {
        let enlisted = self.neighbours.enlist.send(Enlist { poll_interval });
        Box::pin(enlisted.into_actor(self).map(move |wakeups, this, ctx| {
            let mut wakeups = wakeups??;
            if !this.stopping && this.scope.replace(Scope::Everything { poll_interval }).is_none() {
                ctx.add_message_stream(poll_fn(move |cx| wakeups.poll_recv(cx).map(|wakeup| wakeup.map(|()| Nudge))));
                this.poll(poll_interval, ctx);
            }
            Ok(())
        }))
    }
}

impl SchedulerActor {
    fn poll(&mut self, interval: Duration, ctx: &mut Context<Self>) {
        self.tick(Reason::Poll);
        ctx.run_later(interval, move |this, ctx| this.poll(interval, ctx));
    }
}

impl Handler<Nudge> for SchedulerActor {
    type Result = ();

    fn handle(&mut self, _: Nudge, _: &mut Context<Self>) {
        self.tick(Reason::Nudge);
    }
}

impl Handler<Outlook> for SchedulerActor {
    type Result = ();

    fn handle(&mut self, outlook: Outlook, ctx: &mut Context<Self>) {
        if self.scope.is_none() {
            return;
        }
        self.deadline = [outlook.next_due, outlook.resumes_at].into_iter().flatten().min();
        self.watch_deadline(ctx);
        if outlook.contested && !std::mem::replace(&mut self.recheck_armed, true) {
            ctx.run_later(RECHECK, |this, _| {
                this.recheck_armed = false;
                this.tick(Reason::Nudge);
            });
        }
    }
}

impl Handler<Stop> for SchedulerActor {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, _: Stop, _: &mut Context<Self>) -> Self::Result {
        self.scope = None;
        let grace = if std::mem::replace(&mut self.stopping, true) { Duration::ZERO } else { STOP_GRACE };
        let Neighbours { source, workers, close, .. } = &self.neighbours;
        let (source, workers, close) = (source.clone(), workers.clone(), close.clone());
        Box::pin(async move {
            source.send(WindDown { grace }).await?;
            join_all(workers.iter().map(|worker| worker.send(WindDown { grace }))).await;
            close.send(Close).await?
        })
    }
}
