//! Appending a made-up event.

use jobledger_projections::Contradiction;
use jobledger_schema::{
    EventId,
    event::{Audience, EventType, Record},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BUYERS_AND_SELLERS, services::find_service};
use crate::{
    handlers::views::event::EventView,
    operations::{
        Body, Call, Context,
        arguments::{excerpt, suggestion},
        idempotency::Written,
        input::Label,
        operations,
        reply::Reply,
    },
    rules::{Code, Refusal, Result, synthetic},
};

operations! {
    TRIGGER = trigger(TriggerInput) -> EventView<'static>, "event.trigger", Post "/events/synthetic"
        .records("Appends a made-up event, which feeds and watches carry and all else ignores.")
        .by(BUYERS_AND_SELLERS)
        .answers(201)
        .refuses(&[Code::NotLive, Code::NotFound])
        .sandbox_tool("trigger_event");
}

#[derive(Deserialize, JsonSchema)]
pub struct TriggerInput {
    /// A type that buyers see, such as job.delivered.
    #[serde(rename = "type")]
    kind: Label,
    /// The Service whose price, input and output it shows: the first unless given.
    service: Option<Label>,
}

/// What is kept under the call's key. The event itself is then read back as the feed has it.
#[derive(Serialize, Deserialize)]
struct Appended {
    id: EventId,
}

impl Written for Appended {
    async fn recall(_: &Context, event: Record) -> Result<Self> {
        Ok(Self { id: event.id })
    }
}

async fn trigger(call: Call, input: TriggerInput) -> Result<Reply<EventView<'static>>> {
    call.require_test_mode("Synthetic events")?;
    let kind = EventType::from_word(input.kind.trim()).ok_or_else(|| unknown(&input.kind))?;
    let written = call.write(Vec::new(), move |decision, _| {
        let edition = decision.state().catalog.current()?;
        let definition = match &input.service {
            Some(id) => find_service(edition, id)?,
            None => Contradiction::require(edition.services.values().next(), "Service")?,
        };
        synthetic::append(decision, kind, &definition.service.clone())?;
        Ok(Appended { id: Contradiction::require(decision.last_event(), "event")?.id })
    });
    let Reply { status, mut body, replay_of, .. } = written.await?;
    if let (Body::Json(json), ..400) = (&mut body, status) {
        let Appended { id } = serde_json::from_str(json)?;
        *json = Contradiction::require(call.event(id).await?, "event")?.json;
    }
    let mut reply = Reply::new(status, body);
    reply.replay_of = replay_of;
    Ok(reply)
}

fn unknown(kind: &str) -> Refusal {
    let known = EventType::ALL.iter().filter(|kind| kind.audience() == Audience::Buyer);
    let advice = suggestion(kind, known.map(|kind| kind.as_str()));
    Refusal::invalid("type", format!("There is no event type \"{}\".{advice}", excerpt(kind)))
}
