//! The values that are Markdown in a post's body without being marked: the texts of nodes that write it.

use super::sole_expression;
use super::tokens::{Tag, Token};
use crate::dag::graph::Graph;
use crate::dag::scope::{Key, TaskScope};
use crate::markdown;
use crate::model::json::Json;

/// The value of `key` for a template. Only Markdown gets the guards that such a text has around its own values.
pub fn value(scope: &TaskScope, key: &Key) -> Option<Json> {
    if let Key::AsMarkdown(inner) = key {
        let value = is_markdown(scope, inner).then(|| scope.value(inner));
        return Some(value.flatten().unwrap_or_default());
    }
    let value = scope.value(key)?;
    if !is_markdown(scope, key) || !markdown::may_have_guards(&value.text()) {
        return Some(value);
    }
    let unguarded = value.replace_texts(|text| {
        let bare = markdown::without_guards(text);
        (bare != text).then(|| bare.into_owned())
    });
    unguarded.ok()
}

/// Whether the value of `key` is such a text, or the list of them that such a node gives under `for_each`.
fn is_markdown(scope: &TaskScope, key: &Key) -> bool {
    let graph = &scope.job.graph;
    match key {
        Key::Node { name, field } if field == "result" => {
            let is_text = || scope.value(key).is_some_and(|result| result.is_string());
            writer_named(graph, name)
                .is_some_and(|node| graph.node(node).for_each.is_some() || is_text())
        }
        Key::Item => {
            let list = graph
                .node(scope.node)
                .for_each
                .as_ref()
                .and_then(|list| list.as_str());
            let writer = list
                .and_then(result_of)
                .and_then(|name| writer_named(graph, name));
            let is_text = scope
                .item
                .as_ref()
                .is_some_and(|item| item.value.is_string());
            is_text && writer.is_some_and(|node| graph.node(node).for_each.is_some())
        }
        _ => false,
    }
}

/// The index of the node `name`, if it writes Markdown.
fn writer_named(graph: &Graph, name: &str) -> Option<usize> {
    let index = graph.index(name)?;
    graph.nodes[index].writes_markdown.then_some(index)
}

/// The node whose result is all of the template `source`.
fn result_of(source: &str) -> Option<&str> {
    use Token::{Quoted, Symbol, Word};

    let tag = Tag::of_expression(sole_expression(source)?);
    let tokens: Vec<Token<'_>> = tag.tokens.iter().map(|placed| placed.token).collect();
    match tokens[..] {
        [
            Word("nodes"),
            Symbol("."),
            Word(name),
            Symbol("."),
            Word("result"),
        ]
        | [
            Word("nodes"),
            Symbol("["),
            Quoted(name),
            Symbol("]"),
            Symbol("."),
            Word("result"),
        ] => Some(name),
        _ => None,
    }
}
