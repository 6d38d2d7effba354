//! Members: their tasks, reviews, and a submit step whose worker died.

use super::*;
use crate::support::{assert_has, items};

#[tokio::test]
async fn a_task_is_for_its_credential_and_a_review_can_return_the_work() {
    let keys = "review = 'person'\nsteps = [{ id = 'draft', do = 'work' }, \
        { id = 'sign', do = 'task', to = 'sign', credential = 'attorney', shows = ['draft.terms'] }]";
    let node = selling(keys).no_simulate().start().await;
    let (member, attorney) = node.new_member(json!({"credentials": ["Attorney"]})).await;
    let (_, clerk) = node.new_member(json!({})).await;
    let job = node.buyer.order(order_of_a()).await;
    let verdict = |verb| format!("/member/jobs/{job}/{verb}");

    for (terms, redo) in [
        ("first", json!({"note": null})),
        ("second", json!({"note": "Shorter.", "previous_output": {"terms": "first"}})),
    ] {
        let claim = node.worker.claim(json!({})).await;
        assert_has(&claim, redo);
        node.worker.work(&claim, "complete", json!({"output": {"terms": terms}})).await.expect(200);
        assert!(clerk.list("/member/tasks").await.is_empty());
        let path =
            format!("/member/tasks/{}", text(&attorney.list("/member/tasks").await[0]["id"]));
        clerk.get(&path).await.refused(403, "not_allowed");
        clerk.post(&format!("{path}/complete"), json!({})).await.refused(403, "not_allowed");
        attorney.post(&verdict("approve"), json!({})).await.refused(409, "wrong_status");

        let task = attorney.get(&path).await.expect(200);
        assert_eq!(task["shown"], json!({"draft.terms": terms}));
        let signed = attorney.post(&format!("{path}/complete"), json!({})).await.expect(200);
        let stamp = json!({"member": member, "shown_sha256": task["shown_sha256"], "session_issued_by": {"via": "owner"}});
        assert_has(&signed["stamp"], stamp);
        assert_has(&node.buyer.job(&job).await, json!({"waiting_on": "member", "output": null}));
        if terms == "first" {
            clerk.post(&verdict("return"), json!({"note": "Shorter."})).await.expect(200);
        }
    }
    clerk
        .post(&verdict("approve"), json!({"shown_sha256": "0"}))
        .await
        .refused(409, "wrong_status");
    let approve =
        async || clerk.idempotent("k").post(&verdict("approve"), json!({})).await.expect(200);
    assert_eq!(approve().await, approve().await);
    assert_has(
        &node.buyer.job(&job).await,
        json!({"status": "delivered", "output": {"terms": "second"}}),
    );
}

#[tokio::test]
async fn a_worker_that_dies_while_submitting_causes_no_second_filing() {
    let keys = "charged = 'on receipt'\nsteps = [{ id = 'file', do = 'submit' }]";
    let mut node = selling(keys).no_simulate().start().await;
    let mut lost = Vec::new();
    for _ in 0..2 {
        let job = node.buyer.order(order_of_a()).await;
        lost.push((job, node.worker.claim(json!({"lease_seconds": 1})).await));
    }
    node.restart().await;
    for (job, claim) in &lost {
        assert_eq!(claim["submits"], true);
        waiting_on(&node, job, "member").await;
        node.buyer.act(job, "cancel", json!({})).await.refused(409, "wrong_status");
        node.operator.act(job, "end", json!({})).await.refused(409, "wrong_status");
    }
    // Longer than the backoff after which a lapsed work step is offered again.
    assert!(
        items(&node.worker.post("/work/claim", json!({"wait": 2})).await.expect(200)).is_empty()
    );

    let receipt = json!({"receipt": {"reference": "R-1", "fee_usd": 12.5}});
    node.worker.work(&lost[0].1, "complete", receipt.clone()).await.expect(200);
    let owner = node.sign_in_owner().await;
    let tasks = owner.list("/member/tasks").await;
    assert_has(&json!(tasks), json!([{"job": lost[1].0, "to": "resolve"}]));
    owner
        .post(&format!("/member/tasks/{}/complete", text(&tasks[0]["id"])), receipt)
        .await
        .expect(200);

    for (job, _) in &lost {
        let receipts = json!([{"step": "file", "reference": "R-1", "fee_usd": 12.5}]);
        let expected =
            json!({"status": "delivered", "receipts": receipts, "payment": {"charged_usd": 49}});
        assert_has(&node.buyer.job(job).await, expected);
    }
    assert_eq!(items(&node.operator.get("/events?types=work.claimed").await.expect(200)).len(), 2);
    assert_eq!(node.cents("cost:").await, 2500);
    node.assert_books_agree().await;
}
