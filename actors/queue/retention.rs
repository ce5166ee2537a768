//! Long changes, made in steps so that deliveries go on between them.

use actix::prelude::*;
use tracing::{error, info};

use super::{QueueActor, breathe};
use crate::messages::{Prune, PruneJobs};
use crate::model::clock::Moment;
use crate::model::error::Result;

/// Sends `step` until it changes nothing, and returns the sum of its answers.
pub(crate) async fn in_steps<M>(queue: &Addr<QueueActor>, step: M) -> Result<u64>
where
    M: Message<Result = Result<u64>> + Clone + Send + 'static,
    QueueActor: Handler<M>,
{
    let mut total = 0;
    while let count @ 1.. = queue.send(step.clone()).await?? {
        total += count;
        breathe().await;
    }
    Ok(total)
}

impl QueueActor {
    /// Starts pruning what is older than `retention`, unless the last pruning is still going.
    pub(super) fn apply_retention(&mut self, ctx: &mut Context<Self>) {
        let Some(retention) = self.dispatcher.channels.settings.retention.filter(|_| !self.pruning) else { return };
        let (queue, ended_by) = (ctx.address(), self.clock.now().minus(retention));
        self.pruning = true;
        let prune = async move {
            Result::Ok((in_steps(&queue, Prune { ended_by }).await?, in_steps(&queue, PruneJobs { ended_by }).await?))
        };
        ctx.spawn(prune.into_actor(self).map(|pruned: Result<_>, this, _| {
            this.pruning = false;
            match pruned {
                Ok((0, 0)) => {}
                Ok((posts, jobs)) => info!(posts, jobs, "pruned"),
                Err(error) => error!(%error, "pruning failed"),
            }
        }));
    }
}
