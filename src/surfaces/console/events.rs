//! An event as one line of a timeline or of the feed.

use jobledger_schema::{
    BuyerId, EventId, JobId, KeyId, Seq, Timestamp, Transfer,
    event::{By, EventType},
};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::text::Moment;

const DETAIL_CHARACTERS_MAX: usize = 200;
/// Fields that have a column of their own, or that say nothing to a person.
const NOT_DETAILS: [&str; 7] =
    ["by", "status", "amount_usd", "amount_cents", "work", "lease_seconds", "api_key"];

#[derive(Deserialize)]
pub struct Event {
    pub id: EventId,
    pub seq: Seq,
    #[serde(rename = "type")]
    pub kind: EventType,
    pub created: Timestamp,
    pub job: Option<JobId>,
    pub buyer: Option<BuyerId>,
    pub actor: Option<KeyId>,
    #[serde(default)]
    pub transfers: Vec<Transfer>,
    #[serde(default)]
    pub synthetic: bool,
    pub data: Data,
}

impl Event {
    /// `payment`, of `payment.charged`.
    pub fn family(&self) -> &str {
        self.kind.as_str().split('.').next().unwrap_or_default()
    }
}

/// The part of an event's `data` that fits a line, so that a page holds no large input in memory.
pub struct Data {
    pub by: By,
    pub details: Vec<(String, String)>,
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Map::deserialize(deserializer)?;
        let by = By::deserialize(fields.get("by").unwrap_or_default());
        let details = fields.iter().filter(|(name, _)| !NOT_DETAILS.contains(&name.as_str()));
        let details =
            details.filter_map(|(name, value)| Some((name.replace('_', " "), brief(name, value)?)));
        Ok(Self { by: by.map_err(serde::de::Error::custom)?, details: details.collect() })
    }
}

fn brief(name: &str, value: &Value) -> Option<String> {
    // A person's own text stays as it was typed, even if it reads as a time.
    let is_time = ["_at", "_time", "_until", "_start", "_end"].iter().any(|it| name.ends_with(it));
    match value {
        Value::String(text) => Some(match text.char_indices().nth(DETAIL_CHARACTERS_MAX) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None if is_time => {
                text.parse().map_or_else(|_| text.clone(), |at: Timestamp| at.minute())
            }
            None => text.clone(),
        }),
        Value::Number(_) | Value::Bool(true) => Some(value.to_string()),
        _ => None,
    }
}
