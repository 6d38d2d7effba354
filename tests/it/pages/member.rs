use reqwest::redirect::Policy;

use super::*;

/// A browser with the cookie of `session`.
fn signed_in(node: &Node, session: &Client) -> Client {
    let cookie = format!("jobledger_session={}", session.key.as_ref().unwrap());
    browser(node).with_header("cookie", &cookie)
}

/// Posts a form with these cookies, and follows no redirect.
async fn post_once(node: &Node, path: &str, cookies: &str, body: &str) -> Answer {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
    let post = client.build().unwrap().post(format!("{}{path}", node.url)).body(body.to_owned());
    Answer::to(post.header("accept", "text/html").header("cookie", cookies)).await.unwrap()
}

async fn open_task(session: &Client) -> String {
    let task = async || session.list("/member/tasks").await.pop();
    format!("/member/tasks/{}", text(&eventually("a task", task).await["id"]))
}

#[tokio::test]
async fn a_link_is_used_by_its_button_alone_and_sets_a_guarded_cookie() {
    let node = Setup::new().env("JOBLEDGER_PUBLIC_URL", "https://localhost").start().await;
    let link = json!(node.setup.run(&["login"]).await.succeeded());
    let (link, browser) = (path_of(&link), browser(&node));
    shows(&browser.get(link).await, 200, &["an owner"]);
    let elsewhere = browser.with_header("sec-fetch-site", "cross-site");
    shows(&submit(&elsewhere, link, &[]).await, 403, &["Another site"]);

    let page = browser.get(link).await;
    let tap = format!("once={}", once_in(&page).1);
    let answer = post_once(&node, link, "", &tap).await;
    let again = post_once(&node, link, "", &tap).await;
    assert_eq!(again.header("set-cookie"), answer.header("set-cookie"));
    for someone_else in ["", "once=another"] {
        post_once(&node, link, "", someone_else).await.expect(410);
    }
    let (cookie, attributes) = answer.header("set-cookie").unwrap().split_once("; ").unwrap();
    assert_eq!(attributes, "Path=/; Max-Age=86400; HttpOnly; SameSite=Lax; Secure");
    shows(&browser.get(link).await, 410, &["already been used", "Get a new link"]);

    let owner = browser.with_header("cookie", cookie);
    shows(&owner.get("/member/tasks").await, 200, &["no open tasks"]);
    submit(&owner, "/logout", &[]).await;
    for visitor in [owner, browser] {
        shows(&visitor.get("/member/tasks").await, 200, &["Mail me a link"]);
    }
}

#[tokio::test]
async fn a_review_is_returned_with_a_note_or_approved_but_not_from_another_site() {
    let node = selling("review = 'person'").start().await;
    let job = node.buyer.order(order_for(SCRIPT)).await;
    let (_, session) = node.new_member(json!({"name": SCRIPT})).await;
    let member = signed_in(&node, &session);
    let link = json!({"url": "javascript:alert(1)", "name": "Open me"});
    let work = async || {
        let claim = node.worker.claim(json!({})).await;
        node.worker.work(&claim, "complete", json!({"output": {"link": link}})).await.expect(200);
        (claim, open_task(&session).await)
    };

    let (_, first) = work().await;
    shows(&member.get("/member/tasks").await, 200, &[&first]);
    let page = member.get(&first).await;
    shows(&page, 200, &["Review before delivery", ">javascript:alert(1)<"]);
    assert!(!page.text().contains("href=\"javascript"));
    let elsewhere = member.with_header("sec-fetch-site", "cross-site");
    shows(&submit(&elsewhere, &first, &[]).await, 403, &["Another site"]);
    shows(&submit(&member, &first, &[("do", "return")]).await, 400, &["id=\"note-error\""]);
    let page = submit(&member, &first, &[("do", "return"), ("note", "Shorter")]).await;
    shows(&page, 200, &["This task was returned"]);

    let (redo, second) = work().await;
    assert_eq!(redo["note"], "Shorter");
    shows(&member.get("/member/tasks").await, 200, &["Redone after", "Shorter"]);
    shows(&member.get(&second).await, 200, &["after this note", "Shorter"]);
    shows(&submit(&member, &first, &[]).await, 409, &["This was not recorded", "was returned"]);
    assert_eq!(node.buyer.job(&job).await["status"], "waiting");
    shows(&submit(&member, &second, &[]).await, 200, &["This task was completed"]);
    assert_eq!(node.buyer.job(&job).await["status"], "delivered");
}

