//! The payments that have a reference, so that each is recorded once.

use jobledger_schema::{
    BuyerId, Cents, EventId, Timestamp,
    event::{EventType, Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Columns, Contradiction, Need, Row, State, Table, bindings::Slot, jobs::is_default, sql::Query,
};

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

impl Row for RecordedPayment {
    type Id = Slot;

    const TABLE: &str = "
        create table projection.payments (
            slot  uuid primary key,
            state text not null
        );
    ";

    fn id(&self) -> Slot {
        let [namesake, first] =
            Self::slots(self.buyer, self.reference.as_deref().unwrap_or_default());
        if self.is_namesake { namesake } else { first }
    }

    fn select(slots: Vec<Slot>) -> Query<'static> {
        Query::new("select state from projection.payments where slot = any($1)").bind(slots)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(Self::id).and_state()
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        let slots = |it: Self| Some(Self::slots(it.buyer, &it.reference?));
        Self::of(record).and_then(slots).into_iter().flatten().map(Need::RecordedPayment)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let Some(payment) = RecordedPayment::of(record) else { return Ok(()) };
        let Some(reference) = &payment.reference else { return Ok(()) };
        match state.payments.first_with(payment.buyer, reference)?.map(|first| first.buyer) {
            // A log may have references that differ only in surrounding space.
            Some(buyer) if buyer == payment.buyer => Ok(()),
            other => {
                state.payments.add(RecordedPayment { is_namesake: other.is_some(), ..payment })
            }
        }
    }
}
