//! Dates and times as people spell them out, such as `1.3.2027 9:00` or `Mon, March 1st 2027 at 9am UTC`.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};

use super::{DateOrder, TimeError, quoted};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];
/// The name of a month or a weekday may be cut down to this many letters.
const SHORTEST_NAME: usize = 3;
/// A number from this one up can only be a year.
const FIRST_FULL_YEAR: i16 = 1000;
/// A year with two digits lies in this century.
const CENTURY: i16 = 2000;

pub struct SpelledOut {
    pub time: DateTime,
    /// The zone, if the text names its own.
    pub zone: Option<TimeZone>,
}

/// Why a text could not be read.
pub enum Misread {
    Unreadable,
    NoTimeOfDay,
    NoSuchDay,
    AmbiguousDate,
}

impl Misread {
    pub fn into_error(self, text: &str) -> TimeError {
        let text = quoted(text);
        match self {
            Self::Unreadable => TimeError::Unreadable(text),
            Self::NoTimeOfDay => TimeError::NoTimeOfDay(text),
            Self::NoSuchDay => TimeError::NoSuchDay(text),
            Self::AmbiguousDate => TimeError::AmbiguousDate(text),
        }
    }
}

pub fn parse(text: &str, order: Option<DateOrder>) -> Result<SpelledOut, Misread> {
    let lower = text
        .to_lowercase()
        .replace("a.m.", "am")
        .replace("p.m.", "pm")
        .replace(',', " ");
    let mut words: Vec<&str> = lower
        .split_whitespace()
        .filter(|word| !["at", "of", "uhr"].contains(word))
        .collect();
    let zone = words.last().and_then(|word| fixed_zone(word));
    if zone.is_some() {
        words.pop();
    }
    let is_clock = |word: &&str| word.contains(':') || word.ends_with("am") || word.ends_with("pm");
    let Some(mut start) = words.iter().position(is_clock) else {
        // A fault in the date is reported before the lack of a time.
        date(&words, order)?;
        return Err(Misread::NoTimeOfDay);
    };
    if matches!(words[start], "am" | "pm") {
        start = start.saturating_sub(1);
    }
    let time = time_of_day(&words[start..].concat()).ok_or(Misread::Unreadable)?;
    let date = date(&words[..start], order)?;
    Ok(SpelledOut {
        time: date.to_datetime(time),
        zone,
    })
}

/// The orders in which the date at the start of `text` can be read, if it is three numbers with the year last.
pub fn possible_orders(text: &str) -> Option<&'static [DateOrder]> {
    let word = text
        .split([' ', ','])
        .find(|word| word.starts_with(|c: char| c.is_ascii_digit()))?;
    let mut numbers = word.split(['/', '.', '-']).map(str::parse::<u16>);
    let first = numbers.next()?.ok()?;
    let second = numbers.next()?.ok()?;
    let year = numbers.next()?.ok()?;
    let has_short_year = year < 100;
    match (first, second) {
        // A date such as `27/03/01` could also start with a short year, so it settles nothing.
        (27..=31, 1..=12) if has_short_year => Some(&[DateOrder::Dmy, DateOrder::Mdy]),
        (13..=31, 1..=12) => Some(&[DateOrder::Dmy]),
        (1..=12, 13..=31) => Some(&[DateOrder::Mdy]),
        (1..=12, 1..=12) if first != second || has_short_year => {
            Some(&[DateOrder::Dmy, DateOrder::Mdy])
        }
        _ => None,
    }
}

fn fixed_zone(word: &str) -> Option<TimeZone> {
    if ["utc", "gmt", "z"].contains(&word) {
        return Some(TimeZone::UTC);
    }
    let parse = |format| jiff::fmt::strtime::parse(format, word).ok()?.offset();
    ["%:z", "%z"]
        .into_iter()
        .find_map(parse)
        .map(Offset::to_time_zone)
}

fn time_of_day(text: &str) -> Option<Time> {
    let formats = ["%I:%M:%S%p", "%I:%M%p", "%I%p", "%H:%M:%S%.f", "%H:%M"];
    formats
        .into_iter()
        .find_map(|format| Time::strptime(format, text).ok())
}

fn date(words: &[&str], order: Option<DateOrder>) -> Result<Date, Misread> {
    let fields: Vec<&str> = words
        .iter()
        .flat_map(|word| word.split(['/', '.', '-']))
        .filter(|field| !field.is_empty() && position_of_name(&WEEKDAYS, field).is_none())
        .collect();
    let &[first, second, third] = &fields[..] else {
        return Err(Misread::Unreadable);
    };
    let first = Field::parse(first)?;
    let second = Field::parse(second)?;
    let third = Field::parse(third)?;
    if first.number >= FIRST_FULL_YEAR {
        return calendar_date(first, second, third);
    }
    match day_and_month_order(first, second, third, order)? {
        DateOrder::Dmy => calendar_date(third, second, first),
        DateOrder::Mdy => calendar_date(third, first, second),
    }
}

/// One of the three parts of a date.
#[derive(Clone, Copy)]
struct Field {
    number: i16,
    is_month_name: bool,
}

impl Field {
    fn parse(text: &str) -> Result<Self, Misread> {
        if let Some(index) = position_of_name(&MONTHS, text) {
            return Ok(Self {
                number: index as i16 + 1,
                is_month_name: true,
            });
        }
        let digits = ["st", "nd", "rd", "th"]
            .iter()
            .find_map(|suffix| text.strip_suffix(suffix))
            .unwrap_or(text);
        let number = digits.parse().map_err(|_| Misread::Unreadable)?;
        Ok(Self {
            number,
            is_month_name: false,
        })
    }

    fn is_too_large_for_a_month(self) -> bool {
        self.number > MONTHS.len() as i16
    }
}

fn position_of_name(names: &[&str], field: &str) -> Option<usize> {
    if field.len() < SHORTEST_NAME {
        return None;
    }
    names.iter().position(|name| name.starts_with(field))
}

/// Which of `first` and `second` is the day. A month's name decides, then the user's `chosen` order, then the numbers.
fn day_and_month_order(
    first: Field,
    second: Field,
    year: Field,
    chosen: Option<DateOrder>,
) -> Result<DateOrder, Misread> {
    if first.is_month_name {
        return Ok(DateOrder::Mdy);
    }
    if second.is_month_name {
        return Ok(DateOrder::Dmy);
    }
    if let Some(order) = chosen {
        return Ok(order);
    }
    // With a short year, the first number could be the year too.
    let has_full_year = year.number >= FIRST_FULL_YEAR;
    if has_full_year && (first.is_too_large_for_a_month() || first.number == second.number) {
        Ok(DateOrder::Dmy)
    } else if second.is_too_large_for_a_month() {
        Ok(DateOrder::Mdy)
    } else {
        Err(Misread::AmbiguousDate)
    }
}

fn calendar_date(year: Field, month: Field, day: Field) -> Result<Date, Misread> {
    let year = if year.number < 100 {
        CENTURY + year.number
    } else {
        year.number
    };
    let month = i8::try_from(month.number).map_err(|_| Misread::NoSuchDay)?;
    let day = i8::try_from(day.number).map_err(|_| Misread::NoSuchDay)?;
    Date::new(year, month, day).map_err(|_| Misread::NoSuchDay)
}
