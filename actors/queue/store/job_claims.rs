//! Taking jobs, and freeing those of a process that is gone.

use actix::{Context, Handler};
use jiff::Timestamp;

use super::jobs::{JOB_COLUMNS, JobRow, RunningTasks, read_job};
use super::{Needs, Tx, Write, parse, sql, to_json};
use crate::messages::{AcquireJob, ClaimJobs, Claimed, StoredRequest, TakenJob};
use crate::model::error::Result;
use crate::model::job::{Admission, JobRecord, Parked};
use crate::model::owner::OwnerId;
use crate::queue::QueueActor;
use crate::queue::drivers::{Columns, Param, StoreResult, params};
use crate::queue::replies::Later;

crate::queue::handle_with!(write: AcquireJob);

impl Handler<ClaimJobs> for QueueActor {
    type Result = Later<Result<Claimed>>;

    fn handle(&mut self, mut claim: ClaimJobs, ctx: &mut Context<Self>) -> Self::Result {
        if let Some(cause) = &self.last_store_error {
            claim.trouble = Some(format!("posts cannot be saved: {cause}"));
        }
        self.write(claim, ctx)
    }
}

impl Tx<'_> {
    /// Makes the job this process's. `deaths` is what it counts if this process dies before the job's next commit.
    fn own_job(&mut self, seq: i64, deaths: u32) -> Result<()> {
        let sql = "UPDATE jobs SET owner = ?2, deaths = ?3, wake_at = NULL, parked = NULL, supervisor = NULL
            WHERE seq = ?1";
        Ok(self.db.write(sql, params![seq, self.me()?, deaths])?)
    }

    /// Frees the jobs of a process that is gone. One that was in isolation goes back to its daemon, which knows how
    /// the process ended.
    pub(super) fn free_jobs(&mut self, owner: OwnerId) -> StoreResult {
        let sql = "UPDATE jobs SET owner = supervisor, supervisor = NULL
            WHERE owner = ?1 AND supervisor IN (SELECT id FROM owners)";
        self.db.write(sql, params![owner])?;
        self.suspect_dags_of(owner)?;
        let sql = sql!("SELECT {JOB_COLUMNS} FROM jobs j WHERE owner = ?1");
        for mut job in self.rows(sql, params![owner], read_job)? {
            job.lose_owner();
            let sql = "UPDATE jobs SET owner = NULL, status = ?2, wake_at = ?3 WHERE seq = ?1";
            self.db
                .write_row(sql, params![job.seq, job.status, job.wake_at])?;
            self.jobs_changed = true;
        }
        Ok(())
    }

    /// What parked jobs wait for, each reason once, from `first` on. It costs one lookup for each reason.
    pub(super) fn parking_reasons(&mut self, first: Option<String>) -> StoreResult<Vec<Parked>> {
        let mut reasons = Vec::new();
        let mut next = first;
        while let Some(reason) = next {
            reasons.push(Parked::from_stored(&reason));
            next = self.value(
                "SELECT min(parked) FROM jobs WHERE parked > ?1",
                params![&reason],
            )?;
        }
        Ok(reasons)
    }

    /// The record of a job that has just been taken, with the requests that wait for it.
    pub(super) fn taken_job(&mut self, record: JobRecord) -> Result<TakenJob> {
        let sql = "SELECT j.id, r.number, r.request FROM requests r CROSS JOIN jobs j
            WHERE j.seq = r.job AND r.job = ?1 ORDER BY r.number";
        Ok(TakenJob {
            lease: self.lease()?,
            requests: self.requests(sql, params![record.seq])?,
            record,
        })
    }

    fn requests_to(&mut self, owner: OwnerId) -> StoreResult<Vec<StoredRequest>> {
        let sql = "SELECT j.id, r.number, r.request FROM requests r CROSS JOIN jobs j
            WHERE j.seq = r.job AND j.owner = ?1 ORDER BY r.number";
        self.requests(sql, params![owner])
    }

    /// A request that cannot be read is deleted, or it would wake its job for ever. Its sender gets no answer, and is
    /// told so.
    fn requests(&mut self, sql: &str, params: &[Param<'_>]) -> StoreResult<Vec<StoredRequest>> {
        let mut requests = Vec::new();
        let mut unreadable = Vec::new();
        self.db.query(sql, params, &mut |mut row| {
            let job = row.take()?;
            let number = row.take()?;
            match parse(row.take()?) {
                Ok(request) => requests.push(StoredRequest {
                    job,
                    number,
                    request,
                }),
                Err(_) => unreadable.push(number),
            }
            Ok(())
        })?;
        if !unreadable.is_empty() {
            let sql = "DELETE FROM requests WHERE number IN LIST(?1)";
            self.db.write(sql, params![&unreadable[..]])?;
        }
        Ok(requests)
    }

    /// Makes a job that has no owner due if a request waits for it. Returns whether one does.
    pub(super) fn wake_for_requests(&mut self, seq: i64) -> StoreResult<bool> {
        let sql = "UPDATE jobs SET wake_at = ?2
            WHERE seq = ?1 AND EXISTS (SELECT 1 FROM requests WHERE job = ?1) RETURNING seq";
        let is_woken = self.value::<i64>(sql, params![seq, self.now])?.is_some();
        self.jobs_changed |= is_woken;
        Ok(is_woken)
    }
}

