//! A zone that is named after a time, such as `Europe/Berlin`, `+02:00` or `CET`.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

/// Abbreviations that mean one thing to most people, each with a zone that uses it. `CST` and `IST` do not.
const ABBREVIATIONS: [(&str, &str); 11] = [
    ("wet west", "Europe/Lisbon"),
    ("bst", "Europe/London"),
    ("cet cest", "Europe/Berlin"),
    ("eet eest", "Europe/Athens"),
    ("est edt", "America/New_York"),
    ("cdt", "America/Chicago"),
    ("mst mdt", "America/Denver"),
    ("pst pdt", "America/Los_Angeles"),
    ("jst", "Asia/Tokyo"),
    ("aest aedt", "Australia/Sydney"),
    ("nzst nzdt", "Pacific/Auckland"),
];
const ABBREVIATION_LETTERS: std::ops::RangeInclusive<usize> = 3..=5;

pub enum NamedZone {
    Zone(TimeZone),
    /// In lower case. What it stands for depends on the date.
    Abbreviation(String),
}

/// The zone that `word`, which is in lower case, names.
pub fn named(word: &str) -> Option<NamedZone> {
    if ["utc", "gmt", "z"].contains(&word) {
        return Some(NamedZone::Zone(TimeZone::UTC));
    }
    if word.starts_with(char::is_alphabetic) && word.contains('/') {
        return TimeZone::get(word).ok().map(NamedZone::Zone);
    }
    if ABBREVIATION_LETTERS.contains(&word.len()) && word.chars().all(|c| c.is_ascii_lowercase()) {
        return Some(NamedZone::Abbreviation(word.to_owned()));
    }
    let offset = word
        .strip_prefix("utc")
        .or(word.strip_prefix("gmt"))
        .unwrap_or(word);
    let parse = |format| jiff::fmt::strtime::parse(format, offset).ok()?.offset();
    let whole_hours = || {
        if !offset.starts_with(['+', '-']) {
            return None;
        }
        Offset::from_hours(offset.parse().ok()?).ok()
    };
    let offset = ["%:z", "%z"]
        .into_iter()
        .find_map(parse)
        .or_else(whole_hours)?;
    Some(NamedZone::Zone(offset.to_time_zone()))
}

/// The zone that most people mean by `abbreviation`.
pub fn usual(abbreviation: &str) -> Option<TimeZone> {
    let (_, zone) = ABBREVIATIONS
        .iter()
        .find(|(names, _)| names.split(' ').any(|name| name == abbreviation))?;
    TimeZone::get(zone).ok()
}

/// The instant at which clocks show `time` under `abbreviation`. `None` if it is unknown, or not in use on that day.
///
/// The user's `own` zone is asked first.
pub fn instant(time: DateTime, abbreviation: &str, own: &TimeZone) -> Option<Timestamp> {
    for zone in std::iter::once(own.clone()).chain(usual(abbreviation)) {
        let readings = zone.to_ambiguous_timestamp(time);
        for instant in [readings.earlier().ok()?, readings.later().ok()?] {
            let local = instant.to_zoned_datetime(zone.clone());
            let is_named_so = local
                .strftime("%Z")
                .to_string()
                .eq_ignore_ascii_case(abbreviation);
            if is_named_so && local.datetime() == time {
                return Some(instant);
            }
        }
    }
    None
}
