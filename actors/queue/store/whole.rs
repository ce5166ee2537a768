//! The store as a whole: its identity, and copying all of it.

use indexmap::IndexMap;
use serde::Serialize;

use super::Tx;
use super::post_rows::Standing;
use crate::model::error::{Error, Result, StoreError};
use crate::model::lane::LaneId;
use crate::model::owner::OwnerId;
use crate::queue::drivers::{Outcome, params};

/// Every table but `store`.
const TABLES: &[&str] = &[
    "posts",
    "contents",
    "attempts",
    "lanes",
    "activity",
    "jobs",
    "definitions",
    "tasks",
    "job_logs",
    "requests",
    "seen",
    "imports",
    "staged_changes",
    "schedules",
    "firings",
    "files",
    "file_holders",
    "owners",
];

pub type TableCounts = IndexMap<&'static str, u64>;

/// What a restore kept from going on by itself.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Held {
    pub posts: usize,
    pub jobs: usize,
}

/// What a sound store says about time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Examined {
    pub server_is_ahead_by: Option<jiff::SignedDuration>,
    pub last_request: Option<jiff::Timestamp>,
}

impl Tx<'_> {
    pub fn examine(&mut self) -> Outcome<Examined> {
        self.db.check_soundness()?;
        let server_is_ahead_by = self.db.server_time()?.map(|time| time.duration_since(self.now));
        Ok(Examined { server_is_ahead_by, last_request: self.value("SELECT max(last_try) FROM lanes", &[])? })
    }

    pub fn store_id(&mut self) -> Outcome<Option<String>> {
        self.value("SELECT id FROM store", &[])
    }

    /// Gives a new store its id, unless another process just has.
    pub fn christen(&mut self) -> Outcome<String> {
        let id = uuid::Uuid::now_v7().to_string();
        self.db.write("INSERT INTO store (id) SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM store)", params![&id])?;
        Ok(self.store_id()?.unwrap_or(id))
    }

    pub fn set_store_id(&mut self, id: &str) -> Outcome {
        self.db.write("UPDATE store SET id = ?1", params![id])
    }

    pub fn set_moved_to(&mut self, place: Option<&str>) -> Outcome {
        self.db.write("UPDATE store SET moved_to = ?1", params![place])
    }

    /// The fence. A store that has moved takes no writes, and nor does any from an `owner` that was taken for dead.
    pub fn check_standing(&mut self, owner: Option<OwnerId>) -> Result<()> {
        let sql = "SELECT moved_to, (SELECT id FROM owners WHERE id = ?1) FROM store";
        match self
            .row(sql, params![owner], |row| Ok((row.take()?, row.take::<Option<OwnerId>>()?)))?
            .unwrap_or_default()
        {
            (Some(to), _) => Err(Error::Moved { from: self.db.place(), to }),
            (None, registered) if registered != owner => Err(Error::Fenced),
            (None, _) => Ok(()),
        }
    }

    pub fn is_empty(&mut self) -> Outcome<bool> {
        Ok(self
            .value::<i64>("SELECT coalesce((SELECT max(seq) FROM posts), (SELECT max(seq) FROM jobs), (SELECT max(revision) FROM schedules))", &[])?
            .is_none())
    }

    /// Refuses if any process is working on the store.
    pub fn check_unused(&mut self) -> Result<()> {
        self.reap()?;
        let [alive, _] = self.owners()?;
        alive.first().map_or(Ok(()), |owner| Err(Error::StoreInUse { pid: owner.pid, host: owner.host.clone() }))
    }

    /// Replaces every row with those of `source`. What was under way there counts as interrupted here.
    pub fn copy_from(&mut self, source: &mut Tx<'_>) -> Result<TableCounts> {
        self.db.be_patient();
        source.db.be_patient();
        let mut counts = TableCounts::new();
        for table in TABLES {
            self.db.write(&format!("DELETE FROM {table}"), &[])?;
            let (mut insert, count) = (None, counts.entry(table).or_default());
            source.db.query(&format!("SELECT * FROM {table}"), &[], &mut |row| {
                let values = row.all()?;
                let places = || (1..=values.len()).map(|n| format!("?{n}")).collect::<Vec<_>>().join(", ");
                *count += 1;
                self.db.write_row(
                    insert.get_or_insert_with(|| format!("INSERT INTO {table} VALUES ({})", places())),
                    &values,
                )
            })?;
        }
        self.check_counts(&counts)?;

        for owner in self.rows("SELECT id FROM owners", &[], |row| row.take())? {
            self.release(owner)?;
        }
        Ok(self.table_counts()?)
    }

    fn count_rows(&mut self, table: &str) -> Outcome<u64> {
        self.db.be_patient();
        Ok(self.value(&format!("SELECT count(*) FROM {table}"), &[])?.unwrap_or(0))
    }

    /// The rows of every table that outlasts a process.
    pub fn table_counts(&mut self) -> Outcome<TableCounts> {
        TABLES.iter().filter(|table| **table != "owners").map(|table| Ok((*table, self.count_rows(table)?))).collect()
    }

    pub fn check_counts(&mut self, counts: &TableCounts) -> Result<()> {
        for (table, wanted) in counts {
            let found = self.count_rows(table)?;
            if found != *wanted {
                return Err(StoreError::Unreadable(format!(
                    "the copy of {table} has {found} rows instead of {wanted}"
                ))
                .into());
            }
        }
        Ok(())
    }

    /// Fails the posts that are due, stops the jobs that were running, and skips the firings since.
    pub fn hold_overdue(&mut self) -> Result<Held> {
        while super::Write::apply(&super::LandStep, self)? {}
        self.skip_missed_firings()?;
        let why = "held by a restore: it may have gone out since the backup";
        let sql = "UPDATE posts SET status = 2, stage = 0, interrupted = 0, due_at = ?1, last_error = ?2
            WHERE status = 0 AND scheduled_at <= ?1 RETURNING lane";
        let lanes: Vec<LaneId> = self.rows(sql, params![self.now, why], |row| row.take())?;
        lanes.iter().for_each(|lane| self.count_move(*lane, Some(Standing::Pending), Some(Standing::Failed)));
        let sql = "UPDATE jobs SET status = 2, wake_at = NULL WHERE registered = 1 AND (status = 0 OR (status = 1 AND wake_at <= ?1)) RETURNING seq";
        let jobs = self.rows(sql, params![self.now], |row| row.take::<i64>())?.len();
        Ok(Held { posts: lanes.len(), jobs })
    }
}

impl super::Write for crate::messages::Probe {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        // SQLite would skip a write that leaves a page as it was.
        let id = tx.store_id()?.unwrap_or_default();
        Ok(tx.set_store_id("").and_then(|()| tx.set_store_id(&id))?)
    }
}
