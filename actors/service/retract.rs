//! Deleting the messages of a post that has gone out.

use std::sync::Arc;

use super::Service;
use crate::messages::{GetPost, RecordAttempt, Retract};
use crate::model::error::{Error, Result};
use crate::model::post::{Outcome, Post, PostId, Status};

impl Service {
    /// Deletes the messages of a post that has gone out, where its service allows that. Returns how many there were.
    pub async fn retract(&self, id: PostId) -> Result<usize> {
        let story = self.queue.send(GetPost(id.clone())).await??;
        let remote_ids = story.remote_ids(Outcome::Delivered);
        let retracted_ids = story.remote_ids(Outcome::Retracted);
        let Post { given, status, .. } = story.post;
        let has_gone_out =
            status == Status::Published || (status == Status::Failed && !remote_ids.is_empty());
        if !has_gone_out {
            return Err(Error::WrongStatus {
                id,
                status,
                action: "retracted",
            });
        }
        let destination = Arc::new(self.channels().resolve(&given.target)?);
        let refusal = |cause: String| Error::NotRetracted {
            id: id.clone(),
            cause,
        };
        let mut homes = story
            .history
            .iter()
            .filter_map(|attempt| attempt.remote_home);
        if homes.any(|home| home != destination.fingerprint()) {
            // There, the same id may belong to another message.
            return Err(refusal(
                "its channel now leads somewhere else; set it back, or delete the post by hand"
                    .into(),
            ));
        }
        // The last message goes first, because the first may be what holds a thread. A kind that gave no id is still
        // asked once, since it may not need one.
        for index in (0..remote_ids.len().max(1)).rev() {
            if remote_ids
                .get(index)
                .is_some_and(|id| retracted_ids.contains(id))
            {
                continue;
            }
            let retract = Retract {
                destination: destination.clone(),
                details: given.content.details.clone(),
                remote_ids: remote_ids.clone(),
                index,
            };
            let Some(attempt) = self.publisher.send(retract).await? else {
                let kind = destination.kind.profile().name;
                return Err(refusal(format!(
                    "{kind} gave ak no way to delete it; do that by hand"
                )));
            };
            if attempt.outcome != Outcome::Retracted {
                return Err(refusal(attempt.summary()));
            }
            self.queue
                .send(RecordAttempt(id.clone(), attempt))
                .await??;
        }
        Ok(remote_ids.len())
    }
}
