//! `value`: any YAML value, with templates inside.

use super::{NodeKind, PLAIN};
use crate::dag::spec::shape::{Shape, required};

pub static KIND: NodeKind = NodeKind {
    name: "value",
    fields: &[required(
        "value",
        Shape::AsTyped(&Shape::Value),
        "Any value, with templates inside",
    )],
    run: |node, _| Box::pin(async move { Ok(node.get("value").unwrap_or_default().into()) }),
    ..PLAIN
};
