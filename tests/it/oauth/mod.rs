//! Connecting an agent with OAuth. tests/suites/oauth has the official clients, a browser and nginx.

mod clients;
mod consent;
mod discovery;
mod tokens;

use serde_json::{Value, json};

use crate::{account::sign_in_buyer, support::*};

const EMAIL: &str = "sam@example.com";
const HOME: &str = "https://api.example.com";

/// A live server, a buyer with credit who is signed in, and a client that has registered.
struct Scene {
    node: Node,
    person: Client,
    connector: Connector,
}

impl Scene {
    async fn new() -> Self {
        Self::on(Setup::new()).await
    }

    async fn on(setup: Setup) -> Self {
        let mut mailbox = Mailbox::start().await;
        let setup = setup.env("JOBLEDGER_SMTP_URL", &mailbox.url);
        let node = setup.env("JOBLEDGER_PUBLIC_URL", HOME).serve().await;
        node.new_buyer(json!({"email": EMAIL, "credit_limit_usd": 1000})).await;
        let (_, person) = sign_in_buyer(&node, &mut mailbox, EMAIL).await;
        let connector = Connector::register(&node.anonymous, json!({})).await;
        Self { node, person, connector }
    }

    async fn connect(&self) -> Value {
        self.connector.connect(&self.person, 50).await
    }

    async fn keys(&self) -> Vec<Value> {
        let mut keys = self.person.list("/account/keys").await;
        keys.retain(|key| key["name"].is_string());
        keys
    }
}

fn message(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

async fn call_tool(agent: &Client, name: &str, arguments: Value) -> Answer {
    agent.post("/mcp", message("tools/call", json!({"name": name, "arguments": arguments}))).await
}

async fn works(agent: &Client) -> bool {
    let answer = call_tool(agent, "list_jobs", json!({})).await;
    assert_eq!(answer.json["result"]["isError"], answer.status == 401, "{}", answer.text());
    answer.status == 200
}

/// Asserts an error in OAuth's shape, and gives its description.
#[track_caller]
fn fails(answer: Answer, status: u16, error: &str) -> String {
    assert_eq!(answer.expect(status)["error"], error, "{}", answer.text());
    text(&answer.json["error_description"]).into()
}
