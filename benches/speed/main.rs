//! `make bench`: the release binary, with default durability and its log in a file, against a receiver on loopback.
//!
//! Arguments pick workloads by name. `RUNS` sets how many runs each median is of, and `STORE` changes the store to
//! `postgres`, `distant` or `slow-disk`.
//! With `PEERS` naming the folder in which they are installed, ak runs in turn with other tools instead.

mod api;
mod calendar;
mod chart;
mod chats;
mod cluster;
mod delivery;
mod jobs;
mod lateness;
mod peers;
mod sink;
mod slow_disk;
mod stored;
mod usage;

use std::cell::Cell;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use testkit::{Home, Postgres, Relay};

/// What one run measured: names with units, and values.
type Figures = Vec<(&'static str, f64)>;
type Workload = (&'static str, fn() -> Figures);

/// These take minutes, and run once.
const LONG: [&str; 4] = ["stored-1m", "stored-10m", "pages", "retention"];

/// Where a workload keeps its data.
#[derive(Clone, Copy)]
enum Store {
    Sqlite,
    /// SQLite, where a sync takes 2 ms longer.
    SlowDisk,
    Postgres,
    /// PostgreSQL, a millisecond away.
    Distant,
}

thread_local!(static STORE: Cell<Store> = Cell::new(Store::chosen()));

impl Store {
    fn chosen() -> Self {
        match std::env::var("STORE").as_deref() {
            Err(_) | Ok("sqlite") => Self::Sqlite,
            Ok("slow-disk") => Self::SlowDisk,
            Ok("postgres") => Self::Postgres,
            Ok("distant") => Self::Distant,
            Ok(other) => panic!("there is no store called {other}"),
        }
    }

    fn home(self) -> Home {
        static RELAY: OnceLock<Relay> = OnceLock::new();
        let binary = Path::new(env!("CARGO_BIN_EXE_ak"));
        let mut home = Home::on(binary, None);
        match self {
            Self::Sqlite => {}
            Self::SlowDisk => {
                let library = binary.with_file_name("examples/libslow_disk.so");
                assert!(library.exists(), "`make bench` builds {library:?}");
                home.preload = Some(library);
            }
            Self::Postgres => home.database = Some(postgres().new_database()),
            Self::Distant => {
                let relay =
                    RELAY.get_or_init(|| Relay::distant(postgres().port, Duration::from_millis(1)));
                home.database = Some(relay.route(&postgres().new_database()));
            }
        }
        home
    }

    /// Runs `workload` on this store, whichever was chosen.
    fn run(self, workload: impl FnOnce() -> Figures) -> Figures {
        let chosen = STORE.replace(self);
        let figures = workload();
        STORE.set(chosen);
        figures
    }
}

fn home() -> Home {
    STORE.get().home()
}

/// Another machine with the store and the config of `home`.
fn beside(home: &Home) -> Home {
    let other = Home::on(env!("CARGO_BIN_EXE_ak"), home.database.clone());
    other.write("ak.toml", home.read("ak.toml"));
    other
}

/// With default settings.
fn postgres() -> &'static Postgres {
    static SERVER: OnceLock<Postgres> = OnceLock::new();
    SERVER.get_or_init(|| Postgres::start("").expect("PostgreSQL is installed"))
}

/// The library on the store and the config of `home`.
fn library(home: &Home) -> ak::Service {
    let mut settings: ak::model::config::settings::Settings =
        toml::from_str(&home.read("ak.toml")).unwrap();
    settings.database = home
        .database
        .clone()
        .map(ak::model::secret::Secret::Literal);
    ak::Service::start(ak::Options {
        settings,
        ..ak::Options::new(home.path(""))
    })
    .unwrap()
}

fn is_wanted(name: &str) -> bool {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    wanted.is_empty() || wanted.iter().any(|word| word == name)
}

fn runs(default: usize) -> usize {
    std::env::var("RUNS").map_or(default, |runs| runs.parse().expect("RUNS is a number"))
}

fn medians(results: &[Figures]) -> Figures {
    let median = |(index, (unit, _)): (usize, &(&'static str, f64))| {
        let mut values: Vec<f64> = results.iter().map(|figures| figures[index].1).collect();
        values.sort_by(f64::total_cmp);
        (*unit, values[values.len() / 2])
    };
    results[0].iter().enumerate().map(median).collect()
}

fn rounded(value: f64) -> String {
    format!(
        "{value:.0$}",
        [100.0, 10.0].iter().filter(|size| value < **size).count()
    )
}

fn main() {
    if let Some(folder) = std::env::var_os("PEERS") {
        return peers::compare(folder.as_ref());
    }
    println!("| Workload | Medians |\n|---|---|");
    let all = [
        delivery::WORKLOADS,
        lateness::WORKLOADS,
        stored::WORKLOADS,
        jobs::WORKLOADS,
        calendar::WORKLOADS,
        api::WORKLOADS,
        chats::WORKLOADS,
        cluster::WORKLOADS,
        slow_disk::WORKLOADS,
    ]
    .concat();
    for (name, workload) in all.into_iter().filter(|(name, _)| is_wanted(name)) {
        let results: Vec<Figures> = (0..if LONG.contains(&name) { 1 } else { runs(3) })
            .map(|_| workload())
            .collect();
        let figures: Vec<String> = medians(&results)
            .into_iter()
            .map(|(unit, value)| format!("{} {unit}", rounded(value)))
            .collect();
        println!("| {name:14} | {} |", figures.join(", "));
    }
}
