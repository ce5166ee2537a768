//! Answering a message after its handler has returned: a write after its commit, a read from another thread.

mod readers;

use std::cell::RefCell;
use std::rc::Rc;

use actix::dev::{MessageResponse, OneshotSender};
use actix::prelude::*;

pub use self::readers::Readers;
use super::QueueActor;
use super::store::{Needs, Read, Tx, Write};
use crate::model::error::{Error, Result};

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
    fn declare<'a>(&'a self, needs: &mut Needs<'a>) -> bool;
    /// Fails only if the store did; a refusal is kept as the answer.
    fn apply(&mut self, tx: &mut Tx<'_>) -> Result<()>;
    fn answer(self: Box<Self>, commit_error: Option<&Error>);
}

pub type Writes = Rc<RefCell<Vec<Box<dyn PendingWrite>>>>;

struct Pending<M: Write, F> {
    message: M,
    result: Result<M::Answer>,
    /// Is given the message back, with its answer.
    reply: F,
}

impl<M: Write, F: FnOnce(M, Result<M::Answer>) + 'static> Pending<M, F> {
    fn boxed(message: M, reply: F) -> Box<dyn PendingWrite> {
        Box::new(Self {
            message,
            result: Err(Error::Stopped),
            reply,
        })
    }
}

impl<M: Write, F: FnOnce(M, Result<M::Answer>)> PendingWrite for Pending<M, F> {
    fn needs_owner(&self) -> bool {
        M::NEEDS_OWNER
    }

    fn declare<'a>(&'a self, needs: &mut Needs<'a>) -> bool {
        self.message.declare(needs)
    }

    fn apply(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        self.result = match self.message.apply(tx) {
            Err(error @ Error::Store(_)) => return Err(error),
            result => result,
        };
        Ok(())
    }

    fn answer(self: Box<Self>, commit_error: Option<&Error>) {
        let result = match commit_error {
            Some(error) => Err(error.duplicate()),
            None => self.result,
        };
        (self.reply)(self.message, result);
    }
}

impl QueueActor {
    pub(super) fn write<M: Write>(
        &mut self,
        message: M,
        ctx: &mut Context<Self>,
    ) -> Later<M::Result> {
        self.write_and_reply(message, ctx, |_, result| result)
    }

    /// Like [`write`](Self::write), with a reply that is made from the message and its answer.
    pub(super) fn write_and_reply<M: Write, R: 'static>(
        &mut self,
        message: M,
        ctx: &mut Context<Self>,
        make_reply: impl FnOnce(M, Result<M::Answer>) -> R + 'static,
    ) -> Later<R> {
        self.commit_soon(ctx);
        let writes = self.writes.clone();
        Later(Box::new(move |asker| {
            let reply = move |message, result| {
                if let Some(asker) = asker {
                    let _ = asker.send(make_reply(message, result));
                }
            };
            writes.borrow_mut().push(Pending::boxed(message, reply));
        }))
    }

    /// Adds a write of the queue's own to the next commit. It skips the mailbox, where it could fall behind a `Close`.
    pub(super) fn queue_own_write<M: Write>(
        &mut self,
        message: M,
        ctx: &mut Context<Self>,
        then: impl FnOnce(&mut Self, Result<M::Answer>) + 'static,
    ) {
        let (sender, answer) = tokio::sync::oneshot::channel();
        let reply = move |_, result| drop(sender.send(result));
        self.writes
            .borrow_mut()
            .push(Pending::boxed(message, reply));
        self.commit_soon(ctx);
        ctx.spawn(answer.into_actor(self).map(|answer, this, _| {
            then(this, answer.unwrap_or(Err(Error::Stopped)));
        }));
    }

    pub(super) fn read<M: Read>(
        &mut self,
        message: M,
        ctx: &mut Context<Self>,
    ) -> Later<M::Result> {
        let readers = self.readers.clone();
        let queue = ctx.address();
        Later(Box::new(move |asker| {
            if let Some(asker) = asker {
                readers.ask(message, asker, queue);
            }
        }))
    }
}
