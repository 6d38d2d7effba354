//! Made-up events, for trying a subscriber without ordering anything.
//!
//! One is built from the same fact as a real one, so its shape cannot drift. Its ids name nothing,
//! and no fold applies it.

use jobledger_projections::Contradiction;
use jobledger_schema::{
    Account, AskId, BuyerId, ClockId, JobId, JobStatus, KeyId, Payment, PaymentStatus, ReceiptId,
    SubjectId, SubscriptionId, Timestamp, WatchId, WorkId,
    brand::{Fields, Service},
    event::{Audience, By, Content, EventType, Fact, JobAfter, facts},
};
use serde_json::{Map, Value, json};

use super::{Decision, Draft, Refusal, Result};

/// Appends an event of a type that buyers see, about an order of `service` that never happened.
pub fn append(decision: &mut Decision, kind: EventType, service: &Service) -> Result {
    if kind.audience() != Audience::Buyer {
        let reason = format!("{kind} cannot be made up. Name a type that is about one buyer.");
        return Err(Refusal::invalid("type", reason));
    }
    let buyer = decision.origin().buyer.unwrap_or(decision.new_id());
    let (job, fields) = (decision.new_id(), fields(decision, kind, service)?);
    let mut draft = Draft::new(Fact::parse(kind, &fields.to_string())?).for_buyer(buyer);
    if let Some((from, to)) = accounts(kind, buyer, service) {
        draft = draft.moving(service.price, from, to);
    }
    let after = job_after(kind, service);
    draft = match kind.as_str().split_once('.') {
        Some(("subscription", _)) => draft.for_subscription(decision.new_id::<SubscriptionId>()),
        Some(("clock", _)) => draft.for_subject(decision.new_id::<SubjectId>()),
        _ => draft,
    };
    if after.is_some() {
        draft = draft.for_job(job).for_service(&service.id);
    }
    decision.emit_synthetic(draft.by(actor(kind)).with(content(kind, service)), after)
}

/// A value for every field that any of these facts has. Each fact takes its own.
fn fields(decision: &mut Decision, kind: EventType, service: &Service) -> Result<Value> {
    let now = decision.now();
    let (due_at, later) = (now + service.within.duration(), now + 7 * Timestamp::DAY);
    let step = &Contradiction::require(service.steps.first(), "step")?.id;
    let of_jobs = json!({
        "definition_seq": 0, "api_key": decision.new_id::<KeyId>(), "due_at": due_at,
        "policy": service.default_policy(), "step": step, "next_step": step, "voids": [],
        "waiting_on": "party", "expires_at": later, "ended_because": "late", "name": "approved",
        "output_seq": decision.state().seq + 1, "final_at": now + service.final_after.duration(),
        "reference": "synthetic", "value_date": now.date(),
    });
    let of_people = json!({
        "ask": decision.new_id::<AskId>(), "to": "answer", "party": "buyer", "verified": "link",
        "sources": {}, "derivation": decision.new_derivation()?, "shown_sha256": "0".repeat(64),
        "stops_job": true, "receipt": decision.new_id::<ReceiptId>(), "fee_cents": 0,
        "work": decision.new_id::<WorkId>(),
        "mailed": { "derivation": decision.new_derivation()?, "expires_at": later },
    });
    let of_time = json!({
        "job": decision.new_id::<JobId>(), "price_cents": service.price, "period_start": now,
        "period_end": now.plus_months(1), "because": "funds_short", "retry_at": now + Timestamp::DAY,
        "clock": decision.new_id::<ClockId>(), "label": "Respond in time", "remind_at": [],
        "choices": ["respond", "extend"], "owner": "buyer",
        "choice": (kind == EventType::ClockChosen).then_some("respond"),
    });
    let of_watches = json!({
        "watch": decision.new_id::<WatchId>(), "types": ["*"], "ordering": "job", "after": 0,
        "version": decision.state().catalog.current()?.settings.version, "has_url": false,
        "disabled_because": "gone", "previous_expires_at": now + Timestamp::DAY,
        "through": decision.state().seq, "only_failed": false,
    });
    let groups = [of_jobs, of_people, of_time, of_watches];
    Ok(groups.iter().filter_map(Value::as_object).flatten().map(|(k, v)| (k, v.clone())).collect())
}

