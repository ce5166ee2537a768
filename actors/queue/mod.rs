//! The actor that owns all persistence. It has its own thread, and folds all waiting writes into one
//! synced transaction.

mod commit;
mod dispatch;
mod drivers;
pub mod files;
mod giving_up;
mod identity;
mod intake;
mod loading;
mod pass;
mod replies;
mod retention;
mod store;
mod transfer;
mod watching;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::{mpsc, oneshot};

use self::dispatch::Dispatcher;
use self::drivers::{Access, Driver, NudgeKind, Wakeups};
pub use self::identity::Store;
use self::pass::Pass;
use self::replies::{Readers, Writes};
pub(crate) use self::retention::in_steps;
use self::store::{Adopt, LandStep, Tx};
pub use self::store::{Examined, HeldCounts, TableCounts};
pub use self::transfer::Overdue;
pub use self::transfer::Transferred;
use self::watching::Watches;
use crate::messages::*;
use crate::model::channel::Channels;
use crate::model::error::{Error, Result};
use crate::model::owner::{Lease, Owner, OwnerId};
use crate::model::time::clock::Clock;
use crate::model::time::clock_check::CautiousClock;

/// The gap between the steps of a long change, in which other processes get the write lock.
const GAP_BETWEEN_STEPS: Duration = Duration::from_micros(400);

async fn pause_between_steps() {
    // A thread sleeps, because the runtime's timer would take four times as long.
    let _ = tokio::task::spawn_blocking(|| std::thread::sleep(GAP_BETWEEN_STEPS)).await;
}

/// The state of background work that must not run twice at once.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Chore {
    Idle,
    Running,
}

/// The actors that a queue hands work and news to. It waits for none of them.
pub struct Neighbours {
    pub publisher: Recipient<Deliver>,
    pub scheduler: Recipient<NextCheck>,
    /// Gets other processes' nudges.
    pub wakeups: mpsc::Sender<()>,
}

pub struct QueueActor {
    db: Box<dyn Driver>,
    readers: Readers,
    folder: PathBuf,
    clock: Clock,
    neighbours: Neighbours,
    writes: Writes,
    dispatcher: Dispatcher,
    pass: Pass,
    watches: Watches,
    /// Set once this process has registered as an owner.
    lease: Option<Lease>,
    /// The poll interval, if this process is a daemon.
    daemon: Option<Duration>,
    /// Lets go of the pass lock when a single pass only waits for replies.
    stall_timer: Option<SpawnHandle>,
    /// The strongest reason for a round that the scheduler has given since the last one.
    tick: Option<TickCause>,
    /// What the scheduler was last told.
    next_check: NextCheck,
    idle_waiters: Vec<oneshot::Sender<Result<Idle>>>,
    is_commit_scheduled: bool,
    /// What the last round failed with, until one succeeds.
    last_store_error: Option<String>,
    /// The landing of an import whose process has died.
    landing: Chore,
    pruning: Chore,
    unhurried_nudge: Chore,
    /// The clock that pruning goes by. It is made at its first use.
    cautious_clock: Option<CautiousClock>,
    is_winding_down: bool,
}

impl QueueActor {
    pub fn new(
        store: Store,
        clock: Clock,
        channels: Arc<Channels>,
        neighbours: Neighbours,
    ) -> Self {
        Self {
            db: store.db,
            pass: Pass::new(&store.location, &store.folder),
            readers: Readers::new(store.location, clock.clone()),
            folder: store.folder,
            clock,
            dispatcher: Dispatcher::new(channels),
            neighbours,
            writes: Writes::default(),
            watches: Watches::new(),
            lease: None,
            daemon: None,
            stall_timer: None,
            tick: None,
            next_check: NextCheck::default(),
            idle_waiters: Vec::new(),
            is_commit_scheduled: false,
            last_store_error: None,
            landing: Chore::Idle,
            pruning: Chore::Idle,
            unhurried_nudge: Chore::Idle,
            cautious_clock: None,
            is_winding_down: false,
        }
    }

    /// One write transaction, outside the group commit.
    fn transact<T>(&mut self, body: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        store::transact(
            &mut *self.db,
            Access::Write,
            &self.clock,
            self.lease.as_ref(),
            |tx| {
                tx.check_fence(None)?;
                body(tx)
            },
        )
    }

    /// This process's lease, for which it registers at the first need.
    fn lease(&mut self) -> Result<Lease> {
        if let Some(lease) = &self.lease {
            return Ok(lease.clone());
        }
        let owner = Owner {
            id: OwnerId::generate(),
            pid: std::process::id(),
            host: rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned(),
            started_at: self.clock.now(),
            poll_interval_seconds: self
                .daemon
                .map(|interval| interval.as_secs().try_into().unwrap_or(i64::MAX)),
        };
        let wakeups = Wakeups {
            scheduler: self.neighbours.wakeups.clone(),
            watchers: self.watches.nudge_sender.clone(),
        };
        let lease = self.db.announce(owner.id, wakeups)?;
        let registered = self.transact(|tx| Ok(tx.register(&owner)?));
        if let Err(error) = registered {
            self.db.depart(owner.id);
            return Err(error);
        }
        self.lease = Some(lease.clone());
        Ok(lease)
    }

