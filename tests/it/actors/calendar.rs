//! Schedules through downtime, on a clock that the test moves.

use std::time::Duration;

use ak::messages::{
    FailingSchedules, GetSchedule, Nudge, PageOfSchedules, PutSchedule, Start, Switch,
    SwitchSchedule,
};
use ak::model::draft::Draft;
use ak::model::schedule::{Action, CatchUp, Definition, Fired, Overlap, Schedule, StreakCause};
use ak::model::time::clock::{Clock, Moment};
use ak::requests::{ScheduleReport, TriggerSchedule};
use ak::{Caller, Service};
use serde_json::{Value, json};
use testkit::{Home, Receiver};

const HOUR: Duration = Duration::from_secs(3600);

/// A process whose clock shows ten past the hour, `hours` from now.
fn process(home: &Home, receiver: &Receiver, start: jiff::Timestamp, hours: u32) -> Service {
    let (mut options, clock) = (crate::options(home), Clock::default());
    let ten_past = jiff::Timestamp::from_second(start.as_second() / 3600 * 3600 + 4200).unwrap();
    clock.jump(ten_past.plus(hours * HOUR).after(clock.now()));
    options.settings.channels = super::settings(&receiver.url("/")).channels;
    Service::start(ak::Options { clock, ..options }).unwrap()
}

/// Stores a definition as it is, without reading its DAG.
async fn put_schedule(ak: &Service, name: String, definition: Definition) -> ak::Result<Schedule> {
    let stored = ak
        .queue
        .send(PutSchedule {
            name,
            definition,
            replaces: ak::messages::Replaces::Any,
        })
        .await?;
    ak.scheduler.do_send(Nudge);
    stored
}

async fn add(ak: &Service, cron: &str, catch_up: CatchUp) {
    let action = Action::Posts(vec![
        ak.channels()
            .admit(Draft::new("hook", "hi"), ak.clock.now())
            .unwrap(),
    ]);
    let definition = Definition {
        cron: cron.into(),
        zone: "UTC".into(),
        catch_up,
        overlap: Overlap::Skip,
        action,
        from_api: false,
    };
    put_schedule(ak, "s".into(), definition).await.unwrap();
}

/// How many firings posted, and how many were missed.
async fn record(ak: &Service) -> (usize, usize) {
    let ScheduleReport { schedule, firings } = ak
        .queue
        .send(GetSchedule("s".into()))
        .await
        .unwrap()
        .unwrap();
    assert!(
        schedule
            .next_at
            .is_none_or(|next| next > ak.clock.now().minus(HOUR))
    );
    let missed = firings
        .iter()
        .map(|firing| {
            if let Fired::Missed { count } = firing.outcome {
                count
            } else {
                0
            }
        })
        .sum();
    (
        firings
            .iter()
            .filter(|firing| matches!(firing.outcome, Fired::Posted { .. }))
            .count(),
        missed,
    )
}

#[actix::test]
async fn downtime_is_caught_up_as_the_schedule_says() {
    let cases = [
        (CatchUp::Latest, 5, (1, 4)),
        (CatchUp::None, 5, (0, 5)),
        (CatchUp::All, 5, (5, 0)),
        (CatchUp::All, 150, (100, 50)),
    ];
    for (catch_up, hours, wanted) in cases {
        let (home, receiver, start) = (crate::home(), Receiver::ok(), jiff::Timestamp::now());
        add(&process(&home, &receiver, start, 0), "@hourly", catch_up).await;
        let ak = process(&home, &receiver, start, hours);
        // As a script that runs at boot would.
        add(&ak, "@hourly", catch_up).await;
        for _ in 0..2 {
            ak.run_pending().await.unwrap();
        }
        assert_eq!(
            (record(&ak).await, receiver.hits.count()),
            (wanted, wanted.0),
            "{catch_up:?}"
        );
    }
}

