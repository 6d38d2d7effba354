//! What `GET /events/stream` sends, and when it ends.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use super::{Stream, order_and_cancel, quiet_node, seq};
use crate::support::{Answer, Proxy, Setup, eventually, order, text, with};

#[tokio::test]
async fn it_is_the_feed_with_the_same_filters_in_history_and_live() {
    let node = quiet_node().await;
    let (_, other) = node.new_buyer(json!({})).await;
    let job = node.buyer.order(with(order(), json!({"metadata": {"a": "\n\ndata: 🦀\r"}}))).await;
    let first = node.buyer.events().await.remove(0);
    let queries = [
        String::new(),
        "types=payment.*,job.ordered".into(),
        format!("job={job}"),
        format!("after={}", first["seq"]),
        format!("after_event={}", text(&first["id"])),
    ];
    let mut streams = Vec::new();
    for caller in [&node.buyer, &node.operator] {
        for query in &queries {
            streams.push((caller, query, Stream::open(caller, query).await));
        }
    }
    node.deliver().await;
    order_and_cancel(&other).await;
    order_and_cancel(&node.buyer).await;
    node.buyer.act(&job, "accept", json!({})).await.expect(200);

    for (caller, query, mut stream) in streams {
        let page = caller.get(&format!("/events?limit=100&{query}")).await.expect(200);
        let expected = page["data"].as_array().unwrap();
        assert_eq!(stream.take(expected.len()).await, *expected, "{query}");
    }
}

#[tokio::test]
async fn last_event_id_wins_over_after() {
    let node = quiet_node().await;
    for (header, after, first) in [("5", 1, 6), ("2", 6, 3), ("0", 6, 1), ("", 3, 4)] {
        let client = node.operator.with_header("last-event-id", header);
        let mut stream = Stream::open(&client, &format!("after={after}")).await;
        assert_eq!(seq(&stream.next().await.unwrap()), first);
    }
}

#[tokio::test]
async fn readers_that_join_while_two_nodes_write_neither_skip_nor_repeat() {
    const WRITERS: u64 = 16;
    const ROUNDS: u64 = 8;
    let setup = Setup::new().no_simulate();
    let nodes = [setup.start().await, setup.start().await];
    let end = nodes[0].head_seq().await + WRITERS * ROUNDS * 3;
    let write = async |writer: u64| {
        let node = &nodes[writer as usize % 2];
        let mut stream = None;
        for round in 0..ROUNDS {
            order_and_cancel(&node.buyer).await;
            if round == writer % ROUNDS {
                stream = Some(Stream::open(&node.operator, "").await);
            }
        }
        stream.unwrap()
    };
    for mut stream in join_all((0..WRITERS).map(write)).await {
        assert!(stream.take(end as usize).await.iter().map(seq).eq(1..=end));
    }
}

#[tokio::test]
async fn it_hears_another_nodes_writes() {
    let setup = Setup::new().no_simulate();
    let (reading, writing) = (setup.start().await, setup.start().await);
    let mut stream = Stream::open(&reading.buyer, "").await;
    for _ in 0..3 {
        let job = writing.buyer.order(order()).await;
        assert_eq!(stream.next().await.unwrap()["job"], job);
    }
}

#[tokio::test]
async fn reconnecting_after_every_frame_skips_nothing() {
    let node = quiet_node().await;
    let (_, other) = node.new_buyer(json!({})).await;
    let write = async {
        for _ in 0..10 {
            order_and_cancel(&node.buyer).await;
            other.order(order()).await;
        }
    };
    let read = async {
        let (mut events, mut client) = (Vec::new(), node.buyer.clone());
        while events.len() < 30 {
            let event = Stream::open(&client, "after=0").await.next().await.unwrap();
            client = node.buyer.with_header("last-event-id", &event["seq"].to_string());
            events.push(event);
        }
        events
    };
    assert_eq!(tokio::join!(write, read).1, node.buyer.events().await);
}

#[tokio::test]
async fn revoking_its_key_ends_it_on_any_node_before_a_later_event() {
    let setup = Setup::new().no_simulate();
    let (here, there) = (setup.start().await, setup.start().await);
    let (id, revoked) = here.new_key(json!({"role": "operator"})).await;
    let mut ending = Vec::new();
    for node in [&here, &there] {
        for types in ["job.ordered", "job.ended"] {
            ending.push(Stream::open(&revoked.at(&node.url), &format!("types={types}")).await);
        }
    }
    let mut lasting = Stream::open(&there.buyer, "").await;

    here.operator.post(&format!("/owner/keys/{id}/revoke"), json!({})).await.expect(200);
    let job = there.buyer.order(order()).await;
    for mut stream in ending {
        let mut blocks = Vec::new();
        while let Some(block) = stream.block().await {
            blocks.extend(Some(block).filter(|it| it != ": keep-alive"));
        }
        assert_eq!(blocks, [": key_invalid"]);
    }
    assert_eq!(lasting.next().await.unwrap()["job"], job);
}

#[tokio::test]
async fn a_node_that_drains_ends_it_cleanly() {
    let mut node = quiet_node().await;
    let mut stream = Stream::open(&node.buyer, "").await;
    assert!(node.terminate().await.success());
    assert_eq!(stream.next().await, None);
    assert!(!node.output().contains("still under way"), "{}", node.output());
}

#[tokio::test]
async fn it_outlasts_an_outage_of_the_database() {
    let (setup, proxy) = (Setup::new().no_simulate(), Proxy::start().await);
    let writing = setup.start().await;
    let reading = setup.env("JOBLEDGER_DATABASE_URL", &proxy.url).start().await;
    let mut stream = Stream::open(&reading.buyer, "").await;
    proxy.cut_all();
    let job = writing.buyer.order(order()).await;
    let noticed = async || reading.output().contains("cannot follow the log").then_some(());
    eventually("the node to miss its database", noticed).await;
    proxy.heal();
    assert_eq!(stream.next().await.unwrap()["job"], job);
}

#[tokio::test]
async fn head_gets_the_headers_and_an_end() {
    let node = quiet_node().await;
    let answer = Answer::to(node.buyer.request(Method::HEAD, "/events/stream")).await.unwrap();
    assert_eq!((answer.status, answer.header("content-type")), (200, Some("text/event-stream")));
}
