//! A month or a week of posts and of firings to come. On a phone it becomes an agenda.

mod span;

use std::time::Duration;

use ak::model::post::{Post, Status};
use ak::requests::{ListPostsByPeriod, MOST_COUNTED_IN_PERIOD, SomePosts};
use http::Uri;
use jiff::Timestamp;
use jiff::civil::Date;
use maud::{Markup, html};

use self::span::{DAYS_PER_WEEK, Span};
use super::day::Day;
use super::fields::Fields;
use super::firings::{NextFiring, Upcoming};
use super::layout::{Page, Section};
use super::parts::{new_post, number, path};
use super::posts::filters;
use super::rows::headline;
use super::times::Times;
use crate::handling::{Answer, Door};

const REFRESH: Duration = Duration::from_secs(15);

/// What all the days that are shown need.
struct Calendar {
    span: Span,
    today: Date,
    times: Times,
    /// The channel and the status that the calendar keeps to.
    filters: Fields,
    upcoming: Upcoming,
}

/// A post or a firing, as one line of a day.
struct Entry {
    at: Timestamp,
    /// `None` for a firing.
    status: Option<Status>,
    href: String,
    text: String,
    /// The tooltip has this before the text.
    about: String,
}

pub async fn show(door: Door, uri: Uri) -> Answer {
    let times = Times::new(&door)?;
    let query = Fields::of_query(&uri);
    let today = times.zone.to_datetime(times.now).date();
    let span = Span::in_query(&query, today, &times)?;
    let days = span.days(&times);
    let channel = query.get("channel");
    let status = query.text("status").parse::<Status>().ok();
    let listing = ListPostsByPeriod {
        periods: days.iter().map(|day| day.period.clone()).collect(),
        channel: channel.map(str::to_owned),
        status,
        limit: span.entries_per_day() as u64,
    };
    let posts_by_day = door.call(listing).await?;
    let upcoming = match status {
        None | Some(Status::Pending) => Upcoming::load(&door, channel).await?,
        Some(_) => Upcoming::default(),
    };

    let mut filters = Fields::single("channel", query.text("channel"));
    filters.set("status", query.text("status"));
    let calendar = Calendar {
        span,
        today,
        times,
        filters,
        upcoming,
    };
    let controls = html! { (filters::channel(&door, &query)) (filters::status(&query)) };
    let content = html! {
        .toolbar {
            (span.navigation(&calendar.filters, today))
            (filters::form(&query, &["month", "week"], controls))
        }
        (legend(&calendar.times))
        .calendar.card.week[matches!(span, Span::Week(_))] {
            @for day in days.iter().take(DAYS_PER_WEEK) {
                .weekday aria-hidden="true" { (day.date.strftime("%a")) }
            }
            @for (day, posts) in days.iter().zip(&posts_by_day) { (calendar.cell(day, posts)) }
        }
        (calendar.upcoming.caveat())
    };
    Ok(Page::new(Section::Calendar, span.title())
        .with_actions(new_post())
        .live(&uri, &calendar.times, REFRESH)
        .show(content))
}

impl Calendar {
    fn cell(&self, day: &Day, posts: &SomePosts) -> Markup {
        let date = day.date;
        let room = self.span.entries_per_day();
        // One firing more than there is room for shows that the number of the rest is not known.
        let firings = self.upcoming.within(&day.period, self.times.now, room + 1);
        let mut entries: Vec<Entry> = posts.posts.iter().map(Entry::of_post).collect();
        entries.extend(firings.iter().map(Entry::of_firing));
        entries.sort_by_key(|entry| entry.at);
        entries.truncate(room);

        let hidden =
            (posts.counts.total() + firings.len() as u64).saturating_sub(entries.len() as u64);
        let failures_shown = entries
            .iter()
            .filter(|entry| entry.status == Some(Status::Failed))
            .count();
        let hidden_failures = posts.counts.failed.saturating_sub(failures_shown as u64);
        let is_count_exact = firings.len() <= room && posts.counts.total() < MOST_COUNTED_IN_PERIOD;

        let mut filters = self.filters.clone();
        filters.set("day", date.to_string());
        let day_link = format!("/posts{}", filters.query());
        let is_outside = !self.span.contains(date);
        html! {
            div id={ "day-" (date) } .day.today[date == self.today].outside[is_outside].free[entries.is_empty()] {
                a.date href=(day_link) aria-label=(date.strftime("%A %-d %B")) {
                    span { (date.strftime("%a ")) }
                    (date.day())
                }
                @for entry in &entries { (entry.link(&self.times)) }
                @if hidden > 0 {
                    a.rest href=(day_link) {
                        @if is_count_exact { (number(hidden)) " more" } @else { "more…" }
                    }
                }
                @if hidden_failures > 0 {
                    a.rest.failed href={ "/posts" (filters.query_with("status", "failed")) } {
                        "✕ " (filters::count_in_period(hidden_failures)) " failed"
                    }
                }
            }
        }
    }
}

impl Entry {
    fn of_post(post: &Post) -> Self {
        Self {
            at: post.given.scheduled_at,
            status: Some(post.status),
            href: path("posts", &post.given.id),
            text: headline(post),
            about: format!("{}, {}", post.given.target.channel, post.status),
        }
    }

    fn of_firing(firing: &NextFiring<'_>) -> Self {
        Self {
            at: firing.at,
            status: None,
            href: path("schedules", firing.schedule),
            text: firing.schedule.to_owned(),
            about: "recurring".to_owned(),
        }
    }

    fn link(&self, times: &Times) -> Markup {
        let class = self
            .status
            .map_or("recurring".to_owned(), |status| status.to_string());
        let tooltip = format!("{}: {}", self.about, self.text);
        html! {
            a class={ "entry " (class) } href=(self.href) title=(tooltip) {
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
