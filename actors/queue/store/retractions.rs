//! Retractions: storing the wish for one, claiming it in its post's lane, and recording what came of it.

use jiff::Timestamp;

use super::codes::Stage;
use super::codes::{ASIDE, ATTEMPT_DELIVERED, ATTEMPT_RETRACTED, IN_LINE};
use super::{Horizon, Read, Sending, Tx, Write, sql, to_json};
use crate::messages::{GetRetraction, Retract, RetractionState};
use crate::model::delivery::lane::{Claim, LaneId, Next, Progress, Settlement, Waiter, Work};
use crate::model::delivery::memory::{Checkpoint, Remote, RemoteDetails};
use crate::model::delivery::retraction::{self, SentPart};
use crate::model::error::{Error, Result};
use crate::model::post::{Outcome, Status};
use crate::queue::drivers::{Columns, StoreResult, params};

crate::queue::handle_with!(write: Retract);
crate::queue::handle_with!(read: GetRetraction);

/// An attempt at which a message arrived or was deleted.
struct Event {
    outcome: Outcome,
    sent: SentPart,
}

fn read_event(row: &mut Columns<'_>) -> StoreResult<Event> {
    let outcome = row.take()?;
    let part = row.take().unwrap_or_default();
    let id: Option<String> = row.take().unwrap_or_default();
    let home = row.take().unwrap_or_default();
    let details: Option<RemoteDetails> = row.json().unwrap_or_default();
    let setup = details.as_ref().map(|details| details.setup);
    let is_partial = details.as_ref().is_some_and(|details| details.is_partial);
    let address = details.map(|details| details.address).unwrap_or_default();
    let sent = SentPart {
        part,
        remote: id.map(|id| Remote {
            id,
            address,
            is_partial,
        }),
        home,
        setup,
        is_retracted: false,
    };
    Ok(Event { outcome, sent })
}

/// What a retraction's row adds to the claim of its post.
#[derive(Default)]
struct RetractionProgress {
    due_at: Timestamp,
    attempts: u32,
    checkpoint: Option<Box<Checkpoint>>,
}

impl Tx<'_> {
    /// The messages of the post `seq` that have arrived, in the order of sending.
    pub(super) fn sent_parts(&mut self, seq: i64) -> StoreResult<Vec<SentPart>> {
        let sql = sql!(
            "SELECT outcome, part, remote_id, remote_home, remote FROM attempts
            WHERE post = ?1 AND outcome IN ({ATTEMPT_DELIVERED}, {ATTEMPT_RETRACTED}) ORDER BY number"
        );
        let mut parts: Vec<SentPart> = Vec::new();
        for event in self.rows(sql, params![seq], read_event)? {
            if event.outcome == Outcome::Delivered {
                parts.push(event.sent);
            } else if let Some(sent) = parts.iter_mut().find(|sent| sent.part == event.sent.part) {
                sent.is_retracted = true;
            }
        }
        Ok(parts)
    }

    /// The post whose retraction is due first in `lane`, among those `listed` if there is a list.
    pub fn choose_retraction(
        &mut self,
        lane: LaneId,
        sending: &Sending,
        horizon: Horizon,
        listed: Option<&[String]>,
    ) -> StoreResult<Option<i64>> {
        let sql = sql!(
            "SELECT post FROM retractions
            WHERE lane = ?1 AND ((stage = {IN_LINE} AND due_at <= ?2) OR (stage = {ASIDE} AND due_at <= ?3))
                AND (?4 = 1 OR post IN (SELECT seq FROM contents WHERE id IN LIST(?5)))
            ORDER BY due_at, post LIMIT ?6"
        );
        let params = params![
            lane,
            horizon.due_by,
            horizon.failed_by,
            listed.is_none(),
            listed.unwrap_or_default(),
            sending.seqs.len() + 1
        ];
        let due: Vec<i64> = self.values(sql, params)?;
        Ok(due.into_iter().find(|seq| !sending.seqs.contains(seq)))
    }

    /// Turns the claim of a post into that of its retraction.
    pub fn claim_as_retraction(&mut self, claim: &mut Claim) -> StoreResult {
        let sql = "SELECT due_at, attempts, checkpoint FROM retractions WHERE post = ?1";
        let stored = self.row(sql, params![claim.seq], |row| {
            Ok(RetractionProgress {
                due_at: row.take()?,
                attempts: row.take().unwrap_or_default(),
                checkpoint: row.json().unwrap_or_default(),
            })
        })?;
        let stored = stored.unwrap_or_default();
        claim.work = Work::Retract(self.sent_parts(claim.seq)?);
        claim.due_at = stored.due_at;
        claim.checkpoint = stored.checkpoint;
        claim.progress = Progress {
            attempts: stored.attempts,
            ..Progress::default()
        };
        claim.expires_at = None;
        claim.waiter = Waiter::Nobody;
        Ok(())
    }

    /// Ends the claim of a retraction.
    pub(super) fn settle_retraction(&mut self, settlement: &Settlement) -> StoreResult {
        let seq = settlement.seq;
        // The post may have been removed while its message was being deleted.
        let sql = "UPDATE posts SET interrupted = 0, records = records + ?2
            WHERE seq = (SELECT post FROM retractions WHERE post = ?1) RETURNING records";
        let new_records = u32::from(settlement.attempt.is_some());
        let Some(number) = self.value(sql, params![seq, new_records])? else {
            return Ok(());
        };
        if let Some(mut attempt) = settlement.attempt.clone() {
            if attempt.outcome != Outcome::Retracted {
                attempt.reply = format!("not retracted: {}", attempt.reply);
            }
            self.insert_attempt(seq, number, &attempt, None)?;
        }
        let stage;
        let due_at;
        match settlement.next {
            Next::Published => return self.complete_retraction(seq),
            Next::Failed => {
                stage = None;
                due_at = self.now;
            }
            Next::Due(at) => {
                stage = Some(Stage::InLine);
                due_at = at;
            }
            Next::NextPass(failed_at) => {
                stage = Some(Stage::Aside);
                due_at = failed_at;
            }
        }
        let checkpoint = settlement.checkpoint.as_ref().map(to_json).transpose()?;
        let sql = "UPDATE retractions SET stage = ?2, due_at = ?3, attempts = ?4, checkpoint = ?5,
            error = coalesce(?6, error) WHERE post = ?1";
        let params = params![
            seq,
            stage,
            due_at,
            settlement.progress.attempts,
            checkpoint.as_ref(),
            settlement.error.as_ref()
        ];
        self.db.write(sql, params)
    }

    /// A post whose messages are all deleted gives up its key, so that it can be published again.
    fn complete_retraction(&mut self, seq: i64) -> StoreResult {
        self.remove_retractions(&[seq])?;
        let sql = "UPDATE contents SET key = NULL WHERE seq = ?1 RETURNING id";
        let ids: Vec<String> = self.values(sql, params![seq])?;
        self.free_keys(&ids)
    }

    pub(super) fn remove_retractions(&mut self, seqs: &[i64]) -> StoreResult {
        let sql = "DELETE FROM retractions WHERE post IN LIST(?1)";
        self.db.write(sql, params![seqs])
    }
}

