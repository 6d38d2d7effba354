//! What a Service's jobs are about, and the dated obligations that they leave on it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Service, Shown, Span, check::integer};
use crate::ClockOwner;

/// A buyer's jobs share a subject when they have the same `kind` and the same value in their `key`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubjectKey {
    pub kind: String,
    /// A required field of the input.
    pub key: String,
}

impl SubjectKey {
    /// The value in an input that fits its Service, without the spaces around it.
    pub fn value_in(&self, input: &Map<String, Value>) -> Option<String> {
        match input.get(&self.key)? {
            Value::String(text) => Some(text.trim().into()),
            number => integer(number).map(|it| it.to_string()),
        }
    }
}

/// The clock that a step starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Obligation {
    pub label: String,
    pub due: Due,
    /// How long before it is due each reminder comes.
    pub remind: Vec<Span>,
    pub choices: Vec<String>,
    pub owner: ClockOwner,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Due {
    /// This long after the step.
    After(Span),
    /// On the date in a field of the input, or of an earlier step's result.
    On(Shown),
}

impl Service {
    /// Each clock step that takes its date from `source`, and the field that has it.
    pub fn dates_taken_from(&self, source: &str) -> impl Iterator<Item = (&str, &str)> {
        self.steps.iter().filter_map(move |step| {
            let date = step.action.date().filter(|date| date.source == source)?;
            Some((step.id.as_str(), date.field.as_deref()?))
        })
    }
}
