//! What every write transaction reads first.

use super::Tx;
use crate::model::error::{Error, Result};
use crate::model::owner::OwnerId;
use crate::queue::drivers::params;

#[derive(Default)]
struct Fence {
    moved_to: Option<String>,
    /// The owner that was asked about, if it is still registered.
    registered: Option<OwnerId>,
    /// Another process that watches a post or a job. Reading it here costs a commit no further round trip.
    watcher: Option<OwnerId>,
}

impl Tx<'_> {
    /// Refuses if the store has moved, or if another process has taken `owner` for dead and removed it.
    pub fn check_fence(&mut self, owner: Option<OwnerId>) -> Result<()> {
        let sql = "SELECT moved_to, (SELECT id FROM owners WHERE id = ?1),
            (SELECT id FROM owners WHERE watching = 1 AND id <> ?2 LIMIT 1) FROM store";
        let me = self.me.unwrap_or(OwnerId::NOBODY);
        let fence = self.row(sql, params![owner, me], |row| {
            Ok(Fence {
                moved_to: row.take()?,
                registered: row.take()?,
                watcher: row.take()?,
            })
        })?;
        let fence = fence.unwrap_or_default();
        if let Some(to) = fence.moved_to {
            return Err(Error::Moved {
                from: self.db.place(),
                to,
            });
        }
        if fence.registered != owner {
            return Err(Error::Fenced);
        }
        self.others_watch = fence.watcher.is_some();
        Ok(())
    }
}
