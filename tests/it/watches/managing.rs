//! Changing a watch: every change applies to the very next event, and none repeats a delivery.

use serde_json::json;

use super::*;
use crate::support::{Receiver, assert_has, eventually, types, with};

#[tokio::test]
async fn a_paused_watch_sends_nothing_and_then_everything() {
    let (node, receiver, witness) = (quiet_node().await, Receiver::start(), Receiver::start());
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    let running = node.buyer.watch(&witness, of_jobs()).await;
    for round in 0..3 {
        assert_eq!(node.buyer.tell(&watch, "pause", json!({})).await["status"], "paused");
        node.buyer.job_of(2).await;
        node.buyer.drained(&running).await;
        assert_eq!(receiver.seqs().len(), round * 2);
        assert_eq!(node.buyer.tell(&watch, "resume", json!({})).await["status"], "active");
        receiver.wait_for(round * 2 + 2).await;
    }
    node.buyer.drained(&watch).await;
    assert_eq!(receiver.seqs(), node.buyer.job_seqs().await);
}

#[tokio::test]
async fn each_rotated_secret_signs_for_its_own_overlap() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    let mut secrets = vec![watch.secret.clone()];
    for overlap in [json!({}), json!({"overlap_seconds": 0}), json!({"overlap_seconds": 2})] {
        secrets.push(text(&node.buyer.tell(&watch, "rotate", overlap).await["secret"]).to_owned());
    }
    let signers = async || {
        let count = receiver.seqs().len();
        node.buyer.job_of(1).await;
        let request = receiver.wait_for(count + 1).await.pop().unwrap();
        secrets.iter().map(|secret| request.is_signed_by(secret)).collect::<Vec<_>>()
    };
    let at_once = signers().await;
    assert_eq!([at_once[0], at_once[1], at_once[3]], [true, false, true]);
    eventually("the short overlap to end", async || {
        (signers().await == [true, false, false, true]).then_some(())
    })
    .await;

    let feed = serde_json::to_string(&node.operator.events().await).unwrap();
    assert!(secrets.iter().all(|secret| !feed.contains(secret) && !node.output().contains(secret)));
}

#[tokio::test]
async fn a_replay_sends_a_range_again_and_says_so() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let before_the_watch = node.buyer.job_of(4).await;
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    let live = node.buyer.job_of(1).await;
    receiver.wait_for(1).await;
    let range = json!({"after": before_the_watch[0], "through": before_the_watch[2]});
    node.buyer.tell(&watch, "replay", range).await;
    node.buyer.tell(&watch, "replay", json!({"after": before_the_watch[3]})).await;
    receiver.wait_for(4).await;
    node.buyer.drained(&watch).await;

    let requests = receiver.requests();
    let replayed = [&before_the_watch[1..3], &live].concat();
    assert_eq!(sorted(receiver.seqs().split_off(1)), replayed);
    assert!(requests[1..].iter().all(|request| request.headers["services-replay"] == "true"));
    assert_eq!(requests.iter().rfind(|it| it.seq == live[0]).unwrap().body, requests[0].body);
}

#[tokio::test]
async fn a_replay_brings_the_old_events_of_a_type_that_was_added() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let watch = node.buyer.watch(&receiver, json!({"types": ["job.ended"]})).await;
    let ordered = node.buyer.job_of(1).await;
    node.buyer.post(&watch.path, json!({"types": ["job.*"]})).await.expect(200);
    node.buyer.tell(&watch, "replay", json!({"after": 0})).await;
    receiver.wait_for(1).await;
    node.buyer.drained(&watch).await;
    assert_eq!(receiver.seqs(), ordered);
}

#[tokio::test]
async fn large_events_arrive_whole_and_in_order() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let watch = node.buyer.watch(&receiver, json!({"types": ["job.messaged"]})).await;
    let job = node.buyer.order(crate::support::order()).await;
    let texts = ["a".repeat(90_000), "b".into(), "c".repeat(90_000)];
    for text in &texts {
        node.buyer.act(&job, "messages", json!({"text": text})).await.expect(200);
    }
    node.buyer.drained(&watch).await;
    let event = |body: &[u8]| serde_json::from_slice::<serde_json::Value>(body).unwrap();
    let sent = receiver.requests().into_iter().map(|it| event(&it.body)["data"]["text"].take());
    assert_eq!(sent.collect::<Vec<_>>(), texts);
}

