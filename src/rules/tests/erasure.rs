//! An erasure and an order that names its files, in either order.

use jobledger_schema::{FileId, Timestamp, event::facts::FileStored};
use serde_json::json;

use super::{ledger::Outcome, *};
use crate::rules::{
    erasure::{self, Survey},
    files::{self, Arrived, Mentions},
    orders::{self, Order},
};

impl Ledger {
    fn put_for(&mut self, job: Option<JobId>) -> FileId {
        let put = self.when(self.buyer, |decision| {
            let stored =
                FileStored { file: decision.new_id(), ask: None, size: 1, sha256: "".into() };
            files::store(
                decision,
                job,
                Arrived { stored, name: "a".into(), kept_until: Timestamp::MAX },
            )
        });
        put.done()
    }

    fn order_naming(&mut self, file: FileId) -> Outcome<JobId> {
        let input = json!({"document": format!("https://example.com/files/{file}")});
        let order = Order {
            files: Mentions::among(input.as_object().unwrap()),
            ..self.order_for("translation", Cents(4900), AcceptPolicy::Manual)
        };
        self.when(self.buyer, |decision| orders::place(decision, order))
    }

    fn survey_of_nothing(&self) -> Survey {
        Survey { seq: self.state.seq, was_closed: true, dependent: None }
    }

    fn erase(&mut self, job: JobId, survey: Survey) -> Outcome<()> {
        self.when(self.operator, |decision| erasure::of_job(decision, job, survey).map(drop))
    }

    fn erase_buyer(&mut self) -> Outcome<()> {
        let buyer = self.buyer_id();
        self.when(self.operator, |decision| erasure::of_buyer(decision, buyer).map(drop))
    }
}

#[test]
fn an_order_that_comes_after_the_survey_stops_the_erasure() {
    let (mut ledger, home) = given_ordered(PLAIN);
    let file = ledger.put_for(Some(home));
    ledger.cancel(home).done();
    let survey = ledger.survey_of_nothing();
    ledger.order_naming(file).done();
    assert_eq!(ledger.erase(home, survey).then_refused(Code::ApiError).status, 503);
}

#[test]
fn an_order_that_comes_after_any_erasure_of_its_file_is_refused() {
    let (mut ledger, job) = given_ordered(PLAIN);
    let [own, ahead, unused] = [Some(job), None, None].map(|job| ledger.put_for(job));
    let naming = ledger.order_naming(ahead).done();
    for (job, file) in [(job, own), (naming, ahead)] {
        ledger.cancel(job).done();
        ledger.erase(job, ledger.survey_of_nothing()).then(&["erasure.requested"]);
        ledger.order_naming(file).then_refused(Code::NotFound);
    }
    ledger.erase_buyer().done();
    ledger.order_naming(unused).then_refused(Code::NotFound);
    let later = ledger.put_for(None);
    ledger.order_naming(later).done();
}

#[test]
fn a_buyer_is_erased_only_at_a_balance_of_zero() {
    use crate::rules::money::PaymentKind::{Received, Returned};
    let mut ledger = Ledger::selling(PLAIN);
    for (kind, undone_by, words) in
        [(Received, Returned, "is owed $500"), (Returned, Received, "owes $500")]
    {
        ledger.pay(kind, 50_000, None).done();
        let refusal = ledger.erase_buyer().then_refused(Code::WrongStatus);
        assert!(refusal.reason.contains(words), "{refusal}");
        ledger.pay(undone_by, 50_000, None).done();
    }
    ledger.erase_buyer().then(&["erasure.requested"]);
}
