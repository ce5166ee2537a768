//! Seeing a job through without a daemon.

use std::time::Duration;

use actix::Addr;

use super::Service;
use super::deliver::{COMMAND_PATIENCE, WATCH_EVERY};
use crate::QueueActor;
use crate::dag::messages::WaitForJob;
use crate::messages::{DuePostsOf, GetPost, Reason, Scope, Tick, Wait};
use crate::model::error::Result;
use crate::model::job::{Job, JobId};
use crate::model::post::PostId;
use crate::model::time::clock::Moment;

/// How often a running job's new posts are looked for.
const SEND_EVERY: Duration = Duration::from_millis(100);

pub(super) fn store(queue: &Addr<QueueActor>) -> crate::dag::Store {
    crate::dag::Store {
        commit: queue.clone().into(),
        claim: queue.clone().into(),
        acquire: queue.clone().into(),
        load: queue.clone().into(),
        record: queue.clone().into(),
        list: queue.clone().into(),
        watch: queue.clone().into(),
        note_seen: queue.clone().into(),
        may_inherit: queue.clone().into(),
        recall_feed: queue.clone().into(),
        save_feed: queue.clone().into(),
        post_with_key: queue.clone().into(),
        secret_variables: queue.clone().into(),
        take_over: queue.clone().into(),
        end_isolation: queue.clone().into(),
    }
}

impl Service {
    /// Waits until the job has ended or stopped, and its due posts have had an attempt. It sends them itself, and no others.
    pub async fn run_to_end(&self, id: &JobId) -> Result<Job> {
        let mut ended = std::pin::pin!(self.registry.send(WaitForJob(id.clone())));
        let job = loop {
            tokio::select! {
                job = &mut ended => break job??,
                () = tokio::time::sleep(SEND_EVERY) => self.start_sending_posts_of(id).await?,
            }
        };
        self.finish_sending_posts_of(id).await?;
        Ok(job)
    }

    async fn start_sending_posts_of(&self, id: &JobId) -> Result<()> {
        let due = self.queue.send(DuePostsOf(id.clone())).await??;
        if !due.is_empty() {
            self.queue.do_send(Tick {
                scope: Scope::Posts(due),
                reason: Reason::Nudge,
            });
        }
        Ok(())
    }

    /// The wait runs from the last post that had its attempt, so a long list is sent whole and a stuck one is left.
    async fn finish_sending_posts_of(&self, id: &JobId) -> Result<()> {
        let mut left = Vec::new();
        let mut give_up_at = self.clock.now();
        loop {
            let due = self.queue.send(DuePostsOf(id.clone())).await??;
            if due != left {
                left = due;
                give_up_at = self.clock.now().plus(COMMAND_PATIENCE);
            }
            if left.is_empty() || self.clock.now() > give_up_at {
                return Ok(());
            }
            let idle = self
                .send_within(Scope::Posts(left.clone()), Reason::Nudge)
                .await?;
            let has_sent_nothing = idle.tally == Default::default();
            if has_sent_nothing {
                let can_still_go = self.can_still_go(&left, give_up_at).await?;
                if !can_still_go {
                    return Ok(());
                }
                tokio::time::sleep(WATCH_EVERY).await;
            }
        }
    }

    /// Whether one of `posts` is being sent, or could be by `deadline`.
    async fn can_still_go(&self, posts: &[PostId], deadline: jiff::Timestamp) -> Result<bool> {
        for id in posts {
            let Ok(story) = self.queue.send(GetPost(id.clone())).await? else {
                continue;
            };
            let has_sender = self.channels().resolve(&story.post.given.target).is_ok()
                || story.wait != Some(Wait::Scheduler);
            if has_sender && story.next_try.is_none_or(|at| at <= deadline) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
