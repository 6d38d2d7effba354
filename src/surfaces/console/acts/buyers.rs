//! What support and finance do to a buyer, its payments and its keys.

use jobledger_schema::{BuyerId, Cents, EventId, KeyId, PaymentKind};
use serde_json::json;

use super::{Act, Done, Field, Kind, Summary, amount_in};
use crate::{
    handlers::{buyers, erasures, keys, payments},
    operations::{AnyOperation, input::ById},
    rules::Error,
    surfaces::{
        console::{
            frame::Console,
            names::Names,
            notice::Deed,
            payments::is_incoming,
            text::{Moment, Money, Short},
        },
        pages::{
            form::Form,
            visit::{Outcome, Result},
            words::label,
        },
    },
};

const NOTE: Field =
    Field::new("note", "Note", Kind::Text).optional().hint("The buyer does not see this.");

/// The buyer's balance, and an act on the buyer that says who it is.
async fn about(
    console: &Console<'_>,
    id: BuyerId,
    (operation, title, deed): (&'static AnyOperation, &'static str, Deed),
) -> Result<(Cents, Act)> {
    let buyer = console.visit.call(&buyers::GET, ById { id }).await?;
    let names = Names::of(console, [id].into_iter()).await?;
    let mut act = Act::new((operation, json!({"id": id})), title, (format!("/buyers/{id}"), deed));
    act.facts.push(("Buyer", names.buyer(&id)));
    act.facts.extend(buyer.email.text().map(|email| ("Email", email)));
    act.facts.extend([("Balance", names.balance(&id).usd()), ("Held", names.held(&id).usd())]);
    Ok((names.balance(&id), act))
}

fn moving(amount: Cents, is_added: bool) -> String {
    let (verb, joint) = if is_added { ("adds", "to") } else { ("takes", "off") };
    format!("This {verb} {} {joint} the buyer’s balance.", amount.usd())
}

pub async fn record_payment(console: &mut Console<'_>, id: BuyerId) -> Outcome {
    const KINDS: &[(&str, &str)] = &[
        ("received", "Money that the buyer paid"),
        ("returned", "Money that was paid back to the buyer"),
        ("credited", "Credit or a write-off, with no cash"),
        ("debited", "Credit taken back, with no cash"),
    ];
    const FIELDS: &[Field] = &[
        Field::new("kind", "What it is", Kind::Choice(KINDS)),
        Field::new("amount_usd", "Amount", Kind::Amount),
        Field::new("fee_usd", "Processor’s fee", Kind::Amount).optional(),
        Field::new("value_date", "Day that it moved", Kind::Date),
        Field::new("reference", "Reference", Kind::Line).optional().hint(
            "The bank’s or processor’s id for it. It is kept for good, so use nothing personal.",
        ),
        NOTE,
    ];
    let (_, mut act) =
        about(console, id, (&payments::RECORD, "Record a payment", Deed::Recorded)).await?;
    act.fields = FIELDS;
    act.suggested = vec![("kind", "received".into()), ("value_date", console.frame.now.day())];
    let seen = console.visit.submit(&payments::LIST, json!({"limit": 1})).await?.head_seq;
    let summarize = |form: &Form| {
        let (amount, kind) = (amount_in(form, "amount_usd"), form.value("kind"));
        let kind =
            PaymentKind::from_word(kind).ok_or_else(|| Error::invalid("kind", "Choose one."))?;
        Ok(Summary {
            amount: Some(("To record", amount)),
            effect: moving(amount, is_incoming(kind))
                + " It only writes the books: no card is charged, and no money is sent.",
            button: format!("Record {}", amount.usd()),
        })
    };
    // The operation answers a reference that it knows with the payment that has it.
    let lead_on = |Done { answer, is_repeat }| {
        let payment = answer["id"].as_str().unwrap_or_default();
        let is_new = payment.parse().is_ok_and(|it: EventId| it.seq() > seen);
        let is_new = is_new || is_repeat && answer["voided_by"].is_null();
        (format!("/payments/{payment}"), if is_new { act.deed } else { Deed::RecordedBefore })
    };
    act.run_and(console, &summarize, &lead_on).await
}

