//! Sending without a daemon: one pass, or one post now.

use std::time::Duration;

use jiff::Timestamp;

use super::Service;
use super::post_wait::PostWait;
use super::requests::Publication;
use crate::messages::{
    AwaitIdle, Daemons, GetPost, Idle, IsTicking, LandImport, PostReport, Scope, SubmitNow,
    Submitted, Tally, Tick, TickCause, Withdraw,
};
use crate::model::channel::Target;
use crate::model::error::{Error, Result};
use crate::model::post::{NewPost, PostId, Status};
use crate::model::time::clock::Moment;
use crate::model::time::when::in_words;

/// A pass sits out a rate-limit pause up to this long; a longer one is left to a later pass.
const PASS_PATIENCE: Duration = Duration::from_secs(5);
/// How long a post that is wanted now may wait for its lane.
pub(super) const COMMAND_PATIENCE: Duration = Duration::from_secs(45);

/// How long a post that is wanted now waits for a process to send it, and what is said if none does.
struct Patience {
    limit: Duration,
    excuse: String,
}

impl Service {
    pub(super) async fn send_within(&self, scope: Scope, reason: TickCause) -> Result<Idle> {
        self.queue.do_send(Tick { scope, reason });
        self.queue.send(AwaitIdle).await?
    }

    /// Fires the schedules that are due, then tries once each post that is due or has failed before. `None` if another process has the pass lock.
    pub async fn run_pending(&self) -> Result<Option<Tally>> {
        self.queue.send(LandImport).await??;
        self.calendar.fire_due(Timestamp::MIN).await?;
        let scope = Scope::DueBy(self.clock.now());
        let mut idle = self.send_within(scope.clone(), TickCause::Poll).await?;
        if idle.skipped {
            return Ok(None);
        }
        let mut total = idle.tally;
        while let Some(pause) = idle
            .next_check
            .resumes_at
            .map(|end| end.after(self.clock.now()))
            && pause <= PASS_PATIENCE
            && !idle.skipped
        {
            tokio::time::sleep(pause).await;
            idle = self.send_within(scope.clone(), TickCause::Nudge).await?;
            total += idle.tally;
        }
        Ok(Some(total))
    }

    /// Sends a post ahead of any backlog, with one attempt, and waits until it is published.
    ///
    /// If its key is taken by a post that is scheduled for later, that post is returned as it stands.
    pub(super) async fn send_now(
        &self,
        post: NewPost,
        interrupted: impl Future<Output = ()>,
    ) -> Result<Publication> {
        let patience = self.patience_for(&post.target).await?;
        let Submitted { post, is_new } = self.queue.send(SubmitNow(post)).await??;
        if !is_new && post.status == Status::Failed {
            return Err(Error::FailedEarlier {
                id: post.given.id,
                cause: post.last_error.unwrap_or_default(),
            });
        }
        let post = post.given;
        if post.scheduled_at > self.clock.now() {
            let report = self.queue.send(GetPost(post.id)).await??;
            return Ok(Publication { report, is_new });
        }
        let report = tokio::select! {
            report = self.see_through(&post.id, is_new, patience) => report?,
            () = interrupted => {
                self.queue.send(Withdraw { id: post.id.clone(), why: "not sent: the command was interrupted".into() }).await??;
                return Err(Error::Interrupted(post.id));
            }
        };
        match report.post.status {
            Status::Published => Ok(Publication { report, is_new }),
            _ => Err(Error::NotDelivered {
                id: post.id,
                cause: report
                    .post
                    .last_error
                    .unwrap_or("it is still queued".into()),
            }),
        }
    }

    async fn patience_for(&self, target: &Target) -> Result<Patience> {
        let Err(unresolved) = self.channels().resolve(target) else {
            let excuse = format!(
                "no process could send it within {}",
                in_words(COMMAND_PATIENCE)
            );
            return Ok(Patience {
                limit: COMMAND_PATIENCE,
                excuse,
            });
        };
        // A daemon may have the secrets that this process lacks.
        let daemons = self.queue.send(Daemons).await??;
        if daemons.is_empty() {
            return Err(unresolved);
        }
        Ok(Patience {
            limit: PASS_PATIENCE,
            excuse: format!("no daemon took it, and {unresolved}"),
        })
    }

    /// Waits until the post `id` has had an attempt, and makes that attempt if its lane is free.
    async fn see_through(
        &self,
        id: &PostId,
        is_new: bool,
        patience: Patience,
    ) -> Result<PostReport> {
        let give_up_at = self.clock.now().plus(patience.limit);
        let mut withdrawn = false;
        // A daemon sends the post by itself, and may never be idle.
        let is_daemon = self.scheduler.send(IsTicking).await?;
        let mut post_wait = PostWait::default();
        loop {
            let tried_at = self.clock.now();
            if !is_daemon {
                self.send_within(Scope::Posts(vec![id.clone()]), TickCause::Nudge)
                    .await?;
            }
            let report = self.queue.send(GetPost(id.clone())).await??;
            let now = self.clock.now();
            // A post that is wanted now does not wait for the next probe of a channel that is down.
            let next_probe = report.down.as_ref().map(|down| down.next_probe);
            let next_try = report
                .next_try
                .filter(|at| Some(*at) != next_probe)
                .unwrap_or_default();
            match report.post.status {
                Status::Sending => withdrawn = false,
                Status::Pending if report.post.attempts > 0 || withdrawn => return Ok(report),
                // Its key belongs to an earlier post, which waits like any other.
                Status::Pending if report.down.is_some() && !is_new => return Ok(report),
                Status::Pending if next_try.max(now) >= give_up_at => {
                    let why = format!(
                        "not sent: {}",
                        why_unsent(&report, next_try.after(now), &patience)
                    );
                    self.queue
                        .send(Withdraw {
                            id: id.clone(),
                            why,
                        })
                        .await??;
                    withdrawn = true;
                    continue;
                }
                Status::Pending => {}
                Status::Published | Status::Failed => return Ok(report),
            }
            post_wait.wait(self, &report, tried_at, give_up_at).await?;
        }
    }
}

/// Why a post that was wanted now has not gone out, when its next try is `wait` away.
fn why_unsent(report: &PostReport, wait: Duration, patience: &Patience) -> String {
    if let Some(shortage) = &report.post.last_error
        && report.history.is_empty()
    {
        // Only a request that left is on record, so this error is one of our own.
        return shortage.clone();
    }
    if wait.is_zero() {
        return patience.excuse.clone();
    }
    format!(
        "the destination's rate limit lifts only in {}",
        in_words(wait)
    )
}
