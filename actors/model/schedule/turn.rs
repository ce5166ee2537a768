//! The rules for which of a schedule's times fire.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{
    Action, CatchUp, Fired, Firing, MAX_BACKLOG, MISSED_AFTER, Overlap, Schedule, Streak,
    StreakCause,
};
use crate::model::job::{JobRecord, JobStatus};
use crate::model::post::{NewPost, Origin, PostId};
use crate::model::time::clock::Moment;
use crate::model::time::cron::Cron;

/// Missed firings are counted only up to this number, because a schedule may fire every second.
const MAX_COUNTED: usize = 10_000;
/// About the most memory that the firings of one turn take. The rest follow in the next.
const MAX_TURN_BYTES: usize = 16 << 20;
/// If the record of firings is too short to say what has fired, a step back up to this long is waited out.
const SMALL_STEP_BACK: Duration = Duration::from_secs(3 * 3600);

/// A job for a daemon to take.
#[derive(Clone, Debug)]
pub struct NewJob {
    pub record: JobRecord,
    /// Its definition, as JSON.
    pub spec: Arc<str>,
    pub context: Arc<Value>,
}

/// All that a schedule does at one moment, which is stored in one transaction or not at all.
#[derive(Clone, Debug)]
pub struct ScheduleUpdate {
    /// The schedule after the turn. Its `revision` is still the one that the turn was decided on.
    pub schedule: Schedule,
    pub firings: Vec<Firing>,
    pub posts: Vec<NewPost>,
    pub jobs: Vec<NewJob>,
}

/// Makes a job from a DAG file, a context and whether that came from the API, or says why it cannot.
pub type MakeJob<'a> =
    dyn FnMut(&std::path::Path, &Map<String, Value>, bool) -> Result<NewJob, String> + 'a;

impl ScheduleUpdate {
    pub fn new(schedule: Schedule) -> Self {
        Self {
            schedule,
            firings: Vec::new(),
            posts: Vec::new(),
            jobs: Vec::new(),
        }
    }

    /// Fires what is due, in a process that has been `running_since`, and moves the next time forward.
    pub fn advance(
        mut self,
        running_since: Timestamp,
        now: Timestamp,
        make_job: &mut MakeJob<'_>,
    ) -> Self {
        self.schedule.moved_at = now;
        if let Some(problem) = self.schedule.unreadable.clone() {
            self.pause(StreakCause::Unreadable, &problem, now);
            return self;
        }
        if self.schedule.queued > 0 && !self.schedule.last_job_is_open {
            self.schedule.queued -= 1;
            self.run_action(now, now, make_job);
        }
        let Some(next_at) = self.schedule.next_at else {
            return self;
        };
        match self.schedule.definition.cron() {
            Err(error) => self.pause(StreakCause::PausedByError, &error.to_string(), now),
            Ok(cron) if next_at <= now => {
                self.fire_due(&cron, next_at, running_since, now, make_job);
            }
            Ok(cron) if self.schedule.clock_went_back => self.rewind(&cron, next_at, now),
            Ok(_) => {}
        }
        self
    }

    fn pause(&mut self, trouble: StreakCause, problem: &str, now: Timestamp) {
        let count = std::mem::take(&mut self.schedule.queued) as usize;
        if count > 0 {
            self.firings
                .push(Firing::new(now, Fired::Dropped { count }));
        }
        if self.schedule.next_at.is_some() {
            self.schedule.next_at = None;
            let streak = Streak::after(None, trouble, problem);
            self.firings.push(Firing::new(
                now,
                Fired::Failed {
                    error: format!("it {streak}"),
                },
            ));
            self.schedule.streak = Some(streak);
        }
    }

    /// After the clock has been set back, moves the next time to the first one ahead that has not fired.
    fn rewind(&mut self, cron: &Cron, next_at: Timestamp, now: Timestamp) {
        let past = &self.schedule.past;
        let mut ahead = cron.after(now).take_while(|at| *at < next_at);
        let Some(first) = ahead.find(|at| !past.fired.contains(at)) else {
            return;
        };
        let is_unknown = past
            .known_since
            .is_some_and(|known_since| first < known_since);
        let latest = past.fired.last().copied().unwrap_or(next_at);
        if is_unknown && latest.after(now) <= SMALL_STEP_BACK {
            return;
        }
        self.schedule.next_at = Some(first);
        self.schedule.fired_until = self.schedule.fired_until.max(Some(next_at));
        self.firings
            .push(Firing::new(now, Fired::Rewound { from: next_at }));
    }

