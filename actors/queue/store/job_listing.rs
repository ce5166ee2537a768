//! Showing jobs, their logs and their posts.

use super::codes::{JOB_FAILED, POST_PENDING, POST_PUBLISHED};
use super::jobs::{JOB_COLUMNS, batch_of, read_job};
use super::{Read, Tx, sql};
use crate::messages::{
    DuePosts, DuePostsOf, GetJobRecord, JobLog, JobSet, ListJobs, ReadJobLog, SecretVariables,
    UnpublishedPostsOf,
};
use crate::model::error::Result;
use crate::model::job::{JobEvent, JobRecord, LogLine};
use crate::model::json::Json;
use crate::model::post::PostId;
use crate::queue::drivers::{StoreResult, params};

crate::queue::handle_with!(read: ReadJobLog, ListJobs, GetJobRecord, DuePostsOf, UnpublishedPostsOf, SecretVariables);

const LOG_PAGE: usize = 2000;
/// How many jobs are read at a time in a search by context.
const SEARCH_PAGE: usize = 200;

const MOST_DUE_POSTS: usize = 1000;
const MOST_UNPUBLISHED_POSTS: usize = 100;

/// The SQL for one kind of listing. The previous page ended with the row number `?4` and the end time `?5`.
struct Selection {
    condition: &'static str,
    order: &'static str,
    /// What `?4` is for the first page.
    start_seq: i64,
}

impl Selection {
    fn of(among: &JobSet) -> Self {
        match among {
            JobSet::Registry => Self {
                condition: "registered = 1 AND seq > ?4",
                order: "seq",
                start_seq: 0,
            },
            JobSet::Waiting => Self {
                condition: "waiting = 1 AND seq > ?4",
                order: "seq",
                start_seq: 0,
            },
            JobSet::Failed => Self {
                condition: sql!("registered = 1 AND status = {JOB_FAILED} AND seq < ?4"),
                order: "seq DESC",
                start_seq: i64::MAX,
            },
            JobSet::History => Self {
                condition: "completed_at <= ?5 AND (completed_at < ?5 OR seq < ?4)",
                order: "completed_at DESC, seq DESC",
                start_seq: 0,
            },
        }
    }
}

struct ListedJob {
    record: JobRecord,
    has_wanted_context: bool,
}

impl ListJobs {
    /// Up to `limit` jobs, from `skip` places behind `after`.
    fn page(
        &self,
        tx: &mut Tx<'_>,
        after: Option<&JobRecord>,
        skip: usize,
        limit: usize,
    ) -> StoreResult<Vec<ListedJob>> {
        let Selection {
            condition,
            order,
            start_seq,
        } = Selection::of(&self.among);
        let named = if self.name.is_some() {
            "name = ?1"
        } else {
            "CAST(?1 AS TEXT) IS NULL"
        };
        let context = if self.context.is_empty() {
            "NULL"
        } else {
            "(SELECT context FROM definitions WHERE job = j.seq)"
        };
        let sql = format!(
            "SELECT {JOB_COLUMNS}, {context} FROM jobs j WHERE {condition} AND {named} ORDER BY {order} LIMIT ?2 OFFSET ?3"
        );
        let after_seq = after.map_or(start_seq, |job| job.seq);
        let mut params = params![self.name.as_ref(), limit, skip, after_seq].to_vec();
        if self.among == JobSet::History {
            let ended_at = after.and_then(|job| job.completed_at);
            params.push(ended_at.map_or(i64::MAX, |at| at.as_microsecond()).into());
        }
        tx.rows(&sql, &params, |row| {
            Ok(ListedJob {
                record: read_job(row)?,
                has_wanted_context: self.matches(row.take()?),
            })
        })
    }

    fn matches(&self, context: Option<String>) -> bool {
        let members = context
            .and_then(|text| Json::from_stored(text).ok()?.members())
            .unwrap_or_default();
        self.context.iter().all(|(key, wanted)| {
            members
                .get(key)
                .is_some_and(|value| value.as_text() == *wanted)
        })
    }
}

