//! Which memory each item belongs to.

use std::collections::HashSet;

use super::items::{Listed, digest_of_item};
use crate::dag::nodes::feed::{Identity, digest_of};
use crate::dag::scope::TaskScope;
use crate::model::job::NodeSpec;
use crate::model::json::Json;
use crate::model::post::fingerprint;

/// A feed that the job has fetched.
pub(super) struct Feed {
    pub identity: Identity,
    entries: Json,
}

pub(super) struct Scope {
    pub digest: i64,
    /// `None` for the node's own scope.
    pub name: Option<String>,
    /// Where its items are in the node's list.
    pub positions: Vec<usize>,
    /// It has no items, and few DAGs ever give it any.
    pub is_spare: bool,
}

/// This also names the node's own scope.
pub(super) fn digest_of_node(task: &TaskScope, node: usize) -> i64 {
    let graph = &task.job.graph;
    fingerprint(&[
        graph.spec.name.as_bytes(),
        graph.nodes[node].name.as_bytes(),
    ])
}

pub(super) fn fetches_a_feed(node: &NodeSpec) -> bool {
    node.body
        .get("http")
        .is_some_and(|http| http["parse"] == "feed")
}

/// The results of a node: one, or under `for_each` one for each item.
pub(super) fn each_result(result: &Json) -> Vec<Json> {
    match result.elements() {
        Some(results) => results.iter().collect(),
        None => vec![result.clone()],
    }
}

impl Feed {
    fn in_result(result: &Json) -> Option<Self> {
        Some(Self {
            identity: result.get("feed")?.read().ok()?,
            entries: result.get("body")?,
        })
    }

    fn digests_of_entries(&self) -> HashSet<i64> {
        let Some(entries) = self.entries.elements() else {
            return HashSet::new();
        };
        entries.iter().map(|entry| digest_of_item(&entry)).collect()
    }
}

/// The feeds that the task's items may come from.
///
/// They are found through the nodes, and not through the items, because a feed's first run must be noted even if it
/// gives no item.
pub(super) fn feeds_before(task: &TaskScope) -> Vec<Feed> {
    if let Some(item) = &task.item
        && let Some(feed) = Feed::in_result(&item.value)
    {
        return vec![feed];
    }
    let graph = &task.job.graph;
    let mut upstream = Vec::from_iter(graph.upstream(task.node));
    upstream.retain(|node| fetches_a_feed(graph.node(*node)));
    upstream.sort_unstable();

    let mut feeds = Vec::new();
    for node in upstream {
        let ended = task.job.ended(&graph.nodes[node].name);
        if let Some(result) = ended.and_then(|state| state.result.as_ref()) {
            feeds.extend(each_result(result).iter().filter_map(Feed::in_result));
        }
    }
    feeds
}

/// Sorts the items into scopes. `chosen` is the node's `scope`.
pub(super) fn sort(
    listed: &[Listed],
    feeds: &[Feed],
    chosen: Option<&str>,
    task: &TaskScope,
) -> Vec<Scope> {
    let node = digest_of_node(task, task.node);
    let named = |name: &str, digest: &str, positions| Scope {
        digest: fingerprint(&[&node.to_be_bytes(), digest.as_bytes()]),
        name: Some(name.to_owned()),
        positions,
        is_spare: false,
    };
    let own = |positions| Scope {
        digest: node,
        name: None,
        positions,
        is_spare: false,
    };
    let all = Vec::from_iter(0..listed.len());
    match (chosen, feeds) {
        (Some(name), _) => return vec![named(name, &digest_of(name), all)],
        (None, []) => return vec![own(all)],
        (None, [feed]) => return vec![named(&feed.identity.name, &feed.identity.digest, all)],
        (None, _) => {}
    }

    let mut scopes = Vec::new();
    let mut in_a_feed = HashSet::new();
    for feed in feeds {
        let entries = feed.digests_of_entries();
        let mut positions = all.clone();
        positions.retain(|position| entries.contains(&listed[*position].digest));
        in_a_feed.extend(positions.iter().copied());
        scopes.push(named(&feed.identity.name, &feed.identity.digest, positions));
    }
    let mut others = all;
    others.retain(|position| !in_a_feed.contains(position));
    scopes.push(Scope {
        is_spare: others.is_empty(),
        ..own(others)
    });
    scopes
}
