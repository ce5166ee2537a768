//! The main workloads on SQLite, on a disk that takes 2 ms longer for each sync.

use crate::delivery::USUAL;
use crate::{Figures, Store, Workload, api, chats, home, jobs, lateness};

pub const WORKLOADS: &[Workload] = &[("slow-disk", || Store::SlowDisk.run(all))];

fn figure(figures: &Figures, unit: &str) -> f64 {
    let found = figures.iter().find(|(name, _)| *name == unit);
    found.expect("the workload has that figure").1
}

fn all() -> Figures {
    vec![
        ("posts/s in drain", figure(&USUAL.run(&home()), "posts/s")),
        ("in chats-backlog", figure(&chats::backlog(), "posts/s")),
        ("in http-posts", figure(&api::posts(), "posts/s")),
        (
            "ms a step in chain",
            figure(&jobs::chain(1000), "ms a step"),
        ),
        (
            "ms p99 in ontime",
            figure(&lateness::alone(&home()), "ms p99"),
        ),
    ]
}
