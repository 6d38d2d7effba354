//! Projections come back from the log alone.

use std::cell::Cell;

use serde_json::{Value, json};

use crate::support::{Node, Receiver, Setup, Watch, eventually, order, text, with};

/// Leaves jobs in each status, with messages, refunds, payments and a revoked key.
async fn fill(node: &Node) {
    for (n, verb) in ["accept", "send_back", "end"].into_iter().enumerate() {
        let job = node
            .buyer
            .order(with(order(), json!({"key": format!("k{n}"), "metadata": {"n": verb}})))
            .await;
        node.deliver().await;
        node.buyer.act(&job, "messages", json!({"text": "Thanks"})).await;
        let refund = json!({"amount_usd": 1.15, "reason": "A typo"});
        node.operator.post(&format!("/owner/jobs/{job}/refund"), refund).await.expect(200);
        let (client, body) = match verb {
            "send_back" => (&node.buyer, json!({"note": "Again"})),
            "end" => (&node.operator, json!({})),
            _ => (&node.buyer, json!({})),
        };
        client.act(&job, verb, body).await.expect(200);
        if verb == "send_back" {
            node.deliver().await;
        }
    }
    let (buyer, client) = node.new_buyer(json!({"credit_limit_usd": 100})).await;
    node.operator
        .post(
            &format!("/owner/buyers/{buyer}/payments"),
            json!({"amount_usd": 5, "reference": "r"}),
        )
        .await;
    client.act(&client.order(order()).await, "cancel", json!({})).await.expect(200);
    client.order(order()).await;
    let (key, _) = node.new_key(json!({"role": "worker"})).await;
    node.operator.post(&format!("/owner/keys/{key}/revoke"), json!({})).await.expect(200);
}

async fn answers(node: &Node) -> Vec<Value> {
    let mut paths =
        ["/", "/jobs", "/events?limit=100", "/owner/buyers", "/owner/keys", "/owner/balances"]
            .map(String::from)
            .to_vec();
    paths.extend(
        node.operator
            .list("/jobs")
            .await
            .iter()
            .map(|job| format!("/jobs/{}/messages", text(&job["id"]))),
    );
    let mut all = vec![
        node.buyer.get("/balance").await.expect(200),
        node.buyer.get("/jobs").await.expect(200),
    ];
    for path in paths {
        all.push(node.operator.get(&path).await.expect(200));
    }
    all
}

/// For a watch of `job.*`.
async fn assert_each_was_sent_once(node: &Node, receiver: &Receiver, watch: &Watch) {
    node.operator.drained(watch).await;
    let events = node.operator.events().await;
    let watched = events.iter().filter(|event| text(&event["type"]).starts_with("job."));
    let mut sent = receiver.seqs();
    sent.sort_unstable();
    assert_eq!(sent, Vec::from_iter(watched.map(|event| event["seq"].as_u64().unwrap())));
}

#[tokio::test]
async fn every_answer_is_the_same_after_a_rebuild() {
    let node = Setup::new().no_simulate().start().await;
    fill(&node).await;
    let before = answers(&node).await;
    node.setup
        .sql()
        .await
        .batch_execute("DELETE FROM balances; DELETE FROM jobs; DELETE FROM answers")
        .await
        .unwrap();
    for _ in 0..2 {
        node.setup.run(&["rebuild"]).await.succeeded();
        assert_eq!(answers(&node).await, before);
    }
    let retried = node
        .buyer
        .post("/jobs", with(order(), json!({"key": "k0", "metadata": {"n": "accept"}})))
        .await;
    assert_eq!(retried.json["status"], "accepted");
    node.deliver().await;
    node.assert_books_agree().await;
}

#[tokio::test]
async fn a_rebuild_under_load_loses_no_write_and_repeats_no_webhook() {
    let node = Setup::new().no_simulate().start().await;
    let receiver = Receiver::start();
    let watch = node.operator.watch(&receiver, json!({"types": ["job.*"]})).await;
    let rebuilt = Cell::new(false);
    let rebuild = async {
        for _ in 0..2 {
            node.setup.run(&["rebuild"]).await.succeeded();
        }
        rebuilt.set(true);
    };
    let write = async || {
        let mut count = 0;
        while !rebuilt.get() {
            let job = node.buyer.order(order()).await;
            node.buyer.job(&job).await;
            count += 1;
        }
        count
    };
    let ((), some, more) = tokio::join!(rebuild, write(), write());
    assert_eq!(node.buyer.list("/jobs").await.len(), some + more);
    assert_each_was_sent_once(&node, &receiver, &watch).await;
    node.assert_books_agree().await;
}

#[tokio::test]
async fn a_rebuild_that_is_killed_halfway_changes_no_answer_and_repeats_no_webhook() {
    let node = Setup::new().no_simulate().start().await;
    let receiver = Receiver::start();
    let watch = node.operator.watch(&receiver, json!({"types": ["job.*"]})).await;
    fill(&node).await;
    node.operator.drained(&watch).await;
    let before = answers(&node).await;
    let (reader, observer) = (node.setup.sql().await, node.setup.sql().await);
    let tables = "SELECT FROM pg_tables WHERE schemaname = current_schema";
    let count_tables = async || observer.query(tables, &[]).await.unwrap().len();
    let usual = count_tables().await;

    // An open reader keeps the rebuild from swapping its tables in.
    reader.batch_execute("BEGIN; TABLE balances").await.unwrap();
    let mut rebuild = node.setup.command().arg("rebuild").spawn().unwrap();
    eventually("the new tables", async || (count_tables().await > usual).then_some(())).await;
    rebuild.kill().unwrap();
    assert!(!rebuild.wait().unwrap().success());
    reader.batch_execute("ROLLBACK").await.unwrap();
    assert_eq!(answers(&node).await, before);

    node.setup.run(&["rebuild"]).await.succeeded();
    assert_eq!((answers(&node).await, count_tables().await), (before, usual));
    node.buyer.order(order()).await;
    assert_each_was_sent_once(&node, &receiver, &watch).await;
}

#[tokio::test]
async fn a_read_that_meets_the_swap_sees_whole_tables() {
    let node = Setup::new().no_simulate().start().await;
    fill(&node).await;
    let path = format!("/owner/balances?as_of={}", node.head_seq().await);
    let (before, is_done) = (node.operator.get(&path).await.expect(200), Cell::new(false));
    let read = async || {
        while !is_done.get() {
            assert_eq!(node.operator.get(&path).await.expect(200), before);
        }
    };
    let rebuild = async {
        for _ in 0..3 {
            node.setup.run(&["rebuild"]).await.succeeded();
        }
        is_done.set(true);
    };
    tokio::join!(read(), read(), read(), rebuild);
}
