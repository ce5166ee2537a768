//! Taking back the waits that were stored while the clock was ahead.

use jiff::Timestamp;

use super::codes::{ASIDE, IN_LINE, POST_PENDING};
use super::{Tx, sql};
use crate::model::delivery::retry::{MAX_BACKOFF, MAX_PAUSE};
use crate::model::time::clock::Moment;
use crate::model::time::clock_check::SKEW;
use crate::queue::drivers::{StoreResult, params};

impl Tx<'_> {
    /// Ends every pause, backoff and wait for a probe that ends later than a right clock could have set it.
    pub fn end_impossible_waits(&mut self) -> StoreResult {
        self.must_run_alone()?;
        let now = self.now;
        let future = now.plus(SKEW);
        let sql = "UPDATE lanes SET paused_until = ?1 WHERE paused_until > ?2";
        self.db.write(sql, params![now, future.plus(MAX_PAUSE)])?;
        let sql = "UPDATE lanes SET next_probe = ?1, probed_at = ?1,
                down_since = CASE WHEN down_since > ?1 THEN ?1 ELSE down_since END
            WHERE next_probe > ?2 AND probed_at > ?2";
        self.db.write(sql, params![now, future])?;

        // A post that stands aside holds the time at which it failed, and one in line the end of its backoff.
        let sql = sql!(
            "UPDATE posts SET stage = {IN_LINE}, due_at = scheduled_at
            WHERE status = {POST_PENDING} AND due_at > scheduled_at AND due_at > ?1 AND (stage = {ASIDE} OR due_at > ?2)
            RETURNING lane"
        );
        let lanes = self.values(sql, params![future, future.plus(MAX_BACKOFF)])?;
        for lane in lanes {
            self.invalidate_heads(lane);
        }
        Ok(())
    }

    /// When a post was last sent or a job last made.
    pub fn last_used(&mut self) -> StoreResult<Option<Timestamp>> {
        let last_request = self.value("SELECT max(last_try) FROM lanes", &[])?;
        let last_job = self.value("SELECT created_at FROM jobs ORDER BY seq DESC LIMIT 1", &[])?;
        Ok(last_request.max(last_job))
    }
}
