//! `ak content schedule daemon`: the actors, kept running until a signal stops them.

use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use ak::Service;
use ak::scheduler::STOP_GRACE;
use futures_util::StreamExt;
use sd_notify::NotifyState;
use signal_hook::consts::SIGHUP;
use signal_hook::low_level::signal_name;
use signal_hook_tokio::Signals;
use tracing::{error, info};

use crate::cli::{Session, isolation_arguments};
use crate::config::Home;
use crate::failure::{Failure, Result};
use crate::{limits, server, signals, systemd};

const DEFAULT_POLL_SECONDS: i64 = 60;
const CONFIG_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The time for saving outcomes after the grace period. Both fit in the 10 s that Docker allows.
const SAVE_TIME: Duration = Duration::from_millis(1200);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ak content schedule daemon --poll-interval 30")]
pub struct Args {
    /// Seconds between full passes, and so between a post's attempts; 0 or less means 60
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    #[arg(default_value_t = DEFAULT_POLL_SECONDS)]
    poll_interval: i64,
    /// Serve the dashboard, the HTTP API and metrics here, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Let --listen name an address beyond loopback; the API speaks plain HTTP
    #[arg(long, requires = "listen")]
    allow_remote: bool,
    #[arg(hide = true)]
    ignored: Vec<String>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replace("localhost", "127.0.0.1")
        .parse()
        .map_err(|_| "write it like 127.0.0.1:8080")
}

impl Args {
    fn check_listen_address(&self) -> Result {
        let is_remote = self
            .listen
            .is_some_and(|address| !address.ip().is_loopback());
        if is_remote && !self.allow_remote {
            return Err(Failure::Usage(
                "other machines could reach that address, and the token would travel \
                 unencrypted; listen on 127.0.0.1 with TLS in front, or give --allow-remote"
                    .to_owned(),
            ));
        }
        Ok(())
    }

    fn poll_interval(&self) -> Duration {
        let seconds = if self.poll_interval > 0 {
            self.poll_interval
        } else {
            DEFAULT_POLL_SECONDS
        };
        Duration::from_secs(seconds.unsigned_abs())
    }
}

pub async fn run(args: Args, session: &Session) -> Result {
    args.check_listen_address()?;
    let home = &session.home;
    let poll_interval = args.poll_interval();
    let mut signals = signals::listen(&[SIGHUP])?;
    limits::allow_many_connections();

    let config_modified_at = modified_at(home);
    let ak = session.start(home.settings()?)?;
    ak.isolate_jobs_with(isolation_arguments(home)).await?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        pid = std::process::id(),
        home = %home.folder.display(),
        poll_interval = %format_args!("{}s", poll_interval.as_secs()),
        "daemon started"
    );
    let listener = match args.listen {
        Some(address) => {
            let listener = server::listen(address, ak.clone(), &home.folder)?;
            info!(address = %listener.address, "listening");
            Some(listener)
        }
        None => None,
    };
    ak.run_as_daemon(poll_interval).await?;
    systemd::notify(NotifyState::Ready);

    let signal = wait_for_stop_signal(&ak, home, &mut signals, config_modified_at).await;

    systemd::notify(NotifyState::Stopping);
    info!(signal = signal.and_then(signal_name), "stopping");
    let stopping = tokio::time::timeout(STOP_GRACE + SAVE_TIME, stop(&ak, signals));
    let Ok(stopped) = stopping.await else {
        drop(listener);
        // Dropping the service would wait for the store.
        std::mem::forget(ak);
        return Err(Failure::StopTimedOut);
    };
    stopped?;
    info!("daemon stopped");
    Ok(())
}

/// Returns SIGINT or SIGTERM when it comes. Until then it feeds the watchdog, and reloads the
/// config at a SIGHUP or when the file changes.
async fn wait_for_stop_signal(
    ak: &Service,
    home: &Home,
    signals: &mut Signals,
    mut config_modified_at: Option<SystemTime>,
) -> Option<i32> {
    let mut watchdog = Box::pin(systemd::feed_watchdog(ak));
    loop {
        tokio::select! {
            () = &mut watchdog => {}
            signal = signals.next() => {
                if signal != Some(SIGHUP) {
                    return signal;
                }
            }
            // A channel that was added or rotated should not have to wait for a SIGHUP.
            () = tokio::time::sleep(CONFIG_CHECK_INTERVAL) => {
                if modified_at(home) == config_modified_at {
                    continue;
                }
            }
        }
        config_modified_at = modified_at(home);
        match reload(ak, home).await {
            Ok(()) => info!("config reloaded"),
            Err(error) => error!(%error, "config not reloaded, keeping the old one"),
        }
    }
}

async fn reload(ak: &Service, home: &Home) -> Result {
    Ok(ak.reconfigure(home.settings()?).await?)
}

/// Stops the service. Another SIGINT or SIGTERM cuts its grace period short.
async fn stop(ak: &Service, mut signals: Signals) -> Result {
    let mut stopped = std::pin::pin!(ak.stop());
    loop {
        tokio::select! {
            biased;
            result = &mut stopped => return Ok(result?),
            Some(signal) = signals.next() => if signal != SIGHUP {
                info!(signal = signal_name(signal), "stopping at once");
                ak.stop_at_once();
            }
        }
    }
}

fn modified_at(home: &Home) -> Option<SystemTime> {
    home.config.metadata().and_then(|file| file.modified()).ok()
}
