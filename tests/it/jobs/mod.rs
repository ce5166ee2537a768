//! DAG jobs through the real binary.

mod approvals;
mod backlog;
mod backstop;
mod commands;
mod crashes;
mod examples;
mod feeds;
mod flow;
mod http;
mod llm;
mod poison;
mod secrets;
mod sources;
mod templates;
mod unseen;
mod validation;

use serde_json::Value;
use testkit::Home;

/// Runs a DAG with these `nodes`, and returns the job, however it ended.
#[track_caller]
fn run(home: &Home, yaml: &str) -> Value {
    let ran = home.write("dag.yaml", yaml).run("dag run dag.yaml --json");
    assert!(!ran.stdout.is_empty(), "{}", ran.stderr);
    let job = ran.data();
    assert_eq!(
        ran.status,
        Some((job["status"] != "done").into()),
        "{}",
        ran.stderr
    );
    job
}

/// Submits a DAG, and returns the job's id.
#[track_caller]
fn submit(home: &Home, yaml: &str) -> String {
    id(&home
        .write("submitted.yaml", yaml)
        .json("dag submit submitted.yaml"))
    .to_owned()
}

/// The job once it has ended, however it did.
#[track_caller]
fn ended(home: &Home, id: &str) -> Value {
    home.run(&format!("dag wait {id} --json")).data()
}

/// One field of every node.
fn each(job: &Value, field: &str) -> Value {
    job["nodes"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, node)| (name.clone(), node[field].clone()))
        .collect()
}

#[track_caller]
fn error<'a>(job: &'a Value, node: &str) -> &'a str {
    job["nodes"][node]["error"]
        .as_str()
        .unwrap_or_else(|| panic!("{node} has no error: {job:#}"))
}

fn id(job: &Value) -> &str {
    job["id"].as_str().unwrap()
}

/// The ids of the processes that a command wrote to `file`, once there are `count`.
fn pids(home: &Home, file: &str, count: usize) -> Vec<String> {
    testkit::eventually(|| {
        Some(
            home.read(file)
                .lines()
                .map(str::to_owned)
                .collect::<Vec<_>>(),
        )
        .filter(|pids| pids.len() >= count)
    })
}

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
