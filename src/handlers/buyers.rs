//! Buyers, as the seller manages them.

use jobledger_projections::{
    Contradiction, Row as _,
    buyers::{self, Buyer},
};
use jobledger_schema::{
    BuyerId, Dollars, Timestamp,
    brand::is_email,
    event::{Quoted, Record, facts::BuyerCreated},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AUDITORS, SELLERS};
use crate::{
    operations::{
        Call, Context, List, Reply,
        idempotency::Written,
        input::{ById, Given, Label, Paging, Whole},
        operations,
    },
    rules::{
        Decision, Error, Result,
        access::{self, BuyerChange, Change},
        quotas::Quotas,
    },
};

operations! {
    CREATE = create(CreateInput) -> BuyerView, "buyer.create", Post "/owner/buyers"
        .records("Creates a buyer.")
        .by(SELLERS)
        .answers(201);
    LIST = list(Paging<BuyerId>) -> List<BuyerView>, "buyer.list", Get "/owner/buyers"
        .reads("Lists buyers, newest first.")
        .by(AUDITORS);
    GET = get(ById<BuyerId>) -> BuyerView, "buyer.get", Get "/owner/buyers/{id}"
        .reads("Reads a buyer.")
        .by(AUDITORS);
    UPDATE = update(UpdateInput) -> BuyerView, "buyer.update", Post "/owner/buyers/{id}"
        .records("Changes a buyer's name, address, credit limit or quotas.")
        .idempotent()
        .by(SELLERS);
}

#[derive(Serialize, JsonSchema)]
pub struct BuyerView {
    pub id: BuyerId,
    #[schemars(extend("const" = "buyer"))]
    object: &'static str,
    pub name: Quoted<String>,
    pub email: Quoted<Option<String>>,
    pub credit_limit_usd: Option<Dollars>,
    pub storage_limit_mib: u32,
    pub daily_storage_limit_mib: u32,
    pub watch_limit: u32,
    /// The files and text that it and its parties have put, in all.
    pub stored_bytes: u64,
    pub created: Timestamp,
}

impl BuyerView {
    fn of(call: &Context, buyer: &Buyer) -> Self {
        let quotas = Quotas::of(buyer);
        Self {
            id: buyer.id,
            object: "buyer",
            name: call.quote(buyer.name_seq, BuyerCreated::NAME),
            email: call.quote(buyer.email_seq, BuyerCreated::EMAIL),
            credit_limit_usd: buyer.credit_limit.map(Dollars),
            storage_limit_mib: quotas.storage_mib,
            daily_storage_limit_mib: quotas.daily_storage_mib,
            watch_limit: quotas.watches,
            stored_bytes: buyer.stored.bytes,
            created: buyer.created,
        }
    }

    fn decided(decision: &mut Decision, call: &Context, id: BuyerId) -> Result<Self> {
        Ok(Self::of(call, decision.state().buyers.get(&id)?))
    }

    async fn read(call: &Context, id: BuyerId) -> Result<Self> {
        let buyer = Buyer::find(&call.log().db, id).await?;
        buyer.map(|buyer| Self::of(call, &buyer)).ok_or_else(|| Error::not_found(id))
    }
}

impl Written for BuyerView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        Self::read(call, Contradiction::require(event.buyer, "buyer")?).await
    }
}

type Mebibytes = Whole<0, 1_000_000_000>;
type Watches = Whole<0, 2500>;

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    name: Option<Label>,
    email: Option<Label>,
    /// How much it may owe; null is no limit. Unless given: 0 in live mode, null in test mode.
    #[serde(default)]
    credit_limit_usd: Given<Option<Dollars>>,
    /// What it may store in all until it has had funds or credit; null is the default, 100.
    #[serde(default)]
    storage_limit_mib: Given<Option<Mebibytes>>,
    /// What it may store each UTC day from then on; null is the default, 10240.
    #[serde(default)]
    daily_storage_limit_mib: Given<Option<Mebibytes>>,
    /// How many watches it may have; null is the default, 50.
    #[serde(default)]
    watch_limit: Given<Option<Watches>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct UpdateInput {
    id: BuyerId,
    name: Option<Label>,
    /// Null removes it.
    #[serde(default)]
    email: Given<Option<Label>>,
    /// How much it may owe; null is no limit.
    #[serde(default)]
    credit_limit_usd: Given<Option<Dollars>>,
    /// What it may store in all until it has had funds or credit; null is the default, 100.
    #[serde(default)]
    storage_limit_mib: Given<Option<Mebibytes>>,
    /// What it may store each UTC day from then on; null is the default, 10240.
    #[serde(default)]
    daily_storage_limit_mib: Given<Option<Mebibytes>>,
    /// How many watches it may have; null is the default, 50.
    #[serde(default)]
    watch_limit: Given<Option<Watches>>,
}

fn change_of<T, U>(Given(field): Given<Option<T>>, value: fn(T) -> U) -> Change<U> {
    field.map(|unless_null| unless_null.map(value))
}

fn change(
    (name, email): (Option<Label>, Given<Option<Label>>),
    credit_limit: Given<Option<Dollars>>,
    [storage, daily_storage]: [Given<Option<Mebibytes>>; 2],
    watches: Given<Option<Watches>>,
) -> Result<BuyerChange> {
    if email.0.iter().flatten().any(|email| !is_email(email)) {
        return Err(Error::invalid("email", "email must be an address such as name@example.com."));
    }
    Ok(BuyerChange {
        name: name.map(|name| name.0),
        email: change_of(email, |email| email.0),
        credit_limit: change_of(credit_limit, |limit| limit.0),
        storage_mib: change_of(storage, |limit| limit.0 as u32),
        daily_storage_mib: change_of(daily_storage, |limit| limit.0 as u32),
        watches: change_of(watches, |limit| limit.0 as u32),
    })
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<BuyerView>> {
    let contact = (input.name, Given(input.email.map(Some)));
    let storage = [input.storage_limit_mib, input.daily_storage_limit_mib];
    let change = change(contact, input.credit_limit_usd, storage, input.watch_limit)?;
    call.write(access::create_buyer(change), BuyerView::decided).await
}

async fn update(call: Call, input: UpdateInput) -> Result<Reply<BuyerView>> {
    let (id, contact) = (input.id, (input.name, input.email));
    let storage = [input.storage_limit_mib, input.daily_storage_limit_mib];
    let change = change(contact, input.credit_limit_usd, storage, input.watch_limit)?;
    call.write(access::update_buyer(id, change).giving(id), BuyerView::decided).await
}

async fn get(call: Call, input: ById<BuyerId>) -> Result<BuyerView> {
    BuyerView::read(&call, input.id).await
}

async fn list(call: Call, input: Paging<BuyerId>) -> Result<List<BuyerView>> {
    let read = |before, count| buyers::list(&call.log().db, before, count);
    let page =
        call.page((input.limit, input.starting_after), |it: &Buyer| Some(it.seq), read).await?;
    call.show(page, |buyer| Ok(BuyerView::of(&call, buyer))).await
}
