//! Many chats, each of which gets one post at a time.

use std::time::{Duration, SystemTime};

use serde_json::json;
use testkit::{Home, Relay};

use crate::sink::{Sink, body, lateness, millis, per_second};
use crate::stored::daemon;
use crate::{Figures, Store, Workload, beside, home};

pub const WORKLOADS: &[Workload] = &[
    ("chats-backlog", backlog),
    ("chats-ontime", || on_time(&home(), 1)),
    ("chats-ontime-3", || on_time(&Store::Distant.home(), 3)),
    ("chats-at-once", at_once),
    ("chat-far", far_away),
];

/// Imports `count` posts, in turn to each of `chats` Discord channels at `url`.
fn import(home: &Home, url: &str, chats: usize, count: usize, due_ms: impl Fn(usize) -> u64) {
    let channel = |chat| format!("[channels.c{chat}]\nkind = 'discord'\nurl = '{url}{chat}'\n");
    home.write(
        "ak.toml",
        home.read("ak.toml") + &(0..chats).map(channel).collect::<String>(),
    );
    let row = |n: usize| {
        let at = jiff::Timestamp::from_millisecond(due_ms(n) as i64).unwrap();
        json!({ "channel": format!("c{}", n % chats), "body": body(n, due_ms(n), 200), "scheduled_at": at }).to_string()
    };
    home.write("rows.jsonl", (0..count).map(row).collect::<String>());
    home.json("content queue import rows.jsonl --allow-past");
}

fn in_three_seconds() -> u64 {
    millis(SystemTime::now()) as u64 + 3000
}

pub fn backlog() -> Figures {
    let (home, sink) = (home(), Sink::new(false, Duration::ZERO));
    import(&home, &sink.server.url("/"), 500, 20_000, |_| {
        1_700_000_000_000
    });
    let _daemon = daemon(&home);
    vec![("posts/s", per_second(&sink.wait_for(20_000)))]
}

/// 500 posts a second over 50 chats.
pub fn on_time(home: &Home, daemons: usize) -> Figures {
    let sink = Sink::new(false, Duration::ZERO);
    let first = in_three_seconds();
    import(home, &sink.server.url("/"), 50, 5000, |n| {
        first + 2 * n as u64
    });
    let others: Vec<Home> = (1..daemons).map(|_| beside(home)).collect();
    let _running: Vec<_> = others.iter().chain([home]).map(daemon).collect();
    lateness(&sink.wait_for(5000))
}

/// 5,000 chats, each with a post for the same instant.
fn at_once() -> Figures {
    let (home, sink) = (home(), Sink::new(false, Duration::ZERO));
    let due = in_three_seconds();
    import(&home, &sink.server.url("/"), 5000, 5000, |_| due);
    let _daemon = daemon(&home);
    lateness(&sink.wait_for(5000))
}

/// An HTTPS chat whose answers take 50 ms. The relay passes requests on at once, so one arrives as it leaves.
fn far_away() -> Figures {
    let (home, sink) = (home(), Sink::new(true, Duration::ZERO));
    let relay = Relay::distant(sink.server.address.port(), Duration::from_millis(50));
    home.write("ca.pem", sink.server.ca.as_ref().unwrap())
        .configure("ca_file = 'ca.pem'");
    let first = in_three_seconds();
    import(&home, &relay.route(&sink.server.url("/")), 1, 10, |n| {
        first + 600 * n as u64
    });
    let _daemon = daemon(&home);
    lateness(&sink.wait_for(10))
}
