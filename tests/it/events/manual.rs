//! `docs/events.md`: its examples work.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::{Following, quiet_node};
use crate::support::{Receiver, order, with};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/events.md");

fn examples(language: &str) -> Vec<String> {
    let page = fs::read_to_string(PAGE).unwrap();
    let opening = format!("```{language}\n");
    page.split(&opening).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

/// A value with each string and number replaced by its kind.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name.clone(), shape(it))).collect()
        }
        Value::Array(items) => items.iter().map(shape).collect(),
        Value::String(_) => "text".into(),
        Value::Number(_) => "number".into(),
        other => other.clone(),
    }
}

#[tokio::test]
async fn the_sample_event_has_a_real_ones_shape_and_each_command_shows_it() {
    let (node, receiver) = (quiet_node().await, Receiver::start());
    let job = node.buyer.order(with(order(), json!({"key": "lease"}))).await;
    let sample: Value = examples("json")[0].parse().unwrap();
    assert_eq!(shape(&sample), shape(&node.buyer.events().await[0]));

    let commands = examples("sh").concat();
    assert!(commands.lines().count() >= 4);
    for line in commands.lines() {
        let line = line
            .replace("http://localhost:8787", &node.url)
            .replace("http://localhost:3000/webhooks", &receiver.url)
            .replace("jobledger ", concat!(env!("CARGO_BIN_EXE_jobledger"), " "));
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec {line}")]).env_remove("JOBLEDGER_KEY");
        shell.env("JOBLEDGER_URL", &node.url).env("no_proxy", "*");
        let mut running = Following::spawn(shell);
        while !running.line().await.contains(&job) {}
    }
    assert_eq!(receiver.requests()[0].event["job"], job);
}
