//! A key makes one post at each destination, through every front end.

use serde_json::{Value, json};
use testkit::{Answer, Home, Receiver};

use crate::{column, home_with};

fn home(receiver: &Receiver) -> Home {
    let home = home_with("discord", receiver, "");
    home.channel("team", "discord", &receiver.url("/team"), "");
    home
}

#[test]
fn a_rerun_that_adds_a_channel_posts_only_there_and_says_so() {
    let receiver = Receiver::ok();
    let home = home(&receiver);
    let first = home.json("content publish --channel news --body Hi --key k");
    let both = home.json("content publish --channel NEWS --channel team --body Hi --key k");
    assert_eq!(
        column(both["posts"].as_array().unwrap(), "existing"),
        json!([true, null])
    );
    assert_eq!(both["id"], first["id"]);

    let again = home
        .run("content publish --channel team --body Hi --key k")
        .succeeded();
    assert!(again.stdout.contains("Nothing was added") && !again.stdout.contains("Published"));
    assert_eq!(receiver.hits.count(), 2);
}

#[test]
fn a_moved_post_keeps_its_key_at_both_destinations() {
    let home = home(&Receiver::ok());
    let queue = |channel: &str, key: &str| {
        home.json(&format!(
            "content publish --channel {channel} --body Hi --key {key} --at 'in 1h'"
        ))
    };
    let id = queue("news", "k")["id"].take();
    home.json(&format!("content queue edit {id} --channel team"));
    assert_eq!(
        [&queue("news", "k")["id"], &queue("team", "k")["id"]],
        [&id, &id]
    );

    let other = queue("news", "both")["id"].take();
    queue("team", "both");
    home.run(&format!("content queue edit {other} --channel team"))
        .failed(1, "has the same key");

    home.json(&format!("content queue cancel {id}"));
    assert_eq!(queue("news", "k")["existing"], Value::Null);
}

#[test]
fn every_id_that_a_node_returns_is_a_post() {
    let receiver = Receiver::ok();
    let home = home(&receiver);
    let dag = "nodes: { post: { for_each: [news, team, news, news], publish: { channel: '{{ item }}', body: Hi, key: k } } }";
    let run = || home.write("d.yaml", dag).json("dag run d.yaml")["nodes"]["post"]["result"].take();

    let results = run();
    let results = results.as_array().unwrap();
    let channels: Vec<Value> = results
        .iter()
        .map(|result| home.show(result["id"].as_str().unwrap())["channel"].take())
        .collect();
    assert_eq!(channels, ["news", "team", "news", "news"]);
    assert_eq!(
        results
            .iter()
            .filter(|result| result["existing"] == true)
            .count(),
        2
    );

    assert_eq!(
        column(run().as_array().unwrap(), "existing"),
        json!([true, true, true, true])
    );
    assert_eq!(receiver.hits.count(), 2);
}

#[test]
fn a_node_fails_if_its_key_belongs_to_a_failed_post() {
    let home = home(&Receiver::script([Answer::new(400, "no")]));
    home.run("content publish --channel news --body Hi --key k")
        .failed(1, "not delivered");
    let dag = "nodes: { post: { publish: { channel: news, body: Hi, key: k } } }";
    let ran = home.write("d.yaml", dag).run("dag run d.yaml");
    assert_eq!(ran.status, Some(1));
    assert!(
        ran.stderr.contains("which failed earlier"),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_row_with_a_key_follows_its_channels() {
    let home = home(&Receiver::ok());
    let import = |channels: &str| {
        let sheet = format!("channel;text;when;key\n{channels};Hi;2099-01-01 09:00;k\n");
        let report = home
            .write("a.csv", sheet)
            .json("content queue import a.csv");
        json!([report["added"], report["updated"], report["existing"]])
    };
    assert_eq!(import("news"), json!([1, 0, 0]));
    assert_eq!(import("team"), json!([0, 1, 0]));
    assert_eq!(import("news, team"), json!([1, 0, 1]));
    assert_eq!(column(&home.posts(), "channel"), json!(["team", "news"]));
}

#[test]
fn a_rerun_names_the_earlier_post_that_has_not_gone_out() {
    let receiver =
        testkit::Receiver::script([testkit::Answer::new(400, ""), testkit::Answer::ok()]);
    let home = crate::home_with("webhook", &receiver, "");
    home.write(
        "dag.yaml",
        "nodes: { post: { publish: { channel: news, key: k, body: Tea } } }",
    );
    for _ in 0..2 {
        let ran = home.run("dag run dag.yaml");
        let id = home.posts()[0]["id"].as_str().unwrap().to_owned();
        assert_eq!(ran.status, Some(1));
        assert!(
            ran.stderr.contains(&format!("post {id} stays queued")),
            "{}",
            ran.stderr
        );
    }

    home.json("content queue run-pending");
    home.json("dag run dag.yaml");
    assert_eq!(receiver.hits.count(), 2);
}
