use super::*;

fn asking(ask: &str) -> Setup {
    selling(&format!(
        "steps = [{{ id = 'ask', do = 'ask', {ask} }}, {{ id = 'work', do = 'work' }}]"
    ))
}

fn code_in(letter: &Letter) -> &str {
    letter.text.split_whitespace().find(|it| it.len() == 6 && it.parse::<u32>().is_ok()).unwrap()
}

#[tokio::test]
async fn opening_changes_nothing_a_mistake_keeps_what_was_typed_and_text_stays_text() {
    let items = "items = [{ id = 'a', label = 'A?' }, { id = 'b', label = 'B?' }]";
    let ask = format!("to = 'answer', party = 'client', shows = ['input'], {items}");
    let node = asking(&ask).env("JOBLEDGER_LOG", "debug").start().await;
    let job = node.buyer.order(order_for(SCRIPT)).await;
    let (link, browser, head) = (link_of(&node, &job).await, browser(&node), node.head_seq().await);

    let page = browser.get(&link).await;
    shows(&page, 200, &["Your answers are needed", "&#60;script&#62;"]);
    assert_eq!(page.header("referrer-policy"), Some("no-referrer"));
    let typed = format!("</textarea>{SCRIPT}");
    let page = submit(&browser, &link, &[("answers.a", &typed), ("answers.b", " ")]).await;
    shows(&page, 400, &[">&#60;/textarea&#62;&#60;script", "id=\"answers.b-error\""]);
    assert_eq!(node.head_seq().await, head);

    let fields = [("answers.a", "one\r\ntwo"), ("answers.b", SCRIPT)];
    shows(&submit(&browser, &link, &fields).await, 200, &["Your answers were sent"]);
    shows(&submit(&browser, &link, &fields).await, 410, &["were sent", "nothing more to do"]);
    let claim = node.worker.claim(json!({})).await;
    assert_eq!(claim["results"]["ask"], json!({"a": "one\ntwo", "b": SCRIPT}));
    assert!(!node.output().contains(link.split_once("?t=").unwrap().1));
}

#[tokio::test]
async fn a_link_that_does_not_open_says_what_to_do() {
    let node = asking("to = 'consent'").start().await;
    let job = node.buyer.order(order_for("Sam")).await;
    let (link, browser) = (link_of(&node, &job).await, browser(&node));
    let (bare, _) = link.split_once('?').unwrap();
    // Not even an owner's session stands in for the link.
    for path in [bare, &link[..link.len() - 1]] {
        shows(&node.sign_in_owner().await.get(path).await, 401, &["all of it was copied"]);
    }
    let reissue = format!("{}/reissue", bare.replace("/a/", "/asks/"));
    node.buyer.post(&reissue, json!({})).await.expect(200);
    shows(&browser.get(&link).await, 410, &["was replaced", "Ask whoever sent it"]);
    shows(&submit(&browser, &link, &[("agree", "on")]).await, 410, &["was replaced"]);

    let node = asking("to = 'consent', expires = '1s'").start().await;
    let job = node.buyer.post("/jobs", order_for("Sam")).await.expect(202);
    node.buyer.job_when(text(&job["id"]), "ended").await;
    let page = node.anonymous.get(path_of(&job["next"]["url"])).await;
    shows(&page, 410, &["expired on", "Ask whoever sent it"]);
}

#[tokio::test]
async fn a_consent_needs_its_box_ticked_and_is_revoked_from_the_same_link() {
    let node = asking("to = 'consent'").start().await;
    let job = node.buyer.order(order_for("Sam")).await;
    let (link, browser) = (link_of(&node, &job).await, browser(&node));
    shows(&submit(&browser, &link, &[]).await, 400, &["id=\"agree-error\""]);
    shows(&submit(&browser, &link, &[("agree", "on")]).await, 200, &["Take this back"]);
    shows(&submit(&browser, &link, &[("do", "revoke")]).await, 200, &["You took this back"]);
    assert_eq!(node.buyer.job(&job).await["ended_because"], "revoked");
}

#[tokio::test]
async fn a_code_is_mailed_again_on_request_and_a_name_adds_nothing_to_the_mail() {
    let mut mailbox = Mailbox::start().await;
    let setup = asking("to = 'sign', party = 'client', verify = 'email'");
    let node = setup.env("JOBLEDGER_SMTP_URL", &mailbox.url).start().await;
    let job = node.buyer.order(order_for(&format!("{SCRIPT}\r\nBcc: eve@example.com"))).await;
    let (link, browser) = (link_of(&node, &job).await, browser(&node));

    let page = submit(&browser, &link, &[("name", "Sam")]).await;
    shows(&page, 200, &["Code from your email", "value=\"Sam\""]);
    let first = mailbox.next().await;
    assert_eq!(first.to, ["sam@example.com"]);
    assert!(first.headers.contains("text/plain") && !first.headers.contains("eve@"), "{first:?}");

    let page = submit(&browser, &link, &[("name", "Sam"), ("code", ""), ("resend", "code")]).await;
    shows(&page, 200, &["Code from your email", "value=\"Sam\""]);
    let second = mailbox.next().await;
    let page = submit(&browser, &link, &[("name", "Sam"), ("code", code_in(&second))]).await;
    shows(&page, 200, &["<h1>Signed</h1>"]);
}

#[tokio::test]
async fn a_mail_server_that_is_away_costs_nothing_that_was_typed() {
    let mailbox = Mailbox::start().await;
    let setup = asking("to = 'sign', party = 'client', verify = 'email'");
    let node =
        setup.env("JOBLEDGER_SMTP_URL", &format!("{}?tls=required", mailbox.url)).start().await;
    let link = link_of(&node, &node.buyer.order(order_for("Sam")).await).await;
    let page = submit(&browser(&node), &link, &[("name", "Sam")]).await;
    shows(&page, 503, &["could not be sent", "value=\"Sam\""]);
    assert!(mailbox.is_empty());
}

#[tokio::test]
async fn a_live_cap_rises_only_with_the_mailed_code_and_its_link_works_once() {
    let mut mailbox = Mailbox::start().await;
    let service = "name = 'S'\nprice = 49\n[input]\nclient = 'person'";
    let node =
        Setup::new().service("s", service).env("JOBLEDGER_SMTP_URL", &mailbox.url).serve().await;
    let (buyer, _) =
        node.new_buyer(json!({"email": "b@example.com", "credit_limit_usd": 99})).await;
    let (_, key) = node.new_key(json!({"buyer": buyer, "cap_usd": 1, "max_cap_usd": 60})).await;
    let refusal = key.post("/jobs", order_for("Sam")).await.refused(403, "cap_reached");
    let (link, browser) = (path_of(&refusal["next"]["url"]), browser(&node));

    shows(&submit(&browser, link, &[("cap_usd", "lots")]).await, 400, &["value=\"lots\""]);
    shows(&submit(&browser, link, &[("cap_usd", "49.5")]).await, 200, &["Code from your email"]);
    let letter = mailbox.next().await;
    let page = submit(&browser, link, &[("cap_usd", "49.5"), ("code", code_in(&letter))]).await;
    shows(&page, 200, &["Your cap was raised", "$49.50"]);
    shows(&browser.get(link).await, 410, &["already used"]);
    key.order(order_for("Sam")).await;
}
