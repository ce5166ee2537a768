//! Checking the store: for the requests to this process's jobs and, as a daemon, for jobs that are due.

use std::collections::HashSet;

use actix::prelude::*;
use jiff::Timestamp;
use tracing::{error, info, warn};

use super::DagRegistryActor;
use super::intake::Disposition;
use super::live::{Asker, LiveJob};
use super::loading::Purpose;
use crate::messages::{CheckJobs, ClaimJobs, Claimed, StoredRequest, TickCause};
use crate::model::error::Error;
use crate::model::job::{JobEvent, JobId, JobRecord, Parked, StoredJob};
use crate::model::owner::{Lease, OwnerId};

/// Few at a time, so that daemons which look at once each get some.
const CLAIM_AT_ONCE: usize = 16;
/// While so many jobs have a task at work, no more are claimed.
const MAX_BUSY_JOBS: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum CheckProgress {
    #[default]
    Idle,
    /// A check is to start at the end of the present commit.
    Wanted,
    UnderWay,
    /// Something has happened since it started, so another follows it.
    UnderWayAndOutdated,
}

/// What the last check found, and whether another is needed.
#[derive(Default)]
pub struct Claims {
    progress: CheckProgress,
    more_to_claim: bool,
    /// Who this process was at its last check.
    owner: Option<OwnerId>,
    pub next_wake: Option<Timestamp>,
    pub contested: bool,
    has_failed: bool,
    /// What the parked jobs of the store wait for.
    pub parked: HashSet<Parked>,
    /// What this process has found that it lacks, until the next poll or reload.
    pub lacking: HashSet<Parked>,
    /// Jobs that another daemon cannot run for another reason. The two would otherwise pass them to and fro.
    declined: HashSet<JobId>,
    /// Jobs that have been taken, and are being read.
    pub loading: HashSet<JobId>,
}

impl Claims {
    pub fn is_checking(&self) -> bool {
        matches!(
            self.progress,
            CheckProgress::UnderWay | CheckProgress::UnderWayAndOutdated
        )
    }

    pub fn want_check(&mut self) {
        self.progress = if self.is_checking() {
            CheckProgress::UnderWayAndOutdated
        } else {
            CheckProgress::Wanted
        };
    }

    /// Gives the jobs that this process could not run another chance.
    pub fn forget_lacks(&mut self) {
        self.lacking.clear();
        self.declined.clear();
    }

    fn note_failure(&mut self, error: &Error) {
        if !self.has_failed {
            error!(%error, "jobs cannot be loaded");
        }
        self.has_failed = true;
        // This makes the scheduler ask for another look soon.
        self.contested = true;
        self.more_to_claim = false;
    }

    /// Notes that `job` has gone back to the store.
    pub fn note_release(&mut self, job: &JobRecord) {
        self.parked.extend(job.parked.clone());
        if job.wake_at.is_some() || self.more_to_claim {
            self.want_check();
        }
    }

    /// Notes that a job, which was parked for `before`, cannot run here for `reason`. Returns whether that is news.
    pub fn decline(&mut self, id: &JobId, before: Option<&Parked>, reason: &Parked) -> bool {
        if matches!(before, Some(other @ Parked::Lacks(_)) if other != reason) {
            self.declined.insert(id.clone());
        }
        self.lacking.insert(reason.clone());
        before != Some(reason)
    }
}

impl DagRegistryActor {
    fn takes_jobs(&self) -> bool {
        self.is_daemon && self.draining.is_none()
    }

    fn claim_limit(&self) -> usize {
        if !self.takes_jobs() {
            return 0;
        }
        let busy = self.jobs.values().filter(|job| job.is_busy()).count();
        MAX_BUSY_JOBS.saturating_sub(busy).min(CLAIM_AT_ONCE)
    }

    /// Checks the store if a job has been released, or there is room now for one that is parked.
    pub(super) fn check_store_if_worthwhile(&mut self, ctx: &mut Context<Self>) {
        if self.is_daemon
            && (self.claims.progress == CheckProgress::Wanted || self.has_room_for_parked_job())
        {
            self.check_store(ctx);
        }
    }

    fn has_room_for_parked_job(&self) -> bool {
        if self.claims.parked.is_empty() {
            return false;
        }
        let capacity = self.capacity();
        self.claims
            .parked
            .iter()
            .any(|reason| capacity.can_unpark(reason))
            && self.claim_limit() > 0
    }

    pub(super) fn check_store(&mut self, ctx: &mut Context<Self>) {
        if self.claims.is_checking() {
            self.claims.want_check();
            return;
        }
        self.claims.progress = CheckProgress::UnderWay;
        let limit = self.claim_limit();
        let claim = ClaimJobs {
            limit,
            except: self.jobs_not_to_claim(),
            capacity: self.capacity(),
            as_owner: self.claims.owner,
            trouble: self.trouble(),
        };
        let answer = self.resources.store.claim.send(claim).into_actor(self);
        ctx.spawn(answer.map(move |answer, this, ctx| {
            match answer.unwrap_or(Err(Error::Stopped)) {
                Ok(claimed) => this.take_in(claimed, ctx),
                Err(error) => this.claims.note_failure(&error),
            }
            let is_outdated = this.claims.progress == CheckProgress::UnderWayAndOutdated;
            this.claims.progress = CheckProgress::Idle;
            this.tell_scheduler();
            this.tell_drained();
            if is_outdated || (this.claims.more_to_claim && limit > 0) {
                this.check_store(ctx);
            }
        }));
    }

