//! What holds of any rule: it reads only what it needs, can be decided again, and is never half done.

use jobledger_projections::Need;
use jobledger_schema::event::facts::JobMessaged;

use super::*;
use crate::rules::{Decision, Draft, Rule, jobs};

#[test]
fn a_rule_that_reads_more_than_it_needs_is_a_fault() {
    let (mut ledger, job) = given_ordered(PLAIN);
    let needing_nothing = Rule::plain(move |decision| jobs::cancel(job).run(decision));
    assert_eq!(ledger.when(ledger.buyer, needing_nothing).result, Err(Error::Fault));
    ledger.cancel(job).then(&["job.canceled", "payment.released"]);
}

#[test]
fn a_rule_is_decided_again_on_the_rows_as_they_then_are() {
    let mut ledger = Ledger::selling(PLAIN);
    ledger.set_cap(Some(4900)).done();
    let order = ledger.placing(ledger.order_for("translation", Cents(4900), AcceptPolicy::Manual));
    let decide = |ledger: &mut Ledger| ledger.decide(ledger.buyer, &order).1;
    decide(&mut ledger).then(&["job.ordered"]);

    let rival = ledger.order().done();
    decide(&mut ledger).then_refused(Code::CapReached);
    ledger.cancel(rival).done();
    decide(&mut ledger).then(&["job.ordered"]);
}

#[test]
fn a_refusal_after_an_event_is_a_fault_unless_the_event_was_declared() {
    let (mut ledger, job) = given_ordered(PLAIN);
    let refuse = |_: &mut Decision, _| Err::<(), _>(Error::invalid("text", "No."));
    let half_done = jobs::message(job, "Hello.".into()).then(refuse);
    assert_eq!(ledger.when(ledger.buyer, half_done).result, Err(Error::Fault));

    let declared = Rule::new([Need::Job(job)], move |decision| {
        decision.even_if_refused(|it| it.emit(Draft::new(JobMessaged {}).for_job(job)))
    });
    let outcome = ledger.when(ledger.buyer, declared.then(refuse));
    outcome.then_refused_after(&["job.messaged"], Code::InputInvalid);
}
