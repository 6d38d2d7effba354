//! Numbers and text that tend to be mangled on the way.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Answer, Setup, order, text, translated, with};

fn number(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn priced(price: &str) -> String {
    format!("name = 'Item'\nprice = {price}\n[input]\n")
}

#[tokio::test]
async fn amounts_are_exact_to_the_cent() {
    let amounts = [("0.07", 7), ("0.29", 29), ("1.15", 115), ("19.99", 1999), ("1e2", 10_000)];
    let setup = amounts.iter().fold(Setup::new(), |setup, (usd, cents)| {
        setup.service(&format!("s{cents}"), &priced(usd))
    });
    let node = setup.no_simulate().start().await;
    for (usd, cents) in amounts {
        let job =
            node.buyer.order(json!({"service": format!("s{cents}"), "max_usd": number(usd)})).await;
        node.deliver().await;
        assert_eq!(node.cents("revenue:").await, cents);

        let path = format!("/owner/jobs/{job}/refund");
        let refund = async |usd| {
            node.operator.post(&path, json!({"amount_usd": number(usd), "reason": "A test"})).await
        };
        for wrong in ["1.005", "-1", "0", "1e-3", "1e400", "0.070000000000000000001"] {
            assert_eq!(refund(wrong).await.refused(400, "input_invalid")["param"], "amount_usd");
        }
        let payment = refund(usd).await.expect(200)["payment"].clone();
        assert_eq!(payment["refunded_usd"].as_f64(), usd.parse().ok());
        assert!(node.balances().await.is_empty());
    }
}

#[tokio::test]
async fn a_price_with_a_part_of_a_cent_or_below_zero_stops_the_start() {
    for price in ["1.005", "-1"] {
        let printed = Setup::new().service("item", &priced(price)).refuses_to("dev").await;
        assert!(printed.contains("item.toml:2"), "{printed}");
    }
}

const AWKWARD: &str = "a\u{0}b \u{1F600} \u{2028} '\"\\ <&> \u{FFFF}";

/// `body` with each of its strings in turn made awkward, and the name of that field.
fn variants(body: &Value) -> Vec<(String, Value)> {
    let mut all = Vec::new();
    for (name, field) in body.as_object().into_iter().flatten() {
        let changed = match field {
            Value::String(_) => vec![json!(AWKWARD)],
            _ => variants(field).into_iter().map(|(_, inner)| inner).collect(),
        };
        all.extend(
            changed
                .into_iter()
                .map(|field| (name.clone(), with(body.clone(), json!({name: field})))),
        );
    }
    all
}

#[track_caller]
fn assert_taken_or_refused_by_name(answer: &Answer, field: &str) {
    let is_named = answer.json["param"].as_str().is_some_and(|param| param.starts_with(field));
    assert!(answer.status < 300 || (answer.status < 500 && is_named), "{field}: {}", answer.text());
}

#[tokio::test]
async fn a_nul_in_any_text_field_harms_no_neighbour() {
    let node = Setup::new().no_simulate().start().await;
    let (buyer, _) = node.new_buyer(json!({})).await;
    let jobs = [node.buyer.order(order()).await, node.buyer.order(order()).await];
    node.deliver().await;
    node.deliver().await;
    let mut claims = Vec::new();
    for _ in 0..2 {
        node.buyer.order(order()).await;
        claims.push(text(&node.worker.claim(json!({"lease_seconds": 600})).await["id"]).to_owned());
    }
    let calls = [
        (
            &node.buyer,
            "/jobs".to_owned(),
            with(order(), json!({"metadata": {"note": "a", AWKWARD: "b"}})),
        ),
        (&node.buyer, format!("/jobs/{}/again", jobs[0]), json!({"key": "k", "max_usd": 49})),
        (&node.buyer, format!("/jobs/{}/messages", jobs[0]), json!({"text": "a"})),
        (&node.buyer, format!("/jobs/{}/signals", jobs[0]), json!({"name": "a"})),
        (&node.buyer, format!("/jobs/{}/send_back", jobs[0]), json!({"note": "a"})),
        (&node.worker, format!("/work/{}/heartbeat", claims[0]), json!({"message": "a"})),
        (&node.worker, format!("/work/{}/fail", claims[0]), json!({"reason": "a"})),
        (&node.worker, format!("/work/{}/complete", claims[1]), translated()),
        (
            &node.operator,
            format!("/owner/jobs/{}/refund", jobs[1]),
            json!({"amount_usd": 1, "reason": "a"}),
        ),
        (
            &node.operator,
            "/owner/buyers".to_owned(),
            json!({"name": "a", "email": "a@example.com"}),
        ),
        (&node.operator, "/owner/keys".to_owned(), json!({"role": "buyer", "buyer": buyer})),
        (
            &node.operator,
            format!("/owner/buyers/{buyer}/payments"),
            json!({"amount_usd": 1, "reference": "a"}),
        ),
    ];
    for (client, path, body) in calls {
        for (field, body) in variants(&body) {
            let neighbours = || join_all((0..3).map(|_| node.buyer.order(order())));
            let head = node.head_seq().await;
            let (_, answer, _) = tokio::join!(neighbours(), client.post(&path, body), neighbours());
            assert_taken_or_refused_by_name(&answer, &field);
            if answer.status < 300 && field != "message" {
                let logged = node.operator.get(&format!("/events?after={head}&limit=100")).await;
                assert!(
                    logged.json.to_string().contains(&json!(AWKWARD).to_string()),
                    "{path} {field}: {}",
                    logged.text()
                );
            }
        }
    }
    node.assert_books_agree().await;
}
