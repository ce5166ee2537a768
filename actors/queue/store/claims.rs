//! Marking posts as being sent, and recording what became of them.

use jiff::Timestamp;

use super::posts::{Placing, Stage, Standing};
use super::{DueLane, Horizon, Tx, Write};
use crate::messages::Record;
use crate::model::error::Result;
use crate::model::lane::{Claim, LaneId, Next, Progress, Settlement, Waiter};
use crate::model::owner::OwnerId;
use crate::model::post::{Attempt, Content};
use crate::queue::drivers::{Columns, Outcome, params};

const CLAIMABLE: &str = "SELECT p.seq, c.id, c.body, c.details, p.scheduled_at, p.due_at, p.expires_at,
        p.attempts, p.forgiven, p.parts_sent, p.records, p.interrupted, p.waiter, p.stage
    FROM posts p JOIN contents c ON c.seq = p.seq";

struct Candidate {
    claim: Claim,
    waiter: Option<OwnerId>,
    /// A post that stood aside comes back at its scheduled place.
    place: Timestamp,
}

fn candidate(row: &mut Columns<'_>) -> Outcome<Candidate> {
    let claim = Claim {
        seq: row.take()?,
        id: row.take()?,
        content: Content { body: row.take()?, details: row.json()? },
        scheduled_at: row.take()?,
        due_at: row.take()?,
        expires_at: row.take()?,
        progress: Progress {
            attempts: row.take()?,
            forgiven: row.take()?,
            parts_sent: row.take()?,
            records: row.take()?,
        },
        interrupted: row.take()?,
        waiter: Waiter::Nobody,
        earlier_ids: Vec::new(),
    };
    let (waiter, stage): (_, i64) = (row.take()?, row.take()?);
    let place = if stage == Stage::Aside as i64 { claim.scheduled_at } else { claim.due_at };
    Ok(Candidate { claim, waiter, place })
}

impl Tx<'_> {
    /// Claims the first `limit` due posts of `lane`.
    pub fn claim_due(&mut self, lane: &DueLane, horizon: Horizon, limit: usize) -> Outcome<Vec<Claim>> {
        let sql = format!(
            "{CLAIMABLE} WHERE p.status = 0 AND p.lane = ?1 AND p.stage = ?2 AND p.due_at <= ?3 ORDER BY p.due_at, p.seq LIMIT ?4"
        );
        let mut candidates = Vec::new();
        let lines =
            [(Stage::InLine, lane.next_due, horizon.due_by), (Stage::Aside, lane.first_aside, horizon.failed_by)];
        for (stage, _, by) in lines.into_iter().filter(|(_, first, by)| first.is_some_and(|first| first <= *by)) {
            candidates.append(&mut self.rows(&sql, params![lane.id, stage as i64, by, limit], candidate)?);
        }
        candidates.sort_by_key(|candidate| (candidate.place, candidate.claim.seq));
        candidates.truncate(limit);
        self.claim(lane.id, candidates)
    }

    /// Claims up to `limit` of the posts `ids` that are due in `lane` and have had no attempt.
    pub fn claim_listed(&mut self, lane: LaneId, ids: &[String], limit: usize) -> Outcome<Vec<Claim>> {
        let sql = format!(
            "{CLAIMABLE} WHERE c.id IN LIST(?1) AND +p.status = 0 AND +p.lane = ?2 AND p.stage = 0 AND p.due_at <= ?3 AND p.attempts = p.forgiven
             ORDER BY p.due_at, p.seq LIMIT ?4"
        );
        let candidates = self.rows(&sql, params![ids, lane, self.now, limit], candidate)?;
        self.claim(lane, candidates)
    }

    fn claim(&mut self, lane: LaneId, candidates: Vec<Candidate>) -> Outcome<Vec<Claim>> {
        let mut claims = Vec::with_capacity(candidates.len());
        for Candidate { mut claim, waiter, .. } in candidates {
            if let Some(waiter) = waiter {
                claim.waiter = if self.db.is_present(waiter)? { Waiter::Present } else { Waiter::Gone };
            }
            if claim.progress.parts_sent == 0 {
                self.load_files(&mut claim.content.details.attachments)?;
            } else {
                let sql = "SELECT remote_id FROM attempts WHERE post = ?1 AND outcome = 0 AND remote_id IS NOT NULL ORDER BY number";
                claim.earlier_ids = self.rows(sql, params![claim.seq], |row| row.take())?;
            }
            self.db.write_row("UPDATE posts SET stage = 2 WHERE seq = ?1", params![claim.seq])?;
            claims.push(claim);
        }
        self.count_move(lane, None, None);
        Ok(claims)
    }

    fn record(&mut self, post: i64, number: u32, attempt: &Attempt) -> Outcome {
        let Attempt { at, outcome, part, duration_ms, http_status, reply, remote_id, remote_home } = attempt;
        let sql = "INSERT INTO attempts (post, number, at, outcome, part, duration_ms, http_status, reply, remote_id, remote_home)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)";
        self.db.write_row(
            sql,
            params![
                post,
                number,
                *at,
                *outcome as i64,
                *part,
                *duration_ms,
                *http_status,
                reply,
                remote_id.as_ref(),
                *remote_home
            ],
        )
    }

    /// Ends claims of `lane`. The caller has checked that it still owns the lane.
    pub fn settle(&mut self, lane: LaneId, settlements: &[Settlement]) -> Outcome {
        for Settlement { seq, next, progress, attempt, error, .. } in settlements {
            let (standing, stage, due_at) = match *next {
                Next::Published => (Standing::Published, Stage::InLine, self.now),
                Next::Failed => (Standing::Failed, Stage::InLine, self.now),
                Next::Due(at) => (Standing::Pending, Stage::InLine, at),
                Next::NextPass(failed_at) => (Standing::Pending, Stage::Aside, failed_at),
            };
            let keeps_error = attempt.is_none() && error.is_none();
            let sql = "UPDATE posts SET status = ?2, stage = ?3, due_at = ?4, interrupted = 0, attempts = ?5, parts_sent = ?6,
                records = ?7, last_error = CASE WHEN ?8 = 1 THEN last_error ELSE ?9 END WHERE seq = ?1";
            let Progress { attempts, parts_sent, records, .. } = *progress;
            self.db.write_row(
                sql,
                params![
                    *seq,
                    standing as i64,
                    stage as i64,
                    due_at,
                    attempts,
                    parts_sent,
                    records,
                    keeps_error,
                    error.as_ref()
                ],
            )?;
            self.count_move(lane, Some(Standing::Pending), Some(standing));
            attempt.iter().try_for_each(|attempt| self.record(*seq, records, attempt))?;
        }
        settlements.iter().for_each(|settlement| self.activity.count(settlement));
        if let Some(last) = settlements.iter().rfind(|settlement| settlement.attempt.is_some()) {
            self.touched.entry(lane).or_default().last_try = Some((self.now, last.error.clone()));
        }
        for alert in settlements.iter().filter_map(|settlement| settlement.alert.as_deref()) {
            self.insert_post(alert, Placing::urgent(None))?;
        }
        Ok(())
    }
}

impl Write for Record {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let sql = "UPDATE posts SET records = records + 1 WHERE seq = (SELECT seq FROM contents WHERE id = ?1) AND +status <> 0 RETURNING seq, records";
        let post = tx.row(sql, params![&self.0], |row| Ok((row.take()?, row.take()?)))?;
        Ok(post.map_or(Ok(()), |(seq, number)| tx.record(seq, number, &self.1))?)
    }
}
