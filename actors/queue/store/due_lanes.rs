//! Finding the lanes that are due now, and the time at which more will be.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::codes::{ASIDE, IMPORT_COMMITTED, IN_LINE};
use super::horizon::Horizon;
use super::lanes::Heads;
use super::{Tx, outages, sql};
use crate::model::delivery::lane::{LaneId, Pacing};
use crate::model::delivery::memory::LaneMemory;
use crate::model::owner::OwnerId;
use crate::queue::drivers::{Columns, Query, StoreResult, params};

#[derive(Debug)]
pub struct DueLane {
    pub id: LaneId,
    pub pacing: Pacing,
    pub heads: Heads,
    pub memory: LaneMemory,
    /// Some retraction waits in the lane, and may be due.
    pub has_retractions: bool,
}

/// When a scheduler should look at the lanes again.
#[derive(Default)]
pub struct Ahead {
    /// The earliest due time beyond the horizon.
    pub next_due: Option<Timestamp>,
    /// The earliest time of failure beyond the horizon.
    pub next_aside: Option<Timestamp>,
    /// The end of the first pause that holds back a post within the horizon.
    pub resumes_at: Option<Timestamp>,
    pub next_probe: Option<Timestamp>,
    /// Some other process has a lane or an import.
    pub is_contested: bool,
}

/// Selects the lanes that the owner `?2` may send to at the time `?1`.
const FREE_LANES: &str = "SELECT id, next_due, first_aside, state, closure,
        (SELECT post FROM retractions WHERE lane = lanes.id AND stage IS NOT NULL LIMIT 1),
        paused_until, strikes, paused_for,
        down_since, down_for, probed_at, next_probe, down_alerted, suspect
    FROM lanes WHERE +paused_until <= ?1 AND held = 0 AND coalesce(owner, ?2) = ?2";

fn read_due_lane(row: &mut Columns<'_>) -> StoreResult<DueLane> {
    let id = row.take()?;
    let heads = Heads {
        in_line: row.take()?,
        aside: row.take()?,
    };
    // A driver can do without what it stored, so that is left out if it cannot be read.
    let memory = LaneMemory {
        state: row.json().unwrap_or_default(),
        closure: row.json().unwrap_or_default(),
    };
    let has_retractions = row.take::<Option<i64>>()?.is_some();
    let pacing = Pacing {
        paused_until: row.take()?,
        strikes: row.take().unwrap_or_default(),
        paused_for: Duration::from_millis(row.take().unwrap_or_default()),
        outage: outages::read(row),
    };
    Ok(DueLane {
        id,
        pacing,
        heads,
        memory,
        has_retractions,
    })
}

/// The earlier of a time for posts and a time for retractions.
fn take_earlier_of_two(row: &mut Columns<'_>) -> StoreResult<Option<Timestamp>> {
    let times: [Option<Timestamp>; 2] = [row.take()?, row.take()?];
    Ok(times.into_iter().flatten().min())
}

