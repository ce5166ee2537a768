//! `unseen`: the items that no earlier successful or live run of the DAG has had.

use minijinja::value::Serde;
use serde_json::Value;

use super::{Attempt, NodeKind, PLAIN};
use crate::dag::machine::Failure;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::dag::template;
use crate::messages::{Sift, Sifted};
use crate::model::error::Error;
use crate::model::post::fingerprint;
use crate::model::text::value_as_text;

const FIELDS: &[Field] = &[
    required("items", Shape::Value, "The list to sift"),
    optional(
        "key",
        Shape::PerItem,
        "What identifies an `item`: a template or a field's name. Default: its `id`, else all of it",
    ),
    optional("first_run", Shape::Word(&["none", "all"]), "Which items count as new the first time. Default: none"),
];

pub static KIND: NodeKind = NodeKind {
    name: "unseen",
    fields: &[required("unseen", Shape::Fields(FIELDS), "Keeps the items that earlier runs have not had")],
    run: |mut node, task| Box::pin(run(node["unseen"].take(), task)),
    ..PLAIN
};

fn key_of(item: &Value, index: u32, key: Option<&str>, task: &Task) -> Result<i64, String> {
    let variables = || task.variables(Some((index, Serde(item).into())));
    let text = match key {
        None => value_as_text(item.get("id").unwrap_or(item)).into_owned(),
        Some(source) if template::is_template(source) => template::text(source, &variables())?,
        Some(field) if item.get(field).is_some() => value_as_text(&item[field]).into_owned(),
        Some(expression) => template::text(&format!("{{{{ {expression} }}}}"), &variables())?,
    };
    // Items with no key would all count as one, and all but the first be lost.
    if text.is_empty() { Err(format!("item {index} has an empty `key`")) } else { Ok(fingerprint(&[text.as_bytes()])) }
}

async fn run(mut unseen: Value, task: &Task) -> Attempt {
    let Value::Array(items) = unseen["items"].take() else {
        return Err(Failure::permanent("`items` must give a list"));
    };
    let keys = items.iter().zip(0..).map(|(item, index)| key_of(item, index, unseen["key"].as_str(), task));
    let keys: Vec<i64> = keys.collect::<Result<_, _>>().map_err(Failure::permanent)?;
    let scope = fingerprint(&[task.dag.spec().name.as_bytes(), task.name.node.as_bytes()]);
    let baseline = unseen["first_run"] != "all";
    let sift = Sift { job: task.job().clone(), scope, keys: keys.clone(), baseline };
    let Sifted { first_run, mut seen } = task.around.store.sift.send(sift).await.map_err(Error::from)??;
    let wanted = !(first_run && baseline);
    Ok(items
        .into_iter()
        .zip(keys)
        .filter(|(_, key)| wanted && seen.insert(*key))
        .map(|(item, _)| item)
        .collect::<Value>()
        .into())
}
