//! Recording what became of the posts that were claimed.

use jiff::Timestamp;

use super::codes::{Stage, StoredStatus};
use super::lanes::{HeadsUpdate, LastTry};
use super::posts::Placing;
use super::{Tx, sql, to_json};
use crate::messages::LaneReport;
use crate::model::delivery::lane::{LaneId, Next, Settlement};
use crate::model::delivery::memory::RemoteDetails;
use crate::model::post::{Attempt, NewPost};
use crate::queue::drivers::{Param, StoreResult, params};

/// A list takes a statement for each lane, while single rows of all lanes can share one. So only more posts than
/// this are updated as a list.
const MOST_SINGLE_ROWS: usize = 8;

/// Where a settled post goes.
struct Position {
    status: StoredStatus,
    stage: Stage,
    due_at: Timestamp,
}

impl Position {
    fn of(next: Next, now: Timestamp) -> Self {
        match next {
            Next::Published => Self {
                status: StoredStatus::Published,
                stage: Stage::InLine,
                due_at: now,
            },
            Next::Failed => Self {
                status: StoredStatus::Failed,
                stage: Stage::InLine,
                due_at: now,
            },
            Next::Due(due_at) => Self {
                status: StoredStatus::Pending,
                stage: Stage::InLine,
                due_at,
            },
            Next::NextPass(failed_at) => Self {
                status: StoredStatus::Pending,
                stage: Stage::Aside,
                due_at: failed_at,
            },
        }
    }
}

/// Whether two settlements leave their posts with the same values, so that one statement can update both.
fn are_alike(one: &Settlement, other: &Settlement) -> bool {
    let is_published =
        |settlement: &Settlement| settlement.next == Next::Published && !settlement.is_retraction;
    is_published(one)
        && is_published(other)
        && one.progress == other.progress
        && one.error == other.error
}

impl Tx<'_> {
    /// Ends the claims that `report` settles. The caller has checked that it owns the lane.
    pub fn settle(&mut self, report: &LaneReport) -> StoreResult {
        let lane = report.lane;
        let settlements = &report.settlements;
        let heads = self.heads_after(lane, settlements);
        for alike in settlements.chunk_by(are_alike) {
            match alike {
                [settlement] if settlement.is_retraction => {
                    self.must_run_alone()?;
                    self.settle_retraction(settlement)?;
                }
                _ => self.update_settled_posts(lane, alike)?,
            }
        }
        let of_posts = || {
            settlements
                .iter()
                .filter(|settlement| !settlement.is_retraction)
        };
        for settlement in of_posts() {
            if let Some(attempt) = &settlement.attempt {
                let remote = settlement.remote.as_deref();
                self.insert_attempt(settlement.seq, settlement.progress.records, attempt, remote)?;
            }
            self.activity.count(settlement);
        }

        let change = self.lane_changes.entry(lane).or_default();
        change.heads = heads;
        if let Some(last) = of_posts().rfind(|settlement| settlement.attempt.is_some()) {
            // A published post's error is only a warning, which says nothing about its lane.
            let error = if last.next == Next::Published {
                None
            } else {
                last.error.clone()
            };
            change.last_try = Some(LastTry {
                at: self.now,
                error,
                setup: report.setup,
            });
        }
        for settlement in settlements {
            if let Some(alert) = &settlement.alert {
                self.queue_alert(alert)?;
            }
        }
        Ok(())
    }

    /// What `settlements` do to the heads of `lane`.
    ///
    /// The heads moved past these posts when they were claimed. So they can stay as they are, unless a post returns
    /// to the lane.
    fn heads_after(&self, lane: LaneId, settlements: &[Settlement]) -> HeadsUpdate {
        let have_ended = settlements
            .iter()
            .all(|settlement| matches!(settlement.next, Next::Published | Next::Failed));
        if !have_ended {
            return HeadsUpdate::LookUp;
        }
        match self.lane_changes.get(&lane) {
            Some(earlier) => earlier.heads,
            None => HeadsUpdate::Keep,
        }
    }

    /// Updates the rows of posts whose settlements are all [alike](are_alike).
    fn update_settled_posts(&mut self, lane: LaneId, alike: &[Settlement]) -> StoreResult {
        const UPDATE: &str = "UPDATE posts SET status = ?2, stage = ?3, due_at = ?4, interrupted = 0, attempts = ?5,
            parts_sent = ?6, records = ?7, last_error = CASE WHEN ?8 = 1 THEN last_error ELSE ?9 END, at_fault = ?10,
            checkpoint = ?11";
        let first = &alike[0];
        let position = Position::of(first.next, self.now);
        let keeps_error = first.attempt.is_none() && first.error.is_none();
        let checkpoint = first.checkpoint.as_ref().map(to_json).transpose()?;
        let params_for = |posts| -> [Param<'_>; _] {
            *params![
                posts,
                position.status,
                position.stage,
                position.due_at,
                first.progress.attempts,
                first.progress.parts_sent,
                first.progress.records,
                keeps_error,
                first.error.as_ref(),
                first.progress.is_at_fault,
                checkpoint.as_ref()
            ]
        };
        for _ in alike {
            self.count_change(lane, StoredStatus::Pending, position.status);
        }
        if alike.len() > MOST_SINGLE_ROWS {
            let seqs: Vec<i64> = alike.iter().map(|settlement| settlement.seq).collect();
            return self.db.write(
                sql!("{UPDATE} WHERE seq IN LIST(?1)"),
                &params_for(Param::Ints(&seqs)),
            );
        }
        for settlement in alike {
            self.db.write_row(
                sql!("{UPDATE} WHERE seq = ?1"),
                &params_for(Param::Int(settlement.seq)),
            )?;
        }
        Ok(())
    }

    pub(super) fn insert_attempt(
        &mut self,
        post: i64,
        number: u32,
        attempt: &Attempt,
        remote: Option<&RemoteDetails>,
    ) -> StoreResult {
        let remote = remote.map(to_json).transpose()?;
        let sql = "INSERT INTO attempts (post, number, at, outcome, part, duration_ms, http_status, reply, remote_id, remote_home, remote)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";
        let params = params![
            post,
            number,
            attempt.at,
            attempt.outcome,
            attempt.part,
            attempt.duration_ms,
            attempt.http_status,
            &attempt.reply,
            attempt.remote_id.as_ref(),
            attempt.destination_fingerprint,
            remote.as_ref()
        ];
        self.db.write_row(sql, params)
    }

    /// Queues `alert` ahead of any backlog.
    pub fn queue_alert(&mut self, alert: &NewPost) -> StoreResult {
        self.must_run_alone()?;
        self.insert_post(alert, Placing::urgent(None))
    }
}
