//! Verifying, exporting and erasing.

mod erasure;
mod export;
mod going_on;
mod jobs;
mod named_files;
mod no_content;
mod padded;
mod proofs;
mod remains;
mod tampering;
mod verify;

use std::{fs, path::Path};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

/// A ledger at rest that has an accepted job with a file, a refund and a webhook, and an open job.
struct Story {
    node: Node,
    receiver: Receiver,
    watch: Watch,
    job: String,
    file: Value,
}

/// More than one chunk.
fn lease() -> Vec<u8> {
    "The lease. ".repeat(30_000).into_bytes()
}

fn first_order(file: &Value) -> Value {
    with(order(), json!({"document": file, "key": "first\u{0}\"order"}))
}

async fn story() -> Story {
    story_of(Setup::new()).await
}

async fn story_of(setup: Setup) -> Story {
    let node = setup.no_simulate().start().await;
    let receiver = Receiver::start();
    let watch = node.buyer.watch(&receiver, json!({"types": ["job.*"]})).await;
    let file = node.buyer.put("/files/lease.txt", lease()).await.expect(200);
    node.buyer.put("/files/empty.txt", "").await.expect(200);
    let job = node.buyer.order(first_order(&file)).await;
    node.deliver().await;
    node.buyer.act(&job, "accept", json!({})).await.expect(200);
    let refund = json!({"amount_usd": 1.15, "reason": "A typo"});
    node.operator.post(&format!("/owner/jobs/{job}/refund"), refund).await.expect(200);
    node.buyer.order(order()).await;
    node.buyer.drained(&watch).await;
    Story { node, receiver, watch, job, file }
}

impl Setup {
    /// The report of `verify --json`, whose exit code must agree with it.
    async fn verify(&self, flags: &[&str]) -> Value {
        let ran = self.run(&[&["verify", "--json"], flags].concat()).await;
        let report: Value = ran.stdout.parse().unwrap_or_else(|_| panic!("{ran:?}"));
        assert_eq!(ran.status.code(), Some(i32::from(report["ok"] != true)), "{ran:?}");
        report
    }

    async fn assert_verifies(&self, flags: &[&str]) -> Value {
        let report = self.verify(flags).await;
        assert_eq!(report["findings"], json!([]), "{flags:?}");
        report
    }

    /// Asserts that the first finding is at `seq` and has these words.
    async fn assert_finds(&self, flags: &[&str], seq: i64, words: &str) {
        let report = self.verify(flags).await;
        let finding = &report["findings"][0];
        assert!(
            finding["seq"] == seq && text(&finding["problem"]).contains(words),
            "{seq} {words}: {report}"
        );
    }

    /// Runs SQL as a superuser who has switched the triggers off.
    async fn tamper(&self, sql: &str) {
        let sql = format!("SET session_replication_role = replica; {sql}");
        self.sql().await.batch_execute(&sql).await.unwrap();
    }

    async fn seq_of(&self, kind: &str) -> i64 {
        let sql = "SELECT min(seq) FROM events WHERE type = $1";
        self.sql().await.query_one(sql, &[&kind]).await.unwrap().get(0)
    }

    /// The whole path of a file in the scratch folder.
    fn path_of(&self, name: &str) -> String {
        self.dir().join(name).to_str().unwrap().to_owned()
    }

    /// Writes a file in the scratch folder, and gives its whole path.
    fn save(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path_of(name);
        fs::write(&path, content).unwrap();
        path
    }

    pub async fn export(&self, flags: &[&str]) -> String {
        let path = self.save(&format!("{:x}.jsonl", rand::random::<u32>()), "");
        self.run(&[&["export", "--out", &path], flags].concat()).await.succeeded();
        path
    }
}

impl Node {
    async fn keep_checkpoint(&self) -> (String, Value) {
        let answer = self.operator.get("/checkpoint").await;
        let checkpoint = answer.expect(200);
        (
            self.setup.save(&format!("checkpoint-{}.json", checkpoint["seq"]), &answer.bytes),
            checkpoint,
        )
    }

    /// Pays what a buyer owes, or pays back what it is owed, so that it can be erased.
    pub(crate) async fn settle(&self, buyer: &str) {
        let cents = self.cents(&format!("buyer:{buyer}")).await;
        let kind = if cents < 0 { "received" } else { "returned" };
        let payment = json!({"kind": kind, "amount_usd": cents.abs() as f64 / 100.0});
        self.operator.post(&format!("/owner/buyers/{buyer}/payments"), payment).await.expect(200);
    }

    /// Erases `jobs/<id>` or `buyers/<id>`, and waits until that is complete.
    pub(crate) async fn erase(&self, what: &str) {
        let erasure = self.operator.post(&format!("/owner/{what}/erase"), json!({})).await;
        self.erased(&erasure.expect(200)).await;
    }

    pub(crate) async fn erased(&self, erasure: &Value) {
        let path = format!("/events?types=erasure.completed&seek=true&after={}", erasure["seq"]);
        eventually("the erasure to complete", async || {
            let page = self.operator.get(&path).await.expect(200);
            items(&page).iter().any(|it| it["data"]["erasure"] == erasure["id"]).then_some(())
        })
        .await;
    }
}

fn lines_of(path: impl AsRef<Path>) -> Vec<String> {
    fs::read_to_string(path).unwrap().lines().map(String::from).collect()
}

/// Edits one record and hashes the whole log again, as a careful forger would.
async fn rewrite(setup: &Setup, seq: i64, from: &str, to: &str) {
    let (db, mut hash, mut sql) = (setup.sql().await, [0; 32], String::new());
    for row in db.query("SELECT seq, record FROM events ORDER BY seq", &[]).await.unwrap() {
        let (at, mut record): (i64, String) = (row.get(0), row.get(1));
        if at == seq {
            assert!(record.contains(from), "{record}");
            record = record.replace(from, to);
        }
        hash = Sha256::new().chain_update(hash).chain_update(&record).finalize().into();
        let hex = hex::encode(hash);
        sql += &format!(
            "UPDATE events SET record = $r${record}$r$, hash = '\\x{hex}' WHERE seq = {at};
             UPDATE head SET hash = '\\x{hex}';"
        );
    }
    setup.tamper(&sql).await;
}
