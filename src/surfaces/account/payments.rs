//! A buyer's payments, and a receipt for each.

use askama::Template;
use jobledger_schema::{Cents, EventId, PaymentKind};

use crate::{
    handlers::account_payments::{self, OwnPayment},
    operations::{List, input::ById},
    surfaces::{
        console::{
            frame::{Console, Frame},
            listed::Listed,
            text::{Moment, Money, Short},
        },
        pages::visit::Outcome,
    },
};

impl OwnPayment {
    /// What its page is called, and what it says of the amount.
    fn wording(&self) -> (&'static str, &'static str) {
        match self.kind {
            PaymentKind::Received if self.dispute => ("Dispute closed", "Given back by your bank"),
            PaymentKind::Received if self.reverses.is_some() => ("Refund undone", "Not paid back"),
            PaymentKind::Received => ("Receipt", "Paid"),
            PaymentKind::Returned if self.dispute => ("Dispute", "Taken back by your bank"),
            PaymentKind::Returned => ("Refund receipt", "Paid back to you"),
            PaymentKind::Credited => ("Credit note", "Credited"),
            _ => ("Debit note", "Debited"),
        }
    }

    /// What it did to the balance.
    fn change(&self) -> Cents {
        if self.kind.is_incoming() { self.amount_usd.0 } else { -self.amount_usd.0 }
    }
}

#[derive(Template)]
#[template(path = "account/payments.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    payments: List<OwnPayment>,
}

pub async fn list(account: &Console<'_>) -> Outcome {
    let payments = account.visit.call(&account_payments::LIST, account.frame.paging()?).await?;
    account.show(&ListPage { frame: &account.frame, payments })
}

#[derive(Template)]
#[template(path = "account/receipt.html")]
struct ReceiptPage<'a> {
    frame: &'a Frame,
    payment: OwnPayment,
}

pub async fn receipt(account: &Console<'_>, id: EventId) -> Outcome {
    let payment = account.visit.call(&account_payments::GET, ById { id }).await?;
    account.show(&ReceiptPage { frame: &account.frame, payment })
}
