//! Signing a buyer in or up, and the keys that it then makes.

use jobledger_schema::{Id, KeyId, Role, brand::Brand};

use super::{ledger::Outcome, *};
use crate::rules::{
    Origin,
    access::{self, BuyerChange},
    accounts::{self, Holder, Link},
    keys::{self, NewKey},
    setup,
};

impl Ledger {
    fn sign_in_link(&self) -> Link {
        Link { session: KeyId::random(), expires_at: self.now + HOUR }
    }

    fn stranger(&self) -> Holder {
        Holder::Stranger {
            seq: self.state.seq,
            email: "ann@example.com".into(),
            name: "Ann".into(),
        }
    }

    fn known(&self) -> Holder {
        let id = self.buyer_id();
        Holder::Buyer { id, email_seq: self.state.buyers.get(&id).unwrap().email_seq }
    }

    fn use_link(&mut self, link: &Link, holder: &Holder) -> Outcome<Option<KeyId>> {
        self.when(
            Origin::system("test"),
            accounts::sign_in(link.clone(), holder.clone(), derivation()),
        )
    }

    pub fn sign_buyer_in(&mut self) -> Origin {
        Origin { key: self.use_link(&self.sign_in_link(), &self.known()).done(), ..self.buyer }
    }

    fn make_personal(&mut self, by: Origin) -> Outcome<KeyId> {
        let key = NewKey::plain(Role::Buyer, None);
        self.when(by, keys::issue_personal(self.buyer_id(), key, derivation()))
    }
}

#[test]
fn a_link_works_once_until_its_last_millisecond() {
    let mut ledger = Ledger::selling(PLAIN);
    let (prompt, slow, holder) = (ledger.sign_in_link(), ledger.sign_in_link(), ledger.known());
    ledger.wait(HOUR - MILLISECOND);
    assert_eq!(ledger.use_link(&prompt, &holder).then(&["session.opened"]), Some(prompt.session));
    ledger.use_link(&prompt, &holder).then_refused(Code::LinkExpired);
    ledger.wait(MILLISECOND);
    ledger.use_link(&slow, &holder).then_refused(Code::LinkExpired);
}

#[test]
fn a_stranger_signs_up_on_an_open_brand_unless_another_has_since_it_was_looked_up() {
    let mut ledger = Ledger::selling(PLAIN);
    ledger.use_link(&ledger.sign_in_link(), &ledger.stranger()).then_refused(Code::NotAllowed);
    let mut open: Brand = brand(&[("translation", PLAIN)]);
    open.settings.open_signup = true;
    ledger.when(Origin::system("test"), setup::publish(open, false)).done();

    let stranger = ledger.stranger();
    ledger.new_buyer();
    ledger.use_link(&ledger.sign_in_link(), &stranger).then(&["buyer.created", "session.opened"]);
    assert_eq!(ledger.use_link(&ledger.sign_in_link(), &stranger).then(&[]), None);
}

#[test]
fn a_new_address_ends_open_sessions_and_what_was_looked_up_but_no_key() {
    let mut ledger = Ledger::selling(PLAIN);
    ledger.sign_buyer_in();
    ledger.wait(DAY);
    let (session, holder) = (ledger.sign_buyer_in(), ledger.known());
    ledger.make_personal(session).done();
    let change = BuyerChange { email: Some(Some("bo@example.com".into())), ..Default::default() };
    let changed = ledger.when(ledger.operator, access::update_buyer(ledger.buyer_id(), change));
    changed.then(&["buyer.updated", "key.revoked"]);
    assert!(ledger.state.keys.get(&session.key.unwrap()).unwrap().revoked_at.is_some());
    assert_eq!(ledger.use_link(&ledger.sign_in_link(), &holder).then(&[]), None);
}

#[test]
fn a_buyer_makes_a_hundred_keys_and_then_one_for_each_that_it_revokes() {
    let mut ledger = Ledger::selling(PLAIN);
    let session = ledger.sign_buyer_in();
    let made = [session; 100].map(|by| ledger.make_personal(by).done());
    ledger.make_personal(session).then_refused(Code::QuotaReached);
    ledger.when(ledger.buyer, keys::revoke(made[0])).then_refused(Code::NotAllowed);
    ledger.when(session, keys::revoke(made[0])).then(&["key.revoked"]);
    ledger.make_personal(session).then(&["key.issued"]);
}
