//! One job: its approvals, context, posts, graph, timeline, results and log.

pub mod actions;
pub mod approvals;
mod log;
mod timeline;

use std::time::Duration;

use ak::dag::plot;
use ak::model::job::{JobId, JobRecord, without_credentials};
use ak::model::time::clock::Moment;
use ak::model::time::when::in_words;
use ak::requests::{InspectJob, InspectedJob, ListJobPosts, SomePosts, SummariseJobs};
use http::Uri;
use maud::{Markup, html};

use self::log::LogPage;
use super::layout::{Page, Section};
use super::parts::{context_list, graph_card, number, path, sentence};
use super::rows::{job_badge, post_row};
use super::times::Times;
use crate::handling::{Answer, Door, Path};

const MAX_APPROVALS: usize = 20;
const MAX_POSTS: usize = 20;
const REFRESH_WHILE_ACTIVE: Duration = Duration::from_secs(1);
const REFRESH_WHILE_POSTING: Duration = Duration::from_secs(2);
const REFRESH_AFTERWARDS: Duration = Duration::from_secs(5);

pub async fn show(door: Door, Path(id): Path<JobId>, uri: Uri) -> Answer {
    let times = Times::new(&door)?;
    let _lock = door.lock_if_large(&id).await?;
    let inspection = InspectJob {
        id: id.clone(),
        max_approvals: MAX_APPROVALS,
    };
    let InspectedJob {
        job,
        spec,
        approvals,
    } = door.call(inspection).await?;
    let drawing = if spec.nodes.len() <= timeline::MAX_NODES {
        Some(plot::svg(&spec, Some(&job))?)
    } else {
        None
    };
    let record = &job.record;
    let log = LogPage::read(&door, &uri, record).await?;
    let posts = door
        .call(ListJobPosts {
            job: id.clone(),
            limit: MAX_POSTS,
        })
        .await?;
    let summary = door
        .call(SummariseJobs(vec![id.clone()]))
        .await?
        .pop()
        .unwrap_or_default();
    let context = without_credentials(&job.context).unwrap_or_default();

    let here = path("jobs", &id);
    let content = html! {
        (byline(record, &times))
        @if let Some(error) = &record.error { p.notice.bad { (sentence(error)) } }
        @if let Some(reason) = &record.parked {
            p.notice.warning { (sentence(&format!("it waits for {reason}"))) }
        }
        @if let Some(list) = context_list(&context) { section #context .card.padded.stack { h2 { "Context" } (list) } }
        (approvals::cards(&here, &approvals, job.approvals().count(), &times))
        (posts_card(&posts, &times))
        #work .side-by-side {
            section.card.timeline { h2 { "Timeline and results" } (timeline::show(&job, times.now)) }
            @if let Some(svg) = drawing { (graph_card(svg)) }
        }
        (log.show(&here, &times))
    };
    let refresh = if record.status.is_active() {
        REFRESH_WHILE_ACTIVE
    } else if posts.counts.pending > 0 {
        REFRESH_WHILE_POSTING
    } else {
        REFRESH_AFTERWARDS
    };
    Ok(Page::new(Section::Jobs, &record.name)
        .with_badge(job_badge(record, summary.setback))
        .with_actions(actions::buttons(record, &spec))
        .live(&uri, &times, refresh)
        .show(content))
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

fn posts_card(posts: &SomePosts, times: &Times) -> Markup {
    let total = posts.counts.total();
    html! {
        @if total > 0 {
            section #posts .card {
                h2 {
                    "Posts"
                    span.hint {
                        (number(posts.counts.published)) " of " (number(total)) " published"
                        @if posts.counts.failed > 0 { ", " (number(posts.counts.failed)) " failed" }
                        @if total > MAX_POSTS as u64 { "; the first " (MAX_POSTS) " are shown" }
                    }
                }
                ul.rows { @for post in &posts.posts { (post_row(post, times)) } }
            }
        }
    }
}
