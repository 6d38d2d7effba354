//! What the log says of a credential. The credential itself is never in it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{KeyId, MemberId, words};

words! {
    /// A schema is in one mode for life, so test money never meets live money.
    pub enum Mode {
        Test = "test",
        Live = "live",
    }
}

words! {
    /// Whose credential it is.
    pub enum Role {
        Buyer = "buyer",
        Worker = "worker",
        Operator = "operator",
        /// A person's session, which no API key can obtain.
        Owner = "owner",
        /// A session too.
        Member = "member",
    }
}

impl Role {
    /// A session that is no member's is an owner's.
    pub fn of_session(member: Option<MemberId>) -> Self {
        if member.is_some() { Self::Member } else { Self::Owner }
    }
}

words! {
    /// How a sign-in link reached its holder.
    pub enum IssuedVia {
        /// Printed by `jobledger login`, for someone with access to the database.
        Database = "database",
        /// Answered to an owner, who passed it on.
        Owner = "owner",
        /// Mailed to the member's or the buyer's own address.
        Mail = "mail",
        /// By no link: an operator's key was typed into the console.
        Key = "key",
    }
}

/// Who issued the link that opened a session, and so could have used it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Issuer {
    pub via: IssuedVia,
    /// The owner's session, if an owner issued it, or the key that was typed.
    pub session: Option<KeyId>,
}

/// With the server's secret, this gives a key or a webhook secret again. Without it, nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Derivation {
    /// Names the server secret that was current at issue.
    pub secret_id: String,
    #[serde(with = "hex")]
    #[schemars(with = "String")]
    pub nonce: [u8; 16],
}
