//! Checking YAML against its shape. What conforms comes out as JSON, and the rest becomes flaws.

use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::shape::{self, Field, Shape};
use super::yaml::{Form, Pair, Yaml};
use crate::dag::nodes::{self, NodeKind};
use crate::dag::template;
use crate::model::error::Flaw;
use crate::model::job::ON_COMPLETE;
use crate::model::json::keeps_its_spelling;
use crate::model::text::{excerpt, suggest};
use crate::model::time::when;

/// How much of a key or a value a flaw quotes.
const QUOTED_CHARS: usize = 60;
const MAX_COUNT: u64 = (1 << 31) - 1;
const NOT_IN_ON_COMPLETE: [&str; 3] = ["needs", "for_each", "optional"];

/// A template's use of `nodes.NAME` or `secrets.NAME`.
pub struct Reference {
    pub line: usize,
    /// The node whose template it is.
    pub node: Rc<str>,
    pub referent: Referent,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Referent {
    Node,
    Secret,
}

#[derive(Default)]
pub struct Checker {
    pub flaws: Vec<Flaw>,
    pub references: Vec<Reference>,
    /// The name of the node that is being checked.
    node: Rc<str>,
    node_has_for_each: bool,
    /// What is being checked lies inside a [`Shape::AsTyped`].
    is_as_typed: bool,
}

impl Checker {
    pub fn dag(&mut self, root: &Yaml) -> Value {
        let mut pairs = root.pairs().to_vec();
        pairs.retain(|pair| !pair.key.starts_with("x-"));
        let fields: Vec<&Field> = shape::DAG.iter().collect();
        self.fields(&pairs, &fields, root.line, "a DAG").into()
    }

    fn add_flaw(&mut self, line: usize, problem: impl ToString) {
        self.flaws.push(Flaw::new(line, problem));
    }

    /// Checks the `pairs` of `owner`, which starts at `line`, against the fields that it may have.
    fn fields(
        &mut self,
        pairs: &[Pair],
        fields: &[&Field],
        line: usize,
        owner: &str,
    ) -> Map<String, Value> {
        let mut conformed = Map::new();
        let mut hints = String::new();
        for pair in pairs {
            let Some(field) = fields.iter().find(|field| field.name == pair.key) else {
                let names: Vec<&str> = fields.iter().map(|field| field.name).collect();
                let hint = suggest(&pair.key, &names);
                self.add_flaw(
                    pair.line,
                    format!("unknown key `{}`; {hint}", excerpt(&pair.key, QUOTED_CHARS)),
                );
                hints += &hint;
                continue;
            };
            // An optional key that was left empty counts as absent, unless null is a value for it.
            let may_be_empty = !field.required
                && !matches!(field.shape, Shape::Value | Shape::AsTyped(Shape::Value));
            if may_be_empty && pair.value.scalar() == Some(Value::Null) {
                continue;
            }
            if let Some(value) = self.conform(&pair.value, field.shape, pair) {
                conformed.insert(pair.key.clone(), value);
            }
        }
        for field in fields {
            let is_missing = field.required && pairs.iter().all(|pair| pair.key != field.name);
            // A misspelt key has been reported already.
            if is_missing && !hints.contains(&format!("`{}`", field.name)) {
                self.add_flaw(line, format!("{owner} needs `{}`", field.name));
            }
        }
        conformed
    }

    /// `yaml` as JSON, or `None` with a flaw noted. It is the value of the pair `under`, or a part of that value.
    fn conform(&mut self, yaml: &Yaml, shape: Shape, under: &Pair) -> Option<Value> {
        match self.try_conform(yaml, shape, under) {
            Ok(value) => Some(value),
            Err(flaw) => {
                self.flaws.push(flaw);
                None
            }
        }
    }

