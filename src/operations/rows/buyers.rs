//! Buyers, as the seller manages them.

use jobledger_projections::{
    Contradiction, Need, Row as _,
    buyers::{self, Buyer},
};
use jobledger_schema::{BuyerId, Dollars, Timestamp, brand::is_email, event::Record};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AUDITORS, SELLERS};
use crate::{
    log::contents::Quote,
    operations::{
        Call, Context,
        Method::{Get, Post},
        Row,
        idempotency::Written,
        input::{ById, Label, Limit, Paging, nullable},
        reply::{List, Reply},
        schemas::QuotedText,
    },
    rules::{
        Refusal, Result,
        access::{self, BuyerChange, Change},
    },
};

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("buyer.create", (Post, "/owner/buyers"), create)
            .records("Creates a buyer.")
            .by(SELLERS)
            .answers(201),
        Row::new("buyer.list", (Get, "/owner/buyers"), list)
            .reads("Lists buyers, newest first.")
            .by(AUDITORS),
        Row::new("buyer.get", (Get, "/owner/buyers/{id}"), get)
            .reads("Reads a buyer.")
            .by(AUDITORS),
        Row::new("buyer.update", (Post, "/owner/buyers/{id}"), update)
            .records("Changes a buyer's name, address or credit limit.")
            .idempotent()
            .by(SELLERS),
    ]
}

#[derive(Serialize, JsonSchema)]
struct BuyerView {
    id: BuyerId,
    #[schemars(extend("const" = "buyer"))]
    object: &'static str,
    #[schemars(with = "QuotedText")]
    name: Option<Quote>,
    #[schemars(with = "QuotedText")]
    email: Option<Quote>,
    credit_limit_usd: Option<Dollars>,
    created: Timestamp,
}

impl BuyerView {
    fn of(buyer: &Buyer) -> Self {
        Self {
            id: buyer.id,
            object: "buyer",
            name: buyer.name_seq.map(|seq| Quote { seq, field: "name" }),
            email: buyer.email_seq.map(|seq| Quote { seq, field: "email" }),
            credit_limit_usd: buyer.credit_limit.map(Dollars),
            created: buyer.created,
        }
    }

    async fn read(call: &Context, id: BuyerId) -> Result<Self> {
        let buyer = Buyer::find(&call.log().db, id).await?;
        buyer.as_ref().map(Self::of).ok_or_else(|| Refusal::not_found(id))
    }
}

impl Written for BuyerView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        Self::read(call, Contradiction::require(event.buyer, "buyer")?).await
    }
}

#[derive(Deserialize, JsonSchema)]
struct CreateInput {
    name: Option<Label>,
    email: Option<Label>,
    /// How much it may owe; null is no limit. Unless given: 0 in live mode, null in test mode.
    #[serde(default, deserialize_with = "nullable")]
    credit_limit_usd: Change<Dollars>,
}

#[derive(Deserialize, JsonSchema)]
struct UpdateInput {
    id: BuyerId,
    name: Option<Label>,
    /// Null removes it.
    #[serde(default, deserialize_with = "nullable")]
    email: Change<Label>,
    /// How much it may owe; null is no limit.
    #[serde(default, deserialize_with = "nullable")]
    credit_limit_usd: Change<Dollars>,
}

fn change(
    name: Option<Label>,
    email: Change<Label>,
    limit: Change<Dollars>,
) -> Result<BuyerChange> {
    if email.iter().flatten().any(|email| !is_email(email)) {
        return Err(Refusal::invalid(
            "email",
            "email must be an address such as name@example.com.",
        ));
    }
    Ok(BuyerChange {
        name: name.map(|name| name.0),
        email: email.map(|email| email.map(|email| email.0)),
        credit_limit: limit.map(|limit| limit.map(|limit| limit.0)),
    })
}

async fn create(call: Call, input: CreateInput) -> Result<Reply<BuyerView>> {
    let change = change(input.name, input.email.map(Some), input.credit_limit_usd)?;
    call.write(Vec::new(), move |decision, _| {
        let id = decision.new_id();
        access::create_buyer(decision, id, &change)?;
        Ok(BuyerView::of(decision.state().buyers.get(&id)?))
    })
    .await
}

async fn update(call: Call, input: UpdateInput) -> Result<Reply<BuyerView>> {
    let (id, change) = (input.id, change(input.name, input.email, input.credit_limit_usd)?);
    call.write(vec![Need::Buyer(id)], move |decision, _| {
        access::update_buyer(decision, id, &change)?;
        Ok(BuyerView::of(decision.state().buyers.get(&id)?))
    })
    .await
}

async fn get(call: Call, input: ById<BuyerId>) -> Result<Reply<BuyerView>> {
    call.reply(BuyerView::read(&call, input.id).await?).await
}

async fn list(call: Call, input: Paging<BuyerId>) -> Result<Reply<List<BuyerView>>> {
    let before = call.seq_before(input.starting_after, |buyer: &Buyer| Some(buyer.seq)).await?;
    let limit = Limit::or_default(input.limit);
    let listing = buyers::list(&call.log().db, before, limit as i64 + 1).await?;
    call.reply_page(listing, limit, |buyer| Ok(BuyerView::of(buyer))).await
}
