//! Riding out an outage: when to probe a channel that is down, when to raise the alert, and when to give up.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::time::clock::Moment;

pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(24 * 3600);
pub const LONGEST_PROBE_WAIT: Duration = Duration::from_secs(15 * 60);
pub const ALERT_AFTER: Duration = Duration::from_secs(5 * 60);
/// A longer gap between two probes means that the machine slept, or that the clock moved.
const ORDINARY_GAP: Duration = Duration::from_secs(2 * 3600);
/// A longer gap between two probes is taken for a wrong clock. A pass that runs once a day stays within it.
const BELIEVABLE_GAP: Duration = Duration::from_secs(48 * 3600);

/// What is known of a channel that is down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outage {
    pub since: Timestamp,
    /// How long posts have waited for the channel. It is added up probe by probe, so a wrong clock cannot inflate it.
    pub lasted: Duration,
    pub probed_at: Timestamp,
    pub next_probe: Timestamp,
    /// The alert channel has been told, so it also hears of the recovery.
    pub is_alerted: bool,
    /// The row of the only post that has failed, if the fault may still be that post's own.
    /// The channel is then probed as soon as another post is due.
    pub suspect: Option<i64>,
}

/// A request, or a few together, of which none got through.
#[derive(Clone, Copy, Debug)]
pub struct FailedProbe {
    pub at: Timestamp,
    /// When the post was due. Time in which no post waited does not count against the patience.
    pub waiting_since: Timestamp,
    /// The post's row, if it got a server error and no other post was there to compare it with.
    pub lone_post: Option<i64>,
}

/// What follows from a failed probe.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub outage: Outage,
    pub raises_alert: bool,
    /// The patience has run out, and the posts that are due fail.
    pub gives_up: bool,
}

/// The state of a channel after `probe`, given its `earlier` state.
pub fn judge(
    earlier: Option<Outage>,
    probe: FailedProbe,
    patience: Duration,
    poll_interval: Duration,
) -> Verdict {
    let now = probe.at;
    let earlier = earlier.unwrap_or(Outage {
        since: now,
        lasted: Duration::ZERO,
        probed_at: now,
        next_probe: now,
        is_alerted: false,
        suspect: None,
    });
    let since = earlier.since.min(now);
    let gap = now.after(earlier.probed_at.max(probe.waiting_since));
    let believed_gap = if gap <= BELIEVABLE_GAP {
        gap
    } else {
        earlier.next_probe.after(earlier.probed_at)
    };
    let mut lasted = (earlier.lasted + believed_gap).min(now.after(since));

    // A machine that has just woken may have no network yet, so the first probe after a long gap is not the last.
    let gives_up = lasted >= patience && (gap <= ORDINARY_GAP || earlier.lasted >= patience);
    let raises_alert = lasted >= ALERT_AFTER && !earlier.is_alerted && !gives_up;
    let is_alerted = earlier.is_alerted || raises_alert || gives_up;
    if gives_up {
        // Posts that come due later, or are retried, get the whole patience again.
        lasted = Duration::ZERO;
    }

    // Each wait is as long as all before it and one poll interval, so the waits double.
    let mut wait = now
        .after(since)
        .saturating_add(poll_interval)
        .min(LONGEST_PROBE_WAIT);
    if !is_alerted {
        wait = wait.min(ALERT_AFTER - lasted);
    }
    if lasted < patience {
        wait = wait.min(patience - lasted);
    }

    let suspect = if gives_up {
        None
    } else {
        only_failed_post(earlier, probe)
    };
    let outage = Outage {
        since,
        lasted,
        probed_at: now,
        next_probe: now.plus(wait),
        is_alerted,
        suspect,
    };
    Verdict {
        outage,
        raises_alert,
        gives_up,
    }
}

/// The row of the post that failed in `probe`, unless another post has failed before it.
fn only_failed_post(earlier: Outage, probe: FailedProbe) -> Option<i64> {
    let post = probe.lone_post?;
    match earlier.suspect {
        Some(other) if other != post => None,
        _ => Some(post),
    }
}