    fn try_conform(&mut self, yaml: &Yaml, shape: Shape, under: &Pair) -> Result<Value, Flaw> {
        match (shape, &yaml.form) {
            (Shape::AsTyped(inner), _) => {
                self.is_as_typed = true;
                let conformed = self.try_conform(yaml, *inner, under);
                self.is_as_typed = false;
                conformed
            }
            (Shape::MarkdownOrValue, _) => self.try_conform(yaml, Shape::Value, under),
            (Shape::Node, _) => Ok(self.node(yaml, under)),
            (_, Form::Scalar { text, .. }) => self.scalar(yaml, text, shape, under),
            (Shape::Value | Shape::Data, Form::List(items)) => Ok(self.list(items, shape, under)),
            (Shape::List(item), Form::List(items)) => Ok(self.list(items, *item, under)),
            (Shape::Names, Form::List(items)) => Ok(self.list(items, Shape::Literal, under)),
            (Shape::Value | Shape::Data, Form::Map(pairs)) => Ok(self.map(pairs, shape)),
            (Shape::Map(value), Form::Map(pairs)) => Ok(self.map(pairs, *value)),
            (Shape::Secret, Form::Map(pairs)) if pairs.len() == 1 => {
                self.try_conform(yaml, Shape::Fields(shape::SECRET), under)
            }
            (Shape::Fields(fields), Form::Map(pairs)) => {
                let fields: Vec<&Field> = fields.iter().collect();
                Ok(self
                    .fields(pairs, &fields, under.line, &format!("`{}`", under.key))
                    .into())
            }
            _ => Err(wrong_shape(yaml, shape, under)),
        }
    }

    /// Checks the scalar `yaml`, which was written as `text`.
    fn scalar(
        &mut self,
        yaml: &Yaml,
        text: &str,
        shape: Shape,
        under: &Pair,
    ) -> Result<Value, Flaw> {
        let is_as_typed = self.is_as_typed;
        let typed = || match yaml.scalar().unwrap_or_default() {
            Value::Number(_) if is_as_typed && !keeps_its_spelling(text) => text.into(),
            other => other,
        };
        match shape {
            Shape::Literal | Shape::Secret => Ok(text.into()),
            Shape::Text | Shape::Markdown | Shape::Url | Shape::PerItem | Shape::Condition => {
                self.template(text, shape, under, yaml.line)?;
                Ok(text.into())
            }
            Shape::Value => {
                self.template(text, shape, under, yaml.line)?;
                Ok(typed())
            }
            Shape::Data => Ok(typed()),
            Shape::Flag if typed().is_boolean() => Ok(typed()),
            Shape::Count if matches!(typed().as_u64(), Some(1..=MAX_COUNT)) => Ok(typed()),
            Shape::Names => Ok(text.split(',').map(str::trim).collect()),
            Shape::Duration => {
                when::duration(text).map_err(|error| Flaw::new(yaml.line, error))?;
                Ok(text.into())
            }
            Shape::Word(words) => match words.iter().find(|word| word.eq_ignore_ascii_case(text)) {
                Some(word) => Ok((*word).into()),
                None => {
                    let given = excerpt(text, QUOTED_CHARS);
                    let hint = suggest(text, words);
                    Err(Flaw::new(
                        yaml.line,
                        format!("`{}` cannot be {given:?}; {hint}", under.key),
                    ))
                }
            },
            Shape::Fields(fields) => match shape::shorthand(fields) {
                Some(field) if !text.is_empty() => {
                    Ok(json!({ field.name: self.try_conform(yaml, field.shape, under)? }))
                }
                _ => Err(wrong_shape(yaml, shape, under)),
            },
            _ => Err(wrong_shape(yaml, shape, under)),
        }
    }

    fn list(&mut self, items: &[Rc<Yaml>], shape: Shape, under: &Pair) -> Value {
        let mut list = Vec::new();
        for item in items {
            if let Some(value) = self.conform(item, shape, under) {
                list.push(value);
            }
        }
        list.into()
    }

    fn map(&mut self, pairs: &[Pair], shape: Shape) -> Value {
        let mut map = Map::new();
        for pair in pairs {
            if let Some(value) = self.conform(&pair.value, shape, pair) {
                map.insert(pair.key.clone(), value);
            }
        }
        map.into()
    }

    fn node(&mut self, yaml: &Yaml, under: &Pair) -> Value {
        self.node = under.key.as_str().into();
        self.node_has_for_each = yaml.get("for_each").is_some();
        let mut common: Vec<&Field> = shape::NODE.iter().collect();
        if under.key == ON_COMPLETE {
            common.retain(|field| !NOT_IN_ON_COMPLETE.contains(&field.name));
        }
        let kinds: Vec<_> = nodes::kinds_in_files()
            .filter(|kind| yaml.get(kind.name).is_some())
            .collect();
        match kinds[..] {
            [kind] => self.node_of_kind(yaml, under, common, kind).into(),
            _ => self.node_of_no_single_kind(yaml, under, &common).into(),
        }
    }

