//! What must not reach the wrong person: a hash after an erasure, another file, a link, an address.

use futures_util::future::join_all;

use super::*;
use crate::support::{path_of, with};

#[tokio::test]
async fn an_erasure_takes_the_hash_of_what_was_shown() {
    let steps = "steps = [{ id = 'draft', do = 'work' }, \
        { id = 'sign', do = 'ask', to = 'sign', shows = ['draft.verdict'] }, \
        { id = 'check', do = 'task', to = 'attest', shows = ['draft.verdict'] }]";
    let node = selling(steps).start().await;
    let (job, owner) = (node.buyer.order(order_of_a()).await, node.sign_in_owner().await);
    let link = Link::of(&node, &job).await;
    let signed = link.get().await.expect(200)["shown_sha256"].clone();
    link.post("", json!({"name": "Ada"})).await.expect(200);
    let task = format!("/member/tasks/{}", text(&owner.list("/member/tasks").await[0]["id"]));
    let attested = owner.get(&task).await.expect(200)["shown_sha256"].clone();
    let complete = async || {
        owner.idempotent("k").post(&format!("{task}/complete"), json!({})).await.expect(200)
    };
    assert_eq!(complete().await["stamp"]["shown_sha256"], attested);
    assert_eq!(owner.get(&task).await.expect(200)["stamp"]["shown_sha256"], attested);
    let events = node.operator.events().await;
    let data = |kind: &str| &events.iter().find(|it| it["type"] == kind).unwrap()["data"];
    assert_eq!(data("ask.completed")["shown_sha256"], signed);
    assert_eq!(data("task.completed")["stamp"]["shown_sha256"], attested);

    node.buyer.act(&job, "accept", json!({})).await.expect(200);
    assert!(node.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await.status < 300);
    let records =
        node.setup.sql().await.query("SELECT record::text FROM events", &[]).await.unwrap();
    let left = [
        records.iter().map(|row| row.get::<_, &str>(0)).collect(),
        json!(node.operator.events().await).to_string(),
        owner.get(&task).await.expect(200).to_string(),
        complete().await.to_string(),
    ]
    .concat();
    assert!(!left.contains(text(&signed)) && !left.contains(text(&attested)));
}

#[tokio::test]
async fn a_party_names_only_a_file_that_they_may_read_and_no_empty_one() {
    let steps = "steps = [{ id = 'send', do = 'ask', to = 'upload', party = 'client', \
        items = [{ id = 'a', label = 'A' }] }, { id = 'work', do = 'work' }]";
    let node = selling(steps).start().await;
    let other = node.buyer.put("/files/other", "another client's").await.expect(200);
    let link = Link::of(&node, &node.buyer.order(order_of_a()).await).await;
    let answer = async |file: Value| link.post("", json!({"answers": {"a": file}})).await;
    answer(with(other.clone(), json!({"size": 1}))).await.refused(404, "not_found");
    answer(other).await.refused(404, "not_found");

    let path = format!("{}/files/a?t={}", link.path, link.token);
    let empty = node.anonymous.put(&path, "").await.expect(200);
    assert_eq!(answer(empty).await.refused(400, "input_invalid")["param"], "answers.a");
    answer(node.anonymous.put(&path, "a").await.expect(200)).await.expect(200);
}

#[tokio::test]
async fn an_outputs_link_stops_with_the_key_that_it_was_shown_to() {
    let node = selling("").no_simulate().start().await;
    let (buyer, kept) = node.new_buyer(json!({})).await;
    let (id, leaked) = node.new_key(json!({"buyer": buyer})).await;
    let job = kept.order(order_of_a()).await;
    let claim = node.worker.claim(json!({})).await;
    let file = node.worker.put(&format!("/jobs/{job}/files/a"), "a").await.expect(200);
    node.worker.work(&claim, "complete", json!({"output": {"a": file}})).await.expect(200);
    let link = async |key: &Client| path_of(&key.job(&job).await["output"]["a"]["url"]).to_owned();
    let (stopped, stands) = (link(&leaked).await, link(&kept).await);
    assert_eq!(node.anonymous.get(&stopped).await.text(), "a");

    node.operator.post(&format!("/owner/keys/{id}/revoke"), json!({})).await.expect(200);
    node.anonymous.get(&stopped).await.refused(410, "link_expired");
    node.anonymous.get(&stopped[..stopped.len() - 32]).await.refused(404, "not_found");
    assert_eq!(node.anonymous.get(&stands).await.text(), "a");
}

#[tokio::test]
async fn an_address_is_one_members_in_any_letter_case() {
    let node = Setup::new().start().await;
    let owner = node.sign_in_owner().await;
    let add = async |email: &str| {
        owner.post("/owner/members", json!({"name": "Ann", "email": email})).await
    };
    let answers =
        join_all(["Ann@example.com", "ann@example.com", "ANN@example.com"].map(&add)).await;
    let added: Vec<_> = answers.iter().filter(|it| it.status == 201).collect();
    assert_eq!(added.len(), 1);
    assert_eq!(add("ann@EXAMPLE.com ").await.refused(400, "input_invalid")["param"], "email");

    let path = |member: &Value| format!("/owner/members/{}", text(&member["id"]));
    let (ann, other) = (path(&added[0].json), path(&add("bo@example.com").await.expect(201)));
    let change = json!({"email": "aNN@example.com"});
    owner.post(&other, change.clone()).await.refused(400, "input_invalid");
    owner.post(&ann, change.clone()).await.expect(200);
    owner.post(&format!("{ann}/remove"), json!({})).await.expect(200);
    owner.post(&other, change).await.expect(200);
}
