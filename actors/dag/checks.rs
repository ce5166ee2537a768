//! The checks of a DAG that depend on what its kinds of node do.

use super::graph::{Fault, Graph};
use super::{lineage, nodes};
use crate::model::job::{ON_COMPLETE, Spec};

/// The graph of `spec`, and all its faults. It can be inspected despite them, but must not be run.
pub fn checked_graph(spec: Spec) -> (Graph, Vec<Fault>) {
    let (graph, mut faults) = Graph::new(spec, nodes::traits_of);
    if let Some(hook) = &graph.spec.on_complete {
        let kind = nodes::kind_of(hook);
        if kind.resume.is_some() {
            let problem = format!(
                "`{ON_COMPLETE}` cannot wait, as `{}` does; put that node under `nodes`",
                kind.name
            );
            faults.push(Fault::new("", ON_COMPLETE, problem));
        }
    }
    faults.extend(lineage::faults(&graph));
    (graph, faults)
}
