//! DAG jobs: the registry, which runs them durably, and the [`messages`] that are the only way to it.
//!
//! ```
#![doc = include_str!("../../examples/closures.rs")]
//! ```
//!
//! The registry's state is private, and an address gives no access to it:
//!
//! ```compile_fail,E0616
//! fn peek(registry: &ak::DagRegistryActor) -> usize {
//!     registry.jobs.len()
//! }
//! ```

mod attempt;
mod budget;
mod building;
mod checks;
mod claiming;
mod closure;
mod conversations;
mod cycle;
mod definition;
mod file;
mod graph;
mod intake;
mod isolation;
mod lineage;
mod live;
mod loading;
mod machine;
pub mod messages;
mod nodes;
mod output;
mod parking;
mod planner;
pub mod plot;
mod process;
mod rendering;
mod resources;
mod running;
mod saving;
mod scope;
mod secrets;
mod slots;
mod spec;
mod task;
mod template;
mod waiters;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use indexmap::IndexSet;
use jiff::Timestamp;
use tokio::sync::oneshot;

pub use self::building::DagBuilder;
use self::claiming::Claims;
pub use self::closure::{BoxError, JobHandle};
use self::definition::Closures;
pub use self::definition::Dag;
use self::isolation::Isolation;
use self::live::LiveJob;
use self::resources::Resources;
pub use self::resources::{KindMessages, Store};
use self::slots::Slots;
pub use self::spec::json_schema;
use self::waiters::Waiters;
use crate::messages::{CheckJobs, NextCheck, Reconfigure, Subject, TickCause, WindDown};
use crate::model::channel::Channels;
use crate::model::delivery::alert::Alerts;
use crate::model::job::JobId;
use crate::model::time::clock::Clock;
use crate::outbound::Outbound;
use crate::sandbox::Routine;

/// What jobs run in the sandbox.
pub(crate) static ROUTINES: [&Routine; 5] = [
    &rendering::RENDER_BODY,
    &template::RENDER,
    &template::CHECK,
    &nodes::feed::READ,
    &nodes::llm::validation::VALIDATE,
];

/// How often a process with live jobs looks for requests, in case a nudge was lost.
const FALLBACK_POLL: Duration = Duration::from_secs(1);

/// What the jobs get to be saved in, once the grace period of a stop has ended.
const TIME_TO_SAVE: Duration = Duration::from_secs(1);

/// Owns the live jobs and the category limits.
pub struct DagRegistryActor {
    resources: Arc<Resources>,
    scheduler: Recipient<NextCheck>,
    jobs: HashMap<JobId, LiveJob>,
    /// Closures by the name of their DAG.
    defined: HashMap<String, Closures>,
    slots: Slots,
    alerts: Alerts,
    /// Jobs with changes that no commit has taken yet.
    dirty: IndexSet<JobId>,
    deadlines: BTreeSet<(Timestamp, JobId)>,
    committing: bool,
    more_to_start: bool,
    /// Why the last commit failed, until one works.
    save_trouble: Option<String>,
    /// About what the live jobs take in memory.
    bytes_held: usize,
    waiters: Waiters,

    /// It takes up the jobs that nobody owns.
    is_daemon: bool,
    claims: Claims,
    isolation: Isolation,
    /// What the scheduler last heard.
    told: Option<NextCheck>,
    /// Set once winding down: who waits for the last job to leave.
    draining: Option<Vec<oneshot::Sender<()>>>,
}

impl DagRegistryActor {
    /// Makes a registry with no jobs. [`Service::start`](crate::Service::start) does this for a program.
    pub fn new(
        home: PathBuf,
        clock: Clock,
        channels: Arc<Channels>,
        outbound: Outbound,
        store: Store,
        scheduler: Recipient<NextCheck>,
    ) -> Self {
        Self {
            resources: Arc::new(Resources {
                clock,
                channels,
                outbound,
                store,
                home,
            }),
            scheduler,
            jobs: HashMap::new(),
            defined: HashMap::new(),
            slots: Slots::default(),
            alerts: Alerts::default(),
            dirty: IndexSet::new(),
            deadlines: BTreeSet::new(),
            committing: false,
            more_to_start: false,
            save_trouble: None,
            bytes_held: 0,
            waiters: Waiters::default(),
            is_daemon: false,
            claims: Claims::default(),
            isolation: Isolation::default(),
            told: None,
            draining: None,
        }
    }

    fn tell_scheduler(&mut self) {
        let next_due = self
            .deadlines
            .first()
            .map(|(at, _)| *at)
            .into_iter()
            .chain(self.claims.next_wake)
            .min();
        let next_check = NextCheck {
            subject: Subject::Jobs,
            next_due,
            resumes_at: None,
            contested: self.claims.contested,
        };
        if self.told != Some(next_check) {
            self.told = Some(next_check);
            self.scheduler.do_send(next_check);
        }
    }

    /// If the store takes nothing, what is unsaved is lost as in a crash. Isolated jobs save their own work.
    fn give_up_draining(&mut self) {
        let is_in_vain = self.trouble().is_some() || self.jobs.is_empty();
        if is_in_vain && let Some(waiters) = &mut self.draining {
            waiters.clear();
        }
    }

    fn tell_drained(&mut self) {
        if let Some(waiters) = &mut self.draining
            && self.jobs.is_empty()
            && !self.claims.is_checking()
            && self.isolation.jobs().next().is_none()
        {
            // Dropping their senders wakes them.
            waiters.clear();
        }
    }
}

impl Actor for DagRegistryActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.run_interval(FALLBACK_POLL, |this, ctx| {
            this.waiters.forget_abandoned();
            if !this.jobs.is_empty() {
                ctx.notify(CheckJobs {
                    as_daemon: false,
                    reason: TickCause::Nudge,
                });
            }
        });
    }
}

impl Handler<Reconfigure> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, Reconfigure { channels, outbound }: Reconfigure, _: &mut Context<Self>) {
        self.resources = Arc::new(Resources {
            channels,
            outbound,
            ..Resources::clone(&self.resources)
        });
        self.claims.forget_lacks();
    }
}

impl Handler<WindDown> for DagRegistryActor {
    type Result = ResponseFuture<()>;

    /// Commands are stopped at once. A request under way gets `grace`, because making it again may cost or repeat.
    fn handle(&mut self, WindDown { grace }: WindDown, ctx: &mut Context<Self>) -> Self::Result {
        let (waiter, drained) = oneshot::channel();
        self.draining.get_or_insert_default().push(waiter);
        let now = self.resources.clock.now();
        for id in self.jobs.keys().cloned().collect::<Vec<_>>() {
            if let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.leaving) {
                job.hand_over(now);
                job.interrupt(|kind| kind.stops_at_once);
                self.touch(&id, ctx);
            }
        }
        self.isolation.recall_all();
        self.tell_drained();
        ctx.run_later(grace, |this, ctx| {
            for job in this.jobs.values_mut() {
                job.interrupt(|_| true);
            }
            ctx.run_later(TIME_TO_SAVE, |this, _| this.give_up_draining());
        });
        Box::pin(async move { drained.await.unwrap_or_default() })
    }
}
