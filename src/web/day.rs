//! A day of the calendar, or of a list of posts.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;

use super::times::Times;
use crate::handling::Problem;

const YEARS: Range<i16> = 1970..9000;

/// A date, and the instants that it covers in the dashboard's zone.
pub struct Day {
    pub date: Date,
    pub period: Range<Timestamp>,
}

impl Day {
    pub fn new(date: Date, times: &Times) -> Option<Self> {
        let midnight = |date: Date| times.zone.to_timestamp(date.at(0, 0, 0, 0)).ok();
        let period = midnight(date)?..midnight(date.tomorrow().ok()?)?;
        Some(Self { date, period })
    }

    pub fn parse(text: &str, times: &Times) -> Result<Self, Problem> {
        text.parse::<Date>()
            .ok()
            .filter(|date| YEARS.contains(&date.year()))
            .and_then(|date| Self::new(date, times))
            .ok_or_else(|| Problem::invalid("write the date like 2027-03-01"))
    }
}
