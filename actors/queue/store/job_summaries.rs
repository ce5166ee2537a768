//! What lists of jobs show besides their records: each one's context, its setbacks and its posts.

use std::collections::HashMap;

use super::codes::{POST_FAILED, POST_PUBLISHED, StoredStatus, TASK_FAILED, TASK_SKIPPED};
use super::jobs::batch_of;
use super::tasks::NO_ITEM;
use super::{Read, Tx, sql};
use crate::messages::{Counts, ListJobPosts, SomePosts, SummariseJobs};
use crate::model::error::Result;
use crate::model::job::{JobId, JobSummary, ON_COMPLETE, Setback, TIMED_OUT, without_credentials};
use crate::model::json::Json;
use crate::queue::drivers::{StoreResult, params};

crate::queue::handle_with!(read: SummariseJobs, ListJobPosts);

const MAX_CONTEXT_BYTES: usize = 64 << 10;

/// The summaries that are being gathered, by the ids of their jobs.
struct Summaries(HashMap<JobId, JobSummary>);

impl Summaries {
    fn note(&mut self, id: JobId, setback: Setback) {
        let summary = self.0.entry(id).or_default();
        summary.setback = summary.setback.max(Some(setback));
    }
}

impl Tx<'_> {
    fn add_contexts(&mut self, ids: &[String], summaries: &mut Summaries) -> StoreResult {
        let sql = sql!(
            "SELECT j.id, d.context FROM jobs j JOIN definitions d ON d.job = j.seq
            WHERE j.id IN LIST(?1) AND octet_length(d.context) <= {MAX_CONTEXT_BYTES}"
        );
        self.db.query(sql, params![ids], &mut |mut row| {
            let summary = summaries.0.entry(row.take()?).or_default();
            if let Ok(context) = Json::from_stored(row.take()?) {
                summary.context = without_credentials(&context).ok();
            }
            Ok(())
        })
    }

    fn add_rejections(&mut self, ids: &[String], summaries: &mut Summaries) -> StoreResult {
        // A rejection is stored as a skip with a reason.
        let sql = sql!(
            "SELECT j.id, min(t.item), count(CASE WHEN t.error = ?2 THEN 1 END)
            FROM jobs j CROSS JOIN tasks t
            WHERE j.id IN LIST(?1) AND t.job = j.seq AND t.status = {TASK_SKIPPED} AND t.error IS NOT NULL
            GROUP BY j.id"
        );
        self.db.query(sql, params![ids, TIMED_OUT], &mut |mut row| {
            let id = row.take()?;
            let is_of_whole_node = row.take::<i64>()? == NO_ITEM;
            let timeouts: u64 = row.take()?;
            let setback = if timeouts > 0 {
                Setback::TimedOut
            } else if is_of_whole_node {
                Setback::Rejected
            } else {
                Setback::PartlyRejected
            };
            summaries.note(id, setback);
            Ok(())
        })
    }

    fn add_failed_hooks(&mut self, ids: &[String], summaries: &mut Summaries) -> StoreResult {
        let sql = sql!(
            "SELECT j.id FROM jobs j CROSS JOIN tasks t
            WHERE j.id IN LIST(?1) AND t.job = j.seq AND t.node = ?2 AND t.status = {TASK_FAILED}"
        );
        for id in self.values(sql, params![ids, ON_COMPLETE])? {
            summaries.note(id, Setback::HookFailed);
        }
        Ok(())
    }

    fn add_post_errors(&mut self, ids: &[JobId], summaries: &mut Summaries) -> StoreResult {
        let by_batch: HashMap<i64, &JobId> = ids.iter().map(|id| (batch_of(id), id)).collect();
        let batches: Vec<i64> = by_batch.keys().copied().collect();
        let sql = sql!(
            "SELECT DISTINCT c.batch, p.status FROM contents c CROSS JOIN posts p
            WHERE p.seq = c.seq AND c.batch IN LIST(?1) AND +p.status <> {POST_PUBLISHED}
                AND (+p.status = {POST_FAILED} OR p.last_error IS NOT NULL)"
        );
        self.db.query(sql, params![&batches[..]], &mut |mut row| {
            let id = by_batch[&row.take::<i64>()?].clone();
            let setback = match row.take()? {
                StoredStatus::Failed => Setback::PostFailed,
                _ => Setback::PostRetrying,
            };
            summaries.note(id, setback);
            Ok(())
        })
    }
}

impl Read for SummariseJobs {
    type Answer = Vec<JobSummary>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        let Self(ids) = self;
        let texts: Vec<String> = ids.iter().map(JobId::to_string).collect();
        let mut summaries = Summaries(HashMap::new());
        tx.add_contexts(&texts, &mut summaries)?;
        tx.add_rejections(&texts, &mut summaries)?;
        tx.add_failed_hooks(&texts, &mut summaries)?;
        tx.add_post_errors(ids, &mut summaries)?;
        let summary_of = |id| summaries.0.get(id).cloned().unwrap_or_default();
        Ok(ids.iter().map(summary_of).collect())
    }
}

impl Read for ListJobPosts {
    type Answer = SomePosts;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<SomePosts> {
        let batch = batch_of(&self.job);
        let mut counts = Counts::default();
        let sql = "SELECT p.status, count(*) FROM contents c CROSS JOIN posts p
            WHERE p.seq = c.seq AND c.batch = ?1 GROUP BY p.status";
        tx.db.query(sql, params![batch], &mut |mut row| {
            let status: StoredStatus = row.take()?;
            *counts.of(status.into()) = row.take()?;
            Ok(())
        })?;
        let sql = sql!(
            "SELECT c.id FROM contents c CROSS JOIN posts p WHERE p.seq = c.seq AND c.batch = ?1
            ORDER BY p.status <> {POST_FAILED}, c.seq LIMIT ?2"
        );
        let ids = tx.values(sql, params![batch, self.limit])?;
        let posts = tx.previews(&ids)?;
        Ok(SomePosts { posts, counts })
    }
}
