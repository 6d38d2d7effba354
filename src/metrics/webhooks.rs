//! What this node reports of the watches that it sends for: totals over all of them, and a series
//! each for only the few that are furthest behind.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::AtomicU64},
};

use jobledger_schema::{Seq, Timestamp, WatchId};
use jobledger_webhooks::dispatcher::{Outcome, Report};
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

const LABELLED_WATCHES_MAX: usize = 20;

type ByWatch<M> = Family<[(&'static str, String); 1], M>;

pub struct WebhookMetrics {
    attempts: Family<[(&'static str, &'static str); 1], Counter>,
    lag_seconds: Histogram,
    watches: Gauge,
    watch_lag_seconds: ByWatch<Gauge<f64, AtomicU64>>,
    watch_attempts: ByWatch<Counter>,
    watch_failures: ByWatch<Counter>,
    /// By a number of their own, since a watch's next session may start before its last is dropped.
    tallies: Mutex<HashMap<u64, Tally>>,
}

struct Tally {
    watch: WatchId,
    /// When each event that was read and is not settled was appended.
    unsettled: BTreeMap<Seq, Timestamp>,
    attempts: u64,
    failures: u64,
}

impl WebhookMetrics {
    pub(super) fn register(registry: &mut Registry) -> Arc<Self> {
        let it = Self {
            attempts: Family::default(),
            lag_seconds: Histogram::new(exponential_buckets(0.002, 4.0, 14)),
            watches: Gauge::default(),
            watch_lag_seconds: Family::default(),
            watch_attempts: Family::default(),
            watch_failures: Family::default(),
            tallies: Mutex::default(),
        };
        let registry = registry.sub_registry_with_prefix("webhook");
        registry.register("attempts", "Requests sent, by outcome", it.attempts.clone());
        registry.register("lag_seconds", "From an event to its delivery", it.lag_seconds.clone());
        registry.register("watches", "Watches that this node sends for", it.watches.clone());
        let lag = it.watch_lag_seconds.clone();
        registry.register("watch_lag_seconds", "The age of a watch's oldest unsettled event", lag);
        registry.register("watch_attempts", "Requests for one watch", it.watch_attempts.clone());
        registry.register("watch_failures", "Those that failed", it.watch_failures.clone());
        Arc::new(it)
    }

    fn tallies(&self) -> MutexGuard<'_, HashMap<u64, Tally>> {
        self.tallies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Measures one watch until the meter is dropped.
    pub fn meter(self: &Arc<Self>, watch: WatchId) -> WatchMeter {
        let number = rand::random();
        let tally = Tally { watch, unsettled: BTreeMap::new(), attempts: 0, failures: 0 };
        self.tallies().insert(number, tally);
        WatchMeter { metrics: self.clone(), number }
    }

    /// Chooses the watches that have a series of their own.
    pub(super) fn refresh(&self, now: Timestamp) {
        let tallies = self.tallies();
        let lag = |tally: &Tally| now.since(*tally.unsettled.values().next().unwrap_or(&now));
        let mut worst: Vec<_> = tallies.values().collect();
        worst.sort_by_key(|tally| std::cmp::Reverse((lag(tally), tally.failures, tally.attempts)));
        self.watches.set(worst.len() as i64);
        self.watch_lag_seconds.clear();
        self.watch_attempts.clear();
        self.watch_failures.clear();
        for tally in worst.into_iter().take(LABELLED_WATCHES_MAX) {
            let label = [("watch", tally.watch.to_string())];
            self.watch_lag_seconds.get_or_create(&label).set(lag(tally).as_secs_f64());
            self.watch_attempts.get_or_create(&label).inc_by(tally.attempts);
            self.watch_failures.get_or_create(&label).inc_by(tally.failures);
        }
    }
}

pub struct WatchMeter {
    metrics: Arc<WebhookMetrics>,
    number: u64,
}

impl WatchMeter {
    /// Notes events that are about to be sent, each with when it was appended.
    pub fn read(&self, events: impl IntoIterator<Item = (Seq, Timestamp)>) {
        if let Some(tally) = self.metrics.tallies().get_mut(&self.number) {
            tally.unsettled.extend(events);
        }
    }

    pub fn count(&self, report: &Report) {
        let mut tallies = self.metrics.tallies();
        let Some(tally) = tallies.get_mut(&self.number) else { return };
        for attempt in &report.attempts {
            let (outcome, created) = match attempt.outcome {
                Outcome::Delivered => ("delivered", tally.unsettled.remove(&attempt.seq)),
                Outcome::Failed => ("failed", tally.unsettled.remove(&attempt.seq).and(None)),
                Outcome::RetryAt(_) => ("will_retry", None),
            };
            self.metrics.attempts.get_or_create(&[("outcome", outcome)]).inc();
            tally.attempts += 1;
            tally.failures += u64::from(attempt.outcome != Outcome::Delivered);
            if let Some(created) = created.filter(|_| !attempt.replay) {
                let ended = Timestamp::from(attempt.exchange.started + attempt.exchange.duration);
                self.metrics.lag_seconds.observe(ended.since(created).as_secs_f64());
            }
        }
    }
}

impl Drop for WatchMeter {
    fn drop(&mut self) {
        self.metrics.tallies().remove(&self.number);
    }
}
