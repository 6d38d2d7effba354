//! `jobledger work`, with shell scripts as the programs.

use std::fs;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::{run, with_server};
use crate::support::{Node, Setup, assert_has, eventually, items, order, text};

const NOTE: &str = "name = 'Note'\nprice = 10\n[input]\n[output]\nline = 'text'";
/// Says that it has started, and ends once the test lets it.
const HELD: &str = r#"touch started.$$; until [ -e go ]; do sleep 0.05; done; echo '{"line":"a"}'"#;

async fn selling_notes() -> Node {
    Setup::new().no_simulate().service("note", NOTE).start().await
}

async fn order_note(node: &Node) -> String {
    node.buyer.order(json!({"service": "note", "max_usd": 10})).await
}

fn work(node: &Node, flags: &str, script: &str) -> Child {
    let mut command = Command::from(with_server(&node.setup, &node.worker).command());
    command.arg("work").args(flags.split(' ')).args(["--", "sh", "-c", script]);
    command.stderr(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap()
}

async fn settled(node: &Node, job: &str) -> Value {
    node.buyer.get(&format!("/jobs/{job}?wait=50")).await.expect(200)
}

async fn events(node: &Node, kind: &str) -> Vec<Value> {
    items(&node.operator.get(&format!("/events?types={kind}")).await.expect(200)).into()
}

/// The process ids of `count` programs that run [`HELD`].
async fn started(node: &Node, count: usize) -> Vec<Pid> {
    eventually("the programs to start", async || {
        let names = fs::read_dir(node.setup.dir()).unwrap().map(|it| it.unwrap().file_name());
        let ids = names.filter_map(|it| it.to_str()?.strip_prefix("started.")?.parse().ok());
        Some(ids.map(Pid::from_raw).collect::<Vec<_>>()).filter(|ids| ids.len() == count)
    })
    .await
}

#[tokio::test]
async fn the_example_delivers_a_file_and_records_its_cost() {
    let node = Setup::new().no_simulate().start().await;
    let script =
        concat!("NO_PROXY=* python3 '", env!("CARGO_MANIFEST_DIR"), "/examples/worker.py'");
    let _worker = work(&node, "--service translation", script);
    let job = settled(&node, &node.buyer.order(order()).await).await;
    let link = text(&job["output"]["document"]["url"]);
    let path = &link[link.find("/files/").unwrap()..];
    assert_eq!(node.anonymous.get(path).await.text(), "lease.pdf, in fr-CA.\n");
    assert_has(&events(&node, "cost.recorded").await[0]["data"], json!({"amount_cents": 12}));
}

#[tokio::test]
async fn steps_run_together_keep_their_leases_and_are_finished_after_a_signal() {
    let node = selling_notes().await;
    let jobs = [order_note(&node).await, order_note(&node).await, order_note(&node).await];
    let mut worker = work(&node, "--service note --concurrency 2 --lease-seconds 20", HELD);
    started(&node, 2).await;
    eventually("heartbeats", async || {
        (events(&node, "work.extended").await.len() >= 2).then_some(())
    })
    .await;

    kill(Pid::from_raw(worker.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    eventually("more heartbeats", async || {
        (events(&node, "work.extended").await.len() >= 4).then_some(())
    })
    .await;
    fs::write(node.setup.dir().join("go"), "").unwrap();
    assert!(worker.wait().await.unwrap().success());
    for (job, status) in jobs.iter().zip(["delivered", "delivered", "working"]) {
        assert_eq!(node.buyer.job(job).await["status"], status);
    }
    assert_eq!(events(&node, "work.claimed").await.len(), 2);
}

#[tokio::test]
async fn an_idle_worker_claims_nothing_that_is_ordered_after_a_signal() {
    let node = selling_notes().await;
    let mut worker = work(&node, "--service note", r#"echo '{"line":"a"}'"#);
    // It has just begun to wait for the next.
    settled(&node, &order_note(&node).await).await;
    kill(Pid::from_raw(worker.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    // Well within the wait of that claim. A worker that has stopped cuts this short.
    tokio::time::timeout(std::time::Duration::from_secs(2), worker.wait()).await.ok();
    order_note(&node).await;
    assert!(worker.wait().await.unwrap().success());
    assert_eq!(events(&node, "work.claimed").await.len(), 1);
}

#[tokio::test]
async fn a_program_is_stopped_when_its_job_is_canceled() {
    let node = selling_notes().await;
    let job = order_note(&node).await;
    let _worker = work(&node, "--service note --lease-seconds 20", HELD);
    let program = started(&node, 1).await[0];
    node.buyer.act(&job, "cancel", json!({})).await.expect(200);
    eventually("the program to end", async || kill(program, None).err()).await;
    fs::write(node.setup.dir().join("go"), "").unwrap();
    assert_eq!(settled(&node, &order_note(&node).await).await["status"], "delivered");
}

#[tokio::test]
async fn each_way_to_fail_is_reported_with_its_cause() {
    for (script, cause) in [
        ("echo 'no paper' >&2; exit 3", "exit status: 3. no paper"),
        ("echo done", "printed no JSON object"),
        (r#"echo '{"lime":"a"}'"#, "The nearest is line"),
        (r#"echo '{"line":"a","_cost_usd":"much"}'"#, "cost_usd is not valid"),
        ("yes", "printed over 1 MiB"),
    ] {
        let node = selling_notes().await;
        order_note(&node).await;
        let _worker = work(&node, "--service note", script);
        let failed = eventually(cause, async || events(&node, "work.failed").await.pop()).await;
        assert!(text(&failed["data"]["reason"]).contains(cause), "{failed}");
    }
}

#[tokio::test]
async fn a_program_can_end_its_job_and_a_worker_that_cannot_work_exits() {
    let node = selling_notes().await;
    let job = order_note(&node).await;
    for (caller, line, said) in [
        (&node.buyer, "work --service note -- cat", "not_allowed"),
        (&node.worker, "work --service nope -- cat", "Did you mean note?"),
        (&node.worker, "work --service note -- ./absent", "cannot run ./absent"),
    ] {
        assert!(run(&node.setup, caller, line).await.failed().contains(said), "{line}");
    }
    let _worker = work(&node, "--service note", r#"echo '{"_retry":false}'; exit 1"#);
    assert_has(&settled(&node, &job).await, json!({"status": "ended", "ended_because": "failed"}));
    assert_eq!(events(&node, "work.failed").await.len(), 2);
}
