use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use ak::messages::{Close, NextCheck, RegisterDaemon, Start, Stop, Tick, TickCause, WindDown};
use ak::model::schedule::{Action, Definition, Fired, Schedule};
use ak::model::time::clock::{Clock, Moment};
use ak::scheduler::{Calendar, FiringSupport, Neighbours, SchedulerActor};
use tokio::sync::mpsc;

use super::{Probe, probe, stand_in};

const HOUR: Duration = Duration::from_secs(3600);

struct NoSchedules;

impl FiringSupport for NoSchedules {
    fn read_dag(&self, _: &std::path::Path) -> ak::Result<ak::model::job::Spec> {
        Err(ak::Error::Stopped)
    }

    fn alert(&self, _: &str, _: &str, _: jiff::Timestamp) -> Option<ak::model::post::NewPost> {
        None
    }
}

struct Rig {
    scheduler: Addr<SchedulerActor>,
    clock: Clock,
    ticks: Probe<Tick>,
    wakeups: mpsc::Sender<()>,
    stop_steps: Rc<RefCell<Vec<String>>>,
}

/// A started scheduler whose timers run in virtual time, while its wall clock moves only when told to.
async fn rig(poll_interval: Duration) -> Rig {
    tokio::time::pause();
    let ((tick, mut ticks), (wakeups, woken)) = (probe(), mpsc::channel(1));
    let (clock, stop_steps) = (Clock::default(), Rc::<RefCell<Vec<String>>>::default());
    let step = |name: &'static str| {
        let steps = stop_steps.clone();
        stand_in(move |WindDown { grace }| steps.borrow_mut().push(format!("{name} {grace:?}")))
    };
    let steps = stop_steps.clone();
    let close = stand_in(move |Close| {
        steps.borrow_mut().push("close".into());
        Ok(())
    });
    let (due, update_schedules) = (
        stand_in(|_| Ok(Default::default())),
        stand_in(|_| Ok(Vec::new())),
    );
    let calendar = Calendar {
        clock: clock.clone(),
        due,
        update_schedules,
        support: std::sync::Arc::new(NoSchedules),
    };
    let register_daemon = stand_in(move |_: RegisterDaemon| Ok(()));
    let scheduler = SchedulerActor::new(
        clock.clone(),
        Neighbours {
            register_daemon,
            tick,
            check_jobs: probe().0,
            calendar,
            source: step("queue"),
            workers: vec![step("worker")],
            close,
        },
        woken,
    );
    let scheduler = scheduler.start();
    scheduler
        .send(Start { poll_interval })
        .await
        .unwrap()
        .unwrap();
    assert_eq!(ticks.next().await.reason, TickCause::Poll);
    Rig {
        scheduler,
        clock,
        ticks,
        wakeups,
        stop_steps,
    }
}

#[actix::test]
async fn it_polls_each_interval_and_passes_on_wake_ups() {
    let mut rig = rig(Duration::from_secs(30)).await;
    let started = tokio::time::Instant::now();
    rig.wakeups.send(()).await.unwrap();
    assert_eq!(rig.ticks.next().await.reason, TickCause::Nudge);
    assert_eq!(
        (rig.ticks.next().await.reason, started.elapsed().as_secs()),
        (TickCause::Poll, 30)
    );
}

#[actix::test]
async fn a_deadline_follows_the_wall_clock_not_the_timers() {
    let mut rig = rig(100 * HOUR).await;
    rig.scheduler
        .send(NextCheck {
            next_due: Some(rig.clock.now().plus(HOUR)),
            ..NextCheck::default()
        })
        .await
        .unwrap();
    tokio::time::sleep(2 * HOUR).await;
    assert!(rig.ticks.is_empty(), "nothing goes early");
    let woke = tokio::time::Instant::now();
    rig.clock.jump(HOUR);
    assert_eq!(rig.ticks.next().await.reason, TickCause::Deadline);
    assert!(woke.elapsed() < Duration::from_secs(2));
}

#[actix::test]
async fn contested_work_is_looked_at_again_within_a_second() {
    let mut rig = rig(HOUR).await;
    let asked = tokio::time::Instant::now();
    rig.scheduler.do_send(NextCheck {
        contested: true,
        ..NextCheck::default()
    });
    assert_eq!(
        (rig.ticks.next().await.reason, asked.elapsed().as_secs()),
        (TickCause::Nudge, 0)
    );
}

#[actix::test]
async fn a_stop_winds_down_the_queue_then_the_workers_and_a_second_gives_no_grace() {
    let rig = rig(HOUR).await;
    for _ in 0..2 {
        rig.scheduler.send(Stop).await.unwrap().unwrap();
    }
    assert_eq!(
        *rig.stop_steps.borrow(),
        [
            "queue 8s",
            "worker 8s",
            "close",
            "queue 0ns",
            "worker 0ns",
            "close"
        ]
    );
    tokio::time::sleep(2 * HOUR).await;
    assert!(rig.ticks.is_empty());
}

struct PanickingReader;

impl FiringSupport for PanickingReader {
    fn read_dag(&self, _: &std::path::Path) -> ak::Result<ak::model::job::Spec> {
        panic!("a parser's bug")
    }

    fn alert(&self, _: &str, _: &str, _: jiff::Timestamp) -> Option<ak::model::post::NewPost> {
        None
    }
}

#[actix::test]
async fn a_panic_in_reading_a_dag_fails_that_firing() {
    let (due, update_schedules) = (
        stand_in(|_| Ok(Default::default())),
        stand_in(|_| Ok(vec![true])),
    );
    let calendar = Calendar {
        clock: Clock::default(),
        due,
        update_schedules,
        support: std::sync::Arc::new(PanickingReader),
    };
    let action = Action::Job {
        file: "dag.yaml".into(),
        context: Default::default(),
    };
    let schedule = Schedule::new(
        "s".into(),
        Definition {
            action,
            ..Definition::blank()
        },
        None,
    );
    let outcome = calendar
        .trigger(schedule, None)
        .await
        .unwrap()
        .unwrap()
        .outcome;
    assert!(
        matches!(&outcome, Fired::Failed { error } if error.contains("a parser's bug")),
        "{outcome}"
    );
}
