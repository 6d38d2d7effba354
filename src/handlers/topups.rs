//! Paying, through the link that `funds_short` carries. Only the processor's word credits the buyer.

use jobledger_projections::{Contradiction, Row as _, balances, buyers::Buyer, keys::Key};
use jobledger_schema::{
    Account, BuyerId, Cents, Dollars, KeyId, PaymentKind, Timestamp, event::Quoted,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ACCOUNT_HOLDERS, PARTIES, PERSONS_OWN, caps::ByKey, payments::PaymentView};
use crate::{
    operations::{
        Call, Context, Node, Reply,
        capacity::Pool,
        next::{Next, Plan},
        operations,
        passes::Held,
    },
    rules::{
        Code, Error, Handover, NextCall, Result,
        payments::{self, Payment},
        topups::{self, Link},
    },
    stripe::Checkout,
};

operations! {
    CREATE = create(CreateInput) -> TopupView, "topup.create", Post "/topups"
        .records("Gives the link to a page where a person can add to your balance.")
        .idempotent()
        .by(ACCOUNT_HOLDERS)
        .no_tool("the account is the buyer's to settle: funds_short gives an agent the link");
    GET = get(ByKey) -> TopupPage, "topup.get", Get "/topups/{key}"
        .reads("Reads a buyer's balance, and what is left to pay.")
        .by(PARTIES)
        .no_tool(PERSONS_OWN);
    CHECKOUT = checkout(PayInput) -> CheckoutView, "topup.checkout", Post "/topups/{key}/checkout"
        .records("Opens a Stripe Checkout for an amount.")
        .by(PARTIES)
        .no_tool(PERSONS_OWN);
    PRETEND = pretend(PayInput) -> PaymentView, "topup.pretend", Post "/topups/{key}/pretend"
        .acts("Under jobledger dev only: records a payment that nobody made.")
        .by(PARTIES)
        .no_tool(PERSONS_OWN);
}

impl Node {
    fn can_pretend(&self) -> bool {
        self.key_of_the_keyless.is_some()
    }

    fn topup_page(&self, key: &Key, link: Link) -> Option<String> {
        Some(format!("{}/p/{}?t={}", self.public_url, key.id, self.topup_token(key, link)?))
    }

    /// Where a person can pay, if anywhere.
    fn place_to_pay(&self, key: &Key, link: Link) -> Option<Handover> {
        let url = match self.log.catalog.get().current().ok()?.settings.topup_url.clone() {
            _ if self.stripe.is_some() => self.topup_page(key, link),
            None if self.can_pretend() => self.topup_page(key, link),
            sellers_own => sellers_own,
        };
        Some(Handover {
            about: Some(("key", key.id.to_string())),
            url: url?,
            party: Quoted::Known(Some("buyer".into())),
            to: "pay",
            items: Vec::new(),
            expires_at: Some(link.expires_at),
        })
    }
}

/// Gives an order's `funds_short` its link.
pub(super) fn with_link(
    refusal: Error,
    (key, order): (&Key, Cents),
    now: Timestamp,
    call: &Context,
) -> Error {
    let Some(handover) = call.node.place_to_pay(key, Link::new(key, (Cents::ZERO, order), now))
    else {
        return refusal;
    };
    let advice = " Hand the buyer the link in next to pay, then send this again.";
    refusal.amend(|it| it.reason.push_str(advice)).next(NextCall::HandToPerson(handover))
}

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    /// What the page suggests: what you owe, unless given.
    amount_usd: Option<Dollars>,
}

#[derive(Serialize, JsonSchema)]
pub struct TopupView {
    #[schemars(extend("const" = "topup"))]
    object: &'static str,
    pub url: String,
    expires_at: Timestamp,
    next: Option<Next>,
}

async fn create(call: Call, input: CreateInput) -> Result<TopupView> {
    input.amount_usd.iter().try_for_each(|amount| topups::require_payable(amount.0))?;
    let key =
        Contradiction::require(call.principal.as_ref().and_then(|it| it.key.as_ref()), "key")?;
    let link = Link::new(key, (input.amount_usd.unwrap_or_default().0, Cents::ZERO), call.now());
    let handover = call.node.place_to_pay(key, link).ok_or_else(takes_no_payments)?;
    let (url, expires_at) = (handover.url.clone(), link.expires_at);
    Ok(TopupView { object: "topup", url, expires_at, next: call.next(Plan::Person(handover)) })
}

