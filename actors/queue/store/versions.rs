//! The versions of watched posts and jobs, and the mark of a process that watches.

use std::collections::HashMap;

use actix::Message;

use super::{Read, Tx, Write, to_json};
use crate::messages::Watched;
use crate::model::error::Result;
use crate::model::job::JobId;
use crate::model::owner::OwnerId;
use crate::model::post::{PostId, fingerprint};
use crate::queue::drivers::{Columns, StoreResult, params};

crate::queue::handle_with!(read: ReadVersions, HasDeadOwners);

/// Differs whenever the watched rows do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Missing,
    Digest(i64),
}

impl Version {
    /// Whole rows are compared, so no statement has to report what it changes.
    fn of(row: &Columns<'_>) -> StoreResult<Self> {
        let columns = to_json(&row.all()?)?;
        Ok(Self::Digest(fingerprint(&[columns.as_bytes()])))
    }
}

#[derive(Message)]
#[rtype("Result<HashMap<Watched, Version>>")]
pub struct ReadVersions(pub Vec<Watched>);

impl Read for ReadVersions {
    type Answer = HashMap<Watched, Version>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        let mut versions = HashMap::new();
        let mut posts = Vec::new();
        let mut jobs = Vec::new();
        for watched in &self.0 {
            versions.insert(watched.clone(), Version::Missing);
            match watched {
                Watched::Post(id) => posts.push(id.to_string()),
                Watched::Job(id) => jobs.push(id.to_string()),
            }
        }
        if !posts.is_empty() {
            let sql = "SELECT c.id, p.*, l.owner, l.held, l.paused_until, l.next_probe,
                    (SELECT due_at FROM retractions WHERE post = p.seq)
                FROM contents c CROSS JOIN posts p CROSS JOIN lanes l
                WHERE c.id IN LIST(?1) AND p.seq = c.seq AND l.id = p.lane";
            tx.db.query(sql, params![&posts[..]], &mut |mut row| {
                let id: PostId = row.take()?;
                versions.insert(Watched::Post(id), Version::of(&row)?);
                Ok(())
            })?;
        }
        if !jobs.is_empty() {
            let sql = "SELECT j.id, j.* FROM jobs j WHERE j.id IN LIST(?1)";
            tx.db.query(sql, params![&jobs[..]], &mut |mut row| {
                let id: JobId = row.take()?;
                versions.insert(Watched::Job(id), Version::of(&row)?);
                Ok(())
            })?;
        }
        Ok(versions)
    }
}

/// Whether a process has died whose work has not been freed yet.
#[derive(Message)]
#[rtype("Result<bool>")]
pub struct HasDeadOwners;

impl Read for HasDeadOwners {
    type Answer = bool;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<bool> {
        Ok(!tx.owners()?.dead.is_empty())
    }
}

/// Records whether this process watches anything. The answer is the owner whose row says so.
#[derive(Message)]
#[rtype("Result<OwnerId>")]
pub struct MarkWatching(pub bool);

impl Write for MarkWatching {
    type Answer = OwnerId;
    const NEEDS_OWNER: bool = true;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<OwnerId> {
        let me = tx.me()?;
        let sql = "UPDATE owners SET watching = ?2 WHERE id = ?1";
        tx.db.write(sql, params![me, self.0])?;
        Ok(me)
    }
}
