//! The payments that have a reference, so that each is recorded once for its buyer.

use jobledger_schema::{
    BuyerId, Cents, EventId, Timestamp,
    event::{EventType, Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Contradiction, Row, Table,
    bindings::Slot,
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
}

impl RecordedPayment {
    pub fn slot(buyer: BuyerId, reference: &str) -> Slot {
        Slot::new(buyer.into(), reference)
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
        })
    }
}

pub(crate) fn fold(
    payments: &mut Table<RecordedPayment>,
    record: &Record,
) -> Result<(), Contradiction> {
    match RecordedPayment::of(record) {
        Some(payment) if payment.reference.is_some() => payments.add(payment),
        _ => Ok(()),
    }
}

impl Row for RecordedPayment {
    type Id = Slot;

    const ON_CONFLICT: &str = "";

    fn id(&self) -> Slot {
        Self::slot(self.buyer, self.reference.as_deref().unwrap_or_default())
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
