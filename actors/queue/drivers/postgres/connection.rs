//! One connection and its transaction. Statements are sent together, without waiting for the answers in between.
//!
//! Nothing is kept in the server's session, so a pooler may give each transaction another one.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{MaybeDone, maybe_done, poll_immediate};
use futures_util::{FutureExt, Stream, StreamExt};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Row, RowStream, Statement};

use super::link::{IO, Link, PATIENCE, Server, wait};
use super::values::Value;
use crate::model::error::StoreError;
use crate::queue::drivers::batch::Group;
use crate::queue::drivers::sql::postgres as dialect;
use crate::queue::drivers::{Access, Columns, Query, StoreResult};

/// The number of the advisory lock that every writer holds. It spells "akdb".
const WRITE_LOCK: i64 = 0x616b_6462;
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
/// The rows of an answer are handed on in pages of about this size.
const MAX_PAGE_BYTES: usize = 256 << 10;

/// Every statement is written for an index, and the planner's guesses about a queue's size are always out of date.
const SETTINGS: &str = "SET LOCAL search_path = ak; SET LOCAL lock_timeout = '1s'; SET LOCAL jit = off;
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_sort = off;
    SET LOCAL enable_material = off; SET LOCAL client_min_messages = warning";
const BE_DURABLE: &str = "CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END";

type Answer<T> = Result<T, tokio_postgres::Error>;

/// A request that is on its way, and whose answer can be awaited later.
struct Sent<F: Future>(Pin<Box<MaybeDone<F>>>);

impl<F: Future> Sent<F> {
    /// A request leaves when it is first polled, so polling each at once keeps them in order.
    fn now(request: F) -> Self {
        let mut request = Box::pin(maybe_done(request));
        let _ = tokio::task::unconstrained(request.as_mut()).now_or_never();
        Self(request)
    }

    async fn answer(mut self) -> F::Output {
        self.0.as_mut().await;
        self.0
            .as_mut()
            .take_output()
            .expect("the answer is taken only once")
    }
}

/// A statement that the server has prepared.
#[derive(Clone)]
struct Prepared {
    statement: Statement,
    /// The statement is a query that also changes rows.
    is_write: bool,
}

/// A statement that is ready to be sent.
struct Bound<'a> {
    statement: Statement,
    values: Vec<Value<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transaction {
    None,
    /// The server has not been told yet, so that beginning costs no round trip of its own.
    Wanted,
    Open,
}

pub struct Connection {
    pub server: Server,
    link: Option<Link>,
    statements: HashMap<String, Prepared>,
    transaction: Transaction,
    pub access: Access,
    pub patience: Duration,
    pub has_written: bool,
    /// The last statement gave up waiting for a lock.
    has_met_lock: bool,
}

