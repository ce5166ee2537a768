//! A retry: which of a job's rows are kept, and which are done again.

use std::collections::HashSet;
use std::sync::Arc;

use crate::dag::graph::Graph;
use crate::model::error::{Error, Result};
use crate::model::job::{JobStatus, NodeStatus, ON_COMPLETE, StoredJob, TaskState};
use crate::model::text::suggest;

/// `job` made ready to go on under `graph`, which may be a mended one.
///
/// Finished results are kept, except those of the node `from` and all that is downstream of it.
pub fn for_retry(mut job: StoredJob, graph: &Arc<Graph>, from: Option<&str>) -> Result<StoredJob> {
    let (id, status) = (job.record.id.clone(), job.record.status);
    if status == JobStatus::Cancelled {
        return Err(Error::WrongJobStatus { id, status, action: "retried" });
    }
    let mut redone = HashSet::new();
    if let Some(from) = from {
        let unknown = || {
            let names: Vec<&str> = graph.spec.nodes.keys().map(String::as_str).collect();
            Error::UnknownNode { name: from.to_owned(), hint: suggest(from, &names) }
        };
        let index = graph.index(from).ok_or_else(unknown)?;
        redone = graph.downstream(index);
        redone.insert(index);
    }
    let sifts_again = redone.iter().any(|index| graph.nodes[*index].kind.name == "unseen");
    if job.superseded && !sifts_again {
        let node = graph.nodes.iter().find(|node| node.kind.name == "unseen").map(|node| node.name.to_string());
        node.map_or(Ok(()), |node| Err(Error::Superseded { id, node }))?;
    }

    let is_settled = |index: usize, state: &TaskState| match state.status {
        NodeStatus::Failed => graph.node(index).optional,
        status => matches!(status, NodeStatus::Done | NodeStatus::Skipped),
    };
    let nodes = job.tasks.iter().filter(|(name, _)| name.item.is_none());
    let settled = nodes.filter_map(|(name, state)| graph.index(&name.node).filter(|index| is_settled(*index, state)));
    let settled: HashSet<usize> = settled.filter(|index| !redone.contains(index)).collect();
    let old_spec = std::mem::replace(&mut job.spec, graph.spec.clone());
    job.tasks.retain_mut(|(name, state)| {
        let Some(index) = graph.index(&name.node) else { return false };
        let fresh =
            TaskState { attempts: state.attempts, usage: state.usage, round: state.round, ..TaskState::default() };
        let list_changed =
            old_spec.nodes.get(&*name.node).is_some_and(|old| old.for_each != graph.node(index).for_each);
        if redone.contains(&index) || (&*name.node == ON_COMPLETE && state.status.has_ended()) {
            // Work that a person asks for again is new work, with a new idempotency key.
            *state = TaskState { round: state.round + 1, ..fresh };
            return name.item.is_none();
        }
        if !settled.contains(&index)
            && !matches!(state.status, NodeStatus::Done | NodeStatus::Skipped | NodeStatus::Waiting)
        {
            *state = fresh;
        }
        name.item.is_none() || settled.contains(&index) || !list_changed
    });

    if let Some(context) = Arc::make_mut(&mut job.context).as_object_mut() {
        // A default that the mended file changes applies, unless the job had overridden it.
        for (key, default) in &graph.spec.context {
            if context.get(key) == old_spec.context.get(key) {
                context.insert(key.clone(), default.clone());
            }
        }
    }
    (job.record.status, job.record.completed_at, job.record.in_registry) = (JobStatus::Running, None, true);
    Ok(job)
}
