//! The HTTP API, on loopback.

mod document;
mod fields;
mod repeats;
mod tour;

use std::net::TcpStream;

use serde_json::{Value, json};
use testkit::{Client, Receiver};

use crate::{column, home, home_with};

#[test]
fn every_route_but_the_probes_needs_the_token_and_only_loopback_is_open_by_default() {
    let home = home();
    home.run("content schedule daemon --listen 0.0.0.0:0")
        .failed(2, "--allow-remote");
    let api = Client::start(&home);
    for (path, methods) in api.get("/openapi.json")["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            for header in [
                "",
                "authorization: Bearer \r\n",
                "authorization: Bearer wrong\r\n",
            ] {
                assert_eq!(
                    api.raw(&line, header, "").0,
                    if path.ends_with('z') { 200 } else { 401 },
                    "{line}"
                );
            }
        }
    }
    assert!(api.token.len() >= 40 && !api.daemon.stop().stderr.contains(&api.token));
}

#[test]
fn posts_are_queued_once_listed_in_pages_edited_and_counted() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    let api = Client::start(&home);
    let statuses = [(); 2].map(|()| {
        api.send(
            "POST /v1/posts",
            "idempotency-key: k\r\n",
            r#"{"channel": "news", "body": "now"}"#,
        )
        .0
    });
    assert_eq!(statuses, [201, 200]);
    api.daemon.wait_for("published");

    let row = |body: &str| json!({ "channel": "news", "body": body, "scheduled_at": "2099-01-01T00:00:00Z" });
    assert!(
        api.call("POST /v1/posts/batch", json!([row("lost"), row(" ")]), 422)["detail"]
            .as_str()
            .unwrap()
            .starts_with("row 2")
    );
    let id = api.call("POST /v1/posts/batch", json!([row("a"), row("b")]), 201)["entries"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let first = api.get("/v1/posts?limit=2");
    let second = api.get(&format!(
        "/v1/posts?limit=2&cursor={}",
        first["next_cursor"].as_str().unwrap()
    ));
    assert_eq!(
        [&first, &second].map(|page| column(page["entries"].as_array().unwrap(), "body")),
        [json!(["now", "a"]), json!(["b"])]
    );
    assert_eq!(second["next_cursor"], Value::Null);

    api.call(
        &format!("PATCH /v1/posts/{id}"),
        json!({ "body": "edited", "scheduled_at": "now" }),
        200,
    );
    testkit::eventually(|| {
        (api.get(&format!("/v1/posts/{id}"))["status"] == "published").then_some(())
    });
    api.call(
        &format!("PATCH /v1/posts/{id}"),
        json!({ "body": "late" }),
        409,
    );
    api.call(&format!("DELETE /v1/posts/{id}"), Value::Null, 409);
    api.call(&format!("POST /v1/posts/{id}/remove"), Value::Null, 204);
    api.call(&format!("GET /v1/posts/{id}"), Value::Null, 404);
    assert_eq!(receiver.texts(), ["now", "edited"]);
    let metrics = api.send("GET /metrics", "", "").1;
    for line in [
        "ak_posts{status=\"pending\"} 1",
        "ak_attempts_total{channel=\"news\",outcome=\"delivered\"} 2",
        "ak_lateness_seconds_count 2",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
}

#[test]
fn jobs_and_schedules_name_only_dags_in_the_homes_folder() {
    let home = home();
    let api = Client::start(
        home.write(
            "dags/ask.yaml",
            "nodes: { ask: { when: context.ask, approval: draft } }",
        )
        .write("outside.yaml", "nodes: { a: { value: 1 } }"),
    );
    api.call("POST /v1/jobs", json!({ "dag": "../outside" }), 422);
    api.call("POST /v1/jobs", json!({ "dag": "outside" }), 404);
    assert_eq!(
        api.call(
            "POST /v1/jobs?wait=true",
            json!({ "dag": "ask", "context": { "ask": false } }),
            200
        )["status"],
        "done"
    );

    api.call(
        "POST /v1/schedules",
        json!({ "name": "s", "cron": "@yearly", "dag": "ask", "context": { "ask": true } }),
        201,
    );
    let id = api.call("POST /v1/schedules/s/trigger", Value::Null, 200)["id"]
        .as_str()
        .unwrap()
        .to_owned();
    api.daemon.wait_for("job waiting");
    api.call(
        &format!("POST /v1/jobs/{id}/approve"),
        json!({ "node": "ask", "message": "final" }),
        200,
    );
    assert_eq!(
        api.get(&format!("/v1/jobs/{id}?wait=true"))["nodes"]["ask"]["result"],
        "final"
    );
    api.call(&format!("POST /v1/jobs/{id}/cancel"), Value::Null, 409);
    assert_eq!(
        api.call("POST /v1/schedules/s/pause", Value::Null, 200)["paused"],
        true
    );
}

#[test]
fn a_callers_url_reaches_only_public_or_allowed_addresses() {
    for allowed in [false, true] {
        let (home, receiver) = (home(), Receiver::ok());
        let (literal, named) = (
            receiver.url("/"),
            receiver.url("/").replace("127.0.0.1", "localhost"),
        );
        home.configure(if allowed {
            "allow_addresses = ['127.0.0.0/8']"
        } else {
            ""
        });
        home.write("dags/d.yaml", format!("nodes: {{ own: {{ http: '{literal}{{{{ context.url }}}}' }}, theirs: {{ http: '{{{{ context.url }}}}' }} }}"));
        let api = Client::start(&home);
        let post = |url: &str| json!({ "channel": "webhook", "webhook_url": url, "body": "hi" });
        api.call(
            "POST /v1/posts",
            post(&literal),
            if allowed { 201 } else { 422 },
        );
        let id = api.call("POST /v1/posts", post(&named), 201)["id"]
            .as_str()
            .unwrap()
            .to_owned();
        assert_eq!(api.daemon.wait_for(&id).contains("not public"), !allowed);
        for url in [&literal, &named] {
            let nodes = api.call(
                "POST /v1/jobs?wait=true",
                json!({ "dag": "d", "context": { "url": url } }),
                200,
            )["nodes"]
                .take();
            assert_eq!(
                [&nodes["own"]["status"], &nodes["theirs"]["status"]],
                ["done", if allowed { "done" } else { "failed" }]
            );
        }
        assert!(allowed || receiver.hits.count() == 2);
    }
}

#[test]
fn the_address_policy_knows_private_addresses_in_every_spelling() {
    let private = "127.0.0.1 10.1.2.3 172.31.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 255.255.255.255 ::1 :: fe80::1 fd00::1 \
        ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
    for (addresses, wanted) in [
        (private, false),
        (
            "93.184.215.14 172.32.0.1 2606:4700::1 ::ffff:93.184.215.14",
            true,
        ),
    ] {
        for address in addresses.split_whitespace() {
            assert_eq!(
                ak::model::config::address::may_reach(address.parse().unwrap(), &[]),
                wanted,
                "{address}"
            );
        }
    }
}

#[test]
fn requests_past_a_limit_are_refused_and_store_nothing() {
    let home = home_with("webhook", &Receiver::ok(), "");
    let api = Client::start(&home);
    assert_eq!(
        api.raw(
            "POST /v1/posts",
            &format!(
                "authorization: Bearer {}\r\ncontent-length: 9000000\r\n",
                api.token
            ),
            ""
        )
        .0,
        413
    );
    assert_eq!(
        api.send("POST /v1/posts/batch", "", &"[".repeat(200)).0,
        400
    );
    api.call(
        "POST /v1/posts/batch",
        json!(vec![json!({ "channel": "news", "body": "x" }); 1001]),
        413,
    );
    api.call(
        "POST /v1/posts",
        json!({ "channel": "news", "body": "x", "attachments": "ak.toml" }),
        422,
    );
    api.call("GET /v1/posts?limit=1001", Value::Null, 400);
    assert_eq!(
        api.call("POST /v1/jobs/1/retry", json!({ "x": 1 }), 422)["detail"],
        "unknown key `x`; use one of: from, dag"
    );
    api.call(
        "POST /v1/posts",
        json!({ "channel": "news", "body": "x", "send_on": "2099-01-01T00:00Z" }),
        422,
    );
    api.call("PUT /v1/posts", Value::Null, 405);
    let _idle: Vec<_> = (0..512)
        .map(|_| TcpStream::connect(&api.address).unwrap())
        .collect();
    assert!(
        std::io::read_to_string(TcpStream::connect(&api.address).unwrap())
            .unwrap()
            .starts_with("HTTP/1.1 503")
    );
    assert!(home.posts().is_empty());
}
