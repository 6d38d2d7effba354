//! Which event each idempotency key is bound to, for good.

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

    /// Where `key` is bound for a call by `actor`, who acts for `buyer`.
    pub fn of_key(
        scope: KeyScope,
        buyer: Option<BuyerId>,
        actor: Option<KeyId>,
        key: &str,
    ) -> Self {
        let holder = match scope {
            KeyScope::Buyer => buyer.map(Uuid::from),
            KeyScope::Actor => actor.map(Uuid::from),
            KeyScope::Seller => None,
        };
        Self::new(holder.unwrap_or_default(), key)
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
        keys.map(move |key| Slot::of_key(scope, record.buyer, record.actor, key))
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

/// The jobs of the events that these slots are bound to, newest first.
pub async fn jobs_of(db: &Database, slots: Vec<Slot>, limit: i64) -> sql::Result<Listing<Job>> {
    // Each limit keeps its step one look-up, whatever the planner believes of the table.
    let sql = "select state from unnest($1::uuid[]) wanted,
                   lateral (select seq from projection.bindings where slot = wanted limit 1) bound,
                   lateral (select job from ledger.events where seq = bound.seq limit 1) event,
                   lateral (select seq, state from projection.jobs where id = event.job limit 1) found
               order by found.seq desc limit $2";
    db.list_by_index(Query::new(sql).bind(slots).bind(limit)).await
}
