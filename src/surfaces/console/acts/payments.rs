//! Recording a payment, taking one back, and voiding one.

use jobledger_schema::{BuyerId, Cents, EventId, PaymentKind, Seq};
use serde_json::{Value, json};

use super::{Act, Field, Kind, Summary, amount_in, buyers};
use crate::{
    handlers::payments::{self, PaymentView},
    operations::{AnyOperation, input::ById},
    rules::{Code, Error},
    surfaces::{
        console::{
            frame::Console,
            names::Names,
            notice::Deed,
            text::{Moment, Money},
        },
        pages::{
            form::Form,
            visit::{Outcome, Result},
        },
    },
};

const AMOUNT: Field = Field::new("amount_usd", "Amount", Kind::Amount);
const FEE: Field = Field::new("fee_usd", "Processor’s fee", Kind::Amount).optional();
const DAY: Field = Field::new("value_date", "Day that it moved", Kind::Date);
const REFERENCE: Field = Field::new("reference", "Reference", Kind::Line)
    .optional()
    .hint("The bank’s or processor’s id for it. It is kept for good, so use nothing personal.");
const NOTE: Field =
    Field::new("note", "Note", Kind::Text).optional().hint("The buyer does not see this.");

/// An act on a payment that says which payment it is.
async fn about(
    console: &Console<'_>,
    payment: &PaymentView,
    (operation, title, deed): (&'static AnyOperation, &'static str, Deed),
    arguments: Value,
) -> Result<Act> {
    let names = Names::of(console, payment.buyer.into_iter()).await?;
    let back = format!("/payments/{}", payment.id);
    let mut act = Act::new((operation, arguments), title, (back, deed));
    act.facts.extend(payment.buyer.map(|id| ("Buyer", names.buyer(&id))));
    act.facts
        .push((payment.title(), format!("{}, {}", payment.amount_usd.usd(), payment.value_date)));
    act.facts.extend(payment.reference.clone().map(|it| ("Its reference", it)));
    act.facts.extend(payment.buyer.map(|id| ("Balance", names.balance(&id).usd())));
    Ok(act)
}

fn moving(amount: Cents, kind: PaymentKind) -> String {
    let (verb, joint) = if kind.is_incoming() { ("adds", "to") } else { ("takes", "off") };
    format!("This {verb} {} {joint} the buyer’s balance.", amount.usd())
}

fn recording(amount: Cents, kind: PaymentKind) -> Summary {
    Summary {
        amount: Some(("To record", amount)),
        effect: moving(amount, kind)
            + " It only writes the books: no card is charged, and no money is sent.",
        button: format!("Record {}", amount.usd()),
    }
}

/// Runs an act that records a payment, and leads to that payment.
async fn run_recording(
    console: &mut Console<'_>,
    mut act: Act,
    summarize: &dyn Fn(&Form) -> Result<Summary>,
) -> Outcome {
    act.suggested.push((DAY.name, console.frame.now.day()));
    act.head_seq = Some(console.visit.submit(&payments::LIST, json!({"limit": 1})).await?.head_seq);
    // The operation answers a reference that it knows with the payment that has it.
    let lead_on = |answer: &Value, form: &Form| {
        let payment = answer["id"].as_str().unwrap_or_default();
        let seen: Seq = form.value("seen").parse().unwrap_or_default();
        let is_new = payment.parse().is_ok_and(|it: EventId| it.seq() > seen);
        (format!("/payments/{payment}"), if is_new { act.deed } else { Deed::RecordedBefore })
    };
    act.run_and(console, summarize, &lead_on).await
}

pub async fn record(console: &mut Console<'_>, id: BuyerId) -> Outcome {
    const KINDS: &[(&str, &str)] = &[
        ("received", "Money that the buyer paid"),
        ("credited", "Credit or a write-off, with no cash"),
        ("debited", "A debit, with no cash"),
    ];
    const KIND: Field = Field::new("kind", "What it is", Kind::Choice(KINDS)).hint(
        "For money that was paid back, or to take credit back, open the payment that it undoes.",
    );
    let (_, mut act) =
        buyers::about(console, id, (&payments::RECORD, "Record a payment", Deed::Recorded)).await?;
    act.fields = &[KIND, AMOUNT, FEE, DAY, REFERENCE, NOTE];
    act.suggested = vec![("kind", "received".into())];
    run_recording(console, act, &|form| {
        let kind = PaymentKind::from_word(form.value("kind"));
        let kind = kind.ok_or_else(|| Error::invalid("kind", "Choose one."))?;
        Ok(recording(amount_in(form, "amount_usd"), kind))
    })
    .await
}

/// Records what takes back a payment, in whole or in part.
pub async fn reverse(console: &mut Console<'_>, id: EventId) -> Outcome {
    let payment = console.visit.call(&payments::GET, ById { id }).await?;
    let reason = "Only money that a buyer paid, or credit that it was given, is taken back here.";
    let title = payment.reversal().ok_or_else(|| Error::refused(Code::NotFound, reason))?;
    let (kind, left) = (payment.kind.opposite(), payment.left_to_reverse());
    let arguments = json!({"id": payment.buyer, "kind": kind, "reverses": id});
    let mut act =
        about(console, &payment, (&payments::RECORD, title, Deed::Recorded), arguments).await?;
    act.facts.push(("Left to take back", left.usd()));
    act.fields = match kind {
        PaymentKind::Returned => &[AMOUNT, FEE, DAY, REFERENCE, NOTE],
        _ => &[AMOUNT, DAY, REFERENCE, NOTE],
    };
    act.suggested = vec![("amount_usd", left.decimal())];
    act.obstacle = left.is_zero().then(|| "Nothing is left to take back.".into());
    run_recording(console, act, &|form| {
        let amount = amount_in(form, "amount_usd");
        if amount > left {
            let reason = format!("Only {} is left to take back.", left.usd());
            return Err(Error::invalid("amount_usd", reason).into());
        }
        Ok(recording(amount, kind))
    })
    .await
}

pub async fn void(console: &mut Console<'_>, id: EventId) -> Outcome {
    let payment = console.visit.call(&payments::GET, ById { id }).await?;
    let arguments = json!({"id": id});
    let mut act =
        about(console, &payment, (&payments::VOID, "Void a payment", Deed::Voided), arguments)
            .await?;
    let (amount, fee) = (payment.amount_usd.0, payment.fee_usd.0);
    act.fields = &[NOTE];
    act.pinned = Some(("fee_usd", fee.max(Cents::ZERO)));
    act.obstacle = payment.voided_by.map(|_| "This payment is already void.".into());
    let mut effect = Vec::from_iter(payment.buyer.map(|_| moving(amount, payment.kind.opposite())));
    if !fee.is_zero() {
        effect.push(format!("Its fee of {} is voided too.", fee.usd()));
    }
    effect.push("No cash moves, so void only what was recorded by mistake.".into());
    act.run(console, &|_| {
        let button = format!("Void {}", amount.usd());
        Ok(Summary { amount: Some(("To void", amount)), effect: effect.join(" "), button })
    })
    .await
}
