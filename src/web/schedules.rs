//! Recurring schedules.

pub mod actions;

use std::time::Duration;

use ak::model::channel::Channels;
use ak::model::schedule::{Action, Fired, Firing, Schedule};
use ak::model::text::{count, excerpt};
use ak::requests::{GetSchedule, PageOfSchedules, ScheduleReport};
use http::Uri;
use maud::{Markup, html};

use super::fields::Fields;
use super::layout::{Page, Section};
use super::parts::{badge, empty, pager, path, sentence, toned_badge};
use super::times::Times;
use crate::handling::{Answer, Door, Path};

const PAGE_SIZE: usize = 50;
const BODY_EXCERPT_CHARS: usize = 120;
const LIST_REFRESH: Duration = Duration::from_secs(10);
const SCHEDULE_REFRESH: Duration = Duration::from_secs(5);

pub async fn list(door: Door, uri: Uri) -> Answer {
    let query = Fields::of_query(&uri);
    let times = Times::new(&door)?;
    let wanted = PageOfSchedules {
        after: query.text("after").to_owned(),
        limit: PAGE_SIZE,
    };
    let page = door.call(wanted).await?;
    let content = html! {
        @if page.schedules.is_empty() { .card { (no_schedules()) } }
        .halves { @for schedule in &page.schedules { (card(schedule, &door.channels(), &times)) } }
        @if query.get("after").is_some() { p { a href="/schedules" { "Back to the first page" } } }
        (pager(None, "", page.next_after.as_ref().map(|name| query.query_with("after", name))))
    };
    Ok(Page::new(Section::Schedules, "Schedules")
        .with_actions(html! { a.button.primary href="/new-schedule" { "New schedule" } })
        .live(&uri, &times, LIST_REFRESH)
        .show(content))
}

fn no_schedules() -> Markup {
    let hint =
        html! { a href="/new-schedule" { "Add one" } " to post or to run a job again and again." };
    empty("No schedules yet.", hint)
}

pub async fn show(door: Door, Path(name): Path<String>, uri: Uri) -> Answer {
    let ScheduleReport { schedule, firings } = door.call(GetSchedule(name)).await?;
    let times = Times::new(&door)?;
    let content = html! {
        .halves {
            (card(&schedule, &door.channels(), &times))
            section.card {
                h2 { "Firings" }
                @if firings.is_empty() {
                    (empty("None yet.", html! { "Each firing and each skip will show here." }))
                }
                ul.rows { @for firing in firings.iter().rev() { (firing_row(firing, &times)) } }
            }
        }
    };
    let title = format!("Schedule {}", schedule.name);
    Ok(Page::new(Section::Schedules, title)
        .live(&uri, &times, SCHEDULE_REFRESH)
        .show(content))
}

fn card(schedule: &Schedule, channels: &Channels, times: &Times) -> Markup {
    let definition = &schedule.definition;
    let next_firings = schedule.next_firings();
    let mut problems = Vec::new();
    if let Some(problem) = schedule.problem() {
        problems.push(format!("it {problem}"));
    }
    if let Some(error) = definition.unresolved_channel(channels) {
        problems.push(format!("its posts cannot be sent: {error}"));
    }
    let state = if schedule.next_at.is_none() {
        badge("paused")
    } else if problems.is_empty() {
        badge("active")
    } else {
        toned_badge("bad", "failing")
    };
    html! {
        section.card.padded.stack id={ "schedule-" (schedule.name) } {
            h2 { a href=(path("schedules", &schedule.name)) { (schedule.name) } (state) }
            // The buttons come first, so that they stay in place when the rest of the card changes.
            (actions::buttons(schedule))
            @for problem in &problems { p.why { (sentence(problem)) "." } }
            @if schedule.unreadable.is_none() {
                dl {
                    dt { "When" }
                    dd { p { (schedule.description()) } p.soft { code { (definition.cron) } " in " (definition.zone) } }
                    (action_fact(&definition.action))
                    @if schedule.queued > 0 {
                        dt { "Queued" }
                        dd { (count(schedule.queued.into(), "firing")) ", behind its last job" }
                    }
                    @if !next_firings.is_empty() {
                        dt { "Next" }
                        dd { @for at in next_firings { div { (times.at_and_distance(at)) } } }
                    }
                }
            }
        }
    }
}

fn action_fact(action: &Action) -> Markup {
    match action {
        Action::Job { file, .. } => {
            let name = file.file_name().unwrap_or_default();
            html! { dt { "Runs" } dd { code { (name.display()) } } }
        }
        Action::Posts(posts) => {
            let body = posts.first().map_or("", |post| &post.content.body);
            html! {
                dt { "Posts" }
                dd {
                    @for channel in action.channels() { span.channel { (channel) } " " }
                    (excerpt(body, BODY_EXCERPT_CHARS))
                }
            }
        }
    }
}

fn firing_row(firing: &Firing, times: &Times) -> Markup {
    let outcome = match &firing.outcome {
        Fired::Posted { ids } => html! {
            @for id in ids { a href=(path("posts", id)) { "Queued a post" } " " }
        },
        Fired::Started { id } => html! { a href=(path("jobs", id)) { "Started a job" } },
        Fired::Failed { .. } => html! { span.why { (sentence(&firing.outcome.to_string())) } },
        other => sentence(&other.to_string()),
    };
    html! {
        li.row {
            span.what.whole { (outcome) }
            span.facts { (times.at(firing.at)) }
        }
    }
}
