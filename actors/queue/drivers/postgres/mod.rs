//! The store for several machines. Writers take turns under an advisory lock, as they do in SQLite, and a
//! transaction's writes travel together with its next query.

mod encryption;
mod lease;
mod link;
mod options;
mod passfile;
mod values;

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::future::{maybe_done, poll_immediate};
use futures_util::{Stream, StreamExt};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Row, Statement};

pub use self::link::Server;
use self::link::{IO, Link, PATIENCE, wait};
use self::values::Value;
use super::batch::{Batch, Group};
use super::nudge::{NudgeKind, Wakeups};
use super::presence::Presence;
use super::sql::postgres as dialect;
use super::{
    Access, Columns, Driver, MIGRATIONS, Param, StoreResult, check_no_older_process, params,
};
use crate::model::error::StoreError;
use crate::model::owner::{Lease, OwnerId, Term};

/// The number of the advisory lock under which writers take turns. It spells "akdb".
const WRITE_LOCK: i64 = 0x616b_6462;
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
/// How long to keep asking what became of a commit whose answer was lost.
const COMMIT_PATIENCE: Duration = Duration::from_secs(30);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(200);
const WHOLE_TABLE_PATIENCE: Duration = Duration::from_secs(3600);
const MAX_UNSENT_BYTES: usize = 4 << 20;
/// The rows of an answer are handed on in pages of about this size.
const MAX_PAGE_BYTES: usize = 256 << 10;

/// A statement that the server has prepared.
#[derive(Clone)]
struct Prepared {
    statement: Statement,
    /// The statement is a query that also changes rows.
    is_write: bool,
}

/// A write that is ready to be sent.
struct BoundWrite<'a> {
    statement: Statement,
    values: Vec<Value<'a>>,
}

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
    server: Server,
    link: Option<Link>,
    statements: HashMap<String, Prepared>,
    access: Access,
    patience: Duration,
    unsent: Batch,
    has_written: bool,
    writer: Writer,
    /// A process on this machine is known dead the moment that it dies, without waiting out its lease.
    neighbours: Presence,
    lease: Option<KeptLease>,
}

impl Postgres {
    pub fn new(server: Server, folder: &Path) -> Self {
        Self {
            server,
            link: None,
            statements: HashMap::new(),
            access: Access::Read,
            patience: PATIENCE,
            unsent: Batch::default(),
            has_written: false,
            writer: Writer {
                id: OwnerId::generate().0,
                last_commit: 0,
            },
            neighbours: Presence::new(folder),
            lease: None,
        }
    }

    pub fn migrate(&mut self) -> StoreResult {
        self.begin(Access::Read)?;
        self.check_encoding()?;
        let is_current = self.version()? == Some(MIGRATIONS.len());
        self.rollback();
        if is_current {
            return Ok(());
        }
        // The version is read again under the lock, because daemons may start together.
        self.begin(Access::Write)?;
        self.allow_long_statements();
        let version = self.version()?;
        if version == Some(MIGRATIONS.len()) {
            return self.commit();
        }
        if version.is_some() {
            // A frozen process on this machine has lost its lease, but will go on when it is woken.
            let is_alive = |this: &mut Self, owner| match this.neighbours.is_alive(owner) {
                Ok(Some(is_alive)) => Ok(is_alive),
                _ => this.is_present(owner),
            };
            let checked = check_no_older_process(self, is_alive);
            if checked.is_err() {
                self.rollback();
                return checked;
            }
        }
        let setup = if version.is_none() { self.setup()? } else { "" };
        let pending = dialect::migration(&MIGRATIONS[version.unwrap_or(0)..].concat());
        self.script(&format!(
            "{setup} {pending} UPDATE format SET version = {}; COMMIT",
            MIGRATIONS.len()
        ))
    }

