//! Reading the text of one block into spans.
//!
//! Whatever may open a link or an emphasis is first taken as text and noted. When its end is found, the spans since then
//! are moved into a new one. So a mark that is never closed stays as it was typed.

use std::collections::{HashMap, VecDeque};

use super::links::{self, Definitions};
use super::marks::{self, LONGEST_RUN, MARKS, Run};
use crate::markdown::guard::{mask_of, unmasked};
use crate::markdown::tree::{LinkForm, MAX_DEPTH, Span, TooDeep, push_text};

/// An end looks for its start among this many openers, which keeps the time linear.
const MAX_OPENERS_SEARCHED: usize = 2 * MAX_DEPTH;
/// The starts of lines that are markup on some service.
const LINE_TOKENS: [&str; 2] = ["-#", ">>>"];

pub fn read(text: &str, links: &Definitions) -> Result<Vec<Span>, TooDeep> {
    let mut reader = Reader {
        text,
        links,
        at: 0,
        spans: Vec::new(),
        openers: Vec::new(),
        backticks: backtick_runs(text),
        line_end: 0,
        last_link_start: 0,
    };
    while reader.at < text.len() {
        reader.step()?;
    }
    Ok(tidied(reader.spans))
}

fn tidied(spans: Vec<Span>) -> Vec<Span> {
    let mut tidy = Vec::new();
    for span in spans {
        match span {
            Span::Text(text) => push_text(&mut tidy, &unmasked(&text)),
            other => tidy.push(other),
        }
    }
    tidy
}

/// Where the runs of backticks start, by their length.
fn backtick_runs(text: &str) -> HashMap<usize, VecDeque<usize>> {
    let mut runs = HashMap::<usize, VecDeque<usize>>::new();
    let mut at = 0;
    while let Some(skipped) = text[at..].find('`') {
        let start = at + skipped;
        let length = run_length(&text[start..], '`');
        runs.entry(length).or_default().push_back(start);
        at = start + length;
    }
    runs
}

fn run_length(text: &str, mark: char) -> usize {
    text.len() - text.trim_start_matches(mark).len()
}

fn may_start_markup(c: char) -> bool {
    MARKS.contains(&c) || matches!(c, '\\' | '`' | '[' | ']' | '!' | '<' | 'h' | '\n')
}

/// Marks or a bracket that may yet be closed.
struct Opener {
    /// `[` for a link and `!` for a picture.
    mark: char,
    length: usize,
    /// The index of the span that holds it as text.
    span: usize,
    /// Where the text after it starts.
    end: usize,
    /// How deep the spans after it are nested.
    depth: usize,
}

struct Reader<'a> {
    text: &'a str,
    links: &'a Definitions,
    at: usize,
    spans: Vec<Span>,
    openers: Vec<Opener>,
    backticks: HashMap<usize, VecDeque<usize>>,
    /// The end of the line on which code was last looked for.
    line_end: usize,
    /// A bracket before this place cannot start a link, because links do not nest.
    last_link_start: usize,
}

impl<'a> Reader<'a> {
    fn before(&self) -> &'a str {
        &self.text[..self.at]
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn follows_a_word(&self) -> bool {
        self.before().ends_with(|c: char| c.is_ascii_alphanumeric())
    }

    fn take(&mut self, span: Span, bytes: usize) {
        self.spans.push(span);
        self.at += bytes;
    }

    fn take_text(&mut self, bytes: usize) {
        let text = &self.rest()[..bytes];
        let ends_in_opener = self
            .openers
            .last()
            .is_some_and(|opener| opener.span + 1 == self.spans.len());
        match self.spans.last_mut() {
            Some(Span::Text(last)) if !ends_in_opener => last.push_str(text),
            _ => self.spans.push(Span::Text(text.to_owned())),
        }
        self.at += bytes;
    }

    fn take_opener(&mut self, mark: char, length: usize) {
        self.openers.push(Opener {
            mark,
            length,
            span: self.spans.len(),
            end: self.at + length,
            depth: 0,
        });
        self.take(Span::Text(self.rest()[..length].to_owned()), length);
    }

