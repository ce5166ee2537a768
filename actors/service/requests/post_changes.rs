//! Changing and removing stored posts.

use std::time::Duration;

use crate::messages::{CancelPost, GetPost, Prune, RemovePost, RetryFailed, RetryPost, Revise};
use crate::model::error::{Error, Result};
use crate::model::post::{Post, PostId};
use crate::model::request::PostEdit;
use crate::model::revision::Revision;
use crate::model::time::clock::Moment;
use crate::queue::in_steps;
use crate::service::door::pass_on;
use crate::service::{Caller, Request, Service, work_on};

pass_on!(queue: CancelPost => (), RemovePost => (), RetryPost => ());

/// Change a pending or failed post. The reply is the post as it now is.
#[derive(Debug)]
pub struct EditPost {
    pub id: PostId,
    pub edit: PostEdit,
    /// If this is given, the edit is refused unless the post still has this revision.
    pub seen: Option<Revision>,
}

impl Request for EditPost {
    type Reply = Post;

    async fn run(self, ak: &Service, caller: Caller) -> Result<Post> {
        let Self { id, edit, seen } = self;
        let before = ak.queue.send(GetPost(id)).await??.post;
        if seen.is_some_and(|seen| seen != Revision::of_post(&before.given)) {
            return Err(Error::EditConflict(before.given.id));
        }
        let body = edit.body.as_ref().unwrap_or(&before.given.content.body);
        let bytes = body.len();
        let channels = ak.channels();
        let now = ak.clock.now();
        let old = before.clone();
        let after = work_on(bytes, move || {
            edit.apply(&old, &channels, caller.reach(), now)
        })
        .await??;

        // A service that has seen the post's idempotency key ignores a second text under it.
        let has_only_new_content =
            after.target == before.given.target && after.content != before.given.content;
        let would_be_ignored = has_only_new_content
            && ak
                .channels()
                .resolve(&after.target)
                .is_ok_and(|to| to.kind.profile().idempotent);
        let revise = Revise {
            before: before.clone(),
            after: after.clone(),
            needs_known_outcome: would_be_ignored,
        };
        ak.queue.send(revise).await??;
        Ok(Post {
            given: after,
            ..before
        })
    }
}

/// Delete the messages of a post that has gone out, where its service allows that. The reply is how many there were.
#[derive(Debug)]
pub struct RetractPost(pub PostId);

impl Request for RetractPost {
    type Reply = usize;

    async fn run(self, ak: &Service, _: Caller) -> Result<usize> {
        ak.retract(self.0).await
    }
}

/// Retry every failed post, or those of one channel. The reply is how many there were.
#[derive(Debug)]
pub struct RetryFailedPosts {
    pub channel: Option<String>,
}

impl Request for RetryFailedPosts {
    type Reply = u64;

    async fn run(self, ak: &Service, _: Caller) -> Result<u64> {
        let retry = RetryFailed {
            ended_by: ak.clock.now(),
            channel: ak.channel_to_filter_by(self.channel).await?,
        };
        in_steps(&ak.queue, retry).await
    }
}

/// Remove the posts that were published or failed longer ago than this. The reply is how many there were.
#[derive(Debug)]
pub struct PrunePosts {
    pub older_than: Duration,
}

impl Request for PrunePosts {
    type Reply = u64;

    async fn run(self, ak: &Service, _: Caller) -> Result<u64> {
        let ended_by = ak.clock.now().minus(self.older_than);
        in_steps(&ak.queue, Prune { ended_by }).await
    }
}
