//! Posts and jobs as rows of a list.

use ak::model::job::{JobRecord, JobStatus, JobSummary, Setback};
use ak::model::json::Json;
use ak::model::post::{Post, Status};
use ak::model::text::excerpt;
use ak::requests::{ListJobs, SummariseJobs};
use maud::{Markup, html};

use super::parts::{badge, number, path, toned_badge};
use super::times::Times;
use crate::handling::{Door, Problem};

const HEADLINE_CHARS: usize = 140;
const ERROR_EXCERPT_CHARS: usize = 160;
const CONTEXT_KEYS: usize = 6;
const CONTEXT_VALUE_CHARS: usize = 60;

pub fn headline(post: &Post) -> String {
    let content = &post.given.content;
    let text = content.details.title.as_deref().unwrap_or(&content.body);
    let headline = excerpt(&ak::markdown::without_guards(text), HEADLINE_CHARS);
    if headline.is_empty() {
        "(no text)".to_owned()
    } else {
        headline
    }
}

fn is_retrying(post: &Post, times: &Times) -> bool {
    let is_due = post.given.scheduled_at <= times.now;
    post.status == Status::Pending && post.last_error.is_some() && is_due
}

/// The post's last error, unless the post has been published since.
pub fn current_error(post: &Post) -> Option<&str> {
    match post.status {
        Status::Published => None,
        _ => post.last_error.as_deref(),
    }
}

pub fn post_row(post: &Post, times: &Times) -> Markup {
    html! {
        li id={ "post-" (post.given.id) } {
            a.row href=(path("posts", &post.given.id)) {
                span.what dir="auto" { (headline(post)) }
                span.facts {
                    span.channel { (post.given.target.channel) }
                    (times.at(post.given.scheduled_at))
                }
                (post_badge(post, times))
                @if let Some(error) = current_error(post) {
                    span.why { (excerpt(error, ERROR_EXCERPT_CHARS)) }
                }
            }
        }
    }
}

pub fn post_badge(post: &Post, times: &Times) -> Markup {
    if is_retrying(post, times) {
        badge("retrying")
    } else {
        badge(post.status)
    }
}

pub struct ListedJob {
    pub record: JobRecord,
    pub summary: JobSummary,
}

pub async fn list_jobs(door: &Door, query: ListJobs) -> Result<Vec<ListedJob>, Problem> {
    let records = door.call(query).await?;
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let ids = records.iter().map(|record| record.id.clone()).collect();
    let summaries = door.call(SummariseJobs(ids)).await?;
    let jobs = records.into_iter().zip(summaries);
    Ok(jobs
        .map(|(record, summary)| ListedJob { record, summary })
        .collect())
}

/// A job's status. One that is done is green only if nothing kept it from having its effect.
pub fn job_badge(job: &JobRecord, setback: Option<Setback>) -> Markup {
    match setback {
        Some(setback) if job.status == JobStatus::Done => match setback {
            Setback::PartlyRejected => toned_badge("warning", "partly rejected"),
            Setback::Rejected => toned_badge("warning", "rejected"),
            Setback::TimedOut => toned_badge("warning", "timed out"),
            Setback::PostRetrying => toned_badge("warning", "post not sent yet"),
            Setback::HookFailed => toned_badge("bad", "on_complete failed"),
            Setback::PostFailed => toned_badge("bad", "post failed"),
        },
        _ => badge(job.status),
    }
}

pub fn job_row(
    ListedJob {
        record: job,
        summary,
    }: &ListedJob,
    times: &Times,
) -> Markup {
    let finished = job.counts.done + job.counts.skipped;
    html! {
        li id={ "job-" (job.id) } {
            a.row href=(path("jobs", &job.id)) {
                span.what {
                    (job.name)
                    @if let Some(context) = &summary.context { " " span.soft { (context_excerpt(context)) } }
                }
                span.facts {
                    span { (number(finished)) " of " (number(job.counts.total)) " nodes" }
                    (times.at(job.created_at))
                }
                (job_badge(job, summary.setback))
                @if let Some(reason) = &job.parked { span.why { "It waits for " (reason) } }
            }
        }
    }
}

/// The first keys of a context with the start of their values, which tell one run of a DAG from another.
fn context_excerpt(context: &Json) -> String {
    let members = context.members().unwrap_or_default();
    let pairs: Vec<String> = members
        .iter()
        .take(CONTEXT_KEYS)
        .map(|(key, value)| excerpt(&format!("{key}: {}", value.as_text()), CONTEXT_VALUE_CHARS))
        .collect();
    pairs.join(", ")
}
