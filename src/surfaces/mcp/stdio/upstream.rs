//! The relay's end of `POST /mcp`.

use bytes::BytesMut;
use jobledger_webhooks::dispatcher::explain_tls;
use reqwest::{
    Client, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use serde_json::Value;

use crate::{
    operations::Toolset,
    surfaces::mcp::{
        challenge,
        http::PATH,
        protocol::{Error, INTERNAL_ERROR, Outcome},
    },
};

#[derive(Clone)]
pub struct Upstream {
    http: Client,
    url: String,
}

impl Upstream {
    /// `http` sends the buyer's key. `server` may already end in `/mcp`.
    pub fn new(http: Client, server: &str, toolset: Toolset) -> Self {
        let server = server.strip_suffix(PATH).unwrap_or(server);
        Self { http, url: format!("{server}{PATH}?toolset={toolset}") }
    }

    pub(super) async fn send(
        &self,
        body: String,
        headers: Vec<(&str, String)>,
    ) -> Outcome<Messages> {
        let request = self.http.post(&self.url).header(CONTENT_TYPE, "application/json");
        let request = request.header(challenge::RELAY, "stdio");
        let request = request.header(ACCEPT, "application/json, text/event-stream").body(body);
        let request = headers.into_iter().fold(request, |it, (name, value)| it.header(name, value));
        let response = request.send().await.map_err(|error| {
            let chain = |error: reqwest::Error| format!("{:#}", anyhow::Error::from(error));
            let cause = explain_tls(&error).unwrap_or_else(|| chain(error.without_url()));
            let advice = "Check that the server runs, then send the call again with the same key.";
            Error::new(INTERNAL_ERROR, format!("No answer from {}: {cause}. {advice}", self.url))
        })?;
        let content_type = response.headers().get(CONTENT_TYPE);
        Ok(match response.status() {
            StatusCode::ACCEPTED => Messages::One(None),
            _ if content_type.is_some_and(|it| it == "text/event-stream") => {
                Messages::Events { response: Box::new(response), unread: BytesMut::new() }
            }
            status => {
                let body = response.text().await.map_err(|_| cut_short())?;
                Messages::One(Some(self.require_json_rpc(status, body)?))
            }
        })
    }

    /// A refusal of the whole request, or a proxy's error page, must not reach the client as it is.
    fn require_json_rpc(&self, status: StatusCode, body: String) -> Outcome<String> {
        if body.trim_start_matches('[').starts_with(r#"{"jsonrpc":"2.0""#) {
            return Ok(body);
        }
        Err(match body.parse::<Value>() {
            Ok(refusal) if refusal["type"] == "BLOCKED" => Error::refused(status.as_u16(), refusal),
            _ => Error::new(
                INTERNAL_ERROR,
                format!("{} answered {status}, and not in MCP.", self.url),
            ),
        })
    }
}

pub(super) fn cut_short() -> Error {
    let message = "The server's answer was cut short. Send the call again with the same key.";
    Error::new(INTERNAL_ERROR, message)
}

/// What one request was answered with.
pub(super) enum Messages {
    One(Option<String>),
    Events { response: Box<Response>, unread: BytesMut },
}

impl Messages {
    pub async fn next(&mut self) -> Option<Outcome<String>> {
        let (response, unread) = match self {
            Self::One(message) => return message.take().map(Ok),
            Self::Events { response, unread } => (response, unread),
        };
        let mut searched = 0;
        loop {
            while let Some(end) = memchr::memchr(b'\n', &unread[searched..]) {
                let line = unread.split_to(std::mem::take(&mut searched) + end + 1);
                if let Some(message) = line.strip_prefix(b"data: ") {
                    return Some(Ok(String::from_utf8_lossy(message.trim_ascii_end()).into()));
                }
            }
            searched = unread.len();
            match response.chunk().await {
                Ok(chunk) => unread.extend_from_slice(&chunk?),
                Err(_) => return Some(Err(cut_short())),
            }
        }
    }
}
