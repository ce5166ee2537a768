//! The seam between the store's statements, which are written once, and a database.
//!
//! Statements number their parameters `?1`, `?2`, and test a list with `IN LIST(?1)`. Most write transactions run
//! alone, so their statements need no lock of their own. [`Access::Shared`] is for the few that must not wait.

mod batch;
mod nudge;
mod postgres;
mod presence;
mod sql;
mod sqlite;
mod value;

use std::path::PathBuf;

pub use self::nudge::{NudgeKind, Wakeups};
pub use self::presence::Presence;
pub use postgres::Server;
pub(crate) use value::params;
pub use value::{Cell, Cells, Columns, Param};

use crate::model::error::StoreError;
use crate::model::owner::{Lease, OwnerId};

/// The result of work that can fail only because the store does.
pub type StoreResult<T = ()> = Result<T, StoreError>;

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001_posts.sql"),
    include_str!("../migrations/002_jobs.sql"),
    include_str!("../migrations/003_identity.sql"),
    include_str!("../migrations/004_calendar.sql"),
    include_str!("../migrations/005_recovery.sql"),
    include_str!("../migrations/006_outages.sql"),
    include_str!("../migrations/007_lineage.sql"),
    include_str!("../migrations/008_drivers.sql"),
    include_str!("../migrations/009_waits.sql"),
    include_str!("../migrations/010_unseen.sql"),
    include_str!("../migrations/011_keys.sql"),
    include_str!("../migrations/012_summaries.sql"),
    include_str!("../migrations/013_sequences.sql"),
];

/// The name of every table that the migrations make, which is the same on all drivers.
pub fn tables() -> StoreResult<Vec<String>> {
    let list = || -> rusqlite::Result<Vec<String>> {
        let db = rusqlite::Connection::open_in_memory()?;
        db.execute_batch(&MIGRATIONS.concat())?;
        let mut names = db.prepare(
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
        )?;
        names.query_map([], |row| row.get(0))?.collect()
    };
    list().map_err(|error| StoreError::Statement(std::sync::Arc::new(error)))
}

struct Registered {
    owner: OwnerId,
    pid: u32,
    host: String,
}

/// Refuses if a process is registered and `is_alive`. It knows only the old format, so no migration may run under it.
fn check_no_older_process<D: Driver>(
    db: &mut D,
    is_alive: impl Fn(&mut D, OwnerId) -> StoreResult<bool>,
) -> StoreResult {
    let mut registered = Vec::new();
    let sql = "SELECT id, pid, host FROM owners ORDER BY started_at";
    db.query(sql, &[], &mut |mut row| {
        registered.push(Registered {
            owner: row.take()?,
            pid: row.take()?,
            host: row.take()?,
        });
        Ok(())
    })?;
    for Registered { owner, pid, host } in registered {
        if is_alive(db, owner)? {
            return Err(StoreError::OlderProcess {
                place: db.place(),
                pid,
                host,
            });
        }
    }
    Ok(())
}

/// Where a store is.
#[derive(Clone, Debug)]
pub enum Location {
    /// SQLite, in this file.
    Embedded(PathBuf),
    /// PostgreSQL, on this server. The path is this process's content folder.
    Postgres(Box<Server>, PathBuf),
}

impl Location {
    /// Connects, creating or upgrading the store if need be.
    pub fn open(&self) -> StoreResult<Box<dyn Driver>> {
        match self {
            Self::Embedded(path) => Ok(Box::new(sqlite::Sqlite::open(path)?)),
            Self::Postgres(server, folder) => {
                let mut postgres = postgres::Postgres::new(*server.clone(), folder);
                postgres.migrate()?;
                Ok(Box::new(postgres))
            }
        }
    }

