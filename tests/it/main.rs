//! All the tests, in one binary: rules as properties, actors by messages, and the real `ak` against real receivers.
//!
//! `make test` runs them once per store. The second run leaves out the rules, the tests named `embedded_…`, and those
//! in `cluster`, which choose their own stores.

mod actors;
mod api;
mod channels;
mod cluster;
mod crashes;
mod daemon;
mod dashboard;
mod delivery;
mod docs;
mod health;
mod import;
mod jobs;
mod keys;
mod kinds;
mod network;
mod operations;
mod outages;
mod poison_posts;
mod publish;
mod queue;
mod queue_file;
mod refusals;
mod reuse;
mod rules;
mod schedules;
mod secrets;
mod spreadsheets;
mod transfer;
mod upgrades;

use testkit::{Home, Postgres, Receiver};

fn home() -> Home {
    Home::new(env!("CARGO_BIN_EXE_ak"))
}

/// A home whose channel `news` is of `kind` and leads to `receiver`.
fn home_with(kind: &str, receiver: &Receiver, extra: &str) -> Home {
    let home = home();
    home.channel("news", kind, &receiver.url("/hook"), extra);
    home
}

/// One field of each of `items`, for comparing with a JSON literal.
fn column(items: &[serde_json::Value], field: &str) -> serde_json::Value {
    items.iter().map(|item| item[field].clone()).collect()
}

fn outcomes(story: &serde_json::Value) -> serde_json::Value {
    column(story["history"].as_array().unwrap(), "outcome")
}

/// The library's options for the store of `home`.
fn options(home: &Home) -> ak::Options {
    let mut options = ak::Options::new(home.path(""));
    options.settings.database = home
        .database
        .clone()
        .map(ak::model::secret::Secret::Literal);
    options
}

/// Changes the store behind ak's back, as an earlier version or a person might have.
fn tamper(home: &Home, sql: &str) {
    match &home.database {
        Some(url) => drop(
            Postgres::shared()
                .unwrap()
                .sql(url, &format!("SET search_path = ak; {sql}")),
        ),
        None => rusqlite::Connection::open(home.path("content/queue.db"))
            .unwrap()
            .execute_batch(sql)
            .unwrap(),
    }
}
