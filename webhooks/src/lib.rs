//! Sign, verify and deliver jobledger webhooks.
//!
//! A subscriber needs only [`Verifier`]. Give it the body as it arrived, before any parsing:
//!
//! ```
//! use jobledger_webhooks::{Secret, Verifier, VerifyError, sign};
//!
//! let secret: Secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSwMfKQ9r8GKYqr".parse()?;
//! let body = br#"{"id":"evt_1","type":"job.delivered"}"#;
//! // The `services-signature` header, as the ledger would send it.
//! let header = sign(&[secret.clone()], "evt_1", std::time::SystemTime::now(), body).services;
//!
//! let verifier = Verifier::new([secret]);
//! verifier.verify(&header, body)?;
//! assert_eq!(verifier.verify(&header, b"{}"), Err(VerifyError::NoMatch));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The `dispatcher` feature adds the sending side, and with it an HTTP client and a runtime.

#[cfg(feature = "dispatcher")]
pub mod dispatcher;
mod secret;
mod sign;
mod verify;

pub use secret::{MalformedSecret, Secret};
pub use sign::{Signatures, sign};
pub use verify::{TOLERANCE, Verifier, VerifyError};

/// The names of the headers on a delivery.
pub mod header {
    /// `t=<seconds>,v1=<hex>`, with one `v1` for each active secret.
    pub const SERVICES_SIGNATURE: &str = "services-signature";
    /// `true` on a delivery that was asked for again; absent otherwise.
    pub const SERVICES_REPLAY: &str = "services-replay";
    /// `true` on an event that was made up for a test; absent otherwise. The signed body says so too.
    pub const SERVICES_SYNTHETIC: &str = "services-synthetic";
    /// The version of the brand that the watch is pinned to.
    pub const SERVICES_VERSION: &str = "services-version";
    /// The event's id, the same on every attempt.
    pub const WEBHOOK_ID: &str = "webhook-id";
    /// When this attempt was signed, in seconds since 1970.
    pub const WEBHOOK_TIMESTAMP: &str = "webhook-timestamp";
    /// `v1,<base64>` for each active secret, separated by spaces.
    pub const WEBHOOK_SIGNATURE: &str = "webhook-signature";
}
