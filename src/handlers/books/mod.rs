//! What the handlers that read the books share: moments in the log, and sheets.

mod moment;
mod month;
pub mod sheet;

pub use moment::{AsOf, Boundary, Zone, last_before, last_before_each, seqs_between, seqs_listed};
pub use month::Month;
