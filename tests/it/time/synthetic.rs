//! Made-up events.

use jobledger_schema::event::{Audience, EventType};
use serde_json::{Value, json};

use crate::support::{Setup, assert_has, order};

#[tokio::test]
async fn every_type_that_a_buyer_sees_can_be_made_up_and_changes_nothing() {
    let node = Setup::new().start().await;
    let kinds = EventType::ALL.iter().filter(|kind| kind.audience() == Audience::Buyer);
    let mut made = Vec::new();
    for kind in kinds {
        let trigger = node.buyer.idempotent(kind.as_str());
        let event = trigger.post("/events/synthetic", json!({"type": kind})).await.expect(201);
        assert_has(&event, json!({"type": kind, "synthetic": true}));
        made.push(event);
    }
    let disabled = made.iter().find(|event| event["type"] == "watch.disabled").unwrap();
    assert_eq!(disabled["data"]["disabled_because"], "gone");
    node.setup.run(&["rebuild"]).await.succeeded();
    node.setup.run(&["verify"]).await.succeeded();
    let again = node.buyer.idempotent("job.ordered");
    assert_eq!(again.post("/events/synthetic", json!({"type": "job.ordered"})).await.json, made[0]);
    assert_eq!(node.buyer.events().await, made);
    assert!(node.balances().await.is_empty());
    for list in ["/jobs", "/subscriptions", "/subjects", "/clocks", "/watches"] {
        assert!(node.buyer.list(list).await.is_empty(), "{list}");
    }

    let job = node.buyer.order(order()).await;
    node.buyer.job_when(&job, "delivered").await;
    let fields = |event: &Value| {
        [event, &event["data"]].map(|it| {
            let names = it.as_object().unwrap().keys().filter(|name| *name != "synthetic");
            names.cloned().collect::<Vec<_>>()
        })
    };
    for real in node.buyer.job_events(&job).await {
        assert_eq!(
            fields(made.iter().find(|it| it["type"] == real["type"]).unwrap()),
            fields(&real)
        );
    }
}

#[tokio::test]
async fn the_sellers_own_types_and_unknown_ones_are_refused() {
    let node = Setup::new().start().await;
    let head = node.head_seq().await;
    for kind in ["key.revoked", "service.published", "job.deliverd"] {
        let refusal = node.buyer.post("/events/synthetic", json!({"type": kind})).await;
        assert_eq!(refusal.refused(400, "input_invalid")["param"], "type");
    }
    assert_eq!(node.head_seq().await, head);
}
