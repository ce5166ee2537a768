//! Times, zones and durations as people write them.

mod spelled_out;
mod zones;

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime};

pub use self::spelled_out::possible_orders;
use self::spelled_out::{Day, SpelledOut};
use self::zones::NamedZone;
use crate::model::text::excerpt;
use crate::model::time::clock::from_micros;

/// Why a time, a duration, a zone or a cron expression could not be read.
#[derive(Debug, thiserror::Error)]
pub enum TimeError {
    #[error("{0:?} is not a time; write it like \"2027-03-01 09:00\" or 2027-03-01T09:00:00Z")]
    Unreadable(String),
    #[error("{0:?} has no time of day; add one, such as 09:00")]
    NoTimeOfDay(String),
    #[error("{0:?} is not a day in the calendar")]
    NoSuchDay(String),
    #[error("{0:?} could be day/month or month/day; write it like 2027-03-01")]
    AmbiguousDate(String),
    #[error("{time} does not exist in {zone}, because the clocks go forward; choose another time")]
    Skipped { time: DateTime, zone: String },
    #[error(
        "{time} happens twice in {zone}, because the clocks go back; add the offset {first} or {second}"
    )]
    Repeated {
        time: DateTime,
        zone: String,
        first: String,
        second: String,
    },
    #[error("{0:?} is more than a day ago; correct it, or allow past times to send the post now")]
    LongPast(String),
    #[error("the period ends before it starts; swap the two dates")]
    BackwardPeriod,
    #[error("{0:?} is not a time zone; use a name like Europe/Berlin or UTC")]
    UnknownZone(String),
    #[error(
        "{0:?} is no zone's abbreviation on that day, or that of several; use a name like Europe/Berlin or an offset like +01:00"
    )]
    UnclearZone(String),
    #[error("the post would expire before it can go out; give a later `expires_at`")]
    EarlyExpiry,
    #[error("{0:?} is not a duration; write it like 30s, 15m, 2h or 7d")]
    BadDuration(String),
    #[error(
        "{expression:?} is not a usable cron expression: {problem}; write it like \"0 9 * * mon\" or @daily"
    )]
    BadCron { expression: String, problem: String },
}

/// How to read a date such as `01/03/2027`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::EnumString,
    strum::VariantNames,
    serde::Deserialize,
    utoipa::ToSchema,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// As much of a user's text as an error quotes.
fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 60;
    excerpt(text, MAX_CHARS)
}

/// Looks up a time zone by its IANA name.
pub fn zone(name: &str) -> Result<TimeZone, TimeError> {
    TimeZone::get(name.trim()).map_err(|_| TimeError::UnknownZone(quoted(name)))
}

pub fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("local")
}

/// `time` as a person in `zone` reads it.
pub fn local(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone())
        .strftime("%a %Y-%m-%d %H:%M:%S %Z")
        .to_string()
}

/// Reads a duration such as `90s` or `1h30m`.
pub fn duration(text: &str) -> Result<Duration, TimeError> {
    let bad = || TimeError::BadDuration(quoted(text));
    let span: Span = text.trim().to_lowercase().parse().map_err(|_| bad())?;
    let signed = span
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .map_err(|_| bad())?;
    signed.try_into().map_err(|_| bad())
}

/// `duration` in its two largest units, or in milliseconds if it is under a second.
pub fn in_words(duration: Duration) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    let seconds = duration.as_secs();
    match seconds {
        0 => format!("{}ms", duration.as_millis()),
        1..MINUTE => format!("{seconds}s"),
        MINUTE..HOUR => format!("{}m {}s", seconds / MINUTE, seconds % MINUTE),
        HOUR..DAY => format!("{}h {}m", seconds / HOUR, seconds % HOUR / MINUTE),
        DAY.. => format!("{}d {}h", seconds / DAY, seconds % DAY / HOUR),
    }
}

/// For `#[serde(with)]`: a duration such as `"30s"`.
pub mod optional_duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        duration: &Option<Duration>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        duration
            .map(|duration| format!("{}.{:09}s", duration.as_secs(), duration.subsec_nanos()))
            .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Duration>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| super::duration(&text).map_err(serde::de::Error::custom))
            .transpose()
    }
}

