//! Every row, for what must hold of people's acts and of buyers' objects.

use reqwest::Method;

use super::*;
use crate::{
    account::sign_in_buyer,
    support::{DOCKET, Mailbox, Receiver, items},
};

const ASKED: &str = "steps = [{ id = 'sign', do = 'ask', to = 'sign' }, { id = 'w', do = 'work' }]";

async fn rows(setup: &Setup) -> Vec<Value> {
    serde_json::from_str(&setup.run(&["operations", "--json"]).await.succeeded()).unwrap()
}

fn takes(row: &Value, caller: &str) -> bool {
    row["callers"].as_array().unwrap().contains(&caller.into())
}

/// A row's path with `id` in its place, and a word in any other.
fn path_of(row: &Value, id: &str) -> String {
    let segments = text(&row["path"]).split('/').map(|segment| match segment {
        "{id}" | "{key}" => id,
        _ if segment.starts_with('{') => "owner",
        _ => segment,
    });
    segments.collect::<Vec<_>>().join("/")
}

async fn call(client: &Client, row: &Value, path: &str, body: Value) -> Answer {
    let method: Method = text(&row["method"]).parse().unwrap();
    let body = if method == Method::GET { String::new() } else { body.to_string() };
    Answer::to(client.request(method, path).body(body)).await.unwrap()
}

#[tokio::test]
async fn a_persons_own_acts_have_exactly_these_routes_and_callers_and_no_tool() {
    let rows = rows(&Setup::without_database()).await;
    for (name, route, callers) in [
        // Sign, consent, decide, direct and grant. A delegated key gets in, to answer and upload.
        ("ask.complete", "POST /asks/{id}", json!(["party link", "delegated key"])),
        ("ask.get", "GET /asks/{id}", json!(["party link", "owner session"])),
        ("ask.revoke", "POST /asks/{id}/revoke", json!(["party link"])),
        ("ask.delegate", "POST /asks/{id}/delegate", json!(["party link"])),
        // Attest, and a member's signature.
        (
            "task.complete",
            "POST /member/tasks/{id}/complete",
            json!(["owner session", "member session"]),
        ),
        (
            "job.approve",
            "POST /{portal}/jobs/{id}/approve",
            json!(["owner session", "member session"]),
        ),
        ("key.raise", "POST /keys/{key}", json!(["party link"])),
    ] {
        let row = rows.iter().find(|row| row["name"] == name).unwrap();
        assert_eq!(format!("{} {}", text(&row["method"]), text(&row["path"])), route);
        assert_eq!((&row["callers"], &row["tool"]), (&callers, &Value::Null), "{name}");
    }
}

#[tokio::test]
async fn no_row_lets_a_buyer_reach_another_buyers_object() {
    let mut mailbox = Mailbox::start().await;
    let setup = selling(ASKED).service("docket", DOCKET).env("JOBLEDGER_SMTP_URL", &mailbox.url);
    let node = setup.no_simulate().start().await;
    let (job, receiver) = (node.buyer.order(order_of_a()).await, Receiver::start());
    let ask = node.buyer.job(&job).await["next"]["arguments"]["ask"].clone();
    let watch = node.buyer.watch(&receiver, json!({"types": ["receipt.*"]})).await;
    let file = Answer::to(node.buyer.request(Method::PUT, "/files/a.txt").body("a")).await.unwrap();
    let event = items(&node.buyer.get("/events").await.expect(200))[0]["id"].clone();
    let mut ids = json!({"jobs": job, "asks": ask, "watches": watch.id, "files": file.json["id"], "events": event});
    ids["test_clocks"] = node.buyer.order_docket().await.into();
    for noun in ["clocks", "subjects", "subscriptions"] {
        ids[noun] = node.buyer.list(&format!("/{noun}")).await[0]["id"].clone();
    }
    ids["account"] = node.buyer.list("/account/keys").await[0]["id"].clone();
    let (_, key) = node.new_buyer(json!({"email": "eve@example.com"})).await;
    let (_, session) = sign_in_buyer(&node, &mut mailbox, "eve@example.com").await;

    let rows = rows(&node.setup).await;
    let on_an_object = rows.iter().filter(|row| text(&row["path"]).contains("{id}"));
    let strangers = [("buyer", &key), ("buyer session", &session)];
    let calls = on_an_object.flat_map(|row| strangers.map(|(kind, client)| (row, kind, client)));
    for (row, _, stranger) in calls.filter(|(row, kind, _)| takes(row, kind)) {
        let noun = text(&row["path"]).split('/').nth(1).unwrap();
        let id = ids[noun].as_str().unwrap_or_else(|| panic!("give this test one of the {noun}"));
        let required = row["input"]["required"].as_array().unwrap().iter().map(text);
        let in_body = required.filter(|name| !text(&row["path"]).contains(&format!("{{{name}}}")));
        let value = |name| match row["input"]["properties"][name]["type"].as_str() {
            Some("integer" | "number") => {
                row["input"]["properties"][name].get("minimum").cloned().unwrap_or(json!(0))
            }
            _ => json!("a"),
        };
        let body = in_body.map(|name| (name, value(name))).collect();
        let answer = call(stranger, row, &path_of(row, id), body).await;
        assert_eq!(answer.json["code"], "not_found", "{}: {}", row["name"], answer.text());
    }
}
