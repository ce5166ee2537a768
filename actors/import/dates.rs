//! Dates as spreadsheets have them: as counts of days, with a zone in the header, or in an order that only other rows show.

use calamine::{ExcelDateTime, ExcelDateTimeType};

use super::row::Row;
use crate::model::error::{ContentError, Place};
use crate::model::time::when::{self, DateOrder};

/// How many rows may wait for one that shows the order.
const MAX_HELD: usize = 20_000;
const MAX_HELD_BYTES: usize = 128 << 20;
/// The words that people use for a zone in both summer and winter, with the zone that they mean. The zone database lacks
/// these words, or gives them a fixed offset.
const ZONES: [(&str, &str); 5] = [
    ("et est edt eastern", "America/New_York"),
    ("ct cdt central", "America/Chicago"),
    ("mt mdt mountain", "America/Denver"),
    ("pt pst pdt pacific", "America/Los_Angeles"),
    ("cet cest mez mesz", "Europe/Berlin"),
];
/// The counts of days that are taken for dates, which span the years 2009 to 2119.
const PLAUSIBLE_DAYS: std::ops::Range<f64> = 40_000.0..80_000.0;
/// What a header may say about its times that is neither a zone nor a pattern.
const FILLER_WORDS: &str =
    "time local iso format optional required am/pm am pm hour hours clock e.g. eg in uhr";

/// A date cell as text. One with no fraction of a day is midnight only in a column that `has_times`.
pub fn spell(cell: &ExcelDateTime, has_times: bool) -> Option<String> {
    let (year, month, day, hour, minute, second, milli) = cell.to_ymd_hms_milli();
    let date = jiff::civil::Date::new(year.try_into().ok()?, month as i8, day as i8).ok()?;
    let time = jiff::civil::Time::new(
        hour as i8,
        minute as i8,
        second as i8,
        i32::from(milli) * 1_000_000,
    )
    .ok()?;
    // A fraction of a day is seldom exact: 09:00 may be stored a hair before it.
    let time = date.to_datetime(time).round(jiff::Unit::Second).ok()?;
    Some(match cell.as_f64() {
        ..1.0 => time.time().to_string(),
        days if days.fract() == 0.0 && !has_times => time.date().to_string(),
        _ => format!("{} {}", time.date(), time.time()),
    })
}

/// `text`, spelled out if it is a date cell that has lost its format: a count of days, or a fraction of one.
pub fn from_serial(text: String) -> String {
    let Some(days) = serial_days(&text) else {
        return text;
    };
    let cell = ExcelDateTime::new(days, ExcelDateTimeType::DateTime, false);
    spell(&cell, false).unwrap_or(text)
}

fn serial_days(text: &str) -> Option<f64> {
    // The first digit rules out most other text without parsing it.
    if !text.starts_with(['0', '4', '5', '6', '7']) {
        return None;
    }
    let days: f64 = text.replace(',', ".").parse().ok()?;
    // `0.30` is how some write half past midnight.
    let is_time_of_day = days < 1.0 && text.len() != "0.30".len();
    if is_time_of_day || PLAUSIBLE_DAYS.contains(&days) {
        Some(days)
    } else {
        None
    }
}

/// What the note in a header such as `Time (24h, CET)` says.
#[derive(Default)]
pub struct Note {
    pub zone: Option<String>,
    pub order: Option<DateOrder>,
}

impl Note {
    /// Adds what `note` says. Returns `None` if it may name an unknown zone, or names a second one.
    pub fn and(mut self, note: &str) -> Option<Self> {
        let note = note.to_lowercase();
        for word in note.split([' ', ',', ';']).filter(|word| !word.is_empty()) {
            if let Some(zone) = zone_meant_by(word) {
                if self.zone.is_some_and(|earlier| earlier != zone) {
                    return None;
                }
                self.zone = Some(zone);
            } else if let Some(order) = order_of_pattern(word) {
                self.order = Some(order);
            } else if !says_nothing_of_zones(word) {
                return None;
            }
        }
        Some(self)
    }
}

