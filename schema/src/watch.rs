//! The words of watches and their deliveries.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Seq, Timestamp, words};

words! {
    pub enum WatchStatus {
        Active = "active",
        Paused = "paused",
        Disabled = "disabled",
        Deleted = "deleted",
    }
}

words! {
    /// Which of a watch's events wait for each other.
    pub enum WatchOrdering {
        /// A job's events arrive in order, and jobs run in parallel.
        Job = "job",
        /// One at a time, in the log's order.
        Seq = "seq",
    }
}

words! {
    pub enum DisabledBecause {
        /// The receiver answered 410.
        Gone = "gone",
        /// A delivery ran out of retries, and nothing succeeded meanwhile.
        Failing = "failing",
        KeyRevoked = "key_revoked",
        KeyExpired = "key_expired",
        /// The server no longer has the secret that the watch's own came from.
        SecretLost = "secret_lost",
        /// Nor the one that its headers were sealed under.
        HeadersLost = "headers_lost",
        UrlErased = "url_erased",
    }
}

impl DisabledBecause {
    /// For a person.
    pub const fn sentence(self) -> &'static str {
        match self {
            Self::Gone => "Its receiver answered 410 Gone.",
            Self::Failing => "A delivery ran out of retries, and none succeeded meanwhile.",
            Self::KeyRevoked => "The key that set it up was revoked.",
            Self::KeyExpired => "The key that set it up has expired.",
            Self::SecretLost => "The server no longer has the secret that signs for it.",
            Self::HeadersLost => "The server can no longer read its headers: send them again.",
            Self::UrlErased => "Its URL was erased.",
        }
    }
}

words! {
    /// What a list of watches can be narrowed to.
    pub enum WatchCondition {
        Active = "active",
        /// Active, with a delivery that has failed and is not yet settled.
        Failing = "failing",
        Paused = "paused",
        Disabled = "disabled",
    }
}

words! {
    pub enum DeliveryStatus {
        Pending = "pending",
        Delivered = "delivered",
        Failed = "failed",
    }
}

words! {
    /// Why an attempt got no HTTP status.
    pub enum AttemptError {
        DestinationForbidden = "destination_forbidden",
        DnsFailed = "dns_failed",
        ConnectionFailed = "connection_failed",
        TlsFailed = "tls_failed",
        Timeout = "timeout",
        ConnectionBroken = "connection_broken",
    }
}

impl AttemptError {
    /// For a person.
    pub const fn sentence(self) -> &'static str {
        match self {
            Self::DestinationForbidden => "The address is not allowed",
            Self::DnsFailed => "The name did not resolve",
            Self::ConnectionFailed => "Nothing took the connection",
            Self::TlsFailed => "The TLS handshake failed",
            Self::Timeout => "No answer came in time",
            Self::ConnectionBroken => "The connection broke",
        }
    }
}

/// One request, as `delivery.attempted` lists it. A log holds very many, so it is terse.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub seq: Seq,
    /// When it started, counted from the event's `since`.
    pub at_ms: u64,
    pub took_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<AttemptError>,
    /// A place in the `replies` of the event's content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replay: bool,
    /// A failure without this is for good.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
}

impl Attempt {
    /// Where it leaves its delivery.
    pub fn outcome(&self) -> DeliveryStatus {
        match (self.status, self.retry_at) {
            (Some(200..300), _) => DeliveryStatus::Delivered,
            (_, Some(_)) => DeliveryStatus::Pending,
            (_, None) => DeliveryStatus::Failed,
        }
    }
}

/// How far a replay has been read. Every earlier replay is finished.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReplayProgress {
    /// The `watch.replayed` event that asked for it.
    pub seq: Seq,
    pub after: Seq,
}
