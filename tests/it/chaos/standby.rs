//! What followers are told of a failover. A run leaves out the first case, two faults in a row to
//! which PostgreSQL itself loses an event.

use reqwest::Method;
use serde_json::{Value, json};

use super::{postgres::Postgres, rig};
use crate::support::{Answer, assert_has, eventually, items, text};

/// Crash recovery shows every commit on the primary's disk, whether or not the standby has it.
#[tokio::test]
async fn an_event_that_only_a_recovered_primary_has_is_not_acknowledged() {
    let mut postgres = Postgres::start().await;
    let (_proxies, url) = postgres.proxied().await;
    let node = rig::setup().env("JOBLEDGER_DATABASE_URL", &url).serve().await;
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
    let lost_seq = &items(&page)[0]["seq"];
    let told = async || {
        let page =
            Answer::to(node.operator.request(Method::GET, "/events?types=log.*")).await.ok()?;
        page.json["data"].get(0).filter(|it| it["seq"] == *lost_seq).cloned()
    };
    eventually("log.restored in its place", told).await;
    client.get(&format!("/events?after_event={event}")).await.refused(409, "log_diverged");
    client.get(&format!("/events?after={lost_seq}")).await.refused(409, "log_diverged");
    let paid = eventually("an answer", answered).await;
    assert_eq!(paid.header("idempotent-replayed"), None);
    assert_eq!(client.get("/balance").await.expect(200)["cents"], 500);
}

#[tokio::test]
async fn a_failover_that_lost_nothing_costs_a_reader_nothing() {
    let mut postgres = Postgres::start().await;
    let (_proxies, url) = postgres.proxied().await;
    let node = rig::setup().env("JOBLEDGER_DATABASE_URL", &url).serve().await;
    let before = node.buyer.get("/events").await.expect(200)["next_seq"].take();

    postgres.fail_over().await;
    let read = async |after: &Value| node.buyer.get(&format!("/events?after={after}&wait=1")).await;
    let page = eventually("log.restored", async || {
        let page = read(&before).await;
        assert!([200, 503].contains(&page.status), "{}", page.text());
        page.json["data"].get(0).is_some().then_some(page.json)
    });
    let page = page.await;
    assert_has(
        &page["data"],
        json!([{"type": "log.restored", "data": {"intact_through": before}}]),
    );
    read(&page["next_seq"]).await.expect(200);
}
