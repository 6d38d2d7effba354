//! Keys that say who they are, and those that a buyer manages itself.

use futures_util::future::join_all;
use std::time::Duration;

use jobledger_schema::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

async fn child_of(parent: &Client, fields: Value) -> (Value, Client) {
    let key = parent.post("/account/keys", fields).await.expect(201);
    let client = parent.with_key(text(&key["secret"]));
    (key, client)
}

#[tokio::test]
async fn an_auditor_can_tell_who_made_a_key_and_what_it_did() {
    let node = Setup::new().no_simulate().start().await;
    let link = node.setup.run(&["login", "--name", "Example Owner"]).await.succeeded();
    let owner = sign_in(&node, &link).await;
    let session = owner.get("/session").await.expect(200);
    assert_eq!(session["name"], "Example Owner");
    let made = owner.post("/owner/keys", json!({"role": "operator", "name": " Billing "})).await;
    let (made, path) = (made.expect(201), format!("/owner/keys/{}", text(&made.json["id"])));
    let by_owner = json!({"created_by": session["id"], "created_by_name": "Example Owner"});
    assert_has(&made, with(by_owner, json!({"name": "Billing"})));
    assert_eq!(made["last_used_at"], Value::Null);

    let billing = owner.with_key(text(&made["secret"]));
    billing.post("/owner/buyers", json!({"name": "First"})).await.expect(201);
    owner.post(&path, json!({"name": "Invoices"})).await.expect(200);
    billing.post("/owner/buyers", json!({"name": "Second"})).await.expect(201);
    let actor = text(&made["id"]);
    let deeds = node.operator.get(&format!("/events?actor={actor}")).await.expect(200);
    assert_has(&deeds["data"], json!([{"actor_name": "Billing"}, {"actor_name": "Invoices"}]));

    let key = node.operator.key.as_deref().unwrap();
    let list = ["events", "list", "--actor", actor, "--server", &node.url, "--api-key", key];
    assert!(node.setup.run(&list).await.succeeded().contains("by \"Billing\""));
    for (page, name) in [("keys", "Example Owner"), ("keys", "Invoices"), ("feed", "Billing")] {
        assert!(
            node.operator.get(&format!("/console/{page}")).await.text().contains(name),
            "{page}"
        );
    }
}

