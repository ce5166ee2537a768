//! Seeing a job through without a daemon.

use std::convert::Infallible;
use std::time::Duration;

use actix::Addr;
use jiff::Timestamp;

use super::Service;
use super::deliver::COMMAND_PATIENCE;
use super::post_wait::PostWait;
use crate::QueueActor;
use crate::dag::messages::WaitForJob;
use crate::dag::{KindMessages, Store};
use crate::messages::{
    DuePosts, DuePostsOf, GetPost, MayInherit, NoteSeenKeys, PostReport, RecallFeed, ReserveKey,
    SaveFeed, Scope, Tally, Tick, TickCause, Wait, Watched, Watcher,
};
use crate::model::error::Result;
use crate::model::job::{Job, JobId};
use crate::model::post::PostId;
use crate::model::time::clock::Moment;

/// A busy job changes all the time, so its new posts are gathered for this long.
const GATHER_POSTS_FOR: Duration = Duration::from_millis(50);

/// Who is to send a job's posts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sender {
    /// This process, where no other is quicker.
    ThisProcess,
    Others,
}

pub(super) fn store(queue: &Addr<QueueActor>) -> Store {
    Store {
        commit: queue.clone().into(),
        claim: queue.clone().into(),
        acquire: queue.clone().into(),
        load: queue.clone().into(),
        record: queue.clone().into(),
        list: queue.clone().into(),
        watch: queue.clone().into(),
        secret_variables: queue.clone().into(),
        take_over: queue.clone().into(),
        end_isolation: queue.clone().into(),
        for_kinds: KindMessages::default()
            .with::<NoteSeenKeys>(queue.clone().into())
            .with::<MayInherit>(queue.clone().into())
            .with::<RecallFeed>(queue.clone().into())
            .with::<SaveFeed>(queue.clone().into())
            .with::<ReserveKey>(queue.clone().into()),
    }
}

impl Service {
    /// Waits until the job has ended or stopped, and its due posts have had an attempt. It sends them itself, and no
    /// others. [`ListUnpublishedPosts`](crate::requests::ListUnpublishedPosts) then tells which did not arrive.
    pub async fn run_to_end(&self, id: &JobId) -> Result<Job> {
        let job = tokio::select! {
            job = self.registry.send(WaitForJob(id.clone())) => job??,
            Err(error) = self.keep_sending_posts_of(id) => return Err(error),
        };
        self.await_posts_of(id, Sender::ThisProcess).await?;
        Ok(job)
    }

    /// Sends the posts of a running job as they come due.
    async fn keep_sending_posts_of(&self, id: &JobId) -> Result<Infallible> {
        let mut job_watcher = Watcher::new(self.queue.clone(), Watched::Job(id.clone()));
        let mut post_wait = PostWait::default();
        loop {
            tokio::time::sleep(GATHER_POSTS_FOR).await;
            let tried_at = self.clock.now();
            let DuePosts { ids, next_due } = self.queue.send(DuePostsOf(id.clone())).await??;
            let Some(first) = ids.first().cloned() else {
                let next_due = next_due.unwrap_or(Timestamp::MAX);
                job_watcher
                    .changed_within(next_due.after(self.clock.now()))
                    .await?;
                continue;
            };
            self.queue.do_send(Tick {
                scope: Scope::Posts(ids),
                reason: TickCause::Nudge,
            });
            let Ok(report) = self.queue.send(GetPost(first)).await? else {
                continue;
            };
            tokio::select! {
                woken = job_watcher.changed() => woken?,
                woken = post_wait.wait(self, &report, tried_at, Timestamp::MAX) => woken?,
            }
        }
    }

    /// Waits until the due posts of a job have had an attempt. The wait runs from the last post that had one, so a
    /// long list is sent whole and a stuck one is left.
    pub(super) async fn await_posts_of(&self, id: &JobId, sender: Sender) -> Result<()> {
        let mut left = Vec::new();
        let mut give_up_at = self.clock.now();
        let mut post_wait = PostWait::default();
        loop {
            let tried_at = self.clock.now();
            let due = self.queue.send(DuePostsOf(id.clone())).await??.ids;
            if due != left {
                left = due;
                give_up_at = tried_at.plus(COMMAND_PATIENCE);
            }
            if left.is_empty() || tried_at >= give_up_at {
                return Ok(());
            }
            if sender == Sender::ThisProcess {
                let idle = self
                    .send_within(Scope::Posts(left.clone()), TickCause::Nudge)
                    .await?;
                if idle.tally != Tally::default() {
                    continue;
                }
            }
            let Some(report) = self.next_to_go(&left, sender, give_up_at).await? else {
                return Ok(());
            };
            post_wait.wait(self, &report, tried_at, give_up_at).await?;
        }
    }

    /// The first of `posts` that is being sent, or could be by `deadline`.
    async fn next_to_go(
        &self,
        posts: &[PostId],
        sender: Sender,
        deadline: Timestamp,
    ) -> Result<Option<PostReport>> {
        for id in posts {
            let Ok(report) = self.queue.send(GetPost(id.clone())).await? else {
                continue;
            };
            let has_sender = match sender {
                Sender::ThisProcess => {
                    report.wait != Some(Wait::Scheduler)
                        || self.channels().resolve(&report.post.given.target).is_ok()
                }
                Sender::Others => !matches!(
                    report.wait,
                    Some(Wait::Scheduler | Wait::Channel | Wait::ChannelDown)
                ),
            };
            if has_sender && report.next_try.is_none_or(|at| at <= deadline) {
                return Ok(Some(report));
            }
        }
        Ok(None)
    }
}
