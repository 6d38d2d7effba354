//! The state that jobledger folds from its log.
//!
//! Each projection is a module with a [`Row`] and its queries, and a line in the list below.
//! [`State`] holds the rows that one batch of events touches: it is loaded, evolved in memory and
//! stored. The writer and a rebuild both work that way, through the same [`State::evolve`].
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
pub mod costs;
pub mod deliveries;
pub mod erasures;
pub mod files;
pub mod jobs;
pub mod keys;
mod layout;
pub mod logins;
pub mod members;
pub mod payments;
pub mod replies;
mod row;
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
pub mod tree;
pub mod watches;

pub use row::Row;
use row::{Columns, FromColumns};
pub use state::Search;
pub use table::Table;

// Every projection, in the order that they fold an event. A rebuild swaps their tables in this order
// too, and nodes of earlier releases count on `asks` going first.
state::projections! {
    asks: asks::Ask,
    balances: balances::Balance,
    bindings: bindings::Binding,
    buyers: buyers::Buyer,
    claims: claims::Claim,
    clocks: clocks::Clock,
    deliveries: deliveries::Delivery,
    erasures: erasures::Erasure,
    files: files::File,
    jobs: jobs::Job,
    keys: keys::Key,
    logins: logins::Login,
    members: members::Member,
    payments: payments::RecordedPayment,
    remainders: costs::Remainder,
    replies: replies::Reply,
    subject_digests: subjects::SubjectDigest,
    subjects: subjects::Subject,
    subscriptions: subscriptions::Subscription,
    tasks: tasks::Task,
    test_clocks: test_clocks::TestClock,
    totals: totals::Hour,
    transfers: transfers::Run,
    tree: tree::Subtree,
    watch_counts: watches::WatchCount,
    watches: watches::Watch,
}

/// The layout of the projection tables. A server that finds an older one rebuilds, and one that finds
/// a newer one stops writing. Raise it when a table or a fold changes: the compiler notices the first.
pub const LAYOUT: i32 = layout::checked(7, "cfta");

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
