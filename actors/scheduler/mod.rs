//! The actor that keeps time. It tells the other actors when to look for work, and stops them in the right order.

mod calendar;

use std::time::Duration;

use actix::prelude::*;
use futures_util::future::join_all;
use futures_util::stream::poll_fn;
use jiff::Timestamp;
use tokio::sync::mpsc;

use self::calendar::FiringResult;
pub use self::calendar::{Calendar, FiringSupport};
use crate::messages::{
    CheckJobs, Close, IsTicking, NextCheck, Nudge, RegisterDaemon, Scope, Start, Stop, Subject,
    Tick, TickCause, WindDown,
};
use crate::model::error::Result;
use crate::model::time::clock::{Clock, Moment};

/// How long a stop waits for work under way. Docker kills after 10 s.
pub const STOP_GRACE: Duration = Duration::from_secs(8);
/// Timers stand still while a machine sleeps, so none runs longer before the wall clock is read again.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// How often to check whether another process has released its work.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);

const SUBJECTS: [Subject; 3] = [Subject::Posts, Subject::Jobs, Subject::Schedules];

/// The actors that a scheduler drives.
pub struct Neighbours {
    pub register_daemon: Recipient<RegisterDaemon>,
    pub tick: Recipient<Tick>,
    pub check_jobs: Recipient<CheckJobs>,
    pub calendar: Calendar,
    /// The queue, which must stop handing out work before the workers wind down.
    pub source: Recipient<WindDown>,
    pub workers: Vec<Recipient<WindDown>>,
    pub close: Recipient<Close>,
}

pub struct SchedulerActor {
    clock: Clock,
    neighbours: Neighbours,
    /// The nudges from other processes. They are kept here only until the actor starts.
    wakeups: Option<mpsc::Receiver<()>>,
    phase: Phase,
    posts: Wakeup,
    jobs: Wakeup,
    schedules: Wakeup,
    /// The timer for the earliest deadline.
    timer: Option<SpawnHandle>,
    started_at: Timestamp,
    /// What the clock showed when the deadlines were last checked.
    last_clock_reading: Timestamp,
    firing: FiringState,
    /// A failure to fire schedules is logged only if the try before it worked.
    last_firing_failed: bool,
}

enum Phase {
    /// No `Start` has come, so the process only sees its own command through.
    NotStarted,
    /// The process is a daemon.
    Started {
        poll_interval: Duration,
    },
    Stopping,
}

/// When one subject must next be woken.
#[derive(Default)]
struct Wakeup {
    deadline: Option<Timestamp>,
    /// A timer is set to check again on work that another process holds.
    is_recheck_pending: bool,
}

/// Due schedules are fired by one task at a time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FiringState {
    Idle,
    Running,
    /// A wake-up came while the task ran, so another task must follow it.
    RunAgain,
}

impl SchedulerActor {
    pub fn new(clock: Clock, neighbours: Neighbours, wakeups: mpsc::Receiver<()>) -> Self {
        Self {
            started_at: clock.now(),
            last_clock_reading: clock.now(),
            clock,
            neighbours,
            wakeups: Some(wakeups),
            phase: Phase::NotStarted,
            posts: Wakeup::default(),
            jobs: Wakeup::default(),
            schedules: Wakeup::default(),
            timer: None,
            firing: FiringState::Idle,
            last_firing_failed: false,
        }
    }

    fn is_daemon(&self) -> bool {
        matches!(self.phase, Phase::Started { .. })
    }

    fn wakeup(&mut self, subject: Subject) -> &mut Wakeup {
        match subject {
            Subject::Posts => &mut self.posts,
            Subject::Jobs => &mut self.jobs,
            Subject::Schedules => &mut self.schedules,
        }
    }

    /// Only a daemon sends posts and fires schedules unasked, but any process runs the jobs that it has.
    fn wake(&mut self, subject: Subject, reason: TickCause, ctx: &mut Context<Self>) {
        match subject {
            Subject::Posts => {
                if let Phase::Started { poll_interval } = self.phase {
                    let scope = Scope::Everything { poll_interval };
                    self.neighbours.tick.do_send(Tick { scope, reason });
                }
            }
            Subject::Schedules => {
                if self.is_daemon() {
                    self.fire_schedules(ctx);
                }
            }
            Subject::Jobs => {
                let as_daemon = self.is_daemon();
                self.neighbours
                    .check_jobs
                    .do_send(CheckJobs { as_daemon, reason });
            }
        }
    }

    fn wake_all(&mut self, reason: TickCause, ctx: &mut Context<Self>) {
        for subject in SUBJECTS {
            self.wake(subject, reason, ctx);
        }
    }

    fn fire_schedules(&mut self, ctx: &mut Context<Self>) {
        if self.firing != FiringState::Idle {
            self.firing = FiringState::RunAgain;
            return;
        }
        self.firing = FiringState::Running;
        // If the clock has been set back, the start must not lie in the future.
        self.started_at = self.started_at.min(self.clock.now());
        let running_since = self.started_at;
        let calendar = self.neighbours.calendar.clone();
        let task = async move { calendar.fire_due(running_since).await };
        ctx.spawn(
            task.into_actor(self)
                .map(|result, this, ctx| this.finish_firing(result, ctx)),
        );
    }

