//! The embedded store: SQLite in WAL mode, synced at every commit.

mod erasure;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{CachedStatement, Connection, ErrorCode, OpenFlags, ToSql};

use self::erasure::Erasure;
use super::batch::{Batch, Group};
use super::nudge::{NudgeKind, Wakeups};
use super::presence::Presence;
use super::sql::sqlite as dialect;
use super::{
    Access, Cells, Columns, Driver, MIGRATIONS, Param, StoreResult, check_no_older_process,
};
use crate::model::error::StoreError;
use crate::model::owner::{Lease, OwnerId};
use crate::queue::files::open_private;

/// "akdb", in the file's header.
const APPLICATION_ID: i64 = 0x616b_6462;
/// A database up to this size is checked page by page when it is opened. In a larger one that would hold
/// up every command, so damage there shows when it is read.
const FULL_CHECK_BYTES: u64 = 4 << 20;
/// SQLite's own wait backs off to 100 ms, and would seldom find the gaps between a busy daemon's commits.
const BUSY_STEP: Duration = Duration::from_micros(250);
const BUSY_STEPS: i32 = 100_000;
/// An older ak left deleted secrets in free pages. A database up to this size is rewritten at its upgrade.
const REWRITE_BYTES: u64 = 64 << 20;
const ROWS_PER_INSERT: usize = 32;
const CACHED_STATEMENTS: usize = 128;
/// A batch of this size stays in the processor's cache.
const MAX_BATCH_BYTES: usize = 128 << 10;

/// What a database file says about itself.
struct Header {
    application_id: i64,
    /// How many migrations it has had.
    version: i64,
    has_tables: bool,
}

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
    presence: Presence,
    /// Statements in SQLite's spelling.
    translated: HashMap<String, String>,
    batch: Batch,
    /// Once damage has shown, nothing more is written.
    damage: Option<StoreError>,
    erasure: Erasure,
}

