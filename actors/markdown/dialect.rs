//! What a writer needs to know about a service's markup.

use super::tree::{Link, Style};

pub const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// What goes before and after some text.
#[derive(Clone, Copy)]
pub struct Marks {
    pub before: &'static str,
    pub after: &'static str,
}

impl Marks {
    pub const NONE: Self = Self::both("");

    pub const fn new(before: &'static str, after: &'static str) -> Self {
        Self { before, after }
    }

    pub const fn both(mark: &'static str) -> Self {
        Self::new(mark, mark)
    }
}

/// On which side of a mark a service needs a zero-width space before it takes the mark for one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    None,
    Inside,
    Outside,
}

/// How a service tells where a quote or a list item ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Each line stands for itself. Code is never indented or quoted, since that would change it.
    Lines,
    /// By indentation and blank lines, as in CommonMark.
    Blocks,
}

/// The marks that occur more than once in a message. Any other has nothing to pair up with.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RepeatedMarks([bool; Self::MARKS.len()]);

impl RepeatedMarks {
    const MARKS: [char; 4] = ['*', '_', '~', '`'];

    pub(super) fn of(message: &str) -> Self {
        Self(Self::MARKS.map(|mark| message.matches(mark).nth(1).is_some()))
    }

    pub(super) fn all() -> Self {
        Self([true; Self::MARKS.len()])
    }

    pub fn contains(self, c: char) -> bool {
        let index = Self::MARKS.iter().position(|mark| *mark == c);
        index.is_some_and(|index| self.0[index])
    }
}

/// Where a piece of text goes.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    /// The character before it, or `None` at the start of a line.
    pub previous: Option<char>,
    /// The styles that it has.
    pub styles: &'a [Style],
    pub is_in_label: bool,
    pub is_in_heading: bool,
    pub is_before_link: bool,
    pub repeated: RepeatedMarks,
}

impl Place<'_> {
    /// Within a line, where any mark could pair up.
    pub fn among_marks() -> Self {
        let place = Self {
            repeated: RepeatedMarks::all(),
            ..Self::default()
        };
        place.after('[')
    }

    /// The same place, but after the character `previous`.
    pub fn after(self, previous: char) -> Self {
        Self {
            previous: Some(previous),
            ..self
        }
    }
}

/// A service's markup. The defaults write for one that shows text as it is.
pub trait Dialect {
    /// `text`, which is within one line, in a form that the service shows as it is.
    fn text(&self, text: &str, _place: Place<'_>) -> String {
        text.to_owned()
    }

    /// A URL that was typed without markup. `following` is the text after it.
    fn url(&self, url: &str, _following: &str, place: Place<'_>) -> String {
        self.text(url, place)
    }

    /// Whether the text `following` a URL gets an escape before its first space, which could be taken for more of the URL.
    fn escapes_first_word(&self, following: &str, place: Place<'_>) -> bool {
        let escaped = self.text(following, place.after('/'));
        escaped.split(char::is_whitespace).next() != following.split(char::is_whitespace).next()
    }

    /// `token`, such as `<#C123>`, as it is sent, if it is markup on this service.
    fn token(&self, _token: &str) -> Option<String> {
        None
    }

    /// The marks for `style`, which was written with the mark `typed`.
    fn marks(&self, style: Style, typed: &'static str) -> Marks {
        match style {
            Style::Bold | Style::Italic => Marks::NONE,
            Style::Struck => Marks::both("~"),
            Style::Spoiler | Style::Code => Marks::both(typed),
        }
    }

    /// What a mark needs between the characters `outside` and `inside` it.
    fn gap(&self, _outside: char, _inside: char) -> Gap {
        Gap::None
    }

    /// What goes between the marks of [`Style::Code`], or `None` to write `code` as text.
    fn code(&self, code: &str, _place: Place<'_>) -> Option<String> {
        Some(code.to_owned())
    }

    /// Whether code may lie inside another style.
    fn styles_code(&self) -> bool {
        true
    }

    /// `label` is already in this dialect, and may be empty.
    fn link(&self, label: &str, link: &Link) -> String {
        let address = link.url.strip_prefix("mailto:").unwrap_or(&link.url);
        if label.is_empty() || label == address {
            address.to_owned()
        } else {
            format!("{label} ({address})")
        }
    }

    /// `None` if the service has no blocks of even width. Code is then written as text, and a table as rows.
    fn code_block(&self, _language: &str, _code: &str) -> Option<String> {
        None
    }

    /// Whether the service reads `#` as a heading of this level. If not, the heading is written in bold.
    fn has_heading(&self, _level: usize) -> bool {
        false
    }

    /// What goes around a quote. `None` puts `> ` before each of its lines.
    fn quote(&self) -> Option<Marks> {
        None
    }

    fn bullet<'a>(&self, _typed: &'a str) -> &'a str {
        "•"
    }

    /// The white space at the start of a line of text.
    fn indentation(&self, spaces: &str) -> String {
        spaces.to_owned()
    }

    fn layout(&self) -> Layout {
        Layout::Lines
    }
}

/// For services that show text as it is.
pub struct Plain;

impl Dialect for Plain {}
