use std::{collections::HashSet, time::Duration};

use proptest::prelude::*;

use super::*;
use crate::dispatcher::Lane;

/// A window over a log in memory, with a clock, and a store that folds its reports.
struct Rig {
    window: Window,
    /// The lane of seq 1, 2, 3…
    log: Vec<Lane>,
    now: SystemTime,
    stored: Progress,
    flying: Vec<(Seq, SystemTime)>,
    /// Each request's seq, and whether it was a replay.
    sent: Vec<(Seq, bool)>,
    settled: Vec<(Seq, Outcome)>,
}

impl Rig {
    fn new(retries: &str, log: impl IntoIterator<Item = Lane>) -> Self {
        Self {
            window: Window::new(Progress::default(), retries.parse().unwrap()),
            log: log.into_iter().collect(),
            now: SystemTime::UNIX_EPOCH,
            stored: Progress::default(),
            flying: Vec::new(),
            sent: Vec::new(),
            settled: Vec::new(),
        }
    }

    fn lane(&self, seq: Seq) -> Lane {
        self.log[seq as usize - 1]
    }

    /// Reads and sends all that the window allows, and says when it wants to be woken.
    fn start(&mut self) -> Option<SystemTime> {
        while let Some(read) = self.window.wanted() {
            let (after, end, limit) = match read {
                Read::Follow { after, .. } if after == self.log.len() as Seq => break,
                Read::Follow { after, limit } => (after, self.log.len() as Seq, limit),
                Read::Replay { replay, limit } => (replay.after, replay.through, limit),
            };
            let through = end.min(after + limit as Seq);
            let message = Message { id: String::new(), body: "{}".into(), synthetic: false };
            let event = |seq| Event { seq, lane: self.lane(seq), message: message.clone() };
            let events = (after + 1..=through).map(event).collect();
            self.window.admit(read, Page { events, through });
        }
        loop {
            match self.window.next(self.now) {
                Next::Send { seq, replay, .. } => {
                    self.flying.push((seq, self.now));
                    self.sent.push((seq, replay));
                }
                Next::Wait(until) => return until,
            }
        }
    }

    fn answer(&mut self, index: usize, status: u16, retry_after: Option<Duration>) {
        self.now += Duration::from_millis(1);
        let (seq, started) = self.flying.remove(index);
        let (duration, answer) =
            (self.now.duration_since(started).unwrap(), Answer::Status(status));
        let (reply, cause) = Default::default();
        let exchange = Exchange { started, duration, answer, reply, cause, retry_after };
        self.window.finish(seq, exchange, 0.0);
    }

    fn record(&mut self) -> Option<Disable> {
        let report = self.window.has_news().then(|| self.window.report())?;
        let mut unsettled: BTreeMap<_, _> =
            self.stored.unsettled.drain(..).map(|delivery| (delivery.seq, delivery)).collect();
        let new = |seq: Seq, replay| Unsettled {
            seq,
            lane: self.log[seq as usize - 1],
            replay,
            ..Unsettled::default()
        };
        for Attempt { seq, replay, exchange, outcome } in report.attempts {
            let mut delivery = unsettled.remove(&seq).unwrap_or(new(seq, replay));
            if let Outcome::RetryAt(at) = outcome {
                delivery.failures += 1;
                delivery.failing_since.get_or_insert(exchange.started);
                unsettled.insert(seq, Unsettled { due: Some(at), ..delivery });
            } else {
                self.settled.push((seq, outcome));
            }
        }
        unsettled.extend(report.queued.iter().map(|&(seq, replay)| (seq, new(seq, replay))));
        self.stored.unsettled = unsettled.into_values().collect();
        self.stored.cursor = report.cursor;
        if let Some(moved) = report.replay {
            self.stored.replays =
                Vec::from_iter(Some(moved).filter(|left| left.after < left.through));
        }
        report.disable
    }

    fn restart(&mut self) {
        self.flying.clear();
        self.window = Window::new(self.stored.clone(), self.window.schedule.clone());
    }

