//! API keys: those that the seller issues, that a buyer makes while signed in, and that a buyer's key makes.
//!
//! A key that a buyer's key makes can only read, and stops when its maker does. So whoever holds a key
//! gains no power and no time from making another.

use jobledger_projections::{Contradiction, Need, Search, keys::Key};
use jobledger_schema::{
    BuyerId, Cents, Derivation, KeyId, Role, Timestamp,
    event::{Content, facts::*},
};

use super::{
    Code, Decision, Draft, Error, Result, Rule,
    access::{Change, buyer},
};

const CHILDREN_MAX: usize = 100;
const PERSONAL_MAX: usize = 100;

/// What a new key is to be.
#[derive(Debug, Clone)]
pub struct NewKey {
    pub role: Role,
    pub buyer: Option<BuyerId>,
    pub name: Option<String>,
    pub read_only: bool,
    pub version: Option<String>,
    pub cap: Option<Cents>,
    pub max_cap: Option<Cents>,
    pub expires_at: Option<Timestamp>,
    pub is_personal: bool,
}

impl NewKey {
    /// One with no name and no limits.
    pub fn plain(role: Role, buyer: Option<BuyerId>) -> Self {
        let (name, read_only, version, cap, max_cap, expires_at) = Default::default();
        let is_personal = false;
        Self { role, buyer, name, read_only, version, cap, max_cap, expires_at, is_personal }
    }
}

pub fn issue(key: NewKey, derivation: Derivation) -> Rule<KeyId> {
    Rule::new(key.buyer.map(Need::Buyer), move |decision| {
        let (id, mut key) = (decision.new_id(), key.clone());
        if key.role == Role::Operator {
            key.expires_at = within_the_senders_life(decision, key.expires_at)?;
        }
        add(decision, id, key, &derivation).and(Ok(id))
    })
}

/// An API key that expires cannot make itself a successor. A person can, whatever their session.
fn within_the_senders_life(
    decision: &Decision,
    asked: Option<Timestamp>,
) -> Result<Option<Timestamp>> {
    let sender = decision.origin().key.map(|id| decision.state().keys.get(&id)).transpose()?;
    match sender.filter(|key| !key.is_session()).and_then(|key| key.expires_at) {
        Some(last) if asked > Some(last) => {
            let reason =
                format!("This key expires at {last}, and cannot make one that lasts longer.");
            Err(Error::invalid("expires_at", reason).fillable())
        }
        last => Ok(asked.or(last)),
    }
}

/// Issues a key under an id of the caller's choosing, unless it exists.
pub fn ensure(id: KeyId, key: NewKey, derivation: Derivation) -> Rule {
    let needs = key.buyer.map(Need::Buyer).into_iter().chain([Need::Key(id)]);
    Rule::new(needs, move |decision| match decision.state().keys.find(&id)? {
        Some(_) => Ok(()),
        None => add(decision, id, key.clone(), &derivation),
    })
}

/// Issues a key on the word of its buyer, who is signed in. It outlives their session.
pub fn issue_personal(buyer: BuyerId, key: NewKey, derivation: Derivation) -> Rule<KeyId> {
    Rule::new(needs_of_personal(buyer), move |decision| {
        let id = decision.new_id();
        add_personal(decision, (id, buyer), key.clone(), &derivation).and(Ok(id))
    })
}

pub(super) fn needs_of_personal(buyer: BuyerId) -> [Need; 2] {
    [Need::Buyer(buyer), Need::Search(Search::PersonalTo(buyer))]
}

/// For a key that will be made later, when nobody is there to read a refusal.
pub fn check_room_for_personal(buyer: BuyerId) -> Rule {
    Rule::new(needs_of_personal(buyer), move |decision| require_room_for_personal(decision, buyer))
}

fn require_room_for_personal(decision: &Decision, buyer: BuyerId) -> Result {
    let is_working = |key: &&Key| key.is_personal && key.is_personal_to(buyer, decision.now());
    let has_room = decision.state().keys.rows().filter(is_working).count() < PERSONAL_MAX;
    let reason = || format!("You have made {PERSONAL_MAX} keys, the limit. Revoke one.");
    has_room.then_some(()).ok_or_else(|| Error::refused(Code::QuotaReached, reason()))
}

pub(super) fn add_personal(
    decision: &mut Decision,
    (id, buyer): (KeyId, BuyerId),
    key: NewKey,
    derivation: &Derivation,
) -> Result {
    require_room_for_personal(decision, buyer)?;
    add(decision, id, NewKey { buyer: Some(buyer), is_personal: true, ..key }, derivation)
}

/// Has the sender's key, `parent`, make a read-only key for its buyer.
pub fn issue_child(
    parent: KeyId,
    (name, expires_at): (Option<String>, Option<Timestamp>),
    derivation: Derivation,
) -> Rule<KeyId> {
    Rule::new([Need::Search(Search::ChildrenOf(parent))], move |decision| {
        let (expired, working): (Vec<_>, Vec<_>) = children_of(decision, parent)
            .into_iter()
            .partition(|(_, expires_at)| expires_at.is_some_and(|at| at <= decision.now()));
        if working.len() >= CHILDREN_MAX {
            let reason = format!("This key has made {CHILDREN_MAX} keys, the limit. Revoke one.");
            return Err(Error::refused(Code::QuotaReached, reason));
        }
        let parent = decision.state().keys.get(&parent)?;
        let buyer = Contradiction::require(parent.buyer, "buyer")?;
        let key = NewKey {
            name: name.clone(),
            read_only: true,
            version: parent.version.clone(),
            expires_at: within_the_senders_life(decision, expires_at)?,
            ..NewKey::plain(Role::Buyer, Some(buyer))
        };
        let id = decision.new_id();
        add(decision, id, key, &derivation)?;
        // Or every later call would have to load them all.
        for (key, _) in expired {
            decision.emit(Draft::new(KeyRevoked { key }).for_buyer(buyer))?;
        }
        Ok(id)
    })
}

