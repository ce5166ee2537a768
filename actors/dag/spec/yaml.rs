//! YAML as a tree that remembers each value's line and its spelling.
//!
//! Deserialising straight into structs would stop at the first error, and turn `1.10` or `007` into numbers
//! before anyone knows that they are a command's arguments.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle};
use serde_json::Value;

use crate::model::error::Flaw;
use crate::model::text::excerpt;

const MAX_DEPTH: usize = 64;
/// Each takes some hundred bytes while the file is read.
const MAX_VALUES: usize = 2_000_000;
/// What aliases may add, counting a value as its text plus [`VALUE_WEIGHT`].
const MAX_ALIAS_WEIGHT: usize = 32 << 20;
const VALUE_WEIGHT: usize = 32;
/// The anchor that the parser gives a value which has none.
const NO_ANCHOR: usize = 0;
const CORE_TAGS: [&str; 5] = ["str", "int", "float", "bool", "null"];

pub struct Yaml {
    pub line: usize,
    pub form: Form,
    weight: usize,
    depth: usize,
}

pub enum Form {
    /// `plain` if it was written without quotes, and so may be a number, a truth value or null.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Rc<Yaml>>),
    Map(Vec<Pair>),
}

#[derive(Clone)]
pub struct Pair {
    pub key: String,
    pub line: usize,
    pub value: Rc<Yaml>,
}

impl Yaml {
    pub fn get(&self, key: &str) -> Option<&Pair> {
        self.pairs().iter().find(|pair| pair.key == key)
    }

    pub fn pairs(&self) -> &[Pair] {
        if let Form::Map(pairs) = &self.form {
            pairs
        } else {
            &[]
        }
    }

    /// A scalar as JSON: a plain one as YAML 1.2 types it, except that `007` stays text.
    pub fn scalar(&self) -> Option<Value> {
        let Form::Scalar { text, plain } = &self.form else {
            return None;
        };
        if !plain {
            return Some(text.as_str().into());
        }
        Some(match text.as_str() {
            "" | "~" | "null" | "Null" | "NULL" => Value::Null,
            "true" | "True" | "TRUE" => true.into(),
            "false" | "False" | "FALSE" => false.into(),
            // A whole number too long to be exact is an id.
            _ => match text.parse::<serde_json::Number>() {
                Ok(number) if !number.is_f64() || text.contains('.') => number.into(),
                _ => text.as_str().into(),
            },
        })
    }
}

/// A list or map whose end has not been read yet.
struct Open {
    line: usize,
    anchor: usize,
    children: Vec<Rc<Yaml>>,
}

/// Builds the tree from the parser's events.
#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Rc<Yaml>>,
    root: Option<Rc<Yaml>>,
    values: usize,
    aliased_weight: usize,
}

/// The one document in `text`. Flaws that leave it readable go to `flaws`.
pub fn parse(text: &str, flaws: &mut Vec<Flaw>) -> Result<Rc<Yaml>, Flaw> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event
            .map_err(|error| syntax_flaw(text, error.marker().line(), &error.info().to_string()))?;
        let line = span.start.line();
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                if tag.as_ref().is_some_and(|tag| {
                    !CORE_TAGS
                        .iter()
                        .any(|name| tag.is_yaml_core_schema_tag(name))
                }) {
                    flaws.push(Flaw::new(line, "a word that starts with `!` is a tag in YAML, and would be dropped; put the value in quotes"));
                }
                let is_tagged_as_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let plain = matches!(style, ScalarStyle::Plain { .. }) && !is_tagged_as_text;
                // The parser spells a missing value as `~`.
                let text = if plain && span.is_empty() {
                    String::new()
                } else {
                    value.into_owned()
                };
                let weight = VALUE_WEIGHT + text.len();
                let scalar = Yaml {
                    line,
                    form: Form::Scalar { text, plain },
                    weight,
                    depth: 0,
                };
                builder.add(Rc::new(scalar), anchor_id, line)?;
            }
            Event::Alias { anchor_id, .. } => builder.add_alias(anchor_id, line)?,
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                builder.open.push(Open {
                    line,
                    anchor: anchor_id,
                    children: Vec::new(),
                });
            }
            Event::SequenceEnd { .. } => {
                builder.close(line, |children| Ok(Form::List(children)))?
            }
            Event::MappingEnd { .. } => {
                builder.close(line, |children| pairs(&children, flaws).map(Form::Map))?
            }
            _ => {}
        }
    }
    builder
        .root
        .ok_or_else(|| Flaw::new(1, "the file is empty; a DAG needs `nodes`"))
}

