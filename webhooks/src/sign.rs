//! Signing. Every attempt carries both schemes, so that a subscriber can use whichever verifier
//! its language already has, at the price of hashing the body twice.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::Mac;

use crate::{Secret, header};

/// The values of the headers that prove one attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signatures {
    /// For `services-signature`.
    pub services: String,
    /// For `webhook-id`.
    pub id: String,
    /// For `webhook-timestamp`.
    pub timestamp: String,
    /// For `webhook-signature`.
    pub standard: String,
}

impl Signatures {
    /// Each header's name and value.
    pub fn into_headers(self) -> impl Iterator<Item = (&'static str, String)> {
        [
            (header::SERVICES_SIGNATURE, self.services),
            (header::WEBHOOK_ID, self.id),
            (header::WEBHOOK_TIMESTAMP, self.timestamp),
            (header::WEBHOOK_SIGNATURE, self.standard),
        ]
        .into_iter()
    }
}

/// Signs `body`, the event `id`, with each of `secrets`, in both schemes.
pub fn sign(secrets: &[Secret], id: &str, now: SystemTime, body: &[u8]) -> Signatures {
    let timestamp = seconds_since_1970(now).to_string();
    let mut services = format!("t={timestamp}");
    let mut standard = String::new();
    for secret in secrets {
        services += ",v1=";
        services += &hex::encode(secret.services_mac(&timestamp, body).finalize().into_bytes());
        standard += if standard.is_empty() { "v1," } else { " v1," };
        let mac = secret.standard_mac(id, &timestamp, body).finalize();
        STANDARD.encode_string(mac.into_bytes(), &mut standard);
    }
    Signatures { services, id: id.to_owned(), timestamp, standard }
}

pub(crate) fn seconds_since_1970(moment: SystemTime) -> u64 {
    moment.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The expected values come from Python's `hmac` module.
    #[test]
    fn both_schemes_agree_with_another_implementation() {
        let secrets = ["whsec_abcd", "whsec_WXYZ0123"].map(|text| text.parse().unwrap());
        let now = UNIX_EPOCH + Duration::from_millis(1_800_000_000_999);
        let signed = sign(&secrets, "evt_1", now, r#"{"note":"🦀 <&> \\"}"#.as_bytes());
        assert_eq!(signed.timestamp, "1800000000");
        assert_eq!(
            signed.services,
            "t=1800000000,v1=17995dff4ff6eacc6ef6390dd78dc008076354661e0e200bdb64eb760fd37b0b,\
             v1=a1c632ebc29ea296ba3ccb3a8a025863c71398e0f6c1eda905906fe56ca0337c"
        );
        assert_eq!(
            signed.standard,
            "v1,7Ltp1aLpB3GQkVpRyBhEsWLV8EAWX8MxwfD/bSL+1h4= \
             v1,OvqcPLyshnRICppOZ9hBQW8D4kldavkO8wpQDtZ/1Ug="
        );
    }
}
