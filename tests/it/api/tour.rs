//! Every route of the API at work, with each request and reply held against the OpenAPI document.

use serde_json::{Value, json};
use testkit::{Answer, Receiver, eventually};

use super::document::CheckedClient;
use crate::{column, home_with};

const LATER: &str = "2099-01-01T00:00:00Z";
const NO_BODY: Value = Value::Null;
const DAG: &str = "
nodes:
  say: { command: [echo, hello] }
  ask: { needs: say, for_each: [a, b], approval: '{{ item }}' }
on_complete: { value: 1 }
";

fn id_of(reply: &Value) -> &str {
    reply["id"].as_str().unwrap()
}

fn list(reply: &Value, field: &str, of_each: &str) -> Value {
    column(reply[field].as_array().unwrap(), of_each)
}

#[test]
fn every_operation_does_its_work_and_answers_as_the_document_says() {
    let receiver = Receiver::new(|hit| {
        if hit.method == "POST" && hit.text().contains("refuse") {
            Answer::new(400, "no")
        } else {
            Answer::json(200, json!({ "id": "77" }))
        }
    });
    let home = home_with("discord", &receiver, "");
    home.write("dags/ask.yaml", DAG)
        .write("dags/flawed.yaml", "nodes: { a: { needs: b, value: 1 } }");
    let api = CheckedClient::start(&home);

    queue_and_change_posts(&api);
    assert_eq!(receiver.hits.count(), 0);
    send_and_retract_posts(&api, &receiver);
    import_and_export(&api);
    keep_schedules(&api);
    check_dags(&api);
    run_jobs(&api);
    look_at_health(&api);
    assert_eq!(api.untried(), [""; 0]);
}

fn queue_and_change_posts(api: &CheckedClient) {
    let post = json!({ "channel": "news", "body": "one", "scheduled_at": LATER, "key": "k", "title": "T" });
    let preview = api.call("POST /v1/posts?dry_run=true", post.clone(), 200);
    assert_eq!(
        [&preview["dry_run"], &preview["title"]],
        [&json!(true), &json!("T")]
    );
    let first = api.call("POST /v1/posts", post.clone(), 201);
    let again = api.call("POST /v1/posts", post.clone(), 200);
    assert_eq!(
        [&again["id"], &again["existing"]],
        [&first["id"], &json!(true)]
    );

    let other = json!({ "channel": ["news"], "body": "two", "scheduled_at": "in 2h" });
    let batch = api.call(
        "POST /v1/posts/batch",
        json!({ "entries": [post, other] }),
        201,
    );
    assert_eq!(list(&batch, "entries", "existing"), json!([true, null]));
    assert_eq!(
        list(&api.get("/v1/posts?channel=NEWS"), "entries", "body"),
        json!(["two", "one"])
    );

    let path = format!("/v1/posts/{}", id_of(&first));
    api.call(
        &format!("PATCH {path}"),
        json!({ "title": "", "mentions": ["users"] }),
        200,
    );
    let shown = api.get(&path);
    assert_eq!(
        [&shown["waits_for"], &shown["metadata"]["mentions"]],
        ["its_time", "users"]
    );
    api.call(&format!("DELETE {path}"), NO_BODY, 204);
    api.call(
        &format!("POST /v1/posts/{}/remove", id_of(&batch["entries"][1])),
        NO_BODY,
        204,
    );
    assert_eq!(
        api.call(&format!("GET {path}"), NO_BODY, 404)["code"],
        "post_not_found"
    );
}

