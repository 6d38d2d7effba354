//! The state that jobledger folds from its log.
//!
//! Each projection is a module with its row, its fold, its table and its queries. [`State`] holds the
//! rows that one batch of events touches: it is loaded, evolved in memory and stored. The writer and
//! a rebuild both work that way, through the same [`State::evolve`].
//!
//! A row points to an event's content by seq and never copies it, so erasure has one place to reach.

pub mod asks;
pub mod balances;
pub mod bindings;
pub mod books;
pub mod buyers;
pub mod catalog;
pub mod claims;
pub mod clocks;
pub mod codes;
pub mod deliveries;
pub mod erasures;
pub mod files;
pub mod jobs;
pub mod keys;
pub mod logins;
pub mod members;
pub mod payments;
pub mod sql;
mod state;
pub mod subjects;
pub mod subscriptions;
mod table;
pub mod tasks;
pub mod test_clocks;
pub mod timers;
pub mod totals;
pub mod transfers;
pub mod watches;

pub use state::{Need, State, TABLES};
pub use table::{Row, Table};

/// The layout of the projection tables. Raise it when a table or a fold changes: a server that finds
/// an older layout rebuilds, and one that finds a newer layout stops writing.
pub const LAYOUT: i32 = 2;

/// The log and the code disagree. No caller can cause this.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Contradiction(pub String);

impl Contradiction {
    /// Returns a contradiction that says `otherwise` unless `holds`.
    pub fn unless(holds: bool, otherwise: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self(otherwise.into())) }
    }

    /// Unwraps a field that an event of its type must have.
    pub fn require<T>(field: Option<T>, name: &str) -> Result<T, Self> {
        field.ok_or_else(|| Self(format!("the event has no {name}")))
    }
}
