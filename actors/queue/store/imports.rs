//! The three phases of an import, none of which holds the write lock for long.
//!
//! 1. Staging writes the new posts' contents, which no listing shows yet, and a list of the other changes.
//! 2. Committing changes one row. From then on the import takes effect, even if its process dies.
//! 3. Landing applies the staged changes in short transactions. For an abandoned import, it deletes them instead.

use std::collections::{BTreeSet, HashSet};

use super::codes::{
    IMPORT_ABANDONED, IMPORT_COMMITTED, IMPORT_STAGING, POST_FAILED, POST_PENDING, POST_PUBLISHED,
};
use super::post_rows::{MAY_HAVE_ARRIVED, POST_TABLES, StoredStatus};
use super::posts::Placing;
use super::{Read, Tx, Write, sql, to_json};
use crate::import::{BodySummary, Change, Known};
use crate::messages::{
    AbandonImport, BeginImport, CommitImport, FindKnown, Lookup, StageImport, Staged,
};
use crate::model::error::{Error, Result};
use crate::model::owner::OwnerId;
use crate::model::post::{NewPost, PostId, Status, fingerprint};
use crate::model::time::clock::from_micros;
use crate::queue::drivers::{Cell, Columns, Param, StoreResult, params};

/// The name under which the attachments of staged updates are held.
const HOLDER: &str = "the import";

/// The column `imports.committed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(i64)]
pub enum ImportState {
    Abandoned = -1,
    Staging = 0,
    Committed = 1,
}

impl Cell<'_> for ImportState {
    fn read(value: Param<'_>) -> Option<Self> {
        Self::from_repr(i64::read(value)?)
    }
}

/// An import that is committed or abandoned, but not yet all landed or all deleted.
pub struct UnfinishedImport {
    pub owner: OwnerId,
    pub state: ImportState,
    batch: Option<i64>,
}

/// A row of `staged_changes`.
struct StagedPart {
    number: i64,
    /// The row number of its first new post. The others follow without gaps.
    first_seq: i64,
    changes: Staged,
}

fn batch_digest(name: Option<&String>) -> Option<i64> {
    name.map(|name| fingerprint(&[name.as_bytes()]))
}

