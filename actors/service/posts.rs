//! Changing and reading the queue.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::Service;
use crate::messages::{
    Cursor, Filter, GetPost, ListPosts, Prune, Record, Retract, RetryFailed, Revise, Submit, Submitted,
};
use crate::model::clock::Moment;
use crate::model::draft::{Draft, Edit};
use crate::model::error::{Error, Result};
use crate::model::post::{Outcome, Post, PostId, Status};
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
        let would_be_ignored = (&after.target, after.content != before.given.content) == (&before.given.target, true)
            && self.channels().resolve(&after.target).is_ok_and(|to| to.kind.profile().idempotent);
        self.queue
            .send(Revise { before: before.clone(), after: after.clone(), needs_known_outcome: would_be_ignored })
            .await??;
        Ok(Post { given: after, ..before })
    }

    /// Deletes the messages of a post that has gone out, where its service allows that. Returns how many there were.
    pub async fn retract(&self, id: PostId) -> Result<usize> {
        let story = self.queue.send(GetPost(id.clone())).await??;
        let (remote_ids, done) = (story.remote_ids(Outcome::Delivered), story.remote_ids(Outcome::Retracted));
        let Post { given, status, .. } = story.post;
        if matches!(status, Status::Pending | Status::Sending) || (status == Status::Failed && remote_ids.is_empty()) {
            return Err(Error::WrongStatus { id, status, action: "retracted" });
        }
        let destination = Arc::new(self.channels().resolve(&given.target)?);
        let refusal = |cause: String| Error::NotRetracted { id: id.clone(), cause };
        if story.history.iter().filter_map(|attempt| attempt.remote_home).any(|home| home != destination.fingerprint())
        {
            // There, the same id may belong to another message.
            return Err(refusal(
                "its channel now leads somewhere else; set it back, or delete the post by hand".into(),
            ));
        }
        let cannot =
            || refusal(format!("{} gave ak no way to delete it; do that by hand", destination.kind.profile().name));
        // The last first, because the first may be what holds a thread.
        for index in (0..remote_ids.len().max(1))
            .rev()
            .filter(|index| remote_ids.get(*index).is_none_or(|id| !done.contains(id)))
        {
            let retract = Retract {
                destination: destination.clone(),
                details: given.content.details.clone(),
                remote_ids: remote_ids.clone(),
                index,
            };
            match self.publisher.send(retract).await?.ok_or_else(cannot)? {
                attempt if attempt.outcome == Outcome::Retracted => {
                    self.queue.send(Record(id.clone(), attempt)).await??
                }
                attempt => return Err(refusal(attempt.summary())),
            }
        }
        Ok(remote_ids.len())
    }

    /// Hands `each` the matching posts in scheduled order, a page at a time. Returns the last one's place.
    pub async fn list<E: From<Error>>(
        &self,
        filter: Filter,
        mut each: impl FnMut(Vec<Post>) -> Result<(), E>,
    ) -> Result<Option<Cursor>, E> {
        let (pages, mut received) = mpsc::channel(2);
        let listing = self.queue.send(ListPosts { filter, pages });
        while let Some(page) = received.recv().await {
            each(page)?;
        }
        Ok(listing.await.map_err(Error::from)??)
    }

    /// The matching posts, and where the next page starts if they fill the filter's limit.
    pub async fn page(&self, filter: Filter) -> Result<(Vec<Post>, Option<Cursor>)> {
        let (limit, mut posts) = (filter.limit, Vec::new());
        let keep = |page| {
            posts.extend(page);
            Result::<()>::Ok(())
        };
        let last = self.list(filter, keep).await?.filter(|_| Some(posts.len() as u64) == limit);
        Ok((posts, last))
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
