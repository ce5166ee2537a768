//! Recurring schedules.

use std::time::Duration;

use ak::model::schedule::{Action, Fired, Firing, Schedule};
use ak::model::text::excerpt;
use ak::requests::{
    GetSchedule, PageOfSchedules, PauseSchedule, ResumeSchedule, ScheduleReport, TriggerSchedule,
};
use http::Uri;
use maud::{Markup, html};

use super::fields::Fields;
use super::layout::go_to;
use super::layout::{Page, Section};
use super::parts::{Times, badge, button, empty, next_page, path, sentence};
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
        .halves { @for schedule in &page.schedules { (card(schedule, &times)) } }
        @if let Some(name) = &page.next_after { (next_page(&query.query_with("after", name))) }
    };
    Ok(Page::new(Section::Schedules, "Schedules")
        .refreshed(&uri, LIST_REFRESH)
        .show(content))
}

fn no_schedules() -> Markup {
    let command = "ak content schedule add standup --cron '0 9 * * mon' --channel NAME --body TEXT";
    let hint = html! { "Add one with " code { (command) } "." };
    empty("No schedules yet.", hint)
}

pub async fn show(door: Door, Path(name): Path<String>, uri: Uri) -> Answer {
    let ScheduleReport { schedule, firings } = door.call(GetSchedule(name)).await?;
    let times = Times::new(&door)?;
    let content = html! {
        .halves {
            (card(&schedule, &times))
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
        .refreshed(&uri, SCHEDULE_REFRESH)
        .show(content))
}

fn card(schedule: &Schedule, times: &Times) -> Markup {
    let here = path("schedules", &schedule.name);
    let definition = &schedule.definition;
    let next_firings = schedule.next_firings();
    let is_paused = next_firings.is_empty();
    let state = if is_paused { "paused" } else { "active" };
    html! {
        section.card.padded.stack id={ "schedule-" (schedule.name) } {
            h2 { a href=(here) { (schedule.name) } (badge(state)) }
            @if let Some(problem) = schedule.problem() { p { "It " (problem) "." } }
            @if schedule.unreadable.is_none() {
                dl {
                    dt { "When" }
                    dd {
                        (schedule.description())
                        div.soft { code { (definition.cron) } " in " (definition.zone) }
                    }
                    (action_fact(&definition.action))
                    @if !is_paused {
                        dt { "Next" }
                        dd { @for at in next_firings { div { (times.at_and_distance(at)) } } }
                    }
                }
            }
            .actions {
                @if is_paused {
                    (button("Resume", &format!("{here}/resume")))
                } @else {
                    (button("Pause", &format!("{here}/pause")))
                }
                (button("Fire now", &format!("{here}/trigger")))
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
        other => sentence(&other.to_string()),
    };
    html! {
        li.row {
            span.what.whole { (outcome) }
            span.facts { (times.at(firing.at)) }
        }
    }
}

pub async fn pause(door: Door, Path(name): Path<String>) -> Answer {
    let here = path("schedules", &name);
    door.call(PauseSchedule(name)).await?;
    go_to(&here)
}

pub async fn resume(door: Door, Path(name): Path<String>) -> Answer {
    let here = path("schedules", &name);
    door.call(ResumeSchedule(name)).await?;
    go_to(&here)
}

pub async fn trigger(door: Door, Path(name): Path<String>) -> Answer {
    let here = path("schedules", &name);
    door.call(TriggerSchedule(name)).await?;
    go_to(&here)
}
