//! Erasing what outlives a job: a subscription's input, and a subject's value.

use serde_json::{Value, json};

use super::{order_of, setup};
use crate::support::{Node, assert_has, text};

const PRIVATE: &str = "Zzprivate";
const FILED: &str =
    "name = 'Filed'\nprice = 10\nper = 'month'\n[input]\nserial = 'text'\nscan = 'file'";

async fn events_that_have_it(node: &Node) -> Vec<String> {
    let sql = format!("select type from events where content like '%{PRIVATE}%' order by seq");
    let rows = node.setup.sql().await.query(&sql, &[]).await.unwrap();
    rows.iter().map(|row| row.get(0)).collect()
}

#[tokio::test]
async fn each_period_is_erased_alone_and_the_last_takes_the_subscriptions_copy() {
    let node = setup().service("filed", FILED).start().await;
    let (buyer, clock) = (&node.buyer, node.buyer.test_clock().await);
    let scan = buyer.put(&format!("/files/{PRIVATE}.txt"), "bytes").await.expect(200);
    let file = format!("/files/{}", text(&scan["id"]));
    let fields =
        json!({"serial": PRIVATE, "scan": scan, "metadata": {"ref": PRIVATE}, "test_clock": clock});
    let first = buyer.order(order_of("filed", fields)).await;
    let subscription = format!("/subscriptions/{}", text(&buyer.job(&first).await["subscription"]));
    let newest = async || text(&buyer.get(&subscription).await.json["job"]).to_owned();
    buyer.advance(&clock, "30d").await;
    let second = newest().await;
    let accept = async || buyer.idempotent("once").act(&second, "accept", json!({})).await;
    assert!(accept().await.text().contains(PRIVATE));

    let owner = node.sign_in_owner().await;
    let verified_bundle = async |job: &str| {
        let bundle = owner.get(&format!("/jobs/{job}/export")).await;
        std::fs::write(node.setup.dir().join("bundle"), &bundle.bytes).unwrap();
        node.setup.run(&["verify", "--file", "bundle"]).await.succeeded();
        bundle.text().to_owned()
    };
    assert!(verified_bundle(&second).await.contains("subscription.created"));

    for job in [&first, &second] {
        node.erase(&format!("jobs/{job}")).await;
        let shown = json!([buyer.job(job).await, buyer.job_events(job).await]).to_string();
        let shown = shown + &verified_bundle(job).await;
        assert!(!shown.contains(PRIVATE), "{shown}");
        buyer.act(job, "again", json!({"max_usd": 10})).await.refused(409, "wrong_status");
    }
    assert!(!accept().await.text().contains(PRIVATE));

    buyer.advance(&clock, "40d").await;
    let third = newest().await;
    let kept = json!({"input": {"serial": PRIVATE}, "metadata": {"ref": PRIVATE}});
    assert_has(&buyer.job(&third).await, kept.clone());
    assert_has(&buyer.job_events(&third).await[0]["data"], kept);
    buyer.get(&file).await.expect(200);
    assert_eq!(events_that_have_it(&node).await, ["file.stored", "subscription.created"]);

    buyer.post(&format!("{subscription}/cancel"), json!({})).await.expect(200);
    for _ in 0..2 {
        node.erase(&format!("jobs/{third}")).await;
    }
    assert_eq!(buyer.get(&subscription).await.expect(200)["input"], Value::Null);
    buyer.get(&file).await.refused(404, "not_found");
    assert_eq!(events_that_have_it(&node).await, [""; 0]);
    node.setup.run(&["verify"]).await.succeeded();
}

#[tokio::test]
async fn an_erased_buyers_next_order_starts_a_subject_that_leads_back_to_nothing() {
    let node = setup().start().await;
    let (id, buyer) = node.new_buyer(json!({})).await;
    let order = async || buyer.order(order_of("buyers", json!({"serial": PRIVATE}))).await;
    let old = order().await;
    let clock = buyer.clock_path().await;
    buyer.post(&format!("{clock}/satisfy"), json!({"note": PRIVATE})).await.expect(200);
    buyer.act(&old, "accept", json!({})).await.expect(200);

    let db = node.setup.sql().await;
    let projections =
        jobledger_projections::TABLES.iter().map(|(table, _)| format!("table {table}"));
    for rows in projections.chain(["select record from events".into()]) {
        let sql = format!("select from ({rows}) it where it::text like '%{PRIVATE}%'");
        assert!(db.query(&sql, &[]).await.unwrap().is_empty(), "{rows}");
    }

    node.settle(&id).await;
    node.erase(&format!("buyers/{id}")).await;
    assert_eq!(events_that_have_it(&node).await, [""; 0]);
    let (new, newer) = (order().await, order().await);
    let subjects =
        json!([{"value": PRIVATE, "jobs": [newer, new]}, {"value": null, "jobs": [old]}]);
    assert_has(&json!(buyer.list("/subjects").await), subjects);
    let digests = "select distinct record::json #>> '{data,value_digest}' from events
                   where type = 'subject.created'";
    assert_eq!(db.query(digests, &[]).await.unwrap().len(), 2);
    node.setup.run(&["verify"]).await.succeeded();
}
