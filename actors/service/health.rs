//! Judging health, once, for `status`, `doctor`, `/readyz`, the overview and the metrics.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Service;
use crate::messages::{
    Attendance, CallRoll, FailingSchedules, IsTicking, LaneSummary, ListStrandedJobs, Nudge,
    Overview, ReadRoll, StrandedJobs, Survey,
};
use crate::model::error::Result;
use crate::model::health::{Concern, ConcernKind};
use crate::model::text::count;
use crate::model::time::clock::Moment;
use crate::model::time::when::in_words;

/// How long the store gets for a write, and a daemon for its answer.
const PATIENCE: Duration = Duration::from_secs(3);
/// What a daemon still gets that has left an earlier question open for longer than that.
const LAST_CHANCE: Duration = Duration::from_millis(300);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Posts may be this late in the ordinary course of a retry.
const TOO_LATE: Duration = Duration::from_secs(300);

/// How things stand with the store, its daemons and their work.
#[derive(Clone, Debug)]
pub struct Health {
    /// `None` if the store did not give one.
    pub overview: Option<Overview>,
    /// The faults come first.
    pub concerns: Vec<Concern>,
}

impl Health {
    /// The first reason why ak cannot work, if there is any.
    pub fn fault(&self) -> Option<&Concern> {
        self.concerns.iter().find(|concern| concern.is_fault)
    }
}

impl Service {
    /// How things stand with the store, its daemons and their work. It takes a few seconds at most.
    pub(super) async fn health(&self) -> Health {
        let (overview, concerns) = match within_patience(self.survey_with_concerns()).await {
            Ok((overview, concerns)) => (Some(overview), concerns),
            Err(fault) => {
                return Health {
                    overview: None,
                    concerns: vec![fault],
                };
            }
        };
        let faults = self.call_roll(false).await;
        Health {
            overview,
            concerns: [faults, concerns].concat(),
        }
    }

    /// Why this process cannot do a daemon's work, if it cannot. It is the part of [`GetHealth`](crate::requests::GetHealth) that a
    /// restart or another daemon could mend.
    pub async fn own_fault(&self) -> Option<Concern> {
        if self.scheduler.send(IsTicking).await != Ok(true) {
            return Some(Concern::new(
                ConcernKind::Daemon,
                "this daemon is starting or stopping",
            ));
        }
        self.call_roll(true).await.into_iter().next()
    }

    async fn call_roll(&self, only_this_process: bool) -> Vec<Concern> {
        let asked =
            match within_patience(async { self.queue.send(CallRoll { only_this_process }).await? })
                .await
            {
                Ok(asked) => asked,
                Err(fault) => return vec![fault],
            };
        self.scheduler.do_send(Nudge);
        let (started, now) = (Instant::now(), self.clock.now());
        let newest_question = asked
            .iter()
            .filter_map(|entry| entry.asked_at)
            .max()
            .unwrap_or(now);
        let deadline = started
            + PATIENCE
                .saturating_sub(now.after(newest_question))
                .max(LAST_CHANCE);

        // One that is asked again by someone else has answered in between.
        let is_silent = |entry: &Attendance| {
            asked.iter().any(|question| {
                question.daemon.id == entry.daemon.id && question.asked_at == entry.asked_at
            })
        };
        let (mut roll, mut pause) = (asked.clone(), FIRST_PAUSE);
        while roll.iter().any(is_silent) && Instant::now() < deadline {
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            roll = match within_patience(async { self.queue.send(ReadRoll).await? }).await {
                Ok(roll) => roll,
                Err(fault) => return vec![fault],
            };
        }
        roll.retain(|entry| {
            asked
                .iter()
                .any(|question| question.daemon.id == entry.daemon.id)
        });
        roll.iter()
            .filter_map(|entry| judge_daemon(entry, is_silent(entry)))
            .collect()
    }

