//! From an email address to a session.

use futures_util::future::join_all;

use super::*;
use crate::pages::{browser, shows, submit};

const ANN: &str = "ann@example.com";
const OPEN: &str = "signup = 'open'";

#[tokio::test]
async fn a_stranger_who_proves_an_address_becomes_a_prepaid_buyer_and_nothing_is_logged_before() {
    let mut mailbox = Mailbox::start().await;
    // In test mode, where the seller's own buyers have no credit limit.
    let node = brand_with(OPEN, &mailbox).arg("--test").serve().await;
    let head = node.head_seq().await;
    let link = mailed_link(&node, &mut mailbox, ANN).await;
    assert_has(&node.anonymous.get(&link).await.expect(200), json!({"email": ANN, "buyers": []}));
    node.anonymous.post(&link[..link.len() - 2], json!({})).await.refused(401, "key_invalid");
    let other = mailed_link(&node, &mut mailbox, "bo@example.com").await;
    let crossed =
        format!("{}?{}", other.split_once('?').unwrap().0, link.split_once('?').unwrap().1);
    node.anonymous.post(&crossed, json!({})).await.refused(401, "key_invalid");
    assert_eq!(node.head_seq().await, head);

    let tap = json!({"name": "Ann's Books", "retry_secret": "first"});
    let session = node.anonymous.post(&link, tap.clone()).await.expect(200);
    assert_has(
        &session,
        json!({"role": "buyer", "name": "Ann's Books", "issued_by": {"via": "mail"}}),
    );
    assert_eq!(node.anonymous.post(&link, tap).await.expect(200), session);
    node.anonymous.post(&link, json!({"retry_secret": "other"})).await.refused(410, "link_expired");
    node.anonymous.get(&link).await.refused(410, "link_expired");
    assert_eq!(node.head_seq().await, head + 2);

    let buyer = node.operator.get(&format!("/owner/buyers/{}", text(&session["buyer"]))).await;
    assert_has(&buyer.expect(200), json!({"email": ANN, "credit_limit_usd": 0}));
    let ann = node.anonymous.with_key(text(&session["token"]));
    let key = ann.post("/account/keys", json!({})).await.expect(201);
    ann.with_key(text(&key["secret"])).post("/jobs", note()).await.refused(403, "funds_short");
    assert_eq!(sign_in_buyer(&node, &mut mailbox, "ANN@example.com").await.0, session["buyer"]);
}

#[tokio::test]
async fn links_that_race_on_two_nodes_make_one_buyer_for_each_address() {
    let mut mailbox = Mailbox::start().await;
    let setup = brand_with(OPEN, &mailbox);
    let nodes = [setup.serve().await, setup.serve().await];
    let before = nodes[0].operator.list("/owner/buyers").await.len();
    let mut uses = Vec::new();
    for number in 0..12 {
        let (node, email) = (&nodes[number % 2], format!("{}@example.com", number / 4));
        let link = mailed_link(node, &mut mailbox, &email).await;
        uses.push(async move { node.anonymous.post(&link, json!({})).await.expect(200) });
    }
    for same in join_all(uses).await.chunks(4) {
        assert!(same.iter().all(|it| it["buyer"] == same[0]["buyer"]), "{same:?}");
    }
    assert_eq!(nodes[0].operator.list("/owner/buyers").await.len(), before + 3);
}

#[tokio::test]
async fn by_default_only_a_recorded_address_is_mailed_and_no_answer_says_which_that_is() {
    let mut mailbox = Mailbox::start().await;
    let node = brand_with("", &mailbox).serve().await;
    let (id, _) = node.new_buyer(json!({"email": ANN})).await;
    let ask = async |email: &str| {
        let mut answers = Vec::new();
        for _ in 0..6 {
            let answer = node.anonymous.post("/account/sign-in", json!({"email": email})).await;
            let said = [&answer.json["takes_signups"], &answer.json["code"]].map(Value::clone);
            answers.push((answer.status, said));
        }
        answers
    };
    let (for_a_stranger, for_a_buyer) = (ask("eve@example.com").await, ask(ANN).await);
    assert_eq!(for_a_stranger, for_a_buyer);
    assert_eq!(Vec::from_iter(for_a_buyer.iter().map(|it| it.0)), [202, 202, 202, 202, 202, 429]);
    for _ in 0..5 {
        let letter = mailbox.next().await;
        assert_eq!(letter.to, [ANN]);
        let session = node.anonymous.post(path_of(&json!(letter.link())), json!({})).await;
        assert_eq!(session.expect(200)["buyer"], id);
    }
    assert!(mailbox.is_empty());
}

