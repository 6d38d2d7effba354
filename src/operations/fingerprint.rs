//! Telling a retry from a different call, without keeping what either one sent.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, value::RawValue};
use sha2::{Digest, Sha256};

/// Only a caller's own two calls are compared, so this guards against chance and nothing worse.
const DIGEST_BYTES: usize = 6;

/// An object with the digest of each of `arguments`.
pub fn of<'a>(
    arguments: impl Iterator<Item = (&'a str, &'a Value)>,
) -> serde_json::Result<Box<RawValue>> {
    let digests = arguments.map(|(name, value)| (name, digest(value)));
    serde_json::value::to_raw_value(&digests.collect::<BTreeMap<_, _>>())
}

/// The name of an argument in which two calls differ.
pub fn difference(one: &RawValue, other: &RawValue) -> serde_json::Result<Option<String>> {
    let parse = |it: &RawValue| serde_json::from_str::<BTreeMap<String, String>>(it.get());
    let (one, other) = (parse(one)?, parse(other)?);
    Ok(one.keys().chain(other.keys()).find(|name| one.get(*name) != other.get(*name)).cloned())
}

/// Equal for equal JSON values, whatever their spacing, field order or spelling of numbers.
fn digest(value: &Value) -> String {
    fn feed_text(hash: &mut Sha256, kind: u8, text: &str) {
        hash.update([kind]);
        hash.update((text.len() as u64).to_be_bytes());
        hash.update(text);
    }
    fn feed(hash: &mut Sha256, value: &Value) {
        match value {
            Value::Null => hash.update("n"),
            Value::Bool(truth) => hash.update(if *truth { "t" } else { "f" }),
            Value::Number(number) => feed_text(hash, b'#', &canonical_number(number.as_str())),
            Value::String(text) => feed_text(hash, b'"', text),
            Value::Array(items) => {
                hash.update("[");
                items.iter().for_each(|item| feed(hash, item));
                hash.update("]");
            }
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().collect();
                members.sort_unstable_by_key(|(name, _)| *name);
                hash.update("{");
                for (name, member) in members {
                    feed_text(hash, b':', name);
                    feed(hash, member);
                }
                hash.update("}");
            }
        }
    }
    let mut hash = Sha256::new();
    feed(&mut hash, value);
    BASE64_URL_SAFE_NO_PAD.encode(&hash.finalize()[..DIGEST_BYTES])
}

/// A JSON number as its significant digits and a power of ten: 49, 49.0 and 4.9e1 are all `49e0`.
fn canonical_number(text: &str) -> String {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let Ok(exponent) = exponent.parse::<i32>() else { return text.into() };
    let (sign, mantissa) = mantissa.strip_prefix('-').map_or(("", mantissa), |rest| ("-", rest));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let trimmed = digits.trim_end_matches('0');
    let power = i64::from(exponent) + whole.len() as i64 - trimmed.len() as i64;
    match trimmed.trim_start_matches('0') {
        "" => "0".into(),
        significant => format!("{sign}{significant}e{power}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest_of(json: &str) -> String {
        digest(&json.parse().unwrap())
    }

    #[test]
    fn equal_values_have_one_digest_however_they_are_spelled() {
        let plain = digest_of(r#"{"a":49,"b":[0,"é",0.5]}"#);
        assert_eq!(digest_of(r#"{ "b": [-0.0, "\u00e9", 5e-1], "a": 4.90E1 }"#), plain);
    }

    #[test]
    fn different_values_have_different_digests() {
        let values = [
            "49",
            "490",
            "4.9",
            "-49",
            "\"49\"",
            "[49]",
            "[[],[]]",
            "[[[]]]",
            "null",
            "{}",
            "[]",
            r#"{"a":"b"}"#,
            r#"["a","b"]"#,
            r#"["ab"]"#,
            "9007199254740993",
            "9007199254740992",
        ];
        let digests: std::collections::HashSet<_> = values.map(digest_of).into();
        assert_eq!(digests.len(), values.len());
    }

    #[test]
    fn digests_are_stored_so_they_never_change() {
        assert_eq!(digest_of(r#"{"a":[49,"é",null,true]}"#), "w69uLh4H");
    }
}
