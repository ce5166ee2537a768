//! The rows that belong to a job: its tasks and its log.

use super::codes::TASK_RUNNING;
use super::{Tx, sql, to_json};
use crate::model::error::StoreError;
use crate::model::job::{LogLine, NodeStatus, TaskName, TaskRow, TaskState, Usage};
use crate::model::json::Json;
use crate::queue::drivers::{Columns, StoreResult, params};

/// The column `item` of the task that stands for a node itself.
pub(super) const NO_ITEM: i64 = -1;

/// The columns that [`read_task`] takes.
const TASK_COLUMNS: &str =
    "node, item, status, attempts, failures, round, started_at, ended_at, wake_at,
    input_tokens, output_tokens, error, result, suspension";

pub(super) fn stored_json(text: String) -> StoreResult<Json> {
    Json::from_stored(text).map_err(|error| StoreError::Unreadable(error.to_string()))
}

/// Takes the columns `node` and `item`.
fn read_task_name(row: &mut Columns<'_>) -> StoreResult<TaskName> {
    Ok(TaskName {
        node: row.take::<&str>()?.into(),
        // `NO_ITEM` is negative, and so becomes `None`.
        item: row.take::<i64>()?.try_into().ok(),
    })
}

fn read_task(row: &mut Columns<'_>) -> StoreResult<TaskRow> {
    let name = read_task_name(row)?;
    let mut state = TaskState {
        status: row.take()?,
        attempts: row.take()?,
        failures: row.take()?,
        round: row.take()?,
        started_at: row.take()?,
        ended_at: row.take()?,
        wake_at: row.take()?,
        usage: Usage {
            input_tokens: row.take()?,
            output_tokens: row.take()?,
        },
        error: row.take()?,
        result: row.take::<Option<String>>()?.map(stored_json).transpose()?,
        suspension: row.json()?,
        is_rejected: false,
    };
    // A rejection is stored as a skip with a reason.
    state.is_rejected = state.status == NodeStatus::Skipped && state.error.is_some();
    Ok(TaskRow { name, state })
}

impl Tx<'_> {
    pub(super) fn tasks(&mut self, job: i64) -> StoreResult<Vec<TaskRow>> {
        let sql = sql!("SELECT {TASK_COLUMNS} FROM tasks WHERE job = ?1 ORDER BY node, item");
        self.rows(sql, params![job], read_task)
    }

    pub(super) fn running_tasks(&mut self, job: i64) -> StoreResult<Vec<TaskRow>> {
        let sql =
            sql!("SELECT {TASK_COLUMNS} FROM tasks WHERE job = ?1 AND status = {TASK_RUNNING}");
        self.rows(sql, params![job], read_task)
    }

    pub(super) fn save_task(&mut self, job: i64, TaskRow { name, state }: &TaskRow) -> StoreResult {
        let sql = "INSERT INTO tasks (job, node, item, status, attempts, failures, round, started_at, ended_at, wake_at,
                input_tokens, output_tokens, error, result, suspension)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
            ON CONFLICT (job, node, item) DO UPDATE SET status = excluded.status, attempts = excluded.attempts,
                failures = excluded.failures, round = excluded.round, started_at = excluded.started_at,
                ended_at = excluded.ended_at, wake_at = excluded.wake_at, input_tokens = excluded.input_tokens,
                output_tokens = excluded.output_tokens, error = excluded.error, result = excluded.result,
                suspension = excluded.suspension";
        let suspension = state.suspension.as_ref().map(to_json).transpose()?;
        let result = state.result.as_ref().map(Json::text);
        let params = params![
            job,
            &*name.node,
            name.item.map_or(NO_ITEM, i64::from),
            state.status,
            state.attempts,
            state.failures,
            state.round,
            state.started_at,
            state.ended_at,
            state.wake_at,
            state.usage.input_tokens,
            state.usage.output_tokens,
            state.error.as_ref(),
            result.as_deref(),
            suspension.as_ref()
        ];
        self.db.write_row(sql, params)
    }

    pub(super) fn insert_log_line(&mut self, job: i64, line: &LogLine) -> StoreResult {
        let sql = "INSERT INTO job_logs (job, number, at, node, event, text) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        let params = params![
            job,
            line.number,
            line.at,
            line.node.as_ref(),
            line.event.name(),
            &line.text
        ];
        self.db.write_row(sql, params)
    }
}
