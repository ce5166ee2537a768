//! What version 0.1 may have made of an entry. Its parser gave other ids, links and titles, and the keys that `unseen`
//! nodes stored then were made from those.

use std::collections::BTreeMap;
use std::hash::Hasher;

use feedparser_rs::FeedVersion;
use serde::{Deserialize, Serialize};
use siphasher::sip128::{Hasher128, SipHasher};
use url::Url;

use super::entry::{Entry, absolute, base_of, own_id};

/// The keys of the hash from which that parser made an id.
const HASH_KEYS: [u64; 2] = [0x5d78_4074_2887_2d60, 0x90ee_ca4c_90a5_e228];

/// The fields of an entry that may have been different.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OldForm {
    pub id: String,
    pub title: Option<String>,
    pub link: Option<String>,
}

/// By the entry's present id. Entries that were no different are left out.
#[derive(Default, Serialize, Deserialize)]
pub struct OldForms(BTreeMap<String, Vec<OldForm>>);

impl OldForms {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, id: &str) -> &[OldForm] {
        self.0.get(id).map(Vec::as_slice).unwrap_or_default()
    }

    pub(super) fn add(
        &mut self,
        entry: &Entry,
        original: &feedparser_rs::Entry,
        version: FeedVersion,
        feed_url: &Url,
    ) {
        let present = OldForm {
            id: entry.id.clone(),
            title: entry.title.clone(),
            link: entry.link.clone(),
        };
        // That parser did not take `rdf:about` for an id.
        let own_id = match version {
            FeedVersion::Rss10 => None,
            _ => own_id(original),
        };
        for link in possible_links(original, feed_url) {
            let made_id = || made_id(link.as_deref().unwrap_or(feed_url.as_str()), original);
            let old = OldForm {
                id: own_id.map_or_else(made_id, str::to_owned),
                title: original.title.clone(),
                link,
            };
            if old != present && !self.of(&entry.id).contains(&old) {
                self.0.entry(entry.id.clone()).or_default().push(old);
            }
        }
    }
}

/// That parser took whichever link came first, and their order is not known here.
fn possible_links(original: &feedparser_rs::Entry, feed_url: &Url) -> Vec<Option<String>> {
    let base = base_of(original, feed_url);
    let links = [
        original.link.as_deref(),
        original.links.first().map(|link| link.href.as_str()),
        original.comments.as_deref(),
        original.wfw_comment_rss.as_deref(),
    ];
    let mut possible: Vec<Option<String>> = links
        .into_iter()
        .flatten()
        .map(|link| Some(absolute(link, &base)))
        .collect();
    // It never took an id for a link.
    if original.link.is_none() || original.guidislink == Some(true) {
        possible.push(None);
    }
    possible
}

fn made_id(link: &str, original: &feedparser_rs::Entry) -> String {
    let mut hasher = SipHasher::new_with_keys(HASH_KEYS[0], HASH_KEYS[1]);
    hasher.write(link.as_bytes());
    hasher.write(original.title.as_deref().unwrap_or_default().as_bytes());
    let hash = hasher.finish128();
    format!("{:x}{:x}", hash.h1, hash.h2)
}
