//! Each mistake is refused by name, and writes nothing.

use serde_json::{Map, Value, json};

use crate::support::{Setup, order, text, translated, with};

const BODY_BYTES_MAX: usize = 1 << 20;

fn nested(depth: usize) -> String {
    format!("{}{}", "[".repeat(depth), "]".repeat(depth))
}

fn metadata_with_keys(count: usize) -> Value {
    Value::Object((0..count).map(|n| (format!("k{n}"), json!("v"))).collect::<Map<_, _>>())
}

#[tokio::test]
async fn a_body_that_is_not_one_small_json_object() {
    let node = Setup::new().no_simulate().start().await;
    let head = node.head_seq().await;
    let bodies: [(Vec<u8>, &str); 9] = [
        (b"{\"service\":".into(), "JSON"),
        (b"service=translation".into(), "JSON"),
        (b"{} {}".into(), "JSON"),
        (b"{\"to\":\"\xff\"}".into(), ""),
        (br#"{"to":"\ud800"}"#.into(), ""),
        (b"[]".into(), "object"),
        (b"null".into(), "object"),
        (format!("{{\"metadata\":{}}}", nested(32)).into(), "32"),
        (format!("{{\"metadata\":{}}}", nested(200_000)).into(), "32"),
    ];
    for (body, cause) in bodies {
        let refusal = node.buyer.post_raw("/jobs", body).await.refused(400, "body_invalid");
        assert!(text(&refusal["reason"]).contains(cause), "{refusal}");
    }
    let padded =
        |bytes: usize| order().to_string() + &" ".repeat(bytes - order().to_string().len());
    node.buyer.post_raw("/jobs", padded(BODY_BYTES_MAX + 1)).await.refused(413, "body_invalid");
    assert_eq!(node.head_seq().await, head);
    node.buyer.post_raw("/jobs", padded(BODY_BYTES_MAX)).await.expect(202);
}

#[tokio::test]
async fn an_order_with_a_wrong_field() {
    let node = Setup::new().no_simulate().start().await;
    let head = node.head_seq().await;
    for (change, param) in [
        (json!({"service": null}), "service"),
        (json!({"service": 7}), "service"),
        (json!({"to": null}), "to"),
        (json!({"to": "not a language"}), "to"),
        (json!({"document": "lease.pdf"}), "document"),
        (json!({"document": {"url": "nowhere", "name": "a"}}), "document.url"),
        (json!({"max_usd": "lots"}), "max_usd"),
        (json!({"max_usd": -1}), "max_usd"),
        (json!({"max_usd": 49.001}), "max_usd"),
        (json!({"max_usd": 1_000_000_001}), "max_usd"),
        (json!({"key": ""}), "key"),
        (json!({"key": "k".repeat(256)}), "key"),
        (json!({"metadata": []}), "metadata"),
        (json!({"metadata": metadata_with_keys(51)}), "metadata"),
        (json!({"metadata": {"a": "x".repeat(8193)}}), "metadata"),
    ] {
        let refusal = node
            .buyer
            .post("/jobs", with(order(), change.clone()))
            .await
            .refused(400, "input_invalid");
        assert_eq!(refusal["param"], param, "{change}: {refusal}");
    }
    for policy in [json!({"accept": "sometimes"}), json!({"acept": "auto"}), json!("auto")] {
        node.buyer
            .post("/jobs", with(order(), json!({"policy": policy})))
            .await
            .refused(400, "policy_invalid");
    }
    node.buyer
        .idempotent(&"k".repeat(256))
        .post("/jobs", order())
        .await
        .refused(400, "input_invalid");
    let missing = node.buyer.post("/jobs", json!({"service": "translation", "max_usd": 49})).await;
    let fill = missing.refused(400, "input_invalid")["next"]["fill"].to_string();
    assert!(fill.contains("document") && fill.contains("to"), "{}", missing.text());
    let unknown = node.buyer.post("/jobs", with(order(), json!({"service": "translaton"}))).await;
    assert!(
        unknown.json["param"] == "service" && unknown.text().contains("translation"),
        "{}",
        unknown.text()
    );
    assert_eq!(node.head_seq().await, head);

    let at_the_limits = json!({"key": "é".repeat(255), "metadata": metadata_with_keys(50), "max_usd": 1_000_000_000});
    node.buyer.order(with(order(), at_the_limits)).await;
}

#[tokio::test]
async fn an_unknown_field_is_answered_with_the_nearest_known_one() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    let head = node.head_seq().await;
    for (client, path, body, typed, meant) in [
        (&node.buyer, "/jobs".to_owned(), order(), "maxUsd", "max_usd"),
        (&node.buyer, "/jobs".to_owned(), order(), "documnet", "document"),
        (&node.buyer, format!("/jobs/{job}/send_back"), json!({"note": "a"}), "notes", "note"),
        (&node.buyer, format!("/jobs/{job}/cancel"), json!({}), "force", "force"),
        (&node.worker, "/work/claim".to_owned(), json!({}), "lease", "lease_seconds"),
        (
            &node.operator,
            "/owner/buyers".to_owned(),
            json!({"name": "a"}),
            "credit_limit",
            "credit_limit_usd",
        ),
    ] {
        let refusal =
            client.post(&path, with(body, json!({typed: 1}))).await.refused(400, "input_invalid");
        assert!(refusal["param"] == typed && text(&refusal["reason"]).contains(meant), "{refusal}");
    }
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn a_wrong_query_parameter() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    for (path, param) in [
        ("/jobs?limit=0", "limit"),
        ("/jobs?limit=101", "limit"),
        ("/jobs?limit=ten", "limit"),
        ("/jobs?limt=5", "limt"),
        ("/jobs?status=done", "status"),
        ("/jobs?starting_after=%00", "starting_after"),
        ("/events?after=-1", "after"),
        ("/events?types=job.orderd", "types"),
        (&format!("/jobs/{job}?wait=-1"), "wait"),
    ] {
        assert_eq!(
            node.buyer.get(path).await.refused(400, "input_invalid")["param"],
            param,
            "{path}"
        );
    }
    for path in [
        "/jobs/%00",
        "/jobs/%ff",
        "/%00.json",
        "/events/evt_",
        "/jobs?service=%00",
        "/docs/errors/%00",
    ] {
        assert!(node.buyer.get(path).await.status < 500, "{path}");
    }
    assert_eq!(
        node.buyer.get("/events?after=99999999999999999999&seek=true").await.expect(200)["data"],
        json!([])
    );
}

