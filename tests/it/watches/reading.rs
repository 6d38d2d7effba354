//! Reading what a watch sent.

use super::*;
use crate::support::{Receiver, assert_has};

#[tokio::test]
async fn a_delivery_has_the_bytes_that_were_sent_whoever_reads_it() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let (_, stranger) = node.new_buyer(json!({})).await;
    for owner in [&node.buyer, &node.operator] {
        let watch = owner.watch(&receiver, of_jobs()).await;
        let job = node.buyer.order(order()).await;
        node.buyer.act(&job, "messages", json!({"text": "Café\n<b>"})).await.expect(200);
        owner.drained(&watch).await;
        let requests = receiver.take();
        assert_eq!(requests.len(), 2);
        for request in requests {
            let path = format!("{}/deliveries/{}", watch.path, text(&request.event["id"]));
            for reader in [owner, &node.operator] {
                let delivery = reader.get(&path).await.expect(200);
                assert_eq!(text(&delivery["body"]).as_bytes(), request.body);
                assert_has(
                    &delivery,
                    json!({"status": "delivered", "attempts": [{"status": 200}]}),
                );
            }
            stranger.get(&path).await.refused(404, "not_found");
        }
        let ping = owner.tell(&watch, "ping", json!({})).await;
        assert_eq!(text(&ping["body"]).as_bytes(), receiver.take()[0].body);
        owner.delete(&watch.path).await.expect(200);
    }
}

#[tokio::test]
async fn only_an_event_that_the_watch_is_sent_has_a_delivery_and_erased_text_is_gone_from_it() {
    let node = quiet_node().await;
    let (_, other) = node.new_buyer(json!({})).await;
    let watch = node.buyer.watch(&Receiver::closed(), of_jobs()).await;
    node.buyer.tell(&watch, "pause", json!({})).await;
    let (job, anothers) = (node.buyer.order(order()).await, other.order(order()).await);
    let of = |event: &Value| format!("{}/deliveries/{}", watch.path, text(&event["id"]));
    let own = of(&node.buyer.job_events(&job).await[0]);
    let waiting = node.buyer.get(&own).await.expect(200);
    assert_has(&waiting, json!({"status": "pending", "attempts": []}));
    assert!(text(&waiting["body"]).contains("lease.pdf"));

    let same_seq = format!("{}{}", &own[..own.len() - 1], if own.ends_with('0') { 1 } else { 0 });
    let unwatched = of(&node.buyer.events().await[0]);
    for path in [of(&other.job_events(&anothers).await[0]), unwatched, same_seq] {
        node.buyer.get(&path).await.refused(404, "not_found");
    }
    node.buyer.act(&job, "cancel", json!({})).await.expect(200);
    node.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await.expect(200);
    assert!(!text(&node.buyer.get(&own).await.expect(200)["body"]).contains("lease.pdf"));
}

#[tokio::test]
async fn a_time_narrows_the_deliveries_and_a_replay() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    node.buyer.order(order()).await;
    // Events of one millisecond cannot be told apart by their time.
    let all = eventually("a later event", async || {
        node.buyer.order(order()).await;
        let all = node.buyer.deliveries(&watch, "").await;
        (all[0]["created"] != all[1]["created"]).then_some(all)
    })
    .await;
    let time = text(&all[0]["created"]);
    assert_eq!(
        seqs(&node.buyer.deliveries(&watch, &format!("from={time}")).await),
        seqs(&all[..1])
    );
    assert_eq!(seqs(&node.buyer.deliveries(&watch, &format!("to={time}")).await), seqs(&all[1..]));

    node.buyer.drained(&watch).await;
    receiver.take();
    node.buyer.tell(&watch, "replay", json!({"from": time})).await;
    node.buyer.drained(&watch).await;
    assert_eq!(receiver.seqs(), seqs(&all[..1]));
    let replay = format!("{}/replay", watch.path);
    let both = node.buyer.post(&replay, json!({"from": time, "after": 0}));
    assert_eq!(both.await.refused(400, "input_invalid")["param"], "from");
}
