//! A person's text leaves every surface at once, and then the database.

use std::process::Command;

use super::*;

const PRIVATE: &str = "Zzprivate";

/// A buyer who has left that word in every place that takes text, and receivers that echo it.
struct Person {
    id: String,
    client: Client,
    job: String,
    order: Value,
    /// What an operator can read of the job.
    paths: Vec<String>,
    own_watch: Watch,
    _receivers: [Receiver; 2],
}

fn retrying() -> Setup {
    Setup::new().no_simulate().env("JOBLEDGER_WEBHOOK_RETRIES", "50ms,50ms,50ms")
}

fn failing_once(request: &Received, body: &str) -> Reply {
    Reply {
        status: if request.attempt == 1 { 500 } else { 200 },
        body: body.into(),
        ..Reply::default()
    }
}

async fn person(node: &Node) -> Person {
    let details =
        json!({"name": format!("{PRIVATE} Ltd"), "email": format!("{PRIVATE}@example.com")});
    let (id, client) = node.new_buyer(details).await;
    let echo = |request: &Received| {
        let is_private = request.event.to_string().contains(PRIVATE);
        failing_once(request, if is_private { PRIVATE } else { "Busy" })
    };
    let receivers = [Receiver::answering(echo), Receiver::answering(echo)];
    let of_jobs = json!({"types": ["job.*"]});
    let sellers = node.operator.watch(&receivers[0], of_jobs.clone()).await;
    let own_watch = client.watch(&receivers[1], of_jobs).await;

    let file = client.put(&format!("/files/{PRIVATE}.txt"), PRIVATE).await.expect(200);
    let metadata = json!({"client": PRIVATE});
    let order = with(order(), json!({"document": file, "metadata": metadata, "key": "k"}));
    let job = client.order(order.clone()).await;
    let claim = node.worker.claim(json!({})).await;
    let output =
        node.worker.put(&format!("/jobs/{job}/files/{PRIVATE}.pdf"), PRIVATE).await.expect(200);
    node.worker.work(&claim, "heartbeat", json!({"message": PRIVATE})).await.expect(200);
    node.worker.work(&claim, "complete", json!({"output": {"document": output}})).await.expect(200);
    client.act(&job, "messages", json!({"text": PRIVATE.repeat(3000)})).await;
    client.act(&job, "accept", json!({})).await.expect(200);
    let refund = json!({"amount_usd": 1, "reason": PRIVATE});
    node.operator.post(&format!("/owner/jobs/{job}/refund"), refund).await.expect(200);
    node.settle(&id).await;

    let mut paths = vec![format!("/jobs/{job}"), format!("/jobs/{job}/messages"), "/jobs".into()];
    paths.extend([&file, &output].map(|it| format!("/files/{}", text(&it["id"]))));
    paths.extend([
        format!("/events?job={job}&limit=100"),
        "/events?types=file.*,delivery.*&limit=100".into(),
    ]);
    for watch in [&sellers, &own_watch] {
        node.operator.drained(watch).await;
        paths.push(format!("{}/deliveries", watch.path));
    }
    Person { id, client, job, order, paths, own_watch, _receivers: receivers }
}

/// Those of `paths` that show the word.
async fn showing<'p>(node: &Node, paths: &'p [String]) -> Vec<&'p String> {
    let mut found = Vec::new();
    for path in paths {
        let answer = node.operator.get(path).await;
        assert!(matches!(answer.status, 200 | 404), "{path}: {}", answer.text());
        found.extend(answer.text().contains(PRIVATE).then_some(path));
    }
    found
}

/// How many lines of a `pg_dump` have the word, as text or as a file's bytes.
async fn lines_in_dump(setup: &Setup) -> usize {
    let folder = "SELECT setting FROM pg_config WHERE name = 'BINDIR'";
    let folder: String = setup.sql().await.query_one(folder, &[]).await.unwrap().get(0);
    let mut dump = Command::new(Path::new(&folder).join("pg_dump"));
    let dump = dump.args(["--schema", &setup.schema, database_url()]).output().unwrap();
    assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
    let has_it = |line: &&str| line.contains(PRIVATE) || line.contains(&hex::encode(PRIVATE));
    String::from_utf8(dump.stdout).unwrap().lines().filter(has_it).count()
}

