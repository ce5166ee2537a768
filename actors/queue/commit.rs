//! Group commit: all waiting writes, outcomes and claims go to disk in one transaction.

use std::time::{Duration, Instant};

use actix::prelude::*;
use jiff::Timestamp;
use tracing::{error, info, warn};

use super::dispatch::Round;
use super::drivers::{Access, NudgeKind};
use super::replies::PendingWrite;
use super::store::{Needs, Tx, transact};
use super::{Chore, QueueActor};
use crate::messages::{Idle, LandImport, Scope, TickCause};
use crate::model::error::{Error, Result, StoreError};
use crate::model::owner::Lease;
use crate::model::time::clock::Moment;

/// How soon a round that could not be committed is tried again.
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(250);
/// How long a command waits for a database server that has gone away.
pub(super) const RECONNECT_PATIENCE: Duration = Duration::from_secs(30);

/// A daemon's own work is kept and tried again anyway, and it must stay free to stop. So it waits only this long.
const DAEMON_RECONNECT_PATIENCE: Duration = Duration::from_secs(1);

/// A single pass takes no posts that come due later, so one that only waits for replies lets go of the lock.
const STALLED_AFTER: Duration = Duration::from_secs(3);

const UNHURRIED_NUDGE_GAP: Duration = Duration::from_millis(250);

/// What a transaction is to contain.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Include {
    WritesOnly,
    /// The writes, and a round of deliveries if one is needed.
    WritesAndRound,
}

/// What a transaction leaves to be done once it is on disk.
#[derive(Default)]
struct Committed {
    news: News,
    /// When the first of the posts that were added is to be claimed, if that is later.
    claim_at: Option<Timestamp>,
    /// Another process watches a post or a job.
    others_watch: bool,
    round: Option<Round>,
    /// An import is unfinished, and its process is gone.
    has_orphaned_import: bool,
}

/// What a transaction is to do besides the waiting writes.
struct Work {
    /// It is there if this process acts as an owner.
    lease: Option<Lease>,
    is_claiming: bool,
    wants_round: bool,
    tick: Option<TickCause>,
}

/// How soon other processes should look at what a transaction has changed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum News {
    #[default]
    None,
    /// Posts were added, and none is due before the others have heard of them.
    ForLater,
    Urgent,
}

impl News {
    fn of(tx: &Tx<'_>) -> Self {
        match tx.first_due_added {
            _ if tx.posts_changed || tx.jobs_changed => Self::Urgent,
            Some(due_at) if due_at > tx.now.plus(4 * UNHURRIED_NUDGE_GAP) => Self::ForLater,
            Some(_) => Self::Urgent,
            None => Self::None,
        }
    }
}

/// What `writes` will look up, or `None` unless all of them can share their transaction with other processes.
fn needs_of(writes: &[Box<dyn PendingWrite>]) -> Option<Needs<'_>> {
    let mut needs = Needs::default();
    for write in writes {
        let can_share = write.declare(&mut needs);
        if !can_share {
            return None;
        }
    }
    Some(needs)
}

fn has_orphaned_import(tx: &mut Tx<'_>) -> Result<bool> {
    match tx.unfinished_import()? {
        Some(import) => Ok(!tx.is_registered(import.owner)?),
        None => Ok(false),
    }
}

impl QueueActor {
    /// Commits once the mailbox is empty: at once when idle, and in groups under load.
    pub(super) fn commit_soon(&mut self, ctx: &mut Context<Self>) {
        if self.is_commit_scheduled {
            return;
        }
        self.is_commit_scheduled = true;
        ctx.spawn(fut::ready(()).map(|(), this: &mut Self, ctx| {
            this.is_commit_scheduled = false;
            match this.commit(ctx) {
                Ok(()) => this.note_success(),
                Err(error) => this.note_failure(&error, ctx),
            }
        }));
    }

    /// Commits and answers the waiting writes. The result is that of the round of deliveries.
    pub(super) fn commit(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let mut writes = self.writes.take();
        let tick = self.tick;
        let mut committed = self.attempt_until_connected(&mut writes);
        let may_be_one_writes_fault = matches!(
            committed,
            Err(Error::Store(
                StoreError::Statement(_) | StoreError::Unreadable(_)
            ))
        );
        if may_be_one_writes_fault && !writes.is_empty() {
            committed = self.commit_separately(std::mem::take(&mut writes), tick);
        }
        let result = match committed {
            Ok(committed) => {
                self.act_on(committed, ctx);
                Ok(())
            }
            Err(error) => Err(error),
        };
        for write in writes {
            write.answer(result.as_ref().err());
        }
        result
    }

