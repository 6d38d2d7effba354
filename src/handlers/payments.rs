//! Money that moved outside the ledger: buyers' payments, and the seller's fees and payouts.

use jobledger_projections::{
    Contradiction, Row as _,
    payments::{self as stored, RecordedPayment},
};
use jobledger_schema::{
    Account, BuyerId, Dollars, EventId, PaymentKind, Seq, Timestamp,
    brand::is_date,
    event::{Quoted, Record, facts::PaymentReceived},
    words,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AUDITORS, SELLERS,
    books::{Boundary, Zone, seqs_listed},
    transfers::require_account,
};
use crate::{
    operations::{
        Call, Context, List, Reply,
        idempotency::Written,
        input::{ById, Label, Limit, Prose},
        operations,
    },
    rules::{
        Code, Decision, Error, Result,
        payments::{self, Payment},
    },
};

operations! {
    RECORD = record(PaymentInput) -> PaymentView, "payment.record", Post "/owner/buyers/{id}/payments"
        .acts("Records cash that was received or returned, or a credit or a debit.")
        .by(SELLERS)
        .refuses(&[Code::RefundTooLarge]);
    RECORD_ENTRY = record_entry(EntryInput) -> PaymentView, "entry.record", Post "/owner/entries"
        .acts("Records a fee, or a payout to the bank.")
        .by(SELLERS);
    VOID = void(VoidInput) -> PaymentView, "payment.void", Post "/owner/payments/{id}/void"
        .acts("Undoes a payment or an entry that was recorded by mistake, and its fee. No cash moves.")
        .idempotent()
        .by(SELLERS)
        .refuses(&[Code::WrongStatus]);
    LIST = list(ListInput) -> List<PaymentView>, "payment.list", Get "/owner/payments"
        .reads("Lists payments, fees and payouts, newest first.")
        .by(AUDITORS);
    GET = get(ById<EventId>) -> PaymentView, "payment.get", Get "/owner/payments/{id}"
        .reads("Reads a payment, a fee or a payout.")
        .by(AUDITORS);
}

#[derive(Serialize, JsonSchema)]
pub struct PaymentView {
    /// A payment is its event.
    pub id: EventId,
    #[schemars(extend("const" = "payment"))]
    object: &'static str,
    /// Null for a fee or a payout.
    pub buyer: Option<BuyerId>,
    pub kind: PaymentKind,
    pub amount_usd: Dollars,
    /// What the processor kept of it. Each fee is also an entry of its own.
    pub fee_usd: Dollars,
    pub value_date: String,
    pub reference: Option<String>,
    pub note: Quoted<String>,
    pub reverses: Option<EventId>,
    pub dispute: bool,
    /// How much of it later payments have taken back.
    pub reversed_usd: Dollars,
    /// For a fee: the payment that it was taken for.
    pub fee_of: Option<EventId>,
    /// The event that undid it.
    pub voided_by: Option<EventId>,
    /// False for a credit, a debit, and whatever is void.
    pub cash_moved: bool,
    pub created: Timestamp,
}

impl PaymentView {
    fn of(call: &Context, payment: &RecordedPayment) -> Self {
        let &RecordedPayment { id, buyer, kind, reverses, fee_of, voided_by, created, .. } =
            payment;
        Self {
            id,
            object: "payment",
            buyer,
            kind,
            amount_usd: Dollars(payment.amount),
            fee_usd: Dollars(payment.fee),
            value_date: payment.value_date.clone(),
            reference: payment.reference.clone(),
            note: call.quote(id.seq(), PaymentReceived::NOTE),
            reverses,
            dispute: payment.is_dispute,
            reversed_usd: Dollars(payment.reversed),
            fee_of,
            voided_by,
            cash_moved: voided_by.is_none()
                && !matches!(kind, PaymentKind::Credited | PaymentKind::Debited),
            created,
        }
    }

    pub(super) fn decided(decision: &mut Decision, call: &Context, id: EventId) -> Result<Self> {
        Ok(Self::of(call, decision.state().payments.get(&id)?))
    }

    async fn read(call: &Context, id: EventId) -> Result<Self> {
        let payment = RecordedPayment::find(&call.log().db, id).await?;
        payment.map(|it| Self::of(call, &it)).ok_or_else(|| unknown(id))
    }
}

pub(super) fn unknown(id: EventId) -> Error {
    Error::refused(Code::NotFound, format!("There is no payment {id}.")).param("id")
}

impl Written for PaymentView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        Self::read(call, stored::voided_in(&event).map_or(event.id, |it| it.payment)).await
    }
}

words! {
    pub enum BuyersKind {
        Received = "received",
        Returned = "returned",
        Credited = "credited",
        Debited = "debited",
    }
}

