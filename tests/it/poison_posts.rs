//! Posts that are too deep, too large or unreadable: each is refused or fails alone.

use ak::model::channel::fit::messages_to_send;
use ak::model::draft::{Draft, Overflow};
use ak::model::post::Mention;
use ak::publisher::driver::{Message, Saved, dry_run};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use testkit::{Client, Receiver};

use crate::rules::{CHANNELS, kind_names};
use crate::{column, home_with, tamper};

const PASS: &str = "content queue run-pending";

fn nested(depth: usize) -> String {
    format!("{}{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn json_that_could_not_be_read_back_is_refused_at_every_door() {
    let home = home_with("discord", &Receiver::ok(), "");
    let deep = nested(110);
    let extras = format!(r#"{{"embeds":{deep}}}"#);
    let row = json!({ "channel": "news", "body": "x", "scheduled_at": "2099-01-01T00:00:00Z", "extras": extras });
    home.run(&format!(
        "content publish --channel news --body x --embed '{deep}'"
    ))
    .failed(3, "levels of nesting");
    home.write("payload", &extras)
        .run("content publish --channel news --payload payload")
        .failed(3, "levels of nesting");
    home.write("rows.jsonl", row.to_string())
        .run("content queue import rows.jsonl")
        .failed(3, "levels of nesting");

    let api = Client::start(&home);
    api.call("POST /v1/posts", row, 422);
    let wide = format!(r#"{{"embeds":[[{}0]]}}"#, "0,".repeat(60_000));
    api.call(
        "POST /v1/posts",
        json!({ "channel": "news", "body": "x", "extras": wide }),
        422,
    );
    api.daemon.stop();

    for metadata in [
        format!(r#"{{"mine":{deep}}}"#),
        json!({ "extras": extras }).to_string(),
    ] {
        let entry = r#""id":"p","channel":"news","body":"x","scheduled_at":"2020-01-01T00:00:00Z""#;
        home.write(
            "content/queue.json",
            format!(r#"[{{{entry},"metadata":{metadata}}}]"#),
        );
        home.run(PASS).failed(1, "levels of nesting");
    }
    std::fs::remove_file(home.path("content/queue.json")).unwrap();
    assert!(home.posts().is_empty());
}

#[test]
fn a_row_that_cannot_be_read_is_set_aside_and_stops_nothing_else() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    home.write("menu.png", "PNG");
    home.queue("news", "deep");
    home.json(&format!(
        "content publish --channel discord --webhook-url {} --body url --at now",
        receiver.url("/")
    ));
    home.json("content publish --channel news --body file --attach menu.png --at now");
    home.queue("news", "sound");
    let details = format!(r#"{{"extras":{{"embeds":{}}}}}"#, nested(126));
    tamper(
        &home,
        &format!("UPDATE contents SET details = '{details}' WHERE body = 'deep'"),
    );
    tamper(
        &home,
        "UPDATE lanes SET url = 'nonsense' WHERE url IS NOT NULL; DELETE FROM files",
    );
    assert_eq!(
        column(&home.posts(), "body"),
        json!(["deep", "url", "file", "sound"])
    );

    assert_eq!(home.json(PASS)["failed"], 3);
    assert_eq!(receiver.texts(), ["sound"]);
    let causes = [
        ("cancel", "details cannot be read"),
        ("remove", "URL cannot be read"),
        ("cancel", "is missing"),
    ];
    for (post, (command, cause)) in home.posts().iter().zip(causes) {
        let id = post["id"].as_str().unwrap();
        let story = home.show(id);
        assert!(
            story["status"] == "failed" && story["last_error"].as_str().unwrap().contains(cause),
            "{story}"
        );
        home.json(&format!("content queue {command} {id}"));
    }
}

#[test]
fn a_post_that_its_channels_new_kind_cannot_take_fails_with_the_cause() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    home.write("menu.png", "PNG")
        .write("payload", r#"{"content":"hi"}"#);
    home.json("content publish --channel news --body file --attach menu.png --at now");
    home.json("content publish --channel news --payload payload --at now");
    home.queue("news", &"x".repeat(1900));
    home.queue("news", "short");
    home.write("ak.toml", "")
        .channel("news", "mastodon", &receiver.url("/"), "token = 'abcdefgh'")
        .json(PASS);
    let posts = home.posts();
    assert_eq!(
        column(&posts, "status"),
        json!(["failed", "failed", "failed", "published"])
    );
    for (post, cause) in posts
        .iter()
        .zip(["takes no attachments", "made for discord", "takes 500"])
    {
        assert!(
            post["last_error"].as_str().unwrap().contains(cause),
            "{post}"
        );
    }
    assert_eq!(receiver.hits.count(), 1);
}

#[test]
fn large_posts_are_paged_by_bytes_and_not_multiplied() {
    let home = home_with("webhook", &Receiver::ok(), "");
    let names: Vec<String> = (0..50).map(|number| format!("c{number}")).collect();
    for name in &names {
        home.channel(name, "webhook", "http://127.0.0.1:9/never-called", "");
    }
    let api = Client::start(&home);
    let row = |channel: &str, body: &str, key: &str| json!({ "channel": channel, "body": body, "key": key, "scheduled_at": "2099-01-01T00:00:00Z" });
    let large = "x".repeat(1_500_000);
    for key in ["a", "b", "c"] {
        api.call("POST /v1/posts", row("news", &large, key), 201);
    }
    api.call(
        "POST /v1/posts/batch",
        json!([row(&names.join(","), &large, "d")]),
        422,
    );
    api.call(
        "POST /v1/posts/batch",
        json!(vec![row("news", "tiny", "a"); 1000]),
        422,
    );

    let first = api.get("/v1/posts?limit=1000");
    let second = api.get(&format!(
        "/v1/posts?limit=1000&cursor={}",
        first["next_cursor"].as_str().unwrap()
    ));
    assert_eq!(
        [&first, &second].map(|page| page["entries"].as_array().unwrap().len()),
        [2, 1]
    );
    assert!(second["next_cursor"].is_null() && second["entries"][0]["body"] == large);
    assert_eq!(
        home.run("content queue list -q")
            .succeeded()
            .stdout
            .lines()
            .count(),
        3
    );
}

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

#[test]
fn markdown_is_refused_past_32_levels_by_the_kinds_that_convert_it() {
    let admit = |kind: &str, body: String, plain: bool| {
        CHANNELS.admit(
            Draft {
                plain,
                ..Draft::new(kind, body)
            },
            NOW,
        )
    };
    for mark in [">", "- ", "1. "] {
        assert!(admit("slack", mark.repeat(32) + "a", false).is_ok());
        for depth in [33, 100_000] {
            let error = admit("mastodon", mark.repeat(depth) + "a", false).unwrap_err();
            assert!(
                error.to_string().contains("32 levels of nesting"),
                "{error}"
            );
        }
        assert!(admit("slack", mark.repeat(33) + "a", true).is_ok());
        assert!(admit("discord", mark.repeat(33) + "a", false).is_ok());
    }
    assert!(
        admit("slack", "- ".repeat(200), false).is_ok(),
        "a rule is no list"
    );
    assert_eq!(
        ak::markdown::html(&">".repeat(40)),
        format!("<p>{}</p>", "&gt;".repeat(40))
    );
}

const MARKS: &[&str] = &[
    ">",
    "> ",
    "- ",
    "1. ",
    "999999999. ",
    "*",
    "**",
    "_",
    "~~",
    "[",
    "![",
    "](",
    ")",
    "]",
    "[a]: b\n",
    "[a]",
    "`",
    "```",
    "<",
    "<a>",
    "&",
    "\\",
    "#",
    "\n",
    "\n\n",
    "\r",
    "\t",
    " ",
    "    ",
    "a",
    "b\n",
    "é",
    "\u{301}",
    "🇩",
    "\u{200d}",
    "@",
    "@a@b.cd",
    "/@",
    "http://a.bc",
    "://",
    "<@U1>",
];

/// Runs of marks, of which many open more than they close.
fn mangled_markdown() -> impl Strategy<Value = String> {
    let run = (
        select(MARKS),
        select(MARKS),
        select(&[1, 1, 1, 2, 7, 15, 33, 300]),
    );
    let runs = prop::collection::vec(
        run.prop_map(|(a, b, count)| [a, b].concat().repeat(count)),
        1..10,
    );
    runs.prop_map(|runs| runs.concat())
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_markdown_is_refused_with_a_cause_or_can_be_sent_by_every_kind(
        body in mangled_markdown(),
        overflow in select(&[Overflow::Refuse, Overflow::Split, Overflow::Truncate]),
        mention in select(&[Mention::None, Mention::All]),
    ) {
        prop_assert!(!ak::markdown::html(&body).contains("<a>"));
        for kind in kind_names() {
            let draft = Draft { overflow: Some(overflow), mentions: vec![mention], ..Draft::new(kind, &body) };
            let post = match CHANNELS.admit(draft, NOW) {
                Ok(post) => post,
                Err(error) => {
                    prop_assert!(!error.to_string().contains("could not convert"), "{}: {}", kind, error);
                    continue;
                }
            };
            let to = CHANNELS.resolve(&post.target).unwrap();
            let details = &post.content.details;
            for text in &messages_to_send(&post.content, &to).unwrap() {
                let message =
                    Message { id: &post.id, text, title: None, details, scheduled_at: NOW, now: NOW, part: 0, earlier: &[], saved: &Saved::default() };
                if let Ok(request) = dry_run(&to, &message).unwrap().downcast::<http::Request<bytes::Bytes>>() {
                    prop_assert!(request.body().len() < 100 * text.len() + 10_000, "{}", kind);
                }
            }
        }
    }
}
