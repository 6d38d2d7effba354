//! A watch's deliveries: those that it has yet to reach in the log, then those that it has tried.

use std::collections::{BTreeMap, HashMap};

use jobledger_projections::{
    Contradiction, Row as _,
    deliveries::{self, Delivery, Tried},
    sql::{Database, Listing},
    watches::Watch,
};
use jobledger_schema::{
    DeliveryStatus, EventId, JobId, Seq, Timestamp, WatchId, WatchStatus, event::EventType,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    handlers::{
        books::{Boundary, Zone, seqs_listed},
        views::{self, watch::AttemptView},
    },
    log::{backlog, contents::Contents, reader},
    operations::{Call, List, Page, input::Limit},
    rules::{Code, Error, Result},
};

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    pub id: WatchId,
    pub status: Option<DeliveryStatus>,
    /// Of events from this date or time on.
    pub from: Option<Boundary>,
    /// Of events before this one.
    pub to: Option<Boundary>,
    /// Their time zone: UTC unless given.
    pub tz: Option<Zone>,
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last id of the page before.
    pub starting_after: Option<EventId>,
}

#[derive(Serialize, JsonSchema)]
pub struct DeliveryView {
    /// A watch has one delivery for each event, so this is the event's id.
    pub id: EventId,
    #[schemars(extend("const" = "delivery"))]
    object: &'static str,
    pub seq: Seq,
    pub event: EventId,
    pub event_type: EventType,
    pub job: Option<JobId>,
    /// The event's.
    pub created: Timestamp,
    pub status: DeliveryStatus,
    /// Whether it is `failed` because the watch's owner gave up on it.
    pub skipped: bool,
    /// Null unless it waits for a retry.
    pub next_attempt_at: Option<Timestamp>,
    /// The latest 20, oldest first.
    pub attempts: Vec<AttemptWithReply>,
}

#[derive(Serialize, JsonSchema)]
pub struct AttemptWithReply {
    #[serde(flatten)]
    pub attempt: AttemptView,
    /// The first 256 bytes of what the receiver answered.
    pub reply: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct GetInput {
    pub id: WatchId,
    /// The id of the event, which is also the delivery's.
    pub event: EventId,
}

#[derive(Serialize, JsonSchema)]
pub struct DeliveryWithBody {
    #[serde(flatten)]
    pub delivery: DeliveryView,
    /// What each attempt sends and signs, byte for byte. Text that has been erased since is null in it.
    pub body: String,
}

pub async fn get(call: Call, GetInput { id, event }: GetInput) -> Result<DeliveryWithBody> {
    let (db, watch, seq) = (&call.log().db, call.watch(id).await?, event.seq());
    let unknown = || {
        Error::refused(Code::NotFound, format!("{id} has no delivery of {event}.")).param("event")
    };
    let delivery = match Delivery::find(db, (id, seq)).await? {
        Some(tried) => tried,
        None if backlog::upcoming(db, &watch).await?.contains(&seq) => Delivery::new(id, seq),
        None => return Err(unknown()),
    };
    // The log has the body, as it does for a retry or a replay, so no copy is kept.
    let sent = views::event::show(db, &reader::at(db, vec![seq]).await?, watch.buyer).await?.pop();
    let body = sent.filter(|it| it.id == event).ok_or_else(unknown)?.json;
    let listing = Listing { rows: vec![delivery], head_seq: 0 };
    let delivery = show(&call, &watch, listing, 1).await?.data.pop().ok_or_else(unknown)?;
    Ok(DeliveryWithBody { delivery, body })
}

pub async fn list(call: Call, input: ListInput) -> Result<List<DeliveryView>> {
    let (db, watch) = (&call.log().db, call.watch(input.id).await?);
    let seqs = seqs_listed(db, [input.from, input.to], input.tz).await?;
    let before = input.starting_after.map_or(Seq::MAX, EventId::seq);
    let (before, limit) =
        (before.min(seqs.end().saturating_add(1)), Limit::or_default(input.limit));
    let mut listing = read(db, &watch, input.status, before, limit + 1).await?;
    listing.rows.retain(|delivery| seqs.contains(&delivery.seq));
    show(&call, &watch, listing, limit).await
}

async fn show(
    call: &Call,
    watch: &Watch,
    listing: Listing<Delivery>,
    limit: usize,
) -> Result<List<DeliveryView>> {
    let db = &call.log().db;
    let (replies, fitting) = replies(db, &listing.rows).await?;
    let events = reader::headings(db, listing.rows.iter().map(|it| it.seq).collect()).await?;

    let attempt = |tried: &Tried| AttemptWithReply {
        attempt: tried.into(),
        reply: tried.reply.and_then(|(seq, place)| replies.get(&seq)?.get(place).cloned()),
    };
    let view = |delivery: &Delivery| {
        let event = Contradiction::require(events.get(&delivery.seq), "delivered event")?;
        let retrying = delivery.retrying(watch).filter(|_| watch.status == WatchStatus::Active);
        Ok(DeliveryView {
            id: event.id,
            object: "delivery",
            seq: delivery.seq,
            event: event.id,
            event_type: event.kind,
            job: event.job,
            created: event.created,
            status: delivery.status,
            skipped: delivery.skipped_seq.is_some(),
            next_attempt_at: retrying.map(|retrying| retrying.next_at),
            attempts: delivery.attempts.iter().map(attempt).collect(),
        })
    };
    call.show(Page::of(listing, limit.min(fitting)), view).await
}

/// Newest first.
async fn read(
    db: &Database,
    watch: &Watch,
    status: Option<DeliveryStatus>,
    before: Seq,
    limit: usize,
) -> Result<Listing<Delivery>> {
    let tried = deliveries::list(db, (watch.id, status), before, limit as i64).await?;
    let mut upcoming = Vec::new();
    if before > watch.cursor + 1 && status.is_none_or(|it| it == DeliveryStatus::Pending) {
        upcoming = backlog::upcoming(db, watch).await?;
    }
    let upcoming = upcoming.into_iter().filter(|&seq| seq < before);
    // One that has a row as well, since it was read or skipped, is shown by that.
    let all = upcoming.map(|seq| Delivery::new(watch.id, seq)).chain(tried.rows);
    let rows = BTreeMap::from_iter(all.map(|it| (it.seq, it))).into_values().rev().take(limit);
    Ok(Listing { rows: rows.collect(), head_seq: tried.head_seq })
}

/// The replies in each event that these deliveries point to, and how many deliveries have all theirs.
async fn replies(db: &Database, page: &[Delivery]) -> Result<(HashMap<Seq, Vec<String>>, usize)> {
    #[derive(Deserialize)]
    struct Content {
        replies: Vec<String>,
    }
    let quoted = |it: &Delivery| it.attempts.iter().filter_map(|it| Some(it.reply?.0)).collect();
    let needed: Vec<Vec<Seq>> = page.iter().map(quoted).collect();
    let (mut contents, mut replies) = (Contents::default(), HashMap::new());
    let fitting = contents.read_for(db, &needed).await?;
    for seq in needed.into_iter().flatten() {
        if let Some(text) = contents.text(seq).filter(|_| !replies.contains_key(&seq)) {
            replies.insert(seq, serde_json::from_str::<Content>(text)?.replies);
        }
    }
    Ok((replies, fitting))
}
