//! Progress and subscriptions, over HTTP.

use serde_json::{Value, json};

use super::{Events, request, result_of, stateless, tool_call};
use crate::support::{Client, Setup, assert_has, order, translated};

fn waiting_on(id: &str, seconds: f64) -> Value {
    let mut call = tool_call("get_job", json!({"id": id, "wait": seconds}));
    call["params"]["_meta"] = json!({"progressToken": "p"});
    call
}

async fn listen(client: &Client, uris: &[&str]) -> (Value, Events) {
    let listen =
        request("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}}));
    let mut events = client.announcing(&listen).open_stream(&stateless(listen, json!({}))).await;
    (events.next().await.unwrap(), events)
}

#[tokio::test]
async fn a_waiting_call_streams_rising_progress_with_the_workers_message_then_its_result() {
    let node = Setup::new().no_simulate().start().await;
    let id = node.buyer.order(order()).await;
    let claim = node.worker.claim(json!({"lease_seconds": 600})).await;
    let mut events = node.buyer.open_stream(&waiting_on(&id, 50.0)).await;
    node.worker.work(&claim, "heartbeat", json!({"message": "Page 3 of 9"})).await.expect(200);
    let mut messages = events.until(|it| it["params"]["message"] == "Page 3 of 9").await;
    node.worker.work(&claim, "complete", translated()).await.expect(200);
    messages.extend(events.until(|it| it["id"] == 1).await);
    assert_eq!(events.next().await, None);

    assert_eq!(messages.pop().unwrap()["result"]["structuredContent"]["status"], "delivered");
    let expected = json!({"method": "notifications/progress", "params": {"progressToken": "p"}});
    messages.iter().for_each(|message| assert_has(message, expected.clone()));
    let progress = messages.iter().map(|message| message["params"]["progress"].as_f64().unwrap());
    assert!(progress.is_sorted_by(|earlier, later| earlier < later));
}

#[tokio::test]
async fn a_client_that_takes_no_stream_gets_plain_json() {
    let node = Setup::new().no_simulate().start().await;
    let id = node.buyer.order(order()).await;
    let result = result_of(node.buyer.post("/mcp", waiting_on(&id, 0.01)).await);
    assert_eq!(result["structuredContent"]["status"], "working");
}

#[tokio::test]
async fn a_listener_hears_of_its_own_jobs_changes_on_any_node_until_the_node_stops() {
    let setup = Setup::new().no_simulate();
    let (mut node, other_node) = (setup.start().await, setup.start().await);
    let (_, stranger) = node.new_buyer(json!({})).await;
    let foreign = format!("job://{}", stranger.order(order()).await);
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(node.buyer.order(order()).await);
    }
    let [quiet, changing] = [&ids[0], &ids[1]].map(|id| format!("job://{id}"));
    let (first, mut events) = listen(&node.buyer, &[&quiet, &changing, &foreign, "x://y"]).await;
    let meta = json!({"io.modelcontextprotocol/subscriptionId": 1});
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged");
    let agreed = json!({"resourceSubscriptions": [quiet, changing]});
    assert_eq!(first["params"], json!({"_meta": meta, "notifications": agreed}));

    for id in [&ids[2], &ids[1]] {
        other_node.buyer.act(id, "messages", json!({"text": "Hello"})).await.expect(200);
    }
    let update = events.next().await.unwrap();
    assert_eq!(update["method"], "notifications/resources/updated");
    assert_eq!(update["params"], json!({"_meta": meta, "uri": changing}));

    assert!(node.terminate().await.success());
    let last = events.next().await.unwrap();
    assert_has(&last, json!({"id": 1, "result": {"resultType": "complete", "_meta": meta}}));
}

#[tokio::test]
async fn revoking_a_key_ends_its_listener() {
    let node = Setup::new().no_simulate().start().await;
    let (buyer, _) = node.new_buyer(json!({})).await;
    let (key, client) = node.new_key(json!({"buyer": buyer})).await;
    let uri = format!("job://{}", client.order(order()).await);
    let (_, mut events) = listen(&client, &[&uri]).await;
    node.operator.post(&format!("/owner/keys/{key}/revoke"), json!({})).await.expect(200);
    assert_eq!(events.next().await.unwrap()["id"], 1);
    assert_eq!(events.next().await, None);
}