    fn step(&mut self) -> Result<(), TooDeep> {
        let rest = self.rest();
        let starts_line = self.at == 0 || self.before().ends_with('\n');
        if starts_line && let Some(token) = line_token(rest) {
            self.take(Span::Token(token.to_owned()), token.len());
            return Ok(());
        }
        let first = rest.chars().next().unwrap_or_default();
        match first {
            '\\' => self.backslash(),
            '`' => self.code(),
            '<' => self.angle_bracket(),
            '[' => self.take_opener('[', "[".len()),
            '!' if rest.starts_with("![") && !self.follows_a_word() => {
                self.take_opener('!', "![".len());
            }
            ']' => self.close_bracket()?,
            'h' => self.url(),
            '*' | '_' | '~' | '|' => self.marks(first)?,
            '!' | '\n' => self.take_text(1),
            _ => self.take_text(rest.find(may_start_markup).unwrap_or(rest.len())),
        }
        Ok(())
    }

    fn backslash(&mut self) {
        let after = &self.rest()[1..];
        if after.starts_with('\\') {
            self.take_text(2);
        } else if marks::is_escape(self.before(), after)
            && let Some(mask) = after.chars().next().and_then(mask_of)
        {
            self.take(Span::Text(mask.into()), 2);
        } else {
            self.take_text(1);
        }
    }

    fn code(&mut self) {
        let length = run_length(self.rest(), '`');
        let start = self.at + length;
        // As in "don`t".
        let is_apostrophe = self.follows_a_word() && length == 1;
        if is_apostrophe {
            return self.take_text(length);
        }
        let Some(end) = self.next_backticks(length) else {
            return self.take_text(length);
        };
        let code = unmasked(&self.text[start..end]).replace('\n', " ");
        let trimmed = code.trim_matches(' ');
        if trimmed.is_empty() {
            return self.take_text(end + length - self.at);
        }
        // Spaces keep the code's own backticks apart from those around it.
        let is_padded = trimmed.starts_with('`') || trimmed.ends_with('`');
        let code = if is_padded { trimmed } else { &code };
        self.take(Span::Code(code.to_owned()), end + length - self.at);
    }

    /// Where the next run of just `length` backticks starts on this line.
    fn next_backticks(&mut self, length: usize) -> Option<usize> {
        if self.line_end <= self.at {
            self.line_end = self.at + self.rest().find('\n').unwrap_or(self.rest().len());
        }
        let starts = self.backticks.get_mut(&length)?;
        while starts.front().is_some_and(|start| *start <= self.at) {
            starts.pop_front();
        }
        starts
            .front()
            .copied()
            .filter(|start| *start < self.line_end)
    }

    fn angle_bracket(&mut self) {
        let Some(inner) = links::in_angle_brackets(self.rest()) else {
            return self.take_text(1);
        };
        let length = inner.len() + "<>".len();
        if let Some(links::AngleLink { link, label }) = links::angle_link(inner) {
            let label = tidied(vec![Span::Text(label.to_owned())]);
            self.last_link_start = self.at;
            self.take(Span::Link { link, label }, length);
        } else if is_token(inner) {
            let token = unmasked(&self.rest()[..length]).replace('\n', " ");
            self.take(Span::Token(token), length);
        } else {
            self.take_text(1);
        }
    }

    fn url(&mut self) {
        let is_open = |mark| {
            MARKS.contains(&mark) && self.find_opener(|opener| opener.mark == mark).is_some()
        };
        match links::bare_url(self.rest(), is_open) {
            Some(url) => self.take(Span::Url(unmasked(url)), url.len()),
            None => self.take_text(1),
        }
    }

    /// The index of the last opener that is `wanted`.
    fn find_opener(&self, wanted: impl Fn(&Opener) -> bool) -> Option<usize> {
        let first = self.openers.len().saturating_sub(MAX_OPENERS_SEARCHED);
        Some(first + self.openers[first..].iter().rposition(wanted)?)
    }

