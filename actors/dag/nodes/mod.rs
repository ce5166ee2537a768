//! The kinds of node, one to a file.

mod approval;
mod attachments;
mod closure;
mod command;
pub mod feed;
mod http;
mod kind;
pub mod llm;
mod publish;
mod unseen;
mod value;

use serde::de::DeserializeOwned;
use serde_json::Value;

use self::kind::{AttemptResult, PLAIN};
pub use self::kind::{NodeKind, Role};
pub use self::unseen::{carried_by, missed_by};
use super::attempt::Failure;
use super::graph::{Graph, KindTraits};
use crate::model::job::{NodeSpec, Spec};
use crate::model::json::Json;

static KINDS: &[&NodeKind] = &[
    &value::KIND,
    &command::COMMAND,
    &command::SHELL,
    &http::KIND,
    &llm::KIND,
    &publish::KIND,
    &approval::KIND,
    &unseen::KIND,
    &closure::KIND,
];

/// The kinds that a DAG file may use.
pub fn kinds_in_files() -> impl Iterator<Item = &'static NodeKind> + Clone {
    KINDS.iter().copied().filter(|kind| !kind.fields.is_empty())
}

pub fn kind_of(node: &NodeSpec) -> &'static NodeKind {
    KINDS
        .iter()
        .copied()
        .find(|kind| node.body.contains_key(kind.name))
        .unwrap_or(&PLAIN)
}

pub fn traits_of(node: &NodeSpec) -> KindTraits {
    let kind = kind_of(node);
    KindTraits {
        category: kind.category,
        spends_tokens: kind.spends_tokens,
        writes_markdown: kind.writes_markdown,
        holds_items: kind.role == Role::HoldsItems,
    }
}

/// The graph of a definition that has been checked before.
pub fn graph_of(spec: Spec) -> Graph {
    let (graph, _) = Graph::new(spec, traits_of);
    graph
}

pub fn kind_named(name: &str) -> &'static NodeKind {
    KINDS
        .iter()
        .copied()
        .find(|kind| kind.name == name)
        .unwrap_or(&PLAIN)
}

/// The value of `key` in a rendered node, as its kind's own type.
fn settings<T: DeserializeOwned>(node: &Json, key: &str) -> Result<T, Failure> {
    node.get(key)
        .unwrap_or_default()
        .read()
        .map_err(Failure::permanent)
}

/// For `deserialize_with`: a key that is there counts even if its value is null.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    serde::Deserialize::deserialize(deserializer).map(Some)
}

/// The text under `key`, if it is there and has no template in it.
fn fixed_text<'a>(body: &'a Value, key: &str) -> Option<&'a str> {
    body[key]
        .as_str()
        .filter(|text| !super::template::is_template(text))
}
