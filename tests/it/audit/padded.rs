//! A reference or a key is used once, whatever space is around it and whatever an older log holds.

use super::*;

async fn pay(node: &Node, buyer: &str, reference: &str) -> Answer {
    let payment = json!({"amount_usd": 10, "reference": reference});
    node.operator.post(&format!("/owner/buyers/{buyer}/payments"), payment).await
}

fn keyed(key: &str) -> Value {
    with(order(), json!({"key": key}))
}

#[tokio::test]
async fn surrounding_space_makes_no_new_payment_or_order_and_a_reference_has_one_buyer() {
    let node = Setup::new().no_simulate().start().await;
    let [(ann, _), (bo, _)] = [node.new_buyer(json!({})).await, node.new_buyer(json!({})).await];
    let first = pay(&node, &ann, " pi_1").await.expect(200);
    assert_eq!(first["reference"], "pi_1");
    for reference in ["pi_1", "pi_1 ", "pi_1\r\n"] {
        assert_eq!(pay(&node, &ann, reference).await.expect(200), first);
        let refusal = pay(&node, &bo, reference).await.refused(409, "key_reused");
        assert!(text(&refusal["reason"]).contains(text(&first["id"])), "{refusal}");
    }
    assert_eq!(node.cents("cash").await, -1000);

    let job = node.buyer.order(keyed("PO 7")).await;
    assert_eq!(node.buyer.order(keyed("PO 7 ")).await, job);
    assert_eq!(
        node.buyer.idempotent("PO 8").order(keyed(" PO 8")).await,
        node.buyer.order(keyed("PO 8")).await
    );
}

#[tokio::test]
async fn a_log_that_has_them_twice_is_rebuilt_and_each_retry_finds_its_own() {
    let mut node = Setup::new().no_simulate().start().await;
    let [(ann, _), (bo, _)] = [node.new_buyer(json!({})).await, node.new_buyer(json!({})).await];
    let (mut payments, mut jobs, mut edits) = (Vec::new(), Vec::new(), Vec::new());
    for (buyer, sent, held) in
        [(&ann, "ref-a", "pi_1 "), (&ann, "ref-b", "pi_1"), (&bo, "ref-c", "pi_1")]
    {
        payments.push(pay(&node, buyer, sent).await.expect(200)["id"].clone());
        edits.push((node.head_seq().await, sent, held));
    }
    for (sent, held) in [("key-a", "PO 7 "), ("key-b", "PO 7")] {
        jobs.push(node.buyer.order(keyed(sent)).await);
        edits.push((node.head_seq().await, sent, held));
    }
    node.kill();
    for (seq, sent, held) in edits {
        rewrite(&node.setup, seq as i64, sent, held).await;
    }
    node.setup.run(&["rebuild"]).await.succeeded();
    node.setup.assert_verifies(&[]).await;

    node.restart().await;
    assert_eq!(pay(&node, &ann, "pi_1 ").await.expect(200)["id"], payments[0]);
    assert_eq!(pay(&node, &bo, "pi_1").await.expect(200)["id"], payments[2]);
    assert_eq!(node.buyer.order(keyed("PO 7 ")).await, jobs[0]);
    assert_eq!(node.cents("cash").await, -3000);
}
