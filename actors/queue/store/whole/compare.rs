//! Reading what has become of a backup's unfinished work in the store that it is to replace.
//!
//! That store may be damaged, and is then not migrated. So these statements keep to the oldest columns, and what
//! cannot be read there is passed over.

use std::collections::HashMap;

use crate::model::post::{Status, fingerprint};
use crate::queue::drivers::{Columns, Param, StoreResult, params};
use crate::queue::store::Tx;
use crate::queue::store::codes::StoredStatus;
use crate::queue::store::codes::{JOB_RUNNING, JOB_WAITING, POST_PENDING};
use crate::queue::transfer::holds::{Changes, Compared, HoldReason, JobState, Lineage, PostState};

const PAGE: usize = 500;

/// The statements that use these columns join with LEFT, which fixes the order of the tables. After a large import,
/// PostgreSQL would guess that order wrong.
const POSTS: &str = "SELECT p.seq, c.id, p.status, p.records + p.interrupted, p.scheduled_at,
    (SELECT key FROM lanes WHERE id = p.lane), c.details, c.body";
const JOBS: &str =
    "SELECT seq, id, status, log_lines, (SELECT count(*) FROM requests WHERE job = seq) FROM jobs";

/// A post or a job, as far as it is compared.
struct Found<State> {
    seq: i64,
    id: String,
    state: State,
}

fn read_post(row: &mut Columns<'_>) -> StoreResult<Found<PostState>> {
    let seq = row.take()?;
    let id = row.take()?;
    let status = row.take::<StoredStatus>()?.into();
    let requests = row.take()?;
    let scheduled_at: i64 = row.take()?;
    let lane: &str = row.take()?;
    let details: Option<&str> = row.take()?;
    let body: &str = row.take()?;
    let parts = [
        &scheduled_at.to_be_bytes(),
        lane.as_bytes(),
        details.unwrap_or_default().as_bytes(),
        body.as_bytes(),
    ];
    Ok(Found {
        seq,
        id,
        state: PostState {
            status,
            requests,
            content: fingerprint(&parts),
        },
    })
}

fn read_job(row: &mut Columns<'_>) -> StoreResult<Found<JobState>> {
    Ok(Found {
        seq: row.take()?,
        id: row.take()?,
        state: JobState {
            status: row.take()?,
            log_lines: row.take()?,
            requests: row.take()?,
        },
    })
}

/// How one table is compared.
struct Table<State> {
    /// Selects a page of the backup's unfinished rows, after the row number `?1`.
    unfinished: String,
    /// Selects the rows with the ids `?1`.
    by_id: String,
    read: fn(&mut Columns<'_>) -> StoreResult<Found<State>>,
}

/// How the backup's unfinished rows of one table compare with the later store.
#[derive(Default)]
struct Comparison {
    /// The rows that must be held, by their row numbers in the backup.
    changed: HashMap<i64, HoldReason>,
    /// The rows that the later store lacks.
    missing: Vec<i64>,
    /// How many rows are in both.
    shared: usize,
    unreadable: usize,
}

impl Tx<'_> {
    pub fn lineage(&mut self) -> StoreResult<Option<Lineage>> {
        self.row("SELECT * FROM store", &[], |row| {
            let id = row.take()?;
            let has_moved = row.take::<Option<&str>>()?.is_some();
            // A store that was not migrated lacks these two.
            let copy_of = row.take().unwrap_or_default();
            let copied_at = row.take().unwrap_or_default();
            Ok(Lineage {
                id,
                has_moved,
                copy_of,
                copied_at,
            })
        })
    }

