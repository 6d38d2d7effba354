//! The `data` of each event type.
//!
//! A fact states every deadline and amount outright, so folding it needs no definition and no clock.
//! Amounts that move are in the record's `transfers`; text from people is in the event's content.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

pub use super::{people::*, schedule::*};
use crate::{
    AskId, Attempt, Cents, Derivation, DisabledBecause, EndedBecause, EventId, FileId, Issuer,
    KeyId, LedgerId, LoginId, MemberId, Mode, Policy, ReceiptId, ReplayProgress, Role,
    SandboxBranch, Seq, Timestamp, WaitingOn, WatchId, WatchOrdering, WorkId,
    brand::{Service, Settings},
};

/// Whether the feed shows a field of a fact. The others only steer the fold.
pub fn is_shown(field: &str) -> bool {
    !matches!(
        field,
        "api_key"
            | "agreed_seq"
            | "definition_seq"
            | "derivation"
            | "email_digest"
            | "has_email"
            | "has_metadata"
            | "has_name"
            | "has_url"
            | "is_delivery"
            | "mailed"
            | "next_step"
            | "output_seq"
            | "released"
            | "sandbox"
            | "secret_id"
            | "shared_seqs"
            | "shown_files"
            | "sources"
            | "value_digest"
            | "voids"
    )
}

/// What the manual's catalogue is made from.
#[doc(hidden)]
pub struct Shape {
    pub fields: &'static [&'static str],
    /// The fact's doc comment, which names its content's fields after the word "Content".
    pub doc: &'static str,
}

macro_rules! facts {
    ($($(#[doc = $doc:literal])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $kind:ty,)* })*) => {$(
        $(#[doc = $doc])*
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $kind,)*
        }

        impl $name {
            pub(super) const SHAPE: Shape =
                Shape { fields: &[$(stringify!($field)),*], doc: concat!($($doc),*) };
        }
    )*};
}
pub(super) use facts;

facts! {
    /// Content: `input`, `metadata`.
    JobOrdered {
        /// The `service.published` event that the job keeps for life.
        definition_seq: Seq,
        /// The key whose cap the price counts against, where that is not the record's actor.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        api_key: Option<KeyId>,
        key: Option<String>,
        #[serde(default, skip_serializing_if = "Policy::is_default")]
        policy: Policy,
        due_at: Timestamp,
        next_step: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_metadata: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sandbox: Option<SandboxBranch>,
        /// For a subscription's later period, whose content only repeats that of this event.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        agreed_seq: Option<Seq>,
    }
    JobWaiting {
        waiting_on: WaitingOn,
        /// A review is no step of the Service's.
        step: Option<String>,
        expires_at: Option<Timestamp>,
    }
    JobResumed {
        due_at: Timestamp,
        next_step: Option<String>,
    }
    /// Content, quoted from the last work step: `output`.
    JobDelivered {
        /// The `work.completed` event whose content has the output.
        output_seq: Seq,
        final_at: Timestamp,
    }
    /// Content: `note`.
    JobSentBack {
        due_at: Timestamp,
        next_step: String,
        /// The steps whose results no longer count.
        voids: Vec<String>,
    }
    JobAccepted {}
    JobCanceled {}
    JobEnded {
        ended_because: EndedBecause,
    }
    JobPolicySet {
        policy: Policy,
    }
    /// Content: `data`.
    JobSignaled {
        name: String,
        step: String,
    }
    /// Content: `text`.
    JobMessaged {}

    PaymentCharged {}
    PaymentReleased {}
    /// Content: `reason`.
    PaymentRefunded {}
    /// Cash or credit that moved outside the ledger.
    OutsidePayment {
        reference: Option<String>,
        value_date: String,
    }
    CostRecorded {
        work: WorkId,
        /// For a receipt's fee, which is outside `ai_cap`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        receipt: Option<ReceiptId>,
    }

    WorkClaimed {
        work: WorkId,
        step: String,
        attempt: u32,
        lease_seconds: u32,
        lease_expires_at: Timestamp,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        submits: bool,
    }
    /// Content: `message`.
    WorkExtended {
        work: WorkId,
        lease_expires_at: Timestamp,
        progress: Option<f64>,
    }
    /// Content: `output`.
    WorkCompleted {
        work: WorkId,
        step: String,
        next_step: Option<String>,
        /// Whether the output is what the job delivers, unless a later step's takes its place.
        is_delivery: bool,
    }
    /// An attempt that ended with no output. Content, when a worker gave up: `reason`.
    AttemptLost {
        work: WorkId,
        /// When the step may be claimed again, if it may.
        retry_at: Option<Timestamp>,
        /// At a submit step: the worker knows that nothing reached the outside world.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        not_submitted: bool,
    }

    /// Content: `name`.
    FileStored {
        file: FileId,
        /// The ask that a party put it for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ask: Option<AskId>,
        size: u64,
        sha256: String,
    }

    /// Content: `name`, `email`.
    BuyerDetails {
        credit_limit_cents: Option<Cents>,
        #[serde(default, skip_serializing_if = "BuyerLimits::is_default")]
        limits: BuyerLimits,
        /// Whether the content has a new name.
        has_name: bool,
        has_email: bool,
    }
    KeyIssued {
        key: KeyId,
        role: Role,
        read_only: bool,
        version: Option<String>,
        cap_cents: Option<Cents>,
        max_cap_cents: Option<Cents>,
        derivation: Derivation,
    }
    KeyUpdated {
        key: KeyId,
        cap_cents: Option<Cents>,
        max_cap_cents: Option<Cents>,
    }
    KeyRevoked {
        key: KeyId,
    }
    /// Content: `name`, `email`.
    MemberDetails {
        member: MemberId,
        credentials: Vec<String>,
        has_name: bool,
        has_email: bool,
        /// Finds the member when they ask for a sign-in link.
        email_digest: Option<String>,
    }
    MemberRemoved {
        member: MemberId,
    }
    LoginIssued {
        login: LoginId,
        /// `None` signs in an owner.
        member: Option<MemberId>,
        issued_by: Issuer,
        expires_at: Timestamp,
        derivation: Derivation,
    }
    SessionOpened {
        key: KeyId,
        /// `None` where an operator's key was typed into the console.
        login: Option<LoginId>,
        member: Option<MemberId>,
        issued_by: Issuer,
        expires_at: Timestamp,
        derivation: Derivation,
    }

    /// Content: `url`.
    WatchCreated {
        watch: WatchId,
        types: Vec<String>,
        ordering: WatchOrdering,
        version: String,
        after: Seq,
        derivation: Derivation,
    }
    /// Content: `url`.
    WatchUpdated {
        watch: WatchId,
        types: Vec<String>,
        ordering: WatchOrdering,
        version: String,
        /// Whether the content has a new URL.
        has_url: bool,
    }
    WatchPaused {
        watch: WatchId,
    }
    WatchResumed {
        watch: WatchId,
    }
    WatchDisabled {
        watch: WatchId,
        disabled_because: DisabledBecause,
    }
    WatchRotated {
        watch: WatchId,
        derivation: Derivation,
        previous_expires_at: Timestamp,
    }
    WatchReplayed {
        watch: WatchId,
        after: Seq,
        through: Seq,
        only_failed: bool,
    }
    WatchDeleted {
        watch: WatchId,
    }
    /// Content: `replies`.
    DeliveryAttempted {
        watch: WatchId,
        /// The sender's lease, and this report's number under it.
        epoch: i64,
        report: u32,
        /// The last change to the watch that the sender knew of.
        revision: Seq,
        cursor: Seq,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replay: Option<ReplayProgress>,
        /// Events that the cursor or a replay has passed, and that wait for their first attempt.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        queued: Vec<Seq>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        queued_replays: Vec<Seq>,
        since: Timestamp,
        attempts: Vec<Attempt>,
    }

    /// It covers the content of every earlier event of the record's job or, with none, of its buyer.
    ErasureRequested {
        /// It also covers these events, of files and a subscription that only this job still needs.
        shared_seqs: Vec<Seq>,
        /// Each mention of a file that the job gives up.
        released: Vec<FileId>,
    }
    ErasureCompleted {
        erasure: EventId,
    }

    LedgerOpened {
        ledger: LedgerId,
        brand: String,
        mode: Mode,
        secret_id: String,
        /// The Ed25519 key that signs checkpoints, in hex.
        public_key: String,
    }
    SecretRotated {
        secret_id: String,
        public_key: String,
        /// The previous key's signature over the new one, in hex.
        signature: String,
    }
    ServicePublished {
        definition: Arc<Service>,
    }
    BrandPublished {
        settings: Settings,
        /// Each Service on sale, and the seq of its definition.
        services: BTreeMap<String, Seq>,
    }
    LogRestored {
        /// The seq before its own.
        intact_through: Seq,
    }
}

