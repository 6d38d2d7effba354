//! A job each month.

use jobledger_schema::{SubscriptionId, event::EventType};

use super::*;
use crate::rules::{
    access::{self, BuyerChange},
    subscriptions,
};

const MONTHLY: &str = "per = 'month'\n";

impl Ledger {
    fn subscription_of(&self, job: JobId) -> SubscriptionId {
        self.job(job).ties.subscription.unwrap()
    }

    fn limit_credit(&mut self, cents: i64) {
        let change = BuyerChange { credit_limit: Some(Some(Cents(cents))), ..Default::default() };
        let buyer = self.buyer_id();
        self.when(self.operator, access::update_buyer(buyer, change)).done();
    }
}

fn days_of(fired: &[String], kind: &str) -> Vec<String> {
    fired.iter().filter_map(|it| Some(it.strip_suffix(kind)?.trim().to_owned())).collect()
}

#[test]
fn periods_follow_the_calendar_even_after_one_that_was_late() {
    let mut ledger = Ledger::selling(MONTHLY);
    let clock = ledger.test_clock();
    ledger.order_on(clock).then(&["job.ordered", "subscription.created"]);
    let fired = ledger.advance(clock, 90 * DAY);
    assert_eq!(days_of(&fired, "job.ordered"), ["2021-02-28", "2021-03-31", "2021-04-30"]);
    assert_eq!(days_of(&fired, "job.ended"), ["2021-02-02", "2021-03-02", "2021-04-02"]);
    assert_eq!(ledger.books(), [-4900, 4900, 0]);
}

#[test]
fn a_refused_period_is_tried_daily_and_skipped_ones_are_never_charged() {
    let mut ledger = Ledger::selling(MONTHLY);
    let clock = ledger.test_clock();
    ledger.order_on(clock).done();
    ledger.work().done();
    ledger.limit_credit(4900);
    let fired = ledger.advance(clock, 70 * DAY);
    assert_eq!(days_of(&fired, "subscription.past_due"), ["2021-02-28"]);
    assert_eq!(days_of(&fired, "subscription.retried").len(), 70 - 28);

    ledger.limit_credit(100_000);
    let fired = ledger.advance(clock, 20 * DAY);
    assert_eq!(days_of(&fired, "job.ordered"), ["2021-04-12", "2021-04-30"]);
}

#[test]
fn canceling_lets_the_current_period_run_out() {
    let (mut ledger, job) = given_ordered(MONTHLY);
    let id = ledger.subscription_of(job);
    let stranger = ledger.new_buyer();
    ledger.when(stranger, subscriptions::cancel(id)).then_refused(Code::NotFound);
    ledger.when(ledger.buyer, subscriptions::cancel(id)).then(&["subscription.canceled"]);
    ledger.when(ledger.buyer, subscriptions::cancel(id)).then(&[]);
    ledger.work().done();
    ledger.wait(100 * DAY);
    ledger.sweep().then(&["job.accepted"]);
}

#[test]
fn canceling_or_ending_a_periods_job_cancels_the_subscription() {
    let (mut ledger, job) = given_ordered(MONTHLY);
    ledger.clone().end(job).then(&["job.ended", "payment.released", "subscription.canceled"]);
    ledger.cancel(job).then(&["job.canceled", "payment.released", "subscription.canceled"]);
}

#[test]
fn after_an_outage_only_the_period_still_running_is_left_to_work() {
    let (mut ledger, _) = given_ordered(MONTHLY);
    ledger.wait(70 * DAY);
    let fired = ledger.sweep().events;
    assert!(fired.is_sorted_by_key(|event| event.due));
    let ordered = fired.iter().filter(|event| event.kind == EventType::JobOrdered);
    let jobs: Vec<_> = ordered.map(|event| ledger.job(event.job.unwrap())).collect();
    assert_eq!(
        jobs.iter().map(|it| it.status).collect::<Vec<_>>(),
        [JobStatus::Ended, JobStatus::Working]
    );
    assert_eq!(jobs[1].due_at, ledger.now + 2 * DAY);
}

#[test]
fn ending_a_period_that_has_ended_by_itself_still_cancels_the_subscription() {
    let (mut ledger, job) = given_ordered(MONTHLY);
    ledger.wait(3 * DAY);
    ledger.sweep().then(&["job.ended", "payment.released"]);
    ledger.end(job).then(&["subscription.canceled"]);
    ledger.end(job).then(&[]);
}

#[test]
fn a_period_that_is_past_stopping_points_to_its_subscription() {
    let (mut ledger, job) = given_ordered(MONTHLY);
    ledger.work().done();
    for tried in [ledger.cancel(job), ledger.end(job)] {
        let refusal = tried.then_refused(Code::WrongStatus);
        assert!(matches!(*refusal.next.unwrap(), NextCall::CancelSubscription(_)));
    }
}
