//! What a released build has stored opens whole, and its work goes on. `tests/fixtures/make.sh` makes the fixtures.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::{Answer, Home, Postgres, Process, Receiver, eventually};

use crate::home;

#[test]
fn embedded_released_migrations_are_never_edited() {
    let released = [
        (
            "001_posts.sql",
            "RzGzLvqIulhzsHSz8nULyxu3cA8bJutxsXxNKTRrjLA=",
        ),
        (
            "002_jobs.sql",
            "yFH/pHJUZjDY2Vwz9upNQ39XPKxwCen9MW3toQissp4=",
        ),
        (
            "003_identity.sql",
            "tWRiisBqmycRqcWgWSfwR7CV/oXrNVfffpqnjsJtshA=",
        ),
        (
            "004_calendar.sql",
            "H8Fjh9C3dbUxWJvhsT2M8HNES+xo+eiTwmFqhJVTaJk=",
        ),
        (
            "postgres.sql",
            "+eTohuUGGBu89vlHwaiy2EBwDusROwHQZZZ/FO98q14=",
        ),
    ];
    for (name, wanted) in released {
        let file = std::fs::read(
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("actors/queue/migrations")
                .join(name),
        );
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &file.unwrap());
        assert_eq!(
            BASE64_STANDARD.encode(digest),
            wanted,
            "{name} is released; add a new migration instead"
        );
    }
}

/// The home that the fixtures were made in.
const OLD_HOME: &str = "/tmp/ak-fixture";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/0.1.0")
        .join(name)
}

fn new_path(home: &Home) -> String {
    home.path("")
        .display()
        .to_string()
        .trim_end_matches('/')
        .to_owned()
}

/// Copies a SQLite fixture into `home` as `name`, with its jobs and schedules moved there too.
fn copy_into(home: &Home, source: &str, name: &str) {
    home.write(name, std::fs::read(fixture(source)).unwrap());
    let db = rusqlite::Connection::open(home.path(name)).unwrap();
    for (table, column) in [("definitions", "spec"), ("schedules", "definition")] {
        let sql = format!("UPDATE {table} SET {column} = replace({column}, ?1, ?2)");
        db.execute(&sql, [OLD_HOME, &new_path(home)]).unwrap();
    }
}

/// A home with the released store of the kind under test, and the file of what the released build showed of it.
fn released_store() -> (Home, &'static str) {
    let home = home();
    let Some(url) = &home.database else {
        copy_into(&home, "queue.db", "content/queue.db");
        return (home, "queue.shown");
    };
    let dump = std::fs::read_to_string(fixture("postgres.sql")).unwrap();
    let moved = |table: &str, column: &str| {
        format!(
            "UPDATE ak.{table} SET {column} = replace({column}, '{OLD_HOME}', '{}');",
            new_path(&home)
        )
    };
    Postgres::shared().unwrap().sql(
        url,
        &(dump + &moved("definitions", "spec") + &moved("schedules", "definition")),
    );
    // A server that has just started gives even a lease that has run out a moment.
    let is_settled = "SELECT now() > pg_postmaster_start_time() + '4 seconds'";
    eventually(|| (home.sql_on_postgres(is_settled)? == "t").then_some(()));
    (home, "postgres.shown")
}

fn restored_backup(flags: &str) -> (Home, Value) {
    let home = home();
    copy_into(&home, "backup.db", "backup.db");
    let restored = home.json(&format!("db restore backup.db {flags}"));
    (home, restored)
}

#[test]
fn a_key_of_a_released_store_stands_for_its_post_with_or_without_its_channel() {
    let (home, _) = released_store();
    crate::tamper(
        &home,
        "UPDATE contents SET key = 'several@news' WHERE key = 'once'",
    );
    let receiver = Receiver::ok();
    for name in ["news", "team"] {
        home.channel(name, "discord", &receiver.url("/"), "");
    }
    let is_existing = |channel: &str, key: &str| {
        let line =
            format!("content publish --channel {channel} --key {key} --body again --at 'in 1h'");
        home.json(&line)["existing"] == true
    };
    for key in ["several", "several@news"] {
        assert!(is_existing("news", key), "{key}");
        assert!(!is_existing("team", key), "{key}");
    }
}

