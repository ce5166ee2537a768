//! The time in a request.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use crate::model::config::settings::Settings;
use crate::model::error::Result;
use crate::model::text::excerpt;
use crate::model::time::clock::Moment;
use crate::model::time::when::{self, TimeError};

/// A local time that is longer ago than this is taken for a slip, such as last year's date.
const LONG_AGO: Duration = Duration::from_hours(24);

/// A time as a user gave it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub enum When {
    /// Such as `2027-03-01 09:00` or `in 2h`.
    Text(String),
    /// A time that has been read already, in the zone called `zone`.
    Exact { at: Timestamp, zone: String },
}

impl From<String> for When {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

/// An instant, with the name of the zone in which it was given.
pub(super) struct ReadTime {
    pub at: Timestamp,
    pub zone: String,
}

/// What the times of one request are read against.
pub(super) struct TimeReader<'a> {
    pub settings: &'a Settings,
    pub timezone: Option<&'a str>,
    pub now: Timestamp,
    pub allow_past: bool,
}

impl TimeReader<'_> {
    /// The name of the request's zone, if it names one.
    pub fn zone_name(&self) -> Result<Option<String>> {
        if self.timezone.is_none() {
            return Ok(None);
        }
        let zone = self.settings.zone(self.timezone)?;
        Ok(Some(when::zone_name(&zone).to_owned()))
    }

    pub fn read(&self, time: When) -> Result<ReadTime> {
        let text = match time {
            When::Exact { at, zone } => return Ok(ReadTime { at, zone }),
            When::Text(text) => text,
        };
        let zone = self.settings.zone(self.timezone)?;
        let at = when::parse(&text, &zone, self.now)?;
        // A program writes RFC 3339, and means a past time as "now".
        let is_a_slip = self.now.after(at) > LONG_AGO && text.trim().parse::<Timestamp>().is_err();
        if is_a_slip && !self.allow_past {
            return Err(TimeError::LongPast(excerpt(&text, 60)).into());
        }
        Ok(ReadTime {
            at,
            zone: when::zone_name(&zone).to_owned(),
        })
    }
}
