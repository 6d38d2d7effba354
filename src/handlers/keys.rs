//! API keys, as the seller manages them.

use jobledger_projections::keys::{self as stored, Key};
use jobledger_schema::{BuyerId, Dollars, KeyId, Role, Timestamp, words};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{AUDITORS, SELLERS, views::key::KeyView};
use crate::{
    operations::{
        Call, List, Reply,
        call::edition,
        input::{ById, Given, Label, Limit, Paging},
        operations,
    },
    rules::{
        Code, Result, Rule,
        keys::{self, NewKey},
    },
};

operations! {
    CREATE = create(CreateInput) -> KeyView, "key.create", Post "/owner/keys"
        .acts("Issues an API key, and shows its secret this once.")
        .by(SELLERS)
        .answers(201)
        .refuses(&[Code::NotFound]);
    LIST = list_any(ListInput) -> List<KeyView>, "key.list", Get "/owner/keys"
        .reads("Lists API keys, newest first.")
        .by(AUDITORS)
        .refuses(&[Code::NotFound]);
    GET = get(ById<KeyId>) -> KeyView, "key.get", Get "/owner/keys/{id}"
        .reads("Reads an API key, without its secret.")
        .by(AUDITORS);
    UPDATE = update(UpdateInput) -> KeyView, "key.update", Post "/owner/keys/{id}"
        .records("Renames an API key, or sets or lifts a buyer's key's caps.")
        .idempotent()
        .by(SELLERS);
    REVOKE = revoke(ById<KeyId>) -> KeyView, "key.revoke", Post "/owner/keys/{id}/revoke"
        .acts("Stops an API key at once, for good.")
        .idempotent()
        .by(SELLERS);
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
    /// Who or what it is for, as events will show it.
    name: Option<Label>,
    /// `buyer` unless given.
    role: Option<KeyRole>,
    /// For a buyer's key: whose.
    buyer: Option<BuyerId>,
    /// The most that its jobs may hold and be charged, net of refunds.
    cap_usd: Option<Dollars>,
    /// The most that the cap may be raised to.
    max_cap_usd: Option<Dollars>,
    /// For a buyer's or an operator's key: it reads all that its role can, and changes nothing.
    read_only: Option<bool>,
    /// When it stops working: never unless given.
    expires_at: Option<Timestamp>,
    /// Pins its calls to a version of the brand.
    version: Option<Label>,
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<KeyView>> {
    let key = NewKey {
        role: match input.role.unwrap_or(KeyRole::Buyer) {
            KeyRole::Buyer => Role::Buyer,
            KeyRole::Worker => Role::Worker,
            KeyRole::Operator => Role::Operator,
        },
        buyer: input.buyer,
        name: input.name.map(|name| name.0),
        read_only: input.read_only.unwrap_or(false),
        version: input.version.map(|version| version.0),
        cap: input.cap_usd.map(|cap| cap.0),
        max_cap: input.max_cap_usd.map(|cap| cap.0),
        expires_at: input.expires_at,
        is_personal: false,
    };
    let pinned = key.version.clone();
    let is_served = Rule::plain(move |decision| {
        let served = edition(&decision.state().catalog, pinned.as_deref());
        served.map(drop).map_err(|refusal| refusal.param("version"))
    });
    let issue = keys::issue(key, call.log().secrets.new_derivation());
    call.write(is_served.and(issue), KeyView::issued).await
}

#[derive(Deserialize, JsonSchema)]
pub struct UpdateInput {
    id: KeyId,
    /// Earlier events keep the name that it had.
    name: Option<Label>,
    /// Null lifts it.
    #[serde(default)]
    cap_usd: Given<Option<Dollars>>,
    /// Null lifts it.
    #[serde(default)]
    max_cap_usd: Given<Option<Dollars>>,
}

async fn update(call: Call, input: UpdateInput) -> Result<Reply<KeyView>> {
    let caps = [input.cap_usd, input.max_cap_usd].map(|it| it.0.map(|cap| cap.map(|cap| cap.0)));
    change(call, input.id, keys::update(input.id, input.name.map(|name| name.0), caps)).await
}

pub(super) async fn revoke(call: Call, ById { id }: ById<KeyId>) -> Result<Reply<KeyView>> {
    change(call, id, keys::revoke(id)).await
}

pub(super) async fn change(call: Call, id: KeyId, rule: Rule) -> Result<Reply<KeyView>> {
    let last_used_at = call.last_use_of(id).await?;
    call.write(rule, move |decision, call, ()| {
        Ok(KeyView::new(call, decision.state().keys.get(&id)?, last_used_at))
    })
    .await
}

pub(super) async fn get(call: Call, input: ById<KeyId>) -> Result<KeyView> {
    KeyView::read(&call, input.id).await
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// Only this buyer's.
    pub buyer: Option<BuyerId>,
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last id of the page before.
    pub starting_after: Option<KeyId>,
}

/// A buyer's own.
pub(super) async fn list(call: Call, input: Paging<KeyId>) -> Result<List<KeyView>> {
    let Paging { limit, starting_after } = input;
    list_any(call, ListInput { buyer: None, limit, starting_after }).await
}

async fn list_any(call: Call, input: ListInput) -> Result<List<KeyView>> {
    let (db, buyer) = (&call.log().db, call.other_buyer(input.buyer).await?.or(call.buyer()));
    let place = |key: &Key| key.is_listed_for(buyer).then_some(key.seq);
    let read = |before, count| stored::list(db, buyer, before, count);
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    let uses = call.node.key_uses.of(db, page.rows.iter().map(|key| key.id).collect()).await?;
    call.show(page, |key| Ok(KeyView::new(&call, key, uses.get(&key.id).copied()))).await
}
