//! The URLs in a job's context that carry credentials. The job works with them, and nobody is shown them.

use std::borrow::Cow;
use std::cell::RefCell;

use serde::{Serialize, Serializer};
use serde_json::Value;
use url::Url;

use crate::model::json::Json;
use crate::model::json::size::JsonSize;
use crate::model::secret::{hide_credentials, hide_credentials_in_json};

/// A context with more values is searched as text, without the hints that its keys give.
const MAX_VALUES_TO_PARSE: usize = 100_000;

enum Search {
    NoUrls,
    ByKeys,
    AsText,
}

fn search_for(context: &Json) -> Search {
    let text = context.text();
    if !text.contains("://") {
        Search::NoUrls
    } else if JsonSize::of(text.as_bytes()).values <= MAX_VALUES_TO_PARSE {
        Search::ByKeys
    } else {
        Search::AsText
    }
}

/// `context` with each such URL cut down to its host.
pub fn without_credentials(context: &Json) -> serde_json::Result<Json> {
    match search_for(context) {
        Search::NoUrls => Ok(context.clone()),
        Search::ByKeys => {
            let mut context = context.to_value();
            hide_credentials_in_json(&mut context);
            Ok(Json::of(&context))
        }
        Search::AsText => context.replace_texts(|text| match hide_credentials(text) {
            Cow::Owned(hidden) => Some(hidden),
            Cow::Borrowed(_) => None,
        }),
    }
}

pub(super) fn serialize_hidden<S: Serializer>(
    context: &Json,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    without_credentials(context)
        .map_err(serde::ser::Error::custom)?
        .serialize(serializer)
}

/// The values of `context` that are such URLs.
pub fn credential_urls(context: &Json) -> Vec<Url> {
    match search_for(context) {
        Search::NoUrls => Vec::new(),
        Search::ByKeys => {
            let whole = context.to_value();
            let mut hidden = whole.clone();
            hide_credentials_in_json(&mut hidden);
            let mut urls = Vec::new();
            collect_changed(&whole, &hidden, &mut urls);
            urls
        }
        Search::AsText => {
            let urls = RefCell::new(Vec::new());
            let _ = context.replace_texts(|text| {
                if hide_credentials(text) != text {
                    urls.borrow_mut().extend(Url::parse(text));
                }
                None
            });
            urls.into_inner()
        }
    }
}

/// Adds the URLs of `whole` that differ in `hidden`, which has the same structure.
fn collect_changed(whole: &Value, hidden: &Value, urls: &mut Vec<Url>) {
    match whole {
        Value::String(text) if whole != hidden => urls.extend(Url::parse(text)),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_changed(item, &hidden[index], urls);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                collect_changed(member, &hidden[key], urls);
            }
        }
        _ => {}
    }
}
