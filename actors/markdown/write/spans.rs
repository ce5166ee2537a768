//! Writing the spans of one block.
//!
//! Marks are written only when text follows them, and closed before white space and at each line's end. No service
//! takes a mark that is empty or has a space on its inner side, and some take none that spans lines.

use crate::markdown::dialect::{Dialect, Gap, Marks, Place, RepeatedMarks, ZERO_WIDTH_SPACE};
use crate::markdown::tree::{Link, Span, Style, push_text};

/// What holds for all the spans of a message.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub dialect: &'a dyn Dialect,
    repeated: RepeatedMarks,
}

impl<'a> Context<'a> {
    pub fn new(dialect: &'a dyn Dialect, repeated: RepeatedMarks) -> Self {
        Self { dialect, repeated }
    }

    pub fn spans(self, spans: &[Span]) -> String {
        Writer::new(self, Container::Paragraph).finish_with(spans)
    }

    /// `spans` with each line break as a space.
    pub fn line(self, spans: &[Span]) -> String {
        Writer::new(self, Container::Line).finish_with(spans)
    }

    pub fn heading(self, spans: &[Span]) -> String {
        Writer::new(self, Container::Heading).finish_with(spans)
    }

    pub fn bold_line(self, spans: &[Span]) -> String {
        let mut writer = Writer::new(self, Container::Line);
        writer.begin(Style::Bold, "**");
        writer.finish_with(spans)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Container {
    Paragraph,
    Line,
    Heading,
    Label,
}

struct Writer<'a> {
    context: Context<'a>,
    container: Container,
    out: String,
    /// White space that waits until it is known which marks close before it.
    spaces: String,
    /// The styles of the next text, outermost first.
    styles: Vec<Style>,
    /// The marks of those styles that this writer has begun.
    wanted: Vec<Marks>,
    /// The marks that have been written and not closed.
    open: Vec<Marks>,
    /// How many of those may stay open for the next text.
    kept: usize,
}

impl<'a> Writer<'a> {
    fn new(context: Context<'a>, container: Container) -> Self {
        Self {
            context,
            container,
            out: String::new(),
            spaces: String::new(),
            styles: Vec::new(),
            wanted: Vec::new(),
            open: Vec::new(),
            kept: 0,
        }
    }

    fn finish_with(mut self, spans: &[Span]) -> String {
        self.write(spans);
        self.kept = 0;
        self.close_marks(' ');
        self.out
    }

    fn starts_line(&self) -> bool {
        self.container != Container::Label && (self.out.is_empty() || self.out.ends_with('\n'))
    }

    fn place(&self) -> Place<'_> {
        let last = self.spaces.chars().next_back();
        let last = last.or_else(|| self.out.chars().next_back());
        let opens_mark = self.kept < self.wanted.len();
        let previous = match last {
            _ if self.starts_line() => None,
            // What stands beside a mark is treated like punctuation, which is the cautious guess.
            Some(last) if !opens_mark && self.kept == self.open.len() => Some(last),
            Some(']') => Some(']'),
            _ => Some('"'),
        };
        Place {
            previous,
            styles: &self.styles,
            is_in_label: self.container == Container::Label,
            is_in_heading: self.container == Container::Heading,
            is_before_link: false,
            repeated: self.context.repeated,
        }
    }

    fn write(&mut self, spans: &[Span]) {
        let dialect = self.context.dialect;
        let label;
        let spans = if self.container == Container::Label {
            label = without_urls(spans);
            &label
        } else {
            spans
        };
        for (index, span) in spans.iter().enumerate() {
            let next = spans.get(index + 1);
            match span {
                Span::Text(text) => self.text(text, next),
                Span::LineBreak => self.line_break(),
                Span::Url(url) => self.put(&dialect.url(url, text_of(next), self.place())),
                Span::Token(token) => match dialect.token(token) {
                    Some(markup) => self.put(&markup),
                    None => self.text(token, next),
                },
                Span::Code(code) => self.code(code),
                Span::Styled { style, spans, .. } if self.styles.contains(style) => {
                    self.write(spans);
                }
                Span::Styled { style, mark, spans } => {
                    self.begin(*style, mark);
                    self.write(spans);
                    self.end();
                }
                // A picture that is the label of a link stands for its description.
                Span::Link { label, .. } if self.container == Container::Label => self.write(label),
                Span::Link { link, label } => self.link(link, label),
            }
        }
    }

