//! A post means the same through every front end, and what the API does not know it refuses.

use serde_json::{Value, json};
use testkit::{Client, Receiver};

use super::document::CheckedClient;
use crate::home_with;

#[test]
fn the_command_the_api_a_sheet_and_a_node_make_the_same_post() {
    let home = home_with("discord", &Receiver::ok(), "");
    let fields = json!({
        "channel": "NEWS", "body": "Hello", "title": "T", "at": "2099-03-01 09:00", "tz": "Europe/Berlin",
        "format": "plain", "overflow": "split", "mentions": ["users", "roles"], "expires_after": "30m",
        "extras": { "username": "Ann", "embeds": [{ "title": "E" }] },
    });
    home.write("menu.txt", "tea").json(
        "content publish --channel NEWS --body Hello --title T --at '2099-03-01 09:00' --tz Europe/Berlin \
         --format Plain --overflow split --mentions users,roles --expires-after 30m --attach menu.txt \
         --username Ann --embed '{\"title\": \"E\"}'",
    );

    let mut node = fields.clone();
    node["attach"] = json!(["menu.txt"]);
    let dag = json!({ "nodes": { "post": { "publish": node } } });
    home.write("post.yaml", dag.to_string())
        .json("dag run post.yaml");

    let row = json!({
        "channel": "NEWS", "body": "Hello", "title": "T", "at": "2099-03-01 09:00", "tz": "Europe/Berlin",
        "format": "PLAIN", "overflow": "split", "mentions": "users, roles", "expires_at": "2099-03-01 09:30",
        "extras": fields["extras"].to_string(), "attachments": "menu.txt",
    });
    let imported = home
        .write("row.json", row.to_string())
        .json("content queue import row.json");
    assert_eq!(
        imported["existing"], 1,
        "the row is the very post that the command made"
    );

    let mut request = fields;
    request["attachments"] = json!([{ "name": "menu.txt", "data": "dGVh" }]);
    Client::start(&home).call("POST /v1/posts", request, 201);

    let mut posts = home.posts();
    assert_eq!(posts.len(), 3);
    for post in &mut posts {
        post["id"].take();
        post["created_at"].take();
        post["metadata"].as_object_mut().unwrap().remove("origin");
    }
    assert_eq!(posts[0]["metadata"]["expires_at"], "2099-03-01T08:30:00Z");
    assert_eq!([&posts[1], &posts[2]], [&posts[0], &posts[0]]);
}

#[test]
fn every_route_refuses_a_parameter_or_a_field_that_it_does_not_take() {
    let home = home_with("discord", &Receiver::ok(), "");
    let api = CheckedClient::start(&home);
    for (method, path, operation) in api.operations() {
        if !path.starts_with("/v1/") {
            continue;
        }
        let line = format!("{method} {}", path.replace(['{', '}'], ""));
        let mut refusals = vec![api.call(&format!("{line}?surprise=1"), Value::Null, 422)];
        if operation["operationId"] != "import_posts" {
            refusals.push(api.call(&line, json!({ "surprise": 1 }), 422));
        }
        for refusal in refusals {
            assert!(
                refusal["detail"].as_str().unwrap().contains("`surprise`"),
                "{line}: {refusal}"
            );
        }
    }
}

