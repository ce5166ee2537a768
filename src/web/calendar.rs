//! A month of posts and of firings to come. On a phone it becomes an agenda.

use std::time::Duration;

use ak::model::post::Post;
use ak::model::time::cron::Cron;
use ak::requests::{ListPostsByPeriod, ListSchedules};
use http::Uri;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use maud::{Markup, html};

use super::day::Day;
use super::fields::Fields;
use super::layout::{Page, Section};
use super::parts::{Times, headline, new_post, path};
use super::posts::channel_filter;
use crate::handling::{Answer, Door, Problem};

const ENTRIES_PER_DAY: usize = 4;
/// Only this many schedules are drawn: those that fire soonest.
const MAX_SCHEDULES: usize = 40;
const DAYS_PER_WEEK: usize = 7;
const REFRESH: Duration = Duration::from_secs(15);

/// The month that is shown, with what all its days need.
struct Month {
    first: Date,
    today: Date,
    times: Times,
    query: Fields,
    schedules: Vec<Recurring>,
}

struct Recurring {
    name: String,
    cron: Cron,
}

/// A post or a firing, as one line of a day.
struct Entry {
    at: Timestamp,
    class: String,
    href: String,
    text: String,
    /// The tooltip has this before the text.
    about: String,
}

pub async fn show(door: Door, uri: Uri) -> Answer {
    let times = Times::new(&door)?;
    let query = Fields::of_query(&uri);
    let today = times.zone.to_datetime(times.now).date();
    let first = match query.get("month") {
        Some(month) => Day::parse(&format!("{month}-01"), &times)?.date,
        None => today.first_of_month(),
    };
    let days = whole_weeks(first, &times);
    let channel = query.get("channel");
    // One post more than a day holds shows whether the day needs a link to the rest.
    let listing = ListPostsByPeriod {
        periods: days.iter().map(|day| day.period.clone()).collect(),
        channel: channel.map(str::to_owned),
        limit: ENTRIES_PER_DAY as u64 + 1,
    };
    let posts_by_day = door.call(listing).await?;
    let schedules = load_schedules(&door, channel).await?;

    let month = Month {
        first,
        today,
        times,
        query,
        schedules,
    };
    let content = html! {
        .toolbar {
            (month.navigation())
            (channel_filter(&door, &month.query, &["month"]))
        }
        .calendar.card {
            @for day in days.iter().take(DAYS_PER_WEEK) {
                .weekday aria-hidden="true" { (day.date.strftime("%a")) }
            }
            @for (day, posts) in days.iter().zip(&posts_by_day) { (month.cell(day, posts)) }
        }
        (legend(&month.times))
    };
    let title = first.strftime("%B %Y").to_string();
    Ok(Page::new(Section::Calendar, title)
        .with_actions(new_post())
        .refreshed(&uri, REFRESH)
        .show(content))
}

/// The days of the weeks, from Monday to Sunday, that the month starting on `first` touches.
fn whole_weeks(first: Date, times: &Times) -> Vec<Day> {
    let days_before = first.weekday().to_monday_zero_offset();
    let days_to_month_end = (days_before + first.days_in_month()) as usize;
    let monday = first.saturating_sub(days_before.days());
    monday
        .series(1.day())
        .take(days_to_month_end.next_multiple_of(DAYS_PER_WEEK))
        .filter_map(|date| Day::new(date, times))
        .collect()
}

async fn load_schedules(door: &Door, channel: Option<&str>) -> Result<Vec<Recurring>, Problem> {
    let soonest = ListSchedules::Soonest(MAX_SCHEDULES);
    let mut recurring = Vec::new();
    for schedule in door.call(soonest).await? {
        let definition = &schedule.definition;
        let posts_to = |wanted| definition.action.channels().any(|name| name == wanted);
        if channel.is_none_or(posts_to)
            && let Ok(cron) = definition.cron()
        {
            let name = schedule.name;
            recurring.push(Recurring { name, cron });
        }
    }
    Ok(recurring)
}

impl Month {
    fn navigation(&self) -> Markup {
        let link = |months_ahead: i64| {
            let first = self.first.saturating_add(months_ahead.months());
            self.query
                .query_with("month", &first.strftime("%Y-%m").to_string())
        };
        html! {
            nav.tabs aria-label="Month" {
                a href=(link(-1)) rel="prev" { "‹ Earlier" }
                a href=(self.query.query_with("month", "")) { "Today" }
                a href=(link(1)) rel="next" { "Later ›" }
            }
        }
    }

    fn cell(&self, day: &Day, posts: &[Post]) -> Markup {
        let date = day.date;
        let mut entries: Vec<Entry> = posts.iter().map(Entry::of_post).collect();
        entries.extend(self.firings(day));
        entries.sort_by_key(|entry| entry.at);

        let channel = Fields::single("channel", self.query.text("channel"));
        let day_link = format!("/posts{}", channel.query_with("day", &date.to_string()));
        let rest_link = if posts.is_empty() {
            "/schedules"
        } else {
            &day_link
        };
        let is_outside = date.month() != self.first.month();
        html! {
            .day.today[date == self.today].outside[is_outside].free[entries.is_empty()] {
                a.date href=(day_link) aria-label=(date.strftime("%A %-d %B")) {
                    span { (date.strftime("%a ")) }
                    (date.day())
                }
                @for entry in entries.iter().take(ENTRIES_PER_DAY) { (entry.link(&self.times)) }
                @if entries.len() > ENTRIES_PER_DAY { a.rest href=(rest_link) { "more…" } }
            }
        }
    }

    /// Each schedule's first firing on `day` that is still to come.
    fn firings(&self, day: &Day) -> Vec<Entry> {
        // The search starts a second early, so that it finds a firing at midnight.
        let from = self.times.now.max(day.period.start - 1.second());
        if from >= day.period.end {
            return Vec::new();
        }
        let mut firings = Vec::new();
        for Recurring { name, cron } in &self.schedules {
            let next = cron.after(from).next();
            if let Some(at) = next
                && at < day.period.end
            {
                firings.push(Entry::of_firing(name, at));
            }
        }
        firings
    }
}

impl Entry {
    fn of_post(post: &Post) -> Self {
        Self {
            at: post.given.scheduled_at,
            class: post.status.to_string(),
            href: path("posts", &post.given.id),
            text: headline(post),
            about: format!("{}, {}", post.given.target.channel, post.status),
        }
    }

    fn of_firing(schedule: &str, at: Timestamp) -> Self {
        Self {
            at,
            class: "recurring".to_owned(),
            href: path("schedules", schedule),
            text: schedule.to_owned(),
            about: "recurring".to_owned(),
        }
    }

    fn link(&self, times: &Times) -> Markup {
        let tooltip = format!("{}: {}", self.about, self.text);
        html! {
            a class={ "entry " (self.class) } href=(self.href) title=(tooltip) {
                time { (times.format(self.at, "%H:%M")) } " " (self.text)
            }
        }
    }
}

fn legend(times: &Times) -> Markup {
    html! {
        p.legend {
            span.pending { "Queued" }
            span.published { "Published" }
            span.failed { "Failed" }
            span.recurring { "Recurring" }
            i { "Times are in " (times.zone_name()) }
        }
    }
}
