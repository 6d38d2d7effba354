//! API keys, as the seller manages them.

use jobledger_projections::{
    Contradiction, Row as _,
    keys::{self, Key},
};
use jobledger_schema::{
    BuyerId, Dollars, KeyId, Role, Timestamp,
    event::{Fact, Record, facts::*},
    words,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AUDITORS, SELLERS};
use crate::{
    operations::{
        Call, Context, List, Reply,
        call::edition,
        credentials::token,
        idempotency::Written,
        input::{ById, Given, Label, Paging},
        operations,
    },
    rules::{Code, Decision, Error, Result, Rule, access},
};

operations! {
    CREATE = create(CreateInput) -> KeyView, "key.create", Post "/owner/keys"
        .acts("Issues an API key, and shows its secret this once.")
        .by(SELLERS)
        .answers(201)
        .refuses(&[Code::NotFound]);
    LIST = list(Paging<KeyId>) -> List<KeyView>, "key.list", Get "/owner/keys"
        .reads("Lists API keys, newest first.")
        .by(AUDITORS);
    GET = get(ById<KeyId>) -> KeyView, "key.get", Get "/owner/keys/{id}"
        .reads("Reads an API key, without its secret.")
        .by(AUDITORS);
    UPDATE = set_caps(CapsInput) -> KeyView, "key.update", Post "/owner/keys/{id}"
        .records("Sets or lifts a buyer's key's caps.")
        .idempotent()
        .by(SELLERS);
    REVOKE = revoke(ById<KeyId>) -> KeyView, "key.revoke", Post "/owner/keys/{id}/revoke"
        .acts("Stops an API key at once, for good.")
        .idempotent()
        .by(SELLERS);
}

#[derive(Serialize, JsonSchema)]
pub struct KeyView {
    pub id: KeyId,
    #[schemars(extend("const" = "key"))]
    object: &'static str,
    pub role: Role,
    pub buyer: Option<BuyerId>,
    pub read_only: bool,
    pub version: Option<String>,
    pub cap_usd: Option<Dollars>,
    pub max_cap_usd: Option<Dollars>,
    /// Held plus charged, less refunded: what counts against the cap.
    pub spent_usd: Dollars,
    pub created: Timestamp,
    pub revoked_at: Option<Timestamp>,
    /// Only in the answer that creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl KeyView {
    fn of(key: &Key) -> Self {
        Self {
            id: key.id,
            object: "key",
            role: key.role,
            buyer: key.buyer,
            read_only: key.read_only,
            version: key.version.clone(),
            cap_usd: key.cap.map(Dollars),
            max_cap_usd: key.max_cap.map(Dollars),
            spent_usd: Dollars(key.spent),
            created: key.created,
            revoked_at: key.revoked_at,
            secret: None,
        }
    }

    fn decided(decision: &mut Decision, _: &Context, id: KeyId) -> Result<Self> {
        Ok(Self::of(decision.state().keys.get(&id)?))
    }

    async fn read(call: &Context, id: KeyId) -> Result<Self> {
        let key = Key::find(&call.log().db, id).await?.filter(|key| !key.is_session());
        key.as_ref().map(Self::of).ok_or_else(|| Error::not_found(id))
    }
}

impl Written for KeyView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let id = match event.data {
            Fact::KeyIssued(KeyIssued { key, .. })
            | Fact::KeyUpdated(KeyUpdated { key, .. })
            | Fact::KeyRevoked(KeyRevoked { key }) => Some(key),
            _ => None,
        };
        Self::read(call, Contradiction::require(id, "key")?).await
    }
}

words! {
    /// The roles that an API key can have. A session is not among them.
    enum KeyRole {
        Buyer = "buyer",
        Worker = "worker",
        Operator = "operator",
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    /// `buyer` unless given.
    role: Option<KeyRole>,
    /// For a buyer's key: whose.
    buyer: Option<BuyerId>,
    /// The most that its jobs may hold and be charged, net of refunds.
    cap_usd: Option<Dollars>,
    /// The most that the cap may be raised to.
    max_cap_usd: Option<Dollars>,
    /// For an operator's key: makes it an auditor's.
    read_only: Option<bool>,
    /// Pins its calls to a version of the brand.
    version: Option<Label>,
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<KeyView>> {
    let version = input.version.map(|version| version.0);
    let (pinned, secrets) = (version.clone(), call.log().secrets.clone());
    let is_served = Rule::plain(move |decision| {
        let served = edition(&decision.state().catalog, pinned.as_deref());
        served.map(drop).map_err(|refusal| refusal.param("version"))
    });
    let issue = access::issue_key(input.buyer, move |key| KeyIssued {
        key,
        role: match input.role.unwrap_or(KeyRole::Buyer) {
            KeyRole::Buyer => Role::Buyer,
            KeyRole::Worker => Role::Worker,
            KeyRole::Operator => Role::Operator,
        },
        read_only: input.read_only.unwrap_or(false),
        version: version.clone(),
        cap_cents: input.cap_usd.map(|cap| cap.0),
        max_cap_cents: input.max_cap_usd.map(|cap| cap.0),
        derivation: secrets.new_derivation(),
    });
    call.write(is_served.and(issue), |decision, call, id| {
        let key = decision.state().keys.get(&id)?;
        let secret = token(&call.log().secrets, decision.state().catalog.identity()?, key);
        Ok(KeyView { secret, ..KeyView::of(key) })
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
pub struct CapsInput {
    id: KeyId,
    /// Null lifts it.
    #[serde(default)]
    cap_usd: Given<Option<Dollars>>,
    /// Null lifts it.
    #[serde(default)]
    max_cap_usd: Given<Option<Dollars>>,
}

async fn set_caps(call: Call, input: CapsInput) -> Result<Reply<KeyView>> {
    let in_cents = |Given(cap): Given<Option<Dollars>>| cap.map(|cap| cap.map(|cap| cap.0));
    let (id, cap, max_cap) = (input.id, in_cents(input.cap_usd), in_cents(input.max_cap_usd));
    call.write(access::set_caps(id, cap, max_cap).giving(id), KeyView::decided).await
}

async fn revoke(call: Call, ById { id }: ById<KeyId>) -> Result<Reply<KeyView>> {
    call.write(access::revoke_key(id).giving(id), KeyView::decided).await
}

async fn get(call: Call, input: ById<KeyId>) -> Result<KeyView> {
    KeyView::read(&call, input.id).await
}

async fn list(call: Call, input: Paging<KeyId>) -> Result<List<KeyView>> {
    let place = |key: &Key| (!key.is_session()).then_some(key.seq);
    let read = |before, count| keys::list(&call.log().db, before, count);
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    call.show(page, |key| Ok(KeyView::of(key))).await
}
