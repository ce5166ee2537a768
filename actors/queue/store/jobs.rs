//! Saving and loading jobs.

use std::collections::HashMap;

use actix::{Context, Handler, Message};
use jiff::Timestamp;
use serde::Serialize;

use super::Needs;
use super::posts::Placing;
use super::tasks::stored_json;
use super::{Read, Tx, Write, parse, sql, to_json};
use crate::messages::{
    Commit, CommitReply, JobChange, JobDefinition, JobWrite, LoadJob, NoteSecretVariables, Saved,
};
use crate::model::error::{Error, Result, StoreError};
use crate::model::job::{JobId, JobRecord, Parked, Spec, StoredJob, Usage};
use crate::model::json::Json;
use crate::model::owner::OwnerId;
use crate::model::post::fingerprint;
use crate::queue::QueueActor;
use crate::queue::drivers::{Columns, StoreResult, params};
use crate::queue::replies::Later;

crate::queue::handle_with!(write: NoteSecretVariables);
crate::queue::handle_with!(read: LoadJob);

/// The columns of the job `j` that [`read_job`] takes.
pub(super) const JOB_COLUMNS: &str = "j.seq, j.id, j.name, j.status, j.registered, j.created_at, j.completed_at,
    j.counts, j.input_tokens, j.output_tokens, j.schedule, j.resumable, j.wake_at, j.log_lines, j.bytes, j.parked,
    j.deaths, j.error";

pub(super) fn read_job(row: &mut Columns<'_>) -> StoreResult<JobRecord> {
    Ok(JobRecord {
        seq: row.take()?,
        id: row.take()?,
        name: row.take()?,
        status: row.take()?,
        in_registry: row.take()?,
        created_at: row.take()?,
        completed_at: row.take()?,
        // Unreadable counts do no harm, because the nodes are counted again whenever the job runs.
        counts: row.json().unwrap_or_default(),
        usage: Usage {
            input_tokens: row.take()?,
            output_tokens: row.take()?,
        },
        schedule: row.take()?,
        resumable: row.take()?,
        wake_at: row.take()?,
        log_lines: row.take()?,
        bytes: row.take::<u64>()? as usize,
        parked: row.take::<Option<&str>>()?.map(Parked::from_stored),
        deaths: row.take()?,
        error: row.take()?,
    })
}

/// A job's posts form a batch, which is how they are found again.
pub(super) fn batch_of(job: &JobId) -> i64 {
    fingerprint(&[b"job", job.0.as_bytes()])
}

/// A job's row in `jobs`.
pub(super) struct JobRow {
    pub owner: Option<OwnerId>,
    pub record: JobRecord,
}

struct DefinitionRow {
    context: Json,
    spec: Spec,
    is_superseded: bool,
}

/// The columns of `jobs` that are worked out from a record, and not just copied from it.
struct DerivedColumns {
    counts: String,
    wake_at: Option<Timestamp>,
    is_waiting: bool,
    parked: Option<String>,
}

impl DerivedColumns {
    fn new(record: &JobRecord, owner: Option<OwnerId>) -> StoreResult<Self> {
        Ok(Self {
            counts: to_json(&record.counts)?,
            // An owner keeps the job's timers itself.
            wake_at: if owner.is_some() {
                None
            } else {
                record.wake_at
            },
            is_waiting: record.in_registry && record.counts.waiting > 0,
            parked: record.parked.as_ref().map(Parked::to_stored),
        })
    }

    /// Whether some daemon will have to claim the job.
    fn awaits_claim(&self) -> bool {
        self.wake_at.is_some() || self.parked.is_some()
    }
}

/// Whether the tasks that are stored as running still have a process that runs them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RunningTasks {
    Alive,
    Interrupted,
}

