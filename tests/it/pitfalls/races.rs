//! Calls that arrive together, on two nodes.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;
use jobledger_schema::Timestamp;
use serde_json::{Value, json};

use crate::support::{Answer, Node, Setup, assert_has, items, order, text, types, with};

async fn two_nodes(setup: Setup) -> [Node; 2] {
    let setup = setup.no_simulate();
    [setup.start().await, setup.start().await]
}

#[tokio::test]
async fn a_reader_that_tails_32_writers_misses_nothing() {
    let nodes = two_nodes(Setup::new()).await;
    let written = Cell::new(false);
    let write = async |n: usize| {
        for _ in 0..8 {
            let job = nodes[n % 2].buyer.order(order()).await;
            nodes[(n + 1) % 2].buyer.act(&job, "cancel", json!({})).await.expect(200);
        }
    };
    let writers = async {
        join_all((0..32).map(write)).await;
        written.set(true);
    };
    let tail = async {
        let (mut seen, mut after) = (Vec::new(), json!(0));
        for node in nodes.iter().cycle() {
            let is_last_round = written.get();
            let page =
                node.operator.get(&format!("/events?after={after}&limit=100")).await.expect(200);
            seen.extend_from_slice(items(&page));
            after = page["next_seq"].clone();
            if is_last_round && page["has_more"] == false {
                break;
            }
        }
        seen
    };
    let ((), seen) = tokio::join!(writers, tail);
    assert_eq!(types(&seen).iter().filter(|kind| **kind == "payment.released").count(), 32 * 8);
    assert!(seen == nodes[0].operator.events().await);
    nodes[1].assert_books_agree().await;
}

#[tokio::test]
async fn fifty_calls_with_one_key_and_two_bodies_make_one_job() {
    let nodes = two_nodes(Setup::new()).await;
    let language = |n: usize| ["fr", "de"][n / 2 % 2];
    let call = async |n: usize| {
        nodes[n % 2]
            .buyer
            .idempotent("k")
            .post("/jobs", with(order(), json!({"to": language(n)})))
            .await
    };
    let answers = join_all((0..50).map(call)).await;

    let jobs = nodes[0].buyer.list("/jobs").await;
    assert_eq!((jobs.len(), nodes[0].cents("held:").await), (1, 4900));
    let fresh: Vec<_> = answers
        .iter()
        .filter(|it| it.status == 202 && it.header("idempotent-replayed").is_none())
        .collect();
    assert_eq!(fresh.len(), 1);
    for (n, answer) in answers.iter().enumerate() {
        if jobs[0]["input"]["to"] == language(n) {
            assert_eq!((answer.status, answer.text()), (202, fresh[0].text()));
        } else {
            assert_eq!(answer.refused(409, "key_reused")["param"], "to");
        }
    }
}

#[tokio::test]
async fn six_orders_race_for_room_for_five() {
    let nodes = two_nodes(Setup::new()).await;
    for _ in 0..4 {
        let (_, limited) = nodes[0].new_buyer(json!({"credit_limit_usd": 5 * 49})).await;
        let (buyer, _) = nodes[0].new_buyer(json!({})).await;
        let (_, capped) =
            nodes[0].new_key(json!({"role": "buyer", "buyer": buyer, "cap_usd": 5 * 49})).await;
        for (client, code) in [(limited, "funds_short"), (capped, "cap_reached")] {
            let call = async |n: usize| client.at(&nodes[n % 2].url).post("/jobs", order()).await;
            let mut answers = join_all((0..6).map(call)).await;
            answers.retain(|answer| answer.status != 202);
            assert_eq!(answers.len(), 1);
            answers[0].refused(403, code);
        }
    }
    assert_eq!(nodes[0].cents("held:").await, 8 * 5 * 4900);
}

fn with_deadline() -> Setup {
    Setup::new().service("rush", "name = 'Rush'\nprice = 10\nwithin = '3s'\n[input]\n")
}

/// Orders and claims a job, ordering anew if a busy machine let the deadline pass in between.
async fn claimed_job(node: &Node) -> (Value, Value) {
    loop {
        let job =
            node.buyer.post("/jobs", json!({"service": "rush", "max_usd": 10})).await.expect(202);
        let claims = node.worker.post("/work/claim", json!({"max": 100})).await.expect(200);
        if let Some(claim) = items(&claims).iter().find(|claim| claim["job"] == job["id"]) {
            return (job, claim.clone());
        }
    }
}

/// Aims a call at a moment near a real deadline. Whenever it lands, the test holds.
async fn until_due(job: &Value, offset_ms: i64) {
    let due: Timestamp = text(&job["due_at"]).parse().unwrap();
    let left_ms = due.millis() + offset_ms - Timestamp::now().millis();
    tokio::time::sleep(Duration::from_millis(left_ms.try_into().unwrap_or(0))).await;
}

async fn complete(node: &Node, claim: &Value) -> Answer {
    node.worker.work(claim, "complete", json!({"output": {}})).await
}

#[tokio::test]
async fn delivery_cancel_and_the_deadline_race_and_one_wins() {
    let nodes = two_nodes(with_deadline().env("JOBLEDGER_SWEEP_INTERVAL", "10ms")).await;
    let mut races = Vec::new();
    for offset_ms in [-1500, -1000, -40, -20, -10, -5, -2, 0, 2, 10] {
        let (job, claim) = claimed_job(&nodes[0]).await;
        let nodes = &nodes;
        races.push(async move {
            let id = text(&job["id"]);
            until_due(&job, offset_ms).await;
            let (completed, canceled) = tokio::join!(
                complete(&nodes[0], &claim),
                nodes[1].buyer.act(id, "cancel", json!({}))
            );
            let expected = match (completed.status, canceled.status) {
                (200, 409) => json!({"status": "delivered", "payment": {"status": "charged"}}),
                (409, 200) => json!({"status": "canceled", "payment": {"status": "released"}}),
                (409, 409) => json!({"ended_because": "late", "payment": {"status": "released"}}),
                _ => panic!("{} and {}", completed.text(), canceled.text()),
            };
            assert_has(&nodes[1].buyer.job(id).await, expected);
        });
    }
    join_all(races).await;
    nodes[0].assert_books_agree().await;
}

#[tokio::test]
async fn with_no_sweeper_a_deadline_still_decides_before_at_and_after() {
    let node = &with_deadline().no_simulate().env("JOBLEDGER_SWEEP_INTERVAL", "1h").start().await;
    let mut acts = Vec::new();
    for offset_ms in [-3000, -10, -3, 0, 3, 500] {
        let (job, claim) = claimed_job(node).await;
        acts.push(async move {
            until_due(&job, offset_ms).await;
            let completed = complete(node, &claim).await;
            let events = node.buyer.job_events(text(&job["id"])).await;
            if text(&events[1]["created"]) < text(&job["due_at"]) {
                assert!(completed.status == 200 && offset_ms <= 0, "{}", completed.text());
                assert_eq!(types(&events), ["job.ordered", "job.delivered", "payment.charged"]);
            } else {
                completed.refused(409, "lease_lost");
                assert_eq!(types(&events), ["job.ordered", "job.ended", "payment.released"]);
            }
            assert_eq!(events[2]["data"]["amount_cents"], 1000);
        });
    }
    join_all(acts).await;
    node.assert_books_agree().await;
}