impl Write for Retract {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        let stored = tx.post(&self.id)?;
        let status = stored.post.status;
        let parts = tx.sent_parts(stored.seq)?;
        let has_gone_out =
            status == Status::Published || (status == Status::Failed && !parts.is_empty());
        if !has_gone_out {
            return Err(Error::WrongStatus {
                id: self.id.clone(),
                status,
                action: "retracted",
            });
        }
        if retraction::is_complete(&parts) {
            return Ok(tx.complete_retraction(stored.seq)?);
        }
        if let Err(cause) = retraction::next_deletion(&parts, &self.destination) {
            let id = self.id.clone();
            return Err(Error::NotRetracted { id, cause });
        }
        tx.remove_retractions(&[stored.seq])?;
        let sql = sql!(
            "INSERT INTO retractions (post, lane, stage, due_at, attempts) VALUES (?1, ?2, {IN_LINE}, ?3, 0)"
        );
        tx.db.write(sql, params![stored.seq, stored.lane, tx.now])?;
        tx.posts_changed = true;
        Ok(())
    }
}

impl Read for GetRetraction {
    type Answer = RetractionState;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<RetractionState> {
        let seq = tx.post(&self.0)?.seq;
        let parts = tx.sent_parts(seq)?;
        if retraction::is_complete(&parts) {
            let messages = parts.len();
            return Ok(RetractionState::Complete { messages });
        }
        let deleted = parts.iter().filter(|sent| sent.is_retracted).count();
        let is_under_way = tx.sending()?.contains(&seq);
        let sql = "SELECT r.stage, r.attempts, r.error, l.paused_until
            FROM retractions r JOIN lanes l ON l.id = r.lane WHERE r.post = ?1";
        let state = tx.row(sql, params![seq], |row| {
            let stage: Option<Stage> = row.take()?;
            let attempts: u32 = row.take()?;
            let error = row.take::<Option<String>>()?.unwrap_or_default();
            let paused_until = row.take()?;
            Ok(if stage.is_none() {
                RetractionState::Failed { error }
            } else if is_under_way {
                RetractionState::UnderWay
            } else if attempts > 0 {
                RetractionState::Retrying { error }
            } else {
                RetractionState::Waiting {
                    paused_until,
                    deleted,
                }
            })
        })?;
        Ok(state.unwrap_or(RetractionState::NotAskedFor))
    }
}
