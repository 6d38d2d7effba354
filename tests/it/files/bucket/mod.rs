//! Files in an object store. These need SeaweedFS, so they are ignored unless `.ci/run bucket` asks.

mod copies;
mod moving;
mod outages;
mod transfer;

use object_store::ObjectStoreExt;

use super::*;

async fn node_with_a_bucket() -> (Node, Bucket) {
    let bucket = Bucket::new().await;
    (bucket.given_to(Setup::new().no_simulate()).start().await, bucket)
}

fn with_new_files_in_the_database(setup: &Setup, bucket: &Bucket) -> Setup {
    setup.clone().env("JOBLEDGER_FILES_URL", &format!("{}?new_files=database", bucket.url))
}

/// A file of a canceled job, which can be erased.
struct Stored {
    job: String,
    path: String,
    length: usize,
}

impl Stored {
    async fn on(node: &Node, length: usize) -> Self {
        let file = node.buyer.put("/files/a", pattern(length)).await.expect(200);
        let job = node.buyer.order(order_of(&file)).await;
        node.buyer.act(&job, "cancel", json!({})).await.expect(200);
        Self { job: format!("jobs/{job}"), path: path_of(&file["url"]).into(), length }
    }

    async fn assert_whole_on(&self, node: &Node) {
        let answer = node.operator.get(&self.path).await;
        assert!(answer.bytes == pattern(self.length), "{} {}", answer.status, answer.json);
    }

    async fn ask_to_erase(&self, node: &Node) -> Value {
        node.operator.post(&format!("/owner/{}/erase", self.job), json!({})).await.expect(200)
    }
}

async fn verified_files(setup: &Setup, flags: &[&str]) -> u64 {
    let report = setup.run(&[&["verify", "--json"], flags].concat()).await.succeeded();
    report.parse::<Value>().unwrap()["files"].as_u64().unwrap()
}

async fn run_sql(setup: &Setup, sql: &str) {
    setup.sql().await.batch_execute(sql).await.unwrap();
}

async fn wait_for_row(setup: &Setup, sql: &str) {
    let db = setup.sql().await;
    eventually(sql, async || db.query(sql, &[]).await.unwrap().pop()).await;
}

async fn wait_to_print(node: &Node, words: &str) {
    eventually(words, async || node.output().contains(words).then_some(())).await;
}

async fn completed_erasures(node: &Node) -> usize {
    node.operator.events().await.iter().filter(|it| it["type"] == "erasure.completed").count()
}