#[actix::test]
async fn a_pause_and_a_replaced_expression_are_never_caught_up() {
    let (home, receiver, start) = (crate::home(), Receiver::ok(), jiff::Timestamp::now());
    let ak = process(&home, &receiver, start, 0);
    add(&ak, "@hourly", CatchUp::All).await;
    for switch in [Switch::Pause, Switch::Resume] {
        ak.queue
            .send(SwitchSchedule("s".into(), switch))
            .await
            .unwrap()
            .unwrap();
        ak.run_pending().await.unwrap();
        ak.clock.jump(5 * HOUR);
    }
    add(&ak, "30 * * * *", CatchUp::All).await;
    ak.run_pending().await.unwrap();
    assert_eq!(record(&ak).await, (0, 0));

    ak.scheduler
        .send(Start {
            poll_interval: 100 * HOUR,
        })
        .await
        .unwrap()
        .unwrap();
    ak.clock.jump(HOUR);
    let hits = receiver.hits.clone();
    tokio::task::spawn_blocking(move || hits.wait_until("the firing", |hits| !hits.is_empty()))
        .await
        .unwrap();
    assert_eq!(record(&ak).await, (1, 0));
}

/// How many posts a pass sends once the clock has moved by `hours`, forward or back.
async fn fired_after(ak: &Service, hours: i32) -> u64 {
    let by = hours.unsigned_abs() * HOUR;
    if hours < 0 {
        ak.clock.jump_back(by);
    } else {
        ak.clock.jump(by);
    }
    ak.run_pending().await.unwrap().unwrap().published
}

#[actix::test]
async fn a_wrong_clock_silences_nothing_once_it_is_corrected_and_no_time_fires_twice() {
    const YEAR: i32 = 365 * 24;
    let cases: [&[(i32, u64)]; 4] = [
        // A year ahead.
        &[(1, 1), (YEAR, 1), (-YEAR, 0), (1, 1), (1, 1)],
        // Three hours ahead. The one time that fired early is not repeated.
        &[(3, 1), (-3, 0), (1, 1), (1, 1), (1, 0), (1, 1)],
        // A step back over times that have fired.
        &[(1, 1), (1, 1), (1, 1), (-2, 0), (1, 0), (1, 0), (1, 1)],
        // A year behind.
        &[(1, 1), (-YEAR, 0), (YEAR, 0), (1, 1)],
    ];
    for steps in cases {
        let (home, receiver) = (crate::home(), Receiver::ok());
        let ak = process(&home, &receiver, jiff::Timestamp::now(), 0);
        add(&ak, "@hourly", CatchUp::Latest).await;
        for (index, (hours, wanted)) in steps.iter().enumerate() {
            assert_eq!(
                fired_after(&ak, *hours).await,
                *wanted,
                "step {index} of {steps:?}"
            );
        }
    }
}

#[actix::test]
async fn a_daemon_notices_the_correction_of_its_clock_between_polls() {
    let (home, receiver) = (crate::home(), Receiver::ok());
    let ak = process(&home, &receiver, jiff::Timestamp::now(), 365 * 24);
    add(&ak, "* * * * * *", CatchUp::None).await;
    ak.scheduler
        .send(Start {
            poll_interval: 100 * HOUR,
        })
        .await
        .unwrap()
        .unwrap();
    let wait_for = async |count: usize| {
        let hits = receiver.hits.clone();
        tokio::task::spawn_blocking(move || hits.wait_until("firings", |hits| hits.len() >= count))
            .await
            .unwrap()
            .len()
    };
    let before = wait_for(1).await;
    ak.clock.jump_back(365 * 24 * HOUR);
    wait_for(before + 2).await;
    let ScheduleReport { firings, .. } = ak
        .queue
        .send(GetSchedule("s".into()))
        .await
        .unwrap()
        .unwrap();
    assert!(
        firings
            .iter()
            .any(|firing| matches!(firing.outcome, Fired::Rewound { .. })),
        "{firings:?}"
    );
}

async fn failing(ak: &Service) -> Vec<(String, StreakCause, u32)> {
    let failing = ak.queue.send(FailingSchedules).await.unwrap().unwrap();
    failing
        .into_iter()
        .map(|schedule| {
            (
                schedule.name,
                schedule.streak.trouble,
                schedule.streak.in_a_row,
            )
        })
        .collect()
}

