//! Retractions: stored, paced like posts, and never reported as done when they were not.

use serde_json::{Value, json};
use testkit::{Answer, Home, Receiver, Signal};

use super::stand_ins::{ALL, TOKEN, stand_in};
use super::{PUBLISH, channel_to, strict};
use crate::{home_with, outcomes, tamper};

const PASS: &str = "content queue run-pending";

fn publish(home: &Home, flags: &str) -> String {
    let published = home.json(&format!("{PUBLISH} {flags}"));
    published["id"].as_str().unwrap().to_owned()
}

fn retract(id: &str) -> String {
    format!("content queue retract {id}")
}

fn message(id: &str) -> Answer {
    Answer::json(200, json!({ "id": id }))
}

fn unknown_message() -> Answer {
    Answer::json(404, json!({ "code": 10008 }))
}

fn deletions(receiver: &Receiver) -> Vec<String> {
    let hits = receiver.hits.all();
    let deletions = hits.iter().filter(|hit| hit.method == "DELETE");
    deletions.map(|hit| hit.uri.to_string()).collect()
}

#[test]
fn a_message_is_retracted_once_where_the_service_allows_it() {
    for service in ALL {
        let (home, receiver) = strict(service);
        let retract = retract(&publish(&home, "--body oops"));
        let Some((method, path)) = service.deletes else {
            home.run(&retract).failed(1, "by hand");
            continue;
        };
        for _ in 0..2 {
            assert_eq!(home.json(&retract)["messages"], 1);
        }
        let hits = receiver.hits.all();
        assert!(
            hits.len() == 2 && hits[1].method == method && hits[1].uri.path().ends_with(path),
            "{hits:?}"
        );
    }
}

#[test]
fn nothing_is_retracted_from_a_channel_that_now_leads_elsewhere() {
    let telegram = stand_in("telegram");
    let (home, receiver) = strict(telegram);
    let id = publish(&home, "--body oops");
    let url = receiver.url(telegram.path);
    home.json(&format!(
        "content channel add news {url} --kind telegram --token {TOKEN} --chat-id 99 --replace"
    ));
    home.run(&retract(&id)).failed(1, "somewhere else");
    assert_eq!(receiver.hits.count(), 1);
}

#[test]
fn a_retraction_goes_on_after_a_crash_and_frees_the_key_only_at_its_end() {
    let receiver = Receiver::script([
        message("1"),
        message("2"),
        Answer::new(204, ""),
        Answer::hang(),
        unknown_message(),
        message("3"),
    ]);
    let home = home_with("discord", &receiver, "unknown_outcome = 'hold'");
    home.write("body", "word ".repeat(500));
    let id = publish(&home, "--body-file body --overflow split --key k");
    let command = home.spawn(&retract(&id));
    receiver.wait_for(4);
    command.end_with(Signal::KILL);
    assert_eq!(publish(&home, "--body again --key k"), id);

    assert_eq!(home.json(PASS)["published"], 0);
    assert_eq!(
        deletions(&receiver),
        ["/hook/messages/2", "/hook/messages/1", "/hook/messages/1"]
    );
    let post = home.show(&id);
    assert_eq!(post["status"], "published");
    assert_eq!(
        outcomes(&post),
        json!(["delivered", "delivered", "retracted", "retracted"])
    );
    assert_ne!(publish(&home, "--body again --key k"), id);
}

#[test]
fn a_retraction_shares_the_pause_of_its_lane() {
    let limited = |seconds: f64| Answer::json(429, json!({ "retry_after": seconds }));
    let receiver = Receiver::script([
        message("1"),
        message("2"),
        limited(0.1),
        Answer::ok(),
        limited(600.0),
        Answer::ok(),
    ]);
    let home = home_with("discord", &receiver, "");
    let first = publish(&home, "--body one");
    let second = publish(&home, "--body two");
    assert_eq!(home.json(&retract(&first))["messages"], 1);

    for _ in 0..2 {
        home.run(&retract(&second)).failed(1, "stays queued");
    }
    let waiting = home.queue("news", "three");
    assert_eq!(home.show(&waiting)["waits_for"], "rate_limit");
    assert_eq!(receiver.hits.count(), 5);

    tamper(&home, "UPDATE lanes SET paused_until = 0");
    home.json(PASS);
    let hits = receiver.hits.all();
    assert_eq!(hits[5].uri, "/hook/messages/2");
    assert_eq!(hits[6].text(), "three");
}

