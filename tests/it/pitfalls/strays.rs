//! A worker, a node or a database that is no longer what the others take it for.

use reqwest::Method;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{Answer, Setup, assert_has, eventually, items, order, text, with};

#[tokio::test]
async fn a_worker_that_hung_up_while_waiting_claims_nothing() {
    let node = Setup::new().no_simulate().start().await;
    let key = node.operator.post("/owner/keys", json!({"role": "worker"})).await.expect(201);
    let request = format!(
        "POST /work/claim?wait=50 HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\r\n",
        text(&key["secret"])
    );
    let mut socket = TcpStream::connect(node.url.trim_start_matches("http://")).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.shutdown().await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.ok();
    assert_eq!(answer, "", "the server went on waiting for a caller that had left");

    let job = node.buyer.order(order()).await;
    let claim = node.worker.claim(json!({})).await;
    assert_eq!((text(&claim["job"]), &claim["attempt"]), (job.as_str(), &json!(1)));
}

#[tokio::test]
async fn a_claim_of_large_jobs_takes_fewer() {
    let setup = Setup::new().no_simulate();
    let node =
        setup.service("long", "name = 'Long'\nprice = 1\n[input]\ntext = 'text'").start().await;
    let body = json!({"service": "long", "max_usd": 1, "text": "a".repeat(1_000_000)});
    for _ in 0..5 {
        node.buyer.order(body.clone()).await;
    }
    for expected in [4, 1] {
        let claimed = node.worker.post("/work/claim", json!({"max": 100})).await.expect(200);
        assert_eq!(items(&claimed).len(), expected);
    }
}

#[tokio::test]
async fn a_node_announces_that_the_log_has_gone_back_in_place() {
    let setup = Setup::new().no_simulate();
    let node = setup.start().await;
    node.buyer.order(order()).await;
    let lost = node.head_seq().await;
    let lose_the_last_event = "
        SET session_replication_role = replica;
        DELETE FROM events WHERE seq = (SELECT seq FROM head);
        UPDATE head SET (seq, hash) = (SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1)";
    setup.sql().await.batch_execute(lose_the_last_event).await.unwrap();

    // The tables are the same ones, so only this node's memory tells.
    let told = async || {
        let page = Answer::to(node.buyer.request(Method::GET, "/events")).await.ok()?;
        page.json["data"].get(0).cloned()
    };
    assert_has(
        &eventually("log.restored", told).await,
        json!({"type": "log.restored", "seq": lost}),
    );
    assert!(node.output().contains("lost events that this node saw"), "{}", node.output());
}

#[tokio::test]
async fn a_node_frozen_inside_a_statement_loses_the_lock() {
    let setup = Setup::new().no_simulate();
    let node = setup.start().await;
    let frozen = setup.sql().await;
    frozen.batch_execute("BEGIN; SELECT FROM head FOR UPDATE").await.unwrap();
    let _never_finished =
        frozen.copy_in::<_, bytes::Bytes>("COPY migrations FROM STDIN").await.unwrap();

    let body = with(order(), json!({"key": "once"}));
    let is_placed =
        async || (node.buyer.post("/jobs", body.clone()).await.status == 202).then_some(());
    eventually("an order to get the lock", is_placed).await;
    assert!(node.output().contains("frozen node"), "{}", node.output());
}
