//! Files: who reaches them, and how their bytes travel.

mod access;
mod people;
mod transfer;

use serde_json::{Value, json};

use crate::support::*;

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
