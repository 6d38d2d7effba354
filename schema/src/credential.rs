//! What the log says of a credential. The credential itself is never in it.

use serde::{Deserialize, Serialize};

use crate::words;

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
    }
}

/// With the server's secret, this gives a key or a webhook secret again. Without it, nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Derivation {
    /// Names the server secret that was current at issue.
    pub secret_id: String,
    #[serde(with = "hex")]
    pub nonce: [u8; 16],
}
