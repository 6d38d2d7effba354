//! What cannot be watched, and by whom. Every URL here leads to a receiver that the test started.

use serde_json::json;

use super::*;
use crate::support::{Receiver, assert_has, with};

#[tokio::test]
async fn a_bad_watch_is_refused_by_name_and_writes_nothing() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let (url, head) = (&receiver.url, node.head_seq().await);
    for (fields, param, cause) in [
        (json!({"url": null}), "url", "needs url"),
        (json!({"url": "not a url"}), "url", "is not a URL"),
        (json!({"url": url.replace("http", "ftp")}), "url", "https://"),
        (json!({"url": url.replace("//", "//me:pw@")}), "url", "password"),
        (json!({"url": format!("{url}?{}", "a".repeat(2048))}), "url", "longer than"),
        (json!({"types": ["job.deliverd"]}), "types", "Did you mean job.delivered?"),
        (json!({"types": ["work.*"]}), "types", "never be sent work.*"),
        (json!({"types": []}), "types", "1 to"),
        (json!({"ordering": "fifo"}), "ordering", "fifo"),
        (json!({"after": -1}), "after", "0 or more"),
        (json!({"typs": ["*"]}), "typs", "Did you mean types?"),
    ] {
        let answer = node.buyer.post("/watches", with(json!({"url": url}), fields)).await;
        let refusal = answer.refused(400, "input_invalid");
        assert_eq!(refusal["param"], param);
        assert!(text(&refusal["reason"]).contains(cause), "{refusal}");
    }
    let reports = json!({"url": url, "types": ["delivery.attempted"]});
    node.operator.post("/watches", reports).await.refused(400, "input_invalid");
    let unserved = json!({"url": url, "version": "1999-01-01"});
    node.buyer.post("/watches", unserved).await.refused(400, "version_unknown");
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn serve_sends_to_loopback_only_while_that_is_allowed() {
    let receiver = Receiver::start();
    let by_name = receiver.url.replace("127.0.0.1", "localhost");
    let setup = Setup::new().env("JOBLEDGER_WEBHOOK_RETRIES", "1h");
    let mut node = setup.clone().env("JOBLEDGER_WEBHOOK_ALLOW", "127.0.0.1/32").serve().await;
    let mut watches = Vec::new();
    for url in [&receiver.url, &by_name] {
        let fields = json!({"url": url, "types": ["buyer.created"]});
        watches.push(node.operator.watch(&receiver, fields).await);
    }
    node.new_buyer(json!({})).await;
    receiver.wait_for(2).await;
    node.terminate().await;

    let node = setup.serve().await;
    for (watch, url) in watches.iter().zip([&receiver.url, &by_name]) {
        let url = url.replace("http:", "https:");
        for path in ["/watches", &watch.path] {
            let refusal = node.operator.post(path, json!({"url": url})).await;
            let expected =
                json!({"param": "url", "reason": "url does not lead to a public address."});
            assert_has(&refusal.refused(400, "input_invalid"), expected);
        }
        assert_eq!(node.operator.last_error(watch).await["error"], "destination_forbidden");
    }
    assert_eq!(receiver.seqs().len(), 2);
}

#[tokio::test]
async fn a_watch_is_its_buyers_and_the_sellers_and_nobody_elses() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let (_, stranger) = node.new_buyer(json!({})).await;
    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    let buyers = node.buyer.watch(&receiver, of_jobs()).await;
    let sellers = node.operator.watch(&receiver, of_jobs()).await;

    for path in [&buyers.path, &sellers.path] {
        for verb in ["", "/pause", "/resume", "/rotate", "/replay"] {
            stranger.post(&format!("{path}{verb}"), json!({})).await.refused(404, "not_found");
            auditor.post(&format!("{path}{verb}"), json!({})).await.refused(403, "not_allowed");
        }
        for noun in ["", "/deliveries"] {
            stranger.get(&format!("{path}{noun}")).await.refused(404, "not_found");
            auditor.get(&format!("{path}{noun}")).await.expect(200);
        }
        stranger.delete(path).await.refused(404, "not_found");
    }
    node.worker.get("/watches").await.refused(403, "not_allowed");
    assert!(stranger.list("/watches").await.is_empty());
    assert_has(&node.buyer.list("/watches").await.into(), json!([{"id": buyers.id}]));
    assert_has(
        &auditor.list("/watches").await.into(),
        json!([{"id": sellers.id}, {"id": buyers.id}]),
    );
    node.operator.tell(&buyers, "pause", json!({})).await;
}

#[tokio::test]
async fn a_mistake_in_a_webhook_variable_stops_the_server_and_is_named() {
    for (name, value) in
        [("JOBLEDGER_WEBHOOK_RETRIES", "1s,soon"), ("JOBLEDGER_WEBHOOK_ALLOW", "lan")]
    {
        let output = Setup::new().env(name, value).refuses_to("dev").await;
        assert!(
            output.contains(name) && output.contains(value.rsplit(',').next().unwrap()),
            "{output}"
        );
    }
}
