//! Finding out what a template reads, and where it picks from a list by position. Nothing is evaluated.

use std::collections::HashMap;

use serde_json::Value;

use crate::dag::template::tokens::Token::{Number, Quoted, Symbol, Word};
use crate::dag::template::tokens::{Tag, Token, tags};
use crate::model::job::NodeSpec;

/// The filters after which the entries of a list no longer stand where they did.
const MOVING_FILTERS: [&str; 7] = [
    "select",
    "selectattr",
    "reject",
    "rejectattr",
    "unique",
    "sort",
    "reverse",
];
/// How far a subscript, or what it picks from, is followed. This keeps the time linear in the template's length.
const LONGEST_EXPRESSION: usize = 200;

/// The code of one template, tag by tag.
pub struct Code<'a> {
    tags: Vec<Vec<Token<'a>>>,
}

/// A place where a template picks from one list by the position in another.
pub struct Pairing<'a> {
    /// The nodes whose results the list that is picked from is made of.
    pub nodes: Vec<&'a str>,
    pub position: Position<'a>,
}

pub enum Position<'a> {
    /// The position of the task's own item.
    Index,
    /// A position in a list that is made from the results of these nodes, as in a loop.
    Within(Vec<&'a str>),
}

/// The templates that are rendered for each task of `node`.
pub fn templates(node: &NodeSpec) -> impl Iterator<Item = Code<'_>> {
    let condition = node.when.as_deref().map(|when| Code {
        tags: vec![tokens_of(Tag::of_expression(when))],
    });
    body(node).chain(condition)
}

/// The templates under the keys of the node's kind.
pub fn body(node: &NodeSpec) -> impl Iterator<Item = Code<'_>> {
    codes_in(node.body.values().collect())
}

/// The templates of the node's `for_each`.
pub fn list(node: &NodeSpec) -> impl Iterator<Item = Code<'_>> {
    codes_in(node.for_each.iter().collect())
}

fn codes_in(mut values: Vec<&Value>) -> impl Iterator<Item = Code<'_>> {
    let mut codes = Vec::new();
    while let Some(value) = values.pop() {
        match value {
            Value::String(text) if text.contains('{') => codes.push(Code::of(text)),
            Value::Array(items) => values.extend(items),
            Value::Object(members) => values.extend(members.values()),
            _ => {}
        }
    }
    codes.into_iter()
}

/// The node of which `template` gives the result and nothing else.
pub fn sole_result(template: &str) -> Option<&str> {
    let code = Code::of(template);
    let [tag] = &code.tags[..] else {
        return None;
    };
    let tag = tag
        .strip_suffix(&[Symbol("|"), Word("list")])
        .unwrap_or(tag);
    let (name, rest) = member(tag.strip_prefix(&[Word("nodes")])?)?;
    matches!(member(rest), Some(("result", []))).then_some(name)
}

impl<'a> Code<'a> {
    fn of(template: &'a str) -> Self {
        Self {
            tags: tags(template).map(tokens_of).collect(),
        }
    }

    /// Whether it reads the variable `name`.
    pub fn reads(&self, name: &str) -> bool {
        self.tags.iter().any(|tag| reads(tag, name))
    }

    /// The names of the nodes that it reads.
    pub fn nodes(&self) -> Vec<&'a str> {
        self.tags.iter().flat_map(|tag| nodes_in(tag)).collect()
    }

    /// Whether it filters, reorders or slices a list so that entries change their positions.
    pub fn moves_entries(&self) -> bool {
        let mut runs = self.tags.iter().flat_map(|tag| tag.windows(3));
        runs.any(|run| match run {
            [_, Symbol("|"), Word(filter)] => MOVING_FILTERS.contains(filter),
            [Symbol("[" | "-"), Number(start) | Word(start), Symbol(":")] => *start != "0",
            [Symbol(":"), Symbol(":"), _] => true,
            _ => false,
        })
    }

    /// The places where it pairs lists, as a template of `node`.
    pub fn pairings(&self, node: &'a NodeSpec) -> Vec<Pairing<'a>> {
        let mut names = Names::default();
        if let Some(Value::String(list)) = &node.for_each
            && let [range] = &Code::of(list).tags[..]
        {
            names.note_item_of("item", range);
        }
        let mut pairings = Vec::new();
        for tag in &self.tags {
            for (at, token) in tag.iter().enumerate() {
                match token {
                    Symbol("[") => pairings.extend(names.subscript(&tag[..at], &tag[at + 1..])),
                    Word("zip") => pairings.extend(names.zip(&tag[..at], &tag[at + 1..])),
                    _ => {}
                }
            }
            names.note(tag);
        }
        pairings
    }
}

/// What the tags so far have given a name to.
#[derive(Default)]
struct Names<'a> {
    /// Variables that were set from `index`.
    indexes: Vec<&'a str>,
    /// Other variables that were set, with the nodes that they were made from.
    values: HashMap<&'a str, Vec<&'a str>>,
    /// Variables that were set from the length of a list.
    lengths: Vec<&'a str>,
    /// Variables that count through the positions of a list, with the nodes that the list is made from.
    counters: HashMap<&'a str, Vec<&'a str>>,
    /// For each loop that is open, the nodes that its list is made from.
    loops: Vec<Vec<&'a str>>,
}

