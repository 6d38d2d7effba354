//! Which acts take a mailed code, and what becomes of an order whose code cannot be mailed.

use futures_util::future::join_all;

use super::*;
use crate::support::{assert_has, with};

/// Steps whose first is for the client to decide, with these keys too.
fn deciding(keys: &str) -> String {
    format!(
        "steps = [{{ id = 'go', do = 'ask', to = 'decide', choices = ['yes', 'no']{keys} }}, \
         {{ id = 'work', do = 'work' }}]"
    )
}

async fn funded(node: &Node, fields: Value) -> (String, Client) {
    node.new_buyer(with(json!({"credit_limit_usd": 1000}), fields)).await
}

async fn ordered(node: &Node, buyer: &Client) -> (String, Link) {
    let job = buyer.post("/jobs", order_of_a()).await.expect(202);
    (text(&job["id"]).into(), Link::from(node, &job["next"]))
}

#[tokio::test]
async fn in_live_mode_the_link_alone_decides_nothing_unless_the_seller_says_so() {
    let mut mailbox = Mailbox::start().await;
    let (by_default, choice) = (deciding(", party = 'client'"), json!({"choice": "yes"}));
    let node = selling(&by_default).env("JOBLEDGER_SMTP_URL", &mailbox.url).serve().await;
    let (_, buyer) = funded(&node, json!({})).await;
    let (job, link) = ordered(&node, &buyer).await;
    assert_eq!(link.post("", choice.clone()).await.refused(400, "input_invalid")["param"], "code");
    let (recipient, code) = mailed_code(&mut mailbox).await;
    assert_eq!(recipient, "ada@example.com");
    link.post("", with(choice.clone(), json!({"code": code}))).await.expect(200);
    let events = buyer.job_events(&job).await;
    let record = &events.iter().find(|it| it["type"] == "ask.completed").unwrap()["data"];
    assert_has(record, json!({"by": "party", "verified": "email", "address_by": "buyer"}));

    let (sandbox, chosen) = (selling(&by_default).arg("--test"), deciding(", verify = 'link'"));
    for setup in [sandbox, selling(&chosen)] {
        let node = setup.serve().await;
        let (_, link) = ordered(&node, &funded(&node, json!({})).await.1).await;
        assert_eq!(
            link.post("", choice.clone()).await.expect(200)["completed"]["verified"],
            "link"
        );
    }
}

#[tokio::test]
async fn a_job_keeps_its_level_and_pinning_an_old_version_avoids_no_code() {
    let mailbox = Mailbox::start().await;
    let setup = selling(&deciding(", verify = 'link'")).env("JOBLEDGER_SMTP_URL", &mailbox.url);
    let mut node = setup.serve().await;
    let (_, buyer) = funded(&node, json!({"email": "b@example.com"})).await;
    let (_, earlier) = ordered(&node, &buyer).await;
    let service = format!("name = 'A'\nprice = 49\n{}\n[input]\nclient = 'person'", deciding(""));
    node.setup.write_brand_file("services/a.toml", service);
    node.setup.write_brand_file("brand.toml", "name = 'acme'\nversion = '2026-11-01'");
    node.restart().await;

    let pinned = buyer.at(&node.url).with_header("services-version", "2026-10-25");
    let (_, later) = ordered(&node, &pinned).await;
    later.post("", json!({"choice": "yes"})).await.refused(400, "input_invalid");
    let earlier = Link { client: node.anonymous.clone(), ..earlier };
    earlier.post("", json!({"choice": "yes"})).await.expect(200);
}

#[tokio::test]
async fn an_order_whose_code_cannot_be_mailed_holds_no_money() {
    let refused = async |buyer: &Client, path: &str, body: Value, cause: &str| {
        let held = buyer.get("/balance").await.expect(200)["held_cents"].clone();
        let refusal = buyer.post(path, body).await.refused(403, "not_allowed");
        assert!(text(&refusal["reason"]).contains(cause), "{refusal}");
        assert_eq!(buyer.get("/balance").await.expect(200)["held_cents"], held);
    };
    let node = selling(&format!("per = 'month'\n{}", deciding(", party = 'client'"))).serve().await;
    refused(&funded(&node, json!({})).await.1, "/jobs", order_of_a(), "sends no mail").await;

    let mailbox = Mailbox::start().await;
    let node = selling(&deciding("")).env("JOBLEDGER_SMTP_URL", &mailbox.url).serve().await;
    let (id, buyer) = funded(&node, json!({})).await;
    let set_address = async |email: Value| {
        let path = format!("/owner/buyers/{id}");
        node.operator.post(&path, json!({"email": email})).await.expect(200);
    };
    let order = with(order_of_a(), json!({"key": "k"}));
    refused(&buyer, "/jobs", order.clone(), "no email address").await;
    set_address(json!("b@example.com")).await;
    let job = buyer.order(order.clone()).await;
    set_address(Value::Null).await;
    assert_eq!(buyer.order(order).await, job);
    refused(&buyer, &format!("/jobs/{job}/again"), json!({"max_usd": 49}), "no email address")
        .await;
}

#[tokio::test]
async fn a_burst_mails_no_more_codes_than_calls_one_by_one_would() {
    let mut mailbox = Mailbox::start().await;
    let setup = selling(&deciding(", verify = 'email'")).env("JOBLEDGER_SMTP_URL", &mailbox.url);
    let node = setup.start().await;
    let (_, link) = ordered(&node, &node.buyer).await;
    join_all((0..5).map(|_| link.post("", json!({"choice": "yes"})))).await;
    mailbox.next().await;
    assert!(mailbox.is_empty(), "acts that lack their code share one");

    let answers = join_all((0..20).map(|_| link.post("/code", json!({})))).await;
    assert_eq!(answers.iter().filter(|it| it.status == 200).count(), 9);
    for _ in 0..9 {
        mailbox.next().await;
    }
    assert!(mailbox.is_empty());
}
