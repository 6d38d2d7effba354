//! What support does to a buyer and its keys.

use jobledger_schema::{BuyerId, Cents, KeyId};
use serde_json::json;

use super::{Act, Summary};
use crate::{
    handlers::{buyers, erasures, keys, views::key::KeyView},
    operations::{AnyOperation, input::ById},
    surfaces::{
        console::{
            frame::Console,
            names::Names,
            notice::Deed,
            text::{Moment, Money, Short},
        },
        pages::{
            visit::{Outcome, Result},
            words::label,
        },
    },
};

/// The buyer's balance, and an act on the buyer that says who it is.
pub(super) async fn about(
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
    let mut effect = String::from(KeyView::WHEN_REVOKED);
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
