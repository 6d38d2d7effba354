//! Members, sign-in links and sessions.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

/// `serve` has no built-in brand.
fn with_a_brand() -> Setup {
    Setup::new().service("review", "name = 'Review'\nprice = 1\n[input]")
}

async fn link_for(owner: &Client, member: &str) -> String {
    let link = owner.post(&format!("/owner/members/{member}/login"), json!({})).await.expect(201);
    path_of(&link["url"]).to_owned()
}

#[tokio::test]
async fn a_printed_link_opens_one_owners_session_however_many_race_for_it() {
    let node = Setup::new().start().await;
    let link = node.setup.run(&["login", "--data", node.data_dir.to_str().unwrap()]).await;
    let link = json!(link.succeeded());
    assert!(text(&link).starts_with(&node.url), "{link}");
    let (path, head) = (path_of(&link), node.head_seq().await);

    assert_has(&node.anonymous.get(path).await.expect(200), json!({"role": "owner"}));
    let cut_short = &path[..path.len() - 1];
    node.anonymous.post(cut_short, json!({})).await.refused(401, "key_invalid");
    assert_eq!(node.head_seq().await, head);

    // An idempotency key does not make the link work twice.
    let racer = node.anonymous.idempotent("same");
    let answers = join_all((0..8).map(|_| racer.post(path, json!({})))).await;
    let (won, lost): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 200);
    assert_eq!(won.len(), 1);
    lost.iter().for_each(|answer| drop(answer.refused(410, "link_expired")));

    let token = text(&won[0].json["token"]);
    assert!(token.starts_with("ses_"));
    let owner = node.anonymous.with_key(token);
    let session = owner.get("/session").await.expect(200);
    assert_has(&session, json!({"role": "owner", "issued_by": {"via": "database"}, "token": null}));
    owner.post("/owner/buyers", json!({})).await.expect(201);

    let log = node.setup.sql().await;
    let log = log.query_one("select string_agg(concat(record, content), '') from events", &[]);
    let log = log.await.unwrap().get::<_, String>(0) + &node.output();
    for secret in [&token[36..], path.rsplit_once('=').unwrap().1] {
        assert!(!log.contains(secret));
    }
}

#[tokio::test]
async fn no_api_key_can_obtain_or_stop_a_session() {
    let node = Setup::new().start().await;
    let (member, session) = node.new_member(json!({})).await;
    let id = text(&session.get("/session").await.expect(200)["id"]).to_owned();
    for key in [&node.operator, &node.worker, &node.buyer, &session] {
        for path in [
            "/owner/members".to_owned(),
            format!("/owner/members/{member}"),
            format!("/owner/members/{member}/login"),
            format!("/owner/sessions/{id}/revoke"),
        ] {
            key.post(&path, json!({})).await.refused(403, "not_allowed");
        }
    }
    for role in ["owner", "member"] {
        let refused = node.operator.post("/owner/keys", json!({"role": role})).await;
        refused.refused(400, "input_invalid");
    }
    node.operator.post(&format!("/owner/keys/{id}/revoke"), json!({})).await.expect(404);
    session.get("/owner/keys").await.refused(403, "not_allowed");
}

#[tokio::test]
async fn a_members_session_says_who_issued_it_and_stops_on_every_node() {
    let setup = Setup::new();
    let (node, other) = (setup.start().await, setup.start().await);
    let owner = node.sign_in_owner().await;
    let fields = json!({"name": "Sam", "credentials": [" Attorney", "attorney", "notary"]});
    let member = owner.post("/owner/members", fields).await.expect(201);
    let (id, owners) = (text(&member["id"]), owner.get("/session").await.expect(200));

    let mut sessions = Vec::new();
    for _ in 0..3 {
        sessions.push(sign_in(&other, &link_for(&owner, id).await).await);
    }
    let [ended, revoked, removed] = &sessions[..] else { unreachable!() };
    let shown = revoked.get("/session").await.expect(200);
    assert_has(
        &shown,
        json!({"role": "member", "member": id, "name": "Sam", "credentials": ["attorney", "notary"],
               "issued_by": {"via": "owner", "session": owners["id"]}}),
    );

    ended.post("/session/end", json!({})).await.expect(200);
    ended.get("/session").await.refused(401, "key_invalid");
    let revoke = format!("/owner/sessions/{}/revoke", text(&shown["id"]));
    owner.post(&revoke, json!({})).await.expect(200);
    revoked.get("/session").await.refused(401, "key_invalid");

    let unused = link_for(&owner, id).await;
    removed.get("/session").await.expect(200);
    owner.post(&format!("/owner/members/{id}/remove"), json!({})).await.expect(200);
    removed.get("/session").await.refused(401, "key_invalid");
    removed.post("/session/end", json!({})).await.refused(401, "key_invalid");
    node.anonymous.post(&unused, json!({})).await.refused(410, "link_expired");
    assert!(setup.run(&["login", "--member", id]).await.failed().contains("was removed"));

    let lists = async || [owner.list("/owner/members").await, owner.list("/owner/sessions").await];
    let before = lists().await;
    setup.run(&["rebuild"]).await.succeeded();
    assert_eq!(lists().await, before);
}

