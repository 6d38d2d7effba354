//! Payments, limits, caps and refunds.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::{Setup, assert_has, order, text, types};

#[tokio::test]
async fn a_live_buyer_pays_first_and_each_reference_records_once() {
    let node = Setup::new().serve().await;
    let (id, buyer) = node.new_buyer(json!({})).await;
    assert!(buyer.key.as_ref().unwrap().starts_with("sk_live_"));
    buyer.post("/jobs", order()).await.refused(403, "funds_short");

    let payments = format!("/owner/buyers/{id}/payments");
    for payment in [
        json!({"amount_usd": 60, "reference": "wire-1", "value_date": "2026-10-01"}),
        json!({"amount_usd": 60, "reference": "wire-1", "value_date": "2026-10-01"}),
        json!({"amount_usd": 12, "reference": "back-1", "kind": "returned"}),
        json!({"amount_usd": 1, "reference": "sorry-1", "kind": "credited"}),
    ] {
        let answer = node.operator.post(&payments, payment).await;
        assert!(answer.status < 300, "{}", answer.text());
    }
    node.operator
        .post(&payments, json!({"amount_usd": 61, "reference": "wire-1"}))
        .await
        .refused(409, "key_reused");
    assert_eq!(
        types(&buyer.events().await),
        ["payment.received", "payment.returned", "payment.credited"]
    );

    buyer.order(order()).await;
    buyer.post("/jobs", order()).await.refused(403, "funds_short");
    let expected =
        [("cash".to_owned(), -4800), ("credits".to_owned(), -100), (format!("held:{id}"), 4900)];
    assert_eq!(node.balances().await, BTreeMap::from(expected));
    assert_has(&buyer.get("/balance").await.expect(200), json!({"balance_usd": 0, "held_usd": 49}));
    node.assert_books_agree().await;
}

#[tokio::test]
async fn a_service_that_is_not_live_is_refused_in_live_mode_only() {
    let draft =
        |setup: Setup| setup.service("draft", "name = 'Draft'\nprice = 1\nlive = false\n[input]\n");
    let body = json!({"service": "draft", "max_usd": 1});
    draft(Setup::new())
        .serve()
        .await
        .buyer
        .post("/jobs", body.clone())
        .await
        .refused(403, "not_live");
    draft(Setup::new()).arg("--test").serve().await.buyer.order(body).await;
}

#[tokio::test]
async fn a_cap_counts_what_its_key_holds_and_was_charged_less_refunds() {
    let node = Setup::new().no_simulate().start().await;
    let (buyer, uncapped) = node.new_buyer(json!({})).await;
    let (key, capped) = node.new_key(json!({"role": "buyer", "buyer": buyer, "cap_usd": 98})).await;
    let refused = async || capped.post("/jobs", order()).await.refused(403, "cap_reached");
    let (charged, held) = (capped.order(order()).await, capped.order(order()).await);
    node.deliver().await;
    uncapped.order(order()).await;
    refused().await;

    capped.act(&held, "cancel", json!({})).await.expect(200);
    capped.order(order()).await;
    refused().await;
    let refund = json!({"amount_usd": 49, "reason": "Goodwill"});
    node.operator.post(&format!("/owner/jobs/{charged}/refund"), refund).await.expect(200);
    capped.order(order()).await;
    refused().await;
    node.operator.post(&format!("/owner/keys/{key}"), json!({"cap_usd": 147})).await.expect(200);
    capped.order(order()).await;
}

#[tokio::test]
async fn refunds_add_up_to_the_charge_and_no_more() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    let path = format!("/owner/jobs/{job}/refund");
    let refund = async |usd: f64| {
        node.operator.post(&path, json!({"amount_usd": usd, "reason": "Typos"})).await
    };
    assert_eq!(refund(1.0).await.status, 409);
    node.deliver().await;

    let part = refund(9.5).await.expect(200);
    assert_has(
        &part["payment"],
        json!({"status": "charged", "charged_usd": 49, "refunded_usd": 9.5}),
    );
    let too_much = refund(39.51).await.refused(409, "refund_too_large");
    assert!(text(&too_much["reason"]).contains("39.50"), "{too_much}");
    assert_has(
        &refund(39.5).await.expect(200)["payment"],
        json!({"status": "refunded", "refunded_usd": 49}),
    );
    assert!(node.balances().await.is_empty());
}

#[tokio::test]
async fn a_unit_price_is_multiplied_by_its_quantity() {
    let service = "name = 'Scan'\nprice = 0.29\nper = 'page'\nquantity = 'pages'\n[input]\npages = 'integer'\n";
    let node = Setup::new().no_simulate().service("scan", service).start().await;
    let scan = async |pages: i64| {
        node.buyer.post("/jobs", json!({"service": "scan", "pages": pages, "max_usd": 29})).await
    };
    assert_has(&scan(100).await.expect(202)["payment"], json!({"amount_usd": 29}));
    assert_has(
        &scan(101).await.expect(200),
        json!({"type": "OFFER", "next": {"arguments": {"max_usd": 29.29}}}),
    );
    for pages in [0, -1, i64::MAX] {
        assert_eq!(scan(pages).await.refused(400, "input_invalid")["param"], "pages");
    }
}

#[tokio::test]
async fn only_a_refund_that_leaves_out_its_amount_is_of_all() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    node.deliver().await;
    let refund = async |body| node.operator.post(&format!("/owner/jobs/{job}/refund"), body).await;
    let refusal = refund(json!({"amount_usd": null})).await.refused(400, "input_invalid");
    assert_eq!(refusal["param"], "amount_usd");
    assert_eq!(refund(json!({})).await.expect(200)["payment"]["refunded_usd"], 49);
}

#[tokio::test]
async fn a_value_date_is_from_ten_years_ago_to_tomorrow() {
    let node = Setup::new().no_simulate().start().await;
    let (buyer, _) = node.new_buyer(json!({})).await;
    for (days, status) in [(-40_000, 400), (-3660, 400), (-3650, 200), (1, 200), (3, 400)] {
        let date = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days))
            .strftime("%F")
            .to_string();
        let payment = json!({"amount_usd": 1, "value_date": date});
        node.operator
            .post(&format!("/owner/buyers/{buyer}/payments"), payment)
            .await
            .expect(status);
    }
}
