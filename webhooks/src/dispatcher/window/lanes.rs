//! Order. Only the oldest delivery of a lane can be sent, and only while none of that lane is in
//! flight. Those that can be sent are indexed, so that no step scans the window.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::SystemTime,
};

use crate::dispatcher::{Lane, Seq};

#[derive(Debug, Default)]
pub struct Lanes {
    queues: HashMap<Lane, Queue>,
    /// Heads that wait for nothing.
    fresh: BTreeSet<Seq>,
    /// Heads that wait for a time.
    timed: BTreeSet<(SystemTime, Seq)>,
}

#[derive(Debug, Default)]
struct Queue {
    due_by_seq: BTreeMap<Seq, Option<SystemTime>>,
    in_flight: bool,
}

impl Queue {
    fn sendable(&self) -> Option<(Seq, Option<SystemTime>)> {
        let head = self.due_by_seq.first_key_value().filter(|_| !self.in_flight);
        head.map(|(&seq, &due)| (seq, due))
    }
}

impl Lanes {
    /// Adds a delivery, or changes when it is due.
    pub fn put(&mut self, lane: Lane, seq: Seq, due: Option<SystemTime>) {
        self.change(lane, |queue| _ = queue.due_by_seq.insert(seq, due));
    }

    pub fn start(&mut self, lane: Lane) {
        self.change(lane, |queue| queue.in_flight = true);
    }

    /// Ends the attempt at `seq`, which keeps its place if it has a `retry_at`.
    pub fn finish(&mut self, lane: Lane, seq: Seq, retry_at: Option<SystemTime>) {
        self.change(lane, |queue| {
            queue.in_flight = false;
            match retry_at {
                Some(_) => queue.due_by_seq.insert(seq, retry_at),
                None => queue.due_by_seq.remove(&seq),
            };
        });
    }

    pub fn fresh(&self) -> &BTreeSet<Seq> {
        &self.fresh
    }

    pub fn next_retry(&self) -> Option<(SystemTime, Seq)> {
        self.timed.first().copied()
    }

    /// Oldest first.
    pub fn members(&self, lane: Lane) -> impl Iterator<Item = Seq> {
        self.queues.get(&lane).into_iter().flat_map(|queue| queue.due_by_seq.keys().copied())
    }

    fn change(&mut self, lane: Lane, change: impl FnOnce(&mut Queue)) {
        let queue = self.queues.entry(lane).or_default();
        match queue.sendable() {
            Some((seq, Some(due))) => _ = self.timed.remove(&(due, seq)),
            Some((seq, None)) => _ = self.fresh.remove(&seq),
            None => {}
        }
        change(queue);
        match queue.sendable() {
            Some((seq, Some(due))) => _ = self.timed.insert((due, seq)),
            Some((seq, None)) => _ = self.fresh.insert(seq),
            None if queue.due_by_seq.is_empty() => _ = self.queues.remove(&lane),
            None => {}
        }
    }
}
