//! What becomes of a schedule when it is replaced, paused, resumed or restored.

use jiff::Timestamp;

use super::{Definition, Schedule};
use crate::model::error::{ContentError, Result};

impl Schedule {
    /// Gives the schedule a new definition. One that was paused by hand stays paused.
    pub fn replace(&mut self, definition: Definition, now: Timestamp) -> Result<()> {
        let first = definition.cron()?.first_after(now)?;
        let was_paused_by_hand = self.next_at.is_none() && self.streak.is_none();
        let has_same_times =
            self.definition.cron == definition.cron && self.definition.zone == definition.zone;
        let next_at = match self.next_at {
            None if was_paused_by_hand => None,
            // The same times again, as from a script that runs at boot, must not lose a firing that is owed.
            Some(owed) if has_same_times => Some(owed.min(first)),
            _ => Some(first),
        };
        self.pause();
        self.definition = definition;
        self.next_at = next_at;
        self.moved_at = now;
        Ok(())
    }

    pub fn pause(&mut self) {
        self.fired_until = self.fired_until.max(self.next_at);
        self.next_at = None;
        self.queued = 0;
        self.streak = None;
    }

    /// Lets a paused schedule fire from `now` on. It returns `false` if the schedule was not paused.
    pub fn resume(&mut self, now: Timestamp) -> Result<bool> {
        if self.unreadable.is_some()
            && let Some(problem) = self.problem()
        {
            let name = &self.name;
            return Err(ContentError::Format(format!("schedule {name} {problem}")).into());
        }
        if self.next_at.is_some() {
            return Ok(false);
        }
        self.next_at = Some(self.definition.cron()?.first_after(now)?);
        self.moved_at = now;
        self.streak = None;
        Ok(true)
    }

    /// Moves the schedule past `now` without firing it.
    pub fn skip_missed_firings(&mut self, now: Timestamp) {
        // One that cannot fire stays due, so that its next turn reports it.
        if let Ok(cron) = self.definition.cron()
            && self.next_at.is_some()
        {
            self.next_at = cron.after(now).next();
            self.moved_at = now;
        }
        self.queued = 0;
    }
}
