//! MCP, as a client without a library meets it. tests/suites/mcp has the official client.

mod brands;
mod models;
mod people;
mod protocol;
mod resources;
mod stdio;
mod streaming;
mod tools;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Client, order, text, with};

const STATELESS: &str = "2026-07-28";
const SERVICE: &str = "name = \"Note\"\nprice = 5\n[input]\ntopic = \"text\"\n";

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn tool_call(name: &str, arguments: Value) -> Value {
    request("tools/call", json!({"name": name, "arguments": arguments}))
}

/// The request as the stateless version has it, from a client with these capabilities.
fn stateless(mut request: Value, capabilities: Value) -> Value {
    let meta = &mut request["params"]["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
    meta["io.modelcontextprotocol/clientCapabilities"] = capabilities;
    request
}

/// The arguments with which `order_translation` orders.
fn translation() -> Value {
    with(order(), json!({"service": null}))
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| text(&item["name"])).collect()
}

fn words(result: &Value) -> &str {
    text(&result["content"][0]["text"])
}

#[track_caller]
fn result_of(answer: Answer) -> Value {
    let response = answer.expect(200);
    assert!(response.get("error").is_none(), "{response}");
    response["result"].clone()
}

/// Asserts a JSON-RPC error with this code, and gives its message.
#[track_caller]
fn error_of(response: &Value, code: i32) -> &str {
    assert_eq!(response["error"]["code"], code, "{response}");
    text(&response["error"]["message"])
}

impl Client {
    async fn rpc(&self, method: &str, params: Value) -> Value {
        result_of(self.post("/mcp", request(method, params)).await)
    }

    async fn tool(&self, name: &str, arguments: Value) -> Value {
        result_of(self.post("/mcp", tool_call(name, arguments)).await)
    }

    async fn tools(&self) -> Value {
        self.rpc("tools/list", json!({})).await["tools"].take()
    }

    /// With the headers that a stateless request repeats its body in.
    fn announcing(&self, request: &Value) -> Self {
        let client = self.with_header("mcp-protocol-version", STATELESS);
        let client = client.with_header("mcp-method", text(&request["method"]));
        let subject = request["params"]["name"].as_str().or(request["params"]["uri"].as_str());
        subject.map_or(client.clone(), |subject| client.with_header("mcp-name", subject))
    }

    async fn post_stateless(&self, request: Value) -> Answer {
        self.announcing(&request).post("/mcp", stateless(request, json!({}))).await
    }

    async fn open_stream(&self, request: &Value) -> Events {
        let post = self.request(Method::POST, "/mcp").header("accept", "text/event-stream");
        let response = post.body(request.to_string()).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Events { response, unread: Vec::new() }
    }
}

struct Events {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Events {
    /// The next message, or `None` once the stream has ended.
    async fn next(&mut self) -> Option<Value> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                if let Some(json) = line.strip_prefix(b"data: ") {
                    return Some(serde_json::from_slice(json).unwrap());
                }
            }
            self.unread.extend(self.response.chunk().await.unwrap()?);
        }
    }

    async fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut messages = Vec::new();
        while !messages.last().is_some_and(&is_wanted) {
            messages.push(self.next().await.expect("the stream ended"));
        }
        messages
    }
}
