//! Schedules through downtime, on a clock that the test moves.

use std::time::Duration;

use ak::Service;
use ak::messages::{GetSchedule, Start, Switch, SwitchSchedule};
use ak::model::clock::{Clock, Moment};
use ak::model::draft::Draft;
use ak::model::schedule::{Action, CatchUp, Definition, Fired, Overlap};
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

async fn add(ak: &Service, cron: &str, catch_up: CatchUp) {
    let action = Action::Posts(vec![ak.channels().admit(Draft::new("hook", "hi"), ak.clock.now()).unwrap()]);
    let definition =
        Definition { cron: cron.into(), zone: "UTC".into(), catch_up, overlap: Overlap::Skip, action, from_api: false };
    ak.put_schedule("s".into(), definition).await.unwrap();
}

/// How many firings posted, and how many were missed.
async fn record(ak: &Service) -> (usize, usize) {
    let (schedule, firings) = ak.queue.send(GetSchedule("s".into())).await.unwrap().unwrap();
    assert!(schedule.next_at.is_none_or(|next| next > ak.clock.now().minus(HOUR)));
    let missed =
        firings.iter().map(|firing| if let Fired::Missed { count } = firing.outcome { count } else { 0 }).sum();
    (firings.iter().filter(|firing| matches!(firing.outcome, Fired::Posted { .. })).count(), missed)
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
        assert_eq!((record(&ak).await, receiver.hits.count()), (wanted, wanted.0), "{catch_up:?}");
    }
}

#[actix::test]
async fn a_pause_and_a_replaced_expression_are_never_caught_up() {
    let (home, receiver, start) = (crate::home(), Receiver::ok(), jiff::Timestamp::now());
    let ak = process(&home, &receiver, start, 0);
    add(&ak, "@hourly", CatchUp::All).await;
    for switch in [Switch::Pause, Switch::Resume] {
        ak.queue.send(SwitchSchedule("s".into(), switch)).await.unwrap().unwrap();
        ak.run_pending().await.unwrap();
        ak.clock.jump(5 * HOUR);
    }
    add(&ak, "30 * * * *", CatchUp::All).await;
    ak.run_pending().await.unwrap();
    assert_eq!(record(&ak).await, (0, 0));

    ak.scheduler.send(Start { poll_interval: 100 * HOUR }).await.unwrap().unwrap();
    ak.clock.jump(HOUR);
    let hits = receiver.hits.clone();
    tokio::task::spawn_blocking(move || hits.wait_until("the firing", |hits| !hits.is_empty())).await.unwrap();
    assert_eq!(record(&ak).await, (1, 0));
}
