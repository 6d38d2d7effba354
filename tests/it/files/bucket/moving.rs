//! `jobledger files move`.

use tokio::process::{Child, Command};

use super::*;

/// A node that reads the bucket, and stores new files in the database.
async fn node_beside_a_bucket() -> (Node, Bucket) {
    let bucket = Bucket::new().await;
    let setup = bucket.given_to(Setup::new().no_simulate());
    (with_new_files_in_the_database(&setup, &bucket).start().await, bucket)
}

async fn move_to(node: &Node, store: &str) -> String {
    node.setup.run(&["files", "move", "--to", store]).await.succeeded()
}

/// A move that is stuck at the second object of its first file.
async fn stuck_move(node: &Node, bucket: &Bucket, store: &str) -> Child {
    bucket.hold(if store == "bucket" { "PUT" } else { "GET" }, "/001");
    let mut command = Command::from(node.setup.command());
    command.args(["files", "move", "--to", store]).stdout(std::process::Stdio::null());
    let child = command.kill_on_drop(true).spawn().unwrap();
    bucket.is_holding().await;
    child
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn files_move_both_ways_under_a_download_and_then_the_bucket_can_go() {
    let (mut node, bucket) = node_beside_a_bucket().await;
    let (large, total) = (24 * MIB + 1, 24 * MIB + 8);
    let files =
        [Stored::on(&node, large).await, Stored::on(&node, 7).await, Stored::on(&node, 0).await];
    for (store, in_bucket) in [("bucket", total), ("database", 0)] {
        // More than the network holds, so the node has yet to read most of it.
        let download =
            node.buyer.request(reqwest::Method::GET, &files[0].path).send().await.unwrap();
        assert_eq!(
            move_to(&node, store).await,
            format!("Moved 2 files, of {total} bytes, to the {store}.\n")
        );
        assert_eq!(bucket.bytes().await, in_bucket);
        settles_at(&node, total - in_bucket).await;
        assert!(download.bytes().await.unwrap() == pattern(large));
        assert!(move_to(&node, store).await.starts_with("Moved 0 files"));
        assert_eq!(verified_files(&node.setup, &[]).await, 3);
    }

    node.setup = node.setup.clone().env("JOBLEDGER_FILES_URL", "");
    node.restart().await;
    files[1].assert_whole_on(&node).await;
    assert!(!node.output().contains("JOBLEDGER_FILES_URL"));
    let another = Bucket::new().await;
    node.setup = another.given_to(node.setup.clone());
    node.restart().await;
    Stored::on(&node, 9).await.assert_whole_on(&node).await;
    assert_eq!(another.bytes().await, 9);
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_move_that_is_killed_loses_nothing_and_can_be_run_again() {
    let (node, bucket) = node_beside_a_bucket().await;
    let file = Stored::on(&node, 5 * MIB).await;
    for (store, in_bucket) in [("bucket", 5 * MIB), ("database", 0)] {
        stuck_move(&node, &bucket, store).await.kill().await.unwrap();
        bucket.open();
        file.assert_whole_on(&node).await;
        assert_eq!(verified_files(&node.setup, &[]).await, 1);
        assert!(move_to(&node, store).await.starts_with("Moved 1 files"));
        run_sql(&node.setup, "update parcels set due = now() where stage = 'filling'").await;
        bucket.settles_at(in_bucket).await;
        settles_at(&node, 5 * MIB - in_bucket).await;
        file.assert_whole_on(&node).await;
    }
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_move_that_another_overtakes_leaves_one_copy() {
    let (node, bucket) = node_beside_a_bucket().await;
    let file = Stored::on(&node, 3 * MIB).await;
    let mut slow = stuck_move(&node, &bucket, "bucket").await;
    move_to(&node, "bucket").await;
    bucket.open();
    assert!(slow.wait().await.unwrap().success());
    assert_eq!(bucket.bytes().await, 3 * MIB);
    settles_at(&node, 0).await;
    file.assert_whole_on(&node).await;
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_file_that_is_erased_while_it_moves_ends_up_in_neither_store() {
    let (node, bucket) = node_beside_a_bucket().await;
    for (completed, store) in ["bucket", "database"].into_iter().enumerate() {
        // The stuck object is the last, so the move has every byte and only its commit can refuse.
        let file = Stored::on(&node, 3 * MIB).await;
        if store == "database" {
            move_to(&node, "bucket").await;
        }
        let mut moving = stuck_move(&node, &bucket, store).await;
        if store == "database" {
            // As if no node had got round to deleting the objects.
            let later = "create function later() returns trigger language plpgsql
                             as 'begin new.due = now() + interval ''1 hour''; return new; end';
                         create trigger later before update on parcels for each row
                             when (old.stage = 'kept') execute function later()";
            run_sql(&node.setup, later).await;
        }
        let erasure = file.ask_to_erase(&node).await;
        wait_for_row(
            &node.setup,
            "select from parcels where stage = 'discarded' and awaited_by <> '{}'",
        )
        .await;
        assert_eq!(completed_erasures(&node).await, completed);
        bucket.open();
        assert!(moving.wait().await.unwrap().success());
        run_sql(&node.setup, "update parcels set due = now() where stage = 'discarded'").await;
        node.erased(&erasure).await;
        assert_eq!(bucket.objects().await, []);
        settles_at(&node, 0).await;
    }
    assert_eq!(verified_files(&node.setup, &[]).await, 0);
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn moves_in_both_directions_at_once_race_readers_and_erasures_and_leave_the_right_bytes() {
    let (node, bucket) = node_beside_a_bucket().await;
    let mut files = Vec::new();
    for length in 0..12 {
        files.push(Stored::on(&node, 300_000 + length).await);
    }
    let (kept, erased) = files.split_at(6);
    let moves = async |stores: [&str; 2]| {
        for store in stores.repeat(3) {
            move_to(&node, store).await;
        }
    };
    let erasures = async {
        for file in erased {
            node.erase(&file.job).await;
        }
    };
    let reads = async {
        for file in kept.iter().cycle() {
            file.assert_whole_on(&node).await;
        }
    };
    let (there, back) = (moves(["bucket", "database"]), moves(["database", "bucket"]));
    tokio::select! {
        _ = async { tokio::join!(there, back, erasures) } => {}
        () = reads => {}
    }
    move_to(&node, "bucket").await;
    bucket.settles_at(kept.iter().map(|it| it.length).sum()).await;
    settles_at(&node, 0).await;
    assert_eq!(verified_files(&node.setup, &[]).await, 6);
}