impl Tx<'_> {
    pub(super) fn job(&mut self, id: &JobId) -> Result<JobRow> {
        let sql = sql!("SELECT j.owner, {JOB_COLUMNS} FROM jobs j WHERE j.id = ?1");
        let found = self.row(sql, params![id], |row| {
            Ok(JobRow {
                owner: row.take()?,
                record: read_job(row)?,
            })
        })?;
        found.ok_or_else(|| Error::JobNotFound(id.clone()))
    }

    /// The whole job. One whose rows cannot be read comes back empty, with the reason as its error.
    pub(super) fn load_job(
        &mut self,
        record: JobRecord,
        running: RunningTasks,
    ) -> StoreResult<StoredJob> {
        let mut job = match self.read_whole_job(record.clone()) {
            Ok(job) => job,
            Err(error @ StoreError::Unreadable(_)) => {
                let reason = format!("{error}; remove the job, and start it again");
                return Ok(StoredJob::unloadable(record, reason));
            }
            Err(error) => return Err(error),
        };
        if running == RunningTasks::Interrupted {
            job.reset_running_tasks();
        }
        Ok(job)
    }

    fn read_whole_job(&mut self, record: JobRecord) -> StoreResult<StoredJob> {
        let sql = "SELECT context, spec, superseded FROM definitions JOIN jobs ON seq = job WHERE job = ?1";
        let definition = self.row(sql, params![record.seq], |row| {
            Ok(DefinitionRow {
                context: stored_json(row.take()?)?,
                spec: row.json()?,
                is_superseded: row.take()?,
            })
        })?;
        let Some(definition) = definition else {
            return Err(StoreError::Unreadable(
                "the job has no definition".to_owned(),
            ));
        };
        Ok(StoredJob {
            tasks: self.tasks(record.seq)?,
            record,
            spec: definition.spec,
            context: definition.context,
            superseded: definition.is_superseded,
        })
    }

    /// Adds a job, and returns its row number.
    pub(super) fn insert_job(
        &mut self,
        record: &JobRecord,
        owner: Option<OwnerId>,
        spec: &str,
        context: &impl Serialize,
    ) -> StoreResult<i64> {
        let seq = self.next_row_number()?;
        let context = to_json(context)?;
        let bytes = record.bytes.max(spec.len() + context.len());
        let derived = DerivedColumns::new(record, owner)?;
        self.jobs_changed |= derived.awaits_claim();

        let sql = "INSERT INTO jobs (seq, status, registered, completed_at, counts, input_tokens, output_tokens, wake_at,
                log_lines, owner, waiting, bytes, parked, deaths, error, id, name, created_at, schedule, resumable)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20)";
        let params = params![
            seq,
            record.status,
            record.in_registry,
            record.completed_at,
            &derived.counts,
            record.usage.input_tokens,
            record.usage.output_tokens,
            derived.wake_at,
            record.log_lines,
            owner,
            derived.is_waiting,
            bytes,
            derived.parked.as_ref(),
            record.deaths,
            record.error.as_ref(),
            &record.id,
            &record.name,
            record.created_at,
            record.schedule.as_ref(),
            record.resumable
        ];
        self.db.write_row(sql, params)?;

        let sql = "INSERT INTO definitions (job, context, spec) VALUES (?1, ?2, ?3)";
        self.db.write_row(sql, params![seq, &context, spec])?;
        self.note_secret_variables(spec)?;
        Ok(seq)
    }

    fn update_job(&mut self, seq: i64, record: &JobRecord, owner: Option<OwnerId>) -> StoreResult {
        let derived = DerivedColumns::new(record, owner)?;
        self.jobs_changed |= derived.awaits_claim();
        let sql = "UPDATE jobs SET status = ?2, registered = ?3, completed_at = ?4, counts = ?5, input_tokens = ?6,
                output_tokens = ?7, wake_at = ?8, log_lines = ?9, owner = ?10, waiting = ?11, bytes = ?12,
                parked = ?13, deaths = ?14, error = ?15
            WHERE seq = ?1";
        let params = params![
            seq,
            record.status,
            record.in_registry,
            record.completed_at,
            &derived.counts,
            record.usage.input_tokens,
            record.usage.output_tokens,
            derived.wake_at,
            record.log_lines,
            owner,
            derived.is_waiting,
            record.bytes,
            derived.parked.as_ref(),
            record.deaths,
            record.error.as_ref()
        ];
        self.db.write_row(sql, params)
    }

    /// Gives a job a new definition, and deletes the tasks and requests that belonged to the old one.
    fn rewrite_job(&mut self, seq: i64, id: &JobId, definition: &JobDefinition) -> StoreResult {
        let spec = &*definition.spec;
        let context = &*definition.context.text();
        let sql = "UPDATE definitions SET context = ?2, spec = ?3 WHERE job = ?1";
        self.db.write(sql, params![seq, context, spec])?;
        self.note_secret_variables(spec)?;
        self.release_held_items(id)?;
        self.db.write(
            "UPDATE jobs SET superseded = 0 WHERE seq = ?1",
            params![seq],
        )?;
        self.db
            .write("DELETE FROM tasks WHERE job = ?1", params![seq])?;
        self.db
            .write("DELETE FROM requests WHERE job = ?1", params![seq])
    }

    /// Remembers the environment variables that the stored definition `spec` declares as secrets.
    fn note_secret_variables(&mut self, spec: &str) -> StoreResult {
        // Most definitions have no secrets, and this spares parsing them.
        if spec.contains(r#""secrets":{}"#) {
            return Ok(());
        }
        for name in parse::<Spec>(spec)?.secret_variables() {
            let sql =
                "INSERT INTO secret_variables (name) VALUES (?1) ON CONFLICT (name) DO NOTHING";
            self.db.write_row(sql, params![name])?;
        }
        Ok(())
    }

    /// Saves the parts of `change` that lie outside the job's own row.
    fn save_progress(&mut self, seq: i64, change: &JobChange) -> StoreResult {
        for task in &change.tasks {
            self.save_task(seq, task)?;
        }
        for line in &change.log {
            self.insert_log_line(seq, line)?;
        }
        for post in &change.posts {
            self.submit(post, Placing::in_batch(Some(batch_of(&change.record.id))))?;
        }
        self.save_item_changes(&change.record, &change.items)?;
        for number in &change.requests {
            self.db
                .write_row("DELETE FROM requests WHERE number = ?1", params![*number])?;
        }
        Ok(())
    }
}

