//! What streams cost a node when they are idle, slow or many.

use futures_util::{StreamExt, stream};
use reqwest::Method;
use serde_json::json;

use super::{Stream, quiet_node, seq};
use crate::{
    production::allow_many_sockets,
    support::{Setup, eventually, order},
};

#[tokio::test]
async fn idle_streams_get_comments_and_never_touch_the_log() {
    let node = quiet_node().await;
    node.buyer.order(order()).await;
    // More than the node has connections to its database.
    let mut streams = Vec::new();
    for _ in 0..20 {
        let mut stream = Stream::open(&node.buyer, "").await;
        stream.take(1).await;
        streams.push(stream);
    }

    let sql = node.setup.sql().await;
    sql.batch_execute("begin; lock table events").await.unwrap();
    for stream in &mut streams {
        assert_eq!(stream.block().await.unwrap(), ": keep-alive");
    }
    // A stream's read starts by looking for revocations.
    let blocked = "select count(*) from pg_locks join pg_stat_activity using (pid)
                   where relation = 'events'::regclass and not granted and query like '%key.revoked%'";
    assert_eq!(sql.query_one(blocked, &[]).await.unwrap().get::<_, i64>(0), 0);
    node.buyer.get("/balance").await.expect(200);
    sql.batch_execute("rollback").await.unwrap();
}

#[tokio::test]
async fn a_slow_reader_is_not_read_for_and_misses_nothing() {
    const ORDERS: usize = 24;
    const INPUT_BYTES: usize = 900_000;
    let service = "name = \"Note\"\nprice = 1\n[input]\ntext = \"text\"\n";
    let node = Setup::new().no_simulate().service("note", service).start().await;
    let mut stalled = Stream::open(&node.buyer, "").await;
    let body = json!({"service": "note", "text": "x".repeat(INPUT_BYTES), "max_usd": 1});
    for _ in 0..ORDERS {
        node.buyer.order(body.clone()).await;
    }
    // A page holds less than all of this, so catching up also resumes pages that were cut short.
    let all = Stream::open(&node.buyer, "").await.take(ORDERS).await;
    assert!(all.iter().all(|it| it["data"]["input"]["text"] == body["text"]));
    let last = seq(&all[ORDERS - 1]);
    assert!(all.iter().map(seq).eq(last + 1 - ORDERS as u64..=last));

    // Had the node held the last event for the stalled reader, it would still have its input.
    let erase = format!("update events set content = null where seq = {last}");
    node.setup.sql().await.batch_execute(&erase).await.unwrap();
    let late = stalled.take(ORDERS).await;
    assert!(late[..ORDERS - 1] == all[..ORDERS - 1]);
    assert_eq!(seq(&late[ORDERS - 1]), last);
    assert!(late[ORDERS - 1]["data"]["input"].is_null());
}

#[tokio::test]
async fn past_its_share_only_that_buyer_is_refused_a_stream_until_a_reader_leaves() {
    const STREAMS_OPEN_MAX: usize = 1_120;
    let node = quiet_node().await;
    allow_many_sockets();
    let leaving = Stream::open(&node.buyer, "").await;
    let opening = (1..STREAMS_OPEN_MAX).map(|_| Stream::open(&node.buyer, "types=job.ended"));
    let _staying: Vec<_> = stream::iter(opening).buffered(8).collect().await;
    let refused = node.buyer.get("/events/stream").await;
    assert!(refused.refused(429, "rate_limited")["reason"].to_string().contains("streams"));
    assert!(refused.header("retry-after").is_some());
    let (_, other) = node.new_buyer(json!({})).await;
    Stream::open(&other, "").await;
    Stream::open(&node.operator, "").await;

    drop(leaving);
    eventually("the place to be free", async || {
        // A node learns that a reader has gone by writing to it.
        node.buyer.order(order()).await;
        let response = node.buyer.request(Method::GET, "/events/stream").send().await.unwrap();
        response.status().is_success().then_some(())
    })
    .await;
}