#[test]
fn a_post_is_read_as_json_and_a_bad_one_is_named_without_a_flag() {
    let home = home_with("discord", &Receiver::ok(), "");
    let api = CheckedClient::start(&home);
    for (fields, code, cause) in [
        (json!({ "embeds": [] }), "bad_value", "unknown key `embeds`"),
        (
            json!({ "status": "draft" }),
            "bad_value",
            "unknown key `status`",
        ),
        (
            json!({ "scheduled_at": 46500.25 }),
            "bad_value",
            "`scheduled_at`: invalid type",
        ),
        (json!({ "scheduled_at": "" }), "bad_time", "is not a time"),
        (
            json!({ "scheduled_at": "01/03/2099 9:00" }),
            "bad_time",
            "day/month or month/day",
        ),
        (
            json!({ "scheduled_at": "2020-01-01 09:00" }),
            "bad_time",
            "set `allow_past` to true",
        ),
        (
            json!({ "mentions": ["user"] }),
            "bad_value",
            "did you mean `users`?",
        ),
        (
            json!({ "expires_after": "1h", "expires_at": "in 2h" }),
            "bad_value",
            "not both",
        ),
        (
            json!({ "attachments": [{ "name": "a", "data": "?" }] }),
            "bad_value",
            "not base64",
        ),
        (
            json!({ "body": "x".repeat(2001) }),
            "too_long",
            "set `overflow` to split",
        ),
        (
            json!({ "channel": "slack" }),
            "bad_content",
            "set `webhook_url`",
        ),
        (
            json!({ "channel": "nwes" }),
            "unknown_channel",
            "did you mean `news`?",
        ),
    ] {
        let mut post = json!({ "channel": "news", "body": "Hello" });
        post.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        let problem = api.call("POST /v1/posts", post, 422);
        let text = problem.to_string();
        assert!(problem["code"] == code && text.contains(cause), "{text}");
        assert!(!text.contains("--") && !text.contains("`ak "), "{text}");
    }
}

#[test]
fn a_dry_run_stores_nothing_and_odd_values_are_ordinary_text() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    let api = CheckedClient::start(&home);
    let schedule =
        json!({ "name": "s", "cron": "@daily", "channel": "news", "body": "x", "catchup": "none" });
    assert_eq!(
        api.call("POST /v1/schedules", schedule, 422)["detail"],
        "unknown key `catchup`; did you mean `catch_up`?"
    );

    let dry = json!({ "channel": "news", "body": "dry", "dry_run": true });
    api.call("POST /v1/posts", dry.clone(), 200);
    api.call("POST /v1/posts/publish", dry.clone(), 422);
    api.call(
        "POST /v1/posts/batch",
        json!([dry, { "channel": "news", "body": "wet" }]),
        422,
    );
    assert!(home.posts().is_empty());

    // What a spreadsheet would take for a broken formula is ordinary text here, and an order's number will do as a key.
    let post = json!({ "channel": "news", "body": "#N/A", "key": 17, "date": "2020-01-01", "time": "09:00", "allow_past": true });
    assert_eq!(
        api.client.call("POST /v1/posts", post, 201)["metadata"]["key"],
        "17"
    );
    assert_eq!(receiver.wait_for(1)[0].text(), "#N/A");
}

#[test]
fn a_batch_with_an_idempotency_key_is_stored_once() {
    let home = home_with("discord", &Receiver::ok(), "");
    let api = Client::start(&home);
    let post = json!({ "channel": "news", "body": "same", "scheduled_at": "in 1h" });
    let batch = json!([post, post]).to_string();
    let send = || {
        api.send("POST /v1/posts/batch", "idempotency-key: b\r\n", &batch)
            .0
    };
    assert_eq!([send(), send()], [201, 200]);
    assert_eq!(home.posts().len(), 2);
}

