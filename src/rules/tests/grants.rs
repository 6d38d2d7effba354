//! The keys that a person gives an agent, and the rotation of their tokens.

use jobledger_schema::{Derivation, Id, KeyId, Mode, event::facts::SecretRotated};

use super::{ledger::Outcome, *};
use crate::rules::{
    Draft, Origin, Rule,
    access::BuyerChange,
    grants::{self, Consent},
    keys,
};

const ISSUED: &[&str] = &["key.tokens_issued"];

impl Ledger {
    pub fn consent(&self, key: KeyId) -> Consent {
        let (buyer, name) = (self.buyer_id(), "Agent".into());
        Consent { key, buyer, name, cap: Cents(5000), derivation: derivation() }
    }

    /// As the grant's own key.
    pub fn refresh(&mut self, key: KeyId, generation: u64) -> Outcome<u64> {
        let buyer = self.state.keys.get(&key).unwrap().buyer;
        self.when(Origin { key: Some(key), buyer, ..self.buyer }, grants::refresh(key, generation))
    }
}

fn given_a_grant(mode: Mode) -> (Ledger, Origin, KeyId) {
    let mut ledger = Ledger::open(mode, &brand(&[("translation", PLAIN)]));
    let (session, key) = (ledger.sign_buyer_in(), KeyId::random());
    let opened = ledger.when(session, grants::open(ledger.consent(key)));
    assert_eq!(opened.then(&["key.issued", "key.tokens_issued"]), 0);
    (ledger, session, key)
}

#[test]
fn a_grant_spends_up_to_a_cap_that_only_its_person_changes() {
    let (mut ledger, session, key) = given_a_grant(Mode::Test);
    ledger.buyer.key = Some(key);
    ledger.order().done();
    ledger.order().then_refused(Code::CapReached);
    ledger.when(session, keys::update(key, None, [Some(Some(Cents(9800))), None])).done();
    ledger.order().done();
}

#[test]
fn a_second_use_of_a_code_revokes_its_grant_and_the_use_of_its_twin_does_not() {
    let (mut ledger, session, key) = given_a_grant(Mode::Test);
    let derivation = Derivation { nonce: [1; 16], ..derivation() };
    let twin = Consent { derivation, ..ledger.consent(key) };
    ledger.when(session, grants::open(twin)).then_refused(Code::KeyInvalid);
    let again = ledger.when(session, grants::open(ledger.consent(key)));
    again.then_refused_after(&["key.revoked"], Code::KeyInvalid);
    ledger.when(session, grants::open(ledger.consent(key))).then_refused(Code::KeyInvalid);
}

#[test]
fn the_last_refresh_can_be_repeated_for_a_minute_and_any_other_reuse_revokes() {
    let (mut ledger, _, key) = given_a_grant(Mode::Test);
    assert_eq!(ledger.refresh(key, 0).then(ISSUED), 1);
    ledger.wait(MINUTE - MILLISECOND);
    assert_eq!(ledger.refresh(key, 0).then(&[]), 1);

    let mut late = ledger.clone();
    late.wait(MILLISECOND);
    late.refresh(key, 0).then_refused_after(&["key.revoked"], Code::KeyInvalid);

    assert_eq!(ledger.refresh(key, 1).then(ISSUED), 2);
    ledger.refresh(key, 0).then_refused_after(&["key.revoked"], Code::KeyInvalid);
}

#[test]
fn a_token_from_after_a_restored_backup_goes_on() {
    let (mut ledger, _, key) = given_a_grant(Mode::Test);
    assert_eq!(ledger.refresh(key, 7).then(ISSUED), 8);
    ledger.refresh(key, 0).then_refused_after(&["key.revoked"], Code::KeyInvalid);
}

#[test]
fn a_refresh_moves_a_key_to_a_new_secret_and_otherwise_leaves_its_links_alone() {
    let (mut ledger, _, key) = given_a_grant(Mode::Test);
    ledger.refresh(key, 0).done();
    assert_eq!(ledger.state.keys.get(&key).unwrap().derivation, derivation());

    let rotate = Rule::plain(|decision| {
        let (public_key, signature) = Default::default();
        decision.emit(Draft::new(SecretRotated { secret_id: "new".into(), public_key, signature }))
    });
    ledger.when(Origin::system("test"), rotate).done();
    ledger.refresh(key, 1).done();
    assert_eq!(ledger.state.keys.get(&key).unwrap().derivation.secret_id, "new");
}

#[test]
fn a_full_quota_stops_refreshes_that_come_early_and_no_others() {
    let (mut ledger, _, key) = given_a_grant(Mode::Live);
    ledger.change_buyer(BuyerChange { storage_mib: Some(Some(0)), ..Default::default() }).done();
    ledger.refresh(key, 0).then_refused(Code::QuotaReached);
    ledger.wait(30 * MINUTE);
    ledger.refresh(key, 0).then(ISSUED);
}
