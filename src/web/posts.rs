//! The list of posts.

use std::time::Duration;

use ak::model::post::Status;
use ak::requests::{Filter, ListPostPage};
use http::Uri;
use maud::{Markup, html};

use super::day::Day;
use super::fields::Fields;
use super::layout::{Page, Section};
use super::parts::{Tab, Times, empty, new_post, next_page, post_row, tabs};
use crate::handling::{Answer, Door, Problem};

const PAGE_SIZE: u64 = 50;
const REFRESH: Duration = Duration::from_secs(10);

pub async fn list(door: Door, uri: Uri) -> Answer {
    let times = Times::new(&door)?;
    let mut query = Fields::of_query(&uri);
    let day = query
        .get("day")
        .map(|text| Day::parse(text, &times))
        .transpose()?;
    let default_status = if day.is_some() { "all" } else { "pending" };
    let chosen_status = query.get("status").unwrap_or(default_status).to_owned();
    let filter = filter(&query, &chosen_status, day.as_ref())?;
    let page = door.call(ListPostPage(filter)).await?;

    // The tabs lead to the first page of their lists.
    query.remove("after");
    let content = html! {
        @if let Some(text) = done_notice(&query) { p.notice.good role="status" { (text) } }
        .toolbar {
            (status_tabs(&query, &chosen_status))
            (channel_filter(&door, &query, &["status", "day"]))
        }
        .card {
            @if page.posts.is_empty() { (no_posts()) }
            ul.rows { @for post in &page.posts { (post_row(post, &times)) } }
        }
        @if let Some(cursor) = page.next_cursor() {
            (next_page(&query.query_with("after", &cursor.to_string())))
        }
    };
    let title = match day {
        Some(day) => day.date.strftime("%A %-d %B %Y").to_string(),
        None => "Posts".to_owned(),
    };
    Ok(Page::new(Section::Posts, title)
        .with_actions(new_post())
        .refreshed(&uri, REFRESH)
        .show(content))
}

fn filter(query: &Fields, chosen_status: &str, day: Option<&Day>) -> Result<Filter, Problem> {
    // A word that is no status, such as `all`, selects every post.
    let status = chosen_status.parse::<Status>().ok();
    let after = query.get("after").map(str::parse).transpose();
    Ok(Filter {
        status,
        channel: query.get("channel").map(str::to_owned),
        limit: Some(PAGE_SIZE),
        after: after.map_err(Problem::invalid)?,
        latest_first: day.is_none() && status != Some(Status::Pending),
        during: day.map(|day| day.period.clone()),
    })
}

/// What to say about the action that has led to this page.
fn done_notice(query: &Fields) -> Option<&'static str> {
    match query.get("done")? {
        "cancelled" => Some("The post was removed."),
        "removed" => Some("The post's record was removed."),
        _ => None,
    }
}

fn status_tabs(query: &Fields, chosen: &str) -> Markup {
    let tab = |label, status| Tab {
        label,
        href: query.query_with("status", status),
        is_current: status == chosen,
    };
    tabs(&[
        tab("Queued", "pending"),
        tab("Published", "published"),
        tab("Failed", "failed"),
        tab("All", "all"),
    ])
}

fn no_posts() -> Markup {
    let hint = html! {
        "Try another filter, or " a href="/compose" { "write a post" }
        ". A recurring post shows here once it has fired."
    };
    empty("No posts here.", hint)
}

/// A form that picks a channel, and keeps the fields of `query` that are named in `kept`.
pub fn channel_filter(door: &Door, query: &Fields, kept: &[&str]) -> Markup {
    let channels = door.channels();
    let chosen = query.get("channel");
    let mut names: Vec<&str> = channels
        .settings
        .channels
        .keys()
        .map(String::as_str)
        .collect();
    if let Some(name) = chosen
        && !names.contains(&name)
    {
        names.push(name);
    }
    html! {
        form.filter hx-morph-skip {
            @for name in kept {
                @if let Some(value) = query.get(name) {
                    input type="hidden" name=(name) value=(value);
                }
            }
            select name="channel" aria-label="Channel" {
                option value="" { "All channels" }
                @for name in names { option selected[chosen == Some(name)] { (name) } }
            }
            button { "Filter" }
        }
    }
}