fn send_and_retract_posts(api: &CheckedClient, receiver: &Receiver) {
    let sent = api.call(
        "POST /v1/posts/publish",
        json!({ "channel": "news", "body": "now" }),
        200,
    );
    assert_eq!([&sent["status"], &sent["remote_id"]], ["published", "77"]);
    let retracted = api.call(
        &format!("POST /v1/posts/{}/retract", id_of(&sent)),
        NO_BODY,
        200,
    );
    assert_eq!(retracted["messages"], 1);
    assert_eq!(receiver.hits.all()[1].method, "DELETE");
    assert_eq!(
        api.call("POST /v1/channels/news/test", NO_BODY, 200)["status"],
        "published"
    );

    let refusal = api.call(
        "POST /v1/posts/publish",
        json!({ "channel": "news", "body": "refuse" }),
        502,
    );
    assert_eq!(refusal["code"], "not_delivered");
    let failed = || api.get("/v1/posts?status=failed")["entries"].take();
    let path = format!("/v1/posts/{}", id_of(&failed()[0]));
    api.call(
        &format!("PATCH {path}"),
        json!({ "scheduled_at": LATER }),
        200,
    );
    let retried = api.call(
        "POST /v1/posts/retry-failed",
        json!({ "channel": "news" }),
        200,
    );
    assert_eq!([&retried["retried"], &failed()], [&json!(1), &json!([])]);
    assert_eq!(
        api.call(&format!("POST {path}/retry"), NO_BODY, 200)["status"],
        "pending"
    );
    api.call(&format!("DELETE {path}"), NO_BODY, 204);

    assert_eq!(
        api.get("/v1/channels")["channels"][0]["counts"]["published"],
        2
    );
    assert_eq!(
        api.call("POST /v1/posts/prune", json!({ "older_than": "0s" }), 200)["pruned"],
        2
    );
}

