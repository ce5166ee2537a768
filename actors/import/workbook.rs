//! Rows from an xlsx workbook, read cell by cell.

use std::collections::{HashMap, HashSet};
use std::io::Cursor;
use std::ops::ControlFlow;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::input::{Layout, MAX_ROW_BYTES, RowSink};
use super::links::{is_url, with_link};
use super::table::{Cell, GridRow, MAX_ROWS_ABOVE_HEADER, Table};
use super::unpacking::{self, Findings, MAX_UNPACKED_BYTES, Refusal};
use super::{dates, hidden_rows};
use crate::model::error::{ContentError, Error, Place, Result};
use crate::model::panics;
use crate::model::text::{excerpt, suggest};

pub const MAX_FILE_BYTES: usize = 256 << 20;
const MAX_COLUMNS: usize = 1000;
/// How many rows are looked at to learn whether a column of dates has times of day.
const SAMPLED_ROWS: usize = 2000;

type Book<'a> = Xlsx<Cursor<&'a [u8]>>;

fn unreadable(error: impl std::fmt::Display) -> Error {
    let error = excerpt(&error.to_string(), 200);
    ContentError::Format(format!(
        "the file is not a readable xlsx workbook ({error}); save it as xlsx or CSV"
    ))
    .into()
}

pub fn read(bytes: &[u8], layout: &Layout, each: &mut RowSink<'_>) -> Result<()> {
    let findings = match unpacking::check(bytes) {
        Ok(findings) => findings,
        Err(Refusal::OverLimit(error)) => return Err(error.into()),
        Err(Refusal::Unreadable(error)) => return Err(unreadable(error)),
    };
    panics::catch(|| read_checked(bytes, &findings, layout, each))
        .unwrap_or_else(|panic| Err(unreadable(panic)))
}

fn read_checked(
    bytes: &[u8],
    findings: &Findings,
    layout: &Layout,
    each: &mut RowSink<'_>,
) -> Result<()> {
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?;
    let sheet = choose(&mut book, layout)?;
    let hidden = if findings.may_hide_rows {
        hidden_rows::find(bytes, &sheet).map_err(unreadable)?
    } else {
        HashSet::new()
    };

    let timed = columns_with_times(&mut book, &sheet)?;
    let mut table = Table::new(layout)?;
    let mut overlay = Overlay::of(&mut book, &sheet)?;
    // Many cells can name one shared text, so the rows may hold far more than the file.
    let mut text_bytes = 0;
    rows(&mut book, &sheet, usize::MAX, &mut |row| {
        let number = row.number;
        let mut cells: Vec<Cell> = row
            .cells
            .iter()
            .enumerate()
            .map(|(column, cell)| text(cell, timed.contains(&column)))
            .collect();
        overlay.apply(row, &mut cells, &table);
        text_bytes += cells.iter().flatten().map(String::len).sum::<usize>();
        if text_bytes > MAX_UNPACKED_BYTES {
            return Err(ContentError::OverLimit {
                what: "text of the sheet",
                limit: MAX_UNPACKED_BYTES >> 20,
                unit: "MiB",
            }
            .into());
        }
        let row = GridRow {
            place: Place::Row(number),
            cells,
            is_hidden: hidden.contains(&number),
        };
        table.row(row, each)?;
        Ok(ControlFlow::Continue(()))
    })?;
    table.finish(each)
}

