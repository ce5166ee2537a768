//! Markdown as people type it in a chat, and its conversion to each service's markup.
//!
//! One rule holds throughout: a character that its author would not call markup is never dropped or changed. CommonMark
//! breaks that rule in many places, so ak has a reader of its own, which takes what is in doubt for text.
//!
//! `read` turns text into a `Document`, and `write` puts that into a service's `Dialect`. `guard` keeps the values
//! of templates from being read as markup.

mod commonmark;
mod dialect;
mod escape;
mod guard;
mod html;
mod read;
mod tree;
mod write;

use std::borrow::Cow;

pub(crate) use self::commonmark::{CommonMark, inline_link};
pub(crate) use self::dialect::{Dialect, Gap, Layout, Marks, Place, Plain, ZERO_WIDTH_SPACE};
pub(crate) use self::escape::{Spot, escape_html, unbreakable, with_backslashes, without_pings};
pub(crate) use self::guard::may_have_guards;
pub use self::guard::{literal, without_guards};
use self::tree::{Block, Span};
pub(crate) use self::tree::{Link, LinkForm, Style};
use crate::model::error::ContentError;
use crate::model::post::Details;

/// Longer text is shown as it is. Reading takes up to a hundred times the text's size, and no message is this long.
const MAX_READ_BYTES: usize = 1 << 20;
/// Text that would grow more than this many times, as many short lines deep in quotes do, is shown as it is.
const MAX_GROWTH: usize = 16;
const GROWTH_ALLOWANCE: usize = 4096;

/// Refuses Markdown that is nested too deep to be converted.
pub(crate) fn check(markdown: &str) -> Result<(), ContentError> {
    // Longer text can only go out in parts, and a part that cannot be converted is shown as it is.
    let start = &markdown[..markdown.floor_char_boundary(MAX_READ_BYTES)];
    if is_ordinary(start) || read::blocks(start).is_ok() {
        return Ok(());
    }
    Err(ContentError::OverLimit {
        what: "Markdown",
        limit: tree::MAX_DEPTH,
        unit: "levels of nesting",
    })
}

/// `markdown` as HTML that is safe to show: its own HTML stays text, and only links to the web are links.
pub fn html(markdown: &str) -> String {
    Document::read(markdown).html()
}

/// A post's text in `dialect`.
pub(crate) fn convert<'a>(text: &'a str, details: &Details, dialect: &dyn Dialect) -> Cow<'a, str> {
    if is_ordinary(text) {
        return text.into();
    }
    Document::of_post(text, details).write(dialect).into()
}

/// A title as one bold line in `dialect`. A title is never Markdown.
pub(crate) fn title(title: &str, dialect: &dyn Dialect) -> String {
    let line = title.trim().replace(char::is_control, " ");
    write::bold(&read::literal_spans(&line), dialect)
}

/// Whether `text` is one line that every dialect writes as it is. Many posts are, and they need no reading.
fn is_ordinary(text: &str) -> bool {
    let is_inert = |byte: u8| byte.is_ascii_alphanumeric() || b" ,.:;!?'\"()-=%$".contains(&byte);
    text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.bytes().all(is_inert)
}

/// A text that has been read.
pub(crate) struct Document<'a> {
    source: &'a str,
    blocks: Vec<Block>,
}

impl<'a> Document<'a> {
    /// A post's text, read as Markdown unless the post is plain.
    pub fn of_post(text: &'a str, details: &Details) -> Self {
        if details.plain {
            Self::literal(text)
        } else {
            Self::read(text)
        }
    }

    /// Markdown that is too long or too deep is taken literally.
    fn read(source: &'a str) -> Self {
        if source.len() <= MAX_READ_BYTES
            && let Ok(blocks) = read::blocks(source)
        {
            return Self { source, blocks };
        }
        Self::literal(source)
    }

    fn literal(source: &'a str) -> Self {
        let blocks = vec![Block::Paragraph(read::literal_spans(source))];
        Self { source, blocks }
    }

    /// Whether nothing would be lost if a service showed it without formatting.
    pub fn is_only_text(&self) -> bool {
        let is_text = |span: &Span| matches!(span, Span::Text(_) | Span::Url(_) | Span::LineBreak);
        self.blocks.iter().all(|block| match block {
            Block::Paragraph(spans) => spans.iter().all(is_text),
            Block::BlankLine => true,
            _ => false,
        })
    }

    pub fn write(&self, dialect: &dyn Dialect) -> String {
        self.write_with(|blocks| write::blocks(blocks, dialect))
    }

    pub fn html(&self) -> String {
        self.write_with(html::blocks)
    }

    /// What `write` makes of it, or of the text as it was typed if that is empty or far too long.
    fn write_with(&self, write: impl Fn(&[Block]) -> String) -> String {
        let written = write(&self.blocks);
        let most_bytes = self.source.len() * MAX_GROWTH + GROWTH_ALLOWANCE;
        if written.trim().is_empty() || written.len() > most_bytes {
            return write(&Self::literal(self.source).blocks);
        }
        written
    }
}
