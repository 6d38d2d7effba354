//! Which event each idempotency key is bound to, for good.

use std::ops::RangeInclusive;

use jobledger_schema::{
    BuyerId, KeyId, Seq,
    event::{KeyScope, Record},
};
use postgres_types::{FromSql, ToSql};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    Columns, Contradiction, FromColumns, Need, Row, State,
    jobs::Job,
    sql::{self, Database, Listing, Query},
};

/// A digest of a caller's text and whose it is. It has one size whatever the text, and no character
/// that PostgreSQL refuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, ToSql, FromSql)]
#[postgres(transparent)]
pub struct Slot(Uuid);

impl Slot {
    /// Surrounding space is no part of the text.
    pub fn new(holder: Uuid, text: &str) -> Self {
        let digest = Sha256::new().chain_update(holder).chain_update(text.trim()).finalize();
        Self(Uuid::from_bytes(std::array::from_fn(|index| digest[index])))
    }

    pub fn bytes(self) -> [u8; 16] {
        self.0.into_bytes()
    }

    /// All that `key` can be bound to by any buyer or by the seller.
    fn of_anyones(key: &str) -> RangeInclusive<Self> {
        Self::among_namesakes(key, u64::MIN)..=Self::among_namesakes(key, u64::MAX)
    }

    /// The first half depends on the key alone, so a search finds everyone's in one index range.
    fn among_namesakes(key: &str, place: u64) -> Self {
        Self(Uuid::from_u64_pair(Self::new(Uuid::nil(), key).0.as_u64_pair().0, place))
    }
}

/// The two places where an idempotency key may have left a trace.
#[derive(Debug, Clone, Copy)]
pub struct KeySlots {
    /// If its call appended events.
    pub binding: Slot,
    /// If its call only kept an answer. Those are stored, so this must never change.
    pub answer: Slot,
}

impl KeySlots {
    /// For a call by `actor`, who acts for `buyer`.
    pub fn of(scope: KeyScope, buyer: Option<BuyerId>, actor: Option<KeyId>, key: &str) -> Self {
        let holder = match scope {
            KeyScope::Buyer => buyer.map(Uuid::from),
            KeyScope::Actor => actor.map(Uuid::from),
            KeyScope::Seller => None,
        };
        let answer = Slot::new(holder.unwrap_or_default(), key);
        let binding = match scope {
            KeyScope::Actor => answer,
            _ => Slot::among_namesakes(key, answer.0.as_u64_pair().1),
        };
        Self { binding, answer }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    pub slot: Slot,
    pub seq: Seq,
}

/// The slots that an event binds.
fn slots_in(record: &Record) -> impl Iterator<Item = Slot> {
    record.command.scope.into_iter().flat_map(move |scope| {
        let keys = record.command.keys.iter();
        keys.map(move |key| KeySlots::of(scope, record.buyer, record.actor, key).binding)
    })
}

impl State {
    /// Binds the keys of an event that was folded before they were added to it: whether a call's
    /// keys bind depends on its answer, which comes after its events.
    pub fn bind_keys(&mut self, record: &Record) -> Result<(), Contradiction> {
        Binding::fold(self, record)
    }
}

impl Row for Binding {
    type Id = Slot;

    const TABLE: &str = "
        create table projection.bindings (
            slot uuid primary key,
            seq  bigint not null
        );
    ";

    fn id(&self) -> Slot {
        self.slot
    }

    fn select(slots: Vec<Slot>) -> Query<'static> {
        Query::new("select slot, seq from projection.bindings where slot = any($1)").bind(slots)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|binding| binding.slot).and(|binding| binding.seq)
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        slots_in(record).map(Need::Binding)
    }

    /// A log may have keys that differ only in surrounding space. The first of them keeps the slot.
    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        for slot in slots_in(record) {
            if state.bindings.find(&slot)?.is_none() {
                state.bindings.add(Binding { slot, seq: record.seq })?;
            }
        }
        Ok(())
    }
}

impl FromColumns for Binding {
    fn from_columns(row: &tokio_postgres::Row) -> sql::Result<Self> {
        Ok(Self { slot: row.try_get(0)?, seq: row.try_get(1)? })
    }
}

/// The jobs that `key` was most recently used on, by one buyer or by anyone, newest first.
pub async fn jobs_of(
    db: &Database,
    (key, buyer): (&str, Option<BuyerId>),
    limit: i64,
) -> sql::Result<Listing<Job>> {
    let own = buyer.map(|_| KeySlots::of(KeyScope::Buyer, buyer, None, key).binding);
    let (first, last) = own.map_or_else(|| Slot::of_anyones(key), |it| it..=it).into_inner();
    // Each limit keeps its step one look-up, whatever the planner believes of the table.
    let sql = "select * from (
                   select found.* from (
                           select seq from projection.bindings where slot between $1 and $2
                           order by seq desc
                       ) bound,
                       lateral (select job from ledger.events where seq = bound.seq limit 1) event,
                       lateral (select * from projection.jobs where id = event.job limit 1) found
                   order by bound.seq desc limit $3
               ) latest order by seq desc";
    db.list_by_index(Query::new(sql).bind(first).bind(last).bind(limit)).await
}
