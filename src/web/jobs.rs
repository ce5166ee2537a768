//! The lists of jobs, and what can be asked of one.

use std::time::Duration;

use ak::model::job::JobId;
use ak::requests::{ApproveTask, CancelJob, JobSet, ListJobs, RejectTask, RemoveJob, RetryJob};
use http::Uri;
use maud::{Markup, html};
use serde::Deserialize;

use super::fields::Fields;
use super::layout::go_to;
use super::layout::{Page, Section};
use super::parts::{Tab, Times, empty, job_row, next_page, path, tabs};
use crate::handling::{Answer, Door, Path, Query};

const PAGE_SIZE: usize = 50;
const REFRESH: Duration = Duration::from_secs(3);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Selection {
    among: JobSet,
    skip: u32,
}

pub async fn list(door: Door, uri: Uri, Query(selection): Query<Selection>) -> Answer {
    let among = selection.among;
    let skip = selection.skip as usize;
    let times = Times::new(&door)?;
    // One job more than a page holds shows whether there is a next page.
    let query = ListJobs {
        among,
        skip,
        limit: Some(PAGE_SIZE + 1),
        ..ListJobs::default()
    };
    let jobs = door.call(query).await?;
    let content = html! {
        .toolbar { (job_tabs(among)) }
        .card {
            @if jobs.is_empty() { (no_jobs(among)) }
            ul.rows { @for job in jobs.iter().take(PAGE_SIZE) { (job_row(job, &times)) } }
        }
        @if jobs.len() > PAGE_SIZE {
            (next_page(&format!("?among={among}&skip={}", skip + PAGE_SIZE)))
        }
    };
    Ok(Page::new(Section::Jobs, "Jobs")
        .refreshed(&uri, REFRESH)
        .show(content))
}

fn job_tabs(chosen: JobSet) -> Markup {
    let tab = |label, among| Tab {
        label,
        href: format!("?among={among}"),
        is_current: among == chosen,
    };
    tabs(&[
        tab("Open", JobSet::Registry),
        tab("To approve", JobSet::Waiting),
        tab("Failed", JobSet::Failed),
        tab("History", JobSet::History),
    ])
}

fn no_jobs(among: JobSet) -> Markup {
    match among {
        JobSet::Waiting => {
            let hint = html! { "A job shows here when it reaches an approval." };
            empty("Nothing to approve.", hint)
        }
        JobSet::Failed => {
            let hint = html! { "One that does stays here until it is retried or dismissed." };
            empty("No job has failed.", hint)
        }
        JobSet::Registry | JobSet::History => {
            let hint = html! {
                "Start one with " code { "ak dag submit FILE" }
                ", or from a " a href="/schedules" { "schedule" } "."
            };
            empty("No jobs here.", hint)
        }
    }
}

pub async fn approve(door: Door, Path(id): Path<JobId>, fields: Fields) -> Answer {
    let approval = ApproveTask {
        id,
        task: fields.text("node").into(),
        message: fields.edited("message").map(str::to_owned),
    };
    go_to(&path("jobs", door.call(approval).await?.id))
}

pub async fn reject(door: Door, Path(id): Path<JobId>, fields: Fields) -> Answer {
    let rejection = RejectTask {
        id,
        task: fields.text("node").into(),
        reason: fields.get("reason").map(str::to_owned),
    };
    go_to(&path("jobs", door.call(rejection).await?.id))
}

pub async fn cancel(door: Door, Path(id): Path<JobId>) -> Answer {
    go_to(&path("jobs", door.call(CancelJob(id)).await?.id))
}

pub async fn remove(door: Door, Path(id): Path<JobId>) -> Answer {
    go_to(&path("jobs", door.call(RemoveJob(id)).await?.id))
}

pub async fn retry(door: Door, Path(id): Path<JobId>) -> Answer {
    let here = path("jobs", &id);
    door.call(RetryJob {
        id,
        from: None,
        dag: None,
    })
    .await?;
    go_to(&here)
}