#[tokio::test]
async fn a_member_records_the_receipt_of_a_submission_that_was_in_doubt() {
    let node = selling("steps = [{ id = 'work', do = 'work' }, { id = 'file', do = 'submit' }]");
    let node = node.start().await;
    let job = node.buyer.order(order_for("Sam")).await;
    for verb in ["complete", "fail"] {
        node.worker.work(&node.worker.claim(json!({})).await, verb, json!({})).await.expect(200);
    }
    let (_, session) = node.new_member(json!({})).await;
    let (member, task) = (signed_in(&node, &session), open_task(&session).await);
    for fields in
        [&[("outcome", "receipt")][..], &[("outcome", "receipt"), ("receipt.fee_usd", "3")]]
    {
        shows(&submit(&member, &task, fields).await, 400, &["id=\"receipt.reference-error\""]);
    }
    let (tab, other_tab) = (member.get(&task).await, member.get(&task).await);
    let fields = [
        ("outcome", "receipt"),
        ("receipt.reference", "R-1"),
        ("receipt.fee_usd", "3.5"),
        once_in(&tab),
    ];
    for _tap in 0..2 {
        shows(&submit(&member, &task, &fields).await, 200, &["This task was completed"]);
    }
    let late = [("outcome", "receipt"), ("receipt.reference", "R-2"), once_in(&other_tab)];
    shows(&submit(&member, &task, &late).await, 409, &["This was not recorded", "R-2"]);
    assert_has(
        &node.buyer.job(&job).await["receipts"],
        json!([{"reference": "R-1", "fee_usd": 3.5}]),
    );
}

#[tokio::test]
async fn the_second_of_two_reviewers_is_told_who_was_first_and_keeps_their_note() {
    let node = selling("review = 'person'").start().await;
    node.buyer.order(order_for("Sam")).await;
    node.deliver().await;
    let (_, ann) = node.new_member(json!({"name": "Ann"})).await;
    let (_, bo) = node.new_member(json!({"name": "Bo"})).await;
    let task = open_task(&ann).await;
    for _tap in 0..2 {
        let page = submit(&signed_in(&node, &ann), &task, &[("note", "Good")]).await;
        shows(&page, 200, &["✓", "This task was completed"]);
    }
    let page =
        submit(&signed_in(&node, &bo), &task, &[("do", "return"), ("note", "Wrong date")]).await;
    shows(&page, 409, &["This was not recorded", ">Ann<", "Wrong date"]);
    assert!(!page.text().contains('✓'));
}

#[tokio::test]
async fn a_consent_that_is_revoked_during_the_review_ends_the_job() {
    let steps = "steps = [{ id = 'work', do = 'work' }, { id = 'ok', do = 'ask', to = 'consent' }]";
    let node = selling(&format!("review = 'person'\n{steps}")).start().await;
    let job = node.buyer.order(order_for("Sam")).await;
    node.deliver().await;
    let (link, (_, session)) = (link_of(&node, &job).await, node.new_member(json!({})).await);
    submit(&browser(&node), &link, &[("agree", "on")]).await.expect(200);
    let task = open_task(&session).await;
    submit(&browser(&node), &link, &[("do", "revoke")]).await.expect(200);
    shows(&submit(&signed_in(&node, &session), &task, &[]).await, 409, &["its order ended"]);
    let ended = json!({"ended_because": "revoked", "payment": {"charged_usd": 0}});
    assert_has(&node.buyer.job(&job).await, ended);
}

const MEMO: &str = "steps = [{ id = 'memo', do = 'task', to = 'work' }, \
    { id = 'sign', do = 'ask', to = 'sign', shows = ['memo.opinion'] }, { id = 'w', do = 'work' }]";

