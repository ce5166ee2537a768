//! Adding and triggering schedules, and what their firings need from the rest.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;

use super::{Service, SharedChannels};
use crate::dag::Dag;
use crate::messages::{
    GetSchedule, NoteSecretVariables, Nudge, PutSchedule, Switch, SwitchSchedule,
};
use crate::model::delivery::alert::Alerts;
use crate::model::error::Result;
use crate::model::job::Spec;
use crate::model::post::NewPost;
use crate::model::schedule::{Action, Definition, Firing, Schedule};
use crate::scheduler::FiringSupport;

pub(super) struct ScheduleSupport {
    pub channels: SharedChannels,
    pub alerts: Mutex<Alerts>,
}

impl FiringSupport for ScheduleSupport {
    fn read_dag(&self, file: &Path) -> Result<Spec> {
        Ok(Dag::from_file(file)?.spec().clone())
    }

    fn alert(&self, schedule: &str, error: &str, now: Timestamp) -> Option<NewPost> {
        let channels = self
            .channels
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        self.alerts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .schedule_failed(&channels, schedule, error, now)
    }
}

impl Service {
    /// Adds a schedule, or replaces the one called `name`.
    pub async fn put_schedule(&self, name: String, definition: Definition) -> Result<Schedule> {
        if let Action::Job { file, .. } = &definition.action {
            let file = file.clone();
            // A file that cannot be read is reported when the schedule fires.
            if let Ok(Ok(dag)) = tokio::task::spawn_blocking(move || Dag::from_file(&file)).await
                && dag.spec().secret_variables().next().is_some()
            {
                self.queue
                    .send(NoteSecretVariables(dag.spec().json()))
                    .await??;
            }
        }
        let schedule = self.queue.send(PutSchedule { name, definition }).await??;
        self.scheduler.do_send(Nudge);
        Ok(schedule)
    }

    /// Pauses, resumes or removes a schedule.
    pub async fn switch_schedule(&self, name: String, switch: Switch) -> Result<Schedule> {
        self.queue
            .send(SwitchSchedule(name, switch))
            .await?
            .inspect(|_| self.scheduler.do_send(Nudge))
    }

    /// Fires a schedule now, even a paused one, and leaves its next firing alone.
    pub async fn trigger(&self, name: &str) -> Result<Firing> {
        loop {
            let (schedule, _) = self.queue.send(GetSchedule(name.to_owned())).await??;
            if let Some(firing) = self.calendar.trigger(schedule).await? {
                self.scheduler.do_send(Nudge);
                return Ok(firing);
            }
        }
    }
}
