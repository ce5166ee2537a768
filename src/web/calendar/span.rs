//! The days that the calendar shows.

use jiff::ToSpan;
use jiff::civil::Date;
use maud::{Markup, html};

use crate::handling::Problem;
use crate::web::day::Day;
use crate::web::fields::Fields;
use crate::web::parts::{Tab, tabs};
use crate::web::times::Times;

pub const DAYS_PER_WEEK: usize = 7;

/// A month or a week, by its first day.
#[derive(Clone, Copy)]
pub enum Span {
    Month(Date),
    Week(Date),
}

fn monday_of(date: Date) -> Date {
    date.saturating_sub(date.weekday().to_monday_zero_offset().days())
}

impl Span {
    pub fn in_query(query: &Fields, today: Date, times: &Times) -> Result<Self, Problem> {
        if let Some(day) = query.get("week") {
            return Ok(Self::Week(monday_of(Day::parse(day, times)?.date)));
        }
        match query.get("month") {
            Some(month) => Ok(Self::Month(Day::parse(&format!("{month}-01"), times)?.date)),
            None => Ok(Self::Month(today.first_of_month())),
        }
    }

    fn first_day(self) -> Date {
        let (Self::Month(first) | Self::Week(first)) = self;
        first
    }

    fn last_day(self) -> Date {
        match self {
            Self::Month(first) => first.last_of_month(),
            Self::Week(monday) => monday.saturating_add(6.days()),
        }
    }

    pub fn contains(self, date: Date) -> bool {
        (self.first_day()..=self.last_day()).contains(&date)
    }

    /// The days of the weeks, from Monday to Sunday, that it touches.
    pub fn days(self, times: &Times) -> Vec<Day> {
        let sunday = Self::Week(monday_of(self.last_day())).last_day();
        monday_of(self.first_day())
            .series(1.day())
            .take_while(|date| *date <= sunday)
            .filter_map(|date| Day::new(date, times))
            .collect()
    }

    pub fn entries_per_day(self) -> usize {
        match self {
            Self::Month(_) => 4,
            Self::Week(_) => 24,
        }
    }

    pub fn title(self) -> String {
        match self {
            Self::Month(first) => first.strftime("%B %Y").to_string(),
            Self::Week(monday) => {
                format!(
                    "{} to {}",
                    monday.strftime("%-d %b"),
                    self.last_day().strftime("%-d %b %Y")
                )
            }
        }
    }

    /// The span of the same length that holds `date`.
    fn around(self, date: Date) -> Self {
        match self {
            Self::Month(_) => Self::Month(date.first_of_month()),
            Self::Week(_) => Self::Week(monday_of(date)),
        }
    }

    fn link(self, filters: &Fields) -> String {
        match self {
            Self::Month(first) => filters.query_with("month", &first.strftime("%Y-%m").to_string()),
            Self::Week(monday) => filters.query_with("week", &monday.to_string()),
        }
    }

    /// The links to other spans, which keep the `filters`.
    pub fn navigation(self, filters: &Fields, today: Date) -> Markup {
        let earlier = self.around(self.first_day().saturating_sub(1.day()));
        let later = self.around(self.last_day().saturating_add(1.day()));
        let focus = if self.contains(today) {
            today
        } else {
            self.first_day()
        };
        let view = |label, span: Self| Tab {
            label,
            count: None,
            href: span.link(filters),
            is_current: span.link(filters) == self.link(filters),
        };
        let views = [
            view("Month", Self::Month(focus.first_of_month())),
            view("Week", Self::Week(monday_of(focus))),
        ];
        html! {
            nav.tabs aria-label="Period" {
                a href=(earlier.link(filters)) rel="prev" { "‹ Earlier" }
                a href=(self.around(today).link(filters)) { "Today" }
                a href=(later.link(filters)) rel="next" { "Later ›" }
            }
            (tabs("View", &views))
        }
    }
}
