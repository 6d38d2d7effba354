//! Failures: what is retried and when, what fails for good, and what disables a watch.

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::support::{Fate, Moment, Proxy, Receiver, Reply, assert_has, eventually, with};

/// Waits for the first attempt of a watch's newest delivery to be recorded, and gives the delivery.
async fn attempted(client: &Client, watch: &Watch) -> Value {
    eventually("an attempt", async || {
        client.deliveries(watch, "").await.into_iter().find(|it| it["attempts"] != json!([]))
    })
    .await
}

#[tokio::test]
async fn each_attempt_is_recorded_with_the_start_of_its_reply() {
    let receiver = Receiver::answering(|request| match request.attempt {
        1 => Reply { body: format!("oops \0 {}", "x".repeat(100_000)), ..500.into() },
        2 => 404.into(),
        _ => Reply { body: "thanks".into(), ..202.into() },
    });
    let node = retrying("200ms,600ms").start().await;
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    let seq = node.buyer.job_of(1).await[0];
    let shown = node.buyer.drained(&watch).await;
    assert_has(&shown, json!({"failed": 0, "last_error": {"seq": seq, "status": 404}}));

    let requests = receiver.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_millis(200));
    assert!(requests[2].at - requests[1].at >= Duration::from_millis(600));
    let expected = json!([{
        "seq": seq, "event": requests[0].event["id"], "status": "delivered", "next_attempt_at": null,
        "attempts": [
            {"status": 500, "error": null, "reply": format!("oops \0 {}", "x".repeat(249))},
            {"status": 404, "reply": null},
            {"status": 202, "reply": "thanks"},
        ],
    }]);
    assert_has(&node.buyer.deliveries(&watch, "").await.into(), expected);

    let sql = "select count(*) from events where record like '%oops%' or record like '%/webhooks%'";
    let in_records: i64 = node.setup.sql().await.query_one(sql, &[]).await.unwrap().get(0);
    assert_eq!(in_records, 0, "a reply or a URL is where no erasure reaches");
}

