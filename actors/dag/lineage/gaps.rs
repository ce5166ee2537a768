//! Which steps may have left items out of a list. Two lists line up only if the same steps may have.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::scan;
use crate::dag::graph::Graph;
use crate::dag::nodes::{Role, kind_of};
use crate::dag::template;
use crate::model::job::NodeSpec;

/// Whether the `when` of `node` is asked of each item, and not of the node.
pub fn filters_items(node: &NodeSpec) -> bool {
    node.for_each.is_some() && node.when.as_deref().is_some_and(template::reads_item)
}

/// One way in which items get left out.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    /// This node decides it as it runs.
    Node(usize),
    /// An expression decides it. Nodes that have the same expression leave out the same items.
    Expression(String),
}

/// The gaps that a list may have, each with a node that makes it.
#[derive(Default)]
pub struct GapSet(BTreeMap<Gap, usize>);

impl GapSet {
    /// A node that makes a gap in only one of the two lists.
    pub fn first_difference(&self, other: &Self) -> Option<usize> {
        let mut all = self.0.iter().chain(&other.0);
        let is_shared = |gap| self.0.contains_key(gap) && other.0.contains_key(gap);
        all.find(|(gap, _)| !is_shared(gap)).map(|(_, node)| *node)
    }
}

pub struct Gaps<'a> {
    graph: &'a Graph,
    /// By node: those whose results its list, or else its own result, is made from.
    inputs: HashMap<usize, Vec<usize>>,
}

impl<'a> Gaps<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self {
            graph,
            inputs: HashMap::new(),
        }
    }

    /// The gaps of a list that is made from the results of the nodes with these `names`.
    pub fn of_results(&mut self, names: &[&str]) -> GapSet {
        let nodes = names.iter().filter_map(|name| self.graph.index(name));
        self.reachable_from(nodes.collect())
    }

    /// The gaps of the list that `node` has under `for_each`.
    pub fn of_list(&mut self, node: usize) -> GapSet {
        let inputs = self.inputs_of(node).to_vec();
        let mut gaps = self.reachable_from(inputs);
        self.add_gap_of_list(node, &mut gaps);
        gaps
    }

    fn reachable_from(&mut self, mut frontier: Vec<usize>) -> GapSet {
        let mut gaps = GapSet::default();
        let mut visited = HashSet::new();
        while let Some(node) = frontier.pop() {
            let is_new = visited.insert(node);
            if is_new {
                self.add_gap_of_list(node, &mut gaps);
                self.add_gaps_of_result(node, &mut gaps);
                frontier.extend(self.inputs_of(node));
            }
        }
        gaps
    }

    fn inputs_of(&mut self, node: usize) -> &[usize] {
        let graph = self.graph;
        self.inputs.entry(node).or_insert_with(|| {
            let spec = graph.node(node);
            let codes: Vec<_> = match spec.for_each {
                Some(_) => scan::list(spec).collect(),
                None => scan::body(spec).collect(),
            };
            let names = codes.iter().flat_map(|code| code.nodes());
            names.filter_map(|name| graph.index(name)).collect()
        })
    }

    fn add_gap_of_list(&self, node: usize, gaps: &mut GapSet) {
        let spec = self.graph.node(node);
        if let Some(list) = &spec.for_each
            && scan::list(spec).any(|code| code.moves_entries())
        {
            gaps.0.insert(Gap::Expression(list.to_string()), node);
        }
    }

    fn add_gaps_of_result(&self, node: usize, gaps: &mut GapSet) {
        let spec = self.graph.node(node);
        let role = kind_of(spec).role;
        let may_drop = match spec.for_each {
            Some(_) => spec.optional || role == Role::Gate,
            None => role == Role::HoldsItems,
        };
        if may_drop {
            gaps.0.insert(Gap::Node(node), node);
        }
        if filters_items(spec) {
            let expression = format!("{:?} {:?}", spec.for_each, spec.when);
            gaps.0.insert(Gap::Expression(expression), node);
        }
    }
}