impl Connection {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            link: None,
            statements: HashMap::new(),
            transaction: Transaction::None,
            access: Access::Read,
            patience: PATIENCE,
            has_written: false,
            has_met_lock: false,
        }
    }

    pub fn begin(&mut self, access: Access) {
        self.transaction = Transaction::Wanted;
        self.access = access;
        self.has_written = false;
        self.patience = PATIENCE;
    }

    fn opening(&self) -> String {
        let lock = match self.access {
            Access::Read => {
                return format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {SETTINGS}");
            }
            Access::Write => "pg_advisory_xact_lock",
            Access::Shared => "pg_advisory_xact_lock_shared",
        };
        format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {SETTINGS}; SELECT {lock}({WRITE_LOCK}), {BE_DURABLE}"
        )
    }

    /// Makes sure that the server has begun the transaction. A write that it got before would be committed by itself.
    pub fn open(&mut self) -> StoreResult {
        if self.transaction == Transaction::Open {
            return Ok(());
        }
        self.open_with(&[], &mut |_, _| Ok(()))
    }

    /// Runs `writes` and then `queries` in the transaction.
    pub fn exchange(
        &mut self,
        writes: &[Group],
        queries: &[Query<'_>],
        each: &mut dyn FnMut(usize, Columns<'_>) -> StoreResult,
    ) -> StoreResult {
        let is_prepared_read = |query: &Query<'_>| {
            self.statements
                .get(query.sql)
                .is_some_and(|known| !known.is_write)
        };
        let may_go_with_opening = writes.is_empty() && queries.iter().all(is_prepared_read);
        if self.transaction != Transaction::Open && may_go_with_opening {
            return self.open_with(queries, each);
        }
        self.open()?;
        self.send_and_read(writes, queries, each)
    }

    /// Begins the transaction, with `queries` on the same trip. It waits for the lock, and replaces a connection that
    /// broke while it was idle.
    fn open_with(
        &mut self,
        queries: &[Query<'_>],
        each: &mut dyn FnMut(usize, Columns<'_>) -> StoreResult,
    ) -> StoreResult {
        let started = Instant::now();
        let mut may_reconnect = true;
        let opening = self.opening();
        loop {
            let client = match self.client() {
                Ok(client) => client,
                Err(_) => {
                    may_reconnect = false;
                    self.connect()?
                }
            };
            let begun = Sent::now(client.batch_execute(&opening));
            // A new connection has no statements, and those can be prepared only within the transaction.
            let is_prepared = |query: &Query<'_>| self.statements.contains_key(query.sql);
            let on_this_trip = if queries.iter().all(is_prepared) {
                queries
            } else {
                &[]
            };
            let bound = self.bind_queries(on_this_trip)?;
            let sent = send_queries(&client, &bound);
            let error = match self.wait_for(begun.answer()) {
                Ok(()) => {
                    self.transaction = Transaction::Open;
                    self.read_rows(sent, each)?;
                    return self.send_and_read(&[], &queries[on_this_trip.len()..], each);
                }
                Err(error) => error,
            };
            drop(sent);
            self.send_and_forget("ROLLBACK");
            if matches!(error, StoreError::Disconnected { .. }) && may_reconnect {
                continue;
            }
            if !self.has_met_lock || started.elapsed() >= LOCK_PATIENCE {
                return Err(error);
            }
            self.evict_stalled_writers()?;
        }
    }

    fn send_and_read(
        &mut self,
        writes: &[Group],
        queries: &[Query<'_>],
        each: &mut dyn FnMut(usize, Columns<'_>) -> StoreResult,
    ) -> StoreResult {
        let writes = self.bind_writes(writes)?;
        let queries = self.bind_queries(queries)?;
        let client = self.client()?;
        let sent_writes = send_writes(&client, &writes);
        let sent_queries = send_queries(&client, &queries);
        self.wait_for(all_done(sent_writes))?;
        self.read_rows(sent_queries, each)
    }

    /// Runs `writes` and commits the transaction, which must be open.
    pub fn commit(&mut self, writes: &[Group]) -> StoreResult {
        let writes = self.bind_writes(writes)?;
        let client = self.client()?;
        let sent_writes = send_writes(&client, &writes);
        let committed = Sent::now(client.batch_execute("COMMIT"));
        self.transaction = Transaction::None;
        // After a failed write, COMMIT rolls back; the write's error is the one that counts.
        self.wait_for(async {
            all_done(sent_writes).await?;
            committed.answer().await
        })
    }

    /// Runs several statements as the rest of the transaction.
    pub fn run_and_commit(&mut self, script: &str) -> StoreResult {
        self.open()?;
        let client = self.client()?;
        self.wait_for(client.batch_execute(&format!("{script}; COMMIT")))?;
        self.transaction = Transaction::None;
        Ok(())
    }

    /// Ends the transaction and keeps nothing of it. There is no need to wait for that.
    pub fn end_without_changes(&mut self) {
        if self.transaction == Transaction::Open {
            self.send_and_forget("ROLLBACK");
        }
        self.transaction = Transaction::None;
    }

    pub fn send_and_forget(&mut self, sql: &str) {
        if let Some(link) = &self.link {
            drop(Sent::now(link.client.batch_execute(sql)));
        }
    }

    /// Runs a statement that may be repeated, outside any transaction. A connection that broke while idle is replaced.
    pub fn run_by_itself(&mut self, sql: &str) -> StoreResult {
        let first_try = self
            .client()
            .and_then(|client| self.wait_for(client.batch_execute(sql)));
        if !matches!(first_try, Err(StoreError::Disconnected { .. })) {
            return first_try;
        }
        let client = self.connect()?;
        self.wait_for(client.batch_execute(sql))
    }

    /// A process that is paused or cut off in mid-transaction must not keep its locks from the others.
    fn evict_stalled_writers(&mut self) -> StoreResult {
        self.run_by_itself(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory' AND objid = {WRITE_LOCK} AND granted AND datname = current_database()
                AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '3 seconds'"
        ))
    }

    fn client(&self) -> StoreResult<Arc<Client>> {
        match &self.link {
            Some(link) => Ok(link.client.clone()),
            None => Err(self.server.disconnected("the connection was lost".into())),
        }
    }

    fn connect(&mut self) -> StoreResult<Arc<Client>> {
        let ignore_nudges = |_: &tokio_postgres::Notification| ();
        let connecting = IO.spawn(self.server.clone().connect(ignore_nudges));
        let Some(Ok(connected)) = wait(PATIENCE, connecting) else {
            return Err(self.server.silent());
        };
        self.link = Some(connected?);
        self.statements.clear();
        self.client()
    }

    /// Waits for the server. After any failure but a refusal, the connection is dropped.
    fn wait_for<T>(&mut self, answer: impl Future<Output = Answer<T>>) -> StoreResult<T> {
        self.has_met_lock = false;
        let error = match wait(self.patience, answer) {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(error)) => self.classify(&error),
            None => self.server.silent(),
        };
        if matches!(error, StoreError::Disconnected { .. }) {
            self.link = None;
        }
        Err(error)
    }

    fn classify(&mut self, error: &tokio_postgres::Error) -> StoreError {
        let is = |state: SqlState| error.code() == Some(&state);
        self.has_met_lock = is(SqlState::LOCK_NOT_AVAILABLE);
        let has_met_another = self.has_met_lock
            || is(SqlState::T_R_DEADLOCK_DETECTED)
            || is(SqlState::UNIQUE_VIOLATION);
        let holds_shared_lock =
            self.access == Access::Shared && self.transaction != Transaction::Wanted;
        if has_met_another && holds_shared_lock {
            StoreError::MustRunAlone
        } else {
            self.server.classify(error)
        }
    }

    fn read_rows(
        &mut self,
        queries: Vec<Sent<impl Future<Output = Answer<RowStream>>>>,
        each: &mut dyn FnMut(usize, Columns<'_>) -> StoreResult,
    ) -> StoreResult {
        // The answers come in order, and one that is not read holds up those behind it.
        for (index, query) in queries.into_iter().enumerate() {
            let mut rows = std::pin::pin!(self.wait_for(query.answer())?.fuse());
            loop {
                let page = self.wait_for(next_page(&mut rows))?;
                if page.is_empty() {
                    break;
                }
                for row in &page {
                    each(index, Columns::new(row))?;
                }
            }
        }
        Ok(())
    }

    fn prepare(&mut self, sql: &str, values: &[Value<'_>]) -> StoreResult<Prepared> {
        if let Some(prepared) = self.statements.get(sql) {
            return Ok(prepared.clone());
        }
        let types: Vec<_> = values.iter().map(Value::declared_type).collect();
        let client = self.client()?;
        let statement = self.wait_for(client.prepare_typed(&dialect::statement(sql), &types))?;
        let prepared = Prepared {
            statement,
            is_write: dialect::is_write(sql),
        };
        self.statements.insert(sql.to_owned(), prepared.clone());
        Ok(prepared)
    }

    fn bind_queries<'a>(&mut self, queries: &[Query<'a>]) -> StoreResult<Vec<Bound<'a>>> {
        let mut bound = Vec::with_capacity(queries.len());
        for query in queries {
            let values = Value::all(query.params.iter().copied());
            let Prepared {
                statement,
                is_write,
            } = self.prepare(query.sql, &values)?;
            self.has_written |= is_write;
            bound.push(Bound { statement, values });
        }
        Ok(bound)
    }

    fn bind_writes<'a>(&mut self, groups: &'a [Group]) -> StoreResult<Vec<Bound<'a>>> {
        let mut writes = Vec::with_capacity(groups.len());
        for group in groups {
            self.has_written = true;
            writes.push(self.bind_group(group)?);
        }
        Ok(writes)
    }

    /// One statement for all rows of `group`. If there are several, it takes an array for each parameter.
    fn bind_group<'a>(&mut self, group: &'a Group) -> StoreResult<Bound<'a>> {
        let params = group.params();
        let first_row = Value::all(params[..group.width].iter().copied());
        // The statement for one row is needed in any case, because it shows the types of the parameters.
        let for_one_row = self.prepare(&group.sql, &first_row)?.statement;
        if group.is_one_row() {
            return Ok(Bound {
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
        Ok(Bound {
            statement: self.prepare(&sql, &arrays)?.statement,
            values: arrays,
        })
    }
}

fn send_writes<'a>(
    client: &'a Client,
    writes: &'a [Bound<'a>],
) -> Vec<Sent<impl Future<Output = Answer<u64>>>> {
    let send =
        |write: &'a Bound<'a>| Sent::now(client.execute_raw(&write.statement, &write.values));
    writes.iter().map(send).collect()
}

fn send_queries<'a>(
    client: &'a Client,
    queries: &'a [Bound<'a>],
) -> Vec<Sent<impl Future<Output = Answer<RowStream>>>> {
    let send = |query: &'a Bound<'a>| Sent::now(client.query_raw(&query.statement, &query.values));
    queries.iter().map(send).collect()
}

async fn all_done(writes: Vec<Sent<impl Future<Output = Answer<u64>>>>) -> Answer<()> {
    for write in writes {
        write.answer().await?;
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
