//! A pass over JSON that checks its field names and builds nothing. Parsing into a `Value` would
//! silently keep the last of two amounts with one name.

use std::{collections::HashSet, fmt};

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::arguments::excerpt;

/// serde_json parses the text under this name as more JSON, which no limit on nesting has seen.
const RESERVED: &str = "$serde_json::private::RawValue";

/// serde_json hands over a fraction as an object with this one name, and so would read a caller's
/// object of that shape as a number.
const NUMBER: &str = "$serde_json::private::Number";

/// The value under [`NUMBER`]. The parser's own comes as an owned string, and a caller's never does.
struct ParsedNumber;

impl<'de> DeserializeSeed<'de> for ParsedNumber {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Visitor<'_> for ParsedNumber {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nothing, since the name {NUMBER} is reserved")
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Err(Error::custom(format!("the name {NUMBER} is reserved")))
    }

    fn visit_string<E>(self, _: String) -> Result<(), E> {
        Ok(())
    }
}

/// Any JSON in which no object has a name twice, or a reserved one.
pub struct PlainNames;

impl<'de> Deserialize<'de> for PlainNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for PlainNames {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some(name) = fields.next_key::<String>()? {
            if name == NUMBER {
                fields.next_value_seed(ParsedNumber)?;
                continue;
            }
            fields.next_value::<Self>()?;
            if name == RESERVED {
                return Err(Error::custom(format!("the name {RESERVED} is reserved")));
            }
            if let Some(name) = seen.replace(name) {
                return Err(Error::custom(format!("{} is given twice", excerpt(&name))));
            }
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self) = items.next_element()? {}
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}
