//! The rate limit, and shedding load.

use std::time::Duration;

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use tokio::time::timeout;

use super::*;

/// Calls until one is refused. Several go at once, so that even a slow machine passes the limit.
async fn until(
    what: &str,
    is_it: impl Fn(&Answer) -> bool,
    call: impl AsyncFn() -> Answer,
) -> Answer {
    eventually(what, async || join_all([(); 8].map(|()| call())).await.into_iter().find(&is_it))
        .await
}

async fn limited(call: impl AsyncFn() -> Answer) -> Answer {
    let answer = until("a 429", |answer| answer.status == 429, call).await;
    assert_eq!(answer.header("retry-after"), Some("1"));
    answer
}

#[tokio::test]
async fn a_key_past_its_rate_is_told_when_to_return_on_every_surface_and_others_are_not() {
    let node =
        Setup::new().env("JOBLEDGER_RATE_LIMIT", " 2 ").arg("--test").no_simulate().serve().await;
    limited(async || node.buyer.get("/jobs").await).await.refused(429, "rate_limited");
    node.worker.post("/work/claim", json!({})).await.expect(200);
    node.buyer.get("/healthz").await.expect(200);
    let orders = async || node.buyer.idempotent("one").post("/jobs", order()).await;
    limited(orders).await.refused(429, "rate_limited");
    until("the key to be let in again", |answer| answer.status == 202, orders).await;

    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_jobs"}});
    let is_limited = |answer: &Answer| answer.text().contains("rate_limited");
    let answer =
        until("a tool's refusal", is_limited, async || node.buyer.post("/mcp", call.clone()).await);
    assert_has(&answer.await.json, json!({"result": {"isError": true}}));
    let browser = node.worker.with_header("accept", "text/html");
    let page = limited(async || browser.get("/member/tasks").await).await;
    assert!(page.text().contains("2 calls a second"), "{}", page.text());

    // An export makes more calls than a burst holds.
    limited(async || node.operator.get("/jobs").await).await;
    let key = node.operator.key.as_deref().unwrap();
    node.setup.run(&["verify", "--server", &node.url, "--api-key", key]).await.succeeded();
}

#[tokio::test]
async fn a_wrong_key_is_limited_too_and_takes_nothing_from_the_key_that_it_resembles() {
    let node = Setup::new().env("JOBLEDGER_RATE_LIMIT", "2").serve().await;
    let wrong = node.buyer.with_key(&format!("{}0", node.buyer.key.as_ref().unwrap()));
    wrong.get("/jobs").await.refused(401, "key_invalid");
    limited(async || wrong.get("/jobs").await).await;
    node.buyer.get("/jobs").await.expect(200);
    for _ in 0..10 {
        node.anonymous.get("/jobs").await.refused(401, "key_missing");
    }
}

#[tokio::test]
async fn a_limit_that_is_not_a_number_is_named_and_off_is_taken() {
    for (name, value) in [
        ("RATE_LIMIT", "0"),
        ("RATE_LIMIT", "9/s"),
        ("CALLS_AT_ONCE", "0"),
        ("SLOW_CALLER_TIMEOUT", "60"),
    ] {
        let name = format!("JOBLEDGER_{name}");
        assert!(Setup::new().env(&name, value).refuses_to("serve").await.contains(&name));
    }
    Setup::new().env("JOBLEDGER_RATE_LIMIT", "Off").serve().await;
}

#[tokio::test]
async fn a_buyer_past_its_share_of_calls_is_refused_without_waiting_for_the_database() {
    let node = Setup::new().no_simulate().env("JOBLEDGER_CALLS_AT_ONCE", "18").start().await;
    let (_, other) = node.new_buyer(json!({})).await;
    let sql = node.setup.sql().await;
    sql.batch_execute("begin; select from head for update").await.unwrap();
    let mut orders: FuturesUnordered<_> =
        (0..80).map(|_| node.buyer.post("/jobs", order())).collect();
    for _ in 0..72 {
        let answer = orders.next().await.unwrap();
        assert!(text(&answer.refused(429, "rate_limited")["reason"]).contains("calls under way"));
        assert_eq!(answer.header("retry-after"), Some("1"));
    }
    node.anonymous.get("/readyz").await.expect(200);
    other.get("/jobs").await.expect(200);
    node.operator.get("/jobs").await.expect(200);
    assert_eq!(node.metric("calls_total{operation=\"service.order\",status=\"429\"}").await, 72);

    sql.batch_execute("rollback").await.unwrap();
    assert!(orders.all(async |answer| answer.status == 202).await);
    assert_eq!(node.buyer.list("/jobs").await.len(), 8);
}

#[tokio::test]
async fn a_call_that_waits_for_news_leaves_its_place_to_others() {
    let node = Setup::new().no_simulate().env("JOBLEDGER_CALLS_AT_ONCE", "1").start().await;
    let mut waiting = std::pin::pin!(node.buyer.get("/events?types=job.*&wait=50"));
    assert!(timeout(Duration::from_secs(1), &mut waiting).await.is_err());
    until(
        "an order",
        |answer| answer.status == 202,
        async || node.buyer.post("/jobs", order()).await,
    )
    .await;
    assert!(!items(&waiting.await.expect(200)).is_empty());
}

#[tokio::test]
async fn a_buyers_large_bodies_have_a_share_and_small_ones_need_none_of_it() {
    let node = Setup::new().no_simulate().service("note", NOTE).start().await;
    let announced = format!("{}content-length: {}\r\n\r\n", head("POST /jobs"), 1 << 20);
    let _idle = join_all((0..64).map(|_| node.sent(&announced))).await;
    node.buyer.order(note(30_000)).await;

    let start = announced + &" ".repeat((1 << 20) - 1);
    let mut unfinished = join_all((0..14).map(|_| node.sent(&start))).await;
    // Short as text, but heavy once it is parsed.
    let many_values = with(note(1), json!({"text": vec![0; 2000]}));
    while node.buyer.post("/jobs", many_values.clone()).await.status != 429 {
        assert!(unfinished.len() < 200, "the share is 14 of these");
        unfinished.push(node.sent(&start).await);
    }
    for path in ["/jobs", "/mcp"] {
        let refusal = node.buyer.post(path, note(30_000)).await.refused(429, "rate_limited");
        assert!(text(&refusal["reason"]).contains("large bodies"));
    }
    node.buyer.order(note(1000)).await;
    node.new_buyer(json!({})).await.1.order(note(1_000_000)).await;

    drop(unfinished);
    let is_taken =
        async || (node.buyer.post("/jobs", note(30_000)).await.status == 202).then_some(());
    eventually("room for a large body", is_taken).await;
}
