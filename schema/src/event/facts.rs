//! The `data` of each event type.
//!
//! A fact states every deadline and amount outright, so folding it needs no definition and no clock.
//! Amounts that move are in the record's `transfers`; text from people is in the event's content.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Cents, Derivation, EndedBecause, Issuer, KeyId, LedgerId, LoginId, MemberId, Mode, Policy,
    Role, SandboxBranch, Seq, Timestamp, WaitingOn, WorkId,
    brand::{Service, Settings},
};

/// Whether the feed shows a field of a fact. The others only steer the fold.
pub fn is_shown(field: &str) -> bool {
    !matches!(
        field,
        "api_key"
            | "definition_seq"
            | "derivation"
            | "email_digest"
            | "has_email"
            | "has_metadata"
            | "has_name"
            | "next_step"
            | "output_seq"
            | "sandbox"
            | "secret_id"
            | "voids"
    )
}

macro_rules! facts {
    ($($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $kind:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $kind,)*
        }
    )*};
}

facts! {
    /// Content: `input`, `metadata`.
    JobOrdered {
        /// The `service.published` event that the job keeps for life.
        definition_seq: Seq,
        /// The key whose cap the price counts against.
        api_key: KeyId,
        key: Option<String>,
        policy: Policy,
        due_at: Timestamp,
        next_step: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_metadata: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sandbox: Option<SandboxBranch>,
    }
    JobWaiting {
        waiting_on: WaitingOn,
        step: String,
        expires_at: Option<Timestamp>,
    }
    JobResumed {
        due_at: Timestamp,
        next_step: Option<String>,
    }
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
    }

    WorkClaimed {
        work: WorkId,
        step: String,
        attempt: u32,
        lease_seconds: u32,
        lease_expires_at: Timestamp,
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
    }
    /// An attempt that ended with no output. Content, when a worker gave up: `reason`.
    AttemptLost {
        work: WorkId,
        /// When the step may be claimed again, if it may.
        retry_at: Option<Timestamp>,
    }

    /// Content: `name`, `email`.
    BuyerDetails {
        credit_limit_cents: Option<Cents>,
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
        login: LoginId,
        member: Option<MemberId>,
        issued_by: Issuer,
        expires_at: Timestamp,
        derivation: Derivation,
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
}

/// Gives types that record the same fields a name each.
macro_rules! facts_shaped_like {
    ($($shape:ident: $($name:ident),*;)*) => {$($(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        pub struct $name(pub $shape);
    )*)*};
}

facts_shaped_like! {
    OutsidePayment: PaymentReceived, PaymentReturned, PaymentCredited;
    AttemptLost: WorkFailed, WorkLapsed;
    BuyerDetails: BuyerCreated, BuyerUpdated;
    MemberDetails: MemberCreated, MemberUpdated;
}