    /// The script that sets up a new store.
    fn setup(&mut self) -> StoreResult<&'static str> {
        const SETUP: &str = include_str!("../../migrations/postgres.sql");
        const MAKE_SCHEMA: &str = "CREATE SCHEMA IF NOT EXISTS ak;";
        let schemas = self.number(
            "SELECT count(*) FROM pg_namespace WHERE nspname = 'ak'",
            &[],
        )?;
        // That statement needs a right on the whole database even if the schema is there, and its owner may have none.
        match SETUP.split_once(MAKE_SCHEMA) {
            Some((_, tables)) if schemas == Some(1) => Ok(tables),
            _ => Ok(SETUP),
        }
    }

    /// In another encoding, a write fails whenever its text has a character that the encoding lacks.
    fn check_encoding(&mut self) -> StoreResult {
        let place = self.place();
        self.query(
            "SELECT current_setting('server_encoding')",
            &[],
            &mut |mut row| match row.take()? {
                "UTF8" => Ok(()),
                other => Err(StoreError::NotUtf8 {
                    place: place.clone(),
                    encoding: other.to_owned(),
                }),
            },
        )
    }

    /// How many migrations the store has had, or `None` if it has not been set up.
    fn version(&mut self) -> StoreResult<Option<usize>> {
        let sql = "SELECT count(*) FROM pg_tables WHERE schemaname = 'ak' AND tablename = 'format'";
        if self.number(sql, &[])? == Some(0) {
            return Ok(None);
        }
        let found = self.number("SELECT version FROM format", &[])?.unwrap_or(0);
        let known = MIGRATIONS.len() as i64;
        if found > known {
            return Err(StoreError::Newer {
                place: self.place(),
                found,
                known,
            });
        }
        Ok(found.try_into().ok())
    }

    fn number(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<Option<i64>> {
        let mut found = None;
        self.query(sql, params, &mut |mut row| {
            found = row.take()?;
            Ok(())
        })?;
        Ok(found)
    }

    /// One exchange with the server. After any failure but a refusal, the connection is dropped.
    fn exchange<T>(
        &mut self,
        work: impl AsyncFnOnce(&tokio_postgres::Client) -> Result<T, tokio_postgres::Error>,
    ) -> StoreResult<T> {
        let link = self
            .link
            .as_ref()
            .ok_or_else(|| self.server.disconnected("the connection was lost".into()))?;
        let result = match wait(self.patience, work(&link.client)) {
            Some(answer) => answer.map_err(|error| self.server.classify(&error)),
            None => Err(self.server.silent()),
        };
        if let Err(StoreError::Disconnected { .. }) = result {
            self.link = None;
        }
        result
    }

    fn script(&mut self, sql: &str) -> StoreResult {
        self.exchange(async |client| client.batch_execute(sql).await)
    }

    /// Runs `work` outside a transaction. A connection that broke while idle is replaced.
    fn reconnecting<T>(&mut self, work: impl Fn(&mut Self) -> StoreResult<T>) -> StoreResult<T> {
        match work(self) {
            Err(StoreError::Disconnected { .. }) => {
                self.connect()?;
                work(self)
            }
            result => result,
        }
    }

    fn connect(&mut self) -> StoreResult {
        let ignore_nudges = |_: &tokio_postgres::Notification| ();
        let connecting = IO.spawn(self.server.clone().connect(ignore_nudges));
        let Some(Ok(connected)) = wait(PATIENCE, connecting) else {
            return Err(self.server.silent());
        };
        self.link = Some(connected?);
        self.statements.clear();
        Ok(())
    }

    /// Begins a transaction, and waits for the write lock.
    fn lock(&mut self) -> StoreResult {
        let started = Instant::now();
        let sql = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({WRITE_LOCK})"
        );
        loop {
            let has_lock = self.exchange(async |client| {
                let Err(error) = client.batch_execute(&sql).await else {
                    return Ok(true);
                };
                let is_taken = error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE);
                if is_taken && started.elapsed() < LOCK_PATIENCE {
                    Ok(false)
                } else {
                    Err(error)
                }
            })?;
            if has_lock {
                return Ok(());
            }
            self.evict_stalled_writer()?;
        }
    }

    /// A process that is paused or cut off in mid-transaction must not keep the lock from the others.
    fn evict_stalled_writer(&mut self) -> StoreResult {
        self.script(&format!(
            "ROLLBACK; SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory' AND objid = {WRITE_LOCK} AND granted AND datname = current_database()
                AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '3 seconds'"
        ))
    }

    fn prepare(&mut self, sql: &str, values: &[Value<'_>]) -> StoreResult<Prepared> {
        if let Some(prepared) = self.statements.get(sql) {
            return Ok(prepared.clone());
        }
        let types: Vec<_> = values.iter().map(Value::declared_type).collect();
        let statement = self.exchange(async |client| {
            client.prepare_typed(&dialect::statement(sql), &types).await
        })?;
        let prepared = Prepared {
            statement,
            is_write: dialect::is_write(sql),
        };
        self.statements.insert(sql.to_owned(), prepared.clone());
        Ok(prepared)
    }

    fn prepare_all<'a>(&mut self, groups: &'a [Group]) -> StoreResult<Vec<BoundWrite<'a>>> {
        let mut writes = Vec::with_capacity(groups.len());
        for group in groups {
            writes.push(self.prepare_group(group)?);
        }
        Ok(writes)
    }

    /// One statement for all rows of `group`. If there are several, it takes an array for each parameter.
    fn prepare_group<'a>(&mut self, group: &'a Group) -> StoreResult<BoundWrite<'a>> {
        let params = group.params();
        let first_row = Value::all(params[..group.width].iter().copied());
        // The statement for one row is needed in any case, because it shows the types of the parameters.
        let for_one_row = self.prepare(&group.sql, &first_row)?.statement;
        if group.is_one_row() {
            return Ok(BoundWrite {
                statement: for_one_row,
                values: first_row,
            });
        }
        let mut arrays = Vec::with_capacity(group.width);
        for (index, kind) in for_one_row.params().iter().enumerate() {
            let column = params[index..].iter().step_by(group.width).copied();
            arrays.push(Value::Column(Value::all(column), kind.clone()));
        }
        let Some(sql) = dialect::for_many_rows(&group.sql, group.width) else {
            let problem =
                std::io::Error::other(format!("`{}` cannot be run for many rows", group.sql));
            return Err(StoreError::Statement(std::sync::Arc::new(problem)));
        };
        Ok(BoundWrite {
            statement: self.prepare(&sql, &arrays)?.statement,
            values: arrays,
        })
    }

    /// Notes that the transaction has written, and sends the unsent writes if they have grown too large.
    fn note_write(&mut self) -> StoreResult {
        self.has_written = true;
        if self.unsent.bytes <= MAX_UNSENT_BYTES {
            return Ok(());
        }
        let groups = self.unsent.take();
        let writes = self.prepare_all(&groups)?;
        self.exchange(async |client| send(client, &writes).await)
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

/// Sends all of `writes` before waiting for the first answer.
async fn send<'a>(
    client: &tokio_postgres::Client,
    writes: &'a [BoundWrite<'a>],
) -> Result<(), tokio_postgres::Error> {
    let mut answers: Vec<_> = writes
        .iter()
        .map(|write| {
            Box::pin(maybe_done(
                client.execute_raw(&write.statement, &write.values),
            ))
        })
        .collect();
    // A statement leaves when it is first polled. `try_join_all` may yield part-way, and let a COMMIT overtake the rest.
    for answer in &mut answers {
        let _ = poll_immediate(answer).await;
    }
    for mut answer in answers {
        answer.as_mut().await;
        answer.as_mut().take_output().transpose()?;
    }
    Ok(())
}

