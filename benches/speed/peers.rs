//! ak and the fastest other tool for each workload, in turn. Their drivers are in `benches/peers`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use testkit::{Home, Process};

use crate::delivery::USUAL;
use crate::sink::{Sink, lateness, per_second};
use crate::stored::Rows;
use crate::usage::{cpu_seconds, megabytes, seconds};
use crate::{
    Figures, Store, api, chart, chats, is_wanted, jobs, lateness as stream, medians, rounded, runs,
    stored,
};

const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers");

/// A workload, its peer, and a run of each. The figures that both give are compared.
type Duel = (
    &'static str,
    &'static str,
    fn() -> Figures,
    fn(&Peers) -> Figures,
);

const DUELS: &[Duel] = &[
    (
        "drain",
        "apalis",
        || USUAL.run(&Store::Sqlite.home()),
        |peers| peers.drain(Store::Sqlite, "apalis"),
    ),
    (
        "drain-postgres",
        "graphile-worker",
        || USUAL.run(&Store::Postgres.home()),
        |peers| peers.drain(Store::Postgres, "graphile.ts")[..1].to_vec(),
    ),
    (
        "ontime",
        "graphile-worker",
        || stream::alone(&Store::Sqlite.home()),
        |peers| peers.ontime(Store::Postgres),
    ),
    (
        "drain-distant",
        "graphile-worker",
        || USUAL.run(&Store::Distant.home()),
        |peers| peers.drain(Store::Distant, "graphile.ts")[..1].to_vec(),
    ),
    ("chats-backlog", "apalis", chats::backlog, |peers| {
        peers.drain(Store::Sqlite, "apalis")[..1].to_vec()
    }),
    (
        "chats-ontime-3",
        "graphile-worker",
        || chats::on_time(&Store::Distant.home(), 3),
        |peers| peers.ontime(Store::Distant)[..1].to_vec(),
    ),
    ("enqueue", "BullMQ", stored::enqueue, |peers| {
        peers.figure("posts/s", "bullmq.ts")
    }),
    ("http-posts", "BullMQ", api::posts, |peers| {
        peers.figure("posts/s", "bullmq.ts")
    }),
    ("bulk", "graphile-worker", stored::bulk, |peers| {
        peers.bulk(Store::Postgres)
    }),
    (
        "bulk-distant",
        "graphile-worker",
        || Store::Distant.run(stored::bulk),
        |peers| peers.bulk(Store::Distant),
    ),
    (
        "chain",
        "DBOS",
        || jobs::chain(1000),
        |peers| peers.figure("ms a step", "dbos_chain.py"),
    ),
    ("http-many", "Restate", api::many, |peers| {
        peers.figure("jobs/s", "restate.ts")
    }),
    ("fan", "LangGraph", jobs::fan, |peers| {
        let sink = Sink::new(false, Duration::ZERO);
        peers.figure("s", &format!("langgraph_fan.py {}", sink.server.url("/")))
    }),
    ("process", "LangGraph", jobs::process, |peers| {
        peers.figure("s", "langgraph_fan.py")
    }),
    ("process", "Dagu", jobs::process, |_| dagu()),
    ("process", "make -j8", jobs::process, |_| make()),
];

/// Where they are installed.
struct Peers<'a>(&'a Path);

fn last_number(command: &mut Command) -> f64 {
    let ran = Process::start(command).wait().succeeded();
    ran.stdout
        .lines()
        .last()
        .and_then(|line| line.parse().ok())
        .unwrap_or_else(|| panic!("no figure: {ran:?}"))
}

