//! The threads and connections for reads. They are few, and apart from the writer's, so that a read holds up no commit.

use std::any::TypeId;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use actix::Addr;
use actix::dev::OneshotSender;
use indexmap::IndexMap;

use crate::messages::LandImport;
use crate::model::error::{Error, Result, StoreError};
use crate::model::time::clock::Clock;
use crate::queue::QueueActor;
use crate::queue::commit::{RECONNECT_PATIENCE, RETRY_AFTER};
use crate::queue::drivers::{Access, Driver, Location};
use crate::queue::store::{ImportState, Read, transact};

const MAX_READERS: usize = 8;
/// One kind of read never has them all, so that a flood of one request starves nothing else.
const MAX_READERS_PER_KIND: usize = 4;
const MAX_IDLE_CONNECTIONS: usize = 4;
/// How long a read keeps trying for a connection, as when the process is out of files.
const OPENING_PATIENCE: Duration = Duration::from_secs(2);

type Work = Box<dyn FnOnce(&Readers) + Send>;

#[derive(Clone)]
pub struct Readers {
    location: Arc<Location>,
    clock: Clock,
    pool: Arc<Mutex<Pool>>,
}

#[derive(Default)]
struct Pool {
    /// The reads of each type of message. A type that has just started a read moves to the end.
    kinds: IndexMap<TypeId, Line>,
    idle: Vec<Box<dyn Driver>>,
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<Work>,
    running: usize,
}

struct StartedRead {
    kind: TypeId,
    work: Work,
}

impl Pool {
    /// Takes the next read that may start, and counts it as running.
    fn start_next(&mut self) -> Option<StartedRead> {
        if self.kinds.values().map(|line| line.running).sum::<usize>() >= MAX_READERS {
            return None;
        }
        let index = self
            .kinds
            .values()
            .position(|line| line.running < MAX_READERS_PER_KIND && !line.waiting.is_empty())?;
        let last = self.kinds.len() - 1;
        self.kinds.move_index(index, last);
        let (kind, line) = self.kinds.last_mut()?;
        line.running += 1;
        Some(StartedRead {
            kind: *kind,
            work: line.waiting.pop_front()?,
        })
    }
}

impl Readers {
    pub fn new(location: Location, clock: Clock) -> Self {
        Self {
            location: Arc::new(location),
            clock,
            pool: Arc::default(),
        }
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn close(&self) {
        self.pool().idle.clear();
    }

    /// Answers `asker` when a reader is free. Until then the read holds no thread.
    pub(super) fn ask<M: Read>(
        &self,
        message: M,
        asker: OneshotSender<M::Result>,
        queue: Addr<QueueActor>,
    ) {
        let asked_at = Instant::now();
        let work = move |readers: &Self| {
            if !asker.is_closed() {
                let _ = asker.send(readers.answer(&message, asked_at, &queue));
            }
        };
        let next = {
            let mut pool = self.pool();
            pool.kinds
                .entry(TypeId::of::<M>())
                .or_default()
                .waiting
                .push_back(Box::new(work));
            pool.start_next()
        };
        if let Some(next) = next {
            let readers = self.clone();
            tokio::task::spawn_blocking(move || readers.work_from(next));
        }
    }

    fn work_from(&self, first: StartedRead) {
        let mut next = Some(first);
        while let Some(StartedRead { kind, work }) = next {
            work(self);
            let mut pool = self.pool();
            pool.kinds[&kind].running -= 1;
            next = pool.start_next();
        }
    }

    fn answer<M: Read>(
        &self,
        message: &M,
        asked_at: Instant,
        queue: &Addr<QueueActor>,
    ) -> Result<M::Answer> {
        loop {
            let answer = self.with_connection(|db| {
                transact(db, Access::Read, &self.clock, None, |tx| {
                    if M::NEEDS_WHOLE_IMPORTS
                        && let Some(import) = tx.unfinished_import()?
                        && import.state == ImportState::Committed
                    {
                        return Ok(None);
                    }
                    message.answer(tx).map(Some)
                })
            });
            let error = match answer {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {
                    // An import is half landed, so the read helps to finish it and tries again.
                    tokio::runtime::Handle::current().block_on(queue.send(LandImport))??;
                    continue;
                }
                Err(error) => error,
            };
            let patience = match &error {
                // Listings and health checks do not wait for a server to come back.
                Error::Store(StoreError::Disconnected { .. }) if !M::NEEDS_WHOLE_IMPORTS => {
                    RECONNECT_PATIENCE
                }
                Error::Store(StoreError::Disconnected { .. } | StoreError::Unavailable { .. }) => {
                    OPENING_PATIENCE
                }
                _ => Duration::ZERO,
            };
            if asked_at.elapsed() >= patience {
                return Err(error);
            }
            std::thread::sleep(RETRY_AFTER);
        }
    }

    fn with_connection<T>(&self, read: impl FnOnce(&mut dyn Driver) -> Result<T>) -> Result<T> {
        let spare = self.pool().idle.pop();
        let mut db = match spare {
            Some(db) => db,
            None => self.location.connect()?,
        };
        let answer = read(&mut *db);
        let mut pool = self.pool();
        let is_wanted = pool.kinds.values().any(|line| !line.waiting.is_empty());
        if is_wanted || pool.idle.len() < MAX_IDLE_CONNECTIONS {
            pool.idle.push(db);
        }
        answer
    }
}
