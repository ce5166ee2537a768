//! A retry: which of a job's rows are kept, and which are done again.

use std::collections::HashSet;

use crate::dag::graph::Graph;
use crate::dag::lineage;
use crate::dag::nodes::{Role, kind_of};
use crate::model::error::{ContentError, Error, Result};
use crate::model::job::{JobStatus, NodeStatus, Spec, StoredJob, Suspension, TaskRow, TaskState};
use crate::model::json::Json;
use crate::model::text::suggest;

/// `job` made ready to go on under `graph`, which may be a mended one.
///
/// Finished results are kept, except those of the node `from` and all that is downstream of it.
pub fn for_retry(mut job: StoredJob, graph: &Graph, from: Option<&str>) -> Result<StoredJob> {
    if job.record.status == JobStatus::Cancelled {
        return Err(Error::WrongJobStatus {
            id: job.record.id,
            status: JobStatus::Cancelled,
            action: "retried",
        });
    }
    let is_unloadable = job.spec.nodes.is_empty();
    if is_unloadable {
        return Err(ContentError::Format(job.record.error.unwrap_or_default()).into());
    }
    let mut redone = match from {
        Some(from) => node_and_downstream(graph, from)?,
        None => HashSet::new(),
    };
    check_items_are_still_its_own(&job, graph, &redone)?;
    if graph
        .spec
        .nodes
        .keys()
        .all(|name| !job.spec.nodes.contains_key(name))
    {
        let problem = "that file has no node in common with the job; is it the right one?";
        return Err(ContentError::Format(problem.into()).into());
    }

    let context = with_mended_defaults(&job.context, &job.spec, &graph.spec);
    let has_new_context = context != job.context;
    let mut settled = HashSet::new();
    for TaskRow { name, state } in &job.tasks {
        let Some(index) = graph.index(&name.node) else {
            continue;
        };
        if name.item.is_some() {
            continue;
        }
        let is_optional_failure = state.status == NodeStatus::Failed && graph.node(index).optional;
        if Some(index) == graph.hook() {
            if state.status.has_ended() {
                redone.insert(index);
            }
        } else if is_finished(state) || is_optional_failure {
            settled.insert(index);
        } else if has_new_list(graph, index, &job.spec, has_new_context) {
            redone.insert(index);
        }
    }

    for node in 0..graph.nodes.len() {
        let is_kept = |node| settled.contains(&node) && !redone.contains(&node);
        if !is_kept(node) && lineage::list_of_sources(graph, node).is_some() {
            let mut steps = lineage::steps_before(graph, node).into_iter();
            let changed = steps.find(|step| {
                is_kept(*step) && has_new_list(graph, *step, &job.spec, has_new_context)
            });
            if let Some(step) = changed {
                return Err(lost_sources(graph, node, step));
            }
        }
    }

    job.tasks = revise_tasks(job.tasks, graph, &redone, &settled);
    job.spec = graph.spec.clone();
    job.context = context;
    job.record.status = JobStatus::Running;
    job.record.completed_at = None;
    job.record.in_registry = true;
    job.record.error = None;
    Ok(job)
}

/// The results of `step` are for its old list, and would be paired with the sources of its new one.
fn lost_sources(graph: &Graph, node: usize, step: usize) -> Error {
    let node = &graph.nodes[node].name;
    let step = &graph.nodes[step].name;
    let problem = format!(
        "`{node}` uses `source`, and that file may change the list of `{step}`; retry from `{step}`"
    );
    ContentError::Format(problem).into()
}

fn node_and_downstream(graph: &Graph, name: &str) -> Result<HashSet<usize>> {
    let Some(index) = graph.index(name) else {
        let names: Vec<&str> = graph.spec.nodes.keys().map(String::as_str).collect();
        return Err(Error::UnknownNode {
            name: name.to_owned(),
            hint: suggest(name, &names),
        });
    };
    let mut nodes = graph.downstream(index);
    nodes.insert(index);
    Ok(nodes)
}

/// A job whose items a later job has taken over can go on only by finding its items anew.
fn check_items_are_still_its_own(
    job: &StoredJob,
    graph: &Graph,
    redone: &HashSet<usize>,
) -> Result<()> {
    let holds_items = |index: &usize| kind_of(graph.node(*index)).role == Role::HoldsItems;
    if !job.superseded || redone.iter().any(holds_items) {
        return Ok(());
    }
    match (0..graph.nodes.len()).find(holds_items) {
        Some(index) => Err(Error::Superseded {
            id: job.record.id.clone(),
            node: graph.nodes[index].name.to_string(),
        }),
        None => Ok(()),
    }
}

/// A default that the mended file changes applies, unless the job had overridden it.
fn with_mended_defaults(context: &Json, old: &Spec, mended: &Spec) -> Json {
    let Some(mut members) = context.members() else {
        return context.clone();
    };
    for (key, default) in &mended.context {
        let present = members.get(key).map(Json::to_value);
        if present.as_ref() == old.context.get(key) {
            members.insert(key.clone(), Json::of(default));
        }
    }
    Json::of(&members)
}

/// A skipped node is not finished, since its condition may have been mended. A rejection stands.
fn is_finished(state: &TaskState) -> bool {
    state.status == NodeStatus::Done || state.is_rejected
}

/// Whether the node's `for_each` may now give other items than those that its rows are for.
fn has_new_list(graph: &Graph, index: usize, old: &Spec, has_new_context: bool) -> bool {
    let list = &graph.node(index).for_each;
    let old_node = old.nodes.get(&*graph.nodes[index].name);
    let is_rewritten = old_node.is_some_and(|node| node.for_each != *list);
    // Any mention of the word counts, because redoing too much is safer than mixing two lists.
    let may_read_context = list
        .as_ref()
        .is_some_and(|list| list.to_string().contains("context"));
    is_rewritten || (may_read_context && has_new_context)
}

/// The `redone` nodes start afresh, the `settled` ones keep all their rows, and the others keep what is finished.
fn revise_tasks(
    tasks: Vec<TaskRow>,
    graph: &Graph,
    redone: &HashSet<usize>,
    settled: &HashSet<usize>,
) -> Vec<TaskRow> {
    let mut revised = Vec::new();
    for TaskRow { name, state } in tasks {
        let Some(index) = graph.index(&name.node) else {
            continue;
        };
        let fresh = TaskState {
            attempts: state.attempts,
            usage: state.usage,
            round: state.round,
            ..TaskState::default()
        };
        let still_waits = state.status == NodeStatus::Waiting
            || state
                .suspension
                .as_ref()
                .is_some_and(Suspension::is_asked_by_kind);
        let state = if redone.contains(&index) {
            if name.item.is_some() {
                continue;
            }
            // This is new work, so it gets a new idempotency key.
            TaskState {
                round: state.round + 1,
                ..fresh
            }
        } else if settled.contains(&index) || is_finished(&state) || still_waits {
            state
        } else {
            fresh
        };
        revised.push(TaskRow { name, state });
    }
    revised
}
