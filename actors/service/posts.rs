//! Changing and reading the queue.

use std::time::Duration;

use tokio::sync::mpsc;

use super::Service;
use crate::messages::{Filter, GetPost, ListPosts, Prune, RetryFailed, Revise, Submit, Submitted};
use crate::model::clock::Moment;
use crate::model::draft::{Draft, Edit};
use crate::model::error::{Error, Result};
use crate::model::post::{Post, PostId};
use crate::queue::in_steps;

impl Service {
    /// Queues a post. It is on disk when this returns.
    pub async fn schedule(&self, draft: Draft) -> Result<Submitted> {
        let post = self.channels().admit(draft, self.clock.now())?;
        self.queue.send(Submit(post)).await?
    }

    /// Changes a pending or failed post, and returns it as it now is.
    pub async fn edit(&self, id: PostId, edit: Edit) -> Result<Post> {
        let before = self.queue.send(GetPost(id)).await??.post;
        let after = self.channels().revise(&before, edit)?;
        self.queue.send(Revise { before: before.clone(), after: after.clone() }).await??;
        Ok(Post { given: after, ..before })
    }

    /// Hands `each` the matching posts in scheduled order, a page at a time.
    pub async fn list<E: From<Error>>(
        &self,
        filter: Filter,
        mut each: impl FnMut(Vec<Post>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (pages, mut received) = mpsc::channel(2);
        let listing = self.queue.send(ListPosts { filter, pages });
        while let Some(page) = received.recv().await {
            each(page)?;
        }
        Ok(listing.await.map_err(Error::from)??)
    }

    /// Retries every failed post, or those of one channel. Returns how many.
    pub async fn retry_failed(&self, channel: Option<String>) -> Result<u64> {
        in_steps(&self.queue, RetryFailed { ended_by: self.clock.now(), channel }).await
    }

    /// Removes the posts that were published or failed more than `age` ago. Returns how many.
    pub async fn prune(&self, age: Duration) -> Result<u64> {
        in_steps(&self.queue, Prune { ended_by: self.clock.now().minus(age) }).await
    }
}
