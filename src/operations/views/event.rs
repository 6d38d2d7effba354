//! An event, as the feed, the stream and webhooks all show it.
//!
//! It is built from the record and from content, never from a projection, so it reads the same today
//! and in a year. Facts and content are copied as text without being parsed into values.

use indexmap::IndexMap;
use jobledger_projections::sql::{self, Database};
use jobledger_schema::{
    Account, BuyerId, Cents, Dollars, EventId, JobId, KeyId, RequestId, Seq, Timestamp,
    event::{Content, EventType, Record, facts},
};
use schemars::JsonSchema;
use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::value::RawValue;

use super::job::PaymentView;
use crate::log::{contents::Contents, reader::Events};

/// An event that is ready to send.
#[derive(Debug, Clone)]
pub struct ShownEvent {
    pub seq: Seq,
    pub id: EventId,
    /// The buyer that may see it.
    pub buyer: Option<BuyerId>,
    pub job: Option<JobId>,
    pub created: Timestamp,
    pub json: String,
}

/// Shows events to `buyer`, or to an operator. Much content may cut them short, but never to none.
pub async fn show(
    db: &Database,
    events: &Events,
    buyer: Option<BuyerId>,
) -> sql::Result<Vec<ShownEvent>> {
    let (texts, mut contents) = events.unpack()?;
    let records = texts.into_iter().map(Stored::parse).collect::<Result<Vec<_>, _>>()?;
    let needed: Vec<_> = records.iter().map(Stored::content_needed).collect();
    let fitting = contents.read_for(db, &needed).await?;
    records[..fitting].iter().map(|stored| Ok(stored.show(&contents, buyer.is_none())?)).collect()
}

type Fields<'a> = IndexMap<&'a str, &'a RawValue>;

struct Stored<'a> {
    record: Record<&'a RawValue>,
    /// For a delivery, the event that has its output.
    output_seq: Option<Seq>,
}

impl<'a> Stored<'a> {
    fn parse(text: &'a str) -> serde_json::Result<Self> {
        let record = Record::parse_envelope(text)?;
        let delivery = (record.kind == EventType::JobDelivered)
            .then(|| serde_json::from_str::<facts::JobDelivered>(record.data.get()));
        Ok(Self { record, output_seq: delivery.transpose()?.map(|it| it.output_seq) })
    }

    fn metadata_seq(&self) -> Option<Seq> {
        self.record.after?.metadata_seq
    }

    fn content_needed(&self) -> Vec<Seq> {
        [Some(self.record.seq), self.output_seq, self.metadata_seq()]
            .into_iter()
            .flatten()
            .collect()
    }

    fn show(&self, contents: &Contents, to_operator: bool) -> serde_json::Result<ShownEvent> {
        let record = &self.record;
        let fields_at = |seq| contents.text(seq).map_or(Ok(Fields::new()), Content::fields);
        let mut own = fields_at(record.seq)?;
        own.retain(|name, _| Content::is_shown(name));
        for (name, seq) in [("output", self.output_seq), ("metadata", self.metadata_seq())] {
            if let Some(seq) = seq.filter(|_| !own.contains_key(name)) {
                own.insert(name, fields_at(seq)?.get(name).copied().unwrap_or(RawValue::NULL));
            }
        }
        let mut fact: Fields = serde_json::from_str(record.data.get())?;
        fact.retain(|name, _| facts::is_shown(name));

        let is_work = record.command.operation.starts_with("work.");
        let request = record.command.request.filter(|_| to_operator || !is_work);
        let transfers = record.transfers.iter();
        let view = EventView {
            id: record.id,
            object: "event",
            seq: record.seq,
            kind: record.kind,
            created: record.created,
            job: record.job,
            service: record.service.as_deref(),
            buyer: record.buyer,
            job_version: record.after.map(|after| after.version),
            data: Data { record, fact, content: own },
            transfers: transfers
                .map(|it| Moved { from: &it.from, to: &it.to, cents: it.cents })
                .collect(),
            actor: to_operator.then_some(record.actor),
            request: request.map(|id| Cause { id, idempotency_key: record.command.keys.first() }),
        };
        let mut json = Vec::with_capacity(1024);
        serde_json::to_writer(&mut json, &view)?;
        let json = String::from_utf8(json).map_err(serde::ser::Error::custom)?;
        let &Record { seq, id, job, created, .. } = record;
        Ok(ShownEvent { seq, id, buyer: record.shown_to(), job, created, json })
    }
}

#[derive(Serialize, JsonSchema)]
pub struct EventView<'a> {
    id: EventId,
    #[schemars(extend("const" = "event"))]
    object: &'static str,
    seq: Seq,
    #[serde(rename = "type")]
    kind: EventType,
    created: Timestamp,
    job: Option<JobId>,
    service: Option<&'a str>,
    buyer: Option<BuyerId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_version: Option<u32>,
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    data: Data<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    transfers: Vec<Moved<'a>>,
    /// For operators only.
    #[serde(skip_serializing_if = "Option::is_none")]
    actor: Option<Option<KeyId>>,
    request: Option<Cause<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Moved<'a> {
    from: &'a Account,
    to: &'a Account,
    cents: Cents,
}

#[derive(Serialize, JsonSchema)]
struct Cause<'a> {
    id: RequestId,
    idempotency_key: Option<&'a String>,
}

/// Who acted, what moved, the event's own fields, and the job as the event left it.
struct Data<'a> {
    record: &'a Record<&'a RawValue>,
    fact: Fields<'a>,
    content: Fields<'a>,
}

impl Serialize for Data<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut data = serializer.serialize_map(None)?;
        data.serialize_entry("by", &self.record.by)?;
        if let Some(transfer) = self.record.transfers.first() {
            data.serialize_entry("amount_usd", &Dollars(transfer.cents))?;
            data.serialize_entry("amount_cents", &transfer.cents)?;
        }
        for (name, value) in self.fact.iter().chain(&self.content) {
            data.serialize_entry(name, value)?;
        }
        if let Some(after) = self.record.after {
            if !self.content.contains_key("metadata") {
                data.serialize_entry("metadata", &serde_json::Map::new())?;
            }
            data.serialize_entry("status", &after.status)?;
            data.serialize_entry("payment", &PaymentView::from(after.payment))?;
        }
        data.end()
    }
}
