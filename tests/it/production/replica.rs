//! Reading history from a streaming replica that is current, behind, promoted or gone.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use jobledger::database::Embedded;
use tempfile::TempDir;

use super::*;

/// A cluster of its own and its standby.
pub(super) struct Pair {
    pub primary: Embedded,
    standby: Embedded,
    _dirs: [TempDir; 2],
}

impl Pair {
    pub async fn start() -> Self {
        let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [original, copy] = [0, 1].map(|at| dirs[at].path().join("postgres"));
        let primary = Embedded::start_throwaway(dirs[0].path()).await.unwrap();
        let mut backup = Command::new(postgres_programs().await.join("pg_basebackup"));
        backup.args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname"]);
        backup.arg(format!("{}?application_name=standby_a", primary.url()));
        assert!(backup.arg("--pgdata").arg(&copy).status().unwrap().success());
        let owner = fs::metadata(original).unwrap();
        let owner = format!("{}:{}", owner.uid(), owner.gid());
        assert!(Command::new("chown").args(["-R", &owner]).arg(&copy).status().unwrap().success());
        let standby = Embedded::start_throwaway(dirs[1].path()).await.unwrap();
        Self { primary, standby, _dirs: dirs }
    }

    /// A node that reads from the standby, and one that does not.
    async fn nodes(&self) -> (Node, Node) {
        let setup = Setup::new().no_simulate().env("JOBLEDGER_DATABASE_URL", self.primary.url());
        let plain = setup.start().await;
        (setup.env("JOBLEDGER_READ_URL", self.standby.url()).start().await, plain)
    }

    async fn standby_says(&self, sql: &str) {
        let standby = connect(self.standby.url()).await;
        let says =
            async || standby.query_one(sql, &[]).await.unwrap().get::<_, bool>(0).then_some(());
        eventually(sql, says).await;
    }

    async fn catch_up(&self) {
        let primary = connect(self.primary.url()).await;
        let end = primary.query_one("select pg_current_wal_lsn()::text", &[]).await.unwrap();
        let end: &str = end.get(0);
        self.standby_says(&format!("select pg_last_wal_replay_lsn() >= '{end}'")).await;
    }

    async fn pause(&self) {
        self.catch_up().await;
        self.on_standby("select pg_wal_replay_pause()").await;
        self.standby_says("select pg_get_wal_replay_pause_state() = 'paused'").await;
    }

    async fn on_standby(&self, sql: &str) {
        connect(self.standby.url()).await.batch_execute(sql).await.unwrap();
    }
}

async fn order_some(node: &Node, count: usize) {
    for _ in 0..count {
        node.buyer.order(order()).await;
    }
}

/// Asserts that pages from every seq are, byte for byte, those of a node with no replica.
async fn assert_reads_alike(node: &Node, plain: &Node, job: &str) {
    let mut paths = vec![format!("/events?job={job}&limit=5")];
    for after in 0..=plain.head_seq().await {
        let lists = ["/events?", "/events?types=job.ordered&", "/owner/log?"];
        paths.extend(lists.map(|list| format!("{list}after={after}&limit=4")));
    }
    for path in paths {
        let (read, expected) = (node.operator.get(&path).await, plain.operator.get(&path).await);
        assert_eq!((read.status, read.text()), (200, expected.text()), "{path}");
    }
}

/// Waits until a read of history has this outcome, and gives how many events the replica supplied.
async fn read_until(node: &Node, outcome: &str, after: u64) -> u64 {
    let name = format!("replica_reads_total{{outcome=\"{outcome}\"}}");
    eventually(&name, async || {
        let before = (node.metric(&name).await, node.metric("replica_events_total").await);
        node.operator.get(&format!("/events?after={after}&limit=4")).await.expect(200);
        let supplied = node.metric("replica_events_total").await - before.1;
        (node.metric(&name).await > before.0).then_some(supplied)
    })
    .await
}

