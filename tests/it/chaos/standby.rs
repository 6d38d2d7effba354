//! Two faults in a row that a run leaves out, because PostgreSQL itself loses an event to them.

use serde_json::json;

use super::{postgres::Postgres, rig};
use crate::support::{eventually, items, text};

/// Crash recovery shows every commit on the primary's disk, whether or not the standby has it.
#[tokio::test]
async fn an_event_that_only_a_recovered_primary_has_is_not_acknowledged() {
    let mut postgres = Postgres::start().await;
    let (_proxies, url) = postgres.proxied().await;
    let mut node = rig::setup().env("JOBLEDGER_DATABASE_URL", &url).serve().await;
    let (buyer, client) = node.new_buyer(json!({})).await;
    let (operator, path) =
        (node.operator.idempotent("once"), format!("/owner/buyers/{buyer}/payments"));
    let pay = async |url: &str| operator.at(url).post(&path, json!({"amount_usd": 5})).await;

    postgres.stop_replication();
    let crash = async {
        postgres.until_a_commit_is_stranded().await;
        postgres.crash();
    };
    tokio::join!(pay(&node.url), crash).0.refused(503, "api_error");
    postgres.recover().await;
    let shown = async || Some(client.get("/events").await).filter(|page| page.status == 200);
    let page = eventually("the feed", shown).await.json;
    let event = text(&items(&page)[0]["id"]);

    let answered = async || Some(pay(&node.url).await).filter(|answer| answer.status != 503);
    tokio::select! {
        answer = eventually("an answer", answered) => panic!("acknowledged: {}", answer.text()),
        () = postgres.until_a_commit_is_stranded() => {}
    }

    // The failover loses the event. Whoever saw it is told so, and the caller's retry pays once.
    postgres.fail_over().await;
    assert!(!node.exited().await.success());
    assert!(node.output().contains("lost events that this node saw"), "{}", node.output());
    node.restart().await;
    let client = client.at(&node.url);
    client.get(&format!("/events?after_event={event}")).await.refused(409, "log_diverged");
    assert_eq!(pay(&node.url).await.header("idempotent-replayed"), None);
    assert_eq!(client.get("/balance").await.expect(200)["cents"], 500);
}
