//! Jobs: where each one stands, its money, and its next timer.
//!
//! The work queue and the timers are indexes on this table rather than tables of their own, so an
//! order writes one row here.

mod files;
mod fold;
mod metering;
mod people;
mod submissions;
mod table;
mod ties;

use std::collections::BTreeMap;

pub use files::Files;
pub(crate) use fold::fold;
use jobledger_schema::{
    Account, BuyerId, Cents, EndedBecause, Exact, JobId, JobStatus, KeyId, Payment, PaymentStatus,
    Policy, SandboxBranch, Seq, Timeline, Timestamp, WaitingOn, WorkId, event::JobAfter,
};
pub use metering::{Metering, Quote};
pub use people::{OpenAsk, People};
use serde::{Deserialize, Serialize};
pub use submissions::{Receipt, Submissions};
pub(crate) use table::open_of;
pub use table::{Filter, Queue, list};
pub use ties::Ties;
use uuid::Uuid;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What every job has is in its table's columns, and the rest is the JSON in `state`. That is only a
/// part of it, so `remote` keeps a job from being written or read as JSON anywhere else.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default = "Job::blank")]
pub struct Job {
    #[serde(skip)]
    pub id: JobId,
    /// Its `job.ordered` event.
    #[serde(skip)]
    pub seq: Seq,
    #[serde(skip)]
    pub service: String,
    #[serde(skip)]
    pub definition_seq: Seq,
    #[serde(skip)]
    pub buyer: BuyerId,
    #[serde(skip)]
    pub api_key: KeyId,
    #[serde(skip)]
    pub key: Option<String>,
    #[serde(skip)]
    pub created: Timestamp,
    #[serde(skip)]
    pub due_at: Timestamp,
    #[serde(skip)]
    pub status: JobStatus,
    /// Counts the events that its buyer sees.
    #[serde(skip)]
    pub version: u32,
    #[serde(skip)]
    pub payment: Payment,
    /// The step that it is at; `None` once the last one is done.
    #[serde(skip)]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_metadata: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub policy: Policy,
    #[serde(skip_serializing_if = "is_default")]
    pub sandbox: Option<SandboxBranch>,
    /// The attempts made at this step.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub retry_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub lease: Option<Lease>,
    #[serde(skip_serializing_if = "is_default")]
    pub wait: Option<Wait>,
    /// For each step that is done, the event whose content has its result.
    #[serde(skip_serializing_if = "is_default")]
    pub results: BTreeMap<String, Seq>,
    /// All its events' content, which is the most that a claim of it can show.
    #[serde(skip)]
    pub content_kib: u32,
    /// What workers have spent on it, as the digits of an [`Exact`]: it may be past the largest amount.
    #[serde(skip_serializing_if = "is_default")]
    cost: i128,
    #[serde(skip_serializing_if = "is_default")]
    pub metering: Metering,
    /// The events after its order that moved money.
    #[serde(skip_serializing_if = "is_default")]
    moved_seqs: Vec<Seq>,
    /// The output that it would deliver if no more work were done.
    #[serde(skip_serializing_if = "is_default")]
    pub draft_seq: Option<Seq>,
    /// The latest delivery, which stands even while it is being redone.
    #[serde(skip_serializing_if = "is_default")]
    pub output_seq: Option<Seq>,
    #[serde(skip_serializing_if = "is_default")]
    pub final_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub times_sent_back: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub note_seq: Option<Seq>,
    #[serde(skip_serializing_if = "is_default")]
    pub ended_because: Option<EndedBecause>,
    /// Its latest `work.failed`, which has a `message` for the buyer only if it ended the job.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_seq: Option<Seq>,
    /// Its `job.ended`, if that has a `reason`.
    #[serde(skip_serializing_if = "is_default")]
    pub reason_seq: Option<Seq>,
    /// Whether it was erased by itself. Its buyer's erasure is on the buyer.
    #[serde(skip_serializing_if = "is_default")]
    pub is_erased: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub files: Files,
    #[serde(skip_serializing_if = "is_default")]
    pub ties: Ties,
    #[serde(skip_serializing_if = "is_default")]
    pub people: People,
    #[serde(skip_serializing_if = "is_default")]
    pub submissions: Submissions,
}

/// A worker's hold on the current step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub work: WorkId,
    pub worker: Option<KeyId>,
    pub seconds: u32,
    pub expires_at: Timestamp,
    /// Its latest heartbeat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extended_seq: Option<Seq>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub on: WaitingOn,
    pub since: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// What happens to a job if nobody acts. When two fall due together, the first listed fires.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Late,
    WaitExpires,
    LeaseLapses,
    Final,
}