/// What a claim needs to know of the store as a whole.
#[derive(Default)]
struct ClaimOverview {
    next_wake: Option<Timestamp>,
    has_other_owners: bool,
    first_parking_reason: Option<String>,
    has_suspect_dags: bool,
    is_asked_for_health: bool,
}

impl ClaimOverview {
    fn read(tx: &mut Tx<'_>, me: OwnerId) -> StoreResult<Self> {
        let sql = "SELECT (SELECT min(wake_at) FROM jobs WHERE wake_at > ?1),
            coalesce((SELECT owner FROM jobs WHERE owner < ?2 LIMIT 1), (SELECT owner FROM jobs WHERE owner > ?2 LIMIT 1)),
            (SELECT min(parked) FROM jobs WHERE parked IS NOT NULL),
            (SELECT since FROM suspect_dags LIMIT 1),
            (SELECT asked_at FROM owners WHERE id = ?2)";
        let read = |row: &mut Columns<'_>| {
            Ok(Self {
                next_wake: row.take()?,
                has_other_owners: row.take::<Option<OwnerId>>()?.is_some(),
                first_parking_reason: row.take()?,
                has_suspect_dags: row.take::<Option<Timestamp>>()?.is_some(),
                is_asked_for_health: row.take::<Option<Timestamp>>()?.is_some(),
            })
        };
        Ok(tx.row(sql, params![tx.now, me], read)?.unwrap_or_default())
    }
}

/// The jobs that a claim decides about.
#[derive(Default)]
struct Candidates {
    jobs: Vec<JobRecord>,
    /// Some query reached its limit.
    may_be_more: bool,
}

impl ClaimJobs {
    /// The due jobs, after parked ones that could go on here. The parked ones take up to half of the limit.
    fn candidates(&self, tx: &mut Tx<'_>, reasons: &[Parked]) -> StoreResult<Candidates> {
        let mut candidates = Candidates::default();
        let open_reasons: Vec<&Parked> = reasons
            .iter()
            .filter(|reason| self.capacity.can_unpark(reason))
            .collect();
        for reason in open_reasons.iter().take(self.limit) {
            let share = (self.limit / 2 / open_reasons.len()).max(1);
            let sql = sql!(
                "SELECT {JOB_COLUMNS} FROM jobs j WHERE parked = ?1 AND NOT id IN LIST(?2) ORDER BY seq LIMIT ?3"
            );
            let parked = tx.rows(
                sql,
                params![&reason.to_stored(), &self.except[..], share],
                read_job,
            )?;
            candidates.may_be_more |= parked.len() == share;
            candidates.jobs.extend(parked);
        }
        let sql = sql!(
            "SELECT {JOB_COLUMNS} FROM jobs j WHERE wake_at <= ?1 AND NOT id IN LIST(?2) ORDER BY wake_at LIMIT ?3"
        );
        let due = tx.rows(sql, params![tx.now, &self.except[..], self.limit], read_job)?;
        candidates.may_be_more |= due.len() == self.limit;
        for job in due {
            // A parked job can be due as well, when a deadline of its own has come.
            if candidates.jobs.iter().all(|taken| taken.seq != job.seq) {
                candidates.jobs.push(job);
            }
        }
        Ok(candidates)
    }

