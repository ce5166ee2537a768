//! `queue show`: one post, each of its attempts, and what it waits for.

use ak::Caller::Local;
use ak::model::post::{Attempt, Outcome, PostId};
use ak::model::text::split::{Unit, truncate};
use ak::model::time::when;
use ak::requests::{GetPost, PostReport, PostView};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Session;
use super::output::{Facts, describe_time, table};
use crate::failure::Result;

const MAX_BODY_CHARS: usize = 4000;

pub async fn run(id: PostId, session: &Session) -> Result {
    let ak = session.open().await?;
    let report = ak.call(Local, GetPost(id)).await?;
    let post = &report.post.given;
    let zone = match post.zone.as_deref().map(when::zone) {
        Some(Ok(own_zone)) => own_zone,
        _ => ak.channels().settings.zone(None)?,
    };
    session
        .out
        .answer("content.queue_show", PostView::from(report.clone()), || {
            let mut sections = vec![
                facts(&report, &zone, ak.clock.now()),
                truncate(
                    post.content.body.trim_end(),
                    Unit::CodePoints,
                    MAX_BODY_CHARS,
                ),
            ];
            if !report.history.is_empty() {
                sections.push(attempts(&report.history, &zone));
            }
            if report.wait.is_some()
                && let Err(error) = ak.channels().resolve(&post.target)
            {
                sections.push(format!("This shell could not send it: {error}"));
            }
            sections.join("\n\n")
        })
}

fn facts(report: &PostReport, zone: &TimeZone, now: Timestamp) -> String {
    let post = &report.post;
    let given = &post.given;
    let details = &given.content.details;
    let time = |time: Timestamp| describe_time(time, zone, now);

    let mut facts = Facts::default();
    facts.add("Post", &given.id);
    facts.add("Status", post.status);
    facts.add("Channel", &given.target.channel);
    if let Some(url) = &given.target.url {
        facts.add("URL", url);
    }
    facts.add("Scheduled", time(given.scheduled_at));
    if let Some(at) = given.expires_at {
        facts.add("Expires", time(at));
    }
    if let Some(key) = &given.key {
        facts.add("Key", key);
    }
    if let Some(origin) = &details.origin {
        facts.add("From", origin);
    }
    facts.add("Attempts", post.attempts);
    for (name, outcome) in [
        ("Remote id", Outcome::Delivered),
        ("Retracted", Outcome::Retracted),
    ] {
        let ids = report.remote_ids(outcome).join(", ");
        if !ids.is_empty() {
            facts.add(name, ids);
        }
    }
    if !details.attachments.is_empty() {
        let names: Vec<&str> = details
            .attachments
            .iter()
            .map(|file| file.name.as_str())
            .collect();
        facts.add("Attached", names.join(", "));
    }
    if let Some(error) = &post.last_error {
        facts.add("Last error", error);
    }
    if let Some(wait) = report.wait {
        facts.add("Waits for", wait);
    }
    if let Some(down) = &report.down {
        facts.add(
            "Down since",
            format!("{}: {}", time(down.since), down.error),
        );
    }
    if let Some(at) = report.next_try
        && at > now
        && at != given.scheduled_at
    {
        facts.add("Next try", time(at));
    }
    if let Some(title) = &details.title {
        facts.add("Title", title);
    }
    facts.into_table()
}

fn attempts(history: &[Attempt], zone: &TimeZone) -> String {
    let mut rows = vec![["WHEN", "PART", "OUTCOME", "TOOK", "REPLY"].map(String::from)];
    for attempt in history {
        let reply = match attempt.http_status {
            Some(status) => format!("HTTP {status} {}", attempt.reply),
            None => attempt.reply.clone(),
        };
        rows.push([
            when::local(attempt.at, zone),
            attempt.part.to_string(),
            attempt.outcome.to_string(),
            format!("{}ms", attempt.duration_ms),
            reply,
        ]);
    }
    table(rows)
}