fn takes_no_payments() -> Error {
    Error::refused(Code::NotAllowed, "This server takes no payments. Ask the seller how to pay.")
}

/// The caller's link, with its key and its buyer.
async fn open(call: &Context, id: KeyId) -> Result<(Link, Key, BuyerId)> {
    let link = match call.held() {
        Some(Held::Topup(link)) if link.key == id => *link,
        _ => return Err(Error::not_found(id).param("key")),
    };
    let key = Contradiction::require(Key::find(&call.log().db, id).await?, "key")?;
    let buyer = Contradiction::require(key.buyer, "buyer")?;
    link.require_usable(&key, call.now()).and(Ok((link, key, buyer)))
}

#[derive(Serialize, JsonSchema)]
pub struct TopupPage {
    #[schemars(extend("const" = "amount_due"))]
    object: &'static str,
    pub balance_usd: Dollars,
    /// The amount of the order that was refused, if the link came from one.
    pub order_usd: Option<Dollars>,
    pub needed_usd: Dollars,
    pub can_checkout: bool,
    pub can_pretend: bool,
    /// Whether the link was made for a person who is signed in at `/account`.
    pub from_account: bool,
    /// Of the link.
    pub expires_at: Timestamp,
}

async fn get(call: Call, input: ByKey) -> Result<TopupPage> {
    let (db, (link, key, buyer)) = (&call.log().db, open(&call, input.key).await?);
    let credit_limit = Contradiction::require(Buyer::find(db, buyer).await?, "buyer")?.credit_limit;
    let balance = balances::among(db, &[Account::Buyer(buyer)])
        .await?
        .rows
        .first()
        .map_or(Cents::ZERO, |it| it.cents);
    Ok(TopupPage {
        object: "amount_due",
        balance_usd: Dollars(balance),
        order_usd: (!link.order.is_zero()).then_some(Dollars(link.order)),
        needed_usd: Dollars(link.needed(balance, credit_limit)),
        can_checkout: call.node.stripe.is_some(),
        can_pretend: call.node.can_pretend(),
        from_account: key.is_session(),
        expires_at: link.expires_at,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct PayInput {
    /// The id of the key that the link came from.
    key: KeyId,
    amount_usd: Dollars,
}

#[derive(Serialize, JsonSchema)]
pub struct CheckoutView {
    #[schemars(extend("const" = "checkout"))]
    object: &'static str,
    /// Stripe's page.
    pub url: String,
}

async fn checkout(
    call: Call,
    PayInput { key, amount_usd: Dollars(amount) }: PayInput,
) -> Result<CheckoutView> {
    let (link, key, buyer) = open(&call, key).await?;
    topups::require_payable(amount)?;
    let stripe = call.node.stripe.as_ref().ok_or_else(takes_no_payments)?;
    let page = Contradiction::require(call.node.topup_page(&key, link), "token")?;
    let checkout = Checkout { buyer, amount, if_paid: format!("{page}&paid=1"), if_not: page };
    // A slow Stripe must not use up the places of calls that do not need it.
    call.trade_place(&call.share, Pool::Waits)?;
    let url = stripe.open_checkout(call.log(), checkout).await.map_err(|error| {
        tracing::warn!("cannot open a Checkout: {error:#}");
        Error::unavailable(
            "The payment page could not be opened, and nothing was charged. Try again in a moment.",
        )
    });
    Ok(CheckoutView { object: "checkout", url: url? })
}

async fn pretend(
    call: Call,
    PayInput { key, amount_usd: Dollars(amount) }: PayInput,
) -> Result<Reply<PaymentView>> {
    let (.., buyer) = open(&call, key).await?;
    if !call.node.can_pretend() {
        return Err(Error::refused(
            Code::NotAllowed,
            "Only jobledger dev pretends to take payments.",
        ));
    }
    topups::require_payable(amount)?;
    let payment = Payment::plain(Some(buyer), PaymentKind::Received, amount);
    call.write(payments::record(payment), PaymentView::decided).await
}
