//! Pairing an item with what it came from, when steps in between drop items.

use serde_json::json;

use super::{ended, id, run, submit};
use crate::home;

const REVIEWED: &str = r#"
nodes:
  articles: { value: [{ link: a }, { link: b }, { link: c }, { link: d }, { link: e }] }
  summary:
    needs: articles
    for_each: "LIST"
    when: source.link != "a"
    value: "about {{ item.link }}"
  review:
    needs: summary
    for_each: "{{ nodes.summary.result }}"
    approval: "{{ item }} for {{ source.link }}"
  post:
    needs: review
    for_each: "{{ nodes['review'].result }}"
    when: source.link | upper | reverse != "E"
    value: "{{ item }}: {{ source.link }}"
"#;

/// The job leaves memory while it waits, so the first list is worked out again: once at once, once in the sandbox.
#[test]
fn a_source_is_followed_through_filters_rejections_and_restarts() {
    let home = home();
    let daemon = home.daemon("--poll-interval 3600");
    let lists = [
        "{{ nodes.articles.result }}",
        "{{ nodes.articles.result | sort(attribute='link') + [] }}",
    ];
    for (waits, list) in (1..).zip(lists) {
        let job = submit(&home, &REVIEWED.replace("LIST", list));
        daemon.wait_for_lines(waits, "job waiting");
        home.json(&format!("dag reject {job} review[0]"));
        home.json(&format!("dag approve {job} review[2] --message edited"));
        home.json(&format!("dag approve {job} review[1]"));
        home.json(&format!("dag approve {job} review[3]"));
        assert_eq!(
            ended(&home, &job)["nodes"]["post"]["result"],
            json!(["about c for c: c", "edited: d"])
        );
    }
}

#[test]
fn a_retry_does_not_pair_old_results_with_a_new_list() {
    let home = home();
    let dag = |list: &str, program: &str| {
        format!(
            "nodes:
  first: {{ for_each: {list}, optional: true, command: [test, '{{{{ item }}}}', '!=', b] }}
  second: {{ needs: first, for_each: '{{{{ nodes.first.result }}}}', command: [{program}, '{{{{ source }}}}'] }}"
        )
    };
    let job = run(&home, &dag("[a, b, c]", "'false'"));
    let retry = format!("dag retry {} --file mended.yaml", id(&job));
    home.write("mended.yaml", dag("[x, y, z]", "echo"));
    home.run(&retry).failed(3, "retry from `first`");
    home.write("mended.yaml", dag("[a, b, c]", "echo"));
    assert_eq!(
        home.json(&retry)["nodes"]["second"]["result"],
        json!(["a", "c"])
    );
}

const STEPS: &str = r#"
context: { links: [a, b] }
nodes:
  all: { value: [a, b] }
  new: { needs: all, unseen: "{{ nodes.all.result }}" }
  kept: { needs: all, for_each: "{{ nodes.all.result }}", value: "{{ item }}" }
  review: { needs: kept, for_each: "{{ nodes.kept.result }}", approval: "{{ item }}" }
  after: { needs: review, for_each: "{{ nodes.review.result }}", value: "{{ item }}" }
  copy: { needs: review, value: "{{ nodes.review.result }}" }
  some: { needs: all, for_each: "{{ nodes.all.result }}", when: item != "a", value: 1 }
  shaky: { needs: all, for_each: "{{ nodes.all.result }}", optional: true, value: 1 }
  last:
    needs: [new, after, copy, some, shaky]
"#;

const BY_INDEX: &str = "{{ nodes.all.result[index] }}";

/// Validates [`STEPS`] with a last node that renders `template` for each item of `list`.
fn validate(list: &str, template: &str) -> testkit::Ran {
    let last = format!("    for_each: \"{{{{ {list} }}}}\"\n    value: \"{template}\"\n");
    home()
        .write("dag.yaml", format!("{STEPS}{last}"))
        .run("dag validate dag.yaml")
}

#[test]
fn pairing_by_position_is_refused_across_a_possible_gap() {
    for (list, template, dropper) in [
        ("nodes.review.result", BY_INDEX, "review"),
        ("nodes.after.result", BY_INDEX, "review"),
        ("nodes.copy.result", BY_INDEX, "review"),
        ("nodes.some.result", BY_INDEX, "some"),
        ("nodes.shaky.result", BY_INDEX, "shaky"),
        ("nodes.new.result", BY_INDEX, "new"),
        ("nodes.all.result | select | list", BY_INDEX, "last"),
        ("nodes.all.result[1:]", BY_INDEX, "last"),
        (
            "nodes.all.result",
            "{{ nodes['review'].result[index] }}",
            "review",
        ),
        (
            "nodes.review.result",
            "{{ context.links[ index + 0 ] }}",
            "review",
        ),
        (
            "nodes.review.result",
            "{{ (nodes.all.result | list)[index] }}",
            "review",
        ),
        (
            "nodes.review.result",
            "{% set at = index %}{%- set all = nodes.all.result -%}{{ all[at] }}",
            "review",
        ),
        (
            "[1]",
            "{% for text in nodes.review.result %}{{ nodes.all.result[loop.index0] }}{% endfor %}",
            "review",
        ),
        (
            "context.links | zip(nodes.review.result)",
            "{{ item }}",
            "review",
        ),
        (
            "range(nodes.review.result | length)",
            "{{ context.links[item] }}",
            "review",
        ),
        (
            "range(context.links | length)",
            "{{ nodes.review.result[item] }}",
            "review",
        ),
        (
            "[1]",
            "{% set n = nodes.review.result | length %}{% for i in range(n) %}{{ context.links[i] }}{% endfor %}",
            "review",
        ),
        (
            "[1]",
            "{{ nodes.review.result | zip(nodes.all.result) | list }}",
            "review",
        ),
    ] {
        validate(list, template).failed(3, &format!("`{dropper}` can drop or move items"));
    }
}

#[test]
fn pairing_by_position_is_allowed_without_a_gap() {
    for (list, template) in [
        ("nodes.kept.result", BY_INDEX),
        ("context.links | zip(nodes.kept.result)", "{{ item }}"),
        (
            "range(nodes.review.result | length)",
            "{{ nodes.after.result[item] }}",
        ),
        ("range(context.top)", "{{ nodes.review.result[item] }}"),
        ("nodes.after.result", "{{ nodes.review.result[index] }}"),
        (
            "nodes.review.result",
            "{{ index + 1 }}. {{ item[index] }} {{ source }}",
        ),
        (
            "nodes.review.result",
            "{{ context.links[index % 2] }} links[index]",
        ),
        ("nodes.copy.result | select | list", "{{ source }}"),
    ] {
        validate(list, template).succeeded();
    }
    validate("nodes.review.result | reverse | list", "{{ source }}").failed(3, "cannot be traced");
    home()
        .write("dag.yaml", "nodes: { a: { value: '{{ source }}' } }")
        .run("dag validate dag.yaml")
        .failed(3, "`source` exists only");
}
