//! Keeping a restored store from doing again what may have been done since its backup.

use std::collections::{BTreeSet, HashMap};

use super::HeldCounts;
use crate::model::delivery::lane::LaneId;
use crate::model::error::Result;
use crate::model::job::JobStatus;
use crate::model::post::PostId;
use crate::model::seen::{IS_HELD, RESTORE};
use crate::queue::drivers::{StoreResult, params};
use crate::queue::store::codes::{Stage, StoredStatus};
use crate::queue::store::{LandStep, Tx, Write};
use crate::queue::transfer::holds::{Changes, HeldJob, HeldPost, HoldReason, Holds};

const PAGE: usize = 2000;

struct PendingPost {
    seq: i64,
    lane: LaneId,
    may_be_due: bool,
    id: PostId,
    channel: String,
}

impl Tx<'_> {
    pub fn land_import(&mut self) -> Result<()> {
        loop {
            let has_more = LandStep.apply(self)?;
            if !has_more {
                return Ok(());
            }
        }
    }

    /// Fails the posts and stops the jobs that have changed or were due, and skips the firings since.
    pub fn hold(&mut self, changes: Changes) -> Result<(HeldCounts, Holds)> {
        self.land_import()?;
        self.skip_missed_firings()?;
        let mut holds = Holds {
            compared: changes.compared,
            ..Holds::default()
        };
        let posts = self.hold_posts(&changes.posts, &mut holds.held_posts)?;
        let jobs = self.hold_jobs(&changes.jobs, &mut holds.held_jobs)?;
        holds.blocked_schedules = self.schedules_behind_stopped_jobs()?;

        let mut scopes = changes.scopes;
        scopes.append(&mut self.unseen_scopes()?);
        for scope in &scopes {
            let sql = "INSERT INTO seen (scope, key, job) VALUES (?1, ?2, ?3)
                ON CONFLICT (scope, key) DO UPDATE SET job = excluded.job";
            self.db.write_row(sql, params![*scope, IS_HELD, RESTORE])?;
        }
        holds.held_unseen_scopes = scopes.len();
        Ok((HeldCounts { posts, jobs }, holds))
    }

    pub(super) fn unseen_scopes(&mut self) -> StoreResult<BTreeSet<i64>> {
        let scopes = self.values("SELECT DISTINCT scope FROM seen", &[])?;
        Ok(BTreeSet::from_iter(scopes))
    }

    /// Fails the pending posts that have `changed` or may be due, and returns how many.
    fn hold_posts(
        &mut self,
        changed: &HashMap<i64, HoldReason>,
        listed: &mut Vec<HeldPost>,
    ) -> StoreResult<usize> {
        let mut count = 0;
        let mut after = i64::MIN;
        loop {
            let page = self.pending_posts_after(after)?;
            let Some(last) = page.last() else {
                return Ok(count);
            };
            after = last.seq;
            for post in page {
                let reason = match changed.get(&post.seq) {
                    Some(reason) => *reason,
                    None if post.may_be_due => HoldReason::Due,
                    None => continue,
                };
                self.hold_post(&post, reason)?;
                count += 1;
                if listed.len() < Holds::MAX_LISTED {
                    listed.push(HeldPost {
                        id: post.id,
                        channel: post.channel,
                        reason,
                    });
                }
            }
        }
    }

    fn pending_posts_after(&mut self, seq: i64) -> StoreResult<Vec<PendingPost>> {
        let now = self.now;
        let sql = "SELECT p.seq, p.lane, p.scheduled_at, p.interrupted, c.id, l.channel
            FROM posts p LEFT JOIN contents c ON c.seq = p.seq LEFT JOIN lanes l ON l.id = p.lane
            WHERE p.seq > ?1 AND +p.status = ?2 ORDER BY p.seq LIMIT ?3";
        self.rows(sql, params![seq, StoredStatus::Pending, PAGE], |row| {
            let seq = row.take()?;
            let lane = row.take()?;
            let is_due = row.take::<jiff::Timestamp>()? <= now;
            let was_being_sent: bool = row.take()?;
            Ok(PendingPost {
                seq,
                lane,
                may_be_due: is_due || was_being_sent,
                id: row.take()?,
                channel: row.take()?,
            })
        })
    }

    fn hold_post(&mut self, post: &PendingPost, reason: HoldReason) -> StoreResult {
        let sql = "UPDATE posts SET status = ?2, stage = ?3, interrupted = 0, due_at = ?4, last_error = ?5
            WHERE seq = ?1";
        let why = format!("held by a restore: {reason}");
        self.db.write_row(
            sql,
            params![
                post.seq,
                StoredStatus::Failed,
                Stage::InLine,
                self.now,
                &why
            ],
        )?;
        self.count_change(post.lane, StoredStatus::Pending, StoredStatus::Failed);
        Ok(())
    }

    fn hold_jobs(
        &mut self,
        changed: &HashMap<i64, HoldReason>,
        listed: &mut Vec<HeldJob>,
    ) -> StoreResult<usize> {
        let seqs: Vec<i64> = changed.keys().copied().collect();
        let sql = "UPDATE jobs SET status = ?2, wake_at = NULL
            WHERE registered = 1 AND (status = ?3 OR (status = ?4 AND (wake_at <= ?5 OR seq IN LIST(?1))))
            RETURNING seq, id, name";
        let params = params![
            &seqs[..],
            JobStatus::Stopped,
            JobStatus::Running,
            JobStatus::Waiting,
            self.now
        ];
        let mut jobs = self.rows(sql, params, |row| {
            let seq = row.take()?;
            let reason = changed.get(&seq).copied().unwrap_or(HoldReason::Running);
            Ok(HeldJob {
                id: row.take()?,
                name: row.take()?,
                reason,
            })
        })?;
        let count = jobs.len();
        jobs.sort_by(|one, other| one.id.0.cmp(&other.id.0));
        jobs.truncate(Holds::MAX_LISTED);
        *listed = jobs;
        Ok(count)
    }
}
