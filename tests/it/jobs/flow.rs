//! Conditions, lists, failures, retries and the commands that show them.

use serde_json::json;
use testkit::Receiver;

use super::{each, error, id, run};
use crate::{column, home, home_with};

#[test]
fn a_node_decides_once_its_needs_have_ended_and_other_branches_go_on() {
    let job = run(
        &home(),
        r#"
nodes:
  one: { value: 1 }
  never: { when: nodes.one.result > 1, needs: one, value: x }
  after_never: { needs: never, value: x }
  join: { needs: [one, never], value: ["{{ nodes.never.result }}", "{{ nodes.one.result + 1 }}", "n={{ nodes.one.result }} {{ [true] }}"] }
  bad: { command: ["false"] }
  after_bad: { needs: [bad, one], value: x }
  further: { needs: after_bad, value: x }
  shrug: { optional: true, command: ["false"] }
  after_shrug: { needs: shrug, value: "{{ nodes.shrug.status }}" }
  undefined: { value: "{{ context.nope }}" }
"#,
    );
    let statuses = json!({
        "one": "done", "never": "skipped", "after_never": "skipped", "join": "done", "bad": "failed", "after_bad": "blocked",
        "further": "blocked", "shrug": "failed", "after_shrug": "done", "undefined": "failed",
    });
    assert_eq!(each(&job, "status"), statuses);
    assert_eq!(
        job["nodes"]["join"]["result"],
        json!([null, 2, "n=1 [true]"])
    );
    assert!(
        error(&job, "undefined").contains("context.nope")
            && job["in_registry"] == true
            && job["completed_at"].is_string()
    );
    assert_eq!(
        (&job["counts"]["failed"], &job["counts"]["total"]),
        (&json!(3), &json!(10))
    );
}

#[test]
fn each_item_runs_and_is_retried_on_its_own_and_the_result_keeps_their_order() {
    let home = home();
    let job = run(
        &home,
        r#"
nodes:
  some:
    for_each: [c, skip, b, a]
    when: item != "skip"
    retry: { attempts: 2, delay: 1ms }
    env: { ITEM: "{{ item }}", AT: "{{ index }}" }
    shell: echo $ITEM >> calls; [ $ITEM != c ] || [ $(grep -c c calls) = 2 ] && echo $AT$ITEM
  none: { for_each: "{{ [] }}", value: x }
"#,
    );
    assert_eq!(
        each(&job, "result"),
        json!({ "some": ["0c", "2b", "3a"], "none": [] })
    );
    assert_eq!(home.read("calls").lines().count(), 4);
}

