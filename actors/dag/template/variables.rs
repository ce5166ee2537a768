//! The variables of a template. Each value is looked up only when the template reads it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use minijinja::Value as Jinja;
use minijinja::value::{Enumerator, Object, ValueKind};

use crate::dag::scope::Key;

pub const NODE_FIELDS: [&str; 4] = ["status", "attempts", "result", "error"];

pub type Lookup = Arc<dyn Fn(Key) -> Option<Jinja> + Send + Sync>;

#[derive(Clone)]
pub struct Variables {
    lookup: Lookup,
    /// What `job` stands for.
    job: Key,
    index: Option<u32>,
    item: OnceLock<Option<Jinja>>,
}

impl Variables {
    pub fn new(lookup: Lookup, job: Key) -> Self {
        Self {
            lookup,
            job,
            index: None,
            item: OnceLock::new(),
        }
    }

    /// The same variables for a template of Markdown, with the values that are Markdown themselves marked as safe.
    pub fn for_markdown(&self) -> Self {
        let plain = self.lookup.clone();
        let lookup = move |key: Key| match key {
            Key::Node { .. } | Key::Item => match plain(Key::AsMarkdown(key.clone().into())) {
                Some(text) if !text.is_none() => Some(as_markdown(&text)),
                _ => plain(key),
            },
            // A secret with guards inside it would not be masked.
            Key::Secrets => plain(key).map(|secrets| as_markdown(&secrets)),
            _ => plain(key),
        };
        Self::new(Arc::new(lookup), self.job.clone())
    }

    /// The same variables with another `item` and `index`.
    pub fn for_item(&self, index: u32, item: Jinja) -> Self {
        Self {
            lookup: self.lookup.clone(),
            job: self.job.clone(),
            index: Some(index),
            item: Some(item).into(),
        }
    }
}

/// `value` marked as safe if it is text, or else with the texts that it holds directly marked so.
fn as_markdown(value: &Jinja) -> Jinja {
    let mark = |value: Jinja| match value.as_str() {
        Some(text) => Jinja::from_safe_string(text.to_owned()),
        None => value,
    };
    let children = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Seq => children().map(mark).collect(),
        ValueKind::Map => {
            let member = |key| mark(value.get_item(&key).unwrap_or_default());
            let members = children().map(|key| (key.clone(), member(key)));
            Jinja::from_object(members.collect::<IndexMap<_, _>>())
        }
        _ => mark(value.clone()),
    }
}

impl Object for Variables {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        match key.as_str()? {
            "context" => (self.lookup)(Key::Context),
            "job" => (self.lookup)(self.job.clone()),
            "secrets" => (self.lookup)(Key::Secrets),
            "item" => self.item.get_or_init(|| (self.lookup)(Key::Item)).clone(),
            "index" => self
                .index
                .map(Jinja::from)
                .or_else(|| (self.lookup)(Key::Index)),
            "source" => match self.index {
                Some(index) => match (self.lookup)(Key::Sources) {
                    Some(sources) if !sources.is_none() => {
                        sources.get_item_by_index(index as usize).ok()
                    }
                    _ => self.item.get()?.clone(),
                },
                None => (self.lookup)(Key::Source),
            },
            "nodes" => Some(Jinja::from_object(Nodes {
                lookup: self.lookup.clone(),
            })),
            _ => None,
        }
    }
}

struct Nodes {
    lookup: Lookup,
}

impl Object for Nodes {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let node = Node {
            lookup: self.lookup.clone(),
            name: key.as_str()?.to_owned(),
        };
        // Only a node that has ended has a status here.
        node.field("status")?;
        Some(Jinja::from_object(node))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let names = (self.lookup)(Key::Upstream).unwrap_or_default();
        Enumerator::Values(names.try_iter().into_iter().flatten().collect())
    }
}

struct Node {
    lookup: Lookup,
    name: String,
}

impl Node {
    fn field(&self, field: &str) -> Option<Jinja> {
        (self.lookup)(Key::Node {
            name: self.name.clone(),
            field: field.to_owned(),
        })
    }
}

impl Object for Node {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.field(key.as_str()?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&NODE_FIELDS)
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("variables")
    }
}

impl fmt::Debug for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nodes")
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {}", self.name)
    }
}
