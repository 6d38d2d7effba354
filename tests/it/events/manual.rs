//! `docs/events.md`: its catalogue is the types', and its examples work.

use std::{fmt::Write, fs, process::Command};

use jobledger_schema::event::{Audience, EventType};
use serde_json::{Value, json};

use super::{Following, quiet_node};
use crate::support::{Receiver, order, with};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/events.md");
const CATALOGUE_STARTS: &str =
    "<!-- Generated from here on: UPDATE_DOCS=1 cargo test catalogue -->\n";

fn examples(language: &str) -> Vec<String> {
    let page = fs::read_to_string(PAGE).unwrap();
    let opening = format!("```{language}\n");
    page.split(&opening).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

fn data_fields(kind: EventType) -> Vec<&'static str> {
    let members = kind.shape().record.iter().chain(kind.shape().content);
    let mut names: Vec<_> = members.filter(|it| it.is_shown).map(|it| it.name).collect();
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(*name));
    names
}

fn catalogue() -> String {
    let mut text = String::new();
    for (audience, heading) in [
        (Audience::Everyone, "Everyone"),
        (Audience::Buyer, "Buyers and operators"),
        (Audience::Operator, "Operators only"),
    ] {
        write!(text, "\n### {heading}\n\n| Type | Meaning | Its own `data` |\n|---|---|---|\n")
            .unwrap();
        for &kind in EventType::ALL.iter().filter(|kind| kind.audience() == audience) {
            let fields: Vec<_> = data_fields(kind).iter().map(|name| format!("`{name}`")).collect();
            writeln!(text, "| `{kind}` | {} | {} |", kind.meaning(), fields.join(", ")).unwrap();
        }
    }
    text
}

#[test]
fn the_catalogue_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, listed) = page.split_once(CATALOGUE_STARTS).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, [prose, CATALOGUE_STARTS, &catalogue()].concat()).unwrap();
    } else {
        assert!(listed == catalogue(), "it is stale: run UPDATE_DOCS=1 cargo test catalogue");
    }
}

#[tokio::test]
async fn events_have_no_data_that_the_page_leaves_out() {
    const SHARED: [&str; 6] = ["by", "amount_usd", "amount_cents", "metadata", "status", "payment"];
    let node = quiet_node().await;
    let job = node.buyer.order(with(order(), json!({"key": "k", "metadata": {"a": 1}}))).await;
    node.deliver().await;
    node.buyer.act(&job, "send_back", json!({"note": "Again"})).await.expect(200);
    node.operator.act(&job, "end", json!({})).await.expect(200);
    node.buyer.watch(&Receiver::start(), json!({"types": ["job.*"]})).await;
    for event in node.operator.events().await {
        let listed = data_fields(serde_json::from_value(event["type"].clone()).unwrap());
        for name in event["data"].as_object().unwrap().keys().map(String::as_str) {
            assert!(SHARED.contains(&name) || listed.contains(&name), "{name} in {event}");
        }
    }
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
