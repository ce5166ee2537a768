//! Reading RSS, Atom and JSON Feed. Feeds come from strangers, so the parser runs in the sandbox.

mod charset;
mod entry;
mod links;
mod old_forms;
mod well_formed;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use feedparser_rs::{FeedVersion, ParseOptions, ParsedFeed, ParserLimits};
use serde::{Deserialize, Serialize};
use url::Url;

use self::entry::Entry;
pub(super) use self::old_forms::OldForms;
use crate::dag::attempt::Failure;
use crate::model::json::Json;
use crate::model::post::fingerprint;
use crate::model::text::excerpt;
use crate::sandbox::{Call, Host, Input, Routine};

const MAX_ENTRIES: usize = 50_000;
/// The sandbox allows a second more for each so many bytes of a feed.
const BYTES_PER_SECOND: f64 = 1e6;
const QUOTED_CHARS: usize = 80;

pub static READ: Routine = Routine {
    name: "read a feed",
    run: serve,
};

/// What the parser is told beside the feed's bytes.
#[derive(Serialize, Deserialize)]
pub(super) struct Reading {
    /// The URL that answered, which relative links start from.
    pub url: Url,
    pub content_type: String,
    pub wants_old_forms: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Feed {
    pub entries: Json,
    pub old_forms: OldForms,
    /// What part of the feed could not be read.
    pub damage: Option<String>,
}

/// Which feed a result is of. It is the result's `feed`, where `unseen` finds it.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    /// The URL for people, without the parts that may be credentials.
    pub name: String,
    /// Stands for the whole URL as it was requested.
    pub digest: String,
    #[serde(default, skip_serializing_if = "OldForms::is_empty")]
    pub old_forms: OldForms,
}

impl Identity {
    pub fn new(requested: &Url, old_forms: OldForms) -> Self {
        let origin = requested.origin().ascii_serialization();
        Self {
            name: format!("{origin}{}", requested.path()),
            digest: digest_of(requested.as_str()),
            old_forms,
        }
    }
}

/// A short text that stands for `text`.
pub(super) fn digest_of(text: &str) -> String {
    format!("{:016x}", fingerprint(&[text.as_bytes()]))
}

pub(super) async fn read(bytes: Bytes, reading: &Reading) -> Result<Feed, Failure> {
    let feed = Call::new(&READ, reading).with_data(bytes).run().await;
    feed.map_err(|error| Failure::in_sandbox(&error, "the feed cannot be read"))
}

fn serve(input: Input, host: &Arc<dyn Host>) -> Result<String, String> {
    let reading: Reading = input.arguments()?;
    host.allow(Duration::from_secs_f64(
        input.data.len() as f64 / BYTES_PER_SECOND,
    ));
    let text = charset::decode(&input.data, &reading.content_type);
    let parsed = if text.trim_start().starts_with('{') {
        parse_json(&text)?
    } else {
        parse_xml(&text)?
    };

    let mut entries = Vec::new();
    let mut old_forms = OldForms::default();
    for original in &parsed.feed.entries {
        let entry = Entry::new(original, parsed.feed.version, &reading.url);
        if reading.wants_old_forms {
            old_forms.add(&entry, original, parsed.feed.version, &reading.url);
        }
        entries.push(entry);
    }
    let feed = Feed {
        entries: Json::of(&entries),
        old_forms,
        damage: parsed.damage,
    };
    Ok(Json::of(&feed).text().into_owned())
}

struct Parsed {
    feed: ParsedFeed,
    damage: Option<String>,
}

fn parse_json(text: &str) -> Result<Parsed, String> {
    let feed = parse(text, MAX_ENTRIES + 1)?;
    if feed.version == FeedVersion::Unknown {
        return Err(not_a_feed(text));
    }
    check_count(feed.entries.len())?;
    Ok(Parsed { feed, damage: None })
}

/// The parser passes over what it cannot read, so its entries are counted against the document's.
fn parse_xml(text: &str) -> Result<Parsed, String> {
    let document = well_formed::repair(text).ok_or_else(|| not_a_feed(text))?;
    check_count(document.entries)?;
    let mut feed = parse(&document.xml, document.entries)?;
    for entry in &mut feed.entries {
        links::restore(entry, feed.version);
    }
    let missing = document.entries.saturating_sub(feed.entries.len());
    let damage = if document.is_cut_off {
        Some("the feed is cut off".to_owned())
    } else if missing > 0 {
        let cause = feed.bozo_exception.as_deref();
        Some(format!(
            "{missing} of the feed's {} entries cannot be read: {}",
            document.entries,
            cause.unwrap_or("they are not where the format puts them")
        ))
    } else {
        None
    };
    match damage {
        Some(damage) if feed.entries.is_empty() => Err(damage),
        damage => Ok(Parsed { feed, damage }),
    }
}

fn parse(text: &str, max_entries: usize) -> Result<ParsedFeed, String> {
    let options = ParseOptions {
        // The parser does not know the feed's URL, so links are resolved afterwards.
        resolve_relative_uris: false,
        sanitize_html: false,
        limits: ParserLimits {
            max_entries,
            ..ParserLimits::permissive()
        },
    };
    feedparser_rs::parse_with_options(text.as_bytes(), &options)
        .map_err(|error| format!("the feed cannot be read: {error}"))
}

fn check_count(entries: usize) -> Result<(), String> {
    if entries > MAX_ENTRIES {
        return Err(format!(
            "the feed is over the limit of {MAX_ENTRIES} entries"
        ));
    }
    Ok(())
}

fn not_a_feed(text: &str) -> String {
    // Only the first tag is quoted, because what follows may echo a secret.
    let start = text.trim_start();
    match start.split_inclusive('>').next() {
        Some(tag) if tag.starts_with('<') => format!(
            "the reply is not an RSS, Atom or JSON feed; it starts with {}",
            excerpt(tag, QUOTED_CHARS)
        ),
        _ => "the reply is not an RSS, Atom or JSON feed".to_owned(),
    }
}