fn content(kind: EventType, service: &Service) -> Content {
    use EventType::*;
    match kind {
        JobOrdered | SubscriptionCreated => {
            Content::of(facts::JobOrdered::INPUT, &service.input.sample())
                .and(facts::JobOrdered::METADATA, &Map::new())
        }
        JobDelivered => Content::of(
            facts::JobDelivered::OUTPUT,
            &service.output.as_ref().map(Fields::sample).unwrap_or_default(),
        ),
        JobSentBack => Content::of(facts::JobSentBack::NOTE, "Please try again."),
        JobSignaled => Content::of(facts::JobSignaled::DATA, &json!({})),
        JobMessaged => Content::of(facts::JobMessaged::TEXT, "Is this on its way?"),
        AskCompleted => Content::of(
            facts::AskCompleted::ANSWERS,
            &Map::from_iter([("question".into(), "An answer.".into())]),
        ),
        AskCodeSent => Content::of(facts::AskCodeSent::EMAIL, "party@example.com"),
        ReceiptRecorded => Content::of(facts::ReceiptRecorded::REFERENCE, "synthetic"),
        WatchCreated => Content::of(facts::WatchCreated::URL, "https://example.com/webhooks"),
        _ => Content::default(),
    }
}

fn actor(kind: EventType) -> By {
    use EventType::*;
    match kind {
        JobDelivered | JobWaiting | AskOpened | PaymentCharged | ReceiptRecorded | ClockStarted
        | ClockRescheduled => By::Worker,
        JobResumed | AskCompleted | AskDeclined | AskRevoked | AskDelegated => By::Party,
        JobEnded | AskExpired | SubscriptionRenewed | SubscriptionPastDue | SubscriptionRetried
        | ClockReminded | ClockLapsed => By::Timer,
        PaymentRefunded | PaymentReceived | PaymentReturned | PaymentCredited => By::Operator,
        ClockAssigned => By::Owner,
        WatchDisabled => By::System,
        _ => By::Buyer,
    }
}

/// Where the money would have come from and gone.
fn accounts(kind: EventType, buyer: BuyerId, service: &Service) -> Option<(Account, Account)> {
    let (own, held) = (Account::Buyer(buyer), Account::Held(buyer));
    let revenue = Account::Revenue(service.id.clone());
    Some(match kind {
        EventType::JobOrdered => (own, held),
        EventType::PaymentCharged => (held, revenue),
        EventType::PaymentReleased => (held, own),
        EventType::PaymentRefunded => (revenue, own),
        EventType::PaymentReceived => (Account::Cash, own),
        EventType::PaymentReturned => (own, Account::Cash),
        EventType::PaymentCredited => (Account::Credits, own),
        _ => return None,
    })
}

/// For an event about a job: how it would have left the job.
fn job_after(kind: EventType, service: &Service) -> Option<JobAfter> {
    use {EventType::*, JobStatus::*, PaymentStatus::*};
    let (version, status, paid) = match kind {
        JobOrdered => (1, Working, Held),
        JobPolicySet | JobSignaled | JobMessaged | ReceiptRecorded | ClockStarted | AskOpened => {
            (2, Working, Held)
        }
        JobWaiting => (3, Waiting, Held),
        JobResumed => (5, Working, Held),
        JobDelivered => (2, Delivered, Held),
        PaymentCharged => (3, Delivered, Charged),
        JobSentBack => (4, Working, Charged),
        JobAccepted => (4, Accepted, Charged),
        PaymentRefunded => (5, Accepted, Refunded),
        JobCanceled => (2, Canceled, Held),
        PaymentReleased => (3, Canceled, Released),
        JobEnded => (2, Ended, Held),
        _ if kind.as_str().starts_with("ask.") => (4, Waiting, Held),
        _ => return None,
    };
    let refunded = if paid == Refunded { service.price } else { Default::default() };
    let payment = Payment { status: paid, amount: service.price, refunded };
    Some(JobAfter { version, status, payment, metadata_seq: None })
}
