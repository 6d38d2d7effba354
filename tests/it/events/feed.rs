//! `GET /events` and `GET /events/:id`.

use std::pin::pin;

use serde_json::{Value, json};

use super::{assert_waits, order_and_cancel, quiet_node, seq};
use crate::support::{Client, assert_has, items, order, text, types, with};

async fn page(client: &Client, query: &str) -> Value {
    client.get(&format!("/events?{query}")).await.expect(200)
}

#[tokio::test]
async fn pages_of_any_size_give_an_operator_every_seq_once_oldest_first() {
    let node = quiet_node().await;
    node.buyer.order(order()).await;
    node.deliver().await;
    let head = node.head_seq().await;
    for limit in [1, 3, 100] {
        let (mut seen, mut after) = (Vec::new(), 0);
        while after < head {
            let page = page(&node.operator, &format!("after={after}&limit={limit}")).await;
            assert!(items(&page).len() <= limit);
            seen.extend(items(&page).iter().map(seq));
            after = page["next_seq"].as_u64().unwrap();
            assert_has(
                &page,
                json!({"object": "list", "head_seq": head, "has_more": after < head}),
            );
        }
        assert!(seen.into_iter().eq(1..=head));
    }
    assert_eq!(seq(&page(&node.operator, "").await["data"][0]), 1);
}

#[tokio::test]
async fn each_filter_gives_each_caller_just_its_part_of_the_whole_feed() {
    let node = quiet_node().await;
    let (_, other) = node.new_buyer(json!({})).await;
    let job = node.buyer.order(order()).await;
    order_and_cancel(&other).await;
    node.deliver().await;
    order_and_cancel(&node.buyer).await;

    let keeps = |patterns: &str, event: &Value| {
        let kind = text(&event["type"]);
        patterns.split(',').any(|it| kind.starts_with(it.trim().trim_end_matches('*')))
    };
    for caller in [&node.buyer, &node.operator] {
        let all = caller.events().await;
        for patterns in ["*", "job.*", "job.ordered", "payment.*, job.canceled", "work.*"] {
            for of_job in [None, Some(&job)] {
                let job_filter = of_job.map(|id| format!("&job={id}")).unwrap_or_default();
                let (mut found, mut after) = (Vec::new(), json!(0));
                loop {
                    let query = format!("types={patterns}{job_filter}&limit=2&after={after}");
                    let page = page(caller, &query).await;
                    found.extend_from_slice(items(&page));
                    after = page["next_seq"].clone();
                    if page["has_more"] == false {
                        break;
                    }
                }
                let mut expected = all.clone();
                expected
                    .retain(|it| keeps(patterns, it) && of_job.is_none_or(|id| it["job"] == *id));
                assert_eq!(found, expected, "{patterns} {of_job:?}");
            }
        }
    }
    let own = ["job.ordered", "job.delivered", "payment.charged"];
    assert_eq!(types(&node.buyer.events().await)[..3], own);
    assert_eq!(types(&other.events().await), ["job.ordered", "job.canceled", "payment.released"]);
}

#[tokio::test]
async fn next_seq_passes_what_the_filter_hid() {
    let node = quiet_node().await;
    order_and_cancel(&node.buyer).await;
    node.new_buyer(json!({})).await;
    let head = node.head_seq().await;
    for (query, count) in [("types=job.ordered", 1), ("types=job.ended", 0), ("", 3)] {
        let page = page(&node.buyer, query).await;
        assert_eq!(items(&page).len(), count);
        assert_has(&page, json!({"next_seq": head, "has_more": false}));
    }
}

#[tokio::test]
async fn a_look_at_or_after_the_head_is_an_empty_page() {
    let node = quiet_node().await;
    let head = node.head_seq().await;
    for after in [head, head + 1000, i64::MAX as u64] {
        for caller in [&node.buyer, &node.operator] {
            for filter in ["", "&types=key.*"] {
                let page = page(caller, &format!("after={after}&seek=true{filter}")).await;
                assert_eq!((&page["data"], &page["next_seq"]), (&json!([]), &json!(after)));
                assert_has(&page, json!({"head_seq": head, "has_more": false}));
            }
        }
    }
}

#[tokio::test]
async fn an_empty_page_waits_for_an_event_that_matches() {
    let node = quiet_node().await;
    let job = node.buyer.order(order()).await;
    let mut waiting = pin!(page(&node.buyer, "types=job.canceled&wait=50"));
    assert_waits(&mut waiting).await;
    node.buyer.order(order()).await;
    order_and_cancel(&node.new_buyer(json!({})).await.1).await;
    assert_waits(&mut waiting).await;

    node.buyer.act(&job, "cancel", json!({})).await.expect(200);
    assert_has(&waiting.await, json!({"data": [{"type": "job.canceled", "job": job}]}));
}

#[tokio::test]
async fn a_wait_ends_empty_when_its_time_is_up_and_with_a_refusal_when_its_key_is_revoked() {
    let node = quiet_node().await;
    let head = node.head_seq().await;
    assert_has(&page(&node.buyer, "wait=0.2").await, json!({"data": [], "next_seq": head}));

    let (id, client) = node.new_key(json!({"role": "operator"})).await;
    let mut waiting = pin!(client.get("/events?types=job.*&wait=50"));
    assert_waits(&mut waiting).await;
    node.operator.post(&format!("/owner/keys/{id}/revoke"), json!({})).await.expect(200);
    waiting.await.refused(401, "key_invalid");
}

