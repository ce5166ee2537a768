//! Where the items of a `for_each` node come from.
//!
//! The result of such a node leaves out the items that were skipped, were rejected or failed. So a position in it may
//! differ from the position in the list that it was made from. `source` follows an item through those gaps, and a
//! template that goes by position across one is a fault.

mod gaps;
mod scan;

use self::gaps::Gaps;
pub use self::gaps::filters_items;
use self::scan::{Code, Position};
use super::graph::{Fault, Graph};
use crate::model::job::{NodeSpec, ON_COMPLETE};

/// The `for_each` node whose result, as it stands, is the list of `node`.
fn step_before(graph: &Graph, node: usize) -> Option<usize> {
    let list = graph.node(node).for_each.as_ref()?.as_str()?;
    let step = graph.index(scan::sole_result(list)?)?;
    // In a graph with faults, a node may name itself or one that comes after it.
    let is_earlier = graph.nodes[step].depth < graph.nodes[node].depth;
    (is_earlier && graph.node(step).for_each.is_some()).then_some(step)
}

/// The nodes that the items of `node` have passed through, from the one with the first list on.
pub fn steps_before(graph: &Graph, node: usize) -> Vec<usize> {
    let next = |step: &usize| step_before(graph, *step);
    let mut steps: Vec<usize> = std::iter::successors(next(&node), next).collect();
    steps.reverse();
    steps
}

/// The earlier node whose list has the sources of `node`, if `node` reads `source` or its posts may need it.
pub fn list_of_sources(graph: &Graph, node: usize) -> Option<usize> {
    step_before(graph, node)?;
    if !reads_source(graph.node(node)) && !graph.holds_items {
        return None;
    }
    steps_before(graph, node).first().copied()
}

fn reads_source(node: &NodeSpec) -> bool {
    node.for_each.is_some() && scan::templates(node).any(|code| code.reads("source"))
}

/// The templates that would pair an item with what belongs to another.
pub fn faults(graph: &Graph) -> Vec<Fault> {
    // Only a `for_each` can drop items.
    if graph
        .spec
        .nodes
        .values()
        .all(|node| node.for_each.is_none())
    {
        return Vec::new();
    }
    let mut gaps = Gaps::new(graph);
    let mut faults = Vec::new();
    for (node, vertex) in graph.nodes.iter().enumerate() {
        let mut problem = untraceable_source(graph, node);
        let spec = graph.node(node);
        for code in scan::list(spec).chain(scan::templates(spec)) {
            problem = problem.or_else(|| pairing_across_gap(graph, node, &code, &mut gaps));
        }
        if let Some(problem) = problem {
            let key = if Some(node) == graph.hook() {
                ON_COMPLETE
            } else {
                ""
            };
            faults.push(Fault::new(&vertex.name, key, problem));
        }
    }
    faults
}

/// An expression can drop, reorder and change the entries of a result, and nothing shows which became which.
fn untraceable_source(graph: &Graph, node: usize) -> Option<String> {
    if !reads_source(graph.node(node)) {
        return None;
    }
    let first = list_of_sources(graph, node).unwrap_or(node);
    let read = scan::list(graph.node(first)).flat_map(|code| code.nodes());
    let step = read
        .filter_map(|name| graph.index(name))
        .find(|step| graph.node(*step).for_each.is_some())?;
    let step = &graph.nodes[step].name;
    Some(format!(
        "`{}` uses `source`, which cannot be traced through the `for_each` of `{}`; give that the result of `{step}` \
         as it stands and drop items with `when`, or make a new first list in a node of its own",
        graph.nodes[node].name, graph.nodes[first].name
    ))
}

fn pairing_across_gap(
    graph: &Graph,
    node: usize,
    code: &Code<'_>,
    gaps: &mut Gaps<'_>,
) -> Option<String> {
    let name = &graph.nodes[node].name;
    for pairing in code.pairings(graph.node(node)) {
        let paired = gaps.of_results(&pairing.nodes);
        let counted = match &pairing.position {
            Position::Index => gaps.of_list(node),
            Position::Within(nodes) => gaps.of_results(nodes),
        };
        let Some(dropper) = paired.first_difference(&counted) else {
            continue;
        };
        let dropper = &graph.nodes[dropper].name;
        return Some(match pairing.position {
            Position::Index => format!(
                "`{name}` pairs lists by `index`, but `{dropper}` can drop or move items in one of them; use \
                 `source`, which is the item of the first list that this item came from"
            ),
            Position::Within(_) => format!(
                "`{name}` pairs lists by position, but `{dropper}` can drop or move items in one of them; pair \
                 them in a `for_each` node, with `item` and `source`"
            ),
        });
    }
    None
}
