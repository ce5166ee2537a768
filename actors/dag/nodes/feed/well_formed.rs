//! Making a feed's XML well-formed. The parser forgives much, but it drops an entry whose XML is broken, for instance
//! by a bare `&`. Feed readers show such entries.

use quick_xml::Reader;
use quick_xml::escape::partial_escape;
use quick_xml::events::{BytesStart, Event};

use super::links;

const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
const ROOTS: [&str; 4] = ["rss", "RDF", "feed", "entry"];
const ENTRIES: [&str; 2] = ["item", "entry"];
/// Tags inside these are HTML that was not escaped.
const TEXTS: [&str; 5] = [
    "title",
    "description",
    "summary",
    "content",
    "content:encoded",
];

pub(super) struct Document {
    pub xml: String,
    pub entries: usize,
    /// It ended before its root did. An entry that was still open has been left out.
    pub is_cut_off: bool,
}

/// The feed in `text`, without what stands before and after it. `None` if there is no feed.
pub(super) fn repair(text: &str) -> Option<Document> {
    let mut writer = Writer::default();
    let mut rest = text;
    while let Some(start) = rest.find('<') {
        writer.text(&rest[..start]);
        rest = &rest[start..];
        let Some(markup) = read_markup(rest) else {
            writer.text("&lt;");
            rest = &rest[1..];
            continue;
        };
        rest = &rest[markup.text.len()..];
        writer.markup(&markup);
        if writer.has_ended() {
            break;
        }
    }
    writer.finish()
}

/// A tag, a comment, a CDATA section or the like.
struct Markup<'a> {
    event: Event<'a>,
    text: &'a str,
}

/// The markup at the start of `text`. `None` if its `<` is only a character, as in `1 < 2`.
fn read_markup(text: &str) -> Option<Markup<'_>> {
    if !text[1..].starts_with(|next: char| next.is_alphabetic() || "_/!?".contains(next)) {
        return None;
    }
    let mut reader = Reader::from_str(text);
    reader.config_mut().allow_unmatched_ends = true;
    let event = reader.read_event().ok()?;
    let text = text.get(..reader.buffer_position() as usize)?;
    let is_tag = matches!(event, Event::Start(_) | Event::Empty(_) | Event::End(_));
    // In `a <b</title>`, the `>` belongs to the next tag.
    if is_tag && text.split(['"', '\'']).next()?[1..].contains('<') {
        return None;
    }
    Some(Markup { event, text })
}

/// An element that has not been closed yet.
struct Open {
    name: String,
    /// Where its start tag is in the output.
    position: usize,
    holds_text: bool,
}

#[derive(Default)]
struct Writer {
    xml: String,
    open: Vec<Open>,
    /// The prefix of an Atom feed's own elements, such as `a:`. The parser knows them only without one.
    prefix: String,
    /// The root is an Atom entry, which has been given a feed to stand in.
    is_lone_entry: bool,
    entries: usize,
}

impl Writer {
    fn has_ended(&self) -> bool {
        !self.xml.is_empty() && self.open.len() <= usize::from(self.is_lone_entry)
    }

    fn is_in_text(&self) -> bool {
        self.open.last().is_some_and(|open| open.holds_text)
    }

    fn text(&mut self, text: &str) {
        if !self.open.is_empty() {
            push_with_ampersands_escaped(&mut self.xml, text);
        }
    }

    fn markup(&mut self, markup: &Markup<'_>) {
        match &markup.event {
            Event::Start(tag) | Event::Empty(tag) if self.open.is_empty() => {
                self.start_root(tag);
                if matches!(markup.event, Event::Empty(_)) {
                    self.close_down_to(0);
                }
            }
            Event::Start(_) | Event::Empty(_) if self.is_in_text() => {
                self.text(&partial_escape(markup.text));
            }
            Event::Start(tag) => self.start(tag),
            Event::Empty(tag) => {
                self.start(tag);
                self.close_down_to(self.open.len() - 1);
            }
            Event::End(tag) => self.end(tag.name().as_ref(), markup.text),
            Event::CData(_) if !self.open.is_empty() => self.xml.push_str(markup.text),
            _ => {}
        }
    }