#[tokio::test]
async fn a_reader_gets_what_the_primary_has_whether_the_replica_is_current_behind_or_down() {
    let pair = Pair::start().await;
    let (node, plain) = pair.nodes().await;
    let job = node.buyer.order(order()).await;
    order_some(&node, 6).await;
    pair.pause().await;
    let paused_at = node.head_seq().await;
    assert_eq!(read_until(&node, "used", 0).await, 5, "a page, and one to know of more");
    assert_reads_alike(&node, &plain, &job).await;

    order_some(&node, 6).await;
    node.buyer.act(&job, "cancel", json!({})).await.expect(200);
    assert_eq!(read_until(&node, "used", paused_at - 2).await, 2);
    assert_reads_alike(&node, &plain, &job).await;
    node.setup.run(&["export", "--out", "ledger.jsonl"]).await.succeeded();
    node.setup.run(&["verify", "--file", "ledger.jsonl"]).await.succeeded();

    pair.standby.stop().await;
    read_until(&node, "failed", 0).await;
    assert_reads_alike(&node, &plain, &job).await;
}

#[tokio::test]
async fn what_was_erased_is_not_shown_from_a_replica_that_still_has_it() {
    let pair = Pair::start().await;
    let (node, plain) = pair.nodes().await;
    let job = node.buyer.order(with(order(), json!({"metadata": {"who": "Zzprivate"}}))).await;
    node.buyer.act(&job, "cancel", json!({})).await.expect(200);
    // Enough that a stream's first page counts as history.
    futures_util::future::join_all((0..10).map(|_| order_some(&node, 11))).await;
    pair.pause().await;
    let is_shown = async || {
        let mut stream =
            node.operator.request(reqwest::Method::GET, "/events/stream").send().await.unwrap();
        let mut frames = Vec::new();
        while memchr::memmem::find(&frames, b"payment.released").is_none() {
            frames.extend(stream.chunk().await.unwrap().unwrap());
        }
        let (feed, log) =
            (node.operator.get("/events").await, node.operator.get("/owner/log").await);
        let of_job = node.operator.get(&format!("/events?job={job}")).await;
        [&frames[..], &feed.bytes, &log.bytes, &of_job.bytes]
            .map(|it| memchr::memmem::find(it, b"Zzprivate").is_some())
    };
    read_until(&node, "used", 0).await;
    assert_eq!(is_shown().await, [true; 4]);

    plain.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await.expect(200);
    assert_eq!(is_shown().await, [false; 4]);
    read_until(&node, "behind", 0).await;
    let events = format!("{}.events", node.setup.schema);
    pair.standby_says(&format!("select count(*) > 0 from {events} where content ~ 'Zzprivate'"))
        .await;

    pair.on_standby("select pg_wal_replay_resume()").await;
    read_until(&node, "used", 0).await;
    assert_eq!(is_shown().await, [false; 4]);
}

#[tokio::test]
async fn several_hosts_find_the_primary_and_a_replica_that_went_its_own_way_is_not_read() {
    let pair = Pair::start().await;
    let (node, plain) = pair.nodes().await;
    let (_, primary) = pair.primary.url().split_once('@').unwrap();
    let both = pair.standby.url().replace("/postgres", &format!(",{primary}"));
    let either = plain.setup.clone().env("JOBLEDGER_DATABASE_URL", &both).start().await;
    let job = either.buyer.order(order()).await;
    drop(either);

    pair.catch_up().await;
    pair.on_standby("select pg_promote()").await;
    let astray =
        plain.setup.clone().env("JOBLEDGER_DATABASE_URL", pair.standby.url()).start().await;
    order_some(&astray, 3).await;
    order_some(&node, 8).await;
    read_until(&node, "failed", 0).await;
    assert_reads_alike(&node, &plain, &job).await;
    let says_so = async || {
        node.operator.get("/events?limit=1").await;
        node.output().contains("the replica has another log").then_some(())
    };
    eventually("a warning", says_so).await;
}

#[tokio::test]
async fn a_replica_that_never_answers_keeps_no_node_from_starting_or_reading() {
    let frozen = Proxy::start().await;
    frozen.black_hole_all();
    let node = Setup::new().no_simulate().env("JOBLEDGER_READ_URL", &frozen.url).start().await;
    order_some(&node, 5).await;
    read_until(&node, "failed", 0).await;
    let printed = Setup::new().env("JOBLEDGER_READ_URL", "replica").refuses_to("serve").await;
    assert!(printed.contains("JOBLEDGER_READ_URL"), "{printed}");
}
