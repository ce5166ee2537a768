//! Daemons on PostgreSQL a millisecond away.

use serde_json::{Value, json};

use crate::api::{listening, rate_of};
use crate::delivery::USUAL;
use crate::sink::body;
use crate::stored::with_idle_channel;
use crate::{Figures, Store, Workload, beside, jobs, stored};

pub const WORKLOADS: &[Workload] = &[
    ("one-client", || {
        vec![("posts/s", rate(1, 1, "/v1/posts", &post(), 1000))]
    }),
    ("drain-distant", || USUAL.run(&Store::Distant.home())),
    ("bulk-distant", || Store::Distant.run(stored::bulk)),
    ("chain-distant", || Store::Distant.run(|| jobs::chain(1000))),
    ("three-posting", || scaling("/v1/posts", &post(), 1500)),
    ("three-running", || {
        scaling("/v1/jobs?wait=true", &json!({ "dag": "diamond" }), 300)
    }),
];

fn post() -> Value {
    json!({ "channel": "sink", "body": body(0, 0, 200), "scheduled_at": "2099-01-01T00:00:00Z" })
}

/// Requests a second in all, when each daemon gets `count` of them from its own `clients`.
fn rate(daemons: usize, clients: usize, path: &str, body: &Value, count: usize) -> f64 {
    let first = with_idle_channel(Store::Distant.home());
    let homes: Vec<_> = (0..daemons).map(|_| beside(&first)).collect();
    let sites: Vec<_> = homes.iter().map(listening).collect();
    let slowest = std::thread::scope(|scope| {
        let load = |site| scope.spawn(move || rate_of(clients, site, path, body, count));
        let threads: Vec<_> = sites.iter().map(load).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .fold(f64::MAX, f64::min)
    });
    slowest * daemons as f64
}

fn scaling(path: &str, body: &Value, count: usize) -> Figures {
    let one = rate(1, 2, path, body, count);
    let three = rate(3, 2, path, body, count);
    vec![
        ("/s with one daemon", one),
        ("with three", three),
        ("times", three / one),
    ]
}
