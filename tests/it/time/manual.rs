//! The calls in docs/testing.md, pasted into a shell as they stand.

use serde_json::{Value, json};

use crate::support::{Setup, assert_has};

#[tokio::test]
#[ignore = "needs jq: `.ci/run pgbouncer` runs it"]
async fn the_manuals_calls_make_a_job_late_and_make_up_an_event() {
    let node = Setup::new().start().await;
    let blocks = include_str!("../../../docs/testing.md").split("```sh\n").skip(1);
    let calls: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    let calls = calls.replace("localhost:8787", node.url.trim_start_matches("http://"));
    let mut shell = tokio::process::Command::new("bash");
    let ran = shell.args(["-eo", "pipefail", "-c", &calls]).env("no_proxy", "*").output();
    let ran = ran.await.unwrap();
    assert!(ran.status.success(), "{ran:?}");
    let answers = serde_json::Deserializer::from_slice(&ran.stdout).into_iter::<Value>();
    let late = json!({"ended_because": "late", "clock_time": "2027-02-02T09:00:00.000Z"});
    let expected = json!([
        {"status": "working"},
        {"status": "ready", "frozen_at": "2027-02-03T09:00:00.000Z"},
        {"data": [{"data": late}]},
        {"type": "payment.refunded", "synthetic": true},
    ]);
    assert_has(&answers.map(Result::unwrap).collect(), expected);
}