    /// One more connection to a store that is open.
    pub fn connect(&self) -> StoreResult<Box<dyn Driver>> {
        match self {
            Self::Embedded(path) => Ok(Box::new(sqlite::Sqlite::connect(path)?)),
            Self::Postgres(server, folder) => {
                Ok(Box::new(postgres::Postgres::new(*server.clone(), folder)))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The transaction sees the store as it stood at one moment.
    Read,
    /// No other write transaction runs at the same time.
    Write,
    /// Other transactions like this one may run at the same time, and no [`Write`](Self::Write) does. It must lock the
    /// rows that it decides by. Whatever it cannot settle ends it with [`StoreError::MustRunAlone`].
    Shared,
}

/// A statement that gives rows, with its parameters.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub sql: &'a str,
    pub params: &'a [Param<'a>],
}

/// A statement that gives the first of [`ROW_NUMBERS_PER_DRAW`] row numbers which nobody else gets. Later draws give
/// higher numbers. It works only on a driver that [has shared writes](Driver::has_shared_writes).
pub const DRAW_ROW_NUMBERS: &str = "SELECT nextval('row_numbers')";
pub const ROW_NUMBERS_PER_DRAW: i64 = 1 << 20;

pub trait Driver: Send {
    /// Where the store is, without any password.
    fn place(&self) -> String;

    /// Whether it tells [`Access::Shared`] from [`Access::Write`]. If not, both run alone.
    fn has_shared_writes(&self) -> bool {
        false
    }

    /// The driver may put this off until the first statement, which then reports any failure.
    fn begin(&mut self, access: Access) -> StoreResult;
    /// Returns once the transaction is on disk.
    fn commit(&mut self) -> StoreResult;
    fn rollback(&mut self);
    /// Says that statements of this transaction may take as long as whole tables need.
    fn allow_long_statements(&mut self) {}

    fn query(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        each: &mut dyn FnMut(Columns<'_>) -> StoreResult,
    ) -> StoreResult;

    /// Runs `queries` in order, and gives `each` their rows, each with the index of its query. To a server they travel
    /// together, and cost one round trip.
    fn query_all(
        &mut self,
        queries: &[Query<'_>],
        each: &mut dyn FnMut(usize, Columns<'_>) -> StoreResult,
    ) -> StoreResult {
        for (index, query) in queries.iter().enumerate() {
            self.query(query.sql, query.params, &mut |row| each(index, row))?;
        }
        Ok(())
    }

    fn write(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult;

    /// Like `write`, for a statement that is run for many rows in turn.
    ///
    /// The driver may put these calls off until the next `query` or `write`, and then run all that have the same
    /// statement as one. So no two such calls may touch the same row.
    fn write_row(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult;

    /// Reads the whole store in search of damage. A database server does that itself.
    fn check_integrity(&mut self) -> StoreResult {
        Ok(())
    }

    /// The time by the server's clock, if there is a server.
    fn server_time(&mut self) -> StoreResult<Option<jiff::Timestamp>> {
        Ok(None)
    }

    /// Shows other processes that `owner` is alive until `depart`, and passes their nudges to `wakeups`.
    fn announce(&mut self, owner: OwnerId, wakeups: Wakeups) -> StoreResult<Lease>;
    fn is_present(&mut self, owner: OwnerId) -> StoreResult<bool>;
    /// Those of `owners` that are present.
    fn present_among(&mut self, owners: &[OwnerId]) -> StoreResult<Vec<OwnerId>> {
        let mut present = Vec::new();
        for &owner in owners {
            if self.is_present(owner)? {
                present.push(owner);
            }
        }
        Ok(present)
    }
    /// Removes, within the transaction, what the driver stores about `owner`.
    fn forget(&mut self, _owner: OwnerId) -> StoreResult {
        Ok(())
    }
    /// Removes the signs of life that `owner` has outside the database. It is this process or a dead one.
    fn depart(&mut self, owner: OwnerId);
    /// Tells other processes that the store has changed. It is only a hint, and may be lost.
    fn nudge_others(&mut self, nudge: NudgeKind);
}