/// Waits for a row, and adds those that have already arrived until the page is full. It is empty at the end.
async fn next_page(
    rows: &mut (impl Stream<Item = Result<Row, tokio_postgres::Error>> + Unpin),
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let mut page = Vec::new();
    let mut bytes = 0;
    let mut next = rows.next().await;
    while let Some(row) = next {
        let row = row?;
        bytes += size_of::<Row>() + row.raw_size_bytes();
        page.push(row);
        if bytes >= MAX_PAGE_BYTES {
            break;
        }
        next = poll_immediate(rows.next()).await.flatten();
    }
    Ok(page)
}

impl Driver for Postgres {
    fn place(&self) -> String {
        self.server.place.clone()
    }

    fn begin(&mut self, access: Access) -> StoreResult {
        self.access = access;
        self.has_written = false;
        self.patience = PATIENCE;
        let begun = self.reconnecting(|this| match access {
            Access::Read => this.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
            Access::Write => this.lock(),
        });
        if begun.is_err() {
            self.rollback();
        }
        begun
    }

    fn commit(&mut self) -> StoreResult {
        if !self.has_written {
            return self.script("COMMIT");
        }
        self.writer.last_commit += 1;
        let sql = "INSERT INTO commits (writer, number) VALUES (?1, ?2) ON CONFLICT (writer) DO UPDATE SET number = ?2, at = now()";
        self.write(sql, params![self.writer.id, self.writer.last_commit])?;
        if self.writer.last_commit == 1 {
            // Each new writer deletes the rows that nobody can still need.
            self.write(
                "DELETE FROM commits WHERE at < now() - interval '1 hour'",
                &[],
            )?;
        }
        let groups = self.unsent.take();
        let writes = self.prepare_all(&groups)?;
        // After a failed write, COMMIT rolls back; the write's error is the one that counts.
        let committed = self.exchange(async |client| {
            let (written, committed) =
                futures_util::future::join(send(client, &writes), client.batch_execute("COMMIT"))
                    .await;
            written.and(committed)
        });
        match committed {
            Err(lost @ StoreError::Disconnected { .. }) => self.resolve_lost_commit(lost),
            result => result,
        }
    }

