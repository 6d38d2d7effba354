//! Buyers, and the keys that they and the seller call with.

use jobledger_projections::{Need, Search, buyers::Buyer, keys::Key, members::Member};
use jobledger_schema::{
    BuyerId, Cents, KeyId, Mode, Role, Timestamp,
    event::{Content, facts::*},
};

use super::{Code, Decision, Draft, Error, Result, Rule};

/// A value that a call may leave alone (`None`), set, or lift (`Some(None)`).
pub type Change<T> = Option<Option<T>>;

#[derive(Debug, Clone, Default)]
pub struct BuyerChange {
    pub name: Option<String>,
    pub email: Change<String>,
    pub credit_limit: Change<Cents>,
    pub storage_mib: Change<u32>,
    pub daily_storage_mib: Change<u32>,
    pub watches: Change<u32>,
}

impl BuyerChange {
    fn over(&self, credit_limit: Option<Cents>, limits: BuyerLimits) -> (BuyerDetails, Content) {
        let details = BuyerDetails {
            credit_limit_cents: self.credit_limit.unwrap_or(credit_limit),
            limits: BuyerLimits {
                storage_mib: self.storage_mib.unwrap_or(limits.storage_mib),
                daily_storage_mib: self.daily_storage_mib.unwrap_or(limits.daily_storage_mib),
                watches: self.watches.unwrap_or(limits.watches),
            },
            has_name: self.name.is_some(),
            has_email: self.email.is_some(),
        };
        let content = Content::default().and_some(BuyerCreated::NAME, self.name.as_ref());
        (details, content.and_some(BuyerCreated::EMAIL, self.email.as_ref()))
    }
}

pub(super) fn buyer<'d>(decision: &'d Decision, id: BuyerId) -> Result<&'d Buyer> {
    decision.state().buyers.find(&id)?.ok_or_else(|| Error::not_found(id))
}

pub fn create_buyer(change: BuyerChange) -> Rule<BuyerId> {
    Rule::plain(move |decision| {
        let id = decision.new_id();
        add_buyer(decision, id, &change).and(Ok(id))
    })
}

/// Creates a buyer under an id of the caller's choosing, unless it exists.
pub fn ensure_buyer(id: BuyerId, change: BuyerChange) -> Rule {
    Rule::new([Need::Buyer(id)], move |decision| match decision.state().buyers.find(&id)? {
        Some(_) => Ok(()),
        None => add_buyer(decision, id, &change),
    })
}

fn add_buyer(decision: &mut Decision, id: BuyerId, change: &BuyerChange) -> Result {
    // A live buyer pays first unless the seller says otherwise. Test money is free.
    let prepaid = decision.state().catalog.identity()?.mode == Mode::Live;
    let (details, content) = change.over(prepaid.then_some(Cents::ZERO), BuyerLimits::default());
    decision.emit(Draft::new(BuyerCreated(details)).for_buyer(id).with(content)).map(drop)
}

pub fn update_buyer(id: BuyerId, change: BuyerChange) -> Rule {
    Rule::new([Need::Buyer(id)], move |decision| {
        let Buyer { credit_limit, limits, .. } = *buyer(decision, id)?;
        let (details, content) = change.over(credit_limit, limits);
        let has_new_limits = (details.credit_limit_cents, details.limits) != (credit_limit, limits);
        if details.has_name || details.has_email || has_new_limits {
            decision.emit(Draft::new(BuyerUpdated(details)).for_buyer(id).with(content))?;
        }
        Ok(())
    })
}

/// Refuses a credential that has stopped working. `member` is its holder, for a member's session.
pub fn require_valid(key: &Key, member: Option<&Member>, now: Timestamp) -> Result {
    let noun = if key.is_session() { "session" } else { "key" };
    let reason = match (key.revoked_at.or(member.and_then(|it| it.removed_at)), key.expires_at) {
        (Some(at), _) => format!("This {noun} was revoked at {at}."),
        (None, Some(at)) if now >= at => format!("This {noun} expired at {at}."),
        _ => return Ok(()),
    };
    Err(Error::refused(Code::KeyInvalid, reason))
}

