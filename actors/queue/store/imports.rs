//! Staging, committing and landing an import.

use std::collections::{BTreeSet, HashSet};

use super::posts::{MAY_HAVE_ARRIVED, POST_TABLES, Placing, Standing, status};
use super::{Read, Tx, Write};
use crate::messages::{AbandonImport, BeginImport, CommitImport, FindKnown, Lookup, Stage};
use crate::model::error::{Error, Result, StoreError};
use crate::model::import::{Change, Gist, Known};
use crate::model::owner::OwnerId;
use crate::model::post::{Status, fingerprint};
use crate::queue::drivers::{Columns, Outcome, params};

/// Holds the attachments of staged rows.
const HOLDER: &str = "the import";

fn batch_digest(name: Option<&String>) -> Option<i64> {
    name.map(|name| fingerprint(&[name.as_bytes()]))
}

impl Tx<'_> {
    /// The owner of the import that is committed but not yet all in place.
    pub fn landing_import(&mut self) -> Outcome<Option<OwnerId>> {
        self.value("SELECT owner FROM imports WHERE committed = 1", &[])
    }

    pub(super) fn abandon_import(&mut self, owner: OwnerId) -> Outcome {
        if self
            .value::<OwnerId>("DELETE FROM imports WHERE owner = ?1 AND committed = 0 RETURNING owner", params![owner])?
            .is_some()
        {
            self.db.write("DELETE FROM staged_changes", &[])?;
            self.release_files(&[HOLDER.to_owned()])?;
        }
        Ok(())
    }

    /// Refuses to go on with an import that was cleared away because this process was taken for dead.
    fn own_import(&mut self) -> Result<()> {
        let owner =
            self.value::<OwnerId>("SELECT owner FROM imports WHERE owner = ?1 AND committed = 0", params![self.me])?;
        owner.map(drop).ok_or(Error::ImportLost)
    }

    fn land(&mut self, changes: &[Change], batch: Option<i64>) -> Outcome {
        // A key may have been taken since the plan was made.
        let keys =
            changes.iter().filter_map(|change| if let Change::Add(post) = change { post.key.clone() } else { None });
        let keys: Vec<String> = keys.collect();
        let taken =
            self.rows("SELECT key FROM contents WHERE key IN LIST(?1)", params![&keys[..]], |row| row.take())?;
        let taken: HashSet<String> = taken.into_iter().collect();

        let mut overdue_lanes = BTreeSet::new();
        for change in changes {
            match change {
                Change::Add(post) if post.key.as_ref().is_some_and(|key| taken.contains(key)) => {}
                Change::Add(post) => {
                    let lane = self.insert_post(post, Placing { batch, ..Placing::default() })?;
                    overdue_lanes.extend((post.scheduled_at <= self.now).then_some(lane.0));
                }
                Change::Update(post) => {
                    let old = self.find_post(&post.id)?;
                    if let Some(old) = old.filter(|old| old.post.status == Status::Pending && old.post.parts_sent == 0)
                    {
                        self.replace_post(&old, post)?;
                        let sql = "UPDATE contents SET fingerprint = ?2, batch = ?3 WHERE seq = ?1";
                        self.db.write(sql, params![old.seq, post.fingerprint(), batch])?;
                    }
                }
                Change::Adopt(id) => {
                    self.db.write_row("UPDATE contents SET batch = ?2 WHERE id = ?1", params![id, batch])?
                }
                Change::Remove(id) => {
                    if let Some(old) = self.find_post(id)?.filter(|old| old.post.status == Status::Pending) {
                        self.remove_posts(&[(old.seq, old.lane, Standing::Pending)])?;
                    }
                }
            }
        }
        // A later step may bring earlier posts, so these lanes wait for the last one to keep their order.
        let overdue_lanes: Vec<i64> = overdue_lanes.into_iter().collect();
        self.db.write("UPDATE lanes SET held = 1 WHERE id IN LIST(?1)", params![&overdue_lanes[..]])
    }
}

