//! Matching a processor's report to `cash`. It is handed bytes and entries, and does no I/O.
//!
//! Signs are the processor's throughout: money received is above zero, and a fee that it kept is too.

mod amounts;
mod dates;
mod matching;
mod outcome;
mod readings;
mod report;
mod stripe;
mod table;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use jiff::{
    civil::{Date, DateTime},
    tz::TimeZone,
};
use jobledger_schema::{Cents, Dollars, EventId, PaymentKind, Seq, Timestamp};
use serde::{Deserialize, Deserializer, de};

pub use amounts::DecimalMark;
pub use dates::DateOrder;
use dates::When;
pub use outcome::{Outcome, reconcile};
pub use report::{Columns, Format, REPORT_BYTES_MAX, Report};

/// A processor can date a movement after the ledger recorded it, as Stripe does a payout.
const DAYS_RECORDED_EARLY_MAX: u32 = 31;

/// `from` is included, and `to` is not.
pub struct Period {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Also that of a report's times, unless they name their own.
    pub zone: TimeZone,
}

impl Period {
    /// Where [`Books::entries`] must start.
    pub fn entries_from(&self) -> Timestamp {
        self.from - Timestamp::DAY * DAYS_RECORDED_EARLY_MAX
    }

    fn local(&self, moment: Timestamp) -> DateTime {
        let moment = jiff::Timestamp::from_millisecond(moment.millis());
        self.zone.to_datetime(moment.unwrap_or(jiff::Timestamp::MAX))
    }

    fn contains(&self, when: When) -> bool {
        let (from, to) = (self.local(self.from), self.local(self.to));
        match when {
            When::Exact(moment) => (self.from..self.to).contains(&moment),
            When::Local(shown) => (from..to).contains(&shown),
            When::Day(day) => from.date() <= day && DateTime::from(day) < to,
        }
    }
}

/// The ledger's side.
pub struct Books {
    /// The events of the period.
    pub seqs: RangeInclusive<Seq>,
    /// What those added to the processor's balance, by the statement of `cash`.
    pub change: Cents,
    /// The voids on that statement.
    pub voids: Vec<Void>,
    /// All that were recorded since [`Period::entries_from`], since one can be recorded any time late.
    pub entries: Vec<Entry>,
}

pub struct Void {
    pub id: EventId,
    pub reference: Option<String>,
    pub change: Cents,
}

/// A payment, a fee or a payout, as `GET /owner/payments` lists it.
#[derive(Debug, Clone, Deserialize)]
pub struct Entry {
    pub id: EventId,
    kind: PaymentKind,
    amount_usd: Dollars,
    reference: Option<String>,
    #[serde(deserialize_with = "day")]
    value_date: Date,
    fee_of: Option<EventId>,
    voided_by: Option<EventId>,
    created: Timestamp,
}

fn day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Date, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}

impl Entry {
    /// What it added to the processor's balance.
    fn change(&self) -> Cents {
        use PaymentKind::*;
        match self.kind {
            Received | FeeReturned | PayoutReturned => self.amount_usd.0,
            Returned | Fee | Payout => -self.amount_usd.0,
            Credited | Debited => Cents::ZERO,
        }
    }

    fn reference(&self) -> Option<&str> {
        self.reference.as_deref().map(str::trim)
    }

    /// When the money moved. A `value_date` that is the day of recording in UTC, as the default and
    /// Stripe's are, can be another day in the period's zone.
    fn moved(&self) -> When {
        match self.created.in_utc().date() == self.value_date {
            true => When::Exact(self.created),
            false => When::Day(self.value_date),
        }
    }
}
