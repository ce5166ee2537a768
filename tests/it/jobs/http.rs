//! `http` nodes.

use serde_json::json;
use testkit::{Answer, Receiver};

use super::{error, run};
use crate::home;

#[test]
fn hostile_text_stays_in_its_part_of_the_request() {
    let receiver = Receiver::script([Answer::json(201, json!({ "ok": true }))]);
    let job = run(
        &home(),
        &r#"
context: { base: BASE, text: "a/b?c=d&e#f \"g\"@h", lines: "x\r\nInjected: 1", up: ".." }
nodes:
  call:
    http:
      url: "{{ context.base }}/items/{{ context.text }}?q={{ context.text | urlencode }}"
      query: { more: "{{ context.text }}" }
      json: { text: "{{ context.text }}", in_text: "<{{ context.lines }}>", n: 1 }
  header: { http: { url: BASE, headers: { x-note: "{{ context.lines }}" } } }
  climb: { http: "BASE/a/{{ context.up }}/b" }
"#
        .replace("BASE", &receiver.url("")),
    );
    let hits = receiver.hits.all();
    let escaped = "a%2Fb%3Fc%3Dd%26e%23f%20%22g%22%40h";
    assert_eq!(
        hits[0].uri.to_string(),
        format!(
            "/items/{escaped}?q={escaped}&more={}",
            escaped.replace("%20", "+")
        )
    );
    assert_eq!(
        hits[0].json(),
        json!({ "text": "a/b?c=d&e#f \"g\"@h", "in_text": "<x\r\nInjected: 1>", "n": 1 })
    );
    assert_eq!((hits.len(), hits[0].method.as_str()), (1, "POST"));
    assert!(error(&job, "header").contains("x-note") && error(&job, "climb").contains("path"));
    let result = &job["nodes"]["call"]["result"];
    assert_eq!(
        (
            &result["status"],
            &result["body"],
            &result["headers"]["content-type"]
        ),
        (
            &json!(201),
            &json!({ "ok": true }),
            &json!("application/json")
        )
    );
}

#[test]
fn a_get_follows_redirects_but_takes_no_credentials_to_another_host() {
    let elsewhere =
        Receiver::script([Answer::new(200, &b"caf\xe9"[..])
            .header("content-type", "text/plain; charset=iso-8859-1")]);
    let receiver = Receiver::script([Answer::new(302, "").header("location", elsewhere.url("/"))]);
    let job = run(
        &home(),
        &r#"
nodes:
  get: { http: { url: URL, headers: { authorization: token } } }
  post: { http: { url: URL, body: hi } }
"#
        .replace("URL", &receiver.url("/")),
    );
    assert_eq!(
        (&job["nodes"]["get"]["result"]["body"], error(&job, "post")),
        (&json!("café"), "HTTP 302:")
    );
    assert_eq!(
        (
            elsewhere.hits.count(),
            elsewhere.hits.all()[0].header("authorization")
        ),
        (1, "")
    );
}

#[test]
fn a_reply_that_is_not_whole_fails() {
    let answers = [
        (Answer::hang(), "timed out"),
        (
            Answer::new(200, vec![b'x'; 1 << 20]).endless(Default::default()),
            "over the limit",
        ),
    ];
    for (answer, cause) in answers {
        let (receiver, timeout) = (
            Receiver::script([answer]),
            if cause == "timed out" { "200ms" } else { "1h" },
        );
        let job = run(
            &home(),
            &format!(
                "nodes: {{ a: {{ timeout: {timeout}, http: '{}' }} }}",
                receiver.url("/")
            ),
        );
        assert!(error(&job, "a").contains(cause));
    }
}

#[test]
fn on_complete_gets_the_whole_job_and_its_failure_changes_nothing() {
    let receiver = Receiver::script([Answer::new(500, "")]);
    let job = run(
        &home(),
        &format!(
            "nodes: {{ a: {{ value: 21 }} }}\non_complete: {{ http: {{ url: '{}', json: '{{{{ job }}}}' }} }}",
            receiver.url("/")
        ),
    );
    let sent = receiver.hits.all()[0].json();
    assert_eq!(
        (&sent["id"], &sent["status"], &sent["in_registry"]),
        (&job["id"], &json!("done"), &json!(true))
    );
    assert_eq!(
        (
            &sent["nodes"]["a"]["result"],
            &job["status"],
            &job["on_complete"]["status"]
        ),
        (&json!(21), &json!("done"), &json!("failed"))
    );
}

#[test]
fn a_303_is_followed_with_a_get_and_an_empty_post_states_its_length() {
    let receiver = Receiver::new(|hit| match hit.uri.path() {
        "/result" => Answer::new(200, "made"),
        _ => Answer::new(303, "").header("location", "/result"),
    });
    let dag = r#"
nodes:
  empty: { http: { url: URL, method: post } }
  full: { needs: empty, http: { url: URL, json: 1 } }
"#;
    let job = run(&home(), &dag.replace("URL", &receiver.url("/make")));
    assert_eq!(job["nodes"]["full"]["result"]["body"], "made");
    let hits = receiver.hits.all();
    assert_eq!(hits[0].header("content-length"), "0");
    assert_eq!(hits[3].method, "GET");
    assert!(hits[3].body.is_empty() && hits[3].header("content-type").is_empty());
}

#[test]
fn listed_statuses_are_results() {
    let receiver = Receiver::script([Answer::new(404, "no such page")]);
    let dag = r#"
nodes:
  listed: { http: { url: URL, parse: json, accept: [404, 410] } }
  feed: { http: { url: URL, parse: feed, accept: [404] } }
  other: { http: { url: URL, accept: [410] } }
"#;
    let home = home();
    let job = run(&home, &dag.replace("URL", &receiver.url("/")));
    let listed = &job["nodes"]["listed"]["result"];
    assert_eq!(listed["status"], 404);
    assert_eq!(listed["body"], "no such page");
    assert_eq!(job["nodes"]["feed"]["result"]["body"], json!([]));
    assert_eq!(error(&job, "other"), "HTTP 404: no such page");

    let wrong = dag.replace("URL", &receiver.url("/")).replace("410", "41");
    home.write("dag.yaml", wrong);
    let refusal = home.run("dag validate dag.yaml").stderr;
    assert!(refusal.contains("41 is none"), "{refusal}");
}
