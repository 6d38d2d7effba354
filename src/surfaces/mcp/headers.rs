//! The HTTP headers that repeat parts of a message, so that a gateway can route it unread.
//!
//! A gateway trusts them, so a message whose body says something else must not run.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::protocol::{
    CAPABILITIES_KEY, Era, Error, HEADER_MISMATCH, INVALID_PARAMS, Message, Outcome, VERSION_KEY,
};

pub const VERSION: &str = "MCP-Protocol-Version";
pub const METHOD: &str = "Mcp-Method";
pub const NAME: &str = "Mcp-Name";
/// What stands around a value that is not plain ASCII.
const ENCODED: (&str, &str) = ("=?base64?", "?=");

#[derive(Default)]
pub struct Headers<'r> {
    pub version: Option<&'r str>,
    pub method: Option<&'r str>,
    pub name: Option<&'r str>,
}

impl Headers<'_> {
    /// The era of a request that came with these headers.
    pub fn era(&self, message: &Message) -> Outcome<Era> {
        let meta = &message.params.meta;
        let era = match (meta.version.as_deref(), self.version) {
            (Some(version), header) => {
                require(VERSION, header, version)?;
                Era::of(version)?
            }
            // Its own parameter says which version it wants, and an unknown one is not an error.
            (None, _) if message.method() == "initialize" => Era::Handshake,
            (None, header) => header.map_or(Ok(Era::Handshake), Era::of)?,
        };
        if era == Era::Stateless {
            if meta.version.is_none() || meta.capabilities.is_none() {
                let message = format!("params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}.");
                return Err(Error::bad_request(INVALID_PARAMS, message));
            }
            require(METHOD, self.method, message.method())?;
            if let Some(subject) = message.subject() {
                require(NAME, self.name.and_then(decode).as_deref(), subject)?;
            }
        }
        Ok(era)
    }
}

fn require(name: &str, header: Option<&str>, in_body: &str) -> Outcome<()> {
    if header == Some(in_body) {
        return Ok(());
    }
    let message =
        format!("Send the header {name} with the same value as the body: {in_body:.100}.");
    Err(Error::bad_request(HEADER_MISMATCH, message))
}

/// The headers that a stateless request goes with.
pub fn of(message: &Message) -> Vec<(&'static str, String)> {
    let Some(version) = message.params.meta.version.as_deref() else { return Vec::new() };
    let values =
        [(VERSION, Some(version)), (METHOD, Some(message.method())), (NAME, message.subject())];
    values.into_iter().filter_map(|(name, value)| Some((name, encode(value?)))).collect()
}

fn encode(value: &str) -> String {
    match value.bytes().all(|byte| byte.is_ascii_graphic()) && !value.starts_with(ENCODED.0) {
        true => value.into(),
        false => [ENCODED.0, &STANDARD.encode(value), ENCODED.1].concat(),
    }
}

fn decode(value: &str) -> Option<String> {
    match value.strip_prefix(ENCODED.0).and_then(|rest| rest.strip_suffix(ENCODED.1)) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.into()),
    }
}
