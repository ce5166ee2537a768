//! Marking posts as being sent, and recording what became of them.

use std::collections::HashMap;

use jiff::Timestamp;

use super::lanes::Heads;
use super::post_rows::{Stage, Standing};
use super::posts::Placing;
use super::{DueLane, Horizon, Sending, Tx, Write};
use crate::messages::Record;
use crate::model::clock::Moment;
use crate::model::error::Result;
use crate::model::lane::{Claim, LaneId, Next, Progress, Quota, Settlement, Waiter};
use crate::model::owner::OwnerId;
use crate::model::post::{Attempt, Content};
use crate::queue::drivers::{Columns, Outcome, params};

fn claim(row: &mut Columns<'_>) -> Outcome<(Claim, Option<OwnerId>)> {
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
    Ok((claim, row.take()?))
}

impl Tx<'_> {
    /// The row numbers of the next posts of `lane`, in order.
    pub fn choose_due(
        &mut self,
        lane: &DueLane,
        sending: &Sending,
        horizon: Horizon,
        quota: Quota,
    ) -> Outcome<Vec<i64>> {
        let (mut heads, mut candidates, by) =
            (lane.heads, Vec::new(), [horizon.due_by.plus(quota.lead), horizon.failed_by]);
        // A post that stood aside comes back at its scheduled place.
        for (stage, place) in [(Stage::InLine as usize, "due_at"), (Stage::Aside as usize, "scheduled_at")] {
            if heads[stage].take_if(|head| *head <= by[stage]).is_some() {
                let sql = format!(
                    "SELECT {place}, seq, due_at FROM posts WHERE status = 0 AND lane = ?1 AND stage = {stage} ORDER BY due_at, seq LIMIT ?2"
                );
                let read = |row: &mut Columns<'_>| {
                    Ok((row.take::<Timestamp>()?, row.take::<i64>()?, row.take::<Timestamp>()?, stage))
                };
                let line = self.rows(&sql, params![lane.id, sending.0.len() + quota.limit + 1], read)?;
                candidates.extend(line.into_iter().filter(|(_, seq, ..)| !sending.0.contains(seq)));
            }
        }
        candidates.sort();
        let mut chosen = Vec::new();
        for (_, seq, due_at, stage) in candidates {
            if due_at <= by[stage] && chosen.len() < if due_at > self.now { quota.early_limit } else { quota.limit } {
                chosen.push(seq);
            } else {
                heads[stage] = heads[stage].into_iter().chain([due_at]).min();
            }
        }
        if heads != lane.heads {
            self.touched.entry(lane.id).or_default().heads = Some(Heads::At(heads));
        }
        Ok(chosen)
    }

    /// Up to `limit` of the posts `ids` that are due in `lane` and have had no attempt.
    pub fn choose_listed(
        &mut self,
        lane: LaneId,
        sending: &Sending,
        ids: &[String],
        limit: usize,
    ) -> Outcome<Vec<i64>> {
        let sql = "SELECT p.seq FROM contents c JOIN posts p ON p.seq = c.seq
            WHERE c.id IN LIST(?1) AND +p.status = 0 AND +p.lane = ?2 AND p.stage = 0 AND p.due_at <= ?3 AND p.attempts = p.forgiven
            ORDER BY p.due_at, p.seq";
        let due: Vec<i64> = self.rows(sql, params![ids, lane, self.now], |row| row.take())?;
        Ok(due.into_iter().filter(|seq| !sending.0.contains(seq)).take(limit).collect())
    }

    /// All that is needed to send the posts `seqs`, in that order.
    pub fn load_claims(&mut self, seqs: &[i64]) -> Outcome<Vec<Claim>> {
        let sql = "SELECT p.seq, c.id, c.body, c.details, p.scheduled_at, p.due_at, p.expires_at,
                p.attempts, p.forgiven, p.parts_sent, p.records, p.interrupted, p.waiter
            FROM posts p JOIN contents c ON c.seq = p.seq WHERE p.seq IN LIST(?1)";
        let mut rows = if seqs.is_empty() { Vec::new() } else { self.rows(sql, params![seqs], claim)? };
        if !rows.iter().map(|(claim, _)| &claim.seq).eq(seqs) {
            let places: HashMap<i64, usize> = seqs.iter().copied().zip(0..).collect();
            rows.sort_by_cached_key(|(claim, _)| places[&claim.seq]);
        }
        let complete = |(mut claim, waiter): (Claim, Option<OwnerId>)| {
            if let Some(waiter) = waiter {
                claim.waiter = if self.db.is_present(waiter)? { Waiter::Present } else { Waiter::Gone };
            }
            if claim.progress.parts_sent == 0 {
                self.load_files(&mut claim.content.details.attachments)?;
            } else {
                let sql = "SELECT remote_id FROM attempts WHERE post = ?1 AND outcome = 0 AND remote_id IS NOT NULL ORDER BY number";
                claim.earlier_ids = self.rows(sql, params![claim.seq], |row| row.take())?;
            }
            Ok(claim)
        };
        rows.into_iter().map(complete).collect()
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

    /// Moves the posts of settlements that are all `alike`.
    fn place(&mut self, lane: LaneId, alike: &[Settlement]) -> Outcome {
        const SET: &str =
            "UPDATE posts SET status = ?2, stage = ?3, due_at = ?4, interrupted = 0, attempts = ?5, parts_sent = ?6,
            records = ?7, last_error = CASE WHEN ?8 = 1 THEN last_error ELSE ?9 END";
        let Settlement { next, progress, attempt, error, .. } = &alike[0];
        let (standing, stage, due_at) = match *next {
            Next::Published => (Standing::Published, Stage::InLine, self.now),
            Next::Failed => (Standing::Failed, Stage::InLine, self.now),
            Next::Due(at) => (Standing::Pending, Stage::InLine, at),
            Next::NextPass(failed_at) => (Standing::Pending, Stage::Aside, failed_at),
        };
        let (Progress { attempts, parts_sent, records, .. }, keeps_error) =
            (*progress, attempt.is_none() && error.is_none());
        let seqs: Vec<i64> = alike.iter().map(|settlement| settlement.seq).collect();
        let mut params = *params![
            &seqs[..],
            standing as i64,
            stage as i64,
            due_at,
            attempts,
            parts_sent,
            records,
            keeps_error,
            error.as_ref()
        ];
        alike.iter().for_each(|_| self.count_move(lane, Some(Standing::Pending), Some(standing)));
        // A list is one statement for this lane, while single rows of all lanes can share one.
        if seqs.len() > 8 {
            return self.db.write(&format!("{SET} WHERE seq IN LIST(?1)"), &params);
        }
        let sql = format!("{SET} WHERE seq = ?1");
        seqs.iter().try_for_each(|seq| {
            params[0] = (*seq).into();
            self.db.write_row(&sql, &params)
        })
    }

    /// Ends claims of `lane`, which `is_still_busy` with others. The caller has checked that it owns the lane.
    pub fn settle(&mut self, lane: LaneId, settlements: &[Settlement], is_still_busy: bool) -> Outcome {
        // The heads leave out posts that are being sent, so those that end do not move them.
        let have_ended = settlements.iter().all(|settlement| matches!(settlement.next, Next::Published | Next::Failed));
        let heads = self
            .touched
            .get(&lane)
            .map_or(Some(Heads::Unchanged), |touch| touch.heads)
            .filter(|_| have_ended && is_still_busy);
        for alike in
            settlements.chunk_by(|a, b| a.next == Next::Published && (a.next, a.progress) == (b.next, b.progress))
        {
            self.place(lane, alike)?;
        }
        for Settlement { seq, progress, attempt, .. } in settlements {
            attempt.iter().try_for_each(|attempt| self.record(*seq, progress.records, attempt))?;
        }
        self.touched.entry(lane).or_default().heads = heads;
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