/// Selects the id and the [`OwnedJob`] of those of the jobs `?1` that `?2` owns.
pub(super) const OWNED_JOBS: &str =
    "SELECT id, seq, (SELECT number FROM requests WHERE job = seq LIMIT 1)
    FROM jobs WHERE id IN LIST(?1) AND +owner = ?2";

#[derive(Clone, Copy)]
pub(super) struct OwnedJob {
    seq: i64,
    has_requests: bool,
}

pub(super) fn read_owned_job(row: &mut Columns<'_>) -> StoreResult<OwnedJob> {
    Ok(OwnedJob {
        seq: row.take()?,
        has_requests: row.take::<Option<i64>>()?.is_some(),
    })
}

/// The write that a [`Commit`] stands for.
#[derive(Message)]
#[rtype("Result<Saved>")]
struct SaveJobs(Vec<JobChange>);

impl SaveJobs {
    /// Those of the jobs that `owner` still owns.
    fn owned(&self, tx: &mut Tx<'_>, owner: OwnerId) -> StoreResult<HashMap<JobId, OwnedJob>> {
        if let Some(owned) = &tx.read_ahead.owned_jobs {
            return Ok(owned.clone());
        }
        let stored = self
            .0
            .iter()
            .filter(|change| !matches!(change.write, JobWrite::Create(_)));
        let ids: Vec<String> = stored.map(|change| change.record.id.to_string()).collect();
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let owned = tx.rows(OWNED_JOBS, params![&ids[..], owner], |row| {
            Ok((row.take()?, read_owned_job(row)?))
        })?;
        Ok(HashMap::from_iter(owned))
    }
}

impl Handler<Commit> for QueueActor {
    type Result = Later<CommitReply>;

    fn handle(&mut self, Commit { changes }: Commit, ctx: &mut Context<Self>) -> Self::Result {
        self.write_and_reply(SaveJobs(changes), ctx, |SaveJobs(changes), saved| {
            CommitReply { changes, saved }
        })
    }
}

impl Write for SaveJobs {
    type Answer = Saved;
    const NEEDS_OWNER: bool = true;

    /// Only its owner writes a job's rows. Whatever takes a job away, or leaves a request for it, runs alone.
    fn declare<'a>(&'a self, needs: &mut Needs<'a>) -> bool {
        for change in &self.0 {
            match change.write {
                JobWrite::Create(_) => needs.will_add_job(),
                JobWrite::Update => needs.will_save_job(&change.record.id),
                JobWrite::Rewrite(_) => return false,
            }
            for post in &change.posts {
                needs.will_add_post(post);
            }
        }
        true
    }

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        let lease = tx.lease()?;
        let owned = self.owned(tx, lease.owner)?;
        let mut lost = Vec::new();
        let mut has_woken_job = false;
        for change in &self.0 {
            let record = &change.record;
            let owner = if change.keep_ownership {
                Some(lease.owner)
            } else {
                None
            };
            if let JobWrite::Create(JobDefinition { spec, context }) = &change.write {
                let seq = tx.insert_job(record, owner, spec, context)?;
                tx.save_progress(seq, change)?;
            } else if let Some(&OwnedJob { seq, has_requests }) = owned.get(&record.id) {
                if let JobWrite::Rewrite(definition) = &change.write {
                    tx.rewrite_job(seq, &record.id, definition)?;
                }
                tx.update_job(seq, record, owner)?;
                tx.save_progress(seq, change)?;
                if has_requests && owner.is_none() && record.status.is_active() {
                    has_woken_job |= tx.wake_for_requests(seq)?;
                }
            } else {
                lost.push(record.id.clone());
            }
        }
        Ok(Saved {
            lease,
            lost,
            has_woken_job,
        })
    }
}

impl Write for NoteSecretVariables {
    type Answer = ();

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        Ok(tx.note_secret_variables(&self.0)?)
    }
}

impl Read for LoadJob {
    type Answer = StoredJob;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<StoredJob> {
        let JobRow { owner, record } = tx.job(&self.0)?;
        let running = match owner {
            Some(_) => RunningTasks::Alive,
            None => RunningTasks::Interrupted,
        };
        Ok(tx.load_job(record, running)?)
    }
}
