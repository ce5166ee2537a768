//! Finding the cells of a table.

use crate::markdown::guard::mask_of;
use crate::markdown::tree::Alignment;

pub struct RawTable {
    pub alignments: Vec<Alignment>,
    pub rows: Vec<Vec<String>>,
    /// How many lines it takes.
    pub lines: usize,
}

/// The table that starts at the first of `lines`: a header, a row of dashes, and more rows.
pub fn read(lines: &[&str]) -> Option<RawTable> {
    let [header, dashes, rest @ ..] = lines else {
        return None;
    };
    if !header.contains('|') || !dashes.contains('|') {
        return None;
    }
    let alignments = cells(dashes)
        .iter()
        .map(|cell| alignment(cell))
        .collect::<Option<Vec<_>>>()?;
    let mut rows = vec![cells(header)];
    if rows[0].len() != alignments.len() {
        return None;
    }
    let body = rest.iter().take_while(|line| line.contains('|'));
    rows.extend(body.map(|line| cells(line)));
    let has_text = rows.iter().flatten().any(|cell| !cell.is_empty());
    has_text.then(|| RawTable {
        alignments,
        lines: rows.len() + 1,
        rows,
    })
}

fn alignment(cell: &str) -> Option<Alignment> {
    let dashes = cell.trim_matches(':');
    if dashes.is_empty() || dashes.contains(|c| c != '-') {
        return None;
    }
    if cell.ends_with(':') && !cell.starts_with(':') {
        Some(Alignment::Right)
    } else {
        Some(Alignment::Left)
    }
}

/// A pipe in code or after a backslash is part of its cell.
fn cells(line: &str) -> Vec<String> {
    let line = line.trim();
    let has_code = line.matches('`').count().is_multiple_of(2);
    let mut cells = Vec::new();
    let mut cell = String::new();
    let mut is_in_code = false;
    for c in line.strip_prefix('|').unwrap_or(line).chars() {
        if c == '|' && cell.ends_with('\\') {
            cell.pop();
            cell.extend(mask_of('|'));
        } else if c == '|' && !is_in_code {
            cells.push(cell.trim().to_owned());
            cell.clear();
        } else {
            is_in_code ^= c == '`' && has_code;
            cell.push(c);
        }
    }
    if !cell.is_empty() || cells.is_empty() {
        cells.push(cell.trim().to_owned());
    }
    cells
}
