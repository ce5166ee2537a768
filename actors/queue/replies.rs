//! Answering a message after its handler has returned: a write after its commit, a read from another thread.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use actix::dev::{MessageResponse, OneshotSender};
use actix::prelude::*;

use super::QueueActor;
use super::commit::{RECONNECT_PATIENCE, RETRY_AFTER};
use super::drivers::{Access, Driver, Location};
use super::store::{Read, Tx, Write, transact};
use crate::messages::LandImport;
use crate::model::clock::Clock;
use crate::model::error::{Error, Result, StoreError};

const MAX_IDLE_READERS: usize = 4;

type Asker<R> = Option<OneshotSender<R>>;

/// Takes over the channel on which a message's sender waits. That costs no future for the actor to poll.
pub struct Later<R>(Box<dyn FnOnce(Asker<R>)>);

impl<M: Message> MessageResponse<QueueActor, M> for Later<M::Result> {
    fn handle(self, _: &mut Context<QueueActor>, asker: Asker<M::Result>) {
        (self.0)(asker);
    }
}

/// A write that waits for the next commit.
pub trait PendingWrite {
    fn needs_owner(&self) -> bool;
    /// Fails only if the store did; a refusal is kept as the answer.
    fn apply(&mut self, tx: &mut Tx<'_>) -> Result<()>;
    fn answer(self: Box<Self>, commit_error: Option<&Error>);
}

pub type Writes = Rc<RefCell<Vec<Box<dyn PendingWrite>>>>;

struct Pending<M: Write> {
    message: M,
    result: Result<M::Answer>,
    asker: Asker<Result<M::Answer>>,
}

impl<M: Write> PendingWrite for Pending<M> {
    fn needs_owner(&self) -> bool {
        M::NEEDS_OWNER
    }

    fn apply(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        self.result = match self.message.apply(tx) {
            Err(error @ Error::Store(_)) => return Err(error),
            result => result,
        };
        Ok(())
    }

    fn answer(self: Box<Self>, commit_error: Option<&Error>) {
        let result = commit_error.map_or(self.result, |error| Err(error.duplicate()));
        let _ = self.asker.map(|asker| asker.send(result));
    }
}

/// Connections for reads, kept apart from the writer's so that a long listing holds up no commit.
#[derive(Clone)]
pub struct Readers {
    location: Location,
    clock: Clock,
    idle: Arc<Mutex<Vec<Box<dyn Driver>>>>,
}

impl Readers {
    pub fn new(location: Location, clock: Clock) -> Self {
        Self { location, clock, idle: Arc::default() }
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Box<dyn Driver>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn close(&self) {
        self.idle().clear();
    }

    fn answer<M: Read>(&self, message: &M, queue: &Addr<QueueActor>) -> Result<M::Answer> {
        let spare = self.idle().pop();
        let mut db = spare.map_or_else(|| self.location.connect(), Ok)?;
        let started = std::time::Instant::now();
        loop {
            let answer = transact(&mut *db, Access::Read, &self.clock, None, |tx| {
                let half_landed =
                    M::NEEDS_WHOLE_IMPORTS && tx.unfinished_import()?.is_some_and(|(_, is_committed)| is_committed);
                (!half_landed).then(|| message.answer(tx)).transpose()
            });
            match answer.transpose() {
                None => tokio::runtime::Handle::current().block_on(queue.send(LandImport))??,
                // A listing may have begun to stream, and cannot start again.
                Some(Err(Error::Store(StoreError::Disconnected { .. })))
                    if !M::NEEDS_WHOLE_IMPORTS && started.elapsed() < RECONNECT_PATIENCE =>
                {
                    std::thread::sleep(RETRY_AFTER);
                }
                Some(answer) => {
                    let mut idle = self.idle();
                    if idle.len() < MAX_IDLE_READERS {
                        idle.push(db);
                    }
                    return answer;
                }
            }
        }
    }
}

impl QueueActor {
    pub(super) fn write<M: Write>(&mut self, message: M, ctx: &mut Context<Self>) -> Later<M::Result> {
        self.commit_soon(ctx);
        let writes = self.writes.clone();
        Later(Box::new(move |asker| {
            writes.borrow_mut().push(Box::new(Pending { message, result: Err(Error::Stopped), asker }))
        }))
    }

    pub(super) fn read<M: Read>(&mut self, message: M, ctx: &mut Context<Self>) -> Later<M::Result> {
        let (readers, queue) = (self.readers.clone(), ctx.address());
        Later(Box::new(move |asker| {
            tokio::task::spawn_blocking(move || asker.map(|asker| drop(asker.send(readers.answer(&message, &queue)))));
        }))
    }
}
