//! The list of tools, and what calling them answers.

use serde_json::{Value, json};

use super::{error_of, names, request, result_of, tool_call, translation, words};
use crate::support::{Setup, assert_has, order, text, with};

#[tokio::test]
async fn each_tool_has_the_hints_of_its_rows_effect() {
    let node = Setup::new().start().await;
    let tools = node.buyer.tools().await;
    let (read, act, record) = ((true, false), (false, true), (false, false));
    let expected = [
        ("order_filed_translation", act, true),
        ("order_translation", act, true),
        ("get_job", read, true),
        ("list_jobs", read, true),
        ("accept_job", act, true),
        ("send_back_job", act, false),
        ("cancel_job", act, true),
        ("agree_job", act, true),
        ("end_job", act, true),
        ("reorder_job", act, false),
        ("set_job_policy", record, true),
        ("send_job_signal", record, false),
        ("send_job_message", record, false),
        ("list_job_messages", read, true),
        ("reissue_ask", record, false),
    ];
    assert_eq!(names(&tools), expected.map(|(name, ..)| name));
    for (tool, (_, (read_only, destructive), idempotent)) in
        tools.as_array().unwrap().iter().zip(expected)
    {
        let hints = json!({"readOnlyHint": read_only, "idempotentHint": idempotent, "destructiveHint": destructive});
        assert_eq!(tool["annotations"], hints, "{}", tool["name"]);
    }
}

