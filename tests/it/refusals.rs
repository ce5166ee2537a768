//! Bad flags, config and databases.

use testkit::Receiver;

use crate::{home, home_with};

/// The flags of a `publish`, its exit status, and a part of its error.
const BAD_POSTS: &[(&str, i32, &str)] = &[
    ("--body x", 1, "--channel is required"),
    (
        "--channel news --template doubling.tmpl",
        3,
        "the result of print is over the limit",
    ),
    (
        "--channel news --body-file nowhere",
        1,
        "cannot read nowhere",
    ),
    ("--channel nwes --body x", 2, "did you mean `news`?"),
    (
        "--channel news --body x --webhook-url http://127.0.0.1/",
        2,
        "has its URL in the config",
    ),
    (
        "--channel news --body x --body-file y",
        2,
        "cannot be used with",
    ),
    ("--channel news --body x --at someday", 2, "is not a time"),
    ("--channel news --body x --at tomorrow", 2, "no time of day"),
    (
        "--channel news --body x --at 2027-03-01",
        2,
        "no time of day",
    ),
    (
        "--channel news --body x --at '2027-02-30 09:00'",
        2,
        "not a day",
    ),
    (
        "--channel news --body x --at '2027-03-28 02:30' --tz Europe/Berlin",
        2,
        "does not exist",
    ),
    (
        "--channel news --body x --at '2027-10-31 02:30' --tz Europe/Berlin",
        2,
        "happens twice",
    ),
    (
        "--channel news --body x --at now --tz Nowhere",
        2,
        "not a time zone",
    ),
    (
        "--channel news --body x --expires-after 5",
        2,
        "not a duration",
    ),
    ("--channel news --template key.tmpl --vars {", 2, "not JSON"),
    ("--channel discord --body x", 3, "needs a URL"),
    (
        "--channel discord --body x --webhook-url ftp://127.0.0.1/",
        3,
        "starts with http",
    ),
    ("--channel news", 3, "blank"),
    ("--channel news --body ' '", 3, "blank"),
    ("--channel news --template key.tmpl", 3, "missing"),
    (
        "--channel news --template endless.tmpl",
        3,
        "over the limit",
    ),
    ("--channel news --body-file /dev/zero", 3, "over the limit"),
    (
        "--channel news --body-file latin1.txt",
        3,
        "save the file as UTF-8",
    ),
    ("--channel news --body-file nul.txt", 3, "NUL"),
    ("--channel news --payload cut.json", 3, "not JSON"),
    ("--channel news --payload empty.json", 3, "Discord needs"),
];

#[test]
fn a_bad_post_gets_its_exit_status_and_stores_nothing() {
    let home = home_with("discord", &Receiver::ok(), "");
    home.write("key.tmpl", "{{.missing}}").write(
        "endless.tmpl",
        "{{range 999999}}{{printf \"%99s\" \"x\"}}{{end}}",
    );
    home.write(
        "doubling.tmpl",
        "{{$a := 1}}{{range 60}}{{$a = print $a $a}}{{end}}",
    );
    home.write("latin1.txt", b"caf\xe9")
        .write("nul.txt", "a\0b")
        .write("empty.json", "{}")
        .write("cut.json", "{");
    for &(flags, status, cause) in BAD_POSTS {
        home.run(&format!("content publish --json {flags}"))
            .failed(status, cause);
    }
    assert!(!home.path("content").exists());
}

#[test]
fn a_bad_config_is_named_with_its_line() {
    let channel = "[channels.a]\nkind = 'discord'\nurl = 'http://127.0.0.1/'\n";
    let cases = [
        (
            "\ntimzone = 'UTC'".to_owned(),
            "line 2: unknown key `timzone`; did you mean `timezone`?",
        ),
        (
            format!("{channel}max_atempts = 2"),
            "line 4: unknown key `max_atempts`; did you mean `max_attempts`?",
        ),
        (
            format!("{channel}backoff = 'exponental'"),
            "line 4: unknown value `exponental`; did you mean `exponential`?",
        ),
        (
            format!("{channel}timeout = 'soon'"),
            "line 4: \"soon\" is not a duration",
        ),
        (
            format!("{channel}concurrency = 4"),
            "line 4: channels.a.concurrency: a chat takes one post at a time",
        ),
        (
            format!("{channel}usernme = 'a'"),
            "line 4: unknown key `usernme`; did you mean `username`?",
        ),
        (
            format!("{channel}timezone = 'UTC'"),
            "line 4: `timezone` belongs at the top of the file",
        ),
        (
            format!("{channel}username = {{ nev = 'A' }}"),
            "line 4: channels.a.username: it must be text",
        ),
        (
            channel.replace("url", "urls"),
            "line 3: unknown key `urls`; did you mean `url`?",
        ),
        (format!("{channel}max_attempts = 0"), "line 4"),
        (
            channel.replace("discord", "discrod"),
            "line 2: channels.a.kind: unknown kind; did you mean `discord`?",
        ),
        (
            channel.replace("discord", "webhook") + "secret = 'not base64!'",
            "line 4: channels.a.secret",
        ),
        (
            "alert_channel = 'ops'".to_owned(),
            "line 1: alert_channel: no channel is named",
        ),
        ("ca_file = 'nowhere.pem'".to_owned(), "ca_file"),
    ];
    for (config, cause) in cases {
        home()
            .write("ak.toml", config)
            .run("status")
            .failed(1, cause);
    }
}

#[test]
fn the_example_config_is_valid() {
    let home = home();
    let channels = home
        .write("ak.toml", include_str!("../../config/ak.toml"))
        .json("content channel list");
    assert_eq!(channels["channels"].as_array().unwrap().len(), 3);
}

#[test]
fn embedded_a_damaged_newer_or_foreign_database_is_reported_and_left_untouched() {
    let home = home_with("discord", &Receiver::ok(), "");
    home.backlog("news", 0..200);
    let path = home.path("content/queue.db");
    let sound = std::fs::read(&path).unwrap();
    let altered = |start: &[u8], sql: &str| {
        std::fs::write(&path, start).unwrap();
        rusqlite::Connection::open(&path)
            .unwrap()
            .execute_batch(sql)
            .unwrap();
        std::fs::read(&path).unwrap()
    };
    let mut scribbled = sound.clone();
    scribbled[sound.len() - 8192..].fill(0x5a);
    let files = [
        (
            b"not a database at all, but a long enough note to have a header".repeat(9),
            "is damaged",
        ),
        (sound[..sound.len() / 2].to_vec(), "is damaged"),
        (scribbled, "is damaged"),
        (altered(&sound, "PRAGMA user_version = 999"), "upgrade ak"),
        (
            altered(&[], "CREATE TABLE recipes (name)"),
            "another program",
        ),
    ];
    for (bytes, cause) in files {
        std::fs::write(&path, &bytes).unwrap();
        for line in [
            "content schedule daemon",
            "content queue run-pending",
            "content publish --channel news --body x --at now",
        ] {
            home.run(line).failed(1, cause);
        }
        assert!(std::fs::read(&path).unwrap() == bytes, "{cause}");
    }
}