#[tokio::test]
async fn a_task_has_a_field_for_each_name_that_a_later_step_shows() {
    let node = selling(MEMO).start().await;
    let job = node.buyer.order(order_for("Sam")).await;
    let (_, session) = node.new_member(json!({})).await;
    let (member, task) = (signed_in(&node, &session), open_task(&session).await);
    let refusal =
        session.post(&format!("{task}/complete"), json!({"output": {"result": "x"}})).await;
    assert_eq!(refusal.refused(400, "input_invalid")["param"], "output.opinion");
    shows(&submit(&member, &task, &[]).await, 400, &["id=\"output.opinion-error\""]);
    submit(&member, &task, &[("output.opinion", "It is sound")]).await.expect(200);
    shows(&browser(&node).get(&link_of(&node, &job).await).await, 200, &["It is sound"]);
}

#[tokio::test]
async fn a_session_that_ends_keeps_the_text_and_signing_in_comes_back() {
    let node = selling(MEMO).start().await;
    node.buyer.order(order_for("Sam")).await;
    let session = node.sign_in_owner().await;
    let (member, task) = (signed_in(&node, &session), open_task(&session).await);
    session.post("/session/end", json!({})).await.expect(200);
    let page = submit(&member, &task, &[("output.opinion", "An hour of work")]).await;
    shows(&page, 401, &["session has ended", ">An hour of work<", "value=\"An hour of work\""]);

    let (back, _) = page.header("set-cookie").unwrap().split_once(';').unwrap();
    for (cookie, lands_on) in [(back, &*task), ("jobledger_return=//example.com", "/member/tasks")]
    {
        let link = json!(node.setup.run(&["login"]).await.succeeded());
        let answer = post_once(&node, path_of(&link), cookie, "").await;
        assert_eq!(answer.header("location"), Some(lands_on));
    }
}

#[tokio::test]
async fn the_list_names_client_and_order_and_pages_from_the_most_urgent() {
    let soon =
        format!("name = 'Soon'\nprice = 49\nwithin = '1h'\n{MEMO}\n[input]\nclient = 'person'");
    let node = selling(MEMO).service("soon", &soon).start().await;
    let (_, buyer) = node.new_buyer(json!({"name": "Example & Co"})).await;
    let mut jobs = Vec::new();
    for service in ["s", "soon", "s"] {
        jobs.push(buyer.order(with(order_for("Sam"), json!({"service": service}))).await);
    }
    jobs.swap(0, 1);
    let (_, session) = node.new_member(json!({})).await;
    let page = signed_in(&node, &session).get("/member/tasks").await;
    shows(&page, 200, &["Example &#38; Co", "Due "]);
    assert!(jobs.iter().map(|job| page.text().find(&job[job.len() - 8..]).unwrap()).is_sorted());

    let mut after = String::new();
    for job in &jobs {
        let page =
            session.get(&format!("/member/tasks?order=due&limit=1{after}")).await.expect(200);
        assert_eq!(&page["data"][0]["job"], job);
        after = format!("&starting_after={}", text(&page["data"][0]["id"]));
    }
}

#[tokio::test]
async fn sign_in_mails_that_the_mail_server_refused_do_not_count() {
    use tokio::{
        io::{AsyncWriteExt, copy_bidirectional},
        net::{TcpListener, TcpStream},
    };

    let (mut mailbox, front) =
        (Mailbox::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("smtp://{}", front.local_addr().unwrap());
    let node = Setup::new().env("JOBLEDGER_SMTP_URL", &url).start().await;
    node.new_member(json!({"email": "ann@example.com"})).await;
    let ask_for_a_link = async || {
        node.anonymous.post("/login", json!({"email": "ann@example.com"})).await.expect(202);
        let accepted = tokio::time::timeout(PATIENCE, front.accept()).await;
        accepted.expect("no mail was tried").unwrap().0
    };
    for _ in 0..5 {
        ask_for_a_link().await.write_all(b"554 no\r\n").await.unwrap();
    }
    let mut sender = ask_for_a_link().await;
    let mut server = TcpStream::connect(&mailbox.url["smtp://".len()..]).await.unwrap();
    tokio::spawn(async move { copy_bidirectional(&mut sender, &mut server).await });
    sign_in(&node, mailbox.next().await.link()).await;
}
