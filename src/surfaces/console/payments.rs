//! Money that moved outside the ledger: buyers' payments, and the seller's fees and payouts.

use askama::Template;
use jobledger_schema::{Cents, EventId, PaymentKind, event::EventType};

use super::{
    event_words::happened,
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

impl PaymentView {
    pub(super) fn title(&self) -> &'static str {
        match self.kind {
            PaymentKind::Received => happened(EventType::PaymentReceived),
            PaymentKind::Returned => happened(EventType::PaymentReturned),
            PaymentKind::Credited => happened(EventType::PaymentCredited),
            PaymentKind::Debited => happened(EventType::PaymentDebited),
            PaymentKind::Fee => "Processor’s fee",
            PaymentKind::FeeReturned => "Fee given back",
            PaymentKind::Payout => "Payout to the bank",
            PaymentKind::PayoutReturned => "Payout sent back",
        }
    }

    /// What reversing it is called, if the console offers that.
    pub(super) fn reversal(&self) -> Option<&'static str> {
        match self.kind {
            _ if self.reverses.is_some() => None,
            PaymentKind::Received => Some("Record money paid back"),
            PaymentKind::Credited => Some("Take credit back"),
            _ => None,
        }
    }

    pub(super) fn left_to_reverse(&self) -> Cents {
        match self.voided_by {
            Some(_) => Cents::ZERO,
            None => (self.amount_usd.0 - self.reversed_usd.0).max(Cents::ZERO),
        }
    }

    pub(super) fn signed(&self) -> Cents {
        if self.kind.is_incoming() { self.amount_usd.0 } else { -self.amount_usd.0 }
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