    fn allow_long_statements(&mut self) {
        self.patience = WHOLE_TABLE_PATIENCE;
    }

    fn rollback(&mut self) {
        self.unsent.take();
        let _ = self.script("ROLLBACK");
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        each: &mut dyn FnMut(Columns<'_>) -> StoreResult,
    ) -> StoreResult {
        let groups = self.unsent.take();
        let writes = self.prepare_all(&groups)?;
        let values = Value::all(params.iter().copied());
        let Prepared {
            statement,
            is_write,
        } = self.prepare(sql, &values)?;
        self.has_written |= is_write;
        let rows = self.exchange(async |client| {
            let (written, rows) = futures_util::future::join(
                send(client, &writes),
                client.query_raw(&statement, &values),
            )
            .await;
            written.and(rows)
        })?;
        let mut rows = std::pin::pin!(rows.fuse());
        loop {
            let page = self.exchange(async |_| next_page(&mut rows).await)?;
            for row in &page {
                each(Columns::new(row))?;
            }
            if page.is_empty() {
                return Ok(());
            }
        }
    }

    fn write(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult {
        self.unsent.add_alone(sql, params);
        self.note_write()
    }

    fn write_row(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult {
        self.unsent.add_row(sql, params);
        self.note_write()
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
            "INSERT INTO leases VALUES ({}, clock_timestamp() + '{}') ON CONFLICT DO NOTHING",
            owner.0,
            lease::GRANTED
        );
        self.reconnecting(|this| this.script(&sql))?;
        // Without the file, the lease alone says when this process has died.
        let _ = self.neighbours.announce(owner, None);
        let keeper = IO.spawn(lease::keep(self.server.clone(), lease.clone(), wakeups));
        self.lease = Some(KeptLease {
            lease: lease.clone(),
            keeper: keeper.abort_handle(),
        });
        Ok(lease)
    }

    fn is_present(&mut self, owner: OwnerId) -> StoreResult<bool> {
        // After a restart of the server, every owner gets a moment to renew.
        const IS_CURRENT: &str =
            "greatest(until, pg_postmaster_start_time() + '4 seconds') >= clock_timestamp()";
        let is_known_dead = matches!(self.neighbours.is_alive(owner), Ok(Some(false)));
        if is_known_dead {
            return Ok(false);
        }
        let is_current = self
            .number(
                &format!("SELECT owner FROM leases WHERE owner = ?1 AND {IS_CURRENT}"),
                params![owner],
            )?
            .is_some();
        if is_current || self.access == Access::Read {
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

    fn nudge_others(&mut self, nudge: NudgeKind) {
        let sender = self
            .lease
            .as_ref()
            .map_or(OwnerId::NOBODY, |kept| kept.lease.owner);
        let _ = self.script(&format!("NOTIFY {}, '{}'", lease::channel(nudge), sender.0));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(kept) = &self.lease {
            kept.keeper.abort();
        }
    }
}
