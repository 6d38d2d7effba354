//! Exports, imports and restored dumps: more than one ledger under one prefix.

use super::*;

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_mixed_ledger_imports_into_either_store_and_its_copy_shares_no_object() {
    let (node, bucket) = node_with_a_bucket().await;
    let other = with_new_files_in_the_database(&node.setup, &bucket).start().await;
    let files = [Stored::on(&node, 3 * MIB).await, Stored::on(&other, MIB).await];
    node.erase(&Stored::on(&node, 5).await.job).await;
    assert_eq!(verified_files(&node.setup, &[]).await, 2);
    let export = node.setup.dir().join("all.jsonl");
    let path = export.to_str().unwrap();
    node.setup.run(&["export", "--out", path]).await.succeeded();

    let in_database = Setup::new();
    in_database.run(&["import", path]).await.succeeded();
    assert_eq!(verified_files(&in_database, &[]).await, 2);

    let in_bucket = bucket.given_to(Setup::new().no_simulate());
    let whole = std::fs::read(&export).unwrap();
    std::fs::write(in_bucket.dir().join("cut.jsonl"), &whole[..whole.len() - 20]).unwrap();
    assert!(
        in_bucket.run(&["import", "cut.jsonl"]).await.failed().contains("nothing was imported")
    );
    assert_eq!(bucket.bytes().await, 3 * MIB);
    in_bucket.run(&["import", path]).await.succeeded();
    assert_eq!(bucket.bytes().await, 7 * MIB);

    let copy = in_bucket.start().await;
    settles_at(&copy, 0).await;
    for file in &files {
        file.assert_whole_on(&copy).await;
        copy.erase(&file.job).await;
    }
    copy.setup.run(&["files", "prune", "--delete"]).await.succeeded();
    assert_eq!(bucket.bytes().await, 3 * MIB);
    assert_eq!(verified_files(&node.setup, &[]).await, 2);
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_restored_dump_reads_its_files_and_deletes_none_until_it_adopts_them() {
    let (mut node, bucket) = node_with_a_bucket().await;
    let (kept, erased) = (Stored::on(&node, 1).await, Stored::on(&node, 2).await);
    let backup = Backup::of(database_url(), &node.setup.schema).await;
    Stored::on(&node, 4).await;
    node.kill();
    backup.restore(database_url()).await;
    assert_eq!(verified_files(&node.setup, &[]).await, 2);

    node.restart().await;
    wait_to_print(&node, "jobledger files adopt").await;
    let later = Stored::on(&node, 8).await;
    let erasure = erased.ask_to_erase(&node).await;
    wait_to_print(&node, "cannot delete objects").await;
    for command in [&["files", "prune", "--delete"][..], &["files", "move", "--to", "database"]] {
        assert!(node.setup.run(command).await.failed().contains("jobledger files adopt"));
    }
    assert_eq!((bucket.bytes().await, completed_erasures(&node).await), (15, 0));

    node.setup.run(&["files", "adopt"]).await.succeeded();
    node.erased(&erasure).await;
    assert!(
        node.setup.run(&["files", "prune"]).await.succeeded().starts_with("Unknown objects: 1.")
    );
    assert_eq!(bucket.bytes().await, 13);
    node.setup.run(&["files", "prune", "--delete"]).await.succeeded();
    assert_eq!(bucket.bytes().await, 9);
    kept.assert_whole_on(&node).await;
    later.assert_whole_on(&node).await;
}