    fn node_of_kind(
        &mut self,
        yaml: &Yaml,
        under: &Pair,
        mut fields: Vec<&Field>,
        kind: &NodeKind,
    ) -> Map<String, Value> {
        let flaws_before = self.flaws.len();
        fields.extend(kind.fields);
        let mut node = self.fields(yaml.pairs(), &fields, under.line, &quoted_key(under));
        node.shift_remove("description");
        if let Some(pair) = yaml.get("for_each")
            && let Some(list) = node.get("for_each")
            && !list.is_array()
            && !list.as_str().is_some_and(template::is_template)
        {
            self.add_flaw(
                pair.line,
                "`for_each` must be a list, or a template such as \"{{ nodes.fetch.result }}\"",
            );
        }
        // The kind's own check relies on the shape being right.
        if self.flaws.len() == flaws_before
            && let Err(problem) = (kind.check)(&node[kind.name])
        {
            self.add_flaw(
                yaml.get(kind.name).map_or(under.line, |pair| pair.line),
                problem,
            );
        }
        node
    }

    /// Its keys are checked against those of all kinds, so that a misspelt kind gets a suggestion.
    fn node_of_no_single_kind(
        &mut self,
        yaml: &Yaml,
        under: &Pair,
        common: &[&Field],
    ) -> Map<String, Value> {
        let flaws_before = self.flaws.len();
        let of_any_kind: Vec<Field> = nodes::kinds_in_files()
            .flat_map(|kind| kind.fields)
            .map(|field| Field {
                required: false,
                ..*field
            })
            .collect();
        let fields: Vec<&Field> = common.iter().copied().chain(&of_any_kind).collect();
        let owner = quoted_key(under);
        let node = self.fields(yaml.pairs(), &fields, under.line, &owner);
        if self.flaws.len() == flaws_before {
            let names: Vec<&str> = nodes::kinds_in_files().map(|kind| kind.name).collect();
            self.add_flaw(
                under.line,
                format!("{owner} needs exactly one of: {}", names.join(", ")),
            );
        }
        node
    }

    /// Checks the template `source` and the variables that it uses, and notes its references.
    fn template(
        &mut self,
        source: &str,
        shape: Shape,
        under: &Pair,
        line: usize,
    ) -> Result<(), Flaw> {
        let uses = template::uses(source, matches!(shape, Shape::Condition))
            .map_err(|misuse| Flaw::new(line + misuse.line, misuse.problem))?;
        let decides_what_runs = ["when", "for_each"].contains(&under.key.as_str());
        let has_item =
            matches!(shape, Shape::PerItem) || (self.node_has_for_each && under.key != "for_each");
        for template::Use { root, name } in uses {
            let referent = match root.as_str() {
                "secrets" if decides_what_runs => {
                    return Err(Flaw::new(
                        line,
                        format!("`{}` cannot use secrets", under.key),
                    ));
                }
                "item" | "index" if !has_item => {
                    return Err(Flaw::new(
                        line,
                        format!("`{root}` exists only in a node with `for_each`"),
                    ));
                }
                "source" if !has_item || matches!(shape, Shape::PerItem) => {
                    return Err(Flaw::new(
                        line,
                        "`source` exists only for the items of `for_each`",
                    ));
                }
                "context" | "job" | "item" | "index" | "source" => continue,
                "nodes" => Referent::Node,
                "secrets" => Referent::Secret,
                other => {
                    let hint = suggest(other, &["context", "nodes", "job", "item", "secrets"]);
                    return Err(Flaw::new(line, format!("`{other}` is undefined; {hint}")));
                }
            };
            if let Some(name) = name {
                self.references.push(Reference {
                    line,
                    node: self.node.clone(),
                    referent,
                    name,
                });
            }
        }
        Ok(())
    }
}

fn quoted_key(pair: &Pair) -> String {
    format!("`{}`", excerpt(&pair.key, QUOTED_CHARS))
}

fn wrong_shape(yaml: &Yaml, shape: Shape, under: &Pair) -> Flaw {
    let wanted = match shape {
        Shape::Flag => "true or false",
        Shape::Count => "a whole number from 1",
        Shape::List(_) if under.key == "command" => {
            "a list such as [git, log]; use `shell` for a script"
        }
        Shape::List(_) | Shape::Names => "a list",
        Shape::Map(_) | Shape::Fields(_) => "a map of keys and values",
        Shape::Secret => "text, { env: NAME } or { file: PATH }",
        _ => "text; put it in quotes",
    };
    Flaw::new(yaml.line, format!("{} must be {wanted}", quoted_key(under)))
}
