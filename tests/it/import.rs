//! `ak content queue import`.

use serde_json::{Value, json};
use testkit::{Home, Receiver};

use crate::{column, home_with};

fn row(body: &str, day: u32) -> Value {
    json!({ "channel": "news", "body": body, "scheduled_at": format!("2099-03-{day:02} 09:00") })
}

fn keyed(key: &str, body: &str, day: u32) -> Value {
    let mut row = row(body, day);
    row["key"] = key.into();
    row
}

/// Imports `rows` and returns `[added, updated, existing, removed]`.
fn import(home: &Home, file_and_flags: &str, rows: &[Value]) -> [u64; 4] {
    home.write(
        file_and_flags.split(' ').next().unwrap(),
        json!(rows).to_string(),
    );
    let data = home.json(&format!("content queue import {file_and_flags}"));
    ["added", "updated", "existing", "removed"].map(|count| data[count].as_u64().unwrap())
}

fn home() -> Home {
    home_with("discord", &Receiver::ok(), "")
}

#[test]
fn every_spelling_of_a_file_gives_the_same_posts() {
    let (home, rows) = (home(), [row("één", 1), row("two", 2)]);
    assert_eq!(import(&home, "a.json --dry-run", &rows), [2, 0, 0, 0]);
    assert_eq!(import(&home, "a.json", &rows), [2, 0, 0, 0]);
    let lines = format!("{}\r\n\r\n{}\r\n{{}}\r\n", rows[0], rows[1]);
    let spellings = [
        lines.clone().into_bytes(),
        format!("\u{feff}{:#}", json!({ "entries": rows })).into_bytes(),
        format!("\u{feff}{lines}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        lines
            .replace("scheduled_at", "Scheduled At")
            .replace("news", "News")
            .replace("2099-03-01 09:00", "March 1, 2099 9am")
            .into(),
    ];
    for file in spellings {
        let data = home.write("other", file).json("content queue import other");
        assert_eq!((&data["added"], &data["existing"]), (&json!(0), &json!(2)));
    }
}

#[test]
fn one_bad_row_keeps_all_out_and_each_is_named() {
    let home = home();
    let with = |field: &str, value: Value| {
        let mut row = row("x", 1);
        row[field] = value;
        row
    };
    let mut rows: Vec<Value> = (0..2500)
        .map(|n| keyed(&n.to_string(), "fine", 1))
        .collect();
    let bad = [
        (
            with("scheduled_at", json!("01/03/2099 09:00")),
            "day/month or month/day",
        ),
        (
            with("scheduled_at", json!("2020-01-01 09:00")),
            "is in the past",
        ),
        (with("channel", json!("nwes")), "did you mean `news`?"),
        (with("body", json!("x".repeat(2001))), "takes 2000"),
        (with("body", json!(["list"])), "must be text"),
        (with("titel", json!("T")), "did you mean `title`?"),
        (with("key", json!("0")), "also the key of row 1"),
        (json!({ "text": "x", "when": "y" }), "no `body`"),
    ];
    rows.extend(bad.iter().map(|(row, _)| row.clone()));
    let ran = home
        .write("rows.json", json!(rows).to_string())
        .run("content queue import rows.json")
        .failed(3, "nothing was imported");
    assert!(ran.stderr.contains("hint: give --allow-past"));
    for ((_, cause), (line, number)) in bad.iter().zip(ran.stderr.lines().skip(1).zip(2501..)) {
        assert!(
            line.contains(&format!("row {number}:")) && line.contains(cause),
            "{line}"
        );
    }
    assert_eq!(
        ran.stderr
            .lines()
            .filter(|line| !line.starts_with("hint: "))
            .count(),
        1 + bad.len()
    );
    home.write("cut.jsonl", format!("{}\n{{\"body\":", row("x", 1)))
        .run("content queue import cut.jsonl")
        .failed(3, "line 2");
    home.write("deep.json", "[".repeat(100_000))
        .run("content queue import deep.json")
        .failed(3, "recursion limit");
    assert!(home.posts().is_empty());
}

#[test]
fn rows_update_by_key_but_a_post_that_went_out_is_left_alone() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    let past = |body: &str| json!({ "channel": "news", "body": body, "key": "old", "scheduled_at": "2020-01-01T00:00Z" });
    assert_eq!(
        import(
            &home,
            "a.json --allow-past",
            &[past("sent"), keyed("k", "tpyo", 1)]
        ),
        [2, 0, 0, 0]
    );
    home.json("content queue run-pending");
    assert_eq!(
        import(&home, "b.json", &[past("changed"), keyed("k", "typo", 2)]),
        [0, 1, 1, 0]
    );
    assert_eq!(column(&home.posts(), "body"), json!(["sent", "typo"]));
}