/// The quotas that an operator set for a buyer. One that is absent is the default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuyerLimits {
    pub storage_mib: Option<u32>,
    pub daily_storage_mib: Option<u32>,
    pub watches: Option<u32>,
}

impl BuyerLimits {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// Gives types that record the same fields a name each.
macro_rules! facts_shaped_like {
    ($($shape:ident: $($name:ident),*;)*) => {$($(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        pub struct $name(pub $shape);

        impl $name {
            pub(super) const SHAPE: Shape = $shape::SHAPE;
        }
    )*)*};
}

facts_shaped_like! {
    OutsidePayment: PaymentReceived, PaymentReturned, PaymentCredited;
    AttemptLost: WorkFailed, WorkLapsed;
    AskClosed: AskDeclined, AskExpired, AskVoided;
    PeriodRefused: SubscriptionPastDue, SubscriptionRetried;
    BuyerDetails: BuyerCreated, BuyerUpdated;
    MemberDetails: MemberCreated, MemberUpdated;
}

impl DeliveryAttempted {
    /// Every delivery that it tells of.
    pub fn seqs(&self) -> impl Iterator<Item = Seq> {
        let queued = self.queued.iter().chain(&self.queued_replays).copied();
        self.attempts.iter().map(|attempt| attempt.seq).chain(queued)
    }
}

impl super::Fact {
    /// The watch that it is about, if any.
    pub fn watch(&self) -> Option<WatchId> {
        match *self {
            Self::WatchCreated(WatchCreated { watch, .. })
            | Self::WatchUpdated(WatchUpdated { watch, .. })
            | Self::WatchPaused(WatchPaused { watch })
            | Self::WatchResumed(WatchResumed { watch })
            | Self::WatchDisabled(WatchDisabled { watch, .. })
            | Self::WatchRotated(WatchRotated { watch, .. })
            | Self::WatchReplayed(WatchReplayed { watch, .. })
            | Self::WatchDeleted(WatchDeleted { watch })
            | Self::DeliveryAttempted(DeliveryAttempted { watch, .. }) => Some(watch),
            _ => None,
        }
    }
}
