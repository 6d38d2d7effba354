use futures_util::future::join_all;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

async fn status_of(socket: &mut TcpStream) -> u16 {
    let mut line = String::new();
    let mut reader = BufReader::new(socket);
    tokio::time::timeout(PATIENCE, reader.read_line(&mut line)).await.unwrap().unwrap();
    line.split(' ').nth(1).unwrap().parse().unwrap()
}

fn as_chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

async fn wait_for_count(node: &Node, table: &str, at_least: i64) {
    let (db, sql) = (node.setup.sql().await, format!("select count(*) from {table}"));
    let count = async || db.query_one(&sql, &[]).await.unwrap().get::<_, i64>(0);
    eventually(table, async || (count().await >= at_least).then_some(())).await;
}

#[tokio::test]
async fn bytes_of_any_length_come_back_the_same_and_their_hash_is_in_the_log() {
    let node = Setup::new().start().await;
    for length in [0, 1, MIB / 4 - 1, MIB / 4, MIB / 4 + 1, 3 * MIB + 7] {
        let bytes = pattern(length);
        let facts =
            json!({"name": "a.bin", "size": length, "sha256": hex::encode(Sha256::digest(&bytes))});
        let file = node.buyer.put("/files/a.bin", bytes.clone()).await.expect(200);
        assert_has(&file, facts.clone());
        assert_has(&node.operator.events().await.pop().unwrap()["data"], facts);
        assert!(node.buyer.get(path_of(&file["url"])).await.bytes == bytes, "{length}");
    }
}

#[tokio::test]
async fn a_retry_stores_nothing_more_and_other_bytes_under_its_key_are_refused() {
    let node = Setup::new().start().await;
    let buyer = node.buyer.idempotent("lease");
    let first = buyer.put("/files/a", "one").await.expect(200);
    assert_eq!(buyer.put("/files/a", "one").await.expect(200), first);
    buyer.put("/files/a", "two").await.refused(409, "key_reused");
    settles_at(&node, 3).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn four_of_the_largest_files_at_once_take_under_50_mb() {
    let node = Setup::new().start().await;
    let (idle, piece) = (node.peak_memory_bytes(), pattern(MIB));
    let upload = async || {
        let length = format!("Content-Length: {}", 100 * MIB);
        let mut socket = begin(&node.buyer, "PUT /files/large", &length).await;
        for _ in 0..100 {
            socket.write_all(&piece).await.unwrap();
        }
        status_of(&mut socket).await
    };
    assert_eq!(join_all([(); 4].map(|()| upload())).await, [200; 4]);
    settles_at(&node, 400 * MIB).await;

    let stored = node.operator.events().await.pop().unwrap();
    let download = node.buyer.get(&format!("/files/{}", text(&stored["data"]["file"]))).await;
    assert!(download.bytes.len() == 100 * MIB && download.bytes.chunks(MIB).all(|it| it == piece));
    let rise = node.peak_memory_bytes() - idle;
    println!("the server's peak memory rose by {rise} bytes");
    assert!(rise < 50_000_000);
    node.setup.sql().await.batch_execute("truncate chunks").await.unwrap();
}

#[tokio::test]
async fn a_larger_file_is_refused_before_its_bytes_or_as_they_pass_the_limit() {
    let node = Setup::new().start().await;
    let length = format!("Content-Length: {}", 100 * MIB + 1);
    assert_eq!(status_of(&mut begin(&node.buyer, "PUT /files/a", &length).await).await, 413);

    let mut socket = begin(&node.buyer, "PUT /files/a", "Transfer-Encoding: chunked").await;
    let piece = as_chunk(&pattern(MIB));
    for _ in 0..100 {
        socket.write_all(&piece).await.unwrap();
    }
    socket.write_all(b"1\r\nx\r\n0\r\n\r\n").await.unwrap();
    assert_eq!(status_of(&mut socket).await, 413);
    settles_at(&node, 0).await;
}

#[tokio::test]
async fn a_file_that_is_cut_off_leaves_nothing_behind() {
    let node = Setup::new().start().await;
    let head = node.head_seq().await;
    for framing in ["Content-Length: 5000000", "Transfer-Encoding: chunked"] {
        let mut socket = begin(&node.buyer, "PUT /files/a", framing).await;
        socket.write_all(&as_chunk(&pattern(MIB))).await.unwrap();
        wait_for_count(&node, "chunks", 2).await;
        drop(socket);
        settles_at(&node, 0).await;
    }
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn what_a_killed_server_was_receiving_is_cleared_and_what_it_had_stored_is_not() {
    let mut node = Setup::new().start().await;
    let kept = node.buyer.put("/files/kept", "kept").await.expect(200);
    settles_at(&node, 4).await;
    let mut socket = begin(&node.buyer, "PUT /files/a", "Content-Length: 5000000").await;
    socket.write_all(&pattern(MIB)).await.unwrap();
    wait_for_count(&node, "chunks", 3).await;
    node.restart().await;

    // The lease runs out now, as does one that the stored file's upload never gave up.
    let kept_id = &text(&kept["id"])["file_".len()..];
    let sql = format!(
        "update uploads set kept_until = now(); insert into uploads values ('{kept_id}', now())"
    );
    node.setup.sql().await.batch_execute(&sql).await.unwrap();
    settles_at(&node, 4).await;
    assert_eq!(node.buyer.get(path_of(&kept["url"])).await.text(), "kept");
}

#[tokio::test]
async fn more_stalled_transfers_than_there_are_connections_hold_up_nobody() {
    let node = Setup::new().start().await;
    let large = node.buyer.put("/files/large", pattern(16 * MIB)).await.expect(200);
    let (get, mut stalled) = (format!("GET {}", path_of(&large["url"])), Vec::new());
    for _ in 0..12 {
        let mut download = begin(&node.buyer, &get, "Accept: */*").await;
        assert_eq!(status_of(&mut download).await, 200);
        let mut upload = begin(&node.buyer, "PUT /files/slow", "Content-Length: 2").await;
        upload.write_all(b"a").await.unwrap();
        stalled.push((download, upload));
    }
    wait_for_count(&node, "uploads", 12).await;
    node.buyer.job(&node.buyer.order(order()).await).await;
    for (_, upload) in &mut stalled {
        upload.write_all(b"b").await.unwrap();
        assert_eq!(status_of(upload).await, 200);
    }
}
