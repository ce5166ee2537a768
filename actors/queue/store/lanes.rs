//! Lanes: finding the due ones, owning them, and keeping their summaries true.

use jiff::Timestamp;

use super::Tx;
use super::posts::Standing;
use crate::model::channel::Target;
use crate::model::lane::{LaneId, Pacing};
use crate::model::owner::OwnerId;
use crate::queue::drivers::{Columns, Outcome, params};

/// Bounds the work of one round when very many lanes are due; the rest come up as these empty.
const MAX_DUE_LANES: usize = 8192;

/// Which posts count as due.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    pub due_by: Timestamp,
    pub failed_by: Timestamp,
}

#[derive(Debug)]
pub struct DueLane {
    pub id: LaneId,
    pub pacing: Pacing,
    pub next_due: Option<Timestamp>,
    pub first_aside: Option<Timestamp>,
}

/// What a transaction has done to a lane.
#[derive(Default)]
pub struct Touch {
    /// By [`Standing`].
    counts: [i64; 3],
    /// Its latest request, and what went wrong.
    pub last_try: Option<(Timestamp, Option<String>)>,
}

const FREE_LANES: &str = "SELECT id, paused_until, strikes, next_due, first_aside FROM lanes
    WHERE +paused_until <= ?1 AND held = 0 AND coalesce(owner, ?2) = ?2";

fn due_lane(row: &mut Columns<'_>) -> Outcome<DueLane> {
    let (id, pacing) = (row.take()?, Pacing { paused_until: row.take()?, strikes: row.take()? });
    Ok(DueLane { id, pacing, next_due: row.take()?, first_aside: row.take()? })
}