impl Sqlite {
    pub fn open(path: &Path) -> StoreResult<Self> {
        let path = std::path::absolute(path).map_err(|error| unavailable(path, error))?;
        // Creating the file here gives it its mode, which SQLite then gives its other files. An existing
        // one must not be opened: closing it would drop the locks of this process's connections.
        if !path.exists() {
            open_private(&path).map_err(|error| unavailable(&path, error))?;
        }
        let mut this = Self::connect(&path)?;
        if this.version()? < MIGRATIONS.len() || !this.is_in_wal_mode()? {
            // Changing the journal mode does not wait for other connections, so newcomers take turns.
            let _lock = lock_folder_of(&path).map_err(|error| unavailable(&path, error))?;
            this.migrate()?;
        }
        this.checked(|db| db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false))?;
        Ok(this)
    }

    pub fn connect(path: &Path) -> StoreResult<Self> {
        let folder = path.parent().unwrap_or(path);
        let path = path.to_owned();
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection =
            Connection::open_with_flags(&path, flags).map_err(|error| unavailable(&path, error))?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        let mut this = Self {
            connection,
            path,
            presence: Presence::new(folder),
            translated: HashMap::default(),
            batch: Batch::default(),
            damage: None,
            erasure: Erasure::default(),
        };
        this.checked(|db| {
            // Until the file is known to be ours and sound, not even closing it may change it.
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            // Otherwise a statement is planned again whenever its LIMIT is bound.
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
            db.busy_handler(Some(wait_while_busy))?;
            db.execute_batch("PRAGMA secure_delete = ON")?;
            // A commit changes a few rows in each of many trees, so small pages write less. Only a new file takes the size.
            db.execute_batch("PRAGMA page_size = 2048; PRAGMA wal_autocheckpoint = 4000")?;
            db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 16777216")
        })?;
        Ok(this)
    }

    /// How many migrations the file has had, if it is ours and sound.
    fn version(&mut self) -> StoreResult<usize> {
        let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                   FROM pragma_application_id, pragma_user_version";
        let header = self.checked(|db| {
            db.query_row(sql, [], |row| {
                Ok(Header {
                    application_id: row.get(0)?,
                    version: row.get(1)?,
                    has_tables: row.get::<_, i64>(2)? > 0,
                })
            })
        })?;
        let known = MIGRATIONS.len() as i64;
        if header.version > known {
            return Err(StoreError::Newer {
                place: self.place(),
                found: header.version,
                known,
            });
        }
        let is_new = header.application_id == 0 && !header.has_tables;
        if header.application_id != APPLICATION_ID && !is_new {
            return Err(StoreError::Foreign {
                place: self.place(),
            });
        }
        if self.is_no_larger_than(FULL_CHECK_BYTES) {
            self.check_integrity()?;
        }
        Ok(header.version.try_into().unwrap_or(0))
    }

    fn is_no_larger_than(&self, bytes: u64) -> bool {
        self.path.metadata().is_ok_and(|file| file.len() <= bytes)
    }

    fn is_in_wal_mode(&mut self) -> StoreResult<bool> {
        let mode: String =
            self.checked(|db| db.query_row("PRAGMA journal_mode", [], |row| row.get(0)))?;
        Ok(mode == "wal")
    }

    /// Brings the file to the current format, and into WAL mode, out of which other programs may have taken it.
    fn migrate(&mut self) -> StoreResult {
        let version = self.version()?;
        if version == 0 {
            self.checked(|db| db.execute_batch("PRAGMA journal_mode = WAL"))?;
        }
        if version < MIGRATIONS.len() {
            self.begin(Access::Write)?;
            let applied = self.apply_migrations_after(version);
            if applied.is_err() {
                self.rollback();
                return applied;
            }
        }
        self.checked(|db| db.execute_batch("PRAGMA journal_mode = WAL"))?;
        let was_upgraded = (1..MIGRATIONS.len()).contains(&version);
        if was_upgraded && self.is_no_larger_than(REWRITE_BYTES) {
            // The upgrade stands even if there is no room for this.
            let _ = self.connection.execute_batch("VACUUM");
            self.erasure.owe();
            self.erasure.empty_log(&mut self.connection);
        }
        Ok(())
    }

    fn apply_migrations_after(&mut self, version: usize) -> StoreResult {
        if version > 0 {
            check_no_older_process(self, Self::is_present)?;
        }
        let pending = MIGRATIONS[version..].concat();
        let marks = format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {}",
            MIGRATIONS.len()
        );
        self.checked(|db| db.execute_batch(&format!("{pending} {marks}; COMMIT")))
    }

    fn checked<T>(
        &mut self,
        act: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> StoreResult<T> {
        act(&mut self.connection).map_err(|error| self.classify(error))
    }

    fn classify(&mut self, error: rusqlite::Error) -> StoreError {
        use ErrorCode::{
            ConstraintViolation, DatabaseCorrupt, NotADatabase, TooBig, TypeMismatch, Unknown,
        };
        match error.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => {
                let _ = self
                    .connection
                    .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
                let damage = StoreError::Damaged {
                    place: self.place(),
                    cause: Arc::new(error),
                };
                self.damage = Some(damage.clone());
                damage
            }
            None | Some(ConstraintViolation | TooBig | TypeMismatch | Unknown) => {
                StoreError::Statement(Arc::new(error))
            }
            Some(_) => unavailable(&self.path, error),
        }
    }

    fn run<T>(
        &mut self,
        sql: &str,
        act: impl FnOnce(&mut CachedStatement<'_>) -> rusqlite::Result<T>,
    ) -> StoreResult<T> {
        if !self.translated.contains_key(sql) {
            self.translated
                .insert(sql.to_owned(), dialect::statement(sql));
        }
        let result = self
            .connection
            .prepare_cached(&self.translated[sql])
            .and_then(|mut statement| act(&mut statement));
        result.map_err(|error| self.classify(error))
    }

    /// Like `run`, for a statement that may change rows.
    fn change<T>(
        &mut self,
        sql: &str,
        act: impl FnOnce(&mut CachedStatement<'_>) -> rusqlite::Result<T>,
    ) -> StoreResult<T> {
        let before = self.connection.total_changes();
        let result = self.run(sql, act);
        if self.connection.total_changes() != before {
            self.erasure.note(sql);
        }
        result
    }

    /// Runs `sql` once for every `width` of the parameters.
    fn run_for_each(&mut self, sql: &str, params: &[Param<'_>], width: usize) -> StoreResult {
        if params.is_empty() {
            return Ok(());
        }
        self.change(sql, |statement| {
            for row in params.chunks(width) {
                bind(statement, row)?;
                statement.raw_execute()?;
            }
            Ok(())
        })
    }

    fn flush(&mut self) -> StoreResult {
        for group in self.batch.take() {
            self.run_group(&group)?;
        }
        Ok(())
    }

    /// Runs the rows of `group`, [`ROWS_PER_INSERT`] at a time if it is an insert, and the rest one by one.
    fn run_group(&mut self, group: &Group) -> StoreResult {
        let params = group.params();
        let mut rest = &params[..];
        let per_insert = group.width * ROWS_PER_INSERT;
        if params.len() >= per_insert
            && let Some(insert) = dialect::for_many_rows(&group.sql, group.width, ROWS_PER_INSERT)
        {
            let in_full_inserts = params.len() - params.len() % per_insert;
            self.run_for_each(&insert, &params[..in_full_inserts], per_insert)?;
            rest = &params[in_full_inserts..];
        }
        self.run_for_each(&group.sql, rest, group.width)
    }
}

fn wait_while_busy(step: i32) -> bool {
    std::thread::sleep(BUSY_STEP);
    step < BUSY_STEPS
}

/// Waits for the lock on the folder that holds `path`. Dropping the result releases it.
fn lock_folder_of(path: &Path) -> std::io::Result<File> {
    let folder = File::open(path.parent().unwrap_or(path))?;
    folder.lock()?;
    Ok(folder)
}

fn bind(statement: &mut CachedStatement<'_>, params: &[Param<'_>]) -> rusqlite::Result<()> {
    for (number, param) in (1..=statement.parameter_count()).zip(params) {
        statement.raw_bind_parameter(number, param)?;
    }
    Ok(())
}

fn unavailable(path: &Path, cause: impl std::error::Error + Send + Sync + 'static) -> StoreError {
    StoreError::Unavailable {
        place: path.display().to_string(),
        cause: Arc::new(cause),
    }
}

impl Driver for Sqlite {
    fn place(&self) -> String {
        self.path.display().to_string()
    }

    fn begin(&mut self, access: Access) -> StoreResult {
        match (&self.damage, access) {
            (Some(damage), _) => Err(damage.clone()),
            (None, Access::Read) => self.write("BEGIN", &[]),
            (None, Access::Write | Access::Shared) => self.write("BEGIN IMMEDIATE", &[]),
        }
    }

    fn commit(&mut self) -> StoreResult {
        self.write("COMMIT", &[])?;
        self.erasure.after_commit(&mut self.connection);
        Ok(())
    }

    fn rollback(&mut self) {
        self.batch.take();
        // A rollback fails only when SQLite has already rolled back by itself.
        let _ = self.connection.execute_batch("ROLLBACK");
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        each: &mut dyn FnMut(Columns<'_>) -> StoreResult,
    ) -> StoreResult {
        self.flush()?;
        self.change(sql, |statement| {
            bind(statement, params)?;
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                if let Err(error) = each(Columns::new(row)) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?
    }

    fn write(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult {
        self.flush()?;
        self.change(sql, |statement| {
            bind(statement, params)?;
            statement.raw_execute()?;
            Ok(())
        })
    }

    fn write_row(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult {
        self.batch.add_row(sql, params);
        if self.batch.bytes > MAX_BATCH_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn check_integrity(&mut self) -> StoreResult {
        let verdict: String =
            self.checked(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)))?;
        if verdict == "ok" {
            return Ok(());
        }
        let cause = std::io::Error::other(verdict.lines().last().unwrap_or_default());
        Err(StoreError::Damaged {
            place: self.place(),
            cause: Arc::new(cause),
        })
    }

    fn announce(&mut self, owner: OwnerId, wakeups: Wakeups) -> StoreResult<Lease> {
        self.presence
            .announce(owner, Some(wakeups))
            .map_err(|error| unavailable(&self.path, error))?;
        Ok(Lease::new(owner))
    }

    fn is_present(&mut self, owner: OwnerId) -> StoreResult<bool> {
        self.presence
            .is_alive(owner)
            .map(|is_alive| is_alive == Some(true))
            .map_err(|error| unavailable(&self.path, error))
    }

    fn depart(&mut self, owner: OwnerId) {
        self.presence.depart(owner);
    }

    fn nudge_others(&mut self, nudge: NudgeKind) {
        self.presence.nudge_others(nudge);
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        if self.damage.is_none() {
            self.erasure.empty_log(&mut self.connection);
        }
    }
}

impl ToSql for Param<'_> {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Null => to.assign_null(),
            Self::Int(n) => to.assign_int(*n),
            Self::Text(text) => to.assign_transient_text(text),
            Self::Blob(bytes) => to.assign_transient_blob(bytes),
            list => to.assign_transient_text(serde_json::json!(list).to_string()),
        }
    }
}

impl Cells for rusqlite::Row<'_> {
    fn width(&self) -> usize {
        self.as_ref().column_count()
    }

    fn cell(&self, index: usize) -> StoreResult<Param<'_>> {
        let unreadable = |error: &dyn std::error::Error| StoreError::Unreadable(error.to_string());
        match self.get_ref(index).map_err(|error| unreadable(&error))? {
            ValueRef::Null => Ok(Param::Null),
            ValueRef::Integer(n) => Ok(Param::Int(n)),
            ValueRef::Blob(bytes) => Ok(Param::Blob(bytes)),
            other => other
                .as_str()
                .map(Param::Text)
                .map_err(|error| unreadable(&error)),
        }
    }
}
