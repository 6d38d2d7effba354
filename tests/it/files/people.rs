//! The files of parties and members.

use super::*;

const SERVICE: &str = "name = 'T'\nprice = 49
steps = [
    { id = 'send', do = 'ask', to = 'upload', items = [{ id = 'scan', label = 'A scan' }] },
    { id = 'draft', do = 'work' },
    { id = 'sign', do = 'ask', to = 'sign', shows = ['draft.document'] },
    { id = 'check', do = 'task', to = 'attest', credential = 'attorney', shows = ['draft.memo'] },
    { id = 'polish', do = 'work' },
]
[input]\ndocument = 'file'\nto = 'language'";

/// The ask that a job waits on, as its path, and its link's query.
async fn ask_of(node: &Node, job: &str) -> (String, String) {
    let link = node.buyer.job(job).await["next"]["url"].clone();
    let (path, token) = path_of(&link).split_once('?').unwrap();
    (path.replace("/a/", "/asks/"), format!("?{token}"))
}

#[tokio::test]
async fn a_party_and_a_member_reach_only_the_files_that_are_theirs_or_shown_to_them() {
    let node = Setup::new().service("translation", SERVICE).no_simulate().start().await;
    let (party, ordered) = (&node.anonymous, node.buyer.put("/files/a", "a").await.expect(200));
    let job = node.buyer.order(order_of(&ordered)).await;
    let read = async |reader: &Client, file: &Value, query: &str| {
        reader.get(&format!("{}{query}", path_of(&file["url"]))).await.status
    };

    let (ask, first) = ask_of(&node, &job).await;
    let put = format!("{ask}/files/scan.png{first}");
    let scan = party.put(&put, "scan").await.expect(200);
    assert_eq!(party.get(&put).await.text(), "scan");
    assert_eq!(read(party, &ordered, &first).await, 404);
    let (_, stranger) = node.new_buyer(json!({})).await;
    let theirs = stranger.put("/files/theirs", "theirs").await.expect(200);
    let answer = |file: &Value| json!({"answers": {"scan": file}});
    let refusal = party.post(&format!("{ask}{first}"), answer(&theirs)).await;
    assert_eq!(refusal.refused(404, "not_found")["param"], "answers.scan");
    party.post(&format!("{ask}{first}"), answer(&scan)).await.expect(200);
    party.put(&put, "late").await.refused(410, "link_expired");

    let claim = node.worker.claim(json!({})).await;
    assert_eq!(read(&node.worker, &scan, "").await, 200);
    let put =
        async |name| node.worker.put(&format!("/jobs/{job}/files/{name}"), name).await.expect(200);
    let (document, memo) = (put("document").await, put("memo").await);
    let output = json!({"output": {"document": document, "memo": memo}});
    node.worker.work(&claim, "complete", output).await.expect(200);
    node.setup.run(&["rebuild"]).await.succeeded();

    let (ask, replaced) = ask_of(&node, &job).await;
    node.buyer.post(&format!("{ask}/reissue"), json!({})).await.expect(200);
    let (_, second) = ask_of(&node, &job).await;
    for (reader, file, query, status) in [
        (party, &document, &*second, 200),
        (party, &memo, &second, 404),
        (party, &scan, &second, 404),
        (party, &document, &replaced, 410),
        (party, &document, &first, 404),
        (&node.buyer, &document, "", 200),
        (&node.buyer, &memo, "", 404),
    ] {
        assert_eq!(read(reader, file, query).await, status, "{file} {query}");
    }
    party.put(&format!("{ask}/files/x{second}"), "x").await.refused(409, "wrong_status");
    party.post(&format!("{ask}{second}"), json!({"name": "Sam"})).await.expect(200);

    let (_, attorney) = node.new_member(json!({"credentials": ["attorney"]})).await;
    let (_, clerk) = node.new_member(json!({})).await;
    assert_eq!(read(&attorney, &memo, "").await, 200);
    assert_eq!(read(&attorney, &document, "").await, 404);
    assert_eq!(read(&clerk, &memo, "").await, 404);
    assert_eq!(read(&node.buyer, &memo, "").await, 404);

    node.setup.run(&["verify"]).await.succeeded();
    node.operator.act(&job, "end", json!({})).await.expect(200);
    assert!(node.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await.status < 300);
    assert_eq!(read(party, &document, &second).await, 404);
    settles_at(&node, "theirs".len()).await;
}
