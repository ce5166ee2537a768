//! Draining a backlog, in several shapes.

use std::time::Duration;

use testkit::{Answer, Home, Receiver, Signal};

use crate::sink::{Sink, per_second};
use crate::stored::{Rows, daemon};
use crate::usage::{cpu_seconds, megabytes, seconds};
use crate::{Figures, Store, Workload, home};

pub const WORKLOADS: &[Workload] = &[
    ("drain", || USUAL.run(&home())),
    ("drain-10x", || {
        Drain {
            count: 500_000,
            ..USUAL
        }
        .run(&home())
    }),
    ("https", || {
        Drain {
            https: true,
            ..USUAL
        }
        .run(&home())
    }),
    ("signed", || {
        Drain {
            keys: "concurrency = 64\nsecret = 'whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw'",
            ..USUAL
        }
        .run(&home())
    }),
    ("body-20b", || Drain { bytes: 20, ..USUAL }.run(&home())),
    ("body-100kb", || {
        Drain {
            count: 3000,
            bytes: 100_000,
            ..USUAL
        }
        .run(&home())
    }),
    ("lanes-10k", || {
        Drain {
            lanes: Some(10_000),
            ..USUAL
        }
        .run(&home())
    }),
    ("chat", || {
        Drain {
            count: 3000,
            kind: "discord",
            keys: "",
            ..USUAL
        }
        .run(&home())
    }),
    ("slow", || {
        Drain {
            count: 20_000,
            keys: "concurrency = 256",
            delay: Duration::from_millis(50),
            ..USUAL
        }
        .run(&home())
    }),
    ("restart", restart),
    ("cluster", cluster),
];

pub struct Drain {
    pub count: usize,
    bytes: usize,
    kind: &'static str,
    keys: &'static str,
    https: bool,
    delay: Duration,
    /// So many URLs, instead of one channel.
    lanes: Option<usize>,
}

pub const USUAL: Drain = Drain {
    count: 50_000,
    bytes: 200,
    kind: "webhook",
    keys: "concurrency = 64",
    https: false,
    delay: Duration::ZERO,
    lanes: None,
};

impl Drain {
    pub fn run(&self, home: &Home) -> Figures {
        let sink = Sink::new(self.https, self.delay);
        home.channel("sink", self.kind, &sink.server.url("/hook"), self.keys);
        if let Some(ca) = &sink.server.ca {
            home.write("ca.pem", ca).configure("ca_file = 'ca.pem'");
        }
        let url = |n: usize| {
            self.lanes
                .map(|lanes| sink.server.url(&format!("/{}", n % lanes)))
        };
        Rows {
            bytes: self.bytes,
            url: &url,
            ..Rows::overdue(self.count)
        }
        .import(home);
        let daemon = daemon(home);
        let rate = per_second(&sink.wait_for(self.count));
        let figures = vec![
            ("posts/s", rate),
            ("MB at most", megabytes(daemon.pid(), "VmHWM")),
            ("CPU s", cpu_seconds(daemon.pid())),
        ];
        daemon.stop();
        assert!(
            home.counts()["published"] == self.count
                && sink.wait_for(self.count).len() == self.count
        );
        assert_eq!(home.read("log").matches("published").count(), self.count);
        figures
    }
}

/// From starting a daemon after `kill -9` to the resend of the post that was under way.
fn restart() -> Figures {
    let (home, receiver) = (home(), Receiver::script([Answer::hang(), Answer::ok()]));
    Rows::overdue(100_000).import(home.channel("sink", "discord", &receiver.url("/"), ""));
    let first = daemon(&home);
    receiver.wait_for(1);
    first.end_with(Signal::KILL);
    vec![(
        "ms",
        1e3 * seconds(|| (daemon(&home), receiver.wait_for(2))),
    )]
}

/// On PostgreSQL, 50 ms receivers on 400 lanes, with each daemon held to 32 requests: one daemon, then three.
fn cluster() -> Figures {
    let rate = |daemons: usize| {
        let (sink, home, count) = (
            Sink::new(false, Duration::from_millis(50)),
            Store::Postgres.home(),
            3200 * daemons,
        );
        home.configure("max_in_flight = 32").counts();
        let _running: Vec<_> = (0..daemons).map(|_| daemon(&home)).collect();
        Rows {
            url: &|n| Some(sink.server.url(&format!("/{}", n * 400 / count))),
            ..Rows::overdue(count)
        }
        .import(&home);
        per_second(&sink.wait_for(count))
    };
    let (one, three) = (rate(1), rate(3));
    vec![
        ("posts/s with one daemon", one),
        ("with three", three),
        ("times", three / one),
    ]
}
