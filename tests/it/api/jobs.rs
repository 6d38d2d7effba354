//! A job's life, from its order to its end.

use serde_json::{Value, json};

use crate::support::{Setup, assert_has, items, order, text, types, with};

/// A $10 Service named `note`, with these settings.
fn note_service(settings: &str) -> Setup {
    Setup::new()
        .no_simulate()
        .service("note", &format!("name = 'Note'\nprice = 10\n{settings}\n[input]\n"))
}

fn note() -> Value {
    json!({"service": "note", "max_usd": 10})
}

#[tokio::test]
async fn the_sandbox_delivers_and_the_buyer_accepts() {
    let node = Setup::new().start().await;
    let job = node.buyer.order(order()).await;
    let delivered = node.buyer.get(&format!("/jobs/{job}?wait=600")).await.expect(200);
    let charged = json!({"status": "charged", "held_usd": 0, "charged_usd": 49});
    assert_has(&delivered, json!({"status": "delivered", "payment": charged}));
    assert!(
        delivered["output"]["document"]["url"].is_string() && delivered["final_at"].is_string()
    );

    let accepted = node.buyer.act(&job, "accept", json!({})).await.expect(200);
    assert_has(&accepted, json!({"status": "accepted", "payment": charged, "job_version": 4}));
    assert_eq!(node.buyer.act(&job, "accept", json!({})).await.expect(200), accepted);
    let events = node.buyer.events().await;
    assert_eq!(types(&events), ["job.ordered", "job.delivered", "payment.charged", "job.accepted"]);
    assert_eq!(events[1]["data"]["output"], delivered["output"]);
    for (event, version) in events.iter().zip(1..) {
        assert_eq!(event["job_version"], version);
    }
    node.assert_books_agree().await;
}

#[tokio::test]
async fn metadata_picks_the_sandboxs_branch() {
    let node = Setup::new().start().await;
    let branch = async |name: &str| {
        node.buyer.order(with(order(), json!({"metadata": {"sandbox": name}}))).await
    };
    let (manual, late) = (branch("manual").await, branch("late").await);
    let (fail, flaky) = (branch("fail").await, branch("flaky").await);
    let failed = node.buyer.job_when(&fail, "ended").await;
    assert_has(&failed, json!({"ended_because": "failed", "payment": {"status": "released"}}));
    node.buyer.job_when(&flaky, "delivered").await;
    assert_eq!(
        types(&node.operator.job_events(&flaky).await)
            .iter()
            .filter(|it| **it == "work.failed")
            .count(),
        1
    );
    assert_eq!(node.buyer.job(&late).await["status"], "working");
    assert_has(&node.worker.claim(json!({})).await, json!({"job": manual, "attempt": 1}));
}

#[tokio::test]
async fn a_wait_ends_when_another_node_moves_the_job_or_time_is_up() {
    let setup = Setup::new().no_simulate();
    let (node, other) = (setup.start().await, setup.start().await);
    let job = node.buyer.order(order()).await;
    assert_eq!(
        other.buyer.get(&format!("/jobs/{job}?wait=1")).await.expect(200)["status"],
        "working"
    );

    let [next_version, settled] =
        ["&after_version=1", ""].map(|more| format!("/jobs/{job}?wait=50{more}"));
    let (woken, _) = tokio::join!(
        other.buyer.get(&next_version),
        node.buyer.act(&job, "messages", json!({"text": "Hi"}))
    );
    assert_has(&woken.expect(200), json!({"status": "working", "job_version": 2}));
    let (woken, ()) = tokio::join!(other.buyer.get(&settled), node.deliver());
    assert_eq!(woken.expect(200)["status"], "delivered");
}

#[tokio::test]
async fn who_stops_a_job_and_when_decides_who_pays() {
    let node = Setup::new().no_simulate().start().await;
    for (redo, client, verb, expected) in [
        (
            false,
            &node.buyer,
            "cancel",
            json!({"status": "canceled", "payment": {"status": "released"}}),
        ),
        (
            false,
            &node.buyer,
            "end",
            json!({"ended_because": "buyer_ended", "payment": {"status": "released"}}),
        ),
        (
            false,
            &node.operator,
            "end",
            json!({"ended_because": "seller_ended", "payment": {"status": "released"}}),
        ),
        (
            true,
            &node.buyer,
            "end",
            json!({"ended_because": "buyer_ended", "payment": {"status": "charged"}}),
        ),
        (
            true,
            &node.operator,
            "end",
            json!({"payment": {"status": "refunded", "charged_usd": 49, "refunded_usd": 49}}),
        ),
    ] {
        let job = node.buyer.order(order()).await;
        if redo {
            node.deliver().await;
            node.buyer.act(&job, "send_back", json!({"note": "Again"})).await.expect(200);
            node.buyer.act(&job, "cancel", json!({})).await.refused(409, "wrong_status");
        }
        assert_has(&client.act(&job, verb, json!({})).await.expect(200), expected.clone());
        let head = node.head_seq().await;
        assert_has(&client.act(&job, verb, json!({})).await.expect(200), expected);
        node.buyer.act(&job, "accept", json!({})).await.refused(409, "wrong_status");
        assert_eq!(node.head_seq().await, head);
    }
    assert_eq!((node.cents("revenue:").await, node.cents("held:").await), (4900, 0));
    node.assert_books_agree().await;
}

