//! Setting a store up on a server, and bringing it to the current format.

use super::Postgres;
use crate::model::error::StoreError;
use crate::queue::drivers::sql::postgres as dialect;
use crate::queue::drivers::{Access, Driver, MIGRATIONS, StoreResult, check_no_older_process};

impl Postgres {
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
        self.connection.run_and_commit(&format!(
            "{setup} {pending} UPDATE format SET version = {}",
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
}
