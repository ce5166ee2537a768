//! The list of posts.

pub mod filters;

use std::time::Duration;

use ak::model::post::search::Search;
use ak::model::post::{Post, Status};
use ak::model::text::count;
use ak::model::time::period;
use ak::requests::{CountPosts, Counts, Cursor, Filter, ListPostPage, PostPage};
use http::Uri;
use maud::{Markup, html};

use super::day::Day;
use super::fields::Fields;
use super::firings::Upcoming;
use super::layout::{Page, Section};
use super::parts::{Tab, empty, new_post, number, pager, tabs};
use super::rows::post_row;
use super::times::Times;
use crate::handling::{Answer, Door, Problem};

const PAGE_SIZE: u64 = 50;
const MAX_FIRINGS: usize = 100;
const REFRESH: Duration = Duration::from_secs(10);
/// A search may read many posts.
const SEARCH_REFRESH: Duration = Duration::from_secs(60);

pub async fn list(door: Door, uri: Uri) -> Answer {
    let times = Times::new(&door)?;
    let mut query = Fields::of_query(&uri);
    let day = query
        .get("day")
        .map(|text| Day::parse(text, &times))
        .transpose()?;
    let controls = html! {
        (filters::search(&query))
        (filters::channel(&door, &query))
        @if day.is_none() { (filters::dates(&query)) }
    };
    let filter_form = filters::form(&query, &["status", "day"], controls);
    let filter = match filter(&query, day.as_ref(), &times) {
        Ok(filter) => filter,
        Err(problem) => {
            return Ok(Page::new(Section::Posts, "Posts")
                .with_problem(Some(&problem))
                .show(filter_form));
        }
    };
    let page = Slice::read(&door, &filter, &query).await?;
    // The counts know nothing of a search, so they are left out beside one.
    let counts = match filter.search {
        Some(_) => None,
        None => {
            let counting = CountPosts {
                channel: filter.channel.clone(),
                during: filter.during.clone(),
            };
            Some(door.call(counting).await?)
        }
    };
    let firings = match &day {
        Some(day) if could_list_firings(&filter) => firings(&door, day, &filter, &times).await?,
        _ => None,
    };

    // Each link sets its own place in the list, or leads to the start.
    query.remove("after");
    query.remove("before");
    let link = |name, cursor: Option<Cursor>| {
        cursor.map(|cursor| query.query_with(name, &cursor.to_string()))
    };
    let content = html! {
        .toolbar { (status_tabs(&query, &filter, counts)) }
        (filter_form)
        @if !page.posts.is_empty() {
            .card { ul.rows { @for post in &page.posts { (post_row(post, &times)) } } }
        } @else if firings.is_none() {
            .card { (no_posts(&page, &filter)) }
        }
        (pager(link("before", page.previous), &summary(&page, &filter, counts), link("after", page.next)))
        @if let Some(firings) = firings { (firings) }
    };
    let title = match day {
        Some(day) => day.date.strftime("%A %-d %B %Y").to_string(),
        None => "Posts".to_owned(),
    };
    let refresh = if filter.search.is_some() {
        SEARCH_REFRESH
    } else {
        REFRESH
    };
    Ok(Page::new(Section::Posts, title)
        .with_actions(new_post())
        .live(&uri, &times, refresh)
        .show(content))
}

fn filter(query: &Fields, day: Option<&Day>, times: &Times) -> Result<Filter, Problem> {
    let during = match day {
        Some(day) => Some(day.period.clone()),
        None => period::between(query.get("from"), query.get("to"), &times.zone, times.now)?,
    };
    let search = Search::new(query.text("search"));
    let status = match query.get("status") {
        // A word that is no status, such as `all`, selects every post.
        Some(word) => word.parse().ok(),
        None if during.is_some() || search.is_some() => None,
        None => Some(Status::Pending),
    };
    Ok(Filter {
        status,
        channel: query.get("channel").map(str::to_owned),
        limit: Some(PAGE_SIZE),
        after: None,
        latest_first: during.is_none()
            && !matches!(status, Some(Status::Pending | Status::Sending)),
        during,
        search,
    })
}

/// One page of the list, with the places from which the pages before and after it go on.
struct Slice {
    posts: Vec<Post>,
    previous: Option<Cursor>,
    next: Option<Cursor>,
}

