//! Long changes, made in steps so that deliveries go on between them.

use std::time::Instant;

use actix::prelude::*;
use jiff::Timestamp;
use tracing::{error, info};

use super::drivers::Access;
use super::store::transact;
use super::{Chore, QueueActor, pause_between_steps};
use crate::messages::{Prune, PruneJobs};
use crate::model::error::Result;
use crate::model::time::clock::Moment;
use crate::model::time::clock_check::CautiousClock;

/// Sends `step` until it changes nothing, and returns the sum of its answers.
pub(crate) async fn in_steps<M>(queue: &Addr<QueueActor>, step: M) -> Result<u64>
where
    M: Message<Result = Result<u64>> + Clone + Send + 'static,
    QueueActor: Handler<M>,
{
    let mut total = 0;
    loop {
        let count = queue.send(step.clone()).await??;
        if count == 0 {
            return Ok(total);
        }
        total += count;
        pause_between_steps().await;
    }
}

struct Pruned {
    posts: u64,
    jobs: u64,
}

async fn prune(queue: Addr<QueueActor>, ended_by: Timestamp) -> Result<Pruned> {
    let posts = in_steps(&queue, Prune { ended_by }).await?;
    let jobs = in_steps(&queue, PruneJobs { ended_by }).await?;
    Ok(Pruned { posts, jobs })
}

impl QueueActor {
    /// The present, unless the clock has only just jumped ahead. What is pruned cannot be brought back.
    fn cautious_now(&mut self) -> Result<Timestamp> {
        let clock = match &mut self.cautious_clock {
            Some(clock) => clock,
            unset => {
                let last_used = transact(&mut *self.db, Access::Read, &self.clock, None, |tx| {
                    Ok(tx.last_used()?)
                })?;
                unset.insert(CautiousClock::new(
                    self.clock.now(),
                    Instant::now(),
                    last_used,
                ))
            }
        };
        Ok(clock.read(self.clock.now(), Instant::now()))
    }

    /// Starts pruning what is older than `retention`, unless the last pruning is still going.
    pub(super) fn apply_retention(&mut self, ctx: &mut Context<Self>) {
        if self.pruning == Chore::Running {
            return;
        }
        let Some(retention) = self.dispatcher.channels.settings.retention else {
            return;
        };
        let ended_by = match self.cautious_now() {
            Ok(now) => now.minus(retention),
            Err(error) => {
                error!(%error, "pruning failed");
                return;
            }
        };
        self.pruning = Chore::Running;
        let pruning = prune(ctx.address(), ended_by).into_actor(self);
        ctx.spawn(pruning.map(|pruned, this, _| {
            this.pruning = Chore::Idle;
            match pruned {
                Ok(Pruned { posts: 0, jobs: 0 }) => {}
                Ok(Pruned { posts, jobs }) => info!(posts, jobs, "pruned"),
                Err(error) => error!(%error, "pruning failed"),
            }
        }));
    }
}
