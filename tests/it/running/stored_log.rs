//! Stored format 1, read the way an auditor would: with SQL and SHA-256 alone.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Setup, assert_has, order, with};

#[tokio::test]
async fn the_chain_covers_every_record_and_personal_text_is_only_in_content() {
    let node = Setup::new().no_simulate().start().await;
    node.new_buyer(json!({"name": "Private Name", "email": "private@example.com"})).await;
    let job = node.buyer.order(with(order(), json!({"metadata": {"note": "Private note"}}))).await;
    node.deliver().await;
    node.buyer.act(&job, "send_back", json!({"note": "Private complaint"})).await.expect(200);

    let rows = node
        .setup
        .sql()
        .await
        .query("SELECT seq, record, content, hash FROM events ORDER BY seq", &[])
        .await
        .unwrap();
    assert_eq!(rows.len() as u64, node.head_seq().await);
    let mut hash = [0; 32];
    for (row, seq) in rows.iter().zip(1_i64..) {
        let (record, content): (&str, Option<&str>) = (row.get("record"), row.get("content"));
        hash = Sha256::new().chain_update(hash).chain_update(record).finalize().into();
        assert_eq!((row.get("seq"), row.get("hash")), (seq, &hash[..]));
        let content_sha256 = content.map(|content| hex::encode(Sha256::digest(content)));
        let fields: Value = serde_json::from_str(record).unwrap();
        assert_has(&fields, json!({"v": 1, "seq": seq, "content_sha256": content_sha256}));
        assert_eq!(fields["type"] == "ledger.opened", seq == 1);
        assert!(
            ["Private", "private@", ".pdf"].iter().all(|personal| !record.contains(personal)),
            "{record}"
        );
    }
}

#[tokio::test]
async fn the_table_allows_no_change_but_erasing_content() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    let sql = node.setup.sql().await;
    for change in [
        "DELETE FROM events WHERE seq = 1",
        "TRUNCATE events",
        "UPDATE events SET record = record || ' '",
        "UPDATE events SET hash = '', content = NULL",
        "UPDATE events SET seq = seq + 1000, content = NULL",
        "UPDATE events SET content = '{}'",
    ] {
        let error = sql.batch_execute(change).await.unwrap_err();
        assert!(
            error.as_db_error().unwrap().message().contains("append-only"),
            "{change}: {error:?}"
        );
    }

    sql.batch_execute("UPDATE events SET content = NULL WHERE type = 'job.ordered'").await.unwrap();
    node.setup.run(&["rebuild"]).await.succeeded();
    assert_has(
        &node.buyer.job(&job).await,
        json!({"input": null, "status": "working", "payment": {"held_usd": 49}}),
    );
    node.assert_books_agree().await;
}

#[tokio::test]
async fn an_event_from_a_later_release_stops_a_rebuild_and_spoils_nothing() {
    for (known, unknown) in [("\"v\":1", "\"v\":2"), ("job.ordered", "job.invented")] {
        let node = Setup::new().no_simulate().start().await;
        node.buyer.order(order()).await;
        let (head, balances) = (node.head_seq().await, node.balances().await);
        let rewrite = format!(
            "SET session_replication_role = replica;
             UPDATE events SET record = replace(record, '{known}', '{unknown}') WHERE seq = {head}"
        );
        node.setup.sql().await.batch_execute(&rewrite).await.unwrap();
        let printed = node.setup.run(&["rebuild"]).await.failed();
        assert!(printed.contains(&head.to_string()), "{printed}");
        assert_eq!(node.balances().await, balances);
    }
}
