//! Recognising Hootsuite's layout, which has no header: the time, the text, and perhaps a link.

use jiff::tz::TimeZone;

use super::links::is_url;
use crate::model::time::when::{self, DateOrder};

pub const COLUMNS: [&str; 3] = ["scheduled_at", "body", "link"];

/// Whether a row with these `cells` could be one of that layout.
pub fn fits(cells: &[String]) -> bool {
    let [time, text, rest @ ..] = cells else {
        return false;
    };
    let is_time = [DateOrder::Dmy, DateOrder::Mdy]
        .into_iter()
        .any(|order| when::parse_fixed(time, &TimeZone::UTC, Some(order)).is_ok());
    let (link, beyond) = rest.split_at(rest.len().min(1));
    is_time
        && !text.is_empty()
        && link.iter().all(|cell| cell.is_empty() || is_url(cell))
        && beyond.iter().all(String::is_empty)
}