    fn jobs_not_to_claim(&self) -> Vec<String> {
        // A copy that is leaving, or has lost its lease, must be gone before the job is taken again.
        let stale = self
            .jobs
            .iter()
            .filter(|(_, job)| job.leaving || job.lease_has_lapsed())
            .map(|(id, _)| id);
        let ids = stale
            .chain(&self.claims.declined)
            .chain(&self.claims.loading)
            .chain(self.isolation.jobs());
        ids.map(ToString::to_string).collect()
    }

    fn take_in(&mut self, claimed: Claimed, ctx: &mut Context<Self>) {
        self.claims.more_to_claim = self.takes_jobs() && claimed.may_be_more;
        let claims = &mut self.claims;
        if claims.has_failed {
            info!("jobs can be loaded again");
            claims.has_failed = false;
        }
        claims.next_wake = if self.is_daemon {
            claimed.next_wake
        } else {
            None
        };
        claims.contested = claimed.contested && self.is_daemon;
        claims.parked = claimed.parked.into_iter().collect();
        let owner = claimed.lease.owner;
        let has_rejoined = claims.owner.is_some_and(|before| before != owner);
        claims.owner = Some(owner);
        if has_rejoined {
            claims.want_check();
        }
        self.isolation.suspect_dags = claimed.suspect_dags;

        for stored in claimed.jobs {
            self.take_up(stored, claimed.lease.clone(), ctx);
        }
        for job in claimed.to_load {
            self.load(job, Purpose::Run, ctx);
        }
        for record in claimed.to_isolate {
            self.isolate(record, owner, ctx);
        }
        self.apply_requests(claimed.requests, ctx);
    }

    /// Hands each request to its job, if that is live here.
    pub(super) fn apply_requests(&mut self, requests: Vec<StoredRequest>, ctx: &mut Context<Self>) {
        let now = self.resources.clock.now();
        for StoredRequest {
            job: id,
            number,
            request,
        } in requests
        {
            if let Some(job) = self
                .jobs
                .get_mut(&id)
                .filter(|job| !job.leaving && !job.has_stored_request(number))
            {
                job.ask(request, Asker::Stored(number), now);
                self.touch(&id, ctx);
            }
        }
    }

    /// Runs a job that this process has claimed, or parks it with what this process lacks.
    pub(super) fn take_up(
        &mut self,
        stored: StoredJob,
        lease: Lease,
        ctx: &mut Context<Self>,
    ) -> &mut LiveJob {
        let dag = self.dag_of(&stored);
        let id = stored.record.id.clone();
        let disposition = match self.prepare(&dag, &stored.context) {
            Ok(secrets) => Disposition::Run {
                secrets,
                event: event_on_loading(&stored),
            },
            Err(Error::CannotRun { lacks, .. }) => {
                let reason = Parked::Lacks(lacks.replace("\n  ", "; "));
                let is_news = self
                    .claims
                    .decline(&id, stored.record.parked.as_ref(), &reason);
                if is_news {
                    warn!(
                        job = &*id.0,
                        name = stored.record.name,
                        "job is waiting for {reason}"
                    );
                }
                Disposition::Park(reason)
            }
            Err(_) => Disposition::Release { event: None },
        };
        self.admit(self.revive(stored, dag, Some(lease)), disposition, ctx)
    }
}

/// What a job's log says when it is taken up. Nothing is said where it has only waited for a delay or for its turn.
fn event_on_loading(StoredJob { record, tasks, .. }: &StoredJob) -> Option<JobEvent> {
    if matches!(record.parked, Some(Parked::Category(_) | Parked::Memory)) {
        return None;
    }
    let has_begun = tasks.iter().any(|task| task.state.attempts > 0);
    if !has_begun {
        return Some(JobEvent::Started);
    }
    let has_slept = record.wake_at.is_some_and(|at| at > record.created_at);
    if has_slept {
        None
    } else {
        Some(JobEvent::Resumed)
    }
}

impl Handler<CheckJobs> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, CheckJobs { as_daemon, reason }: CheckJobs, ctx: &mut Context<Self>) {
        self.is_daemon |= as_daemon;
        if reason == TickCause::Poll {
            self.claims.forget_lacks();
        }
        let now = self.resources.clock.now();
        while self.deadlines.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, id)) = self.deadlines.pop_first()
        {
            if let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.leaving) {
                job.machine.advance(now);
            }
            self.touch(&id, ctx);
        }
        let mut lapsed = Vec::new();
        for (id, job) in self
            .jobs
            .iter_mut()
            .filter(|(_, job)| job.lease_has_lapsed() && !job.leaving)
        {
            job.hand_over(now);
            job.interrupt(|_| true);
            lapsed.push(id.clone());
        }
        for id in lapsed {
            self.touch(&id, ctx);
        }
        self.told = None;
        if self.is_daemon || !self.jobs.is_empty() {
            self.check_store(ctx);
        }
    }
}
