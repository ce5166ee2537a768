//! Keeping recurring schedules.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use utoipa::ToSchema;

use crate::dag::Dag;
use crate::messages::{
    GetSchedule, ListSchedules, NoteSecretVariables, Nudge, PageOfSchedules, PutSchedule, Replaces,
    SchedulePage, ScheduleReport, Switch, SwitchSchedule,
};
use crate::model::error::Result;
use crate::model::request::{DagFile, ScheduleEdit, ScheduleRequest, ScheduledWork};
use crate::model::revision::Revision;
use crate::model::schedule::{Firing, Schedule};
use crate::model::time::cron::Cron;
use crate::model::time::when;
use crate::service::door::pass_on;
use crate::service::workers::on_another_thread;
use crate::service::{Caller, Request, Service, work_on};

pass_on!(queue: GetSchedule => ScheduleReport, PageOfSchedules => SchedulePage, ListSchedules => Vec<Schedule>);

/// Add a schedule, or replace the one of its name.
#[derive(Debug)]
pub struct AddSchedule(pub ScheduleRequest);

impl Request for AddSchedule {
    type Reply = Schedule;

    async fn run(self, ak: &Service, caller: Caller) -> Result<Schedule> {
        ak.add_schedule(self.0, Replaces::Any, caller).await
    }
}

/// Add a schedule, unless one of its name exists.
#[derive(Debug)]
pub struct AddNewSchedule(pub ScheduleRequest);

impl Request for AddNewSchedule {
    type Reply = Schedule;

    async fn run(self, ak: &Service, caller: Caller) -> Result<Schedule> {
        ak.add_schedule(self.0, Replaces::Nothing, caller).await
    }
}

/// Change a schedule, unless its definition no longer has the revision `seen`.
#[derive(Debug)]
pub struct EditSchedule {
    pub name: String,
    pub edit: ScheduleEdit,
    pub seen: Revision,
}

impl Request for EditSchedule {
    type Reply = Schedule;

    async fn run(self, ak: &Service, caller: Caller) -> Result<Schedule> {
        let Self { name, edit, seen } = self;
        let old = ak.queue.send(GetSchedule(name.clone())).await??.schedule;
        let channels = ak.channels();
        let now = ak.clock.now();
        let bytes = old.weight + edit.body.as_ref().map_or(0, String::len);
        let apply = move || edit.apply(&old.definition, &channels, caller.reach(), now);
        let put = PutSchedule {
            name,
            definition: work_on(bytes, apply).await??,
            replaces: Replaces::Revision(seen),
        };
        ak.put_schedule(put).await
    }
}

impl Service {
    async fn add_schedule(
        &self,
        request: ScheduleRequest,
        replaces: Replaces,
        caller: Caller,
    ) -> Result<Schedule> {
        let dry_run = request.dry_run;
        let mut dag = None;
        let mut bytes = 0;
        match &request.work {
            ScheduledWork::Job { dag: file, .. } => {
                dag = Some(self.read_dag_file(file.clone(), caller).await?)
            }
            ScheduledWork::Post(post) => bytes = post.bytes_to_check(),
        }
        let channels = self.channels();
        let now = self.clock.now();
        let folder = self.dags.clone();
        let find_dag = move |source| match source {
            DagFile::Named(name) => folder.path(&name),
            DagFile::Path(path) => Ok(path),
        };
        let admit = move || request.admit(&channels, caller.reach(), now, find_dag);
        let schedule = work_on(bytes, admit).await??;
        if dry_run {
            return Ok(schedule);
        }

        if let Some(dag) = dag
            && dag.spec().secret_variables().next().is_some()
        {
            self.queue
                .send(NoteSecretVariables(dag.spec().json()))
                .await??;
        }
        let put = PutSchedule {
            name: schedule.name,
            definition: schedule.definition,
            replaces,
        };
        self.put_schedule(put).await
    }

