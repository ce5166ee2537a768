//! The DAGs in `config/`.

use serde_json::json;
use testkit::{Answer, Home, Receiver};

use super::feeds::rss;
use super::llm::openai;
use super::{each, id};

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config");

/// A home with the channels and the model that the examples name.
fn furnished() -> (Home, [Receiver; 3]) {
    let (home, [posts, ops], model) = (
        crate::home(),
        [Receiver::ok(), Receiver::ok()],
        Receiver::script([openai("A summary.", "stop")]),
    );
    home.write(
        "ak.toml",
        format!(
            "[models.local]\napi = 'openai'\nurl = '{}'\nmodel = 'tiny'",
            model.url("/v1")
        ),
    );
    home.channel("announcements", "discord", &posts.url("/"), "")
        .channel("ops", "discord", &ops.url("/"), "");
    (home, [posts, ops, model])
}

#[test]
fn fan_out() {
    let (home, [posts, ..]) = furnished();
    home.json(&format!("dag run {CONFIG}/fan-out.yaml"));
    assert_eq!(posts.texts(), ["4 words: ONE, TWO, THREE, FOUR"]);
}

#[test]
fn release_notes() {
    let (home, [posts, _, model]) = furnished();
    let commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m";
    let script = format!("git init -q && {commit} old && git tag v1 && {commit} 'Add dark mode'");
    if !std::process::Command::new("sh")
        .args(["-c", &script])
        .current_dir(home.path(""))
        .status()
        .unwrap()
        .success()
    {
        return testkit::skip("the release notes example", "git");
    }
    home.json(&format!(
        "dag run {CONFIG}/release-notes.yaml --context '{}'",
        json!({ "repo": home.path(""), "since": "v1" })
    ));
    assert!(
        model.hits.all()[0].json()["messages"][1]["content"]
            .as_str()
            .unwrap()
            .ends_with(":\nAdd dark mode\n")
    );
    assert_eq!(posts.texts(), ["**What is new since v1**\nA summary."]);
}

#[test]
fn feed_digest() {
    let (home, [posts, ops, model]) = furnished();
    let rss = "<rss version='2.0'><channel><item><guid>1</guid><title>Tea &amp; cake</title><link>https://example.com/1</link>\
        <description>&lt;p&gt;Warm&lt;/p&gt;</description></item></channel></rss>";
    let feed = Receiver::script([Answer::new(200, rss)]);
    let _daemon = home.daemon("");
    let submit = || {
        home.json(&format!(
            "dag submit {CONFIG}/feed-digest.yaml --context '{}'",
            json!({ "feed": feed.url("/") })
        ))
    };
    let first = submit();
    ops.wait_for(1);
    let second = home.json(&format!("dag wait {}", id(&submit())));
    assert_eq!(
        each(&second, "status")["post"],
        "skipped",
        "the entry belongs to the run that still waits"
    );
    home.json(&format!("dag approve {} review", id(&first)));
    posts.wait_for_text("**Today's reading**\nA summary.");
    assert!(
        model.hits.all()[0]
            .json()
            .to_string()
            .contains("- Tea & cake (https://example.com/1): Warm")
    );
}

#[test]
fn feed_posts() {
    let (home, [posts, _, _model]) = furnished();
    let entry = |title: &str, day: u32| {
        format!("<item><title>{title}</title><link>https://example.com/{day}</link></item>")
    };
    let later = [
        entry("[Tuesday](x)", 2),
        entry("Monday", 1),
        entry("Sunday", 0),
    ];
    let feed = Receiver::script([
        Answer::new(200, rss(&later[2])),
        Answer::new(200, rss(&later.concat())),
    ]);
    let context = json!({ "feed": feed.url("/") });
    for _ in 0..2 {
        home.json(&format!(
            "dag run {CONFIG}/feed-posts.yaml --context '{context}'"
        ));
    }
    assert_eq!(
        posts.texts(),
        [
            "**Monday**\nA summary.\nhttps://example.com/1",
            "**\\[Tuesday\\]\\(x)**\nA summary.\nhttps://example.com/2"
        ]
    );
}

#[test]
fn they_match_the_printed_schema_and_can_be_drawn() {
    let home = crate::home();
    let schema = jsonschema::validator_for(&home.json("dag schema")).unwrap();
    assert!(schema.is_valid(&json!({ "nodes": { "a": { "command": ["ls"], "retry": 2, "needs": "b" }, "b": { "http": "http://127.0.0.1/" } } })));
    assert!(!schema.is_valid(&json!({ "nodes": { "a": { "command": ["ls"], "value": 1 } } })));
    assert!(!schema.is_valid(&json!({ "nodes": { "a": { "http": { "uri": "x" } } } })));
    assert!(
        home.run(&format!("dag plot {CONFIG}/fan-out.yaml"))
            .stdout
            .contains("n0 --> n2\n  n1 --> n2")
    );
    assert_eq!(
        home.run(&format!("dag plot {CONFIG}/feed-digest.yaml --format svg"))
            .stdout
            .matches("<rect")
            .count(),
        5
    );
}