impl Read for ListJobs {
    type Answer = Vec<JobRecord>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<JobRecord>> {
        let limit = self.limit.unwrap_or(usize::MAX);
        if self.context.is_empty() {
            let page = self.page(tx, self.after.as_ref(), self.skip, limit)?;
            return Ok(page.into_iter().map(|job| job.record).collect());
        }
        let mut found = Vec::new();
        let mut after = self.after.clone();
        while found.len() < limit.saturating_add(self.skip) {
            let page = self.page(tx, after.as_ref(), 0, SEARCH_PAGE)?;
            let Some(last) = page.last() else { break };
            after = Some(last.record.clone());
            for job in page {
                if job.has_wanted_context {
                    found.push(job.record);
                }
            }
        }
        Ok(found.into_iter().skip(self.skip).take(limit).collect())
    }
}

impl Read for GetJobRecord {
    type Answer = JobRecord;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<JobRecord> {
        Ok(tx.job(&self.0)?.record)
    }
}

impl Read for SecretVariables {
    type Answer = Vec<String>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<String>> {
        Ok(tx.values("SELECT name FROM secret_variables", &[])?)
    }
}

impl Read for ReadJobLog {
    type Answer = JobLog;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        let record = tx.job(&self.id)?.record;
        let sql = "SELECT number, at, node, event, text FROM job_logs WHERE job = ?1 AND number > ?2 ORDER BY number LIMIT ?3";
        let lines = tx.rows(sql, params![record.seq, self.after, LOG_PAGE], |row| {
            Ok(LogLine {
                number: row.take()?,
                at: row.take()?,
                node: row.take()?,
                event: row.take::<&str>()?.parse().unwrap_or(JobEvent::Unknown),
                text: row.take()?,
            })
        })?;
        Ok(JobLog { record, lines })
    }
}

impl Read for DuePostsOf {
    type Answer = DuePosts;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<DuePosts> {
        let sql = sql!(
            "SELECT c.id FROM contents c CROSS JOIN posts p
            WHERE p.seq = c.seq AND c.batch = ?1 AND p.status = {POST_PENDING} AND p.attempts = 0 AND p.due_at <= ?2
            ORDER BY c.seq LIMIT {MOST_DUE_POSTS}"
        );
        let batch = batch_of(&self.0);
        let ids = tx.values(sql, params![batch, tx.now])?;
        let mut next_due = None;
        if ids.is_empty() {
            let sql = sql!(
                "SELECT min(+p.due_at) FROM contents c CROSS JOIN posts p
                WHERE p.seq = c.seq AND c.batch = ?1 AND +p.status = {POST_PENDING} AND p.attempts = 0"
            );
            next_due = tx.value(sql, params![batch])?;
        }
        Ok(DuePosts { ids, next_due })
    }
}

impl Read for UnpublishedPostsOf {
    type Answer = Vec<PostId>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<PostId>> {
        let sql = sql!(
            "SELECT c.id FROM contents c CROSS JOIN posts p
            WHERE p.seq = c.seq AND c.batch = ?1 AND +p.status <> {POST_PUBLISHED} AND +p.scheduled_at <= ?2
            ORDER BY p.last_error IS NULL, c.seq LIMIT {MOST_UNPUBLISHED_POSTS}"
        );
        let batch = batch_of(&self.0);
        let mut ids: Vec<PostId> = tx.values(sql, params![batch, tx.now])?;

        // The job relies just as much on the earlier posts that had its keys.
        let sql = sql!(
            "SELECT DISTINCT c.id FROM jobs j CROSS JOIN job_logs l CROSS JOIN contents c CROSS JOIN posts p
            WHERE j.id = ?1 AND l.job = j.seq AND l.event = ?2 AND c.id = l.text AND p.seq = c.seq
                AND +p.status <> {POST_PUBLISHED} AND +p.scheduled_at <= ?3
            LIMIT {MOST_UNPUBLISHED_POSTS}"
        );
        let event = JobEvent::EarlierPost.name();
        for id in tx.values(sql, params![&self.0, event, tx.now])? {
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        Ok(ids)
    }
}
