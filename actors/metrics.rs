//! What this process has done since it started, for Prometheus.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::model::job::Usage;
use crate::model::post::Outcome;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    attempts: Family::default(),
    pauses: Family::default(),
    lateness: Histogram::new(exponential_buckets(0.001, 4.0, 12)),
    jobs: Family::default(),
    nodes: Family::default(),
    tokens: Family::default(),
});

type Counters<const N: usize> = Family<[(&'static str, Cow<'static, str>); N], Counter>;

/// Label values are channel names, kinds and fixed words, none of which needs escaping.
pub struct Metrics {
    attempts: Counters<2>,
    pauses: Counters<1>,
    lateness: Histogram,
    jobs: Counters<1>,
    nodes: Counters<1>,
    tokens: Counters<1>,
}

impl Metrics {
    pub fn attempted(&self, channel: &str, outcome: Outcome) {
        let labels = [
            ("channel", channel.to_owned().into()),
            ("outcome", <&str>::from(outcome).into()),
        ];
        self.attempts.get_or_create(&labels).inc();
    }

    pub fn paused(&self, channel: &str) {
        let labels = [("channel", channel.to_owned().into())];
        self.pauses.get_or_create(&labels).inc();
    }

    pub fn published(&self, late: Duration) {
        self.lateness.observe(late.as_secs_f64());
    }

    pub fn job_ended(&self, status: &str) {
        self.jobs
            .get_or_create(&[("status", status.to_owned().into())])
            .inc();
    }

    pub fn node_ended(&self, status: &str) {
        self.nodes
            .get_or_create(&[("status", status.to_owned().into())])
            .inc();
    }

    pub fn used(&self, usage: Usage) {
        for (direction, count) in [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
        ] {
            self.tokens
                .get_or_create(&[("direction", direction.into())])
                .inc_by(count);
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "attempts",
            "Requests for posts, by channel and outcome",
            self.attempts.clone(),
        );
        registry.register(
            "rate_limit_waits",
            "Replies after which a channel had to pause",
            self.pauses.clone(),
        );
        registry.register(
            "lateness_seconds",
            "From a post's time to the request that published it",
            self.lateness.clone(),
        );
        registry.register(
            "jobs_ended",
            "Jobs that ended, by status",
            self.jobs.clone(),
        );
        registry.register(
            "nodes_ended",
            "Nodes and items that ended, by status",
            self.nodes.clone(),
        );
        registry.register(
            "llm_tokens",
            "Tokens used by llm nodes",
            self.tokens.clone(),
        );
    }
}
