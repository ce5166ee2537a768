//! How things stand as a whole.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::messages::{Counts, Daemons, Down, Hour, JobSet, ListJobs, Overview, RecentActivity};
use crate::model::channel::Channels;
use crate::model::error::Result;
use crate::model::health::Concern;
use crate::model::job::JobRecord;
use crate::model::owner::Owner;
use crate::service::door::pass_on;
use crate::service::{Caller, Health, Request, Service};

pass_on!(queue: Daemons => Vec<Owner>, RecentActivity => Vec<Hour>);

/// Judge the store, its daemons and their work. It takes a few seconds at most.
#[derive(Debug)]
pub struct GetHealth;

impl Request for GetHealth {
    type Reply = Health;

    async fn run(self, ak: &Service, _: Caller) -> Result<Health> {
        Ok(ak.health().await)
    }
}

/// Show all that `ak status` does.
#[derive(Debug)]
pub struct GetStatusReport {
    /// How many of the jobs that wait for approval to list.
    pub max_approvals: usize,
}

impl Default for GetStatusReport {
    fn default() -> Self {
        Self {
            max_approvals: 1000,
        }
    }
}

/// What is stored, who is at work, and what is wrong.
#[derive(Clone, Debug, Serialize)]
pub struct StatusReport {
    /// It is left out if the store does not answer.
    #[serde(flatten)]
    pub store: Option<StoreStatus>,
    /// False if some concern is a fault.
    pub healthy: bool,
    /// The faults come first.
    pub concerns: Vec<Concern>,
}

/// What the store holds.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct StoreStatus {
    /// Where the store is, without any password.
    pub store: String,
    pub schedulers: Vec<Owner>,
    pub counts: Counts,
    /// How many pending posts and firings have had their time.
    pub overdue: u64,
    pub next_due: Option<Timestamp>,
    pub waiting_approvals: Vec<JobRecord>,
    /// How many jobs wait for approval.
    pub jobs_waiting: u64,
    /// How many jobs could go on, and have no process to run them.
    pub jobs_unattended: u64,
    pub paused: Vec<PausedChannel>,
    pub down: Vec<DownChannel>,
    pub unresolvable: Vec<UnresolvableChannel>,
}

/// A destination that waits for its rate limit.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PausedChannel {
    pub channel: String,
    /// The URL that its posts were given, without its secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub until: Timestamp,
    pub pending: u64,
}

/// A channel that is down.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct DownChannel {
    pub channel: String,
    #[serde(flatten)]
    pub outage: Down,
    pub pending: u64,
}

/// A channel whose config or secrets this process lacks.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct UnresolvableChannel {
    pub channel: String,
    pub problem: String,
    pub pending: u64,
}

impl Request for GetStatusReport {
    type Reply = StatusReport;

    async fn run(self, ak: &Service, _: Caller) -> Result<StatusReport> {
        // The answer is awaited only once the health check has shown that the store responds.
        let waiting = ak.queue.send(ListJobs {
            among: JobSet::Waiting,
            limit: Some(self.max_approvals),
            ..ListJobs::default()
        });
        let health = ak.health().await;
        let healthy = health.fault().is_none();
        let store = match health.overview {
            Some(overview) => Some(StoreStatus::new(overview, waiting.await??, &ak.channels())),
            None => None,
        };
        Ok(StatusReport {
            store,
            healthy,
            concerns: health.concerns,
        })
    }
}

impl StoreStatus {
    fn new(overview: Overview, waiting_approvals: Vec<JobRecord>, channels: &Channels) -> Self {
        let mut status = Self {
            store: overview.store,
            schedulers: overview.daemons,
            counts: overview.counts,
            overdue: overview.overdue,
            next_due: overview.next_due,
            waiting_approvals,
            jobs_waiting: overview.jobs_waiting,
            jobs_unattended: overview.jobs_unattended,
            paused: Vec::new(),
            down: Vec::new(),
            unresolvable: Vec::new(),
        };
        for lane in overview.lanes {
            let channel = &lane.target.channel;
            let pending = lane.counts.pending;
            if let Some(until) = lane.paused_until {
                status.paused.push(PausedChannel {
                    channel: channel.clone(),
                    url: lane.target.url.as_ref().map(ToString::to_string),
                    until,
                    pending,
                });
            }
            if let Some(outage) = lane.down {
                status.down.push(DownChannel {
                    channel: channel.clone(),
                    outage,
                    pending,
                });
            }
            if let Err(error) = channels.resolve(&lane.target) {
                status.unresolvable.push(UnresolvableChannel {
                    channel: channel.clone(),
                    problem: error.to_string(),
                    pending,
                });
            }
        }
        status
    }
}
