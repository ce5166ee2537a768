//! Waking those who watch a post or a job.
//!
//! A process with watchers says so in its row of `owners`. While any process does, a commit is followed by a nudge.
//! The nudged queue reads the versions of all that is watched there, and wakes the watchers of those that differ.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use actix::prelude::*;
use futures_util::stream::poll_fn;
use tokio::sync::{mpsc, watch};

use super::QueueActor;
use super::drivers::NudgeKind;
use super::store::{HasDeadOwners, MarkWatching, ReadVersions, Version};
use crate::messages::{Reap, Watch, Watched};
use crate::model::error::Error;
use crate::model::owner::OwnerId;

/// The first change is passed on at once. Those that follow within this time are passed on together.
const SHORTEST_GAP: Duration = Duration::from_millis(10);
/// How often a process with watchers checks for what no nudge tells it: a lost nudge, or an owner that has died.
const BACKSTOP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Watches {
    entries: HashMap<Watched, Entry>,
    /// The owner whose row says that this process watches.
    marked_as: Option<OwnerId>,
    is_backstop_running: bool,
    comparing: Throttle,
    nudging: Throttle,
    /// For the driver, which sends here when another process has committed.
    pub nudge_sender: mpsc::Sender<()>,
    /// It is kept here only until the actor starts.
    nudge_receiver: Option<mpsc::Receiver<()>>,
}

struct Entry {
    signal: watch::Sender<()>,
    /// `None` until it has been read.
    version: Option<Version>,
}

/// Lets some work run once at a time, and once more if it was asked for meanwhile.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Throttle {
    Idle,
    Running,
    RunAgain,
}

impl Throttle {
    /// Returns whether the work may start now.
    fn start(&mut self) -> bool {
        let is_idle = *self == Self::Idle;
        *self = if is_idle {
            Self::Running
        } else {
            Self::RunAgain
        };
        is_idle
    }

    /// Returns whether the work is wanted again.
    fn finish(&mut self) -> bool {
        let is_wanted = *self == Self::RunAgain;
        *self = Self::Idle;
        is_wanted
    }
}

impl Watches {
    pub fn new() -> Self {
        let (nudge_sender, nudge_receiver) = mpsc::channel(1);
        Self {
            entries: HashMap::new(),
            marked_as: None,
            is_backstop_running: false,
            comparing: Throttle::Idle,
            nudging: Throttle::Idle,
            nudge_sender,
            nudge_receiver: Some(nudge_receiver),
        }
    }

    fn forget_abandoned(&mut self) {
        self.entries.retain(|_, entry| !entry.signal.is_closed());
    }

    fn wake_changed(&mut self, versions: HashMap<Watched, Version>) {
        for (watched, version) in versions {
            if let Some(entry) = self.entries.get_mut(&watched)
                && entry.version != Some(version)
            {
                entry.version = Some(version);
                entry.signal.send_replace(());
            }
        }
    }

    fn wake_all(&mut self) {
        for entry in self.entries.values_mut() {
            entry.version = None;
            entry.signal.send_replace(());
        }
    }
}

/// To the queue itself: another process has committed.
#[derive(Message)]
#[rtype("()")]
struct OthersCommitted;

impl Handler<OthersCommitted> for QueueActor {
    type Result = ();

    fn handle(&mut self, _: OthersCommitted, ctx: &mut Context<Self>) {
        self.compare_versions(ctx);
    }
}

impl Handler<Watch> for QueueActor {
    type Result = MessageResult<Watch>;

    fn handle(&mut self, Watch(watched): Watch, ctx: &mut Context<Self>) -> Self::Result {
        let entry = self
            .watches
            .entries
            .entry(watched)
            .or_insert_with(|| Entry {
                signal: watch::Sender::new(()),
                version: None,
            });
        let mut signal = entry.signal.subscribe();
        if entry.version.is_some() {
            // The caller may have read before this version. A new entry signals when its first version is read.
            signal.mark_changed();
        }
        self.compare_versions(ctx);
        if !self.watches.is_backstop_running {
            self.watches.is_backstop_running = true;
            self.mark_watching(ctx);
            ctx.run_later(BACKSTOP_INTERVAL, Self::run_backstop);
        }
        MessageResult(signal)
    }
}

impl QueueActor {
    pub(super) fn listen_for_commits(&mut self, ctx: &mut Context<Self>) {
        if let Some(mut nudges) = self.watches.nudge_receiver.take() {
            ctx.add_message_stream(poll_fn(move |cx| {
                nudges
                    .poll_recv(cx)
                    .map(|nudge| nudge.map(|()| OthersCommitted))
            }));
        }
    }

    /// Tells the processes that watch that this one has committed.
    pub(super) fn nudge_watchers(&mut self, ctx: &mut Context<Self>) {
        let may_start = self.watches.nudging.start();
        if !may_start {
            return;
        }
        self.db.nudge_others(NudgeKind::Commit);
        ctx.run_later(SHORTEST_GAP, |this, ctx| {
            let is_wanted = this.watches.nudging.finish();
            if is_wanted {
                this.nudge_watchers(ctx);
            }
        });
    }

    /// Wakes this process's watchers of whatever has changed.
    pub(super) fn compare_versions(&mut self, ctx: &mut Context<Self>) {
        if self.watches.entries.is_empty() {
            return;
        }
        let may_start = self.watches.comparing.start();
        if !may_start {
            return;
        }
        self.watches.forget_abandoned();
        let started = Instant::now();
        let read = ReadVersions(self.watches.entries.keys().cloned().collect());
        let versions = ctx.address().send(read).into_actor(self);
        ctx.spawn(versions.map(move |versions, this, ctx| {
            match versions.unwrap_or(Err(Error::Stopped)) {
                Ok(versions) => this.watches.wake_changed(versions),
                // Each watcher then meets the error in a read of its own.
                Err(_) => this.watches.wake_all(),
            }
            // However much is watched, comparing takes at most half of one reader's time.
            ctx.run_later(SHORTEST_GAP.max(started.elapsed()), |this, ctx| {
                let is_wanted = this.watches.comparing.finish();
                if is_wanted {
                    this.compare_versions(ctx);
                }
            });
        }));
    }

    /// Asks the other processes for nudges. If that fails, the backstop finds the changes, and asks again.
    fn mark_watching(&mut self, ctx: &mut Context<Self>) {
        let me = self.lease.as_ref().map(|lease| lease.owner);
        let is_marked = me.is_some() && me == self.watches.marked_as;
        if is_marked || self.is_winding_down {
            return;
        }
        self.watches.marked_as = None;
        self.queue_own_write(MarkWatching(true), ctx, |this, marked| {
            this.watches.marked_as = marked.ok();
        });
    }

    /// Runs for as long as something is watched.
    fn run_backstop(&mut self, ctx: &mut Context<Self>) {
        self.watches.forget_abandoned();
        if self.watches.entries.is_empty() {
            self.watches.is_backstop_running = false;
            self.watches.marked_as = None;
            if !self.is_winding_down {
                self.queue_own_write(MarkWatching(false), ctx, |_, _| {});
            }
            return;
        }
        self.mark_watching(ctx);
        self.compare_versions(ctx);
        let has_dead_owners = ctx.address().send(HasDeadOwners).into_actor(self);
        ctx.spawn(has_dead_owners.map(|has_dead_owners, _, ctx| {
            // Freeing a dead owner's work is a commit, which wakes those who watch that work.
            if matches!(has_dead_owners, Ok(Ok(true))) {
                ctx.notify(Reap);
            }
            ctx.run_later(BACKSTOP_INTERVAL, Self::run_backstop);
        }));
    }
}
