//! Keeping text from being read as markup by a service.

use std::borrow::Cow;

use super::dialect::Place;
use super::guard::is_balanced;
use super::tree::Style;
use crate::model::post::{Details, Mention};

/// An invisible character, which keeps a service from reading `@name` as a mention.
const WORD_JOINER: char = '\u{2060}';
const NO_BREAK_SPACE: &str = "\u{a0}";

/// Escapes the three characters that are special in HTML's text.
pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// Indentation that is neither collapsed nor read as the start of code.
pub fn unbreakable(spaces: &str) -> String {
    spaces.replace('\t', "    ").replace(' ', NO_BREAK_SPACE)
}

/// `text` with its `@names` made harmless by an invisible character, unless `details` lets it ping people.
pub fn without_pings<'a>(text: &'a str, details: &Details) -> Cow<'a, str> {
    if details.mentions.is_empty() || details.may_ping(Mention::Users) {
        return text.into();
    }
    let ends_a_url = |c: char| !c.is_ascii_graphic() || "()<>[]`".contains(c);
    let mut out = String::with_capacity(text.len());
    let mut is_in_url = false;
    for c in text.chars() {
        let starts_name = c == '@'
            && !out.ends_with(|before: char| before.is_ascii_alphanumeric())
            && !(out.ends_with(['/', '=']) && is_in_url);
        out.push(c);
        if starts_name {
            out.push(WORD_JOINER);
        }
        is_in_url = out.ends_with("://") || (is_in_url && !out.ends_with(ends_a_url));
    }
    out.into()
}

/// One punctuation character in a text, for a dialect to decide whether it needs a backslash.
pub struct Spot<'a> {
    pub c: char,
    pub before: &'a str,
    pub after: &'a str,
    pub place: Place<'a>,
    /// The first word of its line, if it is in that word.
    pub first_word: Option<&'a str>,
    /// The text's brackets could make a link, or end the label that it is in.
    has_risky_brackets: bool,
}

impl Spot<'_> {
    pub fn previous(&self) -> Option<char> {
        self.before.chars().next_back().or(self.place.previous)
    }

    /// `None` at the end of the text, where markup may follow.
    pub fn next(&self) -> Option<char> {
        self.after.chars().next()
    }

    pub fn starts_line(&self) -> bool {
        self.first_word.is_some() && self.previous().is_none_or(char::is_whitespace)
    }

    /// Whether it is the dot or parenthesis after a number that starts its line.
    pub fn ends_list_number(&self) -> bool {
        let number = self.first_word.and_then(|word| word.strip_suffix(self.c));
        self.next().is_none_or(char::is_whitespace)
            && number.is_some_and(|number| number.parse::<u64>().is_ok())
    }

    /// Whether it is the last character of a heading, where a `#` would be dropped.
    pub fn ends_heading(&self) -> bool {
        self.place.is_in_heading && self.after.is_empty()
    }

    /// Whether it is the same as the character beside it, or may be once markup follows.
    pub fn is_doubled(&self) -> bool {
        self.previous() == Some(self.c) || self.next().is_none_or(|next| next == self.c)
    }

    fn is_between(&self, is_wanted: impl Fn(char) -> bool) -> bool {
        self.previous().is_some_and(&is_wanted) && self.next().is_some_and(&is_wanted)
    }

    /// Whether any kind of Markdown could read it as an escape, emphasis, code or a link.
    pub fn is_inline_mark(&self) -> bool {
        let can_pair = self.place.repeated.contains(self.c);
        let is_in_italics = self.place.styles.contains(&Style::Italic);
        match self.c {
            '\\' => {
                let is_harmless = |c: char| c.is_ascii_alphanumeric() || c == ' ';
                self.after.trim_start().is_empty() || !self.after.starts_with(is_harmless)
            }
            '*' => can_pair && (is_in_italics || !self.is_between(|c| c == ' ')),
            '_' => can_pair && (is_in_italics || !self.is_between(|c| c.is_ascii_alphanumeric())),
            '`' => can_pair,
            '~' => can_pair && (self.is_doubled() || self.before.is_empty()),
            '[' | ']' => self.has_risky_brackets,
            '(' => self.previous() == Some(']'),
            _ => false,
        }
    }
}

/// `text` with a backslash before each punctuation character that `is_markup`.
pub fn with_backslashes(
    text: &str,
    place: Place<'_>,
    is_markup: impl Fn(&Spot<'_>) -> bool,
) -> String {
    let has_risky_brackets =
        text.contains("](") || (place.is_in_label && !is_balanced(text, '[', ']'));
    let unindented = text.trim_start();
    let word = unindented
        .split(char::is_whitespace)
        .next()
        .unwrap_or_default();
    let word_end = text.len() - unindented.len() + word.len();
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for (at, byte) in text.bytes().enumerate() {
        if !byte.is_ascii_punctuation() {
            continue;
        }
        let spot = Spot {
            c: char::from(byte),
            before: &text[..at],
            after: &text[at + 1..],
            place,
            first_word: (place.previous.is_none() && at < word_end).then_some(word),
            has_risky_brackets,
        };
        if is_markup(&spot) {
            out.push_str(&text[copied..at]);
            out.push('\\');
            copied = at;
        }
    }
    out.push_str(&text[copied..]);
    out
}
