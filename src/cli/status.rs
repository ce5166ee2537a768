//! `ak status`.

use std::time::Duration;

use ak::messages::{Counts, JobSet, ListJobs, Overview, Reap, TakeInQueueFile};
use ak::model::health::{Concern, ConcernKind};
use ak::model::job::JobRecord;
use ak::model::time::when;
use ak::{Health, Service};
use serde_json::{Value, json};

use super::Session;
use super::output::{Facts, describe_time, without_nulls};
use crate::failure::{Failure, Result};

const APPROVALS_SHOWN: usize = 20;
const APPROVALS_IN_JSON: usize = 1000;
/// A store that takes longer than this is left for the health check to report.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn run(session: &Session) -> Result {
    let ak = session.start(session.home.settings()?)?;
    catch_up(&ak, session).await?;
    let limit = if session.out.json {
        APPROVALS_IN_JSON
    } else {
        APPROVALS_SHOWN
    };
    // The answer is awaited only once the health check has shown that the store responds.
    let waiting = ak.queue.send(ListJobs {
        among: JobSet::Waiting,
        limit: Some(limit),
        ..ListJobs::default()
    });
    let health = ak.health().await;

    let mut facts = Facts::default();
    let mut data = json!({});
    if let Some(overview) = &health.overview {
        let waiting = waiting.await??;
        facts = describe(overview, &waiting, &ak)?;
        data = as_json(overview, &waiting, &ak);
    }
    for concern in &health.concerns {
        facts.add(label(concern), &concern.text);
    }
    data["healthy"] = health.fault().is_none().into();
    data["concerns"] = json!(health.concerns);
    session.out.done("status", data, || facts.into_table())?;
    close(ak, &health);
    match health.fault() {
        Some(fault) => Err(Failure::Unsuccessful(fault.text.clone())),
        None => Ok(()),
    }
}

/// Frees the claims of dead processes and takes in `queue.json`, if the store responds in time.
async fn catch_up(ak: &Service, session: &Session) -> Result {
    let reaped = tokio::time::timeout(CATCH_UP_TIMEOUT, ak.queue.send(Reap)).await;
    if !matches!(reaped, Ok(Ok(Ok(())))) {
        return Ok(());
    }
    let taken_in = ak.queue.send(TakeInQueueFile).await?;
    if let Err(error) = taken_in {
        session.out.warn(error);
    }
    Ok(())
}

/// Drops the service, unless that would mean waiting for a store that does not respond.
pub fn close(ak: Service, health: &Health) {
    let store_is_at_fault = health
        .fault()
        .is_some_and(|fault| fault.kind == ConcernKind::Store);
    if store_is_at_fault {
        std::mem::forget(ak);
    }
}

fn label(concern: &Concern) -> &'static str {
    match concern.kind {
        ConcernKind::Store | ConcernKind::Daemon | ConcernKind::NoScheduler => "Fault",
        ConcernKind::ChannelDown => "Down",
        ConcernKind::ChannelPaused => "Paused",
        ConcernKind::ChannelUnresolvable => "Unresolvable",
        ConcernKind::JobCannotRun => "Stranded",
        ConcernKind::ScheduleFailing => "Failing",
        ConcernKind::PostsLate => "Late",
    }
}

fn describe(overview: &Overview, waiting: &[JobRecord], ak: &Service) -> Result<Facts> {
    let zone = ak.channels().settings.zone(None)?;
    let mut facts = Facts::default();
    facts.add("Store", &overview.store);
    for daemon in &overview.daemons {
        let since = when::local(daemon.started_at, &zone);
        let text = format!("pid {} on {}, since {since}", daemon.pid, daemon.host);
        facts.add("Scheduler", text);
    }
    if overview.daemons.is_empty() {
        facts.add("Scheduler", "not running");
    }
    let Counts {
        pending,
        sending,
        published,
        failed,
    } = overview.counts;
    let posts = format!(
        "{pending} pending ({} overdue), {sending} sending, {published} published, {failed} failed",
        overview.overdue
    );
    facts.add("Posts", posts);
    if let Some(time) = overview.next_due {
        facts.add("Next due", describe_time(time, &zone, ak.clock.now()));
    }
    let unattended = overview.jobs_unattended;
    if unattended > 0 {
        let awaited = if overview.daemons.is_empty() {
            "a daemon"
        } else {
            "their turn"
        };
        let text = format!("{unattended} waiting for {awaited}; see `ak dag list`");
        facts.add("Jobs", text);
    }
    for job in waiting {
        let text = format!("{} waits; see `ak dag status {}`", job.name, job.id);
        facts.add("Approval", text);
    }
    let more = overview.jobs_waiting.saturating_sub(waiting.len() as u64);
    if more > 0 {
        facts.add("Approval", format!("and {more} more; see `ak dag list`"));
    }
    Ok(facts)
}

fn as_json(overview: &Overview, waiting: &[JobRecord], ak: &Service) -> Value {
    let mut paused = Vec::new();
    let mut down = Vec::new();
    let mut unresolvable = Vec::new();
    for lane in &overview.lanes {
        let channel = &lane.target.channel;
        let pending = lane.counts.pending;
        if let Some(until) = lane.paused_until {
            paused.push(without_nulls(json!({
                "channel": channel,
                "url": lane.target.url.as_ref().map(ToString::to_string),
                "until": until,
                "pending": pending,
            })));
        }
        if let Some(outage) = &lane.down {
            down.push(json!({
                "channel": channel,
                "since": outage.since,
                "error": outage.error,
                "next_probe": outage.next_probe,
                "pending": pending,
            }));
        }
        if let Err(error) = ak.channels().resolve(&lane.target) {
            unresolvable.push(json!({
                "channel": channel,
                "problem": error.to_string(),
                "pending": pending,
            }));
        }
    }
    json!({
        "store": overview.store,
        "schedulers": overview.daemons,
        "counts": overview.counts,
        "overdue": overview.overdue,
        "next_due": overview.next_due,
        "waiting_approvals": waiting,
        "jobs_waiting": overview.jobs_waiting,
        "jobs_unattended": overview.jobs_unattended,
        "paused": paused,
        "down": down,
        "unresolvable": unresolvable,
    })
}
