//! Storage quotas, and the limit on watches.

use tokio::io::AsyncReadExt;

use super::*;

const MIB: usize = 1 << 20;

async fn chunk_bytes(node: &Node) -> usize {
    let sum = "select coalesce(sum(length(bytes)), 0) from chunks";
    node.setup.sql().await.query_one(sum, &[]).await.unwrap().get::<_, i64>(0) as usize
}

/// A request's first bytes, as a buyer that puts a file.
fn put(buyer: &Client, framing: &str) -> String {
    let key = buyer.key.as_ref().unwrap();
    format!("{}authorization: Bearer {key}\r\n{framing}\r\n\r\n", head("PUT /files/a"))
}

async fn status(mut connection: TcpStream) -> String {
    let mut line = [0; b"HTTP/1.1 200".len()];
    connection.read_exact(&mut line).await.unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

#[tokio::test]
async fn an_upload_past_the_quota_is_refused_before_it_is_stored_and_a_retry_is_not() {
    let node = Setup::new().no_simulate().start().await;
    let (id, buyer) = node.new_buyer(json!({"credit_limit_usd": 0})).await;
    let path = format!("/owner/buyers/{id}");
    let defaults =
        json!({"storage_limit_mib": 100, "daily_storage_limit_mib": 10240, "watch_limit": 50});
    assert_has(&node.operator.get(&path).await.expect(200), defaults.clone());
    node.operator.post(&path, json!({"storage_limit_mib": 2})).await.expect(200);

    let declared = |bytes: usize| put(&buyer, &format!("content-length: {bytes}"));
    let under_way = node.sent(&declared(2 * MIB)).await;
    let sql = node.setup.sql().await;
    eventually("it to begin", async || sql.query_opt("select from uploads", &[]).await.unwrap())
        .await;
    assert_eq!(status(node.sent(&declared(1)).await).await, "429");
    drop(under_way);

    let retry = async || buyer.idempotent("one").put("/files/a", vec![1; MIB + 1]).await;
    let is_stored = async || buyer.put("/files/a", "a").await.json["id"].as_str().map(drop);
    eventually("its room to be free", is_stored).await;
    let first = retry().await.expect(200);
    assert_eq!(retry().await.expect(200), first);
    assert_eq!(status(node.sent(&declared(MIB)).await).await, "403");
    let chunked = put(&buyer, "transfer-encoding: chunked") + "100000\r\n" + &"x".repeat(MIB);
    assert_eq!(status(node.sent(&chunked).await).await, "403");
    eventually("only what was stored", async || {
        (chunk_bytes(&node).await == MIB + 2).then_some(())
    })
    .await;

    node.setup.run(&["rebuild"]).await.succeeded();
    let lifted = node.operator.post(&path, json!({"storage_limit_mib": null})).await.expect(200);
    assert_has(&lifted, with(defaults, json!({"stored_bytes": MIB + 1 + 1024})));
    buyer.put("/files/a", vec![1; MIB]).await.expect(200);
}

#[tokio::test]
async fn messages_on_a_canceled_job_stop_at_the_quota_and_the_sellers_do_not() {
    let node = Setup::new().no_simulate().start().await;
    let (_, buyer) = node.new_buyer(json!({"daily_storage_limit_mib": 1})).await;
    let job = buyer.order(order()).await;
    buyer.act(&job, "cancel", json!({})).await.expect(200);
    let message = json!({"text": "x".repeat(100_000)});
    for _ in 0..10 {
        assert!(buyer.act(&job, "messages", message.clone()).await.status < 300);
    }
    let refusal = buyer.act(&job, "messages", message.clone()).await.refused(403, "quota_reached");
    assert!(text(&refusal["reason"]).contains("raise daily_storage_limit_mib"), "{refusal}");
    assert!(node.operator.act(&job, "messages", message).await.status < 300);
    node.setup.run(&["verify"]).await.succeeded();
}

#[tokio::test]
async fn a_buyer_has_50_watches_until_the_operator_allows_more() {
    let node = Setup::new().no_simulate().start().await;
    let ((id, buyer), receiver) = (node.new_buyer(json!({})).await, Receiver::start());
    let settings = json!({"url": receiver.url, "types": ["job.ended"]});
    for _ in 0..50 {
        buyer.post("/watches", settings.clone()).await.expect(201);
    }
    buyer.post("/watches", settings.clone()).await.refused(403, "quota_reached");
    node.operator
        .post(&format!("/owner/buyers/{id}"), json!({"watch_limit": 51}))
        .await
        .expect(200);
    buyer.post("/watches", settings).await.expect(201);
}
