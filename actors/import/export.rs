//! Posts as CSV, which a spreadsheet opens and an import reads again.

use serde_json::{Value, json};

use super::table::escape_formula;
use crate::model::post::Post;
use crate::model::post::entry::{Entry, Secrets};
use crate::model::text::value_as_text;

/// Without it, Excel reads UTF-8 as the local code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const CSV_COLUMNS: [&str; 17] = [
    "id",
    "channel",
    "scheduled_at",
    "title",
    "body",
    "status",
    "attempts",
    "last_error",
    "key",
    "timezone",
    "expires_at",
    "mentions",
    "overflow",
    "format",
    "attachments",
    "extras",
    "webhook_url",
];

/// The start of the file.
pub fn csv_header() -> Vec<u8> {
    let mut start = Vec::from(BYTE_ORDER_MARK);
    start.extend(lines([CSV_COLUMNS.map(String::from)]));
    start
}

/// One line for each of `posts`.
pub fn csv_rows(posts: Vec<Post>, secrets: Secrets) -> Vec<u8> {
    lines(posts.into_iter().map(|post| {
        let entry = json!(Entry::new(post, secrets));
        CSV_COLUMNS.map(|column| escape_formula(&text(&entry, column)))
    }))
}

/// What an export has in `column` for `entry`, before it is made safe for a spreadsheet.
pub(super) fn text(entry: &Value, column: &str) -> String {
    let value = entry.get(column).unwrap_or(&entry["metadata"][column]);
    value_as_text(value).into_owned()
}

fn lines(rows: impl IntoIterator<Item = [String; CSV_COLUMNS.len()]>) -> Vec<u8> {
    const CANNOT_FAIL: &str = "rows of one length can always be written to memory";
    // Every cell is quoted, so that a spreadsheet that splits on semicolons finds no formula in it.
    let mut csv = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(Vec::new());
    for row in rows {
        csv.write_record(row).expect(CANNOT_FAIL);
    }
    csv.into_inner().expect(CANNOT_FAIL)
}
