//! Argument types that carry their own limits, in both their schema and their refusal.

use std::{borrow::Cow, ops::Deref, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;
use tokio::time::Instant;

/// The input of an operation that takes no arguments.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

/// The input of an operation that takes only the id in its path.
#[derive(Deserialize, JsonSchema)]
pub struct ById<I> {
    pub id: I,
}

/// The input of a list.
#[derive(Deserialize, JsonSchema)]
pub struct Paging<I> {
    /// How many to list: 20 unless given.
    pub limit: Option<Limit>,
    /// The last id of the page before.
    pub starting_after: Option<I>,
}

macro_rules! schema {
    ($schema:tt) => {
        fn schema_name() -> Cow<'static, str> {
            std::any::type_name::<Self>().into()
        }

        fn inline_schema() -> bool {
            true
        }

        fn json_schema(_: &mut SchemaGenerator) -> Schema {
            json_schema!($schema)
        }
    };
}

/// A whole number from `MIN` to `MAX`.
#[derive(Debug, Clone, Copy)]
pub struct Whole<const MIN: i64, const MAX: i64>(pub i64);

pub type Limit = Whole<1, 100>;
pub type AfterSeq = Whole<0, { i64::MAX }>;

impl<const MAX: i64> Whole<1, MAX> {
    /// As the length of a page.
    pub fn or_default(limit: Option<Self>) -> usize {
        limit.map_or(20, |limit| limit.0 as usize)
    }
}

impl<'de, const MIN: i64, const MAX: i64> Deserialize<'de> for Whole<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        // JSON has one kind of number, so 20.0 is as whole as 20.
        let rounded = value.as_f64().filter(|it| it.fract() == 0.0).map(|it| it as i64);
        let whole = value.as_i64().or(rounded).filter(|it| (MIN..=MAX).contains(it));
        whole.map(Self).ok_or_else(|| match MAX {
            i64::MAX => Error::custom(format_args!("expected a whole number, {MIN} or more")),
            _ => Error::custom(format_args!("expected a whole number from {MIN} to {MAX}")),
        })
    }
}

impl<const MIN: i64, const MAX: i64> JsonSchema for Whole<MIN, MAX> {
    schema!({ "type": "integer", "minimum": MIN, "maximum": MAX });
}

/// Text that is not blank, of at most `MAX` characters.
#[derive(Debug, Clone)]
pub struct Text<const MAX: usize>(pub String);

pub const KEY_CHARACTERS_MAX: usize = 255;
/// A key, a name or a reference. The space around one is no part of it.
pub type Label = Text<KEY_CHARACTERS_MAX>;
/// A note, a reason or a message.
pub type Prose = Text<100_000>;

impl<const MAX: usize> Text<MAX> {
    pub fn new(text: String) -> Result<Self, String> {
        let text = if MAX == KEY_CHARACTERS_MAX { text.trim().into() } else { text };
        let fits = !text.trim().is_empty() && text.chars().count() <= MAX;
        fits.then_some(Self(text)).ok_or_else(|| format!("expected text of 1 to {MAX} characters"))
    }
}

impl<const MAX: usize> Deref for Text<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de, const MAX: usize> Deserialize<'de> for Text<MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(String::deserialize(deserializer)?).map_err(Error::custom)
    }
}

impl<const MAX: usize> JsonSchema for Text<MAX> {
    schema!({ "type": "string", "minLength": 1, "maxLength": MAX });
}

/// Seconds that a call may wait for something to happen. More than the limit is taken as the limit.
#[derive(Debug, Clone, Copy)]
pub struct Wait(pub Duration);

impl Wait {
    pub const MAX: Self = Self(Duration::from_secs(50));

    /// When a call that starts now stops waiting.
    pub fn deadline(wait: Option<Self>) -> Instant {
        Instant::now() + wait.map_or(Duration::ZERO, |wait| wait.0)
    }
}

impl<'de> Deserialize<'de> for Wait {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let seconds = Value::deserialize(deserializer)?.as_f64().filter(|it| *it >= 0.0);
        let seconds = seconds.ok_or_else(|| Error::custom("expected seconds, 0 or more"))?;
        Ok(Self(Duration::from_secs_f64(seconds.abs().min(Self::MAX.0.as_secs_f64()))))
    }
}

impl JsonSchema for Wait {
    schema!({ "type": "number", "minimum": 0 });
}

/// An argument, with `#[serde(default)]`, for which null is not the same as leaving it out. Only
/// leaving it out gives `None`: `Given<Dollars>` refuses null, and `Given<Option<Dollars>>` takes it.
#[derive(Debug, Clone, Copy)]
pub struct Given<T>(pub Option<T>);

/// Marks a [`Given`] in its schema.
pub const NULL_IS_NOT_ABSENT: &str = "x-null-is-not-absent";

impl<T> Default for Given<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Given<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|given| Self(Some(given)))
    }
}

impl<T: JsonSchema> JsonSchema for Given<T> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = generator.subschema_for::<T>();
        schema.insert(NULL_IS_NOT_ABSENT.into(), true.into());
        schema
    }
}
