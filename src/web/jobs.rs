//! The lists of jobs.

use std::time::Duration;

use ak::requests::{JobSet, ListJobs};
use http::Uri;
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{Page, Section};
use super::parts::{Tab, empty, pager, tabs};
use super::rows::{job_row, list_jobs};
use super::times::Times;
use crate::handling::{Answer, Door, Query};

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
    let jobs = list_jobs(&door, query).await?;
    let link = |skip: usize| format!("?among={among}&skip={skip}");
    let previous = (skip > 0).then(|| link(skip.saturating_sub(PAGE_SIZE)));
    let next = (jobs.len() > PAGE_SIZE).then(|| link(skip + PAGE_SIZE));
    let content = html! {
        .toolbar { (job_tabs(among)) }
        .card {
            @if jobs.is_empty() { (no_jobs(among)) }
            ul.rows { @for job in jobs.iter().take(PAGE_SIZE) { (job_row(job, &times)) } }
        }
        (pager(previous, "", next))
    };
    Ok(Page::new(Section::Jobs, "Jobs")
        .with_actions(html! { a.button.primary href="/dags" { "Start a job" } })
        .live(&uri, &times, REFRESH)
        .show(content))
}

fn job_tabs(chosen: JobSet) -> Markup {
    let tab = |label, among| Tab {
        label,
        count: None,
        href: format!("?among={among}"),
        is_current: among == chosen,
    };
    tabs(
        "Jobs",
        &[
            tab("Open", JobSet::Registry),
            tab("To approve", JobSet::Waiting),
            tab("Failed", JobSet::Failed),
            tab("History", JobSet::History),
        ],
    )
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
                a href="/dags" { "Start one" } " here, with " code { "ak dag submit FILE" }
                ", or from a " a href="/schedules" { "schedule" } "."
            };
            empty("No jobs here.", hint)
        }
    }
}
