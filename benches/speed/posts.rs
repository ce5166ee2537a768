//! Delivering and storing posts.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::{Duration, SystemTime};

use ak::model::draft::Draft;
use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::json;
use testkit::{Answer, Home, Process, Receiver, Signal};

use crate::sink::{Sink, body, lateness, millis, per_second};
use crate::usage::{cpu_seconds, megabytes, seconds};
use crate::{Figures, Workload, home};

pub const WORKLOADS: &[Workload] = &[
    ("drain", || drain(50_000, "webhook", "concurrency = 128", Duration::ZERO)),
    ("drain-10x", || drain(500_000, "webhook", "concurrency = 128", Duration::ZERO)),
    ("chat", || drain(3000, "discord", "", Duration::ZERO)),
    ("slow", || drain(20_000, "webhook", "concurrency = 256", Duration::from_millis(50))),
    ("ontime", ontime),
    ("enqueue", enqueue),
    ("bulk", || {
        vec![(
            "posts/s",
            1e5 / load(&home_for(&Sink::new(false, Duration::ZERO), "webhook", ""), 100_000, |_| FUTURE_MS),
        )]
    }),
    ("restart", restart),
    ("cluster", cluster),
    ("retention", retention),
    ("idle", || idle(0)),
    ("idle-1m", || idle(1_000_000)),
];

const BODY_BYTES: usize = 200;
const FUTURE_MS: u64 = 4_000_000_000_000;

fn now_ms() -> u64 {
    millis(SystemTime::now()) as u64
}

fn home_for(sink: &Sink, kind: &str, extra: &str) -> Home {
    let home = home();
    home.channel("sink", kind, &sink.server.url("/hook"), extra);
    home
}

/// Imports `count` posts, and returns how many seconds the command took.
fn load(home: &Home, count: usize, due_ms: impl Fn(usize) -> u64) -> f64 {
    let mut file = BufWriter::new(File::create(home.path("rows.jsonl")).unwrap());
    for (n, due) in (0..count).map(|n| (n, due_ms(n))) {
        let at = Timestamp::from_millisecond(due as i64).unwrap();
        writeln!(file, "{}", json!({ "channel": "sink", "body": body(n, due, BODY_BYTES), "scheduled_at": at }))
            .unwrap();
    }
    file.into_inner().unwrap().sync_all().unwrap();
    seconds(|| assert_eq!(home.json("content queue import rows.jsonl --allow-past")["added"], count))
}

pub fn daemon(home: &Home) -> Process {
    Process::start_logging_to(&mut home.command("content schedule daemon"), File::create(home.path("log")).unwrap())
}

fn drain(count: usize, kind: &str, extra: &str, delay: Duration) -> Figures {
    let (sink, due) = (Sink::new(false, delay), now_ms());
    let home = home_for(&sink, kind, extra);
    load(&home, count, |_| due);
    let daemon = daemon(&home);
    let rate = per_second(&sink.wait_for(count));
    let figures =
        vec![("posts/s", rate), ("CPU s", cpu_seconds(daemon.pid())), ("MB peak", megabytes(daemon.pid(), "VmHWM"))];
    daemon.stop();
    assert!(home.counts()["published"] == count && sink.wait_for(count).len() == count);
    assert_eq!(home.read("log").matches("published").count(), count);
    figures
}

/// 500 posts a second for ten seconds.
fn ontime() -> Figures {
    let (sink, first) = (Sink::new(false, Duration::ZERO), now_ms() + 2000);
    let home = home_for(&sink, "webhook", "");
    let daemon = daemon(&home);
    load(&home, 5000, |n| first + 2 * n as u64);
    [lateness(&sink.wait_for(5000)), vec![("CPU s", cpu_seconds(daemon.pid()))]].concat()
}

/// 64 callers in one process, each waiting for its post to be on disk before it submits the next.
fn enqueue() -> Figures {
    const EACH: usize = 1000;
    let home = home();
    actix::System::new().block_on(async {
        let channel = ak::model::settings::ChannelSettings::new(
            "webhook",
            ak::model::secret::Secret::Literal(testkit::closed_port("/")),
        );
        let mut options = crate::options(&home);
        options.settings.channels.insert("sink".into(), channel);
        let ak = ak::Service::start(options).unwrap();
        let started = std::time::Instant::now();
        join_all((0..64).map(async |_| {
            for n in 0..EACH {
                ak.schedule(Draft::new("sink", body(n, 0, BODY_BYTES))).await.unwrap();
            }
        }))
        .await;
        vec![("posts/s", (64 * EACH) as f64 / started.elapsed().as_secs_f64())]
    })
}

