//! Dates and times as people spell them out, such as `1.3.2027 9:00` or `Mon, March 1st 2027 at 9am UTC`.

use jiff::civil::{Date, DateTime, Time};

use super::zones::{self, NamedZone};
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
    pub day: Day,
    pub time: Time,
    /// The zone, if the text names its own.
    pub zone: Option<NamedZone>,
}

#[derive(Clone, Copy)]
pub enum Day {
    Date(Date),
    /// `today` is 0 and `tomorrow` is 1.
    FromToday(usize),
    /// The next day on which the time lies ahead.
    Next,
    /// The next such day that is this day of the week, counted from Monday as 0.
    NextWeekday(usize),
    /// The next such day that has this date, in whichever year.
    NextDate {
        month: i16,
        day: i16,
    },
}

impl Day {
    /// The date that it stands for with `time`, when the clock shows `now`.
    pub fn date(self, time: Time, now: DateTime) -> Option<Date> {
        /// The next 29 February can be eight years away.
        const MAX_DAYS_AHEAD: usize = 8 * 366;
        let days = std::iter::successors(Some(now.date()), |date| date.tomorrow().ok());
        let mut ahead = days
            .clone()
            .take(MAX_DAYS_AHEAD)
            .filter(|date| date.to_datetime(time) > now);
        match self {
            Self::Date(date) => Some(date),
            Self::FromToday(count) => days.clone().nth(count),
            Self::Next => ahead.next(),
            Self::NextWeekday(index) => {
                ahead.find(|date| date.weekday().to_monday_zero_offset() as usize == index)
            }
            Self::NextDate { month, day } => {
                ahead.find(|date| i16::from(date.month()) == month && i16::from(date.day()) == day)
            }
        }
    }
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
    let words: Vec<&str> = lower
        .split_whitespace()
        .filter(|word| !["at", "of", "on", "uhr"].contains(word))
        .map(|word| if word == "noon" { "12:00" } else { word })
        .collect();
    let is_half_of_day = |word: &str| matches!(word, "am" | "pm");
    let is_clock = |word: &&str| {
        let has_clock_form = word.contains(':') || word.ends_with("am") || word.ends_with("pm");
        is_half_of_day(word) || (has_clock_form && word.starts_with(|c: char| c.is_ascii_digit()))
    };
    let Some(clock) = words.iter().position(is_clock) else {
        // A fault in the date is reported before the lack of a time.
        return match day(&words, order)? {
            Day::Next => Err(Misread::Unreadable),
            _ => Err(Misread::NoTimeOfDay),
        };
    };
    let start = clock.saturating_sub(usize::from(is_half_of_day(words[clock])));
    let has_half_of_day = words
        .get(clock + 1)
        .is_some_and(|word| is_half_of_day(word));
    let end = clock + 1 + usize::from(has_half_of_day);
    let time = time_of_day(&words[start..end].concat()).ok_or(Misread::Unreadable)?;

    // More of the date may follow the time, as the year does in the output of `date`.
    let mut date_words = words[..start].to_vec();
    let mut zone = None;
    for word in &words[end..] {
        let is_in_date = *word == "today"
            || position_of_name(&MONTHS, word).is_some()
            || position_of_name(&WEEKDAYS, word).is_some();
        match zones::named(word) {
            Some(named) if !is_in_date && zone.is_none() => zone = Some(named),
            _ => date_words.push(word),
        }
    }
    let day = day(&date_words, order)?;
    Ok(SpelledOut { day, time, zone })
}

fn day(words: &[&str], order: Option<DateOrder>) -> Result<Day, Misread> {
    match words {
        [] => return Ok(Day::Next),
        ["today"] => return Ok(Day::FromToday(0)),
        ["tomorrow"] => return Ok(Day::FromToday(1)),
        [word] if let Some(index) = position_of_name(&WEEKDAYS, word) => {
            return Ok(Day::NextWeekday(index));
        }
        _ => {}
    }
    let fields = words
        .iter()
        .flat_map(|word| word.split(['/', '.', '-']))
        .filter(|field| !field.is_empty() && position_of_name(&WEEKDAYS, field).is_none())
        .map(Field::parse)
        .collect::<Result<Vec<_>, _>>()?;
    match fields[..] {
        [first, second, third] => date(first, second, third, order).map(Day::Date),
        [month, day] | [day, month] if month.is_month_name && !day.is_month_name => {
            Ok(Day::NextDate {
                month: month.number,
                day: day.number,
            })
        }
        _ => Err(Misread::Unreadable),
    }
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

fn time_of_day(text: &str) -> Option<Time> {
    let formats = ["%I:%M:%S%p", "%I:%M%p", "%I%p", "%H:%M:%S%.f", "%H:%M"];
    formats
        .into_iter()
        .find_map(|format| Time::strptime(format, text).ok())
}

fn date(
    first: Field,
    second: Field,
    third: Field,
    order: Option<DateOrder>,
) -> Result<Date, Misread> {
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