#[tokio::test]
async fn a_wrong_field_from_the_seller() {
    let node = Setup::new().no_simulate().start().await;
    let (buyer, _) = node.new_buyer(json!({})).await;
    let payments = format!("/owner/buyers/{buyer}/payments");
    node.buyer.order(order()).await;
    let claim = node.worker.claim(json!({})).await;
    let [complete, heartbeat] =
        ["complete", "heartbeat"].map(|verb| format!("/work/{}/{verb}", text(&claim["id"])));
    let head = node.head_seq().await;
    for (client, path, body, param) in [
        (&node.operator, "/owner/buyers", json!({"name": "a", "email": "nobody"}), "email"),
        (
            &node.operator,
            "/owner/buyers",
            json!({"name": "a", "credit_limit_usd": -1}),
            "credit_limit_usd",
        ),
        (&node.operator, "/owner/keys", json!({"role": "king"}), "role"),
        (&node.operator, "/owner/keys", json!({"role": "buyer"}), "buyer"),
        (&node.operator, "/owner/keys", json!({"role": "worker", "buyer": buyer}), "buyer"),
        (&node.operator, &payments, json!({"amount_usd": 0, "reference": "a"}), "amount_usd"),
        (
            &node.operator,
            &payments,
            json!({"amount_usd": 1, "reference": "a", "kind": "gift"}),
            "kind",
        ),
        (
            &node.operator,
            &payments,
            json!({"amount_usd": 1, "reference": "a", "value_date": "2026-02-30"}),
            "value_date",
        ),
        (&node.worker, "/work/claim", json!({"max": 0}), "max"),
        (&node.worker, "/work/claim", json!({"max": 101}), "max"),
        (&node.worker, "/work/claim", json!({"lease_seconds": 0}), "lease_seconds"),
        (&node.worker, "/work/claim", json!({"lease_seconds": u64::MAX}), "lease_seconds"),
        (&node.worker, &heartbeat, json!({"message": 7}), "message"),
        (&node.worker, &complete, json!({"output": {}}), "output.document"),
        (&node.worker, &complete, with(translated(), json!({"cost_usd": -1})), "cost_usd"),
    ] {
        let refusal = client.post(path, body.clone()).await.refused(400, "input_invalid");
        assert_eq!(refusal["param"], param, "{path} {body}: {refusal}");
    }
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn a_saved_file_is_read_as_meant_and_a_field_said_twice_is_refused() {
    let node = Setup::new().no_simulate().start().await;
    let saved = format!("\u{FEFF}{:#}\n", order()).replace('\n', "\r\n");
    node.buyer.post_raw("/jobs", saved).await.expect(202);
    let twice = order().to_string().replacen('{', r#"{"max_usd":1,"#, 1);
    let refusal = node.buyer.post_raw("/jobs", twice).await.expect(400);
    assert!(text(&refusal["reason"]).contains("max_usd"), "{refusal}");
}
