//! Rows from a grid of cells: skipping to its header, and reading the rows below it.

use super::dates::Note;
use super::header::{Columns, Heading, Mapping, columns};
use super::row::{FIELDS, TIME_FIELDS};
use super::{Place, Row, RowSink};
use crate::model::error::{ContentError, Result};
use crate::model::secret::hide_urls;
use crate::model::text::excerpt;

/// How far down a header may stand, below titles and notes.
pub const MAX_ROWS_ABOVE_HEADER: usize = 50;

/// A cell's text, or what stands there in its place.
pub type Cell = Result<String, String>;

pub struct Table<'a> {
    map: &'a [Mapping],
    header: Option<Header>,
    /// The start of each row above the header, to quote if no header is found.
    above: Vec<String>,
}

struct Header {
    /// The header's cells as they are written.
    cells: Vec<String>,
    /// The name under which each column is read.
    names: Vec<String>,
    note: Note,
}

impl<'a> Table<'a> {
    pub fn new(map: &'a [Mapping]) -> Self {
        Self {
            map,
            header: None,
            above: Vec::new(),
        }
    }

    /// The field that `column` holds, once the header has been found.
    pub fn field(&self, column: usize) -> Option<&str> {
        let name = self.header.as_ref()?.names.get(column)?;
        FIELDS.into_iter().find(|field| field == name)
    }

    /// Takes the next row of the grid, and hands it to `each` if it lies below the header.
    pub fn row(&mut self, place: Place, cells: Vec<Cell>, each: &mut RowSink<'_>) -> Result<()> {
        if cells.iter().all(|cell| holds(cell, "")) {
            return Ok(());
        }
        match &self.header {
            None => self.look_for_header(cells),
            Some(header) if header.is_repeated_in(&cells) => Ok(()),
            Some(header) => each(place, header.read(place, cells)),
        }
    }

    fn look_for_header(&mut self, cells: Vec<Cell>) -> Result<()> {
        let cells: Vec<String> = cells
            .into_iter()
            .map(|cell| cell.unwrap_or_default().trim().to_owned())
            .collect();
        match columns(&cells, self.map) {
            Columns::Named(names) => {
                let note = self.note_in(&cells, &names)?;
                self.header = Some(Header { cells, names, note });
            }
            Columns::Ambiguous(problem) => return Err(problem.into()),
            Columns::NotAHeader => self.above.push(excerpt(&cells.join(", "), 200)),
        }
        if self.above.len() > MAX_ROWS_ABOVE_HEADER {
            return self.finish();
        }
        Ok(())
    }

    /// What the `headers` of the time columns say about zone and date order.
    fn note_in(&self, headers: &[String], names: &[String]) -> Result<Note, ContentError> {
        let mut note = Note::default();
        for (header, field) in headers.iter().zip(names) {
            // With `--map`, the user has taken charge of the column, so its note is ignored.
            let is_mapped = self.map.iter().any(|mapping| mapping.field == *field);
            if is_mapped || !TIME_FIELDS.contains(&field.as_str()) {
                continue;
            }
            note = note.and(Heading::of(header).note).ok_or_else(|| {
                let problem = format!(
                    "the zone in the header {header:?} is unclear; write it like (Europe/Berlin), \
                     or give the zone and map the column"
                );
                ContentError::needs_option(problem, "map", format!("{field}={header:?}"))
            })?;
        }
        Ok(note)
    }

    /// Fails if there were rows and none of them was a header.
    pub fn finish(&self) -> Result<()> {
        if self.header.is_some() {
            return Ok(());
        }
        let Some(widest) = self
            .above
            .iter()
            .max_by_key(|row| row.matches(", ").count())
        else {
            return Ok(());
        };
        let advice = "name them body and scheduled_at, or map each of the two to its column";
        let problem = format!(
            "no row is a header with a column for the text and one for the time; {advice}. The widest row is: {widest}"
        );
        Err(ContentError::needs_option(hide_urls(&problem), "map", "body=HEADER").into())
    }
}

impl Header {
    fn is_repeated_in(&self, cells: &[Cell]) -> bool {
        self.cells
            .iter()
            .zip(cells)
            .all(|(header, cell)| holds(cell, header))
    }

    fn read(&self, place: Place, cells: Vec<Cell>) -> Row {
        // In a text file, text beyond the last column is the rest of a cell that should have been in quotes.
        let is_text_file = matches!(place, Place::Line(_));
        let mut beyond = cells.iter().skip(self.names.len()).flatten();
        let mut row = if is_text_file && beyond.any(|text| !text.trim().is_empty()) {
            let problem =
                "it has more cells than the header; put a cell that holds the separator in quotes";
            Row::unreadable(ContentError::Format(problem.to_owned()))
        } else {
            Row::default()
        };
        for (name, cell) in self.names.iter().zip(cells) {
            row.set(
                name,
                cell.map(|text| unguard(&text).trim().replace("\r\n", "\n")),
            );
        }
        if let Some(zone) = &self.note.zone {
            row.fill("timezone", zone);
        }
        row.date_order = self.note.order;
        row
    }
}

/// Whether `cell` is `text`, apart from the space around it.
fn holds(cell: &Cell, text: &str) -> bool {
    cell.as_ref().is_ok_and(|own| own.trim() == text)
}

/// Whether a spreadsheet could take `text` for a formula.
fn could_run(text: &str) -> bool {
    text.trim_start_matches('\'')
        .trim_start()
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['\t', '\r'])
}

/// `text` as a cell that no spreadsheet runs as a formula.
pub fn escape_formula(text: &str) -> String {
    if could_run(text) {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}

fn unguard(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| could_run(rest))
        .unwrap_or(text)
}