    /// Gives each write a transaction of its own, so that one at fault fails alone. The round comes last.
    fn commit_separately(
        &mut self,
        writes: Vec<Box<dyn PendingWrite>>,
        tick: Option<TickCause>,
    ) -> Result<Committed> {
        for mut write in writes {
            let result = self.attempt(std::slice::from_mut(&mut write), Include::WritesOnly);
            write.answer(result.as_ref().err());
        }
        // The writes may have added posts, so a round and a nudge follow in any case.
        self.tick = tick.max(Some(TickCause::Deadline));
        let mut committed = self.attempt(&mut [], Include::WritesAndRound)?;
        committed.news = News::Urgent;
        Ok(committed)
    }

    /// Tries again where trying again is the cure: after a lost lease, and for a while after a lost connection.
    fn attempt_until_connected(
        &mut self,
        writes: &mut [Box<dyn PendingWrite>],
    ) -> Result<Committed> {
        let started = Instant::now();
        let patience = if self.daemon.is_some() || self.is_winding_down {
            DAEMON_RECONNECT_PATIENCE
        } else {
            RECONNECT_PATIENCE
        };
        loop {
            match self.attempt(writes, Include::WritesAndRound) {
                Err(Error::Fenced) => {
                    warn!("another process took this one for dead and has its work; joining again");
                    let _ = self.sign_off();
                    self.tick = self.tick.max(Some(TickCause::Nudge));
                }
                Err(Error::Store(StoreError::Disconnected { .. }))
                    if started.elapsed() < patience =>
                {
                    std::thread::sleep(RETRY_AFTER);
                }
                result => return result,
            }
        }
    }

    fn attempt(
        &mut self,
        writes: &mut [Box<dyn PendingWrite>],
        include: Include,
    ) -> Result<Committed> {
        let may_have_round = include == Include::WritesAndRound;
        let is_claiming = may_have_round && self.dispatcher.scope.is_some();
        let tick = if is_claiming { self.tick } else { None };
        if let Some(reason) = tick {
            self.begin_pass(reason);
        }
        let wants_round = tick.is_some() || (may_have_round && self.dispatcher.needs_round());
        if writes.is_empty() && !wants_round {
            return Ok(Committed::default());
        }
        let acts_as_owner =
            is_claiming || wants_round || writes.iter().any(|write| write.needs_owner());
        let owner_lease = if acts_as_owner {
            Some(self.lease()?)
        } else {
            None
        };

        let work = Work {
            lease: owner_lease,
            is_claiming,
            wants_round,
            tick,
        };
        let could_have_round = is_claiming || wants_round;
        if !could_have_round || self.dispatcher.can_share(self.clock.now()) {
            match self.run(writes, &work, Access::Shared) {
                Err(Error::Store(StoreError::MustRunAlone)) => {}
                result => return result,
            }
        }
        self.run(writes, &work, Access::Write)
    }

    /// One transaction. It runs alone whatever `access` says, unless all the `writes` can share.
    fn run(
        &mut self,
        writes: &mut [Box<dyn PendingWrite>],
        work: &Work,
        access: Access,
    ) -> Result<Committed> {
        let access = if needs_of(writes).is_some() {
            access
        } else {
            Access::Write
        };
        transact(
            &mut *self.db,
            access,
            &self.clock,
            self.lease.as_ref(),
            |tx| {
                let owner = work.lease.as_ref().map(|lease| lease.owner);
                tx.check_fence_and_read_ahead(owner, needs_of(writes).unwrap_or_default())?;
                if work.lease.as_ref().is_some_and(Lease::is_revoked) {
                    return Err(Error::Fenced);
                }
                for write in writes {
                    write.apply(tx)?;
                }
                // Posts that were only added for later need no round, just a timer.
                let claim_at = tx
                    .first_due_added
                    .and_then(|due_at| self.dispatcher.time_to_claim(due_at, tx.now));
                let mut committed = Committed {
                    claim_at,
                    ..Committed::default()
                };
                let is_any_due = tx.posts_changed
                    || (tx.first_due_added.is_some() && committed.claim_at.is_none());
                let has_round = work.wants_round || (work.is_claiming && is_any_due);
                if has_round && let Some(lease) = &work.lease {
                    if matches!(work.tick, Some(TickCause::Nudge | TickCause::Poll)) {
                        tx.reap()?;
                        committed.has_orphaned_import = has_orphaned_import(tx)?;
                    }
                    let may_claim = || lease.is_held() && self.pass.try_lock();
                    committed.round = Some(self.dispatcher.plan(tx, lease, may_claim)?);
                }
                committed.others_watch = tx.others_watch;
                committed.news = News::of(tx);
                Ok(committed)
            },
        )
    }

    /// Starts a full pass if a poll asks for one, or if one was skipped while another process had the lock.
    fn begin_pass(&mut self, reason: TickCause) {
        if reason == TickCause::Poll {
            self.dispatcher.begin_pass();
            self.pass.make_due();
            // If this transaction has to be tried again, that must not count as another poll.
            self.tick = Some(TickCause::Nudge);
        }
        let has_begun = self.pass.try_begin();
        if !has_begun {
            return;
        }
        if let Err(error) = self.take_in_queue_file() {
            error!(%error, "queue load failed");
        }
    }

