//! The store for several machines.
//!
//! Every write transaction holds one advisory lock: exclusively if it must run alone, and shared otherwise. A
//! transaction's writes travel together with its next query or its commit.

mod connection;
mod encryption;
mod lease;
mod link;
mod migration;
mod nudges;
mod options;
mod passfile;
mod values;

use std::path::Path;
use std::time::{Duration, Instant};

use self::connection::Connection;
use self::link::IO;
pub use self::link::Server;
use super::batch::Batch;
use super::nudge::{NudgeKind, Wakeups};
use super::presence::Presence;
use super::{Access, Columns, Driver, Param, Query, StoreResult, params};
use crate::model::error::StoreError;
use crate::model::owner::{Lease, OwnerId, Term};

/// How long to keep asking what became of a commit whose answer was lost.
const COMMIT_PATIENCE: Duration = Duration::from_secs(30);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(200);
const WHOLE_TABLE_PATIENCE: Duration = Duration::from_secs(3600);
const MAX_UNSENT_BYTES: usize = 4 << 20;
/// A condition on a row of `leases`. After a restart of the server, every owner gets a moment to renew.
const IS_CURRENT: &str =
    "greatest(until, pg_postmaster_start_time() + '4 seconds') >= clock_timestamp()";

/// A connection's row in the table `commits`.
#[derive(Clone, Copy)]
struct Writer {
    id: i64,
    /// The number of its last commit, counted from 1.
    last_commit: i64,
}

/// This process's lease, and the task that renews it.
struct KeptLease {
    lease: Lease,
    keeper: tokio::task::AbortHandle,
}

pub struct Postgres {
    connection: Connection,
    unsent: Batch,
    writer: Writer,
    /// A process on this machine is known dead the moment that it dies, without waiting out its lease.
    neighbours: Presence,
    lease: Option<KeptLease>,
}

impl Postgres {
    pub fn new(server: Server, folder: &Path) -> Self {
        Self {
            connection: Connection::new(server),
            unsent: Batch::default(),
            writer: Writer {
                id: OwnerId::generate().0,
                last_commit: 0,
            },
            neighbours: Presence::new(folder),
            lease: None,
        }
    }

    fn number(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<Option<i64>> {
        let mut found = None;
        self.query(sql, params, &mut |mut row| {
            found = row.take()?;
            Ok(())
        })?;
        Ok(found)
    }

    fn send_if_large(&mut self) -> StoreResult {
        if self.unsent.bytes <= MAX_UNSENT_BYTES {
            return Ok(());
        }
        self.query_all(&[], &mut |_, _| Ok(()))
    }

    fn is_known_dead(&self, owner: OwnerId) -> bool {
        matches!(self.neighbours.is_alive(owner), Ok(Some(false)))
    }

    /// Begins a transaction, and reads the number of this writer's last commit that took place.
    fn last_stored_commit(&mut self) -> StoreResult<Option<i64>> {
        // Having the lock means that the old transaction has ended, one way or the other.
        self.begin(Access::Write)?;
        self.number(
            "SELECT number FROM commits WHERE writer = ?1",
            params![self.writer.id],
        )
    }

    /// Finds out whether the commit whose answer was `lost` took place.
    fn resolve_lost_commit(&mut self, lost: StoreError) -> StoreResult {
        let started = Instant::now();
        while started.elapsed() < COMMIT_PATIENCE {
            let last_commit = self.last_stored_commit();
            self.rollback();
            match last_commit {
                Ok(Some(number)) if number == self.writer.last_commit => return Ok(()),
                Ok(_) => return Err(lost),
                Err(_) => std::thread::sleep(ASK_AGAIN_AFTER),
            }
        }
        // What this process believes that it has claimed may now be wrong, so it starts afresh.
        if let Some(kept) = &self.lease {
            kept.lease.revoke();
        }
        Err(StoreError::InDoubt {
            place: self.place(),
        })
    }
}

impl Driver for Postgres {
    fn place(&self) -> String {
        self.connection.server.place.clone()
    }

    fn has_shared_writes(&self) -> bool {
        true
    }

    fn begin(&mut self, access: Access) -> StoreResult {
        self.connection.server.check_fit()?;
        self.connection.begin(access);
        Ok(())
    }

    fn commit(&mut self) -> StoreResult {
        if !self.connection.has_written && self.unsent.is_empty() {
            self.connection.end_without_changes();
            return Ok(());
        }
        self.writer.last_commit += 1;
        let sql = "INSERT INTO commits (writer, number) VALUES (?1, ?2) ON CONFLICT (writer) DO UPDATE SET number = ?2, at = now()";
        self.write(sql, params![self.writer.id, self.writer.last_commit])?;
        if self.writer.last_commit == 1 {
            // Each new writer deletes the rows that nobody can still need, and that no other is deleting.
            let sql = "DELETE FROM commits WHERE writer IN (
                SELECT writer FROM commits WHERE at < now() - interval '1 hour' FOR UPDATE SKIP LOCKED
            )";
            self.write(sql, &[])?;
        }
        let writes = self.unsent.take();
        self.connection.open()?;
        match self.connection.commit(&writes) {
            Err(lost @ StoreError::Disconnected { .. }) => self.resolve_lost_commit(lost),
            result => result,
        }
    }