    /// Takes, isolates or parks each candidate, as the capacity of this process allows.
    fn admit_candidates(&self, tx: &mut Tx<'_>, claimed: &mut Claimed) -> Result<()> {
        let candidates = self.candidates(tx, &claimed.parked)?;
        claimed.may_be_more = candidates.may_be_more;
        if !candidates.jobs.is_empty() {
            tx.must_run_alone()?;
        }
        let mut capacity = self.capacity.clone();
        for job in candidates.jobs {
            match capacity.admit(&job, claimed.suspect_dags.contains(&job.name)) {
                Admission::Load => {
                    tx.own_job(job.seq, job.deaths + 1)?;
                    claimed
                        .jobs
                        .push(tx.load_job(job, RunningTasks::Interrupted)?);
                }
                Admission::LoadLater => {
                    tx.own_job(job.seq, job.deaths + 1)?;
                    claimed.to_load.push(tx.taken_job(job)?);
                }
                Admission::Isolate => {
                    tx.own_job(job.seq, job.deaths)?;
                    claimed.to_isolate.push(job);
                }
                Admission::Park(reason) => {
                    let sql = "UPDATE jobs SET wake_at = NULL, parked = ?2 WHERE seq = ?1";
                    tx.db.write(sql, params![job.seq, &reason.to_stored()])?;
                    claimed.parked.push(reason);
                }
            }
        }
        Ok(())
    }
}

impl Write for ClaimJobs {
    type Answer = Claimed;
    const NEEDS_OWNER: bool = true;

    /// Most claims find nothing to take, and need not keep others waiting for that.
    fn declare<'a>(&'a self, _: &mut Needs<'a>) -> bool {
        true
    }

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Claimed> {
        let lease = tx.lease()?;
        tx.reap()?;
        let overview = ClaimOverview::read(tx, lease.owner)?;
        if overview.is_asked_for_health {
            tx.answer_roll_call(lease.owner, self.trouble.as_deref())?;
        }
        let mut claimed = Claimed {
            jobs: Vec::new(),
            to_load: Vec::new(),
            to_isolate: Vec::new(),
            may_be_more: self.limit == 0,
            requests: Vec::new(),
            next_wake: overview.next_wake,
            contested: overview.has_other_owners,
            parked: tx.parking_reasons(overview.first_parking_reason)?,
            suspect_dags: if overview.has_suspect_dags {
                tx.suspect_dags()?
            } else {
                Vec::new()
            },
            lease,
        };
        let is_same_owner = self
            .as_owner
            .is_none_or(|owner| owner == claimed.lease.owner);
        if self.limit > 0 && is_same_owner && claimed.lease.is_held() {
            self.admit_candidates(tx, &mut claimed)?;
        }
        claimed.requests = tx.requests_to(claimed.lease.owner)?;
        Ok(claimed)
    }
}

impl Write for AcquireJob {
    type Answer = Option<TakenJob>;
    const NEEDS_OWNER: bool = true;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        tx.reap()?;
        let JobRow { owner, record } = tx.job(&self.id)?;
        let request = self.request.as_ref().map(to_json).transpose()?;
        if owner.is_none() {
            // The caller gets the job and applies the request itself, so a stored copy must not be applied again.
            tx.db.write(
                "DELETE FROM requests WHERE job = ?1 AND request = ?2",
                params![record.seq, request.as_ref()],
            )?;
            tx.own_job(record.seq, record.deaths + 1)?;
            return Ok(Some(tx.taken_job(record)?));
        }
        if let Some(request) = &request {
            let sql = "INSERT INTO requests (number, job, request) SELECT (SELECT coalesce(max(number), 0) + 1 FROM requests), ?1, ?2
                WHERE NOT EXISTS (SELECT 1 FROM requests WHERE job = ?1 AND request = ?2) RETURNING number";
            let added: Option<i64> = tx.value(sql, params![record.seq, request])?;
            tx.jobs_changed |= added.is_some();
        }
        Ok(None)
    }
}