#[tokio::test]
async fn every_schema_is_one_that_strict_clients_take() {
    let node = Setup::new().start().await;
    let list =
        result_of(node.buyer.post("/mcp?toolset=sandbox", request("tools/list", json!({}))).await);
    assert!(list.get("nextCursor").is_none() && !list.to_string().contains("$ref"));
    for tool in list["tools"].as_array().unwrap() {
        let name = text(&tool["name"]);
        assert!(
            name.len() <= 46
                && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        );
        assert_has(
            tool,
            json!({"inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}}),
        );
        assert!(["oneOf", "anyOf", "allOf"].iter().all(|it| tool["inputSchema"].get(it).is_none()));
        let branches = tool["outputSchema"]["oneOf"].as_array().unwrap();
        let mut types = Vec::from_iter(branches.iter().map(|it| match &it["properties"] {
            // An event has a `type` of its own.
            fields if fields["object"]["const"] == "event" => "OK",
            fields => text(&fields["type"]["const"]),
        }));
        types.sort_unstable();
        assert!(
            types == ["BLOCKED", "OK"] || types == ["BLOCKED", "OFFER", "OK"],
            "{name}: {types:?}"
        );
    }
}

#[tokio::test]
async fn an_order_tool_takes_its_services_input_and_names_its_three_answers() {
    let node = Setup::new().start().await;
    let tools = node.buyer.tools().await;
    let tool =
        tools.as_array().unwrap().iter().find(|it| it["name"] == "order_translation").unwrap();
    assert_eq!(
        tool["description"],
        "Translation: send a document and a language; get a document back. \
         $49 per job, within 48 hours, charged on delivery. AI delivers every job."
    );
    let fields: Vec<_> = tool["inputSchema"]["properties"].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["document", "to", "max_usd", "key", "metadata", "policy", "test_clock"]);
    assert_eq!(tool["inputSchema"]["required"], json!(["document", "to"]));
    assert_eq!(tool["inputSchema"]["properties"]["max_usd"]["type"], "number");

    let branches = &tool["outputSchema"]["oneOf"];
    let statuses = ["working", "waiting", "delivered", "accepted", "canceled", "ended"];
    assert_eq!(branches[0]["properties"]["status"]["enum"], json!(statuses));
    assert_eq!(branches[1]["required"], json!(["type", "object", "price", "next"]));
    let codes = branches[2]["properties"]["code"]["enum"].as_array().unwrap();
    assert!(codes.contains(&json!("cap_reached")) && !codes.contains(&json!("wrong_status")));
}

#[tokio::test]
async fn an_offer_is_not_an_error_and_its_next_orders_once() {
    let node = Setup::new().no_simulate().start().await;
    let input = with(translation(), json!({"max_usd": null}));
    let result = node.buyer.tool("order_translation", input).await;
    let offer = &result["structuredContent"];
    assert_has(
        &result,
        json!({"isError": false, "structuredContent": {"type": "OFFER", "eta": "48h"}}),
    );
    assert_eq!(text(&result["content"][1]["text"]).parse::<Value>().unwrap(), *offer);
    let arguments = with(translation(), json!({"key": offer["next"]["arguments"]["key"]}));
    assert_has(&offer["next"], json!({"do": "order", "tool": "order_translation"}));
    assert_eq!(offer["next"]["arguments"], arguments);
    assert_eq!(
        words(&result),
        format!(
            "OFFER · $49 per job, within 48 hours, charged on delivery.\n  terms {}\n  next  order_translation {arguments}",
            text(&offer["terms"])
        )
    );

    let job = node.buyer.tool("order_translation", arguments.clone()).await;
    let id = text(&job["structuredContent"]["id"]);
    let next = format!(r#"get_job {{"id":"{id}","wait":50}}"#);
    assert_eq!(words(&job), format!("{id} · working · $49.00 held\n  next  {next}"));
    assert_eq!(node.buyer.tool("order_translation", arguments.clone()).await, job);
    let path = text(&offer["next"]["http"]).strip_prefix(&format!("POST {}", node.url)).unwrap();
    assert_eq!(node.buyer.post(path, arguments).await.expect(202), job["structuredContent"]);
    assert_eq!(node.buyer.list("/jobs").await.len(), 1);
}

#[tokio::test]
async fn a_missing_field_comes_back_as_a_null_fillable() {
    let node = Setup::new().start().await;
    let result = node.buyer.tool("order_translation", json!({"to": "fr-CA"})).await;
    assert_eq!(result["isError"], true);
    assert_eq!(
        words(&result),
        format!(
            "input_invalid: order_translation needs document.\n  \
             next  order_translation {{\"to\":\"fr-CA\",\"document\":null}}\n  \
             docs  {}/docs/errors/input_invalid",
            node.url
        )
    );
    let next = json!({"do": "service.order", "tool": "order_translation", "fill": ["document"]});
    assert_has(&result["structuredContent"], json!({"param": "document", "next": next}));

    let other = node.buyer.tool("order_translation", with(order(), json!({"service": "x"}))).await;
    assert_has(&other["structuredContent"], json!({"code": "input_invalid", "param": "service"}));
}

#[tokio::test]
async fn a_refusal_has_the_body_that_it_has_over_http() {
    // Not under `dev`, where each funds_short has a link of its own.
    let node = Setup::new().arg("--test").no_simulate().serve().await;
    let id = node.buyer.order(with(order(), json!({"key": "k"}))).await;
    let (_, stranger) = node.new_buyer(json!({"credit_limit_usd": 0})).await;
    let (accept, by_id) = (format!("/jobs/{id}/accept"), json!({"id": id}));
    let changed = with(order(), json!({"key": "k", "to": "de"}));
    for (client, tool, path, arguments, code) in [
        (&node.buyer, "accept_job", accept.as_str(), by_id.clone(), "wrong_status"),
        (&stranger, "accept_job", &accept, by_id.clone(), "not_found"),
        (&node.buyer.with_key("sk_test_0"), "accept_job", &accept, by_id, "key_invalid"),
        (&stranger, "order_translation", "/jobs", order(), "funds_short"),
        (&node.buyer, "order_translation", "/jobs", changed, "key_reused"),
        (
            &node.buyer,
            "order_translation",
            "/jobs",
            with(order(), json!({"to": 1})),
            "input_invalid",
        ),
    ] {
        let answer = client.post("/mcp", tool_call(tool, arguments.clone())).await;
        let request_id = answer.header("request-id").unwrap().to_owned();
        let over_http = client.post(path, arguments).await.json;
        let result = answer.expect(if code == "key_invalid" { 401 } else { 200 })["result"].take();
        assert_has(&result, json!({"isError": true, "structuredContent": {"code": code}}));
        assert_eq!(result["structuredContent"], with(over_http, json!({"request_id": request_id})));
    }
}

#[tokio::test]
async fn a_purchase_can_be_finished_from_the_structure_alone_or_the_words_alone() {
    fn from_structure(result: &Value) -> Option<(String, Value)> {
        let next = &result["structuredContent"]["next"];
        Some((next["tool"].as_str()?.into(), next["arguments"].clone()))
    }
    fn from_words(result: &Value) -> Option<(String, Value)> {
        let next = words(result).lines().find_map(|line| line.strip_prefix("  next  "))?;
        next.split_once(' ').map(|(tool, arguments)| (tool.into(), arguments.parse().unwrap()))
    }
    let node = Setup::new().start().await;
    for next_of in [from_structure, from_words] {
        let input = with(translation(), json!({"max_usd": null}));
        let mut result = node.buyer.tool("order_translation", input).await;
        while let Some((tool, arguments)) = next_of(&result) {
            result = node.buyer.tool(&tool, arguments).await;
            assert_eq!(result["isError"], false, "{result}");
        }
        assert!(words(&result).contains(" · accepted · $49.00 charged\n  output {"), "{result}");
    }
}

#[tokio::test]
async fn a_call_that_cannot_be_routed_says_what_to_do() {
    let node = Setup::new().start().await;
    let unknown = node.buyer.post("/mcp", tool_call("acept_job", json!({}))).await.expect(200);
    assert!(error_of(&unknown, -32602).contains("the nearest is accept_job"));

    let list_events = tool_call("list_events", json!({}));
    let refused = node.buyer.post("/mcp", list_events.clone()).await.expect(200);
    assert!(error_of(&refused, -32602).contains("?toolset=sandbox"));
    let listed = result_of(node.buyer.post("/mcp?toolset=sandbox", list_events.clone()).await);
    assert_has(&listed["structuredContent"], json!({"object": "list"}));

    let live = Setup::new().serve().await;
    let refused = live.buyer.post("/mcp?toolset=sandbox", list_events).await.expect(200);
    assert!(error_of(&refused, -32602).contains("test mode"));
    let list = live.buyer.post("/mcp?toolset=sandbox", request("tools/list", json!({}))).await;
    assert_eq!(result_of(list)["tools"], live.buyer.tools().await);
}

#[tokio::test]
async fn only_a_buyers_key_reaches_the_ledger() {
    let node = Setup::new().arg("--test").no_simulate().serve().await;
    let id = node.buyer.order(order()).await;
    let owner = node.sign_in_owner().await;
    for (client, status, code) in [
        (&node.anonymous, 401, "key_missing"),
        (&node.operator, 200, "not_allowed"),
        (&node.worker, 200, "not_allowed"),
        (&owner, 200, "not_allowed"),
    ] {
        let answer = client.post("/mcp", tool_call("end_job", json!({"id": id}))).await;
        assert_has(
            &answer.expect(status)["result"],
            json!({"isError": true, "structuredContent": {"code": code}}),
        );
        let listed = client.post("/mcp", request("resources/list", json!({}))).await.json;
        assert_eq!(listed["error"]["data"]["code"], code);
    }
    let listed = owner.post("/mcp", request("tools/list", json!({}))).await.json;
    assert!(error_of(&listed, -32602).contains("a buyer's key only"));
    assert_eq!(node.buyer.job(&id).await["status"], "working");

    let (key, revoked) = node.new_key(json!({"buyer": node.buyer.job(&id).await["buyer"]})).await;
    assert_eq!(revoked.tool("get_job", json!({"id": id})).await["isError"], false);
    node.operator.post(&format!("/owner/keys/{key}/revoke"), json!({})).await.expect(200);
    for tool in ["get_job", "end_job"] {
        let answer = revoked.post("/mcp", tool_call(tool, json!({"id": id}))).await;
        assert_eq!(answer.expect(401)["result"]["structuredContent"]["code"], "key_invalid");
    }
}
