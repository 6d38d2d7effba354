//! What a server checks as it starts, and finishes as it stops.

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Proxy, SECRET, Setup, eventually, order, text, types};

const OTHER_SECRET: &str = "0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c4b5a69788796a5b4c3d2e1f0";

#[tokio::test]
async fn nodes_that_start_together_open_one_ledger() {
    let setup = Setup::new().no_simulate();
    let nodes = join_all((0..3).map(|_| setup.start())).await;
    let events = nodes[0].operator.events().await;
    for once in ["ledger.opened", "brand.published", "buyer.created"] {
        assert_eq!(types(&events).iter().filter(|kind| **kind == once).count(), 1, "{once}");
    }
    let job = nodes[1].buyer.order(order()).await;
    nodes[2].anonymous.job(&job).await;
}

#[tokio::test]
async fn a_schema_refuses_another_mode_brand_or_secret() {
    let setup = Setup::new().no_simulate();
    let node = setup.start().await;
    let head = node.head_seq().await;
    let live = Setup::new().env("JOBLEDGER_SCHEMA", &setup.schema);
    let wrong_secret = setup.clone().env("JOBLEDGER_SECRET", OTHER_SECRET);
    for (printed, cause) in [
        (live.refuses_to("serve").await, "test mode"),
        (
            live.service("note", "name = 'Note'\nprice = 1\n[input]\n").refuses_to("dev").await,
            "lingua",
        ),
        (wrong_secret.refuses_to("dev").await, "JOBLEDGER_SECRET"),
        (wrong_secret.run(&["bootstrap"]).await.failed(), "JOBLEDGER_SECRET"),
        (
            Setup::new().env("JOBLEDGER_SECRET", "short").refuses_to("serve").await,
            "JOBLEDGER_SECRET",
        ),
        (
            Setup::new().env("JOBLEDGER_SCHEMA", "a\"; b").refuses_to("serve").await,
            "JOBLEDGER_SCHEMA",
        ),
    ] {
        assert!(
            printed.contains(cause) && !printed.contains(SECRET) && !printed.contains(OTHER_SECRET),
            "{printed}"
        );
    }
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn an_unreachable_database_is_reported_without_its_password() {
    let proxy = Proxy::start().await;
    proxy.cut_all();
    let url = proxy.url.replace('@', ":hunter2@");
    let printed = Setup::new().env("JOBLEDGER_DATABASE_URL", &url).refuses_to("serve").await;
    assert!(printed.contains("database") && !printed.contains("hunter2"), "{printed}");
}

#[tokio::test]
async fn keys_and_kept_answers_outlive_a_rotation_of_the_secret() {
    let setup = Setup::new().arg("--test");
    let mut old = setup.serve().await;
    let first = old.buyer.idempotent("k").post("/jobs", order()).await;
    old.terminate().await;

    let rotated = setup.env("JOBLEDGER_SECRET", OTHER_SECRET);
    let mut new = rotated.clone().env("JOBLEDGER_OLD_SECRETS", SECRET).serve().await;
    assert_eq!(
        old.buyer.at(&new.url).idempotent("k").post("/jobs", order()).await.text(),
        first.text()
    );
    new.terminate().await;

    let last = rotated.serve().await;
    new.buyer.at(&last.url).get("/jobs").await.expect(200);
    old.buyer.at(&last.url).get("/jobs").await.refused(401, "key_invalid");
}

#[tokio::test]
async fn sigterm_finishes_the_calls_in_flight() {
    let mut node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    let (holder, observer) = (node.setup.sql().await, node.setup.sql().await);
    let holder_pid: i32 = holder.query_one("SELECT pg_backend_pid()", &[]).await.unwrap().get(0);
    holder.batch_execute("BEGIN; SELECT FROM head FOR UPDATE").await.unwrap();

    let blocked = "SELECT FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))";
    let stop = async {
        eventually("the order to reach the log", async || {
            observer.query(blocked, &[&holder_pid]).await.unwrap().pop()
        })
        .await;
        node.signal(Signal::SIGTERM);
        eventually("the node to turn unready", async || {
            (node.anonymous.get("/readyz").await.status == 503).then_some(())
        })
        .await;
        holder.batch_execute("ROLLBACK").await.unwrap();
    };
    let wait = format!("/jobs/{job}?wait=50");
    let (waited, ordered, ()) =
        tokio::join!(node.buyer.get(&wait), node.buyer.post("/jobs", order()), stop);
    assert_eq!(waited.expect(200)["status"], json!("working"));
    let ordered = ordered.expect(202);
    assert!(node.exited().await.success());
    node.restart().await;
    node.buyer.job(text(&ordered["id"])).await;
}
