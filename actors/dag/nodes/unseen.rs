//! `unseen`: the items that no earlier successful or live run of the DAG has had.

mod carried;
mod items;
mod scopes;
mod upgrade;

use std::collections::HashSet;

use serde::Deserialize;

pub use self::carried::{carried_by, missed_by};
use self::items::{Listed, keys_of};
use self::scopes::{Scope, digest_of_node};
use super::{AttemptResult, NodeKind, PLAIN, Role, settings};
use crate::dag::attempt::Failure;
use crate::dag::budget;
use crate::dag::scope::TaskScope;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::messages::NoteSeenKeys;
use crate::model::error::Error;
use crate::model::job::JobEvent;
use crate::model::json::{Elements, Json};
use crate::model::seen::{FirstRun, Sifted, Sighting, Verdict};
use crate::model::text::count;

const FIELDS: &[Field] = &[
    required("items", Shape::Value, "The list to sift"),
    optional(
        "key",
        Shape::PerItem,
        "What identifies an `item`: a template or a field's name. Default: its `id`, else all of it",
    ),
    optional(
        "scope",
        Shape::Text,
        "Names the memory to use. Default: one for each feed, by its URL",
    ),
    optional(
        "first_run",
        Shape::Word(&["none", "all"]),
        "Which items count as new in a scope's first run. Default: none",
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
const MAX_NAMED_ITEMS: usize = 10;
const MAX_NAME_CHARS: usize = 60;
const MAX_SCOPE_CHARS: usize = 200;

#[derive(Deserialize)]
struct Unseen {
    items: Json,
    key: Option<String>,
    scope: Option<String>,
    #[serde(default)]
    first_run: FirstRun,
}

async fn run(node: Json, task: &Task) -> AttemptResult {
    let unseen: Unseen = settings(&node, "unseen")?;
    let list = list_of(&unseen.items)?;
    let key = unseen.key.as_deref();
    let keys = keys_of(list.clone(), key, task).await?;

    let sorted = {
        let list = list.clone();
        let task = task.scope.clone();
        let key = unseen.key.clone();
        budget::off_thread_if_large(unseen.items.bytes(), move || {
            Ok(Sorted::new(
                &list,
                keys,
                key.as_deref(),
                unseen.scope.as_deref(),
                &task,
            ))
        })
    };
    let Sorted {
        feeds,
        listed,
        scopes,
    } = sorted.await?;

    let node = digest_of_node(&task.scope, task.id.node);
    let mut sightings = Vec::new();
    for scope in &scopes {
        sightings.push(Sighting {
            node,
            scope: scope.digest,
            first_run: unseen.first_run,
            follows_old_run: false,
            items: items::identify(&listed, &scope.positions),
        });
    }
    let past = upgrade::Past {
        list: &list,
        key,
        listed: &listed,
        feeds: &feeds,
        task,
    };
    past.add_to(&mut sightings, &scopes).await?;

    let note = task.resources.store.for_kinds.send(NoteSeenKeys {
        job: task.job().clone(),
        sightings,
    });
    let answers = note.await.map_err(Error::from)??;
    for (scope, sifted) in scopes.iter().zip(&answers) {
        log(scope, sifted, &list, task);
    }
    let new_items = new_items(&list, &scopes, &answers);
    if answers.iter().any(holds_new_items) && !new_items.is_empty() {
        return Err(held_by_a_restore(&new_items, task));
    }
    Ok(Json::of(&new_items).into())
}

/// The items, with the feeds that they may come from and the scopes that they belong to.
struct Sorted {
    feeds: Vec<scopes::Feed>,
    listed: Vec<Listed>,
    scopes: Vec<Scope>,
}

impl Sorted {
    /// `keys` has the digest of each item's `key`, and `scope` is the one that the node has chosen.
    fn new(
        list: &Elements,
        keys: Vec<i64>,
        key: Option<&str>,
        scope: Option<&str>,
        task: &TaskScope,
    ) -> Self {
        let feeds = scopes::feeds_before(task);
        let are_keyed_by_id = matches!(key, None | Some("id")) && !feeds.is_empty();
        let mut listed = Vec::with_capacity(keys.len());
        for (item, key) in list.iter().zip(keys) {
            listed.push(Listed::new(&item, key, are_keyed_by_id));
        }
        let scopes = scopes::sort(&listed, &feeds, scope, task);
        Self {
            feeds,
            listed,
            scopes,
        }
    }
}

fn list_of(items: &Json) -> Result<Elements, Failure> {
    let list = items
        .elements()
        .ok_or_else(|| Failure::permanent("`items` must give a list"))?;
    if list.len() > MAX_ITEMS {
        return Err(Failure::permanent(format!(
            "`items` is over the limit of {MAX_ITEMS} items"
        )));
    }
    Ok(list)
}

/// The places in the node's list of the items of `scope` that got the verdict `wanted`.
fn positions_with(wanted: Verdict, scope: &Scope, sifted: &Sifted) -> impl Iterator<Item = usize> {
    let judged = scope.positions.iter().zip(&sifted.verdicts);
    judged
        .filter(move |(_, verdict)| **verdict == wanted)
        .map(|(position, _)| *position)
}

/// An entry that two feeds share is in both their scopes, and is new only if neither has had it.
fn new_items(list: &Elements, scopes: &[Scope], answers: &[Sifted]) -> Vec<Json> {
    let mut new = HashSet::new();
    let mut seen = HashSet::new();
    for (scope, sifted) in scopes.iter().zip(answers) {
        new.extend(positions_with(Verdict::New, scope, sifted));
        seen.extend(positions_with(Verdict::Seen, scope, sifted));
    }
    list.iter()
        .enumerate()
        .filter(|(position, _)| new.contains(position) && !seen.contains(position))
        .map(|(_, item)| item)
        .collect()
}

fn holds_new_items(sifted: &Sifted) -> bool {
    sifted.is_held && sifted.verdicts.contains(&Verdict::New)
}

/// Says why items were left out, where the reason is not that an earlier run has had them.
fn log(scope: &Scope, sifted: &Sifted, list: &Elements, task: &Task) {
    if sifted.is_first_run && !scope.is_spare {
        let items = count(scope.positions.len() as u64, "item");
        let outcome = if sifted.verdicts.contains(&Verdict::Noted) {
            format!("took note of {items} and gave none")
        } else {
            format!("found {items}")
        };
        // A feed's path may be a credential, so only the job's own log names the scope.
        tracing::info!(job = %task.job(), node = %task.name, "first run of a scope: {outcome}");
        let text = match &scope.name {
            Some(name) => format!("of {}: {outcome}", task.excerpt(name, MAX_SCOPE_CHARS)),
            None => outcome,
        };
        task.log(JobEvent::FirstRun, text);
    }
    let duplicates: Vec<Json> = positions_with(Verdict::Duplicate, scope, sifted)
        .filter_map(|position| list.get(position))
        .collect();
    if !duplicates.is_empty() {
        let text = format!(
            "{} with the key of an earlier one ({})",
            count(duplicates.len() as u64, "item"),
            names_of(&duplicates, task)
        );
        task.log(JobEvent::PassedOver, text);
    }
}

fn names_of(items: &[Json], task: &Task) -> String {
    let name = |item: &Json| {
        let title = item.get("title").unwrap_or(item.clone());
        task.excerpt(&title.as_text(), MAX_NAME_CHARS)
    };
    let names: Vec<String> = items.iter().take(MAX_NAMED_ITEMS).map(name).collect();
    names.join("; ")
}

fn held_by_a_restore(items: &[Json], task: &Task) -> Failure {
    Failure::permanent(format!(
        "held by a restore: {} new since the backup may have gone out already ({}). `ak dag retry {id}` lets them \
         through, and `ak dag remove {id}` drops them; later runs pass over them",
        if items.len() == 1 {
            "1 item that is".to_owned()
        } else {
            format!("{} items that are", items.len())
        },
        names_of(items, task),
        id = task.job(),
    ))
}
