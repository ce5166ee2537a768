//! Which items a task is about. Those of a post stay seen even if the job fails, and those of a failed task come back.

use super::items::digest_of_item;
use super::scopes::digest_of_node;
use crate::dag::graph::Graph;
use crate::dag::nodes::{Role, kind_of};
use crate::dag::scope::{Key, TaskScope};
use crate::model::seen::{Carried, Missed};

/// The items of `unseen` nodes that a post from `task` is about.
pub fn carried_by(task: &TaskScope) -> Option<Carried> {
    let graph = &task.job.graph;
    let mut givers = givers_before(task);
    if task.item.is_none() {
        // Where items get posts of their own, one post beside those is a heading or a notice, and not a digest.
        givers.retain(|giver| !has_post_for_each_item(graph, *giver, task.node));
    }
    if givers.is_empty() {
        return None;
    }
    let nodes = givers.into_iter().map(|giver| digest_of_node(task, giver));
    Some(Carried {
        nodes: nodes.collect(),
        items: digests_of_own_items(task),
        lacks_missed_items: comes_after_optional_items(graph, task.node),
    })
}

/// The items of `unseen` nodes that `task`, which has failed, was about.
pub fn missed_by(task: &TaskScope) -> Option<Missed> {
    let givers = givers_before(task);
    if givers.is_empty() {
        return None;
    }
    let nodes = givers.into_iter().map(|giver| digest_of_node(task, giver));
    Some(Missed {
        nodes: nodes.collect(),
        items: digests_of_own_items(task),
    })
}

/// The `unseen` nodes that `task` comes after.
fn givers_before(task: &TaskScope) -> Vec<usize> {
    let graph = &task.job.graph;
    if !graph.holds_items || Some(task.node) == graph.hook() {
        return Vec::new();
    }
    let mut givers = Vec::from_iter(graph.upstream(task.node));
    givers.retain(|node| kind_of(graph.node(*node)).role == Role::HoldsItems);
    givers
}

fn comes_after_optional_items(graph: &Graph, node: usize) -> bool {
    let mut steps = graph
        .upstream(node)
        .into_iter()
        .map(|step| graph.node(step));
    steps.any(|step| step.optional && step.for_each.is_some())
}

/// Whether a node of the same kind as `poster` comes after `giver`, and has `for_each`.
fn has_post_for_each_item(graph: &Graph, giver: usize, poster: usize) -> bool {
    let kind = kind_of(graph.node(poster)).name;
    graph
        .downstream(giver)
        .into_iter()
        .map(|node| graph.node(node))
        .any(|node| kind_of(node).name == kind && node.for_each.is_some())
}

fn digests_of_own_items(task: &TaskScope) -> Vec<i64> {
    let mut digests = Vec::new();
    for variable in [Key::Item, Key::Source] {
        let Some(value) = task.value(&variable) else {
            continue;
        };
        digests.push(digest_of_item(&value));
        // The post may be about a batch of items.
        if let Some(batch) = value.elements() {
            digests.extend(batch.iter().map(|item| digest_of_item(&item)));
        }
    }
    digests
}
