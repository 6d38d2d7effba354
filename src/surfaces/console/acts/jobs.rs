//! What support does to a job.

use jobledger_schema::{JobId, event::By};
use serde_json::json;

use super::{Act, Field, Kind, Summary, amount_in};
use crate::{
    handlers::{erasures, jobs, messages, money, selection::ListInput, views::job::JobView},
    log::reader::Order,
    operations::{
        AnyOperation,
        input::{self, ById},
    },
    rules::Error,
    surfaces::{
        console::{
            self,
            events::{Event, Whole},
            frame::Console,
            names::Names,
            notice::Deed,
            text::{Money, Short},
        },
        pages::{
            visit::{Outcome, Result},
            words::label,
        },
    },
};

const SEEN_BY_THE_BUYER: &str = "The buyer sees this.";
const MESSAGES_SHOWN: i64 = 3;

/// The job, and an act on it that says which job it is.
async fn about(
    console: &Console<'_>,
    id: JobId,
    (operation, title, deed): (&'static AnyOperation, &'static str, Deed),
) -> Result<(JobView, Act)> {
    let job = console::jobs::read(console, id).await?;
    let buyer = Names::of(console, [job.buyer].into_iter()).await?.buyer(&job.buyer);
    let mut act = Act::new((operation, json!({"id": id})), title, (format!("/jobs/{id}"), deed));
    let price = format!("{}, {}", job.payment.amount_usd.usd(), job.payment.standing());
    act.facts = vec![
        ("Buyer", buyer),
        ("Job", format!("{}, {}", job.service, id.short())),
        ("Status", label(job.status.as_str())),
        ("Price", price),
    ];
    Ok((job, act))
}

pub async fn refund(console: &mut Console<'_>, id: JobId) -> Outcome {
    const FIELDS: &[Field] = &[
        Field::new("amount_usd", "Amount", Kind::Amount),
        Field::new("reason", "Reason", Kind::Text).optional().hint(SEEN_BY_THE_BUYER),
    ];
    let (job, mut act) =
        about(console, id, (&money::REFUND, "Refund a job", Deed::Refunded)).await?;
    let left = job.payment.refundable();
    act.facts.push(("Left to refund", left.usd()));
    (act.fields, act.suggested) = (FIELDS, vec![("amount_usd", left.decimal())]);
    act.obstacle = left.is_zero().then(|| match job.payment.held_usd.0.is_zero() {
        true => "Nothing is left to refund.".into(),
        false => "Nothing has been charged yet. To release what is held, end the job.".into(),
    });
    act.run(console, &|form| {
        let amount = amount_in(form, "amount_usd");
        if amount > left {
            let reason = format!("Only {} is left to refund.", left.usd());
            return Err(Error::invalid("amount_usd", reason).into());
        }
        Ok(Summary {
            amount: Some(("To refund", amount)),
            effect: "It goes back to the buyer’s balance, and not to a card or a bank. A refund \
                     cannot be undone."
                .into(),
            button: format!("Refund {}", amount.usd()),
        })
    })
    .await
}

pub async fn end(console: &mut Console<'_>, id: JobId) -> Outcome {
    const FIELDS: &[Field] = &[Field::new("reason", "Reason", Kind::Text).hint(SEEN_BY_THE_BUYER)];
    let (job, mut act) = about(console, id, (&jobs::END, "End a job", Deed::Ended)).await?;
    let returns = console.visit.call(&jobs::ENDING, ById { id }).await?.returns_usd.0;
    (act.fields, act.pinned) = (FIELDS, Some(("returns_usd", returns)));
    act.obstacle = (!job.status.is_open()).then(|| format!("This job is already {}.", job.status));
    let kept = job.payment.held_usd.0 + job.payment.refundable() - returns;
    let mut effect = String::from("Work on it stops, and it cannot be started again.");
    if !kept.is_zero() {
        effect += &format!(" It has a receipt, so its charge of {} stands.", kept.usd());
    }
    if job.subscription.is_some() {
        effect += " Its subscription is canceled too.";
    }
    act.run(console, &|_| {
        Ok(Summary {
            amount: Some(("Back to the buyer’s balance", returns)),
            effect: effect.clone(),
            button: format!("End it and return {}", returns.usd()),
        })
    })
    .await
}

pub async fn reply(console: &mut Console<'_>, id: JobId) -> Outcome {
    const FIELDS: &[Field] = &[Field::new("text", "Message", Kind::Text).hint(SEEN_BY_THE_BUYER)];
    let (_, mut act) =
        about(console, id, (&messages::SEND, "Reply to the buyer", Deed::Replied)).await?;
    let latest = ListInput {
        job: Some(id),
        types: Some("job.messaged".into()),
        order: Some(Order::Desc),
        limit: Some(input::Whole(MESSAGES_SHOWN)),
        ..ListInput::default()
    };
    for event in Event::<Whole>::list(&console.visit, latest).await?.data.iter().rev() {
        let who = if event.data.by == By::Buyer { "The buyer wrote" } else { "We wrote" };
        act.facts.extend(event.message().map(|text| (who, text.into())));
    }
    act.fields = FIELDS;
    act.run(console, &|_| {
        let effect = "It goes into the job’s thread, where the buyer and its agent read it. It is \
                      not mailed, and cannot be edited.";
        Ok(Summary { amount: None, effect: effect.into(), button: "Send the reply".into() })
    })
    .await
}

pub async fn erase(console: &mut Console<'_>, id: JobId) -> Outcome {
    let (job, act) = about(console, id, (&erasures::JOB, "Erase a job", Deed::Erased)).await?;
    act.run(console, &|_| {
        Ok(Summary {
            amount: Some(("Stays charged", job.payment.refundable())),
            effect: "Its input, output, messages and files are removed for good, for the buyer \
                     too. Its ids, amounts and times stay."
                .into(),
            button: "Erase it for good".into(),
        })
    })
    .await
}