fn zone_meant_by(word: &str) -> Option<String> {
    let usual = ZONES
        .iter()
        .find(|(words, _)| words.split(' ').any(|known| known == word));
    let name = if let Some(hours) = hours_east_of_utc(word) {
        // The `Etc` zones count their hours westwards.
        format!("Etc/GMT{:+}", -i32::from(hours))
    } else if let Some((_, name)) = usual {
        (*name).to_owned()
    } else {
        word.to_owned()
    };
    when::zone(&name).ok()?;
    Some(name)
}

/// Reads `utc+2` or `gmt-05:00`.
fn hours_east_of_utc(word: &str) -> Option<i16> {
    let offset = word.strip_prefix("utc").or(word.strip_prefix("gmt"))?;
    offset.trim_end_matches(":00").parse().ok()
}

/// The order in a pattern such as `dd/mm/yyyy`.
fn order_of_pattern(word: &str) -> Option<DateOrder> {
    match word.as_bytes() {
        [b'd', .., b'y', b'y'] => Some(DateOrder::Dmy),
        [b'm', .., b'y', b'y'] => Some(DateOrder::Mdy),
        _ => None,
    }
}

fn says_nothing_of_zones(word: &str) -> bool {
    let is_offset = word.starts_with(['+', '-']);
    let is_pattern = !is_offset
        && word
            .chars()
            .all(|c| c.is_ascii_digit() || "dmyhs/.:-".contains(c));
    is_pattern || FILLER_WORDS.split(' ').any(|filler| filler == word)
}

/// Holds back rows with a date such as `01/03/2027` until another shows whether the day or the month comes first.
#[derive(Default)]
pub struct DateSorter {
    shown: Option<ShownOrder>,
    /// Some row that could be read either way has been read in the order shown.
    relied_on: bool,
    /// A later row has shown the other order.
    contradicted: bool,
    held: Vec<(Place, Row)>,
    held_bytes: usize,
}

/// The order of the first row whose date can be read in only one.
#[derive(Clone, Copy)]
struct ShownOrder {
    order: DateOrder,
    place: Place,
}

impl DateSorter {
    /// The rows that can be read now, and the order to read them in.
    pub fn take(
        &mut self,
        place: Place,
        mut row: Row,
    ) -> (impl Iterator<Item = (Place, Row)>, Option<DateOrder>) {
        let date = row
            .get("scheduled_at")
            .or(row.get("date"))
            .or(row.get("time"));
        match date.and_then(when::possible_orders) {
            Some(&[order]) => {
                if let Err(problem) = self.learn(order, place) {
                    row = Row::unreadable(ContentError::Format(problem));
                }
            }
            Some([_, _]) if self.shown.is_some() => self.relied_on = true,
            Some([_, _]) if self.held.len() < MAX_HELD && self.held_bytes < MAX_HELD_BYTES => {
                self.held_bytes += row.weight();
                self.held.push((place, row));
                let no_rows = Vec::new().into_iter().chain(None);
                return (no_rows, None);
            }
            _ => {}
        }
        let released = if self.shown.is_some() {
            std::mem::take(&mut self.held)
        } else {
            Vec::new()
        };
        (released.into_iter().chain(Some((place, row))), self.order())
    }

    /// Notes that the row at `place` can only be read in `order`. Fails if other rows were already read the other way.
    fn learn(&mut self, order: DateOrder, place: Place) -> Result<(), String> {
        let Some(first) = self.shown else {
            self.shown = Some(ShownOrder { order, place });
            self.relied_on = !self.held.is_empty();
            return Ok(());
        };
        if order == first.order {
            return Ok(());
        }
        self.contradicted = true;
        if self.relied_on {
            return Err(format!(
                "it and {} have day and month in different orders; write dates like 2027-03-01",
                first.place
            ));
        }
        Ok(())
    }

    fn order(&self) -> Option<DateOrder> {
        if self.contradicted {
            return None;
        }
        Some(self.shown?.order)
    }

    /// The rows that no other has settled.
    pub fn finish(self) -> Vec<(Place, Row)> {
        self.held
    }
}
