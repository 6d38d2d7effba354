//! What members do: tasks and reviews.

use jobledger_projections::Need;
use jobledger_schema::{IssuedVia, Policy, ReviewPolicy, TaskStatus, event::facts::AskRevoked};

use super::*;
use crate::rules::{
    Decision, Draft, Rule,
    jobs::{self, PolicyChange},
};

const ATTESTED: &str = "steps = [{ id = 'draft', do = 'work' }, \
    { id = 'check', do = 'task', to = 'attest', credential = 'Attorney' }]\n";
const OPTIONAL: &str = "review = 'optional'\n";

fn given_reviewed(service: &str) -> (Ledger, JobId) {
    let (mut ledger, job) = given_ordered(&[OPTIONAL, service].concat());
    let change = PolicyChange { accept: None, review: Some(ReviewPolicy::Person) };
    ledger.when(ledger.buyer, jobs::set_policy(job, change)).done();
    (ledger, job)
}

#[test]
fn only_a_member_with_the_credential_completes_a_task_and_the_record_says_who() {
    let (mut ledger, job) = given_worked(ATTESTED);
    let (clerk, attorney) = (ledger.new_member(&["notary"]), ledger.new_member(&["attorney"]));
    let owner = crate::rules::Origin { by: By::Owner, ..ledger.operator };
    for other in [clerk, owner] {
        ledger.do_task(other, job, None).then_refused(Code::NotAllowed);
        ledger.return_to_worker(other, job).then_refused(Code::NotAllowed);
    }
    let events = ["task.completed", "job.resumed", "job.delivered", "payment.charged"];
    ledger.do_task(attorney, job, None).then(&events);
    ledger.do_task(attorney, job, None).then_refused(Code::WrongStatus);
    let stamp = ledger.state.tasks.rows().next().unwrap().stamp.clone().unwrap();
    assert_eq!((stamp.member, stamp.credential.unwrap()), (attorney.member, "attorney".into()));
    assert_eq!(stamp.session_issued_by.unwrap().via, IssuedVia::Database);
}

#[test]
fn a_task_is_on_the_sellers_time() {
    let (mut ledger, job) = given_worked(ATTESTED);
    let attorney = ledger.new_member(&["attorney"]);
    ledger.wait(2 * DAY);
    let timers = ["task.closed", "job.ended", "payment.released"];
    ledger.do_task(attorney, job, None).then_refused_after(&timers, Code::WrongStatus);
    assert_eq!(ledger.job(job).ended_because, Some(EndedBecause::Late));
}

#[test]
fn a_reviewer_returns_work_which_is_attested_and_reviewed_again() {
    let (mut ledger, job) = given_reviewed(ATTESTED);
    let (member, due_at) = (ledger.new_member(&["attorney"]), ledger.job(job).due_at);
    ledger.work().done();
    ledger.do_task(member, job, None).then(&[
        "task.completed",
        "job.resumed",
        "task.opened",
        "job.waiting",
    ]);
    ledger.wait(HOUR);
    ledger.return_to_worker(member, job).then(&["task.returned", "job.resumed"]);
    assert_eq!((ledger.job(job).due_at, ledger.job(job).times_sent_back), (due_at, 0));
    ledger.work().done();
    ledger.do_task(member, job, None).done();
    assert_eq!(ledger.books(), [-4900, 4900, 0]);
    ledger.do_task(member, job, None).done();
    assert_eq!(ledger.job(job).output_seq, Some(ledger.job(job).results["draft"]));
    let statuses: Vec<_> = ledger.state.tasks.rows().map(|task| task.status).collect();
    use TaskStatus::{Completed, Returned};
    assert_eq!(statuses, [Completed, Returned, Completed, Completed]);
}

#[test]
fn work_that_was_submitted_is_not_returned() {
    let (mut ledger, job) = given_reviewed(FILED);
    let member = ledger.new_member(&[]);
    ledger.work().done();
    let work = ledger.claim_one();
    ledger.submit(work).done();
    ledger.return_to_worker(member, job).then_refused(Code::WrongStatus);
}

#[test]
fn review_is_the_buyers_to_set_only_where_the_service_leaves_it_open() {
    for (setting, allowed) in
        [("none", [true, false]), ("person", [false, true]), ("optional", [true, true])]
    {
        let service = &brand(&[("a", &format!("review = '{setting}'"))]).services["a"];
        let set = |review| {
            let change = PolicyChange { accept: None, review: Some(review) };
            change.applied_to(service.default_policy(), service)
                == Ok(Policy { review, ..Policy::default() })
        };
        assert_eq!([ReviewPolicy::None, ReviewPolicy::Person].map(set), allowed, "{setting}");
    }
}

#[test]
fn no_review_delivers_a_job_whose_consent_was_revoked() {
    let (mut ledger, job) = given_reviewed(
        "steps = [{ id = 'draft', do = 'work' }, { id = 'ok', do = 'ask', to = 'consent' }]\n",
    );
    let member = ledger.new_member(&[]);
    ledger.work().done();
    ledger.act(job).done();
    let (link, mut stored) = (ledger.link(job), ledger.clone());
    ledger.revoke(&link).then(&["ask.revoked", "task.closed", "job.ended", "payment.released"]);

    let revoked = AskRevoked { ask: link.0, step: "ok".into(), stops_job: false };
    let emit = move |it: &mut Decision| it.emit(Draft::new(revoked.clone()).for_job(job));
    stored.when(people::party(), Rule::new([Need::Job(job)], emit)).done();
    let ending = ["task.closed", "job.ended", "payment.released"];
    stored.do_task(member, job, None).then_refused_after(&ending, Code::WrongStatus);
    assert_eq!(stored.job(job).ended_because, Some(EndedBecause::Revoked));
}
