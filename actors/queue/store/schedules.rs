//! Schedules and the record of their firings.

mod reads;

use std::collections::HashMap;

use super::posts::Placing;
use super::{Tx, Write, to_json};
use crate::messages::{PutSchedule, Switch, SwitchSchedule, UpdateSchedules};
use crate::model::error::{Error, Result};
use crate::model::job::JobStatus;
use crate::model::schedule::{Fired, Firing, Schedule, ScheduleUpdate};
use crate::queue::drivers::{StoreResult, params};
use crate::queue::transfer::holds::BlockedSchedule;

crate::queue::handle_with!(write: PutSchedule, SwitchSchedule, UpdateSchedules);

const FIRINGS_KEPT: i64 = 200;

/// The name under which the attachments of the schedule `name` are held.
fn holder(name: &str) -> String {
    format!("schedule {name}")
}

impl Tx<'_> {
    /// Stores the state of `schedule`, with its revision raised by `steps`.
    fn save_schedule(&mut self, schedule: &Schedule, steps: usize) -> StoreResult {
        let Schedule {
            name,
            next_at,
            revision,
            queued,
            last_job,
            moved_at,
            fired_until,
            ..
        } = schedule;
        let revision = revision + steps as i64;
        let streak = schedule.streak.as_ref().map(to_json).transpose()?;
        let sql = "UPDATE schedules SET next_at = ?2, revision = ?3, queued = ?4, last_job = ?5, moved_at = ?6,
            fired_until = ?7, streak = ?8 WHERE name = ?1";
        self.jobs_changed = true;
        self.db.write_row(
            sql,
            params![
                name,
                *next_at,
                revision,
                *queued,
                last_job.as_ref(),
                *moved_at,
                *fired_until,
                streak.as_ref()
            ],
        )
    }

    /// Stores a change to a schedule that had `queued_before` firings queued, and records those that it has dropped.
    fn save_change(&mut self, schedule: &Schedule, queued_before: u32) -> StoreResult {
        let count = queued_before.saturating_sub(schedule.queued) as usize;
        if count > 0 {
            let firing = Firing::new(self.now, Fired::Dropped { count });
            self.insert_firing(&schedule.name, schedule.revision + 1, &firing)?;
        }
        self.save_schedule(schedule, 1)
    }

    fn insert_firing(&mut self, schedule: &str, number: i64, firing: &Firing) -> StoreResult {
        let sql = "INSERT INTO firings (schedule, number, firing) VALUES (?1, ?2, ?3)";
        self.db
            .write_row(sql, params![schedule, number, &to_json(firing)?])
    }

    /// Moves every schedule past now without firing it.
    pub(super) fn skip_missed_firings(&mut self) -> StoreResult {
        let sql = "SELECT name FROM schedules WHERE next_at <= ?1 OR queued > 0";
        let names: Vec<String> = self.values(sql, params![self.now])?;
        for name in names {
            let Some(mut schedule) = self.find_schedule(&name)? else {
                continue;
            };
            let queued_before = schedule.queued;
            schedule.skip_missed_firings(self.now);
            self.save_change(&schedule, queued_before)?;
        }
        Ok(())
    }

    /// The schedules that start no job because their last one is stopped, each with that job.
    pub(super) fn schedules_behind_stopped_jobs(&mut self) -> StoreResult<Vec<BlockedSchedule>> {
        let sql = "SELECT s.name FROM schedules s JOIN jobs j ON j.id = s.last_job WHERE j.status = ?1 ORDER BY s.name";
        let names: Vec<String> = self.values(sql, params![JobStatus::Stopped])?;
        let mut blocked = Vec::new();
        for name in names {
            if let Some(Schedule {
                definition,
                next_at: Some(_),
                last_job: Some(job),
                ..
            }) = self.find_schedule(&name)?
                && definition.waits_for_its_job()
            {
                blocked.push(BlockedSchedule { name, job });
            }
        }
        Ok(blocked)
    }

    fn take_turn(&mut self, turn: &ScheduleUpdate) -> StoreResult {
        let ScheduleUpdate {
            schedule,
            firings,
            posts,
            jobs,
        } = turn;
        self.save_schedule(schedule, firings.len().max(1))?;
        for (firing, number) in firings.iter().zip(schedule.revision + 1..) {
            self.insert_firing(&schedule.name, number, firing)?;
        }
        if schedule.revision > FIRINGS_KEPT {
            self.db.write_row(
                "DELETE FROM firings WHERE schedule = ?1 AND number <= ?2",
                params![&schedule.name, schedule.revision - FIRINGS_KEPT],
            )?;
        }
        if schedule.clock_went_back {
            // A job that was made by the wrong clock would wait for that time, and the schedule behind it.
            let sql = "UPDATE jobs SET wake_at = ?2 WHERE id = ?1 AND created_at > ?2 AND wake_at <= created_at";
            self.db
                .write(sql, params![schedule.last_job.as_ref(), self.now])?;
        }
        for post in posts {
            self.insert_post(post, Placing::default())?;
        }
        for job in jobs {
            self.insert_job(&job.record, None, &job.spec, &job.context)?;
        }
        Ok(())
    }
}

