//! The payments that have a reference, so that each is recorded once.

use jobledger_schema::{
    BuyerId, Cents, EventId, Timestamp,
    event::{EventType, Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Contradiction, Row, Table,
    bindings::Slot,
    jobs::is_default,
    sql::{self, Query},
};

pub(crate) const TABLE: &str = "
    create table projection.payments (
        slot  uuid primary key,
        state text not null
    );
";

/// Cash or credit that the seller recorded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedPayment {
    pub event: EventId,
    pub kind: EventType,
    pub buyer: BuyerId,
    pub amount: Cents,
    pub reference: Option<String>,
    pub value_date: String,
    pub created: Timestamp,
    /// Whether another buyer's payment had its reference first, which no rule allows but a log may hold.
    #[serde(default, skip_serializing_if = "is_default")]
    is_namesake: bool,
}

impl RecordedPayment {
    /// Where to look for a reference, in order: among the buyer's namesakes, and among all others.
    pub fn slots(buyer: BuyerId, reference: &str) -> [Slot; 2] {
        [buyer.into(), Uuid::nil()].map(|holder| Slot::new(holder, reference))
    }

    /// The payment that an event records, if it records one.
    pub fn of(record: &Record) -> Option<Self> {
        let (Fact::PaymentReceived(PaymentReceived(payment))
        | Fact::PaymentReturned(PaymentReturned(payment))
        | Fact::PaymentCredited(PaymentCredited(payment))) = &record.data
        else {
            return None;
        };
        Some(Self {
            event: record.id,
            kind: record.kind,
            buyer: record.buyer?,
            amount: record.transfers.first()?.cents,
            reference: payment.reference.clone(),
            value_date: payment.value_date.clone(),
            created: record.created,
            is_namesake: false,
        })
    }
}

impl Table<RecordedPayment> {
    /// The first payment with this reference: the buyer's own, if it has one.
    pub fn first_with(
        &self,
        buyer: BuyerId,
        reference: &str,
    ) -> Result<Option<&RecordedPayment>, Contradiction> {
        let [namesake, first] = RecordedPayment::slots(buyer, reference);
        Ok(self.find(&namesake)?.or(self.find(&first)?))
    }
}

pub(crate) fn slots_in(record: &Record) -> impl Iterator<Item = Slot> {
    let slots = |it: RecordedPayment| Some(RecordedPayment::slots(it.buyer, &it.reference?));
    RecordedPayment::of(record).and_then(slots).into_iter().flatten()
}

pub(crate) fn fold(
    payments: &mut Table<RecordedPayment>,
    record: &Record,
) -> Result<(), Contradiction> {
    let Some(payment) = RecordedPayment::of(record) else { return Ok(()) };
    let Some(reference) = &payment.reference else { return Ok(()) };
    match payments.first_with(payment.buyer, reference)?.map(|first| first.buyer) {
        // A log may have references that differ only in surrounding space.
        Some(buyer) if buyer == payment.buyer => Ok(()),
        other => payments.add(RecordedPayment { is_namesake: other.is_some(), ..payment }),
    }
}

impl Row for RecordedPayment {
    type Id = Slot;

    const ON_CONFLICT: &str = "";

    fn id(&self) -> Slot {
        let [namesake, first] =
            Self::slots(self.buyer, self.reference.as_deref().unwrap_or_default());
        if self.is_namesake { namesake } else { first }
    }

    fn select(slots: Vec<Slot>) -> Query<'static> {
        Query::new("select state from projection.payments where slot = any($1)").bind(slots)
    }

    fn decode(row: &tokio_postgres::Row) -> sql::Result<Self> {
        sql::from_state(row)
    }

    fn insert<'a>(rows: &[&'a Self]) -> Query<'a> {
        Query::new("insert into projection.payments select * from unnest($1::uuid[], $2::text[])")
            .column(rows, Self::id)
            .column(rows, sql::to_state)
    }
}
