//! Importing a file of posts: reading its rows, and working out what they change.

mod admit;
mod dates;
mod delimited;
pub mod export;
mod header;
mod json;
mod options;
mod plan;
mod row;
mod table;
mod unpacking;
mod workbook;

use std::cell::Cell;
use std::io::{self, Read};

pub use dates::DateSorter;
use encoding_rs::Encoding;
pub use header::{Mapping, mapping};
pub use options::Options;
pub use plan::{BodySummary, Change, Known, Plan, Summary};
pub use row::Row;
pub use table::escape_formula;

use crate::model::draft::MAX_BODY_BYTES;
use crate::model::error::{BadRows, ContentError, Place, Result};

/// Room for the longest body with every character escaped.
const MAX_ROW_BYTES: usize = 8 * MAX_BODY_BYTES;
/// How much of a file is looked at to tell its format.
const START_BYTES: u64 = 64 << 10;
/// The first bytes of an xlsx file, which is a zip file.
const ZIP_MAGIC: [u8; 4] = *b"PK\x03\x04";
/// The first bytes of an xls file, and of an xlsx file that has a password.
const OLE_MAGIC: [u8; 4] = [0xd0, 0xcf, 0x11, 0xe0];

/// Receives the rows of a file.
pub type RowSink<'a> = dyn FnMut(Place, Row) -> Result<()> + 'a;

/// What a file cannot say about itself.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub sheet: Option<String>,
    pub map: Vec<Mapping>,
    /// The encoding of a text file that has no byte-order mark. Default: UTF-8.
    pub encoding: Option<&'static Encoding>,
}

/// The encoding that goes by `name`.
pub fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("use a name like windows-1252, windows-1251 or shift_jis")
}

/// The first bytes of `input`.
fn start_of(input: impl Read, limit: u64) -> Result<Vec<u8>, ContentError> {
    let mut start = Vec::new();
    input
        .take(limit)
        .read_to_end(&mut start)
        .map_err(|error| ContentError::Format(format!("the file cannot be read: {error}")))?;
    Ok(start)
}

/// Hands `each` the rows of `input`, which its content shows to be xlsx, JSON, or text with separators.
pub fn read(mut input: impl Read, layout: &Layout, each: &mut RowSink<'_>) -> Result<()> {
    let magic = start_of(&mut input, ZIP_MAGIC.len() as u64)?;
    let whole = magic.as_slice().chain(input);
    if magic == ZIP_MAGIC {
        return read_workbook(whole, layout, each);
    }
    if magic == OLE_MAGIC {
        let problem = "the workbook is xls or has a password; save it as plain xlsx or CSV";
        return Err(ContentError::Format(problem.into()).into());
    }
    // UTF-8 is passed through unchecked, so that bad bytes are reported with their row instead of being replaced.
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(
            layout
                .encoding
                .filter(|encoding| *encoding != encoding_rs::UTF_8),
        )
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(whole);
    read_text(text, &layout.map, each)
}

fn read_workbook(input: impl Read, layout: &Layout, each: &mut RowSink<'_>) -> Result<()> {
    let limit = workbook::MAX_FILE_BYTES;
    let bytes = start_of(input, limit as u64 + 1)?;
    if bytes.len() > limit {
        return Err(ContentError::OverLimit {
            what: "workbook",
            limit,
            unit: "bytes",
        }
        .into());
    }
    workbook::read(&bytes, layout.sheet.as_deref(), &layout.map, each)
}

fn read_text(mut text: impl Read, map: &[Mapping], each: &mut RowSink<'_>) -> Result<()> {
    let start = start_of(&mut text, START_BYTES)?;
    let whole = start.as_slice().chain(text);
    if looks_like_json(&start) {
        json::read(whole, map, each)
    } else {
        delimited::read(&start, whole, map, each)
    }
}

fn looks_like_json(start: &[u8]) -> bool {
    match start.trim_ascii_start() {
        [b'{', ..] => true,
        // A title such as "[Draft] March" is not JSON.
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'{' | b'[' | b']', ..]),
        _ => false,
    }
}

/// Fails a read once a single row is over [`MAX_ROW_BYTES`]. Whoever parses the rows resets `row_bytes` after each.
struct Metered<'a, R> {
    input: R,
    row_bytes: &'a Cell<usize>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes.get() > MAX_ROW_BYTES {
            return Err(io::Error::other(format!(
                "it is over the limit of {MAX_ROW_BYTES} bytes"
            )));
        }
        let count = self.input.read(buffer)?;
        self.row_bytes.set(self.row_bytes.get() + count);
        Ok(count)
    }
}
