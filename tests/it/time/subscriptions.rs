//! A year of monthly periods.

use serde_json::{Value, json};

use super::{PLAIN, days_of, order_of, setup};
use crate::support::{Client, Setup, assert_has, items, text};

/// What happened and when, without the ids.
async fn history(buyer: &Client) -> Vec<[Value; 3]> {
    let line = |it: &Value| {
        [&it["type"], &it["data"]["clock_time"], &it["data"]["amount_cents"]].map(Value::clone)
    };
    buyer.events().await.iter().map(line).collect()
}

#[tokio::test]
async fn a_year_from_31_january_is_the_same_in_one_advance_as_in_365() {
    let node = setup().start().await;
    let ((_, yearly), (_, daily)) =
        (node.new_buyer(json!({})).await, node.new_buyer(json!({})).await);
    for (buyer, by, times) in [(&yearly, "365d", 1), (&daily, "1d", 365)] {
        let clock = buyer.test_clock().await;
        let fields = json!({"test_clock": clock, "metadata": {"ref": 7}});
        buyer.order(order_of("monthly", fields)).await;
        for _ in 0..times {
            buyer.advance(&clock, by).await;
        }
    }
    assert_eq!(history(&yearly).await, history(&daily).await);

    let events = yearly.events().await;
    let days: Vec<_> = days_of(&events, "payment.charged").iter().map(|day| &day[5..]).collect();
    let expected = "01-31 02-28 03-31 04-30 05-31 06-30 07-31 08-31 09-30 10-31 11-30 12-31 01-31";
    assert_eq!(days.join(" "), expected);
    let (subscription, jobs) =
        (&yearly.list("/subscriptions").await[0], yearly.list("/jobs").await);
    let agreed = json!({"input": {"serial": "97123456"}, "metadata": {"ref": 7}, "subscription": subscription["id"]});
    jobs.iter().for_each(|job| assert_has(job, agreed.clone()));
    assert_has(&yearly.job_events(text(&jobs[0]["id"])).await[0]["data"], agreed);
    assert_has(
        subscription,
        json!({"status": "active", "job": jobs[0]["id"], "periods_ordered": 13}),
    );
    assert_eq!(node.cents("revenue:").await, 2 * 13 * 2900);
    node.assert_books_agree().await;
}

#[tokio::test]
async fn one_that_is_past_due_recovers_at_the_price_first_agreed() {
    let mut node = setup().start().await;
    let (id, buyer) = node.new_buyer(json!({"credit_limit_usd": 29})).await;
    let clock = buyer.test_clock().await;
    let first = buyer.order_on(&clock, "monthly").await;
    let path = format!("/subscriptions/{}", text(&buyer.job(&first).await["subscription"]));
    buyer.advance(&clock, "70d").await;
    let overdue = buyer.get(&path).await.expect(200);
    assert_has(&overdue, json!({"status": "past_due", "past_due_because": "funds_short"}));

    node.terminate().await;
    node.setup.write_brand_file(
        "services/monthly.toml",
        super::MONTHLY.replace("29", "35").replace("24h", "12h"),
    );
    node.setup.run(&["rebuild"]).await.succeeded();
    node.restart().await;
    let buyer = buyer.at(&node.url);
    assert_eq!(buyer.get(&path).await.expect(200), overdue);
    node.buyer.get(&path).await.refused(404, "not_found");

    let erase = format!("/owner/buyers/{id}/erase");
    node.operator.post(&erase, json!({})).await.refused(409, "wrong_status");
    let paid = json!({"amount_usd": 500});
    assert!(node.operator.post(&format!("/owner/buyers/{id}/payments"), paid).await.status < 300);
    buyer.advance(&clock, "1d").await;
    let recovered = json!({"status": "active", "renews_at": "2021-04-30T12:00:00.000Z"});
    assert_has(&buyer.get(&path).await.expect(200), recovered);
    assert_eq!(buyer.list("/jobs").await[0]["due_at"], "2021-04-13T12:00:00.000Z");
    let canceled = buyer.post(&format!("{path}/cancel"), json!({})).await.expect(200);
    assert_has(&canceled, json!({"status": "canceled", "renews_at": null}));
    buyer.advance(&clock, "100d").await;
    assert_eq!(node.cents("revenue:").await, 2 * 2900);
    node.settle(&id).await;
    assert!(node.operator.post(&erase, json!({})).await.status < 300);
    assert_eq!(node.operator.get(&path).await.expect(200)["input"], Value::Null);
    assert_eq!(node.operator.list("/subjects").await[0]["value"], Value::Null);
    node.setup.run(&["verify"]).await.succeeded();
}

#[tokio::test]
async fn a_pinned_order_recurs_only_if_its_offer_says_so() {
    let monthly = format!("per = 'month'\n{PLAIN}");
    let setup = Setup::new().service("was", &monthly).service("is", PLAIN);
    setup.start().await;
    setup.write_brand_file("brand.toml", "name = 'acme'\nversion = 2026-11-01");
    let node = setup.service("was", PLAIN).service("is", &monthly).start().await;
    let pinned = node.buyer.with_header("services-version", "2026-10-25");
    for (service, recurs) in [("was", false), ("is", true)] {
        let offer = pinned.post("/jobs", order_of(service, json!({"max_usd": null}))).await.json;
        assert_eq!(text(&offer["terms"]).contains("monthly"), recurs);
        let job = pinned.order(order_of(service, json!({}))).await;
        assert_eq!(pinned.job(&job).await["subscription"].is_string(), recurs);
    }
}

#[tokio::test]
async fn a_page_of_periods_that_share_a_large_input_stops_early() {
    let large = format!("per = 'month'\n{PLAIN}\nnotes = {{ type = 'list', of = 'text' }}");
    let node = setup().service("large", &large).start().await;
    let (buyer, clock) = (&node.buyer, node.buyer.test_clock().await);
    let notes = vec!["n".repeat(9_000); 100];
    buyer.order(order_of("large", json!({"test_clock": clock, "notes": notes}))).await;
    buyer.advance(&clock, "200d").await;
    let page = buyer.get("/jobs").await.expect(200);
    assert_eq!((items(&page).len(), &page["has_more"]), (5, &json!(true)));
    assert_eq!(buyer.list("/jobs").await.len(), 7);
}

#[tokio::test]
async fn the_offer_says_that_it_recurs() {
    let node = setup().start().await;
    let offer = node.buyer.post("/jobs", order_of("monthly", json!({"max_usd": null}))).await.json;
    assert_eq!(offer["price"]["sentence"], "$29 per month, within 24 hours, charged monthly.");
    let terms = text(&offer["terms"]);
    assert!(
        terms.starts_with("Charged monthly, on delivery.") && terms.contains("until you cancel")
    );
}