#[tokio::test]
async fn a_receiver_that_starts_late_gets_everything() {
    let (node, mut receiver) = (quiet_node().await, Receiver::closed());
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    let events = node.buyer.job_of(3).await;
    let delivery = attempted(&node.buyer, &watch).await;
    assert_has(&delivery["attempts"][0], json!({"status": null, "error": "connection_failed"}));
    receiver.open();
    node.buyer.drained(&watch).await;
    assert_eq!(receiver.seqs(), events);
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_its_target_sees_nothing() {
    let (node, target) = (retrying("1ms,1ms,1ms,1ms").start().await, Receiver::start());
    let (location, statuses) = (target.url.clone(), [301, 302, 303, 307, 308]);
    let receiver = Receiver::answering(move |request| Reply {
        header: Some(("location", location.clone())),
        ..statuses[request.attempt - 1].into()
    });
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    node.buyer.job_of(1).await;
    node.buyer.watch_when(&watch, "status", "disabled").await;
    let attempts = statuses.map(|status| json!({"status": status}));
    assert_has(
        &attempted(&node.buyer, &watch).await,
        json!({"status": "pending", "attempts": attempts}),
    );
    assert!(target.requests().is_empty());
}

#[tokio::test]
async fn retry_after_puts_off_the_next_attempt() {
    let node = quiet_node().await;
    let busy = |_: &_| Reply { header: Some(("retry-after", "3600".into())), ..429.into() };
    let receiver = Receiver::answering(busy);
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    node.buyer.job_of(1).await;
    let delivery = attempted(&node.buyer, &watch).await;
    let time = |value: &Value| text(value).parse::<jiff::Timestamp>().unwrap();
    let wait =
        time(&delivery["next_attempt_at"]).duration_since(time(&delivery["attempts"][0]["at"]));
    assert_eq!(wait.as_mins(), 60);
}

#[tokio::test]
async fn a_delivery_fails_for_good_while_others_succeed_and_can_be_replayed() {
    let node = retrying("1s,1s").start().await;
    let (job, other) = (node.buyer.job_of(2).await, node.buyer.job_of(1).await);
    let poison = job[0];
    let receiver = Receiver::answering(move |it| if it.seq == poison { 500 } else { 200 });
    let watch = node.buyer.watch(&receiver, with(of_jobs(), json!({"after": 0}))).await;
    assert_has(&node.buyer.drained(&watch).await, json!({"status": "active", "failed": 1}));
    assert_eq!(receiver.seqs()[3..], [poison, job[1]], "its job went on only once it had failed");
    assert_eq!(seqs(&node.buyer.deliveries(&watch, "status=failed").await), [poison]);
    assert_eq!(seqs(&node.buyer.deliveries(&watch, "status=delivered").await), [other[0], job[1]]);

    receiver.answer(|_| 200);
    assert_eq!(node.buyer.tell(&watch, "replay", json!({"only_failed": true})).await["pending"], 1);
    assert_eq!(node.buyer.drained(&watch).await["failed"], 0);
    assert_eq!(receiver.seqs()[5..], [poison]);
    let history = &node.buyer.deliveries(&watch, "").await[2];
    let attempts = [(500, false), (500, false), (500, false), (200, true)];
    let attempts = attempts.map(|(status, replay)| json!({"status": status, "replay": replay}));
    assert_has(history, json!({"status": "delivered", "attempts": attempts}));
}

#[tokio::test]
async fn a_read_that_a_replay_overtakes_does_not_show_it_as_over_and_still_failed() {
    let setup = retrying("1h");
    let node = setup.start().await;
    let (seq, receiver) = (node.buyer.job_of(1).await[0], Receiver::answering(|_| 410));
    let watch = node.buyer.watch(&receiver, with(of_jobs(), json!({"after": 0}))).await;
    node.buyer.watch_when(&watch, "status", "disabled").await;
    assert_eq!(node.buyer.tell(&watch, "skip", json!({"seq": seq})).await["failed"], 1);
    node.buyer.tell(&watch, "replay", json!({"only_failed": true})).await;
    receiver.answer(|_| 200);

    // A new node has yet to prepare the statement that counts the replay, so its text is sent.
    let proxy = Proxy::start().await;
    let slow = setup.env("JOBLEDGER_DATABASE_URL", &proxy.url).start().await;
    proxy.trap(Fate::Held, Moment::BeforeStatement, "status = 'failed' and seq >");
    let overtake = async {
        eventually("the count to be held", async || proxy.has_sprung().then_some(())).await;
        node.buyer.tell(&watch, "resume", json!({})).await;
        node.buyer.watch_when(&watch, "failed", 0).await;
        node.buyer.drained(&watch).await;
        proxy.release();
    };
    let (read, ()) = tokio::join!(slow.buyer.get(&watch.path), overtake);
    assert_has(&read.expect(200), json!({"status": "active", "pending": 0, "failed": 0}));
}

#[tokio::test]
async fn a_disabled_watch_loses_nothing() {
    for (status, because, requests) in [(503, "failing", 3), (410, "gone", 1)] {
        let (node, receiver) =
            (retrying("1ms,1ms").start().await, Receiver::answering(move |_| status));
        let watch = node.buyer.watch(&receiver, of_jobs()).await;
        node.buyer.job_of(1).await;
        let shown = node.buyer.watch_when(&watch, "status", "disabled").await;
        assert_has(&shown, json!({"disabled_because": because, "pending": 1, "failed": 0}));
        let announced = node.buyer.events().await.pop().unwrap();
        assert_has(&announced, json!({"type": "watch.disabled", "data": {"watch": watch.id}}));
        node.buyer
            .post(&format!("{}/pause", watch.path), json!({}))
            .await
            .refused(409, "wrong_status");

        node.buyer.job_of(2).await;
        let mut waiting = node.buyer.job_seqs().await;
        waiting.reverse();
        assert_eq!(seqs(&node.buyer.deliveries(&watch, "status=pending").await), waiting);
        assert_eq!(receiver.seqs().len(), requests);

        // Its retries start afresh, so one more failure does not disable it again.
        receiver.answer(move |it| if it.attempt == requests + 1 { 500 } else { 200 });
        assert_eq!(node.buyer.tell(&watch, "resume", json!({})).await["pending"], 3);
        assert_has(&node.buyer.drained(&watch).await, json!({"status": "active", "failed": 0}));
        assert_eq!(seqs(&node.buyer.deliveries(&watch, "status=delivered").await), waiting);
    }
}

#[tokio::test]
async fn a_dead_receiver_is_probed_and_not_sent_its_backlog() {
    let node = retrying("500ms,500ms").start().await;
    for _ in 0..4 {
        node.buyer.jobs(100).await;
    }
    let receiver = Receiver::answering(|_| 503);
    let watch = node.buyer.watch(&receiver, with(of_jobs(), json!({"after": 0}))).await;
    assert_eq!(node.buyer.watch_when(&watch, "status", "disabled").await["pending"], 400);
    assert!(receiver.seqs().len() <= 100, "{} requests", receiver.seqs().len());

    receiver.answer(|_| 200);
    node.buyer.tell(&watch, "resume", json!({})).await;
    node.buyer.drained(&watch).await;
    let accepted = receiver.requests().into_iter().filter(|it| it.status == 200).map(|it| it.seq);
    assert_eq!(sorted(accepted.collect()), node.buyer.job_seqs().await);
}

#[tokio::test]
async fn resuming_an_active_watch_sends_its_waiting_retries_at_once() {
    let node = retrying("1h").start().await;
    let receiver = Receiver::answering(|it| if it.attempt == 1 { 500 } else { 200 });
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    let events = node.buyer.job_of(1).await;
    node.buyer.last_error(&watch).await;
    node.buyer.tell(&watch, "resume", json!({})).await;
    node.buyer.drained(&watch).await;
    assert_eq!(receiver.seqs(), events.repeat(2));

    let head = node.head_seq().await;
    node.buyer.tell(&watch, "resume", json!({})).await;
    assert_eq!(node.head_seq().await, head, "with nothing waiting there is nothing to record");
}

#[tokio::test]
async fn asking_for_a_replay_again_neither_counts_nor_sends_its_events_twice() {
    let node = retrying("1s").start().await;
    let (poison, other) = (node.buyer.job_of(1).await[0], node.buyer.job_of(1).await[0]);
    let receiver = Receiver::answering(move |it| if it.seq == poison { 500 } else { 200 });
    let watch = node.buyer.watch(&receiver, with(of_jobs(), json!({"after": 0}))).await;
    assert_eq!(node.buyer.drained(&watch).await["failed"], 1);
    receiver.answer(|_| 410);
    let waiting = node.buyer.job_of(1).await[0];
    node.buyer.watch_when(&watch, "status", "disabled").await;

    let (failed, all) = (json!({"only_failed": true}), json!({}));
    for (range, pending) in [(&failed, 2), (&failed, 2), (&all, 3), (&all, 3)] {
        assert_eq!(node.buyer.tell(&watch, "replay", range.clone()).await["pending"], pending);
        assert_eq!(node.buyer.get(&watch.path).await.json["pending"], pending);
    }
    receiver.answer(|_| 200);
    receiver.take();
    node.buyer.tell(&watch, "resume", json!({})).await;
    node.buyer.drained(&watch).await;
    assert_eq!(
        [poison, other].map(|seq| receiver.seqs().iter().filter(|&&it| it == seq).count()),
        [1, 1]
    );
    assert!(receiver.seqs().contains(&waiting));
}
