//! The rules that every route follows.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Setup, assert_has, items, order, text, types, with};

#[tokio::test]
async fn the_manifest_gives_the_price_in_cents_and_in_words() {
    let node = Setup::new().start().await;
    let expected = json!({
        "type": "OK", "id": "translation", "name": "Translation",
        "price": {
            "per": "job", "cents": 4900, "within": "48h", "ai_cap": "20%", "final_after": "7d",
            "charged": "on delivery", "sentence": "$49 per job, within 48 hours, charged on delivery.",
        },
        "surfaces": {"route": "POST /jobs {\"service\":\"translation\"}", "tool": "order_translation"},
    });
    assert_has(&node.anonymous.get("/translation.json").await.expect(200), expected);
    assert!(node.anonymous.get("/").await.text().contains("translation"));
    node.anonymous.get("/proofreading.json").await.refused(404, "not_found");
}

#[tokio::test]
async fn an_order_answers_its_job_and_the_feed_names_the_request() {
    let node = Setup::new().no_simulate().start().await;
    let answer =
        node.anonymous.post("/jobs", with(order(), json!({"metadata": {"po": "17"}}))).await;
    let job = answer.expect(202);
    let payment = json!({"amount_usd": 49, "held_usd": 49, "charged_usd": 0, "refunded_usd": 0, "status": "held"});
    let input = json!({"document": order()["document"], "to": "fr-CA"});
    assert_has(&job, json!({"type": "OK", "object": "job", "status": "working", "job_version": 1}));
    assert_has(
        &job,
        json!({"service": "translation", "payment": payment, "input": input, "metadata": {"po": "17"}}),
    );
    for field in "waiting_on ended_because output receipts key policy created due_at final_at next"
        .split(' ')
    {
        assert!(job.get(field).is_some(), "no {field} in {job}");
    }
    assert!(text(&job["id"]).starts_with("job_") && text(&job["buyer"]).starts_with("buy_"));

    let feed = node.anonymous.get("/events?after=0&limit=2").await.expect(200);
    let transfer = json!({"from": format!("buyer:{}", text(&job["buyer"])), "to": format!("held:{}", text(&job["buyer"])), "cents": 4900});
    let event = json!({
        "object": "event", "type": "job.ordered", "created": job["created"], "actor": null,
        "job": job["id"], "service": "translation", "buyer": job["buyer"], "transfers": [transfer],
        "data": {
            "by": "buyer", "amount_usd": 49, "amount_cents": 4900,
            "status": "working", "payment": payment, "input": input,
        },
        "request": {"id": answer.header("request-id"), "idempotency_key": null},
    });
    assert_has(&feed, json!({"type": "OK", "object": "list", "has_more": false, "data": [event]}));
    assert!(text(&feed["data"][0]["id"]).starts_with("evt_"));
    // Such as 2026-10-25T14:02:11.000Z.
    let shape: String =
        text(&job["created"]).chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    assert_eq!(shape, "0000-00-00T00:00:00.000Z");
}

#[tokio::test]
async fn an_order_without_enough_money_is_an_offer_whose_next_call_orders() {
    let node = Setup::new().no_simulate().start().await;
    for max_usd in [Value::Null, json!(48.99)] {
        let head = node.head_seq().await;
        let offer =
            node.buyer.post("/jobs", with(order(), json!({"max_usd": max_usd}))).await.expect(200);
        assert_has(
            &offer,
            json!({"type": "OFFER", "next": {"tool": "order_translation", "arguments": {"max_usd": 49}}}),
        );
        assert_eq!(node.head_seq().await, head);

        let accepted = with(offer["next"]["arguments"].clone(), json!({"service": "translation"}));
        assert!(accepted["key"].is_string());
        assert_eq!(node.buyer.order(accepted.clone()).await, node.buyer.order(accepted).await);
    }
    let offer = node
        .buyer
        .post("/jobs", with(order(), json!({"max_usd": null, "key": "mine"})))
        .await
        .expect(200);
    assert_eq!(offer["next"]["arguments"]["key"], "mine");
}

