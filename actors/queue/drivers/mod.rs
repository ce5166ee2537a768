//! The seam between the store's statements, which are written once, and a database.
//!
//! Statements number their parameters `?1`, `?2`, and test a list with `IN LIST(?1)`. Write transactions
//! run one at a time on every driver, so no statement needs a lock of its own.

mod presence;
mod sqlite;
mod value;

use std::path::PathBuf;

use tokio::sync::mpsc;
pub(crate) use value::params;
pub use value::{Cell, Cells, Columns, Param};

use crate::model::error::StoreError;
use crate::model::owner::{Lease, OwnerId};

pub type Outcome<T = ()> = Result<T, StoreError>;

/// Where a store is.
#[derive(Clone, Debug)]
pub enum Location {
    /// SQLite, in `queue.db` in this folder.
    Embedded(PathBuf),
}

impl Location {
    /// Connects, creating or upgrading the store if need be.
    pub(crate) fn open(&self) -> Outcome<Box<dyn Driver>> {
        match self {
            Self::Embedded(folder) => Ok(Box::new(sqlite::Sqlite::open(folder)?)),
        }
    }

    /// One more connection to a store that is open.
    pub(crate) fn connect(&self) -> Outcome<Box<dyn Driver>> {
        match self {
            Self::Embedded(folder) => Ok(Box::new(sqlite::Sqlite::connect(folder)?)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Sees the store as it stood at one moment.
    Read,
    Write,
}

pub trait Driver: Send {
    /// Where the store is, without any password.
    fn place(&self) -> String;

    fn begin(&mut self, access: Access) -> Outcome;
    /// Returns once the transaction is on disk.
    fn commit(&mut self) -> Outcome;
    fn rollback(&mut self);

    fn query(&mut self, sql: &str, params: &[Param<'_>], each: &mut dyn FnMut(Columns<'_>) -> Outcome) -> Outcome;
    fn write(&mut self, sql: &str, params: &[Param<'_>]) -> Outcome;

    /// Like `write`, for a statement that is run for many rows in turn. A driver may run all such calls since
    /// the last `query` or `write` as one statement each, so no two of them may touch the same row.
    fn write_row(&mut self, sql: &'static str, params: &[Param<'_>]) -> Outcome {
        self.write(sql, params)
    }

    /// Shows other processes that `owner` is alive until `depart`, and passes their nudges to `wakeups`.
    fn attend(&mut self, owner: OwnerId, wakeups: mpsc::Sender<()>) -> Outcome<Lease>;
    fn is_present(&mut self, owner: OwnerId) -> Outcome<bool>;
    /// Clears away the signs of life of this process or of a dead one.
    fn depart(&mut self, owner: OwnerId);
    /// Tells other daemons that the store has changed. It is only a hint, and may be lost.
    fn nudge_others(&mut self);
}
