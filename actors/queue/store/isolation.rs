//! A job's way to a process of its own and back, and the DAGs whose jobs have killed such a process.

use std::time::Duration;

use super::codes::JOB_RUNNING;
use super::jobs::JobRow;
use super::{Tx, Write, sql};
use crate::messages::{EndIsolation, IsolationEnd, TakeOverJob, TakenJob};
use crate::model::error::{Error, Result};
use crate::model::job::{
    DEATHS_BEFORE_ISOLATION, JobEvent, JobRecord, JobStatus, LogLine, StoredJob,
};
use crate::model::owner::OwnerId;
use crate::model::time::clock::Moment;
use crate::queue::drivers::{StoreResult, params};

crate::queue::handle_with!(write: TakeOverJob, EndIsolation);

/// A DAG may kill its process only with some inputs. So it stays suspect for this long, even if a job of it succeeds.
const SUSPECT_FOR: Duration = Duration::from_secs(3600);
/// The `since` of a DAG that is suspect only until its isolated jobs have shown what they do.
const UNPROVEN: i64 = 0;
/// The wait after a process has ended in good order with its job unfinished, as it does over a broken config.
const RETRY_AFTER: Duration = Duration::from_secs(5);

impl Tx<'_> {
    pub(super) fn suspect_dags(&mut self) -> StoreResult<Vec<String>> {
        self.values("SELECT name FROM suspect_dags", &[])
    }

    /// Suspects the DAGs of those jobs of the dead process `owner` that go into isolation next. Otherwise a backlog
    /// of such jobs would kill the daemon twice for each batch.
    pub(super) fn suspect_dags_of(&mut self, owner: OwnerId) -> StoreResult {
        let sql = sql!(
            "INSERT INTO suspect_dags (name, since)
            SELECT DISTINCT name, {UNPROVEN} FROM jobs WHERE owner = ?1 AND deaths >= {DEATHS_BEFORE_ISOLATION}
            ON CONFLICT (name) DO NOTHING"
        );
        self.db.write(sql, params![owner])
    }

    /// Clears the DAG of `job`, whose process has ended in good order, unless something still speaks against it.
    fn clear_dag_if_harmless(&mut self, job: &JobRecord) -> StoreResult {
        let cleared_if_suspect_by = if job.status == JobStatus::Done {
            self.now.minus(SUSPECT_FOR).as_microsecond()
        } else {
            UNPROVEN
        };
        let sql = sql!(
            "DELETE FROM suspect_dags WHERE name = ?1 AND since <= ?2 AND NOT EXISTS (
                SELECT 1 FROM jobs WHERE registered = 1 AND name = ?1 AND status = {JOB_RUNNING}
                    AND deaths >= {DEATHS_BEFORE_ISOLATION}
            )"
        );
        self.db
            .write(sql, params![&job.name, cleared_if_suspect_by])
    }

    /// Fails the tasks of `job` that were running, and returns how many there were.
    fn fail_running_tasks(&mut self, job: &JobRecord, cause: &str) -> StoreResult<i64> {
        let mut failed = 0;
        for mut task in self.running_tasks(job.seq)? {
            let is_to_blame = task.state.blame_for_death(cause, self.now);
            if !is_to_blame {
                continue;
            }
            failed += 1;
            self.save_task(job.seq, &task)?;
            let line = LogLine {
                number: job.log_lines + failed,
                at: self.now,
                node: Some(task.name.to_string()),
                event: JobEvent::Failed,
                text: cause.to_owned(),
            };
            self.insert_log_line(job.seq, &line)?;
        }
        Ok(failed)
    }
}

impl Write for TakeOverJob {
    type Answer = TakenJob;
    const NEEDS_OWNER: bool = true;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        let JobRow { owner, record } = tx.job(&self.id)?;
        if owner != Some(self.daemon) {
            return Err(Error::JobTakenOver(self.id.clone()));
        }
        let sql = "UPDATE jobs SET owner = ?2, supervisor = ?3 WHERE seq = ?1";
        tx.db
            .write(sql, params![record.seq, tx.me()?, self.daemon])?;
        // Only what this process starts may take the blame for its death.
        for mut task in tx.running_tasks(record.seq)? {
            task.state.interrupt();
            tx.save_task(record.seq, &task)?;
        }
        tx.taken_job(record)
    }
}

impl Write for EndIsolation {
    type Answer = IsolationEnd;
    const NEEDS_OWNER: bool = true;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<IsolationEnd> {
        let me = tx.me()?;
        // The process is known to be gone, though its lease may not have run out.
        let sql = "SELECT owner FROM jobs WHERE id = ?1 AND supervisor = ?2";
        if let Some(process) = tx.value::<OwnerId>(sql, params![&self.id, me])? {
            tx.remove_owner(process)?;
        }
        let JobRow { owner, record: job } = tx.job(&self.id)?;
        if owner != Some(me) {
            tx.clear_dag_if_harmless(&job)?;
            return Ok(IsolationEnd::Released(Box::new(job)));
        }
        let mut wake_at = tx.now.plus(RETRY_AFTER);
        let mut log_lines = job.log_lines;
        if let Some(cause) = &self.death {
            let sql = "INSERT INTO suspect_dags (name, since) VALUES (?1, ?2)
                ON CONFLICT (name) DO UPDATE SET since = excluded.since";
            tx.db.write(sql, params![&job.name, tx.now])?;
            let failed_tasks = tx.fail_running_tasks(&job, cause)?;
            if failed_tasks == 0 {
                return Ok(IsolationEnd::Doomed {
                    lease: tx.lease()?,
                    job: Box::new(StoredJob::unloadable(job, cause.clone())),
                });
            }
            // The rest of the job goes on as after any other failure.
            wake_at = tx.now;
            log_lines += failed_tasks;
        }
        let sql = "UPDATE jobs SET owner = NULL, wake_at = ?2, log_lines = ?3 WHERE seq = ?1";
        tx.db.write(sql, params![job.seq, wake_at, log_lines])?;
        Ok(IsolationEnd::Released(Box::new(job)))
    }
}
