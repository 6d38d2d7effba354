//! Verifying. The body is hashed once for each secret, however many signatures a header offers, and
//! MACs are compared in constant time.

use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Mac, digest::CtOutput};

use crate::{Secret, secret::HmacSha256, sign::seconds_since_1970};

/// How far a signature's time may be from now, in either direction.
pub const TOLERANCE: Duration = Duration::from_secs(300);

/// Why a delivery must not be trusted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    #[error("the delivery has no timestamp in whole seconds")]
    NoTimestamp,
    #[error("the delivery has no well-formed v1 signature")]
    NoSignature,
    #[error("no signature matches: check the secret, and that the body is the bytes that arrived")]
    NoMatch,
    #[error("the delivery was signed {seconds} s away from now: it is old, or a clock is wrong")]
    OutsideTolerance { seconds: u64 },
}

/// Checks that a delivery came from the ledger, unchanged and just now.
#[derive(Debug, Clone)]
pub struct Verifier {
    secrets: Vec<Secret>,
    now: Option<SystemTime>,
}

impl Verifier {
    /// Accepts a signature by any of `secrets`.
    pub fn new(secrets: impl IntoIterator<Item = Secret>) -> Self {
        Self { secrets: secrets.into_iter().collect(), now: None }
    }

    /// Judges age from `now` instead of the system's clock: for tests, and stored deliveries.
    #[must_use]
    pub fn at(self, now: SystemTime) -> Self {
        Self { now: Some(now), ..self }
    }

    /// Verifies `body` against the value of the `services-signature` header.
    pub fn verify(&self, header: &str, body: &[u8]) -> Result<(), VerifyError> {
        let values = |key| header.split(',').filter_map(move |part| part.trim().strip_prefix(key));
        let timestamp = values("t=").next().ok_or(VerifyError::NoTimestamp)?;
        let offered = values("v1=").filter_map(|text| hex::decode(text).ok());
        self.check(timestamp, offered, |secret| secret.services_mac(timestamp, body))
    }

    /// Verifies `body` against the values of `webhook-id`, `webhook-timestamp` and
    /// `webhook-signature`. Either scheme is enough by itself.
    pub fn verify_standard(
        &self,
        id: &str,
        timestamp: &str,
        signature: &str,
        body: &[u8],
    ) -> Result<(), VerifyError> {
        let offered = signature.split(' ').filter_map(|part| part.strip_prefix("v1,"));
        let offered = offered.filter_map(|text| STANDARD.decode(text).ok());
        self.check(timestamp, offered, |secret| secret.standard_mac(id, timestamp, body))
    }

    fn check(
        &self,
        timestamp: &str,
        offered: impl Iterator<Item = Vec<u8>>,
        mac: impl Fn(&Secret) -> HmacSha256,
    ) -> Result<(), VerifyError> {
        let signed_at: u64 = timestamp.parse().or(Err(VerifyError::NoTimestamp))?;
        let offered: Vec<CtOutput<HmacSha256>> =
            offered.filter_map(|bytes| bytes[..].try_into().ok().map(CtOutput::new)).collect();
        if offered.is_empty() {
            return Err(VerifyError::NoSignature);
        }
        if !self.secrets.iter().any(|secret| offered.contains(&mac(secret).finalize())) {
            return Err(VerifyError::NoMatch);
        }
        let now = seconds_since_1970(self.now.unwrap_or_else(SystemTime::now));
        match now.abs_diff(signed_at) {
            seconds if seconds > TOLERANCE.as_secs() => {
                Err(VerifyError::OutsideTolerance { seconds })
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use proptest::prelude::*;

    use super::*;
    use crate::{Signatures, sign};

    fn secrets(keys: &[&str]) -> Vec<Secret> {
        keys.iter().map(|key| format!("whsec_{key}").parse().unwrap()).collect()
    }

    fn second(seconds: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(seconds)
    }

    /// The verdict that both schemes agree on.
    fn verdict(keys: &[&str], now: u64, by: &Signatures, body: &[u8]) -> Result<(), VerifyError> {
        let verifier = Verifier::new(secrets(keys)).at(second(now));
        let verdict = verifier.verify(&by.services, body);
        assert_eq!(verifier.verify_standard(&by.id, &by.timestamp, &by.standard, body), verdict);
        verdict
    }

    #[test]
    fn one_secret_in_common_is_enough() {
        let signed = sign(&secrets(&["aaaa", "bbbb"]), "evt_1", second(1000), b"{}");
        assert_eq!(verdict(&["aaaa"], 1000, &signed, b"{}"), Ok(()));
        assert_eq!(verdict(&["cccc", "bbbb"], 1000, &signed, b"{}"), Ok(()));
        assert_eq!(verdict(&["cccc"], 1000, &signed, b"{}"), Err(VerifyError::NoMatch));
        assert_eq!(verdict(&[], 1000, &signed, b"{}"), Err(VerifyError::NoMatch));
    }

    #[test]
    fn five_minutes_are_allowed_in_either_direction() {
        let signed = sign(&secrets(&["aaaa"]), "evt_1", second(1000), b"{}");
        let outside = Err(VerifyError::OutsideTolerance { seconds: 301 });
        for (now, expected) in [(699, &outside), (700, &Ok(())), (1300, &Ok(())), (1301, &outside)]
        {
            assert_eq!(&verdict(&["aaaa"], now, &signed, b"{}"), expected, "at {now}");
        }
    }

    #[test]
    fn a_changed_header_is_refused_by_cause() {
        let verifier = Verifier::new(secrets(&["aaaa"])).at(second(1000));
        let signed = sign(&secrets(&["aaaa"]), "evt_1", second(1000), b"{}");
        let header = &signed.services;
        for (changed, error) in [
            ("", VerifyError::NoTimestamp),
            (&header.replace("t=1000", "t=soon"), VerifyError::NoTimestamp),
            (&header.replace("t=1000", "t=1001"), VerifyError::NoMatch),
            (&header.replace("v1=", "v0="), VerifyError::NoSignature),
            (&header[..header.len() - 2], VerifyError::NoSignature),
        ] {
            assert_eq!(verifier.verify(changed, b"{}"), Err(error), "{changed:?}");
        }
        let other_id = verifier.verify_standard("evt_2", "1000", &signed.standard, b"{}");
        assert_eq!(other_id, Err(VerifyError::NoMatch));
    }

    proptest! {
        #[test]
        fn only_the_signed_bytes_verify(mut body in prop::collection::vec(any::<u8>(), 1..200), at: prop::sample::Index, bit in 0..8_u8) {
            let signed = sign(&secrets(&["aaaa"]), "evt_1", second(1000), &body);
            prop_assert_eq!(verdict(&["aaaa"], 1000, &signed, &body), Ok(()));
            *at.get_mut(&mut body) ^= 1_u8 << bit;
            prop_assert_eq!(verdict(&["aaaa"], 1000, &signed, &body), Err(VerifyError::NoMatch));
        }
    }
}
