//! What every write transaction reads first: the fence, and all that its writes are known to need.
//!
//! These queries travel together, so a group of ordinary writes costs one round trip here and one for its commit.

use std::collections::{HashMap, HashSet};

use super::Tx;
use super::jobs::{OWNED_JOBS, OwnedJob, read_owned_job};
use super::keys::{KeyAt, KeyHolder, read_key_holder};
use super::lanes::LANES_BY_KEY;
use crate::model::channel::Target;
use crate::model::delivery::lane::LaneId;
use crate::model::error::{Error, Result};
use crate::model::job::JobId;
use crate::model::owner::OwnerId;
use crate::model::post::NewPost;
use crate::queue::drivers::{Columns, DRAW_ROW_NUMBERS, Query, StoreResult, params};

const FENCE: &str = "SELECT moved_to, (SELECT id FROM owners WHERE id = ?1),
    (SELECT id FROM owners WHERE watching = 1 AND id <> ?2 LIMIT 1) FROM store";
const KEYS: &str = "SELECT key, lane, post, reserved_by FROM post_keys WHERE key IN LIST(?1)";

/// What the writes of a transaction will look up.
#[derive(Default)]
pub struct Needs<'a> {
    targets: HashSet<&'a Target>,
    keys: Vec<KeyAt>,
    /// The ids of the jobs that are to be saved.
    jobs: Vec<String>,
    adds_rows: bool,
}

impl<'a> Needs<'a> {
    pub(super) fn will_add_post(&mut self, post: &'a NewPost) {
        self.adds_rows = true;
        self.targets.insert(&post.target);
        if let Some(key) = &post.key {
            self.keys.push(KeyAt::new(key, &post.target));
        }
    }

    pub(super) fn will_add_job(&mut self) {
        self.adds_rows = true;
    }

    pub(super) fn will_save_job(&mut self, id: &JobId) {
        self.jobs.push(id.to_string());
    }
}

/// The answers to [`Needs`]. They stay right because only writes that have declared their needs share the transaction.
#[derive(Default)]
pub(super) struct ReadAhead {
    /// `None` for a key that nobody has.
    pub keys: HashMap<KeyAt, Option<KeyHolder>>,
    /// Those of the jobs to be saved that this process owns, if that was read ahead.
    pub owned_jobs: Option<HashMap<JobId, OwnedJob>>,
}

#[derive(Default)]
struct Fence {
    moved_to: Option<String>,
    /// The owner that was asked about, if it is still registered.
    registered: Option<OwnerId>,
    /// Another process that watches a post or a job. Reading it here costs a commit no further round trip.
    watcher: Option<OwnerId>,
}

#[derive(Clone, Copy)]
enum Subject {
    Fence,
    Lanes,
    Keys,
    Jobs,
    RowNumbers,
}

#[derive(Default)]
struct Answers {
    fence: Fence,
    lanes: HashMap<String, LaneId>,
    keys: HashMap<KeyAt, KeyHolder>,
    jobs: HashMap<JobId, OwnedJob>,
    first_row_number: Option<i64>,
}

impl Answers {
    fn add(&mut self, subject: Subject, row: &mut Columns<'_>) -> StoreResult {
        match subject {
            Subject::Fence => {
                self.fence = Fence {
                    moved_to: row.take()?,
                    registered: row.take()?,
                    watcher: row.take()?,
                };
            }
            Subject::Lanes => {
                self.lanes.insert(row.take()?, row.take()?);
            }
            Subject::Keys => {
                let key = KeyAt {
                    key: row.take()?,
                    lane: row.take()?,
                };
                self.keys.insert(key, read_key_holder(row)?);
            }
            Subject::Jobs => {
                self.jobs.insert(row.take()?, read_owned_job(row)?);
            }
            Subject::RowNumbers => self.first_row_number = row.take()?,
        }
        Ok(())
    }
}

impl Tx<'_> {
    /// Refuses if the store has moved, or if another process has taken `owner` for dead and removed it.
    ///
    /// Both of those happen only in a transaction that runs alone, so the answer holds until this one ends.
    pub fn check_fence(&mut self, owner: Option<OwnerId>) -> Result<()> {
        self.check_fence_and_read_ahead(owner, Needs::default())
    }

    pub fn check_fence_and_read_ahead(
        &mut self,
        owner: Option<OwnerId>,
        needs: Needs<'_>,
    ) -> Result<()> {
        let mut answers = self.ask(owner, &needs)?;
        if let Some(to) = answers.fence.moved_to {
            return Err(Error::Moved {
                from: self.db.place(),
                to,
            });
        }
        if answers.fence.registered != owner {
            return Err(Error::Fenced);
        }
        self.others_watch = answers.fence.watcher.is_some();

        for target in needs.targets {
            if let Some(lane) = answers.lanes.get(&target.lane_key()) {
                self.lane_ids.insert(target.clone(), *lane);
            }
        }
        for key in needs.keys {
            let holder = answers.keys.remove(&key);
            self.read_ahead.keys.entry(key).or_insert(holder);
        }
        if !needs.jobs.is_empty() {
            self.read_ahead.owned_jobs = Some(answers.jobs);
        }
        if let Some(first) = answers.first_row_number {
            self.row_numbers.have_drawn(first);
        }
        Ok(())
    }

    fn ask(&mut self, owner: Option<OwnerId>, needs: &Needs<'_>) -> StoreResult<Answers> {
        let me = self.me.unwrap_or(OwnerId::NOBODY);
        let lanes: Vec<String> = needs
            .targets
            .iter()
            .map(|target| target.lane_key())
            .collect();
        let keys: Vec<String> = needs.keys.iter().map(|at| at.key.clone()).collect();
        let fence_params = params![owner, me];
        let lane_params = params![&lanes[..]];
        let key_params = params![&keys[..]];
        let job_params = params![&needs.jobs[..], me];

        let mut subjects = Vec::new();
        let mut queries = Vec::new();
        let mut add = |subject, sql, params| {
            subjects.push(subject);
            queries.push(Query { sql, params });
        };
        add(Subject::Fence, FENCE, &fence_params[..]);
        if !lanes.is_empty() {
            add(Subject::Lanes, LANES_BY_KEY, lane_params);
        }
        if !keys.is_empty() {
            add(Subject::Keys, KEYS, key_params);
        }
        if !needs.jobs.is_empty() {
            add(Subject::Jobs, OWNED_JOBS, job_params);
        }
        if needs.adds_rows && self.db.has_shared_writes() {
            add(Subject::RowNumbers, DRAW_ROW_NUMBERS, &[]);
        }
        let mut answers = Answers::default();
        self.db.query_all(&queries, &mut |index, mut row| {
            answers.add(subjects[index], &mut row)
        })?;
        Ok(answers)
    }
}
