//! `ak status`.

use ak::messages::{Among, Counts, ListJobs, Overview, Survey};
use ak::model::when;
use serde_json::json;

use super::Session;
use super::output::{compact, count, table};
use super::publish::describe_time;
use crate::failure::{Failure, Result};

pub async fn run(session: &Session) -> Result {
    let ak = session.open_queue(session.home.settings()?).await?;
    let Overview { store, daemons, counts, overdue, next_due, lanes, jobs_unattended, .. } =
        ak.queue.send(Survey).await??;
    let waiting = ak
        .registry
        .send(ListJobs { among: Among::Waiting, limit: (!session.out.json).then_some(20), ..ListJobs::default() })
        .await??;
    let (channels, now) = (ak.channels(), ak.clock.now());
    let zone = channels.settings.zone(None)?;

    let mut rows = vec![("Store", store.clone())];
    rows.extend(daemons.iter().map(|daemon| {
        ("Scheduler", format!("pid {} on {}, since {}", daemon.pid, daemon.host, when::local(daemon.started_at, &zone)))
    }));
    rows.extend(daemons.is_empty().then(|| ("Scheduler", "not running".to_owned())));
    let Counts { pending, sending, published, failed } = counts;
    rows.push((
        "Posts",
        format!("{pending} pending ({overdue} overdue), {sending} sending, {published} published, {failed} failed"),
    ));
    rows.extend(next_due.map(|time| ("Next due", describe_time(time, &zone, now))));

    let (mut paused, mut unresolvable) = (Vec::new(), Vec::new());
    for lane in lanes {
        let (channel, waiting) = (&lane.target.channel, count(lane.counts.pending, "post"));
        if let Some(until) = lane.paused_until {
            let url = lane.target.url.as_ref().map(ToString::to_string);
            paused.push(compact(
                json!({ "channel": channel, "url": url, "until": until, "pending": lane.counts.pending }),
            ));
            rows.push(("Paused", format!("{channel}, with {waiting}, until {}", describe_time(until, &zone, now))));
        }
        if let Err(error) = channels.resolve(&lane.target) {
            unresolvable
                .push(json!({ "channel": channel, "problem": error.to_string(), "pending": lane.counts.pending }));
            rows.push(("Unresolvable", format!("{waiting}; {error}")));
        }
    }
    rows.extend(
        (jobs_unattended > 0).then(|| ("Jobs", format!("{jobs_unattended} waiting for a daemon; see `ak dag list`"))),
    );
    rows.extend(waiting.iter().map(|job| ("Approval", format!("{} waits; see `ak dag status {}`", job.name, job.id))));
    let data = json!({
        "store": store, "schedulers": daemons, "counts": counts, "overdue": overdue, "next_due": next_due,
        "waiting_approvals": waiting, "jobs_unattended": jobs_unattended, "paused": paused, "unresolvable": unresolvable,
    });
    session.out.done("status", data, None, || table(rows.into_iter().map(|(name, value)| [name.to_owned(), value])))?;
    let stuck = overdue > 0 && daemons.is_empty() && sending == 0;
    if stuck { Err(Failure::Overdue(count(overdue, "post"))) } else { Ok(()) }
}
