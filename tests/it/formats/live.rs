//! A ledger in live mode: a buyer pays, raises a cap with a mailed code, and gets one translation.
//! Then the ledger is restored from a backup.

use super::*;
use crate::{
    people::{Link, mailed_code},
    support::{Backup, Mailbox, order, with},
};

pub(super) async fn tell(schema: String) -> (Node, Kept) {
    let files = ["brand.toml", "services/translation.toml"];
    let mut kept = Kept { is_live: true, ..Kept::new(schema, "lingua", &files) };
    let mut mailbox = Mailbox::start().await;
    let setup = kept.setup().env("JOBLEDGER_SCHEMA", &kept.schema);
    let mut node = setup.env("JOBLEDGER_SMTP_URL", &mailbox.url).serve().await;
    let operator = &node.operator;

    let company = call(operator, "/owner/buyers", json!({"name": "Example Company"})).await;
    let path = format!("/owner/buyers/{}", text(&company["id"]));
    call(operator, &path, json!({"email": "company@example.com"})).await;
    call(operator, &format!("{path}/payments"), json!({"amount_usd": 100})).await;
    let (id, buyer) = node.new_key(json!({"buyer": company["id"], "cap_usd": 10})).await;
    call(operator, &format!("/owner/keys/{id}"), json!({"max_cap_usd": 500})).await;

    let order = with(order(), json!({"document": kept.put_file(&buyer).await, "key": "first"}));
    let refusal = buyer.post("/jobs", order.clone()).await.refused(403, "cap_reached");
    let link = Link::from(&node, &refusal["next"]);
    link.post("/code", json!({})).await.expect(200);
    let (_, code) = mailed_code(&mut mailbox).await;
    link.post("", json!({"cap_usd": 100, "code": "wrong"})).await.expect(400);
    link.post("", json!({"cap_usd": 100, "code": code})).await.expect(200);

    let job = buyer.order(order.clone()).await;
    node.deliver().await;
    buyer.act(&job, "accept", json!({})).await.expect(200);
    kept.keyed_order = (order, job);
    for (holder, client) in [("buyer", &buyer), ("operator", operator)] {
        kept.credentials.insert(holder.into(), client.key.clone().unwrap());
    }
    kept.issue_keys(&node).await;

    node.terminate().await;
    Backup::of(database_url(), &kept.schema).await.restore(database_url()).await;
    node.restart().await;
    (node, kept)
}