#[tokio::test]
async fn a_new_url_gets_the_waiting_retry_at_once() {
    let node = retrying("1h").start().await;
    let (old, new) = (Receiver::answering(|_| 500), Receiver::start());
    let watch = node.buyer.watch(&old, of_jobs()).await;
    let events = node.buyer.job_of(2).await;
    old.wait_for(1).await;
    // The failure may or may not have been recorded by now.
    let updated = node.buyer.post(&watch.path, json!({"url": new.url})).await.expect(200);
    assert_has(&updated, json!({"url": new.url, "types": ["job.*"]}));
    node.buyer.drained(&watch).await;
    assert_eq!((old.seqs(), new.seqs()), (vec![events[0]], events));
}

#[tokio::test]
async fn an_added_type_brings_no_history_and_a_kept_one_loses_no_backlog() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let watch = node.buyer.watch(&receiver, json!({"types": ["job.messaged"]})).await;
    node.buyer.tell(&watch, "pause", json!({})).await;
    let earlier = node.buyer.job_of(2).await;
    node.buyer.post(&watch.path, with(of_jobs(), json!({"ordering": "seq"}))).await.expect(200);
    let later = node.buyer.job_of(2).await;
    assert_eq!(node.buyer.tell(&watch, "resume", json!({})).await["pending"], 3);
    node.buyer.drained(&watch).await;
    assert_eq!(receiver.seqs(), [&earlier[1..], &later].concat());
}

#[tokio::test]
async fn a_deleted_watch_is_gone_and_sends_no_more() {
    let (node, receiver, witness) = (quiet_node().await, Receiver::start(), Receiver::start());
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    let kept = node.buyer.watch(&witness, of_jobs()).await;
    let once = node.buyer.idempotent("delete-it");
    assert_has(&once.delete(&watch.path).await.expect(200), json!({"status": "deleted"}));
    once.delete(&watch.path).await.expect(200);
    node.buyer.delete(&watch.path).await.refused(404, "not_found");
    node.buyer.get(&watch.path).await.refused(404, "not_found");
    assert_has(&node.buyer.list("/watches").await.into(), json!([{"id": kept.id}]));

    node.buyer.job_of(1).await;
    node.buyer.drained(&kept).await;
    assert!(receiver.requests().is_empty());
}

#[tokio::test]
async fn a_repeated_create_answers_the_same_watch_and_secret() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let once = node.buyer.idempotent("my-watch");
    let (first, again) =
        (once.watch(&receiver, of_jobs()).await, once.watch(&receiver, of_jobs()).await);
    assert_eq!((first.id, first.secret), (again.id, again.secret));
    assert_eq!(types(&node.buyer.events().await), ["watch.created"]);
}

#[tokio::test]
async fn revoking_a_key_disables_the_watches_that_it_made_or_redirected() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let (buyer, trusted) = node.new_buyer(json!({})).await;
    let (key, leaked) = node.new_key(json!({"buyer": buyer})).await;
    let made = leaked.watch(&receiver, of_jobs()).await;
    let redirected = trusted.watch(&receiver, of_jobs()).await;
    leaked.post(&redirected.path, json!({"url": receiver.url})).await.expect(200);
    let untouched = trusted.watch(&receiver, of_jobs()).await;

    node.operator.post(&format!("/owner/keys/{key}/revoke"), json!({})).await.expect(200);
    trusted.job_of(1).await;
    trusted.drained(&untouched).await;
    for watch in [&made, &redirected] {
        let expected =
            json!({"status": "disabled", "disabled_because": "key_revoked", "pending": 1});
        assert_has(&trusted.get(&watch.path).await.expect(200), expected);
    }
    assert_eq!(receiver.seqs().len(), 1);

    trusted.tell(&made, "resume", json!({})).await;
    assert!(receiver.wait_for(2).await[1].is_signed_by(&made.secret));
}

#[tokio::test]
async fn a_watch_whose_url_was_erased_is_disabled_until_it_has_another() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    node.buyer.tell(&watch, "pause", json!({})).await;
    let erase = "update events set content = null where type = 'watch.created'";
    node.setup.sql().await.batch_execute(erase).await.unwrap();
    let events = node.buyer.job_of(1).await;
    node.buyer.tell(&watch, "resume", json!({})).await;
    let shown = node.buyer.watch_when(&watch, "disabled_because", "url_erased").await;
    assert_has(&shown, json!({"url": null, "pending": 1}));

    node.buyer.post(&watch.path, json!({"url": receiver.url})).await.expect(200);
    node.buyer.tell(&watch, "resume", json!({})).await;
    node.buyer.drained(&watch).await;
    assert_eq!(receiver.seqs(), events);
}
