//! A store that is down, and a node that is not set up for it.

use super::*;

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_store_that_is_down_fails_only_calls_for_its_files_and_holds_up_no_other_erasure() {
    let (mut node, bucket) = node_with_a_bucket().await;
    let (erased, kept) = (Stored::on(&node, 3).await, Stored::on(&node, 4).await);
    let other = with_new_files_in_the_database(&node.setup, &bucket).start().await;
    let local = Stored::on(&other, 5).await;
    drop(other);

    bucket.cut();
    node.restart().await;
    for answer in [node.buyer.get(&kept.path).await, node.buyer.put("/files/b", "b").await] {
        assert!(text(&answer.refused(503, "api_error")["reason"]).contains("object store"));
    }
    node.anonymous.get("/readyz").await.expect(200);
    node.buyer.order(order()).await;
    local.assert_whole_on(&node).await;
    assert!(node.setup.run(&["verify"]).await.failed().contains("the object store failed"));
    let said = node.setup.run(&["export", "--out", "all.jsonl"]).await.failed();
    assert!(
        said.contains("the object store failed") && !node.setup.dir().join("all.jsonl").exists()
    );

    let erasure = erased.ask_to_erase(&node).await;
    node.buyer.get(&erased.path).await.refused(404, "not_found");
    node.erase(&local.job).await;
    assert_eq!(completed_erasures(&node).await, 1);
    let job_id = &erased.job["jobs/job_".len()..];
    let left = format!("select from events where job = '{job_id}' and content is not null");
    assert!(node.setup.sql().await.query(&left, &[]).await.unwrap().is_empty());
    eventually("an alarm", async || {
        node.operator
            .get("/console")
            .await
            .text()
            .contains("“delete objects” has failed")
            .then_some(())
    })
    .await;

    bucket.open();
    node.erased(&erasure).await;
    assert_eq!(bucket.bytes().await, 4);
    kept.assert_whole_on(&node).await;
    assert_eq!(verified_files(&node.setup, &[]).await, 1);
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_store_that_fails_during_an_upload_refuses_it_and_a_retry_stores_it_once() {
    let (node, bucket) = node_with_a_bucket().await;
    let (buyer, head) = (node.buyer.idempotent("once"), node.head_seq().await);
    bucket.hold("PUT", "/001");
    let fail = async {
        bucket.is_holding().await;
        bucket.cut();
    };
    let (answer, ()) = tokio::join!(buyer.put("/files/a", pattern(3 * MIB)), fail);
    answer.refused(503, "api_error");
    assert_eq!(node.head_seq().await, head);
    bucket.open();
    let first = buyer.put("/files/a", pattern(3 * MIB)).await.expect(200);
    assert_eq!(buyer.put("/files/a", pattern(3 * MIB)).await.expect(200), first);
    bucket.settles_at(3 * MIB).await;
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_node_with_no_bucket_or_the_wrong_one_says_so_and_completes_no_erasure() {
    let (node, bucket) = node_with_a_bucket().await;
    let (right, kept) = (node.setup.clone(), Stored::on(&node, 4).await);
    let erased =
        [Stored::on(&node, 1).await, Stored::on(&node, 2).await, Stored::on(&node, 3).await];
    drop(node);

    let elsewhere = format!("{}/elsewhere", bucket.url);
    let mistakes = [
        ("JOBLEDGER_FILES_URL", "", "JOBLEDGER_FILES_URL is not set"),
        ("JOBLEDGER_FILES_URL", &elsewhere, "another bucket or prefix"),
        ("AWS_SECRET_ACCESS_KEY", "mistyped", "SignatureDoesNotMatch"),
    ];
    for ((variable, value, words), erased) in mistakes.into_iter().zip(&erased) {
        let node = right.clone().env(variable, value).start().await;
        wait_to_print(&node, words).await;
        node.buyer.get(&kept.path).await.refused(503, "api_error");
        if !value.is_empty() {
            node.buyer.put("/files/b", "b").await.refused(503, "api_error");
        }
        for command in [&["verify"][..], &["files", "move", "--to", "database"]] {
            let said = node.setup.run(command).await.failed();
            assert!(said.contains(words), "{said}");
        }
        erased.ask_to_erase(&node).await;
        wait_to_print(&node, "cannot delete objects").await;
        assert_eq!(completed_erasures(&node).await, 0);
    }

    let node = right.start().await;
    eventually("three erasures", async || (completed_erasures(&node).await == 3).then_some(()))
        .await;
    assert_eq!(bucket.bytes().await, 4);
}