#[test]
fn a_retry_keeps_finished_results_and_can_swap_in_a_mended_file() {
    let home = home();
    let dag = |second: &str| {
        format!(
            r#"
nodes:
  first: {{ shell: "echo $AK_IDEMPOTENCY_KEY >> keys; echo one" }}
  second: {{ needs: first, for_each: [1, 2], env: {{ N: "{{{{ item }}}}" }}, shell: "echo $N >> calls; {second}" }}
  third: {{ needs: second, value: "{{{{ nodes.first.result }}}} {{{{ nodes.second.result }}}}" }}
on_complete: {{ shell: "echo $STATUS >> hooks", env: {{ STATUS: "{{{{ job.status }}}}" }} }}
"#
        )
    };
    let failed = run(&home, &dag("[ $N = 1 ] && echo old"));
    let id = id(&failed);
    assert!(error(&failed, "second").starts_with("1 of 2 items failed"));
    assert_eq!(home.run(&format!("dag retry {id}")).status, Some(1));
    home.run(&format!("dag retry {id} --from frist"))
        .failed(2, "did you mean `first`?");
    let mended = home
        .write("mended.yaml", dag("echo new"))
        .json(&format!("dag retry {id} --file mended.yaml"));
    assert_eq!(mended["nodes"]["third"]["result"], r#"one ["old","new"]"#);
    assert_eq!(
        (
            home.read("calls").matches('1').count(),
            home.read("keys").lines().count()
        ),
        (1, 1)
    );

    assert_eq!(home.json(&format!("dag retry {id}"))["status"], "done");
    assert_eq!(
        home.json(&format!("dag retry {id} --from first"))["nodes"]["third"]["result"],
        r#"one ["new","new"]"#
    );
    assert_eq!(home.read("keys"), format!("{id}:first\n{id}:first:r1\n"));
    assert_eq!(home.read("hooks"), "failed\nfailed\ndone\ndone\n");
}

#[test]
fn a_failed_job_stays_until_removed_and_every_job_is_in_history() {
    let (ops, yaml) = (
        Receiver::ok(),
        "context: { ok: true }\nnodes: { a: { command: ['{{ context.ok }}'] } }",
    );
    let home = home_with("discord", &ops, "");
    let done = run(home.configure("alert_channel = 'news'"), yaml);
    let failed = home
        .run(r#"dag run dag.yaml --json --context '{"ok": false}'"#)
        .data();
    let ids = |line: &str| column(home.json(line)["jobs"].as_array().unwrap(), "id");
    assert_eq!(
        (ids("dag list"), ids("dag list --context ok=true")),
        (json!([failed["id"]]), json!([]))
    );
    assert_eq!(ids("dag history --context ok=true"), json!([done["id"]]));
    assert!(
        home.run(&format!("dag status {}", id(&done)))
            .stdout
            .contains("from history")
    );
    home.run(&format!("dag cancel {}", id(&done)))
        .failed(1, "is done");
    home.json(&format!("dag remove {}", id(&failed)));
    assert_eq!(
        (ids("dag list"), ids("dag history")),
        (json!([]), json!([failed["id"], done["id"]]))
    );
    home.run("dag status nope").failed(1, "no job");
    assert_eq!(ops.hits.count(), 1);
    assert!(ops.texts()[0].contains("failed at a: false exited with status 1"));
}

#[test]
fn unseen_passes_each_item_to_one_successful_run() {
    let home = home();
    home.write(
        "dag.yaml",
        r#"
nodes:
  new: { unseen: { items: "{{ context.items }}", key: "{{ item.n }}" } }
  use: { needs: new, command: ["{{ context.ok }}"] }
"#,
    );
    let sift = |items: &[u32], ok: bool| {
        let context = json!({ "items": items.iter().map(|n| json!({ "n": n })).collect::<Vec<_>>(), "ok": ok });
        let job = home
            .run(&format!("dag run dag.yaml --json --context '{context}'"))
            .data();
        (
            column(job["nodes"]["new"]["result"].as_array().unwrap(), "n"),
            id(&job).to_owned(),
        )
    };
    assert_eq!(
        sift(&[1], false).0,
        json!([]),
        "the first run only takes note, and the note outlives its failure"
    );
    let (items, failed) = sift(&[1, 2, 2], false);
    assert_eq!(items, json!([2]));
    assert_eq!(
        sift(&[1, 2, 3], true).0,
        json!([2, 3]),
        "a failed run has used up nothing"
    );
    assert_eq!(sift(&[1, 2, 3], true).0, json!([]));
    home.run(&format!("dag retry {failed}"))
        .failed(1, "--from new");
}

#[test]
fn a_run_sends_its_own_due_posts_and_no_others() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    home.queue("news", "not mine");
    let job = run(
        &home,
        r#"
nodes:
  now: { publish: { channel: news, body: "@everyone {{ 'x ' * 1200 }}" } }
  later: { publish: { channel: news, body: later, at: in 1h, key: k } }
  again: { needs: later, publish: { channel: news, body: again, key: k } }
"#,
    );
    assert_eq!(
        receiver
            .hits
            .all()
            .iter()
            .map(|hit| hit.json()["allowed_mentions"].clone())
            .collect::<Vec<_>>(),
        [(); 2].map(|()| json!({ "parse": [] }))
    );
    assert_eq!(
        job["nodes"]["again"]["result"],
        json!({ "id": job["nodes"]["later"]["result"]["id"], "existing": true })
    );
    let post = home.show(job["nodes"]["now"]["result"]["id"].as_str().unwrap());
    assert_eq!(
        post["metadata"]["origin"],
        format!("job {}, node now", id(&job))
    );
}

#[test]
fn a_job_goes_to_a_daemon_that_has_what_it_needs() {
    let home = home();
    home.write(
        "dag.yaml",
        "secrets: { token: { env: TOKEN } }\nnodes: { a: { value: '{{ secrets.token | length }}' } }",
    );
    home.run("dag run dag.yaml").failed(1, "TOKEN is not set");
    let lacking = home.daemon("--poll-interval 3600");
    let job = home.json("dag submit dag.yaml");
    lacking.wait_for("job is waiting for a daemon that can run it");
    let able = testkit::Process::start(
        home.command("content schedule daemon")
            .env("TOKEN", "abcdef"),
    );
    assert_eq!(
        home.json(&format!("dag wait {}", id(&job)))["nodes"]["a"]["result"],
        6
    );
    able.wait_for(&format!("node done job={} node=a", id(&job)));
    able.wait_for("job done");
}

#[test]
fn a_mended_list_is_run_afresh_and_a_mended_condition_is_asked_again() {
    let home = home();
    let nodes = "nodes:\n  each: { for_each: '{{ context.list }}', env: { X: '{{ item }}' }, shell: '[ $X != bad ] && echo $X ${AK_IDEMPOTENCY_KEY#*:}' }\n  \
        maybe: { when: context.on, value: 1 }";
    let failed = run(
        &home,
        &format!("context: {{ list: [a, bad], on: false }}\n{nodes}"),
    );
    let retry = |yaml: &str| {
        home.write("other.yaml", yaml).run(&format!(
            "dag retry {} --file other.yaml --json",
            id(&failed)
        ))
    };
    retry("nodes: { unrelated: { value: 1 } }").failed(3, "no node in common");
    let mended = retry(&format!("context: {{ list: [x, y], on: true }}\n{nodes}")).data();
    assert_eq!(
        each(&mended, "result"),
        json!({ "each": ["x each:0:r1", "y each:1:r1"], "maybe": 1 })
    );
}

#[test]
fn run_and_wait_fail_when_a_due_post_did_not_go_out() {
    const POST: &str = "nodes: { a: { publish: { channel: news, body: hi } } }";
    for (status, keys, outcome) in [
        (
            400,
            "max_attempts = 1",
            "failed, and `ak content queue retry",
        ),
        (400, "", "stays queued"),
        (503, "", "stays queued"),
    ] {
        let receiver = Receiver::new(move |_| testkit::Answer::new(status, "no"));
        let home = home_with("discord", &receiver, keys);
        let ran = home.write("dag.yaml", POST).run("dag run dag.yaml --json");
        assert_done_but(&ran, outcome);

        let home = home_with("discord", &receiver, keys);
        let _daemon = home.daemon("--poll-interval 3600");
        let job = super::submit(&home, POST);
        assert_done_but(&home.run(&format!("dag wait {job} --json")), outcome);
    }
}

#[test]
fn a_failed_post_no_longer_counts_once_its_node_has_run_again() {
    let receiver = Receiver::script([testkit::Answer::new(400, "no"), testkit::Answer::ok()]);
    let home = home_with("discord", &receiver, "max_attempts = 1");
    home.write(
        "dag.yaml",
        "nodes: { a: { publish: { channel: news, body: hi } } }",
    );
    let ran = home.run("dag run dag.yaml --json");
    assert_done_but(&ran, "not all its posts went out");
    let job = ran.data();
    home.json(&format!("dag retry {} --from a", id(&job)));
    assert_eq!(receiver.texts(), ["hi", "hi"]);
}

#[test]
fn a_failed_on_complete_raises_an_alert_and_a_retry_runs_it_again() {
    let alerts = Receiver::ok();
    let home = home_with("discord", &alerts, "");
    home.configure("alert_channel = 'news'");
    let job = run(
        &home,
        "nodes: { a: { value: 1 } }\non_complete: { command: [cat, note] }",
    );
    assert_eq!(job["status"], "done");
    assert!(alerts.texts()[0].contains("cat exited with status 1"));
    let retried = home
        .write("note", "hi")
        .json(&format!("dag retry {}", id(&job)));
    assert_eq!(retried["on_complete"]["result"], "hi");
    assert_eq!(alerts.texts().len(), 1);
}

#[track_caller]
fn assert_done_but(ran: &testkit::Ran, problem: &str) {
    assert_eq!(ran.data()["status"], "done");
    assert_eq!(ran.status, Some(1));
    assert!(ran.stderr.contains(problem), "{}", ran.stderr);
}
