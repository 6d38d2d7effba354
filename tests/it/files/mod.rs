//! Files: who reaches them, and how their bytes travel.

mod access;
mod bucket;
mod people;
mod ranges;
mod transfer;

use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::*;

const MIB: usize = 1 << 20;

/// Bytes that show it if a chunk is lost, repeated, out of place or another file's.
fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|index| ((index + length) % 251) as u8).collect()
}

/// A request whose head is sent, and whose body is the test's to write.
async fn begin(client: &Client, request: &str, header: &str) -> TcpStream {
    let host = client.url.strip_prefix("http://").unwrap();
    let mut socket = TcpStream::connect(host.replace("localhost", "127.0.0.1")).await.unwrap();
    let key = client.key.as_ref().unwrap();
    let head = format!(
        "{request} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {key}\r\n{header}\r\n\r\n"
    );
    socket.write_all(head.as_bytes()).await.unwrap();
    socket
}

/// An order for a translation of `file`, which is the whole answer to a put.
fn order_of(file: &Value) -> Value {
    with(order(), json!({"document": file}))
}

/// Waits until the database holds exactly these many bytes of files, and no upload.
async fn settles_at(node: &Node, bytes: usize) {
    let db = node.setup.sql().await;
    let sql = "select (select coalesce(sum(length(bytes)), 0) from chunks), count(*) from uploads";
    eventually(&format!("{bytes} stored bytes and no upload"), async || {
        let row = db.query_one(sql, &[]).await.unwrap();
        ((row.get(0), row.get(1)) == (bytes as i64, 0_i64)).then_some(())
    })
    .await;
}