#[test]
fn with_json_a_failure_ends_in_a_line_that_has_its_code() {
    let home = home_with("discord", &Receiver::ok(), "");
    for (line, status, code, hint) in [
        (
            "content queue show none",
            1,
            "post_not_found",
            json!("`ak content queue list` shows the ids"),
        ),
        (
            "content publish --channel news --body x --at '2020-01-01 09:00'",
            2,
            "bad_time",
            json!("give --allow-past"),
        ),
        (
            "content queue list --channel nwes",
            2,
            "unknown_channel",
            Value::Null,
        ),
        (
            "content queue retry --failed --channel nwes",
            2,
            "unknown_channel",
            Value::Null,
        ),
        (
            "content queue list --no-such-flag",
            2,
            "bad_value",
            Value::Null,
        ),
    ] {
        let ran = home
            .run(&format!("{line} --json"))
            .failed(status, "error: ");
        let last: Value = serde_json::from_str(ran.stderr.lines().last().unwrap()).unwrap();
        assert_eq!(
            [&last["kind"], &last["data"]["code"]],
            ["error", code],
            "{line}"
        );
        assert_eq!(last["data"]["hints"][0], hint, "{line}");
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn embedded_the_manual_lists_every_error_code() {
    use strum::VariantArray;

    let manual = include_str!("../../../docs/commands.md");
    for code in ak::model::error::Code::VARIANTS {
        assert!(manual.contains(&format!("`{}`", code.name())), "{code:?}");
    }
}

#[test]
fn a_context_keeps_the_spelling_of_its_numbers() {
    let home = crate::home();
    let dag =
        "nodes: { show: { value: 'v{{ context.version }} {{ context.id }} {{ context.n + 1 }}' } }";
    let api = Client::start(home.write("dags/d.yaml", dag));
    let job = r#"{"dag": "d", "context": {"version": 1.10, "id": 123456789012345678901234567890, "n": 1}}"#;
    let (_, reply) = api.send("POST /v1/jobs?wait=true", "", job);
    assert!(
        reply.contains("v1.10 123456789012345678901234567890 2"),
        "{reply}"
    );
}

#[test]
fn an_empty_list_of_mentions_pings_nobody() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    let api = Client::start(&home);
    api.call(
        "POST /v1/posts",
        json!({ "channel": "news", "body": "@everyone", "mentions": [] }),
        201,
    );
    let later = api.call(
        "POST /v1/posts",
        json!({ "channel": "news", "body": "@here", "at": "in 2h" }),
        201,
    );
    let edit = format!("PATCH /v1/posts/{}", later["id"].as_str().unwrap());
    api.call(&edit, json!({ "mentions": [], "at": "now" }), 200);
    for hit in receiver.wait_for(2) {
        assert_eq!(hit.json()["allowed_mentions"], json!({ "parse": [] }));
    }
}

#[test]
fn a_field_that_could_have_no_effect_is_refused() {
    let home = home_with("discord", &Receiver::ok(), "");
    home.write("dags/one.yaml", "nodes: { a: { approval: Well? } }");
    let api = CheckedClient::start(&home);
    for (at, expires_at) in [
        ("in 2h", "in 1h"),
        ("2020-01-01T09:00:00Z", "2020-01-01T10:00:00Z"),
    ] {
        let post = json!({ "channel": "news", "body": "Tea", "at": at, "expires_at": expires_at });
        assert_eq!(api.call("POST /v1/posts", post, 422)["code"], "bad_time");
    }

    let post = json!({ "channel": "news", "body": "Tea", "at": "in 2h", "tz": "UTC" });
    let post = api.call("POST /v1/posts", post, 201);
    let id = post["id"].as_str().unwrap();
    for edit in [json!({}), json!({ "timezone": "UTC" })] {
        api.call(&format!("PATCH /v1/posts/{id}"), edit, 422);
    }
    home.run(&format!("content queue edit {id}"))
        .failed(2, "changes nothing");

    let schedule = json!({ "name": "tea", "cron": "@daily", "channel": "news", "body": "Tea", "overlap": "queue" });
    api.call("POST /v1/schedules", schedule, 422);
    home.run("content schedule add tea --cron @daily --channel news --body Tea --overlap queue")
        .failed(2, "--overlap");

    let job = api.call("POST /v1/jobs", json!({ "dag": "one" }), 201);
    let approve = format!("POST /v1/jobs/{}/approve", job["id"].as_str().unwrap());
    assert_eq!(
        api.call(&approve, json!({ "node": "b" }), 422)["code"],
        "unknown_node"
    );

    let document = Client::start(&home).get("/openapi.json");
    let fields = &document["components"]["schemas"]["NewPost"]["properties"];
    assert!(fields["at"].is_object() && fields["tz"].is_object());
}