impl Write for PutSchedule {
    type Answer = Schedule;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Schedule> {
        let Self {
            name,
            definition,
            replaces,
        } = self;
        crate::model::text::check_name(name).map_err(Error::BadName)?;
        let first = definition.cron()?.first_after(tx.now)?;
        let json = definition.to_stored()?;
        let old = tx.find_schedule(name)?;
        replaces.check(name, old.as_ref())?;
        // A definition that was read from the store lacks the bytes of its files, so those must stay held.
        let keeps_files = old.as_ref().is_some_and(|old| {
            old.unreadable.is_none() && old.definition.attachments() == definition.attachments()
        });
        match old {
            None => {
                let sql =
                    "INSERT INTO schedules (name, next_at, moved_at, revision, queued, definition)
                    VALUES (?1, ?2, ?3, 0, 0, ?4)";
                tx.db.write(sql, params![name, first, tx.now, &json])?;
            }
            Some(mut schedule) => {
                tx.db.write(
                    "UPDATE schedules SET definition = ?2 WHERE name = ?1",
                    params![name, &json],
                )?;
                let queued_before = schedule.queued;
                schedule.replace(definition.clone(), tx.now)?;
                tx.save_change(&schedule, queued_before)?;
            }
        }
        if !keeps_files {
            tx.release_files(&[holder(name)])?;
            tx.hold_files(&holder(name), definition.attachments())?;
        }
        tx.jobs_changed = true;
        tx.schedule(name)
    }
}

impl Write for SwitchSchedule {
    type Answer = Schedule;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Schedule> {
        let Self(name, switch) = self;
        let mut schedule = tx.schedule(name)?;
        let queued_before = schedule.queued;
        match switch {
            Switch::Pause => schedule.pause(),
            Switch::Resume => {
                let was_paused = schedule.resume(tx.now)?;
                if !was_paused {
                    return Ok(schedule);
                }
            }
            Switch::Remove => {
                tx.db
                    .write("DELETE FROM schedules WHERE name = ?1", params![name])?;
                tx.db
                    .write("DELETE FROM firings WHERE schedule = ?1", params![name])?;
                tx.release_files(&[holder(name)])?;
            }
        }
        tx.save_change(&schedule, queued_before)?;
        Ok(schedule)
    }
}

impl Write for UpdateSchedules {
    type Answer = Vec<bool>;

    fn apply(&self, tx: &mut Tx<'_>) -> Result<Vec<bool>> {
        let names: Vec<String> = self
            .0
            .iter()
            .map(|turn| turn.schedule.name.clone())
            .collect();
        let sql = "SELECT name, revision FROM schedules WHERE name IN LIST(?1)";
        let revisions: HashMap<String, i64> = tx.map(sql, params![&names[..]])?;
        let mut taken = Vec::with_capacity(self.0.len());
        for turn in self.0.iter() {
            let is_current = revisions.get(&turn.schedule.name) == Some(&turn.schedule.revision);
            if is_current {
                tx.take_turn(turn)?;
            }
            taken.push(is_current);
        }
        Ok(taken)
    }
}
