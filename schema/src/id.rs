//! Ids: a prefix that names the object, then a UUID in hex.
//!
//! Each id starts with 48 ordered bits, so that indexes grow at one end, and ends with 74 random
//! bits, so that no id can be guessed from its neighbours.

use std::{borrow::Cow, fmt, str::FromStr};

use postgres_types::{FromSql, ToSql};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::{Builder, Uuid};

use crate::{Seq, Timestamp, text::deserialize_parsed};

/// The random part of an id.
pub type Entropy = [u8; 10];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected an id that starts with {prefix}_")]
pub struct MalformedId {
    prefix: &'static str,
}

/// What every kind of id can do.
pub trait Id: Copy + From<Uuid> + Into<Uuid> + FromStr<Err = MalformedId> + fmt::Display {
    const PREFIX: &'static str;
    /// What a person calls the thing that it names.
    const NOUN: &'static str;

    fn new(now: Timestamp, entropy: &Entropy) -> Self {
        Builder::from_unix_timestamp_millis(now.millis().unsigned_abs(), entropy).into_uuid().into()
    }

    fn random() -> Self {
        Self::new(Timestamp::now(), &rand::random())
    }
}

fn parse(prefix: &'static str, text: &str) -> Result<Uuid, MalformedId> {
    text.trim()
        .strip_prefix(prefix)
        .and_then(|rest| rest.strip_prefix('_'))
        .filter(|hex| hex.len() == uuid::fmt::Simple::LENGTH)
        .and_then(|hex| Uuid::try_parse(hex).ok())
        .ok_or(MalformedId { prefix })
}

/// Calls `write` with an id's text, built on the stack: an answer holds many ids.
fn with_text<T>(prefix: &str, uuid: Uuid, write: impl FnOnce(&str) -> T) -> T {
    let mut buffer = [b'_'; 48];
    let length = prefix.len() + 1 + uuid::fmt::Simple::LENGTH;
    buffer[..prefix.len()].copy_from_slice(prefix.as_bytes());
    uuid.simple().encode_lower(&mut buffer[prefix.len() + 1..]);
    write(str::from_utf8(&buffer[..length]).expect("a prefix and hex digits are ASCII"))
}

macro_rules! ids {
    ($($name:ident = $prefix:literal, $noun:literal;)*) => {$(
        #[doc = concat!("Names one ", $noun, ": `", $prefix, "_…`.")]
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ToSql, FromSql)]
        #[postgres(transparent)]
        pub struct $name(Uuid);

        impl Id for $name {
            const PREFIX: &'static str = $prefix;
            const NOUN: &'static str = $noun;
        }

        impl From<Uuid> for $name {
            fn from(uuid: Uuid) -> Self {
                Self(uuid)
            }
        }

        impl From<$name> for Uuid {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl FromStr for $name {
            type Err = MalformedId;

            fn from_str(text: &str) -> Result<Self, MalformedId> {
                parse($prefix, text).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                with_text($prefix, self.0, |text| f.write_str(text))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                with_text($prefix, self.0, |text| serializer.serialize_str(text))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserialize_parsed(deserializer, concat!("an id such as ", $prefix, "_…"))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "pattern": concat!("^", $prefix, "_") })
            }
        }
    )*};
}

ids! {
    AskId = "ask", "ask";
    BuyerId = "buy", "buyer";
    ClockId = "clk", "clock";
    EventId = "evt", "event";
    FileId = "file", "file";
    JobId = "job", "job";
    KeyId = "key", "key";
    LedgerId = "ldg", "ledger";
    LoginId = "lgn", "sign-in link";
    MemberId = "mem", "member";
    MessageId = "msg", "message";
    ReceiptId = "rcp", "receipt";
    RequestId = "req", "request";
    SubjectId = "sbj", "subject";
    SubscriptionId = "sub", "subscription";
    TaskId = "tsk", "task";
    TestClockId = "tc", "test clock";
    ValueDigest = "dig", "subject's value";
    WatchId = "wch", "watch";
    WorkId = "wrk", "claim";
}

/// An event's id starts with its seq, so finding an event by id needs no index.
impl EventId {
    const SEQ_SHIFT: u32 = 128 - 48;

    pub fn at(seq: Seq, entropy: &Entropy) -> Self {
        let mut bytes = (u128::from(seq.unsigned_abs()) << Self::SEQ_SHIFT).to_be_bytes();
        bytes[6..].copy_from_slice(entropy);
        Self(Builder::from_custom_bytes(bytes).into_uuid())
    }

    /// Where the event is, if the log has it: compare the id of the event found there.
    pub fn seq(self) -> Seq {
        (self.0.as_u128() >> Self::SEQ_SHIFT) as Seq
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_survives_its_text() {
        let id = JobId::random();
        assert_eq!(id.to_string().parse(), Ok(id));
        assert_eq!(format!(" {id}\n").parse(), Ok(id));
    }

    #[test]
    fn an_id_of_another_kind_or_spelling_is_malformed() {
        let id = JobId::random();
        assert!(id.to_string().parse::<BuyerId>().is_err());
        assert!(format!("job_{}", Uuid::from(id).hyphenated()).parse::<JobId>().is_err());
        assert!("job_".parse::<JobId>().is_err());
    }

    #[test]
    fn an_event_id_knows_its_seq() {
        for seq in [1, 255, 1 << 40] {
            assert_eq!(EventId::at(seq, &[0xff; 10]).seq(), seq);
        }
    }
}