#[test]
fn a_corrected_file_replaces_its_rows_and_a_reused_name_loses_none() {
    let home = home();
    import(
        &home,
        "a.json",
        &[row("same", 1), row("tpyo", 2), row("moves", 3)],
    );
    assert_eq!(
        import(
            &home,
            "a.json",
            &[row("same", 1), row("typo", 2), row("moves", 4)]
        ),
        [0, 2, 1, 0]
    );
    assert_eq!(
        import(&home, "a.json", &[row("twin", 8), row("twin", 8)]),
        [2, 0, 0, 0]
    );
    assert_eq!(
        column(&home.posts(), "body"),
        json!(["same", "typo", "moves", "twin", "twin"])
    );
}

#[test]
fn a_row_that_may_or_may_not_be_a_correction_is_refused() {
    let home = home();
    import(&home, "a.json", &[row("Alice's brithday", 1)]);
    assert_eq!(
        import(&home, "a.json", &[row("Alice's birthday", 1)]),
        [0, 1, 0, 0]
    );
    for unsure in [row("Server maintenance", 1), row("Alice's birthday", 2)] {
        home.write("a.json", unsure.to_string())
            .run("content queue import a.json")
            .failed(3, "may be a correction");
    }
    assert_eq!(
        import(&home, "a.json --batch b", &[row("Alice's birthday", 2)]),
        [0, 1, 0, 0]
    );
    home.write("a.json", "")
        .run("content queue import a.json --batch b")
        .failed(3, "--yes");
    assert_eq!(import(&home, "a.json --batch b --yes", &[]), [0, 0, 0, 1]);
}

#[test]
fn every_field_of_a_keyed_row_counts() {
    let (home, mut row) = (home(), keyed("k", "hi", 1));
    import(&home, "a.json", &[row.clone()]);
    for (field, value) in [
        ("mentions", "none"),
        ("overflow", "split"),
        ("expires_at", "2099-04-01 09:00"),
        ("tz", "Asia/Tokyo"),
    ] {
        row[field] = value.into();
        row["entries"] = Value::Null;
        assert_eq!(
            import(&home, "a.json", &[row.clone()]),
            [0, 1, 0, 0],
            "{field}"
        );
    }
}

#[test]
fn a_batch_comes_to_match_its_file_and_touches_nothing_else() {
    let home = home();
    import(&home, "other.json", &[row("outside", 9)]);
    import(&home, "a.json", &[row("kept", 1), row("dropped", 2)]);
    assert_eq!(
        import(
            &home,
            "a.json --batch march",
            &[row("kept", 1), row("dropped", 2)]
        ),
        [0, 0, 2, 0]
    );
    assert_eq!(
        import(
            &home,
            "b.json --batch march",
            &[row("kept", 1), row("new", 3)]
        ),
        [1, 0, 1, 1]
    );
    assert_eq!(
        column(&home.posts(), "body"),
        json!(["kept", "new", "outside"])
    );
}

#[test]
fn a_long_overdue_import_goes_out_in_scheduled_order_whatever_its_row_order() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    let _daemon = home.daemon("");
    let at = |n: i64| json!({ "channel": "news", "body": n, "scheduled_at": jiff::Timestamp::from_second(n).unwrap() });
    import(
        &home,
        "a.json --allow-past",
        &(0..5000).rev().map(at).collect::<Vec<_>>(),
    );
    receiver.wait_for(3);
    assert_eq!(receiver.texts()[..3], ["0", "1", "2"]);
}

#[test]
fn a_refused_import_leaves_nothing_of_its_earlier_rows() {
    let home = home_with("discord", &Receiver::ok(), "");
    let rows: String = (0..5000)
        .map(|n| {
            format!(
                "news,2099-01-01 09:00,post {n},{}\n",
                if n == 0 { "ak.toml" } else { "" }
            )
        })
        .collect();
    home.write(
        "rows",
        format!("channel,when,text,file\n{rows}news,never,bad,"),
    )
    .run("content queue import rows")
    .failed(3, "line 5002");
    let counts = home.json("db backup copy")["counts"].take();
    assert!(
        counts
            .as_object()
            .unwrap()
            .values()
            .all(|count| *count == 0),
        "{counts}"
    );
}
