//! The first page: whether ak is healthy, what is next, what failed, and what waits for approval.

use std::time::Duration;

use ak::Health;
use ak::model::health::{Concern, ConcernKind};
use ak::model::job::JobRecord;
use ak::model::post::{Post, Status};
use ak::model::schedule::Schedule;
use ak::requests::{
    Filter, GetHealth, Hour, JobSet, ListJobs, ListPostPage, ListSchedules, Overview,
    RecentActivity,
};
use http::Uri;
use jiff::Timestamp;
use maud::{Markup, html};

use super::layout::{Page, Section};
use super::parts::{Times, badge, empty, job_row, new_post, number, path, post_row, sentence};
use super::plots;
use crate::handling::{Answer, Door, Problem};

const ROWS: usize = 5;
const MAX_CONCERNS: usize = 10;
const HOURS_PLOTTED: u32 = 24;
const REFRESH: Duration = Duration::from_secs(5);

pub async fn show(door: Door, uri: Uri) -> Answer {
    let times = Times::new(&door)?;
    let page = Page::new(Section::Overview, "Overview")
        .with_actions(new_post())
        .refreshed(&uri, REFRESH);
    let Health { overview, concerns } = door.call(GetHealth).await?;
    let store_works = concerns
        .iter()
        .all(|concern| concern.kind != ConcernKind::Store);
    let overview = match overview {
        Some(overview) if store_works => overview,
        _ => return Ok(page.show(notices(&concerns))),
    };

    let hours = door.call(RecentActivity(HOURS_PLOTTED)).await?;
    let next_posts = first_posts(&door, Status::Pending).await?;
    let failed_posts = first_posts(&door, Status::Failed).await?;
    let waiting_jobs = first_jobs(&door, JobSet::Waiting).await?;
    let failed_jobs = first_jobs(&door, JobSet::Failed).await?;
    let next_schedules = door.call(ListSchedules::Soonest(ROWS)).await?;

    let content = html! {
        @if concerns.is_empty() { (all_is_well(&overview, &times)) } @else { (notices(&concerns)) }
        (figures(&overview, &hours))
        @if !waiting_jobs.is_empty() {
            section.card {
                h2 { "Waiting for you" }
                ul.rows { @for job in &waiting_jobs { (job_row(job, &times)) } }
            }
        }
        .halves {
            (up_next(&next_posts, &next_schedules, &times))
            (failures(&failed_jobs, &failed_posts, &times))
            section.card {
                h2 { "Deliveries" span.hint { "by the hour" } }
                (plots::deliveries(&hours, &times))
            }
            section.card {
                h2 { "Lateness" span.hint { "from a post’s time to its request" } }
                (plots::lateness(&hours, &times))
            }
        }
        p.hint {
            "Times are in " (times.zone_name())
            ". Daemons on this store: " (overview.daemons.len()) "."
        }
    };
    Ok(page.show(content))
}

/// The posts in `status` that matter most: the next of those pending, and otherwise the latest.
async fn first_posts(door: &Door, status: Status) -> Result<Vec<Post>, Problem> {
    let filter = Filter {
        status: Some(status),
        latest_first: status != Status::Pending,
        limit: Some(ROWS as u64),
        ..Filter::default()
    };
    Ok(door.call(ListPostPage(filter)).await?.posts)
}

async fn first_jobs(door: &Door, among: JobSet) -> Result<Vec<JobRecord>, Problem> {
    let query = ListJobs {
        among,
        limit: Some(ROWS),
        ..ListJobs::default()
    };
    door.call(query).await
}

fn notices(concerns: &[Concern]) -> Markup {
    let left_out = concerns.len().saturating_sub(MAX_CONCERNS);
    html! {
        @for concern in concerns.iter().take(MAX_CONCERNS) {
            p.notice.bad role="status" { (sentence(&concern.text)) }
        }
        @if left_out > 0 {
            p.hint { "And " (number(left_out)) " more; " code { "ak status" } " lists them all." }
        }
    }
}

fn all_is_well(overview: &Overview, times: &Times) -> Markup {
    html! {
        p.notice.good role="status" {
            strong { "Running, and on time." }
            @if let Some(at) = overview.next_due {
                " The next post or firing is " (times.distance(at)) "."
            }
        }
    }
}

fn figures(overview: &Overview, hours: &[Hour]) -> Markup {
    let counts = overview.counts;
    let published = hours.iter().map(|hour| hour.activity.published).sum();
    html! {
        .figures {
            (figure(counts.pending + counts.sending, "Queued", "/posts?status=pending", ""))
            (figure(published, "Published in 24 hours", "/posts?status=published", ""))
            (figure(counts.failed, "Failed posts", "/posts?status=failed", "failed"))
            (figure(overview.jobs_waiting, "Jobs to approve", "/jobs?among=waiting", "waiting"))
        }
    }
}

/// A count that links to its list. `alert_class` colours it, unless the count is zero.
fn figure(count: u64, label: &str, href: &str, alert_class: &str) -> Markup {
    let class = if count > 0 { alert_class } else { "" };
    html! { a class={ "card figure " (class) } href=(href) { b { (number(count)) } (label) } }
}

/// The next posts and firings, in one list by time.
fn up_next(posts: &[Post], schedules: &[Schedule], times: &Times) -> Markup {
    let mut rows: Vec<(Timestamp, Markup)> = Vec::new();
    for post in posts {
        rows.push((post.given.scheduled_at, post_row(post, times)));
    }
    for schedule in schedules {
        if let Some(at) = schedule.next_at {
            rows.push((at, firing_row(&schedule.name, at, times)));
        }
    }
    rows.sort_by_key(|(at, _)| *at);
    rows.truncate(ROWS);
    let hint = html! {
        a href="/compose" { "Write a post" }
        ", or import a sheet with " code { "ak content queue import" } "."
    };
    html! {
        section.card {
            h2 { "Up next" a href="/calendar" { "Calendar" } }
            @if rows.is_empty() { (empty("Nothing is queued.", hint)) }
            ul.rows { @for (_, row) in rows { (row) } }
        }
    }
}

fn firing_row(schedule: &str, at: Timestamp, times: &Times) -> Markup {
    html! {
        li {
            a.row href=(path("schedules", schedule)) {
                span.what { (schedule) }
                span.facts { (times.at(at)) }
                (badge("recurring"))
            }
        }
    }
}

fn failures(jobs: &[JobRecord], posts: &[Post], times: &Times) -> Markup {
    let hint = html! { "Posts and jobs that need another try will show here." };
    html! {
        section.card {
            h2 { "Failed" a href="/posts?status=failed" { "All" } }
            @if jobs.is_empty() && posts.is_empty() { (empty("Nothing has failed.", hint)) }
            ul.rows {
                @for job in jobs { (job_row(job, times)) }
                @for post in posts { (post_row(post, times)) }
            }
        }
    }
}
