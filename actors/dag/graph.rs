//! A DAG's definition, indexed for running: who needs whom, and which limits each node is under.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use crate::model::job::{NodeSpec, ON_COMPLETE, Spec};
use crate::model::text::{excerpt, suggest};

const MAX_NAME_BYTES: usize = 200;
const QUOTED_CHARS: usize = 60;
const MAX_NAMED_IN_CYCLE: usize = 20;
/// Only so many names are searched for the one that a misspelt name resembles.
pub const MAX_NAMES_TO_SUGGEST_FROM: usize = 1000;

pub struct Graph {
    pub spec: Spec,
    /// In the order of the definition, with `on_complete` last if there is one.
    pub nodes: Vec<Vertex>,
    pub groups: Vec<Group>,
    /// The values of `max_concurrency`.
    pub limits: Vec<usize>,
    /// Some node gives items that the job holds, and that its posts are traced back to.
    pub holds_items: bool,
    json: OnceLock<Arc<str>>,
}

pub struct Vertex {
    pub name: Arc<str>,
    pub needs: Vec<usize>,
    pub dependants: Vec<usize>,
    pub group: usize,
    /// The text of its result is Markdown.
    pub writes_markdown: bool,
    /// Greater than that of all its needs.
    pub depth: usize,
}

/// The nodes of one of the job's own categories.
pub struct Group {
    /// The category that it shares with other jobs.
    pub category: Arc<str>,
    /// Indexes into [`Graph::limits`].
    pub limits: Vec<usize>,
}

/// What a graph must know of a node's kind.
pub struct KindTraits {
    /// Its category, unless it names one.
    pub category: &'static str,
    pub spends_tokens: bool,
    pub writes_markdown: bool,
    pub holds_items: bool,
}

/// A flaw in the key `key` of the node `node`, or of the DAG if that is empty.
pub struct Fault {
    pub node: String,
    pub key: &'static str,
    pub problem: String,
}

impl Graph {
    /// The graph can be inspected despite faults, but must not be run.
    pub fn new(spec: Spec, traits_of: fn(&NodeSpec) -> KindTraits) -> (Self, Vec<Fault>) {
        let mut faults = faults_of_the_whole(&spec);
        let mut groups = Groups::new(&spec, traits_of);
        let mut vertices = Vec::with_capacity(spec.nodes.len() + 1);
        for (name, node) in &spec.nodes {
            if !is_valid_name(name) || name == ON_COMPLETE {
                let problem = format!(
                    "a node cannot be called {:?}; use letters, digits, `-` and `_`",
                    excerpt(name, QUOTED_CHARS)
                );
                faults.push(Fault::new(name, "", problem));
            }
            vertices.push(Vertex::new(name, node, &mut groups, &mut faults));
        }
        if let Some(node) = &spec.on_complete {
            vertices.push(Vertex::new(ON_COMPLETE, node, &mut groups, &mut faults));
        }
        link(&mut vertices);
        let cycle = find_cycle(&set_depths(&mut vertices), &vertices);
        if let Some(&first) = cycle.first() {
            let names: Vec<&str> = cycle
                .iter()
                .take(MAX_NAMED_IN_CYCLE)
                .map(|index| &*vertices[*index].name)
                .collect();
            let first = &vertices[first].name;
            let problem = format!(
                "these nodes need each other in a cycle: {} -> {first}",
                names.join(" -> ")
            );
            faults.push(Fault::new(first, "needs", problem));
        }
        let holds_items = spec.nodes.values().any(|node| traits_of(node).holds_items);
        let limits = groups.limits();
        let groups = groups.by_category.into_values().collect();
        (
            Self {
                spec,
                nodes: vertices,
                groups,
                limits,
                holds_items,
                json: OnceLock::new(),
            },
            faults,
        )
    }

    pub fn index(&self, name: &str) -> Option<usize> {
        match self.spec.nodes.get_index_of(name) {
            None if name == ON_COMPLETE => self.hook(),
            index => index,
        }
    }

    /// The index of `on_complete`.
    pub fn hook(&self) -> Option<usize> {
        self.spec
            .on_complete
            .as_ref()
            .map(|_| self.spec.nodes.len())
    }

    pub fn node(&self, index: usize) -> &NodeSpec {
        match &self.spec.on_complete {
            Some(hook) if index == self.spec.nodes.len() => hook,
            _ => &self.spec.nodes[index],
        }
    }

    pub fn group_of(&self, node: usize) -> &Group {
        &self.groups[self.nodes[node].group]
    }

    /// The definition as it is stored.
    pub fn json(&self) -> Arc<str> {
        self.json.get_or_init(|| self.spec.json()).clone()
    }

    /// The nodes that `next` leads to from `from` in any number of steps, through nodes that are `within` bounds.
    fn reach(
        &self,
        from: usize,
        next: impl Fn(&Vertex) -> &[usize],
        within: impl Fn(&Vertex) -> bool,
    ) -> HashSet<usize> {
        let mut reached = HashSet::new();
        let mut frontier = vec![from];
        while let Some(index) = frontier.pop() {
            for &other in next(&self.nodes[index]) {
                if !within(&self.nodes[other]) {
                    continue;
                }
                let is_new = reached.insert(other);
                if is_new {
                    frontier.push(other);
                }
            }
        }
        reached
    }

    pub fn upstream(&self, of: usize) -> HashSet<usize> {
        if Some(of) == self.hook() {
            (0..of).collect()
        } else {
            self.reach(of, |node| &node.needs, |_| true)
        }
    }

    pub fn downstream(&self, of: usize) -> HashSet<usize> {
        self.reach(of, |node| &node.dependants, |_| true)
    }

