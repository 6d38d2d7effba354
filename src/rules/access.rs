//! Buyers, and whether a credential still works.

use jobledger_projections::{Need, Search, buyers::Buyer, keys::Key, members::Member};
use jobledger_schema::{
    BuyerId, Cents, Mode, Timestamp,
    event::{By, Content, facts::*},
};
use serde_json::{Map, Value};

use super::{Code, Decision, Draft, Error, Result, Rule, accounts};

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
    pub metadata: Option<Map<String, Value>>,
    pub external_id: Change<String>,
    pub is_suspended: Option<bool>,
    pub low_balance: Change<Cents>,
}

impl BuyerChange {
    /// `was` says nothing of content.
    fn over(&self, was: &BuyerDetails) -> (BuyerDetails, Content) {
        let details = BuyerDetails {
            credit_limit_cents: self.credit_limit.unwrap_or(was.credit_limit_cents),
            limits: BuyerLimits {
                storage_mib: self.storage_mib.unwrap_or(was.limits.storage_mib),
                daily_storage_mib: self.daily_storage_mib.unwrap_or(was.limits.daily_storage_mib),
                watches: self.watches.unwrap_or(was.limits.watches),
            },
            external_id: self.external_id.clone().unwrap_or_else(|| was.external_id.clone()),
            suspended: self.is_suspended.unwrap_or(was.suspended),
            low_balance_cents: self.low_balance.unwrap_or(was.low_balance_cents),
            has_name: self.name.is_some(),
            has_email: self.email.is_some(),
            has_metadata: self.metadata.is_some(),
        };
        // In this order, since a search takes the first name and the first address that it meets.
        let content = Content::default()
            .and_some(BuyerCreated::NAME, self.name.as_ref())
            .and_some(BuyerCreated::EMAIL, self.email.as_ref())
            .and_some(BuyerCreated::METADATA, self.metadata.as_ref());
        (details, content)
    }

    fn need(&self) -> Option<Need> {
        self.external_id.clone().flatten().map(Search::BuyerKnownAs).map(Need::Search)
    }

    fn require_unique(&self, decision: &Decision, id: BuyerId) -> Result {
        let Some(wanted @ Some(_)) = &self.external_id else { return Ok(()) };
        let mut others = decision.state().buyers.rows().filter(|it| it.id != id);
        others.find(|it| it.external_id == *wanted).map_or(Ok(()), |other| {
            let reason = format!("{} has this external_id already.", other.id);
            Err(Error::refused(Code::KeyReused, reason).param("external_id"))
        })
    }
}

/// Those of `buyer`, or of one that has nothing yet.
fn details_of(buyer: Option<&Buyer>, credit_limit_cents: Option<Cents>) -> BuyerDetails {
    BuyerDetails {
        credit_limit_cents,
        limits: buyer.map(|it| it.limits).unwrap_or_default(),
        external_id: buyer.and_then(|it| it.external_id.clone()),
        suspended: buyer.is_some_and(|it| it.is_suspended),
        low_balance_cents: buyer.and_then(|it| it.low_balance),
        has_name: false,
        has_email: false,
        has_metadata: false,
    }
}

pub(super) fn buyer<'d>(decision: &'d Decision, id: BuyerId) -> Result<&'d Buyer> {
    decision.state().buyers.find(&id)?.ok_or_else(|| Error::not_found(id))
}

pub fn create_buyer(change: BuyerChange) -> Rule<BuyerId> {
    Rule::new(change.need(), move |decision| {
        let id = decision.new_id();
        change.require_unique(decision, id)?;
        add_buyer(decision, (id, decision.origin().by), &change).and(Ok(id))
    })
}

/// Creates a buyer under an id of the caller's choosing, unless it exists.
pub fn ensure_buyer(id: BuyerId, change: BuyerChange) -> Rule {
    Rule::new([Need::Buyer(id)], move |decision| match decision.state().buyers.find(&id)? {
        Some(_) => Ok(()),
        None => add_buyer(decision, (id, decision.origin().by), &change),
    })
}

pub(super) fn add_buyer(
    decision: &mut Decision,
    (id, by): (BuyerId, By),
    change: &BuyerChange,
) -> Result {
    // A live buyer pays first unless the seller says otherwise. Test money is free.
    let prepaid = decision.state().catalog.identity()?.mode == Mode::Live;
    let (details, content) = change.over(&details_of(None, prepaid.then_some(Cents::ZERO)));
    decision.emit(Draft::new(BuyerCreated(details)).for_buyer(id).by(by).with(content)).map(drop)
}

pub fn update_buyer(id: BuyerId, change: BuyerChange) -> Rule {
    let sessions = change.email.as_ref().map(|_| Need::Search(Search::PersonalTo(id)));
    Rule::new(change.need().into_iter().chain(sessions).chain([Need::Buyer(id)]), move |decision| {
        let buyer = buyer(decision, id)?;
        change.require_unique(decision, id)?;
        let was = details_of(Some(buyer), buyer.credit_limit);
        let (details, content) = change.over(&was);
        if details != was {
            decision.emit(Draft::new(BuyerUpdated(details)).for_buyer(id).with(content))?;
        }
        if change.email.is_some() { accounts::end_sessions(decision, id) } else { Ok(()) }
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
