//! A buyer's own payments, without the seller's notes or what its processor kept.

use jobledger_projections::{
    Contradiction, Row as _,
    payments::{self as stored, RecordedPayment},
};
use jobledger_schema::{BuyerId, Dollars, EventId, PaymentKind, Seq, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::{READERS, payments::unknown};
use crate::{
    operations::{
        Call, List,
        input::{ById, Paging},
        operations,
    },
    rules::Result,
};

const NO_TOOL: &str =
    "the account is the buyer's to settle: each job shows an agent its own payment";

operations! {
    LIST = list(Paging<EventId>) -> List<OwnPayment>, "account_payment.list", Get "/account/payments"
        .reads("Lists what you paid, were paid back, or were credited or debited, newest first.")
        .by(READERS)
        .no_tool(NO_TOOL);
    GET = get(ById<EventId>) -> OwnPayment, "account_payment.get", Get "/account/payments/{id}"
        .reads("Reads one of your payments.")
        .by(READERS)
        .no_tool(NO_TOOL);
}

#[derive(Serialize, JsonSchema)]
pub struct OwnPayment {
    /// A payment is its event, and so has the id of its line in the statement.
    pub id: EventId,
    #[schemars(extend("const" = "account_payment"))]
    object: &'static str,
    pub buyer: BuyerId,
    /// `received`, `returned`, `credited` or `debited`.
    pub kind: PaymentKind,
    pub amount_usd: Dollars,
    /// The day that the cash moved.
    pub value_date: String,
    /// The processor's id for it.
    pub reference: Option<String>,
    /// The payment that this one takes back, in whole or in part.
    pub reverses: Option<EventId>,
    /// Whether your bank took the cash back, or gave it again.
    pub dispute: bool,
    /// How much of it later payments have taken back.
    pub reversed_usd: Dollars,
    /// The event that undid it, if it was recorded by mistake.
    pub voided_by: Option<EventId>,
    pub created: Timestamp,
}

impl OwnPayment {
    fn of(buyer: BuyerId, payment: &RecordedPayment) -> Self {
        let &RecordedPayment { id, kind, reverses, voided_by, created, .. } = payment;
        Self {
            id,
            object: "account_payment",
            buyer,
            kind,
            amount_usd: Dollars(payment.amount),
            value_date: payment.value_date.clone(),
            reference: payment.reference.clone(),
            reverses,
            dispute: payment.is_dispute,
            reversed_usd: Dollars(payment.reversed),
            voided_by,
            created,
        }
    }
}

async fn get(call: Call, ById { id }: ById<EventId>) -> Result<OwnPayment> {
    let buyer = Contradiction::require(call.buyer(), "buyer")?;
    let payment = RecordedPayment::find(&call.log().db, id).await?;
    let own = payment.filter(|it| it.buyer == Some(buyer)).ok_or_else(|| unknown(id))?;
    Ok(OwnPayment::of(buyer, &own))
}

async fn list(call: Call, input: Paging<EventId>) -> Result<List<OwnPayment>> {
    let (db, buyer) = (&call.log().db, Contradiction::require(call.buyer(), "buyer")?);
    let place = |it: &RecordedPayment| (it.buyer == Some(buyer)).then_some(it.id.seq());
    let read = |before: Seq, count| stored::list(db, (None, Some(buyer)), 0..=before - 1, count);
    let page = call.page((input.limit, input.starting_after), place, read).await?;
    call.show(page, |payment| Ok(OwnPayment::of(buyer, payment))).await
}
