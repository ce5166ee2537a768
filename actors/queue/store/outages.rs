//! Lanes that are down: their stored state, choosing what to probe with, and failing what has waited too long.

use std::time::Duration;

use jiff::Timestamp;

use super::codes::StoredStatus;
use super::codes::{ASIDE, IN_LINE, POST_FAILED, POST_PENDING};
use super::{Horizon, Tx, sql};
use crate::model::delivery::lane::LaneId;
use crate::model::delivery::outage::Outage;
use crate::model::delivery::retry::URGENT;
use crate::model::owner::OwnerId;
use crate::queue::drivers::{Columns, StoreResult, params};

/// The columns that [`read`] takes.
pub(super) const COLUMNS: &str =
    "down_since, down_for, probed_at, next_probe, down_alerted, suspect";

/// How far down the line a probe looks for a control.
const MAX_CONTROLS: usize = 256;
/// How many posts fail in one step, so that it holds the write lock only briefly.
const FAILED_PER_STEP: usize = 2000;

/// The outage in the last columns of `row`. A state that cannot be read is as good as none: the next request finds out.
pub(super) fn read(row: &mut Columns<'_>) -> Option<Outage> {
    Some(Outage {
        since: row.take::<Option<Timestamp>>().ok()??,
        lasted: Duration::from_millis(row.take().ok()?),
        probed_at: row.take().ok()?,
        next_probe: row.take().ok()?,
        is_alerted: row.take().ok()?,
        suspect: row.take().ok()?,
    })
}

/// What becomes of alerts, and of posts that a command waits for, when all that is due in their lane fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgent {
    Spare,
    Fail,
}

/// A post that a probe could send.
struct Candidate {
    seq: i64,
    /// Posts are sent in the order of this time.
    place: Timestamp,
    is_due: bool,
    /// How many requests the post has had.
    requests: i64,
    is_waited_for: bool,
}

