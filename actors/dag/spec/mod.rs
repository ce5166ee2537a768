//! Reading a DAG file, with every flaw and its line.

mod conform;
mod schema;
pub mod shape;
pub mod yaml;

use std::collections::HashMap;
use std::path::Path;

use self::conform::{Checker, Reference, Referent};
pub use self::schema::json_schema;
use self::yaml::{Pair, Yaml};
use super::graph::{Fault, Graph, MAX_NAMES_TO_SUGGEST_FROM};
use crate::model::error::Flaw;
use crate::model::job::{ON_COMPLETE, Spec};
use crate::model::text::suggest;

/// The graph that `text` describes. `path` gives its default name and its folder.
pub fn read(text: &str, path: &Path) -> Result<Graph, Vec<Flaw>> {
    let mut checker = Checker::default();
    let root = yaml::parse(text, &mut checker.flaws).map_err(|flaw| vec![flaw])?;
    let conformed = checker.dag(&root);
    let mut flaws = checker.flaws;
    let mut spec: Spec = match serde_json::from_value(conformed) {
        Ok(spec) => spec,
        Err(error) if flaws.is_empty() => return Err(vec![Flaw::new(root.line, error)]),
        Err(_) => return Err(flaws),
    };
    if spec.name.is_empty() {
        spec.name = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
    }
    spec.folder = path.parent().unwrap_or(path).to_owned();
    spec.file = Some(path.to_owned());

    let (graph, faults) = super::checks::checked_graph(spec);
    flaws.extend(locate(faults, &root));
    check_references(&graph, &checker.references, &mut flaws);
    flaws.sort();
    flaws.dedup();
    if flaws.is_empty() {
        Ok(graph)
    } else {
        Err(flaws)
    }
}

/// Gives each of the graph's faults the line of the key that it is about.
fn locate(faults: Vec<Fault>, root: &Yaml) -> Vec<Flaw> {
    let nodes = root
        .get("nodes")
        .map(|nodes| nodes.value.pairs())
        .unwrap_or_default();
    let nodes: HashMap<&str, &Pair> = nodes.iter().map(|pair| (pair.key.as_str(), pair)).collect();
    let line_of = |fault: &Fault| match nodes.get(fault.node.as_str()) {
        Some(node) => node
            .value
            .get(fault.key)
            .map_or(node.line, |pair| pair.line),
        None => root.get(fault.key).map_or(root.line, |pair| pair.line),
    };
    faults
        .iter()
        .map(|fault| Flaw::new(line_of(fault), &fault.problem))
        .collect()
}

/// Templates may name only declared secrets, and nodes that are sure to have ended.
fn check_references(graph: &Graph, references: &[Reference], flaws: &mut Vec<Flaw>) {
    let Spec { secrets, nodes, .. } = &graph.spec;
    let mut readers_by_node = HashMap::<usize, Vec<Reader<'_>>>::new();
    for reference in references {
        if reference.referent == Referent::Secret {
            if !secrets.contains_key(&reference.name) {
                flaws.push(unknown(reference, "declared secret", secrets.keys()));
            }
            continue;
        }
        let Some(read) = nodes.get_index_of(&reference.name) else {
            flaws.push(unknown(reference, "node", nodes.keys()));
            continue;
        };
        // Every node has ended before `on_complete` runs.
        if *reference.node != *ON_COMPLETE
            && let Some(index) = graph.index(&reference.node)
        {
            readers_by_node
                .entry(read)
                .or_default()
                .push(Reader { index, reference });
        }
    }
    for (read, readers) in readers_by_node {
        let downstream = graph.downstream_among(read, readers.iter().map(|reader| reader.index));
        for reader in readers {
            if !downstream.contains(&reader.index) {
                let Reference {
                    line, node, name, ..
                } = reader.reference;
                let problem = format!(
                    "`{node}` uses `{name}`, which is not upstream of it; add it to `needs`"
                );
                flaws.push(Flaw::new(*line, problem));
            }
        }
    }
}

/// A node whose template reads the result of another.
struct Reader<'a> {
    index: usize,
    reference: &'a Reference,
}

fn unknown<'a>(reference: &Reference, noun: &str, known: impl Iterator<Item = &'a String>) -> Flaw {
    let known: Vec<&str> = known
        .take(MAX_NAMES_TO_SUGGEST_FROM)
        .map(String::as_str)
        .collect();
    let name = &reference.name;
    Flaw::new(
        reference.line,
        format!("there is no {noun} `{name}`; {}", suggest(name, &known)),
    )
}
