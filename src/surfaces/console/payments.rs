//! Money that moved outside the ledger: buyers' payments, and the seller's fees and payouts.

use askama::Template;
use jobledger_schema::{Cents, EventId, PaymentKind};

use super::{
    frame::{Console, Frame},
    listed::Listed,
    names::Names,
    text::{Moment, Money},
};
use crate::{
    handlers::payments::{self, ListInput, PaymentView},
    operations::{
        List,
        input::{ById, Paging},
    },
    surfaces::pages::visit::Outcome,
};

pub fn kind_in_words(kind: PaymentKind) -> &'static str {
    match kind {
        PaymentKind::Received => "Payment received",
        PaymentKind::Returned => "Money paid back",
        PaymentKind::Credited => "Credit given",
        PaymentKind::Debited => "Amount taken off",
        PaymentKind::Fee => "Processor’s fee",
        PaymentKind::FeeReturned => "Fee given back",
        PaymentKind::Payout => "Payout to the bank",
        PaymentKind::PayoutReturned => "Payout sent back",
    }
}

/// Whether it adds to the buyer's balance or, with no buyer, to the seller's at the processor.
pub fn is_incoming(kind: PaymentKind) -> bool {
    use PaymentKind::*;
    matches!(kind, Received | Credited | FeeReturned | PayoutReturned)
}

impl PaymentView {
    pub(super) fn title(&self) -> &'static str {
        kind_in_words(self.kind)
    }

    pub(super) fn signed(&self) -> Cents {
        if is_incoming(self.kind) { self.amount_usd.0 } else { -self.amount_usd.0 }
    }
}

#[derive(Template)]
#[template(path = "console/payments.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    payments: List<PaymentView>,
    names: Names,
}

pub async fn list(console: &Console<'_>) -> Outcome {
    let Paging { limit, starting_after } = console.frame.paging()?;
    let input = ListInput { limit, starting_after, ..ListInput::default() };
    let payments = console.visit.call(&payments::LIST, input).await?;
    let names = Names::of(console, payments.data.iter().filter_map(|it| it.buyer)).await?;
    console.show(&ListPage { frame: &console.frame, payments, names })
}

#[derive(Template)]
#[template(path = "console/payment.html")]
struct PaymentPage<'a> {
    frame: &'a Frame,
    payment: PaymentView,
    names: Names,
}

pub async fn page(console: &Console<'_>, id: EventId) -> Outcome {
    let payment = console.visit.call(&payments::GET, ById { id }).await?;
    let names = Names::of(console, payment.buyer.into_iter()).await?;
    console.show(&PaymentPage { frame: &console.frame, payment, names })
}
