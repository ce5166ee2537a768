//! Drawing a DAG, with its nodes' states if it is a job's.

mod svg;

pub use self::svg::svg;
use super::graph::Graph;
use super::nodes;
use crate::model::error::{ContentError, Result};
use crate::model::job::{Job, NodeStatus, Spec};

const MAX_NODES: usize = 2000;

fn graph_of(spec: &Spec) -> Result<Graph> {
    if spec.nodes.len() > MAX_NODES {
        return Err(ContentError::OverLimit {
            what: "DAG to draw",
            limit: MAX_NODES,
            unit: "nodes",
        }
        .into());
    }
    Ok(nodes::graph_of(Spec {
        on_complete: None,
        ..spec.clone()
    }))
}

fn status(job: Option<&Job>, index: usize) -> Option<NodeStatus> {
    Some(job?.nodes.get_index(index)?.1.state.status)
}

struct Colours {
    fill: &'static str,
    stroke: &'static str,
}

fn colours(status: Option<NodeStatus>) -> Colours {
    let (fill, stroke) = match status.unwrap_or_default() {
        NodeStatus::Done => ("#dcfce7", "#16a34a"),
        NodeStatus::Running => ("#dbeafe", "#2563eb"),
        NodeStatus::Waiting => ("#fef3c7", "#d97706"),
        NodeStatus::Failed => ("#fee2e2", "#dc2626"),
        NodeStatus::Skipped | NodeStatus::Blocked | NodeStatus::Cancelled => ("#e2e8f0", "#94a3b8"),
        NodeStatus::Pending => ("#f8fafc", "#64748b"),
    };
    Colours { fill, stroke }
}

fn caption(graph: &Graph, job: Option<&Job>, index: usize) -> String {
    let each = if graph.node(index).for_each.is_some() {
        " for each"
    } else {
        ""
    };
    let status = status(job, index)
        .map(|status| format!(", {status}"))
        .unwrap_or_default();
    format!("{}{each}{status}", nodes::kind_of(graph.node(index)).name)
}

/// The DAG as a Mermaid flowchart. Node ids hold only letters, digits, `-` and `_`, so nothing needs escaping.
pub fn mermaid(spec: &Spec, job: Option<&Job>) -> Result<String> {
    let graph = graph_of(spec)?;
    let mut lines = vec!["flowchart TD".to_owned()];
    for (index, node) in graph.nodes.iter().enumerate() {
        lines.push(format!(
            "  n{index}[\"{}<br>{}\"]",
            node.name,
            caption(&graph, job, index)
        ));
        for need in &node.needs {
            lines.push(format!("  n{need} --> n{index}"));
        }
        if job.is_some() {
            let Colours { fill, stroke } = colours(status(job, index));
            lines.push(format!(
                "  style n{index} fill:{fill},stroke:{stroke},color:#0f172a"
            ));
        }
    }
    Ok(lines.join("\n"))
}
