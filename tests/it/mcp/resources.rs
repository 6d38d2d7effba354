//! Jobs as resources.

use serde_json::{Value, json};

use super::{error_of, names, request, tool_call, translation};
use crate::support::{Setup, assert_has, order, text};

#[tokio::test]
async fn the_list_pages_through_the_callers_own_jobs() {
    let node = Setup::new().no_simulate().start().await;
    let oldest = node.buyer.order(order()).await;
    let (_, other) = node.new_buyer(json!({})).await;
    other.order(order()).await;
    let orders = vec![tool_call("order_translation", translation()); 100];
    node.buyer.post("/mcp", orders.into()).await.expect(200);

    let first = node.buyer.rpc("resources/list", json!({})).await;
    assert_eq!(names(&first["resources"]).len(), 100);
    let last = node.buyer.rpc("resources/list", json!({"cursor": first["nextCursor"]})).await;
    assert_has(&last["resources"], json!([{"uri": format!("job://{oldest}"), "name": oldest}]));
    assert!(last.get("nextCursor").is_none());
    let refused = node.buyer.post("/mcp", request("resources/list", json!({"cursor": "x"}))).await;
    error_of(&refused.json, -32602);
}

#[tokio::test]
async fn a_job_is_read_now_or_after_a_wait_and_only_by_its_buyer() {
    let node = Setup::new().no_simulate().start().await;
    let templates = node.buyer.rpc("resources/templates/list", json!({})).await;
    assert_eq!(templates["resourceTemplates"][0]["uriTemplate"], "job://{id}{?wait}");

    let id = node.buyer.order(order()).await;
    let read = async |uri: String| -> Value {
        let contents =
            node.buyer.rpc("resources/read", json!({"uri": uri})).await["contents"].take();
        assert_has(&contents, json!([{"uri": uri, "mimeType": "application/json"}]));
        text(&contents[0]["text"]).parse().unwrap()
    };
    assert_eq!(read(format!("job://{id}")).await, node.buyer.job(&id).await);
    let (job, ()) = tokio::join!(read(format!("job://{id}?wait=50")), node.deliver());
    assert_eq!(job["status"], "delivered");

    let (_, other) = node.new_buyer(json!({})).await;
    for uri in [format!("job://{id}"), "job://x".into(), "file:///etc".into()] {
        let read = request("resources/read", json!({"uri": uri}));
        let missing = other.post("/mcp", read.clone()).await.json;
        assert_has(&missing["error"], json!({"code": -32002, "data": {"uri": uri}}));
        error_of(&other.post_stateless(read).await.json, -32602);
    }
}