#[tokio::test]
async fn the_hour_of_a_keys_last_use_shows_on_every_node_and_is_no_event() {
    let setup = Setup::new().no_simulate();
    let (node, other) = (setup.start().await, setup.start().await);
    let (id, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    let (path, head) = (format!("/owner/keys/{id}"), node.head_seq().await);
    node.anonymous
        .with_key(&format!("{}0", auditor.key.as_ref().unwrap()))
        .get("/jobs")
        .await
        .expect(401);
    assert_eq!(node.operator.get(&path).await.json["last_used_at"], Value::Null);

    auditor.get("/jobs").await.expect(200);
    let here = node.operator.get(&path).await.json["last_used_at"].take();
    assert!(text(&here).ends_with(":00:00.000Z"), "{here}");
    let there =
        async || (other.operator.get(&path).await.json["last_used_at"] == here).then_some(());
    eventually("the other node to know", there).await;
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn a_key_stops_when_it_expires_and_so_do_its_watch_and_the_keys_that_it_made() {
    let (node, receiver) = (Setup::new().no_simulate().start().await, Receiver::start());
    let (buyer, lasting) = node.new_buyer(json!({})).await;
    let past = json!({"buyer": buyer, "expires_at": "2020-01-01T00:00:00Z"});
    node.operator.post("/owner/keys", past).await.refused(400, "input_invalid");
    let expires_at = Timestamp::from(std::time::SystemTime::now()) + Duration::from_secs(3600);
    let (_, brief) = node.new_key(json!({"buyer": buyer, "expires_at": expires_at})).await;
    let watch = brief.watch(&receiver, json!({"types": ["job.*"]})).await;
    let paused = brief.watch(&receiver, json!({"types": ["job.*"]})).await;
    brief.post(&format!("{}/pause", paused.path), json!({})).await.expect(200);
    let operator = json!({"role": "operator"});
    let (_, contractor) = node.new_key(json!({"role": "operator", "expires_at": expires_at})).await;
    let successor = contractor.post("/owner/keys", operator).await.expect(201);
    assert_eq!(successor["expires_at"], json!(expires_at));
    let later = json!({"expires_at": expires_at + Duration::from_secs(1)});
    brief.post("/account/keys", later).await.refused(400, "input_invalid");
    let (made, child) = child_of(&brief, json!({})).await;
    assert_eq!(made["expires_at"], json!(expires_at));

    let pass_the_time = "UPDATE head SET created = now() + '2 hours'";
    node.setup.sql().await.batch_execute(pass_the_time).await.unwrap();
    lasting.order(order()).await;
    for client in [&brief, &child] {
        let refusal = client.get("/jobs").await.refused(401, "key_invalid");
        assert!(text(&refusal["reason"]).contains("expired"), "{refusal}");
    }
    lasting.watch_when(&watch, "disabled_because", "key_expired").await;
    assert!(receiver.requests().is_empty());
    for watch in [watch, paused] {
        lasting.post(&format!("{}/resume", watch.path), json!({})).await.expect(200);
    }
    receiver.wait_for(2).await;
}

#[tokio::test]
async fn a_key_gets_neither_anothers_child_by_a_repeat_nor_more_calls_by_many_of_its_own() {
    let node = Setup::new().no_simulate().env("JOBLEDGER_RATE_LIMIT", "10").start().await;
    let (buyer, first) = node.new_buyer(json!({})).await;
    let (_, second) = node.new_key(json!({"buyer": buyer})).await;
    let make =
        async |by: &Client| child_of(&by.idempotent("loader"), json!({})).await.0["id"].clone();
    let made = [make(&first).await, make(&first).await, make(&second).await];
    assert!(made[0] == made[1] && made[0] != made[2]);

    let children = join_all([&first; 10].map(|parent| child_of(parent, json!({})))).await;
    // Each stays within its own burst.
    let calls =
        children.iter().flat_map(|(_, child)| [child; 15]).map(|child| child.get("/balance"));
    let refused = join_all(calls).await.into_iter().find(|answer| answer.status == 429);
    assert!(refused.unwrap().text().contains("together"));
}

#[tokio::test]
async fn a_read_only_key_reads_all_but_can_neither_spend_nor_act_through_a_link() {
    let node = Setup::new().no_simulate().start().await;
    let asking = with(order(), json!({"service": "filed-translation", "max_usd": 89}));
    let job = node.buyer.order(asking).await;
    let (_, reader) = child_of(&node.buyer, json!({"name": "Warehouse"})).await;
    assert_eq!(reader.events().await, node.buyer.events().await);
    reader.get("/balance").await.expect(200);
    assert!(text(&node.buyer.job(&job).await["next"]["url"]).contains("?t="));
    for path in [format!("/jobs/{job}"), "/jobs".into()] {
        let read = reader.get(&path).await;
        assert!(read.text().contains("hand_to_person") && !read.text().contains("?t="), "{path}");
    }
    for path in ["/jobs", "/watches", "/account/keys", &format!("/jobs/{job}/cancel")] {
        reader.post(path, json!({})).await.refused(403, "not_allowed");
    }
    let call = |name| json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": {"id": job}}});
    for (tool, is_error) in [("get_job", false), ("cancel_job", true)] {
        assert_eq!(
            reader.post("/mcp", call(tool)).await.json["result"]["isError"],
            is_error,
            "{tool}"
        );
    }
}

#[tokio::test]
async fn a_key_makes_only_readers_and_revokes_only_itself_and_those() {
    let node = Setup::new().no_simulate().start().await;
    let (buyer, first) = node.new_buyer(json!({})).await;
    let (capped_id, capped) = node.new_key(json!({"buyer": buyer, "cap_usd": 1})).await;
    let revoke = |key: &Value| format!("/account/keys/{}/revoke", text(&key["id"]));
    capped.post("/account/keys", json!({"read_only": false})).await.refused(403, "not_allowed");
    capped.post("/account/keys", json!({"cap_usd": 99})).await.refused(403, "not_allowed");
    let [(one, _), (two, reader), (three, _)] = [
        child_of(&capped, json!({})).await,
        child_of(&capped, json!({})).await,
        child_of(&first, json!({})).await,
    ];
    assert_has(&one, json!({"read_only": true, "buyer": buyer, "created_by": capped_id}));

    let own = reader.list("/account/keys").await;
    assert_eq!(own.len(), 5);
    assert!(own.iter().all(|key| key["buyer"] == buyer && key.get("secret").is_none()));
    // Which of the seller's keys issued one is the seller's business.
    assert_eq!(own[4]["created_by"], Value::Null);
    node.buyer.post(&revoke(&one), json!({})).await.refused(404, "not_found");
    for (by, key) in [(&capped, &three), (&capped, &own[4]), (&reader, &one)] {
        by.post(&revoke(key), json!({})).await.refused(403, "not_allowed");
    }
    assert!(capped.post(&revoke(&one), json!({})).await.expect(200)["revoked_at"].is_string());
    reader.get("/jobs").await.expect(200);

    capped.post(&revoke(&json!({"id": capped_id})), json!({})).await.expect(200);
    reader.get("/jobs").await.refused(401, "key_invalid");
    let is_revoked = |key: &Value| (key["id"].clone(), key["revoked_at"].is_string());
    let after = Vec::from_iter(first.list("/account/keys").await.iter().map(is_revoked));
    assert_eq!(after[..2], [(three["id"].clone(), false), (two["id"].clone(), true)]);
}

#[tokio::test]
async fn the_names_of_a_buyers_keys_are_erased_with_it() {
    let node = Setup::new().no_simulate().start().await;
    let (buyer, _) = node.new_buyer(json!({})).await;
    let (_, named) = node.new_key(json!({"buyer": buyer, "name": "Laptop of Sam Example"})).await;
    child_of(&named, json!({})).await;
    let everything = async || {
        json!([node.operator.events().await, node.operator.list("/owner/keys").await]).to_string()
    };
    assert_eq!(everything().await.matches("Sam Example").count(), 4);
    node.erase(&format!("buyers/{buyer}")).await;
    assert!(!everything().await.contains("Sam Example"));
}