#[tokio::test]
async fn every_answer_has_a_request_id_and_a_version_and_every_refusal_a_page() {
    let node = Setup::new().no_simulate().start().await;
    let pinned = |version| node.buyer.with_header("services-version", version);
    let answers = [
        (node.buyer.get("/jobs").await, 200, ""),
        (pinned("2026-10-25").post("/jobs", order()).await, 202, ""),
        (node.anonymous.get("/healthz").await, 200, ""),
        (pinned("1999-01-01").get("/jobs").await, 400, "version_unknown"),
        (pinned("soon").post("/jobs", order()).await, 400, "version_unknown"),
        (node.buyer.get("/no/such/route").await, 404, "not_found"),
        (node.buyer.get("/jobs/job_missing").await, 404, "not_found"),
        (node.buyer.delete("/jobs").await, 405, "not_found"),
        (node.buyer.post_raw("/jobs", "{").await, 400, "body_invalid"),
        (node.buyer.with_key("sk_test_wrong").get("/jobs").await, 401, "key_invalid"),
        (node.buyer.get("/owner/buyers").await, 403, "not_allowed"),
    ];
    let mut request_ids = BTreeSet::new();
    for (answer, status, code) in &answers {
        let request_id = answer.header("request-id").unwrap();
        assert!(request_id.starts_with("req_") && request_ids.insert(request_id));
        assert_eq!(
            (answer.status, answer.header("services-version")),
            (*status, Some("2026-10-25"))
        );
        if !code.is_empty() {
            let refusal = answer.refused(*status, code);
            assert_eq!(refusal["request_id"], request_id);
            let page =
                node.anonymous.get(text(&refusal["docs"]).trim_start_matches(&node.url)).await;
            assert!(page.status == 200 && page.text().contains(code), "{}", page.text());
        }
    }
}

#[tokio::test]
async fn lists_page_newest_first_and_the_feed_oldest_first() {
    let node = Setup::new().no_simulate().start().await;
    let mut ids = Vec::new();
    for _ in 0..23 {
        ids.insert(0, node.buyer.order(order()).await);
    }
    let ids_of = |page: &Value| {
        items(page).iter().map(|job| text(&job["id"]).to_owned()).collect::<Vec<_>>()
    };
    let first = node.buyer.get("/jobs").await.expect(200);
    let head = node.operator.events().await.len();
    assert_has(
        &first,
        json!({"type": "OK", "object": "list", "has_more": true, "url": "/jobs", "head_seq": head}),
    );
    assert_eq!(ids_of(&first), ids[..20]);

    node.buyer.act(&ids[5], "cancel", json!({})).await.expect(200);
    let rest =
        node.buyer.get(&format!("/jobs?limit=3&starting_after={}", ids[19])).await.expect(200);
    assert_eq!((ids_of(&rest), &rest["has_more"]), (ids[20..].to_vec(), &json!(false)));
    assert_eq!(
        ids_of(&node.buyer.get("/jobs?status=canceled&service=translation").await.expect(200)),
        ids[5..6]
    );

    let since = node.buyer.get(&format!("/events?after={head}")).await.expect(200);
    assert_eq!(types(items(&since)), ["job.canceled", "payment.released"]);
    let page = node.operator.get("/events?after=0&limit=2").await.expect(200);
    assert_has(
        &page,
        json!({"data": [{"seq": 1, "type": "ledger.opened"}, {"seq": 2}], "next_seq": 2, "has_more": true}),
    );
}

#[tokio::test]
async fn a_body_is_json_whatever_its_content_type_and_may_be_empty() {
    let node = Setup::new().no_simulate().start().await;
    let form = node.buyer.with_header("content-type", "application/x-www-form-urlencoded");
    let job = form.post_raw("/jobs", order().to_string()).await.expect(202);
    let canceled =
        node.buyer.post_raw(&format!("/jobs/{}/cancel", text(&job["id"])), "").await.expect(200);
    assert_eq!(canceled["status"], "canceled");
}