    /// Answers every request with `status(seq)` until the window is idle or gives up.
    fn run(&mut self, mut status: impl FnMut(Seq) -> u16) -> Option<Disable> {
        loop {
            let wake_at = self.start();
            match (self.flying.first(), wake_at) {
                (Some(&(seq, _)), _) => self.answer(0, status(seq), None),
                (None, Some(at)) => self.now = at,
                (None, None) => return self.record(),
            }
            if let Some(why) = self.record() {
                return Some(why);
            }
        }
    }

    fn sent_seqs(&self) -> Vec<Seq> {
        self.sent.iter().map(|&(seq, _)| seq).collect()
    }
}

#[test]
fn a_failure_holds_up_its_own_lane_only() {
    let mut rig = Rig::new("1s", [1, 1, 2, 2]);
    let mut failed = false;
    rig.run(|seq| if seq == 1 && !mem::replace(&mut failed, true) { 500 } else { 200 });
    assert_eq!(rig.sent_seqs(), [1, 3, 4, 1, 2]);
}

#[test]
fn nothing_overtakes_a_barrier_not_even_after_a_restart() {
    let mut rig = Rig::new("1s", [1, BARRIER, 2, 3]);
    rig.start();
    rig.answer(0, 200, None);
    rig.answer(0, 500, None);
    rig.record();
    rig.restart();
    rig.run(|_| 200);
    assert_eq!(rig.sent_seqs(), [1, 2, 2, 3, 4]);
}

#[test]
fn a_barrier_that_keeps_failing_disables_its_watch_whatever_else_succeeds() {
    let mut rig = Rig::new("1s,1s", [1, 1, BARRIER, 2]);
    assert_eq!(rig.run(|seq| if seq == 3 { 500 } else { 200 }), Some(Disable::Failing));
    assert_eq!(rig.sent_seqs(), [1, 3, 2, 3, 3]);
}

#[test]
fn a_delivery_fails_for_good_when_others_succeed_and_lets_its_lane_go() {
    let mut rig = Rig::new("1s,1s", [1, 1, 2]);
    assert_eq!(rig.run(|seq| if seq == 1 { 500 } else { 200 }), None);
    assert_eq!(rig.sent_seqs(), [1, 3, 1, 1, 2]);
    assert!(rig.settled.contains(&(1, Outcome::Failed)));
}

#[test]
fn a_success_before_the_first_failure_does_not_save_the_watch() {
    let mut rig = Rig::new("1s,1s", [1, 1, 1]);
    assert_eq!(rig.run(|seq| if seq == 1 { 200 } else { 500 }), Some(Disable::Failing));
    assert_eq!(rig.sent_seqs(), [1, 2, 2, 2]);
    assert_eq!((rig.stored.cursor, rig.settled), (2, vec![(1, Outcome::Delivered)]));
}

#[test]
fn a_410_disables_at_once_and_settles_nothing() {
    let mut rig = Rig::new("1s", [1, 2]);
    assert_eq!(rig.run(|seq| if seq == 1 { 410 } else { 200 }), Some(Disable::Gone));
    assert_eq!(rig.settled, [(2, Outcome::Delivered)]);
}

#[test]
fn retry_after_lengthens_a_delay_and_never_shortens_it() {
    for (asked_seconds, waited_seconds) in [(60, 60), (1, 5)] {
        let mut rig = Rig::new("5s", [1]);
        rig.start();
        rig.answer(0, 429, Some(Duration::from_secs(asked_seconds)));
        assert_eq!(rig.start(), Some(rig.now + Duration::from_secs(waited_seconds)));
    }
}

#[test]
fn a_dead_receiver_costs_the_same_whatever_its_backlog() {
    let cost = |backlog| {
        let mut rig = Rig::new("1s,5s,30s", 0..backlog);
        assert_eq!(rig.run(|_| 503), Some(Disable::Failing));
        assert!(rig.window.messages.is_empty());
        (rig.sent.len(), rig.stored.unsettled.len())
    };
    assert_eq!(cost(1000), cost(100_000));
    assert!(cost(1000).0 < 120, "{:?}", cost(1000));
}

