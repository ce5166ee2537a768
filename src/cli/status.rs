//! `ak status`.

use std::time::Duration;

use ak::Caller::Local;
use ak::Service;
use ak::model::health::{Concern, ConcernKind};
use ak::model::time::when;
use ak::requests::{Counts, GetStatusReport, StoreStatus};

use super::Session;
use super::output::{Facts, describe_time};
use crate::failure::{Failure, Result};

const APPROVALS_SHOWN: usize = 20;
/// A store that takes longer than this is left for the health check to report.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn run(session: &Session) -> Result {
    let ak = session.start(session.home.settings()?)?;
    catch_up(&ak, session).await?;
    let request = if session.out.json {
        GetStatusReport::default()
    } else {
        GetStatusReport {
            max_approvals: APPROVALS_SHOWN,
        }
    };
    let report = ak.call(Local, request).await?;
    let mut facts = match &report.store {
        Some(status) => describe(status, &ak)?,
        None => Facts::default(),
    };
    for concern in &report.concerns {
        facts.add(label(concern), &concern.text);
    }
    session.out.done("status", &report, || facts.into_table())?;
    close(ak, &report.concerns);
    match report.concerns.iter().find(|concern| concern.is_fault) {
        Some(fault) => Err(Failure::Unsuccessful(fault.text.clone())),
        None => Ok(()),
    }
}

/// Frees the claims of dead processes and takes in `queue.json`, if the store responds in time.
async fn catch_up(ak: &Service, session: &Session) -> Result {
    let reaped = tokio::time::timeout(CATCH_UP_TIMEOUT, ak.free_dead_claims()).await;
    if !matches!(reaped, Ok(Ok(()))) {
        return Ok(());
    }
    let taken_in = ak.take_in_queue_file().await;
    if let Err(error) = taken_in {
        session.out.warn(error);
    }
    Ok(())
}

/// Drops the service, unless that would mean waiting for a store that does not respond.
pub fn close(ak: Service, concerns: &[Concern]) {
    let store_is_at_fault = concerns
        .iter()
        .any(|concern| concern.kind == ConcernKind::Store);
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

fn describe(status: &StoreStatus, ak: &Service) -> Result<Facts> {
    let waiting = &status.waiting_approvals;
    let zone = ak.channels().settings.zone(None)?;
    let mut facts = Facts::default();
    facts.add("Store", &status.store);
    for daemon in &status.schedulers {
        let since = when::local(daemon.started_at, &zone);
        let text = format!("pid {} on {}, since {since}", daemon.pid, daemon.host);
        facts.add("Scheduler", text);
    }
    if status.schedulers.is_empty() {
        facts.add("Scheduler", "not running");
    }
    let Counts {
        pending,
        sending,
        published,
        failed,
    } = status.counts;
    let posts = format!(
        "{pending} pending ({} overdue), {sending} sending, {published} published, {failed} failed",
        status.overdue
    );
    facts.add("Posts", posts);
    if let Some(time) = status.next_due {
        facts.add("Next due", describe_time(time, &zone, ak.clock.now()));
    }
    let unattended = status.jobs_unattended;
    if unattended > 0 {
        let awaited = if status.schedulers.is_empty() {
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
    let more = status.jobs_waiting.saturating_sub(waiting.len() as u64);
    if more > 0 {
        facts.add("Approval", format!("and {more} more; see `ak dag list`"));
    }
    Ok(facts)
}
