//! What `GET /metrics` reports of this node. No label grows with the data.

mod background;
mod webhooks;

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use prometheus_client::{
    encoding::{EncodeLabelSet, text::encode},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use self::{background::BackgroundMetrics, webhooks::WebhookMetrics};
pub use self::{background::Failing, webhooks::WatchMeter};
use crate::log::Clock;

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    operation: &'static str,
    status: u16,
}

pub struct Metrics {
    registry: Registry,
    calls: Family<CallLabels, Counter>,
    events: Counter,
    batch_tries: Family<[(&'static str, &'static str); 1], Counter>,
    batch_commands: Histogram,
    batch_seconds: Histogram,
    head_seq: Gauge,
    clock_offset: Gauge<f64, AtomicU64>,
    replica_reads: Family<[(&'static str, &'static str); 1], Counter>,
    replica_events: Counter,
    pub background: BackgroundMetrics,
    pub webhooks: Arc<WebhookMetrics>,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("jobledger");
        macro_rules! register {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        Self {
            calls: register!("calls", "Calls answered", Family::<CallLabels, Counter>::default()),
            events: register!(
                "events",
                "Events that this node appended",
                Counter::<u64>::default()
            ),
            batch_tries: register!(
                "batch_tries",
                "Tries at storing a batch: in one statement, so in vain, or under the lock",
                Family::<[(&str, &str); 1], Counter>::default()
            ),
            batch_commands: register!(
                "batch_commands",
                "Commands in each of the writer's transactions",
                Histogram::new(exponential_buckets(1.0, 2.0, 10))
            ),
            batch_seconds: register!(
                "batch_seconds",
                "Duration of each of the writer's transactions",
                Histogram::new(exponential_buckets(0.001, 2.0, 14))
            ),
            head_seq: register!("head_seq", "The last seq in the log", Gauge::<i64>::default()),
            clock_offset: register!(
                "clock_offset_seconds",
                "How far the database's clock is ahead of the ledger's time",
                Gauge::<f64, AtomicU64>::default()
            ),
            replica_reads: register!(
                "replica_reads",
                "Reads of history that tried the replica, by outcome",
                Family::<[(&str, &str); 1], Counter>::default()
            ),
            replica_events: register!(
                "replica_events",
                "Events that the replica supplied",
                Counter::<u64>::default()
            ),
            background: BackgroundMetrics::register(&mut registry),
            webhooks: WebhookMetrics::register(&mut registry),
            registry,
        }
    }
}

impl Metrics {
    pub fn count_call(&self, operation: &'static str, status: u16) {
        self.calls.get_or_create(&CallLabels { operation, status }).inc();
    }

    pub fn count_batch(&self, commands: usize, took: Duration) {
        self.batch_commands.observe(commands as f64);
        self.batch_seconds.observe(took.as_secs_f64());
    }

    pub fn count_try(&self, way: &'static str) {
        self.batch_tries.get_or_create(&[("way", way)]).inc();
    }

    pub fn count_events(&self, events: usize) {
        self.events.inc_by(events as u64);
    }

    pub fn count_replica_read(&self, outcome: &'static str, events: usize) {
        self.replica_reads.get_or_create(&[("outcome", outcome)]).inc();
        self.replica_events.inc_by(events as u64);
    }

    /// In the OpenMetrics text format.
    pub fn render(&self, head_seq: i64, clock: &Clock) -> Result<String, std::fmt::Error> {
        self.head_seq.set(head_seq);
        self.clock_offset.set(clock.offset());
        self.webhooks.refresh(clock.now());
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }
}
