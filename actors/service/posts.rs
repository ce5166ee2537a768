//! Changing and reading the queue.

use std::time::Duration;

use tokio::sync::Semaphore;

use super::Service;
use crate::messages::{
    Cursor, Filter, GetPost, ListPosts, PostPage, Prune, RetryFailed, Revise, Submit, Submitted,
};
use crate::model::draft::{Draft, Edit};
use crate::model::error::{Error, Result};
use crate::model::post::{NewPost, Post, PostId};
use crate::model::time::clock::Moment;
use crate::queue::in_steps;

/// Work on no more input than this is done in place, which is quicker than handing it over.
const INLINE_BYTES: usize = 8 << 10;

/// Parsing and converting take many times the memory of their input, so only this many large ones run at once.
static WORKERS: Semaphore = Semaphore::const_new(2);

impl Service {
    /// Runs `work`, which parses or converts `input_bytes` of text. If that is much, it runs on another thread.
    pub async fn work_on<T: Send + 'static>(
        &self,
        input_bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        if input_bytes <= INLINE_BYTES {
            return Ok(work());
        }
        let turn = WORKERS.acquire().await.map_err(|_| Error::Stopped)?;
        let working = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        working.await.map_err(|_| Error::Stopped)
    }

    pub(super) async fn admit(&self, draft: Draft) -> Result<NewPost> {
        let channels = self.channels();
        let now = self.clock.now();
        self.work_on(draft.body.len(), move || channels.admit(draft, now))
            .await?
    }

    /// Queues a post. It is on disk when this returns.
    pub async fn schedule(&self, draft: Draft) -> Result<Submitted> {
        let post = self.admit(draft).await?;
        self.queue.send(Submit(post)).await?
    }

    /// Changes a pending or failed post, and returns it as it now is.
    pub async fn edit(&self, id: PostId, edit: Edit) -> Result<Post> {
        let before = self.queue.send(GetPost(id)).await??.post;
        let bytes = edit
            .body
            .as_ref()
            .unwrap_or(&before.given.content.body)
            .len();
        let channels = self.channels();
        let old = before.clone();
        let after = self
            .work_on(bytes, move || channels.revise(&old, edit))
            .await??;
        // A service that has seen the post's idempotency key ignores a second text under it.
        let has_only_new_content =
            after.target == before.given.target && after.content != before.given.content;
        let would_be_ignored = has_only_new_content
            && self
                .channels()
                .resolve(&after.target)
                .is_ok_and(|to| to.kind.profile().idempotent);
        self.queue
            .send(Revise {
                before: before.clone(),
                after: after.clone(),
                needs_known_outcome: would_be_ignored,
            })
            .await??;
        Ok(Post {
            given: after,
            ..before
        })
    }

    /// Hands `each` the matching posts in scheduled order, a page at a time. Returns the last one's place.
    ///
    /// Each page is read by itself, so nothing is held in the store while `each` is slow.
    pub async fn list<E: From<Error>>(
        &self,
        mut filter: Filter,
        mut each: impl FnMut(Vec<Post>) -> Result<(), E>,
    ) -> Result<Option<Cursor>, E> {
        let mut reading = Some(self.queue.send(ListPosts(filter.clone())));
        while let Some(page) = reading.take() {
            let PostPage {
                posts,
                last,
                is_full,
            } = page.await.map_err(Error::from)??;
            if posts.is_empty() {
                break;
            }
            filter.after = last;
            filter.limit = filter.limit.map(|limit| limit - posts.len() as u64);
            // The next page is read while this one is handled.
            if is_full && filter.limit != Some(0) {
                reading = Some(self.queue.send(ListPosts(filter.clone())));
            }
            each(posts)?;
        }
        Ok(filter.after)
    }

    /// One page of the matching posts, and where the next one starts if there may be more.
    ///
    /// A page of large posts holds fewer than the filter's limit, and no page more than 1,000.
    pub async fn page(&self, filter: Filter) -> Result<(Vec<Post>, Option<Cursor>)> {
        let page = self.queue.send(ListPosts(filter)).await??;
        let next = if page.is_full { page.last } else { None };
        Ok((page.posts, next))
    }

    /// Retries every failed post, or those of one channel. Returns how many.
    pub async fn retry_failed(&self, channel: Option<String>) -> Result<u64> {
        in_steps(
            &self.queue,
            RetryFailed {
                ended_by: self.clock.now(),
                channel,
            },
        )
        .await
    }

    /// Removes the posts that were published or failed more than `age` ago. Returns how many.
    pub async fn prune(&self, age: Duration) -> Result<u64> {
        in_steps(
            &self.queue,
            Prune {
                ended_by: self.clock.now().minus(age),
            },
        )
        .await
    }
}
