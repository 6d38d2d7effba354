//! What ties a job to things that outlive it: a test clock, a subscription, a subject and its clocks.

use std::collections::BTreeMap;

use jobledger_schema::{
    ClockId, Seq, SubjectId, SubscriptionId, Timeline,
    event::{
        Record,
        facts::{Dates, JobOrdered},
    },
};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ties {
    pub test_clock: Timeline,
    pub subscription: Option<SubscriptionId>,
    pub subject: Option<SubjectId>,
    /// For a subscription's later period: the event at which its terms were agreed.
    pub agreed_seq: Option<Seq>,
    /// The dates that its clock steps have been given.
    pub dates: Dates,
    /// The clocks that it started, by step.
    pub clocks: BTreeMap<String, ClockId>,
}

impl Ties {
    pub(super) fn of(record: &Record, order: &JobOrdered) -> Self {
        Self {
            test_clock: record.timeline(),
            subscription: record.subscription,
            subject: record.subject,
            agreed_seq: order.agreed_seq,
            dates: record.dates.clone(),
            clocks: BTreeMap::new(),
        }
    }
}
