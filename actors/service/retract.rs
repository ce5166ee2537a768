//! Deleting the messages of a post that has gone out.

use std::sync::Arc;
use std::time::Duration;

use super::Service;
use crate::messages::{
    GetPost, GetRetraction, Retract, RetractionState, Scope, Tick, TickCause, Watched, Watcher,
};
use crate::model::error::{Error, Result};
use crate::model::post::PostId;
use crate::model::time::clock::Moment;
use crate::model::time::when::in_words;

/// How long a caller waits for the post's lane to take up each of its messages.
const PATIENCE: Duration = Duration::from_secs(45);

impl Service {
    /// Deletes the messages of a post that has gone out, where its service allows that. Returns how many there were.
    ///
    /// The retraction is stored first. If it cannot be finished now, the error says whether it is still queued.
    pub async fn retract(&self, id: PostId) -> Result<usize> {
        let post = self.queue.send(GetPost(id.clone())).await??.post;
        let retract = Retract {
            id: id.clone(),
            destination: Arc::new(self.channels().resolve(&post.given.target)?),
        };
        self.queue.send(retract).await??;
        match self.await_retraction(&id).await? {
            Ok(messages) => Ok(messages),
            Err(cause) => Err(Error::NotRetracted { id, cause }),
        }
    }

    /// Gives the number of deleted messages, or why the retraction is not complete.
    async fn await_retraction(&self, id: &PostId) -> Result<Result<usize, String>> {
        let mut watcher = Watcher::new(self.queue.clone(), Watched::Post(id.clone()));
        let mut give_up_at = self.clock.now().plus(PATIENCE);
        let mut deleted_so_far = 0;
        loop {
            // This process does the work itself if the lane is free.
            self.queue.do_send(Tick {
                scope: Scope::Posts(vec![id.clone()]),
                reason: TickCause::Nudge,
            });
            let state = self.queue.send(GetRetraction(id.clone())).await??;
            let now = self.clock.now();
            let cause = match state {
                RetractionState::Complete { messages } => return Ok(Ok(messages)),
                RetractionState::UnderWay => {
                    watcher.changed().await?;
                    continue;
                }
                RetractionState::Waiting {
                    paused_until,
                    deleted,
                } => {
                    if deleted > deleted_so_far {
                        deleted_so_far = deleted;
                        give_up_at = now.plus(PATIENCE);
                    }
                    if paused_until > give_up_at {
                        let pause = in_words(paused_until.after(now));
                        still_queued(&format!(
                            "the destination's rate limit lifts only in {pause}"
                        ))
                    } else if now >= give_up_at {
                        still_queued(&format!("its channel was busy for {}", in_words(PATIENCE)))
                    } else {
                        let look_at = if paused_until > now {
                            paused_until
                        } else {
                            give_up_at
                        };
                        watcher.changed_within(look_at.after(now)).await?;
                        continue;
                    }
                }
                RetractionState::Retrying { error } => still_queued(&error),
                RetractionState::Failed { error } => error,
                RetractionState::NotAskedFor => "the retraction is no longer in the store".into(),
            };
            return Ok(Err(cause));
        }
    }
}

fn still_queued(cause: &str) -> String {
    format!("{cause}; the retraction stays queued, and a later pass tries it")
}