/// Those that are not revoked, oldest first, and when each expires.
fn children_of(decision: &Decision, parent: KeyId) -> Vec<(KeyId, Option<Timestamp>)> {
    let is_child = |key: &&Key| key.is_unrevoked_child_of(parent);
    let mut children = Vec::from_iter(decision.state().keys.rows().filter(is_child));
    children.sort_by_key(|key| key.seq);
    children.into_iter().map(|key| (key.id, key.expires_at)).collect()
}

fn add(decision: &mut Decision, id: KeyId, key: NewKey, derivation: &Derivation) -> Result {
    if key.buyer.is_some() && key.role != Role::Buyer {
        return Err(Error::invalid("buyer", "buyer is only for a key of role buyer."));
    }
    if key.read_only && key.role == Role::Worker {
        return Err(Error::invalid("read_only", "A worker's key cannot be read_only."));
    }
    if let Some(at) = key.expires_at.filter(|at| *at <= decision.now()) {
        return Err(
            Error::invalid("expires_at", format!("expires_at, {at}, has passed.")).fillable()
        );
    }
    check_caps(key.role, key.cap, key.max_cap)?;
    if key.role == Role::Buyer {
        let needed = || Error::invalid("buyer", "A buyer's key needs buyer, the id of its buyer.");
        buyer(decision, key.buyer.ok_or_else(needed)?).map_err(|refusal| refusal.param("buyer"))?;
    }
    let issued = KeyIssued {
        key: id,
        role: key.role,
        read_only: key.read_only,
        version: key.version,
        cap_cents: key.cap,
        max_cap_cents: key.max_cap,
        expires_at: key.expires_at,
        personal: key.is_personal,
        has_name: key.name.is_some(),
        derivation: derivation.clone(),
    };
    let content = Content::default().and_some(KeyIssued::NAME, key.name.as_ref());
    decision.emit(Draft::new(issued).for_buyer(key.buyer).with(content)).map(drop)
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

/// An API key that the sender may know of. A person's session is not one, so no operator can reach it.
fn api_key<'d>(decision: &'d Decision, id: KeyId) -> Result<&'d Key> {
    let key = decision.state().keys.find(&id)?;
    key.filter(|key| key.is_listed_for(decision.origin().buyer)).ok_or_else(|| Error::not_found(id))
}

/// A cap may be set below what the key has spent: that stops new orders and no running job.
pub fn update(id: KeyId, name: Option<String>, [cap, max_cap]: [Change<Cents>; 2]) -> Rule {
    Rule::new([Need::Key(id)], move |decision| {
        let (key, has_name) = (api_key(decision, id)?, name.is_some());
        if decision.origin().buyer.is_some() && !key.is_personal {
            let reason =
                "You did not make this key while signed in, so only the seller can change it.";
            return Err(Error::refused(Code::NotAllowed, reason).param("id"));
        }
        let (cap_cents, max_cap_cents) = (cap.unwrap_or(key.cap), max_cap.unwrap_or(key.max_cap));
        check_caps(key.role, cap_cents, max_cap_cents)?;
        if has_name || (cap_cents, max_cap_cents) != (key.cap, key.max_cap) {
            let updated = KeyUpdated { key: id, cap_cents, max_cap_cents, has_name };
            let content = Content::default().and_some(KeyUpdated::NAME, name.as_ref());
            decision.emit(Draft::new(updated).for_buyer(key.buyer).with(content))?;
        }
        Ok(())
    })
}

/// The keys that it made stop with it, and so do its watches. Those keys have none: they only read.
pub fn revoke(id: KeyId) -> Rule {
    let searches = [Search::ChildrenOf(id), Search::WatchesOfKey(id)].map(Need::Search);
    Rule::new(searches.into_iter().chain([Need::Key(id)]), move |decision| {
        let (key, sender) = (api_key(decision, id)?, decision.origin());
        let senders = sender.key.map(|id| decision.state().keys.get(&id)).transpose()?;
        let is_a_buyers_key = senders.is_some_and(|it| it.buyer.is_some() && !it.is_session());
        if is_a_buyers_key && ![Some(id), key.parent()].contains(&sender.key) {
            let reason = "A key can revoke only itself and the keys that it made. \
                          Sign in at /account, or ask the seller.";
            return Err(Error::refused(Code::NotAllowed, reason).param("id"));
        }
        if key.revoked_at.is_none() {
            let buyer = key.buyer;
            let children = children_of(decision, id).into_iter().map(|(child, _)| child);
            for key in [id].into_iter().chain(children) {
                decision.emit(Draft::new(KeyRevoked { key }).for_buyer(buyer))?;
            }
            super::watches::disable_those_of(decision, id)?;
        }
        Ok(())
    })
}