/// A time that may also be relative: `now`, `in 2h`, `tomorrow 9am`, `friday 10:00`, `17:00` or `Jan 8 9am`.
pub fn parse(text: &str, zone: &TimeZone, now: Timestamp) -> Result<Timestamp, TimeError> {
    let lower = text.trim().to_lowercase();
    if lower == "now" {
        return Ok(now);
    }
    match lower.strip_prefix("in ") {
        Some(span) => later_by(span, zone, now).ok_or_else(|| TimeError::Unreadable(quoted(text))),
        None => parse_day_and_time(text, zone, None, Some(now)),
    }
}

fn later_by(span: &str, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let span: Span = span.trim().parse().ok()?;
    if span.is_negative() {
        return None;
    }
    let later = now.to_zoned_datetime(zone.clone()).checked_add(span).ok()?;
    Some(later.timestamp())
}

/// A date with a time of day, read in `zone` unless it names its own.
pub fn parse_fixed(
    text: &str,
    zone: &TimeZone,
    order: Option<DateOrder>,
) -> Result<Timestamp, TimeError> {
    parse_day_and_time(text, zone, order, None)
}

/// Without `now`, the day must be a whole date.
fn parse_day_and_time(
    text: &str,
    zone: &TimeZone,
    order: Option<DateOrder>,
    now: Option<Timestamp>,
) -> Result<Timestamp, TimeError> {
    let text = text.trim();
    let exact = match Pieces::parse(text) {
        Ok(pieces) if pieces.time_zone_annotation().is_some() => text
            .parse::<ZonedDateTime>()
            .map_err(|_| TimeError::Unreadable(quoted(text)))?
            .timestamp(),
        Ok(pieces) => {
            let time = pieces
                .time()
                .ok_or_else(|| TimeError::NoTimeOfDay(quoted(text)))?;
            let own_zone = pieces.to_numeric_offset().map(TimeZone::fixed);
            to_instant(
                pieces.date().to_datetime(time),
                own_zone.as_ref().unwrap_or(zone),
            )?
        }
        Err(_) => {
            let read =
                spelled_out::parse(text, order).map_err(|misread| misread.into_error(text))?;
            spelled_out_instant(text, &read, zone, now)?
        }
    };
    Ok(from_micros(exact.as_microsecond()))
}

fn spelled_out_instant(
    text: &str,
    read: &SpelledOut,
    own_zone: &TimeZone,
    now: Option<Timestamp>,
) -> Result<Timestamp, TimeError> {
    let zone = match &read.zone {
        None => own_zone.clone(),
        Some(NamedZone::Zone(zone)) => zone.clone(),
        Some(NamedZone::Abbreviation(name)) => {
            zones::usual(name).unwrap_or_else(|| own_zone.clone())
        }
    };
    let date = match (read.day, now) {
        (Day::Date(date), _) => date,
        (day, Some(now)) => day
            .date(read.time, now.to_zoned_datetime(zone.clone()).datetime())
            .ok_or_else(|| TimeError::NoSuchDay(quoted(text)))?,
        (_, None) => return Err(TimeError::Unreadable(quoted(text))),
    };
    let time = date.to_datetime(read.time);
    match &read.zone {
        Some(NamedZone::Abbreviation(name)) => zones::instant(time, name, own_zone)
            .ok_or_else(|| TimeError::UnclearZone(name.to_uppercase())),
        _ => to_instant(time, &zone),
    }
}

/// The one instant at which clocks in `zone` show `time`.
fn to_instant(time: DateTime, zone: &TimeZone) -> Result<Timestamp, TimeError> {
    let name = || zone_name(zone).to_owned();
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset
            .to_timestamp(time)
            .map_err(|_| TimeError::Unreadable(time.to_string())),
        AmbiguousOffset::Gap { .. } => Err(TimeError::Skipped { time, zone: name() }),
        AmbiguousOffset::Fold { before, after } => Err(TimeError::Repeated {
            time,
            zone: name(),
            first: before.to_string(),
            second: after.to_string(),
        }),
    }
}
