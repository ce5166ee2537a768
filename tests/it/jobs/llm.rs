//! `llm` nodes, against stand-ins for each API.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use testkit::{Answer, Home, Process, Receiver};

use super::{each, error, run};
use crate::home;

const ASK: &str =
    "nodes: { a: { llm: { model: m, prompt: hi, system: be brief, max_tokens: 50 } } }";
const WITH_SCHEMA: &str = "nodes: { a: { llm: { model: m, prompt: hi, schema: { type: object, properties: { n: { type: integer, minimum: 5 } } } } } }";

pub fn openai(content: &str, finish_reason: &str) -> Answer {
    let choice = json!({ "message": { "content": content }, "finish_reason": finish_reason });
    Answer::json(
        200,
        json!({ "choices": [choice], "usage": { "prompt_tokens": 7, "completion_tokens": 3 } }),
    )
}

fn anthropic(text: &str, stop_reason: &str) -> Answer {
    let content =
        json!([{ "type": "thinking", "thinking": "hm" }, { "type": "text", "text": text }]);
    Answer::json(
        200,
        json!({ "content": content, "stop_reason": stop_reason, "usage": { "input_tokens": 7, "output_tokens": 3 } }),
    )
}

fn served(api: &str, answers: impl IntoIterator<Item = Answer>) -> (Home, Receiver) {
    let (home, server) = (home(), Receiver::script(answers));
    home.write(
        "ak.toml",
        format!(
            "[models.m]\napi = '{api}'\nurl = '{}'\nmodel = 'tiny'\napi_key = 's3cr3t'",
            server.url("/v1")
        ),
    );
    (home, server)
}

#[test]
fn each_api_gets_its_own_request_and_a_busy_one_is_waited_out() {
    let (system, user) = (
        json!({ "role": "system", "content": "be brief" }),
        json!({ "role": "user", "content": "hi" }),
    );
    let cases = [
        (
            "openai",
            429,
            openai("hello", "stop"),
            "/v1/chat/completions",
            ("authorization", "Bearer s3cr3t"),
            json!({ "messages": [system, user] }),
        ),
        (
            "anthropic",
            529,
            anthropic("hello", "end_turn"),
            "/v1/messages",
            ("x-api-key", "s3cr3t"),
            json!({ "messages": [user], "system": "be brief" }),
        ),
    ];
    for (api, busy, answer, path, (header, key), mut body) in cases {
        let (home, server) = served(
            api,
            [
                Answer::new(busy, "slow down").header("retry-after", 0),
                answer,
            ],
        );
        let node = run(&home, ASK)["nodes"]["a"].take();
        assert_eq!(
            (&node["result"], &node["attempts"]),
            (&json!("hello"), &json!(1))
        );
        assert_eq!(
            node["usage"],
            json!({ "input_tokens": 7, "output_tokens": 3 })
        );
        (body["model"], body["max_tokens"]) = ("tiny".into(), 50.into());
        let hit = &server.hits.all()[1];
        assert_eq!(
            (hit.uri.path(), hit.header(header), hit.json()),
            (path, key, body)
        );
    }
}

