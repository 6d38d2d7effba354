//! Versions, batches, bad messages, and what HTTP adds.

use serde_json::{Value, json};

use super::{STATELESS, error_of, names, request, result_of, stateless, tool_call, translation};
use crate::support::{Setup, assert_has, text};

#[tokio::test]
async fn initialize_agrees_on_a_known_version_and_offers_the_newest_for_any_other() {
    let node = Setup::new().start().await;
    for (asked, agreed) in [
        (json!("2024-11-05"), "2024-11-05"),
        (json!("2025-03-26"), "2025-03-26"),
        (json!("2025-06-18"), "2025-06-18"),
        (json!("2025-11-25"), "2025-11-25"),
        (json!("1999-01-01"), "2025-11-25"),
        (json!(STATELESS), "2025-11-25"),
        (Value::Null, "2025-11-25"),
    ] {
        // As curl sends it: no Accept, no content type, no capabilities and no key.
        let body = request("initialize", json!({"protocolVersion": asked})).to_string();
        let result = result_of(node.anonymous.post_raw("/mcp", body).await);
        assert_eq!(result["protocolVersion"], agreed);
        assert_eq!(result["serverInfo"], json!({"name": "lingua", "version": "2026-10-25"}));
        assert_eq!(result["capabilities"], json!({"tools": {}, "resources": {}, "prompts": {}}));
    }
    assert_eq!(node.buyer.rpc("ping", Value::Null).await, json!({}));
}

#[tokio::test]
async fn http_takes_posts_from_its_own_site_and_keeps_no_session() {
    let node = Setup::new().serve().await;
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let clients_response = json!({"jsonrpc": "2.0", "id": 7, "result": {}});
    for body in [initialized.clone(), clients_response, json!([initialized])] {
        let answer = node.buyer.post("/mcp", body).await;
        assert_eq!((answer.status, answer.text()), (202, ""));
    }
    for answer in [node.buyer.get("/mcp").await, node.buyer.delete("/mcp").await] {
        assert_eq!((answer.status, answer.header("allow")), (405, Some("POST")));
    }
    let hello = request("initialize", json!({}));
    let foreign = node.buyer.with_header("origin", "http://other.example");
    foreign.post("/mcp", hello.clone()).await.refused(403, "not_allowed");
    let own = node.buyer.with_header("origin", &node.url).post("/mcp", hello.clone()).await;
    assert_eq!((own.status, own.header("mcp-session-id")), (200, None));
    node.buyer.post("/mcp?toolset=all", hello).await.refused(400, "input_invalid");
    node.buyer.post_raw("/mcp", " ".repeat((1 << 20) + 1)).await.refused(413, "body_invalid");
}

