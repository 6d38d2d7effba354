//! Every operation against every kind of credential. The table is written out here, so that a slip in an
//! operation's declaration is a difference from it.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    account::{brand_with, sign_in_buyer},
    support::*,
};

const ANYONE: &str = "anyone";

/// Who may call, and what. A `reader` and an `auditor` are a buyer's and an operator's read-only keys,
/// and a `customer` is a buyer's session.
const TABLE: &[(&str, &str)] = &[
    (
        ANYONE,
        "account_login.get account_login.request account_login.use ask.open docs.error docs.openapi
         docs.reference file.download login.get login.request login.use service.definitions service.get
         service.list system.health system.ready",
    ),
    (
        "buyer",
        "ask.reissue file.put job.accept job.again job.agree job.cancel job.policy job.send_back
         job.signal service.order test_clock.advance test_clock.create",
    ),
    ("customer", "account_key.update consent.get consent.give"),
    ("buyer customer", "account_key.create topup.create"),
    (
        "buyer reader customer",
        "account_key.get account_key.list account_key.revoke
         account_payment.get account_payment.list balance.get
         balance.statement",
    ),
    ("buyer worker", "job.files.put"),
    ("buyer operator owner", "event.trigger job.end subscription.cancel"),
    ("buyer worker operator owner", "job.message"),
    (
        "buyer customer operator owner",
        "watch.create watch.delete watch.pause watch.ping watch.replay watch.resume watch.rotate
         watch.skip watch.update",
    ),
    (
        "buyer reader customer operator auditor owner",
        "checkpoint.get event.get event.list event.proof event.stream job.get job.list job.proof
         subscription.get subscription.list test_clock.get tlog.checkpoint tlog.consistency tlog.key
         tlog.keys watch.deliveries watch.delivery watch.get watch.list",
    ),
    ("buyer reader customer worker operator auditor owner", "job.files.get job.thread"),
    ("buyer reader customer worker operator auditor owner member party", "file.get"),
    (
        "buyer reader customer operator auditor owner member",
        "clock.get clock.list subject.get subject.list",
    ),
    // The rule then refuses all but the clock's owner.
    ("buyer customer operator auditor owner member", "clock.ack clock.choose clock.satisfy"),
    ("worker", "work.claim work.complete work.fail work.heartbeat work.requote"),
    (
        "operator owner",
        "buyer.create buyer.erase buyer.update entry.record job.erase job.refund key.create key.revoke
         key.update payment.record payment.void",
    ),
    (
        "operator auditor owner",
        "balance.list balance.prepaid balance.trial buyer.balances buyer.get buyer.jobs buyer.list
         caller.get hold.list job.ending job.export job.ledger job.search key.get key.list log.list
         payment.get payment.list receivable.list session.holders statement.get system.metrics
         task.list_all total.get transfer.list watch.lag",
    ),
    (
        "owner",
        "clock.assign login.issue member.create member.get member.list member.remove member.update
         session.list session.revoke",
    ),
    ("owner member", "job.approve job.return task.complete task.get task.list"),
    ("owner member customer", "session.end session.get"),
    (
        "party",
        "ask.code ask.delegate ask.files.get ask.revoke key.cap key.code key.raise topup.checkout
         topup.get topup.pretend",
    ),
    ("party delegate", "ask.complete ask.files.put"),
    ("party owner", "ask.get"),
];

/// What an OAuth access token may call, of all that the buyer's key may.
const CONNECTED: &str = "ask.reissue clock.get clock.list event.list event.stream event.trigger file.get
    file.put job.accept job.again job.agree job.cancel job.end job.files.get job.files.put job.get job.list
    job.message job.policy job.send_back job.signal job.thread service.order subject.get
    subscription.cancel subscription.get subscription.list test_clock.advance test_clock.create";

