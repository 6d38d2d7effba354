//! An honest ledger verifies: under load, from afar, and across a new secret.

use std::cell::Cell;

use ed25519_dalek::{Signature, VerifyingKey};
use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn an_honest_ledger_verifies_while_it_takes_writes_and_is_rebuilt() {
    let node = Setup::new().start().await;
    let receiver = Receiver::start();
    node.buyer.watch(&receiver, json!({"types": ["payment.*"]})).await;
    let is_done = Cell::new(false);
    let audit = async {
        // Enough for a fold to read ahead.
        eventually("a long log", async || (node.head_seq().await > 2200).then_some(())).await;
        let (report, rebuilt) =
            tokio::join!(node.setup.assert_verifies(&[]), node.setup.run(&["rebuild"]));
        rebuilt.succeeded();
        assert!(report["rows"].as_u64() > Some(1000), "{report}");
        node.setup.assert_verifies(&["--file", &node.setup.export(&[]).await]).await;
        is_done.set(true);
    };
    let write = async |busy: bool| {
        while !is_done.get() && (busy || node.head_seq().await <= 2200) {
            node.buyer.order(order()).await;
        }
    };
    tokio::join!(audit, join_all((0..24).map(|n| write(n < 2))));
    node.setup.assert_verifies(&[]).await;
    let left =
        "SELECT FROM pg_tables WHERE schemaname = current_schema AND tablename ~ '^[gv][0-9]'";
    assert!(node.setup.sql().await.query(left, &[]).await.unwrap().is_empty());
}

#[tokio::test]
async fn rows_are_compared_in_every_range_of_a_long_table() {
    let node = Setup::new().no_simulate().start().await;
    let orders = (0..2100).map(|n| with(order(), json!({"key": format!("k{n}")})));
    for some in Vec::from_iter(orders).chunks(100) {
        join_all(some.iter().map(|order| node.buyer.order(order.clone()))).await;
    }
    let at_the_edges = "UPDATE jobs SET amount = 1 WHERE id IN (
        SELECT id FROM (SELECT id, rank() OVER (ORDER BY id) FROM jobs) ranked
        WHERE rank IN (1, 2000, 2001, 2100))";
    node.setup.tamper(at_the_edges).await;
    let wrong = json!({"table": "jobs", "stored": {"amount": 1}, "folded": {"amount": 4900}});
    assert_has(&node.setup.verify(&[]).await, json!({"findings": [wrong, wrong, wrong, wrong]}));
}

#[tokio::test]
async fn a_checkpoint_signs_the_head_in_five_lines() {
    let node = Setup::new().no_simulate().start().await;
    node.buyer.order(order()).await;
    let (_, checkpoint) = node.keep_checkpoint().await;
    let log = node.operator.get("/owner/log?limit=100").await.expect(200);
    let last = items(&log).last().unwrap();
    assert_has(&checkpoint, json!({"seq": log["head_seq"], "hash": last["hash"]}));
    assert!(text(&items(&log)[0]["record"]).contains(text(&checkpoint["public_key"])));

    let [ledger, hash, created] = ["ledger", "hash", "created"].map(|it| text(&checkpoint[it]));
    let signed = format!("jobledger checkpoint 1\n{ledger}\n{}\n{hash}\n{created}\n", last["seq"]);
    let bytes = |name: &str| hex::decode(text(&checkpoint[name])).unwrap();
    let key = VerifyingKey::try_from(&bytes("public_key")[..]).unwrap();
    key.verify_strict(signed.as_bytes(), &Signature::from_slice(&bytes("signature")).unwrap())
        .unwrap();

    let page = node.operator.get("/owner/log?after=1&limit=2").await.expect(200);
    assert_has(&page, json!({"data": [{"seq": 2}, {"seq": 3}], "has_more": true, "next_seq": 3}));
    node.buyer.get("/owner/log").await.refused(403, "not_allowed");
}

#[tokio::test]
async fn a_read_only_key_verifies_and_exports_with_no_database() {
    let Story { node, .. } = story().await;
    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    let (kept, _) = node.keep_checkpoint().await;
    let afar = Setup::without_database().env("JOBLEDGER_KEY", auditor.key.as_ref().unwrap());
    let server = ["--server", &node.url];
    let report = afar.assert_verifies(&[&server[..], &["--checkpoint", &kept]].concat()).await;
    assert_has(&report, json!({"anchored": true, "holds": 2, "files": 2, "rows": null}));
    afar.assert_verifies(&["--file", &afar.export(&server).await, "--checkpoint", &kept]).await;

    let seq = node.setup.seq_of("file.stored").await;
    node.setup.tamper("UPDATE chunks SET bytes = set_byte(bytes, 5, 0)").await;
    afar.assert_finds(&server, seq, "not those").await;
}

#[tokio::test]
async fn an_old_key_and_its_checkpoints_anchor_the_log_after_a_rotation() {
    let mut node = Setup::new().no_simulate().start().await;
    let (kept, old) = node.keep_checkpoint().await;
    let rotating = node.setup.clone().env("JOBLEDGER_OLD_SECRETS", SECRET);
    node.setup = rotating.env("JOBLEDGER_SECRET", &"new secret ".repeat(4));
    node.restart().await;
    let (setup, (_, new)) = (&node.setup, node.keep_checkpoint().await);
    assert_ne!(old["public_key"], new["public_key"]);

    let file = setup.export(&[]).await;
    setup.assert_verifies(&["--file", &file, "--checkpoint", &kept]).await;
    for key in [&old, &new].map(|it| text(&it["public_key"]).to_uppercase()) {
        assert_eq!(
            setup.assert_verifies(&["--file", &file, "--public-key", &key]).await["anchored"],
            true
        );
    }
    setup.assert_finds(&["--file", &file, "--public-key", &"ab".repeat(32)], 1, "never had").await;
    let forged = setup
        .save("forged.json", with(old.clone(), json!({"signature": new["signature"]})).to_string());
    let report = setup.verify(&["--file", &file, "--checkpoint", &forged]).await;
    assert!(text(&report["findings"][0]["problem"]).contains("signature"), "{report}");

    let rotation = setup.seq_of("secret.rotated").await;
    rewrite(setup, rotation, text(&new["public_key"]), text(&old["public_key"])).await;
    setup.assert_finds(&[], rotation, "did not sign").await;
}

#[tokio::test]
async fn a_file_saved_as_utf16_is_not_taken_for_tampered_with() {
    let node = Setup::new().no_simulate().start().await;
    let (setup, (kept, _)) = (&node.setup, node.keep_checkpoint().await);
    for (flag, path) in [("--file", setup.export(&[]).await), ("--checkpoint", kept)] {
        let text = format!("\u{feff}{}", fs::read_to_string(path).unwrap());
        let saved =
            setup.save("saved", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
        let error = setup.run(&["verify", flag, &saved]).await.failed();
        assert!(error.contains("is not UTF-8") && !error.contains("does not verify"), "{error}");
    }
}
