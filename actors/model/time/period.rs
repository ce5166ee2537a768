//! A stretch of time as people give it: from a day or a time, to a day or a time.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::when::{self, TimeError};

/// The period between `from` and `to`, or `None` if neither is given. A day without a time counts in full.
pub fn between(
    from: Option<&str>,
    to: Option<&str>,
    zone: &TimeZone,
    now: Timestamp,
) -> Result<Option<Range<Timestamp>>, TimeError> {
    if from.is_none() && to.is_none() {
        return Ok(None);
    }
    let start = match from {
        Some(text) => day_or_instant(text, zone, now)?.start,
        None => Timestamp::MIN,
    };
    let end = match to {
        Some(text) => day_or_instant(text, zone, now)?.end,
        None => Timestamp::MAX,
    };
    if end < start {
        return Err(TimeError::BackwardPeriod);
    }
    Ok(Some(start..end))
}

/// The whole day that `text` names, or an empty period at the time that it names.
fn day_or_instant(
    text: &str,
    zone: &TimeZone,
    now: Timestamp,
) -> Result<Range<Timestamp>, TimeError> {
    match when::parse(text, zone, now) {
        Ok(at) => Ok(at..at),
        Err(TimeError::NoTimeOfDay(day)) => {
            // Midnight may be skipped or repeated by a change of the clocks, so the day is found by its noon.
            let noon = when::parse(&format!("{} 12:00", text.trim()), zone, now)?;
            let date = zone.to_datetime(noon).date();
            let start_of = |date: jiff::civil::Date| zone.to_timestamp(date.at(0, 0, 0, 0));
            match (start_of(date), date.tomorrow().and_then(start_of)) {
                (Ok(start), Ok(end)) => Ok(start..end),
                _ => Err(TimeError::NoSuchDay(day)),
            }
        }
        Err(error) => Err(error),
    }
}
