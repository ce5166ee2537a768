//! The first page: whether ak is healthy, what is next, what failed, and what waits for approval.

use std::time::Duration;

use ak::Health;
use ak::model::health::{Concern, ConcernKind};
use ak::model::post::{Post, Status};
use ak::model::schedule::Schedule;
use ak::model::text::count;
use ak::requests::{
    Filter, GetHealth, Hour, JobSet, ListJobs, ListPostPage, ListSchedules, Overview,
    RecentActivity,
};
use http::Uri;
use jiff::Timestamp;
use maud::{Markup, html};

use super::firings::NextFiring;
use super::layout::{Page, Section};
use super::parts::{empty, new_post, number, sentence};
use super::plots;
use super::rows::{ListedJob, job_row, list_jobs, post_row};
use super::times::Times;
use crate::handling::{Answer, Door, Problem};

const ROWS: usize = 5;
const MAX_CONCERNS: usize = 10;
const HOURS_PLOTTED: u32 = 24;
const REFRESH: Duration = Duration::from_secs(5);

pub async fn show(door: Door, uri: Uri) -> Answer {
    let times = Times::new(&door)?;
    let page = Page::new(Section::Overview, "Overview")
        .with_actions(new_post())
        .live(&uri, &times, REFRESH);
    let Health { overview, concerns } = door.call(GetHealth).await?;
    let store_works = concerns
        .iter()
        .all(|concern| concern.kind != ConcernKind::Store);
    let overview = match overview {
        Some(overview) if store_works => overview,
        _ => return Ok(page.show(notices(&concerns))),
    };

    let hours = door.call(RecentActivity(HOURS_PLOTTED)).await?;
    let mut next_posts = first_posts(&door, Status::Sending).await?;
    next_posts.extend(first_posts(&door, Status::Pending).await?);
    let failed_posts = first_posts(&door, Status::Failed).await?;
    let waiting_jobs = first_jobs(&door, JobSet::Waiting).await?;
    let failed_jobs = first_jobs(&door, JobSet::Failed).await?;
    let next_schedules = door.call(ListSchedules::Soonest(ROWS)).await?;

    let content = html! {
        @if concerns.is_empty() { (verdict(&overview, &times)) } @else { (notices(&concerns)) }
        (figures(&overview, &hours))
        @if !waiting_jobs.is_empty() {
            section #waiting .card {
                h2 { "Waiting for you" (link_to_all(overview.jobs_waiting, "job", "/jobs?among=waiting")) }
                ul.rows { @for job in &waiting_jobs { (job_row(job, &times)) } }
            }
        }
        .halves {
            (up_next(&next_posts, &next_schedules, &times))
            (failures(&overview, &failed_jobs, &failed_posts, &times))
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

/// The posts in `status` that matter most: the latest of those that failed, and otherwise the next.
async fn first_posts(door: &Door, status: Status) -> Result<Vec<Post>, Problem> {
    let filter = Filter {
        status: Some(status),
        latest_first: status == Status::Failed,
        limit: Some(ROWS as u64),
        ..Filter::default()
    };
    Ok(door.call(ListPostPage(filter)).await?.posts)
}

async fn first_jobs(door: &Door, among: JobSet) -> Result<Vec<ListedJob>, Problem> {
    let query = ListJobs {
        among,
        limit: Some(ROWS),
        ..ListJobs::default()
    };
    list_jobs(door, query).await
}

fn notices(concerns: &[Concern]) -> Markup {
    let left_out = concerns.len().saturating_sub(MAX_CONCERNS);
    html! {
        @for concern in concerns.iter().take(MAX_CONCERNS) {
            p.notice.bad { (sentence(&concern.text)) }
        }
        @if left_out > 0 {
            p.hint { "And " (number(left_out)) " more; " code { "ak status" } " lists them all." }
        }
    }
}

/// What is said when nothing keeps ak from working. It is green only if no failure waits for a person either.
fn verdict(overview: &Overview, times: &Times) -> Markup {
    let mut failures = Vec::new();
    if overview.counts.failed > 0 {
        failures.push(count(overview.counts.failed, "failed post"));
    }
    if overview.jobs_failed > 0 {
        failures.push(count(overview.jobs_failed, "failed job"));
    }
    html! {
        p.notice.verdict.good[failures.is_empty()].warning[!failures.is_empty()] {
            @if failures.is_empty() {
                strong { "Running, and on time." }
            } @else {
                strong { "Running, with " (failures.join(" and ")) "." }
            }
            @if let Some(at) = overview.next_due { " The next post or firing is " (times.distance(at)) "." }
        }
    }
}

fn figures(overview: &Overview, hours: &[Hour]) -> Markup {
    let counts = overview.counts;
    let published = hours.iter().map(|hour| hour.activity.published).sum();
    html! {
        .figures {
            (figure(counts.pending, "Queued", "/posts?status=pending", ""))
            (figure(counts.sending, "Being sent", "/posts?status=sending", ""))
            (figure(published, "Published in 24 hours", "/posts?status=published", ""))
            (figure(counts.failed, "Failed posts", "/posts?status=failed", "failed"))
            (figure(overview.jobs_failed, "Failed jobs", "/jobs?among=failed", "failed"))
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
            let firing = NextFiring {
                at,
                schedule: &schedule.name,
            };
            rows.push((at, firing.row(times)));
        }
    }
    rows.sort_by_key(|(at, _)| *at);
    rows.truncate(ROWS);
    let hint = html! {
        a href="/compose" { "Write a post" }
        ", or import a sheet with " code { "ak content queue import" } "."
    };
    html! {
        section #up-next .card {
            h2 { "Up next" a href="/calendar" { "Calendar" } }
            @if rows.is_empty() { (empty("Nothing is queued.", hint)) }
            ul.rows { @for (_, row) in rows { (row) } }
        }
    }
}

fn link_to_all(total: u64, noun: &str, href: &str) -> Markup {
    html! { @if total > 0 { a href=(href) { (count(total, noun)) " in all" } } }
}

fn failures(overview: &Overview, jobs: &[ListedJob], posts: &[Post], times: &Times) -> Markup {
    let hint = html! { "Posts and jobs that need another try will show here." };
    html! {
        section #failed .card {
            h2 {
                "Failed"
                span.links {
                    (link_to_all(overview.jobs_failed, "job", "/jobs?among=failed"))
                    (link_to_all(overview.counts.failed, "post", "/posts?status=failed"))
                }
            }
            @if jobs.is_empty() && posts.is_empty() { (empty("Nothing has failed.", hint)) }
            ul.rows {
                @for job in jobs { (job_row(job, times)) }
                @for post in posts { (post_row(post, times)) }
            }
        }
    }
}