/// Checks that `now` has every value of `then`. It may have more fields.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            // These two follow from the time of asking.
            for (key, value) in fields
                .iter()
                .filter(|(key, _)| !["waits_for", "next_try"].contains(&key.as_str()))
            {
                assert_keeps(&now[key], value, &format!("{place}.{key}"));
            }
        }
        (Value::Array(items), Value::Array(old_items)) if items.len() == old_items.len() => {
            for (index, (item, old_item)) in items.iter().zip(old_items).enumerate() {
                assert_keeps(item, old_item, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn assert_shows(home: &Home, shown: &str) {
    let shown = std::fs::read_to_string(fixture(shown)).unwrap();
    let lines: Vec<&str> = shown.lines().collect();
    assert!(lines.len() > 100);
    for pair in lines.chunks(2) {
        let then: Value = serde_json::from_str(pair[1]).unwrap();
        let now = home
            .json(pair[0])
            .to_string()
            .replace(&new_path(home), OLD_HOME);
        assert_keeps(&serde_json::from_str(&now).unwrap(), &then["data"], pair[0]);
    }
}

#[test]
fn a_released_store_opens_whole() {
    let (home, shown) = released_store();
    assert_shows(&home, shown);
}

#[test]
fn a_released_backup_restores_whole() {
    assert_shows(&restored_backup("--send-overdue").0, "backup.shown");
}

/// Gives `home` the config and the files that its stored work needs, and mends what made that fail.
fn furnish(home: &Home, receiver: &Receiver) {
    home.configure(&format!(
        "[models.local]\napi = 'openai'\nmodel = 'm'\nurl = '{}'",
        receiver.url("/model")
    ));
    for name in [
        "news", "alerts", "flaky", "refusing", "limited", "gone", "cut", "slow",
    ] {
        home.channel(name, "discord", &receiver.url("/"), "");
    }
    home.write("mended", "");
    home.write(
        "sift.yaml",
        "nodes: { new: { unseen: { items: '{{ context.items }}', first_run: all } } }",
    );
    home.write(
        "gate.yaml",
        "nodes: { review: { approval: { message: Go on? } } }",
    );
    home.write(
        "daily.yaml",
        "nodes: { post: { publish: { channel: news, body: '{{ context.text }}' } } }",
    );
}

fn assert_work_goes_on(home: &Home) {
    let receiver = Receiver::new(|_| Answer::json(200, json!({ "id": "1" })));
    furnish(home, &receiver);
    let start = |line: &str| Process::start(home.command(line).env("RECEIVER", receiver.url("")));
    let jobs = home.json("dag list")["jobs"].take();
    let job = |name: &str, status: &str| {
        let found = jobs
            .as_array()
            .unwrap()
            .iter()
            .find(|job| job["name"] == name && job["status"] == status);
        found.expect(name)["id"].as_str().unwrap().to_owned()
    };
    let daemon = start("content schedule daemon");
    daemon.wait_for(" tick");
    start(&format!("dag approve {} review", job("kinds", "waiting")))
        .wait()
        .succeeded();
    start(&format!("dag retry {}", job("failing", "failed")))
        .wait()
        .succeeded();

    let wanted = [
        "To flaky",
        "To refusing",
        "To limited",
        "To cut",
        "To slow",
        "after a delay",
        "after a failure",
        "running was approved",
        "A summary of ab",
        "From a schedule",
        "Imported",
        "Daily",
    ];
    let bodies = || {
        receiver
            .hits
            .all()
            .into_iter()
            .map(|hit| String::from_utf8_lossy(&hit.body).into_owned())
    };
    let times_sent = |text: &str| {
        bodies()
            .filter(|body| body.contains(&format!(r#""content":"{text}""#)))
            .count()
    };
    eventually(|| wanted.iter().all(|text| times_sent(text) > 0).then_some(()));
    daemon.stop();
    assert_eq!(
        receiver.hits.count(),
        wanted.len(),
        "nothing else went out, and nothing twice"
    );
    assert_eq!(
        bodies()
            .filter(|body| body.contains("attached bytes"))
            .count(),
        2
    );

    let sifted = home.json(r#"dag run sift.yaml --context '{"items": [1, 2, 3]}'"#);
    assert_eq!(sifted["nodes"]["new"]["result"], json!([3]));
    assert_eq!(
        home.json("content publish --channel news --body again --key once --at now")["existing"],
        true
    );
}

#[test]
fn the_work_in_a_released_store_goes_on() {
    assert_work_goes_on(&released_store().0);
}

#[test]
fn the_work_in_a_released_backup_goes_on() {
    assert_work_goes_on(&restored_backup("--send-overdue").0);
}

#[test]
fn a_released_backup_holds_what_was_due_and_says_what_cannot_be_known() {
    let (_, restored) = restored_backup("");
    assert_eq!(restored["held"], json!({ "posts": 6, "jobs": 2 }));
    assert_eq!(
        (&restored["compared"], &restored["held_unseen_scopes"]),
        (&json!("nothing"), &json!(2))
    );
}

#[test]
fn no_migration_runs_under_a_live_older_daemon() {
    let (home, _) = released_store();
    let refusal = "on fixture, an older ak";
    if let Some(url) = &home.database {
        let sql = |sql: &str| Postgres::shared().unwrap().sql(url, sql);
        sql("UPDATE ak.leases SET until = now() + '1 hour'");
        home.run("status").failed(1, refusal);
        assert_eq!(sql("SELECT version FROM ak.format"), "4");
        sql("UPDATE ak.leases SET until = now() - interval '1 hour'");
    } else {
        let store = home.path("content/queue.db");
        let daemon: i64 = rusqlite::Connection::open(&store)
            .unwrap()
            .query_row("SELECT id FROM owners", [], |row| row.get(0))
            .unwrap();
        let sign_of_life = format!("content/owners/{daemon:x}.alive");
        let lock = std::fs::File::open(home.write(&sign_of_life, "").path(&sign_of_life)).unwrap();
        lock.lock().unwrap();
        let before = std::fs::read(&store).unwrap();
        home.run("status").failed(1, refusal);
        assert!(
            std::fs::read(&store).unwrap() == before
                && home.read("content/queue.db-wal").is_empty()
        );
        lock.unlock().unwrap();
    }
    assert_eq!(home.counts()["failed"], 1);
}

#[test]
fn a_backup_covers_every_table_in_the_schema() {
    let (home, _) = released_store();
    let counts = home.json("db backup all.db")["counts"].take();
    let in_sqlite = |file: &str, sql: &str| -> String {
        rusqlite::Connection::open(home.path(file))
            .unwrap()
            .query_row(sql, [], |row| row.get(0))
            .unwrap()
    };
    let live = |sqlite: &str, postgres: &str| match &home.database {
        Some(url) => Postgres::shared().unwrap().sql(url, postgres),
        None => in_sqlite("content/queue.db", sqlite),
    };
    let tables = live(
        "SELECT group_concat(name, char(10)) FROM sqlite_schema WHERE type = 'table'",
        "SELECT tablename FROM pg_tables WHERE schemaname = 'ak'",
    );
    // These say who a store is and who is using it, which no copy inherits.
    let of_the_store_itself = ["store", "owners", "format", "leases", "commits"];
    let tables: Vec<&str> = tables
        .lines()
        .filter(|table| !of_the_store_itself.contains(table))
        .collect();
    assert_eq!(tables.len(), counts.as_object().unwrap().len());
    for table in tables {
        let count = format!("SELECT CAST(count(*) AS TEXT) FROM {table}");
        let stored = live(&count, &count.replace("FROM ", "FROM ak."));
        assert_eq!(
            (&in_sqlite("all.db", &count), &counts[table].to_string()),
            (&stored, &stored),
            "{table}"
        );
    }
}
