//! Erasing a job spares the files that something live still works from.

use futures_util::future::join_all;

use super::*;

const MONTHLY: &str = "name = 'Monthly'\nprice = 10\nper = 'month'\n[input]\nscan = 'file'";

/// A closed job, and a file that was put for it.
async fn closed_job_with_a_file(node: &Node, order: Value) -> (String, Value) {
    let home = node.buyer.order(order).await;
    let file = node.buyer.put(&format!("/jobs/{home}/files/own.txt"), "Own").await.expect(200);
    node.buyer.act(&home, "cancel", json!({})).await.expect(200);
    (home, file)
}

async fn erase(node: &Node, job: &str) -> Answer {
    node.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await
}

#[tokio::test]
async fn the_job_that_names_a_file_is_found_behind_a_thousand_others() {
    let node = Setup::new().no_simulate().start().await;
    let (home, file) = closed_job_with_a_file(&node, order()).await;
    for _ in 0..11 {
        join_all((0..100).map(|_| node.buyer.order(order()))).await;
    }
    let naming = node.buyer.order(with(order(), json!({"document": file}))).await;
    let refusal = erase(&node, &home).await.refused(409, "wrong_status");
    assert_eq!(refusal["next"]["arguments"]["id"], naming);
    node.buyer.get(path_of(&file["url"])).await.expect(200);
}

#[tokio::test]
async fn a_subscription_between_periods_keeps_the_file_that_it_names() {
    let node = Setup::new().no_simulate().service("monthly", MONTHLY).start().await;
    let monthly = |scan: &Value| json!({"service": "monthly", "scan": scan, "max_usd": 10});
    let (home, file) = closed_job_with_a_file(&node, monthly(&order()["document"])).await;
    let period = node.buyer.order(monthly(&file)).await;
    node.worker.work(&node.worker.claim(json!({})).await, "complete", json!({})).await.expect(200);
    let accepted = node.buyer.act(&period, "accept", json!({})).await.expect(200);
    let subscription = text(&accepted["subscription"]);

    for _ in ["as written", "as rebuilt"] {
        let refusal = erase(&node, &home).await.refused(409, "wrong_status");
        assert_eq!(refusal["next"]["arguments"]["id"], subscription);
        node.setup.run(&["rebuild"]).await.succeeded();
    }
    node.buyer.post(&format!("/subscriptions/{subscription}/cancel"), json!({})).await.expect(200);
    node.erase(&format!("jobs/{home}")).await;
    node.buyer.get(path_of(&file["url"])).await.refused(404, "not_found");
    node.setup.assert_verifies(&[]).await;
}

#[tokio::test]
async fn of_an_erasure_and_an_order_that_race_for_a_file_exactly_one_wins() {
    let node = Setup::new().no_simulate().start().await;
    for _ in 0..20 {
        let (home, file) = closed_job_with_a_file(&node, order()).await;
        let naming = node.buyer.post("/jobs", with(order(), json!({"document": file})));
        let (erased, ordered) = tokio::join!(erase(&node, &home), naming);
        let statuses = (erased.status, ordered.status);
        assert!(matches!(statuses, (200, 404) | (409 | 503, 202)), "{statuses:?}");
    }
}
