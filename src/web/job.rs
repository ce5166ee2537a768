//! One job: its approvals, graph, timeline, results and log.

mod timeline;

use std::time::Duration;

use ak::dag::plot;
use ak::model::job::{Job, JobId, JobRecord, JobStatus, LogLine, TaskName};
use ak::model::json::Json;
use ak::model::text::printable;
use ak::model::time::clock::Moment;
use ak::model::time::when::in_words;
use ak::requests::{GetJobWithSpec, JobWithSpec, ReadLog};
use http::Uri;
use maud::{Markup, PreEscaped, html};

use super::fields::{Fields, digest};
use super::layout::{Page, Section};
use super::parts::{Times, badge, button, confirmed, number, path, sentence};
use crate::handling::{Answer, Door, Path, Problem};

/// A job with more nodes than this has no drawing, and its timeline is cut short.
const MAX_NODES: usize = 150;
const SMALL_GRAPH_NODES: usize = 10;
const MAX_APPROVALS: usize = 20;
const MIN_MESSAGE_ROWS: usize = 4;
const MAX_MESSAGE_ROWS: usize = 16;
const LOG_PAGE_LINES: i64 = 200;
const REFRESH_WHILE_ACTIVE: Duration = Duration::from_secs(1);
const REFRESH_AFTERWARDS: Duration = Duration::from_secs(15);

pub async fn show(door: Door, Path(id): Path<JobId>, uri: Uri) -> Answer {
    let times = Times::new(&door)?;
    let _lock = door.lock_if_large(&id).await?;
    let JobWithSpec { job, spec } = door.call(GetJobWithSpec(id.clone())).await?;
    let drawing = if spec.nodes.len() <= MAX_NODES {
        Some(plot::svg(&spec, Some(&job))?)
    } else {
        None
    };
    let record = &job.record;
    let log = LogPage::read(&door, &uri, record).await?;

    let here = path("jobs", &id);
    let content = html! {
        (byline(record, &times))
        @if let Some(error) = &record.error { p.notice.bad { (sentence(error)) } }
        @if let Some(reason) = &record.parked {
            p.notice { (sentence(&format!("it waits for {reason}"))) }
        }
        #approvals {
            @for (task, message) in job.approvals().take(MAX_APPROVALS) {
                (approval(&here, &task, message))
            }
        }
        #work .halves.graphed[drawing.is_some()] {
            section.card { h2 { "Timeline and results" } (timeline::show(&job, times.now)) }
            @if let Some(svg) = drawing { (graph(&job, svg)) }
        }
        (log.show(&here, &times))
    };
    let refresh = if record.status.is_active() {
        REFRESH_WHILE_ACTIVE
    } else {
        REFRESH_AFTERWARDS
    };
    Ok(Page::new(Section::Jobs, &record.name)
        .with_badge(badge(record.status))
        .with_actions(actions(record, &here))
        .refreshed(&uri, refresh)
        .show(content))
}

fn actions(job: &JobRecord, here: &str) -> Markup {
    let status = job.status;
    let can_retry = matches!(status, JobStatus::Failed | JobStatus::Stopped);
    let can_dismiss = status == JobStatus::Failed && job.in_registry;
    let can_cancel = matches!(
        status,
        JobStatus::Running | JobStatus::Waiting | JobStatus::Stopped
    );
    html! {
        @if can_retry { (button("Retry", &format!("{here}/retry"))) }
        @if can_dismiss { (button("Dismiss", &format!("{here}/remove"))) }
        @if can_cancel {
            (confirmed("Cancel job", "The job will end for good.", &format!("{here}/cancel")))
        }
    }
}

fn byline(job: &JobRecord, times: &Times) -> Markup {
    html! {
        p.byline {
            span { "Started " (times.at(job.created_at)) }
            @if let Some(end) = job.completed_at {
                span { "took " (in_words(end.after(job.created_at))) }
            }
            @if let Some(name) = &job.schedule {
                span { "from " a href=(path("schedules", name)) { (name) } }
            }
            @if !job.usage.is_zero() { span { (number(job.usage.total())) " tokens" } }
            code { (job.id) }
        }
    }
}

