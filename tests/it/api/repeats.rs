//! A request with an `Idempotency-Key` takes effect once.

use serde_json::{Value, json};
use testkit::{Client, Receiver};

use crate::home_with;

#[track_caller]
fn post_with_key(api: &Client, path: &str, body: &str, wanted: u16) -> Value {
    let (status, reply) = api.send(&format!("POST {path}"), "Idempotency-Key: once\r\n", body);
    assert_eq!(status, wanted, "{body}: {reply}");
    serde_json::from_str(&reply).unwrap()
}

#[test]
fn another_batch_under_a_used_key_adds_nothing() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    home.channel("team", "discord", &receiver.url("/team"), "");
    let api = Client::start(&home);
    let row =
        |channel: &str, body: &str| json!({ "channel": channel, "body": body, "at": "in 2h" });
    let send =
        |rows: Value, wanted| post_with_key(&api, "/v1/posts/batch", &rows.to_string(), wanted);
    let [tea, cake] = [row("news", "Tea"), row("news", "Cake")];

    let first = send(json!([tea, cake]), 201);
    let repeat = send(json!([tea, cake]), 200);
    assert_eq!(repeat["entries"][1]["id"], first["entries"][1]["id"]);
    for other in [
        json!([tea]),
        json!([tea, cake, row("news", "Pie")]),
        json!([tea, row("news", "Pie")]),
        json!([row("team", "Tea")]),
    ] {
        assert_eq!(send(other, 409)["code"], "conflict");
    }
    assert_eq!(home.posts().len(), 2);
}

#[test]
fn a_job_starts_once_and_a_schedule_fires_once() {
    let home = home_with("discord", &Receiver::ok(), "");
    home.write("dags/one.yaml", "nodes: { a: { value: 1 } }");
    let api = Client::start(&home);
    let first = post_with_key(&api, "/v1/jobs", r#"{"dag": "one"}"#, 201);
    let repeat = post_with_key(&api, "/v1/jobs", r#"{"dag": "one"}"#, 200);
    assert_eq!(repeat["id"], first["id"]);

    home.json("content schedule add tea --cron @yearly --channel news --body Tea");
    let first = post_with_key(&api, "/v1/schedules/tea/trigger", "", 200);
    assert_eq!(
        post_with_key(&api, "/v1/schedules/tea/trigger", "", 200),
        first
    );
    assert_eq!(home.posts().len(), 1);
}
