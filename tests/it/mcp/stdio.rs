//! `jobledger mcp`.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

use super::{error_of, names, request, stateless, tool_call, translation};
use crate::support::{Node, PATIENCE, Setup, assert_has, order, text, with};

pub struct Session {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Session {
    fn launch(setup: &Setup, args: &[&str]) -> Self {
        let mut command = Command::from(setup.command());
        command.arg("mcp").args(args).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, lines }
    }

    pub fn relaying_to(node: &Node) -> Self {
        Self::launch(&node.setup, &["--url", &node.url])
    }

    pub async fn send(&mut self, line: impl ToString) {
        let input = self.process.stdin.as_mut().unwrap();
        input.write_all((line.to_string() + "\n").as_bytes()).await.unwrap();
    }

    /// Every line that is read at all must be JSON-RPC.
    pub async fn next(&mut self) -> Option<Value> {
        let line = timeout(PATIENCE, self.lines.next_line()).await.unwrap().unwrap()?;
        let message: Value = line.parse().unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert_eq!(message.get(0).unwrap_or(&message)["jsonrpc"], "2.0", "{line}");
        Some(message)
    }

    pub async fn ask(&mut self, line: impl ToString) -> Value {
        self.send(line).await;
        self.next().await.unwrap()
    }

    /// Ends its input, and gives what it wrote from then on.
    pub async fn finish(mut self) -> Vec<Value> {
        drop(self.process.stdin.take());
        let mut rest = Vec::new();
        while let Some(message) = self.next().await {
            rest.push(message);
        }
        assert!(self.process.wait().await.unwrap().success());
        rest
    }
}

fn numbered(id: u32, request: Value) -> Value {
    with(request, json!({"id": id}))
}

#[tokio::test]
async fn it_starts_the_brand_and_writes_only_messages_even_at_full_logging() {
    let setup = Setup::new().env("JOBLEDGER_LOG", "trace");
    let mut session = Session::launch(&setup, &["--data", "data", "--toolset", "sandbox"]);
    let hello = session.ask(request("initialize", json!({"protocolVersion": "2025-06-18"}))).await;
    assert_has(
        &hello["result"],
        json!({"protocolVersion": "2025-06-18", "serverInfo": {"name": "lingua"}}),
    );
    session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
    let list = session.ask(request("tools/list", json!({}))).await;
    assert!(names(&list["result"]["tools"]).contains(&"list_events"));
    let job = session.ask(tool_call("order_translation", translation())).await;
    let id = &job["result"]["structuredContent"]["id"];

    // A second client of the same folder joins the first one's ledger.
    let mut second = Session::launch(
        &Setup::without_database(),
        &["--data", setup.dir().join("data").to_str().unwrap()],
    );
    assert_eq!(
        second.ask(tool_call("get_job", json!({"id": id}))).await["result"]["isError"],
        false
    );
    second.finish().await;

    // As from a pipe: the input ends, and the call is still answered.
    session.send(tool_call("get_job", json!({"id": id, "wait": 50}))).await;
    let rest = session.finish().await;
    assert_has(&rest.into(), json!([{"result": {"structuredContent": {"status": "delivered"}}}]));
}

#[tokio::test]
async fn a_newer_clients_probe_is_answered_and_initialize_still_works() {
    let node = Setup::new().start().await;
    let mut session = Session::relaying_to(&node);
    let probe = request("server/discover", json!({}));
    for probe in [stateless(probe.clone(), json!({})), probe] {
        assert_eq!(session.ask(probe).await["result"]["supportedVersions"][0], "2026-07-28");
    }
    let hello = session.ask(request("initialize", json!({"protocolVersion": "2025-11-25"}))).await;
    assert_eq!(hello["result"]["capabilities"]["resources"], json!({"subscribe": true}));
    let odd_name = stateless(tool_call("é \n", json!({})), json!({}));
    assert!(error_of(&session.ask(odd_name).await, -32602).contains("no tool"));
}

