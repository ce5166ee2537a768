//! Finding the items of a list.

use super::lines::{MAX_INDENT, indent, is_blank, unindent};

const MAX_DIGITS: usize = 9;
/// A line belongs to the item above it if it is indented at least this much more.
const NESTING_INDENT: usize = 2;

pub struct RawItem<'a> {
    /// Which of the list's lines it starts on.
    pub start: usize,
    pub blank_lines_before: usize,
    pub marker: &'a str,
    /// Without the marker and the item's indentation.
    pub lines: Vec<&'a str>,
}

pub struct RawList<'a> {
    pub indent: usize,
    pub is_numbered: bool,
    pub items: Vec<RawItem<'a>>,
    /// How many lines it takes.
    pub lines: usize,
}

impl RawList<'_> {
    /// Whether a service that draws its own bullets and numbers would show what was typed.
    ///
    /// It would not for dates and countdowns, nor for `+`, which is a sign and mostly stands against a `-`.
    pub fn is_regular(&self) -> bool {
        let mut numbered = self.items.iter().zip(1..);
        if self.is_numbered {
            numbered.all(|(item, number)| item.marker == format!("{number}."))
        } else {
            self.items.iter().all(|item| item.marker != "+")
        }
    }
}

struct ItemLine<'a> {
    indent: usize,
    is_numbered: bool,
    marker: &'a str,
    text: &'a str,
}

fn item_line(line: &str) -> Option<ItemLine<'_>> {
    let indent = indent(line);
    let line = unindent(line, MAX_INDENT);
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = line.len() - after_number.len();
    let rest = match digits {
        0 => line.strip_prefix(['-', '*', '+'])?,
        1..=MAX_DIGITS => after_number.strip_prefix(['.', ')'])?,
        _ => return None,
    };
    let text = rest.strip_prefix([' ', '\t'])?.trim_start();
    // `* * *` is a decoration.
    let has_text = text.contains(|c| !matches!(c, '-' | '*' | ' '));
    (has_text && indent < MAX_INDENT).then(|| ItemLine {
        indent,
        is_numbered: digits > 0,
        marker: &line[..line.len() - rest.len()],
        text,
    })
}

/// The list that starts at the first of `lines`.
pub fn read<'a>(lines: &[&'a str]) -> Option<RawList<'a>> {
    let first = item_line(lines[0])?;
    let mut list = RawList {
        indent: first.indent,
        is_numbered: first.is_numbered,
        items: Vec::new(),
        lines: 0,
    };
    for (at, line) in lines.iter().enumerate() {
        if is_blank(line) {
            continue;
        }
        let blank_lines = at - list.lines;
        if let Some(item) = list.items.last_mut()
            && indent(line) >= list.indent + NESTING_INDENT
        {
            let text_indent = list.indent + item.marker.len() + " ".len();
            item.lines.extend(std::iter::repeat_n("", blank_lines));
            item.lines.push(unindent(line, text_indent));
        } else if let Some(next) = item_line(line)
            && next.is_numbered == list.is_numbered
            && next.indent + NESTING_INDENT > list.indent
        {
            list.items.push(RawItem {
                start: at,
                blank_lines_before: blank_lines,
                marker: next.marker,
                lines: vec![next.text],
            });
        } else {
            break;
        }
        list.lines = at + 1;
    }
    Some(list)
}
