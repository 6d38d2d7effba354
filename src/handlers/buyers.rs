//! Buyers, as the seller manages them.

use jobledger_projections::{
    Contradiction, Row as _,
    buyers::{self, Buyer},
};
use jobledger_schema::{
    BuyerId, Dollars, Timestamp,
    brand::is_email,
    event::{Object, Quoted, Record, facts::BuyerCreated},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{AUDITORS, SELLERS, buyer_search::Search, metadata};
use crate::{
    operations::{
        Call, Context, List, Reply,
        idempotency::Written,
        input::{ById, Given, Label, Limit, Whole},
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
    LIST = list(ListInput) -> List<BuyerView>, "buyer.list", Get "/owner/buyers"
        .reads("Lists buyers, newest first, or finds them by name, email or external_id.")
        .by(AUDITORS);
    GET = get(ById<BuyerId>) -> BuyerView, "buyer.get", Get "/owner/buyers/{id}"
        .reads("Reads a buyer.")
        .by(AUDITORS);
    UPDATE = update(UpdateInput) -> BuyerView, "buyer.update", Post "/owner/buyers/{id}"
        .records("Changes a buyer's details, credit limit or quotas, or suspends it.")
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
    pub external_id: Option<String>,
    pub metadata: Quoted<Object>,
    pub suspended: bool,
    /// Whether it was ever erased. What it has added since stays until it is erased again.
    pub erased: bool,
    pub credit_limit_usd: Option<Dollars>,
    pub low_balance_usd: Option<Dollars>,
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
            external_id: buyer.external_id.clone(),
            erased: buyer.erased_seq.is_some(),
            metadata: call.quote(buyer.metadata_seq, BuyerCreated::METADATA),
            suspended: buyer.is_suspended,
            credit_limit_usd: buyer.credit_limit.map(Dollars),
            low_balance_usd: buyer.low_balance.map(Dollars),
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
    /// Your own id for it, which no other buyer may have. It is never erased, so use nothing personal.
    #[serde(default)]
    external_id: Given<Option<Label>>,
    /// Your own keys. They replace any that it had.
    #[schemars(extend("maxProperties" = metadata::KEYS_MAX))]
    metadata: Option<Map<String, Value>>,
    /// True refuses its new orders, and any rise in an open job's price.
    suspended: Option<bool>,
    /// It gets a `balance.low` event each time that its balance falls below this; null is never.
    #[serde(default)]
    low_balance_usd: Given<Option<Dollars>>,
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
    /// Your own id for it, which no other buyer may have. It is never erased, so use nothing personal.
    #[serde(default)]
    external_id: Given<Option<Label>>,
    /// Your own keys. They replace any that it had.
    #[schemars(extend("maxProperties" = metadata::KEYS_MAX))]
    metadata: Option<Map<String, Value>>,
    /// True refuses its new orders, and any rise in an open job's price.
    suspended: Option<bool>,
    /// It gets a `balance.low` event each time that its balance falls below this; null is never.
    #[serde(default)]
    low_balance_usd: Given<Option<Dollars>>,
}

fn change_of<T, U>(Given(field): Given<Option<T>>, value: fn(T) -> U) -> Change<U> {
    field.map(|unless_null| unless_null.map(value))
}

/// The two inputs differ only in `id`, in `email`, and in what they say of their defaults.
macro_rules! change {
    ($input:ident, $email:expr) => {
        checked(BuyerChange {
            name: $input.name.map(|name| name.0),
            email: change_of($email, |email| email.0),
            credit_limit: change_of($input.credit_limit_usd, |limit| limit.0),
            storage_mib: change_of($input.storage_limit_mib, |limit| limit.0 as u32),
            daily_storage_mib: change_of($input.daily_storage_limit_mib, |limit| limit.0 as u32),
            watches: change_of($input.watch_limit, |limit| limit.0 as u32),
            metadata: $input.metadata,
            external_id: change_of($input.external_id, |id| id.0),
            is_suspended: $input.suspended,
            low_balance: change_of($input.low_balance_usd, |low| low.0),
        })
    };
}

fn checked(change: BuyerChange) -> Result<BuyerChange> {
    if change.email.iter().flatten().any(|email| !is_email(email)) {
        return Err(Error::invalid("email", "email must be an address such as name@example.com."));
    }
    change.metadata.iter().try_for_each(metadata::require_fit).and(Ok(change))
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<BuyerView>> {
    let change = change!(input, Given(input.email.map(Some)))?;
    call.write(access::create_buyer(change), BuyerView::decided).await
}

async fn update(call: Call, input: UpdateInput) -> Result<Reply<BuyerView>> {
    let (id, change) = (input.id, change!(input, input.email)?);
    call.write(access::update_buyer(id, change).giving(id), BuyerView::decided).await
}

async fn get(call: Call, input: ById<BuyerId>) -> Result<BuyerView> {
    BuyerView::read(&call, input.id).await
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct ListInput {
    /// The start of a name, in any letter case. The last to be named come first.
    pub name: Option<Label>,
    /// Any part of a name, in any letter case, among the 10,000 newest buyers.
    pub name_contains: Option<Label>,
    /// A whole address, in any letter case.
    pub email: Option<Label>,
    pub external_id: Option<Label>,
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last id of the page before.
    pub starting_after: Option<BuyerId>,
}

async fn list(call: Call, input: ListInput) -> Result<List<BuyerView>> {
    let given = [
        ("name", input.name.as_deref().map(Search::NameFrom)),
        ("name_contains", input.name_contains.as_deref().map(Search::NameWith)),
        ("email", input.email.as_deref().map(Search::Email)),
        ("external_id", input.external_id.as_deref().map(Search::ExternalId)),
    ];
    let search = match Vec::from_iter(given.into_iter().filter(|it| it.1.is_some()))[..] {
        [] => None,
        [(_, search)] => search,
        [(param, _), ..] => {
            let reason = "Send only one of name, name_contains, email and external_id.";
            return Err(Error::invalid(param, reason));
        }
    };
    let db = &call.log().db;
    let place = |buyer: &Buyer| search.map_or(Some(buyer.seq), |it| it.place_of(buyer));
    let read = async |before, count| match search {
        Some(search) => search.read(db, before, count).await,
        None => buyers::list(db, before, count).await,
    };
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    call.show(page, |buyer| Ok(BuyerView::of(&call, buyer))).await
}
