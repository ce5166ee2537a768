//! A recurring schedule as it is asked for.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::post::{PostRequest, Reach};
use crate::model::channel::Channels;
use crate::model::error::{Error, Result};
use crate::model::post::NewPost;
use crate::model::schedule::{Action, CatchUp, Definition, Overlap, Schedule};
use crate::model::text::check_name;
use crate::model::time::cron::Cron;
use crate::model::time::when;

/// A schedule to add. One that has its name is replaced.
#[derive(Clone, Debug)]
pub struct ScheduleRequest {
    pub name: String,
    pub cron: String,
    /// The default is the config's zone, or else the system's.
    pub timezone: Option<String>,
    pub catch_up: CatchUp,
    pub overlap: Overlap,
    pub work: ScheduledWork,
    /// Checks the schedule and shows it, but stores nothing.
    pub dry_run: bool,
}

/// What a schedule does at each firing.
#[derive(Clone, Debug)]
pub enum ScheduledWork {
    Post(Box<PostRequest>),
    Job {
        dag: DagFile,
        context: Map<String, Value>,
    },
}

/// The file that a schedule reads again at each firing.
#[derive(Clone, Debug)]
pub enum DagFile {
    /// The file `dags/NAME.yaml` in the home.
    Named(String),
    /// Any file. Only a local caller may name one.
    Path(PathBuf),
}

impl ScheduleRequest {
    /// The schedule as it would be stored now. `find_dag` gives the path of a DAG that has been checked.
    pub fn admit(
        self,
        channels: &Channels,
        reach: Reach,
        now: Timestamp,
        find_dag: impl FnOnce(DagFile) -> Result<PathBuf>,
    ) -> Result<Schedule> {
        let zone = channels.settings.zone(self.timezone.as_deref())?;
        let first_firing = Cron::new(&self.cron, zone.clone())?.first_after(now)?;
        check_name(&self.name).map_err(Error::BadName)?;
        let zone = when::zone_name(&zone).to_owned();
        let action = match self.work {
            ScheduledWork::Post(post) => {
                let mut posts = admit_recurring(*post, channels, reach, now)?;
                for post in &mut posts {
                    post.zone = Some(zone.clone());
                }
                Action::Posts(posts)
            }
            ScheduledWork::Job { dag, context } => {
                let path = find_dag(dag)?;
                let file = std::path::absolute(&path).map_err(Error::file("find", &path))?;
                Action::Job { file, context }
            }
        };
        let definition = Definition {
            cron: self.cron,
            zone,
            catch_up: self.catch_up,
            overlap: self.overlap,
            action,
            from_api: reach == Reach::PublicOnly,
        };
        // This refuses a definition that could not be stored, also in a dry run.
        definition.to_stored()?;
        Ok(Schedule::new(self.name, definition, Some(first_firing)))
    }
}

fn admit_recurring(
    post: PostRequest,
    channels: &Channels,
    reach: Reach,
    now: Timestamp,
) -> Result<Vec<NewPost>> {
    let refuse = |problem: &str| Err(Error::BadRequest(format!("a recurring post {problem}")));
    if post.key.is_some() {
        return refuse("cannot have a `key`");
    }
    if post.has_time() {
        return refuse("takes its times from `cron`, so it cannot have `scheduled_at`");
    }
    if post.expires_at.is_some() {
        return refuse("cannot have `expires_at`; give `expires_after`");
    }
    post.admit(channels, reach, now)
}
