//! Starting with a changed brand folder.

use super::{ledger::Outcome, *};
use crate::rules::{
    Origin,
    setup::{self, Publication},
};

const PUBLISHED: &[&str] = &["service.published", "brand.published"];

fn publish(ledger: &mut Ledger, services: &[(&str, &str)], rollback: bool) -> Outcome<Publication> {
    ledger.when(Origin::system("test"), |decision| {
        setup::publish(decision, &brand(services), rollback)
    })
}

#[test]
fn only_what_changed_is_published() {
    let mut ledger = Ledger::selling(PLAIN);
    let spelled_out = [("translation", "within = '48 H'")];
    assert_eq!(publish(&mut ledger, &spelled_out, false).then(&[]), Publication::Unchanged);
    publish(&mut ledger, &[("translation", PLAIN), ("summary", PLAIN)], false).then(PUBLISHED);
}

#[test]
fn a_superseded_folder_is_published_only_as_a_rollback() {
    let (mut ledger, old) = (Ledger::selling(PLAIN), [("translation", PLAIN)]);
    publish(&mut ledger, &[("translation", AI_CAP)], false).then(PUBLISHED);
    assert_eq!(publish(&mut ledger, &old, false).then(&[]), Publication::Superseded);
    assert_eq!(publish(&mut ledger, &old, true).then(PUBLISHED), Publication::Published);
}

#[test]
fn a_job_keeps_the_definition_that_it_was_ordered_under() {
    let (mut ledger, _) = given_ordered(PLAIN);
    publish(&mut ledger, &[("translation", ON_ACCEPTANCE)], false).done();
    ledger.order().done();
    publish(&mut ledger, &[("summary", PLAIN)], false).done();
    ledger.work().then(&["work.completed", "job.delivered", "payment.charged"]);
    ledger.work().then(&["work.completed", "job.delivered"]);
}
