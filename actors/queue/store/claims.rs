//! Choosing the posts of a lane that are to be sent next, and loading them as claims.

use std::collections::HashMap;

use jiff::Timestamp;

use super::codes::Stage;
use super::codes::{ASIDE, IN_LINE, POST_PENDING};
use super::contents::{self, Reader, Size};
use super::{DueLane, Horizon, Sending, Tx, sql};
use crate::model::delivery::lane::{Claim, LaneId, Progress, Quota, Waiter, Work};
use crate::model::owner::OwnerId;
use crate::model::post::PostId;
use crate::model::time::clock::Moment;
use crate::queue::drivers::{Columns, Query, StoreResult, params};

/// A pending post near the front of its lane.
struct Candidate {
    seq: i64,
    stage: Stage,
    due_at: Timestamp,
    /// Posts are sent in the order of this time.
    place: Timestamp,
}

/// A due post that a command has asked to send.
struct ListedPost {
    seq: i64,
    waiter: Option<OwnerId>,
}

/// A claim as it comes from the store: without its files, and if it is large without its content.
pub struct Loaded {
    pub claim: Claim,
    pub size: Size,
    /// What could not be read.
    pub flaw: Option<String>,
    waiter: Option<OwnerId>,
}

fn read_claim(row: &mut Columns<'_>) -> StoreResult<Loaded> {
    let mut row = Reader::new(row);
    let seq = row.require()?;
    let id = PostId(row.take("id"));
    let (content, size) = row.content();
    let claim = Claim {
        work: Work::Send,
        seq,
        id,
        content,
        scheduled_at: row.take("time"),
        due_at: row.take("time"),
        expires_at: row.take("expiry"),
        progress: Progress {
            attempts: row.take("attempts"),
            attempts_before_retry: row.take("attempts"),
            parts_sent: row.take("progress"),
            records: row.take("progress"),
            is_at_fault: row.take("progress"),
        },
        interrupted: row.take("progress"),
        deaths: row.take("progress"),
        waiter: Waiter::Nobody,
        earlier: Vec::new(),
        checkpoint: row.json("checkpoint"),
    };
    let waiter = row.take("progress");
    Ok(Loaded {
        claim,
        size,
        flaw: row.flaw,
        waiter,
    })
}

/// How many posts a round may take from a lane.
pub struct Demand<'a> {
    pub lane: &'a DueLane,
    pub sending: &'a Sending,
    pub quota: Quota,
}

impl Demand<'_> {
    fn is_due(&self, horizon: Horizon, stage: Stage, due_at: Timestamp) -> bool {
        match stage {
            Stage::InLine => due_at <= horizon.due_by.plus(self.quota.lead),
            Stage::Aside => due_at <= horizon.failed_by,
        }
    }

    /// The stages at which the lane has a post that is due.
    fn due_stages(&self, horizon: Horizon) -> impl Iterator<Item = Stage> {
        let mut heads = self.lane.heads;
        [Stage::InLine, Stage::Aside]
            .into_iter()
            .filter(move |stage| {
                heads
                    .of_mut(*stage)
                    .is_some_and(|due_at| self.is_due(horizon, *stage, due_at))
            })
    }
}

/// Selects the first `?2` pending posts of the lane `?1` at `stage`, whether or not they are due.
fn first_posts(stage: Stage) -> &'static str {
    match stage {
        Stage::InLine => sql!(
            "SELECT seq, stage, due_at, due_at AS place FROM posts
            WHERE status = {POST_PENDING} AND lane = ?1 AND stage = {IN_LINE} ORDER BY due_at, seq LIMIT ?2"
        ),
        // A post that stood aside comes back at its scheduled place.
        Stage::Aside => sql!(
            "SELECT seq, stage, due_at, scheduled_at AS place FROM posts
            WHERE status = {POST_PENDING} AND lane = ?1 AND stage = {ASIDE} ORDER BY due_at, seq LIMIT ?2"
        ),
    }
}

/// The posts at the front of one lane that are not being sent.
pub struct Front {
    candidates: Vec<Candidate>,
    /// The stages that were read.
    stages: Vec<Stage>,
}

