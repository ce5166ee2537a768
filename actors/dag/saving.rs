//! Committing the changes of jobs, and keeping them for as long as the store does not take them.

use std::time::{Duration, Instant};

use actix::prelude::*;
use tracing::{error, info};

use super::DagRegistryActor;
use super::cycle::{Batch, Effects};
use crate::messages::{Commit, CommitReply, JobChange, JobWrite, Saved};
use crate::model::error::{Error, StoreError};

const RETRY_AFTER: Duration = Duration::from_millis(250);
const RETRY_ALONE_AFTER: Duration = Duration::from_secs(1);

impl DagRegistryActor {
    pub(super) fn commit(&mut self, Batch { changes, effects }: Batch, ctx: &mut Context<Self>) {
        let started = Instant::now();
        let answer = self.resources.store.commit.send(Commit { changes });
        ctx.spawn(answer.into_actor(self).map(move |answer, this, ctx| {
            let Ok(CommitReply { changes, saved }) = answer else {
                for effects in effects {
                    this.forget(effects, || Error::Stopped, ctx);
                }
                return this.end_cycle(ctx);
            };
            let Saved {
                lease,
                lost,
                has_woken_job,
            } = match saved {
                Ok(saved) => saved,
                Err(error) => return this.recover(Batch { changes, effects }, &error, ctx),
            };
            if has_woken_job {
                this.claims.want_check();
            }
            if this.save_trouble.is_some() {
                info!("jobs can be saved again");
                this.save_trouble = None;
            }
            for (change, mut effects) in changes.iter().zip(effects) {
                let shares = std::mem::take(&mut effects.shares);
                if !shares.is_empty() {
                    // Large results get at most half of the store's time.
                    ctx.run_later(started.elapsed(), |_, _| drop(shares));
                }
                this.act_on(
                    change,
                    effects,
                    &lease,
                    lost.contains(&change.record.id),
                    ctx,
                );
            }
            this.end_cycle(ctx);
        }));
    }

    fn recover(&mut self, batch: Batch, error: &Error, ctx: &mut Context<Self>) {
        if !matches!(
            error,
            Error::Store(StoreError::Statement(_) | StoreError::Unreadable(_))
        ) {
            self.keep_trying(batch, error, ctx);
            return;
        }
        // The fault may lie in what one job has to save, which must not hold up the others.
        for (change, effects) in batch.changes.into_iter().zip(batch.effects) {
            self.commit_alone(vec![change], effects, false, ctx);
        }
        self.end_cycle(ctx);
    }

    /// Results are kept until they can be saved. A new job is refused instead, so that its caller knows.
    fn keep_trying(&mut self, batch: Batch, error: &Error, ctx: &mut Context<Self>) {
        if self.save_trouble.is_none() {
            error!(%error, "job update failed; no node starts until it works");
        }
        self.save_trouble = Some(format!("jobs cannot be saved: {error}"));
        let mut kept = Batch::default();
        for (change, effects) in batch.changes.into_iter().zip(batch.effects) {
            if is_given_up(&change, error) {
                self.forget(effects, || error.duplicate(), ctx);
            } else {
                kept.push(change, effects);
            }
        }
        ctx.run_later(RETRY_AFTER, |this, ctx| {
            // Jobs created meanwhile join the next try, so that their callers get an answer too.
            let is_new = |id: &_| {
                this.jobs
                    .get(id)
                    .is_some_and(|job| matches!(job.write, JobWrite::Create(..)))
            };
            let new_jobs: Vec<_> = this
                .dirty
                .iter()
                .filter(|id| is_new(*id))
                .cloned()
                .collect();
            for id in new_jobs {
                this.add_change(&id, &mut kept);
            }
            if kept.changes.is_empty() {
                this.cycle(ctx);
            } else {
                this.commit(kept, ctx);
            }
        });
    }

    /// Commits the only change in `changes`. Its job stands still until that has worked.
    fn commit_alone(
        &mut self,
        changes: Vec<JobChange>,
        effects: Effects,
        is_repeat: bool,
        ctx: &mut Context<Self>,
    ) {
        let id = effects.job.clone();
        if let Some(job) = self.jobs.get_mut(&id) {
            job.is_set_apart = true;
        }
        let answer = self.resources.store.commit.send(Commit { changes });
        ctx.spawn(answer.into_actor(self).map(move |answer, this, ctx| {
            let Ok(CommitReply { changes, saved }) = answer else {
                return this.forget(effects, || Error::Stopped, ctx);
            };
            match saved {
                Ok(Saved { lease, lost, has_woken_job }) => {
                    if has_woken_job {
                        this.claims.want_check();
                    }
                    if let Some(job) = this.jobs.get_mut(&id) {
                        job.is_set_apart = false;
                    }
                    this.act_on(&changes[0], effects, &lease, !lost.is_empty(), ctx);
                }
                Err(error) if is_given_up(&changes[0], &error) => this.forget(effects, || error.duplicate(), ctx),
                Err(error) => {
                    if !is_repeat {
                        error!(job = &*id.0, %error, "job update failed; this job stands still until it works");
                    }
                    ctx.run_later(RETRY_ALONE_AFTER, |this, ctx| this.commit_alone(changes, effects, true, ctx));
                    return;
                }
            }
            this.touch(&id, ctx);
        }));
    }

    /// Why this process cannot run jobs, if it cannot.
    pub(super) fn trouble(&self) -> Option<String> {
        let refused = || {
            let (id, _) = self.jobs.iter().find(|(_, job)| job.is_set_apart)?;
            Some(format!("the store refuses the changes of job {id}"))
        };
        self.save_trouble.clone().or_else(refused)
    }
}

fn is_given_up(change: &JobChange, error: &Error) -> bool {
    matches!(change.write, JobWrite::Create(..)) || matches!(error, Error::Stopped)
}
