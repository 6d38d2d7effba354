//! Buyers, their limits, and how much each has stored.

use jobledger_schema::{
    BuyerId, Cents, Seq, Timestamp,
    event::{By, Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Columns, Contradiction, Need, Row, State,
    sql::{self, Database, Listing, Query},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Buyer {
    pub id: BuyerId,
    pub seq: Seq,
    pub created: Timestamp,
    /// How much it may owe. `None` is no limit.
    pub credit_limit: Option<Cents>,
    pub name_seq: Option<Seq>,
    pub email_seq: Option<Seq>,
    /// Its latest erasure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erased_seq: Option<Seq>,
    pub limits: BuyerLimits,
    /// Whether it has ever had funds or credit.
    pub was_funded: bool,
    pub stored: Stored,
}

/// The files and text that a buyer and its parties have put. An erasure takes nothing off.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub bytes: u64,
    /// The last day on which they put any, in UTC days since 1970.
    day: i64,
    bytes_that_day: u64,
}

impl Stored {
    pub fn on_the_day_of(&self, time: Timestamp) -> u64 {
        if day_of(time) == self.day { self.bytes_that_day } else { 0 }
    }

    fn add(&mut self, bytes: u64, time: Timestamp) {
        let bytes_that_day = self.on_the_day_of(time).saturating_add(bytes);
        *self = Self { bytes: self.bytes.saturating_add(bytes), day: day_of(time), bytes_that_day };
    }
}

fn day_of(time: Timestamp) -> i64 {
    time.millis() / Timestamp::DAY.as_millis() as i64
}

/// The buyer that an event counts against, if it is an act of the buyer or of its parties.
pub fn storing(record: &Record) -> Option<BuyerId> {
    record.buyer.filter(|_| matches!(record.by, By::Buyer | By::Party | By::Agent))
}

/// What such an event counts for. One that costs nothing to repeat is at least a KiB, which is
/// about its record. A small order that holds money is nothing, and so writes no buyer's row.
pub fn bytes_stored_by(record: &Record) -> u64 {
    const KIB: u64 = 1 << 10;
    let text = u64::from(record.content_kib.unwrap_or(0)) * KIB;
    match &record.data {
        Fact::FileStored(file) => file.size.max(KIB),
        Fact::JobOrdered(_) if record.transfers.iter().any(|it| !it.cents.is_zero()) => text,
        Fact::JobOrdered(_)
        | Fact::AskDelegated(_)
        | Fact::AskReissued(_)
        | Fact::JobMessaged(_)
        | Fact::JobPolicySet(_)
        | Fact::JobSignaled(_)
        | Fact::WatchCreated(_)
        | Fact::WatchPaused(_)
        | Fact::WatchReplayed(_)
        | Fact::WatchResumed(_)
        | Fact::WatchRotated(_)
        | Fact::WatchUpdated(_) => text + KIB,
        _ => text,
    }
}

/// The buyer whose row an event changes.
fn changed_by(record: &Record) -> Option<BuyerId> {
    match &record.data {
        Fact::BuyerUpdated(_) | Fact::PaymentReceived(_) | Fact::PaymentCredited(_) => record.buyer,
        Fact::ErasureRequested(_) if record.job.is_none() => record.buyer,
        _ => storing(record).filter(|_| bytes_stored_by(record) > 0),
    }
}

impl Buyer {
    fn take(&mut self, details: &BuyerDetails, seq: Seq) {
        (self.credit_limit, self.limits) = (details.credit_limit_cents, details.limits);
        self.was_funded |= self.credit_limit != Some(Cents::ZERO);
        self.name_seq = details.has_name.then_some(seq).or(self.name_seq);
        self.email_seq = details.has_email.then_some(seq).or(self.email_seq);
    }
}

impl Row for Buyer {
    type Id = BuyerId;

    /// The index is of the end of each id, which is all that the console shows of it.
    const TABLE: &str = "
        create table projection.buyers (
            id    uuid primary key,
            seq   bigint not null unique,
            state text not null
        );
        create index on projection.buyers (substring(uuid_send(id) from 13));
    ";

    fn id(&self) -> BuyerId {
        self.id
    }

    fn select(ids: Vec<BuyerId>) -> Query<'static> {
        Query::new("select state from projection.buyers where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|buyer| buyer.id).and(|buyer| buyer.seq).and_state()
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        changed_by(record).map(Need::Buyer)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        if let Fact::BuyerCreated(BuyerCreated(details)) = &record.data {
            let mut buyer = Buyer {
                id: Contradiction::require(record.buyer, "buyer")?,
                seq: record.seq,
                created: record.created,
                credit_limit: None,
                name_seq: None,
                email_seq: None,
                erased_seq: None,
                limits: BuyerLimits::default(),
                was_funded: false,
                stored: Stored::default(),
            };
            buyer.take(details, record.seq);
            return state.buyers.add(buyer);
        }
        let Some(id) = changed_by(record) else { return Ok(()) };
        let buyer = state.buyers.get_mut(&id)?;
        match &record.data {
            Fact::BuyerUpdated(BuyerUpdated(details)) => buyer.take(details, record.seq),
            Fact::PaymentReceived(_) | Fact::PaymentCredited(_) => buyer.was_funded = true,
            Fact::ErasureRequested(_) => buyer.erased_seq = Some(record.seq),
            _ => buyer.stored.add(bytes_stored_by(record), record.created),
        }
        Ok(())
    }
}

/// Buyers created before `before`, newest first.
pub async fn list(db: &Database, before: Seq, limit: i64) -> sql::Result<Listing<Buyer>> {
    let sql = "select state from projection.buyers where seq < $1 order by seq desc limit $2";
    db.list(Query::new(sql).bind(before).bind(limit)).await
}