pub async fn void_payment(console: &mut Console<'_>, id: EventId) -> Outcome {
    let payment = console.visit.call(&payments::GET, ById { id }).await?;
    let names = Names::of(console, payment.buyer.into_iter()).await?;
    let after = (format!("/payments/{id}"), Deed::Voided);
    let mut act = Act::new((&payments::VOID, json!({"id": id})), "Void a payment", after);
    act.facts.extend(payment.buyer.map(|id| ("Buyer", names.buyer(&id))));
    act.facts
        .push((payment.title(), format!("{}, {}", payment.amount_usd.usd(), payment.value_date)));
    act.facts.extend(payment.reference.clone().map(|it| ("Reference", it)));
    act.facts.extend(payment.buyer.map(|id| ("Balance", names.balance(&id).usd())));
    act.fields = const { &[NOTE] };
    act.obstacle = payment.voided_by.map(|_| "This payment is already void.".into());
    let amount = payment.amount_usd.0;
    let mut effect =
        Vec::from_iter(payment.buyer.map(|_| moving(amount, !is_incoming(payment.kind))));
    if !payment.fee_usd.0.is_zero() {
        effect.push(format!("Its fee of {} is voided too.", payment.fee_usd.usd()));
    }
    effect.push("No cash moves, so void only what was recorded by mistake.".into());
    act.run(console, &|_| {
        let button = format!("Void {}", amount.usd());
        Ok(Summary { amount: Some(("To void", amount)), effect: effect.join(" "), button })
    })
    .await
}

/// Suspends a buyer, or lifts that.
pub async fn suspend(console: &mut Console<'_>, id: BuyerId, suspended: bool) -> Outcome {
    let (title, deed, effect, button) = match suspended {
        true => (
            "Suspend a buyer",
            Deed::Suspended,
            "Its new orders are refused, and its subscriptions do not renew. Its open jobs go on, \
             and it can still read and pay. No money moves.",
            "Suspend this buyer",
        ),
        false => (
            "Lift a suspension",
            Deed::Reinstated,
            "It can order again, and its subscriptions renew.",
            "Lift the suspension",
        ),
    };
    let (_, mut act) = about(console, id, (&buyers::UPDATE, title, deed)).await?;
    act.arguments["suspended"] = suspended.into();
    act.run(console, &|_| {
        Ok(Summary { amount: None, effect: effect.into(), button: button.into() })
    })
    .await
}

pub async fn erase(console: &mut Console<'_>, id: BuyerId) -> Outcome {
    let (balance, act) =
        about(console, id, (&erasures::BUYER, "Erase a buyer", Deed::Erased)).await?;
    act.run(console, &|_| {
        Ok(Summary {
            amount: Some(("Balance, which must be zero", balance)),
            effect: "Its name, its address, and the content and files of all its jobs are removed \
                     for good, and its watches stop. Its books stay. It must have no open job or \
                     subscription."
                .into(),
            button: "Erase it for good".into(),
        })
    })
    .await
}

pub async fn revoke_key(console: &mut Console<'_>, id: KeyId) -> Outcome {
    let key = console.visit.call(&keys::GET, ById { id }).await?;
    let names = Names::of(console, key.buyer.into_iter()).await?;
    let back = key.buyer.map_or("/keys".into(), |buyer| format!("/buyers/{buyer}"));
    let mut act =
        Act::new((&keys::REVOKE, json!({"id": id})), "Revoke a key", (back, Deed::KeyRevoked));
    act.facts = vec![
        ("Key", key.name.text().map_or(id.short(), |name| format!("{name}, {}", id.short()))),
        ("Whose", key.buyer.map_or(label(key.role.as_str()), |id| names.buyer(&id))),
        ("Last used", key.last_used_at.map_or("Never".into(), |at| at.minute())),
    ];
    act.facts.extend(key.cap_usd.map(|cap| ("Cap", cap.usd())));
    act.obstacle = key.revoked_at.map(|_| "This key is already revoked.".into());
    let mut effect = String::from(
        "It stops working at once and for good, and so do its watches and any keys that it made.",
    );
    if console.frame.visitor.as_ref().is_some_and(|it| it.id == Some(id)) {
        effect += " You are signed in with this key, so you will be signed out.";
    }
    act.run(console, &|_| {
        Ok(Summary {
            amount: key.buyer.map(|_| ("Spent with it, which stands", key.spent_usd.0)),
            effect: effect.clone(),
            button: "Revoke this key".into(),
        })
    })
    .await
}
