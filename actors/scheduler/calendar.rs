//! Firing recurring schedules: read those that are due, decide their turns, and have the queue store them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use actix::Recipient;
use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::{error, info, warn};

use crate::messages::{DueSchedules, NextCheck, Subject, UpdateSchedules};
use crate::model::error::{ContentError, Error, Result};
use crate::model::job::{JobRecord, Spec};
use crate::model::panics;
use crate::model::post::NewPost;
use crate::model::schedule::{Action, Fired, Firing, MakeJob, NewJob, Schedule, ScheduleUpdate};
use crate::model::text::excerpt;
use crate::model::time::clock::{Clock, Moment};

/// How long a daemon that lacks a DAG's file leaves its firing to the others.
const LEAVE_TO_OTHERS: Duration = Duration::from_secs(15);
/// Daemons whose clocks disagree would otherwise move a schedule back and forth without a pause.
const REWIND_INTERVAL: Duration = Duration::from_secs(5);
const MAX_ERROR_CHARS: usize = 4000;

/// What firing a schedule needs from the rest of the program.
pub trait FiringSupport: Send + Sync {
    fn read_dag(&self, file: &Path) -> Result<Spec>;
    /// The alert for a schedule that could not fire, if one is wanted.
    fn alert(&self, schedule: &str, error: &str, now: Timestamp) -> Option<NewPost>;
}

#[derive(Clone)]
pub struct Calendar {
    pub clock: Clock,
    pub due: Recipient<DueSchedules>,
    pub update_schedules: Recipient<UpdateSchedules>,
    pub support: Arc<dyn FiringSupport>,
}

/// What the scheduler must do once the due schedules have fired.
pub struct FiringResult {
    /// When to look at the schedules again.
    pub next_check: NextCheck,
    pub jobs_may_be_due: bool,
}

impl FiringResult {
    /// Asks for another try soon. Jobs may have been stored before the failure.
    pub(super) fn after_failure() -> Self {
        Self {
            next_check: NextCheck {
                subject: Subject::Schedules,
                contested: true,
                ..NextCheck::default()
            },
            jobs_may_be_due: true,
        }
    }
}

/// What came of a turn that the queue has stored.
struct StoredTurn {
    last_firing: Option<Firing>,
    jobs_may_be_due: bool,
}

impl Calendar {
    /// Fires every schedule that is due.
    pub async fn fire_due(&self, running_since: Timestamp) -> Result<FiringResult> {
        let mut jobs_may_be_due = false;
        loop {
            let due = self.due.send(DueSchedules).await??;
            let now = self.clock.now();
            let any_is_due = !due.schedules.is_empty();
            let has_peers = due.daemons > 1;
            let mut schedules = due.schedules;
            if has_peers {
                schedules.retain(|schedule| !is_left_to_other_daemons(schedule, now));
            }
            if schedules.is_empty() {
                let next_check = NextCheck {
                    subject: Subject::Schedules,
                    next_due: due.next_at,
                    resumes_at: None,
                    contested: due.any_queued || any_is_due,
                };
                return Ok(FiringResult {
                    next_check,
                    jobs_may_be_due,
                });
            }
            let turns = self
                .decide_and_store(schedules, move |turn, make_job| {
                    turn.advance(running_since, now, make_job)
                })
                .await?;
            jobs_may_be_due |= turns.iter().any(|turn| turn.jobs_may_be_due);
        }
    }

    /// Fires `schedule` now, and leaves its next time alone. Returns `None` if the schedule changed meanwhile.
    pub async fn trigger(&self, schedule: Schedule, key: Option<String>) -> Result<Option<Firing>> {
        if schedule.unreadable.is_some()
            && let Some(problem) = schedule.problem()
        {
            return Err(
                ContentError::Format(format!("schedule {} {problem}", schedule.name)).into(),
            );
        }
        let now = self.clock.now();
        let fire = move |mut turn: ScheduleUpdate, make_job: &mut MakeJob<'_>| {
            turn.fire(now, now, make_job);
            for firing in &mut turn.firings {
                firing.key.clone_from(&key);
            }
            turn
        };
        let mut turns = self.decide_and_store(vec![schedule], fire).await?;
        Ok(turns.pop().and_then(|turn| turn.last_firing))
    }

    /// Decides a turn for each schedule, and has the queue store them. A turn whose schedule changed meanwhile is left
    /// out of the result.
    async fn decide_and_store(
        &self,
        schedules: Vec<Schedule>,
        decide: impl Fn(ScheduleUpdate, &mut MakeJob<'_>) -> ScheduleUpdate + Send + 'static,
    ) -> Result<Vec<StoredTurn>> {
        let support = self.support.clone();
        let now = self.clock.now();
        // Deciding reads DAG files, so it must not run on the actors' thread.
        let deciding =
            tokio::task::spawn_blocking(move || decide_turns(schedules, decide, &*support, now));
        let turns = Arc::new(deciding.await.map_err(|_| Error::Stopped)?);

        let were_stored = self
            .update_schedules
            .send(UpdateSchedules(turns.clone()))
            .await??;
        let mut stored = Vec::new();
        for (turn, was_stored) in turns.iter().zip(were_stored) {
            if was_stored {
                log_firings(turn);
                stored.push(StoredTurn {
                    last_firing: turn.firings.last().cloned(),
                    jobs_may_be_due: !turn.jobs.is_empty() || turn.schedule.clock_went_back,
                });
            }
        }
        Ok(stored)
    }
}