#[test]
fn a_probe_finds_a_good_event_behind_a_run_of_bad_ones() {
    let mut rig = Rig::new("1h", 0..41);
    assert_eq!(rig.run(|seq| if seq <= 40 { 500 } else { 200 }), Some(Disable::Failing));
    let first_retry = rig.sent_seqs().iter().rposition(|&seq| seq == 1).unwrap();
    assert!(rig.sent_seqs()[..first_retry].contains(&41));
}

#[test]
fn the_window_and_the_unreported_attempts_are_bounded() {
    let mut blocked = Rig::new("1h", [7; 5000]);
    blocked.start();
    blocked.answer(0, 500, None);
    blocked.start();
    assert_eq!((blocked.window.unsettled.len(), blocked.window.messages.len()), (UNSETTLED_MAX, 0));

    let mut unrecorded = Rig::new("1h", [7; 5000]);
    while unrecorded.start().is_none() && !unrecorded.flying.is_empty() {
        unrecorded.answer(0, 200, None);
    }
    assert_eq!(unrecorded.sent.len(), UNREPORTED_MAX);
}

#[test]
fn a_replay_goes_first_and_stops_at_the_cursor() {
    let mut rig = Rig::new("1s", [1; 5]);
    rig.stored.cursor = 3;
    rig.stored.replays = vec![Replay { id: 9, after: 1, through: 5, only_failed: false }];
    rig.restart();
    rig.run(|_| 200);
    assert_eq!(rig.sent, [(2, true), (3, true), (4, false), (5, false)]);
    assert_eq!(rig.stored.replays, []);
}

#[derive(Debug, Clone)]
enum Step {
    Answer(prop::sample::Index, u16),
    Wait(u64),
    Record,
    Crash,
}

fn step() -> impl Strategy<Value = Step> {
    let status = prop::sample::select(&[200, 200, 200, 500][..]);
    prop_oneof![
        12 => (any::<prop::sample::Index>(), status).prop_map(|(at, code)| Step::Answer(at, code)),
        3 => (0..1500_u64).prop_map(Step::Wait),
        3 => Just(Step::Record),
        1 => Just(Step::Crash),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn every_event_is_delivered_in_its_lanes_order_through_failures_and_crashes(
        log in prop::collection::vec(0..12 as Lane, 1..150),
        steps in prop::collection::vec(step(), 0..200),
    ) {
        let mut rig = Rig::new(&["1s"; 100].join(","), log);
        let mut accepted = HashSet::new();
        for step in steps {
            rig.start();
            for &(seq, _) in &rig.flying {
                let mut earlier = (1..seq).filter(|&earlier| rig.lane(earlier) == rig.lane(seq));
                prop_assert!(earlier.all(|earlier| accepted.contains(&earlier)), "{seq} jumped ahead");
            }
            match step {
                Step::Answer(_, _) if rig.flying.is_empty() => {}
                Step::Answer(at, status) => {
                    let index = at.index(rig.flying.len());
                    accepted.extend((status == 200).then_some(rig.flying[index].0));
                    rig.answer(index, status, None);
                }
                Step::Wait(millis) => rig.now += Duration::from_millis(millis),
                Step::Record => prop_assert_eq!(rig.record(), None),
                Step::Crash => rig.restart(),
            }
        }
        prop_assert_eq!(rig.run(|_| 200), None);
        rig.settled.sort_by_key(|&(seq, _)| seq);
        let each_once: Vec<_> = (1..=rig.log.len() as Seq).map(|seq| (seq, Outcome::Delivered)).collect();
        prop_assert_eq!(rig.settled, each_once);
        prop_assert!(rig.stored.unsettled.is_empty());
    }
}
