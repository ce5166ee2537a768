//! `make bench`: the release binary, with default durability and its log in a file, against a receiver on loopback.
//!
//! Arguments pick workloads by name. `RUNS` sets how many runs each median is of.

mod api;
mod calendar;
mod jobs;
mod posts;
mod sink;
mod usage;

use std::sync::OnceLock;

use testkit::{Home, Postgres};

/// What one run measured: names with units, and values.
type Figures = Vec<(&'static str, f64)>;

type Workload = (&'static str, fn() -> Figures);

/// On the store that `STORE` names: `postgres`, with default settings, or else the embedded one.
fn home() -> Home {
    let on_postgres = std::env::var("STORE").is_ok_and(|store| store == "postgres");
    Home::on(env!("CARGO_BIN_EXE_ak"), on_postgres.then(|| postgres().new_database()))
}

fn postgres() -> &'static Postgres {
    static SERVER: OnceLock<Postgres> = OnceLock::new();
    SERVER.get_or_init(|| Postgres::start("").expect("PostgreSQL is installed"))
}

fn options(home: &Home) -> ak::Options {
    let mut options = ak::Options::new(home.path(""));
    options.settings.database = home.database.clone().map(ak::model::secret::Secret::Literal);
    options
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let runs = std::env::var("RUNS").map_or(3, |runs| runs.parse().expect("RUNS is a number"));
    for (name, workload) in posts::WORKLOADS
        .iter()
        .chain(jobs::WORKLOADS)
        .chain(calendar::WORKLOADS)
        .chain(api::WORKLOADS)
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        let results: Vec<Figures> = (0..runs).map(|_| workload()).collect();
        let median = |index: usize| {
            let mut values: Vec<f64> = results.iter().map(|figures| figures[index].1).collect();
            values.sort_by(f64::total_cmp);
            let value = values[values.len() / 2];
            format!("{value:.0$} {1}", if value < 100.0 { 2 } else { 0 }, results[0][index].0)
        };
        println!("{name:12} {}", (0..results[0].len()).map(median).collect::<Vec<_>>().join(", "));
    }
}