impl Tx<'_> {
    /// The front of each lane, as far as its demand reaches. All are read in one round trip.
    pub fn read_fronts(
        &mut self,
        demands: &[Demand<'_>],
        horizon: Horizon,
    ) -> StoreResult<HashMap<LaneId, Front>> {
        let mut fronts = Vec::with_capacity(demands.len());
        let mut all_params = Vec::with_capacity(demands.len());
        for demand in demands {
            // One post more than can be chosen is read, because that one becomes the new head.
            let rows_to_read = demand.sending.seqs.len() + demand.quota.limit + 1;
            all_params.push(*params![demand.lane.id, rows_to_read]);
            fronts.push(Front {
                candidates: Vec::new(),
                stages: demand.due_stages(horizon).collect(),
            });
        }
        let mut queries = Vec::new();
        let mut demand_of_query = Vec::new();
        for (index, front) in fronts.iter().enumerate() {
            for &stage in &front.stages {
                queries.push(Query {
                    sql: first_posts(stage),
                    params: &all_params[index],
                });
                demand_of_query.push(index);
            }
        }
        if !queries.is_empty() {
            self.db.query_all(&queries, &mut |query, mut row| {
                let index = demand_of_query[query];
                let post = Candidate {
                    seq: row.take()?,
                    stage: row.take()?,
                    due_at: row.take()?,
                    place: row.take()?,
                };
                if !demands[index].sending.seqs.contains(&post.seq) {
                    fronts[index].candidates.push(post);
                }
                Ok(())
            })?;
        }
        Ok(demands
            .iter()
            .map(|demand| demand.lane.id)
            .zip(fronts)
            .collect())
    }

    /// The row numbers of the next posts of a lane, in the order of sending. The lane's heads move past them.
    ///
    /// The `front` must have been read for a demand that was no smaller.
    pub fn choose_due(
        &mut self,
        demand: &Demand<'_>,
        mut front: Front,
        horizon: Horizon,
    ) -> Vec<i64> {
        let Demand { lane, quota, .. } = demand;
        let mut heads = lane.heads;
        for stage in front.stages {
            *heads.of_mut(stage) = None;
        }
        front.candidates.sort_by_key(|post| (post.place, post.seq));

        let mut chosen = Vec::new();
        for post in front.candidates {
            let is_early = post.due_at > self.now;
            let limit = if is_early {
                quota.early_limit
            } else {
                quota.limit
            };
            if demand.is_due(horizon, post.stage, post.due_at) && chosen.len() < limit {
                chosen.push(post.seq);
            } else {
                heads.include(post.stage, post.due_at);
            }
        }
        if heads != lane.heads {
            self.set_heads(lane.id, heads);
        }
        chosen
    }

    /// Up to `limit` of the posts `ids` that are due in `lane` and have had no attempt.
    ///
    /// In a lane that is down, that is one post, and before the next probe only one that need not wait for it.
    pub fn choose_listed(
        &mut self,
        lane: &DueLane,
        sending: &Sending,
        ids: &[String],
        limit: usize,
    ) -> StoreResult<Vec<i64>> {
        let sql = sql!(
            "SELECT p.seq, p.waiter FROM contents c JOIN posts p ON p.seq = c.seq
            WHERE c.id IN LIST(?1) AND +p.status = {POST_PENDING} AND +p.lane = ?2 AND p.stage = {IN_LINE}
                AND p.due_at <= ?3 AND p.attempts = p.forgiven
            ORDER BY p.due_at, p.seq"
        );
        let now = self.now;
        let due = self.rows(sql, params![ids, lane.id, now], |row| {
            Ok(ListedPost {
                seq: row.take()?,
                waiter: row.take()?,
            })
        })?;
        let mut chosen = Vec::new();
        for ListedPost { seq, waiter } in due {
            let is_open = lane.pacing.outage.is_none_or(|outage| {
                outage.next_probe <= now || outage.suspect.is_some_and(|suspect| suspect != seq)
            });
            let may_be_sent = is_open || waiter.is_some();
            if may_be_sent && !sending.seqs.contains(&seq) && chosen.len() < limit {
                chosen.push(seq);
            }
        }
        Ok(chosen)
    }

    /// The claims for the posts `seqs`, by row number.
    pub fn load_claims(&mut self, seqs: &[i64]) -> StoreResult<HashMap<i64, Loaded>> {
        if seqs.is_empty() {
            return Ok(HashMap::new());
        }
        let sql = sql!(
            "SELECT p.seq, c.id, {}, p.scheduled_at, p.due_at, p.expires_at,
                p.attempts, p.forgiven, p.parts_sent, p.records, p.at_fault, p.interrupted, p.deaths,
                p.checkpoint, p.waiter
            FROM posts p LEFT JOIN contents c ON c.seq = p.seq WHERE p.seq IN LIST(?1)",
            contents::columns()
        );
        let rows = self.rows(sql, params![seqs], read_claim)?;
        let mut claims = HashMap::with_capacity(rows.len());
        for mut row in rows {
            let claim = &mut row.claim;
            if let Some(waiter) = row.waiter {
                let is_present = self.db.is_present(waiter)?;
                claim.waiter = if is_present {
                    Waiter::Present
                } else {
                    Waiter::Gone
                };
            }
            if claim.progress.parts_sent > 0 {
                let parts = self.sent_parts(claim.seq)?;
                claim.earlier = parts.into_iter().filter_map(|sent| sent.remote).collect();
            }
            claims.insert(claim.seq, row);
        }
        Ok(claims)
    }

    /// Makes the next message of the post `seq` start from its first step.
    pub(super) fn forget_checkpoint(&mut self, seq: i64) -> StoreResult {
        let sql = "UPDATE posts SET checkpoint = NULL WHERE seq = ?1 AND checkpoint IS NOT NULL";
        self.db.write(sql, params![seq])
    }

    pub fn load_large_claim(&mut self, loaded: &mut Loaded) -> StoreResult {
        loaded.claim.content = self.large_content(loaded.claim.seq, &mut loaded.flaw)?;
        Ok(())
    }
}
