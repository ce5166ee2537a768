//! `command` and `shell` nodes.

use serde_json::json;
use testkit::{Process, Signal};

use super::{each, error, id, is_alive, pids, run};
use crate::home;

/// Starts a child, one that ignores SIGTERM and one in a session of its own, and writes down all four ids.
const TREE: &str = r#"
      sleep 1000 & echo $! >> pids
      (trap '' TERM; exec sleep 1000) & echo $! >> pids
      setsid sleep 1000 & echo $! >> pids
      echo $$ >> pids; wait"#;

#[test]
fn a_timeout_a_stop_and_a_cancel_end_the_whole_tree() {
    for (how, status) in [
        ("timeout", "failed"),
        ("stop", "stopped"),
        ("cancel", "cancelled"),
        ("interrupt", "stopped"),
    ] {
        let home = home();
        let timeout = if how == "timeout" { "2s" } else { "1h" };
        let running = home
            .write(
                "dag.yaml",
                format!("nodes:\n  a:\n    timeout: {timeout}\n    shell: |{TREE}"),
            )
            .spawn("dag run dag.yaml");
        let (tree, job) = (
            pids(&home, "pids", 4),
            home.json("dag list")["jobs"][0].take(),
        );
        match how {
            "timeout" => {}
            "interrupt" => running.signal(Signal::INT),
            _ => assert_eq!(
                home.json(&format!("dag {how} {}", id(&job)))["status"],
                status
            ),
        }
        assert_eq!(
            running.wait().status,
            Some(if how == "interrupt" { 3 } else { 1 })
        );
        assert!(!tree.iter().any(|pid| is_alive(pid)), "{how}");
        let job = home.json(&format!("dag status {}", id(&job)));
        assert_eq!(
            (&job["status"], &job["in_registry"]),
            (&json!(status), &json!(how != "cancel"))
        );
    }
}

#[test]
fn no_output_unread_input_or_open_pipe_hangs_a_node() {
    let home = home();
    let job = run(
        &home,
        r#"
nodes:
  endless: { command: ["yes"] }
  noisy: { shell: "head -c 50000000 /dev/zero | tr '\\0' x >&2; echo fine" }
  chatty: { shell: "yes | head -n 500000 >&2; echo last words >&2; exit 3" }
  deaf: { command: ["true"], stdin: "{{ 'x' * 5000000 }}" }
  echo: { command: [cat], stdin: "{{ 'x' * 5000000 }}" }
  size: { needs: echo, value: "{{ nodes.echo.result | length }}" }
  leaves_a_child: { shell: "sleep 1000 & echo $!" }
  missing: { command: [no-such-program] }
"#,
    );
    assert!(
        error(&job, "endless").contains("over the limit of 16 MiB")
            && error(&job, "missing").contains("cannot run")
    );
    assert!(
        error(&job, "chatty").starts_with("the script exited with status 3")
            && error(&job, "chatty").ends_with("last words")
    );
    let results = each(&job, "result");
    assert_eq!(
        [&results["noisy"], &results["deaf"], &results["size"]],
        [&json!("fine"), &json!(""), &json!(5_000_000)]
    );
    assert!(!is_alive(results["leaves_a_child"].as_str().unwrap()));
    assert!(
        home.run(&format!("dag logs {} chatty", id(&job)))
            .stdout
            .contains("is not logged")
    );
}

#[test]
fn hostile_text_is_data_and_values_stay_as_typed() {
    const HOSTILE: &str = "'; touch pwned; $(touch pwned) `id` {{ 7*7 }} \"\n--flag";
    let home = home();
    home.write("hostile", HOSTILE).write("sub/here", "");
    let job = run(
        &home,
        r#"
nodes:
  text: { command: [cat, hostile] }
  argument: { needs: text, command: [printf, "%s", "{{ nodes.text.result }}"] }
  variable: { needs: text, shell: 'printf %s "$X"', env: { X: "{{ nodes.text.result }}" } }
  script: { shell: "echo '{{ 7*7 }}' ${#AK_NODE_ID}" }
  typed: { command: [echo, 1.10, 007, no, true, 0x1F, 1e3, ~, null], parse: lines }
  typed_env: { shell: 'echo "$A $B $C [$D]"', env: { A: 1.10, B: 010, C: off, D: } }
  parsed: { command: [echo, '{"n": [1]}'], parse: json }
  elsewhere: { command: [ls], dir: sub }
"#,
    );
    let results = json!({
        "text": HOSTILE, "argument": HOSTILE, "variable": HOSTILE, "script": "{{ 7*7 }} 6",
        "typed": ["1.10 007 no true 0x1F 1e3 ~ null"], "typed_env": "1.10 010 off []", "parsed": { "n": [1] }, "elsewhere": "here",
    });
    assert_eq!(each(&job, "result"), results);
    assert!(!home.path("pwned").exists());
}

#[test]
fn declared_secrets_are_masked_and_the_configs_are_not_inherited() {
    let home = home();
    home.write(
        "ak.toml",
        "[channels.a]\nkind = 'discord'\nurl = { env = 'HOOK' }",
    )
    .write("token", "s3cr3t \"one\"\n");
    home.write(
        "dag.yaml",
        r#"
secrets: { token: { file: token } }
nodes:
  leak: { shell: 'echo "$T"; echo "$T" >&2', env: { T: "{{ secrets.token }}" } }
  fail: { shell: 'echo "$T" >&2; false', env: { T: "{{ secrets.token }}" } }
  json: { value: { key: "{{ secrets.token | tojson }} {{ secrets.token | urlencode }}" } }
  env: { command: [env] }
"#,
    );
    let ran = Process::start(
        home.command("dag run dag.yaml --json -V")
            .env("HOOK", "s3cr3t")
            .env("AK_API_TOKEN", "s3cr3t"),
    )
    .wait();
    let job = ran.data();
    let logs = home.run(&format!("dag logs {}", id(&job))).stdout;
    assert!(
        job["nodes"]["leak"]["result"] == "[redacted]" && logs.contains("leak stderr [redacted]")
    );
    assert!(
        job["nodes"]["env"]["result"]
            .as_str()
            .unwrap()
            .contains(&format!("AK_JOB_ID={}", id(&job)))
    );
    assert!(!format!("{ran:?} {logs}").contains("s3cr3t"), "{ran:#?}");
}

#[test]
fn logs_can_be_followed_while_a_command_runs() {
    let home = home();
    let _daemon = home.daemon("");
    let job = home
        .write(
            "dag.yaml",
            "nodes: { a: { shell: 'mkfifo go; echo early; cat go' } }",
        )
        .json("dag submit dag.yaml");
    let following = home.spawn(&format!("dag logs {} a -f", id(&job)));
    testkit::eventually(|| {
        home.run(&format!("dag logs {}", id(&job)))
            .stdout
            .contains("a stdout early")
            .then_some(())
    });
    home.write("go", "late");
    assert!(
        following
            .wait()
            .succeeded()
            .stdout
            .contains("a stdout late")
    );
}
