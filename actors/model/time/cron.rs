//! Cron expressions, meaning what crontab means.

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::text::excerpt;
use crate::model::time::when::TimeError;

/// A cron expression in a time zone.
#[derive(Clone, Debug)]
pub struct Cron {
    pattern: croner::Cron,
    zone: TimeZone,
}

impl Cron {
    /// Five fields, six with leading seconds, or `@daily` and its like.
    pub fn new(expression: &str, zone: TimeZone) -> Result<Self, TimeError> {
        let text = expression
            .trim()
            .to_lowercase()
            .replace("@midnight", "@daily");
        let both_days = must_match_both_day_fields(&text);
        let parser = CronParser::builder()
            .seconds(Seconds::Optional)
            .year(Year::Disallowed)
            .sloppy_ranges(true);
        let pattern = parser
            .dom_and_dow(both_days)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build()
            .parse(&without_wrapping_ranges(&text));
        let pattern = pattern.map_err(|error| TimeError::BadCron {
            expression: excerpt(expression, 60),
            problem: error.to_string(),
        })?;
        Ok(Self { pattern, zone })
    }

    /// The firings after `time`, in order.
    pub fn after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let next = |time: &Timestamp| {
            let found = self.pattern.find_next_occurrence(&self.local(*time), false);
            Some(found.ok()?.timestamp())
        };
        std::iter::successors(Some(time), next).skip(1)
    }

    /// The first firing after `time`, or a refusal if there will never be one.
    pub fn first_after(&self, time: Timestamp) -> Result<Timestamp, TimeError> {
        let never = || TimeError::BadCron {
            expression: self.pattern.as_str().to_owned(),
            problem: "it can never fire".into(),
        };
        self.after(time).next().ok_or_else(never)
    }

    /// The firings up to `time`, latest first.
    pub fn until(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let previous = |time: Timestamp, inclusive| {
            let found = self
                .pattern
                .find_previous_occurrence(&self.local(time), inclusive);
            Some(found.ok()?.timestamp())
        };
        std::iter::successors(previous(time, true), move |time| previous(*time, false))
    }

    /// Describes the expression in English.
    pub fn in_words(&self) -> String {
        self.pattern
            .describe()
            .trim_end_matches('.')
            .replace(" and on ", " or on ")
    }

    fn local(&self, time: Timestamp) -> jiff::ZonedDateTime {
        Timestamp::from_second(time.as_second())
            .unwrap_or(time)
            .to_zoned_datetime(self.zone.clone())
    }
}

/// In crontab the two day fields are alternatives, unless one starts with `*`, as `*/2` does.
fn must_match_both_day_fields(expression: &str) -> bool {
    let mut from_the_end = expression.split_whitespace().rev();
    let day_of_week = from_the_end.next().unwrap_or_default();
    let _month = from_the_end.next();
    let day_of_month = from_the_end.next().unwrap_or_default();
    day_of_week.starts_with('*') || day_of_month.starts_with('*')
}

/// The values of one field of an expression.
struct Field {
    first: u8,
    last: u8,
    /// The names of the values from `first` on.
    names: &'static str,
}

/// From the end of an expression, since the seconds are optional.
const FIELDS: [Field; 6] = [
    Field {
        first: 0,
        last: 6,
        names: "sun mon tue wed thu fri sat",
    },
    Field {
        first: 1,
        last: 12,
        names: "jan feb mar apr may jun jul aug sep oct nov dec",
    },
    Field {
        first: 1,
        last: 31,
        names: "",
    },
    Field {
        first: 0,
        last: 23,
        names: "",
    },
    Field {
        first: 0,
        last: 59,
        names: "",
    },
    Field {
        first: 0,
        last: 59,
        names: "",
    },
];

impl Field {
    fn value(&self, text: &str) -> Option<u8> {
        let value = match self.names.split_whitespace().position(|name| name == text) {
            Some(index) => self.first + index as u8,
            None => text.parse().ok()?,
        };
        (self.first..=self.last).contains(&value).then_some(value)
    }

    /// The values of `part` as a list, if it is a range that ends before it starts.
    fn unwrap_range(&self, part: &str) -> Option<String> {
        let (range, step) = part.split_once('/').unwrap_or((part, "1"));
        let step = step.parse().ok().filter(|step| *step > 0)?;
        let (start, end) = range.split_once('-')?;
        let start = self.value(start)?;
        let end = self.value(end).filter(|end| *end < start)?;
        let values = (start..=self.last).chain(self.first..=end).step_by(step);
        Some(
            values
                .map(|value| value.to_string())
                .collect::<Vec<_>>()
                .join(","),
        )
    }
}

/// `expression` with each range such as `fri-mon` or `22-2` as a list, because the parser refuses those.
fn without_wrapping_ranges(expression: &str) -> String {
    let mut fields: Vec<String> = expression.split_whitespace().map(str::to_owned).collect();
    for (text, field) in fields.iter_mut().rev().zip(&FIELDS) {
        let parts: Vec<String> = text
            .split(',')
            .map(|part| field.unwrap_range(part).unwrap_or_else(|| part.to_owned()))
            .collect();
        *text = parts.join(",");
    }
    fields.join(" ")
}