impl Tx<'_> {
    pub(super) fn set_outage(&mut self, lane: LaneId, outage: Outage) -> StoreResult {
        // The duration is rounded up, so that the probe which is timed to end the patience does end it.
        let lasted_ms = outage.lasted.as_micros().div_ceil(1000) as u64;
        let sql =
            "UPDATE lanes SET down_since = ?2, down_for = ?3, probed_at = ?4, next_probe = ?5,
            down_alerted = ?6, suspect = ?7 WHERE id = ?1";
        let params = params![
            lane,
            outage.since,
            lasted_ms,
            outage.probed_at,
            outage.next_probe,
            outage.is_alerted,
            outage.suspect
        ];
        self.db.write_row(sql, params)
    }

    pub(super) fn end_outage(&mut self, lane: LaneId) -> StoreResult {
        // A suspect that was not part of the probe no longer waits for the next one.
        let sql = sql!(
            "UPDATE posts SET due_at = scheduled_at WHERE seq = (SELECT suspect FROM lanes WHERE id = ?1)
                AND +status = {POST_PENDING} AND stage = {IN_LINE} AND due_at > scheduled_at AND attempts = forgiven"
        );
        self.db.write(sql, params![lane])?;
        self.invalidate_heads(lane);
        let sql = "UPDATE lanes SET down_since = NULL, down_for = NULL, probed_at = NULL, next_probe = NULL,
            down_alerted = NULL, suspect = NULL WHERE id = ?1";
        self.db.write(sql, params![lane])
    }

    /// Makes the next probe of `lane` due now if it is down, and lets it make requests again if it is closed.
    pub(super) fn probe_now(&mut self, lane: LaneId) -> StoreResult {
        self.db.write(
            "UPDATE lanes SET next_probe = CASE WHEN next_probe > ?2 THEN ?2 ELSE next_probe END, closure = NULL
            WHERE id = ?1 AND (next_probe > ?2 OR closure IS NOT NULL)",
            params![lane, self.now],
        )
    }

    pub fn probe_all_now(&mut self) -> StoreResult {
        self.must_run_alone()?;
        self.db.write(
            "UPDATE lanes SET next_probe = ?1 WHERE next_probe > ?1",
            params![self.now],
        )
    }

    /// The post to probe `lane` with, and another to send as a control if the first gets a server error.
    pub fn choose_probe(
        &mut self,
        lane: LaneId,
        outage: Outage,
        horizon: Horizon,
    ) -> StoreResult<Vec<i64>> {
        let mut line = self.candidates(lane, outage.suspect, horizon)?;
        if let Some(wanted_now) = line.iter().find(|post| post.is_waited_for) {
            return Ok(vec![wanted_now.seq]);
        }
        let is_suspect = |post: &Candidate| Some(post.seq) == outage.suspect;
        let has_other_due = line.iter().any(|post| post.is_due && !is_suspect(post));
        if line.is_empty() || (outage.next_probe > horizon.probe_by && !has_other_due) {
            return Ok(Vec::new());
        }
        // The suspect goes first.
        line.sort_by_key(|post| (!is_suspect(post), post.place, post.seq));
        // Each post takes its turn as the control, so that several bad posts together cannot pass for an outage.
        // The last goes first, since bad posts tend to stand side by side.
        let control = line[1..]
            .iter()
            .rev()
            .filter(|post| post.is_due)
            .min_by_key(|post| post.requests);
        match control {
            Some(control) => Ok(vec![line[0].seq, control.seq]),
            None => Ok(vec![line[0].seq]),
        }
    }

    /// The first posts of `lane` that are due or stand aside, and its `suspect`.
    fn candidates(
        &mut self,
        lane: LaneId,
        suspect: Option<i64>,
        horizon: Horizon,
    ) -> StoreResult<Vec<Candidate>> {
        const SELECT: &str = "SELECT seq, stage, due_at, scheduled_at, records, waiter FROM posts";
        fn first_at(stage: i64) -> String {
            format!(
                "SELECT * FROM (
                    {SELECT} WHERE status = {POST_PENDING} AND lane = ?1 AND stage = {stage} AND due_at <= ?2
                    ORDER BY due_at, seq LIMIT {MAX_CONTROLS}
                ) line"
            )
        }
        let sql = sql!(
            "{} UNION {} UNION {SELECT} WHERE seq = ?3 AND +status = {POST_PENDING} AND +lane = ?1 AND +scheduled_at <= ?2",
            first_at(IN_LINE),
            first_at(ASIDE)
        );
        let params = params![lane, horizon.due_by, suspect.unwrap_or(0)];
        self.rows(sql, params, |row| {
            let seq = row.take()?;
            let stands_aside = row.take::<i64>()? == ASIDE;
            let due_at: Timestamp = row.take()?;
            let scheduled_at = row.take()?;
            let due_by = if stands_aside {
                horizon.failed_by
            } else {
                horizon.due_by
            };
            Ok(Candidate {
                seq,
                place: due_at.min(scheduled_at),
                is_due: due_at <= due_by,
                requests: row.take()?,
                is_waited_for: row.take::<Option<OwnerId>>()?.is_some(),
            })
        })
    }

    /// Fails some of the posts of `lane` that were due by `due_by`, unless it is being sent to. Returns how many.
    pub fn fail_due(
        &mut self,
        lane: LaneId,
        due_by: Timestamp,
        error: &str,
        urgent: Urgent,
    ) -> StoreResult<usize> {
        let spared_due_at = match urgent {
            Urgent::Spare => URGENT,
            // No post is due at this time.
            Urgent::Fail => Timestamp::MIN,
        };
        let sql = sql!(
            "UPDATE posts SET status = {POST_FAILED}, stage = {IN_LINE}, due_at = ?4, last_error = ?5 WHERE seq IN (
                SELECT seq FROM posts WHERE status = {POST_PENDING} AND lane = ?1 AND stage IN ({IN_LINE}, {ASIDE})
                    AND due_at <= ?2 AND due_at <> ?3 AND (SELECT owner FROM lanes WHERE id = ?1) IS NULL
                LIMIT {FAILED_PER_STEP}
            ) RETURNING seq"
        );
        let failed: Vec<i64> =
            self.values(sql, params![lane, due_by, spared_due_at, self.now, error])?;
        for _ in &failed {
            self.count_change(lane, StoredStatus::Pending, StoredStatus::Failed);
        }
        Ok(failed.len())
    }
}
