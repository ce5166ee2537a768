//! The three phases of an import, none of which holds the write lock for long.
//!
//! 1. Staging writes the new posts' contents, which no listing shows yet, and a list of the other changes.
//! 2. Committing changes one row. From then on the import takes effect, even if its process dies.
//! 3. Landing applies the staged changes in short transactions. For an abandoned import, it deletes them instead.

use std::collections::{BTreeSet, HashSet};

use super::codes::ImportState;
use super::codes::{IMPORT_ABANDONED, IMPORT_COMMITTED, IMPORT_STAGING};
use super::posts::Placing;
use super::{Tx, Write, sql, to_json};
use crate::import::Change;
use crate::messages::{AbandonImport, Added, BeginImport, CommitImport, StageImport, Staged};
use crate::model::error::{Error, Result};
use crate::model::owner::OwnerId;
use crate::model::post::{NewPost, PostId, Status, fingerprint};
use crate::model::time::clock::from_micros;
use crate::queue::drivers::{StoreResult, params};

/// The name under which the attachments of staged updates are held.
const HOLDER: &str = "the import";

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

pub(super) fn batch_digest(name: Option<&String>) -> Option<i64> {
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
        let lanes = self.lanes_for(targets)?;
        // A key may have been taken since the import was planned. Such a post is dropped.
        let taken_keys = self.taken_keys(added)?;

        let mut dropped = Vec::new();
        let mut keyed = Vec::new();
        let mut overdue_lanes = BTreeSet::new();
        for (seq, post) in (part.first_seq..).zip(added) {
            let lane = lanes[post.target];
            if let Some(key) = &post.key {
                if taken_keys.contains(&(key.clone(), targets[post.target].lane_key())) {
                    dropped.push(seq);
                    continue;
                }
                let sql = "UPDATE contents SET key = ?2 WHERE seq = ?1";
                self.db.write_row(sql, params![seq, key])?;
                keyed.push(seq);
            }
            let scheduled_at = from_micros(post.scheduled_at_micros);
            let expires_at = post.expires_at_micros.map(from_micros);
            self.enqueue(seq, lane, scheduled_at, expires_at, Placing::default())?;
            if scheduled_at <= self.now {
                overdue_lanes.insert(lane.0);
            }
        }
        if !keyed.is_empty() {
            // The only row that can be in the way is a task's reservation.
            let sql = "INSERT INTO post_keys (key, lane, post)
                SELECT c.key, l.key, c.id FROM contents c JOIN posts p ON p.seq = c.seq JOIN lanes l ON l.id = p.lane
                WHERE c.seq IN LIST(?1)
                ON CONFLICT (key, lane) DO UPDATE SET post = excluded.post";
            self.db.write(sql, params![&keyed[..]])?;
        }
        self.remove_contents(&dropped)?;
        // A later step may bring earlier posts, so these lanes wait for the last one to keep their order.
        let overdue_lanes = Vec::from_iter(overdue_lanes);
        self.db.write(
            "UPDATE lanes SET held = 1 WHERE id IN LIST(?1)",
            params![&overdue_lanes[..]],
        )
    }

    /// Which of the keys of `posts` stored posts have, each with the key of its lane.
    fn taken_keys(&mut self, posts: &[Added]) -> StoreResult<HashSet<(String, String)>> {
        let keys: Vec<String> = posts.iter().filter_map(|post| post.key.clone()).collect();
        if keys.is_empty() {
            return Ok(HashSet::new());
        }
        let sql = "SELECT k.key, k.lane FROM post_keys k JOIN contents c ON c.id = k.post WHERE k.key IN LIST(?1)";
        let taken = self.rows(sql, params![&keys[..]], |row| {
            Ok((row.take()?, row.take()?))
        })?;
        Ok(HashSet::from_iter(taken))
    }

    fn land_change(&mut self, change: &Change, batch: Option<i64>) -> StoreResult {
        match change {
            Change::Add(post) => self.insert_post(post, Placing::in_batch(batch)),
            Change::Update(post) => {
                let Some(seq) = self.replace_if_unsent(post)? else {
                    return Ok(());
                };
                let sql = "UPDATE contents SET fingerprint = ?2, batch = ?3 WHERE seq = ?1";
                self.db.write(sql, params![seq, post.fingerprint(), batch])
            }
            Change::Edit { post, joins_batch } => {
                self.replace_if_unsent(post)?;
                if *joins_batch {
                    self.adopt(&post.id, batch)?;
                }
                Ok(())
            }
            Change::Adopt(id) => self.adopt(id, batch),
            Change::Remove(id, _) => self.remove_if_pending(id),
        }
    }

    fn adopt(&mut self, id: &PostId, batch: Option<i64>) -> StoreResult {
        let sql = "UPDATE contents SET batch = ?2 WHERE id = ?1";
        self.db.write_row(sql, params![id, batch])
    }

    /// Returns the row number of the post, if it was replaced.
    fn replace_if_unsent(&mut self, post: &NewPost) -> StoreResult<Option<i64>> {
        let Some(old) = self.find_post(&post.id)? else {
            return Ok(None);
        };
        if old.post.status != Status::Pending || old.post.parts_sent > 0 {
            return Ok(None);
        }
        self.replace_post(&old, post)?;
        Ok(Some(old.seq))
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
            if let Change::Update(post) | Change::Edit { post, .. } = change {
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
