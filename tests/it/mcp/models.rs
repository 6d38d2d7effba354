//! Calls as models really make them, and words that must not lead one astray.

use super::*;
use crate::support::{Setup, assert_has};

const PAGED: &str = "name = 'B'\nprice = 2\nper = 'page'\nquantity = 'pages'
    [input]\npages = 'integer'\ndocument = 'file'\ndue = { type = 'date', required = false }";

#[tokio::test]
async fn a_blank_for_a_field_that_is_not_needed_is_left_out() {
    let setup = Setup::new().no_simulate().service("a", SERVICE).service("b", PAGED);
    setup.write_brand_file(
        "brand.toml",
        "name = 'a'\nversion = '2026-10-25'\none_order_tool = true",
    );
    let node = setup.start().await;
    let blanks =
        json!({"service": "a", "topic": "", "document": null, "due": "", "test_clock": ""});
    let offer = node.buyer.tool("order_job", blanks).await["structuredContent"].take();
    assert_eq!(offer["type"], "OFFER", "{offer}");
    let job = node.buyer.tool("order_job", offer["next"]["arguments"].clone()).await;
    assert_eq!(job["structuredContent"]["input"], json!({"topic": ""}));

    let listed = node.buyer.tool("list_jobs", json!({"service": "", "status": ""})).await;
    assert_has(&listed["structuredContent"], json!({"data": [{"service": "a"}]}));
    let meant =
        node.buyer.tool("order_job", json!({"service": "a", "topic": "", "pages": 1})).await;
    assert_has(&meant["structuredContent"], json!({"code": "input_invalid", "param": "pages"}));
}

#[tokio::test]
async fn every_published_schema_bounds_a_quantity_as_an_order_does() {
    let node = Setup::new().service("b", PAGED).start().await;
    let pages = json!({"type": "integer", "minimum": 1, "maximum": 500_000_000});
    assert_eq!(node.buyer.tools().await[0]["inputSchema"]["properties"]["pages"], pages);
    assert_eq!(node.buyer.get("/b.json").await.json["input"]["properties"]["pages"], pages);
    assert!(node.buyer.get("/openapi.json").await.json.to_string().contains(&pages.to_string()));
}

#[tokio::test]
async fn a_guess_at_the_order_tool_is_answered_with_the_order_tools() {
    let node = Setup::new().start().await;
    let guessed = node.buyer.post("/mcp", tool_call("order_job", json!({}))).await.json;
    let said = error_of(&guessed, -32602);
    assert!(said.contains("order_filed_translation or order_translation"), "{said}");
    assert!(!said.contains("reorder_job"), "{said}");
    let far = node.buyer.post("/mcp", tool_call("sign_document", json!({}))).await.json;
    assert!(!error_of(&far, -32602).contains("nearest"), "{far}");
}

#[tokio::test]
async fn a_prompt_promises_no_redo_of_a_filing_and_waits_on_a_party_by_version() {
    let node = Setup::new().start().await;
    let said = node.buyer.rpc("prompts/get", json!({"name": "buy_filed_translation"})).await;
    let said = text(&said["messages"][0]["content"]["text"]);
    assert!(!said.contains("send_back") && said.contains("after_version"), "{said}");
}
