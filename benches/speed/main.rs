//! `make bench`: the release binary, with default durability and its log in a file, against a receiver on loopback.
//!
//! Arguments pick workloads by name. `RUNS` sets how many runs each median is of, and `STORE=postgres` changes the
//! store. With `PEERS` naming the folder in which they are installed, ak runs in turn with other tools instead.

mod api;
mod calendar;
mod chart;
mod delivery;
mod jobs;
mod lateness;
mod peers;
mod sink;
mod stored;
mod usage;

use std::sync::OnceLock;

use testkit::{Home, Postgres};

/// What one run measured: names with units, and values.
type Figures = Vec<(&'static str, f64)>;
type Workload = (&'static str, fn() -> Figures);

/// These take minutes, and run once.
const LONG: [&str; 4] = ["stored-1m", "stored-10m", "pages", "retention"];

fn home_on(postgres_wanted: bool) -> Home {
    Home::on(
        env!("CARGO_BIN_EXE_ak"),
        postgres_wanted.then(|| postgres().new_database()),
    )
}

fn home() -> Home {
    home_on(std::env::var("STORE").is_ok_and(|store| store == "postgres"))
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