    async fn put_schedule(&self, put: PutSchedule) -> Result<Schedule> {
        let stored = self.queue.send(put).await??;
        self.scheduler.do_send(Nudge);
        Ok(stored)
    }

    async fn read_dag_file(&self, file: DagFile, caller: Caller) -> Result<Dag> {
        match file {
            DagFile::Named(name) => self.dags.get(&name).await,
            DagFile::Path(path) => {
                caller.must_be_local("name a DAG by its path")?;
                on_another_thread(move || Dag::from_file(&path)).await?
            }
        }
    }

    async fn switch_schedule(&self, name: String, switch: Switch) -> Result<Schedule> {
        let schedule = self.queue.send(SwitchSchedule(name, switch)).await??;
        self.scheduler.do_send(Nudge);
        Ok(schedule)
    }
}

/// Let the schedule of this name fire no more until it is resumed.
#[derive(Debug)]
pub struct PauseSchedule(pub String);

impl Request for PauseSchedule {
    type Reply = Schedule;

    async fn run(self, ak: &Service, _: Caller) -> Result<Schedule> {
        ak.switch_schedule(self.0, Switch::Pause).await
    }
}

/// Let the schedule of this name fire again from now on. The pause is not caught up.
#[derive(Debug)]
pub struct ResumeSchedule(pub String);

impl Request for ResumeSchedule {
    type Reply = Schedule;

    async fn run(self, ak: &Service, _: Caller) -> Result<Schedule> {
        ak.switch_schedule(self.0, Switch::Resume).await
    }
}

/// Delete the schedule of this name. What it has queued stays.
#[derive(Debug)]
pub struct RemoveSchedule(pub String);

impl Request for RemoveSchedule {
    type Reply = Schedule;

    async fn run(self, ak: &Service, _: Caller) -> Result<Schedule> {
        ak.switch_schedule(self.0, Switch::Remove).await
    }
}

/// Fire the schedule of this name now, even a paused one, and leave its next firing alone.
#[derive(Debug)]
pub struct TriggerSchedule {
    pub name: String,
    /// If one of the firings on record has this key, that one is the reply, and nothing fires.
    pub key: Option<String>,
    /// If this is given, the firing is refused unless the definition still has this revision.
    pub seen: Option<Revision>,
}

impl TriggerSchedule {
    /// Fires the schedule whatever it holds now.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            key: None,
            seen: None,
        }
    }
}

impl Request for TriggerSchedule {
    type Reply = Firing;

    async fn run(self, ak: &Service, _: Caller) -> Result<Firing> {
        // A schedule that changes between being read and being fired is read again.
        loop {
            let ScheduleReport { schedule, firings } =
                ak.queue.send(GetSchedule(self.name.clone())).await??;
            let has_this_key = |firing: &Firing| firing.key.is_some() && firing.key == self.key;
            if let Some(earlier) = firings.into_iter().find(has_this_key) {
                return Ok(earlier);
            }
            if let Some(seen) = self.seen {
                Replaces::Revision(seen).check(&self.name, Some(&schedule))?;
            }
            if let Some(firing) = ak.calendar.trigger(schedule, self.key.clone()).await? {
                ak.scheduler.do_send(Nudge);
                return Ok(firing);
            }
        }
    }
}

/// When a cron expression would fire.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct CronTimes {
    pub times: Vec<Timestamp>,
    /// The expression in words.
    pub description: String,
}

impl CronTimes {
    /// The first `count` firings of `expression` after the time `from`, which may be `now`. It needs no store.
    pub fn of(
        expression: &str,
        zone: &TimeZone,
        from: &str,
        count: usize,
        now: Timestamp,
    ) -> Result<Self> {
        let cron = Cron::new(expression, zone.clone())?;
        let from = when::parse(from, zone, now)?;
        // An expression that never fires is an error, not an empty list.
        cron.first_after(from)?;
        Ok(Self {
            times: cron.after(from).take(count).collect(),
            description: cron.in_words(),
        })
    }
}
