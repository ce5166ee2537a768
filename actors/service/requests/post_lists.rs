//! Showing and listing posts.

use std::ops::Range;

use actix::Addr;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::QueueActor;
use crate::messages::{
    Counts, Down, Filter, GetPost, ListJobPosts, ListPeriods, ListPosts, MAX_PAGE_POSTS, PostPage,
    PostReport, PreviewPosts, SomePosts, TallyPosts, Wait,
};
use crate::model::error::Result;
use crate::model::post::entry::{Entry, Secrets};
use crate::model::post::{Attempt, Outcome, Post, Status};
use crate::service::door::pass_on;
use crate::service::{Caller, Request, Service};

pass_on!(queue: GetPost => PostReport, PreviewPosts => Vec<Post>, ListJobPosts => SomePosts);

/// One page of a search looks through at most this many of the store's pages.
const MAX_PAGES_SEARCHED: usize = 200;
/// It also ends once it has found this much text.
const MAX_FOUND_BYTES: usize = 4 << 20;

/// A post with all that has happened to it.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = PostReport)]
pub struct PostView {
    #[serde(flatten)]
    pub entry: Entry,
    /// The destination's id for its first message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_id: Option<String>,
    /// Why a pending post has not gone out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<Wait>,
    /// When a pending post will be tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_try: Option<Timestamp>,
    /// It is there while the post waits for a channel that is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel_down: Option<Down>,
    /// Each request that was made for it, oldest first.
    pub history: Vec<Attempt>,
}

impl From<PostReport> for PostView {
    fn from(report: PostReport) -> Self {
        Self {
            remote_id: report.remote_ids(Outcome::Delivered).into_iter().next(),
            entry: Entry::new(report.post, Secrets::Redacted),
            waits_for: report.wait,
            next_try: report.next_try,
            channel_down: report.down,
            history: report.history,
        }
    }
}

/// List one page of posts, in scheduled order. It holds at most 1,000 posts and about 4 MiB.
///
/// A search looks through up to 200,000 posts for one page. If it ends there, the page has a cursor, even if it is empty.
#[derive(Debug)]
pub struct ListPostPage(pub Filter);

impl Request for ListPostPage {
    type Reply = PostPage;

    async fn run(self, ak: &Service, _: Caller) -> Result<PostPage> {
        let Self(mut filter) = self;
        filter.channel = ak.channel_to_filter_by(filter.channel).await?;
        let mut page = ak.queue.send(ListPosts(filter.clone())).await??;
        if filter.search.is_none() {
            return Ok(page);
        }
        let limit = filter.limit.unwrap_or(u64::MAX).min(MAX_PAGE_POSTS);
        for _ in 1..MAX_PAGES_SEARCHED {
            let missing = limit - page.posts.len() as u64;
            let bytes: usize = page
                .posts
                .iter()
                .map(|post| post.given.content.body.len())
                .sum();
            if !page.is_full || missing == 0 || bytes > MAX_FOUND_BYTES {
                break;
            }
            filter.after = page.last;
            filter.limit = Some(missing);
            let more = ak.queue.send(ListPosts(filter.clone())).await??;
            page.posts.extend(more.posts);
            page.first = page.first.or(more.first);
            page.last = more.last.or(page.last);
            page.is_full = more.is_full;
        }
        Ok(page)
    }
}

/// List any number of posts, in scheduled order, without holding them all in memory.
#[derive(Debug)]
pub struct ReadAllPosts(pub Filter);

impl Request for ReadAllPosts {
    type Reply = PostPages;

    async fn run(self, ak: &Service, _: Caller) -> Result<PostPages> {
        let Self(mut filter) = self;
        filter.channel = ak.channel_to_filter_by(filter.channel).await?;
        Ok(PostPages {
            reading: Some(ak.queue.send(ListPosts(filter.clone()))),
            queue: ak.queue.clone(),
            filter,
        })
    }
}

/// The pages of a long list. Each is read by itself, so a slow reader holds nothing in the store.
pub struct PostPages {
    queue: Addr<QueueActor>,
    filter: Filter,
    reading: Option<actix::dev::Request<QueueActor, ListPosts>>,
}

impl PostPages {
    /// The next page, which is never empty, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<Post>>> {
        while let Some(reading) = self.reading.take() {
            let page = reading.await??;
            self.filter.after = page.last;
            if let Some(left) = &mut self.filter.limit {
                *left -= page.posts.len() as u64;
            }
            // The next page is read while the caller handles this one.
            if page.is_full && self.filter.limit != Some(0) {
                self.reading = Some(self.queue.send(ListPosts(self.filter.clone())));
            }
            if !page.posts.is_empty() {
                return Ok(Some(page.posts));
            }
        }
        Ok(None)
    }
}

/// List the first `limit` posts of each of these periods, as a calendar does. Large posts are cut short.
#[derive(Debug)]
pub struct ListPostsByPeriod {
    pub periods: Vec<Range<Timestamp>>,
    pub channel: Option<String>,
    pub status: Option<Status>,
    pub limit: u64,
}

impl Request for ListPostsByPeriod {
    type Reply = Vec<SomePosts>;

    async fn run(self, ak: &Service, _: Caller) -> Result<Self::Reply> {
        let listing = ListPeriods {
            periods: self.periods,
            channel: ak.channel_to_filter_by(self.channel).await?,
            status: self.status,
            limit: self.limit,
        };
        ak.queue.send(listing).await?
    }
}

/// Count the posts in each status. Within a period, each count stops at
/// [`MOST_COUNTED_IN_PERIOD`](super::MOST_COUNTED_IN_PERIOD).
#[derive(Debug)]
pub struct CountPosts {
    pub channel: Option<String>,
    pub during: Option<Range<Timestamp>>,
}

impl Request for CountPosts {
    type Reply = Counts;

    async fn run(self, ak: &Service, _: Caller) -> Result<Counts> {
        let tally = TallyPosts {
            channel: ak.channel_to_filter_by(self.channel).await?,
            during: self.during,
        };
        ak.queue.send(tally).await?
    }
}
