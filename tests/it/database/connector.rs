use jobledger::database::Connector;

use super::ask;
use crate::support::{Proxy, connect, database_url, eventually};

#[tokio::test]
async fn a_host_that_is_down_or_frozen_is_passed_over() {
    let (down, frozen, working) =
        (Proxy::start().await, Proxy::start().await, Proxy::start().await);
    down.cut_all();
    frozen.black_hole_all();
    let hosts =
        [&down, &frozen, &working].map(|proxy| format!("127.0.0.1:{}", proxy.port)).join(",");
    let url = format!("postgres://jobledger@{hosts}/postgres?connect_timeout=1");
    // On a busy machine the working host may miss its second too.
    let name =
        eventually("a connection", async || ask(&url, "SHOW application_name").await.ok()).await;
    assert_eq!(name, "jobledger");

    let error = ask(&format!("{}&connect_timeout=1", frozen.url), "SELECT ''").await.unwrap_err();
    assert!(error.contains("timeout"), "{error}");
}

#[tokio::test]
async fn notifications_arrive_overflow_is_dropped_and_a_cut_closes_the_channel() {
    let proxy = Proxy::start().await;
    let (client, mut payloads) = Connector::new(&proxy.url).unwrap().listen().await.unwrap();
    client.batch_execute("LISTEN overflow").await.unwrap();
    // A backend sends its own notifications before it answers the next statement.
    client
        .batch_execute("SELECT pg_notify('overflow', n::text) FROM generate_series(1, 1000) n")
        .await
        .unwrap();
    client.batch_execute("SELECT").await.unwrap();
    proxy.cut_listeners();
    let mut received = Vec::new();
    while let Some(payload) = payloads.recv().await {
        received.push(payload);
    }
    assert_eq!((received[0].as_str(), received.len()), ("1", 256));
}

#[tokio::test]
async fn dropping_the_receiver_ends_a_black_holed_connection() {
    let proxy = Proxy::start().await;
    let (client, mut payloads) = Connector::new(&proxy.url).unwrap().listen().await.unwrap();
    client.batch_execute("LISTEN silent").await.unwrap();
    connect(database_url()).await.batch_execute("NOTIFY silent, 'hello'").await.unwrap();
    assert_eq!(payloads.recv().await.unwrap(), "hello");
    proxy.black_hole_listeners();
    let (unanswered, ()) = tokio::join!(client.batch_execute("SELECT"), async { drop(payloads) });
    assert!(unanswered.unwrap_err().is_closed());
}