impl Tx<'_> {
    pub fn unfinished_import(&mut self) -> StoreResult<Option<UnfinishedImport>> {
        let sql =
            sql!("SELECT owner, committed, batch FROM imports WHERE committed <> {IMPORT_STAGING}");
        self.row(sql, &[], |row| {
            Ok(UnfinishedImport {
                owner: row.take()?,
                state: row.take()?,
                batch: row.take()?,
            })
        })
    }

    pub(super) fn abandon_import(&mut self, owner: OwnerId) -> StoreResult {
        let sql = sql!(
            "UPDATE imports SET committed = {IMPORT_ABANDONED} WHERE owner = ?1 AND committed = {IMPORT_STAGING}"
        );
        self.db.write(sql, params![owner])
    }

    /// The batch of this process's import. It fails if the import was abandoned because the process was taken for dead.
    fn own_import(&mut self) -> Result<Option<i64>> {
        let sql =
            sql!("SELECT batch FROM imports WHERE owner = ?1 AND committed = {IMPORT_STAGING}");
        let batch = self.row(sql, params![self.me], |row| row.take())?;
        batch.ok_or(Error::ImportLost)
    }

    /// Removes the oldest row of `staged_changes`, and returns it.
    fn take_staged_part(&mut self) -> StoreResult<Option<StagedPart>> {
        let sql = "SELECT number, first, changes FROM staged_changes ORDER BY number LIMIT 1";
        let part = self.row(sql, &[], |row| {
            Ok(StagedPart {
                number: row.take()?,
                first_seq: row.take()?,
                changes: row.json()?,
            })
        })?;
        if let Some(part) = &part {
            self.db.write(
                "DELETE FROM staged_changes WHERE number = ?1",
                params![part.number],
            )?;
        }
        Ok(part)
    }

    /// Puts the new posts of `part` in their lanes.
    fn land_added(&mut self, part: &StagedPart) -> StoreResult {
        let Staged { targets, added, .. } = &part.changes;
        // A key may have been taken since the import was planned. Such a post is dropped.
        let keys: Vec<String> = added.iter().filter_map(|(.., key)| key.clone()).collect();
        let sql = "SELECT key FROM contents WHERE key IN LIST(?1)";
        let taken_keys: HashSet<String> = HashSet::from_iter(self.values(sql, params![&keys[..]])?);
        let lanes = self.lanes_for(targets)?;

        let mut dropped = Vec::new();
        let mut overdue_lanes = BTreeSet::new();
        for (seq, (target, scheduled_at, expires_at, key)) in (part.first_seq..).zip(added) {
            if let Some(key) = key {
                if taken_keys.contains(key) {
                    dropped.push(seq);
                    continue;
                }
                self.db.write_row(
                    "UPDATE contents SET key = ?2 WHERE seq = ?1",
                    params![seq, key],
                )?;
            }
            let lane = lanes[*target];
            self.enqueue(
                seq,
                lane,
                from_micros(*scheduled_at),
                expires_at.map(from_micros),
                Placing::default(),
            )?;
            if *scheduled_at <= self.now.as_microsecond() {
                overdue_lanes.insert(lane.0);
            }
        }
        self.remove_contents(&dropped)?;
        // A later step may bring earlier posts, so these lanes wait for the last one to keep their order.
        let overdue_lanes = Vec::from_iter(overdue_lanes);
        self.db.write(
            "UPDATE lanes SET held = 1 WHERE id IN LIST(?1)",
            params![&overdue_lanes[..]],
        )
    }

    fn land_change(&mut self, change: &Change, batch: Option<i64>) -> StoreResult {
        match change {
            Change::Add(post) => self.insert_post(post, Placing::in_batch(batch)),
            Change::Update(post) => self.update_if_unsent(post, batch),
            Change::Adopt(id) => self.db.write_row(
                "UPDATE contents SET batch = ?2 WHERE id = ?1",
                params![id, batch],
            ),
            Change::Remove(id, _) => self.remove_if_pending(id),
        }
    }

    fn update_if_unsent(&mut self, post: &NewPost, batch: Option<i64>) -> StoreResult {
        if let Some(old) = self.find_post(&post.id)?
            && old.post.status == Status::Pending
            && old.post.parts_sent == 0
        {
            self.replace_post(&old, post)?;
            let sql = "UPDATE contents SET fingerprint = ?2, batch = ?3 WHERE seq = ?1";
            self.db
                .write(sql, params![old.seq, post.fingerprint(), batch])?;
        }
        Ok(())
    }

    fn remove_if_pending(&mut self, id: &PostId) -> StoreResult {
        if let Some(old) = self.find_post(id)?
            && old.post.status == Status::Pending
        {
            self.remove_posts(&[old.reference()])?;
        }
        Ok(())
    }

    fn finish_import(&mut self) -> StoreResult {
        self.db
            .write("UPDATE lanes SET held = 0 WHERE held = 1", &[])?;
        self.db.write("DELETE FROM imports", &[])?;
        self.release_files(&[HOLDER.to_owned()])?;
        self.posts_changed = true;
        Ok(())
    }
}

impl Write for BeginImport {
    type Answer = bool;
    const NEEDS_OWNER: bool = true;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let me = tx.me()?;
        tx.reap()?;
        let importer: Option<OwnerId> = tx.value("SELECT owner FROM imports", &[])?;
        if importer.is_some() {
            return Ok(false);
        }
        let sql =
            sql!("INSERT INTO imports (owner, batch, committed) VALUES (?1, ?2, {IMPORT_STAGING})");
        tx.db
            .write(sql, params![me, batch_digest(self.batch.as_ref())])?;
        Ok(true)
    }
}

