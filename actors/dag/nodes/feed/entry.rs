//! One entry of a feed, as a job sees it.

use feedparser_rs::util::sanitize::{decode_entities, strip_tags};
use feedparser_rs::util::text::parse_rss_person;
use feedparser_rs::{FeedVersion, TextType};
use jiff::Timestamp;
use serde::Serialize;
use url::Url;

use crate::model::post::fingerprint;

#[derive(Serialize)]
pub(super) struct Entry {
    pub id: String,
    pub title: Option<String>,
    pub link: Option<String>,
    pub summary: Option<String>,
    pub content: Option<String>,
    pub author: Option<String>,
    pub published: Option<Timestamp>,
    /// The feed gives it no id, so its link stands in. `unseen` needs to know, since a later entry may have that link too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub id_is_link: bool,
}

impl Entry {
    pub fn new(original: &feedparser_rs::Entry, version: FeedVersion, feed_url: &Url) -> Self {
        let base = base_of(original, feed_url);
        let page = original.link.as_deref().map(|link| absolute(link, &base));
        let enclosure = original.enclosures.first();
        let published = original.published.or(original.updated);
        let mut entry = Self {
            id: String::new(),
            title: title_of(original, version),
            link: page
                .clone()
                .or_else(|| Some(absolute(&enclosure?.url, &base))),
            summary: original.summary.clone(),
            content: original.content.first().map(|part| part.value.clone()),
            author: author_of(original),
            published: published.and_then(|time| Timestamp::from_second(time.timestamp()).ok()),
            id_is_link: own_id(original).is_none() && page.is_some(),
        };
        entry.id = match (own_id(original), page) {
            (Some(id), _) => id.to_owned(),
            (None, Some(page)) => page,
            (None, None) => entry.digest_of_text(),
        };
        entry
    }

    /// The date is left out, because some feeds stamp each entry with the time of the request.
    fn digest_of_text(&self) -> String {
        let parts = [&self.title, &self.summary, &self.content];
        let mut parts = Vec::from_iter(parts.into_iter().flatten().map(String::as_bytes));
        if parts.is_empty() {
            parts.push(self.link.as_deref().unwrap_or_default().as_bytes());
        }
        format!("{:016x}", fingerprint(&parts))
    }
}

/// The id that the feed itself gives the entry.
pub(super) fn own_id(original: &feedparser_rs::Entry) -> Option<&str> {
    original.id.as_deref().filter(|id| !id.is_empty())
}

/// What the entry's relative links start from.
pub(super) fn base_of(original: &feedparser_rs::Entry, feed_url: &Url) -> Url {
    let texts = [&original.title_detail, &original.summary_detail];
    let base = texts
        .into_iter()
        .flatten()
        .find_map(|text| text.base.as_deref());
    let joined = base.and_then(|base| feed_url.join(base).ok());
    joined.unwrap_or_else(|| feed_url.clone())
}

pub(super) fn absolute(link: &str, base: &Url) -> String {
    base.join(link)
        .map_or_else(|_| link.to_owned(), String::from)
}

/// The title as plain text.
fn title_of(original: &feedparser_rs::Entry, version: FeedVersion) -> Option<String> {
    let title = original.title.as_deref()?;
    let is_json = matches!(version, FeedVersion::JsonFeed10 | FeedVersion::JsonFeed11);
    let text_type = original.title_detail.as_ref().map(|text| text.content_type);
    if is_json || text_type == Some(TextType::Text) {
        return Some(title.to_owned());
    }
    // Most formats do not say whether a title is HTML. Without a closing tag, `Vec<T>` is more likely to be text.
    let has_tags = ["</", "/>", "<br>"].iter().any(|tag| title.contains(tag));
    let text = if has_tags {
        decode_entities(&strip_tags(title))
    } else {
        decode_entities(title)
    };
    Some(text.trim().to_owned())
}

/// RSS writes an author as `ann@example.com (Ann)`, and only the name should be posted.
fn author_of(original: &feedparser_rs::Entry) -> Option<String> {
    let name = original.authors.iter().find_map(|one| one.name.as_deref());
    let author = decode_entities(name.or(original.author.as_deref())?);
    if !author.contains('@') {
        return Some(author);
    }
    let name = parse_rss_person(&author).name;
    Some(name.map_or(author, |name| name.to_string()))
}
