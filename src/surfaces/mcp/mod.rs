//! The Model Context Protocol: the operations as tools, jobs as resources, and a prompt for each Service.
//!
//! Nothing is kept between requests, so any node can answer any of them. What a session needs, such
//! as a subscription or a client's capabilities under `initialize`, lives in the stdio relay, which is
//! itself a client of `/mcp`.

mod call;
mod challenge;
mod elicitation;
mod headers;
pub mod http;
pub mod instructions;
mod listen;
mod progress;
mod prompts;
mod protocol;
mod resources;
pub mod stdio;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use serde_json::{Map, Value, json};

use self::protocol::{Era, Error, Message, Outcome, STATELESS};
use crate::{
    operations::{self, AnyOperation, Credential, Node, Request, Response, Toolset, tools::Tools},
    rules::{self, Code},
};

/// How long a client may keep what only a new edition of the brand changes.
const BRAND_TTL_MILLISECONDS: u64 = 60_000;

/// Who sent a message, and what came with it.
#[derive(Clone)]
struct Client {
    node: Arc<Node>,
    credential: Credential,
    version: Option<String>,
    idempotency_key: Option<String>,
    toolset: Toolset,
    /// Whether its answer may be server-sent events.
    takes_streams: bool,
    /// Whether it is the relay of a session that takes URL elicitation.
    relays_elicitation: bool,
    is_relay: bool,
    is_another_sites_page: bool,
}

enum Answer {
    /// A result's JSON.
    Result(String),
    /// A result, and the answer of the operation behind it.
    Called(String, Response),
    /// Server-sent events: notifications, then the response.
    Stream(BoxStream<'static, Bytes>),
}

impl Client {
    async fn answer(&self, message: &Message<'_>, era: Era) -> Outcome<Answer> {
        let fresh = |result| era.result(result, Some(0));
        let lasting = |result| era.result(result, Some(BRAND_TTL_MILLISECONDS));
        let result = match (message.method(), era) {
            ("tools/call", _) => return self.call_tool(message, era).await,
            ("subscriptions/listen", Era::Stateless) => return self.listen(message).await,
            ("initialize", Era::Handshake) => self.initialize(message).await?.to_string(),
            ("ping", Era::Handshake) => "{}".into(),
            // Also without its `_meta`, as someone with curl would send it.
            ("server/discover", _) => {
                Era::Stateless.result(self.discover().await?, Some(BRAND_TTL_MILLISECONDS))
            }
            ("tools/list", _) => {
                lasting(json!({ "tools": self.tools().await?.definitions(self.toolset) }))
            }
            ("prompts/list", _) => lasting(prompts::list(&*self.tools().await?)),
            ("prompts/get", _) => era.result(prompts::get(&*self.tools().await?, message)?, None),
            ("resources/templates/list", _) => lasting(resources::templates(&*self.tools().await?)),
            ("resources/list", _) => fresh(self.list_resources(message).await?),
            ("resources/read", _) => fresh(self.read_resource(message, era).await?),
            (method, _) => return Err(Error::no_method(method, era)),
        };
        Ok(Answer::Result(result))
    }

    /// The brand as this caller would order from it. That is as public as `GET /`, so it takes no
    /// key that works.
    async fn tools(&self) -> rules::Result<Arc<Tools>> {
        let pin_of_key = match self.node.agent(&self.credential).await {
            Ok(agent) => agent.pinned_version,
            Err(refusal) if refusal.code() == Code::NotAllowed => return Err(refusal),
            Err(_) => None,
        };
        self.node.tools_at(self.version.as_deref().or(pin_of_key.as_deref())).await
    }

    async fn initialize(&self, message: &Message<'_>) -> Outcome<Value> {
        let tools = self.node.tools_at(None).await?;
        Ok(json!({
            "protocolVersion": protocol::negotiate(message.params.protocol_version.as_deref()),
            "serverInfo": server_info(&tools),
            "capabilities": { "tools": {}, "resources": {}, "prompts": {} },
            "instructions": instructions::write(&tools),
        }))
    }

    async fn discover(&self) -> Outcome<Value> {
        let tools = self.node.tools_at(None).await?;
        Ok(json!({
            "supportedVersions": protocol::versions(),
            "capabilities": { "tools": {}, "resources": { "subscribe": true }, "prompts": {} },
            "instructions": instructions::write(&tools),
            "_meta": { "io.modelcontextprotocol/serverInfo": server_info(&tools) },
        }))
    }

    /// Calls an operation, if the caller is a buyer.
    async fn call(
        &self,
        operation: &'static AnyOperation,
        arguments: rules::Result<Arguments>,
    ) -> Response {
        if let Err(refusal) = self.node.agent(&self.credential).await {
            return self.node.refuse(&refusal);
        }
        let request = Request {
            credential: self.credential.clone(),
            version: self.version.clone(),
            idempotency_key: self.idempotency_key.clone(),
            arguments,
            upload: None,
            range: None,
        };
        operations::call(&self.node, operation, request).await
    }
}

type Arguments = Map<String, Value>;

fn server_info(tools: &Tools) -> Value {
    json!({ "name": tools.brand.settings.name, "version": tools.brand.settings.version })
}

impl Error {
    fn no_method(method: &str, era: Era) -> Self {
        let advice = match (method, era) {
            ("resources/subscribe" | "resources/unsubscribe" | "subscriptions/listen", _) => {
                format!(
                    "To follow a job, call its get tool with wait, send subscriptions/listen under \
                     {STATELESS}, or send resources/subscribe over stdio."
                )
            }
            (_, Era::Handshake) => "Send initialize, then tools/list.".into(),
            (_, Era::Stateless) => "Send server/discover, then tools/list.".into(),
        };
        let message = format!("There is no method {method:.100} here. {advice}");
        let status = if era == Era::Stateless { 404 } else { 200 };
        Self { status, ..Self::new(protocol::METHOD_NOT_FOUND, message) }
    }
}
