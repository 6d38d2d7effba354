//! What is sent, to whom, and in what order.

use serde_json::json;

use super::*;
use crate::support::{Received, Receiver, Reply, assert_has, eventually, types, with};

#[tokio::test]
async fn each_event_of_a_job_arrives_signed_and_as_the_feed_shows_it() {
    let (node, receiver) = (Setup::new().start().await, Receiver::start());
    let watch = node.buyer.watch(&receiver, json!({})).await;
    let letters = watch.secret.strip_prefix("whsec_").unwrap();
    assert!(letters.len() == 44 && letters.bytes().all(|byte| byte.is_ascii_alphanumeric()));

    let job = node.buyer.order(order()).await;
    node.buyer.job_when(&job, "delivered").await;
    node.buyer.act(&job, "accept", json!({})).await.expect(200);
    let shown = node.buyer.drained(&watch).await;
    assert_has(
        &shown,
        json!({"status": "active", "failed": 0, "last_error": null, "secret": null}),
    );

    let (requests, feed) = (receiver.requests(), node.buyer.job_events(&job).await);
    assert_eq!(types(&feed), ["job.ordered", "job.delivered", "payment.charged", "job.accepted"]);
    assert_eq!(requests.iter().map(|it| it.event.clone()).collect::<Vec<_>>(), feed);
    for request in requests {
        assert!(request.is_signed_by(&watch.secret));
        assert_eq!(request.headers["webhook-id"], request.event["id"]);
        assert_eq!(request.headers["content-type"], "application/json");
        assert_eq!(request.headers["services-version"], shown["version"]);
        assert!(!request.headers.contains_key("services-replay"));
    }
}

#[tokio::test]
async fn only_a_synthetic_event_is_marked_as_one_on_every_attempt() {
    let receiver = Receiver::answering(|request| if request.attempt == 1 { 500 } else { 200 });
    let node = quiet_node().await;
    node.buyer.watch(&receiver, of_jobs()).await;
    node.buyer.post("/events/synthetic", json!({"type": "job.ordered"})).await.expect(201);
    let real = node.buyer.job_of(1).await[0];
    for request in receiver.wait_for(4).await {
        let mark = request.headers.get("services-synthetic").map(String::as_str);
        assert_eq!(mark, (request.seq != real).then_some("true"));
    }
}

#[tokio::test]
async fn the_bytes_that_are_signed_are_the_bytes_sent_on_every_attempt() {
    let receiver = Receiver::answering(|request| if request.attempt < 3 { 500 } else { 200 });
    let node = quiet_node().await;
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    let metadata = json!({"note": "🦀 <b>&amp;</b> \\n \" \u{2028} \0 é"});
    node.buyer.order(with(order(), json!({"metadata": metadata}))).await;

    let requests = receiver.wait_for(3).await;
    assert_eq!(requests[0].event["data"]["metadata"], metadata);
    assert!(
        requests.iter().all(|it| it.is_signed_by(&watch.secret) && it.body == requests[0].body)
    );
}

#[tokio::test]
async fn a_failing_event_holds_up_its_own_job_and_no_other() {
    let node = quiet_node().await;
    let (stuck, free) = (node.buyer.job_of(3).await, node.buyer.job_of(3).await);
    let first = stuck[0];
    let receiver = Receiver::answering(move |it| if it.seq == first { 500 } else { 200 });
    let watch = node.buyer.watch(&receiver, with(of_jobs(), json!({"after": 0}))).await;

    let accepted =
        || receiver.requests().into_iter().filter(|it| it.status == 200).map(|it| it.seq);
    eventually("the other job", async || (accepted().count() >= 3).then_some(())).await;
    assert_eq!(accepted().collect::<Vec<_>>(), free);
    receiver.answer(|_| 200);
    node.buyer.drained(&watch).await;
    assert_eq!(accepted().collect::<Vec<_>>(), [free, stuck].concat());
}

#[tokio::test]
async fn every_watch_is_told_of_a_restore_before_any_later_event() {
    let node = quiet_node().await;
    let policy = |it: &Received| {
        if it.event["type"] == "log.restored" && it.attempt < 3 { 500 } else { 200 }
    };
    let (buyers, operators) = (Receiver::answering(policy), Receiver::answering(policy));
    let watches = [(&node.buyer, &buyers), (&node.operator, &operators)];
    let mut paused = Vec::new();
    for (owner, receiver) in watches {
        let watch = owner.watch(receiver, json!({"types": ["job.ordered"]})).await;
        owner.tell(&watch, "pause", json!({})).await;
        paused.push(watch);
    }
    // As any restore leaves it.
    node.setup.sql().await.batch_execute("delete from home").await.unwrap();
    node.buyer.jobs(2).await;
    for ((owner, receiver), watch) in watches.into_iter().zip(&paused) {
        owner.tell(watch, "resume", json!({})).await;
        owner.drained(watch).await;
        let sent: Vec<_> = receiver.requests().into_iter().map(|it| it.event).collect();
        assert_eq!(types(&sent), [&["log.restored"; 3][..], &["job.ordered"; 2]].concat());
    }
}

#[tokio::test]
async fn seq_ordering_sends_one_at_a_time_in_the_logs_order() {
    let node = quiet_node().await;
    node.buyer.jobs(8).await;
    let receiver = Receiver::answering(|it| if it.attempt == 1 { 500 } else { 200 });
    let fields = json!({"after": 0, "ordering": "seq"});
    node.buyer.drained(&node.buyer.watch(&receiver, with(of_jobs(), fields)).await).await;
    let each_twice: Vec<_> = node.buyer.job_seqs().await.iter().flat_map(|&seq| [seq; 2]).collect();
    assert_eq!(receiver.seqs(), each_twice);
}

