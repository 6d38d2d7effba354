//! Steps that wait for the buyer's signal.

use jobledger_schema::WaitingOn;

use super::*;

#[test]
fn a_job_waits_for_its_signal_and_goes_on() {
    let (mut ledger, job) = given_ordered(SIGNAL_BETWEEN);
    ledger.work().then(&["work.completed", "job.waiting"]);
    assert_eq!(ledger.job(job).status, JobStatus::Waiting);
    assert_eq!(ledger.job(job).wait.unwrap().on, WaitingOn::Signal);
    assert_eq!(ledger.try_claim(), None);
    ledger.signal(job, "go").then(&["job.signaled", "job.resumed"]);
    assert_eq!(ledger.try_claim().unwrap().step, "polish");
}

#[test]
fn a_signal_may_be_the_first_step_or_the_last() {
    Ledger::selling(SIGNAL_FIRST).order().then(&["job.ordered", "job.waiting"]);
    let (mut ledger, job) = given_worked(SIGNAL_LAST);
    let output_seq = ledger.job(job).results["draft"];
    ledger.signal(job, "go").then(&[
        "job.signaled",
        "job.resumed",
        "job.delivered",
        "payment.charged",
    ]);
    assert_eq!(ledger.job(job).output_seq, Some(output_seq));
}

#[test]
fn the_time_to_deliver_stands_still_during_a_wait() {
    let (mut ledger, job) = given_ordered(SIGNAL_BETWEEN);
    ledger.wait(10 * HOUR);
    ledger.work().done();
    ledger.wait(4 * DAY);
    ledger.sweep().then(&[]);
    ledger.signal(job, "go").done();
    assert_eq!(ledger.job(job).due_at, ledger.now + 38 * HOUR);
}

#[test]
fn an_early_signal_is_kept_and_the_job_does_not_stop_for_it() {
    let (mut ledger, job) = given_ordered(SIGNAL_BETWEEN);
    let work = ledger.claim_one();
    ledger.signal(job, "go").then(&["job.signaled"]);
    ledger.complete(work, 0).then(&["work.completed"]);
    assert!(ledger.job(job).results.keys().eq(["draft", "go"]));
    assert_eq!(ledger.try_claim().unwrap().step, "polish");
}

#[test]
fn a_signal_that_is_unknown_or_no_longer_awaited_is_refused() {
    let (mut ledger, job) = given_ordered(SIGNAL_FIRST);
    let refusal = ledger.signal(job, "og").then_refused(Code::InputInvalid);
    assert!(refusal.reason.ends_with("It waits on: go."), "{}", refusal.reason);
    ledger.signal(job, "go").done();
    ledger.signal(job, "go").then_refused(Code::WrongStatus);

    let (mut ledger, job) = given_ordered(SIGNAL_FIRST);
    ledger.cancel(job).done();
    ledger.signal(job, "go").then_refused(Code::WrongStatus);
}

#[test]
fn a_wait_that_expires_releases_a_job_that_was_never_delivered() {
    let (mut ledger, job) = given_ordered(SIGNAL_FIRST);
    ledger.wait(5 * DAY - MILLISECOND);
    ledger.clone().signal(job, "go").done();
    ledger.wait(MILLISECOND);
    ledger
        .signal(job, "go")
        .then_refused_after(&["job.ended", "payment.released"], Code::WrongStatus);
    assert_eq!(ledger.job(job).ended_because, Some(EndedBecause::Expired));
}

#[test]
fn a_redo_asks_again_for_a_signal_after_it_and_its_expiry_is_charged() {
    let (mut ledger, job) = given_worked(&[ON_ACCEPTANCE, SIGNAL_LAST].concat());
    ledger.signal(job, "go").done();
    ledger.send_back(job).done();
    ledger.work().then(&["work.completed", "job.waiting"]);
    ledger.wait(5 * DAY);
    ledger.sweep().then(&["job.ended", "payment.charged"]);
}

#[test]
fn a_redo_keeps_a_signal_from_before_it() {
    let (mut ledger, job) = given_worked(SIGNAL_BETWEEN);
    ledger.signal(job, "go").done();
    ledger.work().done();
    ledger.send_back(job).then(&["job.sent_back"]);
    ledger.work().then(&["work.completed", "job.delivered"]);
}