/// Issues the key that `describe` makes of a new id.
pub fn issue_key(
    owner: Option<BuyerId>,
    describe: impl Fn(KeyId) -> KeyIssued + Send + 'static,
) -> Rule<KeyId> {
    Rule::new(owner.map(Need::Buyer), move |decision| {
        let id = decision.new_id();
        add_key(decision, owner, describe(id)).and(Ok(id))
    })
}

/// Issues a key under an id of the caller's choosing, unless it exists.
pub fn ensure_key(owner: Option<BuyerId>, key: KeyIssued) -> Rule {
    let needs = owner.map(Need::Buyer).into_iter().chain([Need::Key(key.key)]);
    Rule::new(needs, move |decision| match decision.state().keys.find(&key.key)? {
        Some(_) => Ok(()),
        None => add_key(decision, owner, key.clone()),
    })
}

fn add_key(decision: &mut Decision, owner: Option<BuyerId>, key: KeyIssued) -> Result {
    let only_for = |role: Role, param: &str, given: bool| match given && key.role != role {
        true => Err(Error::invalid(param, format!("{param} is only for a key of role {role}."))),
        false => Ok(()),
    };
    only_for(Role::Buyer, "buyer", owner.is_some())?;
    only_for(Role::Operator, "read_only", key.read_only)?;
    check_caps(key.role, key.cap_cents, key.max_cap_cents)?;
    if key.role == Role::Buyer {
        let needed = || Error::invalid("buyer", "A buyer's key needs buyer, the id of its buyer.");
        buyer(decision, owner.ok_or_else(needed)?).map_err(|refusal| refusal.param("buyer"))?;
    }
    decision.emit(Draft::new(key).for_buyer(owner)).map(drop)
}

fn check_caps(role: Role, cap: Option<Cents>, max_cap: Option<Cents>) -> Result {
    match (cap, max_cap) {
        (None, None) => Ok(()),
        _ if role != Role::Buyer => {
            let param = if cap.is_some() { "cap_usd" } else { "max_cap_usd" };
            Err(Error::invalid(param, "Only a buyer's key has a cap."))
        }
        (None, Some(_)) => Err(Error::invalid("cap_usd", "max_cap_usd needs a cap_usd to raise.")),
        (Some(cap), Some(max)) if cap > max => {
            Err(Error::invalid("cap_usd", format!("A cap of {cap} is above the maximum of {max}.")))
        }
        (Some(_), _) => Ok(()),
    }
}

/// An API key. A person's session is not one, so no operator can reach it.
fn api_key<'d>(decision: &'d Decision, id: KeyId) -> Result<&'d Key> {
    let key = decision.state().keys.find(&id)?;
    key.filter(|key| !key.is_session()).ok_or_else(|| Error::not_found(id))
}

/// A cap may be set below what the key has spent: that stops new orders and no running job.
pub fn set_caps(id: KeyId, cap: Change<Cents>, max_cap: Change<Cents>) -> Rule {
    Rule::new([Need::Key(id)], move |decision| {
        let key = api_key(decision, id)?;
        let (cap_cents, max_cap_cents) = (cap.unwrap_or(key.cap), max_cap.unwrap_or(key.max_cap));
        check_caps(key.role, cap_cents, max_cap_cents)?;
        if (cap_cents, max_cap_cents) != (key.cap, key.max_cap) {
            let updated = KeyUpdated { key: id, cap_cents, max_cap_cents };
            decision.emit(Draft::new(updated).for_buyer(key.buyer))?;
        }
        Ok(())
    })
}

pub fn revoke_key(id: KeyId) -> Rule {
    Rule::new([Need::Key(id), Need::Search(Search::WatchesOfKey(id))], move |decision| {
        let key = api_key(decision, id)?;
        if key.revoked_at.is_none() {
            decision.emit(Draft::new(KeyRevoked { key: id }).for_buyer(key.buyer))?;
            super::watches::disable_those_of(decision, id)?;
        }
        Ok(())
    })
}
