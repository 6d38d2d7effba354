use futures_util::future::join_all;

use super::*;

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn bytes_of_any_length_go_to_the_bucket_alone_and_an_erasure_takes_them_out() {
    let (node, bucket) = node_with_a_bucket().await;
    let lengths = [0, 1, 2 * MIB - 1, 2 * MIB, 2 * MIB + 1, 4 * MIB];
    // At once, so that they race to start the ledger's folder.
    let files = join_all(lengths.map(|length| Stored::on(&node, length))).await;
    join_all(files.iter().map(|file| file.assert_whole_on(&node))).await;
    settles_at(&node, 0).await;
    assert_eq!(bucket.bytes().await, lengths.iter().sum::<usize>());
    assert_eq!(verified_files(&node.setup, &[]).await, 6);
    let server = ["--server", &node.url, "--api-key", node.operator.key.as_ref().unwrap()];
    assert_eq!(verified_files(&node.setup, &server).await, 6);

    node.erase(&files[5].job).await;
    assert_eq!(bucket.bytes().await, lengths[..5].iter().sum::<usize>());
    node.buyer.get(&files[5].path).await.refused(404, "not_found");
    let events = node.buyer.job_events(&files[0].job["jobs/".len()..]).await;
    node.erase(&format!("buyers/{}", text(&events[0]["buyer"]))).await;
    assert_eq!(bucket.objects().await, []);
    assert_eq!(verified_files(&node.setup, &[]).await, 1, "only the empty one has all its bytes");
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_download_sends_the_range_that_is_asked_for() {
    let (node, _bucket) = node_with_a_bucket().await;
    ranges::assert_serves_ranges(&node).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn the_largest_file_takes_under_30_mb() {
    let (node, _bucket) = node_with_a_bucket().await;
    Stored::on(&node, 1).await.assert_whole_on(&node).await;
    let (idle, bytes) = (node.peak_memory_bytes(), pattern(MIB).repeat(100));
    let file = node.buyer.put("/files/large", bytes.clone()).await.expect(200);
    assert!(node.buyer.get(path_of(&file["url"])).await.bytes == bytes);
    let rise = node.peak_memory_bytes() - idle;
    assert!(rise < 30_000_000, "{rise}");
}

async fn begin_upload(node: &Node, bucket: &Bucket) -> TcpStream {
    let before = bucket.bytes().await;
    let mut socket = begin(&node.buyer, "PUT /files/a", "Content-Length: 9000000").await;
    socket.write_all(&pattern(5 * MIB)).await.unwrap();
    bucket.settles_at(before + 4 * MIB).await;
    socket
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn an_upload_that_is_cut_off_or_whose_node_is_killed_leaves_no_object() {
    let (mut node, bucket) = node_with_a_bucket().await;
    let kept = Stored::on(&node, 4).await;
    drop(begin_upload(&node, &bucket).await);
    bucket.settles_at(4).await;

    let _socket = begin_upload(&node, &bucket).await;
    node.restart().await;
    // The lease runs out now, as does one that the stored file's upload never gave up.
    let kept_id = &kept.path["/files/file_".len()..];
    let lapse = "update uploads set kept_until = now(); insert into uploads values";
    run_sql(&node.setup, &format!("{lapse} ('{kept_id}', now())")).await;
    settles_at(&node, 0).await;
    bucket.settles_at(4).await;
    kept.assert_whole_on(&node).await;
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn an_object_that_arrives_after_its_deletion_is_deleted_again() {
    let (node, bucket) = node_with_a_bucket().await;
    let socket = begin_upload(&node, &bucket).await;
    let (path, _) = bucket.objects().await.remove(0);
    drop(socket);
    wait_for_row(&node.setup, "select from parcels where stage = 'deleted'").await;
    bucket.store.put(&path, "late".into()).await.unwrap();
    run_sql(&node.setup, "update parcels set due = now()").await;
    bucket.settles_at(0).await;
    wait_for_row(&node.setup, "select where not exists (table parcels)").await;
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn an_object_that_was_changed_or_lost_is_found_by_verify_and_is_not_moved() {
    let (node, bucket) = node_with_a_bucket().await;
    let file = Stored::on(&node, 4).await;
    let (path, _) = bucket.objects().await.remove(0);
    Stored::on(&node, 5).await;
    bucket.store.put(&path, "else".into()).await.unwrap();
    assert!(node.setup.run(&["verify"]).await.stdout.contains("not those that it hashed"));
    let said = node.setup.run(&["files", "move", "--to", "database"]).await.failed();
    assert!(said.contains(&file.path["/files/".len()..]), "{said}");
    settles_at(&node, 5).await;
    assert_eq!(bucket.bytes().await, 4);

    bucket.store.delete(&path).await.unwrap();
    assert!(node.setup.run(&["verify"]).await.stdout.contains("no erasure explains"));
    node.buyer.get(&file.path).await.refused(404, "not_found");
}
