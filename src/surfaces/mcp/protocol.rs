//! JSON-RPC 2.0, and the versions of MCP.
//!
//! A message is read once, down to a call's arguments, which stay as text for the registry to read as
//! it reads an HTTP body. An answer's JSON is wrapped as text too, and never parsed into values.

use std::{borrow::Cow, fmt::Display};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use crate::rules;

/// The version that has no `initialize`: each request says which version it is and who asks.
pub const STATELESS: &str = "2026-07-28";
/// The versions that open with `initialize`, newest first.
pub const HANDSHAKES: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const BATCH_MESSAGES_MAX: usize = 100;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
/// Before the stateless version, which uses `INVALID_PARAMS`.
pub const RESOURCE_NOT_FOUND: i32 = -32002;
pub const HEADER_MISMATCH: i32 = -32020;
const UNSUPPORTED_VERSION: i32 = -32022;

pub fn versions() -> Vec<&'static str> {
    [STATELESS].into_iter().chain(HANDSHAKES).collect()
}

/// The version that `initialize` answers with.
pub fn negotiate(asked: Option<&str>) -> &'static str {
    HANDSHAKES.into_iter().find(|known| Some(*known) == asked).unwrap_or(HANDSHAKES[0])
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Era {
    Handshake,
    Stateless,
}

impl Era {
    pub fn of(version: &str) -> Outcome<Self> {
        match version {
            STATELESS => Ok(Self::Stateless),
            _ if HANDSHAKES.contains(&version) => Ok(Self::Handshake),
            _ => {
                let message = format!("Use one of these MCP versions: {}.", versions().join(", "));
                let data = json!({ "supported": versions(), "requested": version });
                Err(Error::bad_request(UNSUPPORTED_VERSION, message).with(data))
            }
        }
    }

    /// A result's JSON, with the fields that this era adds to it.
    pub fn result(self, mut result: Value, ttl_milliseconds: Option<u64>) -> String {
        if self == Self::Stateless {
            result["resultType"] = "complete".into();
            if let Some(ttl) = ttl_milliseconds {
                result["ttlMs"] = ttl.into();
                // Even the tools depend on the key, which may pin a version.
                result["cacheScope"] = "private".into();
            }
        }
        result.to_string()
    }
}

pub type Outcome<T> = Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub code: i32,
    pub message: String,
    pub data: Option<Box<Value>>,
    /// Over HTTP.
    pub status: u16,
}

impl Error {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None, status: 200 }
    }

    pub fn bad_request(code: i32, message: impl Into<String>) -> Self {
        Self { status: 400, ..Self::new(code, message) }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::bad_request(INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(INVALID_PARAMS, message)
    }

    /// A refusal, where the method's result has no place for one.
    pub fn refused(status: u16, refusal: Value) -> Self {
        let code = if status >= 500 { INTERNAL_ERROR } else { INVALID_PARAMS };
        let text = |name: &str| refusal[name].as_str().unwrap_or_default();
        Self::new(code, format!("{}: {}", text("code"), text("reason"))).with(refusal)
    }

    pub fn with(self, data: Value) -> Self {
        Self { data: Some(Box::new(data)), ..self }
    }

    pub fn response(&self, id: impl Display) -> String {
        let mut error = json!({ "code": self.code, "message": self.message });
        if let Some(data) = &self.data {
            error["data"] = (**data).clone();
        }
        format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
    }
}

impl From<rules::Error> for Error {
    fn from(refusal: rules::Error) -> Self {
        Self::refused(
            refusal.status(),
            json!({ "code": refusal.code(), "reason": refusal.reason() }),
        )
    }
}