impl Job {
    /// A job as it begins, less all that its order says.
    fn blank() -> Self {
        Self {
            id: Uuid::nil().into(),
            seq: 0,
            service: String::new(),
            definition_seq: 0,
            buyer: Uuid::nil().into(),
            api_key: Uuid::nil().into(),
            key: None,
            created: Timestamp::default(),
            due_at: Timestamp::default(),
            status: JobStatus::Working,
            version: 1,
            payment: Payment {
                status: PaymentStatus::Held,
                amount: Cents::ZERO,
                refunded: Cents::ZERO,
            },
            step: None,
            has_metadata: false,
            policy: Policy::default(),
            sandbox: None,
            attempts: 0,
            retry_at: None,
            lease: None,
            wait: None,
            results: BTreeMap::new(),
            content_kib: 0,
            cost: 0,
            metering: Metering::default(),
            moved_seqs: Vec::new(),
            draft_seq: None,
            output_seq: None,
            final_at: None,
            times_sent_back: 0,
            note_seq: None,
            ended_because: None,
            failed_seq: None,
            reason_seq: None,
            is_erased: false,
            files: Files::default(),
            ties: Ties::default(),
            people: People::default(),
            submissions: Submissions::default(),
        }
    }

    /// Its events that moved money, oldest first.
    pub(crate) fn moving_seqs(&self) -> impl Iterator<Item = Seq> {
        std::iter::once(self.seq).chain(self.moved_seqs.iter().copied())
    }

    pub fn cost(&self) -> Exact {
        Exact(self.cost)
    }

    pub fn was_delivered(&self) -> bool {
        self.output_seq.is_some()
    }

    pub fn has_receipt(&self) -> bool {
        !self.submissions.receipts.is_empty()
    }

    /// Whether a submit step was claimed and its outcome is not yet known.
    pub fn is_being_submitted(&self) -> bool {
        self.submissions.pending.is_some()
    }

    /// Whether the time that the seller has to deliver is running.
    pub fn is_on_the_seller(&self) -> bool {
        self.status == JobStatus::Working || self.wait.is_some_and(|it| it.on == WaitingOn::Member)
    }

    /// A lease runs in real time, whatever clock the job is on.
    pub fn next_timer(&self, on: Timeline) -> Option<(Timestamp, Timer)> {
        let can_be_late = self.is_on_the_seller() && !self.is_being_submitted();
        let timers = [
            (can_be_late.then_some(self.due_at), Timer::Late),
            (self.wait.and_then(|wait| wait.expires_at), Timer::WaitExpires),
            (self.lease.map(|lease| lease.expires_at), Timer::LeaseLapses),
            (self.final_at.filter(|_| self.status == JobStatus::Delivered), Timer::Final),
        ];
        let timeline = |timer| self.ties.test_clock.filter(|_| timer != Timer::LeaseLapses);
        let timers = timers.into_iter().filter(|(_, timer)| timeline(*timer) == on);
        timers.filter_map(|(due, timer)| Some((due?, timer))).min()
    }

    /// Whether it is waiting for a worker, who may claim it at once or from its `retry_at`.
    fn is_unclaimed(&self) -> bool {
        self.status == JobStatus::Working && self.lease.is_none()
    }

    /// Whether the sandbox's worker takes it.
    pub fn is_simulated(&self) -> bool {
        !matches!(self.sandbox, Some(SandboxBranch::Manual | SandboxBranch::Late))
    }

    /// Whether the sandbox's worker has it, or is about to.
    pub fn awaits_sandbox(&self) -> bool {
        let is_left_to_it = self.lease.is_none_or(|lease| lease.worker.is_none());
        self.status == JobStatus::Working && self.is_simulated() && is_left_to_it
    }

    /// What an event records of the job that it leaves behind.
    pub fn summary(&self) -> JobAfter {
        JobAfter {
            version: self.version,
            status: self.status,
            payment: self.payment,
            metadata_seq: self.has_metadata.then_some(self.seq),
        }
    }

    fn accounts(&self) -> [Account; 5] {
        [
            Account::Buyer(self.buyer),
            Account::Held(self.buyer),
            Account::Revenue(self.service.clone()),
            Account::Cost(self.service.clone()),
            Account::Suppliers,
        ]
    }
}
