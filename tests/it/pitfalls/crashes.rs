//! Links and processes that die in the middle of a write.

use std::cell::{Cell, RefCell};

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Answer, Client, Fate, Moment, Proxy, Setup, eventually, order, with};

async fn order_until_answered(client: &Client) -> Answer {
    eventually("an answer", async || {
        Some(client.post("/jobs", order()).await).filter(|it| it.status != 503)
    })
    .await
}

#[tokio::test]
async fn a_link_cut_around_commit_and_a_retry_leave_one_job_and_one_hold() {
    let proxy = Proxy::start().await;
    let node = Setup::new().no_simulate().env("JOBLEDGER_DATABASE_URL", &proxy.url).start().await;
    let sql = node.setup.sql().await;
    let stored = async || {
        sql.query("SELECT FROM events WHERE type = 'job.ordered'", &[]).await.unwrap().len()
    };
    for (earlier, moment) in
        [Moment::BeforeCommit, Moment::AfterCommit].into_iter().cycle().take(4).enumerate()
    {
        let key = format!("cut-{earlier}");
        proxy.trap(Fate::Cut, moment, &key);
        let keyed = node.buyer.idempotent(&key);
        let uncertain = keyed.post("/jobs", order()).await;
        uncertain.refused(503, "api_error");
        assert!(proxy.has_sprung() && uncertain.header("retry-after").is_some());
        let committed = moment == Moment::AfterCommit;
        assert_eq!(stored().await, earlier + usize::from(committed));

        let retried = order_until_answered(&keyed).await;
        assert_eq!(
            (retried.status, retried.header("idempotent-replayed").is_some()),
            (202, committed)
        );
        assert_eq!(stored().await, earlier + 1);
    }
    assert_eq!(node.cents("held:").await, 4 * 4900);
    node.assert_books_agree().await;
}

#[tokio::test]
async fn a_node_without_its_database_says_so_and_recovers() {
    let proxy = Proxy::start().await;
    let node = Setup::new().no_simulate().env("JOBLEDGER_DATABASE_URL", &proxy.url).start().await;
    node.anonymous.get("/readyz").await.expect(200);
    proxy.cut_all();
    let keyed = node.buyer.idempotent("k");
    for answer in [
        keyed.post("/jobs", order()).await,
        keyed.get("/jobs").await,
        node.anonymous.get("/readyz").await,
    ] {
        answer.refused(503, "api_error");
        assert!(answer.header("retry-after").is_some());
    }
    node.anonymous.get("/healthz").await.expect(200);
    proxy.heal();
    order_until_answered(&keyed).await.expect(202);
    node.anonymous.get("/readyz").await.expect(200);
}

#[tokio::test]
async fn after_a_kill_under_load_every_key_can_be_retried() {
    let mut node = Setup::new().no_simulate().start().await;
    let body = |key: &str| with(order(), json!({"key": key}));
    let (buyer, answered, calls) = (node.buyer.clone(), Cell::new(0), RefCell::new(Vec::new()));
    let write = async |writer: usize| {
        for n in 0.. {
            let key = format!("{writer}-{n}");
            let answer = buyer.try_post("/jobs", body(&key)).await.ok();
            let is_cut = answer.is_none();
            calls.borrow_mut().push((key, answer));
            if is_cut {
                return;
            }
            answered.set(answered.get() + 1);
        }
    };
    let kill = async {
        eventually("some load", async || (answered.get() >= 100).then_some(())).await;
        node.kill();
    };
    tokio::join!(join_all((0..32).map(write)), kill);

    node.restart().await;
    let calls = calls.into_inner();
    for some in calls.chunks(32) {
        let retries =
            join_all(some.iter().map(|(key, _)| node.buyer.post("/jobs", body(key)))).await;
        for ((_, first), retried) in some.iter().zip(retries) {
            retried.expect(202);
            assert!(
                first.as_ref().is_none_or(|first| first.bytes == retried.bytes),
                "{first:?} then {retried:?}"
            );
        }
    }
    assert_eq!(node.buyer.list("/jobs").await.len(), calls.len());
    node.assert_books_agree().await;
}