impl Write for BeginImport {
    type Answer = bool;
    const NEEDS_OWNER: bool = true;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let me = tx.me()?;
        tx.reap()?;
        let free = tx.value::<OwnerId>("SELECT owner FROM imports", &[])?.is_none();
        if free {
            let sql = "INSERT INTO imports (owner, batch, committed) VALUES (?1, ?2, 0)";
            tx.db.write(sql, params![me, batch_digest(self.batch.as_ref())])?;
        }
        Ok(free)
    }
}

impl Write for Stage {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.own_import()?;
        tx.hold_files(HOLDER, &self.1)?;
        let sql = "INSERT INTO staged_changes (number, changes) VALUES ((SELECT coalesce(max(number), 0) + 1 FROM staged_changes), ?1)";
        Ok(tx.db.write(sql, params![&self.0])?)
    }
}

impl Write for CommitImport {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.own_import()?;
        tx.news = true;
        Ok(tx.db.write("UPDATE imports SET committed = 1", &[])?)
    }
}

impl Write for AbandonImport {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        Ok(tx.abandon_import(tx.me()?)?)
    }
}

/// Lands the next part of the committed import. The answer is whether more is left.
#[derive(actix::Message)]
#[rtype("Result<bool>")]
pub struct LandStep;

impl Write for LandStep {
    type Answer = bool;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<bool> {
        let Some(batch) = tx.row("SELECT batch FROM imports WHERE committed = 1", &[], |row| row.take())? else {
            return Ok(false);
        };
        let read = |row: &mut Columns<'_>| Ok((row.take::<i64>()?, row.json::<Vec<Change>>()?));
        if let Some((number, changes)) =
            tx.row("SELECT number, changes FROM staged_changes ORDER BY number LIMIT 1", &[], read)?
        {
            tx.db.write("DELETE FROM staged_changes WHERE number = ?1", params![number])?;
            tx.land(&changes, batch)?;
        }
        let more = tx.value::<i64>("SELECT min(number) FROM staged_changes", &[])?.is_some();
        if !more {
            tx.db.write("UPDATE lanes SET held = 0 WHERE held = 1", &[])?;
            tx.db.write("DELETE FROM imports", &[])?;
            tx.release_files(&[HOLDER.to_owned()])?;
            tx.news = true;
        }
        Ok(more)
    }
}

impl Read for FindKnown {
    type Answer = Vec<Known>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<Known>> {
        let batch = batch_digest(self.batch.as_ref());
        let read = |row: &mut Columns<'_>| -> Result<_, StoreError> {
            Ok(Known {
                seq: row.take()?,
                id: row.take()?,
                key: row.take()?,
                fingerprint: row.take()?,
                status: status(row)?.0,
                scheduled_at: row.take()?,
                lane_key: row.take()?,
                in_batch: row.take::<Option<i64>>()? == batch,
                may_have_arrived: row.take()?,
                body: Some(row.take::<&str>()?).filter(|body| !body.is_empty()).map(Gist::of).unwrap_or_default(),
            })
        };
        let select = |body: &str, condition: &str| {
            format!(
                "SELECT p.seq, c.id, c.key, c.fingerprint, p.status, p.stage, p.scheduled_at, l.key, c.batch, {MAY_HAVE_ARRIVED}, {body}
                 FROM {POST_TABLES} WHERE {condition}"
            )
        };
        Ok(match &self.by {
            Lookup::PendingIn(name) => {
                tx.rows(&select("c.body", "c.batch = ?1 AND +p.status = 0"), params![batch_digest(Some(name))], read)?
            }
            Lookup::Keys(keys) => tx.rows(&select("''", "c.key IN LIST(?1)"), params![&keys[..]], read)?,
            Lookup::Times(times) => {
                let times: Vec<i64> = times.iter().map(|time| time.as_microsecond()).collect();
                tx.rows(
                    &select("''", "p.status IN (0, 1, 2) AND p.scheduled_at IN LIST(?1)"),
                    params![&times[..]],
                    read,
                )?
            }
        })
    }
}
