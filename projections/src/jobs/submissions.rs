//! What a job keeps of its submit steps: the receipts, and the claims that may yet bring one.

use std::collections::BTreeMap;

use jobledger_schema::{
    Cents, ReceiptId, Seq, Timestamp, WorkId,
    event::{Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use super::Job;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Submissions {
    /// The claim whose outcome the job waits to learn. Until then nothing ends the job.
    pub pending: Option<WorkId>,
    /// The step of each claim that has said neither that it went through nor that it did not.
    pub unsettled: BTreeMap<WorkId, String>,
    pub receipts: Vec<Receipt>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub id: ReceiptId,
    /// The event whose content has its `reference`.
    pub seq: Seq,
    pub step: String,
    pub fee: Cents,
    pub created: Timestamp,
}

impl Submissions {
    pub fn has_receipt_for(&self, step: &str) -> bool {
        self.receipts.iter().any(|receipt| receipt.step == step)
    }
}

pub(super) fn fold(job: &mut Job, record: &Record) {
    let Submissions { pending, unsettled, receipts } = &mut job.submissions;
    match &record.data {
        Fact::WorkClaimed(claim) if claim.submits => {
            *pending = Some(claim.work);
            unsettled.insert(claim.work, claim.step.clone());
        }
        Fact::WorkFailed(WorkFailed(lost)) if lost.not_submitted => {
            *pending = None;
            unsettled.remove(&lost.work);
        }
        Fact::TaskCompleted(TaskCompleted { outcome: Some(_), .. }) => *pending = None,
        Fact::ReceiptRecorded(recorded) => {
            let (id, step, fee) = (recorded.receipt, recorded.step.clone(), recorded.fee_cents);
            // Any claim's receipt settles what the job waits to learn of that step.
            pending.take_if(|work| unsettled.get(work) == Some(&step));
            unsettled.remove(&recorded.work);
            job.results.entry(step.clone()).or_insert(record.seq);
            receipts.push(Receipt { id, seq: record.seq, step, fee, created: record.created });
        }
        _ => {}
    }
}
