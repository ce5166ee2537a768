//! Getting links through the parser as they were written.
//!
//! The parser blanks a link to a private address, which suits a program that fetches links, but empties the links of an
//! intranet's feed. It lets a link with an unknown scheme pass, so each link gets one, which is taken off afterwards.

use feedparser_rs::{Entry, FeedVersion, Link};
use quick_xml::escape::unescape;

/// What is put before each link of an entry.
pub(super) const SCHEME: &str = "as-written:";

/// The attributes of an Atom link, with [`SCHEME`] before its target.
pub(super) fn with_scheme(attributes: &str) -> String {
    attributes
        .replace("href=\"", &format!("href=\"{SCHEME}"))
        .replace("href='", &format!("href='{SCHEME}"))
}

pub(super) fn restore(entry: &mut Entry, version: FeedVersion) {
    let restored = |link: &str| {
        let link = link.strip_prefix(SCHEME).unwrap_or(link).trim();
        // The parser leaves `&amp;` in the attributes of Atom's links.
        match (version, unescape(link)) {
            (FeedVersion::Atom10 | FeedVersion::Atom03, Ok(unescaped)) => unescaped.into_owned(),
            _ => link.to_owned(),
        }
    };
    entry.link = if entry.guidislink == Some(true) {
        // The parser takes the id of an entry that has no link for its link, even if that id is `7`.
        let id = entry.id.as_deref();
        id.filter(|id| id.starts_with("http://") || id.starts_with("https://"))
            .map(str::to_owned)
    } else {
        let link = entry.link.as_deref().map(restored);
        link.filter(|link| !link.is_empty())
    };
    for link in &mut entry.links {
        link.href = restored(&link.href).into();
    }
    if matches!(version, FeedVersion::Atom10 | FeedVersion::Atom03)
        && let Some(page) = entry.links.iter().find(|link| is_web_page(link))
    {
        entry.link = Some(page.href.to_string());
    }
    for enclosure in &mut entry.enclosures {
        enclosure.url = restored(&enclosure.url).into();
    }
}

/// An Atom entry may have an alternate link for each of several formats.
fn is_web_page(link: &Link) -> bool {
    let is_alternate = link.rel.as_deref().is_none_or(|rel| rel == "alternate");
    let is_html = link
        .link_type
        .as_deref()
        .is_some_and(|kind| kind.starts_with("text/html"));
    is_alternate && is_html && !link.href.is_empty()
}