    /// What `later` shows to have happened to the work in this backup.
    pub fn changes_in(&mut self, later: &mut Tx<'_>) -> StoreResult<Changes> {
        later.db.allow_long_statements();
        let mut posts = self.compare_posts(later)?;
        let mut jobs = self.compare_jobs(later)?;

        let shares_work = posts.shared + jobs.shared > 0;
        let lineage = later.lineage().unwrap_or_default();
        let continues = match (lineage, self.lineage()?) {
            (Some(later), Some(backup)) => later.may_continue(&backup, shares_work),
            _ => shares_work,
        };
        if !continues && !shares_work {
            return Ok(Changes::default());
        }
        if continues {
            for comparison in [&mut posts, &mut jobs] {
                comparison.changed.extend(
                    comparison
                        .missing
                        .iter()
                        .map(|seq| (*seq, HoldReason::Removed)),
                );
            }
        }
        let is_whole = continues && posts.unreadable + jobs.unreadable == 0;
        Ok(Changes {
            compared: if is_whole {
                Compared::All
            } else {
                Compared::Some
            },
            posts: posts.changed,
            jobs: jobs.changed,
            scopes: later.unseen_scopes().unwrap_or_default(),
        })
    }

    fn compare_posts(&mut self, later: &mut Tx<'_>) -> StoreResult<Comparison> {
        let posts = Table {
            unfinished: format!(
                "{POSTS} FROM posts p LEFT JOIN contents c ON c.seq = p.seq
                WHERE p.seq > ?1 AND +p.status = {POST_PENDING} ORDER BY p.seq LIMIT ?2"
            ),
            by_id: format!(
                "{POSTS} FROM contents c LEFT JOIN posts p ON p.seq = c.seq
                WHERE c.id IN LIST(?1) AND coalesce(p.seq, 0) <> 0"
            ),
            read: read_post,
        };
        let sending = later.sending().cloned().unwrap_or_default();
        self.compare(later, &posts, |old, new| {
            let mut state = new.state;
            if sending.contains(&new.seq) {
                state.status = Status::Sending;
            }
            old.change_to(&state)
        })
    }

    fn compare_jobs(&mut self, later: &mut Tx<'_>) -> StoreResult<Comparison> {
        let jobs = Table {
            unfinished: format!(
                "{JOBS} WHERE seq > ?1 AND status IN ({JOB_RUNNING}, {JOB_WAITING}) ORDER BY seq LIMIT ?2"
            ),
            by_id: format!("{JOBS} WHERE id IN LIST(?1)"),
            read: read_job,
        };
        self.compare(later, &jobs, |old, new| {
            if *old == new.state {
                None
            } else {
                Some(HoldReason::WentOn)
            }
        })
    }

    fn compare<State>(
        &mut self,
        later: &mut Tx<'_>,
        table: &Table<State>,
        judge: impl Fn(&State, &Found<State>) -> Option<HoldReason>,
    ) -> StoreResult<Comparison> {
        let mut comparison = Comparison::default();
        let mut after = i64::MIN;
        loop {
            let page = self.rows(&table.unfinished, params![after, PAGE], table.read)?;
            let Some(last) = page.last() else {
                return Ok(comparison);
            };
            after = last.seq;

            let mut look_up =
                |ids: &[String]| later.rows(&table.by_id, &[Param::Texts(ids)], table.read);
            let ids: Vec<String> = page.iter().map(|old| old.id.clone()).collect();
            let found = look_up(&ids).map(|rows| rows.into_iter().map(|row| (row.id.clone(), row)));
            let mut found: StoreResult<HashMap<String, Found<State>>> =
                found.map(Iterator::collect);
            for old in page {
                let new = match &mut found {
                    Ok(found) => Ok(found.remove(&old.id)),
                    // Damage is mostly in a few pages, so the other rows are asked for one by one.
                    Err(_) => look_up(&[old.id]).map(|mut rows| rows.pop()),
                };
                match new {
                    Ok(Some(new)) => {
                        comparison.shared += 1;
                        if let Some(reason) = judge(&old.state, &new) {
                            comparison.changed.insert(old.seq, reason);
                        }
                    }
                    Ok(None) => comparison.missing.push(old.seq),
                    Err(_) => comparison.unreadable += 1,
                }
            }
        }
    }
}
