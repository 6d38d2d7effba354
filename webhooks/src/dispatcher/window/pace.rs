//! How hard a receiver is pressed. It earns parallel requests by succeeding. Once several
//! different deliveries have failed in a row it counts as down, and new ones go out only as probes.

use std::time::{Duration, SystemTime};

const PARALLEL_MIN: usize = 8;
const PARALLEL_MAX: usize = 32;
/// This many deliveries failing with no success between them mean that the receiver is down.
const STRIKES_MAX: usize = 16;
const PROBE_GAP_MIN: Duration = Duration::from_millis(250);
const PROBE_GAP_MAX: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Pace {
    parallel: usize,
    strikes: usize,
    probe_gap: Duration,
    next_probe: SystemTime,
}

impl Pace {
    pub fn new(strikes: usize) -> Self {
        let next_probe = SystemTime::UNIX_EPOCH;
        Self { parallel: PARALLEL_MIN, strikes, probe_gap: PROBE_GAP_MIN, next_probe }
    }

    pub fn parallel(&self) -> usize {
        self.parallel
    }

    /// When the next probe may go, if the receiver is down.
    pub fn next_probe(&self) -> Option<SystemTime> {
        self.is_down().then_some(self.next_probe)
    }

    pub fn is_down(&self) -> bool {
        self.strikes >= STRIKES_MAX
    }

    pub fn probed(&mut self, now: SystemTime) {
        self.next_probe = now + self.probe_gap;
        self.probe_gap = PROBE_GAP_MAX.min(self.probe_gap * 2);
    }

    pub fn succeeded(&mut self) {
        *self = Self { parallel: PARALLEL_MAX.min(self.parallel + 1), ..Self::new(0) };
    }

    /// Only a delivery's `first` failure is a strike: one bad event says little about the receiver.
    pub fn failed(&mut self, first: bool, not_before: SystemTime) {
        self.strikes += usize::from(first);
        self.next_probe = self.next_probe.max(not_before);
        if self.is_down() {
            self.parallel = PARALLEL_MIN;
        }
    }
}