impl Peers<'_> {
    /// A driver with its arguments, in the folder of `home` and on its database.
    fn command(&self, home: &Home, line: &str) -> Command {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let mut command = match name.rsplit('.').next() {
            _ if name == "restate.ts" => {
                let mut alone = Command::new("unshare");
                alone.args([
                    "--net",
                    "--map-root-user",
                    "sh",
                    "-c",
                    r#"PATH=$PATH:/usr/sbin; ip link set lo up && exec node "$0""#,
                ]);
                alone
            }
            Some("ts") => Command::new("node"),
            Some("py") => Command::new(self.0.join("python/bin/python")),
            _ => Command::new(self.0.join("release/examples/apalis")),
        };
        command
            .args(name.contains('.').then(|| format!("{DRIVERS}/{name}")))
            .args(arguments.split_whitespace());
        command
            .current_dir(home.path(""))
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.envs([
            ("NODE_ENV", "production"),
            ("NO_LOG_SUCCESS", "1"),
            ("RESTATE_LOGGING", "WARN"),
            ("DO_NOT_TRACK", "1"),
        ]);
        command.envs(home.database.iter().map(|url| ("AK_DATABASE_URL", url)));
        command
    }

    fn figure(&self, unit: &'static str, line: &str) -> Figures {
        vec![(
            unit,
            last_number(&mut self.command(&Store::Sqlite.home(), line)),
        )]
    }

    /// Two workers of 64 each, which is their best on two cores.
    fn drain(&self, store: Store, driver: &str) -> Figures {
        let (home, sink) = (store.home(), Sink::new(false, Duration::ZERO));
        Rows::overdue(USUAL.count).write(&home, "rows");
        Process::start(&mut self.command(&home, &format!("{driver} load rows")))
            .wait()
            .succeeded();
        let workers = [(); 2].map(|()| {
            Process::start(
                &mut self.command(&home, &format!("{driver} work {}", sink.server.url("/"))),
            )
        });
        let rate = per_second(&sink.wait_for(USUAL.count));
        vec![
            ("posts/s", rate),
            (
                "MB at most",
                workers
                    .iter()
                    .map(|worker| megabytes(worker.pid(), "VmHWM"))
                    .sum(),
            ),
        ]
    }

    fn bulk(&self, store: Store) -> Figures {
        let home = store.home();
        Rows::overdue(100_000).write(&home, "rows");
        let seconds = last_number(&mut self.command(&home, "graphile.ts load rows"));
        vec![("posts/s", 1e5 / seconds)]
    }

    /// It finds future jobs only by polling, here every millisecond. Its database's CPU time counts.
    fn ontime(&self, store: Store) -> Figures {
        let (home, sink) = (store.home(), Sink::new(false, Duration::ZERO));
        let load =
            |file: &str| last_number(&mut self.command(&home, &format!("graphile.ts load {file}")));
        home.write("none", "");
        load("none");
        let worker = Process::start(&mut self.command(
            &home,
            &format!("graphile.ts work {} 1 500", sink.server.url("/")),
        ));
        let until_first = stream::write_stream(&home);
        load("stream.jsonl");
        let server = crate::postgres().sql(
            home.database.as_ref().unwrap(),
            "SELECT pg_read_file('postmaster.pid', 0, 10)",
        );
        let cpu = || {
            cpu_seconds(worker.pid())
                + crate::usage::family_cpu_seconds(server.lines().next().unwrap())
        };
        std::thread::sleep(until_first());
        let before = cpu();
        [
            lateness(&sink.wait_for(stream::COUNT))[2..3].to_vec(),
            vec![("CPU s", cpu() - before)],
        ]
        .concat()
    }
}

/// Dagu runs 200 commands, 8 at a time. It gets no network, because it looks for updates.
fn dagu() -> Figures {
    let home = Store::Sqlite.home();
    let run = |commands: usize| {
        let step = |n| format!("  - {{ name: s{n}, command: /bin/true, depends: [] }}\n");
        let steps: String = (0..commands).map(step).collect();
        home.write(
            "dag.yaml",
            format!("type: graph\nmaxActiveSteps: 8\nsteps:\n{steps}"),
        );
        let mut command = Command::new("unshare");
        command
            .args(["--net", "--map-root-user"])
            .arg(format!(
                "{DRIVERS}/node_modules/@dagu-org/dagu-linux-x64/bin/dagu"
            ))
            .args(["start", "--quiet", "dag.yaml"])
            .current_dir(home.path(""))
            .env("HOME", home.path(""))
            .env("DAGU_HOME", home.path("dagu"));
        seconds(|| Process::start(&mut command).wait().succeeded())
    };
    // The first run sets up its home folder.
    run(1);
    vec![("s", run(200))]
}

/// `make` stores nothing, so it shows what starting the commands costs.
fn make() -> Figures {
    let home = Store::Sqlite.home();
    let targets: String = (0..200).map(|n| format!(" t{n}")).collect();
    home.write(
        "Makefile",
        format!("all:{targets}\n{targets}:\n\t@/bin/true\n"),
    );
    let mut command = Command::new("make");
    command
        .arg("-j8")
        .current_dir(home.path(""))
        .env_remove("MAKEFLAGS");
    vec![(
        "s",
        seconds(|| Process::start(&mut command).wait().succeeded()),
    )]
}

/// Prints the table, and draws it as `speed.svg` in `folder`.
pub fn compare(folder: &Path) {
    println!(
        "| Workload | Measure | ak | Peer | Peer's | ak is better by |\n|---|---|---|---|---|---|"
    );
    let mut bars = Vec::new();
    for (name, peer, ours, theirs) in DUELS.iter().filter(|(name, ..)| is_wanted(name)) {
        let (ours, theirs): (Vec<_>, Vec<_>) = (0..runs(5))
            .map(|_| (ours(), theirs(&Peers(folder))))
            .unzip();
        for (unit, theirs) in medians(&theirs) {
            let (_, ours) = medians(&ours)
                .into_iter()
                .find(|(own, _)| *own == unit)
                .unwrap();
            let ratio = if unit.ends_with("/s") {
                ours / theirs
            } else {
                theirs / ours
            };
            println!(
                "| `{name}` | {unit} | {} | {peer} | {} | {ratio:.1}× |",
                rounded(ours),
                rounded(theirs)
            );
            bars.push((format!("{name}, {unit}"), *peer, ratio));
        }
    }
    std::fs::write(folder.join("speed.svg"), chart::draw(&bars)).unwrap();
}
