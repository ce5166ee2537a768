//! Rows from CSV and TSV, whatever their separator, read as a stream.

use std::cell::Cell;
use std::io::Read;

use super::table::{MAX_ROWS_ABOVE_HEADER, Mapping, Table, columns};
use super::{Metered, Place, RowSink};
use crate::model::error::{ContentError, Result};

/// Put after the last line. If it does not come out as a row of its own, a quote was left open.
const END: &str = "\u{1}end";

fn reader<R: Read>(input: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(input)
}

/// The separator that shows a header in `start`, or failing that the commonest.
fn separator(start: &[u8], map: &[Mapping]) -> u8 {
    let shows_header = |separator: u8| {
        let mut rows = reader(start, separator).into_byte_records().flatten().take(4 * MAX_ROWS_ABOVE_HEADER);
        rows.any(|row| {
            columns(&row.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect::<Vec<_>>(), map)
                .is_some()
        })
    };
    let score = |separator: &u8| (shows_header(*separator), start.iter().filter(|byte| *byte == separator).count());
    b"|\t;,".iter().copied().max_by_key(score).unwrap_or(b',')
}

/// `start` is the first part of `text`, which is UTF-8.
pub fn read(start: &[u8], text: impl Read, map: &[Mapping], each: &mut RowSink<'_>) -> Result<()> {
    let (row_bytes, end) = (Cell::new(0), format!("\n{END}"));
    let mut reader =
        reader(Metered { input: text.chain(end.as_bytes()), row_bytes: &row_bytes }, separator(start, map));
    let (mut table, mut record) = (Table::new(map), csv::StringRecord::new());
    loop {
        let read = reader.read_record(&mut record);
        // The reader's own line is behind after a CRLF or an empty line, so it is counted back from the row's end.
        let breaks = record.as_slice().matches('\n').count();
        let place = Place::Line(
            (reader.position().line() as usize).saturating_sub(breaks + usize::from(!start.contains(&b'\r'))).max(1),
        );
        let wrong = |problem: String| Err(ContentError::Format(format!("{place}: {problem}")).into());
        match read {
            Err(error) if matches!(error.kind(), csv::ErrorKind::Utf8 { .. }) => {
                return wrong("it is not UTF-8; save the file as \"CSV UTF-8\"".into());
            }
            Err(error) => return wrong(error.to_string()),
            Ok(_) if record.as_slice() == END => return table.finish(),
            Ok(more) if !more || record.as_slice().ends_with(END) => {
                return wrong("a quote is opened and never closed".into());
            }
            Ok(_) => table.row(place, record.iter().map(|cell| Ok(cell.to_owned())).collect(), each)?,
        }
        row_bytes.set(0);
    }
}
