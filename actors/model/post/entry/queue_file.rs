//! Reading a whole `queue.json`, within limits on its size.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Entry;
use crate::model::channel::fit::check_stored_json;
use crate::model::json::size::JsonSize;
use crate::model::post::Post;
use crate::model::secret::hide_urls;
use crate::model::text;

/// A `queue.json` is stored in one transaction, so all of it is in memory at once.
const MAX_ENTRIES: usize = 250_000;
const MAX_METADATA_VALUES: usize = 1_500_000;

/// The entries of a `queue.json`, each read as a `T`.
fn parse_entries<'a, T: Deserialize<'a>>(json: &'a str) -> Result<Vec<T>, String> {
    #[derive(Deserialize)]
    #[serde(bound = "T: Deserialize<'de>")]
    struct Wrapped<T> {
        #[serde(deserialize_with = "Option::deserialize")]
        entries: Option<Vec<T>>,
    }

    // Go writes an empty list as `null`.
    let entries = match json.trim_start().chars().next() {
        None => Ok(None),
        Some('{') => serde_json::from_str(json).map(|wrapped: Wrapped<T>| wrapped.entries),
        Some(_) => serde_json::from_str(json),
    };
    Ok(entries
        .map_err(|error| hide_urls(&error.to_string()))?
        .unwrap_or_default())
}

/// An entry's metadata, before it is parsed.
#[derive(Deserialize)]
#[serde(expecting = "an entry")]
struct Unparsed<'a> {
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

/// Refuses entries that could not be read back, or not be held in memory together.
fn check_sizes(entries: &[Unparsed<'_>]) -> Result<(), String> {
    if entries.len() > MAX_ENTRIES {
        return Err(format!("it is over the limit of {MAX_ENTRIES} entries"));
    }
    let mut values = 0;
    for (entry, number) in entries.iter().zip(1..) {
        let Some(metadata) = entry.metadata.map(RawValue::get) else {
            continue;
        };
        let size = JsonSize::of(metadata.as_bytes());
        check_stored_json("metadata", size)
            .map_err(|problem| format!("entry {number}: {problem}"))?;
        // `extras` is JSON inside a string, which is parsed too. So there, what is in strings counts as well.
        let has_extras = metadata.contains("\"extras\"");
        values += if has_extras {
            metadata.matches([',', '[', '{']).count()
        } else {
            size.values
        };
    }
    if values > MAX_METADATA_VALUES {
        return Err(format!(
            "its metadata is over the limit of {MAX_METADATA_VALUES} values in all"
        ));
    }
    Ok(())
}

/// The posts of a `queue.json`, or what is wrong with it.
pub fn parse_queue_file(bytes: &[u8], now: Timestamp) -> Result<Vec<Post>, String> {
    let json = text::decode(bytes).map_err(|error| error.to_string())?;
    check_sizes(&parse_entries(&json)?)?;
    let entries: Vec<Entry> = parse_entries(&json)?;
    let mut ids = HashSet::new();
    let mut posts = Vec::with_capacity(entries.len());
    for (entry, number) in entries.into_iter().zip(1..) {
        let in_entry = |problem: &str| format!("entry {number}: {problem}");
        let is_new_id = ids.insert(entry.id.clone());
        if !is_new_id {
            return Err(in_entry("its id is used twice"));
        }
        posts.push(entry.into_post(now).map_err(|problem| in_entry(&problem))?);
    }
    Ok(posts)
}
