//! What the readers of all formats share: their options, their limit on a row, and where their rows go.

use std::cell::Cell;
use std::io::{self, Read};

use encoding_rs::Encoding;

use super::header::{Mapping, is_header};
use super::headerless;
use super::row::{Row, normalise};
use crate::model::error::{Place, Result};
use crate::model::post::limits::MAX_BODY_BYTES;

/// Room for the longest body with every character escaped.
pub const MAX_ROW_BYTES: usize = 8 * MAX_BODY_BYTES;

/// Receives the rows of a file.
pub type RowSink<'a> = dyn FnMut(Place, Row) -> Result<()> + 'a;

/// What a file cannot say about itself.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub sheet: Option<String>,
    pub map: Vec<Mapping>,
    /// The headers of a file that has none. An empty one leaves its column out.
    pub columns: Vec<String>,
    /// The headers of columns that are not to be read, whatever they look like.
    pub ignore: Vec<String>,
    /// The encoding of a text file that has no byte-order mark. Default: UTF-8.
    pub encoding: Option<&'static Encoding>,
}

impl Layout {
    pub(super) fn ignores(&self, header: &str) -> bool {
        self.ignore
            .iter()
            .any(|ignored| normalise(ignored) == normalise(header))
    }

    /// `headers`, with those that are ignored left blank.
    pub(super) fn without_ignored(&self, headers: &[String]) -> Vec<String> {
        let kept = |header: &String| {
            if self.ignores(header) {
                String::new()
            } else {
                header.clone()
            }
        };
        headers.iter().map(kept).collect()
    }

    /// Whether these `cells` are the file's header, or the first row of a file whose columns were given.
    pub(super) fn starts_table(&self, cells: &[String]) -> bool {
        if !self.columns.is_empty() {
            return cells.len() >= self.columns.len();
        }
        is_header(&self.without_ignored(cells), &self.map) || headerless::fits(cells)
    }
}

/// Fails a read once a single row is over [`MAX_ROW_BYTES`]. Whoever parses the rows resets `row_bytes` after each.
pub struct Metered<'a, R> {
    pub input: R,
    pub row_bytes: &'a Cell<usize>,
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