#[tokio::test]
async fn a_send_back_redoes_the_work_with_its_note_until_the_revisions_are_used() {
    let node = note_service("revisions = 1\ncharged = 'on acceptance'").start().await;
    let job = node.buyer.order(note()).await;
    let early = node
        .buyer
        .act(&job, "send_back", json!({"note": "Shorter"}))
        .await
        .refused(409, "wrong_status");
    assert!(early["next"]["http"].to_string().contains(&job), "{early}");
    node.deliver().await;
    let delivered = node.buyer.job(&job).await;
    assert_eq!(
        node.buyer.act(&job, "send_back", json!({})).await.refused(400, "input_invalid")["param"],
        "note"
    );

    let again = node.buyer.act(&job, "send_back", json!({"note": "Shorter"})).await.expect(200);
    assert_has(&again, json!({"status": "working", "payment": {"status": "held"}}));
    assert!(text(&again["due_at"]) > delivered["due_at"].as_str().unwrap_or_default());
    let claim = node.worker.claim(json!({})).await;
    assert_eq!(claim["note"], "Shorter");
    node.worker.work(&claim, "complete", json!({"output": {"text": "Short"}})).await.expect(200);

    node.buyer
        .act(&job, "send_back", json!({"note": "Longer"}))
        .await
        .refused(409, "revisions_used");
    let accepted = node.buyer.act(&job, "accept", json!({})).await.expect(200);
    assert_has(&accepted, json!({"output": {"text": "Short"}, "payment": {"status": "charged"}}));
}

#[tokio::test]
async fn a_policy_accepts_a_delivery() {
    let node = note_service("charged = 'on acceptance'").start().await;
    let at_order = node.buyer.order(with(note(), json!({"policy": {"accept": "auto"}}))).await;
    let later = node.buyer.order(note()).await;
    let set = node.buyer.act(&later, "policy", json!({"accept": "auto"})).await.expect(200);
    assert_eq!(set["policy"]["accept"], "auto");
    node.buyer
        .act(&later, "policy", json!({"accept": "never"}))
        .await
        .refused(400, "policy_invalid");
    for job in [at_order, later] {
        node.deliver().await;
        assert_has(
            &node.buyer.job(&job).await,
            json!({"status": "accepted", "payment": {"status": "charged"}}),
        );
    }
}

#[tokio::test]
async fn timers_end_a_late_job_and_make_a_delivery_final() {
    let late = "name = 'Rush'\nprice = 10\nwithin = '1s'\n[input]\n";
    let node = note_service("final_after = '1s'\ncharged = 'on acceptance'")
        .service("rush", late)
        .start()
        .await;
    let unanswered = node.buyer.order(note()).await;
    node.deliver().await;
    let rush = node.buyer.order(with(note(), json!({"service": "rush"}))).await;

    assert_eq!(node.buyer.job_when(&unanswered, "accepted").await["payment"]["status"], "charged");
    let ended = node.buyer.job_when(&rush, "ended").await;
    assert_has(&ended, json!({"ended_because": "late", "payment": {"status": "released"}}));
    assert_has(
        &node.operator.job_events(&rush).await[1],
        json!({"type": "job.ended", "request": null}),
    );
    node.assert_books_agree().await;
}

#[tokio::test]
async fn again_orders_the_same_input() {
    let node = Setup::new().no_simulate().start().await;
    let first = node.buyer.post("/jobs", order()).await.expect(202);
    let id = text(&first["id"]);
    assert_eq!(node.buyer.act(id, "again", json!({})).await.expect(200)["type"], "OFFER");
    let again = async || {
        node.buyer.act(id, "again", json!({"max_usd": 49, "key": "twice"})).await.expect(202)
    };
    let second = again().await;
    assert!(second["id"] != first["id"] && second["input"] == first["input"]);
    assert_eq!(again().await, second);
    assert_eq!(node.cents("held:").await, 9800);
}

#[tokio::test]
async fn the_buyer_the_operator_and_the_claiming_worker_share_a_thread() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    node.worker.claim(json!({})).await;
    let callers = [(&node.buyer, "buyer"), (&node.worker, "worker"), (&node.operator, "operator")];
    for (client, role) in callers {
        assert!(
            client.act(&job, "messages", json!({"text": format!("From the {role}")})).await.status
                < 300
        );
    }
    for (client, _) in callers {
        let thread = client.get(&format!("/jobs/{job}/messages")).await.expect(200);
        let texts: Vec<_> = items(&thread).iter().map(|message| text(&message["text"])).collect();
        assert_eq!(texts, ["From the operator", "From the worker", "From the buyer"]);
    }
}
