//! The part of one projection table that is in memory.

use std::{fmt::Debug, hash::Hash};

use indexmap::IndexMap;

use crate::{
    Contradiction,
    sql::{self, Database, Query},
};

/// A row of a projection table, and the SQL that moves it.
pub trait Row: Clone + Sized {
    type Id: Clone + Eq + Hash + Debug + Send + Sync;

    /// The clause that turns [`Row::insert`] into an update of rows that exist.
    const ON_CONFLICT: &str;

    fn id(&self) -> Self::Id;
    fn select(ids: Vec<Self::Id>) -> Query<'static>;
    fn decode(row: &tokio_postgres::Row) -> sql::Result<Self>;
    fn insert<'a>(rows: &[&'a Self]) -> Query<'a>;

    /// Reads one row, outside any batch.
    fn find(db: &Database, id: Self::Id) -> impl Future<Output = sql::Result<Option<Self>>> + Send {
        let query = Self::select(vec![id]);
        async move { db.query(query).await?.first().map(Self::decode).transpose() }
    }
}

#[derive(Debug, Clone, PartialEq)]
enum Slot<R> {
    Absent,
    Stored(R),
    New(R),
    Changed(R),
}

impl<R> Slot<R> {
    fn row(&self) -> Option<&R> {
        match self {
            Self::Absent => None,
            Self::Stored(row) | Self::New(row) | Self::Changed(row) => Some(row),
        }
    }
}

/// Tells a row that does not exist from one that was never loaded: taking the second for the first
/// would, for one, restart a balance from zero.
#[derive(Debug, Clone)]
pub struct Table<R: Row> {
    /// In order of arrival, so that new rows reach their indexes in order too.
    slots: IndexMap<R::Id, Slot<R>>,
    wanted: Vec<R::Id>,
    /// Whether every row is here, as when a whole log is folded in memory.
    whole: bool,
}

impl<R: Row> Table<R> {
    pub(crate) fn new(whole: bool) -> Self {
        Self { slots: IndexMap::new(), wanted: Vec::new(), whole }
    }

    pub fn find(&self, id: &R::Id) -> Result<Option<&R>, Contradiction> {
        match self.slots.get(id) {
            Some(slot) => Ok(slot.row()),
            None if self.whole => Ok(None),
            None => Err(Contradiction(format!("{id:?} was not loaded"))),
        }
    }

    /// A row that must exist, since another row or an event names it.
    pub fn get(&self, id: &R::Id) -> Result<&R, Contradiction> {
        self.find(id)?.ok_or_else(|| Contradiction(format!("{id:?} does not exist")))
    }

    /// The rows in memory.
    pub fn rows(&self) -> impl Iterator<Item = &R> {
        self.slots.values().filter_map(Slot::row)
    }

    pub(crate) fn get_mut(&mut self, id: &R::Id) -> Result<&mut R, Contradiction> {
        let missing = || Contradiction(format!("{id:?} does not exist, or was not loaded"));
        let slot = self.slots.get_mut(id).ok_or_else(missing)?;
        *slot = match std::mem::replace(slot, Slot::Absent) {
            Slot::Stored(row) => Slot::Changed(row),
            other => other,
        };
        match slot {
            Slot::New(row) | Slot::Changed(row) => Ok(row),
            Slot::Absent | Slot::Stored(_) => Err(missing()),
        }
    }

    /// Adds a row. The table's primary key refuses a duplicate that is not in memory.
    pub(crate) fn add(&mut self, row: R) -> Result<(), Contradiction> {
        let id = row.id();
        if self.slots.get(&id).and_then(Slot::row).is_some() {
            return Err(Contradiction(format!("{id:?} already exists")));
        }
        self.slots.insert(id, Slot::New(row));
        Ok(())
    }

    /// Asks for a row to be loaded, unless it already was.
    pub(crate) fn want(&mut self, id: R::Id) {
        if !self.slots.contains_key(&id) {
            self.slots.insert(id.clone(), Slot::Absent);
            self.wanted.push(id);
        }
    }
}

/// What [`crate::State`] does to each of its tables, whatever their rows.
pub(crate) trait AnyTable: Send + Sync {
    /// The query for the rows wanted since the last call.
    fn take_query(&mut self) -> Option<Query<'static>>;
    fn receive(&mut self, rows: &[tokio_postgres::Row]) -> sql::Result<()>;
    fn store<'a>(&'a self, queries: &mut Vec<Query<'a>>);
}

impl<R: Row + Send + Sync> AnyTable for Table<R> {
    fn take_query(&mut self) -> Option<Query<'static>> {
        (!self.wanted.is_empty()).then(|| R::select(std::mem::take(&mut self.wanted)))
    }

    fn receive(&mut self, rows: &[tokio_postgres::Row]) -> sql::Result<()> {
        for row in rows {
            let row = R::decode(row)?;
            self.slots.insert(row.id(), Slot::Stored(row));
        }
        Ok(())
    }

    fn store<'a>(&'a self, queries: &mut Vec<Query<'a>>) {
        let (mut new, mut changed) = (Vec::new(), Vec::new());
        for slot in self.slots.values() {
            match slot {
                Slot::New(row) => new.push(row),
                Slot::Changed(row) => changed.push(row),
                Slot::Absent | Slot::Stored(_) => {}
            }
        }
        if !new.is_empty() {
            queries.push(R::insert(&new));
        }
        if !changed.is_empty() {
            queries.push(R::insert(&changed).followed_by(R::ON_CONFLICT));
        }
    }
}
