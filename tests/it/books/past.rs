//! `as_of`.

use super::*;

#[tokio::test]
async fn balances_at_a_seq_or_a_time_equal_a_fold_up_to_there() {
    let mut shop = Shop::after_trading(1).await;
    let events = shop.auditor.events().await;
    let random = Vec::from_iter((0..20).map(|_| shop.random.random_range(1..events.len())));
    for seq in random.into_iter().chain([1, events.len()]) {
        assert_eq!(shop.balances(&format!("as_of={seq}")).await, fold(&events[..seq]), "seq {seq}");
        let time = text(&events[seq - 1]["created"]);
        let by_then = events.iter().filter(|event| text(&event["created"]) <= time);
        let page = shop.read(&format!("/owner/balances?as_of={time}")).await;
        assert_eq!(page["head_seq"], by_then.clone().count(), "{time}");
        assert_eq!(shop.balances(&format!("as_of={time}")).await, fold(by_then), "{time}");
    }
    for before_all in ["0", "1999-01-01"] {
        assert!(shop.balances(&format!("as_of={before_all}")).await.is_empty());
    }
    assert_eq!(shop.balances("as_of=9999-12-31").await, shop.balances("tz=UTC").await);
}

#[tokio::test]
async fn a_job_at_a_seq_is_what_it_answered_then() {
    let (mut shop, mut seen) = (Shop::open(2).await, Vec::new());
    for _ in 0..80 {
        shop.trade().await;
        let page = shop.read("/jobs?limit=100").await;
        let job = &items(&page)[shop.random.random_range(0..shop.jobs.len())];
        seen.push((page["head_seq"].clone(), with(job.clone(), json!({"type": "OK"}))));
    }
    for (seq, job) in seen {
        assert_eq!(shop.read(&format!("/jobs/{}?as_of={seq}", text(&job["id"]))).await, job);
    }
    // Inside a command too, where no answer was ever given.
    for event in shop.auditor.events().await.iter().filter(|it| it["job_version"].is_number()) {
        let job = shop.read(&format!("/jobs/{}?as_of={}", text(&event["job"]), event["seq"])).await;
        let (version, data) = (&event["job_version"], &event["data"]);
        let then =
            json!({"job_version": version, "status": data["status"], "payment": data["payment"]});
        assert_has(&job, then);
    }
}

#[tokio::test]
async fn the_past_shows_nothing_that_the_present_hides() {
    let Shop { node, buyers: [(_, own), (_, other)], .. } = Shop::open(0).await;
    let job = own.order(order_of("quick")).await;
    let path = format!("/jobs/{job}?as_of={}", node.head_seq().await);
    own.act(&job, "cancel", json!({})).await.expect(200);
    assert_has(&own.get(&path).await.expect(200), json!({"input": {"note": "Soon"}}));
    other.get(&path).await.refused(404, "not_found");
    node.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await.expect(200);
    assert_has(&own.get(&path).await.expect(200), json!({"status": "working", "input": null}));
    let early = own.get(&format!("/jobs/{job}?as_of=1")).await.refused(404, "not_found");
    assert!(text(&early["reason"]).contains("did not exist at seq 1"), "{early}");
}

#[tokio::test]
async fn a_mistake_is_refused_by_name_and_the_books_are_not_for_buyers_or_workers() {
    let Shop { node, auditor, .. } = Shop::open(0).await;
    let nobody = "0".repeat(32);
    for (path, param, words) in [
        ("balances?as_of=99999", "as_of", "the log ends at"),
        ("balances?as_of=yesterday", "as_of", "a seq, a date"),
        ("balances?as_of=2026-10-25T14:00:00+02:00", "as_of", "%2B"),
        ("statement", "account", "needs account"),
        ("statement?account=revenue:quik", "account", "Did you mean quick?"),
        (&format!("statement?account=held:buy_{nobody}"), "account", "no buyer"),
        ("statement?account=cash&tz=Mars/Olympus", "tz", "time zone"),
        ("statement?account=cash&from=2026-11-01&to=2026-10-01", "to", "before from"),
        ("transfers?from=2026", "from", "a date such as"),
        ("transfers?format=xlsx", "format", "csv"),
        (&format!("transfers?job=job_{nobody}"), "job", "no job"),
        (&format!("transfers?starting_after=evt_{nobody}"), "starting_after", "this list"),
        (&format!("holds?buyer=buy_{nobody}"), "buyer", "no buyer"),
    ] {
        let path = format!("/owner/{path}");
        let refusal = auditor.get(&path).await.refused(400, "input_invalid");
        assert!(refusal["param"] == param && text(&refusal["reason"]).contains(words), "{refusal}");
        for outsider in [&node.buyer, &node.worker] {
            outsider.get(&path).await.refused(403, "not_allowed");
        }
    }
}
