//! An event as one line of a timeline or of the feed.
//!
//! The feed has no typed answer, since it is written straight from the stored text. So this reads an
//! event as any subscriber does.

use jobledger_schema::{
    BuyerId, Cents, EndedBecause, EventId, JobId, KeyId, Seq, Timestamp, Transfer, WaitingOn,
    event::{By, EventType},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{event_words, frame::Console, text::Moment};
use crate::{
    handlers::{events, selection::ListInput},
    operations::{List, input},
    rules::{self, Error},
    surfaces::pages::visit::{Result, Visit},
};

const JOB_EVENTS_PER_PAGE: i64 = 100;

/// Fields that have a column or a section of their own, or that say nothing to a person.
#[rustfmt::skip]
const NOT_DETAILS: &[&str] = &[
    "by", "status", "amount_usd", "amount_cents", "payment", "input", "metadata", "policy", "stamp",
    "lease_seconds", "api_key", "ask", "member", "receipt", "task", "work", "ended_because", "waiting_on",
];

#[derive(Deserialize)]
pub struct Event<Data = Actor> {
    pub id: EventId,
    pub seq: Seq,
    #[serde(rename = "type")]
    pub kind: EventType,
    pub created: Timestamp,
    pub job: Option<JobId>,
    pub buyer: Option<BuyerId>,
    pub actor: Option<KeyId>,
    pub actor_name: Option<String>,
    #[serde(default)]
    pub transfers: Vec<Transfer>,
    #[serde(default)]
    pub synthetic: bool,
    pub data: Data,
}

impl<Data: DeserializeOwned> Event<Data> {
    pub async fn list(visit: &Visit<'_>, input: ListInput) -> Result<List<Self>> {
        let List { data, has_more, url, head_seq, next_seq } =
            visit.call(&events::LIST, input).await?;
        let data = data.iter().map(|event| serde_json::from_str(event.text()).map_err(Error::from));
        Ok(List { data: data.collect::<rules::Result<_>>()?, has_more, url, head_seq, next_seq })
    }

    /// The page of a job's timeline that was asked for. It only looks, so its reader is no follower.
    pub async fn of_job(console: &Console<'_>, id: JobId) -> Result<List<Self>> {
        let input = ListInput {
            job: Some(id),
            after_event: console.frame.paging()?.starting_after,
            limit: Some(input::Whole(JOB_EVENTS_PER_PAGE)),
            seek: Some(true),
            ..Default::default()
        };
        Self::list(&console.visit, input).await
    }

    /// `payment`, of `payment.charged`.
    pub fn family(&self) -> &str {
        self.kind.as_str().split('.').next().unwrap_or_default()
    }
}

impl<Data: AsRef<Actor>> Event<Data> {
    /// What happened, in a few words and with nothing personal in them.
    pub fn in_words(&self) -> &'static str {
        let &Actor { ended_because, waiting_on, .. } = self.data.as_ref();
        let cause = ended_because.map(event_words::ended).or(waiting_on.map(event_words::waiting));
        cause.unwrap_or(event_words::happened(self.kind))
    }
}

/// All that the feed keeps of an event's `data`, so that it holds no large input in memory.
#[derive(Deserialize)]
pub struct Actor {
    pub by: By,
    pub intact_through: Option<Seq>,
    ended_because: Option<EndedBecause>,
    waiting_on: Option<WaitingOn>,
}

impl AsRef<Self> for Actor {
    fn as_ref(&self) -> &Self {
        self
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub struct Whole {
    pub by: By,
    actor: Actor,
    fields: Map<String, Value>,
}

impl AsRef<Actor> for Whole {
    fn as_ref(&self) -> &Actor {
        &self.actor
    }
}

impl TryFrom<Map<String, Value>> for Whole {
    type Error = serde_json::Error;

    fn try_from(fields: Map<String, Value>) -> serde_json::Result<Self> {
        let actor = Actor::deserialize(&fields)?;
        Ok(Self { by: actor.by, actor, fields })
    }
}

impl Event<Whole> {
    /// Null if its `data` has no such field.
    pub fn field(&self, name: &str) -> &Value {
        self.data.fields.get(name).unwrap_or_default()
    }

    /// The name that a party signed with.
    pub fn party(&self) -> Option<&str> {
        self.data.fields.get("name").filter(|_| self.kind == EventType::AskCompleted)?.as_str()
    }

    pub fn message(&self) -> Option<&str> {
        self.data.fields.get("text")?.as_str()
    }

    /// Each thing that it says, in full.
    pub fn details(&self) -> Vec<(String, String)> {
        let mut details = Vec::new();
        for (name, value) in &self.data.fields {
            let label = name.replace('_', " ");
            // A person's own text stays as it was typed, even if it reads as a time.
            let is_time =
                ["_at", "_time", "_until", "_start", "_end"].iter().any(|it| name.ends_with(it));
            match value.as_str().and_then(|text| text.parse::<Timestamp>().ok()) {
                _ if NOT_DETAILS.contains(&name.as_str()) || *value == false => {}
                // A worker's output is under the job's content.
                _ if name == "output" && self.kind != EventType::TaskCompleted => {}
                _ if let Some((label, cents)) =
                    label.strip_suffix(" cents").zip(value.as_i64()) =>
                {
                    details.push((label.into(), Cents(cents).to_string()));
                }
                Some(at) if is_time => details.push((label, at.minute())),
                _ => spread(label, value, &mut details),
            }
        }
        details
    }
}

/// Gives each value inside `value` a line, named by the way to it.
fn spread(name: String, value: &Value, details: &mut Vec<(String, String)>) {
    match value {
        Value::Null => {}
        Value::String(text) => details.push((name, text.clone())),
        Value::Bool(truth) => details.push((name, if *truth { "Yes" } else { "No" }.into())),
        Value::Number(number) => details.push((name, number.to_string())),
        Value::Array(items) => items.iter().for_each(|it| spread(name.clone(), it, details)),
        Value::Object(fields) => {
            fields.iter().for_each(|(field, it)| spread(format!("{name}: {field}"), it, details));
        }
    }
}
