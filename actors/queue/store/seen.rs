//! The memory of `unseen` nodes. Its rules are in [`crate::model::seen`].

use std::collections::BTreeMap;

use super::{Read, Tx, Write};
use crate::messages::{MayInherit, NoteSeenKeys};
use crate::model::error::Result;
use crate::model::job::{JobId, JobRecord, JobStatus};
use crate::model::seen::{
    Carried, Holder, IS_HELD, ItemChanges, MARKS, Memory, Missed, Note, Sifted, Sighting, UPGRADE,
    may_inherit, missed_by, posted_by,
};
use crate::queue::drivers::{StoreResult, params};

crate::queue::handle_with!(write: NoteSeenKeys);
crate::queue::handle_with!(read: MayInherit);

impl Tx<'_> {
    fn memory(&mut self, scope: i64, keys: &[i64]) -> StoreResult<Memory> {
        if keys.is_empty() {
            return Ok(Memory::new());
        }
        let sql = "SELECT s.key, s.job, j.status FROM seen s LEFT JOIN jobs j ON j.id = s.job
            WHERE s.scope = ?1 AND s.key IN LIST(?2)";
        let rows = self.rows(sql, params![scope, keys], |row| {
            let key: i64 = row.take()?;
            let holder = Holder {
                name: row.take()?,
                status: row.take()?,
            };
            Ok((key, holder))
        })?;
        Ok(Memory::from_iter(rows))
    }

    fn save_notes(&mut self, node: i64, scope: i64, notes: &BTreeMap<i64, Note>) -> StoreResult {
        let sql = "INSERT INTO seen (scope, key, job, node, item) VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT (scope, key) DO UPDATE SET job = excluded.job, node = excluded.node, item = excluded.item";
        for (key, note) in notes {
            self.db
                .write_row(sql, params![scope, *key, &note.holder, node, note.item])?;
        }
        Ok(())
    }

    fn sift(&mut self, job: &JobId, sighting: &Sighting) -> StoreResult<Sifted> {
        let own = self.memory(sighting.scope, &sighting.keys())?;
        let old = self.memory(sighting.node, &sighting.old_keys())?;
        let decision = sighting.decide(job, &own, &old);

        let changes = decision.changes;
        self.save_notes(sighting.node, sighting.scope, &changes.notes)?;
        self.save_notes(sighting.node, sighting.node, &changes.old_notes)?;
        for id in &changes.superseded {
            self.db
                .write_row("UPDATE jobs SET superseded = 1 WHERE id = ?1", params![id])?;
        }
        Ok(decision.sifted)
    }

    pub(super) fn save_item_changes(
        &mut self,
        job: &JobRecord,
        changes: &ItemChanges,
    ) -> StoreResult {
        for missed in &changes.missed {
            self.set_missed_items_apart(&job.id, missed)?;
        }
        for carried in &changes.carried {
            self.keep_carried_items(&job.id, carried)?;
        }
        if changes.are_final {
            self.give_back_missed_items(job)?;
        }
        Ok(())
    }

    /// They stay seen while the job lives, because another of its nodes may still post them.
    fn set_missed_items_apart(&mut self, job: &JobId, missed: &Missed) -> StoreResult {
        let sql =
            "UPDATE seen SET job = ?2 WHERE job = ?1 AND node IN LIST(?3) AND item IN LIST(?4)";
        self.db.write(
            sql,
            params![job, &missed_by(job), &missed.nodes[..], &missed.items[..]],
        )
    }

    fn give_back_missed_items(&mut self, job: &JobRecord) -> StoreResult {
        let missed = missed_by(&job.id);
        if job.status == JobStatus::Done {
            return self
                .db
                .write("DELETE FROM seen WHERE job = ?1", params![&missed]);
        }
        // Any other job gives back all that it holds, and holds it again if it is retried.
        self.db.write(
            "UPDATE seen SET job = ?2 WHERE job = ?1",
            params![&missed, &job.id],
        )
    }

    /// Makes the items that a post of `job` carries seen for good.
    fn keep_carried_items(&mut self, job: &JobId, carried: &Carried) -> StoreResult {
        let posted = posted_by(job);
        let missed = missed_by(job);
        let nodes = &carried.nodes[..];
        let items = &carried.items[..];
        let sql = "SELECT key FROM seen WHERE job IN (?1, ?2, ?3) AND node IN LIST(?4) AND item IN LIST(?5) LIMIT 1";
        let matching = self.value::<i64>(sql, params![job, &missed, &posted, nodes, items])?;
        if matching.is_some() {
            let sql = "UPDATE seen SET job = ?3 WHERE job IN (?1, ?2) AND node IN LIST(?4) AND item IN LIST(?5)";
            return self
                .db
                .write(sql, params![job, &missed, &posted, nodes, items]);
        }
        let sql =
            "UPDATE seen SET job = ?2 WHERE job = ?1 AND node IN LIST(?3) AND item IS NOT NULL";
        self.db.write(sql, params![job, &posted, nodes])?;
        if !carried.lacks_missed_items {
            self.db.write(sql, params![&missed, &posted, nodes])?;
        }
        Ok(())
    }

    pub(super) fn release_held_items(&mut self, job: &JobId) -> StoreResult {
        self.db.write(
            "DELETE FROM seen WHERE job = ?1 AND key = ?2",
            params![job, IS_HELD],
        )
    }

    /// Whether some node has a memory from version 0.1.
    pub(super) fn has_old_memory(&mut self) -> StoreResult<bool> {
        let sql = "SELECT scope FROM seen WHERE job = ?1 LIMIT 1";
        Ok(self.value::<i64>(sql, params![UPGRADE])?.is_some())
    }
}

impl Write for NoteSeenKeys {
    type Answer = Vec<Sifted>;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Vec<Sifted>> {
        let mut answers = Vec::new();
        for sighting in &self.sightings {
            answers.push(tx.sift(&self.job, sighting)?);
        }
        Ok(answers)
    }
}

impl Read for MayInherit {
    type Answer = bool;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let old = tx.memory(self.node, &MARKS)?;
        for scope in &self.scopes {
            let own = tx.memory(*scope, &MARKS)?;
            if may_inherit(&own, &old) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
