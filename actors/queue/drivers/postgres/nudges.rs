//! Nudges between processes: a notification on a channel, with its sender's id as the payload.
//!
//! A pooler in transaction mode passes no notification on. So the nudges for work are also counted in a sequence, and a
//! process that finds it has missed one reads that sequence often from then on.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use tokio_postgres::Notification;

use crate::model::owner::OwnerId;
use crate::queue::drivers::nudge::{NudgeKind, Wakeups};

const WORK_CHANNEL: &str = "ak";
const COMMIT_CHANNEL: &str = "ak_commits";
pub const READ_COUNT: &str = "SELECT last_value FROM ak.nudges";

pub fn statement(nudge: NudgeKind, OwnerId(sender): OwnerId) -> String {
    match nudge {
        NudgeKind::Work => {
            format!("SELECT pg_notify('{WORK_CHANNEL}', '{sender}'), nextval('ak.nudges')")
        }
        NudgeKind::Commit => format!("NOTIFY {COMMIT_CHANNEL}, '{sender}'"),
    }
}

pub fn listen() -> String {
    format!("LISTEN {WORK_CHANNEL}; LISTEN {COMMIT_CHANNEL}")
}

/// Compares the nudges that one connection has heard with those that were sent.
#[derive(Default)]
pub struct Hearing {
    heard: Arc<AtomicI64>,
    /// The count when the connection began to listen.
    first_count: Option<i64>,
    last_count: i64,
    /// The count at the last [judgement](Self::judge).
    judged_count: i64,
    is_proven: bool,
}

impl Hearing {
    /// What the connection is to do with each notification.
    pub fn listener(&self, me: OwnerId, wakeups: Wakeups) -> impl Fn(&Notification) + Send + use<> {
        let heard = self.heard.clone();
        let own_id = me.0.to_string();
        move |notification| {
            let nudge = if notification.channel() == COMMIT_CHANNEL {
                NudgeKind::Commit
            } else {
                NudgeKind::Work
            };
            if nudge == NudgeKind::Work {
                heard.fetch_add(1, Ordering::Relaxed);
            }
            if notification.payload() != own_id {
                wakeups.pass_on(nudge);
            }
        }
    }

    /// Whether notifications have been seen to arrive, and none has been missed.
    pub fn is_proven(&self) -> bool {
        self.is_proven
    }

    /// Takes a new reading of the count. Returns whether it shows a nudge that has not been heard.
    pub fn has_missed_one(&mut self, count: i64) -> bool {
        let is_new = self.first_count.is_some() && count != self.last_count;
        self.first_count.get_or_insert(count);
        self.last_count = count;
        is_new && !self.has_heard_up_to(count)
    }

    /// Judges by the count at the last call, since a notification may arrive a little after it was counted.
    pub fn judge(&mut self) {
        let has_had_nudges = self
            .first_count
            .is_some_and(|first| self.judged_count > first);
        self.is_proven = has_had_nudges && self.has_heard_up_to(self.judged_count);
        self.judged_count = self.last_count;
    }

    fn has_heard_up_to(&self, count: i64) -> bool {
        self.heard.load(Ordering::Relaxed) >= count - self.first_count.unwrap_or(count)
    }
}
