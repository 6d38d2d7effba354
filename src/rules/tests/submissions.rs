//! Submit steps: receipts, what they charge, and claims whose outcome is unknown.

use jobledger_schema::{Resolution, WorkId};

use super::*;

const ON_RECEIPT: &str = "charged = 'on receipt'\n";
const TWICE: &str = "steps = [{ id = 'draft', do = 'work' }, \
    { id = 'reserve', do = 'submit' }, { id = 'file', do = 'submit' }]\n";

/// A job whose first submit step was just claimed.
fn given_submitting(service: &[&str]) -> (Ledger, JobId, WorkId) {
    let (mut ledger, job) = given_worked(&service.concat());
    let work = ledger.claim_one();
    (ledger, job, work)
}

/// The same, long after its worker died.
fn given_in_doubt() -> (Ledger, JobId, WorkId) {
    let (mut ledger, job, work) = given_submitting(&[ON_RECEIPT, FILED]);
    ledger.wait(HOUR);
    ledger.sweep().then(&["work.lapsed", "task.opened", "job.waiting"]);
    (ledger, job, work)
}

#[test]
fn a_receipt_charges_and_its_fee_is_outside_the_ai_cap() {
    let (mut ledger, job, work) = given_submitting(&[ON_RECEIPT, AI_CAP, TWICE]);
    assert_eq!(ledger.complete(work, 0).then_refused(Code::InputInvalid).param.unwrap(), "receipt");
    ledger.submit(work).then(&[
        "work.completed",
        "receipt.recorded",
        "cost.recorded",
        "payment.charged",
    ]);
    ledger.submit(work).then_refused(Code::LeaseLost);
    assert_eq!(ledger.balance(Account::Cost("translation".into())), 1500);
    let work = ledger.claim_one();
    ledger.submit(work).then(&[
        "work.completed",
        "receipt.recorded",
        "cost.recorded",
        "job.delivered",
    ]);
    assert_eq!(ledger.job(job).output_seq, Some(ledger.job(job).results["draft"]));
    ledger.send_back(job).then_refused(Code::WrongStatus);
}

#[test]
fn only_a_submit_step_takes_a_receipt() {
    let (mut ledger, _) = given_ordered(FILED);
    let work = ledger.claim_one();
    assert_eq!(ledger.submit(work).then_refused(Code::InputInvalid).param.unwrap(), "receipt");
}

#[test]
fn after_a_receipt_the_buyer_pays_to_stop_and_the_seller_keeps_only_its_charge() {
    let on_the_second = "charged = 'on receipt'\ncharged_on = 'file'\n";
    for (charged, seller_keeps) in [(ON_RECEIPT, 4900), (on_the_second, 0), (PLAIN, 0)] {
        let (mut ledger, job, work) = given_submitting(&[charged, TWICE]);
        ledger.submit(work).done();
        assert_eq!(
            *ledger.cancel(job).then_refused(Code::WrongStatus).next.unwrap(),
            NextCall::EndJob(job)
        );
        let mut by_buyer = ledger.clone();
        by_buyer.end(job).done();
        assert_eq!(by_buyer.books(), [-4900, 0, 4900], "{charged}");
        ledger.end_as_seller(job).done();
        assert_eq!(ledger.books(), [-seller_keeps, 0, seller_keeps], "{charged}");
    }
}

#[test]
fn nothing_stops_or_retries_a_job_until_the_outcome_is_known() {
    let (claimed, job, work) = given_submitting(&[ON_RECEIPT, FILED]);
    let mut failed = claimed.clone();
    failed.fail(work, true, 0).then(&["work.failed", "task.opened", "job.waiting"]);
    for mut ledger in [claimed, failed, given_in_doubt().0] {
        for _ in 0..2 {
            ledger.cancel(job).then_refused(Code::WrongStatus);
            ledger.end(job).then_refused(Code::WrongStatus);
            ledger.end_as_seller(job).then_refused(Code::WrongStatus);
            assert!(ledger.try_claim().is_none());
            ledger.wait(365 * DAY);
            ledger.sweep().done();
        }
        assert_eq!(ledger.job(job).status, JobStatus::Waiting);
    }
}

#[test]
fn a_worker_that_knows_it_did_not_submit_is_retried_or_ends_the_job() {
    let (mut ledger, job, work) = given_submitting(&[ON_RECEIPT, FILED]);
    ledger.fail_to_submit(work, true).then(&["work.failed"]);
    ledger.submit(work).then_refused(Code::LeaseLost);
    ledger.clone().cancel(job).done();
    ledger.wait(SECOND);
    let work = ledger.claim_one();
    ledger.fail_to_submit(work, false).then(&["work.failed", "job.ended", "payment.released"]);
}

#[test]
fn a_person_records_the_receipt_allows_another_attempt_or_ends_the_job() {
    let (mut ledger, job, work) = given_in_doubt();
    let member = ledger.new_member(&[]);
    ledger.do_task(member, job, None).then_refused(Code::InputInvalid);
    ledger.return_to_worker(member, job).then_refused(Code::WrongStatus);
    let [mut recorded, mut retried, mut ended] = [(); 3].map(|()| ledger.clone());

    recorded.do_task(member, job, Some(Resolution::Receipt)).done();
    assert_eq!(
        (recorded.job(job).status, recorded.books()),
        (JobStatus::Delivered, [-4900, 0, 4900])
    );
    recorded.submit(work).then_refused(Code::LeaseLost);

    retried.do_task(member, job, Some(Resolution::Retry)).then(&["task.completed", "job.resumed"]);
    assert_eq!(retried.try_claim().unwrap().attempt, 2);

    ended.do_task(member, job, Some(Resolution::End)).then(&[
        "task.completed",
        "job.ended",
        "payment.released",
    ]);
    ended.submit(work).then(&["receipt.recorded", "cost.recorded"]);
}

#[test]
fn a_late_receipt_is_taken_and_takes_the_place_of_the_task_or_of_another_attempt() {
    let (mut ledger, job, work) = given_in_doubt();
    let mut retried = ledger.clone();
    ledger.heartbeat(work).then_refused(Code::LeaseLost);
    ledger.submit(work).then(&[
        "task.closed",
        "job.resumed",
        "work.completed",
        "receipt.recorded",
        "cost.recorded",
        "payment.charged",
        "job.delivered",
    ]);

    let member = retried.new_member(&[]);
    retried.do_task(member, job, Some(Resolution::Retry)).done();
    let second = retried.claim_one();
    retried.submit(work).done();
    assert_eq!(retried.job(job).status, JobStatus::Delivered);
    retried.heartbeat(second).then_refused(Code::LeaseLost);
    retried.submit(second).then(&["receipt.recorded", "cost.recorded"]);
}

#[test]
fn a_revocation_during_a_submission_waits_for_its_outcome() {
    let consent = FILED.replace("[", "[{ id = 'ok', do = 'ask', to = 'consent' }, ");
    let (mut ledger, job) = given_ordered(&[ON_RECEIPT, &consent].concat());
    ledger.act(job).done();
    ledger.work().done();
    let work = ledger.claim_one();
    ledger.revoke(&ledger.link(job)).then(&["ask.revoked"]);
    let mut filed = ledger.clone();
    filed.submit(work).done();
    assert_eq!(filed.job(job).status, JobStatus::Delivered);
    ledger.fail_to_submit(work, true).then(&["work.failed", "job.ended", "payment.released"]);
    assert_eq!(ledger.job(job).ended_because, Some(EndedBecause::Revoked));
}
