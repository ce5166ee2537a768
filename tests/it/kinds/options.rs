//! Options that only one or two kinds have.

use serde_json::json;
use standardwebhooks::Webhook;
use testkit::{Answer, Client, Receiver};

use super::stand_ins::stand_in;
use super::{PUBLISH, strict};
use crate::home_with;

#[test]
fn a_caller_sends_its_own_event_under_two_secrets() {
    const SECRETS: [&str; 2] = ["whsec_bmV3IHNlY3JldA==", "whsec_b2xkIHNlY3JldA=="];
    let receiver = Receiver::ok();
    let keys = format!(
        "secret = '{}'\nprevious_secret = '{}'",
        SECRETS[0], SECRETS[1]
    );
    let home = home_with("webhook", &receiver, &keys);
    let site = Client::start(&home);
    let event = |event_type| json!({ "channel": "news", "payload": { "order": 17 }, "extras": { "event_type": event_type } });
    site.call("POST /v1/posts", event("order shipped"), 422);
    site.call("POST /v1/posts", event("order.shipped"), 201);

    let hit = receiver.wait_for(1).remove(0);
    assert_eq!(
        json!([hit.json()["type"], hit.json()["data"]]),
        json!(["order.shipped", { "order": 17 }])
    );
    for secret in SECRETS {
        Webhook::new(secret)
            .unwrap()
            .verify(&hit.body, &hit.headers)
            .unwrap();
    }
}

#[test]
fn mastodons_content_warning_is_on_every_part_and_counts_towards_its_length() {
    let (home, receiver) = strict(stand_in("mastodon"));
    let warning = "w".repeat(100);
    let publish = format!(
        "{PUBLISH} --content-warning {warning} --body '{}'",
        "word ".repeat(90)
    );
    home.run(&publish).failed(3, "400");
    home.run(&format!("{publish} --overflow split --language German"))
        .failed(3, "ISO 639");
    home.json(&format!("{publish} --overflow split --language de"));
    assert_eq!(receiver.hits.count(), 2);
    for hit in receiver.hits.all() {
        let status = hit.json();
        assert_eq!(
            [&status["spoiler_text"], &status["language"]],
            [warning.as_str(), "de"]
        );
        assert!(status["status"].as_str().unwrap().len() <= 400);
    }
}

#[test]
fn a_slack_bot_deletes_in_the_channel_that_the_reply_named() {
    let posted = Answer::json(
        200,
        json!({ "ok": true, "channel": "C1", "ts": "1.000100" }),
    );
    let missing = Answer::json(200, json!({ "ok": false, "error": "message_not_found" }));
    let receiver = Receiver::script([posted, missing]);
    let home = home_with("slack", &receiver, "token = 'xoxb-1'\nchat_id = 'general'");
    let post = home.json(&format!("{PUBLISH} --body oops"));
    home.json(&format!("content queue retract {}", post["id"]));
    assert_eq!(
        receiver.hits.all()[1].json(),
        json!({ "channel": "C1", "ts": "1.000100" })
    );
}
