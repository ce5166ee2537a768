//! Many jobs, and large ones: those that can only wait stay in the store, and long lists come in pages.

use ak::Service;
use ak::dag::Dag;
use ak::dag::messages::{CreateJob, Placement};
use futures_util::future::join_all;
use serde_json::{Value, json};
use testkit::{Answer, Gate, Home, Receiver};

use super::{ended, id, run, submit};
use crate::{column, home, tamper};

fn submit_many(home: &Home, count: usize, yaml: &str) {
    let dag = Dag::from_yaml(yaml, &home.path("many.yaml")).unwrap();
    actix::System::new().block_on(async {
        let ak = Service::start(crate::options(home)).unwrap();
        let create = |n: usize| {
            let context = json!({ "parity": n % 2 }).as_object().unwrap().clone();
            ak.registry.send(CreateJob {
                id: None,
                dag: dag.clone(),
                context,
                placement: Placement::Daemon,
            })
        };
        assert!(
            join_all((0..count).map(create))
                .await
                .into_iter()
                .all(|id| id.unwrap().is_ok())
        );
        ak.stop().await.unwrap();
    });
}

fn jobs(home: &Home, command: &str) -> Vec<Value> {
    serde_json::from_value(home.json(command)["jobs"].take()).unwrap()
}

#[test]
fn jobs_in_a_retry_delay_hold_up_no_other() {
    let (home, server) = (home(), Receiver::script([Answer::new(500, "")]));
    let yaml = format!(
        "nodes: {{ a: {{ retry: {{ attempts: 2, delay: 1h }}, http: '{}' }} }}",
        server.url("/")
    );
    submit_many(&home, 1100, &yaml);
    let daemon = home.daemon("");
    daemon.wait_for_lines(1100, "node will retry");
    assert_eq!(
        ended(&home, &submit(&home, "nodes: { a: { value: 1 } }"))["status"],
        "done"
    );
    assert_eq!(server.hits.count(), 1100);
}

#[test]
fn a_long_line_waits_in_the_store_and_other_categories_pass_it() {
    let (home, gate) = (home(), Gate::default());
    let server = Receiver::script([Answer::ok().behind(&gate)]);
    submit_many(
        &home,
        400,
        &format!(
            "nodes: {{ a: {{ category: narrow, http: '{}' }} }}",
            server.url("/")
        ),
    );
    let daemon = home.daemon("--poll-interval 3600");
    assert_eq!(
        ended(&home, &submit(&home, "nodes: { a: { value: 1 } }"))["status"],
        "done"
    );
    let last = jobs(&home, "dag list").pop().unwrap();
    assert_eq!(last["waits_for"], "a slot in the category `narrow`");
    home.json(&format!("dag cancel {}", id(&last)));

    gate.open();
    daemon.wait_for_lines(400, "job done");
    assert_eq!(
        (server.hits.count(), jobs(&home, "dag list").len()),
        (399, 0)
    );
}

/// A DAG that holds more than the budget in results while it waits for `server`.
fn memory_hog(server: &Receiver) -> String {
    format!(
        "nodes: {{ fill: {{ for_each: {:?}, shell: 'head -c 15000000 /dev/zero | tr \"\\0\" a' }}, hold: {{ needs: fill, http: '{}' }} }}",
        [0; 14],
        server.url("/")
    )
}

#[test]
fn a_large_job_waits_while_others_hold_the_memory() {
    let (home, gate) = (home(), Gate::default());
    let server = Receiver::script([Answer::ok().behind(&gate)]);
    let holder = memory_hog(&server);
    let (holder, _daemon) = (submit(&home, &holder), home.daemon("--poll-interval 3600"));
    server.wait_for(1);
    let large = submit(
        &home,
        &json!({ "context": { "text": "x".repeat(300_000) }, "nodes": { "a": { "value": 1 } } })
            .to_string(),
    );
    assert_eq!(
        ended(&home, &submit(&home, "nodes: { a: { value: 1 } }"))["status"],
        "done"
    );
    assert_eq!(
        home.json(&format!("dag status {large}"))["waits_for"],
        "other large jobs to end"
    );
    gate.open();
    assert_eq!(ended(&home, &large)["status"], "done");
    assert_eq!(id(&jobs(&home, "dag history")[1]), holder);
}

#[test]
fn long_lists_come_whole_and_in_order() {
    let home = home();
    submit_many(&home, 2100, "nodes: { a: { value: 1 } }");
    let mut ids = column(&jobs(&home, "dag list"), "id")
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(ids.len(), 2100);
    assert!(ids.is_sorted_by(|a, b| a.as_str() < b.as_str()));

    // Jobs that end in one commit have the same time, so a page may end among equals.
    tamper(
        &home,
        "UPDATE jobs SET status = 3, registered = 0, wake_at = NULL, completed_at = 1",
    );
    ids.reverse();
    assert_eq!(column(&jobs(&home, "dag history"), "id"), json!(ids));
    assert_eq!(
        home.run("dag history --limit 2050").stdout.lines().count(),
        1 + 2050
    );
    let odd: Vec<&Value> = ids.iter().step_by(2).collect();
    assert_eq!(
        column(&jobs(&home, "dag history --context parity=1"), "id"),
        json!(odd)
    );
}

#[test]
fn a_large_job_is_pruned_to_its_last_row_and_the_next_job_inherits_none() {
    let home = home();
    let large = run(
        &home,
        "nodes: { each: { for_each: '{{ range(2500) | list }}', value: 1 } }",
    );
    let daemon = home.configure("retention = '0s'").daemon("");
    daemon.wait_for("pruned");
    daemon.stop();
    home.run(&format!("dag status {}", id(&large)))
        .failed(1, id(&large));

    let next = run(
        &home,
        "nodes: { each: { for_each: [7], value: '{{ item }}' } }",
    );
    let stored = home.json(&format!("dag status {}", id(&next)));
    assert_eq!(stored["nodes"]["each"]["result"], json!([7]));
    assert!(
        home.json(&format!("dag logs {}", id(&next)))["lines"]
            .as_array()
            .unwrap()
            .len()
            < 10
    );
}

#[test]
fn a_job_that_is_parked_with_tasks_running_loses_none_of_their_results() {
    let (home, holding, fetching) = (home(), Gate::default(), Gate::default());
    let holder_server = Receiver::script([Answer::ok().behind(&holding)]);
    let text = "x".repeat(300_000);
    let server = Receiver::script([
        Answer::new(200, text.clone()),
        Answer::new(200, text).behind(&fetching),
    ]);
    let daemon = home.daemon("--poll-interval 3600");
    submit(&home, &memory_hog(&holder_server));
    holder_server.wait_for(1);

    let lengths = "{{ nodes.get.result | map(attribute='body') | map('length') | list }}";
    let nodes = json!({
        "get": { "for_each": [1, 2, 3], "http": server.url("/") },
        "lengths": { "needs": "get", "for_each": lengths, "value": "{{ item }}" },
    });
    let job = submit(&home, &json!({ "nodes": nodes }).to_string());
    daemon.wait_for(&format!("node done job={job}"));
    fetching.open();
    daemon.wait_for(&format!("node done job={job} node=get "));
    assert_eq!(
        home.json(&format!("dag status {job}"))["waits_for"],
        "other large jobs to end"
    );
    holding.open();
    assert_eq!(
        ended(&home, &job)["nodes"]["lengths"]["result"],
        json!([300_000, 300_000, 300_000])
    );
    assert_eq!(server.hits.count(), 3);
}
