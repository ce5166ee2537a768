//! The page that shows a post which has just been queued for several channels.

use std::time::Duration;

use ak::model::post::PostId;
use ak::model::text::count;
use ak::requests::{PreviewPosts, Submitted};
use http::Uri;
use maud::html;

use crate::handling::{Answer, Door};
use crate::web::fields::Fields;
use crate::web::layout::{Page, Section};
use crate::web::parts::{BodyFormat, empty, message, new_post};
use crate::web::rows::post_row;
use crate::web::times::Times;

/// This many ids fit into an address that proxies take.
const MAX_POSTS: usize = 100;
const REFRESH: Duration = Duration::from_secs(2);

pub fn address(submitted: &[Submitted]) -> String {
    let ids: Vec<String> = submitted
        .iter()
        .take(MAX_POSTS)
        .map(|submitted| format!("id={}", submitted.post.given.id))
        .collect();
    format!("/queued?{}", ids.join("&"))
}

pub async fn show(door: Door, uri: Uri) -> Answer {
    let times = Times::new(&door)?;
    let query = Fields::of_query(&uri);
    let ids = query
        .all("id")
        .take(MAX_POSTS)
        .map(|id| PostId(id.to_owned()))
        .collect();
    let posts = door.call(PreviewPosts(ids)).await?;
    let content = html! {
        @if let Some(first) = posts.first() {
            @let content = &first.given.content;
            section.card.padded {
                (message(content.details.title.as_deref(), &content.body, BodyFormat::of(&content.details)))
            }
            .card { ul.rows { @for post in &posts { (post_row(post, &times)) } } }
            @if posts.len() == MAX_POSTS { p.hint { "These are the first " (MAX_POSTS) "." } }
        } @else {
            .card { (empty("These posts have been removed.", html! { a href="/posts" { "See all posts" } })) }
        }
    };
    let title = format!("Post to {}", count(posts.len() as u64, "channel"));
    Ok(Page::new(Section::Posts, title)
        .with_actions(new_post())
        .live(&uri, &times, REFRESH)
        .show(content))
}