#[tokio::test]
async fn a_link_opens_only_a_buyer_that_has_its_address_when_it_is_used() {
    let mut mailbox = Mailbox::start().await;
    let node = brand_with("", &mailbox).serve().await;
    let (first, _) = node.new_buyer(json!({"name": "First", "email": ANN})).await;
    let (second, _) = node.new_buyer(json!({"name": "Second", "email": "Ann@Example.com"})).await;
    let (other, _) = node.new_buyer(json!({"email": "bo@example.com"})).await;
    let link = mailed_link(&node, &mut mailbox, ANN).await;
    let offered = node.anonymous.get(&link).await.expect(200);
    assert_eq!(
        offered["buyers"],
        json!([{"id": second, "name": "Second"}, {"id": first, "name": "First"}])
    );
    for choice in [json!({}), json!({"buyer": other})] {
        assert_eq!(
            node.anonymous.post(&link, choice).await.refused(400, "input_invalid")["param"],
            "buyer"
        );
    }
    assert_eq!(
        node.anonymous.post(&link, json!({"buyer": first})).await.expect(200)["buyer"],
        first
    );

    let link = mailed_link(&node, &mut mailbox, "bo@example.com").await;
    let moved = json!({"email": "cy@example.com"});
    node.operator.post(&format!("/owner/buyers/{other}"), moved).await.expect(200);
    node.anonymous.get(&link).await.refused(403, "not_allowed");
    node.anonymous.post(&link, json!({})).await.refused(403, "not_allowed");
}

#[tokio::test]
async fn setting_an_address_again_stops_the_links_that_were_mailed_to_it() {
    let mut mailbox = Mailbox::start().await;
    let node = brand_with(OPEN, &mailbox).serve().await;
    let (id, _) = sign_in_buyer(&node, &mut mailbox, ANN).await;
    let link = mailed_link(&node, &mut mailbox, ANN).await;
    node.operator.post(&format!("/owner/buyers/{id}"), json!({"email": ANN})).await.expect(200);
    node.anonymous.post(&link, json!({})).await.refused(410, "link_expired");
    assert_eq!(sign_in_buyer(&node, &mut mailbox, ANN).await.0, id);
}

#[tokio::test]
async fn the_spellings_of_one_mailbox_share_its_buyer_and_its_limit() {
    let mut mailbox = Mailbox::start().await;
    let node = brand_with(OPEN, &mailbox).serve().await;
    let (id, _) = node.new_buyer(json!({"email": "ann@bücher.example"})).await;
    let ask = async |email| node.anonymous.post("/account/sign-in", json!({"email": email})).await;
    // A browser sends the second.
    for email in [
        "ann@bücher.example",
        "ann@xn--bcher-kva.example",
        "Ann@BÜCHER.example",
        "ann@ｂücher.example",
        "ann@büｃher.example",
    ] {
        ask(email).await.expect(202);
        let link = json!(mailbox.next().await.link());
        assert_eq!(node.anonymous.post(path_of(&link), json!({})).await.expect(200)["buyer"], id);
    }
    ask("ann@bücｈer.example").await.refused(429, "rate_limited");
    ask("\"ann\"@bücher.example").await.refused(400, "input_invalid");
}

#[tokio::test]
async fn a_link_returns_only_to_a_page_of_the_buyers() {
    let mut mailbox = Mailbox::start().await;
    let node = brand_with(OPEN, &mailbox).serve().await;
    let ask = async |page: &str| {
        node.anonymous.post("/account/sign-in", json!({"email": ANN, "return_to": page})).await
    };
    for page in [
        "//example.com",
        "https://example.com/account",
        "/accounts",
        "/account/../console",
        "/account?a b",
    ] {
        assert_eq!(ask(page).await.refused(400, "input_invalid")["param"], "return_to");
    }
    let form = [("email", ANN), ("return_to", "//example.com")];
    let page = submit(&browser(&node), "/account/sign-in", &form).await;
    shows(&page, 400, &["not one to come back to", "Sign in without it"]);
    ask("/account/keys?a=%2F").await.expect(202);
    let link = json!(mailbox.next().await.link());
    let session = node.anonymous.post(path_of(&link), json!({})).await.expect(200);
    assert_eq!(session["return_to"], "/account/keys?a=%2F");
}

#[tokio::test]
async fn a_call_with_no_key_is_told_where_to_get_one_and_on_an_open_brand_the_price() {
    let mailbox = Mailbox::start().await;
    let asking = with(note(), json!({"max_usd": 48}));
    let closed = brand_with("signup = 'Closed'", &mailbox).serve().await;
    let refusal = closed.anonymous.post("/jobs", asking.clone()).await.refused(401, "key_missing");
    assert_has(&refusal["next"], json!({"do": "hand_to_person", "to": "sign_in"}));
    assert_eq!(path_of(&refusal["next"]["url"]), "/account");
    assert_eq!(
        closed.anonymous.get("/owner/keys").await.refused(401, "key_missing")["next"],
        json!(null)
    );

    let open = brand_with(OPEN, &mailbox).serve().await;
    let head = open.head_seq().await;
    let offer = open.anonymous.idempotent("k").post("/jobs", asking.clone()).await.expect(200);
    assert_has(&offer, json!({"type": "OFFER", "price": {"usd": 49}, "next": {"do": "order"}}));
    let refusal = open.anonymous.post("/jobs", offer["next"]["arguments"].clone()).await;
    assert_has(&refusal.refused(401, "key_missing")["next"], json!({"to": "sign_up"}));
    open.anonymous.post("/jobs", json!({"service": "note"})).await.refused(400, "input_invalid");
    open.anonymous.with_key("sk_live_x").post("/jobs", asking).await.refused(401, "key_invalid");
    open.anonymous.get("/jobs").await.refused(401, "key_missing");
    assert_eq!(open.head_seq().await, head);
}
