//! The vocabulary of jobledger: ids, money, time, events, brand definitions and migrations.
//!
//! Nothing here reads a database or a socket.

pub mod brand;
mod id;
mod money;
pub mod text;
mod time;

pub use id::*;
pub use money::{BadAmount, Cents, Cost, Dollars};
pub use time::Timestamp;

/// An event's place in the log: 1, 2, 3… with no gap. Zero is the place before the first.
pub type Seq = i64;