impl<'a> Names<'a> {
    fn note(&mut self, tag: &[Token<'a>]) {
        match tag {
            [Word("set" | "with"), Word(name), Symbol("="), value @ ..] => {
                if matches!(value, [Word("index"), ..]) {
                    self.indexes.push(name);
                } else if let Some(nodes) = self.origin(value) {
                    self.values.insert(name, nodes);
                    if self.has_length(value) {
                        self.lengths.push(name);
                    }
                }
            }
            [Word("for"), head @ ..] => {
                self.loops.push(self.origin(head).unwrap_or_default());
                if let [Word(name), Word("in"), list @ ..] = head {
                    self.note_item_of(name, list);
                }
            }
            [Word("endfor")] => drop(self.loops.pop()),
            _ => {}
        }
    }

    /// Notes that the variable `name` takes each item of `list`. If that is a `range` over a length, it is a counter.
    fn note_item_of(&mut self, name: &'a str, list: &[Token<'a>]) {
        self.counters.remove(name);
        if list.starts_with(&[Word("range"), Symbol("(")])
            && self.has_length(list)
            && let Some(nodes) = self.origin(list)
        {
            self.counters.insert(name, nodes);
        }
    }

    fn has_length(&self, expression: &[Token<'a>]) -> bool {
        variables(expression)
            .any(|name| matches!(name, "length" | "count") || self.lengths.contains(&name))
    }

    /// The nodes that `expression` is made from. It is `None` if that reads neither a node nor the context.
    fn origin(&self, expression: &[Token<'a>]) -> Option<Vec<&'a str>> {
        let mut nodes = nodes_in(expression);
        let mut is_data =
            !nodes.is_empty() || reads(expression, "context") || reads(expression, "job");
        for variable in variables(expression) {
            if let Some(made_from) = self.values.get(variable) {
                nodes.extend(made_from);
                is_data = true;
            }
        }
        nodes.sort_unstable();
        nodes.dedup();
        is_data.then_some(nodes)
    }

    /// The pairing that a `[` makes between the tokens `before` and `after` it.
    fn subscript(&self, before: &[Token<'a>], after: &[Token<'a>]) -> Option<Pairing<'a>> {
        let inside = up_to_closing(after);
        // A slice picks no single entry, and a remainder takes entries in turn.
        if inside.contains(&Symbol(":")) || inside.contains(&Symbol("%")) {
            return None;
        }
        let position =
            if variables(inside).any(|name| name == "index" || self.indexes.contains(&name)) {
                Position::Index
            } else if reads(inside, "loop") {
                Position::Within(self.loops.last()?.clone())
            } else {
                let counted = variables(inside).find_map(|name| self.counters.get(name))?;
                Position::Within(counted.clone())
            };
        let nodes = self.origin(last_operand(before))?;
        Some(Pairing { nodes, position })
    }

    /// The pairing that the filter `zip` makes between the tokens `before` and `after` its name.
    fn zip(&self, before: &[Token<'a>], after: &[Token<'a>]) -> Option<Pairing<'a>> {
        let left = before.strip_suffix(&[Symbol("|")])?;
        let left = &left[left.len().saturating_sub(LONGEST_EXPRESSION)..];
        let right = up_to_closing(after.strip_prefix(&[Symbol("(")])?);
        Some(Pairing {
            nodes: self.origin(right)?,
            position: Position::Within(self.origin(left)?),
        })
    }
}

fn tokens_of(tag: Tag<'_>) -> Vec<Token<'_>> {
    tag.tokens.into_iter().map(|placed| placed.token).collect()
}

/// The name in a leading `.name` or `['name']`, and the tokens after it.
fn member<'a, 't>(tokens: &'t [Token<'a>]) -> Option<(&'a str, &'t [Token<'a>])> {
    match tokens {
        [Symbol("."), Word(name), rest @ ..]
        | [Symbol("["), Quoted(name), Symbol("]"), rest @ ..] => Some((name, rest)),
        _ => None,
    }
}

/// The words that are not the name of a member.
fn variables<'a>(tokens: &[Token<'a>]) -> impl Iterator<Item = &'a str> {
    tokens
        .iter()
        .enumerate()
        .filter_map(|(at, token)| match token {
            Word(word) if !tokens[..at].ends_with(&[Symbol(".")]) => Some(*word),
            _ => None,
        })
}

fn reads(tokens: &[Token<'_>], name: &str) -> bool {
    variables(tokens).any(|variable| variable == name)
}

fn nodes_in<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    let starts = (0..tokens.len()).filter(|at| tokens[*at] == Word("nodes"));
    let members = starts.filter_map(|at| member(&tokens[at + 1..]));
    members.map(|(name, _)| name).collect()
}

/// What stands inside a bracket that was opened just before `tokens`.
fn up_to_closing<'a, 't>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let tokens = &tokens[..tokens.len().min(LONGEST_EXPRESSION)];
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate() {
        match token {
            Symbol("[" | "(") => depth += 1,
            Symbol("]" | ")") if depth == 0 => return &tokens[..at],
            Symbol("]" | ")") => depth -= 1,
            _ => {}
        }
    }
    tokens
}

/// The path or bracket with which `tokens` end, such as `nodes.a.result` or `(x | list)`.
fn last_operand<'a, 't>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let tokens = &tokens[tokens.len().saturating_sub(LONGEST_EXPRESSION)..];
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate().rev() {
        match token {
            Symbol("]" | ")") => depth += 1,
            Symbol("[" | "(") if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            Symbol(".") => {}
            Word(_) if tokens[..at].ends_with(&[Symbol(".")]) => {}
            Word(_) => return &tokens[at..],
            Symbol(_) | Quoted(_) | Number(_) => return &tokens[at + 1..],
        }
    }
    tokens
}
