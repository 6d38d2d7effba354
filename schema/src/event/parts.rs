//! Values that facts are made of.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Derivation, Issuer, MemberId, Seq, Timestamp};

/// For each clock step that takes its date from an event's content: that date.
pub type Dates = BTreeMap<String, Timestamp>;

/// For the input and each step that a person is shown, the event whose content has it.
pub type Sources = BTreeMap<String, Seq>;

/// With the server's secret, this gives a one-time code again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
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

/// The quotas that an operator set for a buyer. One that is absent is the default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BuyerLimits {
    pub storage_mib: Option<u32>,
    pub daily_storage_mib: Option<u32>,
    pub watches: Option<u32>,
}
