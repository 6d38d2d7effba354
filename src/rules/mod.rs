//! Pure decisions: given state and a command, the events to append or a refusal.
//!
//! A rule does no I/O. Its [`Decision`] hands it the time and its ids, and folds each event as it is
//! emitted, so the rest of the rule, and the next command in the batch, see it. A rule checks first
//! and emits after: an event before a refusal is a fault, unless it is declared to stand anyway, as an
//! overdue timer's and a wrong code's are.

pub mod access;
pub mod accounts;
pub mod asks;
pub mod caps;
pub mod clocks;
pub mod codes;
mod decision;
pub mod erasure;
mod error;
pub mod files;
pub mod flow;
pub mod grants;
pub mod jobs;
pub mod keys;
pub mod metering;
pub mod money;
mod next;
pub mod orders;
mod outputs;
pub mod payments;
pub mod quotas;
mod rule;
pub mod sessions;
pub mod setup;
pub mod steps;
pub mod subjects;
pub mod submissions;
pub mod subscriptions;
pub mod synthetic;
pub mod tasks;
pub mod test_clocks;
#[cfg(test)]
mod tests;
pub mod timers;
pub mod topups;
pub mod watches;
pub mod work;

pub use decision::{Decision, Draft, Origin};
pub use error::{Code, Error, Flaw, Refusal};
pub use next::{Handover, NextCall};
pub use rule::Rule;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;
