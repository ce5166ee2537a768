//! Which processes are registered, and taking back what a dead one had.

use super::codes::IN_LINE;
use super::{Sending, Tx, Write, sql};
use crate::messages::Reap;
use crate::model::delivery::lane::LaneId;
use crate::model::error::Result;
use crate::model::owner::{Owner, OwnerId};
use crate::queue::drivers::{StoreResult, params};

/// The registered processes, each list with the oldest first.
#[derive(Default)]
pub(super) struct Owners {
    pub alive: Vec<Owner>,
    pub dead: Vec<Owner>,
}

struct OwnedLane {
    id: LaneId,
    sending: Sending,
}

impl Tx<'_> {
    pub fn register(&mut self, owner: &Owner) -> StoreResult {
        let sql = "INSERT INTO owners (id, pid, host, started_at, poll_interval, version)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.db.write(
            sql,
            params![
                owner.id,
                owner.pid,
                &owner.host,
                owner.started_at,
                owner.poll_interval_seconds,
                env!("CARGO_PKG_VERSION")
            ],
        )
    }

    pub fn mark_as_daemon(
        &mut self,
        owner: OwnerId,
        poll_interval: std::time::Duration,
    ) -> StoreResult {
        self.db.write(
            "UPDATE owners SET poll_interval = ?2 WHERE id = ?1",
            params![owner, poll_interval.as_secs()],
        )
    }

    pub fn is_registered(&mut self, owner: OwnerId) -> StoreResult<bool> {
        Ok(self
            .value::<OwnerId>("SELECT id FROM owners WHERE id = ?1", params![owner])?
            .is_some())
    }

    pub(super) fn owners(&mut self) -> StoreResult<Owners> {
        let owners = self.rows(
            "SELECT id, pid, host, started_at, poll_interval FROM owners ORDER BY started_at",
            &[],
            |row| {
                Ok(Owner {
                    id: row.take()?,
                    pid: row.take()?,
                    host: row.take()?,
                    started_at: row.take()?,
                    poll_interval_seconds: row.take()?,
                })
            },
        )?;
        let ids = owners.iter().map(|owner| owner.id);
        let others: Vec<OwnerId> = ids.filter(|id| Some(*id) != self.me).collect();
        let present = self.db.present_among(&others)?;
        let mut sorted = Owners::default();
        for owner in owners {
            let is_alive = Some(owner.id) == self.me || present.contains(&owner.id);
            if is_alive {
                sorted.alive.push(owner);
            } else {
                sorted.dead.push(owner);
            }
        }
        Ok(sorted)
    }

    /// Removes the owners that have died, and frees their work.
    pub fn reap(&mut self) -> StoreResult {
        if self.has_reaped {
            return Ok(());
        }
        self.has_reaped = true;
        for owner in self.owners()?.dead {
            self.remove_owner(owner.id)?;
        }
        Ok(())
    }

    /// Removes `owner` and frees its work. A post that it was sending goes back in line, marked as interrupted.
    pub fn remove_owner(&mut self, owner: OwnerId) -> StoreResult {
        self.must_run_alone()?;
        self.release(owner)?;
        self.db.forget(owner)?;
        self.db.depart(owner);
        Ok(())
    }

    /// Removes `owner` from the tables, but leaves its signs of life. In a copy of a store, those belong to the original.
    pub(super) fn release(&mut self, owner: OwnerId) -> StoreResult {
        let sql = "SELECT id, sending FROM lanes WHERE owner = ?1";
        let lanes = self.rows(sql, params![owner], |row| {
            Ok(OwnedLane {
                id: row.take()?,
                sending: row.json().unwrap_or_default(),
            })
        })?;
        self.db.write(
            "UPDATE lanes SET owner = NULL, sending = NULL WHERE owner = ?1",
            params![owner],
        )?;
        self.sending = None;
        for lane in lanes {
            let seqs = Vec::from_iter(lane.sending.seqs);
            let sql = sql!(
                "UPDATE posts SET stage = {IN_LINE}, interrupted = 1, deaths = deaths + 1 WHERE seq IN LIST(?1)"
            );
            self.db.write(sql, params![&seqs[..]])?;
            self.invalidate_heads(lane.id);
            self.posts_changed = true;
        }
        self.free_jobs(owner)?;
        self.abandon_import(owner)?;
        self.db
            .write("DELETE FROM owners WHERE id = ?1", params![owner])
    }
}

impl Write for Reap {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        Ok(tx.reap()?)
    }
}
