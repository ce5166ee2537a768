//! Each destination, and how its lane is doing.

use std::time::Duration;

use ak::Error;
use ak::model::channel::{Channels, Destination};
use ak::model::revision::Revision;
use ak::requests::{Interruption, LaneSummary, ListDestinations, TestChannel};
use http::Uri;
use maud::{Markup, html};

use super::action::Action;
use super::fields::Fields;
use super::layout::{Page, Section, go_to};
use super::parts::{badge, empty, how_to_add_a_channel, number, path, sentence};
use super::times::Times;
use crate::handling::{Answer, Door, Path};

/// The most destinations that are shown of posts with a URL of their own.
const MAX_URLS: usize = 100;
const REFRESH: Duration = Duration::from_secs(5);

pub async fn list(door: Door, uri: Uri) -> Answer {
    let channels = door.channels();
    let times = Times::new(&door)?;
    let lanes = door.call(ListDestinations { max_urls: MAX_URLS }).await?;
    let content = html! {
        @if lanes.is_empty() { .card { (empty("No channels yet.", how_to_add_a_channel())) } }
        .halves { @for lane in &lanes { (card(lane, &channels, &times)) } }
        @if lanes.iter().filter(|lane| lane.target.url.is_some()).count() == MAX_URLS {
            p.hint { "Of the posts’ own URLs, only " (MAX_URLS) " are shown. Those in trouble were chosen first." }
        }
    };
    Ok(Page::new(Section::Channels, "Channels")
        .live(&uri, &times, REFRESH)
        .show(content))
}

fn card(lane: &LaneSummary, channels: &Channels, times: &Times) -> Markup {
    let target = &lane.target;
    let destination = channels.resolve(target);
    let health = match destination {
        Ok(_) => health(lane),
        Err(_) => "unresolvable",
    };
    let can_be_tested = target.url.is_none() && destination.is_ok();
    let test = Action::new(
        "Send a test post",
        &path("channels", &target.channel),
        "test",
    );
    html! {
        section.card.padded.stack id={ "channel-" (Revision::of(&target.lane_key())) } {
            h2 { (target.channel) (badge(health)) }
            // The button comes first, so that it stays in place when the rest of the card changes.
            @if can_be_tested { .actions { (test.button()) } }
            dl {
                @match &destination {
                    Ok(destination) => { dt { "Goes to" } dd { (kind_and_host(destination)) } }
                    Err(error) => { dt { "Problem" } dd.why { (sentence(&error.to_string())) } }
                }
                dt { "Posts" } dd { (post_counts(lane)) }
                (timing_facts(lane, times))
            }
        }
    }
}

fn health(lane: &LaneSummary) -> &'static str {
    if lane.down.is_some() {
        "down"
    } else if lane.paused_until.is_some() {
        "paused"
    } else if lane.last_error.is_some() {
        "failing"
    } else if lane.last_try.is_some() {
        "healthy"
    } else {
        "unused"
    }
}

fn kind_and_host(destination: &Destination) -> Markup {
    let host = destination.url.expose().host_str().unwrap_or_default();
    html! { (destination.kind.profile().name) " " span.soft { "at " (host) } }
}

fn post_counts(lane: &LaneSummary) -> Markup {
    let channel = Fields::single("channel", &lane.target.channel);
    let link = |count: u64, status: &str, label: &str| {
        let query = channel.query_with("status", status);
        html! { a href={ "/posts" (query) } { (number(count)) " " (label) } }
    };
    html! {
        (link(lane.counts.pending, "pending", "queued")) ", "
        (link(lane.counts.published, "published", "published")) ", "
        (link(lane.counts.failed, "failed", "failed"))
    }
}

/// When the lane went down, when it goes on, and when it was last tried.
fn timing_facts(lane: &LaneSummary, times: &Times) -> Markup {
    html! {
        @if let Some(down) = &lane.down {
            dt { "Down since" } dd { (times.at_and_distance(down.since)) }
            dt { "Next probe" }
            @if down.next_probe > times.now {
                dd { (times.at_and_distance(down.next_probe)) }
            } @else {
                dd { "With the next post that is due" }
            }
        }
        @if let Some(until) = lane.paused_until {
            dt { "Resumes" } dd { (times.at_and_distance(until)) }
        }
        @if let Some(at) = lane.last_try {
            dt { "Last request" }
            dd {
                (times.at_and_distance(at))
                @if let Some(error) = &lane.last_error { .why { (error) } }
            }
        }
    }
}

pub async fn test(door: Door, Path(name): Path<String>, fields: Fields) -> Answer {
    let test = TestChannel {
        name,
        key: fields.key(),
        interruption: Interruption::never(),
    };
    let id = match door.try_call(test).await {
        Ok(publication) => publication.report.post.given.id,
        // The post's own page shows what its attempt met.
        Err(Error::NotDelivered { id, .. } | Error::FailedEarlier { id, .. }) => id,
        Err(error) => return Err(error.into()),
    };
    go_to(&path("posts", id))
}
