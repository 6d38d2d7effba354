//! A buyer's own payments.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_buyer_reads_its_own_payments_and_nothing_that_is_the_sellers_or_anothers() {
    let node = Setup::new().no_simulate().start().await;
    let ((id, buyer), (other_id, other)) =
        (node.new_buyer(json!({})).await, node.new_buyer(json!({})).await);
    let record = async |buyer: &str, payment| {
        let path = format!("/owner/buyers/{buyer}/payments");
        text(&node.operator.post(&path, payment).await.expect(200)["id"]).to_owned()
    };
    let private = json!({"amount_usd": 100, "fee_usd": 3.21, "note": "Slow", "reference": "pi_1"});
    let paid = record(&id, private).await;
    let anothers = record(&other_id, json!({"amount_usd": 7})).await;
    let back = record(&id, json!({"kind": "returned", "amount_usd": 30, "reverses": paid})).await;
    let slip = record(&id, json!({"kind": "credited", "amount_usd": 5})).await;
    node.operator.post(&format!("/owner/payments/{slip}/void"), json!({})).await.expect(200);

    let listed = buyer.get("/account/payments").await;
    let expected = json!([
        {"id": slip, "kind": "credited"},
        {"id": back, "kind": "returned", "reverses": paid, "voided_by": null},
        {"id": paid, "amount_usd": 100, "reversed_usd": 30, "reference": "pi_1"},
    ]);
    assert_has(&listed.expect(200)["data"], expected);
    assert!(listed.json["data"][0]["voided_by"].is_string());
    let one = buyer.get(&format!("/account/payments/{paid}")).await;
    assert_eq!(one.expect(200)["amount_usd"], 100);
    for hidden in ["Slow", "note", "\"fee", "_usd\":3.21"] {
        assert!(!listed.text().contains(hidden) && !one.text().contains(hidden), "{hidden}");
    }
    let next = buyer.get(&format!("/account/payments?limit=1&starting_after={slip}")).await;
    assert_has(&next.expect(200), json!({"data": [{"id": back}], "has_more": true}));

    let all = node.operator.list("/owner/payments").await;
    let fee = text(&all.iter().find(|it| it["kind"] == "fee").unwrap()["id"]);
    for id in [&anothers, fee] {
        buyer.get(&format!("/account/payments/{id}")).await.refused(404, "not_found");
        let after = format!("/account/payments?starting_after={id}");
        buyer.get(&after).await.refused(400, "input_invalid");
    }
    assert_has(&other.list("/account/payments").await.into(), json!([{"id": anothers}]));
}
