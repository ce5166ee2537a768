//! The store as a whole: its identity, and copying all of it.

mod compare;
mod hold;

use indexmap::IndexMap;
use serde::Serialize;

use super::Tx;
use crate::model::error::{Error, Result, StoreError};
use crate::queue::drivers::{self, StoreResult, params};

/// Every table but `store`, which says who a store is and so stays with it.
fn copied_tables() -> StoreResult<Vec<String>> {
    Ok(drivers::tables()?
        .into_iter()
        .filter(|table| table != "store")
        .collect())
}

fn insert_statement(table: &str, columns: usize) -> String {
    let params: Vec<String> = (1..=columns).map(|n| format!("?{n}")).collect();
    format!("INSERT INTO {table} VALUES ({})", params.join(", "))
}

pub type TableCounts = IndexMap<String, u64>;

/// How much a restore kept from going on by itself.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct HeldCounts {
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
    pub fn examine(&mut self) -> StoreResult<Examined> {
        self.db.check_integrity()?;
        let server_is_ahead_by = self
            .db
            .server_time()?
            .map(|time| time.duration_since(self.now));
        Ok(Examined {
            server_is_ahead_by,
            last_request: self.value("SELECT max(last_try) FROM lanes", &[])?,
        })
    }

    pub fn store_id(&mut self) -> StoreResult<Option<String>> {
        self.value("SELECT id FROM store", &[])
    }

    /// Gives a new store its id, unless another process just has.
    pub fn assign_id(&mut self) -> StoreResult<String> {
        let id = uuid::Uuid::now_v7().to_string();
        self.db.write(
            "INSERT INTO store (id) SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM store)",
            params![&id],
        )?;
        Ok(self.store_id()?.unwrap_or(id))
    }

    pub fn set_store_id(&mut self, id: &str) -> StoreResult {
        self.db.write("UPDATE store SET id = ?1", params![id])
    }

    pub fn set_moved_to(&mut self, place: Option<&str>) -> StoreResult {
        self.db
            .write("UPDATE store SET moved_to = ?1", params![place])
    }

    /// Notes that the contents have just come from the store or backup `source`.
    pub fn set_copy_of(&mut self, source: &str) -> StoreResult {
        self.db.write(
            "UPDATE store SET copy_of = ?1, copied_at = ?2",
            params![source, self.now],
        )
    }

    /// Whether the store has no post, job or schedule.
    pub fn is_empty(&mut self) -> StoreResult<bool> {
        let sql = "SELECT coalesce(
            (SELECT max(seq) FROM posts), (SELECT max(seq) FROM jobs), (SELECT max(revision) FROM schedules)
        )";
        Ok(self.value::<i64>(sql, &[])?.is_none())
    }

    /// Refuses if any process is working on the store.
    pub fn check_unused(&mut self) -> Result<()> {
        self.reap()?;
        match self.owners()?.alive.first() {
            Some(owner) => Err(Error::StoreInUse {
                pid: owner.pid,
                host: owner.host.clone(),
            }),
            None => Ok(()),
        }
    }

    /// Replaces every row with those of `source`. What was under way there counts as interrupted here.
    pub fn copy_from(&mut self, source: &mut Tx<'_>) -> Result<TableCounts> {
        self.db.allow_long_statements();
        source.db.allow_long_statements();
        let mut counts = TableCounts::new();
        for table in copied_tables()? {
            let count = self.copy_table(&table, source)?;
            counts.insert(table, count);
        }
        self.check_counts(&counts)?;
        self.skip_numbers_in_use()?;

        for owner in self.values("SELECT id FROM owners", &[])? {
            self.release(owner)?;
        }
        Ok(self.table_counts()?)
    }

    /// Replaces the rows of `table` with those in `source`, and returns how many there are.
    fn copy_table(&mut self, table: &str, source: &mut Tx<'_>) -> StoreResult<u64> {
        self.db.write(&format!("DELETE FROM {table}"), &[])?;
        // The statement is made at the first row, which shows how many columns there are.
        let mut insert = None;
        let mut count = 0;
        source
            .db
            .query(&format!("SELECT * FROM {table}"), &[], &mut |row| {
                let values = row.all()?;
                let insert = insert.get_or_insert_with(|| insert_statement(table, values.len()));
                count += 1;
                self.db.write_row(insert, &values)
            })?;
        Ok(count)
    }

    fn count_rows(&mut self, table: &str) -> StoreResult<u64> {
        self.db.allow_long_statements();
        Ok(self
            .value(&format!("SELECT count(*) FROM {table}"), &[])?
            .unwrap_or(0))
    }

    /// The rows of every table that outlasts a process.
    pub fn table_counts(&mut self) -> StoreResult<TableCounts> {
        let mut counts = TableCounts::new();
        for table in copied_tables()? {
            if table != "owners" {
                let count = self.count_rows(&table)?;
                counts.insert(table, count);
            }
        }
        Ok(counts)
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
}

impl super::Write for crate::messages::CheckWritable {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        // The id is changed and changed back, because SQLite would skip a write that leaves a page as it was.
        let id = tx.store_id()?.unwrap_or_default();
        tx.set_store_id("")?;
        Ok(tx.set_store_id(&id)?)
    }
}
