//! What moves things on, after an answer or a refusal. `handlers::next` knows each one's operation.

use jobledger_schema::{
    AskId, Cents, ClockId, JobId, Quantity, Seq, SubscriptionId, TestClockId, Timestamp, WatchId,
    WorkId, event::Quoted,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub enum NextCall {
    AcceptJob(JobId),
    AdvanceTestClock(TestClockId, Timestamp),
    AgreeTo(JobId, Cents),
    AwaitJob(JobId),
    CancelSubscription(SubscriptionId),
    ClaimWork,
    EndJob(JobId),
    /// Where the call that was refused can safely start.
    FollowAfter(Seq),
    GetBalance,
    GetClock(ClockId),
    GetJob(JobId),
    GetWatch(WatchId),
    /// No call of the caller's will do.
    HandToPerson(Handover),
    ListPendingDeliveries(WatchId),
    ListWatches,
    OrderAgain(JobId),
    OrderAnew {
        service: String,
        fields: Vec<String>,
    },
    ReadRestoreAfter(Seq),
    ReissueAsk(AskId),
    Requote(WorkId, Quantity),
    ResumeWatch(WatchId),
    SignalJob {
        job: JobId,
        name: String,
        needs_data: bool,
    },
}

// A link to pass on to the one person who can act.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Handover {
    /// What it is about: a noun, and its id.
    #[serde(skip)]
    pub about: Option<(&'static str, String)>,
    pub url: String,
    pub party: Quoted<Value>,
    pub to: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Value>,
    /// Absent for a page that is always there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}
