//! Restarts, rebuilds, and nodes that share watches, stall or die.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;
use crate::support::{Receiver, Reply, SECRET, assert_has, eventually};

/// Waits until the node sends for exactly `count` watches.
async fn holds(node: &Node, count: usize) {
    let line = format!("jobledger_webhook_watches {count}\n");
    let holds = async || node.operator.get("/metrics").await.text().contains(&line).then_some(());
    eventually(&format!("a node to hold {count} watches"), holds).await;
}

#[tokio::test]
async fn a_clean_stop_waits_for_replies_and_a_restart_repeats_nothing() {
    let mut node = quiet_node().await;
    let receiver = Receiver::answering(|_| Reply { held: true, ..200.into() });
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    node.buyer.jobs(60).await;
    receiver.wait_for(8).await;
    node.signal(Signal::SIGTERM);
    receiver.release();
    assert!(node.exited().await.success());

    node.restart().await;
    node.buyer.drained(&watch).await;
    assert_eq!(sorted(receiver.seqs()), node.buyer.job_seqs().await);
}

#[tokio::test]
async fn a_rebuild_and_a_restart_keep_history_and_retries_and_send_nothing_again() {
    let mut node = retrying("1ms,1h").start().await;
    let receiver = Receiver::answering(|_| Reply { body: "later".into(), ..503.into() });
    let watch = node.buyer.watch(&receiver, of_jobs()).await;
    let stuck = node.buyer.job_of(2).await[0];
    receiver.wait_for(2).await;
    receiver.answer(|_| 200);
    node.buyer.job_of(3).await;
    node.buyer.tell(&watch, "rotate", json!({})).await;
    node.buyer.delete(&node.buyer.watch(&receiver, of_jobs()).await.path).await.expect(200);
    node.buyer.watch_when(&watch, "pending", 2).await;

    let answers = async |node: &Node| {
        (node.buyer.list("/watches").await, node.buyer.deliveries(&watch, "").await)
    };
    let before = answers(&node).await;
    assert_has(
        before.1.last().unwrap(),
        json!({"seq": stuck, "attempts": [{"reply": "later"}, {}]}),
    );
    node.setup.run(&["rebuild"]).await.succeeded();
    assert_eq!(answers(&node).await, before);

    node.terminate().await;
    node.setup.sql().await.batch_execute("truncate nodes, leases").await.unwrap();
    node.setup.run(&["rebuild"]).await.succeeded();
    node.restart().await;
    assert_eq!(answers(&node).await, before);
    let newest = node.buyer.job_of(1).await;
    assert!(receiver.wait_for(6).await[5].is_signed_by(&watch.secret));
    node.buyer.watch_when(&watch, "pending", 2).await;
    assert_eq!(receiver.seqs()[5..], newest);
}

#[tokio::test]
async fn nodes_share_the_watches_and_send_each_event_once() {
    let first = quiet_node().await;
    let receivers: Vec<_> = (0..4).map(|_| Receiver::start()).collect();
    let mut watches = Vec::new();
    for receiver in &receivers {
        watches.push(first.buyer.watch(receiver, of_jobs()).await);
    }
    holds(&first, 4).await;
    let (second, ()) = tokio::join!(first.setup.start(), first.buyer.jobs(20));
    holds(&second, 2).await;
    holds(&first, 2).await;
    tokio::join!(first.buyer.jobs(20), second.buyer.jobs(20));

    for (watch, receiver) in watches.iter().zip(&receivers) {
        second.buyer.drained(watch).await;
        assert_eq!(sorted(receiver.seqs()), first.buyer.job_seqs().await);
    }
}

#[tokio::test]
async fn a_node_takes_over_from_one_that_dies_and_repeats_the_same_bytes() {
    let mut first = quiet_node().await;
    let receiver = Receiver::answering(|it| Reply { held: it.attempt == 1, ..200.into() });
    let watch = first.buyer.watch(&receiver, of_jobs()).await;
    holds(&first, 1).await;
    let second = first.setup.start().await;
    let events = second.buyer.job_of(3).await;
    receiver.wait_for(1).await;
    first.kill();
    receiver.release();

    second.buyer.drained(&watch).await;
    let requests = receiver.requests();
    assert_eq!(receiver.seqs(), [&events[..1], &events].concat());
    assert_eq!(requests[0].body, requests[1].body);
}

#[tokio::test]
async fn a_node_that_wakes_after_a_takeover_sends_and_records_nothing() {
    let first = quiet_node().await;
    let receiver = Receiver::answering(|it| Reply { held: it.attempt == 1, ..200.into() });
    let watch = first.buyer.watch(&receiver, of_jobs()).await;
    holds(&first, 1).await;
    let second = first.setup.start().await;
    let events = second.buyer.job_of(3).await;
    receiver.wait_for(1).await;
    first.signal(Signal::SIGSTOP);
    receiver.release();
    second.buyer.drained(&watch).await;

    first.signal(Signal::SIGCONT);
    holds(&first, 0).await;
    let later = first.buyer.job_of(1).await;
    first.buyer.drained(&watch).await;
    assert_eq!(receiver.seqs(), [&events[..1], &events, &later].concat());
    let log = first.operator.events().await;
    let epochs: BTreeSet<_> = log.iter().filter_map(|it| it["data"]["epoch"].as_u64()).collect();
    assert_eq!(epochs, [2].into());
}

#[tokio::test]
async fn a_watch_whose_server_secret_was_dropped_is_disabled_until_it_is_rotated() {
    const NEW: &str = "a second secret that is long enough to be one";
    let (setup, receiver) = (retrying("1h").arg("--test"), Receiver::start());
    let setup = setup.env("JOBLEDGER_WEBHOOK_ALLOW", "127.0.0.1");
    let mut node = setup.serve().await;
    let watch = node.operator.watch(&receiver, json!({"types": ["buyer.created"]})).await;
    node.terminate().await;

    let setup = setup.env("JOBLEDGER_SECRET", NEW);
    let mut node = setup.clone().env("JOBLEDGER_OLD_SECRETS", SECRET).serve().await;
    assert!(receiver.wait_for(1).await[0].is_signed_by(&watch.secret));
    node.terminate().await;

    let node = setup.serve().await;
    node.operator.watch_when(&watch, "disabled_because", "secret_lost").await;
    let rotated = node.operator.tell(&watch, "rotate", json!({})).await;
    node.operator.tell(&watch, "resume", json!({})).await;
    assert!(receiver.wait_for(2).await[1].is_signed_by(text(&rotated["secret"])));
}

/// As when an earlier renewal waits for a standby that is away. PostgreSQL does not notice that a
/// waiting session's client has left, so each abandoned try would keep a connection for good.
#[tokio::test]
async fn a_renewal_that_is_blocked_does_not_stay_in_the_database() {
    let node = quiet_node().await;
    let (holder, observer) = (node.setup.sql().await, node.setup.sql().await);
    let registered = async || holder.query_opt("select from nodes", &[]).await.unwrap();
    eventually("a first renewal", registered).await;
    holder.batch_execute("begin; select from nodes for update").await.unwrap();
    let pid: i32 = holder.query_one("select pg_backend_pid()", &[]).await.unwrap().get(0);
    let sql = "select from pg_stat_activity where $1 = any(pg_blocking_pids(pid))";
    let is_blocked = async || !observer.query(sql, &[&pid]).await.unwrap().is_empty();
    eventually("a renewal to wait", async || is_blocked().await.then_some(())).await;
    eventually("it to give up", async || (!is_blocked().await).then_some(())).await;
}