    /// Takes the spans after the opener at `index`, which becomes the last opener.
    fn spans_inside(&mut self, index: usize) -> Result<Vec<Span>, TooDeep> {
        let depths = self.openers[index..].iter().map(|opener| opener.depth);
        let depth = depths.max().unwrap_or(0) + 1;
        if depth > MAX_DEPTH {
            return Err(TooDeep);
        }
        self.openers.truncate(index + 1);
        self.openers[index].depth = depth;
        Ok(tidied(self.spans.split_off(self.openers[index].span + 1)))
    }

    fn remove_opener(&mut self, index: usize) {
        let removed = self.openers.remove(index);
        if let Some(outer) = self.openers[..index].last_mut() {
            outer.depth = outer.depth.max(removed.depth);
        }
    }

    fn close_bracket(&mut self) -> Result<(), TooDeep> {
        let Some(index) = self.find_opener(|opener| matches!(opener.mark, '[' | '!')) else {
            self.take_text(1);
            return Ok(());
        };
        let Opener { mark, end, .. } = self.openers[index];
        let after = &self.rest()[1..];
        let target = if end <= self.last_link_start {
            None
        } else {
            links::inline_target(after)
                .or_else(|| self.links.target(&self.text[end..self.at], after))
        };
        let Some(links::Target { mut link, length }) = target else {
            self.remove_opener(index);
            self.take_text(1);
            return Ok(());
        };
        if mark == '!' {
            link.form = LinkForm::Picture;
        } else {
            self.last_link_start = end;
        }
        let label = self.spans_inside(index)?;
        self.remove_opener(index);
        self.spans.pop();
        self.take(Span::Link { link, label }, "]".len() + length);
        Ok(())
    }

    fn marks(&mut self, mark: char) -> Result<(), TooDeep> {
        let length = run_length(self.rest(), mark);
        let run = Run {
            mark,
            length,
            before: self.before(),
            after: &self.rest()[length..],
            follows_span: !matches!(self.spans.last(), None | Some(Span::Text(_))),
        };
        let mut left = length;
        while left > 0
            && run.can_close()
            && let Some(index) = self.opener_for(mark, left)
        {
            if marks::are_part_of_the_text(run, &self.text[self.openers[index].end..self.at]) {
                self.remove_opener(index);
                break;
            }
            left -= self.close_emphasis(index, left)?;
        }
        if left == length && run.can_open() {
            self.take_opener(mark, length);
        } else if left > 0 {
            self.take_text(left);
        }
        Ok(())
    }

    /// The opener that `length` of `mark` can close.
    fn opener_for(&self, mark: char, length: usize) -> Option<usize> {
        self.find_opener(|opener| {
            let is_as_long = opener.length == length || opener.length.max(length) == LONGEST_RUN;
            opener.mark == mark && is_as_long
        })
    }

    /// Closes the opener at `index` with up to `left` marks, and returns how many that took.
    fn close_emphasis(&mut self, index: usize, left: usize) -> Result<usize, TooDeep> {
        let spans = self.spans_inside(index)?;
        let opener = &mut self.openers[index];
        let used = opener.length.min(left).min(2);
        let marks::Emphasis { style, mark } = marks::emphasis(opener.mark, used);
        opener.length -= used;
        self.spans[opener.span] = Span::Text(opener.mark.to_string().repeat(opener.length));
        if opener.length == 0 {
            self.remove_opener(index);
        }
        self.take(Span::Styled { style, mark, spans }, used);
        Ok(used)
    }
}

fn line_token(line: &str) -> Option<&'static str> {
    LINE_TOKENS.into_iter().find(|token| {
        line.strip_prefix(token)
            .is_some_and(|rest| rest.starts_with(' '))
    })
}

/// Whether `<inner>` is the way in which some service names a person, a room, a time or an emoji.
fn is_token(inner: &str) -> bool {
    let name = inner.strip_prefix(['@', '#', '!', ':']).or_else(|| {
        let (kind, name) = inner.split_once(':')?;
        (kind.len() == 1).then_some(name)
    });
    name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_graphic()))
}
