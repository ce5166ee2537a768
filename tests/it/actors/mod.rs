//! Each actor alone, by messages, with probes for its neighbours.

mod calendar;
mod publisher;
mod queue;
mod registry;
mod scheduler;
mod service;
mod watchers;

use std::sync::Arc;

use actix::prelude::*;
use ak::model::channel::Channels;
use ak::model::config::settings::{ChannelSettings, Settings};
use ak::model::delivery::lane::{Claim, Progress, Waiter};
use ak::model::post::{Content, PostId};
use ak::model::secret::Secret;
use jiff::Timestamp;
use tokio::sync::mpsc;

/// The messages that reached a stand-in for an actor.
pub struct Probe<M>(mpsc::UnboundedReceiver<M>);

struct StandIn<M: Message>(Box<dyn FnMut(M) -> M::Result>);

impl<M: Message + 'static> Actor for StandIn<M> {
    type Context = Context<Self>;
}

impl<M: Message + 'static> Handler<M> for StandIn<M> {
    type Result = MessageResult<M>;

    fn handle(&mut self, message: M, _: &mut Context<Self>) -> MessageResult<M> {
        MessageResult((self.0)(message))
    }
}

pub fn stand_in<M: Message<Result: Send> + Send + 'static>(
    answer: impl FnMut(M) -> M::Result + 'static,
) -> Recipient<M> {
    StandIn(Box::new(answer)).start().recipient()
}

pub fn probe<M: Message<Result = ()> + Send + 'static>() -> (Recipient<M>, Probe<M>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (
        stand_in(move |message| drop(sender.send(message))),
        Probe(receiver),
    )
}

impl<M> Probe<M> {
    pub async fn next(&mut self) -> M {
        tokio::time::timeout(testkit::PATIENCE, self.0.recv())
            .await
            .expect("a message comes")
            .expect("the probe is alive")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Settings with a Discord channel `chat` and a webhook channel `hook`, both at `url`.
pub fn settings(url: &str) -> Settings {
    let channel = |name: &str, kind| {
        (
            name.to_owned(),
            ChannelSettings::new(kind, Secret::Literal(url.to_owned())),
        )
    };
    Settings {
        channels: [channel("chat", "discord"), channel("hook", "webhook")].into(),
        ..Settings::default()
    }
}

pub fn channels(url: &str) -> Arc<Channels> {
    Arc::new(ak::channels(settings(url)).unwrap())
}

pub fn claim(seq: i64) -> Claim {
    Claim {
        seq,
        id: PostId::generate(),
        content: Content {
            body: seq.to_string(),
            ..Content::default()
        },
        scheduled_at: Timestamp::UNIX_EPOCH,
        due_at: Timestamp::UNIX_EPOCH,
        expires_at: None,
        progress: Progress::default(),
        interrupted: false,
        deaths: 0,
        waiter: Waiter::Nobody,
        earlier: Vec::new(),
        checkpoint: None,
        work: Default::default(),
    }
}
