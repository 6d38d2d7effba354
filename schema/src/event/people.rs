//! The facts of asks, tasks, receipts and caps.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Shape, facts};
use crate::{
    Act, AskId, Cents, Derivation, Duty, FileId, Issuer, KeyId, MemberId, ReceiptId, Resolution,
    Seq, Supplier, TaskId, Timestamp, Verify, WorkId,
};

/// For the input and each step that a person is shown, the event whose content has it.
pub type Sources = BTreeMap<String, Seq>;

/// With the server's secret, this gives a one-time code again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MailedCode {
    pub derivation: Derivation,
    pub expires_at: Timestamp,
}

/// Who put their name to a task, and to what.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stamp {
    /// Null for an owner.
    pub member: Option<MemberId>,
    /// The credential that the task needed, which they held then.
    pub credential: Option<String>,
    pub session_issued_by: Option<Issuer>,
    /// Of what they were shown. It is content, which an erasure removes, except in the oldest logs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_sha256: Option<String>,
}

facts! {
    AskOpened {
        ask: AskId,
        step: String,
        to: Act,
        expires_at: Timestamp,
        sources: Sources,
        /// The stored files among what it shows.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        shown_files: Vec<FileId>,
        derivation: Derivation,
    }
    AskReissued {
        ask: AskId,
        derivation: Derivation,
    }
    /// Content: `email`.
    AskCodeSent {
        ask: AskId,
        mailed: MailedCode,
    }
    AskCodeRefused {
        ask: AskId,
    }
    AskDelegated {
        ask: AskId,
        verified: Verify,
        derivation: Derivation,
    }
    /// Content: `answers`, and `name` if the party gave one.
    AskCompleted {
        ask: AskId,
        step: String,
        to: Act,
        /// `buyer`, or the input or the step that names the party.
        party: String,
        verified: Verify,
        /// For a mailed code: who chose where it went.
        address_by: Option<Supplier>,
        /// Only the oldest logs have it here. It is in the content, since it confirms a guess.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shown_sha256: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        choice: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        granted_until: Option<Timestamp>,
    }
    AskRevoked {
        ask: AskId,
        step: String,
        /// Whether the job was still under way, and so ends as soon as it can.
        stops_job: bool,
    }
    /// An ask that ended with no act. Content, when a party declined and said why: `reason`.
    AskClosed {
        ask: AskId,
        step: String,
    }

    TaskOpened {
        task: TaskId,
        /// A review is no step of the Service's.
        step: Option<String>,
        to: Duty,
        credential: Option<String>,
        sources: Sources,
        /// The stored files among what it shows.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        shown_files: Vec<FileId>,
    }
    /// Content: `output`, `note`, and the stamp's hash.
    TaskCompleted {
        task: TaskId,
        step: Option<String>,
        to: Duty,
        stamp: Stamp,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        outcome: Option<Resolution>,
    }
    /// Content: `note`.
    TaskReturned {
        task: TaskId,
        member: Option<MemberId>,
        /// The steps whose results no longer count, from the work that is redone.
        voids: Vec<String>,
    }
    TaskClosed {
        task: TaskId,
    }

    /// Content: `reference`.
    ReceiptRecorded {
        receipt: ReceiptId,
        step: String,
        work: WorkId,
        fee_cents: Cents,
    }

    /// Content: `email`.
    KeyCodeSent {
        key: KeyId,
        mailed: MailedCode,
    }
    KeyCodeRefused {
        key: KeyId,
    }
    KeyRaised {
        key: KeyId,
        cap_cents: Cents,
        verified: Verify,
    }
}
