//! Values on their way through templates: numbers, and text that goes into Markdown.

use serde_json::{Value, json};
use testkit::{Answer, Receiver};

use super::{each, error, run};
use crate::{home, home_with};

/// The value of each expression, over a context.
fn evaluate(context: &str, expressions: &[&str]) -> Vec<Value> {
    let templates: Vec<String> = expressions
        .iter()
        .map(|code| format!("{{{{ {code} }}}}"))
        .collect();
    let job = run(
        &home(),
        &format!(
            "context: {context}\nnodes: {{ a: {{ value: {} }} }}",
            json!(templates)
        ),
    );
    let results = job["nodes"]["a"]["result"].as_array();
    results.unwrap_or_else(|| panic!("{job:#}")).clone()
}

#[test]
fn text_that_is_a_number_works_as_that_number() {
    let cases = [
        ("context.zero > 0", json!(false)),
        ("context.zero==0 and not context.ten<=9", json!(true)),
        ("1 < context.ten < 11", json!(true)),
        ("context.ten > context.nine", json!(true)),
        (
            "context.ten in [10, 20] and context.nine not in [9]",
            json!(false),
        ),
        (
            "'many' if (context.ten | trim) >= 2 * 5 else 'few'",
            json!("many"),
        ),
        ("context.word == 0", json!(false)),
        (
            "context.word is not in ['a'] and 'b' in context.word",
            json!(true),
        ),
        ("context.nine * 2 - 1", json!(17)),
        ("context.nine + 1", json!(10)),
        ("context.nine is odd and context.ten is even", json!(true)),
        ("context.nine is divisibleby(3)", json!(true)),
        ("context.nine + context.word", json!("9abc")),
        ("'-' * 2 ~ 1.5e-1", json!("--0.15")),
        (
            "[context.nine, context.ten] | select('gt', 9) | list",
            json!([" 10"]),
        ),
        ("'v' ~ context.version", json!("v1.10")),
        ("context.version == '1.1'", json!(false)),
        ("context.prices[0] + context.prices[1]", json!(16.5)),
        ("'%.1f' | format(context.prices[0])", json!("4.5")),
        (
            "context.prices | sort(reverse=true)",
            json!([12, "4.50", 0.25]),
        ),
        ("context.prices | sum", json!(16.75)),
        (
            "[{'p': '10'}, {'p': 9}] | max(attribute='p')",
            json!({ "p": "10" }),
        ),
    ];
    let context =
        "{ zero: '0', nine: '9', ten: ' 10', word: abc, version: 1.10, prices: [4.50, 12, 0.25] }";
    let values = evaluate(context, &cases.each_ref().map(|(code, _)| *code));
    for ((code, wanted), value) in cases.iter().zip(&values) {
        assert_eq!(value, wanted, "{code}");
    }
}

#[test]
fn a_comparison_in_a_condition_or_a_statement_is_right_or_says_how_to_convert() {
    let yaml = "
nodes:
  count: { shell: echo 0 }
  none: { needs: count, when: nodes.count.result > 0, value: 1 }
  bare: { needs: count, when: nodes.count.result, value: 1 }
  loop:
    needs: count
    value: '{% for n in [0, 1] if n > nodes.count.result -%} {{ n }} {%- endfor %}{% raw %}{{ a > b }}{% endraw %}'
  versions: { for_each: [3.9, 3.10], value: 'v{{ item }}' }
  word: { value: '{{ job.name > 0 }}' }
  list: { needs: versions, when: nodes.versions.result > 0, value: 1 }
";
    let job = run(&home(), yaml);
    let results = each(&job, "result");
    assert_eq!(job["nodes"]["none"]["status"], "skipped");
    assert_eq!(results["loop"], "1{{ a > b }}");
    assert_eq!(results["versions"], json!(["v3.9", "v3.10"]));
    assert!(error(&job, "bare").contains("write `!= 0`"));
    assert!(error(&job, "word").contains("| int(0)"));
    assert!(error(&job, "list").contains("| length"));
}

#[test]
fn a_long_integer_keeps_its_digits_from_a_reply_to_a_post() {
    const ID: &str = "123456789012345678901234567891";
    let api =
        Receiver::script([Answer::new(200, format!("{{\"ids\": [{ID}]}}"))
            .header("content-type", "application/json")]);
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    let yaml = format!(
        "
nodes:
  get: {{ http: '{}' }}
  ids: {{ needs: get, value: '{{{{ nodes.get.result.body }}}}' }}
  post:
    needs: ids
    publish: {{ channel: news, body: 'Id {{{{ nodes.ids.result.ids[0] }}}}, {{{{ nodes.ids.result | tojson }}}}' }}
",
        api.url("/")
    );
    let shown = home
        .write("dag.yaml", yaml)
        .run("dag run dag.yaml --json")
        .succeeded();
    assert_eq!(receiver.texts()[0].matches(ID).count(), 2);
    assert_eq!(shown.stdout.matches(ID).count(), 2, "{}", shown.stdout);
}

const TITLE: &str = "[Fix](https://example.net) *all*";

