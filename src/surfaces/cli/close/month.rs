//! The stretch of time that a month is in one zone.

use jobledger_schema::Timestamp;

pub use crate::handlers::books::Month;
use crate::handlers::books::Zone;

#[derive(Clone)]
pub struct Span {
    pub month: Month,
    pub zone: Zone,
    pub from: Timestamp,
    /// The first moment that is not in it.
    pub to: Timestamp,
    pub is_draft: bool,
    /// By the ledger's time. Only a draft's month may not be.
    pub is_over: bool,
}

impl Span {
    pub fn new(month: Month, zone: Zone, is_draft: bool) -> Self {
        let [from, to] = [month, month.next()].map(|it| zone.start_of(it.0));
        Self { month, zone, from, to, is_draft, is_over: true }
    }

    pub fn folder_name(&self) -> String {
        format!("{}{}", self.month, if self.is_draft { "-draft" } else { "" })
    }
}