#[tokio::test]
async fn after_a_buyers_erasure_a_dump_has_none_of_their_text_and_the_books_are_the_same() {
    let node = retrying().start().await;
    let person = person(&node).await;
    let bystander = node.buyer.order(order()).await;
    let (balances, untouched) = (node.balances().await, node.buyer.job(&bystander).await);
    let (kept, _) = node.keep_checkpoint().await;
    assert!(lines_in_dump(&node.setup).await >= 10);

    node.erase(&format!("buyers/{}", person.id)).await;
    for _ in ["as erased", "as rebuilt"] {
        assert_eq!(lines_in_dump(&node.setup).await, 0);
        assert_eq!(
            (node.balances().await, node.buyer.job(&bystander).await),
            (balances.clone(), untouched.clone())
        );
        node.setup.assert_verifies(&["--checkpoint", &kept]).await;
        node.setup.run(&["rebuild"]).await.succeeded();
    }
    node.setup.assert_verifies(&["--file", &node.setup.export(&[]).await]).await;
    let answers = "SELECT FROM answers JOIN events USING (seq) WHERE type = 'job.ordered'";
    assert!(node.setup.sql().await.query(answers, &[]).await.unwrap().is_empty());
    let retried = person.client.post("/jobs", person.order).await.expect(202);
    assert_has(&retried, json!({"id": person.job, "input": null, "status": "accepted"}));
    let watch = person.client.get(&person.own_watch.path).await.expect(200);
    assert_has(&watch, json!({"url": null, "status": "disabled"}));
}

#[tokio::test]
async fn a_jobs_content_is_hidden_before_it_is_removed_and_removal_outlives_a_crash() {
    let mut node = retrying().start().await;
    let Person { job, paths, _receivers, .. } = person(&node).await;
    assert_eq!(showing(&node, &paths).await, Vec::from_iter(&paths));
    let whole = lines_in_dump(&node.setup).await;

    // The removal gets through the job's own events, and then waits for this row.
    let blocker = node.setup.sql().await;
    let block = "BEGIN; SELECT FROM events WHERE type = 'file.stored' AND job IS NULL FOR UPDATE";
    blocker.batch_execute(block).await.unwrap();
    let erasure = node.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await;
    assert_has(
        &erasure.expect(200),
        json!({"object": "erasure", "job": job, "completed_at": null}),
    );
    assert_eq!(showing(&node, &paths).await, [""; 0]);
    eventually("half a removal", async || (lines_in_dump(&node.setup).await < whole).then_some(()))
        .await;
    node.kill();
    assert!(lines_in_dump(&node.setup).await > 1);
    let export = node.setup.export(&[]).await;
    assert_eq!(lines_of(&export).iter().filter(|line| line.contains(PRIVATE)).count(), 1);
    node.setup.assert_verifies(&["--file", &export]).await;

    blocker.batch_execute("ROLLBACK").await.unwrap();
    node.restart().await;
    node.erased(&erasure.json).await;
    // The buyer's own name is not the job's.
    assert_eq!(lines_in_dump(&node.setup).await, 1);
    node.setup.assert_verifies(&[]).await;
}

#[tokio::test]
async fn nothing_of_a_buyer_is_shown_even_when_nothing_has_been_removed_yet() {
    let node = retrying().env("JOBLEDGER_SWEEP_INTERVAL", "1h").start().await;
    let Person { id, mut paths, _receivers, .. } = person(&node).await;
    paths.extend(["/owner/buyers".into(), "/owner/log?limit=100".into()]);
    let whole = lines_in_dump(&node.setup).await;
    assert_eq!(showing(&node, &paths).await, Vec::from_iter(&paths));
    node.operator.post(&format!("/owner/buyers/{id}/erase"), json!({})).await.expect(200);
    assert_eq!(showing(&node, &paths).await, [""; 0]);
    assert_eq!(lines_in_dump(&node.setup).await, whole);
}

