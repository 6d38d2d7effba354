//! Buyers, their limits, how much each has stored, and how many events each may see.

use jobledger_schema::{
    BuyerId, Cents, Seq, Timestamp,
    event::{By, Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Columns, Contradiction, Need, Row, State, Table,
    bindings::Slot,
    jobs::is_default,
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata_seq: Option<Seq>,
    /// The seller's own name for it, which no other buyer has. An erasure frees it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub external_id: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_suspended: bool,
    /// Whether it made itself, by proving an address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_signed_up: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub low_balance: Option<Cents>,
    /// Its latest erasure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erased_seq: Option<Seq>,
    pub limits: BuyerLimits,
    /// Whether it has ever had funds or credit.
    pub was_funded: bool,
    pub stored: Stored,
    /// How many events it may see, which is the `buyer_seq` of the last.
    pub events: Seq,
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
/// about its record. A small order that holds money is nothing.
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
        | Fact::KeyIssued(_)
        | Fact::KeyTokensIssued(_)
        | Fact::WatchCreated(_)
        | Fact::WatchPaused(_)
        | Fact::WatchReplayed(_)
        | Fact::WatchResumed(_)
        | Fact::WatchRotated(_)
        | Fact::WatchSkipped(_)
        | Fact::WatchUpdated(_) => text + KIB,
        _ => text,
    }
}

/// The buyer of whom an event changes more than the count.
fn changed_by(record: &Record) -> Option<BuyerId> {
    match &record.data {
        _ if record.synthetic => None,
        Fact::BuyerUpdated(_) | Fact::PaymentReceived(_) | Fact::PaymentCredited(_) => record.buyer,
        Fact::ErasureRequested(_) if record.job.is_none() => record.buyer,
        _ => storing(record).filter(|_| bytes_stored_by(record) > 0),
    }
}

impl Buyer {
    fn take(&mut self, details: &BuyerDetails, seq: Seq) {
        (self.credit_limit, self.limits) = (details.credit_limit_cents, details.limits);
        self.was_funded |= self.credit_limit != Some(Cents::ZERO);
        (self.is_suspended, self.low_balance) = (details.suspended, details.low_balance_cents);
        self.external_id.clone_from(&details.external_id);
        self.metadata_seq = details.has_metadata.then_some(seq).or(self.metadata_seq);
        self.name_seq = details.has_name.then_some(seq).or(self.name_seq);
        self.email_seq = details.has_email.then_some(seq).or(self.email_seq);
    }
}

impl Table<Buyer> {
    /// The next `buyer_seq`. The buyer in an operator's synthetic event is made up, and has none.
    pub fn next_seq(&self, id: &BuyerId) -> Option<Seq> {
        self.known(id).flatten().map(|buyer| buyer.events + 1)
    }
}

impl Row for Buyer {
    type Id = BuyerId;

    /// One index is of the end of each id, which is all that the console shows of it.
    const TABLE: &str = "
        create table projection.buyers (
            id          uuid primary key,
            seq         bigint not null unique,
            external_id uuid,
            state       text not null
        ) with (fillfactor = 70);
        create index on projection.buyers (substring(uuid_send(id) from 13));
        create index on projection.buyers (external_id) where external_id is not null;
    ";

    fn id(&self) -> BuyerId {
        self.id
    }

    fn select(ids: Vec<BuyerId>) -> Query<'static> {
        sql::busy_rows("buyers", ("id", "uuid"), "state").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|buyer| buyer.id)
            .and(|buyer| buyer.seq)
            .and(|buyer| buyer.external_id.as_deref().map(slot))
            .and_state()
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        record.shown_to().or_else(|| changed_by(record)).map(Need::Buyer)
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
                metadata_seq: None,
                external_id: None,
                is_suspended: false,
                has_signed_up: record.by == By::Buyer,
                low_balance: None,
                erased_seq: None,
                limits: BuyerLimits::default(),
                was_funded: false,
                stored: Stored::default(),
                events: 0,
            };
            buyer.take(details, record.seq);
            return state.buyers.add(buyer);
        }
        let is_real = |id: &BuyerId| !record.synthetic || state.buyers.next_seq(id).is_some();
        if let Some(id) = record.shown_to().filter(is_real) {
            state.buyers.get_mut(&id)?.events += 1;
        }
        let Some(id) = changed_by(record) else { return Ok(()) };
        let buyer = state.buyers.get_mut(&id)?;
        match &record.data {
            Fact::BuyerUpdated(BuyerUpdated(details)) => buyer.take(details, record.seq),
            Fact::PaymentReceived(_) | Fact::PaymentCredited(_) => buyer.was_funded = true,
            Fact::ErasureRequested(_) => {
                (buyer.erased_seq, buyer.external_id) = (Some(record.seq), None)
            }
            _ => buyer.stored.add(bytes_stored_by(record), record.created),
        }
        Ok(())
    }
}

fn slot(external_id: &str) -> Slot {
    Slot::new(Uuid::nil(), external_id)
}

pub fn known_as(external_id: &str) -> Query<'static> {
    Query::new("select state from projection.buyers where external_id = $1").bind(slot(external_id))
}

pub(crate) fn created_after(seq: Seq) -> Query<'static> {
    Query::new("select state from projection.buyers where seq > $1").bind(seq)
}

/// Buyers created before `before`, newest first.
pub async fn list(db: &Database, before: Seq, limit: i64) -> sql::Result<Listing<Buyer>> {
    let sql = "select state from projection.buyers where seq < $1 order by seq desc limit $2";
    db.list(Query::new(sql).bind(before).bind(limit)).await
}