fn change_store(home: &Home, sql: &str) {
    if home.sql_on_postgres(sql).is_none() {
        rusqlite::Connection::open(home.path("content/queue.db"))
            .unwrap()
            .execute_batch(sql)
            .unwrap();
    }
}

#[actix::test]
async fn schedules_that_keep_failing_are_named_and_stop_no_other() {
    let (home, receiver) = (crate::home(), Receiver::ok());
    let ak = process(&home, &receiver, jiff::Timestamp::now(), 0);
    add(&ak, "@hourly", CatchUp::Latest).await;
    home.write("dag.yaml", "nodes: { a: { value: 1 } }");
    for (name, file) in [
        ("broken", "later.yaml"),
        ("garbled", "dag.yaml"),
        ("stuck", "dag.yaml"),
    ] {
        let action = Action::Job {
            file: home.path(file),
            context: Default::default(),
        };
        let definition = Definition {
            cron: "@hourly".into(),
            action,
            ..Definition::blank()
        };
        put_schedule(&ak, name.into(), definition).await.unwrap();
    }
    let Fired::Started { id } = ak
        .call(Caller::Local, TriggerSchedule::new("stuck"))
        .await
        .unwrap()
        .outcome
    else {
        panic!("no job was started")
    };
    change_store(
        &home,
        &format!("UPDATE jobs SET status = 2, wake_at = NULL WHERE id = '{id}'"),
    );
    change_store(
        &home,
        &format!(
            "UPDATE schedules SET definition = '{}' WHERE name = 'garbled'",
            "[".repeat(200)
        ),
    );

    for _ in 0..3 {
        assert_eq!(fired_after(&ak, 1).await, 1);
    }
    let wanted = [
        ("broken", StreakCause::FailsToFire, 3),
        ("garbled", StreakCause::Unreadable, 1),
        ("stuck", StreakCause::BehindStoppedJob, 3),
    ];
    assert_eq!(
        failing(&ak).await,
        wanted.map(|(name, trouble, count)| (name.to_owned(), trouble, count))
    );
    assert!(
        home.run("content schedule list")
            .succeeded()
            .stdout
            .contains("garbled cannot be read")
    );
    home.run("content schedule resume garbled")
        .failed(3, "add it again, or remove it");

    home.json("content schedule remove garbled");
    home.json(&format!("dag cancel {id}"));
    home.write("later.yaml", "nodes: { a: { value: 1 } }");
    fired_after(&ak, 1).await;
    assert_eq!(failing(&ak).await, []);
}

#[actix::test]
async fn a_schedule_that_could_not_be_read_back_is_refused_and_large_ones_come_in_pages() {
    let (home, receiver) = (crate::home(), Receiver::ok());
    let ak = process(&home, &receiver, jiff::Timestamp::now(), 0);
    let put = async |name: &str, value: Value| {
        let context = [("a".to_owned(), value)].into_iter().collect();
        let action = Action::Job {
            file: home.path("dag.yaml"),
            context,
        };
        put_schedule(
            &ak,
            name.into(),
            Definition {
                cron: "@daily".into(),
                action,
                ..Definition::blank()
            },
        )
        .await
    };
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| json!([inner]));
    assert!(
        put("deep", nested(100))
            .await
            .unwrap_err()
            .to_string()
            .contains("100 levels")
    );
    put("z", nested(99)).await.unwrap();
    for name in ["a", "b", "c"] {
        put(name, json!(vec![0; 70_000])).await.unwrap();
    }
    let page = ak
        .queue
        .send(PageOfSchedules {
            after: String::new(),
            limit: 100,
        })
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (page.schedules.len(), page.next_after.as_deref()),
        (2, Some("b"))
    );
    let listed = home.json("content schedule list")["schedules"].take();
    assert_eq!(
        crate::column(listed.as_array().unwrap(), "name"),
        json!(["a", "b", "c", "z"])
    );
}