async fn credentials(node: &Node, mailbox: &mut Mailbox) -> Vec<(&'static str, Client)> {
    let email = "ann@example.com";
    let (id, buyer) = node.new_buyer(json!({"email": email})).await;
    let signer = json!({"name": "Sam", "email": "sam@example.com"});
    let order = json!({"service": "signed", "client": signer, "max_usd": 1});
    let job = buyer.order(order.clone()).await;
    let link = buyer.job(&job).await["next"].clone();
    let party = buyer.with_key(text(&link["url"]).split_once("?t=").unwrap().1);
    let path = format!("/asks/{}/delegate", text(&link["arguments"]["ask"]));
    let delegated = party.post(&path, json!({})).await;
    let delegated = delegated.text().split('"').find(|it| it.starts_with("dlg_"));
    let (_, customer) = sign_in_buyer(node, mailbox, email).await;
    let connector = Connector::register(&node.anonymous, json!({})).await;
    let (_, capped) = node.new_key(json!({"buyer": id, "cap_usd": 0})).await;
    let refusal = capped.post("/jobs", order).await.refused(403, "cap_reached");
    vec![
        ("party", buyer.with_key(text(&refusal["next"]["url"]).split_once("?t=").unwrap().1)),
        ("connected", connector.with(&connector.connect(&customer, 5).await)),
        ("nobody", node.anonymous.clone()),
        ("delegate", buyer.with_key(delegated.unwrap())),
        ("party", party),
        ("buyer", buyer),
        ("reader", node.new_key(json!({"buyer": id, "read_only": true})).await.1),
        ("customer", customer),
        ("worker", node.worker.clone()),
        ("operator", node.operator.clone()),
        ("auditor", node.new_key(json!({"role": "operator", "read_only": true})).await.1),
        ("owner", node.sign_in_owner().await),
        ("member", node.new_member(json!({})).await.1),
    ]
}

#[tokio::test]
async fn each_operation_takes_the_credentials_that_the_table_gives_it_and_no_other() {
    let mut mailbox = Mailbox::start().await;
    let service = "name = 'Signed'\nprice = 1\n\
                   steps = [{ id = 'sign', do = 'ask', to = 'sign', party = 'client' }, { id = 'w', do = 'work' }]\n\
                   [input]\nclient = 'person'";
    let setup = brand_with("", &mailbox).service("signed", service);
    let node = setup.arg("--test").no_simulate().serve().await;
    let credentials = credentials(&node, &mut mailbox).await;
    let rows =
        TABLE.iter().flat_map(|(who, names)| names.split_whitespace().map(move |it| (it, *who)));
    let mut table = BTreeMap::from_iter(rows);
    let (head, declared) = (node.head_seq().await, node.setup.run(&["operations", "--json"]).await);

    for operation in serde_json::from_str::<Vec<Value>>(&declared.succeeded()).unwrap() {
        let name = text(&operation["name"]);
        let allowed = table.remove(name).unwrap_or_else(|| panic!("add {name} to the table"));
        let method = Method::from_bytes(text(&operation["method"]).as_bytes()).unwrap();
        // An unknown argument stops a call just after the check of its caller.
        let path = text(&operation["path"]).replace(['{', '}'], "") + "?unknown=1";
        for (who, client) in &credentials {
            let answer = Answer::to(client.request(method.clone(), &path)).await.unwrap();
            let is_kept_out = answer.json["code"] == "key_missing"
                || (answer.status == 403 && answer.text().contains("takes these credentials"));
            let may = allowed == ANYONE
                || allowed.split(' ').any(|it| it == *who)
                || (*who == "connected" && CONNECTED.split_whitespace().any(|it| it == name));
            assert_eq!(!is_kept_out, may, "{who} at {name}: {}", answer.text());
            assert_ne!(answer.json["code"], "key_invalid", "{who} at {name}");
        }
    }
    assert!(table.is_empty(), "there is no {table:?}");
    assert_eq!(node.head_seq().await, head);
}
