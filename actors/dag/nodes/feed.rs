//! Reading RSS, Atom and JSON Feed. Feeds come from strangers and the parser is fragile, so it runs in the sandbox.

use bytes::Bytes;
use serde_json::json;
use url::Url;

use crate::dag::attempt::Failure;
use crate::model::json::Json;
use crate::sandbox::{Call, Routine};

pub static READ: Routine = Routine {
    name: "read a feed",
    run: |input, _| read(&input.data, &input.arguments()?),
};

/// The entries of the feed `bytes`, which came from `url`.
pub async fn entries(bytes: Bytes, url: &Url) -> Result<Json, Failure> {
    let entries = Call::new(&READ, url).with_data(bytes).run().await;
    entries.map_err(|error| Failure::in_sandbox(&error, "the feed cannot be read"))
}

fn read(bytes: &[u8], url: &Url) -> Result<String, String> {
    let parser = feed_rs::parser::Builder::new()
        .base_uri(Some(url.as_str()))
        .build();
    // Some sites put blank lines before the XML declaration, which must come first.
    let feed = parser.parse(bytes.trim_ascii_start());
    let feed = feed.map_err(|error| format!("the reply is not an RSS or Atom feed: {error}"))?;
    Ok(Json::list(feed.entries.into_iter().map(entry).collect())
        .text()
        .into_owned())
}

fn entry(entry: feed_rs::model::Entry) -> Json {
    let is_page =
        |link: &&feed_rs::model::Link| link.rel.as_deref().is_none_or(|rel| rel == "alternate");
    let page = entry.links.iter().find(is_page).or(entry.links.first());
    let published = entry.published.or(entry.updated);
    Json::of(&json!({
        "id": entry.id,
        "title": entry.title.map(|text| text.content),
        "link": page.map(|link| &link.href),
        "summary": entry.summary.map(|text| text.content),
        "content": entry.content.and_then(|content| content.body),
        "author": entry.authors.into_iter().find_map(|author| author.name),
        "published": published.and_then(|time| jiff::Timestamp::from_second(time.timestamp()).ok()),
    }))
}
