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
    let sent = submit(&browser, &link, &fields).await;
    shows(&sent, 200, &["Your answers were sent"]);
    assert_eq!(submit(&browser, &link, &fields).await.text(), sent.text());
    let late = submit(&browser, &link, &[("answers.a", "From another tab"), fields[1]]).await;
    shows(&late, 410, &["was not recorded", "From another tab"]);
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
    let page = submit(&browser, &link, &[("do", "decline"), ("decline", "Not these terms")]).await;
    shows(&page, 410, &["was replaced", "Not these terms"]);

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
    let too_late = submit(&browser, &link, &[("do", "decline")]).await;
    shows(&too_late, 410, &["<h1>This was not recorded</h1>", "Take this back"]);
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

    let again = [("name", "Sam"), ("code", ""), ("resend", "code"), once_in(&page)];
    for _tap in 0..2 {
        shows(
            &submit(&browser, &link, &again).await,
            200,
            &["A new code was sent", "value=\"Sam\""],
        );
    }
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

    shows(&browser.get(link).await, 200, &["Needed for the order", "value=\"49\""]);
    shows(&submit(&browser, link, &[("cap_usd", "48")]).await, 400, &["at least $49"]);
    shows(&submit(&browser, link, &[("cap_usd", "lots")]).await, 400, &["value=\"lots\""]);
    shows(&submit(&browser, link, &[("cap_usd", "49.5")]).await, 200, &["Code from your email"]);
    let letter = mailbox.next().await;
    let raise = [("cap_usd", "49.5"), ("code", code_in(&letter))];
    let page = submit(&browser, link, &raise).await;
    assert_eq!(submit(&browser, link, &raise).await.text(), page.text());
    shows(&page, 200, &["Your cap was raised", "$49.50"]);
    shows(&browser.get(link).await, 410, &["already used"]);
    key.order(order_for("Sam")).await;
}

#[tokio::test]
async fn five_wrong_codes_leave_no_form_that_cannot_work() {
    let node = asking("to = 'sign', verify = 'email'").start().await;
    let link = link_of(&node, &node.buyer.order(order_for("Sam")).await).await;
    let browser = browser(&node);
    submit(&browser, &link, &[("name", "Sam")]).await.expect(200);
    for _ in 0..5 {
        submit(&browser, &link, &[("name", "Sam"), ("code", "wrong")]).await.expect(400);
    }
    let page = browser.get(&link).await;
    shows(&page, 200, &["no code works now", "Decline"]);
    assert!(!page.text().contains("name=\"name\""));
}

#[tokio::test]
async fn a_reload_shows_the_same_delegated_key_and_an_answer_stays_as_typed() {
    let node =
        asking("to = 'answer', items = [{ id = 'price_usd', label = 'Price?' }]").start().await;
    let link = link_of(&node, &node.buyer.order(order_for("Sam")).await).await;
    let (browser, key_in) = (browser(&node), |page: Answer| {
        page.text().split(['<', '>']).find(|it| it.starts_with("dlg_")).unwrap().to_owned()
    });
    let page = browser.get(&link).await;
    let fields = [("do", "delegate"), ("answers.price_usd", "Half typed"), once_in(&page)];
    let made = submit(&browser, &link, &fields).await;
    shows(&made, 200, &[">Half typed<"]);
    let key = key_in(made);
    assert_eq!(key_in(submit(&browser, &link, &fields).await), key);

    submit(&browser, &link, &[("answers.price_usd", "1500.50")]).await.expect(200);
    assert_eq!(node.worker.claim(json!({})).await["results"]["ask"]["price_usd"], "1500.50");
}

#[tokio::test]
async fn the_page_says_what_declining_costs() {
    let steps = "steps = [{ id = 'before', do = 'ask', to = 'consent' }, \
        { id = 'file', do = 'submit' }, { id = 'after', do = 'ask', to = 'consent' }]";
    let node = selling(steps).start().await;
    let (job, browser) = (node.buyer.order(order_for("Sam")).await, browser(&node));
    let link = link_of(&node, &job).await;
    shows(&browser.get(&link).await, 200, &["Nothing is charged"]);
    submit(&browser, &link, &[("agree", "on")]).await.expect(200);
    let claim = node.worker.claim(json!({})).await;
    let stale = submit(&browser, &link, &[("do", "revoke"), ("cost", "0")]).await;
    shows(&stale, 409, &["This was not recorded", "full price of $49"]);
    node.worker.work(&claim, "complete", json!({"receipt": {"reference": "R"}})).await.expect(200);

    let link = link_of(&node, &job).await;
    shows(&browser.get(&link).await, 200, &["You will still be charged its full price of $49"]);
    let page = browser.get(&link).await;
    for _tap in 0..2 {
        shows(
            &submit(&browser, &link, &[("do", "decline"), once_in(&page)]).await,
            200,
            &["You declined"],
        );
    }
    let late = submit(&browser, &link, &[("do", "decline"), ("decline", "Another reason")]).await;
    shows(&late, 410, &["This was not recorded", "Another reason"]);
    assert_eq!(node.buyer.job(&job).await["payment"]["charged_usd"], 49);
}

#[tokio::test]
async fn a_grant_that_has_run_out_says_so_and_offers_no_revoking() {
    let node = asking("to = 'grant', scope = 'File it', lasts = '1ms'").start().await;
    let link = link_of(&node, &node.buyer.order(order_for("Sam")).await).await;
    submit(&browser(&node), &link, &[("agree", "on")]).await.expect(200);
    let page = browser(&node).get(&link).await;
    shows(&page, 200, &["Your permission has ended"]);
    assert!(!page.text().contains("Revoke"));
}

#[tokio::test]
async fn a_date_that_sets_a_clock_has_a_date_field_and_must_be_ahead() {
    let service = "name = 'S'\nprice = 49\nsubject = { kind = 'mark', key = 'serial' }
        steps = [{ id = 'ask', do = 'ask', to = 'answer', items = [{ id = 'by', label = 'When?' }] },
                 { id = 'reply', do = 'clock', label = 'Reply', due = 'ask.by' },
                 { id = 'work', do = 'work' }]\n[input]\nserial = 'text'";
    let node = Setup::new().service("s", service).start().await;
    let job = node.buyer.order(json!({"service": "s", "serial": "1", "max_usd": 49})).await;
    let (link, browser) = (link_of(&node, &job).await, browser(&node));
    let page = submit(&browser, &link, &[("answers.by", "2020-03-31")]).await;
    shows(&page, 400, &["type=\"date\" value=\"2020-03-31\"", "This is in the past"]);
    shows(&submit(&browser, &link, &[("answers.by", "2120-03-31")]).await, 200, &["were sent"]);
}
