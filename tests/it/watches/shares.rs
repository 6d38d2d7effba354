//! One owner's watches, and one buyer's events, hold up nobody else's.

use serde_json::json;

use super::*;
use crate::support::{Receiver, Reply, with};

#[tokio::test]
async fn a_buyers_hung_receiver_and_large_events_delay_no_other_owner() {
    let node = quiet_node().await;
    let (other_id, other) = node.new_buyer(json!({})).await;
    let hung = Receiver::answering(|_| Reply { held: true, ..200.into() });
    let messages = json!({"types": ["job.messaged"]});
    let say = async |buyer: &Client, bytes: usize| {
        let text = json!({"text": "🦀".repeat(bytes / 4)});
        buyer.act(&buyer.order(order()).await, "messages", text).await.expect(200);
    };
    for _ in 0..8 {
        say(&node.buyer, 400_000).await;
    }
    let mut greedy = Vec::new();
    for _ in 0..24 {
        greedy.push(node.buyer.watch(&hung, with(messages.clone(), json!({"after": 0}))).await);
    }
    // All that fit in a buyer's 8 MiB.
    hung.wait_for(20).await;

    let healthy = Receiver::start();
    other.watch(&healthy, messages.clone()).await;
    node.operator.watch(&healthy, messages).await;
    say(&other, 400_000).await;
    assert!(healthy.wait_for(2).await.iter().all(|it| it.event["buyer"] == other_id));
    assert_eq!(hung.seqs().len(), 20, "it took more than its share, or the others waited for it");

    // What still waits for room is not sent to a URL that has been replaced, and is not lost.
    let (moved, watch) = (Receiver::start(), greedy.last().unwrap());
    node.buyer.post(&watch.path, json!({"url": moved.url})).await.expect(200);
    hung.release();
    node.buyer.drained(watch).await;
    assert_eq!(node.buyer.deliveries(watch, "status=delivered").await.len(), 8);
}

#[tokio::test]
async fn a_buyers_many_watches_open_only_its_share_of_connections() {
    let node = quiet_node().await;
    let hung = Receiver::answering(|_| Reply { held: true, ..200.into() });
    for _ in 0..50 {
        node.buyer.watch(&hung, json!({})).await;
    }
    node.buyer.jobs(8).await;
    // One for each watch, and 64 more.
    hung.wait_for(114).await;

    let (_, other) = node.new_buyer(json!({})).await;
    let slow = Receiver::answering(|_| Reply { held: true, ..200.into() });
    other.watch(&slow, of_jobs()).await;
    other.jobs(8).await;
    slow.wait_for(8).await;
    assert_eq!(hung.seqs().len(), 114);
}

#[tokio::test]
async fn events_with_no_job_keep_their_order_for_each_buyer_and_wait_for_no_other() {
    let mut node = retrying("1h").start().await;
    let (stuck, free) = (node.new_buyer(json!({})).await.0, node.new_buyer(json!({})).await.0);
    let failing = stuck.clone();
    let receiver =
        Receiver::answering(move |it| if it.event["buyer"] == failing { 500 } else { 200 });
    let watch = node.operator.watch(&receiver, json!({"types": ["payment.*"]})).await;
    for round in 0..2 {
        for buyer in [&stuck, &free] {
            let payment = json!({"amount_usd": 5, "reference": format!("{buyer} {round}")});
            let paid =
                node.operator.post(&format!("/owner/buyers/{buyer}/payments"), payment).await;
            assert!(paid.status < 300, "{}", paid.text());
        }
        node.operator.watch_when(&watch, "pending", round + 1).await;
        // The next node must find the same lanes in what was recorded.
        node.terminate().await;
        node.restart().await;
    }
    let sent =
        |buyer: &str| receiver.requests().iter().filter(|it| it.event["buyer"] == buyer).count();
    assert_eq!((sent(&stuck), sent(&free)), (1, 2));
}

#[tokio::test]
async fn what_a_buyer_can_repeat_at_will_stops_at_its_quota() {
    let node = quiet_node().await;
    let (id, buyer) = node.new_buyer(json!({"credit_limit_usd": 0})).await;
    let watch = buyer.watch(&Receiver::start(), json!({})).await;
    buyer.tell(&watch, "pause", json!({})).await;
    let no_room = json!({"storage_limit_mib": 0});
    let stored = node.operator.post(&format!("/owner/buyers/{id}"), no_room).await.expect(200);
    assert_eq!(stored["stored_bytes"], 2048);

    buyer.tell(&watch, "resume", json!({})).await;
    for act in ["pause", "rotate", "replay"] {
        buyer.post(&format!("{}/{act}", watch.path), json!({})).await.refused(403, "quota_reached");
    }
    buyer.delete(&watch.path).await.expect(200);
}