words! {
    pub enum EntryKind {
        Fee = "fee",
        Payout = "payout",
        FeeReturned = "fee_returned",
        PayoutReturned = "payout_returned",
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PaymentInput {
    id: BuyerId,
    /// `received` unless given.
    kind: Option<BuyersKind>,
    amount_usd: Dollars,
    /// What the processor kept. The seller bears it, so the buyer's balance moves by the whole amount.
    fee_usd: Option<Dollars>,
    /// The day that the cash moved, as YYYY-MM-DD, from ten years ago to tomorrow: today in UTC unless given.
    value_date: Option<String>,
    /// The processor's id for it. Each is recorded once, for good.
    reference: Option<Label>,
    /// For the seller's eyes only.
    note: Option<Prose>,
    /// The id of the payment that this one takes back, in whole or in part.
    reverses: Option<EventId>,
    /// Whether the buyer's bank took the cash back, or gave it again once the seller won.
    dispute: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct EntryInput {
    kind: EntryKind,
    amount_usd: Dollars,
    /// The day that the cash moved, as YYYY-MM-DD, from ten years ago to tomorrow: today in UTC unless given.
    value_date: Option<String>,
    /// The processor's id for it. Each is recorded once, for good.
    reference: Option<Label>,
    note: Option<Prose>,
}

fn payment(
    (buyer, kind, amount): (Option<BuyerId>, &str, Dollars),
    value_date: Option<String>,
    reference: Option<Label>,
    note: Option<Prose>,
) -> Result<Payment> {
    if !value_date.as_deref().is_none_or(is_date) {
        return Err(Error::invalid("value_date", "value_date must be a date such as 2026-10-25."));
    }
    let kind = Contradiction::require(PaymentKind::from_word(kind), "kind of payment")?;
    let (reference, note) = (reference.map(|it| it.0), note.map(|it| it.0));
    Ok(Payment { value_date, reference, note, ..Payment::plain(buyer, kind, amount.0) })
}

async fn record(call: Call, input: PaymentInput) -> Result<Reply<PaymentView>> {
    let what =
        (Some(input.id), input.kind.unwrap_or(BuyersKind::Received).as_str(), input.amount_usd);
    let payment = Payment {
        fee: input.fee_usd.unwrap_or_default().0,
        reverses: input.reverses,
        is_dispute: input.dispute.unwrap_or(false),
        ..payment(what, input.value_date, input.reference, input.note)?
    };
    call.write(payments::record(payment), PaymentView::decided).await
}

async fn record_entry(call: Call, input: EntryInput) -> Result<Reply<PaymentView>> {
    let what = (None, input.kind.as_str(), input.amount_usd);
    let entry = payment(what, input.value_date, input.reference, input.note)?;
    call.write(payments::record(entry), PaymentView::decided).await
}

#[derive(Deserialize, JsonSchema)]
pub struct VoidInput {
    id: EventId,
    /// Why, for the seller's eyes only.
    note: Option<Prose>,
    /// Refuses, unless its fees come to just this much: 0 if more was given back than was taken.
    fee_usd: Option<Dollars>,
}

async fn void(
    call: Call,
    VoidInput { id, note, fee_usd }: VoidInput,
) -> Result<Reply<PaymentView>> {
    let rule = payments::void(id, note.map(|it| it.0), fee_usd.map(|it| it.0));
    call.write(rule.giving(id), PaymentView::decided).await
}

async fn get(call: Call, input: ById<EventId>) -> Result<PaymentView> {
    PaymentView::read(&call, input.id).await
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct ListInput {
    pub reference: Option<Label>,
    pub buyer: Option<BuyerId>,
    /// Recorded from this date or time on.
    pub from: Option<Boundary>,
    /// Recorded before this one.
    pub to: Option<Boundary>,
    /// Their time zone: UTC unless given.
    pub tz: Option<Zone>,
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last id of the page before.
    pub starting_after: Option<EventId>,
}

async fn list(call: Call, input: ListInput) -> Result<List<PaymentView>> {
    let (db, wanted) = (&call.log().db, (input.reference.as_deref(), input.buyer));
    if let Some(buyer) = input.buyer {
        require_account(&call, &Account::Buyer(buyer)).await.map_err(|it| it.param("buyer"))?;
    }
    let seqs = seqs_listed(db, [input.from, input.to], input.tz).await?;
    let read = |before: Seq, count| {
        stored::list(db, wanted, *seqs.start()..=*seqs.end().min(&(before - 1)), count)
    };
    let place = |payment: &RecordedPayment| Some(payment.id.seq());
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    call.show(page, |payment| Ok(PaymentView::of(&call, payment))).await
}
