//! What a buyer's session may do, and when it ends.

use super::*;

const ANN: &str = "ann@example.com";

async fn given_ann() -> (Node, Mailbox, String, Client) {
    let mut mailbox = Mailbox::start().await;
    let node = brand_with("", &mailbox).serve().await;
    node.new_buyer(json!({"email": ANN, "credit_limit_usd": 500})).await;
    let (id, ann) = sign_in_buyer(&node, &mut mailbox, ANN).await;
    (node, mailbox, id, ann)
}

#[tokio::test]
async fn its_keys_outlive_it_and_only_a_person_raises_their_cap() {
    let (node, mut mailbox, _, ann) = given_ann().await;
    let key = ann.post("/account/keys", json!({"name": "Agent", "cap_usd": 50})).await.expect(201);
    assert_has(&key, json!({"personal": true, "read_only": false, "expires_at": null}));
    let (agent, path) =
        (ann.with_key(text(&key["secret"])), format!("/account/keys/{}", text(&key["id"])));
    ann.post("/session/end", json!({})).await.expect(200);
    ann.get("/balance").await.refused(401, "key_invalid");

    agent.order(note()).await;
    let refusal = agent.post("/jobs", note()).await.refused(403, "cap_reached");
    assert_eq!(path_of(&refusal["next"]["url"]), "/account/keys");
    agent.post(&path, json!({"cap_usd": 500})).await.refused(403, "not_allowed");
    agent.post("/account/keys", json!({"cap_usd": 500})).await.refused(403, "not_allowed");

    let (_, ann) = sign_in_buyer(&node, &mut mailbox, ANN).await;
    assert_has(
        &ann.post(&path, json!({"cap_usd": 98})).await.expect(200),
        json!({"spent_usd": 49}),
    );
    agent.order(note()).await;
    let keys = ann.list("/account/keys").await;
    assert_eq!(Vec::from_iter(keys.iter().map(|it| &it["personal"])), [true, false]);
    let sellers = format!("/account/keys/{}", text(&keys[1]["id"]));
    ann.post(&sellers, json!({"cap_usd": null})).await.refused(403, "not_allowed");
    for path in [sellers, path] {
        ann.post(&format!("{path}/revoke"), json!({})).await.expect(200);
    }
    agent.get("/balance").await.refused(401, "key_invalid");
}

#[tokio::test]
async fn it_reaches_no_other_buyer_and_no_key_reaches_it() {
    let (node, _, id, ann) = given_ann().await;
    let (_, other) = node.new_buyer(json!({"credit_limit_usd": 49})).await;
    let job = other.order(note()).await;
    let key = text(&other.list("/account/keys").await[0]["id"]).to_owned();
    let event = text(&other.events().await[0]["id"]).to_owned();
    for path in [format!("/jobs/{job}"), format!("/jobs/{job}/proof"), format!("/events/{event}")] {
        ann.get(&path).await.refused(404, "not_found");
    }
    for path in [format!("/account/keys/{key}"), format!("/account/keys/{key}/revoke")] {
        ann.post(&path, json!({})).await.refused(404, "not_found");
    }
    assert!(ann.list("/jobs").await.is_empty() && ann.events().await.is_empty());

    let session = ann.get("/session").await.expect(200);
    assert_has(&session, json!({"buyer": id, "email": ANN}));
    let (_, own) = node.new_key(json!({"buyer": id})).await;
    let session = text(&session["id"]);
    assert!(!own.get("/account/keys").await.text().contains(session));
    own.post(&format!("/account/keys/{session}/revoke"), json!({})).await.refused(404, "not_found");
    node.operator.get(&format!("/owner/keys/{session}")).await.refused(404, "not_found");
}

#[tokio::test]
async fn it_ends_when_its_address_is_replaced_or_erased_even_after_a_rebuild() {
    let (node, mut mailbox, id, ann) = given_ann().await;
    let path = format!("/owner/buyers/{id}");
    node.operator.post(&path, json!({"name": "Ann"})).await.expect(200);
    node.setup.run(&["rebuild"]).await.succeeded();
    assert_eq!(ann.get("/session").await.expect(200)["name"], "Ann");
    node.operator.post(&path, json!({"email": "bo@example.com"})).await.expect(200);
    ann.get("/balance").await.refused(401, "key_invalid");

    let (_, bo) = sign_in_buyer(&node, &mut mailbox, "bo@example.com").await;
    let unused = mailed_link(&node, &mut mailbox, "bo@example.com").await;
    assert!(node.operator.post(&format!("{path}/erase"), json!({})).await.status < 300);
    bo.get("/balance").await.refused(401, "key_invalid");
    node.anonymous.post(&unused, json!({})).await.refused(403, "not_allowed");
}