    fn start_root(&mut self, tag: &BytesStart<'_>) {
        let local_name = tag.local_name();
        let local_name = local_name.as_ref();
        if !ROOTS.contains(&local_name) {
            return;
        }
        self.xml.push_str(DECLARATION);
        if local_name != "RDF" {
            self.prefix = tag.name().as_ref().trim_end_matches(local_name).to_owned();
        }
        if local_name == "entry" {
            self.start(&BytesStart::new("feed"));
            self.is_lone_entry = true;
        }
        // The parser refuses versions of RSS that it has not heard of, and reads them all alike.
        let mut root = BytesStart::new(tag.name().as_ref().to_owned());
        let attributes = tag.html_attributes();
        root.extend_attributes(
            attributes
                .flatten()
                .filter(|one| one.key.as_ref() != "version"),
        );
        self.start(&root);
    }

    fn start(&mut self, tag: &BytesStart<'_>) {
        let name = self.unprefixed(tag.name().as_ref()).to_owned();
        let is_xhtml = tag
            .attributes()
            .flatten()
            .any(|attribute| attribute.key.as_ref() == "type" && attribute.value == "xhtml");
        if is_entry(&name) && !self.open.iter().any(|open| is_entry(&open.name)) {
            self.entries += 1;
        }
        let position = self.xml.len();
        self.xml.push('<');
        self.xml.push_str(&name);
        if name == "link"
            && self
                .open
                .last()
                .is_some_and(|parent| is_entry(&parent.name))
        {
            push_with_ampersands_escaped(&mut self.xml, &links::with_scheme(tag.attributes_raw()));
            self.xml.push('>');
            self.xml.push_str(links::SCHEME);
        } else {
            push_with_ampersands_escaped(&mut self.xml, tag.attributes_raw());
            self.xml.push('>');
        }
        self.open.push(Open {
            holds_text: TEXTS.contains(&name.as_str()) && !is_xhtml,
            name,
            position,
        });
    }

    /// An end tag closes all that was left open inside its element.
    fn end(&mut self, name: &str, tag: &str) {
        let name = self.unprefixed(name);
        // Some RSS feeds have their items after the channel, where the parser does not look.
        if name == "channel" && self.open.first().is_some_and(|root| root.name == "rss") {
            return;
        }
        let is_closed = |open: &Open| open.name.eq_ignore_ascii_case(name);
        if let Some(depth) = self.open.iter().rposition(is_closed) {
            self.close_down_to(depth);
        } else if self.is_in_text() {
            self.text(&partial_escape(tag));
        }
    }

    fn unprefixed<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.prefix).unwrap_or(name)
    }

    fn close_down_to(&mut self, depth: usize) {
        for open in self.open.drain(depth..).rev() {
            self.xml.extend(["</", &open.name, ">"]);
        }
    }

    fn finish(mut self) -> Option<Document> {
        if self.xml.is_empty() {
            return None;
        }
        let is_cut_off = !self.has_ended();
        if let Some(depth) = self.open.iter().position(|open| is_entry(&open.name)) {
            self.xml.truncate(self.open[depth].position);
            self.open.truncate(depth);
            self.entries -= 1;
        }
        self.close_down_to(0);
        Some(Document {
            xml: self.xml,
            entries: self.entries,
            is_cut_off,
        })
    }
}

fn is_entry(name: &str) -> bool {
    ENTRIES.iter().any(|entry| name.eq_ignore_ascii_case(entry))
}

/// Adds `text`, in which an `&` may be a character or may start a reference such as `&amp;`.
fn push_with_ampersands_escaped(xml: &mut String, text: &str) {
    let mut pieces = text.split('&');
    xml.push_str(pieces.next().unwrap_or_default());
    for piece in pieces {
        let after_name = piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#');
        let is_reference = after_name.len() < piece.len() && after_name.starts_with(';');
        xml.push_str(if is_reference { "&" } else { "&amp;" });
        xml.push_str(piece);
    }
}