    /// Enough of what is downstream of `of` to tell for each of `candidates`, found without going deeper than they are.
    pub fn downstream_among(
        &self,
        of: usize,
        candidates: impl Iterator<Item = usize>,
    ) -> HashSet<usize> {
        let deepest = candidates
            .map(|index| self.nodes[index].depth)
            .max()
            .unwrap_or(0);
        self.reach(of, |node| &node.dependants, |node| node.depth <= deepest)
    }
}

impl Fault {
    pub fn new(node: &str, key: &'static str, problem: impl ToString) -> Self {
        Self {
            node: node.to_owned(),
            key,
            problem: problem.to_string(),
        }
    }
}

fn faults_of_the_whole(spec: &Spec) -> Vec<Fault> {
    let mut faults = Vec::new();
    if spec.nodes.is_empty() {
        faults.push(Fault::new("", "nodes", "a DAG needs at least one node"));
    }
    if spec.name.len() > MAX_NAME_BYTES || spec.name.contains(char::is_control) {
        faults.push(Fault::new(
            "",
            "name",
            format!("`name` must be one line of at most {MAX_NAME_BYTES} bytes"),
        ));
    }
    faults
}

fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_".contains(c))
}

impl Vertex {
    fn new<'a>(
        name: &str,
        node: &'a NodeSpec,
        groups: &mut Groups<'a>,
        faults: &mut Vec<Fault>,
    ) -> Self {
        let all_nodes = &groups.spec.nodes;
        let mut needs = Vec::new();
        for need in &node.needs {
            if let Some(index) = all_nodes.get_index_of(need) {
                needs.push(index);
                continue;
            }
            let names: Vec<&str> = all_nodes
                .keys()
                .take(MAX_NAMES_TO_SUGGEST_FROM)
                .map(String::as_str)
                .collect();
            let hint = suggest(need, &names);
            let problem = format!(
                "`{name}` needs the unknown node `{}`; {hint}",
                excerpt(need, QUOTED_CHARS)
            );
            faults.push(Fault::new(name, "needs", problem));
        }
        needs.sort_unstable();
        needs.dedup();
        let traits = (groups.traits_of)(node);
        Self {
            name: name.into(),
            needs,
            dependants: Vec::new(),
            group: groups.assign(node, &traits),
            writes_markdown: traits.writes_markdown,
            depth: 0,
        }
    }
}

/// Sorts a DAG's nodes into groups by their category.
struct Groups<'a> {
    spec: &'a Spec,
    traits_of: fn(&NodeSpec) -> KindTraits,
    /// The keys of `max_concurrency`, in the order of [`Graph::limits`].
    limit_names: Vec<&'a str>,
    by_category: IndexMap<&'a str, Group>,
}

impl<'a> Groups<'a> {
    fn new(spec: &'a Spec, traits_of: fn(&NodeSpec) -> KindTraits) -> Self {
        let limit_names = spec.max_concurrency.keys().map(String::as_str).collect();
        Self {
            spec,
            traits_of,
            limit_names,
            by_category: IndexMap::new(),
        }
    }

    /// Returns the index of the node's group.
    fn assign(&mut self, node: &'a NodeSpec, traits: &KindTraits) -> usize {
        let own = node.category.as_deref().unwrap_or(traits.category);
        let shared = self.spec.category_map.get(own).map_or(own, String::as_str);
        let names = &self.limit_names;
        let entry = self.by_category.entry(own);
        let index = entry.index();
        let group = entry.or_insert_with(|| Group {
            category: shared.into(),
            limits: (0..names.len())
                .filter(|limit| names[*limit] == own || names[*limit] == shared)
                .collect(),
        });
        if group.limits.is_empty() && traits.spends_tokens && self.spec.token_budget.is_some() {
            // Calls side by side would each be allowed all that is left of the budget, so they go one at a time.
            let limit_of_one = names.len();
            group.limits.push(limit_of_one);
        }
        index
    }

    /// The values of `max_concurrency`, and after them a limit of one.
    fn limits(&self) -> Vec<usize> {
        let configured = self
            .limit_names
            .iter()
            .map(|name| self.spec.max_concurrency[*name].max(1));
        configured.chain([1]).collect()
    }
}

/// Fills in each node's dependants.
fn link(nodes: &mut [Vertex]) {
    for index in 0..nodes.len() {
        for need in nodes[index].needs.clone() {
            nodes[need].dependants.push(index);
        }
    }
}

/// Fills in the depths. Returns for each node how many of its needs could not be reached, which only a cycle causes.
fn set_depths(nodes: &mut [Vertex]) -> Vec<usize> {
    let mut unmet: Vec<usize> = nodes.iter().map(|node| node.needs.len()).collect();
    let mut ready: Vec<usize> = (0..nodes.len())
        .filter(|index| unmet[*index] == 0)
        .collect();
    while let Some(index) = ready.pop() {
        for dependant in nodes[index].dependants.clone() {
            nodes[dependant].depth = nodes[dependant].depth.max(nodes[index].depth + 1);
            unmet[dependant] -= 1;
            if unmet[dependant] == 0 {
                ready.push(dependant);
            }
        }
    }
    unmet
}

/// The nodes of one cycle, or none. A node with unmet needs has a need that has some too, so following those must
/// come round.
fn find_cycle(unmet: &[usize], nodes: &[Vertex]) -> Vec<usize> {
    let mut path = indexmap::IndexSet::new();
    let mut next = unmet.iter().position(|count| *count > 0);
    while let Some(index) = next {
        if let Some(start) = path.get_index_of(&index) {
            return path.into_iter().skip(start).collect();
        }
        path.insert(index);
        next = nodes[index]
            .needs
            .iter()
            .copied()
            .find(|need| unmet[*need] > 0);
    }
    Vec::new()
}
