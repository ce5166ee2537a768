use serde_json::json;
use testkit::{Receiver, Signal};

use super::{each, id, run};
use crate::{home, home_with};

const REVIEWED: &str = r#"
nodes:
  other: { value: 1 }
  review: { approval: { message: draft, notify: news } }
  post: { needs: [review, other], publish: { channel: news, body: "{{ nodes.review.result }}" } }
  after: { needs: [post, other], value: 1 }
"#;

#[test]
fn an_edited_approval_reaches_a_run_in_another_process() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    let running = home
        .write("dag.yaml", REVIEWED)
        .spawn("dag run dag.yaml --json");
    let notice = receiver.wait_for(1)[0].text();
    let job = &home.json("status")["waiting_approvals"][0];
    assert!(
        notice.contains(&format!("ak dag approve {} 'review'", id(job)))
            && notice.ends_with("draft")
    );
    home.run(&format!("dag approve {} post", id(job)))
        .failed(1, "these wait: review");
    home.json(&format!("dag approve {} review --message final", id(job)));
    running.wait().succeeded();
    assert_eq!(receiver.texts()[1], "final");
    home.run(&format!("dag reject {} review", id(job)))
        .failed(1, "does not wait");
}

#[test]
fn a_waiting_approval_survives_a_kill_and_can_be_decided_with_no_daemon() {
    for (decision, status, posts) in [("approve", "done", 2), ("reject", "skipped", 1)] {
        let receiver = Receiver::ok();
        let home = home_with("discord", &receiver, "");
        let job = home.write("dag.yaml", REVIEWED).json("dag submit dag.yaml");
        let daemon = home.daemon("");
        daemon.wait_for("job waiting");
        daemon.wait_for("published");
        daemon.stop();
        home.daemon("").end_with(Signal::KILL);
        assert_eq!(
            home.json(&format!("dag status {}", id(&job)))["status"],
            "waiting"
        );
        home.json(&format!("dag {decision} {} review", id(&job)));
        let _daemon = home.daemon("");
        let ended = home.json(&format!("dag wait {}", id(&job)));
        assert_eq!(
            each(&ended, "status"),
            json!({ "other": "done", "review": status, "post": status, "after": status })
        );
        receiver.wait_for(posts);
        assert_eq!(home.posts().len(), posts);
    }
}

#[test]
fn a_rejected_item_is_left_out() {
    let home = home();
    let daemon = home.daemon("--poll-interval 3600");
    let job = home
        .write(
            "dag.yaml",
            "nodes: { ok: { category: one, for_each: [a, b, c], approval: '{{ item }}' } }",
        )
        .json("dag submit dag.yaml");
    daemon.wait_for("job waiting");
    for decision in [
        "approve {} ok[2]",
        "reject {} ok[1]",
        "approve {} ok[0] --message A",
    ] {
        home.json(&format!("dag {}", decision.replace("{}", id(&job))));
    }
    assert_eq!(
        home.json(&format!("dag wait {}", id(&job)))["nodes"]["ok"]["result"],
        json!(["A", "c"])
    );
}

#[test]
fn an_approval_that_times_out_is_skipped_with_all_that_needs_it() {
    let (home, yaml) = (
        home(),
        "nodes: { ask: { timeout: 100ms, approval: hi }, then: { needs: ask, value: 1 } }",
    );
    let here = run(&home, yaml);
    let _daemon = home.daemon("--poll-interval 3600");
    let there = home.json(&format!(
        "dag wait {}",
        id(&home.json("dag submit dag.yaml"))
    ));
    for job in [here, there] {
        assert_eq!(
            each(&job, "status"),
            json!({ "ask": "skipped", "then": "skipped" })
        );
    }
}

#[test]
fn nothing_goes_on_that_was_not_approved() {
    let job = run(
        &home(),
        r#"
nodes:
  broken: { optional: true, approval: "{{ context.nope }}" }
  after_broken: { needs: broken, value: 1 }
  none: { for_each: [a, b], timeout: 10ms, approval: "{{ item }}" }
  after_none: { needs: none, value: 1 }
"#,
    );
    assert_eq!(
        each(&job, "status"),
        json!({ "broken": "failed", "after_broken": "blocked", "none": "skipped", "after_none": "skipped" })
    );
}

#[test]
fn of_two_edits_at_once_one_is_used_with_its_type_and_the_other_is_refused() {
    let home = home();
    let running = home
        .write(
            "dag.yaml",
            "nodes: { ask: { approval: { message: { n: 0 } } } }",
        )
        .spawn("dag run dag.yaml --json");
    let job = testkit::eventually(|| home.json("status")["waiting_approvals"].get(0).cloned());
    let approvers = [1, 2].map(|n| {
        home.spawn(&format!(
            "dag approve {} ask --message '{{\"n\": {n}}}'",
            id(&job)
        ))
    });
    let winners: Vec<_> = approvers
        .into_iter()
        .zip(1..)
        .filter_map(|(approver, n)| {
            (approver.wait().status == Some(0)).then_some(json!({ "n": n }))
        })
        .collect();
    assert_eq!(
        winners,
        [running.wait().data()["nodes"]["ask"]["result"].take()]
    );
}

#[test]
fn a_refused_decision_says_how_far_its_node_is() {
    let home = home();
    let job = super::submit(
        &home,
        "nodes: { first: { value: 1 }, ask: { needs: first, approval: hi }, more: { approval: hi } }",
    );
    let approve = |node: &str| home.run(&format!("dag approve {job} {node}"));
    approve("ask").failed(1, "the job has not got that far yet");
    approve("frist").failed(2, "did you mean `first`?");
    let daemon = home.daemon("");
    daemon.wait_for("job waiting");
    approve("first").failed(1, "it is done already; these wait: ask, more");
    home.json(&format!("dag reject {job} ask --reason dull"));
    approve("ask").failed(1, "it was not approved (rejected: dull)");
}

#[test]
fn on_complete_cannot_be_an_approval() {
    home()
        .write(
            "dag.yaml",
            "nodes: { a: { value: 1 } }\non_complete: { approval: hi }",
        )
        .run("dag validate dag.yaml")
        .failed(3, "dag.yaml:2: `on_complete` cannot wait");
}

/// The requests are stored with no nudge and no asker, as if that had died, while the job is about to leave memory.
#[test]
fn a_stored_request_wakes_a_job_that_was_released_before_it_was_applied() {
    let gate = testkit::Gate::default();
    let receiver = Receiver::new({
        let gate = gate.clone();
        move |_| testkit::Answer::ok().behind(&gate)
    });
    let home = home();
    let daemon = home.daemon("--poll-interval 3600");
    let nodes = format!(
        "nodes: {{ ask: {{ approval: hi }}, slow: {{ http: '{}' }} }}",
        receiver.url("/")
    );
    // A large job is loaded by another road than a small one.
    let large = format!("context: {{ filler: {} }}\n{nodes}", "x".repeat(300 << 10));
    let jobs = [nodes, large].map(|yaml| super::submit(&home, &yaml));
    receiver.wait_for(2);
    daemon.wait_for_lines(2, "node waiting");
    let approve = r#"{"Approve":{"task":{"node":"ask","item":null},"message":null}}"#;
    crate::tamper(
        &home,
        &format!(
            "INSERT INTO requests SELECT seq, seq, '{approve}' FROM jobs;
            INSERT INTO requests SELECT seq + 10, seq, 'unreadable' FROM jobs"
        ),
    );
    gate.open();
    for job in jobs {
        assert_eq!(super::ended(&home, &job)["status"], "done");
    }
}