    fn act_on(&mut self, committed: Committed, ctx: &mut Context<Self>) {
        let mut news = committed.news;
        if let Some(round) = committed.round {
            // What a short-lived process leaves behind, such as a retry, is for the daemons.
            if round.released_any() && self.daemon.is_none() {
                news = News::Urgent;
            }
            self.hand_over(round);
        } else if let Some(claim_at) = committed.claim_at {
            self.check_by(claim_at);
        }
        self.tick = None;
        if self.dispatcher.needs_round() {
            // The next round goes through the timer, so that the messages which are waiting are handled first.
            ctx.run_later(Duration::ZERO, Self::commit_soon);
        }
        if !self.dispatcher.is_busy() {
            self.pass.end();
            self.answer_idle_waiters();
        }
        self.restart_stall_timer(ctx);
        match news {
            News::ForLater if self.daemon.is_some() => self.nudge_unhurriedly(ctx),
            News::ForLater | News::Urgent => self.db.nudge_others(NudgeKind::Work),
            News::None => {}
        }
        if news != News::Urgent && committed.others_watch {
            self.nudge_watchers(ctx);
        }
        self.compare_versions(ctx);
        if committed.has_orphaned_import {
            self.land_orphaned_import(ctx);
        }
    }

    /// Each nudge costs every other daemon a transaction, so a stream of posts for later shares its nudges.
    fn nudge_unhurriedly(&mut self, ctx: &mut Context<Self>) {
        if self.unhurried_nudge == Chore::Running {
            return;
        }
        self.unhurried_nudge = Chore::Running;
        ctx.run_later(UNHURRIED_NUDGE_GAP, |this, _| {
            this.unhurried_nudge = Chore::Idle;
            this.db.nudge_others(NudgeKind::Work);
        });
    }

    /// Has the scheduler ask for a round at `time` at the latest.
    fn check_by(&mut self, time: Timestamp) {
        let is_earlier = self
            .next_check
            .next_due
            .is_none_or(|planned| time < planned);
        if is_earlier && self.daemon.is_some() {
            self.next_check.next_due = Some(time);
            self.neighbours.scheduler.do_send(self.next_check);
        }
    }

    /// Gives a round's claims to the publisher. The scheduler hears of its next check if that is new, or answers a tick.
    fn hand_over(&mut self, round: Round) {
        let mut next_check = round.next_check;
        next_check.contested |= self.pass.wants_another_try();
        for deliver in self.dispatcher.conclude(round) {
            self.neighbours.publisher.do_send(deliver);
        }
        if next_check != self.next_check || self.tick.is_some() {
            self.neighbours.scheduler.do_send(next_check);
        }
        self.next_check = next_check;
    }

    fn restart_stall_timer(&mut self, ctx: &mut Context<Self>) {
        if let Some(timer) = self.stall_timer.take() {
            ctx.cancel_future(timer);
        }
        if self.daemon.is_none() && self.dispatcher.is_busy() {
            self.stall_timer = Some(ctx.run_later(STALLED_AFTER, |this, _| this.pass.end()));
        }
    }

    fn land_orphaned_import(&mut self, ctx: &mut Context<Self>) {
        if self.landing == Chore::Running {
            return;
        }
        self.landing = Chore::Running;
        let landing = ctx.address().send(LandImport).into_actor(self);
        ctx.spawn(landing.map(|_, this, _| this.landing = Chore::Idle));
    }

    fn answer_idle_waiters(&mut self) {
        if self.idle_waiters.is_empty() {
            return;
        }
        let idle = Idle {
            tally: std::mem::take(&mut self.dispatcher.tally),
            next_check: self.next_check,
            skipped: self.pass.is_shut_out(),
        };
        for waiter in self.idle_waiters.drain(..) {
            let _ = waiter.send(Ok(idle));
        }
        if !matches!(self.dispatcher.scope, Some(Scope::Everything { .. })) {
            self.dispatcher.scope = None;
        }
    }

    fn note_success(&mut self) {
        if self.last_store_error.is_some() {
            self.last_store_error = None;
            info!("the store works again");
        }
    }

    /// Schedules another try of a round that failed. An error is logged only if it differs from the last one.
    fn note_failure(&mut self, error: &Error, ctx: &mut Context<Self>) {
        if !self.dispatcher.is_busy() {
            self.pass.end();
        }
        for waiter in self.idle_waiters.drain(..) {
            let _ = waiter.send(Err(error.duplicate()));
        }
        if self.tick.is_none() && !self.dispatcher.needs_round() {
            return;
        }
        let message = error.to_string();
        if self.last_store_error.as_ref() != Some(&message) {
            error!(
                error = message,
                "queue update failed; nothing new starts until it works"
            );
            self.last_store_error = Some(message);
        }
        self.is_commit_scheduled = true;
        ctx.run_later(RETRY_AFTER, |this, ctx| {
            this.is_commit_scheduled = false;
            this.commit_soon(ctx);
        });
    }
}
