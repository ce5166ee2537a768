//! What a schedule's firings need from outside the scheduler.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;

use super::SharedChannels;
use crate::dag::Dag;
use crate::model::delivery::alert::Alerts;
use crate::model::error::Result;
use crate::model::job::Spec;
use crate::model::post::NewPost;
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