impl Tx<'_> {
    /// The lane for `target`, made if need be.
    pub(super) fn lane(&mut self, target: &Target) -> Outcome<LaneId> {
        let key = target.lane_key();
        if let Some(id) = self.lane_ids.get(&key) {
            return Ok(*id);
        }
        let id = match self.value("SELECT id FROM lanes WHERE key = ?1", params![&key])? {
            Some(id) => id,
            None => {
                let id = LaneId(self.value::<i64>("SELECT max(id) FROM lanes", &[])?.unwrap_or(0) + 1);
                let url = target.url.as_ref().map(|url| url.expose().as_str());
                let sql = "INSERT INTO lanes (id, key, channel, url) VALUES (?1, ?2, ?3, ?4)";
                self.db.write(sql, params![id, &key, &target.channel, url])?;
                id
            }
        };
        self.lane_ids.insert(key, id);
        Ok(id)
    }

    pub fn lane_target(&mut self, lane: LaneId) -> Outcome<Option<Target>> {
        let read = |row: &mut Columns<'_>| Ok(Target { channel: row.take()?, url: row.take()? });
        self.row("SELECT channel, url FROM lanes WHERE id = ?1", params![lane], read)
    }

    /// Notes that a post of `lane` moved. `None` is outside the store.
    pub(super) fn count_move(&mut self, lane: LaneId, from: Option<Standing>, to: Option<Standing>) {
        let counts = &mut self.touched.entry(lane).or_default().counts;
        from.inspect(|from| counts[*from as usize] -= 1);
        to.inspect(|to| counts[*to as usize] += 1);
    }

    /// Brings the summaries of touched lanes up to date, and forgets those that have nothing left, URL and all.
    pub fn sum_up_lanes(&mut self) -> Outcome {
        let touched = std::mem::take(&mut self.touched);
        for (lane, Touch { counts: [pending, published, failed], last_try }) in &touched {
            let sql = "UPDATE lanes SET pending = pending + ?2, published = published + ?3, failed = failed + ?4,
                last_try = coalesce(?5, last_try), last_error = CASE WHEN ?5 IS NULL THEN last_error ELSE ?6 END,
                next_due = (SELECT min(due_at) FROM posts WHERE status = 0 AND lane = lanes.id AND stage = 0),
                first_aside = (SELECT min(due_at) FROM posts WHERE status = 0 AND lane = lanes.id AND stage = 1)
                WHERE id = ?1";
            let (at, error) = last_try.as_ref().map(|(at, error)| (*at, error.as_ref())).unzip();
            self.db.write_row(sql, params![*lane, *pending, *published, *failed, at, error.flatten()])?;
        }
        let shrunk: Vec<i64> =
            touched.iter().filter(|(_, by)| by.counts.iter().sum::<i64>() < 0).map(|(lane, _)| lane.0).collect();
        if !shrunk.is_empty() {
            let sql = "DELETE FROM lanes
                WHERE id IN LIST(?1) AND pending + published + failed = 0 AND owner IS NULL AND +paused_until <= ?2";
            self.db.write(sql, params![&shrunk[..], self.now])?;
            self.lane_ids.clear();
        }
        Ok(())
    }

    /// The lanes with a due post that `me` may send to now, longest waiting first.
    pub fn due_lanes(&mut self, me: OwnerId, horizon: Horizon) -> Outcome<Vec<DueLane>> {
        let sql = format!("{FREE_LANES} AND next_due <= ?3 ORDER BY next_due LIMIT ?4");
        let mut lanes = self.rows(&sql, params![self.now, me, horizon.due_by, MAX_DUE_LANES], due_lane)?;
        let sql = format!(
            "{FREE_LANES} AND first_aside <= ?3 AND coalesce(next_due > ?5, TRUE) ORDER BY first_aside LIMIT ?4"
        );
        lanes.extend(self.rows(
            &sql,
            params![self.now, me, horizon.failed_by, MAX_DUE_LANES, horizon.due_by],
            due_lane,
        )?);
        Ok(lanes)
    }

    /// The lanes of the posts `ids` that `me` may send to now.
    pub fn lanes_of(&mut self, me: OwnerId, ids: &[String]) -> Outcome<Vec<DueLane>> {
        let sql = format!(
            "{FREE_LANES} AND id IN (SELECT lane FROM contents c JOIN posts p ON p.seq = c.seq WHERE c.id IN LIST(?3))"
        );
        self.rows(&sql, params![self.now, me, ids], due_lane)
    }

    pub fn set_lane_owner(&mut self, lane: LaneId, owner: Option<OwnerId>) -> Outcome {
        self.db.write_row("UPDATE lanes SET owner = ?2 WHERE id = ?1", params![lane, owner])
    }

    pub fn set_pacing(&mut self, lane: LaneId, pacing: Pacing) -> Outcome {
        let sql = "UPDATE lanes SET paused_until = ?2, strikes = ?3 WHERE id = ?1";
        self.db.write(sql, params![lane, pacing.paused_until, pacing.strikes])
    }

    /// The earliest due time and failure time beyond `horizon`, the end of the first pause that holds back
    /// a post within it, and whether some other process has a lane or an import.
    pub fn look_ahead(&mut self, me: OwnerId, horizon: Horizon) -> Outcome<([Option<Timestamp>; 3], bool)> {
        let sql = "SELECT (SELECT min(next_due) FROM lanes WHERE next_due > ?1),
                (SELECT min(first_aside) FROM lanes WHERE first_aside > ?2),
                (SELECT min(paused_until) FROM lanes WHERE paused_until > ?3 AND (+next_due <= ?1 OR +first_aside <= ?2)),
                coalesce((SELECT owner FROM lanes WHERE owner < ?4 LIMIT 1), (SELECT owner FROM lanes WHERE owner > ?4 LIMIT 1),
                         (SELECT owner FROM imports WHERE owner <> ?4 AND committed = 1))";
        let read =
            |row: &mut Columns<'_>| Ok(([row.take()?, row.take()?, row.take()?], row.take::<Option<i64>>()?.is_some()));
        Ok(self.row(sql, params![horizon.due_by, horizon.failed_by, self.now, me], read)?.unwrap_or_default())
    }
}
