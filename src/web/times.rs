//! How times are shown.

use ak::model::time::clock::Moment;
use ak::model::time::when;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use crate::handling::{Door, Problem};

/// The present, and the zone in which times are shown.
pub struct Times {
    pub zone: TimeZone,
    pub now: Timestamp,
}

impl Times {
    pub fn new(door: &Door) -> Result<Self, Problem> {
        Ok(Self {
            zone: door.channels().settings.zone(None)?,
            now: door.now(),
        })
    }

    pub fn format(&self, time: Timestamp, format: &str) -> String {
        time.to_zoned_datetime(self.zone.clone())
            .strftime(format)
            .to_string()
    }

    pub fn at(&self, time: Timestamp) -> Markup {
        let is_this_year = self.format(time, "%Y") == self.format(self.now, "%Y");
        let format = if is_this_year {
            "%a %-d %b, %H:%M %Z"
        } else {
            "%-d %b %Y, %H:%M %Z"
        };
        let text = self.format(time, format);
        html! { time datetime=(time) title=(when::local(time, &self.zone)) { (text) } }
    }

    pub fn distance(&self, time: Timestamp) -> String {
        let ahead = time.after(self.now);
        let behind = self.now.after(time);
        match (ahead.as_secs(), behind.as_secs()) {
            (0, 0) => "just now".to_owned(),
            (0, _) => format!("{} ago", when::in_words(behind)),
            _ => format!("in {}", when::in_words(ahead)),
        }
    }

    pub fn at_and_distance(&self, time: Timestamp) -> Markup {
        html! { (self.at(time)) " " span.soft { (self.distance(time)) } }
    }

    pub fn zone_name(&self) -> String {
        self.zone
            .iana_name()
            .map_or_else(|| self.format(self.now, "%Z"), str::to_owned)
    }
}