#[tokio::test]
async fn after_event_resumes_only_in_the_log_that_has_it() {
    let (node, restored) = tokio::join!(quiet_node(), quiet_node());
    let job = order_and_cancel(&node.buyer).await;
    let events = node.buyer.events().await;
    let first = text(&events[0]["id"]);
    assert_eq!(items(&page(&node.buyer, &format!("after_event={first}")).await), &events[1..]);
    let further = format!("after_event={first}&after={}", events[1]["seq"]);
    assert_eq!(items(&page(&node.buyer, &further).await), &events[2..]);

    // First the other log is shorter, then it has another event at that seq.
    for _ in 0..2 {
        for path in ["/events", "/events/stream"] {
            let answer = restored.buyer.get(&format!("{path}?after_event={first}&job={job}")).await;
            assert_eq!(answer.refused(409, "log_diverged")["param"], "after_event");
        }
        order_and_cancel(&restored.buyer).await;
    }
}

#[tokio::test]
async fn one_event_reads_as_in_the_feed_and_only_for_those_who_may_see_it() {
    let node = quiet_node().await;
    node.buyer.order(order()).await;
    node.deliver().await;
    let (_, other) = node.new_buyer(json!({})).await;
    let own = node.buyer.events().await;
    for event in node.operator.events().await {
        let path = format!("/events/{}", text(&event["id"]));
        assert_eq!(node.operator.get(&path).await.expect(200), event);
        other.get(&path).await.refused(404, "not_found");
        let answer = node.buyer.get(&path).await;
        match own.iter().find(|it| it["id"] == event["id"]) {
            Some(own) => assert_eq!(answer.expect(200), *own),
            None => drop(answer.refused(404, "not_found")),
        }
    }
}

#[tokio::test]
async fn an_event_has_what_a_mirror_needs_and_only_operators_see_who_acted() {
    let node = quiet_node().await;
    let metadata = json!({"note": "two\nlines \"🦀\" \\ <&>"});
    let body = with(order(), json!({"metadata": metadata, "key": "lease \"1\""}));
    let ordered = node.buyer.post("/jobs", body).await;
    node.deliver().await;
    let job = node.buyer.job(text(&ordered.json["id"])).await;
    let (buyer, held) = (text(&job["buyer"]), format!("held:{}", text(&job["buyer"])));

    let events = node.buyer.events().await;
    let expected = json!({
        "id": events[0]["id"], "object": "event", "seq": events[0]["seq"], "type": "job.ordered",
        "created": job["created"], "job": job["id"], "service": "translation", "buyer": buyer,
        "job_version": 1,
        "data": {
            "by": "buyer", "amount_usd": 49, "amount_cents": 4900, "key": job["key"],
            "policy": job["policy"], "due_at": job["due_at"], "input": job["input"],
            "metadata": metadata, "status": "working", "payment": ordered.json["payment"],
        },
        "transfers": [{"from": format!("buyer:{buyer}"), "to": held, "cents": 4900}],
        "request": {"id": ordered.header("request-id"), "idempotency_key": job["key"]},
    });
    assert_has(&events[0], expected);
    let delivered = json!({"output": job["output"], "metadata": metadata, "status": "delivered"});
    assert_has(&events[1], json!({"job_version": 2, "data": delivered, "request": null}));
    assert_has(&events[2], json!({"job_version": 3, "data": {"payment": job["payment"]}}));

    let own = Value::from(events).to_string();
    for hidden in ["actor", "salt", "fingerprint", "api_key", "hold", "output_seq"] {
        assert!(!own.contains(&format!("\"{hidden}\"")), "{hidden} in {own}");
    }
    let seen_by_operator = node.operator.events().await.pop().unwrap();
    assert!(text(&seen_by_operator["actor"]).starts_with("key_"));
    assert!(text(&seen_by_operator["request"]["id"]).starts_with("req_"));
}

#[tokio::test]
async fn the_feed_and_the_stream_refuse_a_bad_argument_by_name() {
    let node = quiet_node().await;
    let foreign = node.new_buyer(json!({})).await.1.order(order()).await;
    for path in ["/events", "/events/stream"] {
        for query in ["after=-1", "after=x", "types=job", "job=1", "after_event=1", "afer=1"] {
            let refusal = node.buyer.get(&format!("{path}?{query}")).await;
            let name = query.split('=').next().unwrap();
            assert_eq!(refusal.refused(400, "input_invalid")["param"], name);
        }
        let misspelt = node.buyer.get(&format!("{path}?types=job.cancelled")).await;
        assert!(misspelt.text().contains("Did you mean job.canceled?"), "{}", misspelt.text());
        let refusal = node.buyer.get(&format!("{path}?job={foreign}")).await;
        assert_eq!(refusal.refused(404, "not_found")["param"], "job");
        node.worker.get(path).await.refused(403, "not_allowed");
    }
    let resuming = node.buyer.with_header("last-event-id", "evt_1").get("/events/stream").await;
    assert_eq!(resuming.refused(400, "input_invalid")["param"], "Last-Event-ID");
}
