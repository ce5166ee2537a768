//! Rows from CSV and TSV, whatever their separator, read as a stream.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, Read};

use super::input::{Layout, Metered, RowSink};
use super::table::{GridRow, MAX_ROWS_ABOVE_HEADER, Table};
use crate::model::error::{ContentError, Place, Result};

/// This marker is put after the last line. If it does not come out as a row of its own, a quote was left open.
const END: &str = "\u{1}end";
/// An Excel sheet has this many columns.
const MAX_CELLS: usize = 16_384;
/// Of separators that fit a file equally well, the last is chosen.
const SEPARATORS: [u8; 4] = *b"|\t;,";

fn reader<R: Read>(input: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(input)
}

/// The separator that shows a header in `start`, or failing that the commonest.
fn separator(start: &[u8], layout: &Layout) -> u8 {
    let score = |separator: &u8| {
        let count = start.iter().filter(|byte| *byte == separator).count();
        (shows_header(start, *separator, layout), count)
    };
    SEPARATORS.into_iter().max_by_key(score).unwrap_or(b',')
}

fn shows_header(start: &[u8], separator: u8, layout: &Layout) -> bool {
    // Rows of empty cells count here but not in a table, so more rows are looked at than a table allows.
    let mut rows = reader(start, separator)
        .into_byte_records()
        .flatten()
        .take(4 * MAX_ROWS_ABOVE_HEADER);
    rows.any(|row| {
        let cells: Vec<String> = row
            .iter()
            .map(|cell| String::from_utf8_lossy(cell).into_owned())
            .collect();
        layout.starts_table(&cells)
    })
}

/// Keeps what has been read, so that a row can be seen as it was written.
struct Recorded<R> {
    input: R,
    bytes: VecDeque<u8>,
}

impl<R: Read> Read for Recorded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.bytes.extend(&buffer[..count]);
        Ok(count)
    }
}

/// The cells of `record`, checked against the row as it was `written`.
///
/// In `"Hello" she said` the quotes are text, but the CSV reader drops them. From such a cell on, the row is split at
/// its separators instead.
fn cells(
    record: &csv::StringRecord,
    written: &str,
    separator: char,
) -> Result<Vec<String>, &'static str> {
    let mut rest = written.trim_matches(['\r', '\n']);
    let mut cells = Vec::with_capacity(record.len());
    for cell in record {
        let quoted_length = cell.len() + cell.matches('"').count() + 2;
        let is_quoted = rest.starts_with('"');
        let (raw, after) = rest
            .split_at_checked(if is_quoted { quoted_length } else { cell.len() })
            .unwrap_or((rest, ""));
        let is_whole = !is_quoted || raw.trim_end_matches(' ').ends_with('"');
        if !is_whole || !(after.is_empty() || after.starts_with(separator)) {
            if rest.contains('\n') {
                return Err(
                    "a cell starts with a quote that does not enclose it; put the cell in quotes, and double those inside",
                );
            }
            cells.extend(rest.split(separator).take(MAX_CELLS + 1).map(str::to_owned));
            return Ok(cells);
        }
        cells.push(cell.to_owned());
        rest = after.strip_prefix(separator).unwrap_or(after);
    }
    Ok(cells)
}

/// `start` is the first part of `text`, which is UTF-8.
pub fn read(start: &[u8], text: impl Read, layout: &Layout, each: &mut RowSink<'_>) -> Result<()> {
    let separator = separator(start, layout);
    let is_crlf = start.contains(&b'\r');
    let row_bytes = Cell::new(0);
    let end = format!("\n{END}");
    let input = Metered {
        input: text.chain(end.as_bytes()),
        row_bytes: &row_bytes,
    };
    let mut reader = reader(
        Recorded {
            input,
            bytes: VecDeque::new(),
        },
        separator,
    );
    let mut table = Table::new(layout)?;
    let mut record = csv::StringRecord::new();
    let mut written = Vec::new();
    loop {
        let row_start = reader.position().byte();
        let read = reader.read_record(&mut record);
        written.resize((reader.position().byte() - row_start) as usize, 0);
        let _ = reader.get_mut().bytes.read_exact(&mut written);

        let place = first_line(&record, reader.position(), is_crlf);
        let wrong = |problem: String| ContentError::Format(format!("{place}: {problem}"));
        let has_record = read.map_err(|error| explain(&error, place))?;
        if record.as_slice() == END {
            return table.finish(each);
        }
        if !has_record || record.as_slice().ends_with(END) {
            return Err(wrong("a quote is opened and never closed".into()).into());
        }
        let cells = checked_cells(&record, &written, separator).map_err(wrong)?;
        let cells = cells.into_iter().map(Ok).collect();
        table.row(
            GridRow {
                place,
                cells,
                is_hidden: false,
            },
            each,
        )?;
        row_bytes.set(0);
    }
}

/// The line on which `record` starts, counted back from its `end`. The reader's own answer is wrong after a CRLF or an
/// empty line.
fn first_line(record: &csv::StringRecord, end: &csv::Position, is_crlf: bool) -> Place {
    let breaks_inside = record.as_slice().matches('\n').count();
    // The reader stops after the CR of a CRLF, so it has not yet counted that line's end.
    let final_break = if is_crlf { 0 } else { 1 };
    let line = (end.line() as usize).saturating_sub(breaks_inside + final_break);
    Place::Line(line.max(1))
}

fn explain(error: &csv::Error, place: Place) -> ContentError {
    if let csv::ErrorKind::Utf8 { .. } = error.kind() {
        let problem = format!(
            "{place}: it is not UTF-8; save the file as \"CSV UTF-8\", or give its encoding"
        );
        return ContentError::needs_option(problem, "encoding", "windows-1252");
    }
    ContentError::Format(format!("{place}: {error}"))
}

fn checked_cells(
    record: &csv::StringRecord,
    written: &[u8],
    separator: u8,
) -> Result<Vec<String>, String> {
    let too_wide = || format!("it is over the limit of {MAX_CELLS} cells");
    if record.len() > MAX_CELLS {
        return Err(too_wide());
    }
    let written = str::from_utf8(written).unwrap_or_default();
    let cells = cells(record, written, separator.into())?;
    if cells.len() > MAX_CELLS {
        return Err(too_wide());
    }
    Ok(cells)
}