    fn finish_firing(&mut self, result: Result<FiringResult>, ctx: &mut Context<Self>) {
        if let Err(error) = &result
            && !self.last_firing_failed
        {
            tracing::error!(%error, "schedules cannot fire; trying again");
        }
        self.last_firing_failed = result.is_err();

        let result = result.unwrap_or_else(|_| FiringResult::after_failure());
        ctx.notify(result.next_check);
        if result.jobs_may_be_due {
            self.wake(Subject::Jobs, TickCause::Nudge, ctx);
        }

        let must_run_again = self.firing == FiringState::RunAgain;
        self.firing = FiringState::Idle;
        if must_run_again {
            self.wake(Subject::Schedules, TickCause::Nudge, ctx);
        }
    }

    fn poll(&mut self, interval: Duration, ctx: &mut Context<Self>) {
        self.wake_all(TickCause::Poll, ctx);
        ctx.run_later(interval, move |this, ctx| this.poll(interval, ctx));
    }

    /// Wakes each subject whose deadline has come, and sets the timer for the next deadline.
    fn watch_deadlines(&mut self, ctx: &mut Context<Self>) {
        if let Some(timer) = self.timer.take() {
            ctx.cancel_future(timer);
        }
        let now = self.clock.now();
        let clock_went_back = now < self.last_clock_reading;
        self.last_clock_reading = now;
        if clock_went_back {
            self.wake(Subject::Schedules, TickCause::Nudge, ctx);
        }
        for subject in SUBJECTS {
            let wakeup = self.wakeup(subject);
            if wakeup.deadline.is_some_and(|deadline| deadline <= now) {
                wakeup.deadline = None;
                self.wake(subject, TickCause::Deadline, ctx);
            }
        }
        let deadlines = [
            self.posts.deadline,
            self.jobs.deadline,
            self.schedules.deadline,
        ];
        if let Some(earliest) = deadlines.into_iter().flatten().min() {
            let sleep = earliest.after(now).min(LONGEST_SLEEP);
            self.timer = Some(ctx.run_later(sleep, Self::watch_deadlines));
        }
    }

    fn recheck_later(&mut self, subject: Subject, ctx: &mut Context<Self>) {
        let wakeup = self.wakeup(subject);
        if wakeup.is_recheck_pending {
            return;
        }
        wakeup.is_recheck_pending = true;
        ctx.run_later(RECHECK_INTERVAL, move |this, ctx| {
            this.wakeup(subject).is_recheck_pending = false;
            this.wake(subject, TickCause::Nudge, ctx);
        });
    }
}

impl Actor for SchedulerActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        if let Some(mut wakeups) = self.wakeups.take() {
            ctx.add_message_stream(poll_fn(move |cx| {
                wakeups.poll_recv(cx).map(|wakeup| wakeup.map(|()| Nudge))
            }));
        }
    }
}

impl Handler<Start> for SchedulerActor {
    type Result = ResponseActFuture<Self, Result<()>>;

    fn handle(&mut self, Start { poll_interval }: Start, _: &mut Context<Self>) -> Self::Result {
        let registered = self
            .neighbours
            .register_daemon
            .send(RegisterDaemon { poll_interval });
        Box::pin(
            registered
                .into_actor(self)
                .map(move |registered, this, ctx| {
                    registered??;
                    match this.phase {
                        Phase::NotStarted => {
                            this.phase = Phase::Started { poll_interval };
                            this.poll(poll_interval, ctx);
                        }
                        // The poll of the first `Start` is still running.
                        Phase::Started { .. } => this.phase = Phase::Started { poll_interval },
                        Phase::Stopping => {}
                    }
                    Ok(())
                }),
        )
    }
}

impl Handler<IsTicking> for SchedulerActor {
    type Result = bool;

    fn handle(&mut self, _: IsTicking, _: &mut Context<Self>) -> bool {
        self.is_daemon()
    }
}

impl Handler<Nudge> for SchedulerActor {
    type Result = ();

    fn handle(&mut self, _: Nudge, ctx: &mut Context<Self>) {
        self.wake_all(TickCause::Nudge, ctx);
    }
}

impl Handler<NextCheck> for SchedulerActor {
    type Result = ();

    fn handle(&mut self, next_check: NextCheck, ctx: &mut Context<Self>) {
        let times = [next_check.next_due, next_check.resumes_at];
        self.wakeup(next_check.subject).deadline = times.into_iter().flatten().min();
        self.watch_deadlines(ctx);
        if next_check.contested {
            self.recheck_later(next_check.subject, ctx);
        }
    }
}

impl Handler<Stop> for SchedulerActor {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, _: Stop, _: &mut Context<Self>) -> Self::Result {
        let grace = match self.phase {
            Phase::NotStarted | Phase::Started { .. } => STOP_GRACE,
            // A second `Stop` means that the user will not wait.
            Phase::Stopping => Duration::ZERO,
        };
        self.phase = Phase::Stopping;
        let source = self.neighbours.source.clone();
        let workers = self.neighbours.workers.clone();
        let close = self.neighbours.close.clone();
        Box::pin(async move {
            source.send(WindDown { grace }).await?;
            join_all(workers.iter().map(|worker| worker.send(WindDown { grace }))).await;
            close.send(Close).await?
        })
    }
}
