//! A key runs its call once.

use serde_json::json;

use crate::support::{Answer, Setup, assert_has, order, text, translated, with};

#[track_caller]
fn assert_replays(again: &Answer, first: &Answer) {
    assert_eq!((again.status, again.text()), (first.status, first.text()));
    assert_eq!(
        (first.header("idempotent-replayed"), again.header("idempotent-replayed")),
        (None, Some("true"))
    );
}

#[tokio::test]
async fn the_same_call_replays_its_first_answer_and_another_names_what_differs() {
    let node = Setup::new().no_simulate().start().await;
    let keyed = node.anonymous.idempotent("lease-fr-CA");
    let body = with(order(), json!({"key": "lease"}));
    let first = keyed.post("/jobs", body.clone()).await;
    let job = first.expect(202);
    assert_eq!(node.buyer.events().await[0]["request"]["idempotency_key"], "lease-fr-CA");
    node.deliver().await;
    let head = node.head_seq().await;

    assert_replays(&keyed.post("/jobs", body.clone()).await, &first);
    assert_replays(
        &node.buyer.idempotent("\"lease-fr-CA\"").post("/jobs", body.clone()).await,
        &first,
    );
    let respelled = r#" { "key": "lease", "max_usd": 49.0, "to": "fr-\u0043A", "service": "translation",
        "document": {"name": "lease.pdf", "url": "https://example.com/lease.pdf"} } "#;
    assert_replays(&keyed.post_raw("/jobs", respelled).await, &first);

    let refusal = keyed
        .post("/jobs", with(body.clone(), json!({"to": "de"})))
        .await
        .refused(409, "key_reused");
    assert_eq!(refusal["param"], "to");
    assert!(text(&refusal["reason"]).contains("to differs"), "{refusal}");
    let added = keyed.post("/jobs", with(body, json!({"metadata": {"a": "b"}}))).await;
    assert_eq!(added.refused(409, "key_reused")["param"], "metadata");
    keyed.act(text(&job["id"]), "accept", json!({})).await.refused(409, "key_reused");
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn an_orders_key_and_the_header_are_one_space_and_both_bind() {
    let node = Setup::new().no_simulate().start().await;
    let first =
        node.buyer.idempotent("header").post("/jobs", with(order(), json!({"key": "field"}))).await;
    first.expect(202);
    for key in ["header", "field"] {
        assert_replays(&node.buyer.idempotent(key).post("/jobs", order()).await, &first);
        assert_replays(&node.buyer.post("/jobs", with(order(), json!({"key": key}))).await, &first);
        node.buyer
            .post("/jobs", with(order(), json!({"key": key, "to": "de"})))
            .await
            .refused(409, "key_reused");
    }
    assert_eq!(node.buyer.list("/jobs").await.len(), 1);
}

#[tokio::test]
async fn a_used_header_takes_no_other_key_but_a_used_key_takes_a_new_header() {
    let node = Setup::new().no_simulate().start().await;
    let keyed = |key| with(order(), json!({"key": key}));
    let first = node.buyer.post("/jobs", keyed("first")).await;
    node.buyer.post("/jobs", keyed("second")).await.expect(202);

    for key in ["new", "second"] {
        let answer = node.buyer.idempotent("first").post("/jobs", keyed(key)).await;
        assert_eq!(answer.refused(409, "key_reused")["param"], "key");
    }
    let retrying = node.buyer.idempotent("a client's own");
    assert_replays(&retrying.post("/jobs", keyed("first")).await, &first);
    assert_replays(&retrying.post("/jobs", keyed("first")).await, &first);
    assert_replays(&retrying.post("/jobs", order()).await, &first);
    assert_eq!(retrying.post("/jobs", keyed("second")).await.expect(202)["key"], "second");
    assert_eq!(node.buyer.list("/jobs").await.len(), 2);
}

#[tokio::test]
async fn a_key_belongs_to_its_buyer() {
    let node = Setup::new().no_simulate().start().await;
    let (buyer, one_key) = node.new_buyer(json!({})).await;
    let (_, another_key) = node.new_key(json!({"role": "buyer", "buyer": buyer})).await;
    let first = one_key.idempotent("k").post("/jobs", order()).await;
    assert_replays(&another_key.idempotent("k").post("/jobs", order()).await, &first);
    assert_ne!(node.buyer.idempotent("k").order(order()).await, text(&first.json["id"]));
}

