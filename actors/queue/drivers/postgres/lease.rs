//! Keeping a lease, and listening for nudges, on a connection of their own.

use std::time::{Duration, Instant};

use tokio_postgres::types::Type;
use tracing::{info, warn};

use super::link::{Link, Server};
use super::nudges::{self, Hearing};
use crate::model::owner::{Lease, OwnerId, Term};
use crate::queue::drivers::StoreResult;
use crate::queue::drivers::nudge::{NudgeKind, Wakeups};

/// How long the database grants a lease.
pub const GRANTED: &str = "10 seconds";
/// How long its owner relies on it. The rest is time for effects under way to end.
pub const RELIED_ON: Duration = Duration::from_secs(7);
const RENEW_EVERY: Duration = Duration::from_millis(1500);
/// How often the count of nudges is read while notifications are not known to arrive.
const READ_COUNT_EVERY: Duration = Duration::from_millis(50);
const RECONNECT_AFTER: Duration = Duration::from_millis(200);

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

    async fn renew_while_connected(&mut self) -> StoreResult {
        let mut hearing = Hearing::default();
        let listener = hearing.listener(self.lease.owner, self.wakeups.clone());
        let link = self.server.clone().connect(listener).await?;
        self.ask(link.client.batch_execute(&nudges::listen()))
            .await?;
        self.read_nudge_count(&link, &mut hearing).await?;
        let sql = format!(
            "UPDATE ak.leases SET until = clock_timestamp() + '{GRANTED}' WHERE owner = $1"
        );
        let mut renewals = 0_u64;
        loop {
            let term = Term::from_now(RELIED_ON);
            let was_held = self.lease.is_held();
            let renewed_rows = self
                .ask(
                    link.client
                        .execute_typed(&sql, &[(&self.lease.owner.0, Type::INT8)]),
                )
                .await?;
            if renewed_rows == 0 {
                // Another process has found the lease expired, and has deleted it.
                self.lease.revoke();
                return Ok(());
            }
            self.lease.renew(term);
            renewals += 1;
            // Nudges are not replayed, and work was held back while the lease was in doubt.
            if renewals == 1 || !was_held {
                self.wake_scheduler();
            }
            if self.has_logged_loss {
                self.has_logged_loss = false;
                info!("database connection is back");
            }
            // A command that ends soon need not find out whether it hears nudges.
            if renewals == 2 {
                tokio::spawn(send_test_nudge(self.server.clone(), self.lease.owner));
            }
            self.watch_for_nudges(&link, &mut hearing).await?;
        }
    }

    /// Passes the time until the next renewal.
    async fn watch_for_nudges(&self, link: &Link, hearing: &mut Hearing) -> StoreResult {
        let renew_at = Instant::now() + RENEW_EVERY;
        let pause = if hearing.is_proven() {
            RENEW_EVERY
        } else {
            READ_COUNT_EVERY
        };
        while Instant::now() < renew_at {
            tokio::time::sleep(pause).await;
            self.read_nudge_count(link, hearing).await?;
        }
        hearing.judge();
        Ok(())
    }

    async fn read_nudge_count(&self, link: &Link, hearing: &mut Hearing) -> StoreResult {
        let rows = self
            .ask(link.client.query_typed(nudges::READ_COUNT, &[]))
            .await?;
        let count = rows.first().map_or(0, |row| row.get(0));
        let has_missed_one = hearing.has_missed_one(count);
        if has_missed_one {
            self.wake_scheduler();
        }
        Ok(())
    }

    async fn ask<T>(
        &self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> StoreResult<T> {
        tokio::time::timeout(RENEW_EVERY, request)
            .await
            .map_err(|_| self.server.silent())?
            .map_err(|error| self.server.classify(&error))
    }
}

/// It takes another connection, because one hears its own notifications even through a pooler.
async fn send_test_nudge(server: Server, me: OwnerId) {
    if let Ok(link) = server.connect(|_| ()).await {
        let nudge = nudges::statement(NudgeKind::Work, me);
        let _ = tokio::time::timeout(RENEW_EVERY, link.client.batch_execute(&nudge)).await;
    }
}
