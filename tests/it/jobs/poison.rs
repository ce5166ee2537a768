//! Feeds, replies and templates that would crash or hang whoever reads them: each fails its own node and no more.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use testkit::{Answer, Receiver};

use super::{each, ended, error, run, submit};
use crate::rules::mangled::mangled;
use crate::{home, home_with};

fn rss(item: &str) -> String {
    format!(r#"<rss version="2.0"><channel><title>x</title>{item}</channel></rss>"#)
}

/// A server whose path `/N` gives the nth of `bodies`.
fn serving(bodies: Vec<String>) -> Receiver {
    Receiver::new(move |hit| {
        let number: usize = hit.uri.path().split('/').nth(1).unwrap().parse().unwrap();
        Answer::new(200, bodies[number].clone())
    })
}

#[test]
fn a_poison_feed_fails_its_node_and_the_daemon_goes_on() {
    let (open, close) = (
        "<media:group>".repeat(30_000),
        "</media:group>".repeat(30_000),
    );
    let feeds = serving(vec![
        rss(
            r#"<item xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd">
            <itunes:duration>99999999999999999999:00:00</itunes:duration></item>"#,
        ),
        rss(&format!(
            r#"<item xmlns:media="http://search.yahoo.com/mrss/">{open}{close}</item>"#
        )),
        rss("<item><title>sound</title></item>"),
    ]);
    let chat = Receiver::ok();
    let home = home_with("webhook", &chat, "");
    let daemon = home.daemon("");
    let get = |number: usize| json!({ "http": { "url": feeds.url(&format!("/{number}")), "parse": "feed" } });
    let post = json!({ "needs": "sound", "publish": { "channel": "news", "body": "{{ nodes.sound.result.body[0].title }}" } });
    let dag =
        json!({ "nodes": { "huge": get(0), "overflows": get(1), "sound": get(2), "post": post } });

    let job = ended(&home, &submit(&home, &dag.to_string()));
    assert_eq!(job["nodes"]["huge"]["status"], "done", "{job:#}");
    assert!(
        error(&job, "overflows").contains("nesting depth"),
        "{job:#}"
    );
    chat.wait_for_text("sound");
    daemon.stop();
}

#[test]
fn a_template_that_overflows_grows_or_hangs_fails_its_node() {
    let endless = "{% set ns = namespace(a=[job.id], b=[job.id]) %}{% for i in range(50) %}\
        {% set ns.a = [ns.a, ns.a] %}{% set ns.b = [ns.b, ns.b] %}{% endfor %}{{ ns.a == ns.b }}";
    let dag = json!({ "nodes": {
        "cycle": { "value": "{% set ns = namespace(a=job.id) %}{% set ns.a = ns %}{{ ns | string }}" },
        "grows": { "value": "{% set ns = namespace(s=job.id) %}{% for i in range(60) %}{% set ns.s = ns.s ~ ns.s %}{% endfor %}" },
        "list": { "for_each": "{{ [job.id] | batch(3000000000, 0) | list }}", "value": 1 },
        "sound": { "value": "{% for n in [1, 2] %}{{ n }}{% endfor %}" },
        "hangs": { "needs": "sound", "timeout": "200ms", "value": endless },
    } });
    let job = run(&home(), &dag.to_string());
    assert_eq!(job["nodes"]["sound"]["result"], "12");
    for (node, cause) in [
        ("cycle", "refers to itself"),
        ("grows", "more work"),
        ("list", "more work"),
        ("hangs", "timed out"),
    ] {
        assert!(error(&job, node).contains(cause), "{job:#}");
    }
}

#[test]
fn a_go_template_that_grows_without_end_is_refused() {
    let home = home_with("webhook", &Receiver::ok(), "");
    home.write(
        "t",
        r#"{{define "x"}}{{template "x" .}}{{template "x" .}}{{end}}{{printf "%999999999d" 1}}{{template "x" .}}"#,
    );
    home.run("content publish --channel news --template t")
        .failed(3, "limit");
}

#[test]
fn an_item_is_approved_though_its_list_must_be_worked_out_again() {
    let home = home();
    let list = "{{ range(2) | map('string') | list }}";
    let id = submit(
        &home,
        &json!({ "nodes": { "ask": { "for_each": list, "approval": { "message": "{{ item }}" } } } }).to_string(),
    );
    let daemon = home.daemon("");
    daemon.wait_for("job waiting");
    daemon.stop();
    assert_eq!(
        home.json(&format!("dag reject {id} ask[0]"))["status"],
        "waiting"
    );
    assert_eq!(
        home.json(&format!("dag approve {id} ask[1]"))["status"],
        "done"
    );
    assert_eq!(each(&ended(&home, &id), "result"), json!({ "ask": ["1"] }));
}

#[test]
fn a_context_that_could_not_be_read_back_is_refused() {
    let home = home();
    home.write(
        "context.json",
        format!(r#"{{"a":{}{}}}"#, "[".repeat(110), "]".repeat(110)),
    );
    home.write("dag.yaml", "nodes: { a: { value: 1 } }")
        .run("dag submit dag.yaml --context @context.json")
        .failed(3, "nesting");
    assert_eq!(home.json("dag list")["jobs"], json!([]));
}

const FEEDS: &[&str] = &[
    r#"<?xml version="1.0"?><rss version="2.0" xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd"
    xmlns:media="http://search.yahoo.com/mrss/"><channel><ttl>60</ttl><item><title>a &amp; b</title><guid>1</guid>
    <pubDate>Mon, 04 Jan 2027 09:00:00 +0100</pubDate><itunes:duration>1:02:03</itunes:duration>
    <media:thumbnail url="http://a/b" time="12:05:01.123"/><description><![CDATA[<p>é</p>]]></description></item></channel></rss>"#,
    r#"<feed xmlns="http://www.w3.org/2005/Atom" xml:base="http://a/"><entry><id>1</id><link href="../b"/>
    <updated>2027-01-04T09:00:00Z</updated><content type="xhtml"><div>a<b>c</b></div></content></entry></feed>"#,
    r#"{"version": "https://jsonfeed.org/version/1.1", "title": "t", "items": [{"id": "1", "date_published": "2027-01-04T09:00:00Z"}]}"#,
];
const REPLIES: &[&str] = &[
    r#"{"choices": [{"message": {"content": "{\"n\": [1, 2.5]}"}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 3, "completion_tokens": 4}}"#,
];
const TEMPLATES: &[&str] = &[
    "{% for n in range(3) if n > 0 %}{{ '%5d' | format(n) }}{{ context.text[1:n] | upper }}{% endfor %}",
    "{{ context.text | truncate(length=9) | indent(2) }} {{ context.list | batch(2) | list | tojson }} {{ 7 // 2 ** 3 }}",
];

/// The same damaged copies of `samples` in every run. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give others.
fn damaged(samples: &'static [&'static str]) -> Vec<String> {
    let config = proptest::test_runner::contextualize_config(crate::rules::seeded());
    let (cases, mut runner) = (config.cases, TestRunner::new(config));
    (0..cases)
        .map(|_| mangled(samples).new_tree(&mut runner).unwrap().current())
        .collect()
}

/// Checks that some nodes succeeded, some failed, and none met a bug in ak.
#[track_caller]
fn assert_mixed_outcomes(job: &Value) {
    assert!(
        job["counts"]["done"] != 0 && job["counts"]["failed"] != 0,
        "{}",
        job["counts"]
    );
    for (name, node) in job["nodes"].as_object().unwrap() {
        assert!(
            !node["error"]
                .as_str()
                .unwrap_or_default()
                .contains("ak has a bug"),
            "{name}: {node}"
        );
    }
}

#[test]
fn damaged_feeds_and_replies_are_read_or_refused() {
    for (samples, parse) in [(FEEDS, "feed"), (REPLIES, "json")] {
        let bodies = damaged(samples);
        let (count, server) = (bodies.len(), serving(bodies));
        let node = |n| {
            (
                format!("n{n}"),
                json!({ "http": { "url": server.url(&format!("/{n}")), "parse": parse } }),
            )
        };
        assert_mixed_outcomes(&run(
            &home(),
            &json!({ "nodes": Value::from_iter((0..count).map(node)) }).to_string(),
        ));
    }
}

#[test]
fn damaged_answers_of_a_model_are_read_or_refused() {
    let (home, replies) = (home(), damaged(REPLIES));
    let (count, server) = (replies.len(), serving(replies));
    let model = |n| {
        format!(
            "[models.m{n}]\napi = 'openai'\nmodel = 'x'\nurl = '{}'\n",
            server.url(&format!("/{n}"))
        )
    };
    home.write("ak.toml", (0..count).map(model).collect::<String>());
    let node = |n| {
        let llm =
            json!({ "model": format!("m{n}"), "prompt": "x", "schema": { "type": "object" } });
        (format!("n{n}"), json!({ "llm": llm, "retry": 1 }))
    };
    assert_mixed_outcomes(&run(
        &home,
        &json!({ "nodes": Value::from_iter((0..count).map(node)) }).to_string(),
    ));
}

#[test]
fn damaged_templates_are_rendered_or_refused() {
    let dag = |templates: &[String]| {
        let nodes = templates
            .iter()
            .enumerate()
            .map(|(n, template)| (format!("n{n}"), json!({ "value": template })));
        json!({ "context": { "text": "é語 and more", "list": [1, 2, 3] }, "nodes": Value::from_iter(nodes) })
            .to_string()
    };
    let mut templates = damaged(TEMPLATES);
    templates.retain(|template| {
        ak::dag::Dag::from_yaml(&dag(std::slice::from_ref(template)), "dag.yaml".as_ref()).is_ok()
    });
    assert_mixed_outcomes(&run(&home(), &dag(&templates)));
}