    fn wind_down(&mut self) {
        self.is_winding_down = true;
        self.dispatcher.scope = None;
    }

    /// Gives up this process's registration and all that it owns.
    fn sign_off(&mut self) -> Result<()> {
        let Some(lease) = self.lease.take() else {
            return Ok(());
        };
        lease.revoke();
        self.dispatcher.disown();
        self.pass.end();
        let removed = self.transact(|tx| Ok(tx.remove_owner(lease.owner)?));
        self.db.depart(lease.owner);
        self.db.nudge_others(NudgeKind::Work);
        removed
    }
}

impl Actor for QueueActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        // Senders wait for their answers, which bounds the mailbox; a small one would only shrink the groups.
        ctx.set_mailbox_capacity(0);
        self.listen_for_commits(ctx);
    }
}

/// Lets the queue handle these messages as a `write` or as a `read`.
macro_rules! handle_with {
    ($method:ident: $($message:ty),* $(,)?) => {$(
        impl actix::Handler<$message> for $crate::queue::QueueActor {
            type Result = $crate::queue::replies::Later<<$message as actix::Message>::Result>;

            fn handle(&mut self, message: $message, ctx: &mut actix::Context<Self>) -> Self::Result {
                self.$method(message, ctx)
            }
        }
    )*};
}
use handle_with;

handle_with!(write: Submit, SubmitNow, Withdraw, Revise, CancelPost, RemovePost, RetryPost, RetryFailed, Prune, Reap, Adopt);
handle_with!(write: BeginImport, StageImport, CommitImport, AbandonImport, LandStep);
handle_with!(write: SubmitAll, CheckWritable);
handle_with!(read: GetPost, ListPosts, ListPeriods, FindKnown);
handle_with!(read: Daemons, Survey, ListLanes, RecentActivity);

impl Handler<Tick> for QueueActor {
    type Result = ();

    fn handle(&mut self, Tick { scope, reason }: Tick, ctx: &mut Context<Self>) {
        if self.is_winding_down {
            return;
        }
        self.dispatcher.add_scope(scope);
        if reason == TickCause::Poll {
            self.apply_retention(ctx);
        }
        self.tick = self.tick.max(Some(reason));
        self.commit_soon(ctx);
    }
}

impl Handler<Settled> for QueueActor {
    type Result = ();

    fn handle(&mut self, Settled(reports): Settled, ctx: &mut Context<Self>) {
        let me = self.lease.as_ref().map(|lease| lease.owner);
        let now = self.clock.now();
        for report in reports {
            // A report made under an earlier lease concerns posts that have been taken back since.
            if Some(report.owner) == me {
                self.dispatcher.receive(report, now);
            }
        }
        self.commit_soon(ctx);
    }
}

impl Handler<AwaitIdle> for QueueActor {
    type Result = ResponseFuture<Result<Idle>>;

    fn handle(&mut self, _: AwaitIdle, ctx: &mut Context<Self>) -> Self::Result {
        let (waiter, idle) = oneshot::channel();
        self.idle_waiters.push(waiter);
        self.commit_soon(ctx);
        Box::pin(async move { idle.await.unwrap_or(Err(Error::Stopped)) })
    }
}

impl Handler<RegisterDaemon> for QueueActor {
    type Result = Result<()>;

    fn handle(
        &mut self,
        RegisterDaemon { poll_interval }: RegisterDaemon,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.daemon = Some(poll_interval);
        let owner = self.lease()?.owner;
        self.transact(|tx| Ok(tx.mark_as_daemon(owner, poll_interval)?))
    }
}

impl Handler<TakeInQueueFile> for QueueActor {
    type Result = Result<u64>;

    fn handle(&mut self, _: TakeInQueueFile, _: &mut Context<Self>) -> Result<u64> {
        self.take_in_queue_file()
    }
}

impl Handler<LandImport> for QueueActor {
    type Result = ResponseFuture<Result<()>>;

    fn handle(&mut self, _: LandImport, ctx: &mut Context<Self>) -> Self::Result {
        let queue = ctx.address();
        Box::pin(async move {
            loop {
                let has_more = queue.send(LandStep).await??;
                if !has_more {
                    return Ok(());
                }
                pause_between_steps().await;
            }
        })
    }
}

impl Handler<Reconfigure> for QueueActor {
    type Result = ();

    fn handle(&mut self, message: Reconfigure, _: &mut Context<Self>) {
        self.dispatcher.reconfigure(message.channels);
    }
}

impl Handler<WindDown> for QueueActor {
    type Result = ();

    fn handle(&mut self, _: WindDown, _: &mut Context<Self>) {
        self.wind_down();
    }
}

impl Handler<Close> for QueueActor {
    type Result = Result<()>;

    fn handle(&mut self, _: Close, ctx: &mut Context<Self>) -> Result<()> {
        self.wind_down();
        let saved = self.commit(ctx);
        self.readers.close();
        // A failure is no error for the caller, because the next process that finds this one gone cleans up instead.
        if let Err(error) = self.sign_off() {
            tracing::warn!(%error, "could not sign off");
        }
        saved
    }
}
