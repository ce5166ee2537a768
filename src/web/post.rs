//! One post: what it says, each attempt, and what it waits for.

pub mod actions;

use std::time::Duration;

use ak::model::post::{Attempt, Details, Origin, Outcome, PostId, Status};
use ak::requests::{GetPost, PostReport};
use http::Uri;
use maud::{Markup, html};

use super::layout::{Page, Section};
use super::parts::{BodyFormat, badge, empty, message, path, sentence};
use super::rows::{current_error, post_badge};
use super::times::Times;
use crate::handling::{Answer, Door, Path};

const REFRESH_WHILE_UNSENT: Duration = Duration::from_secs(1);
const REFRESH_AFTERWARDS: Duration = Duration::from_secs(15);

pub async fn show(door: Door, Path(id): Path<PostId>, uri: Uri) -> Answer {
    let report = door.call(GetPost(id)).await?;
    let times = Times::new(&door)?;
    let post = &report.post;
    let content = &post.given.content;
    let details = &content.details;
    let body = html! {
        @if let Some(error) = current_error(post) { p.notice.bad { "The last error: " (error) } }
        (wait_notice(&report, &times))
        .halves {
            section.card.padded {
                (message(details.title.as_deref(), &content.body, BodyFormat::of(details)))
            }
            section.card.padded { (facts(&report, &times)) }
        }
        (attempts(&report.history, details, &times))
    };
    let refresh = match post.status {
        Status::Pending | Status::Sending => REFRESH_WHILE_UNSENT,
        Status::Published | Status::Failed => REFRESH_AFTERWARDS,
    };
    let title = format!("Post to {}", post.given.target.channel);
    Ok(Page::new(Section::Posts, title)
        .with_badge(post_badge(post, &times))
        .with_actions(actions::buttons(&report, times.now))
        .live(&uri, &times, refresh)
        .show(body))
}

/// What the post waits for, if it waits.
fn wait_notice(report: &PostReport, times: &Times) -> Markup {
    if report.post.status == Status::Failed {
        return html! { p.notice { "It has failed, and is sent only if you retry it or give it a new time." } };
    }
    let Some(wait) = &report.wait else {
        return html! {};
    };
    let next_try = report.next_try.filter(|at| *at > times.now);
    html! {
        p.notice {
            (sentence(&format!("it waits for {wait}")))
            @if let Some(at) = next_try {
                @if report.down.is_some() { ". The next probe is " } @else { ", and goes out " }
                (times.distance(at))
            }
            "."
            @if let Some(down) = &report.down {
                " The channel went down " (times.distance(down.since)) ": " (down.error)
            }
        }
    }
}

fn facts(report: &PostReport, times: &Times) -> Markup {
    let given = &report.post.given;
    let details = &given.content.details;
    let attached: Vec<String> = details
        .attachments
        .iter()
        .map(|file| file.name.clone())
        .collect();
    html! {
        dl {
            dt { "Scheduled" } dd { (times.at_and_distance(given.scheduled_at)) }
            @if let Some(at) = given.expires_at {
                dt { "Expires" } dd { (times.at_and_distance(at)) }
            }
            dt { "Created" } dd { (times.at(given.created_at)) }
            @if let Some(origin) = &details.origin { dt { "From" } dd { (origin_link(origin)) } }
            @if let Some(url) = &given.target.url { dt { "URL" } dd { (url) } }
            (list_fact("Attached", &attached))
            (list_fact("Remote id", &report.remote_ids(Outcome::Delivered)))
            (list_fact("Retracted", &report.remote_ids(Outcome::Retracted)))
            dt { "Id" } dd { code { (given.id) } }
        }
    }
}

fn list_fact(name: &str, items: &[String]) -> Markup {
    html! { @if !items.is_empty() { dt { (name) } dd { (items.join(", ")) } } }
}

fn origin_link(origin: &Origin) -> Markup {
    match origin {
        Origin::Schedule(name) => html! { a href=(path("schedules", name)) { (origin) } },
        Origin::Job { id, node } => {
            html! { a href=(path("jobs", id)) { "Node " (node) " of job " (id) } }
        }
        _ => html! { (origin) },
    }
}

fn attempts(history: &[Attempt], details: &Details, times: &Times) -> Markup {
    html! {
        section.card {
            h2 { "Attempts" }
            @if history.is_empty() {
                (empty("None yet.", html! { "Each request and its reply will show here." }))
            }
            ul.rows { @for attempt in history { (attempt_row(attempt, details, times)) } }
        }
    }
}

fn attempt_row(attempt: &Attempt, details: &Details, times: &Times) -> Markup {
    html! {
        li.row {
            span.what {
                @if let Some(status) = attempt.http_status { "HTTP " (status) } @else { "No reply" }
            }
            span.facts {
                @if details.split { span { "message " (attempt.part) } }
                span { (attempt.duration_ms) " ms" }
                (times.at(attempt.at))
            }
            (badge(attempt.outcome))
            @if !attempt.reply.is_empty() { code.reply { (attempt.reply) } }
        }
    }
}
