//! What identifies an item.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::dag::attempt::Failure;
use crate::dag::task::{Task, ask_templates};
use crate::dag::template::Request;
use crate::model::json::{Elements, Json};
use crate::model::post::fingerprint;
use crate::model::seen::Item;

/// One item of the node's list, as digests.
pub(super) struct Listed {
    pub key: i64,
    pub digest: i64,
    /// Tells it from another entry to which its feed has given the same id.
    variant: Option<i64>,
    /// Its link with its date, if it has a date and its feed has given it no id.
    dated_link: Option<i64>,
}

/// The parts of a feed's entry that tell it from others.
#[derive(Deserialize)]
pub(super) struct Entry {
    pub id: String,
    pub title: Option<String>,
    pub link: Option<String>,
    pub summary: Option<String>,
    published: Option<String>,
    #[serde(default)]
    id_is_link: bool,
}

impl Listed {
    pub fn new(item: &Json, key: i64, is_entry_keyed_by_id: bool) -> Self {
        let mut listed = Self {
            key,
            digest: digest_of_item(item),
            variant: None,
            dated_link: None,
        };
        if is_entry_keyed_by_id && let Ok(entry) = item.read::<Entry>() {
            let other_link = entry.link.filter(|link| *link != entry.id);
            let detail = other_link.or(entry.title).or(entry.summary);
            let detail = detail.unwrap_or_default();
            listed.variant = Some(fingerprint(&[entry.id.as_bytes(), detail.as_bytes()]));
            if entry.id_is_link
                && let Some(date) = entry.published
            {
                listed.dated_link = Some(fingerprint(&[
                    b"dated",
                    entry.id.as_bytes(),
                    date.as_bytes(),
                ]));
            }
        }
        listed
    }
}

/// The value is parsed first, so that the digest does not depend on how a template has spelt it.
pub(super) fn digest_of_item(item: &Json) -> i64 {
    fingerprint(&[item.to_value().to_string().as_bytes()])
}

/// The digest of each item's `key`.
pub(super) async fn keys_of(
    items: Elements,
    key: Option<&str>,
    task: &Task,
) -> Result<Vec<i64>, Failure> {
    let request = Request::Keys {
        key: key.map(Into::into),
        items,
    };
    ask_templates(request, &task.scope).await
}

/// The items at `positions`, which share a scope.
///
/// An entry goes by its id, so that an edit does not make it new. Different entries with one id go by their variants.
/// Both are always remembered, since the next fetch may have more or fewer of them.
///
/// A link that stands in for an id may be used again, as by a status page. Such an entry is new if both its variant and
/// its date are. Either alone may change through an edit, or because the feed stamps each entry with the present time.
pub(super) fn identify(listed: &[Listed], positions: &[usize]) -> Vec<Item> {
    let mut variants: HashMap<i64, HashSet<i64>> = HashMap::new();
    for position in positions {
        let item = &listed[*position];
        if let Some(variant) = item.variant {
            variants.entry(item.key).or_default().insert(variant);
        }
    }
    let identify = |listed: &Listed| {
        let mut item = Item {
            key: listed.key,
            alias: listed.variant,
            digest: listed.digest,
            ..Item::default()
        };
        let Some(variant) = listed.variant else {
            return item;
        };
        let shares_its_id = variants[&listed.key].len() > 1;
        if shares_its_id || listed.dated_link.is_some() {
            item.key = variant;
            item.alias = Some(listed.key);
        }
        if !shares_its_id {
            item.second_key = listed.dated_link;
        }
        item
    };
    positions
        .iter()
        .map(|position| identify(&listed[*position]))
        .collect()
}