#[tokio::test]
async fn a_bad_line_gets_an_error_and_the_session_lives_on() {
    let node = Setup::new().start().await;
    let mut session = Session::relaying_to(&node);
    let ping = request("ping", json!({}));
    for (line, code) in [
        ("{not json".into(), -32700),
        (r#"{"id":1}"#.into(), -32600),
        ("x".repeat(3 << 20), -32600),
        (json!(vec![ping.clone(); 101]).to_string(), -32600),
        (tool_call("sign", json!({})).to_string(), -32602),
    ] {
        error_of(&session.ask(line).await, code);
        session.send("\r").await;
        assert_eq!(session.ask(format!("{ping}\r")).await["result"], json!({}));
    }
    assert_has(
        &session.ask(json!([ping, numbered(2, ping.clone())])).await,
        json!([{"id": 1}, {"id": 2}]),
    );
}

#[tokio::test]
async fn a_waiting_call_blocks_no_other_and_can_be_canceled() {
    let node = Setup::new().no_simulate().start().await;
    let id = node.buyer.order(order()).await;
    let mut session = Session::relaying_to(&node);
    let wait = tool_call("get_job", json!({"id": id, "wait": 50}));
    session.send(numbered(2, wait.clone())).await;
    session.send(numbered(3, wait)).await;
    session.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}})).await;
    assert_eq!(session.ask(request("ping", json!({}))).await["id"], 1);
    node.deliver().await;
    assert_has(&session.finish().await.into(), json!([{"id": 3}]));
}

#[tokio::test]
async fn a_subscription_tells_of_each_change_until_it_is_ended() {
    let node = Setup::new().no_simulate().start().await;
    let (first, second) = (node.buyer.order(order()).await, node.buyer.order(order()).await);
    let about = |method, id: &str| request(method, json!({"uri": format!("job://{id}")}));
    let mut session = Session::relaying_to(&node);
    for id in [&first, &second] {
        assert_eq!(session.ask(about("resources/subscribe", id)).await["result"], json!({}));
    }
    error_of(&session.ask(about("resources/subscribe", "job_0")).await, -32002);
    assert_eq!(session.ask(about("resources/unsubscribe", &first)).await["result"], json!({}));

    for id in [&first, &second] {
        node.buyer.act(id, "messages", json!({"text": "Hello"})).await.expect(200);
    }
    let update = session.next().await.unwrap();
    assert_eq!(update["method"], "notifications/resources/updated");
    assert_eq!(update["params"], json!({"uri": format!("job://{second}")}));

    let uris = json!({"resourceSubscriptions": [format!("job://{first}")]});
    let listen = request("subscriptions/listen", json!({"notifications": uris}));
    assert_eq!(session.ask(stateless(listen, json!({}))).await["params"]["notifications"], uris);
    assert_eq!(session.finish().await, Vec::<Value>::new());
}

#[tokio::test]
async fn the_relay_sends_its_key_and_says_when_the_server_is_gone() {
    let mut node = Setup::new().serve().await;
    let setup = node.setup.clone().env("JOBLEDGER_KEY", node.buyer.key.as_ref().unwrap());
    let mut session = Session::launch(&setup, &["--url", &format!("{}/mcp", node.url)]);
    let list = tool_call("list_jobs", json!({}));
    assert_eq!(session.ask(&list).await["result"]["isError"], false);
    node.kill();
    let failed = session.ask(&list).await;
    assert!(error_of(&failed, -32603).contains(&node.url) && failed["id"] == 1, "{failed}");
    let failed = session.ask(json!([list])).await;
    assert!(text(&failed[0]["error"]["message"]).contains("same key"));
}

#[tokio::test]
async fn with_no_key_or_a_wrong_one_the_relay_starts_and_lets_the_model_read_why() {
    let node = Setup::new().serve().await;
    let wrong = node.setup.clone().env("JOBLEDGER_KEY", "sk_live_0");
    for (setup, code) in [(&node.setup, "key_missing"), (&wrong, "key_invalid")] {
        let mut session = Session::launch(setup, &["--url", &node.url]);
        for method in ["initialize", "tools/list"] {
            assert!(session.ask(request(method, json!({}))).await["result"].is_object());
        }
        let refused = session.ask(tool_call("list_jobs", json!({}))).await;
        assert!(super::words(&refused["result"]).starts_with(code), "{refused}");
    }
}