    async fn survey_with_concerns(&self) -> Result<(Overview, Vec<Concern>)> {
        let mut overview = self.queue.send(Survey).await??;
        let channels = self.channels();
        for lane in &mut overview.lanes {
            lane.forget_earlier_setup(&channels);
        }
        let mut concerns = Vec::from_iter(missing_scheduler(&overview));
        for lane in &overview.lanes {
            concerns.extend(self.judge_lane(lane));
        }
        for StrandedJobs {
            reason,
            count: jobs,
            first,
        } in self.queue.send(ListStrandedJobs).await??
        {
            let waits = if jobs == 1 {
                format!("job {first} waits")
            } else {
                format!("{jobs} jobs, such as {first}, wait")
            };
            concerns.push(Concern::new(
                ConcernKind::JobCannotRun,
                format!("{waits} for {reason}"),
            ));
        }
        for schedule in self.queue.send(FailingSchedules).await?? {
            let text = format!(
                "{schedule}; see `ak content schedule show {}`",
                schedule.name
            );
            concerns.push(Concern::new(ConcernKind::ScheduleFailing, text));
        }
        let lateness = overview.oldest_overdue.map(|at| self.clock.now().after(at));
        if let Some(late) = lateness.filter(|late| *late > TOO_LATE && !overview.daemons.is_empty())
        {
            let advice = "`ak content queue show ID` says what a post waits for";
            let text = format!(
                "posts are overdue, the oldest by {}; {advice}",
                in_words(late)
            );
            concerns.push(Concern::new(ConcernKind::PostsLate, text));
        }
        Ok((overview, concerns))
    }

    fn judge_lane(&self, lane: &LaneSummary) -> Option<Concern> {
        let (channel, now) = (&lane.target.channel, self.clock.now());
        let posts = count(lane.counts.pending, "post");
        if let Err(error) = self.channels().resolve(&lane.target) {
            return Some(Concern::new(
                ConcernKind::ChannelUnresolvable,
                format!("{posts} cannot be sent: {error}"),
            ));
        }
        if let Some(down) = &lane.down {
            let since = in_words(now.after(down.since));
            let error = &down.error;
            let text = if lane.counts.pending == 0 {
                // Only a post that is due makes a probe, so the channel may have recovered.
                format!(
                    "channel {channel} went down {since} ago, and has had no post to try since its last error: {error}"
                )
            } else {
                format!(
                    "channel {channel} has been down for {since}, with {posts} pending: {error}"
                )
            };
            return Some(Concern::new(ConcernKind::ChannelDown, text));
        }
        let left = in_words(lane.paused_until?.after(now));
        let text =
            format!("channel {channel} waits {left} more for its rate limit, with {posts} pending");
        Some(Concern::new(ConcernKind::ChannelPaused, text))
    }
}

/// What the store answers to `question`, or else the fault that it has.
async fn within_patience<T>(question: impl Future<Output = Result<T>>) -> Result<T, Concern> {
    match timeout(PATIENCE, question).await {
        Ok(answer) => answer.map_err(|error| Concern::new(ConcernKind::Store, error)),
        Err(_) => {
            let advice =
                "check its disk or server, and whether a frozen process holds its write lock";
            Err(Concern::new(
                ConcernKind::Store,
                format!(
                    "the store has not answered in {}; {advice}",
                    in_words(PATIENCE)
                ),
            ))
        }
    }
}

fn judge_daemon(
    Attendance {
        daemon, trouble, ..
    }: &Attendance,
    is_silent: bool,
) -> Option<Concern> {
    let problem = if is_silent {
        "does not answer, so it is frozen, stalled or cut off from the store; see its log, and restart it".to_owned()
    } else {
        format!("cannot work, since {}", trouble.as_ref()?)
    };
    Some(Concern::new(
        ConcernKind::Daemon,
        format!(
            "the daemon with pid {} on {} {problem}",
            daemon.pid, daemon.host
        ),
    ))
}

fn missing_scheduler(overview: &Overview) -> Option<Concern> {
    let work = match overview {
        Overview { daemons, .. } if !daemons.is_empty() => return None,
        // A single pass, as from cron, is a scheduler too while it sends.
        Overview {
            overdue: 1..,
            counts,
            ..
        } if counts.sending == 0 => {
            format!("{} overdue", count(overview.overdue, "post"))
        }
        Overview {
            jobs_unattended: 1..,
            ..
        } => format!("{} to run", count(overview.jobs_unattended, "job")),
        _ => return None,
    };
    let text = format!("{work} and no scheduler is running; start `ak content schedule daemon`");
    Some(Concern::new(ConcernKind::NoScheduler, text))
}
