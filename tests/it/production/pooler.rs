//! Nodes behind PgBouncer in transaction mode.

use futures_util::future::join_all;

use super::*;

/// So few that a connection seldom gets the same one twice running.
const BACKENDS: usize = 6;

impl PgBouncer {
    fn setup(&self) -> Setup {
        Setup::new().no_simulate().env("JOBLEDGER_DATABASE_URL", &self.url)
    }

    /// Asserts that no backend was left with a statement or a `LISTEN` for the next client to meet.
    async fn assert_backends_are_clean(&self) {
        let left =
            "select name from pg_prepared_statements union all select pg_listening_channels()";
        let client = connect(&self.url).await;
        for _ in 0..2 * BACKENDS {
            assert!(client.query_typed(left, &[]).await.unwrap().is_empty());
        }
    }
}

#[tokio::test]
#[ignore = "needs pgbouncer: `.ci/run pgbouncer` runs it"]
async fn two_nodes_migrate_together_and_deliver_each_event_once_through_a_rebuild() {
    let pooler = PgBouncer::start(BACKENDS);
    let setup = pooler.setup();
    let (first, second) = tokio::join!(setup.start(), setup.start());
    let (receivers, mut watches) = ([Receiver::start(), Receiver::start()], Vec::new());
    for receiver in &receivers {
        watches.push(first.buyer.watch(receiver, json!({"types": ["job.*"]})).await);
    }
    for node in [&first, &second] {
        let has_one = async || (node.metric("webhook_watches").await == 1).then_some(());
        eventually("each node to send for one watch", has_one).await;
    }

    let buy = async |buyer: &Client, key: usize| {
        let job = buyer.idempotent(&key.to_string()).order(order()).await;
        buyer.job(&job).await["id"].take()
    };
    let orders = |buyer| join_all((0..30).map(move |key| buy(buyer, key)));
    let (here, there, rebuilt) =
        tokio::join!(orders(&first.buyer), orders(&second.buyer), setup.run(&["rebuild"]));
    rebuilt.succeeded();
    assert_eq!(here, there);
    second.deliver().await;

    let events = first.buyer.events().await;
    let of_jobs = events.iter().filter(|event| text(&event["type"]).starts_with("job."));
    let seqs: Vec<_> = of_jobs.map(|event| event["seq"].as_u64().unwrap()).collect();
    assert!(seqs.len() > 30);
    for (watch, receiver) in watches.iter().zip(&receivers) {
        second.buyer.drained(watch).await;
        let mut received = receiver.seqs();
        received.sort_unstable();
        assert_eq!(received, seqs);
    }
    setup.run(&["verify"]).await.succeeded();
    pooler.assert_backends_are_clean().await;
    assert!(first.output().contains("behind a pooler"));
}

#[tokio::test]
#[ignore = "needs pgbouncer: `.ci/run pgbouncer` runs it"]
async fn a_waiter_hears_of_another_nodes_event_and_files_erasure_and_import_work() {
    let pooler = PgBouncer::start(BACKENDS);
    let (first, setup) = (pooler.setup().start().await, pooler.setup());
    let second = first.setup.start().await;
    let next = format!("/events?wait=50&types=job.*&after={}", first.head_seq().await);
    let buy = async {
        let file = second.buyer.put("/files/lease.txt", "The lease.").await.expect(200);
        second.buyer.order(with(order(), json!({"document": file}))).await
    };
    let (heard, job) = tokio::join!(first.buyer.get(&next), buy);
    assert_has(&heard.json, json!({"data": [{"job": job}]}));

    first.buyer.act(&job, "cancel", json!({})).await.expect(200);
    first.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await.expect(200);
    let done = second.operator.get("/events?wait=50&types=erasure.completed").await;
    assert_eq!(items(&done.json).len(), 1);

    let file = setup.dir().join("ledger.jsonl");
    first.setup.run(&["export", "--out", file.to_str().unwrap()]).await.succeeded();
    setup.run(&["import", "ledger.jsonl"]).await.succeeded();
    setup.run(&["verify"]).await.succeeded();
}

#[tokio::test]
#[ignore = "needs pgbouncer: `.ci/run pgbouncer` runs it"]
async fn a_direct_connection_keeps_its_prepared_statements() {
    use jobledger_projections::sql::{Database, Query};

    let pooler = PgBouncer::start(BACKENDS);
    for (url, prepared) in [(database_url(), 1), (&pooler.url, 0)] {
        let db = Database::new(jobledger::database::Connector::new(url).unwrap().pool(1), "public");
        let sql = "select count(*) + $1 from pg_prepared_statements";
        for _ in ["new", "reused"] {
            let found = db.query(Query::new(sql).bind(0_i64)).await.unwrap();
            assert_eq!(found[0].get::<_, i64>(0), prepared, "{url}");
        }
    }
}

#[tokio::test]
#[ignore = "needs pgbouncer: `.ci/run pgbouncer` runs it"]
async fn a_query_whose_caller_has_gone_is_canceled_through_the_pooler() {
    let pooler = PgBouncer::start(BACKENDS);
    shares::assert_an_abandoned_query_is_canceled(&pooler.setup().start().await).await;
}
