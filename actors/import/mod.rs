//! Importing a file of posts: reading its rows, and working out what they change.

mod admit;
mod dates;
mod delimited;
pub mod export;
mod header;
mod headerless;
mod hidden_rows;
mod input;
mod json;
mod links;
mod options;
mod plan;
mod row;
mod stored_row;
mod table;
mod unpacking;
mod workbook;

use std::io::Read;

#[doc(hidden)]
pub use dates::DateSorter;
use encoding_rs::Encoding;
pub use header::{Mapping, mapping};
pub use input::{Layout, RowSink};
pub use options::Options;
pub use plan::Summary;
#[doc(hidden)]
pub use plan::{Answers, BodySummary, Change, Known, Plan, Questions, RowPost, Stands};
#[doc(hidden)]
pub use row::{MAX_PASSED_OVER, Row};
#[doc(hidden)]
pub use stored_row::RowContext;
#[doc(hidden)]
pub use table::escape_formula;

use crate::model::error::{ContentError, Result};

/// How much of a file is looked at to tell its format.
const START_BYTES: u64 = 64 << 10;
/// The first bytes of an xlsx file, which is a zip file.
const ZIP_MAGIC: [u8; 4] = *b"PK\x03\x04";
/// The first bytes of an xls file, and of an xlsx file that has a password.
const OLE_MAGIC: [u8; 4] = [0xd0, 0xcf, 0x11, 0xe0];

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
    read_text(text, layout, each)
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
    workbook::read(&bytes, layout, each)
}

fn read_text(mut text: impl Read, layout: &Layout, each: &mut RowSink<'_>) -> Result<()> {
    let start = start_of(&mut text, START_BYTES)?;
    let whole = start.as_slice().chain(text);
    if looks_like_json(&start) {
        json::read(whole, layout, each)
    } else {
        delimited::read(&start, whole, layout, each)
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
