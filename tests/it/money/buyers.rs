//! A buyer's details, and finding it by them.

use super::*;

async fn found(node: &Node, query: &str) -> Vec<String> {
    let page = node.operator.get(&format!("/owner/buyers?{query}")).await.expect(200);
    items(&page).iter().map(|it| text(&it["id"]).into()).collect()
}

#[tokio::test]
async fn a_buyer_is_found_by_what_it_has_now_and_by_nothing_once_erased() {
    let node = Setup::new().start().await;
    let decoys = json!({"name": "Acme", "email": "billing@acme.example"});
    let (other, _) =
        node.new_buyer(json!({"name": "A \"B\" 100%", "email": null, "metadata": decoys})).await;
    let (old, _) = node.new_buyer(json!({"name": "Acorn"})).await;
    let details = json!({"name": "Acme Ltd", "email": "Billing@acme.example", "external_id": "cus_1", "metadata": {"plan": "Gold"}});
    let (acme, _) = node.new_buyer(details.clone()).await;
    let path = format!("/owner/buyers/{acme}");
    assert_has(&node.operator.post(&path, json!({"suspended": true})).await.expect(200), details);
    node.operator
        .post("/owner/buyers", json!({"external_id": "cus_1"}))
        .await
        .refused(409, "key_reused");

    for query in [
        "name=acm",
        "name=ACME+LTD",
        "email=billing@ACME.example",
        "external_id=cus_1",
        "name=ac&limit=1",
    ] {
        assert_eq!(found(&node, query).await, [&*acme], "{query}");
    }
    assert_eq!(found(&node, &format!("name=ac&starting_after={acme}")).await, [&*old]);
    assert_eq!(found(&node, "name=a").await, [&*acme, &old, &other]);
    assert_eq!(found(&node, "name=a+%22b").await, [&*other]);
    for query in ["name=cme", "name=%25", "name=a_", "email=billing@acme", "external_id=CUS_1"] {
        assert!(found(&node, query).await.is_empty(), "{query}");
    }
    for wanted in ["acm", "billing@acme.example", "cus_1"] {
        let page = node.operator.get(&format!("/console/search?q={wanted}")).await;
        assert!(page.text().contains("Acme Ltd") && !page.text().contains("Acorn"), "{wanted}");
    }
    node.operator.post(&format!("/owner/buyers/{old}"), json!({"name": "Oak"})).await.expect(200);
    assert_eq!(
        (found(&node, "name=ac").await, found(&node, "name=oa").await),
        (vec![acme.clone()], vec![old])
    );

    let paid = node.pay(&acme, json!({"amount_usd": 5, "note": "Gold plan"})).await;
    node.operator
        .post(&format!("/owner/payments/{}/void", text(&paid["id"])), json!({"note": "Not Gold"}))
        .await
        .expect(200);
    node.erase(&format!("buyers/{acme}")).await;
    for query in ["name=ac", "email=billing@acme.example", "external_id=cus_1"] {
        assert!(found(&node, query).await.is_empty(), "{query}");
    }
    assert!(!node.setup.run(&["export"]).await.succeeded().contains("Gold"));
}
