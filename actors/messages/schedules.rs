//! Storing, changing and firing recurring schedules.

use std::sync::Arc;

use actix::Message;
use jiff::Timestamp;

use crate::model::error::{Error, Result};
use crate::model::revision::Revision;
use crate::model::schedule::{Definition, Firing, Schedule, ScheduleUpdate, ScheduleView, Streak};

/// Add a schedule, or replace the one of that name.
#[derive(Debug, Message)]
#[rtype("Result<Schedule>")]
pub struct PutSchedule {
    pub name: String,
    pub definition: Definition,
    pub replaces: Replaces,
}

/// Which schedule of the same name a new one may take the place of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replaces {
    Any,
    Nothing,
    /// Only one whose definition has this revision.
    Revision(Revision),
}

impl Replaces {
    /// Refuses unless the schedule called `name`, which is `old` now, may be replaced.
    pub(crate) fn check(self, name: &str, old: Option<&Schedule>) -> Result<()> {
        let revision = || old.map(|old| old.definition.revision());
        match self {
            Self::Nothing if old.is_some() => Err(Error::ScheduleExists(name.to_owned())),
            Self::Revision(seen) if revision() != Some(seen) => {
                Err(Error::Changed(format!("schedule {name}")))
            }
            _ => Ok(()),
        }
    }
}

/// A change to whether a schedule fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Pause,
    /// From now on; the pause is never caught up.
    Resume,
    Remove,
}

/// Pauses, resumes or removes the schedule with this name.
#[derive(Debug, Message)]
#[rtype("Result<Schedule>")]
pub struct SwitchSchedule(pub String, pub Switch);

/// Some schedules. There are fewer than were asked for if they are large; [`PageOfSchedules`] says when.
#[derive(Debug, Message)]
#[rtype("Result<Vec<Schedule>>")]
pub enum ListSchedules {
    /// Up to `limit` of those whose name comes after `after`.
    ByName { after: String, limit: usize },
    /// So many of those that fire next.
    Soonest(usize),
}

/// Up to `limit` of the schedules whose name comes after `after`, as far as they fit in a page.
#[derive(Debug, Message)]
#[rtype("Result<SchedulePage>")]
pub struct PageOfSchedules {
    pub after: String,
    pub limit: usize,
}

/// One page of a list of schedules.
#[derive(Debug)]
pub struct SchedulePage {
    pub schedules: Vec<Schedule>,
    /// The `after` of the next page, if there is one.
    pub next_after: Option<String>,
}

/// The first 50 schedules, by name, whose latest firings have gone wrong. It reads no definition.
#[derive(Debug, Message)]
#[rtype("Result<Vec<FailingSchedule>>")]
pub struct FailingSchedules;

#[derive(Clone, Debug, serde::Serialize)]
pub struct FailingSchedule {
    pub name: String,
    #[serde(flatten)]
    pub streak: Streak,
}

impl std::fmt::Display for FailingSchedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "schedule {} {}", self.name, self.streak)
    }
}

/// A schedule and its latest firings, oldest first.
#[derive(Debug, Message)]
#[rtype("Result<ScheduleReport>")]
pub struct GetSchedule(pub String);

/// A schedule with what has come of it.
#[derive(Clone, Debug)]
pub struct ScheduleReport {
    pub schedule: Schedule,
    pub firings: Vec<Firing>,
}

impl From<ScheduleReport> for ScheduleView {
    fn from(report: ScheduleReport) -> Self {
        Self {
            firings: Some(report.firings.into_iter().map(Into::into).collect()),
            ..Self::from(&report.schedule)
        }
    }
}

/// Some of the schedules that have something to do now.
#[derive(Debug, Message)]
#[rtype("Result<Due>")]
pub struct DueSchedules;

/// The schedules that are due, and when the next one will be.
#[derive(Debug, Default)]
pub struct Due {
    pub schedules: Vec<Schedule>,
    pub next_at: Option<Timestamp>,
    /// Some firing waits for a job to end.
    pub any_queued: bool,
    pub daemons: usize,
}

/// Store these turns. The answer says for each whether its schedule was still as it had been read.
#[derive(Debug, Message)]
#[rtype("Result<Vec<bool>>")]
pub struct UpdateSchedules(pub Arc<Vec<ScheduleUpdate>>);
