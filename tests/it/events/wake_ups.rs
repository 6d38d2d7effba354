//! Another node's events still arrive when the connection that listens for them fails.

use std::pin::pin;

use serde_json::json;

use super::{Stream, assert_waits};
use crate::support::{Proxy, Receiver, Setup, assert_has, eventually, order};

#[tokio::test]
async fn with_listen_closed_and_then_black_holed_waiters_and_webhooks_get_the_event() {
    let (setup, proxy) = (Setup::new().no_simulate(), Proxy::start().await);
    let deaf = setup.clone().env("JOBLEDGER_DATABASE_URL", &proxy.url).start().await;
    // The only node holds the watch's lease before the other starts.
    let receiver = Receiver::start();
    deaf.buyer.watch(&receiver, json!({"types": ["job.ordered"]})).await;
    deaf.buyer.order(order()).await;
    receiver.wait_for(1).await;
    let writing = setup.start().await;

    for fault in [Proxy::cut_listeners, Proxy::black_hole_listeners] {
        eventually("the node to listen", async || (proxy.listeners() == 1).then_some(())).await;
        let query = format!("types=job.ordered&after={}", deaf.head_seq().await);
        let mut stream = Stream::open(&deaf.buyer, &query).await;
        let path = format!("/events?{query}&wait=50");
        let mut waiting = pin!(deaf.buyer.get(&path));
        assert_waits(&mut waiting).await;

        fault(&proxy);
        let job = writing.buyer.order(order()).await;
        assert_has(&waiting.await.expect(200), json!({"data": [{"job": job}]}));
        assert_eq!(stream.next().await.unwrap()["job"], job);
        let posted = async || receiver.requests().into_iter().find(|it| it.event["job"] == job);
        eventually("the webhook", posted).await;
    }
    eventually("the node to listen again", async || (proxy.listeners() == 1).then_some(())).await;
}
