//! Bluesky's text has no markup. Links, mentions and tags work only if the post says which bytes they are.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::model::text::split::{Counting, Unit};

/// A link is shown without its scheme, and cut to this many characters.
const SHOWN_LINK_CHARS: usize = 40;
/// A post has 300 graphemes and 3,000 bytes, so a grapheme counts once for each ten of its bytes.
const BYTES_PER_CHARACTER: usize = 10;
/// The punctuation outside ASCII that ends a link or a tag.
const WIDE_PUNCTUATION: &str = "“”‘’„«»‹›、。，！？（）「」『』";
const MAX_HANDLE_BYTES: usize = 253;
const MAX_TAG_CHARS: usize = 64;

pub const CHARACTERS: Unit = Unit::Own(&Counting {
    leading_atom,
    length,
});

#[derive(Debug, PartialEq, Eq)]
pub enum Feature {
    Link(String),
    /// The handle, without its `@`.
    Mention(String),
    /// The tag, without its `#`.
    Tag(String),
}

pub struct Facet {
    pub bytes: Range<usize>,
    pub feature: Feature,
}

/// A text as it is shown, with what its pieces stand for.
#[derive(Default)]
pub struct RichText {
    pub text: String,
    pub facets: Vec<Facet>,
}

/// A cut inside a link, a mention or a tag would leave another one.
fn leading_atom(text: &str, starts_word: bool) -> Option<&str> {
    if let Some(link) = leading_link(text) {
        return Some(link);
    }
    if !starts_word {
        return None;
    }
    let sign = text.chars().next()?;
    let name = leading_handle(text).or(leading_tag(text))?;
    Some(&text[..sign.len_utf8() + name.len()])
}

fn length(atom: &str) -> usize {
    match without_scheme(atom) {
        Some(_) => shown_link(atom).chars().count(),
        None => atom
            .graphemes(true)
            .map(|grapheme| grapheme.len().div_ceil(BYTES_PER_CHARACTER))
            .sum(),
    }
}

fn without_scheme(text: &str) -> Option<&str> {
    text.strip_prefix("https://")
        .or(text.strip_prefix("http://"))
}

fn shown_link(url: &str) -> String {
    let address = without_scheme(url).unwrap_or(url);
    // The whole host is always shown, since a part of it could pass for another site.
    let host = address.split(['/', '?', '#']).next().unwrap_or_default();
    let shown_chars = SHOWN_LINK_CHARS.max(host.chars().count() + "/…".chars().count());
    if address.chars().count() <= shown_chars {
        return address.to_owned();
    }
    address.chars().take(shown_chars - 1).chain(['…']).collect()
}

/// The URL that `text` starts with, without the punctuation of the sentence around it.
fn leading_link(text: &str) -> Option<&str> {
    without_scheme(text)?;
    let is_end = |c: char| {
        c.is_whitespace() || c.is_control() || "<>\"".contains(c) || WIDE_PUNCTUATION.contains(c)
    };
    let mut link = text.split(is_end).next()?;
    let mut stray_parentheses = link
        .matches(')')
        .count()
        .saturating_sub(link.matches('(').count());
    loop {
        link = link.trim_end_matches(['.', ',', '!', '?', ';', ':', '\'', '`', '~', '…']);
        match link.strip_suffix(')') {
            Some(shorter) if stray_parentheses > 0 => {
                link = shorter;
                stray_parentheses -= 1;
            }
            _ => break,
        }
    }
    let has_host = without_scheme(link).is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    has_host.then_some(link)
}

/// The handle after the `@` that `text` starts with.
fn leading_handle(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('@')?;
    let word = rest
        .split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c))
        .next()?;
    let handle = word.trim_end_matches(['.', '-']);
    // With another `@` after it, it is a name on another network.
    let is_handle = handle.contains('.')
        && handle.len() <= MAX_HANDLE_BYTES
        && !rest[word.len()..].starts_with('@');
    is_handle.then_some(handle)
}

/// The tag after the `#` that `text` starts with.
fn leading_tag(text: &str) -> Option<&str> {
    let is_end = |c: char| {
        c.is_whitespace()
            || (c.is_ascii_punctuation() && !"_-'".contains(c))
            || c == '…'
            || WIDE_PUNCTUATION.contains(c)
    };
    let tag = text
        .strip_prefix(['#', '＃'])?
        .split(is_end)
        .next()?
        .trim_end_matches(['-', '\'']);
    let is_tag = tag.contains(char::is_alphabetic) && tag.chars().count() <= MAX_TAG_CHARS;
    is_tag.then_some(tag)
}

impl RichText {
    pub fn of(mut rest: &str) -> Self {
        let mut rich = Self::default();
        while let Some(next) = rest.chars().next() {
            let starts_word = rich.is_between_words();
            let taken = if let Some(link) = leading_link(rest) {
                rich.push(&shown_link(link), Feature::Link(link.to_owned()));
                link.len()
            } else if starts_word && let Some(handle) = leading_handle(rest) {
                rich.push(
                    &format!("@{handle}"),
                    Feature::Mention(handle.to_lowercase()),
                );
                "@".len() + handle.len()
            } else if starts_word && let Some(tag) = leading_tag(rest) {
                rich.push(&format!("{next}{tag}"), Feature::Tag(tag.to_owned()));
                next.len_utf8() + tag.len()
            } else {
                rich.text.push(next);
                next.len_utf8()
            };
            rest = &rest[taken..];
        }
        rich
    }

    /// Whether a mention or a tag may start at the end of the text so far.
    fn is_between_words(&self) -> bool {
        let is_boundary =
            |c: char| c.is_whitespace() || "(\"'".contains(c) || WIDE_PUNCTUATION.contains(c);
        // After `](` stands the target of a link that was left as it was typed.
        self.text.chars().next_back().is_none_or(is_boundary) && !self.text.ends_with("](")
    }

    fn push(&mut self, shown: &str, feature: Feature) {
        let start = self.text.len();
        self.text.push_str(shown);
        self.facets.push(Facet {
            bytes: start..self.text.len(),
            feature,
        });
    }

    /// The text's link, if it has exactly one.
    pub fn lone_link(&self) -> Option<&str> {
        let mut links = self.facets.iter().filter_map(|facet| match &facet.feature {
            Feature::Link(url) => Some(url.as_str()),
            Feature::Mention(_) | Feature::Tag(_) => None,
        });
        let first = links.next()?;
        links.all(|other| other == first).then_some(first)
    }
}