/// The parser's `problem` with `line` of `text`. The usual cause is a value that needs quotes.
fn syntax_flaw(text: &str, line: usize, problem: &str) -> Flaw {
    let typed = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let typed = typed.trim_start().trim_start_matches("- ");
    let value = typed
        .split_once(": ")
        .map_or(typed, |(_, value)| value.trim_start());
    let is_quoted = value.starts_with(['"', '\'']);
    let cause = if problem.contains("unknown anchor") {
        "a value that starts with `*` is an alias in YAML".to_owned()
    } else if let Some(first) = value.chars().next().filter(|c| "*&!%@`[{>|".contains(*c)) {
        format!("a value that starts with `{first}` is not text in YAML")
    } else if !is_quoted && (value.contains(": ") || value.ends_with(':')) {
        "a colon and a space start a map in YAML".to_owned()
    } else {
        return Flaw::new(line, problem);
    };
    Flaw::new(
        line,
        format!("{problem}; {cause}, so if you mean text, put it in quotes"),
    )
}

impl Builder {
    fn add_alias(&mut self, anchor: usize, line: usize) -> Result<(), Flaw> {
        let Some(value) = self.anchors.get(&anchor).cloned() else {
            return Err(Flaw::new(
                line,
                "an alias cannot stand inside its own anchor",
            ));
        };
        self.aliased_weight += value.weight;
        if self.aliased_weight > MAX_ALIAS_WEIGHT {
            return Err(Flaw::new(
                line,
                "aliases expand past the limit of 32 MiB; use fewer, or use for_each",
            ));
        }
        self.add(value, NO_ANCHOR, line)
    }

    /// Ends the innermost list or map, which `form` makes of its children.
    fn close(
        &mut self,
        end_line: usize,
        form: impl FnOnce(Vec<Rc<Yaml>>) -> Result<Form, Flaw>,
    ) -> Result<(), Flaw> {
        let Some(Open {
            line,
            anchor,
            children,
        }) = self.open.pop()
        else {
            return Ok(());
        };
        let weight = VALUE_WEIGHT + children.iter().map(|child| child.weight).sum::<usize>();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let value = Yaml {
            line,
            form: form(children)?,
            weight,
            depth,
        };
        self.add(Rc::new(value), anchor, end_line)
    }

    /// Puts a finished value into the list or map that holds it, or makes it the root.
    fn add(&mut self, value: Rc<Yaml>, anchor: usize, line: usize) -> Result<(), Flaw> {
        self.values += 1;
        if self.values > MAX_VALUES {
            let advice = "use for_each, or pass data as a file";
            return Err(Flaw::new(
                line,
                format!("the file is over the limit of 2,000,000 keys and values; {advice}"),
            ));
        }
        if value.depth + self.open.len() > MAX_DEPTH {
            return Err(Flaw::new(
                line,
                "values are nested past the limit of 64 levels",
            ));
        }
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, value.clone());
        }
        if let Some(parent) = self.open.last_mut() {
            parent.children.push(value);
            return Ok(());
        }
        let is_empty_document = value.scalar() == Some(Value::Null);
        if is_empty_document {
            return Ok(());
        }
        if self.root.is_some() {
            return Err(Flaw::new(
                value.line,
                "a file holds one DAG; remove the second document",
            ));
        }
        self.root = Some(value);
        Ok(())
    }
}

/// Pairs up keys and values, and applies `<<` merges.
fn pairs(children: &[Rc<Yaml>], flaws: &mut Vec<Flaw>) -> Result<Vec<Pair>, Flaw> {
    let mut pairs = Vec::new();
    let mut merged = Vec::new();
    let mut keys = HashSet::new();
    for [key, value] in children.as_chunks().0 {
        let line = key.line;
        let Form::Scalar { text, plain } = &key.form else {
            return Err(Flaw::new(
                line,
                "a key must be text; put a value that starts with `{{` in quotes",
            ));
        };
        let is_merge = *plain && text == "<<";
        match &value.form {
            Form::List(maps) if is_merge => merged.extend(maps.iter().flat_map(|map| map.pairs())),
            Form::Map(map) if is_merge => merged.extend(map),
            _ => {
                let is_new = keys.insert(text);
                if is_new {
                    pairs.push(Pair {
                        key: text.clone(),
                        line,
                        value: value.clone(),
                    });
                } else {
                    flaws.push(Flaw::new(
                        line,
                        format!(
                            "duplicate key `{}`; remove or rename one",
                            excerpt(text, 60)
                        ),
                    ));
                }
            }
        }
    }
    // A map's own keys win over merged ones, and an earlier merge over a later one.
    for pair in merged {
        let is_new = keys.insert(&pair.key);
        if is_new {
            pairs.push(pair.clone());
        }
    }
    Ok(pairs)
}