#[tokio::test]
async fn the_standing_session_of_dev_is_an_owners() {
    let node = Setup::new().start().await;
    let file = std::fs::read(node.data_dir.join("credentials.json")).unwrap();
    let credentials: Value = serde_json::from_slice(&file).unwrap();
    let owner = node.anonymous.with_key(text(&credentials["owner"]));
    assert_has(&owner.get("/session").await.expect(200), json!({"expires_at": null}));
    owner.post("/owner/members", json!({"name": "Sam"})).await.expect(201);
}

#[tokio::test]
async fn a_cookie_holds_a_session_but_not_for_another_sites_post() {
    let node = with_a_brand().serve().await;
    let cookie = |client: Client| {
        let cookie = format!("theme=dark; jobledger_session={}", client.key.unwrap());
        node.anonymous.with_header("cookie", &cookie)
    };
    let browser = cookie(node.sign_in_owner().await);
    for (header, value, status) in [
        ("sec-fetch-site", "same-origin", 201),
        ("origin", &node.url, 201),
        ("sec-fetch-site", "cross-site", 403),
        ("sec-fetch-site", "same-site", 403),
        ("origin", "https://example.com", 403),
        ("origin", "null", 403),
    ] {
        let browser = browser.with_header(header, value);
        browser.post("/owner/buyers", json!({})).await.expect(status);
        browser.get("/session").await.expect(200);
    }
    cookie(node.operator.clone()).get("/jobs").await.refused(401, "key_missing");
}

#[tokio::test]
async fn a_member_asks_for_a_link_by_mail_and_a_stranger_learns_nothing() {
    let mut mailbox = Mailbox::start().await;
    let setup = with_a_brand().env("JOBLEDGER_SMTP_URL", &mailbox.url);
    let node = setup.env("JOBLEDGER_MAIL_FROM", "Lingua <desk@example.com>").serve().await;
    let (id, _) = node.new_member(json!({"email": "sam@example.com"})).await;
    for email in ["nobody@example.com", " Sam@Example.com "] {
        let asked = node.anonymous.post("/login", json!({"email": email})).await.expect(202);
        assert_eq!(asked, json!({"type": "OK", "object": "login_request", "email": email.trim()}));
    }
    let letter = mailbox.next().await;
    assert_eq!(letter.to, ["sam@example.com"]);
    assert!(letter.headers.contains("From: Lingua <desk@example.com>"), "{letter:?}");
    let session = sign_in(&node, letter.link()).await.get("/session").await.expect(200);
    assert_has(&session, json!({"member": id, "issued_by": {"via": "mail"}}));
    assert!(mailbox.is_empty());
}

#[tokio::test]
async fn with_no_mail_server_dev_prints_the_mail_and_serve_says_so() {
    let (setup, asking) = (with_a_brand(), json!({"email": "sam@example.com"}));
    let dev = setup.start().await;
    dev.new_member(asking.clone()).await;
    dev.anonymous.post("/login", asking.clone()).await.expect(202);
    let printed = async || dev.output().lines().find(|it| it.contains("/login/")).map(String::from);
    sign_in(&dev, &eventually("the mail to be printed", printed).await).await;

    let served = setup.arg("--test").serve().await;
    let refusal = served.anonymous.post("/login", asking).await.refused(403, "not_allowed");
    assert!(text(&refusal["reason"]).contains("JOBLEDGER_SMTP_URL"));
}

#[tokio::test]
async fn a_mistaken_mail_setting_stops_the_start_and_is_not_echoed() {
    let setup = Setup::new().env("JOBLEDGER_SMTP_URL", "imap://sam:hunter2@127.0.0.1");
    let output = setup.refuses_to("dev").await;
    assert!(output.contains("JOBLEDGER_SMTP_URL") && !output.contains("hunter2"), "{output}");
}
