//! Acting before, at and after each deadline, with the sweeper stopped and running.

use super::*;

#[test]
fn work_completed_before_the_deadline_is_charged_and_from_then_on_is_not() {
    let (mut ledger, job) = given_ordered("within = '30s'");
    let work = ledger.claim_one();
    ledger.wait(30 * SECOND - MILLISECOND);
    ledger.clone().complete(work, 0).then(&["work.completed", "job.delivered", "payment.charged"]);
    for delay in [MILLISECOND, DAY] {
        let mut ledger = ledger.clone();
        ledger.wait(delay);
        ledger
            .complete(work, 0)
            .then_refused_after(&["job.ended", "payment.released"], Code::LeaseLost);
        assert_eq!(
            (ledger.job(job).ended_because, ledger.books()),
            (Some(EndedBecause::Late), [0; 3])
        );
    }
}

#[test]
fn a_late_job_is_neither_claimed_nor_canceled() {
    let (mut ledger, job) = given_ordered(PLAIN);
    ledger.wait(48 * HOUR);
    let ending = ["job.ended", "payment.released"];
    assert_eq!(ledger.clone().claim(&["translation"], 1).then(&ending), []);
    ledger.cancel(job).then_refused_after(&ending, Code::WrongStatus);
}

#[test]
fn a_late_redo_is_refunded() {
    let (mut ledger, job) = given_sent_back(PLAIN);
    ledger.wait(48 * HOUR);
    ledger.sweep().then(&["job.ended", "payment.refunded"]);
    assert_eq!((ledger.job(job).payment.status, ledger.books()), (PaymentStatus::Refunded, [0; 3]));
}

#[test]
fn a_delivery_can_be_sent_back_until_it_is_final() {
    let (mut ledger, job) = given_worked(ON_ACCEPTANCE);
    ledger.wait(7 * DAY - MILLISECOND);
    ledger.sweep().then(&[]);
    ledger.clone().send_back(job).then(&["job.sent_back"]);
    ledger.wait(MILLISECOND);
    let acceptance = ["job.accepted", "payment.charged"];
    ledger.clone().send_back(job).then_refused_after(&acceptance, Code::WrongStatus);
    ledger.clone().end_as_seller(job).then_refused_after(&acceptance, Code::WrongStatus);
    ledger.sweep().then(&acceptance);
    ledger.sweep().then(&[]);
}

#[test]
fn a_send_back_stops_the_first_delivery_from_becoming_final() {
    let (mut ledger, _) = given_sent_back("final_after = '1h'");
    ledger.wait(47 * HOUR);
    ledger.sweep().then(&[]);
}

#[test]
fn a_timers_event_says_when_it_was_due_and_credits_no_caller() {
    let (mut ledger, job) = given_ordered(PLAIN);
    let due = ledger.job(job).due_at;
    ledger.wait(30 * DAY);
    let events = ledger.accept(job).events;
    assert_eq!(events.len(), 2);
    for event in events {
        assert_eq!((event.due, event.created), (Some(due), ledger.now));
        assert_eq!((event.by, event.actor), (By::Timer, None));
    }
}

#[test]
fn overdue_timers_fire_in_the_order_that_they_fell_due() {
    let one_attempt = "steps = [{ id = 'a', do = 'work', attempts = 1 }]";
    for (service, because) in [(one_attempt, EndedBecause::Failed), (PLAIN, EndedBecause::Late)] {
        let (mut ledger, job) = given_ordered(service);
        ledger.claim_one();
        ledger.wait(30 * DAY);
        ledger.sweep().then(&["work.lapsed", "job.ended", "payment.released"]);
        assert_eq!(ledger.job(job).ended_because, Some(because));
    }
}