    fn rollback(&mut self) {
        self.unsent.take();
        self.connection.end_without_changes();
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        each: &mut dyn FnMut(Columns<'_>) -> StoreResult,
    ) -> StoreResult {
        self.query_all(&[Query { sql, params }], &mut |_, row| each(row))
    }

    fn query_all(
        &mut self,
        queries: &[Query<'_>],
        each: &mut dyn FnMut(usize, Columns<'_>) -> StoreResult,
    ) -> StoreResult {
        let writes = self.unsent.take();
        self.connection.exchange(&writes, queries, each)
    }

    fn allow_long_statements(&mut self) {
        self.connection.patience = WHOLE_TABLE_PATIENCE;
    }

    fn write(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult {
        self.unsent.add_alone(sql, params);
        self.send_if_large()
    }

    fn write_row(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult {
        self.unsent.add_row(sql, params);
        self.send_if_large()
    }

    fn server_time(&mut self) -> StoreResult<Option<jiff::Timestamp>> {
        let sql = "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)";
        Ok(self
            .number(sql, &[])?
            .map(crate::model::time::clock::from_micros))
    }

    fn announce(&mut self, owner: OwnerId, wakeups: Wakeups) -> StoreResult<Lease> {
        let lease = Lease::new(owner);
        lease.renew(Term::from_now(lease::RELIED_ON));
        let sql = format!(
            "INSERT INTO ak.leases VALUES ({}, clock_timestamp() + '{}') ON CONFLICT DO NOTHING",
            owner.0,
            lease::GRANTED
        );
        self.connection.run_by_itself(&sql)?;
        // Without the file, the lease alone says when this process has died.
        let _ = self.neighbours.announce(owner, None);
        let keeper = IO.spawn(lease::keep(
            self.connection.server.clone(),
            lease.clone(),
            wakeups,
        ));
        self.lease = Some(KeptLease {
            lease: lease.clone(),
            keeper: keeper.abort_handle(),
        });
        Ok(lease)
    }

    fn is_present(&mut self, owner: OwnerId) -> StoreResult<bool> {
        if self.is_known_dead(owner) {
            return Ok(false);
        }
        let is_current = self
            .number(
                &format!("SELECT owner FROM leases WHERE owner = ?1 AND {IS_CURRENT}"),
                params![owner],
            )?
            .is_some();
        if is_current || self.connection.access == Access::Read {
            return Ok(is_current);
        }
        // Deleting the lease settles a race with a late renewal: whichever comes second finds that it has lost.
        self.write(
            &format!("DELETE FROM leases WHERE owner = ?1 AND NOT {IS_CURRENT}"),
            params![owner],
        )?;
        Ok(self
            .number("SELECT owner FROM leases WHERE owner = ?1", params![owner])?
            .is_some())
    }

    fn present_among(&mut self, owners: &[OwnerId]) -> StoreResult<Vec<OwnerId>> {
        if owners.is_empty() {
            return Ok(Vec::new());
        }
        let mut current = Vec::new();
        let sql = format!("SELECT owner FROM leases WHERE {IS_CURRENT}");
        self.query(&sql, &[], &mut |mut row| {
            current.push(row.take::<OwnerId>()?);
            Ok(())
        })?;
        let mut present = Vec::new();
        for &owner in owners {
            let is_surely_present = current.contains(&owner) && !self.is_known_dead(owner);
            if is_surely_present || self.is_present(owner)? {
                present.push(owner);
            }
        }
        Ok(present)
    }

    fn nudge_others(&mut self, nudge: NudgeKind) {
        let sender = self
            .lease
            .as_ref()
            .map_or(OwnerId::NOBODY, |kept| kept.lease.owner);
        self.connection
            .send_and_forget(&nudges::statement(nudge, sender));
    }

    fn forget(&mut self, owner: OwnerId) -> StoreResult {
        self.write("DELETE FROM leases WHERE owner = ?1", params![owner])
    }

    fn depart(&mut self, owner: OwnerId) {
        let own = self.lease.take_if(|kept| kept.lease.owner == owner);
        if let Some(kept) = own {
            kept.keeper.abort();
        }
        self.neighbours.depart(owner);
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(kept) = &self.lease {
            kept.keeper.abort();
        }
    }
}