/// `id` and `result` are JSON.
pub fn response(id: &str, result: &str) -> String {
    [r#"{"jsonrpc":"2.0","id":"#, id, r#","result":"#, result, "}"].concat()
}

pub fn notification(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()
}

/// A message as a server-sent event.
pub fn event(message: &str) -> Bytes {
    ["data: ", message, "\n\n"].concat().into()
}

/// What a body or a line holds.
pub enum Incoming<'a> {
    One(&'a str),
    Batch(Vec<&'a str>),
}

impl<'a> Incoming<'a> {
    pub fn read(bytes: &'a [u8]) -> Outcome<Self> {
        let text = str::from_utf8(bytes).map_err(not_json)?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        if !text.starts_with('[') {
            return Ok(Self::One(text));
        }
        let messages: Vec<&RawValue> = serde_json::from_str(text).map_err(not_json)?;
        if !(1..=BATCH_MESSAGES_MAX).contains(&messages.len()) {
            return Err(Error::invalid_request(format!(
                "This batch has {} messages, and none was run. Send 1 to {BATCH_MESSAGES_MAX} at a time.",
                messages.len()
            )));
        }
        Ok(Self::Batch(messages.into_iter().map(RawValue::get).collect()))
    }
}

const EXAMPLE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;

fn not_json(cause: impl Display) -> Error {
    let message = format!("This is not JSON: {cause}. Send a message such as {EXAMPLE}");
    Error::bad_request(PARSE_ERROR, message)
}

/// A request, a notification, or a client's response.
#[derive(Deserialize)]
pub struct Message<'a> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    #[serde(default, borrow, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(default, borrow, deserialize_with = "null_as_empty")]
    pub params: Params<'a>,
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// The parameters of every method, since no two give one name different types.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase")]
pub struct Params<'a> {
    #[serde(rename = "_meta", default, deserialize_with = "null_as_empty")]
    pub meta: Meta,
    pub name: Option<String>,
    #[serde(borrow)]
    pub arguments: Option<&'a RawValue>,
    pub uri: Option<String>,
    pub cursor: Option<String>,
    pub protocol_version: Option<String>,
    pub capabilities: Option<Capabilities>,
    pub input_responses: Option<IgnoredAny>,
    pub notifications: Option<NotificationFilter>,
    pub request_id: Option<&'a RawValue>,
}

#[derive(Deserialize, Default)]
pub struct Meta {
    #[serde(rename = "progressToken")]
    pub progress_token: Option<Value>,
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<Capabilities>,
}

#[derive(Deserialize)]
pub struct Capabilities {
    elicitation: Option<Value>,
}

impl Capabilities {
    pub fn has_url_elicitation(&self) -> bool {
        self.elicitation.as_ref().is_some_and(|modes| modes["url"].is_object())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NotificationFilter {
    #[serde(default)]
    pub resource_subscriptions: Vec<String>,
}

fn even_if_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

fn null_as_empty<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
    json: D,
) -> Result<T, D::Error> {
    Option::deserialize(json).map(Option::unwrap_or_default)
}

fn is_id(id: &RawValue) -> bool {
    id.get().starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9'))
}

impl<'a> Message<'a> {
    /// A failure comes with the id to answer it under.
    pub fn read(text: &'a str) -> Result<Self, (&'a str, Error)> {
        let cause = match serde_json::from_str::<Self>(text) {
            Ok(_) if !text.starts_with('{') => "it is not an object".into(),
            Ok(message) => match message.flaw() {
                None => return Ok(message),
                Some(flaw) => flaw.into(),
            },
            Err(error) => error.to_string(),
        };
        Err(Self::diagnose(text, &cause))
    }

    fn flaw(&self) -> Option<&'static str> {
        let is_response = self.result.is_some() || self.error.is_some();
        match () {
            () if self.jsonrpc != "2.0" => Some("jsonrpc must be \"2.0\""),
            () if is_response && self.method.is_none() => None,
            () if self.method.is_none() => Some("it has no method"),
            () if !self.id.is_none_or(is_id) => Some("id must be text or a number"),
            () => None,
        }
    }

    /// Reads a bad message again, loosely, to find its id and which part is at fault.
    fn diagnose(text: &'a str, cause: &str) -> (&'a str, Error) {
        type Members<'a> = indexmap::IndexMap<String, &'a RawValue>;
        if let Err(error) = serde_json::from_str::<&RawValue>(text) {
            return ("null", not_json(error));
        }
        let members = serde_json::from_str::<Members>(text).unwrap_or_default();
        let id = members.get("id").filter(|id| is_id(id)).map_or("null", |id| id.get());
        let params = members.get("params").map_or("null", |params| params.get());
        let error = match serde_path_to_error::deserialize::<_, Option<Params>>(
            &mut serde_json::Deserializer::from_str(params),
        ) {
            Err(error) => {
                Error::invalid_params(format!("Correct params: {:.300}.", error.to_string()))
            }
            Ok(_) => Error::invalid_request(format!(
                "This is not a JSON-RPC message: {cause:.300}. Send one such as {EXAMPLE}"
            )),
        };
        (id, error)
    }

    /// A request's id, as JSON. Other messages get no answer.
    pub fn id(&self) -> Option<&'a str> {
        self.id.filter(|_| self.method.is_some()).map(RawValue::get)
    }

    pub fn method(&self) -> &str {
        self.method.as_deref().unwrap_or_default()
    }

    /// The tool, prompt or resource that it is about, for the methods that have one.
    pub fn subject(&self) -> Option<&str> {
        match self.method() {
            "tools/call" | "prompts/get" => self.params.name.as_deref(),
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
                self.params.uri.as_deref()
            }
            _ => None,
        }
    }

    /// `parameter` is its name under this method.
    pub fn require_subject(&self, parameter: &str) -> Outcome<&str> {
        let missing =
            || Error::invalid_params(format!("{} needs params.{parameter}.", self.method()));
        self.subject().ok_or_else(missing)
    }
}
