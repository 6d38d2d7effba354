//! A party's link: who is shown it, what it opens, and when it stops.

use sha2::{Digest, Sha256};

use super::*;
use crate::support::{assert_has, order, with};

const SIGNED: &str = "steps = [{ id = 'draft', do = 'work' }, { id = 'sign', do = 'ask', \
    to = 'sign', party = 'client', verify = 'email', shows = ['draft.terms'] }]";

#[tokio::test]
async fn a_job_hands_its_link_to_the_buyer_and_the_answers_to_the_worker() {
    let node = Setup::new().no_simulate().start().await;
    let order = with(order(), json!({"service": "filed-translation", "max_usd": 100}));
    let job = node.buyer.post("/jobs", order).await.expect(202);
    let (id, next) = (text(&job["id"]), &job["next"]);
    let item = json!({"id": "terms", "label": "Which terms stay in English?", "status": "open"});
    let http = format!("GET {}", text(&next["url"]));
    assert_has(
        next,
        json!({"party": "buyer", "to": "answer", "items": [item], "tool": null, "http": http}),
    );
    let refusal = node.buyer.act(id, "accept", json!({})).await.refused(403, "needs_the_party");
    assert_has(&refusal, json!({"param": next["arguments"]["ask"], "next": next}));
    assert_eq!(
        refusal["reason"],
        "glossary waits on the buyer to answer. Only they can, through their own link. \
         Hand them the link in next."
    );

    let (link, head) = (Link::from(&node, next), node.head_seq().await);
    assert_has(&link.get().await.expect(200), json!({"brand": "lingua", "needs_code": false}));
    assert_eq!(node.head_seq().await, head);
    let agent = node.anonymous.with_header("x-services-test-dlg", "dlg_any");
    let answers = json!({"terms": {"$quote": "1/input"}});
    let done = agent.post(&link.path, json!({"answers": answers})).await.expect(200);
    assert_has(&done, json!({"status": "completed", "completed": {"by": "agent"}}));
    assert_eq!(link.get().await.expect(200)["answers"], answers);
    assert_eq!(node.worker.claim(json!({})).await["results"]["glossary"], answers);
}

#[tokio::test]
async fn a_signature_takes_the_mailed_code_and_no_secret_is_stored_or_shown_to_the_seller() {
    let mut mailbox = Mailbox::start().await;
    let setup = selling(SIGNED).env("JOBLEDGER_SMTP_URL", &mailbox.url).env("RUST_LOG", "debug");
    let node = setup.start().await;
    let job = node.buyer.order(order_of_a()).await;
    let old = Link::of(&node, &job).await;
    let refusal = node.buyer.act(&job, "accept", json!({})).await.refused(403, "needs_the_party");
    assert!(text(&refusal["reason"]).starts_with("sign waits on Ada <script> to sign."));
    assert_eq!(
        (&refusal["next"]["party"], &node.buyer.job(&job).await["next"]["party"]),
        (&ada(), &ada())
    );
    let signature = json!({"name": "Ada"});
    let agent = node.anonymous.with_header("x-services-test-dlg", "dlg_any");
    agent.post(&old.path, signature.clone()).await.refused(403, "needs_the_party");

    let reissued =
        node.buyer.idempotent("k").post(&format!("{}/reissue", old.path), json!({})).await;
    let link = Link::from(&node, &reissued.expect(200)["next"]);
    for answer in [old.get().await, old.post("", signature.clone()).await] {
        assert!(text(&answer.refused(410, "link_expired")["reason"]).contains("replaced"));
    }
    assert_eq!(
        link.post("", signature.clone()).await.refused(400, "input_invalid")["param"],
        "code"
    );
    let (recipient, code) = mailed_code(&mut mailbox).await;
    assert!(recipient == "ada@example.com" && mailbox.is_empty());
    let with_code = |code: &str| with(signature.clone(), json!({"code": code}));
    link.post("", with_code("wrong")).await.refused(400, "input_invalid");
    let mut sellers_view = node.operator.get("/jobs").await.text().to_owned();
    sellers_view += node.sign_in_owner().await.get(&link.path).await.text();

    let ask = link.get().await.expect(200);
    link.post("", with_code(&format!(" {} {}", &code[..3], &code[3..]))).await.expect(200);
    let used = link.post("", with_code(&code)).await.refused(410, "link_expired");
    assert!(text(&used["reason"]).contains("already used"));

    let statement: Value = ["items", "choices", "scope", "lasts", "shown"]
        .into_iter()
        .map(|it| (it, ask[it].clone()))
        .collect();
    assert_eq!(statement["shown"], json!({"draft.terms": "A simulated terms."}));
    let events = node.buyer.job_events(&job).await;
    assert_eq!(events.iter().filter(|it| it["type"] == "ask.code_refused").count(), 1);
    let record = json!({
        "by": "party", "name": "Ada", "party": "client", "verified": "email", "address_by": "buyer",
        "shown_sha256": hex::encode(Sha256::digest(statement.to_string())),
    });
    assert_has(&events.iter().find(|it| it["type"] == "ask.completed").unwrap()["data"], record);

    let everything =
        [sellers_view, json!(events).to_string(), node.output(), dump(&node).await].concat();
    for token in [old.token, link.token] {
        assert!(!everything.contains(&token[token.len() - 32..]));
    }
    assert!(
        !everything.contains(&format!("\"{code}\"")) && !everything.contains(&format!(" {code}"))
    );
}