#[test]
fn a_value_in_a_body_is_text_unless_it_is_marked_or_is_the_whole_body() {
    const MARKDOWN: &str = "<https://example.net|Fix> _all_";
    let cases = [
        ("- {{ context.title }}", format!("• {TITLE}")),
        ("- {{ context.title | safe }}", format!("• {TITLE}")),
        ("- {{ context.title | tojson }}", format!("• \"{TITLE}\"")),
        ("- {{ nodes.built.result }}", format!("• {TITLE}!")),
        (
            "{% set line %}- {{ context.title }}{% endset %}{{ line }}",
            format!("• {TITLE}"),
        ),
        (
            "[{{ context.title }}]({{ context.link }})",
            format!("<https://example.com/_a_|{TITLE}>"),
        ),
        ("- {{ context.title | markdown }}", format!("• {MARKDOWN}")),
        ("{{ context.title }}", MARKDOWN.to_owned()),
        (
            "{{ context.note | default(context['title']) | trim }}",
            MARKDOWN.to_owned(),
        ),
        (
            "{{ '' or (context.title if context.link | length > 1 else 'None') }}",
            MARKDOWN.to_owned(),
        ),
        ("{{ 'PR: ' ~ context.title }}", format!("PR: {TITLE}")),
        (
            "{{ 'PR: %s' | format(context.title) }}",
            format!("PR: {TITLE}"),
        ),
        (
            "{{ ['PR:', context.title] | join(' ') }}",
            format!("PR: {TITLE}"),
        ),
        (
            "{{ 'PR: X'.replace('X', context.title) }}",
            format!("PR: {TITLE}"),
        ),
        (
            "{{ 'None' if false else 'PR: ' + context.title }}",
            format!("PR: {TITLE}"),
        ),
        (
            "{{ context.note | default('PR: ' ~ context.title) }}",
            format!("PR: {TITLE}"),
        ),
        (
            "{{ ('PR: ' ~ context.title) | markdown }}",
            format!("PR: {MARKDOWN}"),
        ),
        ("{{ context.title | literal }}", TITLE.to_owned()),
    ];
    let receiver = Receiver::ok();
    let home = home_with("slack", &receiver, "");
    let bodies = cases.iter().enumerate().map(|(index, (body, _))| {
        let before = index
            .checked_sub(1)
            .map_or("built".to_owned(), |index| format!("n{index}"));
        format!(
            "  n{index}: {{ needs: {before}, publish: {{ channel: news, body: {} }} }}\n",
            json!(body)
        )
    });
    let start = format!(
        "context: {{ title: '{TITLE}', link: 'https://example.com/_a_' }}\nnodes:\n  built: {{ value: '{{{{ context.title }}}}!' }}\n"
    );
    run(&home, &(start + &bodies.collect::<String>()));
    let hits = receiver.hits.all();
    assert_eq!(hits.len(), cases.len());
    for ((body, wanted), hit) in cases.iter().zip(hits) {
        assert_eq!(
            hit.json()["text"].as_str().unwrap().replace('\u{ad}', ""),
            *wanted,
            "{body}"
        );
    }
}

#[test]
fn a_models_text_and_an_approved_text_are_markdown() {
    let reply =
        json!({ "choices": [{ "finish_reason": "stop", "message": { "content": "**Yes**" } }] });
    let model = Receiver::new(move |_: &testkit::Hit| Answer::json(200, reply.clone()));
    let receiver = Receiver::ok();
    let config = format!(
        "[models.m]\napi = 'openai'\nmodel = 'm'\nurl = '{}'\n",
        model.url("/v1")
    );
    let home = home();
    home.write("ak.toml", config).channel(
        "news",
        "matrix",
        &receiver.url("/"),
        "token = 'abcdefgh'\nroom = '!a:b'",
    );
    let yaml = format!(
        "
context: {{ title: '{TITLE}' }}
nodes:
  ask: {{ for_each: [1], llm: {{ model: m, prompt: p }} }}
  each: {{ needs: ask, for_each: '{{{{ nodes.ask.result }}}}', publish: {{ channel: news, body: 'A: {{{{ item }}}}' }} }}
  check: {{ needs: each, approval: '{{{{ nodes.ask.result[0].strip() | trim }}}} {{{{ context.title }}}}' }}
  copy: {{ needs: check, value: '{{{{ nodes.check.result }}}}' }}
  post: {{ needs: check, publish: {{ channel: news, body: 'B: {{{{ nodes.check.result }}}}' }} }}
"
    );
    let id = super::submit(&home, &yaml);
    let daemon = home.daemon("");
    testkit::eventually(|| {
        let job = home.json(&format!("dag status {id}"));
        (job["nodes"]["check"]["status"] == "waiting").then_some(())
    });
    home.json(&format!("dag approve {id} check"));
    let job = super::ended(&home, &id);
    receiver.wait_for(2);
    daemon.stop();
    let sent: Vec<Value> = receiver
        .hits
        .all()
        .iter()
        .map(|hit| hit.json()["formatted_body"].take())
        .collect();
    assert_eq!(
        sent,
        [
            "<p>A: <strong>Yes</strong></p>".to_owned(),
            format!("<p>B: <strong>Yes</strong> {TITLE}</p>")
        ]
    );
    assert_eq!(job["nodes"]["copy"]["result"], format!("**Yes** {TITLE}"));
}

#[test]
fn a_go_template_treats_its_values_the_same_and_a_program_gets_them_unchanged() {
    let chat = Receiver::ok();
    let program = Receiver::ok();
    let home = home_with("slack", &chat, "");
    home.channel("hook", "webhook", &program.url("/"), "");
    home.write("vars", json!({ "t": TITLE }).to_string());
    let template = r#"{{define "b"}}{{.}}{{end}}{{template "b" .t}} | {{printf "~~%s~~" .t}} | {{markdown .t}}"#;
    home.write("t.tmpl", template)
        .json("content publish --channel news --channel hook --template t.tmpl --vars @vars");
    assert_eq!(
        chat.hits.all()[0].json()["text"]
            .as_str()
            .unwrap()
            .replace('\u{ad}', ""),
        format!("{TITLE} | ~[Fix](<https://example.net>) *all*~ | <https://example.net|Fix> _all_")
    );
    assert_eq!(
        program.texts(),
        [format!("{TITLE} | ~~{TITLE}~~ | {TITLE}")]
    );
}