#[tokio::test]
async fn a_hanging_receiver_delays_no_other_watch_and_is_given_up_on() {
    let node = quiet_node().await;
    let hanging = Receiver::answering(|_| Reply { held: true, ..200.into() });
    let slow = node.buyer.watch(&hanging, of_jobs()).await;
    node.buyer.jobs(40).await;
    // Jobs run in parallel.
    hanging.wait_for(8).await;

    let healthy = Receiver::start();
    let watch = node.buyer.watch(&healthy, with(of_jobs(), json!({"after": 0}))).await;
    node.buyer.drained(&watch).await;
    assert_eq!(sorted(healthy.seqs()), node.buyer.job_seqs().await);

    let failure = node.buyer.last_error(&slow).await;
    assert_has(&failure, json!({"status": null, "error": "timeout"}));
    assert!(failure["duration_ms"].as_u64().unwrap() >= 15_000);
}

#[tokio::test]
async fn a_watch_gets_what_its_owner_may_see_and_never_a_delivery_report() {
    let node = quiet_node().await;
    let (_, other) = node.new_buyer(json!({})).await;
    let (buyers, operators) = (Receiver::start(), Receiver::start());
    let mine = node.buyer.watch(&buyers, json!({"after": 0})).await;
    let all = node.operator.watch(&operators, json!({"after": 0})).await;
    node.operator.drained(&all).await;
    other.job_of(1).await;
    node.buyer.job_of(1).await;
    node.deliver().await;
    node.buyer.drained(&mine).await;
    node.operator.drained(&all).await;

    let visible = node.buyer.events().await;
    assert_eq!(types(&visible), ["watch.created", "job.ordered"]);
    assert_eq!(sorted(buyers.seqs()), seqs(&visible));
    let (reports, rest): (Vec<_>, Vec<_>) =
        node.operator.events().await.into_iter().partition(|it| it["type"] == "delivery.attempted");
    assert!(!reports.is_empty());
    assert_eq!(sorted(operators.seqs()), seqs(&rest));
}

#[tokio::test]
async fn a_backlog_is_reported_many_attempts_to_an_event_and_an_idle_watch_logs_nothing() {
    let node = quiet_node().await;
    let idle = Receiver::start();
    node.buyer.watch(&idle, json!({"types": ["payment.refunded"]})).await;
    for _ in 0..12 {
        node.buyer.jobs(100).await;
    }
    let receiver = Receiver::closed();
    let watch = node.buyer.watch(&receiver, with(of_jobs(), json!({"after": 0}))).await;
    assert_eq!(node.buyer.get(&watch.path).await.json["pending"], 1000, "the count is capped");
    let receiver = Receiver::start();
    node.buyer.post(&watch.path, json!({"url": receiver.url})).await.expect(200);
    node.buyer.drained(&watch).await;
    assert_eq!(sorted(receiver.seqs()), node.buyer.job_seqs().await);

    let mut reports = node.operator.events().await;
    reports.retain(|event| event["type"] == "delivery.attempted");
    assert!(reports.iter().all(|report| report["data"]["watch"] == watch.id));
    assert!(reports.len() < 600, "{} reports of 1,200 deliveries", reports.len());
    assert_eq!(node.buyer.list(&format!("{}/deliveries", watch.path)).await.len(), 1200);
}

#[tokio::test]
async fn large_events_are_sent_whole_across_pages_that_they_cut_short() {
    let node = quiet_node().await;
    let job = node.buyer.order(order()).await;
    for _ in 0..14 {
        node.buyer.act(&job, "messages", json!({"text": "🦀".repeat(100_000)})).await;
    }
    let receiver = Receiver::start();
    let watch = node.buyer.watch(&receiver, with(of_jobs(), json!({"after": 0}))).await;
    node.buyer.drained(&watch).await;
    node.buyer.tell(&watch, "replay", json!({})).await;
    node.buyer.drained(&watch).await;
    assert_eq!(receiver.seqs(), node.buyer.job_seqs().await.repeat(2));
    assert_eq!(receiver.requests().iter().filter(|it| it.body.len() > 400_000).count(), 28);
}

#[tokio::test]
async fn metrics_count_attempts_and_name_only_the_watches_furthest_behind() {
    let node = quiet_node().await;
    let (healthy, dead) = (Receiver::start(), Receiver::closed());
    let mut watches = Vec::new();
    for _ in 0..25 {
        watches.push(node.buyer.watch(&healthy, of_jobs()).await);
    }
    let behind = node.buyer.watch(&dead, of_jobs()).await;
    node.buyer.job_of(1).await;
    let metrics = eventually("the attempts to be counted", async || {
        let text = node.operator.get("/metrics").await.text().to_owned();
        let counted = text.contains("webhook_attempts_total{outcome=\"delivered\"} 25\n");
        (counted && text.contains("outcome=\"will_retry\"")).then_some(text)
    });
    let metrics = metrics.await;
    assert!(metrics.contains("jobledger_webhook_lag_seconds_count 25\n"), "{metrics}");
    assert_eq!(metrics.matches("jobledger_webhook_watch_lag_seconds{").count(), 20);
    for name in ["lag_seconds", "attempts_total", "failures_total"] {
        let series = format!("jobledger_webhook_watch_{name}{{watch=\"{}\"}} ", behind.id);
        let value = metrics.lines().find_map(|line| line.strip_prefix(&series));
        assert!(value.unwrap().parse::<f64>().unwrap() > 0.0, "{series}");
    }
}
