//! Keeping a lease, and listening for nudges, on a connection of their own.

use std::time::Duration;

use tokio_postgres::Notification;
use tokio_postgres::types::Type;
use tracing::{info, warn};

use super::link::{Link, Server};
use crate::model::owner::{Lease, Term};
use crate::queue::drivers::StoreResult;
use crate::queue::drivers::nudge::{NudgeKind, Wakeups};

/// How long the database grants a lease.
pub const GRANTED: &str = "10 seconds";
/// How long its owner relies on it. The rest is time for effects under way to end.
pub const RELIED_ON: Duration = Duration::from_secs(7);
const RENEW_EVERY: Duration = Duration::from_millis(1500);
const RECONNECT_AFTER: Duration = Duration::from_millis(200);

// A nudge is a notification on one of these channels, with its sender's id as the payload.
const WORK_CHANNEL: &str = "ak";
const COMMIT_CHANNEL: &str = "ak_commits";

pub fn channel(nudge: NudgeKind) -> &'static str {
    match nudge {
        NudgeKind::Work => WORK_CHANNEL,
        NudgeKind::Commit => COMMIT_CHANNEL,
    }
}

/// The task that keeps a lease.
struct Keeper {
    server: Server,
    lease: Lease,
    wakeups: Wakeups,
    /// The log has said that the connection is lost, and not yet that it is back.
    has_logged_loss: bool,
}

/// Renews `lease` until it is revoked, here or by whoever finds that it has run out.
pub async fn keep(server: Server, lease: Lease, wakeups: Wakeups) {
    let mut keeper = Keeper {
        server,
        lease,
        wakeups,
        has_logged_loss: false,
    };
    while !keeper.lease.is_revoked() {
        if let Err(error) = keeper.renew_while_connected().await {
            if !keeper.has_logged_loss {
                keeper.has_logged_loss = true;
                warn!(%error, "database connection lost; reconnecting");
            }
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
    }
    keeper.wake_scheduler();
}

impl Keeper {
    fn wake_scheduler(&self) {
        self.wakeups.pass_on(NudgeKind::Work);
    }

    /// Makes a connection that passes on the nudges of other processes.
    async fn connect(&self) -> StoreResult<Link> {
        let own_id = self.lease.owner.0.to_string();
        let wakeups = self.wakeups.clone();
        let on_nudge = move |notification: &Notification| {
            if notification.payload() != own_id {
                wakeups.pass_on(match notification.channel() {
                    COMMIT_CHANNEL => NudgeKind::Commit,
                    _ => NudgeKind::Work,
                });
            }
        };
        self.server.clone().connect(on_nudge).await
    }

    async fn renew_while_connected(&mut self) -> StoreResult {
        let link = self.connect().await?;
        let sql =
            format!("UPDATE leases SET until = clock_timestamp() + '{GRANTED}' WHERE owner = $1");
        let mut is_listening = false;
        loop {
            let term = Term::from_now(RELIED_ON);
            let was_held = self.lease.is_held();
            let renewal = async {
                if !is_listening {
                    let listen = format!("LISTEN {WORK_CHANNEL}; LISTEN {COMMIT_CHANNEL}");
                    link.client.batch_execute(&listen).await?;
                }
                link.client
                    .execute_typed(&sql, &[(&self.lease.owner.0, Type::INT8)])
                    .await
            };
            let renewed_rows = tokio::time::timeout(RENEW_EVERY, renewal)
                .await
                .map_err(|_| self.server.silent())?
                .map_err(|error| self.server.classify(&error))?;
            if renewed_rows == 0 {
                // Another process has found the lease expired, and has deleted it.
                self.lease.revoke();
                return Ok(());
            }
            self.lease.renew(term);
            // Nudges are not replayed, and work was held back while the lease was in doubt.
            if !is_listening || !was_held {
                self.wake_scheduler();
            }
            is_listening = true;
            if self.has_logged_loss {
                self.has_logged_loss = false;
                info!("database connection is back");
            }
            tokio::time::sleep(RENEW_EVERY).await;
        }
    }
}