/// The columns that hold a date with a time of day. Only in those does a date without one mean midnight.
fn columns_with_times(book: &mut Book<'_>, sheet: &str) -> Result<HashSet<usize>> {
    let mut columns = HashSet::new();
    rows(book, sheet, SAMPLED_ROWS, &mut |row| {
        for (column, cell) in row.cells.iter().enumerate() {
            if let DataRef::DateTime(time) = cell
                && time.as_f64().fract() != 0.0
            {
                columns.insert(column);
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(columns)
}

/// A cell's row and column, from 0, as the parser gives them.
type Position = (u32, u32);

/// What a sheet says about its cells beside their values.
struct Overlay {
    /// The last row of each merged cell, by where it starts.
    merged: HashMap<Position, u32>,
    links: HashMap<Position, String>,
    /// The latest merged cell of each column.
    reaching_down: HashMap<usize, MergedCell>,
}

struct MergedCell {
    last_row: u32,
    value: Cell,
}

impl Overlay {
    fn of(book: &mut Book<'_>, sheet: &str) -> Result<Self> {
        let mut merged = HashMap::new();
        for area in book.merge_cells_by_sheet_name(sheet).map_err(unreadable)? {
            let (last_row, _) = area.end;
            merged.insert(area.start, last_row);
        }
        let mut links = HashMap::new();
        for link in book.hyperlinks_by_sheet_name(sheet).map_err(unreadable)? {
            let Some(url) = link.target.filter(|url| url.starts_with("http")) else {
                continue;
            };
            let url = match link.location {
                Some(fragment) => format!("{url}#{fragment}"),
                None => url,
            };
            links.insert(link.range.start, url);
        }
        Ok(Self {
            merged,
            links,
            reaching_down: HashMap::new(),
        })
    }

    /// Adds a linked body's URL to its text, and gives a row the merged cells that reach into it.
    fn apply(&mut self, read: &SheetRow<'_>, cells: &mut Vec<Cell>, table: &Table<'_>) {
        let row = (read.number - 1) as u32;
        let mut has_a_field = false;
        for (column, cell) in cells.iter_mut().enumerate() {
            if cell.as_deref() == Ok("") {
                continue;
            }
            let Some(field) = table.field(column) else {
                continue;
            };
            has_a_field = true;
            let position = (row, column as u32);
            if let Ok(text) = cell
                && let Some(url) = read.links.get(&column).or(self.links.get(&position))
            {
                match field {
                    "body" => *text = with_link(text, url),
                    "webhook_url" | "link" | "picture" if !is_url(text) => text.clone_from(url),
                    _ => {}
                }
            }
            if let Some(&last_row) = self.merged.get(&position) {
                let value = cell.clone();
                self.reaching_down
                    .insert(column, MergedCell { last_row, value });
            }
        }
        // A row that adds only a note is part of the post above it, and must not become a copy of that post.
        if has_a_field {
            self.fill_from_merged_cells(row, cells);
        }
    }

    fn fill_from_merged_cells(&self, row: u32, cells: &mut Vec<Cell>) {
        for (&column, merged) in &self.reaching_down {
            if merged.last_row >= row {
                cells.resize(cells.len().max(column + 1), Ok(String::new()));
                cells[column] = merged.value.clone();
            }
        }
    }
}

/// The sheet that was asked for, or else the only visible one that has a header.
fn choose(book: &mut Book<'_>, layout: &Layout) -> Result<String> {
    let sheets = book.sheets_metadata().to_vec();
    let names: Vec<&str> = sheets.iter().map(|sheet| sheet.name.as_str()).collect();
    if let Some(wanted) = &layout.sheet {
        let Some(name) = find_sheet(&names, wanted) else {
            let problem = format!("no sheet is called {wanted:?}; {}", suggest(wanted, &names));
            return Err(ContentError::Format(problem).into());
        };
        return Ok(name.to_owned());
    }
    let mut fitting = Vec::new();
    for sheet in &sheets {
        let is_shown = sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet;
        if is_shown && has_header(book, &sheet.name, layout)? {
            fitting.push(sheet.name.as_str());
        }
    }
    match fitting[..] {
        // The first sheet is read all the same, so that the error says what it lacks.
        [] => Ok(names.first().copied().unwrap_or_default().to_owned()),
        [only] => Ok(only.to_owned()),
        _ => {
            let problem = format!(
                "several sheets hold posts: {}; choose one",
                fitting.join(", ")
            );
            Err(ContentError::needs_option(problem, "sheet", "NAME").into())
        }
    }
}

/// The sheet that has `wanted` as its name in any letter case, or else as its number.
fn find_sheet<'a>(names: &[&'a str], wanted: &str) -> Option<&'a str> {
    if let Some(name) = names
        .iter()
        .find(|name| name.to_lowercase() == wanted.to_lowercase())
    {
        return Some(name);
    }
    let number: usize = wanted.parse().ok()?;
    names.get(number.checked_sub(1)?).copied()
}

fn has_header(book: &mut Book<'_>, sheet: &str, layout: &Layout) -> Result<bool> {
    let mut found = false;
    rows(book, sheet, MAX_ROWS_ABOVE_HEADER, &mut |row| {
        let texts: Vec<String> = row
            .cells
            .iter()
            .map(|cell| text(cell, false).unwrap_or_default())
            .collect();
        found = layout.starts_table(&texts);
        if found {
            Ok(ControlFlow::Break(()))
        } else {
            Ok(ControlFlow::Continue(()))
        }
    })?;
    Ok(found)
}

type EachRow<'a> = dyn FnMut(&SheetRow<'_>) -> Result<ControlFlow<()>> + 'a;

