//! Subjects, and clocks that take their date from a worker.

use jobledger_schema::{ClockId, Mode, ValueDigest, brand::Brand};
use serde_json::json;
use uuid::Uuid;

use super::{ledger::Outcome, *};
use crate::rules::{
    clocks::{self, Act},
    orders::Order,
    subjects::Named,
};

const SERVICE: &str = "name = 'A'\nprice = 49\nsubject = { kind = 'mark', key = 'serial' }
    steps = [{ id = 'read', do = 'work' },
             { id = 'reply', do = 'clock', label = 'Reply', due = 'read.by', remind = ['7d', '30d'] }]
    [input]\nserial = 'text'";

fn ledger() -> Ledger {
    let brand = Brand::parse("name = 'a'\nversion = 2026-10-25", &[("translation", SERVICE)]);
    Ledger::open(Mode::Test, &brand.unwrap())
}

impl Ledger {
    fn order_about(&mut self, digests: &[u128]) -> Outcome<JobId> {
        let order = self.order_for("translation", Cents(4900), AcceptPolicy::Manual);
        let key = order.definition.service.subject.clone().unwrap();
        let digests = digests.iter().map(|it| ValueDigest::from(Uuid::from_u128(*it))).collect();
        let order = Order {
            subject: Some(Named { key, value: "1".into(), digests, erased_seq: None }),
            ..order
        };
        self.place(order)
    }

    fn read_date(&mut self, date: &str) -> Outcome<JobId> {
        let work = self.claim_one();
        self.complete_with(work, json!({ "by": date }).as_object().unwrap(), 0)
    }

    fn satisfy(&mut self, id: ClockId) -> Outcome<()> {
        self.when(self.buyer, clocks::act(id, Act::Satisfy, None))
    }
}

fn given_due_on(date: &str) -> (Ledger, JobId, ClockId) {
    let mut ledger = ledger();
    let job = ledger.order_about(&[1]).done();
    ledger.read_date(date).done();
    let clock = ledger.job(job).ties.clocks["reply"];
    (ledger, job, clock)
}

#[test]
fn a_subject_is_still_found_once_the_old_secret_is_gone() {
    let mut ledger = ledger();
    ledger.order_about(&[1]).then(&["subject.created", "job.ordered"]);
    ledger.order_about(&[2, 1]).then(&["subject.rekeyed", "job.ordered"]);
    ledger.order_about(&[2]).then(&["job.ordered"]);
    assert_eq!(ledger.state.subjects.rows().map(|it| it.job_count).collect::<Vec<_>>(), [3]);
}

#[test]
fn an_output_without_the_date_is_refused() {
    for date in ["soon", "2027-02-30", "31/03/2027"] {
        let mut ledger = ledger();
        ledger.order_about(&[1]).done();
        let refusal = ledger.read_date(date).then_refused(Code::InputInvalid);
        assert_eq!(refusal.param.as_deref(), Some("output.by"));
    }
}

#[test]
fn a_date_lasts_to_the_end_of_its_day_and_only_reminders_ahead_are_sent() {
    let (mut ledger, _, clock) = given_due_on("2026-11-04");
    ledger.now = "2026-11-04T23:59:59.998Z".parse().unwrap();
    ledger.clone().satisfy(clock).then(&["clock.reminded", "clock.satisfied"]);
    ledger.wait(MILLISECOND);
    ledger
        .satisfy(clock)
        .then_refused_after(&["clock.reminded", "clock.lapsed"], Code::WrongStatus);
}

#[test]
fn a_date_that_is_already_past_lapses_at_once() {
    let mut ledger = ledger();
    ledger.order_about(&[1]).done();
    let types =
        ["work.completed", "clock.started", "clock.lapsed", "job.delivered", "payment.charged"];
    ledger.read_date("2020-01-01").then(&types);
}

#[test]
fn work_that_is_redone_corrects_the_clock_and_starts_no_other() {
    let (mut ledger, job, _) = given_due_on("2027-01-01");
    ledger.send_back(job).done();
    ledger.read_date("2027-02-01").then(&[
        "work.completed",
        "clock.rescheduled",
        "job.resumed",
        "job.delivered",
    ]);
    let due: Vec<_> = ledger.state.clocks.rows().map(|clock| clock.due_at.date()).collect();
    assert_eq!(due, ["2027-02-01"]);
}
