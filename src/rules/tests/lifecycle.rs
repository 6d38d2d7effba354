//! From order to close: each way through, and what it does to the money.

use jobledger_schema::ReviewPolicy;

use super::{ledger::Outcome, *};
use crate::rules::jobs::{self, PolicyChange};

const HELD: [i64; 3] = [-4900, 4900, 0];
const CHARGED: [i64; 3] = [-4900, 0, 4900];
const NOTHING_PAID: [i64; 3] = [0, 0, 0];

#[test]
fn an_order_holds_the_price() {
    let mut ledger = Ledger::selling(PLAIN);
    let job = ledger.order().then(&["job.ordered"]);
    assert_eq!((ledger.job(job).status, ledger.books()), (JobStatus::Working, HELD));
    assert_eq!(ledger.job(job).due_at, ledger.now + 48 * HOUR);
}

#[test]
fn charged_on_delivery_the_last_step_charges_and_accepting_moves_nothing() {
    let (mut ledger, job) = given_ordered(PLAIN);
    ledger.work().then(&["work.completed", "job.delivered", "payment.charged"]);
    assert_eq!((ledger.job(job).status, ledger.books()), (JobStatus::Delivered, CHARGED));
    ledger.accept(job).then(&["job.accepted"]);
    assert_eq!((ledger.job(job).status, ledger.books()), (JobStatus::Accepted, CHARGED));
}

#[test]
fn charged_on_acceptance_the_price_stays_held_until_then() {
    let (mut ledger, job) = given_ordered(ON_ACCEPTANCE);
    ledger.work().then(&["work.completed", "job.delivered"]);
    assert_eq!(ledger.books(), HELD);
    ledger.accept(job).then(&["job.accepted", "payment.charged"]);
    assert_eq!(ledger.books(), CHARGED);
}

#[test]
fn an_ending_is_refused_unless_it_returns_what_its_caller_expects() {
    let end = |ledger: &mut Ledger, by, job, cents| {
        let ending = jobs::Ending { reason: Some("Why".into()), returns: Some(Cents(cents)) };
        ledger.when(by, jobs::end(job, ending))
    };
    let (mut ledger, job) = given_ordered(PLAIN);
    let (buyer, operator) = (ledger.buyer, ledger.operator);
    end(&mut ledger, operator, job, 0).then_refused(Code::WrongStatus);
    ledger.work().done();
    ledger.send_back(job).done();
    ledger.refund(job, Some(900)).done();
    // A buyer pays for what was once delivered.
    end(&mut ledger, buyer, job, 4000).then_refused(Code::WrongStatus);
    end(&mut ledger, operator, job, 4900).then_refused(Code::WrongStatus);
    end(&mut ledger, operator, job, 4000).then(&["job.ended", "payment.refunded"]);
    assert_eq!(ledger.books(), NOTHING_PAID);
    end(&mut ledger, operator, job, 4000).then_refused(Code::WrongStatus);
}

#[test]
fn the_auto_policy_accepts_at_delivery() {
    let mut ledger = Ledger::selling(ON_ACCEPTANCE);
    ledger.order_of("translation", Cents(4900), AcceptPolicy::Auto).done();
    let outcome = ledger.work();
    assert_eq!(outcome.events[2].by, By::Policy);
    outcome.then(&["work.completed", "job.delivered", "job.accepted", "payment.charged"]);
}

#[test]
fn setting_the_auto_policy_accepts_a_job_only_once_it_is_delivered() {
    let (mut ledger, job) = given_ordered(PLAIN);
    ledger.set_policy(job, AcceptPolicy::Auto).then(&["job.policy_set"]);
    ledger.set_policy(job, AcceptPolicy::Auto).then(&[]);
    ledger.set_policy(job, AcceptPolicy::Manual).then(&["job.policy_set"]);
    ledger.work().then(&["work.completed", "job.delivered", "payment.charged"]);
    ledger.set_policy(job, AcceptPolicy::Auto).then(&["job.policy_set", "job.accepted"]);
    ledger.set_policy(job, AcceptPolicy::Manual).then_refused(Code::WrongStatus);
}

#[test]
fn review_is_not_the_buyers_to_ask_for() {
    let (mut ledger, job) = given_ordered(PLAIN);
    let change = PolicyChange { accept: None, review: Some(ReviewPolicy::Person) };
    let outcome = ledger.when(ledger.buyer, jobs::set_policy(job, change));
    outcome.then_refused(Code::PolicyInvalid);
}

#[test]
fn a_send_back_redoes_the_last_work_step_in_fresh_time_and_moves_no_money() {
    let (mut ledger, job) = given_worked(TWO_STEPS);
    ledger.work().done();
    ledger.wait(3 * DAY);
    ledger.send_back(job).then(&["job.sent_back"]);
    assert_eq!((ledger.job(job).status, ledger.books()), (JobStatus::Working, CHARGED));
    assert_eq!((ledger.job(job).due_at, ledger.job(job).final_at), (ledger.now + 48 * HOUR, None));
    assert_eq!(ledger.job(job).note_seq, Some(ledger.state.seq));
    assert!(ledger.job(job).results.keys().eq(["draft"]));

    let claim = ledger.try_claim().unwrap();
    assert_eq!((claim.step.as_str(), claim.attempt), ("polish", 1));
    ledger.complete(claim.work, 0).then(&["work.completed", "job.delivered"]);
    assert_eq!(ledger.job(job).output_seq, Some(ledger.state.seq - 1));
    assert_eq!((ledger.job(job).final_at, ledger.books()), (Some(ledger.now + 7 * DAY), CHARGED));
}