/// Hands `each` at most `limit` rows that have a value.
fn rows(book: &mut Book<'_>, sheet: &str, limit: usize, each: &mut EachRow<'_>) -> Result<()> {
    let mut reader = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
    let mut row = SheetRow::default();
    let mut count = 0;
    while let Some(cell) = reader.next_cell_with_formula().map_err(unreadable)? {
        let (row_index, column) = cell.pos;
        let number = row_index as usize + 1;
        if number != row.number && !row.cells.is_empty() {
            let whole = std::mem::take(&mut row);
            let flow = each(&whole)?;
            count += 1;
            if flow.is_break() || count == limit {
                return Ok(());
            }
        }
        row.number = number;
        row.set(column as usize, cell.value, cell.formula.as_deref())?;
    }
    if !row.cells.is_empty() {
        // No row follows, so it does not matter whether `each` wants more.
        let _ = each(&row)?;
    }
    Ok(())
}

/// The cells of a row that have been read so far.
#[derive(Default)]
struct SheetRow<'a> {
    number: usize,
    cells: Vec<DataRef<'a>>,
    /// The URLs in its `HYPERLINK` formulas, by column.
    links: HashMap<usize, String>,
    bytes: usize,
}

impl<'a> SheetRow<'a> {
    fn set(&mut self, column: usize, value: DataRef<'a>, formula: Option<&str>) -> Result<()> {
        if column >= MAX_COLUMNS || value == DataRef::Empty {
            return Ok(());
        }
        let link = formula.and_then(link_in_formula);
        let label = text(&value, false);
        self.bytes += label.as_ref().map_or(0, String::len) + link.map_or(0, str::len);
        if self.bytes > MAX_ROW_BYTES {
            let place = Place::Row(self.number);
            let problem = format!("{place}: it is over the limit of {MAX_ROW_BYTES} bytes");
            return Err(ContentError::Format(problem).into());
        }
        self.cells
            .resize(self.cells.len().max(column + 1), DataRef::Empty);
        self.cells[column] = value;
        if let Some(url) = link {
            if label.as_deref() == Ok("") {
                self.cells[column] = DataRef::String(url.to_owned());
            }
            self.links.insert(column, url.to_owned());
        }
        Ok(())
    }
}

/// The first argument of `HYPERLINK("…", …)`.
fn link_in_formula(formula: &str) -> Option<&str> {
    let (url, _) = formula.strip_prefix("HYPERLINK(\"")?.split_once("\",")?;
    // With a quote in it, the link is an expression and not a URL.
    (!url.contains('"')).then_some(url)
}

fn text(cell: &DataRef<'_>, has_times: bool) -> Cell {
    Ok(match cell {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::DateTime(time) => dates::spell(time, has_times).ok_or("a date out of range")?,
        DataRef::Error(error) => return Err(format!("the error {error}")),
    })
}
