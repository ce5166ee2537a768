//! DAG files that are refused before anything runs.

use serde_json::json;

use super::{each, run};
use crate::home;

/// The lines of a file, each with what is wrong with it.
const LINES: &[(&str, &str)] = &[
    ("nmae: x", "unknown key `nmae`; did you mean `name`?"),
    ("nodes:", ""),
    ("  runs: { shell: touch ran }", ""),
    ("  a: { needs: b, value: 1 }", "in a cycle: a -> b -> a"),
    ("  b: { needs: a, value: 1 }", ""),
    (
        "  c: { needs: rnus, value: 1 }",
        "unknown node `rnus`; did you mean `runs`?",
    ),
    ("  c: { value: 2 }", "duplicate key `c`"),
    ("  d: { comand: [ls] }", "did you mean `command`?"),
    (
        "  e: { value: '{{ nodes.runs.result }}' }",
        "`e` uses `runs`, which is not upstream",
    ),
    (
        "  f: { value: \"{{ nodes['runs'].result }}\" }",
        "`f` uses `runs`, which is not upstream",
    ),
    (
        "  g: { value: '{{ secrets.token }}' }",
        "no declared secret `token`",
    ),
    (
        "  h: { value: '{{ item }}' }",
        "only in a node with `for_each`",
    ),
    (
        "  i: { value: '{{ contxt.a }}' }",
        "did you mean `context`?",
    ),
    ("  j: { value: '{{ 1 + }}' }", "syntax error"),
    (
        "  k: { value: '{% for a in range(99999) %}{% for b in range(99999) %}x{% endfor %}{% endfor %}' }",
        "more work",
    ),
    (
        "  kk: { needs: runs, value: '{{ nodes.runs.reslt }}' }",
        "did you mean `result`?",
    ),
    (
        "  k1: { value: '{{ context.a | uper }}' }",
        "no filter `uper`; did you mean `upper`?",
    ),
    (
        "  k2: { value: 1, when: context.a is not defind }",
        "no test `defind`",
    ),
    (
        "  k3: { value: \"{{ context.a | map('tirm') }}\" }",
        "no filter `tirm`",
    ),
    (
        "  k4: { value: \"{{ context.a | selectattr('b', 'equals', 1) }}\" }",
        "no test `equals`",
    ),
    (
        "  k5: { value: '{{ context.a ~ today()[:4] }}' }",
        "`today` is undefined",
    ),
    (
        "  k6: { shell: 'echo {{ context.a }}' }",
        "pass the value in `env`",
    ),
    (
        "  k7: { shell: 'docker inspect -f \"{{index .Args 0}} {{.Config.item}}\"' }",
        "",
    ),
    (
        "  k8: { value: !important news }",
        "put the value in quotes",
    ),
    ("  l: { command: ls -l }", "use `shell`"),
    ("  m: { value: 1, command: [ls] }", "exactly one of"),
    ("  n: { value: 1, timeout: soon }", "not a duration"),
    ("  o: { http: { method: GET } }", "`http` needs `url`"),
    (
        "  p: { llm: { model: m, prompt: p, schema: { type: nonsense } } }",
        "not a usable JSON Schema",
    ),
    (
        "  q: { value: 1, for_each: nodes.a }",
        "must be a list, or a template",
    ),
    ("  'r s': { value: 1 }", "cannot be called"),
];

#[test]
fn every_flaw_is_named_with_its_file_and_line() {
    let lines: Vec<&str> = LINES.iter().map(|(line, _)| *line).collect();
    let home = home();
    home.write("bad.yaml", lines.join("\n"));
    for command in ["validate", "run", "submit"] {
        let stderr = home
            .run(&format!("dag {command} bad.yaml"))
            .failed(3, "not a valid DAG")
            .stderr;
        let wanted: Vec<_> = LINES
            .iter()
            .zip(1..)
            .filter(|((_, flaw), _)| !flaw.is_empty())
            .collect();
        assert_eq!(stderr.lines().count(), 1 + wanted.len(), "{stderr}");
        for (((_, flaw), number), line) in wanted.into_iter().zip(stderr.lines().skip(1)) {
            assert!(
                line.contains(&format!("bad.yaml:{number}: ")) && line.contains(flaw),
                "{line}"
            );
        }
    }
    assert!(!home.path("ran").exists() && !home.path("content").exists());
}

#[test]
fn runaway_and_unreadable_files_are_refused() {
    let laughs = (1..30)
        .map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect::<String>();
    let cases = [
        (
            format!("x-0: &a0 ha\n{laughs}"),
            "aliases expand past the limit",
        ),
        (
            format!("nodes: {}{}", "[".repeat(100), "]".repeat(100)),
            "nested past the limit",
        ),
        (
            "nodes:\n  a:\n    value: {{ context.x }}".into(),
            "bad.yaml:3: a key must be text",
        ),
        (
            "nodes:\n  a:\n    value: */5 * * * *".into(),
            "put it in quotes",
        ),
        (
            "nodes:\n  a:\n    value: Note: closed".into(),
            "put it in quotes",
        ),
        ("nodes: [".into(), "bad.yaml:"),
        (String::new(), "empty"),
    ];
    for (text, cause) in cases {
        home()
            .write("bad.yaml", text)
            .run("dag validate bad.yaml")
            .failed(3, cause);
    }
}

#[test]
fn anchors_merges_and_windows_files_are_read() {
    let yaml = "\u{feff}x-base: &base { value: 1, optional: true }\r\nnodes:\r\n  a: *base\r\n  b: { <<: *base, value: [1.5, no, 007, ~] }\r\n";
    assert_eq!(
        each(&run(&home(), yaml), "result"),
        json!({ "a": 1, "b": [1.5, "no", "007", null] })
    );
}

#[test]
fn a_variable_that_is_only_sliced_counts_as_defined() {
    let job = super::run(
        &home(),
        "context: { title: Doors open }\nnodes: { a: { value: '{{ context.title[:5] }}' } }",
    );
    assert_eq!(job["nodes"]["a"]["result"], "Doors");
}