#[test]
fn a_retraction_waits_for_the_request_of_the_daemon_that_owns_its_lane() {
    let gate = testkit::Gate::default();
    let receiver = Receiver::script([message("1"), message("2").behind(&gate), Answer::ok()]);
    let home = home_with("discord", &receiver, "");
    let id = publish(&home, "--body one");
    home.backlog("news", ["two", "three"]);
    let daemon = home.daemon("");
    receiver.wait_for(2);
    let command = home.spawn(&retract(&id));
    testkit::eventually(|| {
        let backup = home.json("db backup copy --yes");
        (backup["counts"]["retractions"] == 1).then_some(())
    });
    assert_eq!(receiver.hits.count(), 2);
    gate.open();
    command.wait().succeeded();
    let hits = receiver.wait_for(4);
    assert_eq!(hits[2].uri, "/hook/messages/1");
    daemon.stop();
}

#[test]
fn a_failing_retraction_is_tried_in_later_passes_and_then_raises_an_alert() {
    let receiver = Receiver::script([message("1"), Answer::new(500, "oops")]);
    let ops = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    home.channel("ops", "webhook", &ops.url("/"), "")
        .configure("alert_channel = 'ops'");
    let id = publish(&home, "--body one");
    home.run(&retract(&id))
        .failed(1, "HTTP 500: oops; the retraction stays queued");
    for _ in 0..3 {
        home.json(PASS);
    }
    assert_eq!(deletions(&receiver).len(), 3);
    assert_eq!(
        ops.texts(),
        [format!(
            "Post {id} to news was not retracted: HTTP 500: oops"
        )]
    );
    assert_eq!(home.show(&id)["status"], "published");
}

#[test]
fn a_message_is_deleted_in_the_thread_that_it_was_posted_in() {
    let receiver = Receiver::script([
        message("1"),
        message("2"),
        Answer::new(204, ""),
        unknown_message(),
    ]);
    let home = home_with("discord", &receiver, "thread_id = 5");
    let first = publish(&home, "--body one");
    let second = publish(&home, "--body two");
    let url = receiver.url("/hook");
    home.json(&format!(
        "content channel add news {url} --thread-id 6 --replace"
    ));
    home.json(&retract(&first));
    assert_eq!(deletions(&receiver), ["/hook/messages/1?thread_id=5"]);

    // An earlier version stored no thread, so a message that is not found may still be there.
    tamper(&home, "UPDATE attempts SET remote = NULL");
    home.run(&retract(&second))
        .failed(1, "its channel may have changed");
    assert_eq!(
        outcomes(&home.show(&second)),
        json!(["delivered", "failed"])
    );
}

#[test]
fn a_telegram_group_that_has_migrated_is_remembered_by_later_processes() {
    let telegram = stand_in("telegram");
    let moved = json!({ "ok": false, "parameters": { "migrate_to_chat_id": -200 } });
    let receiver = Receiver::script([Answer::json(400, moved), (telegram.accept)(1)]);
    let (home, receiver) = channel_to(telegram, receiver);
    let id = publish(&home, "--body one");
    assert_eq!(outcomes(&home.show(&id)), json!(["delivered"]));
    publish(&home, "--body two");
    home.json(&retract(&id));
    let hits = receiver.hits.all();
    let chats: Vec<Value> = hits
        .iter()
        .map(|hit| hit.json()["chat_id"].take())
        .collect();
    assert_eq!(chats, [-100, -200, -200, -200]);
}
