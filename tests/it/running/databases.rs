//! Databases as hosts set them up, and as they go wrong.

use jobledger_schema::Timestamp;
use serde_json::json;

use crate::support::{
    Node, Setup, assert_has, connect, eventually, fake_the_clock, new_database, order, set_clock,
    text, translated,
};

fn setup_in(url: &str) -> Setup {
    Setup::new().no_simulate().env("JOBLEDGER_DATABASE_URL", url).env("JOBLEDGER_SCHEMA", "acme")
}

async fn run(url: &str, sql: &str) {
    connect(url).await.batch_execute(sql).await.unwrap();
}

async fn clock_offset(node: &Node) -> f64 {
    let metrics = node.operator.get("/metrics").await;
    let (_, rest) = metrics.text().split_once("\njobledger_clock_offset_seconds ").unwrap();
    rest.lines().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_commit_waits_for_the_disk_whatever_the_default_and_a_stronger_one_stays() {
    let url = new_database().await;
    drop(setup_in(&url).start().await);
    let note_each_commits_setting = "
        create table settings (setting text);
        create function note() returns trigger language plpgsql as $$ begin
            insert into public.settings values (current_setting('synchronous_commit'));
            return null;
        end $$;
        create constraint trigger noted after insert on acme.events initially deferred
            for each row execute function note()";
    run(&url, note_each_commits_setting).await;
    let (_, name) = url.rsplit_once('/').unwrap();
    for (default, used) in [("off", "on"), ("local", "local"), ("remote_apply", "remote_apply")] {
        run(&url, &format!("alter database {name} set synchronous_commit = {default}")).await;
        setup_in(&url).start().await.buyer.order(order()).await;
        let noted = "delete from settings returning setting";
        let noted = connect(&url).await.query_one(noted, &[]).await.unwrap();
        assert_eq!(noted.get::<_, &str>(0), used);
    }
}

#[tokio::test]
async fn every_table_works_under_logical_replication() {
    let url = new_database().await;
    run(&url, "create publication everything for all tables").await;
    let node = setup_in(&url).start().await;
    let job = node.buyer.idempotent("kept").order(order()).await;
    node.buyer.act(&job, "cancel", json!({})).await.expect(200);
    node.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await.expect(200);
    eventually("the erasure", async || {
        node.operator.events().await.into_iter().find(|it| it["type"] == "erasure.completed")
    })
    .await;
    for command in ["rebuild", "verify"] {
        node.setup.run(&[command]).await.succeeded();
    }

    let sql = "select relname from pg_class
               where relnamespace = 'acme'::regnamespace and relkind = 'r' and relreplident <> 'f'
                 and not exists (select from pg_index where indrelid = pg_class.oid and indisprimary)";
    let with_no_identity = connect(&url).await.query(sql, &[]).await.unwrap();
    assert_eq!(Vec::from_iter(with_no_identity.iter().map(|it| it.get::<_, &str>(0))), [""; 0]);
}

#[tokio::test]
async fn a_clock_that_is_a_year_fast_for_a_while_changes_nothing() {
    let url = new_database().await;
    fake_the_clock(&url).await;
    let mut node = setup_in(&url).start().await;
    let (buyer, early) = (node.buyer.idempotent("early"), Timestamp::now());
    let first = buyer.post("/jobs", order()).await.expect(202);

    set_clock(&url, "365 days").await;
    eventually("the step", async || (clock_offset(&node).await > 3e7).then_some(())).await;
    assert!(node.output().contains("the database's clock stepped"), "{}", node.output());
    // A node that starts meanwhile has not seen the step.
    node.restart().await;
    node.buyer.order(order()).await;
    node.buyer.put("/files/a.txt", "a").await.expect(200);
    assert_eq!(buyer.at(&node.url).post("/jobs", order()).await.expect(202), first);

    set_clock(&url, "0").await;
    eventually("the way back", async || (clock_offset(&node).await < 1.0).then_some(())).await;
    node.deliver().await;
    assert_eq!(node.buyer.job(text(&first["id"])).await["status"], "delivered");
    for event in node.operator.events().await {
        let created: Timestamp = text(&event["created"]).parse().unwrap();
        assert!(created < early + Timestamp::DAY, "{event}");
    }
}

#[tokio::test]
async fn while_the_ledger_is_ahead_of_the_clock_queues_leases_and_uploads_go_by_the_ledger() {
    let node = Setup::new().no_simulate().start().await;
    let ahead = "update head set created = now() + interval '1 hour'";
    node.setup.sql().await.batch_execute(ahead).await.unwrap();

    let job = node.buyer.order(order()).await;
    node.buyer.put("/files/a.txt", "a").await.expect(200);
    let claim = node.worker.claim(json!({})).await;
    node.worker.work(&claim, "fail", json!({"retry": true})).await.expect(200);
    // Its back-off runs out, although the database's clock is nowhere near.
    let claim = node.worker.claim(json!({"wait": 50})).await;
    assert_has(&claim, json!({"job": job, "attempt": 2}));
    node.worker.work(&claim, "complete", translated()).await.expect(200);
    assert!(clock_offset(&node).await < -3000.0);
    assert!(node.output().contains("behind the ledger's time"), "{}", node.output());
}

#[tokio::test]
async fn a_node_is_not_ready_while_writes_keep_failing_and_recovers_with_no_call() {
    let node = Setup::new().no_simulate().start().await;
    let fill_the_disk = "
        create function no_room() returns trigger language plpgsql as
            $$ begin raise disk_full; end $$;
        create trigger no_room before insert on events execute function no_room()";
    let sql = node.setup.sql().await;
    sql.batch_execute(fill_the_disk).await.unwrap();
    for _ in 0..3 {
        node.anonymous.get("/readyz").await.expect(200);
        node.buyer.post("/jobs", order()).await.refused(503, "api_error");
    }
    node.anonymous.get("/readyz").await.refused(503, "api_error");
    node.anonymous.get("/healthz").await.expect(200);

    sql.batch_execute("drop trigger no_room on events").await.unwrap();
    let is_ready = async || (node.anonymous.get("/readyz").await.status == 200).then_some(());
    eventually("it to be ready", is_ready).await;
    node.buyer.order(order()).await;
    node.setup.run(&["verify"]).await.succeeded();
}
