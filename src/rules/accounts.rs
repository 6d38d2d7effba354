//! A buyer's sessions, and signing up. Both rest on an email address that a mailed link has proved.
//!
//! No row holds an address, so it is looked up before the writer's lock is taken. These rules check that
//! what was found still holds, and answer `None` if it must be looked up again.

use jobledger_projections::{Need, Search, keys::Key};
use jobledger_schema::{
    BuyerId, Cents, Derivation, IssuedVia, Issuer, KeyId, Seq, Timestamp,
    event::{By, facts::*},
};

use super::{
    Code, Decision, Draft, Error, Result, Rule,
    access::{self, BuyerChange},
    sessions::{SESSION_LASTS, require_unspent},
};

/// A link whose token was checked.
#[derive(Debug, Clone)]
pub struct Link {
    /// The session that it opens. That this exists is all that says it was used.
    pub session: KeyId,
    pub expires_at: Timestamp,
}

/// Whose the proved address turned out to be.
#[derive(Debug, Clone)]
pub enum Holder {
    Buyer {
        id: BuyerId,
        email_seq: Option<Seq>,
    },
    /// Nobody's, when the log ended at `seq`.
    Stranger {
        seq: Seq,
        email: String,
        name: String,
    },
}

pub fn require_open_signup(is_open: bool) -> Result {
    let reason = "No buyer has this address, and the seller opens accounts itself. Ask it for one.";
    is_open.then_some(()).ok_or_else(|| Error::refused(Code::NotAllowed, reason))
}

pub fn sign_in(link: Link, holder: Holder, derivation: Derivation) -> Rule<Option<KeyId>> {
    let need = match holder {
        Holder::Buyer { id, .. } => Need::Buyer(id),
        Holder::Stranger { seq, .. } => Need::Search(Search::BuyersAfter(seq)),
    };
    Rule::new([Need::Key(link.session), need], move |decision| {
        let (state, key) = (decision.state(), link.session);
        require_unspent(state.keys.find(&key)?.is_some(), link.expires_at, decision.now())?;
        let id = match holder.clone() {
            Holder::Buyer { id, email_seq } => {
                let buyer = state.buyers.get(&id)?;
                if buyer.email_seq != email_seq || buyer.erased_seq > email_seq {
                    return Ok(None);
                }
                id
            }
            Holder::Stranger { seq, email, name } => {
                require_open_signup(state.catalog.current()?.settings.open_signup)?;
                if state.buyers.rows().any(|it| it.has_signed_up && it.seq > seq) {
                    return Ok(None);
                }
                let prepaid = BuyerChange {
                    name: Some(name),
                    email: Some(Some(email)),
                    credit_limit: Some(Some(Cents::ZERO)),
                    ..BuyerChange::default()
                };
                let id = decision.new_id();
                access::add_buyer(decision, (id, By::Buyer), &prepaid).and(Ok(id))?
            }
        };
        let opened = SessionOpened {
            key,
            login: None,
            member: None,
            issued_by: Issuer { via: IssuedVia::Mail, session: None },
            expires_at: decision.now() + SESSION_LASTS,
            name_seq: decision.state().buyers.get(&id)?.name_seq,
            derivation: derivation.clone(),
        };
        decision.emit(Draft::new(opened).for_buyer(id).by(By::Buyer)).and(Ok(Some(key)))
    })
}

/// For when the address that they proved is replaced or erased. It needs [`Search::PersonalTo`].
pub(super) fn end_sessions(decision: &mut Decision, buyer: BuyerId) -> Result {
    let is_open = |key: &&Key| key.is_session() && key.is_personal_to(buyer, decision.now());
    let mut open = Vec::from_iter(decision.state().keys.rows().filter(is_open).map(|it| it.id));
    open.sort_unstable();
    let mut revoke = |key| decision.emit(Draft::new(KeyRevoked { key }).for_buyer(buyer));
    open.into_iter().try_for_each(|key| revoke(key).map(drop))
}
