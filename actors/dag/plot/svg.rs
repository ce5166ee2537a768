//! A DAG as an SVG picture, with each node in the layer of its depth.

use std::fmt;

use super::{Colours, caption, colours, graph_of, status};
use crate::dag::graph::Graph;
use crate::model::error::Result;
use crate::model::job::{Job, Spec};
use crate::model::text::excerpt;

const BOX_WIDTH: usize = 184;
const BOX_HEIGHT: usize = 48;
const MARGIN: usize = 24;
const LAYER_GAP: usize = 40;
/// A graph with more nodes than this in one layer may be drawn from left to right.
const MAX_NODES_ABREAST: usize = 3;
const NAME_CHARS: usize = 18;

/// Which way the layers follow one another.
#[derive(Clone, Copy)]
enum Flow {
    Down,
    Right,
}

impl Flow {
    /// Text is wide, so the longer side of the graph is made its height.
    fn of(layers: usize, most_in_a_layer: usize) -> Self {
        if most_in_a_layer > MAX_NODES_ABREAST.max(layers) {
            Self::Right
        } else {
            Self::Down
        }
    }

    /// The size of a node's box.
    fn box_size(self) -> Position {
        match self {
            Self::Down => Position {
                along: BOX_HEIGHT,
                across: BOX_WIDTH,
            },
            Self::Right => Position {
                along: BOX_WIDTH,
                across: BOX_HEIGHT,
            },
        }
    }

    fn point(self, Position { along, across }: Position) -> Point {
        match self {
            Self::Down => Point {
                x: across,
                y: along,
            },
            Self::Right => Point {
                x: along,
                y: across,
            },
        }
    }
}

/// A place or a size, measured along the flow and across it.
#[derive(Clone, Copy, Default)]
struct Position {
    along: usize,
    across: usize,
}

#[derive(Clone, Copy, Default)]
struct Point {
    x: usize,
    y: usize,
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.x, self.y)
    }
}

struct Layout {
    flow: Flow,
    /// The top left corner of each node's box.
    corners: Vec<Position>,
    size: Position,
}

/// Node ids hold only letters, digits, `-` and `_`, so nothing needs escaping.
pub fn svg(spec: &Spec, job: Option<&Job>) -> Result<String> {
    let graph = graph_of(spec)?;
    let layout = lay_out(&graph);
    let mut out = opening(layout.flow.point(layout.size));
    for (to, node) in graph.nodes.iter().enumerate() {
        for &from in &node.needs {
            out += &edge(&graph, &layout, from, to);
        }
    }
    for (index, corner) in layout.corners.iter().enumerate() {
        out += &node_box(&graph, job, index, layout.flow.point(*corner));
    }
    Ok(out + "</svg>")
}

fn lay_out(graph: &Graph) -> Layout {
    let layer_count = graph
        .nodes
        .iter()
        .map(|node| node.depth + 1)
        .max()
        .unwrap_or(0);
    let mut layers = vec![Vec::new(); layer_count];
    for (index, node) in graph.nodes.iter().enumerate() {
        layers[node.depth].push(index);
    }
    let most = layers.iter().map(Vec::len).max().unwrap_or(0);
    let flow = Flow::of(layer_count, most);
    let step = Position {
        along: flow.box_size().along + LAYER_GAP,
        across: flow.box_size().across + MARGIN,
    };
    let mut corners = vec![Position::default(); graph.nodes.len()];
    for (depth, layer) in layers.iter_mut().enumerate() {
        // Each node follows the middle of its needs, which keeps most edges from crossing.
        layer.sort_by_cached_key(|index| {
            let needs = &graph.nodes[*index].needs;
            needs
                .iter()
                .map(|need| corners[*need].across)
                .sum::<usize>()
                / needs.len().max(1)
        });
        let indent = MARGIN + (most - layer.len()) * step.across / 2;
        for (place, index) in layer.iter().enumerate() {
            corners[*index] = Position {
                along: MARGIN + depth * step.along,
                across: indent + place * step.across,
            };
        }
    }
    let has_bowed_edge = |to: usize| {
        graph.nodes[to]
            .needs
            .iter()
            .any(|from| skips_a_layer(graph, *from, to))
    };
    let room_for_bows = if (0..graph.nodes.len()).any(has_bowed_edge) {
        MARGIN
    } else {
        0
    };
    let size = Position {
        along: 2 * MARGIN + layer_count * step.along - LAYER_GAP,
        across: MARGIN + most * step.across + room_for_bows,
    };
    Layout {
        flow,
        corners,
        size,
    }
}

fn skips_a_layer(graph: &Graph, from: usize, to: usize) -> bool {
    graph.nodes[to].depth > graph.nodes[from].depth + 1
}

fn opening(
    Point {
        x: width,
        y: height,
    }: Point,
) -> String {
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" aria-label=\"The job's graph\" \
         width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"system-ui, sans-serif\" text-anchor=\"middle\">\n\
         <marker id=\"tip\" viewBox=\"0 0 8 8\" refX=\"8\" refY=\"4\" markerWidth=\"6\" \
         markerHeight=\"6\" orient=\"auto\"><path d=\"M0 0L8 4L0 8z\" fill=\"#94a3b8\"/></marker>\n"
    )
}

/// An arrow from the box of the node `from` to that of `to`.
fn edge(graph: &Graph, layout: &Layout, from: usize, to: usize) -> String {
    let size = layout.flow.box_size();
    // An edge that skips a layer bows out around the nodes in between.
    let bow = if skips_a_layer(graph, from, to) {
        (size.across + MARGIN) * 3 / 4
    } else {
        0
    };
    let start = Position {
        along: layout.corners[from].along + size.along,
        across: layout.corners[from].across + size.across / 2,
    };
    let end = Position {
        along: layout.corners[to].along,
        across: layout.corners[to].across + size.across / 2,
    };
    let first_bend = Position {
        along: start.along + LAYER_GAP / 2,
        across: start.across + bow,
    };
    let second_bend = Position {
        along: end.along - LAYER_GAP / 2,
        across: end.across + bow,
    };
    let [start, first_bend, second_bend, end] =
        [start, first_bend, second_bend, end].map(|position| layout.flow.point(position));
    format!(
        "<path d=\"M{start}C{first_bend} {second_bend} {end}\" fill=\"none\" stroke=\"#94a3b8\" \
         stroke-width=\"1.5\" marker-end=\"url(#tip)\"/>\n"
    )
}

fn node_box(graph: &Graph, job: Option<&Job>, index: usize, corner: Point) -> String {
    let name = &graph.nodes[index].name;
    let short_name = excerpt(name, NAME_CHARS);
    let caption = caption(graph, job, index);
    let Colours { fill, stroke } = colours(status(job, index));
    let class = status(job, index).unwrap_or_default();
    let middle = BOX_WIDTH / 2;
    format!(
        "<g class=\"node {class}\" transform=\"translate({corner})\"><title>{name}</title>\
         <rect width=\"{BOX_WIDTH}\" height=\"{BOX_HEIGHT}\" rx=\"8\" fill=\"{fill}\" stroke=\"{stroke}\"/>\
         <text x=\"{middle}\" y=\"21\" font-size=\"14\" font-weight=\"600\" fill=\"#0f172a\">{short_name}</text>\
         <text x=\"{middle}\" y=\"38\" font-size=\"12\" fill=\"#475569\">{caption}</text></g>\n"
    )
}