impl Tx<'_> {
    /// The lanes with a due post or retraction that `me` may send to now, longest waiting first.
    pub fn due_lanes(
        &mut self,
        me: OwnerId,
        horizon: Horizon,
        limit: usize,
    ) -> StoreResult<Vec<DueLane>> {
        self.update_moved_heads()?;
        let Horizon {
            due_by,
            failed_by,
            probe_by,
        } = horizon;
        // A lane with a suspect is probed as soon as any other post is due.
        let due_in_line = sql!(
            "{FREE_LANES} AND next_due <= ?3 AND (coalesce(next_probe <= ?5, TRUE) OR suspect IS NOT NULL)
            ORDER BY next_due LIMIT ?4"
        );
        // The lanes with a due retraction share this statement, so that they cost a round no query of their own.
        let due_otherwise = sql!(
            "SELECT * FROM (
                {FREE_LANES} AND first_aside <= ?3 AND coalesce(next_due > ?5, TRUE) AND coalesce(next_probe <= ?6, TRUE)
                ORDER BY first_aside LIMIT ?4
            ) aside
            UNION ALL {FREE_LANES} AND id IN (
                SELECT lane FROM retractions WHERE (stage = {IN_LINE} AND due_at <= ?5) OR (stage = {ASIDE} AND due_at <= ?3)
            )"
        );
        let queries = [
            Query {
                sql: due_in_line,
                params: params![self.now, me, due_by, limit, probe_by],
            },
            Query {
                sql: due_otherwise,
                params: params![self.now, me, failed_by, limit, due_by, probe_by],
            },
        ];
        let mut lanes: Vec<DueLane> = Vec::new();
        self.db.query_all(&queries, &mut |_, mut row| {
            let lane = read_due_lane(&mut row)?;
            let is_listed = lane.has_retractions && lanes.iter().any(|listed| listed.id == lane.id);
            if !is_listed {
                lanes.push(lane);
            }
            Ok(())
        })?;
        Ok(lanes)
    }

    /// Locks the `due` lanes and reads them again, unless the transaction runs alone. Those that another process has
    /// locked or taken are left out, without waiting for it.
    pub fn hold_due_lanes(&mut self, me: OwnerId, due: Vec<DueLane>) -> StoreResult<Vec<DueLane>> {
        let unlocked = due
            .iter()
            .filter(|lane| !self.locked_lanes.contains(&lane.id));
        let ids: Vec<i64> = unlocked.map(|lane| lane.id.0).collect();
        if !self.is_shared || ids.is_empty() {
            return Ok(due);
        }
        let sql = sql!("{FREE_LANES} AND id IN LIST(?3) FOR UPDATE SKIP LOCKED");
        let mut fresh = HashMap::new();
        for lane in self.rows(sql, params![self.now, me, &ids[..]], read_due_lane)? {
            self.locked_lanes.insert(lane.id);
            fresh.insert(lane.id, lane);
        }
        let held = due
            .into_iter()
            .filter(|lane| self.locked_lanes.contains(&lane.id));
        Ok(held
            .map(|lane| fresh.remove(&lane.id).unwrap_or(lane))
            .collect())
    }

    /// The lanes of the posts `ids` that `me` may send to now.
    pub fn lanes_of(&mut self, me: OwnerId, ids: &[String]) -> StoreResult<Vec<DueLane>> {
        self.must_run_alone()?;
        self.update_moved_heads()?;
        let sql = sql!(
            "{FREE_LANES} AND id IN (SELECT lane FROM contents c JOIN posts p ON p.seq = c.seq WHERE c.id IN LIST(?3))"
        );
        self.rows(sql, params![self.now, me, ids], read_due_lane)
    }

    pub fn look_ahead(&mut self, me: OwnerId, horizon: Horizon) -> StoreResult<Ahead> {
        // Another owner is looked for below and above `me`, because `<>` could not use the index.
        let sql = sql!(
            "SELECT (SELECT min(next_due) FROM lanes WHERE next_due > ?1),
                (SELECT min(due_at) FROM retractions WHERE stage = {IN_LINE} AND due_at > ?1),
                (SELECT min(first_aside) FROM lanes WHERE first_aside > ?2),
                (SELECT min(due_at) FROM retractions WHERE stage = {ASIDE} AND due_at > ?2),
                (SELECT min(paused_until) FROM lanes WHERE paused_until > ?3 AND (
                    +next_due <= ?1 OR +first_aside <= ?2
                    OR EXISTS (SELECT 1 FROM retractions WHERE lane = lanes.id AND stage IS NOT NULL)
                )),
                (SELECT min(next_probe) FROM lanes WHERE next_probe > ?3),
                coalesce(
                    (SELECT owner FROM lanes WHERE owner < ?4 LIMIT 1),
                    (SELECT owner FROM lanes WHERE owner > ?4 LIMIT 1),
                    (SELECT owner FROM imports WHERE owner <> ?4 AND committed = {IMPORT_COMMITTED})
                )"
        );
        let params = params![horizon.due_by, horizon.failed_by, self.now, me];
        let ahead = self.row(sql, params, |row| {
            Ok(Ahead {
                next_due: take_earlier_of_two(row)?,
                next_aside: take_earlier_of_two(row)?,
                resumes_at: row.take()?,
                next_probe: row.take()?,
                is_contested: row.take::<Option<OwnerId>>()?.is_some(),
            })
        })?;
        Ok(ahead.unwrap_or_default())
    }
}
