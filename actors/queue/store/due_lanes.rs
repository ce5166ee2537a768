//! Finding the lanes that are due now, and the time at which more will be.

use std::time::Duration;

use jiff::Timestamp;

use super::codes::IMPORT_COMMITTED;
use super::lanes::Heads;
use super::{Tx, outages, sql};
use crate::model::delivery::lane::{LaneId, Pacing};
use crate::model::owner::OwnerId;
use crate::queue::drivers::{Columns, StoreResult, params};

/// Which posts count as due.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    /// A post in line counts if it is due by this time.
    pub due_by: Timestamp,
    /// A post that stands aside counts if it failed by this time.
    pub failed_by: Timestamp,
    /// A lane that is down counts only if its next probe is due by this time.
    pub probe_by: Timestamp,
}

#[derive(Debug)]
pub struct DueLane {
    pub id: LaneId,
    pub pacing: Pacing,
    pub heads: Heads,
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
const FREE_LANES: &str = "SELECT id, next_due, first_aside, paused_until, strikes, paused_for,
        down_since, down_for, probed_at, next_probe, down_alerted, suspect
    FROM lanes WHERE +paused_until <= ?1 AND held = 0 AND coalesce(owner, ?2) = ?2";

fn read_due_lane(row: &mut Columns<'_>) -> StoreResult<DueLane> {
    let id = row.take()?;
    let heads = Heads {
        in_line: row.take()?,
        aside: row.take()?,
    };
    let pacing = Pacing {
        paused_until: row.take()?,
        strikes: row.take().unwrap_or_default(),
        paused_for: Duration::from_millis(row.take().unwrap_or_default()),
        outage: outages::read(row),
    };
    Ok(DueLane { id, pacing, heads })
}

impl Tx<'_> {
    /// The lanes with a due post that `me` may send to now, longest waiting first.
    pub fn due_lanes(
        &mut self,
        me: OwnerId,
        horizon: Horizon,
        limit: usize,
    ) -> StoreResult<Vec<DueLane>> {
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
        let mut lanes = self.rows(
            due_in_line,
            params![self.now, me, due_by, limit, probe_by],
            read_due_lane,
        )?;
        let due_only_aside = sql!(
            "{FREE_LANES} AND first_aside <= ?3 AND coalesce(next_due > ?5, TRUE) AND coalesce(next_probe <= ?6, TRUE)
            ORDER BY first_aside LIMIT ?4"
        );
        let params = params![self.now, me, failed_by, limit, due_by, probe_by];
        lanes.extend(self.rows(due_only_aside, params, read_due_lane)?);
        Ok(lanes)
    }

    /// The lanes of the posts `ids` that `me` may send to now.
    pub fn lanes_of(&mut self, me: OwnerId, ids: &[String]) -> StoreResult<Vec<DueLane>> {
        let sql = sql!(
            "{FREE_LANES} AND id IN (SELECT lane FROM contents c JOIN posts p ON p.seq = c.seq WHERE c.id IN LIST(?3))"
        );
        self.rows(sql, params![self.now, me, ids], read_due_lane)
    }

    pub fn look_ahead(&mut self, me: OwnerId, horizon: Horizon) -> StoreResult<Ahead> {
        // Another owner is looked for below and above `me`, because `<>` could not use the index.
        let sql = sql!(
            "SELECT (SELECT min(next_due) FROM lanes WHERE next_due > ?1),
                (SELECT min(first_aside) FROM lanes WHERE first_aside > ?2),
                (SELECT min(paused_until) FROM lanes WHERE paused_until > ?3 AND (+next_due <= ?1 OR +first_aside <= ?2)),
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
                next_due: row.take()?,
                next_aside: row.take()?,
                resumes_at: row.take()?,
                next_probe: row.take()?,
                is_contested: row.take::<Option<OwnerId>>()?.is_some(),
            })
        })?;
        Ok(ahead.unwrap_or_default())
    }
}
