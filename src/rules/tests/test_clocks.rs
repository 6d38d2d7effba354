//! Jobs on a test clock, and advancing one.

use jobledger_projections::timers::PER_ROUND;
use jobledger_schema::{TestClockId, Timestamp};

use super::{ledger::Outcome, *};
use crate::rules::{
    Origin,
    orders::Order,
    test_clocks::{self, Goal},
    timers::Round,
};

impl Ledger {
    /// A test clock at noon on the last day of a January that is long past.
    pub fn test_clock(&mut self) -> TestClockId {
        let frozen_at = "2021-01-31T12:00:00Z".parse().ok();
        self.when(self.buyer, test_clocks::create(frozen_at)).done()
    }

    pub fn order_on(&mut self, clock: TestClockId) -> Outcome<JobId> {
        let order = self.order_for("translation", Cents(4900), AcceptPolicy::Manual);
        let order = Order { test_clock: Some(clock), ..order };
        self.place(order)
    }

    fn begin(&mut self, clock: TestClockId, goal: Goal) -> Outcome<Timestamp> {
        self.when(self.buyer, test_clocks::advance(clock, goal, 0))
    }

    fn round(&mut self, clock: TestClockId, waits_for_sandbox: bool) -> Outcome<Round> {
        let system = Origin::system("timer.fire");
        self.when(system, test_clocks::go_on(clock, waits_for_sandbox))
    }

    /// Advances, and gives what fired on the way as `day type`.
    pub fn advance(&mut self, clock: TestClockId, by: Duration) -> Vec<String> {
        let before = self.log.len();
        self.begin(clock, Goal::By(by)).done();
        while self.round(clock, false).done() != Round::Done {}
        let fired = self.log[before..].iter().filter(|it| it.test_clock.is_some());
        fired.map(|it| format!("{} {}", it.moment().date(), it.kind)).collect()
    }
}

fn given_on_a_clock(service: &str) -> (Ledger, TestClockId, JobId) {
    let mut ledger = Ledger::selling(service);
    let clock = ledger.test_clock();
    let job = ledger.order_on(clock).done();
    (ledger, clock, job)
}

#[test]
fn a_job_is_late_by_its_clock_and_never_by_real_time() {
    let (mut ledger, clock, job) = given_on_a_clock(PLAIN);
    ledger.wait(30 * DAY);
    ledger.sweep().then(&[]);
    assert!(ledger.advance(clock, 2 * DAY - MILLISECOND).is_empty());
    let fired = ledger.advance(clock, MILLISECOND);
    assert_eq!(fired, ["2021-02-02 job.ended", "2021-02-02 payment.released"]);
    assert_eq!(ledger.job(job).ended_because, Some(EndedBecause::Late));
    assert_eq!(ledger.log.last().unwrap().created, ledger.now);
}

#[test]
fn a_lease_and_its_backoff_follow_real_time() {
    let (mut ledger, clock, _) = given_on_a_clock(PLAIN);
    ledger.claim_one();
    assert!(ledger.advance(clock, DAY).is_empty());
    ledger.wait(MINUTE);
    ledger.sweep().then(&["work.lapsed"]);
    assert!(ledger.try_claim().is_none());
    ledger.wait(SECOND);
    ledger.claim_one();
}

#[test]
fn a_wait_pauses_the_deadline_for_as_long_as_the_clock_moved() {
    let (mut ledger, clock, job) = given_on_a_clock(SIGNAL_FIRST);
    ledger.advance(clock, 3 * DAY);
    ledger.signal(job, "go").done();
    assert_eq!(ledger.job(job).due_at.date(), "2021-02-05");
}

#[test]
fn timers_fire_in_time_order_across_jobs_and_rounds() {
    let (mut ledger, clock, _) = given_on_a_clock(PLAIN);
    ledger.work().done();
    for _ in 0..=PER_ROUND {
        ledger.order_on(clock).done();
    }
    ledger.begin(clock, Goal::By(30 * DAY)).done();
    assert_eq!(ledger.round(clock, false).done(), Round::Full);
    let last = ["job.ended", "payment.released", "job.accepted", "test_clock.advanced"];
    assert_eq!(ledger.round(clock, false).then(&last), Round::Done);
    ledger.round(clock, false).then(&[]);
}

#[test]
fn time_stands_still_until_the_sandbox_has_done_its_work() {
    let (mut ledger, clock, _) = given_on_a_clock(PLAIN);
    ledger.begin(clock, Goal::By(30 * DAY)).done();
    assert_eq!(ledger.round(clock, true).then(&[]), Round::Held);
    ledger.work().done();
    ledger.round(clock, true).then(&["job.accepted", "test_clock.advanced"]);
}

#[test]
fn an_advance_under_way_can_be_joined_but_not_changed() {
    let (mut ledger, clock, _) = given_on_a_clock(PLAIN);
    let to = ledger.begin(clock, Goal::By(DAY)).then(&["test_clock.advancing"]);
    ledger.begin(clock, Goal::To(to)).then(&[]);
    ledger.begin(clock, Goal::By(DAY)).then_refused(Code::WrongStatus);
}
