//! What the services' replies mean.

use serde_json::json;
use testkit::{Answer, Receiver};

use super::stand_ins::{ALL, stand_in};
use super::{PUBLISH, channel_to};
use crate::{column, home_with};

const PASS: &str = "content queue run-pending";

#[test]
fn an_error_or_a_web_page_in_a_2xx_is_no_success_for_a_chat() {
    let failures = [
        r#"{"ok": false}"#,
        "\u{feff}<!-- sso -->\n<!DOCTYPE HTML><title>Sign in</title>",
        "<html lang=\"en\"></html>",
    ];
    let successes = ["", "<p>thanks</p>", r#"{"text": "<html>"}"#];
    for service in ALL {
        let bodies = [&failures[..], &[service.error], &successes[..]].concat();
        let answers = bodies.iter().map(|body| Answer::new(200, *body));
        let (home, _receiver) = channel_to(service, Receiver::script(answers));
        home.backlog("news", 0..bodies.len());
        home.json(PASS);
        let published: Vec<bool> = home
            .posts()
            .iter()
            .map(|post| post["status"] == "published")
            .collect();
        assert_eq!(
            published,
            [false, false, false, false, true, true, true],
            "{}",
            service.kind
        );
    }
    let receiver = Receiver::script(failures.map(|body| Answer::new(200, body)));
    let home = home_with("webhook", &receiver, "");
    home.backlog("news", 0..failures.len());
    assert_eq!(home.json(PASS)["published"], failures.len());
}

#[test]
fn slacks_final_errors_use_one_attempt() {
    let receiver = Receiver::script([
        Answer::new(400, "invalid_payload"),
        Answer::new(403, "action_prohibited"),
        Answer::new(400, "something_new"),
    ]);
    let (home, _receiver) = channel_to(stand_in("slack"), receiver);
    home.backlog("news", 0..3);
    home.json(PASS);
    assert_eq!(
        column(&home.posts(), "status"),
        json!(["failed", "failed", "pending"])
    );
}

#[test]
fn a_deleted_discord_webhook_is_called_once_until_someone_asks_again() {
    let discord = stand_in("discord");
    let (home, receiver) = channel_to(discord, Receiver::script([(discord.gone)(), Answer::ok()]));
    home.backlog("news", 0..20);
    assert_eq!(home.json(PASS)["failed"], 20);
    let later = home.queue("news", "later");
    assert_eq!(home.json(PASS)["failed"], 1);
    assert_eq!(receiver.hits.count(), 1);
    let error = home.show(&later)["last_error"].to_string();
    assert!(
        error.contains("the destination is gone: HTTP 404"),
        "{error}"
    );

    home.json("content queue retry --failed");
    assert_eq!(home.json(PASS)["published"], 21);
}

#[test]
fn a_new_url_opens_a_channel_whose_webhook_was_deleted() {
    let discord = stand_in("discord");
    let (home, _gone) = channel_to(discord, Receiver::script([(discord.gone)()]));
    home.run(&format!("{PUBLISH} --body one")).failed(1, "gone");
    let receiver = Receiver::ok();
    home.json(&format!(
        "content channel add news {} --replace",
        receiver.url("/")
    ));
    home.queue("news", "two");
    home.json(PASS);
    assert_eq!(receiver.texts(), ["two"]);
}
