//! Advancing a test clock, and catching up in real time.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::json;

use super::{days_of, order_of, setup};
use crate::support::{assert_has, eventually, text};

#[tokio::test]
async fn lateness_an_asks_expiry_and_finality_each_come_at_their_own_time() {
    let node = setup().start().await;
    let (buyer, clock) = (&node.buyer, node.buyer.test_clock().await);
    let done = buyer.order_on(&clock, "plain").await;
    let asking = buyer.order_on(&clock, "asking").await;
    let never = json!({"test_clock": clock, "metadata": {"sandbox": "late"}});
    let late = buyer.order(order_of("plain", never)).await;
    let link = buyer.job(&asking).await["next"]["url"].clone();
    let ask = text(&link).replace(&format!("{}/a/", node.url), "/asks/");

    let moved = buyer.advance(&clock, "6d").await;
    assert_has(&moved, json!({"status": "ready", "frozen_at": "2021-02-06T12:00:00.000Z"}));
    assert_has(&buyer.job(&late).await, json!({"ended_because": "late", "test_clock": clock}));
    assert_eq!(buyer.job(&done).await["status"], "delivered");
    node.anonymous.get(&ask).await.expect(200);

    for _ in 0..2 {
        let again = buyer.idempotent("once").advance(&clock, "2d").await;
        assert_eq!(again["frozen_at"], "2021-02-08T12:00:00.000Z");
    }
    node.anonymous.get(&ask).await.refused(410, "link_expired");
    let events = buyer.events().await;
    assert_eq!(days_of(&events, "job.ended"), ["2021-02-02", "2021-02-07"]);
    assert_eq!(days_of(&events, "ask.expired"), ["2021-02-07"]);
    assert_eq!(days_of(&events, "job.accepted"), ["2021-02-07"]);
    assert!(events.iter().all(|event| text(&event["created"]) > "2025"));
    node.assert_books_agree().await;
}

#[tokio::test]
async fn going_back_too_far_or_on_anothers_clock_is_refused() {
    let node = setup().start().await;
    let (buyer, clock) = (&node.buyer, node.buyer.test_clock().await);
    buyer.order_on(&clock, "monthly").await;
    for (body, says) in [
        (json!({"to": "2021-01-01T00:00:00Z"}), "cannot go back"),
        (json!({"to": "2900-01-01T00:00:00Z"}), "10000 timers"),
        (json!({"by": "1d", "to": "2022-01-01T00:00:00Z"}), "not both"),
        (json!({"by": "-1d"}), "a number and a unit"),
        (json!({}), "Send by"),
    ] {
        let refusal = buyer.try_advance(&clock, body).await.refused(400, "input_invalid");
        assert!(text(&refusal["reason"]).contains(says), "{refusal}");
    }
    let (_, stranger) = node.new_buyer(json!({})).await;
    stranger.try_advance(&clock, json!({"by": "1d"})).await.refused(404, "not_found");
    stranger.get(&format!("/test_clocks/{clock}")).await.refused(404, "not_found");
    let order = stranger.post("/jobs", order_of("plain", json!({"test_clock": clock}))).await;
    assert_eq!(order.refused(404, "not_found")["param"], "test_clock");
    let unmoved = buyer.get(&format!("/test_clocks/{clock}")).await.expect(200);
    assert_eq!(unmoved["frozen_at"], "2021-01-31T12:00:00.000Z");
}

#[tokio::test]
async fn live_mode_has_no_sandbox() {
    let node = setup().serve().await;
    let (_, buyer) = node.new_buyer(json!({"credit_limit_usd": 100})).await;
    let clock = format!("tc_{:032}", 0);
    buyer.post("/test_clocks", json!({})).await.refused(403, "not_live");
    buyer.try_advance(&clock, json!({"by": "1d"})).await.refused(403, "not_live");
    buyer
        .post("/jobs", order_of("plain", json!({"test_clock": clock})))
        .await
        .refused(403, "not_live");
    buyer.post("/events/synthetic", json!({"type": "job.ended"})).await.refused(403, "not_live");
    let job = buyer.order(order_of("plain", json!({"metadata": {"sandbox": "no branch"}}))).await;
    assert_eq!(node.worker.claim(json!({})).await["job"], job);
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let tools = buyer.post("/mcp?toolset=sandbox", list).await;
    assert!(tools.text().contains("get_job") && !tools.text().contains("advance_test_clock"));
}

#[tokio::test]
async fn an_advance_outlives_its_node_and_fires_each_timer_once() {
    const SUBSCRIPTIONS: usize = 40;
    const MONTHS: usize = 60;
    let setup = setup().no_simulate();
    let (mut first, second) = (setup.start().await, setup.start().await);
    let (buyer, clock) = (first.buyer.clone(), first.buyer.test_clock().await);
    join_all((0..SUBSCRIPTIONS).map(|_| buyer.order_on(&clock, "monthly"))).await;

    let (survivor, path) = (buyer.at(&second.url), format!("/test_clocks/{clock}"));
    let is =
        async |status: &str| (survivor.get(&path).await.json["status"] == status).then_some(());
    let advance = format!("{path}/advance");
    let (answer, ()) =
        tokio::join!(buyer.try_post(&advance, json!({"to": "2026-01-31T12:00:00Z"})), async {
            eventually("the advance to start", async || is("advancing").await).await;
            first.kill();
        });
    assert!(answer.is_err(), "the node was killed too late: {answer:?}");
    eventually("the other node to finish it", async || is("ready").await).await;

    let events = survivor.events().await;
    let renewals = events.iter().filter(|event| event["type"] == "subscription.renewed");
    let period = |it: &serde_json::Value| format!("{} {}", it["subscription"], it["period_start"]);
    let periods: BTreeSet<_> = renewals.map(|event| period(&event["data"])).collect();
    assert_eq!(periods.len(), SUBSCRIPTIONS * MONTHS);
    assert_eq!(days_of(&events, "job.ordered").len(), SUBSCRIPTIONS * (MONTHS + 1));
    assert_eq!(days_of(&events, "job.ended").len(), SUBSCRIPTIONS * MONTHS);
    assert!(events.is_sorted_by_key(|event| text(&event["data"]["clock_time"])));
    assert_eq!(second.cents("held:").await, SUBSCRIPTIONS as i64 * 2900);
}

#[tokio::test]
async fn a_server_that_was_down_for_a_week_catches_up_in_order() {
    let mut node = setup().no_simulate().start().await;
    let mut jobs = Vec::new();
    for service in ["asking", "plain", "monthly"] {
        jobs.push(node.buyer.order(order_of(service, json!({}))).await);
    }
    node.kill();
    // The ledger's time never goes back from the head's.
    let week_later = "update head set created = now() + interval '7 days 1 hour'";
    node.setup.sql().await.batch_execute(week_later).await.unwrap();
    node.restart().await;

    node.buyer.job_when(&jobs[0], "ended").await;
    let events = node.buyer.events().await;
    let ended = events.iter().filter(|event| event["type"] == "job.ended");
    assert!(ended.map(|event| text(&event["job"])).eq(jobs.iter().rev()));
}