    fn begin(&mut self, style: Style, typed: &'static str) {
        self.styles.push(style);
        self.wanted.push(self.context.dialect.marks(style, typed));
    }

    fn end(&mut self) {
        self.styles.pop();
        self.wanted.pop();
        self.kept = self.kept.min(self.wanted.len());
    }

    fn text(&mut self, text: &str, next: Option<&Span>) {
        let place = Place {
            is_before_link: matches!(next, Some(Span::Link { .. })),
            ..self.place()
        };
        let escaped = self.context.dialect.text(text, place);
        let unindented = escaped.trim_start();
        let words = unindented.trim_end();
        self.spaces
            .push_str(&escaped[..escaped.len() - unindented.len()]);
        if !words.is_empty() {
            self.put(words);
        }
        self.spaces.push_str(&unindented[words.len()..]);
    }

    fn line_break(&mut self) {
        if self.container != Container::Paragraph {
            self.spaces.push(' ');
            return;
        }
        self.kept = 0;
        self.close_marks('\n');
        if !self.starts_line() {
            self.out.push_str(&self.spaces);
        }
        self.spaces.clear();
        self.out.push('\n');
    }

    fn code(&mut self, code: &str) {
        let dialect = self.context.dialect;
        let Some(code) = dialect.code(code, self.place()) else {
            return self.text(code, None);
        };
        let mut set_aside = Vec::new();
        if !dialect.styles_code() {
            set_aside = std::mem::take(&mut self.wanted);
            self.kept = 0;
        }
        self.begin(Style::Code, "`");
        self.put(&code);
        self.end();
        self.wanted.extend(set_aside);
    }

    fn link(&mut self, link: &Link, label: &[Span]) {
        let mut writer = Writer::new(self.context, Container::Label);
        writer.styles.clone_from(&self.styles);
        let is_only_the_url = matches!(label, [Span::Url(url)] if *url == link.url);
        let label = writer.finish_with(if is_only_the_url { &[] } else { label });
        self.put(&self.context.dialect.link(&label, link));
    }

    /// Adds `piece`, which is in the dialect and not blank, with the marks and the white space that wait for it.
    fn put(&mut self, piece: &str) {
        let first = piece.chars().next().unwrap_or(' ');
        let opening: String = self.wanted[self.kept..]
            .iter()
            .map(|marks| marks.before)
            .collect();
        let next = self.spaces.chars().chain(opening.chars()).next();
        self.close_marks(next.unwrap_or(first));

        let spaces = std::mem::take(&mut self.spaces);
        if !self.starts_line() {
            self.out.push_str(&spaces);
        } else if self.container == Container::Paragraph {
            self.out
                .push_str(&self.context.dialect.indentation(&spaces));
        }
        if !opening.is_empty() {
            let outside = self.out.chars().next_back().unwrap_or(' ');
            let gap = self.context.dialect.gap(outside, first);
            self.push_gap(gap == Gap::Outside);
            self.out.push_str(&opening);
            self.push_gap(gap == Gap::Inside);
        }
        self.open.clone_from(&self.wanted);
        self.kept = self.open.len();
        self.out.push_str(piece);
    }

    /// Closes the marks that may not stay open. `outside` is the character that will follow.
    fn close_marks(&mut self, outside: char) {
        let ended = self.open.drain(self.kept..).rev();
        let closing: String = ended.map(|marks| marks.after).collect();
        if closing.is_empty() {
            return;
        }
        let inside = self.out.chars().next_back().unwrap_or(' ');
        let gap = self.context.dialect.gap(outside, inside);
        self.push_gap(gap == Gap::Inside);
        self.out.push_str(&closing);
        self.push_gap(gap == Gap::Outside);
    }

    fn push_gap(&mut self, is_needed: bool) {
        if is_needed {
            self.out.push(ZERO_WIDTH_SPACE);
        }
    }
}

fn text_of(span: Option<&Span>) -> &str {
    match span {
        Some(Span::Text(text)) => text,
        _ => "",
    }
}

/// `label` with its URLs as text, since links do not nest.
fn without_urls(label: &[Span]) -> Vec<Span> {
    let mut spans = Vec::new();
    for span in label {
        match span {
            Span::Text(text) | Span::Url(text) | Span::Token(text) => push_text(&mut spans, text),
            other => spans.push(other.clone()),
        }
    }
    spans
}
