//! What systemd is told: that the daemon is ready, alive or stopping. Under anything else this does nothing.

use ak::Service;
use sd_notify::NotifyState;

pub fn tell(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "systemd cannot be notified");
    }
}

/// Feeds the watchdog for as long as every actor answers. It never returns.
///
/// A full disk or a lost database does not starve it, since a restart would mend neither.
pub async fn feed_watchdog(ak: &Service) {
    if let Some(patience) = sd_notify::watchdog_enabled() {
        while ak.ping().await.is_ok() {
            tell(NotifyState::Watchdog);
            tokio::time::sleep(patience / 4).await;
        }
    }
    std::future::pending().await
}
