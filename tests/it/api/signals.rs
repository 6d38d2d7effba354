//! Steps that wait for the buyer's signal.

use serde_json::json;

use crate::support::{Node, Setup, assert_has, types};

async fn start(expires: &str) -> (Node, String) {
    let service = format!(
        "name = 'Print'\nprice = 5\n[input]\n\
         [[steps]]\nid = 'proof'\ndo = 'work'\n\
         [[steps]]\nid = 'approval'\ndo = 'signal'\nname = 'go'\nexpires = '{expires}'\n\
         [[steps]]\nid = 'print'\ndo = 'work'\n"
    );
    let node = Setup::new().no_simulate().service("print", &service).start().await;
    let job = node.buyer.order(json!({"service": "print", "max_usd": 5})).await;
    (node, job)
}

#[tokio::test]
async fn a_job_waits_for_its_signal_and_the_next_step_gets_the_earlier_results() {
    let (node, job) = start("30d").await;
    let proof = node.worker.claim(json!({})).await;
    node.worker.work(&proof, "complete", json!({"output": {"pages": 3}})).await.expect(200);
    let waiting = node.buyer.get(&format!("/jobs/{job}?wait=50")).await.expect(200);
    assert_has(&waiting, json!({"status": "waiting", "waiting_on": "signal"}));

    assert_eq!(
        node.buyer.act(&job, "signals", json!({"name": "og"})).await.refused(400, "input_invalid")
            ["param"],
        "name"
    );
    let resumed = node
        .buyer
        .act(&job, "signals", json!({"name": "go", "data": {"copies": 2}}))
        .await
        .expect(200);
    assert_has(&resumed, json!({"status": "working", "waiting_on": null}));
    let results = json!({"proof": {"pages": 3}, "approval": {"copies": 2}});
    assert_has(&node.worker.claim(json!({})).await, json!({"step": "print", "results": results}));
    assert_eq!(
        types(&node.buyer.events().await),
        ["job.ordered", "job.waiting", "job.signaled", "job.resumed"]
    );
}

#[tokio::test]
async fn an_early_signal_is_kept() {
    let (node, job) = start("30d").await;
    node.buyer.act(&job, "signals", json!({"name": "go", "data": {"copies": 9}})).await.expect(200);
    node.deliver().await;
    assert_has(
        &node.worker.claim(json!({})).await,
        json!({"step": "print", "results": {"approval": {"copies": 9}}}),
    );
}

#[tokio::test]
async fn a_signal_that_never_comes_ends_the_job() {
    let (node, job) = start("1s").await;
    node.deliver().await;
    let ended = node.buyer.job_when(&job, "ended").await;
    assert_has(&ended, json!({"ended_because": "expired", "payment": {"status": "released"}}));
    node.buyer.act(&job, "signals", json!({"name": "go"})).await.refused(409, "wrong_status");
}
