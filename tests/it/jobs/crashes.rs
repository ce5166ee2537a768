//! Jobs through `kill -9` and SIGTERM.

use std::collections::HashMap;

use serde_json::json;
use testkit::{Receiver, Signal};

use super::{each, id, is_alive, pids};
use crate::{home, home_with};

/// The second node hangs the first time, and the second time reports which of its old processes still live.
const HANGS_ONCE: &str = r#"
nodes:
  first: { shell: "echo ran >> first; echo kept" }
  second:
    needs: first
    shell: |
      echo $AK_IDEMPOTENCY_KEY >> keys
      if [ -e pids ]; then for p in $(cat pids); do grep -qs '^State:.[^Z]' /proc/$p/status && echo alive; done; exit 0; fi
      setsid sleep 1000 & echo $! >> pids
      echo $$ >> pids; sleep 1000
"#;

#[test]
fn a_daemon_resumes_a_job_and_no_old_copy_of_its_command_still_runs() {
    for signal in [Signal::KILL, Signal::TERM] {
        let home = home();
        let job = home
            .write("dag.yaml", HANGS_ONCE)
            .json("dag submit dag.yaml");
        let daemon = home.daemon("");
        let old = pids(&home, "pids", 2);
        home.write(
            "dag.yaml",
            "a job keeps the definition that it started with",
        );
        daemon.end_with(signal);
        testkit::eventually(|| (!old.iter().any(|pid| is_alive(pid))).then_some(()));

        let _daemon = home.daemon("--poll-interval 3600");
        let ended = home.json(&format!("dag wait {}", id(&job)));
        assert_eq!(
            each(&ended, "result"),
            json!({ "first": "kept", "second": "" })
        );
        assert_eq!(
            (home.read("first"), home.read("keys")),
            ("ran\n".into(), format!("{}:second\n", id(&job)).repeat(2))
        );
    }
}

#[test]
fn a_dead_run_is_stopped_and_no_daemon_resumes_it() {
    let home = home();
    let _daemon = home.daemon("");
    let running = home.write("dag.yaml", HANGS_ONCE).spawn("dag run dag.yaml");
    pids(&home, "pids", 2);
    let job = home.json("dag list")["jobs"][0].take();
    let waiting = home.spawn(&format!("dag wait {} --json", id(&job)));
    running.end_with(Signal::KILL);
    let stopped = waiting.wait().data();
    assert_eq!(
        (&stopped["status"], each(&stopped, "status")),
        (
            &json!("stopped"),
            json!({ "first": "done", "second": "pending" })
        )
    );
    assert_eq!(
        each(&home.json(&format!("dag retry {}", id(&job))), "result"),
        json!({ "first": "kept", "second": "" })
    );
}

#[test]
fn kills_anywhere_rerun_no_finished_node_and_queue_each_post_once() {
    const STEPS: usize = 120;
    let (steps, chat) = (Receiver::ok(), Receiver::ok());
    let home = home_with("webhook", &chat, "");
    let node = |n: usize| {
        let needs = if n == 0 {
            String::new()
        } else {
            format!("needs: post{}, ", n - 1)
        };
        let url = steps.url(&format!("/{n}"));
        format!(
            "  call{n}: {{ {needs}http: '{url}' }}\n  post{n}: {{ needs: call{n}, publish: {{ channel: news, body: '{n}' }} }}\n"
        )
    };
    let job = home
        .write(
            "dag.yaml",
            format!("nodes:\n{}", (0..STEPS).map(node).collect::<String>()),
        )
        .json("dag submit dag.yaml");
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..12 {
        let (seen, daemon) = (steps.hits.count(), home.spawn("content schedule daemon"));
        steps.wait_for((seen + random.usize(1..8)).min(STEPS));
        for _ in 0..random.u32(..60_000) {
            std::hint::spin_loop();
        }
        daemon.end_with(Signal::KILL);
    }
    assert_eq!(
        home.json(&format!("dag retry {}", id(&job)))["status"],
        "done"
    );

    let mut keys = HashMap::new();
    let order: Vec<usize> = steps
        .hits
        .all()
        .iter()
        .map(|hit| hit.uri.path()[1..].parse().unwrap())
        .collect();
    assert!(
        order.is_sorted(),
        "a step is repeated only while it is the unfinished one: {order:?}"
    );
    for hit in steps.hits.all() {
        assert_eq!(
            keys.entry(hit.uri.clone())
                .or_insert(hit.header("idempotency-key").to_owned()),
            hit.header("idempotency-key")
        );
    }
    assert_eq!((keys.len(), home.posts().len()), (STEPS, STEPS));
}

#[test]
fn cancelling_a_dead_run_ends_what_it_left_behind() {
    let home = home();
    let running = home.write("dag.yaml", HANGS_ONCE).spawn("dag run dag.yaml");
    let old = pids(&home, "pids", 2);
    let job = home.json("dag list")["jobs"][0].take();
    running.end_with(Signal::KILL);
    home.json(&format!("dag cancel {}", id(&job)));
    testkit::eventually(|| (!old.iter().any(|pid| is_alive(pid))).then_some(()));
}
