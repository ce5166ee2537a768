//! What Markdown has been read into.

/// How many quotes and list items, or links and marks of emphasis, may lie inside each other.
pub const MAX_DEPTH: usize = 32;

/// The text is nested past [`MAX_DEPTH`].
pub struct TooDeep;

pub enum Block {
    /// Lines of text, each with its indentation.
    Paragraph(Vec<Span>),
    BlankLine,
    Heading {
        level: usize,
        spans: Vec<Span>,
    },
    Code {
        language: String,
        text: String,
    },
    Quote(Vec<Block>),
    List(List),
    Table(Table),
}

/// Items with bullets, or numbered 1, 2, 3 and so on. Lines with other numbers are text, so that nothing renumbers them.
pub struct List {
    pub indent: usize,
    pub is_numbered: bool,
    pub items: Vec<Item>,
}

pub struct Item {
    pub blank_lines_before: usize,
    /// As it was typed, such as `-` or `2.`.
    pub marker: String,
    pub blocks: Vec<Block>,
}

pub struct Table {
    pub alignments: Vec<Alignment>,
    /// The first is the header.
    pub rows: Vec<Vec<Cell>>,
}

pub type Cell = Vec<Span>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alignment {
    Left,
    Right,
}

#[derive(Clone)]
pub enum Span {
    /// It holds no line break.
    Text(String),
    LineBreak,
    /// A URL that stands in the text without markup.
    Url(String),
    Code(String),
    /// What is markup on some service, such as `<#C123>`, and text on all others.
    Token(String),
    Styled {
        style: Style,
        /// The mark that was typed on each side.
        mark: &'static str,
        spans: Vec<Span>,
    },
    /// The label may be empty.
    Link {
        link: Link,
        label: Vec<Span>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Bold,
    Italic,
    Struck,
    Spoiler,
    Code,
}

#[derive(Clone)]
pub struct Link {
    /// It leads to the web or to an email address, and holds no space, quote, pipe or angle bracket.
    pub url: String,
    pub tooltip: Option<String>,
    pub form: LinkForm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkForm {
    Usual,
    /// Its URL was typed in angle brackets, which asks some services for no preview.
    Bracketed,
    Picture,
}

/// Adds `text` to `spans`, joined to the text before it, with a span for each line break.
pub fn push_text(spans: &mut Vec<Span>, text: &str) {
    for (index, line) in text.split('\n').enumerate() {
        if index > 0 {
            spans.push(Span::LineBreak);
        }
        match spans.last_mut() {
            Some(Span::Text(last)) => last.push_str(line),
            _ if line.is_empty() => {}
            _ => spans.push(Span::Text(line.to_owned())),
        }
    }
}
