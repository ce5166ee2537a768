//! `unseen`: the items that no earlier successful or live run of the DAG has had.

use serde::Deserialize;

use super::{AttemptResult, NodeKind, PLAIN, Role, settings};
use crate::dag::attempt::Failure;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::{Task, ask_templates};
use crate::dag::template::Request;
use crate::messages::{NoteSeenKeys, SeenKeys};
use crate::model::error::Error;
use crate::model::json::Json;
use crate::model::post::fingerprint;

const FIELDS: &[Field] = &[
    required("items", Shape::Value, "The list to sift"),
    optional(
        "key",
        Shape::PerItem,
        "What identifies an `item`: a template or a field's name. Default: its `id`, else all of it",
    ),
    optional(
        "first_run",
        Shape::Word(&["none", "all"]),
        "Which items count as new the first time. Default: none",
    ),
];

pub static KIND: NodeKind = NodeKind {
    name: "unseen",
    role: Role::HoldsItems,
    fields: &[required(
        "unseen",
        Shape::Fields(FIELDS),
        "Keeps the items that earlier runs have not had",
    )],
    run: |node, task| Box::pin(run(node, task)),
    ..PLAIN
};

const MAX_ITEMS: usize = 1_000_000;

#[derive(Deserialize)]
struct Unseen {
    items: Json,
    key: Option<String>,
    first_run: Option<String>,
}

async fn run(node: Json, task: &Task) -> AttemptResult {
    let Unseen {
        items,
        key,
        first_run,
    } = settings(&node, "unseen")?;
    let items = items
        .elements()
        .ok_or_else(|| Failure::permanent("`items` must give a list"))?;
    if items.len() > MAX_ITEMS {
        return Err(Failure::permanent(format!(
            "`items` is over the limit of {MAX_ITEMS} items"
        )));
    }
    let request = Request::Keys {
        key: key.map(Into::into),
        items: items.clone(),
    };
    let keys: Vec<i64> = ask_templates(request, &task.scope).await?;

    let scope = fingerprint(&[task.dag.spec().name.as_bytes(), task.name.node.as_bytes()]);
    let baseline = first_run.as_deref() != Some("all");
    let note_seen = NoteSeenKeys {
        job: task.job().clone(),
        scope,
        keys: keys.clone(),
        baseline,
    };
    let SeenKeys {
        first_run,
        is_held,
        mut seen,
    } = task
        .resources
        .store
        .note_seen
        .send(note_seen)
        .await
        .map_err(Error::from)??;
    let mut new_items = Vec::new();
    if !(first_run && baseline) {
        for (item, key) in items.iter().zip(keys) {
            let is_new = seen.insert(key);
            if is_new {
                new_items.push(item);
            }
        }
    }
    if is_held && !new_items.is_empty() {
        return Err(held_by_a_restore(&new_items, task));
    }
    Ok(Json::of(&new_items).into())
}

fn held_by_a_restore(items: &[Json], task: &Task) -> Failure {
    let name = |item: &Json| task.excerpt(&item.get("title").unwrap_or(item.clone()).as_text(), 60);
    let names: Vec<String> = items.iter().take(10).map(name).collect();
    Failure::permanent(format!(
        "held by a restore: {} new since the backup may have gone out already ({}). `ak dag retry {id}` lets them \
         through, and `ak dag remove {id}` drops them; later runs pass over them",
        if items.len() == 1 {
            "1 item that is".to_owned()
        } else {
            format!("{} items that are", items.len())
        },
        names.join("; "),
        id = task.job(),
    ))
}
