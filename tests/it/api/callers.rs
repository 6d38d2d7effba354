//! What a credential reaches, and when it stops.

use serde_json::json;

use crate::support::{SECRET, Setup, assert_has, items, order, text, types};

#[tokio::test]
async fn a_buyer_sees_nothing_of_another_buyer_or_of_the_sellers_work() {
    let node = Setup::new().no_simulate().start().await;
    let (_, stranger) = node.new_buyer(json!({})).await;
    let job = node.buyer.order(order()).await;
    node.worker.get(&format!("/jobs/{job}/messages")).await.refused(404, "not_found");
    node.deliver().await;

    let own = node.buyer.events().await;
    assert_eq!(types(&own), ["job.ordered", "job.delivered", "payment.charged"]);
    assert_has(&own[1], json!({"request": null, "actor": null, "data": {"by": "worker"}}));
    let event_path = format!("/events/{}", text(&own[1]["id"]));
    let as_operator = node.operator.get(&event_path).await.expect(200);
    assert!(
        as_operator["request"]["id"].is_string()
            && as_operator.to_string().contains("\"actor\":\"key_")
    );

    for path in [format!("/jobs/{job}"), format!("/jobs/{job}/messages"), event_path] {
        stranger.get(&path).await.refused(404, "not_found");
    }
    for (verb, body) in [
        ("accept", json!({})),
        ("cancel", json!({})),
        ("end", json!({})),
        ("send_back", json!({"note": "a"})),
        ("again", json!({"max_usd": 49})),
        ("again", json!({})),
        ("policy", json!({"accept": "auto"})),
        ("signals", json!({"name": "go"})),
        ("messages", json!({"text": "a"})),
    ] {
        stranger.act(&job, verb, body).await.refused(404, "not_found");
    }
    assert!(stranger.list("/jobs").await.is_empty() && stranger.events().await.is_empty());
    assert!(!stranger.get(&format!("/events?job={job}")).await.text().contains("job.ordered"));
    let claimed = node.operator.get("/events?types=work.claimed").await.expect(200);
    node.buyer
        .get(&format!("/events/{}", text(&items(&claimed)[0]["id"])))
        .await
        .refused(404, "not_found");
}

#[tokio::test]
async fn only_dev_takes_a_call_with_no_key_and_only_from_its_own_origin() {
    let dev = Setup::new().no_simulate().start().await;
    let job = dev.anonymous.order(order()).await;
    dev.buyer.job(&job).await;
    dev.anonymous.with_header("origin", &dev.url).get("/jobs").await.expect(200);
    for (name, value) in
        [("host", "shop.example"), ("origin", "https://shop.example"), ("origin", "null")]
    {
        dev.anonymous
            .with_header(name, value)
            .post("/jobs", order())
            .await
            .refused(403, "not_allowed");
    }
    assert_eq!(dev.buyer.list("/jobs").await.len(), 1);

    let hosted = Setup::new().arg("--test").serve().await;
    hosted.anonymous.post("/jobs", order()).await.refused(401, "key_missing");
    let own = hosted.buyer.key.clone().unwrap();
    let altered =
        format!("{}{}", &own[..own.len() - 1], if own.ends_with('A') { 'B' } else { 'A' });
    for key in [
        &altered,
        &own[..own.len() - 1],
        &own.replace("sk_test_", "op_"),
        dev.buyer.key.as_ref().unwrap(),
        "x",
    ] {
        hosted.anonymous.with_key(key).get("/jobs").await.refused(401, "key_invalid");
    }
    hosted
        .anonymous
        .with_header("authorization", &format!("bearer {own}"))
        .get("/jobs")
        .await
        .expect(200);
}

#[tokio::test]
async fn a_revoked_key_stops_at_once_on_every_node() {
    let setup = Setup::new().no_simulate();
    let (node, other) = (setup.start().await, setup.start().await);
    let (buyer, _) = node.new_buyer(json!({})).await;
    for _ in 0..10 {
        let (id, key) = node.new_key(json!({"role": "buyer", "buyer": buyer})).await;
        let elsewhere = key.at(&other.url).idempotent(&id);
        elsewhere.order(order()).await;
        elsewhere.get("/jobs").await.expect(200);
        node.operator.post(&format!("/owner/keys/{id}/revoke"), json!({})).await.expect(200);
        elsewhere.get("/jobs").await.refused(401, "key_invalid");
        elsewhere.post("/jobs", order()).await.refused(401, "key_invalid");
        key.post("/jobs", order()).await.refused(401, "key_invalid");
    }
}

#[tokio::test]
async fn a_secret_is_shown_once_and_stored_nowhere() {
    let node = Setup::new().no_simulate().start().await;
    let issued = node.operator.idempotent("k").post("/owner/keys", json!({"role": "worker"})).await;
    let key = text(&issued.json["secret"]);
    assert!(key.starts_with("wk_"));

    let sql = node.setup.sql().await;
    let mut everything = node.operator.get("/owner/keys").await.text().to_owned() + &node.output();
    for table in sql
        .query("SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema", &[])
        .await
        .unwrap()
    {
        let rows = sql
            .query(&format!("SELECT t::text FROM {} t", table.get::<_, &str>(0)), &[])
            .await
            .unwrap();
        everything.extend(rows.iter().map(|row| row.get::<_, String>(0)));
    }
    assert!(everything.contains("ledger.opened"));
    for secret in [&key[key.len() - 20..], SECRET] {
        assert!(!everything.contains(secret) && !everything.contains(&hex::encode(secret)));
    }
}