fn graph(job: &Job, svg: String) -> Markup {
    let is_small = job.nodes.len() <= SMALL_GRAPH_NODES;
    html! {
        section.card {
            h2 { "Graph" }
            .graph.small[is_small] tabindex="0" { (PreEscaped(svg)) }
        }
    }
}

fn approval(job_path: &str, task: &TaskName, message: &Json) -> Markup {
    let text = message.for_people();
    // A refresh leaves the card alone, edits and all, for as long as its id stays the same.
    // The id changes with the message.
    let card_id = format!("ask{}", digest(&format!("{task} {text}")));
    let problem_id = format!("{card_id}-problem");
    // htmx sends the forms without leaving the page, so that edits to any message are kept.
    let form = |class: &str, verb: &str, inputs: Markup| {
        let action = format!("{job_path}/{verb}");
        html! {
            form class=(class) method="post" action=(action)
                hx-post=(action) hx-target="main" hx-select="main" hx-swap="outerMorph"
                "hx-status:4xx"={ "target:#" (problem_id) " select:.notice swap:innerHTML" }
            {
                input type="hidden" name="node" value=(task);
                (inputs)
            }
        }
    };
    let rows = text
        .lines()
        .count()
        .clamp(MIN_MESSAGE_ROWS, MAX_MESSAGE_ROWS);
    let approve_inputs = html! {
        input type="hidden" name="message-was" value=(digest(&text));
        textarea name="message" rows=(rows) aria-label="The message" dir="auto" { "\n" (text) }
        button.primary { "Approve" }
    };
    let reject_inputs = html! {
        input name="reason" placeholder="Reason, if any" aria-label="The reason for rejecting it";
        button.danger { "Reject" }
    };
    html! {
        section id=(card_id) .card.approval hx-morph-skip {
            h2 { span { "Approve " code { (task) } "?" } span.hint { "You can edit it first." } }
            .problem id=(problem_id) {}
            (form("stack", "approve", approve_inputs))
            (form("filter", "reject", reject_inputs))
        }
    }
}

/// The last lines of a job's log, or those up to the `line` in the query.
struct LogPage {
    /// The number of the line before this page.
    after: i64,
    has_later_lines: bool,
    lines: Vec<LogLine>,
}

impl LogPage {
    async fn read(door: &Door, uri: &Uri, job: &JobRecord) -> Result<Self, Problem> {
        let last_line = match Fields::of_query(uri).text("line").parse::<u32>() {
            Ok(line) => i64::from(line),
            Err(_) => job.log_lines,
        };
        let after = (last_line - LOG_PAGE_LINES).max(0);
        let read = ReadLog {
            after,
            ..ReadLog::new(job.id.clone())
        };
        let mut lines = door.call(read).await?.lines;
        lines.truncate(LOG_PAGE_LINES as usize);
        Ok(Self {
            after,
            has_later_lines: last_line < job.log_lines,
            lines,
        })
    }

    fn show(&self, job_path: &str, times: &Times) -> Markup {
        html! {
            section #log .card {
                h2 {
                    "Log"
                    @if self.after > 0 {
                        a href={ "?line=" (self.after) "#log" } { "Earlier lines" }
                    }
                    @if self.has_later_lines { a href={ (job_path) "#log" } { "Latest lines" } }
                }
                ol.log { @for line in &self.lines { (log_line(line, times)) } }
            }
        }
    }
}

fn log_line(line: &LogLine, times: &Times) -> Markup {
    html! {
        li {
            time { (times.format(line.at, "%H:%M:%S")) }
            b { (line.node.as_deref().unwrap_or("job")) }
            span {
                span class={ "event " (line.event) } { (line.event) }
                " "
                (printable(&line.text))
            }
        }
    }
}