/// Whether a daemon that shares its store with others should not touch a due schedule yet.
fn is_left_to_other_daemons(schedule: &Schedule, now: Timestamp) -> bool {
    let would_rewind = schedule.clock_went_back && schedule.next_at.is_some_and(|at| at > now);
    if would_rewind {
        let is_recent = |at| at <= now && now.after(at) < REWIND_INTERVAL;
        return schedule.past.rewound_at.is_some_and(is_recent);
    }
    let lacks_file =
        matches!(&schedule.definition.action, Action::Job { file, .. } if !file.exists());
    lacks_file
        && schedule
            .next_at
            .is_some_and(|at| now.after(at) <= LEAVE_TO_OTHERS)
}

fn decide_turns(
    schedules: Vec<Schedule>,
    decide: impl Fn(ScheduleUpdate, &mut MakeJob<'_>) -> ScheduleUpdate,
    support: &dyn FiringSupport,
    now: Timestamp,
) -> Vec<ScheduleUpdate> {
    let mut maker = JobMaker {
        support,
        now,
        dags: HashMap::new(),
    };
    let mut turns = Vec::with_capacity(schedules.len());
    for schedule in schedules {
        let mut turn = decide(
            ScheduleUpdate::new(schedule),
            &mut |file, context, from_api| maker.make(file, context, from_api),
        );
        if let Some(firing) = turn.firings.last()
            && let Fired::Failed { error } = &firing.outcome
            && let Some(alert) = support.alert(&turn.schedule.name, error, now)
        {
            turn.posts.push(alert);
        }
        turns.push(turn);
    }
    turns
}

/// Makes the jobs of one batch of turns. It reads each DAG file once, however many firings need it.
struct JobMaker<'a> {
    support: &'a dyn FiringSupport,
    now: Timestamp,
    dags: HashMap<DagKey, Result<LoadedDag, String>>,
}

#[derive(PartialEq, Eq, Hash)]
struct DagKey {
    file: PathBuf,
    from_api: bool,
}

struct LoadedDag {
    spec: Spec,
    json: Arc<str>,
}

impl JobMaker<'_> {
    fn make(
        &mut self,
        file: &Path,
        overrides: &Map<String, Value>,
        from_api: bool,
    ) -> Result<NewJob, String> {
        let load = || {
            let spec = Spec {
                from_api,
                ..read_dag(self.support, file)?
            };
            Ok(LoadedDag {
                json: spec.json(),
                spec,
            })
        };
        let key = DagKey {
            file: file.to_owned(),
            from_api,
        };
        match self.dags.entry(key).or_insert_with(load) {
            Ok(LoadedDag { spec, json }) => Ok(NewJob {
                record: JobRecord::new(spec, self.now),
                spec: json.clone(),
                context: spec.context_with(overrides.clone()),
            }),
            Err(error) => Err(error.clone()),
        }
    }
}

/// Reads a DAG file so that whatever is wrong with it fails only its own firing.
fn read_dag(support: &dyn FiringSupport, file: &Path) -> Result<Spec, String> {
    // Opening a pipe would wait for ever.
    if file.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(format!("{} is not a regular file", file.display()));
    }
    match panics::catch(|| support.read_dag(file)) {
        Ok(Ok(spec)) => Ok(spec),
        Ok(Err(error)) => Err(error.to_string().chars().take(MAX_ERROR_CHARS).collect()),
        Err(panic) => Err(format!(
            "{} met a bug in ak's reader: {}",
            file.display(),
            excerpt(&panic, MAX_ERROR_CHARS)
        )),
    }
}

fn log_firings(turn: &ScheduleUpdate) {
    let schedule = turn.schedule.name.as_str();
    for Firing { at, outcome, .. } in &turn.firings {
        match outcome {
            Fired::Posted { ids } => {
                for id in ids {
                    info!(schedule, %at, id = &*id.0, "schedule fired");
                }
            }
            Fired::Started { id } => info!(schedule, %at, job = &*id.0, "schedule fired"),
            Fired::Queued => info!(schedule, %at, "firing queued behind the last job"),
            Fired::Overlapped => warn!(schedule, %at, "firing skipped, the last job has not ended"),
            Fired::Missed { count } => {
                warn!(schedule, since = %at, skipped = count, "missed firings skipped");
            }
            Fired::Failed { error } => error!(schedule, %at, error, "schedule failed to fire"),
            Fired::Rewound { from } => {
                warn!(schedule, %from, "the clock went back; next firing brought forward");
            }
            Fired::Dropped { count } => warn!(schedule, count, "queued firings dropped"),
            Fired::Repeated => {
                warn!(schedule, %at, "firing skipped, it fired before the clock went back");
            }
        }
    }
}