/// From starting a daemon after `kill -9` to the resend of the post that was under way.
fn restart() -> Figures {
    let (home, receiver) = (home(), Receiver::script([Answer::hang(), Answer::ok()]));
    home.channel("sink", "discord", &receiver.url("/"), "");
    load(&home, 100_000, |_| 0);
    let first = daemon(&home);
    receiver.wait_for(1);
    first.end_with(Signal::KILL);
    vec![("ms", 1e3 * seconds(|| (daemon(&home), receiver.wait_for(2))))]
}

fn idle(stored: usize) -> Figures {
    let sink = Sink::new(false, Duration::ZERO);
    let home = home_for(&sink, "webhook", "");
    let import = load(&home, stored, |n| FUTURE_MS + n as u64);
    let started = std::time::Instant::now();
    let daemon = home.daemon("");
    let start = started.elapsed().as_secs_f64();
    let command = |line: &str| 1e3 * seconds(|| home.run(line).succeeded());
    let mut figures = vec![
        ("s import", import),
        ("ms start", 1e3 * start),
        ("ms status", command("status")),
        ("ms list", command("content queue list --limit 20")),
        ("ms publish", command("content publish --channel sink --body hi")),
        ("ms run-pending", command("content queue run-pending")),
    ];
    std::thread::sleep(Duration::from_secs(1));
    let before = cpu_seconds(daemon.pid());
    std::thread::sleep(Duration::from_secs(3));
    figures.extend([("% CPU", (cpu_seconds(daemon.pid()) - before) / 0.03), ("MB", megabytes(daemon.pid(), "VmRSS"))]);
    figures
}

/// 50 ms receivers on 400 lanes, with each daemon held to 32 requests: one daemon, then three.
fn cluster() -> Figures {
    let rate = |daemons: usize| {
        let (sink, home, count) = (Sink::new(false, Duration::from_millis(50)), home(), 3200 * daemons);
        let row = |n: usize| {
            let url = sink.server.url(&format!("/{}", n * 400 / count));
            format!(
                "{}\n",
                json!({ "channel": "webhook", "webhook_url": url, "body": body(n, 0, BODY_BYTES), "scheduled_at": "2020-01-01T00:00Z" })
            )
        };
        home.configure("max_in_flight = 32").write("rows.jsonl", (0..count).map(row).collect::<String>());
        let _running: Vec<_> = (0..daemons).map(|_| daemon(&home)).collect();
        home.json("content queue import rows.jsonl --allow-past");
        per_second(&sink.wait_for(count))
    };
    let (one, three) = (rate(1), rate(3));
    vec![("posts/s with one daemon", one), ("with three", three), ("times", three / one)]
}

/// The store's size while 50,000 posts at a time pass through it.
fn retention() -> Figures {
    let sink = Sink::new(false, Duration::ZERO);
    let home = home_for(&sink, "webhook", "");
    let mut command = home.configure("retention = '1s'").command("content schedule daemon --poll-interval 1");
    let _daemon = Process::start_logging_to(&mut command, std::process::Stdio::null());
    let size = || match &home.database {
        Some(url) => crate::postgres().sql(url, "SELECT pg_database_size(current_database())").parse().unwrap(),
        None => ["queue.db", "queue.db-wal"]
            .map(|name| home.path(&format!("content/{name}")).metadata().unwrap().len() as f64)
            .iter()
            .sum(),
    };
    let round = |n: usize| -> f64 {
        load(&home, 50_000, |_| n as u64);
        sink.wait_for(50_000 * n);
        size()
    };
    let sizes: Vec<f64> = (1..=12).map(round).collect();
    vec![
        ("MB after 200,000 posts", sizes[3] / 1e6),
        ("after 400,000", sizes[7] / 1e6),
        ("after 600,000", sizes[11] / 1e6),
    ]
}
