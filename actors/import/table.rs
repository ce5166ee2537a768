//! Rows from a grid of cells: skipping to its header, and reading the rows below it.

use super::dates::Note;
use super::header::{Columns, Heading, columns};
use super::headerless;
use super::input::{Layout, RowSink};
use super::row::{FIELDS, Row, TIME_FIELDS};
use crate::model::error::{ContentError, Place, Result};
use crate::model::secret::hide_urls;
use crate::model::text::excerpt;

/// How far down a header may stand, below titles and notes.
pub const MAX_ROWS_ABOVE_HEADER: usize = 50;
/// A row that is kept while the header is looked for has at most this much text.
const MAX_KEPT_ROW_BYTES: usize = 256 << 10;

/// A cell's text, or what stands there in its place.
pub type Cell = Result<String, String>;

/// A row of the grid.
pub struct GridRow {
    pub place: Place,
    pub cells: Vec<Cell>,
    pub is_hidden: bool,
}

pub struct Table<'a> {
    layout: &'a Layout,
    header: Option<Header>,
    /// The rows so far, for as long as there is no header and each of them could belong to a file that has none.
    headerless_rows: Option<Vec<GridRow>>,
    rows_above: usize,
    /// The first of the widest rows above the header, to quote if no header is found.
    widest_above: Option<Quote>,
}

struct Quote {
    width: usize,
    text: String,
}

struct Header {
    /// The header's cells as they are written.
    cells: Vec<String>,
    /// The name under which each column is read. It is `None` for a column that the user wants ignored.
    names: Vec<Option<String>>,
    note: Note,
}

impl<'a> Table<'a> {
    pub fn new(layout: &'a Layout) -> Result<Self> {
        let mut table = Self {
            layout,
            header: None,
            headerless_rows: Some(Vec::new()),
            rows_above: 0,
            widest_above: None,
        };
        if !layout.columns.is_empty() {
            table.header = table.header_in(layout.columns.clone())?;
            if table.header.is_none() {
                let problem = "the columns that were given must include the text and the time";
                return Err(
                    ContentError::needs_option(problem, "columns", "scheduled_at,body").into(),
                );
            }
        }
        Ok(table)
    }

    /// The field that `column` holds, once the header has been found.
    pub fn field(&self, column: usize) -> Option<&str> {
        let name = self.header.as_ref()?.names.get(column)?.as_deref()?;
        FIELDS.into_iter().find(|field| *field == name)
    }

    /// Takes the next row of the grid, and hands it to `each` if it lies below the header.
    pub fn row(&mut self, row: GridRow, each: &mut RowSink<'_>) -> Result<()> {
        if row.cells.iter().all(|cell| holds(cell, "")) {
            return Ok(());
        }
        match &self.header {
            None => self.look_for_header(row, each),
            Some(header) if header.is_repeated_in(&row.cells) => Ok(()),
            Some(header) => each(row.place, header.read(row)),
        }
    }

    fn look_for_header(&mut self, row: GridRow, each: &mut RowSink<'_>) -> Result<()> {
        let cells: Vec<String> = row
            .cells
            .iter()
            .map(|cell| cell.as_deref().unwrap_or_default().trim().to_owned())
            .collect();
        let width = cells.iter().filter(|cell| !cell.is_empty()).count();
        if self
            .widest_above
            .as_ref()
            .is_none_or(|widest| width > widest.width)
        {
            let text = excerpt(&cells.join(", "), 200);
            self.widest_above = Some(Quote { width, text });
        }
        let bytes: usize = cells.iter().map(String::len).sum();
        match &mut self.headerless_rows {
            Some(rows) if bytes <= MAX_KEPT_ROW_BYTES && headerless::fits(&cells) => rows.push(row),
            _ => self.headerless_rows = None,
        }

        self.header = self.header_in(cells)?;
        self.rows_above += 1;
        if self.rows_above > MAX_ROWS_ABOVE_HEADER {
            return self.finish(each);
        }
        Ok(())
    }

    /// The header that these `cells` are, if they are one.
    fn header_in(&self, cells: Vec<String>) -> Result<Option<Header>> {
        let names = match columns(&self.layout.without_ignored(&cells), &self.layout.map) {
            Columns::Named(names) => names,
            Columns::Ambiguous(problem) => return Err(problem.into()),
            Columns::NotAHeader => return Ok(None),
        };
        let note = self.note_in(&cells, &names)?;
        let names = names
            .into_iter()
            .zip(&cells)
            .map(|(name, header)| (!self.layout.ignores(header)).then_some(name))
            .collect();
        Ok(Some(Header { cells, names, note }))
    }

    /// What the `headers` of the time columns say about zone and date order.
    fn note_in(&self, headers: &[String], names: &[String]) -> Result<Note, ContentError> {
        let mut note = Note::default();
        for (header, field) in headers.iter().zip(names) {
            // With `--map`, the user has taken charge of the column, so its note is ignored.
            let is_mapped = self
                .layout
                .map
                .iter()
                .any(|mapping| mapping.field == *field);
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

    /// Ends the search for a header. It fails if there were rows, none of them was a header, and they need one.
    pub fn finish(&mut self, each: &mut RowSink<'_>) -> Result<()> {
        if self.header.is_some() {
            return Ok(());
        }
        let Some(widest) = self.widest_above.take() else {
            return Ok(());
        };
        if let Some(rows) = self.headerless_rows.take()
            && let Some(header) = self.header_in(headerless::COLUMNS.map(String::from).to_vec())?
        {
            self.header = Some(header);
            for row in rows {
                self.row(row, each)?;
            }
            return Ok(());
        }
        let problem = format!(
            "no row is a header with a column for the text and one for the time; name them body and scheduled_at, \
             map each of the two to its column, or list the columns of a file that has no header. \
             The widest row is: {}",
            widest.text
        );
        Err(ContentError::NoHeader(hide_urls(&problem)).into())
    }
}

impl Header {
    fn is_repeated_in(&self, cells: &[Cell]) -> bool {
        self.cells
            .iter()
            .zip(cells)
            .all(|(header, cell)| holds(cell, header))
    }

    fn read(
        &self,
        GridRow {
            place,
            cells,
            is_hidden,
        }: GridRow,
    ) -> Row {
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
        // A row may end before its last columns, which are then empty.
        let mut cells = cells.into_iter();
        for (name, header) in self.names.iter().zip(&self.cells) {
            let cell = cells.next().unwrap_or(Ok(String::new()));
            if let Some(name) = name {
                let text = cell.map(|text| unguard(&text).trim().replace("\r\n", "\n"));
                row.set(name, header, text);
            }
        }
        for (cell, column) in cells.zip(self.names.len() + 1..) {
            if !holds(&cell, "") {
                row.passed_over.push(format!("column {column}"));
            }
        }
        if let Some(zone) = &self.note.zone {
            row.fill("timezone", zone);
        }
        row.date_order = self.note.order;
        row.is_hidden = is_hidden;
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