impl Write for StageImport {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let batch = tx.own_import()?;
        let mut first_seq = None;
        for (post, fingerprint) in &self.added {
            let seq = tx.insert_content(post, *fingerprint, batch)?;
            first_seq.get_or_insert(seq);
        }
        for change in &self.rest.others {
            if let Change::Update(post) = change {
                tx.hold_files(HOLDER, &post.content.details.attachments)?;
            }
        }
        let changes = to_json(&self.rest)?;
        let sql = "INSERT INTO staged_changes (number, first, changes)
            VALUES ((SELECT coalesce(max(number), 0) + 1 FROM staged_changes), ?1, ?2)";
        Ok(tx
            .db
            .write(sql, params![first_seq.unwrap_or(0), &changes])?)
    }
}

impl Write for CommitImport {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.own_import()?;
        tx.posts_changed = true;
        let sql = sql!("UPDATE imports SET committed = {IMPORT_COMMITTED}");
        Ok(tx.db.write(sql, &[])?)
    }
}

impl Write for AbandonImport {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        Ok(tx.abandon_import(tx.me()?)?)
    }
}

/// Lands or deletes the next part of an [`UnfinishedImport`]. The answer is whether more is left.
#[derive(actix::Message)]
#[rtype("Result<bool>")]
pub struct LandStep;

impl Write for LandStep {
    type Answer = bool;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let Some(import) = tx.unfinished_import()? else {
            return Ok(false);
        };
        let part = tx.take_staged_part()?;
        if let Some(part) = part {
            if import.state == ImportState::Committed {
                tx.land_added(&part)?;
                for change in &part.changes.others {
                    tx.land_change(change, import.batch)?;
                }
            } else {
                let seqs: Vec<i64> = (part.first_seq..).take(part.changes.added.len()).collect();
                tx.remove_contents(&seqs)?;
            }
        }
        let next_part: Option<i64> = tx.value("SELECT min(number) FROM staged_changes", &[])?;
        if next_part.is_none() {
            tx.finish_import()?;
        }
        Ok(next_part.is_some())
    }
}

/// A statement that selects what [`read_known`] takes, with the expression `body` as the last column.
fn select_known(body: &str, condition: &str) -> String {
    format!(
        "SELECT p.seq, c.id, c.key, c.fingerprint, p.status, p.scheduled_at, l.key, c.batch, {}, {body}
        FROM {POST_TABLES} WHERE {condition}",
        *MAY_HAVE_ARRIVED
    )
}

fn read_known(row: &mut Columns<'_>, batch: Option<i64>) -> StoreResult<Known> {
    Ok(Known {
        seq: row.take()?,
        id: row.take()?,
        key: row.take()?,
        fingerprint: row.take()?,
        status: row.take::<StoredStatus>()?.into(),
        scheduled_at: row.take()?,
        lane_key: row.take()?,
        in_batch: row.take::<Option<i64>>()? == batch,
        may_have_arrived: row.take()?,
        body: match row.take::<&str>() {
            Ok("") | Err(_) => BodySummary::default(),
            Ok(body) => BodySummary::of(body),
        },
    })
}

impl Read for FindKnown {
    type Answer = Vec<Known>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<Known>> {
        const NO_BODY: &str = "''";
        let batch = batch_digest(self.batch.as_ref());
        let read = |row: &mut Columns<'_>| read_known(row, batch);
        let mut known = match &self.by {
            Lookup::PendingIn(name) => {
                let sql = select_known(
                    "c.body",
                    sql!("c.batch = ?1 AND +p.status = {POST_PENDING}"),
                );
                tx.rows(&sql, params![batch_digest(Some(name))], read)?
            }
            Lookup::Keys(keys) => {
                let sql = select_known(NO_BODY, "c.key IN LIST(?1)");
                tx.rows(&sql, params![&keys[..]], read)?
            }
            Lookup::Times(times) => {
                let times: Vec<i64> = times.iter().map(|time| time.as_microsecond()).collect();
                // Naming every status lets the database use the index by status and time.
                let condition = sql!(
                    "p.status IN ({POST_PENDING}, {POST_PUBLISHED}, {POST_FAILED}) AND p.scheduled_at IN LIST(?1)"
                );
                tx.rows(&select_known(NO_BODY, condition), params![&times[..]], read)?
            }
        };
        for post in &mut known {
            tx.note_if_sending(post.seq, &mut post.status)?;
        }
        Ok(known)
    }
}
