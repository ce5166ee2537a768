//! Writing a table for a service that has none.

use unicode_width::UnicodeWidthStr;

use super::spans::Context;
use crate::markdown::dialect::{Plain, RepeatedMarks};
use crate::markdown::tree::{Alignment, Span, Table};

/// A wider table would wrap, and its columns would then be harder to follow than plain rows.
const MAX_ALIGNED_WIDTH: usize = 72;
const SEPARATOR: &str = " | ";

/// The table as text for a font of even width. `None` if it is too wide, or has links, which would not work there.
pub fn aligned(table: &Table) -> Option<String> {
    if table.rows.iter().flatten().any(|cell| has_link(cell)) {
        return None;
    }
    let plain = Context::new(&Plain, RepeatedMarks::default());
    let mut rows = Vec::new();
    let mut widths = Vec::new();
    for row in &table.rows {
        let cells: Vec<String> = row.iter().map(|cell| plain.line(cell)).collect();
        widths.resize(widths.len().max(cells.len()), 0);
        for (width, cell) in widths.iter_mut().zip(&cells) {
            *width = cell.width().max(*width);
        }
        rows.push(cells);
    }
    if widths
        .iter()
        .map(|width| width + SEPARATOR.len())
        .sum::<usize>()
        > MAX_ALIGNED_WIDTH
    {
        return None;
    }
    let mut lines = Vec::new();
    for row in rows {
        let mut cells = Vec::new();
        for (column, cell) in row.iter().enumerate() {
            let padding = " ".repeat(widths[column] - cell.width());
            cells.push(match table.alignments.get(column) {
                Some(Alignment::Right) => format!("{padding}{cell}"),
                _ => format!("{cell}{padding}"),
            });
        }
        lines.push(cells.join(SEPARATOR).trim_end().to_owned());
    }
    Some(lines.join("\n"))
}

fn has_link(spans: &[Span]) -> bool {
    spans.iter().any(|span| match span {
        Span::Url(_) | Span::Link { .. } | Span::Token(_) => true,
        Span::Styled { spans, .. } => has_link(spans),
        Span::Text(_) | Span::LineBreak | Span::Code(_) => false,
    })
}

/// The table with a line for each row, and its header in bold.
pub fn rows(table: &Table, context: Context<'_>) -> String {
    let mut lines = Vec::new();
    for (index, row) in table.rows.iter().enumerate() {
        let write = if index == 0 {
            Context::bold_line
        } else {
            Context::line
        };
        let cells: Vec<String> = row.iter().map(|cell| write(context, cell)).collect();
        lines.push(cells.join(SEPARATOR).trim().to_owned());
    }
    lines.join("\n")
}
