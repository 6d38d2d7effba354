//! Starting with a changed brand folder.

use super::{ledger::Outcome, *};
use crate::rules::{
    Origin,
    setup::{self, Publication},
};

const PUBLISHED: &[&str] = &["service.published", "brand.published"];

fn publish(ledger: &mut Ledger, services: &[(&str, &str)], rollback: bool) -> Outcome<Publication> {
    ledger.when(Origin::system("test"), setup::publish(brand(services), rollback))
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
    let mut replaced = brand(&[("summary", PLAIN)]);
    replaced.settings.version = "2026-11-01".into();
    ledger.when(Origin::system("test"), setup::publish(replaced, false)).done();
    ledger.work().then(&["work.completed", "job.delivered", "payment.charged"]);
    ledger.work().then(&["work.completed", "job.delivered"]);
}

#[test]
fn a_breaking_change_is_refused_under_the_old_version_unless_it_undoes_a_publication() {
    let (mut ledger, first) = (Ledger::selling(PLAIN), [("translation", PLAIN)]);
    publish(&mut ledger, &[("translation", PLAIN), ("summary", PLAIN)], false).done();
    for rollback in [false, true] {
        let outcome = publish(&mut ledger, &[("summary", PLAIN)], rollback);
        assert!(outcome.events.is_empty());
        assert!(
            outcome.result.unwrap_err().reason().contains("translation: the Service was removed")
        );
    }
    assert_eq!(publish(&mut ledger, &first, true).done(), Publication::Published);
}
