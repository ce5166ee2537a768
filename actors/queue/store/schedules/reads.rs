//! Reading schedules, in amounts that are bounded in bytes.

use std::collections::HashMap;

use jiff::Timestamp;

use super::FIRINGS_KEPT;
use crate::messages::{
    Due, DueSchedules, FailingSchedule, FailingSchedules, GetSchedule, ListSchedules,
    PageOfSchedules, SchedulePage, ScheduleReport,
};
use crate::model::error::{Error, Result};
use crate::model::job::JobStatus;
use crate::model::json::size::JsonSize;
use crate::model::schedule::{Definition, Fired, Firing, Past, Schedule, Streak, StreakCause};
use crate::model::text::suggest;
use crate::queue::drivers::{Columns, Param, StoreResult, params};
use crate::queue::store::{Read, Tx, parse, sql};

crate::queue::handle_with!(read: ListSchedules, PageOfSchedules, GetSchedule, DueSchedules, FailingSchedules);

const MAX_DUE: usize = 2000;
const MAX_LISTED: usize = 100_000;
/// A page ends with the schedule that takes it past this much memory.
const PAGE_BYTES: usize = 32 << 20;
/// Definitions are fetched in runs of about this much JSON, which may weigh a hundred times as much when parsed.
const RUN_BYTES: u64 = 256 << 10;
const MAX_FAILING: usize = 50;
/// How many names are compared with one that was not found, for a suggestion.
const MAX_COMPARED_NAMES: usize = 1000;

/// What shows, without reading any schedule, whether some may need attention.
#[derive(Default)]
struct Extremes {
    /// The first firing after now.
    next_at: Option<Timestamp>,
    any_queued: bool,
    /// The latest `moved_at`. If it is ahead of now, the clock has been set back.
    last_move: Option<Timestamp>,
}

/// A schedule whose definition has not been read yet.
struct Listed {
    name: String,
    bytes: u64,
}

fn read_schedule(row: &mut Columns<'_>, now: Timestamp) -> StoreResult<Schedule> {
    let mut schedule = Schedule::new(row.take()?, Definition::blank(), row.take()?);
    schedule.revision = row.take()?;
    schedule.queued = row.take()?;
    schedule.last_job = row.take()?;
    schedule.last_job_status = row.take()?;
    let has_ended = row.take::<Option<Timestamp>>()?.is_some();
    schedule.last_job_is_open = schedule.last_job_status.is_some() && !has_ended;
    schedule.moved_at = row.take()?;
    schedule.clock_went_back = schedule.moved_at > now;
    schedule.fired_until = row.take()?;
    schedule.streak = row.json().unwrap_or_default();

    let definition = row
        .take::<&str>()
        .map_err(|error| error.to_string())
        .and_then(|json| {
            let size = JsonSize::of(json.as_bytes());
            Ok((Definition::from_stored(json, size)?, size))
        });
    match definition {
        Ok((definition, size)) => {
            schedule.definition = definition;
            schedule.weight = size.parsed_bytes();
        }
        Err(problem) => schedule.unreadable = Some(problem),
    }
    Ok(schedule)
}

impl Tx<'_> {
    fn schedules_called(&mut self, names: &[String]) -> StoreResult<Vec<Schedule>> {
        let sql = "SELECT s.name, s.next_at, s.revision, s.queued, s.last_job, j.status, j.completed_at, s.moved_at,
                s.fired_until, s.streak, s.definition
            FROM schedules s LEFT JOIN jobs j ON j.id = s.last_job WHERE s.name IN LIST(?1)";
        let now = self.now;
        self.rows(sql, params![names], |row| read_schedule(row, now))
    }

    pub(super) fn find_schedule(&mut self, name: &str) -> StoreResult<Option<Schedule>> {
        Ok(self.schedules_called(&[name.to_owned()])?.pop())
    }

    pub(super) fn schedule(&mut self, name: &str) -> Result<Schedule> {
        if let Some(schedule) = self.find_schedule(name)? {
            return Ok(schedule);
        }
        let names: Vec<String> = self.values(
            sql!("SELECT name FROM schedules LIMIT {MAX_COMPARED_NAMES}"),
            &[],
        )?;
        Err(Error::ScheduleNotFound {
            name: name.to_owned(),
            hint: suggest(name, &names.iter().map(String::as_str).collect::<Vec<_>>()),
        })
    }

    fn list_schedules(&mut self, rest: &str, params: &[Param<'_>]) -> StoreResult<Vec<Listed>> {
        let sql =
            format!("SELECT name, CAST(octet_length(definition) AS BIGINT) FROM schedules {rest}");
        self.rows(&sql, params, |row| {
            Ok(Listed {
                name: row.take()?,
                bytes: row.take()?,
            })
        })
    }

    /// Reads the schedules `listed`, in that order, until their memory as told by `weigh` fills a page.
    fn page_of(
        &mut self,
        mut listed: &[Listed],
        weigh: impl Fn(&Schedule) -> usize,
    ) -> StoreResult<Vec<Schedule>> {
        let mut page = Vec::new();
        let mut weight = 0;
        while !listed.is_empty() {
            let mut names = Vec::new();
            let mut bytes = 0;
            for next in listed {
                bytes += next.bytes;
                if bytes > RUN_BYTES && !names.is_empty() {
                    break;
                }
                names.push(next.name.clone());
            }
            listed = &listed[names.len()..];

            let run = self.schedules_called(&names)?;
            let mut run: HashMap<String, Schedule> =
                run.into_iter().map(|one| (one.name.clone(), one)).collect();
            for name in &names {
                let Some(schedule) = run.remove(name) else {
                    continue;
                };
                weight += weigh(&schedule);
                page.push(schedule);
                if weight >= PAGE_BYTES {
                    return Ok(page);
                }
            }
        }
        Ok(page)
    }

    /// The record of a schedule's firings, oldest first.
    fn firings(&mut self, name: &str) -> StoreResult<Vec<Firing>> {
        self.rows(
            "SELECT firing FROM firings WHERE schedule = ?1 ORDER BY number",
            params![name],
            |row| {
                Ok(row.take().and_then(parse).unwrap_or_else(|error| Firing {
                    at: Timestamp::UNIX_EPOCH,
                    outcome: Fired::Failed {
                        error: error.to_string(),
                    },
                    key: None,
                }))
            },
        )
    }
}

