//! Raising a cap through the link in `cap_reached`.

use super::*;
use crate::support::{assert_has, order, with};

/// A new buyer's key with a cap of $10, and the link that its first order is refused with.
async fn capped(node: &Node, buyer: Value) -> (Client, Link) {
    let (buyer, _) = node.new_buyer(with(json!({"credit_limit_usd": 1000}), buyer)).await;
    let (_, key) = node.new_key(json!({"buyer": buyer, "cap_usd": 10, "max_cap_usd": 100})).await;
    let key = key.idempotent("the order");
    let refusal = key.post("/jobs", order()).await.refused(403, "cap_reached");
    (key, Link::from(node, &refusal["next"]))
}

#[tokio::test]
async fn once_the_buyer_raises_the_cap_the_refused_order_goes_through() {
    let node = Setup::new().no_simulate().start().await;
    let ((key, link), (_, others)) =
        (capped(&node, json!({})).await, capped(&node, json!({})).await);
    assert_has(
        &link.get().await.expect(200),
        json!({"cap_usd": 10, "can_raise": true, "needs_code": false}),
    );
    let raise = json!({"cap_usd": 60});
    key.post(&link.path, raise.clone()).await.refused(403, "not_allowed");
    Link { path: link.path.clone(), ..others }
        .post("", raise.clone())
        .await
        .refused(404, "not_found");
    let prolonged = format!("{}?t={}0", link.path, link.token);
    node.anonymous.post(&prolonged, raise.clone()).await.refused(401, "key_invalid");
    link.post("", json!({"cap_usd": 100.01})).await.refused(400, "input_invalid");
    link.post("", raise).await.expect(200);
    link.post("", json!({"cap_usd": 100})).await.refused(410, "link_expired");
    key.order(order()).await;
}

#[tokio::test]
async fn in_live_mode_it_takes_a_code_mailed_to_the_address_on_record() {
    let mut mailbox = Mailbox::start().await;
    let node = Setup::new().env("JOBLEDGER_SMTP_URL", &mailbox.url).serve().await;
    let raise = json!({"cap_usd": 60});
    let (_, unreachable) = capped(&node, json!({})).await;
    assert_eq!(unreachable.get().await.expect(200)["can_raise"], false);
    unreachable.post("", raise.clone()).await.refused(403, "not_allowed");

    let (key, link) = capped(&node, json!({"email": "sam@example.com"})).await;
    link.post("", raise.clone()).await.refused(400, "input_invalid");
    let (recipient, code) = mailed_code(&mut mailbox).await;
    assert_eq!(recipient, "sam@example.com");
    link.post("", with(raise.clone(), json!({"code": "wrong"})))
        .await
        .refused(400, "input_invalid");
    link.post("", with(raise, json!({"code": code}))).await.expect(200);
    key.order(order()).await;
}
