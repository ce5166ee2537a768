//! [`Service`], which starts the actors and is the one door to them.

mod dag_folder;
mod deliver;
mod door;
mod firing_support;
mod health;
mod post_wait;
mod process;
pub mod requests;
mod retract;
mod run;
mod workers;

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use actix::dev::channel::AddressReceiver;
use actix::prelude::*;
use tokio::sync::mpsc;

use self::dag_folder::DagFolder;
pub use self::door::{Caller, Request};
pub use self::health::Health;
pub use self::workers::work_on;
use crate::host;
use crate::messages::{Nudge, Ping, Reconfigure};
use crate::model::channel::Channels;
use crate::model::config::settings::Settings;
use crate::model::error::Result;
use crate::model::time::clock::Clock;
use crate::outbound::Outbound;
use crate::queue::Store;
use crate::scheduler::Calendar;
use crate::{
    DagRegistryActor, PublisherActor, QueueActor, SchedulerActor, publisher, queue, scheduler,
};

/// What a [`Service`] is started with.
#[derive(Clone, Debug)]
pub struct Options {
    /// The store lives in its `content` folder.
    pub home: PathBuf,
    pub settings: Settings,
    pub clock: Clock,
}

impl Options {
    /// The default options for the home in this folder.
    pub fn new(home: impl Into<PathBuf>) -> Self {
        Self {
            home: home.into(),
            settings: Settings::default(),
            clock: Clock::default(),
        }
    }
}

/// Checks `settings` against the built-in kinds. The result can validate posts without a store.
pub fn channels(settings: Settings) -> Result<Channels> {
    Channels::new(settings, publisher::channels::KINDS, host::reveal)
}

/// The running actors. Clones share them, and may go to other threads.
#[derive(Clone)]
pub struct Service {
    pub scheduler: Addr<SchedulerActor>,
    pub queue: Addr<QueueActor>,
    pub publisher: Addr<PublisherActor>,
    pub registry: Addr<DagRegistryActor>,
    pub clock: Clock,
    channels: SharedChannels,
    calendar: Calendar,
    dags: Arc<DagFolder>,
    /// Jobs with a key are started one at a time, so that the registry never holds two with one id.
    keyed_starts: Arc<tokio::sync::Mutex<()>>,
    /// The store tells imports apart by their process, so those of one process take turns.
    import_turn: Arc<tokio::sync::Mutex<()>>,
    _threads: Arc<Threads>,
}

type SharedChannels = Arc<RwLock<Arc<Channels>>>;

/// Ends the actors' own threads when the last handle to the service goes.
struct Threads {
    queue: Option<Arbiter>,
    registry: Arbiter,
}

impl Drop for Threads {
    fn drop(&mut self) {
        // Not waited for: a closure may block for ever.
        self.registry.stop();
        // Waiting lets the store close, which folds its log into the database file.
        if let Some(queue) = self.queue.take() {
            let is_stopping = queue.stop();
            if is_stopping {
                let _ = queue.join();
            }
        }
    }
}

macro_rules! answer_pings {
    ($($actor:ty),*) => {$(
        impl Handler<Ping> for $actor {
            type Result = ();

            fn handle(&mut self, _: Ping, _: &mut Context<Self>) {}
        }
    )*};
}
answer_pings!(SchedulerActor, QueueActor, PublisherActor, DagRegistryActor);

/// An address for an actor that does not exist yet, so that actors can be given each other's.
fn mailbox<A: Actor>() -> (Addr<A>, AddressReceiver<A>) {
    let (sender, receiver) = dev::channel::channel(0);
    (Addr::new(sender), receiver)
}

fn run_on_own_thread<A: Actor<Context = Context<A>>>(
    mailbox: AddressReceiver<A>,
    make: impl FnOnce() -> A + Send + 'static,
) -> Arbiter {
    let arbiter = Arbiter::new();
    arbiter.spawn_fn(move || drop(Context::with_receiver(mailbox).run(make())));
    arbiter
}

impl Service {
    /// Opens the store and starts the actors. Nothing is sent until the scheduler gets
    /// [`Start`](crate::messages::Start), or a method asks for it.
    ///
    /// # Panics
    /// Outside an [`actix::System`].
    pub fn start(
        Options {
            home,
            settings,
            clock,
        }: Options,
    ) -> Result<Self> {
        let outbound = Outbound::new(&settings)?;
        let channels = Arc::new(channels(settings)?);
        let store = Store::open(&home, &channels.settings)?;
        let dags = Arc::new(DagFolder::new(home.join("dags")));

        let (queue, queue_mailbox) = mailbox::<QueueActor>();
        let (registry, registry_mailbox) = mailbox::<DagRegistryActor>();
        let (wakeups, woken) = mpsc::channel(1);

        let publisher = PublisherActor::new(
            clock.clone(),
            channels.clone(),
            outbound.clone(),
            queue.clone().into(),
        )
        .start();
        let shared_channels = Arc::new(RwLock::new(channels.clone()));
        let support = Arc::new(firing_support::ScheduleSupport {
            channels: shared_channels.clone(),
            alerts: Default::default(),
        });
        let calendar = Calendar {
            clock: clock.clone(),
            due: queue.clone().into(),
            update_schedules: queue.clone().into(),
            support,
        };
        let neighbours = scheduler::Neighbours {
            calendar: calendar.clone(),
            register_daemon: queue.clone().into(),
            tick: queue.clone().into(),
            check_jobs: registry.clone().into(),
            source: queue.clone().into(),
            workers: vec![publisher.clone().into(), registry.clone().into()],
            close: queue.clone().into(),
        };
        let scheduler = SchedulerActor::new(clock.clone(), neighbours, woken).start();

        let neighbours = queue::Neighbours {
            publisher: publisher.clone().into(),
            scheduler: scheduler.clone().into(),
            wakeups,
        };
        let queue_thread = run_on_own_thread(queue_mailbox, {
            let clock = clock.clone();
            let channels = channels.clone();
            move || QueueActor::new(store, clock, channels, neighbours)
        });
        let registry_thread = run_on_own_thread(registry_mailbox, {
            let clock = clock.clone();
            let store = run::store(&queue);
            let scheduler = scheduler.clone().into();
            move || DagRegistryActor::new(home, clock, channels, outbound, store, scheduler)
        });

        let _threads = Arc::new(Threads {
            queue: Some(queue_thread),
            registry: registry_thread,
        });
        Ok(Self {
            scheduler,
            queue,
            publisher,
            registry,
            clock,
            channels: shared_channels,
            calendar,
            dags,
            keyed_starts: Arc::default(),
            import_turn: Arc::default(),
            _threads,
        })
    }

    /// The channels and other settings that hold now.
    pub fn channels(&self) -> Arc<Channels> {
        self.channels
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Switches to `settings`, or keeps the old ones if these are invalid.
    pub async fn reconfigure(&self, settings: Settings) -> Result<()> {
        let message = Reconfigure {
            outbound: Outbound::new(&settings)?,
            channels: Arc::new(channels(settings)?),
        };
        *self
            .channels
            .write()
            .unwrap_or_else(PoisonError::into_inner) = message.channels.clone();
        self.publisher.send(message.clone()).await?;
        self.registry.send(message.clone()).await?;
        self.queue.send(message).await?;
        Ok(self.scheduler.send(Nudge).await?)
    }
}