impl Read for PageOfSchedules {
    type Answer = SchedulePage;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<SchedulePage> {
        let limit = self.limit.min(MAX_LISTED);
        let listed = tx.list_schedules(
            "WHERE name > ?1 ORDER BY name LIMIT ?2",
            params![&self.after, limit + 1],
        )?;
        let schedules = tx.page_of(&listed[..listed.len().min(limit)], |schedule| {
            schedule.weight
        })?;
        let mut next_after = None;
        if schedules.len() < listed.len() {
            next_after = schedules.last().map(|last| last.name.clone());
        }
        Ok(SchedulePage {
            schedules,
            next_after,
        })
    }
}

impl Read for ListSchedules {
    type Answer = Vec<Schedule>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Vec<Schedule>> {
        match self {
            Self::ByName { after, limit } => Ok(PageOfSchedules {
                after: after.clone(),
                limit: *limit,
            }
            .answer(tx)?
            .schedules),
            Self::Soonest(limit) => {
                let listed = tx.list_schedules(
                    "WHERE next_at IS NOT NULL ORDER BY next_at LIMIT ?1",
                    params![*limit],
                )?;
                Ok(tx.page_of(&listed, |schedule| schedule.weight)?)
            }
        }
    }
}

impl Read for GetSchedule {
    type Answer = ScheduleReport;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        Ok(ScheduleReport {
            schedule: tx.schedule(&self.0)?,
            firings: tx.firings(&self.0)?,
        })
    }
}

impl Read for DueSchedules {
    type Answer = Due;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Due> {
        let now = tx.now;
        let sql = "SELECT (SELECT min(next_at) FROM schedules WHERE next_at > ?1),
            (SELECT max(queued) FROM schedules WHERE queued > 0), (SELECT max(moved_at) FROM schedules)";
        let extremes = tx.row(sql, params![now], |row| {
            Ok(Extremes {
                next_at: row.take()?,
                any_queued: row.take::<Option<u32>>()?.is_some(),
                last_move: row.take()?,
            })
        })?;
        let Extremes {
            next_at,
            any_queued,
            last_move,
        } = extremes.unwrap_or_default();

        let mut listed = tx.list_schedules(
            "WHERE next_at <= ?1 ORDER BY next_at LIMIT ?2",
            params![now, MAX_DUE],
        )?;
        if any_queued {
            let job_has_ended = "WHERE queued > 0
                AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = last_job AND completed_at IS NULL) LIMIT ?1";
            listed.extend(tx.list_schedules(job_has_ended, params![MAX_DUE])?);
        }
        if last_move > Some(now) {
            listed
                .extend(tx.list_schedules("WHERE moved_at > ?1 LIMIT ?2", params![now, MAX_DUE])?);
        }
        let mut names = std::collections::HashSet::new();
        listed.retain(|schedule| names.insert(schedule.name.clone()));

        let mut schedules = tx.page_of(&listed, |schedule| schedule.weight_of_turn(now))?;
        for schedule in &mut schedules {
            if schedule.clock_went_back || schedule.fired_until.is_some() {
                schedule.past = Past::of(
                    &tx.firings(&schedule.name)?,
                    schedule.revision <= FIRINGS_KEPT,
                );
            }
        }
        let daemons = if schedules.is_empty() {
            0
        } else {
            tx.daemons()?.len()
        };
        Ok(Due {
            schedules,
            any_queued,
            daemons,
            next_at,
        })
    }
}

impl Read for FailingSchedules {
    type Answer = Vec<FailingSchedule>;

    fn answer(&self, tx: &mut Tx<'_>) -> Result<Self::Answer> {
        let sql = "SELECT s.name, j.status, s.last_job, s.streak FROM schedules s LEFT JOIN jobs j ON j.id = s.last_job
            WHERE s.streak IS NOT NULL ORDER BY s.name LIMIT ?1";
        let failing = tx.rows(sql, params![MAX_DUE], |row| {
            let name = row.take()?;
            let status: Option<JobStatus> = row.take()?;
            let job: Option<&str> = row.take()?;
            let Ok(Some(mut streak)) = row.json::<Option<Streak>>() else {
                return Ok(None);
            };
            // A job's failure is otherwise counted at the next firing.
            if streak.trouble == StreakCause::JobsFail && status == Some(JobStatus::Failed) {
                streak = Streak::after(
                    Some(&streak),
                    StreakCause::JobsFail,
                    job.unwrap_or_default(),
                );
            }
            if !streak.goes_on(status) {
                return Ok(None);
            }
            Ok(Some(FailingSchedule { name, streak }))
        })?;
        Ok(failing.into_iter().flatten().take(MAX_FAILING).collect())
    }
}