    fn fire_due(
        &mut self,
        cron: &Cron,
        first: Timestamp,
        running_since: Timestamp,
        now: Timestamp,
        make_job: &mut MakeJob<'_>,
    ) {
        let due = due_times(cron, first, now);
        let is_on_time = due
            .last()
            .is_some_and(|last| *last >= running_since && now.after(*last) <= MISSED_AFTER);
        let kept = match self.schedule.definition.catch_up {
            CatchUp::All => MAX_BACKLOG,
            CatchUp::Latest => 1,
            CatchUp::None if is_on_time => 1,
            CatchUp::None => 0,
        };
        let missed = due.len().saturating_sub(kept);
        if missed > 0 {
            self.firings
                .push(Firing::new(first, Fired::Missed { count: missed }));
        }

        let most_firings = (MAX_TURN_BYTES / self.schedule.weight.max(1)).max(1);
        for at in due[missed..].iter().take(most_firings) {
            if self.schedule.past.fired.contains(at) {
                self.firings.push(Firing::new(*at, Fired::Repeated));
            } else {
                self.fire(*at, now, make_job);
            }
        }
        self.schedule.next_at = due[missed..]
            .get(most_firings)
            .copied()
            .or_else(|| cron.after(now).next());
        if self.schedule.next_at >= self.schedule.fired_until {
            self.schedule.fired_until = None;
        }
    }

    /// One firing for the time `at`, as the overlap rule allows.
    pub fn fire(&mut self, at: Timestamp, now: Timestamp, make_job: &mut MakeJob<'_>) {
        let schedule = &mut self.schedule;
        if !schedule.last_job_is_open || !schedule.definition.waits_for_its_job() {
            self.run_action(at, now, make_job);
            return;
        }
        let may_queue = schedule.definition.overlap == Overlap::Queue
            && (schedule.queued as usize) < MAX_BACKLOG;
        let outcome = if may_queue {
            schedule.queued += 1;
            Fired::Queued
        } else {
            Fired::Overlapped
        };
        self.firings.push(Firing::new(at, outcome));
        if let Some(job) = self.last_job_in(JobStatus::Stopped) {
            self.note_trouble(StreakCause::BehindStoppedJob, &job);
        }
    }

    fn last_job_in(&self, status: JobStatus) -> Option<String> {
        let job = self.schedule.last_job.as_ref()?;
        (self.schedule.last_job_status == Some(status)).then(|| job.to_string())
    }

    /// Adds `trouble` to the streak. A paused schedule keeps none: it fires only by hand, and that user sees the outcome.
    fn note_trouble(&mut self, trouble: StreakCause, detail: &str) {
        if self.schedule.next_at.is_some() {
            self.schedule.streak = Some(Streak::after(
                self.schedule.streak.as_ref(),
                trouble,
                detail,
            ));
        }
    }

    fn run_action(&mut self, at: Timestamp, now: Timestamp, make_job: &mut MakeJob<'_>) {
        let definition = &self.schedule.definition;
        let outcome = match &definition.action {
            Action::Posts(patterns) => {
                let posts: Vec<NewPost> = patterns
                    .iter()
                    .map(|pattern| self.copy_of(pattern, at, now))
                    .collect();
                let ids = posts.iter().map(|post| post.id.clone()).collect();
                self.posts.extend(posts);
                Fired::Posted { ids }
            }
            Action::Job { file, context } => match make_job(file, context, definition.from_api) {
                Ok(job) => self.start(job),
                Err(error) => {
                    self.note_trouble(StreakCause::FailsToFire, &error);
                    Fired::Failed { error }
                }
            },
        };
        self.firings.push(Firing::new(at, outcome));
    }

    fn copy_of(&self, pattern: &NewPost, at: Timestamp, now: Timestamp) -> NewPost {
        let expires_at = pattern
            .expires_at
            .map(|expiry| at.plus(expiry.after(pattern.scheduled_at)));
        let mut post = NewPost {
            id: PostId::generate(),
            scheduled_at: at,
            expires_at,
            created_at: now,
            ..pattern.clone()
        };
        post.content.details.origin = Some(Origin::Schedule(self.schedule.name.clone()));
        post
    }

    fn start(&mut self, mut job: NewJob) -> Fired {
        if let Some(job) = self.last_job_in(JobStatus::Failed) {
            self.note_trouble(StreakCause::JobsFail, &job);
        } else if self.schedule.next_at.is_some() {
            self.schedule.streak = None;
        }
        let id = job.record.id.clone();
        self.schedule.last_job = Some(id.clone());
        self.schedule.last_job_is_open = true;
        self.schedule.last_job_status = Some(JobStatus::Running);
        job.record.schedule = Some(self.schedule.name.clone());
        self.jobs.push(job);
        Fired::Started { id }
    }
}

/// The times of `cron` from `first` up to `now`. If there are very many, those between the first [`MAX_COUNTED`] and the
/// last [`MAX_BACKLOG`] are left out.
fn due_times(cron: &Cron, first: Timestamp, now: Timestamp) -> Vec<Timestamp> {
    let later = cron.after(first).take_while(|at| *at <= now);
    let mut due: Vec<Timestamp> = std::iter::once(first)
        .chain(later)
        .take(MAX_COUNTED)
        .collect();
    if due.len() == MAX_COUNTED {
        let counted_until = due[MAX_COUNTED - 1];
        let latest: Vec<Timestamp> = cron
            .until(now)
            .take(MAX_BACKLOG)
            .take_while(|at| *at > counted_until)
            .collect();
        due.extend(latest.into_iter().rev());
    }
    due
}
