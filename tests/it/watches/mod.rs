//! Watches, from their creation to their requests at a real receiver.

mod delivery;
mod gateway;
mod managing;
mod nodes;
mod reading;
mod refusals;
mod retries;
mod settings;
mod shares;
mod trouble;

use serde_json::{Value, json};

use crate::support::{Client, Node, Setup, Watch, eventually, items, order, text};

/// Retries that come at once and never run out within a test.
fn tireless() -> String {
    ["100ms"; 30].join(",") + &",2s".repeat(70)
}

/// A ledger in which nothing happens unless the test does it.
fn retrying(retries: &str) -> Setup {
    Setup::new().no_simulate().env("JOBLEDGER_WEBHOOK_RETRIES", retries)
}

async fn quiet_node() -> Node {
    retrying(&tireless()).start().await
}

fn of_jobs() -> Value {
    json!({"types": ["job.*"]})
}

impl Client {
    /// Orders a job and writes in its thread until it has `count` events. Gives their seqs.
    async fn job_of(&self, count: usize) -> Vec<u64> {
        let job = self.order(order()).await;
        for _ in 1..count {
            let said = self.act(&job, "messages", json!({"text": "Any news?"})).await;
            assert!(said.status < 300, "{}", said.text());
        }
        seqs(&self.job_events(&job).await)
    }

    /// Orders `count` jobs at once.
    async fn jobs(&self, count: usize) {
        futures_util::future::join_all((0..count).map(|_| self.order(order()))).await;
    }

    /// The seqs of every `job.*` event.
    async fn job_seqs(&self) -> Vec<u64> {
        let mut events = self.events().await;
        events.retain(|event| text(&event["type"]).starts_with("job."));
        seqs(&events)
    }

    async fn tell(&self, watch: &Watch, verb: &str, body: Value) -> Value {
        self.post(&format!("{}/{verb}", watch.path), body).await.expect(200)
    }

    /// Waits until the watch has one.
    async fn last_error(&self, watch: &Watch) -> Value {
        let shown = async || Some(self.get(&watch.path).await.json["last_error"].take());
        eventually("an error", async || shown().await.filter(|error| !error.is_null())).await
    }

    /// Newest first.
    async fn deliveries(&self, watch: &Watch, query: &str) -> Vec<Value> {
        let path = format!("{}/deliveries?limit=100&{query}", watch.path);
        items(&self.get(&path).await.expect(200)).to_vec()
    }
}

fn seqs(events: &[Value]) -> Vec<u64> {
    events.iter().map(|event| event["seq"].as_u64().unwrap()).collect()
}

fn sorted(mut seqs: Vec<u64>) -> Vec<u64> {
    seqs.sort_unstable();
    seqs
}
