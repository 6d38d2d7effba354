//! How the tasks that a node does unasked are faring. No caller would notice one that keeps failing.

use std::{collections::BTreeMap, sync::Mutex};

use jobledger_schema::Timestamp;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use schemars::JsonSchema;
use serde::Serialize;

/// Fewer may be no more than a failover.
const FAILURES_THAT_LAST: i64 = 3;

type ByTask<Metric> = Family<[(&'static str, &'static str); 1], Metric>;

#[derive(Clone, Serialize, JsonSchema)]
pub struct Failing {
    /// What it cannot do, such as `erase`.
    pub task: &'static str,
    /// Its rounds that have failed since the last that did not.
    pub failures: i64,
    pub since: Timestamp,
}

#[derive(Default)]
pub struct BackgroundMetrics {
    failures: ByTask<Counter>,
    failures_in_a_row: ByTask<Gauge>,
    failing: Mutex<BTreeMap<&'static str, Failing>>,
}

impl BackgroundMetrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let help = "Rounds of a background task that failed";
        registry.register("background_failures", help, metrics.failures.clone());
        let help = "Rounds of a background task that have failed since its last success";
        registry.register("background_failures_in_a_row", help, metrics.failures_in_a_row.clone());
        metrics
    }

    pub fn count_round(&self, task: &'static str, has_failed: bool) {
        let Ok(mut failing) = self.failing.lock() else { return };
        let in_a_row = if has_failed {
            let first = Failing { task, failures: 0, since: Timestamp::now() };
            let run = failing.entry(task).or_insert(first);
            run.failures += 1;
            run.failures
        } else {
            failing.remove(task);
            0
        };
        self.failures.get_or_create(&[("task", task)]).inc_by(has_failed.into());
        self.failures_in_a_row.get_or_create(&[("task", task)]).set(in_a_row);
    }

    /// The tasks that keep failing.
    pub fn failing(&self) -> Vec<Failing> {
        let Ok(failing) = self.failing.lock() else { return Vec::new() };
        failing.values().filter(|it| it.failures >= FAILURES_THAT_LAST).cloned().collect()
    }
}