fn import_and_export(api: &CheckedClient) {
    let sheet = json!("When;Wortlaut;Owner\n2099-03-01 09:00;Hello;Ann\n");
    let line = "POST /v1/posts/import?channel=news&timezone=Europe/Berlin";
    assert_eq!(
        api.call(line, sheet.clone(), 422)["hints"][0],
        "set `map` to body=HEADER"
    );
    let line = format!("{line}&map=body=Wortlaut");
    let preview = api.call(&format!("{line}&dry_run=true"), sheet.clone(), 200);
    assert_eq!(
        preview["preview"][0]["scheduled_at"],
        "2099-03-01T08:00:00Z"
    );
    let report = api.call(&line, sheet, 200);
    assert_eq!(
        [&report["added"], &report["passed_over"]],
        [&json!(1), &json!(["Owner"])]
    );

    let export = api.get("/v1/posts/export?status=pending");
    assert!(
        export
            .as_str()
            .unwrap()
            .contains(r#""2099-03-01T08:00:00Z","","Hello""#),
        "{export}"
    );
    let with_a_file = json!("when,text,file\n2099-03-01 09:00,Hello,ak.toml\n");
    let refusal = api.call("POST /v1/posts/import?channel=news", with_a_file, 422);
    assert!(
        refusal["detail"]
            .as_str()
            .unwrap()
            .contains("may attach a file by its path")
    );
}

fn keep_schedules(api: &CheckedClient) {
    let standup = json!({ "name": "standup", "cron": "@yearly", "channel": "news", "body": "Up!", "expires_after": "1h" });
    api.call("POST /v1/schedules?dry_run=true", standup.clone(), 200);
    assert_eq!(api.get("/v1/schedules")["schedules"], json!([]));
    api.call("POST /v1/schedules", standup, 201);
    let nightly =
        json!({ "name": "nightly", "cron": "@yearly", "dag": "ask", "context": { "a": 1 } });
    api.call("POST /v1/schedules", nightly, 201);
    assert_eq!(api.get("/v1/schedules?limit=1")["next_after"], "nightly");

    assert_eq!(
        api.call("POST /v1/schedules/standup/pause", NO_BODY, 200)["paused"],
        true
    );
    assert_eq!(
        api.call("POST /v1/schedules/standup/resume", NO_BODY, 200)["paused"],
        false
    );
    let firing = api.call("POST /v1/schedules/standup/trigger", NO_BODY, 200);
    assert_eq!(api.get("/v1/schedules/standup")["firings"], json!([firing]));
    api.call("DELETE /v1/schedules/standup", NO_BODY, 204);
    let next = api.get("/v1/cron?cron=0+9+*+*+*&timezone=UTC&from=2099-01-01T00:00Z&limit=2");
    assert_eq!(
        next["times"],
        json!(["2099-01-01T09:00:00Z", "2099-01-02T09:00:00Z"])
    );
}

fn check_dags(api: &CheckedClient) {
    assert_eq!(
        list(&api.get("/v1/dags"), "dags", "valid"),
        json!([true, false])
    );
    assert!(
        api.get("/v1/dags/flawed")["problem"]
            .as_str()
            .unwrap()
            .contains("`b`")
    );
    assert_eq!(
        api.call("GET /v1/dags/none", NO_BODY, 404)["code"],
        "dag_not_found"
    );
    assert!(
        api.get("/v1/dags/ask/plot?format=svg")["drawing"]
            .as_str()
            .unwrap()
            .starts_with("<svg")
    );
    assert_eq!(api.get("/v1/dag-schema")["title"], "ak DAG");
}

/// Starts a job, and returns its path once it waits for approval.
fn waiting_job(api: &CheckedClient, tag: &str) -> String {
    let job = api.call(
        "POST /v1/jobs",
        json!({ "dag": "ask", "context": { "tag": tag } }),
        201,
    );
    let path = format!("/v1/jobs/{}", id_of(&job));
    eventually(|| (api.get(&path)["status"] == "waiting").then_some(()));
    path
}

fn run_jobs(api: &CheckedClient) {
    let job = waiting_job(api, "first");
    assert_eq!(api.get("/v1/status")["jobs_waiting"], 1);
    assert!(
        api.get(&format!("{job}/plot"))["drawing"]
            .as_str()
            .unwrap()
            .contains("waiting")
    );
    assert_eq!(
        api.call(&format!("POST {job}/stop"), NO_BODY, 200)["status"],
        "stopped"
    );
    api.call(&format!("POST {job}/retry"), json!({ "dag": "ask" }), 200);
    eventually(|| (api.get(&job)["status"] == "waiting").then_some(()));
    api.call(
        &format!("POST {job}/approve"),
        json!({ "node": "ask[0]", "message": "yes" }),
        200,
    );
    api.call(
        &format!("POST {job}/reject"),
        json!({ "node": "ask[1]", "reason": "no" }),
        200,
    );
    assert_eq!(
        api.get(&format!("{job}?wait=true"))["nodes"]["ask"]["result"],
        json!(["yes"])
    );
    let log = api.get(&format!("{job}/logs?node=say&wait=true"));
    assert_eq!(
        list(&log, "lines", "event"),
        json!(["started", "stdout", "done"])
    );
    assert_eq!(log["complete"], true);

    let job = waiting_job(api, "second");
    assert_eq!(
        api.call(&format!("POST {job}/cancel"), NO_BODY, 200)["status"],
        "cancelled"
    );
    let job = waiting_job(api, "third");
    api.call(&format!("POST {job}/stop"), NO_BODY, 200);
    assert_eq!(
        api.call(&format!("DELETE {job}"), NO_BODY, 200)["in_registry"],
        false
    );
    let history = api.get("/v1/jobs?history=true&context=tag=second");
    assert_eq!(list(&history, "jobs", "status"), json!(["cancelled"]));
}

fn look_at_health(api: &CheckedClient) {
    assert_eq!(
        [
            &api.get("/healthz")["status"],
            &api.get("/readyz")["status"]
        ],
        ["ok", "ok"]
    );
    assert_eq!(api.get("/v1/health")["healthy"], true);
    assert!(
        api.get("/metrics")
            .as_str()
            .unwrap()
            .contains("ak_daemons 1")
    );
}
