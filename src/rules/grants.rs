//! Grants: the capped keys that a person gives an agent through OAuth, and the rotation of their tokens.
//!
//! Consent logs nothing. It is sealed into the code, and becomes a key when the client redeems that.
//! No token is stored either: a key counts the generations of its tokens, and a refresh token names its own.

use std::time::Duration;

use jobledger_projections::Contradiction;
use jobledger_schema::{BuyerId, Cents, Derivation, KeyId, Role, event::facts::KeyTokensIssued};
use serde::{Deserialize, Serialize};

use super::{
    Code, Decision, Draft, Error, Result, Rule,
    keys::{self, NewKey},
};

pub const CODE_LASTS: Duration = Duration::from_secs(5 * 60);
pub const ACCESS_LASTS: Duration = Duration::from_secs(60 * 60);
pub const REFRESH_LASTS: Duration = Duration::from_secs(90 * 24 * 60 * 60);
/// For this long a refresh may be repeated: by a client whose answer was lost, or that sent two at once.
const REPEAT_WITHIN: Duration = Duration::from_secs(60);

/// What a person agreed to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Consent {
    /// The same for each post of one form, so that a double tap does not double the cap.
    pub key: KeyId,
    pub buyer: BuyerId,
    pub name: String,
    pub cap: Cents,
    /// Another for each code, so that a second use of one can be told from the use of its twin.
    pub derivation: Derivation,
}

/// Makes the key, and answers its first generation. The sender is the session that consented.
pub fn open(consent: Consent) -> Rule<u64> {
    let Consent { key: id, buyer, name, cap, derivation } = consent;
    let key =
        NewKey { name: Some(name), cap: Some(cap), ..NewKey::plain(Role::Buyer, Some(buyer)) };
    let revoke = keys::revoke(id);
    Rule::new([&keys::needs_of_personal(buyer), revoke.needs()].concat(), move |decision| {
        match decision.state().keys.find(&id)?.map(|key| key.derivation == derivation) {
            None => {
                keys::add_personal(decision, (id, buyer), key.clone(), &derivation)?;
                issue_tokens(decision, id, 0, None)
            }
            Some(true) => as_stolen(decision, &revoke, "code"),
            Some(false) => {
                let reason = "Another code of the same consent has been used already.";
                Err(Error::refused(Code::KeyInvalid, reason))
            }
        }
    })
}

/// Answers the generation that follows a refresh token's. The sender is the grant's own key.
pub fn refresh(id: KeyId, generation: u64) -> Rule<u64> {
    let revoke = keys::revoke(id);
    Rule::new(revoke.needs().to_vec(), move |decision| {
        let key = decision.state().keys.get(&id)?;
        let (grant, next) = (Contradiction::require(key.grant, "grant")?, generation + 1);
        // After a restore, a genuine token may be ahead of the ledger.
        if next > grant.generation {
            // So that a grant in use outlives the secret that it began under.
            let secret_id = key.derivation.secret_id.clone();
            let moved = Some(decision.new_derivation()?).filter(|it| it.secret_id != secret_id);
            issue_tokens(decision, id, next, moved)
        } else if next == grant.generation && decision.now() < grant.issued_at + REPEAT_WITHIN {
            Ok(next)
        } else {
            as_stolen(decision, &revoke, "refresh token")
        }
    })
}

fn issue_tokens(
    decision: &mut Decision,
    key: KeyId,
    generation: u64,
    derivation: Option<Derivation>,
) -> Result<u64> {
    let buyer = decision.state().keys.get(&key)?.buyer;
    let issued = KeyTokensIssued { key, generation, derivation };
    decision.emit(Draft::new(issued).for_buyer(buyer)).and(Ok(generation))
}

/// Two parties may hold what was used twice, and nothing says which is the client.
fn as_stolen(decision: &mut Decision, revoke: &Rule, what: &str) -> Result<u64> {
    decision.even_if_refused(|decision| revoke.run(decision))?;
    let reason = format!("This {what} was used before, so its grant is revoked. Connect again.");
    Err(Error::refused(Code::KeyInvalid, reason))
}