#[test]
fn a_send_back_past_the_revisions_is_refused() {
    for revisions in 0..3 {
        let (mut ledger, job) = given_worked(&format!("revisions = {revisions}"));
        for _ in 0..revisions {
            ledger.send_back(job).done();
            ledger.work().done();
        }
        let refusal = ledger.send_back(job).then_refused(Code::RevisionsUsed);
        assert_eq!(*refusal.next.unwrap(), NextCall::AcceptJob(job));
    }
}

#[test]
fn a_cancel_releases_the_hold_of_a_working_or_waiting_job() {
    for service in [PLAIN, SIGNAL_FIRST] {
        let (mut ledger, job) = given_ordered(service);
        ledger.cancel(job).then(&["job.canceled", "payment.released"]);
        assert_eq!((ledger.job(job).status, ledger.books()), (JobStatus::Canceled, NOTHING_PAID));
    }
}

#[test]
fn a_buyer_who_ends_a_job_pays_only_if_it_was_ever_delivered() {
    for ((mut ledger, job), events, books) in [
        (given_ordered(PLAIN), &["job.ended", "payment.released"][..], NOTHING_PAID),
        (given_ordered(SIGNAL_FIRST), &["job.ended", "payment.released"], NOTHING_PAID),
        (given_sent_back(PLAIN), &["job.ended"], CHARGED),
        (given_sent_back(ON_ACCEPTANCE), &["job.ended", "payment.charged"], CHARGED),
    ] {
        ledger.end(job).then(events);
        assert_eq!(ledger.job(job).ended_because, Some(EndedBecause::BuyerEnded));
        assert_eq!(ledger.books(), books);
    }
}

#[test]
fn when_the_seller_ends_an_open_job_the_buyer_pays_nothing() {
    for ((mut ledger, job), payment) in [
        (given_ordered(PLAIN), "payment.released"),
        (given_ordered(SIGNAL_FIRST), "payment.released"),
        (given_worked(PLAIN), "payment.refunded"),
        (given_worked(ON_ACCEPTANCE), "payment.released"),
        (given_sent_back(PLAIN), "payment.refunded"),
        (given_sent_back(ON_ACCEPTANCE), "payment.released"),
    ] {
        ledger.end_as_seller(job).then(&["job.ended", payment]);
        assert_eq!(ledger.job(job).ended_because, Some(EndedBecause::SellerEnded));
        assert_eq!(ledger.books(), NOTHING_PAID);
    }
}

#[test]
fn every_act_in_every_status_applies_repeats_or_names_the_call_that_does_apply() {
    type Act = fn(&mut Ledger, JobId) -> Outcome<()>;
    const ACTS: [Act; 5] =
        [Ledger::accept, Ledger::send_back, Ledger::cancel, Ledger::end, Ledger::end_as_seller];
    const OK: &str = "appends";
    const SAME: &str = "repeats";
    let after = |act: Act, (mut ledger, job): (Ledger, JobId)| {
        act(&mut ledger, job).done();
        (ledger, job)
    };
    let (get, accept, again) = ("job.get", "job.accept", "job.again");
    for ((ledger, job), expected) in [
        (given_ordered(PLAIN), [get, get, OK, OK, OK]),
        (given_ordered(SIGNAL_FIRST), ["job.signal", "job.signal", OK, OK, OK]),
        (given_worked(PLAIN), [OK, OK, accept, accept, OK]),
        (given_sent_back(PLAIN), [get, get, "job.end", OK, OK]),
        (after(Ledger::accept, given_worked(PLAIN)), [SAME, again, again, again, get]),
        (after(Ledger::cancel, given_ordered(PLAIN)), [again, again, SAME, again, get]),
        (after(Ledger::end, given_ordered(PLAIN)), [again, again, again, SAME, SAME]),
    ] {
        let found = ACTS.map(|act| match act(&mut ledger.clone(), job) {
            Outcome { result: Ok(()), events } => [SAME, OK][usize::from(!events.is_empty())],
            refused => match *refused.then_refused(Code::WrongStatus).next.unwrap() {
                NextCall::AwaitJob(_) | NextCall::GetJob(_) => "job.get",
                NextCall::AcceptJob(_) => "job.accept",
                NextCall::EndJob(_) => "job.end",
                NextCall::OrderAgain(_) => "job.again",
                NextCall::SignalJob { .. } => "job.signal",
                other => panic!("{other:?}"),
            },
        });
        assert_eq!(found, expected, "a {} job", ledger.job(job).status);
    }
}

#[test]
fn a_jobs_version_counts_only_the_events_that_its_buyer_sees() {
    let (mut ledger, job) = given_worked(PLAIN);
    ledger.message(ledger.operator, job).then(&["job.messaged"]);
    let seen: Vec<_> = (ledger.log.iter().filter(|event| event.shown_to().is_some()))
        .map(|event| (event.kind.as_str(), event.after.unwrap()))
        .map(|(kind, after)| (after.version, kind, after.status, after.payment.status))
        .collect();
    let expected = [
        (1, "job.ordered", JobStatus::Working, PaymentStatus::Held),
        (2, "job.delivered", JobStatus::Delivered, PaymentStatus::Held),
        (3, "payment.charged", JobStatus::Delivered, PaymentStatus::Charged),
        (4, "job.messaged", JobStatus::Delivered, PaymentStatus::Charged),
    ];
    assert_eq!(seen, expected);
}