impl Slice {
    async fn read(door: &Door, filter: &Filter, query: &Fields) -> Result<Self, Problem> {
        let cursor = |name| {
            query
                .get(name)
                .map(str::parse::<Cursor>)
                .transpose()
                .map_err(Problem::invalid)
        };
        if let Some(before) = cursor("before")? {
            let backwards = Filter {
                after: Some(before),
                latest_first: !filter.latest_first,
                ..filter.clone()
            };
            let mut page = door.call(ListPostPage(backwards)).await?;
            // A page that reaches the start of the list gives way to the first page, which is full.
            if let Some(previous) = more_after(door, filter, &page, !filter.latest_first).await? {
                page.posts.reverse();
                return Ok(Self {
                    previous: Some(previous),
                    next: page.first.or(Some(before)),
                    posts: page.posts,
                });
            }
        }
        let after = cursor("after")?;
        let page = door
            .call(ListPostPage(Filter {
                after,
                ..filter.clone()
            }))
            .await?;
        Ok(Self {
            previous: after.map(|after| page.first.unwrap_or(after)),
            next: more_after(door, filter, &page, filter.latest_first).await?,
            posts: page.posts,
        })
    }
}

/// Where the list goes on after `page`, unless it is known to end there.
async fn more_after(
    door: &Door,
    filter: &Filter,
    page: &PostPage,
    latest_first: bool,
) -> Result<Option<Cursor>, Problem> {
    let Some(cursor) = page.next_cursor() else {
        return Ok(None);
    };
    let one_more = Filter {
        after: Some(cursor),
        limit: Some(1),
        latest_first,
        ..filter.clone()
    };
    let more = door.call(ListPostPage(one_more)).await?;
    if more.posts.is_empty() && !more.is_full {
        Ok(None)
    } else {
        Ok(Some(cursor))
    }
}

fn shown_count(mut counts: Counts, status: Option<Status>, filter: &Filter) -> String {
    let count = match status {
        Some(status) => *counts.of(status),
        None => counts.total(),
    };
    if filter.during.is_some() {
        filters::count_in_period(count)
    } else {
        number(count)
    }
}

fn summary(page: &Slice, filter: &Filter, counts: Option<Counts>) -> String {
    let shown = page.posts.len() as u64;
    let is_whole_list = page.previous.is_none() && page.next.is_none();
    match counts {
        _ if shown == 0 => String::new(),
        _ if is_whole_list => count(shown, "post"),
        Some(counts) => format!(
            "{shown} of {} posts",
            shown_count(counts, filter.status, filter)
        ),
        None => format!("{} on this page", count(shown, "post")),
    }
}

fn status_tabs(query: &Fields, filter: &Filter, counts: Option<Counts>) -> Markup {
    let tab = |label, status: Option<Status>| Tab {
        label,
        count: counts.map(|counts| shown_count(counts, status, filter)),
        href: query.query_with(
            "status",
            &status.map_or("all".to_owned(), |status| status.to_string()),
        ),
        is_current: status == filter.status,
    };
    let all = [
        tab("Queued", Some(Status::Pending)),
        tab("Sending", Some(Status::Sending)),
        tab("Published", Some(Status::Published)),
        tab("Failed", Some(Status::Failed)),
        tab("All", None),
    ];
    tabs("Status", &all)
}

fn no_posts(page: &Slice, filter: &Filter) -> Markup {
    if filter.search.is_some() && page.next.is_some() {
        return empty(
            "None found so far.",
            html! { "The next page searches on. Dates or a channel make it quicker." },
        );
    }
    let hint = html! {
        "Try another filter, or " a href="/compose" { "write a post" }
        ". A recurring post shows here once it has fired."
    };
    empty("No posts here.", hint)
}

fn could_list_firings(filter: &Filter) -> bool {
    filter.search.is_none() && matches!(filter.status, None | Some(Status::Pending))
}

/// The firings that `day` still has ahead, if there are any.
async fn firings(
    door: &Door,
    day: &Day,
    filter: &Filter,
    times: &Times,
) -> Result<Option<Markup>, Problem> {
    let upcoming = Upcoming::load(door, filter.channel.as_deref()).await?;
    let firings = upcoming.within(&day.period, times.now, MAX_FIRINGS + 1);
    if firings.is_empty() {
        return Ok(None);
    }
    Ok(Some(html! {
        section #firings .card {
            h2 { "Firings to come" }
            ul.rows { @for firing in firings.iter().take(MAX_FIRINGS) { (firing.row(times)) } }
        }
        @if firings.len() > MAX_FIRINGS { p.hint { "These are the first " (MAX_FIRINGS) " firings of the day." } }
        (upcoming.caveat())
    }))
}
