//! A caller's JSON, kept as text: an input may be a megabyte, and is seldom looked into.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

/// Any JSON value.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl From<Box<RawValue>> for Json {
    fn from(json: Box<RawValue>) -> Self {
        Self(json)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

/// A JSON object.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Box<RawValue>")]
pub struct Object(Box<RawValue>);

impl TryFrom<Box<RawValue>> for Object {
    type Error = &'static str;

    fn try_from(json: Box<RawValue>) -> Result<Self, Self::Error> {
        if json.get().starts_with('{') { Ok(Self(json)) } else { Err("expected an object") }
    }
}

macro_rules! unparsed {
    ($($name:ident is $parsed:ty;)*) => {$(
        impl $name {
            pub fn text(&self) -> &str {
                self.0.get()
            }

            pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
                serde_json::from_str(self.text())
            }
        }

        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                <$parsed>::json_schema(generator)
            }
        }
    )*};
}

unparsed! {
    Json is Value;
    Object is Map<String, Value>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_keeps_its_text_and_is_nothing_else() {
        let text = r#"{"b":1.50,"a":[]}"#;
        let object: Object = serde_json::from_str(&format!(" {text}")).unwrap();
        assert_eq!(serde_json::to_string(&object).unwrap(), text);
        assert_eq!(object.parse::<Map<_, _>>().unwrap().len(), 2);
        for other in ["null", "[]", r#""{""#] {
            assert!(serde_json::from_str::<Object>(other).is_err(), "{other}");
            assert_eq!(serde_json::from_str::<Json>(other).unwrap().text(), other);
        }
    }
}