/// Every row of every table, as text.
async fn dump(node: &Node) -> String {
    let (sql, mut all) = (node.setup.sql().await, String::new());
    let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema";
    for table in sql.query(tables, &[]).await.unwrap() {
        let rows = format!("SELECT t::text FROM {} t", table.get::<_, &str>(0));
        all.extend(sql.query(&rows, &[]).await.unwrap().iter().map(|row| row.get::<_, String>(0)));
    }
    assert!(all.contains("ask.completed"));
    all
}

#[tokio::test]
async fn known_email_mails_the_sellers_record_and_never_the_orders_address() {
    let mut mailbox = Mailbox::start().await;
    let known = SIGNED.replace("'email'", "'known_email'");
    let node = selling(&known).env("JOBLEDGER_SMTP_URL", &mailbox.url).start().await;
    let link = Link::of(&node, &node.buyer.order(order_of_a()).await).await;
    assert_eq!(link.post("/code", json!({})).await.expect(200)["sent_to"], "b…@example.com");
    assert_eq!(mailed_code(&mut mailbox).await.0, "buyer@example.com");
}

#[tokio::test]
async fn a_hosted_ledger_takes_a_real_delegated_key_and_keeps_each_links_retries_apart() {
    let steps = "steps = [{ id = 'q', do = 'ask', to = 'answer', items = [{ id = 'a', label = 'A?' }] }, \
        { id = 'sign', do = 'ask', to = 'sign' }, { id = 'w', do = 'work' }]";
    let node = selling(steps).arg("--test").serve().await;
    let (job, other) = (node.buyer.order(order_of_a()).await, node.buyer.order(order_of_a()).await);
    let (link, answers) = (Link::of(&node, &job).await, json!({"answers": {"a": "Yes."}}));
    let stand_in = node.anonymous.with_header("x-services-test-dlg", "dlg_any");
    stand_in.post(&link.path, answers.clone()).await.refused(401, "key_invalid");
    let cut_short = format!("{}?t={}", link.path, &link.token[..link.token.len() - 1]);
    node.anonymous.get(&cut_short).await.refused(401, "key_invalid");
    let key_in_url = format!("/jobs?t={}", node.buyer.key.as_ref().unwrap());
    node.anonymous.get(&key_in_url).await.refused(401, "key_invalid");

    let key = link.post("/delegate", json!({})).await.expect(200);
    let agent = node.anonymous.with_key(text(&key["secret"]));
    let retrying = agent.idempotent("k");
    let first = retrying.post(&link.path, answers.clone()).await.expect(200);
    assert_eq!(retrying.post(&link.path, answers.clone()).await.expect(200), first);
    let to_sign = Link::of(&node, &job).await.path;
    agent.post(&to_sign, json!({"name": "Ada"})).await.refused(403, "needs_the_party");
    let others = Link { client: node.anonymous.idempotent("k"), ..Link::of(&node, &other).await };
    others.post("", answers).await.expect(200);
    Link { path: others.path, ..link }.get().await.refused(404, "not_found");
}

#[tokio::test]
async fn a_worker_sees_a_grant_only_while_it_holds() {
    let steps = "steps = [{ id = 'long', do = 'ask', to = 'grant', scope = 'Read', lasts = '1d' }, \
        { id = 'brief', do = 'ask', to = 'grant', scope = 'Write', lasts = '1ms' }, { id = 'w', do = 'work' }]";
    let node = selling(steps).no_simulate().start().await;
    let job = node.buyer.order(order_of_a()).await;
    for _ in 0..2 {
        Link::of(&node, &job).await.post("", json!({"agree": true})).await.expect(200);
    }
    node.buyer.job_when(&job, "working").await;
    let results = &node.worker.claim(json!({})).await["results"];
    assert_eq!(results, &json!({"long": {"agree": true, "scope": "Read"}}));
}