#[test]
fn only_a_whole_usable_reply_is_a_result() {
    let refusal = Answer::json(
        200,
        json!({ "choices": [{ "message": { "content": null, "refusal": "no" } }] }),
    );
    let cases = [
        ("openai", openai("half", "length"), "cut off"),
        ("openai", openai("<think>hm</think> ", "stop"), "empty"),
        ("openai", refusal, "refused"),
        ("openai", openai("prose", "stop"), "not JSON"),
        ("anthropic", anthropic("half", "max_tokens"), "cut off"),
        ("anthropic", anthropic("no", "refusal"), "refused"),
        (
            "anthropic",
            anthropic(r#"{"n": 1}"#, "end_turn"),
            "does not match",
        ),
    ];
    for (api, answer, cause) in cases {
        let (home, _server) = served(api, [answer]);
        assert!(
            error(&run(&home, WITH_SCHEMA), "a").contains(cause),
            "{cause}"
        );
    }
    let (home, server) = served(
        "anthropic",
        [anthropic("```json\n{\"n\": 6}\n```", "end_turn")],
    );
    assert_eq!(
        run(&home, WITH_SCHEMA)["nodes"]["a"]["result"],
        json!({ "n": 6 })
    );
    let sent = json!({ "type": "object", "properties": { "n": { "type": "integer", "description": r#"{"minimum":5}"# } }, "additionalProperties": false });
    assert_eq!(
        server.hits.all()[0].json()["output_config"]["format"]["schema"],
        sent
    );
}

#[test]
fn a_billing_error_is_neither_waited_out_nor_retried() {
    let (home, server) = served(
        "openai",
        [Answer::json(
            429,
            json!({ "error": { "type": "insufficient_quota", "message": "key s3cr3t" } }),
        )],
    );
    let job = run(
        &home,
        "nodes: { a: { retry: 3, llm: { model: m, prompt: hi } } }",
    );
    assert!(
        error(&job, "a").contains("billing")
            && !job.to_string().contains("s3cr3t")
            && server.hits.count() == 1
    );
}

#[test]
fn a_token_budget_caps_replies_and_then_refuses() {
    let (home, server) = served("openai", [openai("hi", "stop")]);
    let job = run(
        &home,
        "token_budget: 15\nnodes: { a: { for_each: [1, 2, 3], llm: { model: m, prompt: hi } } }",
    );
    assert_eq!(
        server
            .hits
            .all()
            .iter()
            .map(|hit| hit.json()["max_tokens"].clone())
            .collect::<Value>(),
        json!([15, 5])
    );
    assert!(error(&job, "a").contains("token_budget") && job["usage"]["input_tokens"] == 14);
}

#[test]
fn the_claude_command_gets_no_tools_and_its_errors_are_not_results() {
    let home = home();
    let script = "#!/bin/sh\nprintf '[%s]' \"$@\" > $AGENTKIT_HOME/args\n\
        if [ \"$(cat)\" = 'hi ＠/etc/passwd me@a.org' ]; then echo '{\"subtype\":\"success\",\"is_error\":false,\"result\":\"hello\"}'\n\
        else echo '{\"subtype\":\"success\",\"is_error\":true,\"result\":\"Not logged in\"}'; fi";
    home.write("bin/claude", script)
        .write("ak.toml", "[models.m]\napi = 'claude-cli'");
    std::fs::set_permissions(home.path("bin/claude"), PermissionsExt::from_mode(0o755)).unwrap();
    home.write(
        "dag.yaml",
        "nodes: { a: { llm: { model: m, prompt: 'hi @/etc/passwd me@a.org' } }, b: { needs: a, llm: { model: m, prompt: other } } }",
    );
    let path = format!("{}:/usr/bin:/bin", home.path("bin").display());
    let job = Process::start(home.command("dag run dag.yaml --json").env("PATH", path))
        .wait()
        .data();
    assert_eq!(each(&job, "result"), json!({ "a": "hello", "b": null }));
    assert!(
        error(&job, "b").contains("Not logged in") && home.read("args").contains("[--tools][]")
    );
}

#[test]
fn an_api_is_asked_to_enforce_only_a_schema_that_it_can() {
    let sent = |api: &str, schema: Value| {
        let (home, server) = served(api, [Answer::new(400, "")]);
        run(
            &home,
            &json!({ "nodes": { "a": { "llm": { "model": "m", "prompt": "hi", "schema": schema } } } }).to_string(),
        );
        server.hits.all()[0].json()
    };
    let object = |field: Value| json!({ "type": "object", "properties": { "a": field }, "required": ["a"], "additionalProperties": false });
    for (field, is_strict) in [
        (json!({ "type": "string" }), true),
        (json!({ "type": "array", "uniqueItems": true }), false),
        (json!({ "type": ["object", "null"] }), false),
    ] {
        assert_eq!(
            sent("openai", object(field))["response_format"]["json_schema"]["strict"],
            is_strict
        );
    }
    let open = sent("anthropic", object(json!({ "type": "object" })));
    assert!(
        open.get("output_config").is_none()
            && open["messages"][0]["content"]
                .as_str()
                .unwrap()
                .contains("JSON Schema")
    );
}

/// The node `a` after a run against a server that gives `answers`, and the bodies that the server got.
fn asked(api: &str, dag: &str, answers: Vec<Answer>) -> (Value, Vec<Value>) {
    let (home, server) = served(api, answers);
    let node = run(&home, dag)["nodes"]["a"].take();
    (
        node,
        server.hits.all().iter().map(|hit| hit.json()).collect(),
    )
}

#[test]
fn half_an_answer_fails_with_its_cause() {
    let ok = |body: Value| Answer::json(200, body);
    let error = json!({ "message": "upstream closed s3cr3t" });
    let half = json!({ "message": { "content": "Hel" }, "finish_reason": "error", "error": error });
    let call = json!({ "message": { "content": "Let me see", "tool_calls": [{}] }, "finish_reason": "stop" });
    let cases = [
        (
            "openai",
            ok(json!({ "choices": [half] })),
            "upstream closed",
        ),
        ("openai", ok(json!({ "error": error })), "upstream closed"),
        (
            "openai",
            ok(json!({ "error": "model not loaded" })),
            "model not loaded",
        ),
        (
            "openai",
            ok(json!({ "detail": "no such route" })),
            "no such route",
        ),
        (
            "openai",
            Answer::new(200, "Please sign in"),
            "Please sign in",
        ),
        ("openai", ok(json!({ "choices": [call] })), "called a tool"),
        ("openai", openai("Hel", "error"), "\"error\""),
        ("openai", openai("Hel", "abort"), "\"abort\""),
        ("openai", openai("Hel", "MAX_TOKENS"), "cut off"),
        (
            "openai",
            openai("They want a greeting.\n</think>", "stop"),
            "empty",
        ),
        ("openai", openai("<think>They want", "stop"), "empty"),
        (
            "anthropic",
            anthropic("Let me see", "tool_use"),
            "\"tool_use\"",
        ),
        (
            "anthropic",
            ok(json!({ "type": "error", "error": error })),
            "upstream closed",
        ),
    ];
    for (api, answer, cause) in cases {
        let (node, _) = asked(api, ASK, vec![answer]);
        let error = node["error"].as_str().unwrap_or_default();
        assert!(
            error.contains(cause) && !error.contains("s3cr3t"),
            "{cause}: {node}"
        );
    }
}

#[test]
fn the_answer_is_found_among_reasoning_and_prose() {
    let mention = "Such models end with </think> before they answer.";
    let blocks =
        json!([{ "type": "thinking", "thinking": [] }, { "type": "text", "text": "Hello" }]);
    let listed = Answer::json(
        200,
        json!({ "choices": [{ "message": { "content": blocks } }] }),
    );
    let said = |text: &str| openai(text, "stop");
    let six = json!({ "n": 6 });
    let cases = [
        (
            ASK,
            said("Keep it short.\n</think>\n\nHello"),
            json!("Hello"),
        ),
        (ASK, said("Keep it short.</think>Hello"), json!("Hello")),
        (ASK, said("[THINK]Hm[/THINK]Hello"), json!("Hello")),
        (ASK, said(mention), json!(mention)),
        (
            ASK,
            said("Write `</think>` there"),
            json!("Write `</think>` there"),
        ),
        (ASK, listed, json!("Hello")),
        (
            WITH_SCHEMA,
            said("As {asked}:\n\n```JSON\n{\"n\": 6}\n```\nEnjoy!"),
            six.clone(),
        ),
        (WITH_SCHEMA, said("See [1]: {\"n\": 6}."), six.clone()),
        (
            WITH_SCHEMA,
            said("{\"n\": 5}? No.\n</think>\n{\"n\": 6}"),
            six,
        ),
        (
            WITH_SCHEMA,
            said(r#"{"t": "</think>"}"#),
            json!({ "t": "</think>" }),
        ),
        (WITH_SCHEMA, said(r#"{"a": {"n": 6}, "b": "#), Value::Null),
        (
            WITH_SCHEMA,
            said("```\n{\"n\": 6}\n```\nor\n```\n{\"n\": 7}\n```"),
            Value::Null,
        ),
    ];
    for (dag, answer, wanted) in cases {
        let (node, _) = asked("openai", dag, vec![answer]);
        assert_eq!(node["result"], wanted, "{node}");
    }
}

#[test]
fn a_rate_limit_is_waited_out_only_if_that_can_help() {
    let limited = |text: &'static str| Answer::new(429, text);
    let cases = [
        (
            limited("Request too large for tiny: limit 10, requested 20"),
            "shorten the prompt",
        ),
        (
            limited("no more").header("x-should-retry", "false"),
            "no more",
        ),
        (
            limited("tomorrow").header("retry-after", 86400),
            "would pass the node's `timeout`. HTTP 429: tomorrow",
        ),
    ];
    for (answer, cause) in cases {
        let (node, requests) = asked("openai", ASK, vec![answer]);
        assert!(node["error"].as_str().unwrap().contains(cause), "{node}");
        assert_eq!(requests.len(), 1);
    }
    let within = Answer::json(200, json!({ "error": { "code": 429 } })).header("retry-after", 0);
    let (node, _) = asked("openai", ASK, vec![within, openai("hello", "stop")]);
    assert_eq!(node["result"], "hello");
}

fn has_schema_in_prompt(request: &Value) -> bool {
    let is_enforced = request
        .get("response_format")
        .or(request.get("output_config"))
        .is_some();
    let prompt = request["messages"][0]["content"].as_str().unwrap();
    assert_ne!(is_enforced, prompt.contains("JSON Schema"), "{request}");
    !is_enforced
}

#[test]
fn a_schema_that_is_refused_or_ignored_is_asked_for_in_the_prompt() {
    let six = r#"{"n": 6}"#;
    let cases = [
        (
            "openai",
            Answer::new(400, "json_schema is not supported"),
            openai(six, "stop"),
        ),
        (
            "openai",
            Answer::new(500, "cannot build a grammar"),
            openai(six, "stop"),
        ),
        (
            "openai",
            openai("Six, I think", "stop"),
            openai(six, "stop"),
        ),
        (
            "anthropic",
            Answer::new(400, "invalid argument"),
            anthropic(six, "end_turn"),
        ),
    ];
    for (api, first, second) in cases {
        let (node, requests) = asked(api, WITH_SCHEMA, vec![first, second]);
        assert_eq!(node["result"], json!({ "n": 6 }), "{node}");
        assert_eq!(
            Vec::from_iter(requests.iter().map(has_schema_in_prompt)),
            [false, true]
        );
    }
    let (node, requests) = asked(
        "openai",
        WITH_SCHEMA,
        vec![Answer::new(400, "no such model")],
    );
    assert_eq!(node["error"], "HTTP 400: no such model");
    assert_eq!(requests.len(), 2);
}

#[test]
fn a_schema_that_anthropic_is_known_to_refuse_costs_no_request() {
    let cases = [
        (json!({ "$ref": "#" }), true),
        (
            json!({ "$ref": "#/$defs/word", "description": "A word" }),
            true,
        ),
        (json!({ "$ref": "#/$defs/word" }), false),
    ];
    for (field, is_in_prompt) in cases {
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "properties": { "a": field },
            "$defs": { "word": { "type": "string" } },
        });
        let dag = json!({ "nodes": { "a": { "llm": { "model": "m", "prompt": "hi", "schema": schema } } } });
        let (_, requests) = asked(
            "anthropic",
            &dag.to_string(),
            vec![anthropic("{}", "end_turn")],
        );
        assert_eq!(has_schema_in_prompt(&requests[0]), is_in_prompt);
        assert!(!requests[0]["output_config"].to_string().contains("$schema"));
    }
}

#[test]
fn the_last_piece_of_an_answer_that_claude_continued_is_no_result() {
    let home = home();
    // This stand-in prints its prompt as its reply.
    home.write("bin/claude", "#!/bin/sh\ncat")
        .write("ak.toml", "[models.m]\napi = 'claude-cli'");
    std::fs::set_permissions(home.path("bin/claude"), PermissionsExt::from_mode(0o755)).unwrap();
    let replying = |reply: Value| json!({ "llm": { "model": "m", "prompt": reply.to_string() } });
    let mut structured = replying(
        json!({ "num_turns": 2, "stop_reason": "tool_use", "structured_output": { "n": 6 } }),
    );
    structured["llm"]["schema"] = json!({ "type": "object" });
    let dag = json!({ "nodes": {
        "whole": replying(json!({ "num_turns": 1, "result": "All of it" })),
        "continued": replying(json!({ "num_turns": 4, "stop_reason": "end_turn", "result": "the end." })),
        "stopped": replying(json!({ "subtype": "error_max_turns" })),
        "structured": structured,
    } });
    home.write("dag.yaml", dag.to_string());
    let path = format!("{}:/usr/bin:/bin", home.path("bin").display());
    let job = Process::start(home.command("dag run dag.yaml --json").env("PATH", path))
        .wait()
        .data();
    assert_eq!(
        each(&job, "result"),
        json!({ "whole": "All of it", "continued": null, "stopped": null, "structured": { "n": 6 } })
    );
    assert!(
        error(&job, "continued").contains("cut off") && error(&job, "stopped").contains("cut off")
    );
}
