//! Starting the actors, and the conversations with them that every front end shares.

mod deliver;
mod import;
mod posts;

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use actix::prelude::*;
use tokio::sync::Notify;

pub use self::import::RowSink;
use crate::messages::{Nudge, Reconfigure, Stop};
use crate::model::channel::Channels;
use crate::model::clock::Clock;
use crate::model::error::Result;
use crate::model::settings::Settings;
use crate::outbound::Outbound;
use crate::queue::Store;
use crate::{PublisherActor, QueueActor, SchedulerActor, publisher, queue, scheduler};

#[derive(Clone, Debug)]
pub struct Options {
    /// The store lives in its `content` folder.
    pub home: PathBuf,
    pub settings: Settings,
    pub clock: Clock,
}

impl Options {
    pub fn new(home: impl Into<PathBuf>) -> Self {
        Self { home: home.into(), settings: Settings::default(), clock: Clock::default() }
    }
}

/// Checks `settings` against the built-in kinds. The result can validate posts without a store.
pub fn channels(settings: Settings) -> Result<Channels> {
    Channels::new(settings, publisher::channels::KINDS)
}

/// The running actors. Clones share them, and may go to other threads.
#[derive(Clone)]
pub struct Service {
    pub scheduler: Addr<SchedulerActor>,
    pub queue: Addr<QueueActor>,
    pub publisher: Addr<PublisherActor>,
    pub clock: Clock,
    channels: Arc<RwLock<Arc<Channels>>>,
    unknown_channel: Arc<Notify>,
    _queue_thread: Arc<Thread>,
}

/// Ends an actor's thread when the last handle to the service goes.
struct Thread(Option<Arbiter>);

impl Thread {
    fn run<A: Actor<Context = Context<A>>>(
        mailbox: dev::channel::AddressReceiver<A>,
        make: impl FnOnce() -> A + Send + 'static,
    ) -> Self {
        let arbiter = Arbiter::new();
        arbiter.spawn_fn(move || drop(Context::with_receiver(mailbox).run(make())));
        Self(Some(arbiter))
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // Waiting lets the store close, which folds its log into the database file.
        let _ = self.0.take().filter(Arbiter::stop).map(Arbiter::join);
    }
}

impl Service {
    /// Opens the store and starts the actors. Nothing is sent until the scheduler gets
    /// [`Start`](crate::messages::Start), or a method asks for it.
    ///
    /// # Panics
    /// Outside an [`actix::System`].
    pub fn start(Options { home, settings, clock }: Options) -> Result<Self> {
        let outbound = Outbound::new(&settings)?;
        let channels = Arc::new(channels(settings)?);
        let store = Store::open(&home.join("content"))?;

        let (sender, mailbox) = dev::channel::channel(0);
        let queue = Addr::<QueueActor>::new(sender);
        let publisher =
            PublisherActor::new(clock.clone(), channels.clone(), outbound, queue.clone().recipient()).start();
        let neighbours = scheduler::Neighbours {
            enlist: queue.clone().recipient(),
            tick: queue.clone().recipient(),
            source: queue.clone().recipient(),
            workers: vec![publisher.clone().recipient()],
            close: queue.clone().recipient(),
        };
        let scheduler = SchedulerActor::new(clock.clone(), neighbours).start();

        let neighbours = queue::Neighbours {
            publisher: publisher.clone().recipient(),
            scheduler: scheduler.clone().recipient(),
            unknown_channel: Arc::default(),
        };
        let unknown_channel = neighbours.unknown_channel.clone();
        let shared = (clock.clone(), channels.clone());
        let queue_thread = Thread::run(mailbox, move || QueueActor::new(store, shared.0, shared.1, neighbours));
        Ok(Self {
            scheduler,
            queue,
            publisher,
            clock,
            channels: Arc::new(RwLock::new(channels)),
            unknown_channel,
            _queue_thread: Arc::new(queue_thread),
        })
    }

    pub fn channels(&self) -> Arc<Channels> {
        self.channels.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Resolves when a due post names a channel that the settings lack: a cue to read them again.
    pub async fn unknown_channel(&self) {
        self.unknown_channel.notified().await;
    }

    /// Switches to `settings`, or keeps the old ones if these are invalid.
    pub async fn reconfigure(&self, settings: Settings) -> Result<()> {
        let message = Reconfigure { outbound: Outbound::new(&settings)?, channels: Arc::new(channels(settings)?) };
        *self.channels.write().unwrap_or_else(PoisonError::into_inner) = message.channels.clone();
        self.publisher.send(message.clone()).await?;
        self.queue.send(message).await?;
        Ok(self.scheduler.send(Nudge).await?)
    }

    /// Lets the work under way finish, saves, and gives up all that this process owns.
    pub async fn stop(&self) -> Result<()> {
        self.scheduler.send(Stop).await?
    }
}