#[tokio::test]
async fn a_reply_that_arrives_after_the_erasure_is_not_kept() {
    let node = retrying().start().await;
    let receiver = Receiver::answering(|request: &Received| Reply {
        held: request.attempt == 1,
        ..failing_once(request, PRIVATE)
    });
    let watch = node.operator.watch(&receiver, json!({"types": ["job.canceled"]})).await;
    let job = node.buyer.order(order()).await;
    node.buyer.act(&job, "cancel", json!({})).await.expect(200);
    receiver.wait_for(1).await;
    node.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await.expect(200);
    receiver.release();
    node.operator.drained(&watch).await;
    assert_eq!(lines_in_dump(&node.setup).await, 0);
}

#[tokio::test]
async fn what_is_open_is_not_erased_and_a_shared_file_goes_with_its_last_job() {
    let node = retrying().start().await;
    let (buyer, client) = node.new_buyer(json!({})).await;
    let file = client.put("/files/shared.txt", "Shared").await.expect(200);
    let naming_it = with(order(), json!({"document": file}));
    let jobs = [client.order(naming_it.clone()).await, client.order(naming_it).await];
    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;

    for (job, status) in jobs.iter().zip([200, 404]) {
        for path in [format!("/owner/jobs/{job}/erase"), format!("/owner/buyers/{buyer}/erase")] {
            node.operator.post(&path, json!({})).await.refused(409, "wrong_status");
            auditor.post(&path, json!({})).await.refused(403, "not_allowed");
            client.post(&path, json!({})).await.refused(403, "not_allowed");
        }
        client.act(job, "cancel", json!({})).await.expect(200);
        for _ in 0..2 {
            node.erase(&format!("jobs/{job}")).await;
        }
        assert_eq!(client.get(&format!("/files/{}", text(&file["id"]))).await.status, status);
    }
    node.setup.assert_verifies(&[]).await;
}

#[tokio::test]
async fn an_erasure_takes_one_kept_answer_and_leaves_those_of_its_batch() {
    const ORDERS: usize = 200;
    let node = Setup::new().no_simulate().start().await;
    let place =
        async |at: usize| node.buyer.idempotent(&at.to_string()).post("/jobs", order()).await;
    let firsts = futures_util::future::join_all((0..ORDERS).map(&place)).await;
    let packs = node.setup.sql().await.query("SELECT FROM answers", &[]).await.unwrap().len();
    assert!(packs < ORDERS, "no two orders shared a pack");

    let is_erased = |at: usize| at.is_multiple_of(25);
    for (at, first) in firsts.iter().enumerate().filter(|(at, _)| is_erased(*at)) {
        let job = text(&first.json["id"]);
        node.buyer.act(job, "cancel", json!({})).await.expect(200);
        node.erase(&format!("jobs/{job}")).await;
        assert_has(&place(at).await.json, json!({"id": job, "status": "canceled", "input": null}));
    }
    for (at, first) in firsts.iter().enumerate().filter(|(at, _)| !is_erased(*at)) {
        node.buyer.act(text(&first.json["id"]), "cancel", json!({})).await.expect(200);
        assert_eq!(place(at).await.text(), first.text());
    }
}

#[tokio::test]
async fn a_file_is_not_erased_under_an_open_job_and_once_erased_cannot_be_named() {
    let node = Setup::new().no_simulate().start().await;
    let home = node.buyer.order(order()).await;
    let file = node.buyer.put(&format!("/jobs/{home}/files/own.txt"), "Own").await.expect(200);
    let naming_it = with(order(), json!({"document": file}));
    let other = node.buyer.order(naming_it.clone()).await;
    node.buyer.act(&home, "cancel", json!({})).await.expect(200);

    let refusal = node.operator.post(&format!("/owner/jobs/{home}/erase"), json!({})).await;
    assert!(text(&refusal.refused(409, "wrong_status")["reason"]).contains(&other));
    node.buyer.act(&other, "cancel", json!({})).await.expect(200);
    node.erase(&format!("jobs/{home}")).await;
    let refusal = node.buyer.post("/jobs", naming_it).await.refused(404, "not_found");
    assert_eq!(refusal["param"], "document");
}