#[tokio::test]
async fn an_answer_that_asks_for_a_change_leaves_the_key_unused() {
    let node = Setup::new().no_simulate().start().await;
    let (id, buyer) = node.new_buyer(json!({"credit_limit_usd": 0})).await;
    let keyed = buyer.idempotent("k");
    assert_eq!(
        keyed.post("/jobs", with(order(), json!({"max_usd": 1}))).await.expect(200)["type"],
        "OFFER"
    );
    keyed.post("/jobs", with(order(), json!({"to": 7}))).await.refused(400, "input_invalid");
    keyed.with_key("sk_test_wrong").post("/jobs", order()).await.refused(401, "key_invalid");
    keyed.post("/jobs", order()).await.refused(403, "funds_short");
    keyed
        .act(&node.buyer.order(order()).await, "cancel", json!({}))
        .await
        .refused(404, "not_found");

    node.operator
        .post(&format!("/owner/buyers/{id}"), json!({"credit_limit_usd": 49}))
        .await
        .expect(200);
    let ordered = keyed.post("/jobs", order()).await;
    assert_eq!((ordered.status, ordered.header("idempotent-replayed")), (202, None));
}

#[tokio::test]
async fn a_conflict_is_kept_like_a_success() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    let early = node.buyer.idempotent("k").act(&job, "accept", json!({})).await;
    early.refused(409, "wrong_status");
    node.deliver().await;
    assert_replays(&node.buyer.idempotent("k").act(&job, "accept", json!({})).await, &early);
    assert_eq!(node.buyer.job(&job).await["status"], "delivered");
}

#[tokio::test]
async fn every_kind_of_write_replays_on_any_node() {
    let setup = Setup::new().no_simulate();
    let (node, other) = (setup.start().await, setup.start().await);
    let job = node.buyer.order(order()).await;
    let buyer = node.buyer.job(&job).await["buyer"].clone();
    let claim = node.worker.claim(json!({})).await;
    let writes = [
        (&node.worker, format!("/work/{}/complete", text(&claim["id"])), translated()),
        (&node.buyer, format!("/jobs/{job}/messages"), json!({"text": "Thanks"})),
        (&node.buyer, format!("/jobs/{job}/again"), json!({"max_usd": 49})),
        (&node.worker, "/work/claim".into(), json!({})),
        (
            &node.operator,
            format!("/owner/jobs/{job}/refund"),
            json!({"amount_usd": 1, "reason": "A typo"}),
        ),
        (&node.buyer, format!("/jobs/{job}/send_back"), json!({"note": "More formal"})),
        (&node.operator, "/owner/buyers".into(), json!({"name": "Ada"})),
        (&node.operator, "/owner/keys".into(), json!({"role": "buyer", "buyer": buyer})),
    ];
    for (number, (client, path, body)) in writes.into_iter().enumerate() {
        let keyed = client.idempotent(&format!("write-{number}"));
        let first = keyed.post(&path, body.clone()).await;
        assert!(first.status < 300, "{path}: {}", first.text());
        let head = node.head_seq().await;
        assert_replays(&keyed.at(&other.url).post(&path, body).await, &first);
        assert_eq!(node.head_seq().await, head, "{path}");
    }
}

#[tokio::test]
async fn once_its_answer_has_expired_a_key_answers_the_job_as_it_is() {
    let node = Setup::new().no_simulate().start().await;
    let body = with(order(), json!({"key": "lease"}));
    let job = node.buyer.order(body.clone()).await;
    node.deliver().await;
    let sql = node.setup.sql().await;
    for ageing in
        ["UPDATE answers SET created = created - interval '25 hours'", "DELETE FROM answers"]
    {
        sql.batch_execute(ageing).await.unwrap();
        assert_has(
            &node.buyer.post("/jobs", body.clone()).await.json,
            json!({"id": job, "status": "delivered"}),
        );
        node.buyer
            .post("/jobs", with(body.clone(), json!({"to": "de"})))
            .await
            .refused(409, "key_reused");
    }
    assert_eq!(node.buyer.list("/jobs").await.len(), 1);
}

#[tokio::test]
async fn ordering_again_is_replayed_even_once_the_first_job_is_erased() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    node.buyer.act(&job, "cancel", json!({})).await;
    let (path, body) = (format!("/jobs/{job}/again"), json!({"max_usd": 49}));
    let first = node.buyer.idempotent("once more").post(&path, body.clone()).await;
    first.expect(202);
    node.erase(&format!("jobs/{job}")).await;

    assert_replays(&node.buyer.idempotent("once more").post(&path, body.clone()).await, &first);
    let fresh = node.buyer.idempotent("another").post(&path, body).await;
    fresh.refused(409, "wrong_status");
}
