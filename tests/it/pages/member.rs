use reqwest::redirect::Policy;

use super::*;

/// A browser with the cookie of `session`.
fn signed_in(node: &Node, session: &Client) -> Client {
    let cookie = format!("jobledger_session={}", session.key.as_ref().unwrap());
    browser(node).with_header("cookie", &cookie)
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

    let unfollowing =
        reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
    let post = unfollowing.build().unwrap().post(format!("{}{link}", node.url));
    let answer = Answer::to(post.header("accept", "text/html")).await.unwrap();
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
    shows(&submit(&member, &first, &[]).await, 200, &["This task was returned"]);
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
    let fields = [("outcome", "receipt"), ("receipt.reference", "R-1"), ("receipt.fee_usd", "3.5")];
    shows(&submit(&member, &task, &fields).await, 200, &["This task was completed"]);
    assert_has(
        &node.buyer.job(&job).await["receipts"],
        json!([{"reference": "R-1", "fee_usd": 3.5}]),
    );
}