#[tokio::test]
async fn a_malformed_message_gets_an_error_that_says_what_to_send() {
    let node = Setup::new().start().await;
    for (body, code, id, advice) in [
        ("", -32700, Value::Null, "such as"),
        (r#"{"jsonrpc":"2.0","id":1,"#, -32700, Value::Null, "such as"),
        ("[{]", -32700, Value::Null, "such as"),
        ("7", -32600, Value::Null, "such as"),
        ("[]", -32600, Value::Null, "Send 1 to 100"),
        (r#"{"id":"a","method":"ping"}"#, -32600, json!("a"), "jsonrpc"),
        (r#"{"jsonrpc":"1.0","id":2,"method":"ping"}"#, -32600, json!(2), "\"2.0\""),
        (r#"{"jsonrpc":"2.0","id":3}"#, -32600, json!(3), "no method"),
        (r#"{"jsonrpc":"2.0","id":4,"method":5}"#, -32600, json!(4), "such as"),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, -32600, Value::Null, "id must be"),
        (r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#, -32600, Value::Null, "id must be"),
        (r#"{"jsonrpc":"2.0","id":5,"method":"tools/lsit"}"#, -32601, json!(5), "tools/list"),
        (r#"{"jsonrpc":"2.0","id":6,"method":"tools/call"}"#, -32602, json!(6), "params.name"),
        (r#"{"jsonrpc":"2.0","id":7,"method":"x","params":{"name":1}}"#, -32602, json!(7), "name"),
    ] {
        let response = node.buyer.post_raw("/mcp", body).await.json;
        assert!(error_of(&response, code).contains(advice), "{body}: {response}");
        assert_eq!(response["id"], id, "{body}");
    }
    let as_an_editor_saves_it =
        "\u{feff}{\r\n\"jsonrpc\": \"2.0\", \"id\": 1e2, \"method\": \"ping\"}\r\n";
    let answer = node.buyer.post_raw("/mcp", as_an_editor_saves_it).await;
    assert_eq!(answer.text(), r#"{"jsonrpc":"2.0","id":1e2,"result":{}}"#);
}

#[tokio::test]
async fn arguments_have_the_limits_of_a_body() {
    let node = Setup::new().start().await;
    let deep = format!(r#"{{"metadata":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for arguments in [deep.as_str(), "[]", r#"{"to":"de","to":"fr"}"#] {
        let body =
            tool_call("order_translation", json!("@")).to_string().replace("\"@\"", arguments);
        let result = result_of(node.buyer.post_raw("/mcp", body).await);
        assert_has(
            &result,
            json!({"isError": true, "structuredContent": {"code": "body_invalid"}}),
        );
    }
}

#[tokio::test]
async fn a_batch_answers_each_request_and_one_that_is_too_long_runs_none() {
    let node = Setup::new().no_simulate().start().await;
    let orders = |count: usize| -> Value {
        let order = tool_call("order_translation", translation());
        (0..count).map(|id| crate::support::with(order.clone(), json!({"id": id}))).collect()
    };
    let refused = node.buyer.post("/mcp", orders(101)).await.expect(400);
    assert!(error_of(&refused, -32600).contains("Send 1 to 100"));
    error_of(&node.buyer.idempotent("k").post("/mcp", orders(2)).await.expect(400), -32600);
    assert!(node.buyer.list("/jobs").await.is_empty());

    let responses = node.buyer.post("/mcp", orders(100)).await.expect(200);
    let ids = responses.as_array().unwrap().iter().map(|response| response["id"].as_u64().unwrap());
    assert!(ids.eq(0..100));
    assert_eq!(node.buyer.list("/jobs").await.len(), 100);

    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let mixed = json!([request("ping", json!({})), notification, 7, tool_call("sign", json!({}))]);
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let client = node.buyer.with_header("mcp-protocol-version", version);
        let expected =
            json!([{"result": {}}, {"error": {"code": -32600}}, {"error": {"code": -32602}}]);
        assert_has(&client.post("/mcp", mixed.clone()).await.expect(200), expected);
    }
    let newest = node.buyer.with_header("mcp-protocol-version", STATELESS);
    assert!(error_of(&newest.post("/mcp", mixed).await.expect(400), -32600).contains("no batches"));
}

#[tokio::test]
async fn the_stateless_version_needs_no_handshake() {
    let node = Setup::new().no_simulate().start().await;
    let found = result_of(node.buyer.post_stateless(request("server/discover", json!({}))).await);
    let versions = [STATELESS, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
    assert_has(&found, json!({"resultType": "complete", "supportedVersions": versions}));

    let list = result_of(node.buyer.post_stateless(request("tools/list", json!({}))).await);
    assert_has(&list, json!({"resultType": "complete", "ttlMs": 60000, "cacheScope": "private"}));
    assert_eq!(names(&list["tools"]), names(&node.buyer.tools().await));
    let job =
        result_of(node.buyer.post_stateless(tool_call("order_translation", translation())).await);
    assert_has(&job, json!({"resultType": "complete", "structuredContent": {"status": "working"}}));

    let uri = format!("job://{}", text(&job["structuredContent"]["id"]));
    let read = node.buyer.post_stateless(request("resources/read", json!({"uri": uri}))).await;
    assert_has(&result_of(read), json!({"ttlMs": 0, "cacheScope": "private"}));
    error_of(&node.buyer.post_stateless(request("ping", json!({}))).await.expect(404), -32601);
}

#[tokio::test]
async fn a_stateless_request_whose_headers_say_something_else_does_not_run() {
    let node = Setup::new().no_simulate().start().await;
    let order = stateless(tool_call("order_translation", translation()), json!({}));
    let send = async |headers: [&str; 3]| {
        let names = ["mcp-protocol-version", "mcp-method", "mcp-name"];
        let sent = names.into_iter().zip(headers).filter(|(_, value)| !value.is_empty());
        let client = sent.fold(node.buyer.clone(), |it, (name, value)| it.with_header(name, value));
        client.post("/mcp", order.clone()).await
    };
    for headers in [
        ["", "tools/call", "order_translation"],
        ["2025-11-25", "tools/call", "order_translation"],
        [STATELESS, "tools/list", "order_translation"],
        [STATELESS, "tools/call", "get_job"],
        [STATELESS, "tools/call", ""],
    ] {
        error_of(&send(headers).await.expect(400), -32020);
    }
    assert!(node.buyer.list("/jobs").await.is_empty());
    result_of(send([STATELESS, "tools/call", "=?base64?b3JkZXJfdHJhbnNsYXRpb24=?="]).await);

    let unknown = node.buyer.with_header("mcp-protocol-version", "2099-01-01");
    let refused = unknown.post("/mcp", request("tools/list", json!({}))).await.expect(400);
    assert_has(&refused["error"], json!({"code": -32022, "data": {"requested": "2099-01-01"}}));
}
