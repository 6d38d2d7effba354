mod acts;
mod books;
mod finding;
mod jobs;
mod reports;

use reqwest::redirect::Policy;

use super::*;

const PAGES: &str = " /jobs /balances /statement /watches /tasks /clocks /buyers /keys /payments \
    /search /zone /reports /reports/services /reports/holds /reports/reconcile";
const SIGN_IN: &str = "Sign in to the console";

fn pages() -> impl Iterator<Item = String> {
    PAGES.split(' ').map(|page| format!("/console{page}"))
}

async fn read(node: &Node, page: &str) -> Answer {
    node.operator.get(&format!("/console/{page}")).await
}

/// The query of the page after this one.
fn next_page(page: &Answer) -> String {
    let (_, link) = page.text().split_once("rel=\"next\" href=\"").unwrap();
    link.split_once('"').unwrap().0.replace("&#38;", "&")
}

/// Posts the sign-in form, and does not follow where it leads.
async fn type_key(node: &Node, key: &Client, next: &str) -> Answer {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
    let post = client.build().unwrap().post(format!("{}/console/sign-in", node.url));
    Answer::to(post.body(format!("key=+{}%0A&next={next}", key.key.as_ref().unwrap())))
        .await
        .unwrap()
}

async fn signed_in(node: &Node, key: &Client) -> Client {
    let answer = type_key(node, key, "").await;
    browser(node)
        .with_header("cookie", answer.header("set-cookie").unwrap().split(';').next().unwrap())
}

#[tokio::test]
async fn it_opens_to_operators_and_owners_and_to_nobody_else() {
    let node = Setup::new().start().await;
    assert!(node.output().contains(&format!("{}/console", node.url)));
    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    let (_, member) = node.new_member(json!({})).await;
    let session = format!("jobledger_session={}", node.sign_in_owner().await.key.unwrap());
    let owner = browser(&node).with_header("cookie", &session);
    for page in pages() {
        for visitor in [&node.operator, &auditor, &owner] {
            shows(&visitor.get(&page).await, 200, &["Sign out", "role=\"search\""]);
        }
        for visitor in [&node.buyer, &node.worker, &member] {
            shows(&visitor.get(&page).await, 403, &[SIGN_IN, "takes an operator key"]);
        }
        shows(&node.anonymous.get(&page).await, 401, &[SIGN_IN, &format!("value=\"{page}\"")]);
    }
    let policy =
        owner.get("/console/feed").await.header("content-security-policy").map(String::from);
    let strict = owner.get("/console").await.header("content-security-policy").map(String::from);
    assert_eq!(policy, strict.map(|it| it + "; script-src 'self'; connect-src 'self'"));
    shows(&node.anonymous.get("/console/feed").await, 401, &[SIGN_IN]);
    shows(&owner.get("/console/nothing").await, 404, &["no such page"]);
    shows(&owner.get("/console/jobs?status=lost").await, 400, &["status"]);
    shows(&submit(&owner, "/console/sign-out", &[]).await, 401, &[SIGN_IN]);
}

#[tokio::test]
async fn every_link_form_and_cookie_is_under_the_public_urls_path() {
    let public_url = "http://localhost/api";
    let node = Setup::new().no_simulate().env("JOBLEDGER_PUBLIC_URL", public_url).start().await;
    let job = node.buyer.order(order()).await;
    let buyer = format!("buyers/{}", text(&node.buyer.job(&job).await["buyer"]));
    let paid =
        node.operator.post(&format!("/owner/{buyer}/payments"), json!({"amount_usd": 5})).await;
    let payment = format!("payments/{}", text(&paid.expect(200)["id"]));
    let own = [format!("jobs/{job}"), format!("jobs/{job}/end"), buyer, payment, "feed".into()];
    let listed = pages().filter(|page| page != "/console/zone");
    for page in listed.chain(own.map(|page| format!("/console/{page}"))) {
        let answer = node.operator.get(&format!("{page}?tz=Asia/Tokyo&keep_tz=1&once=1")).await;
        assert!(answer.header("set-cookie").unwrap().contains("; Path=/api/console;"));
        let links = answer.text().matches("=\"/").count();
        assert_eq!(answer.text().matches("=\"/api/").count(), links, "{}", answer.text());
    }
}

#[tokio::test]
async fn a_typed_key_is_kept_sealed_for_the_console_alone_until_it_is_revoked() {
    let node = Setup::new().start().await;
    let (id, key) = node.new_key(json!({"role": "operator"})).await;
    shows(&type_key(&node, &key.with_key("op_wrong"), "").await, 401, &["not a key"]);
    shows(&type_key(&node, &node.buyer, "").await, 403, &["takes an operator key"]);
    for (next, location) in [("/console/feed", "/console/feed"), ("//example.com", "/console")] {
        let answer = type_key(&node, &key, next).await;
        assert_eq!(answer.header("location"), Some(location));
        let cookie = answer.header("set-cookie").unwrap();
        assert!(cookie.ends_with("; Path=/console; Max-Age=43200; HttpOnly; SameSite=Lax"));
        assert!(!cookie.contains(key.key.as_ref().unwrap()));
    }
    let visitor = signed_in(&node, &key).await;
    shows(&visitor.get("/console").await, 200, &["Overview"]);
    visitor.get("/owner/balances").await.expect(403);
    node.operator.post(&format!("/owner/keys/{id}/revoke"), json!({})).await.expect(200);
    shows(&visitor.get("/console").await, 401, &[SIGN_IN]);
}

#[tokio::test]
async fn signing_out_stops_a_copy_of_the_cookie_on_every_node_and_nothing_else() {
    let node = Setup::new().no_simulate().start().await;
    let other = node.setup.start().await;
    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    for key in [&node.operator, &auditor] {
        let (leaving, staying) = (signed_in(&node, key).await, signed_in(&node, key).await);
        let copy = leaving.at(&other.url);
        shows(&copy.get("/console").await, 200, &["Overview"]);
        for _ in 0..2 {
            shows(&submit(&leaving, "/console/sign-out", &[]).await, 401, &[SIGN_IN]);
        }
        shows(&copy.get("/console").await, 401, &[SIGN_IN]);
        shows(&staying.get("/console").await, 200, &["Overview"]);
        key.get("/owner/balances").await.expect(200);
    }

    let (visitor, owner) = (signed_in(&node, &auditor).await, node.sign_in_owner().await);
    let session = &owner.list("/owner/sessions").await[1];
    assert_has(session, json!({"role": "operator", "issued_by": {"via": "key"}}));
    let revoke = format!("/owner/sessions/{}/revoke", text(&session["id"]));
    owner.post(&revoke, json!({})).await.expect(200);
    shows(&visitor.get("/console").await, 401, &[SIGN_IN]);
    node.setup.run(&["verify"]).await.succeeded();
}

#[tokio::test]
async fn a_replay_takes_a_key_that_may_write_and_a_page_of_this_site() {
    let node = Setup::new().no_simulate().env("JOBLEDGER_WEBHOOK_RETRIES", "1s,1s").start().await;
    let (poison, _) = (node.buyer.order(order()).await, node.buyer.order(order()).await);
    let receiver = Receiver::answering(move |it| match it.event["job"] == poison {
        true => Reply { body: SCRIPT.into(), ..500.into() },
        false => 200.into(),
    });
    let watch = node.buyer.watch(&receiver, json!({"types": ["job.ordered"], "after": 0})).await;
    node.buyer.watch_when(&watch, "failed", 1).await;
    node.buyer.post(&format!("{}/pause", watch.path), json!({})).await.expect(200);
    receiver.answer(|_| 200);
    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    let (operator, auditor) =
        (signed_in(&node, &node.operator).await, signed_in(&node, &auditor).await);
    let page = format!("/console{}", watch.path);
    let [replay, resume] = ["replay", "resume"].map(|act| format!("{page}/{act}"));

    shows(&operator.get(&page).await, 200, &["HTTP 500", ">Replay<", ">Resume<"]);
    let failed = node.buyer.get(&format!("{}/deliveries?status=failed", watch.path)).await;
    let failed = &failed.json["data"][0];
    let delivery = auditor.get(&format!("{page}/deliveries/{}", text(&failed["id"]))).await;
    shows(&delivery, 200, &["HTTP 500", "alert("]);
    assert_eq!(delivery.text().matches("<button").count(), 1, "only Sign out");
    assert_eq!(
        auditor.get(&page).await.text().matches("<button").count(),
        2,
        "only Sign out and Filter"
    );
    let head = node.head_seq().await;
    for path in [&replay, &resume] {
        shows(&submit(&auditor, path, &[]).await, 403, &["read-only operator"]);
    }
    for (name, value) in [("sec-fetch-site", "same-site"), ("origin", "http://localhost:1")] {
        for path in [&replay, &resume, "/console/sign-in", "/console/sign-out"] {
            let elsewhere = operator.with_header(name, value);
            shows(&submit(&elsewhere, path, &[]).await, 403, &["Another site"]);
        }
    }
    shows(&submit(&operator, &replay, &[("from", "last")]).await, 400, &["expected a date"]);
    for form in ["/edit", "/rotate", "/replay", "/delete"] {
        shows(&auditor.get(&format!("{page}{form}")).await, 403, &["read-only operator"]);
    }
    assert_eq!(node.head_seq().await, head);

    shows(&submit(&operator, &replay, &[]).await, 200, &["The replay is queued"]);
    shows(&submit(&operator, &resume, &[]).await, 200, &["watch is resumed"]);
    node.buyer.watch_when(&watch, "failed", 0).await;
}

#[tokio::test]
async fn a_notice_is_shown_once_and_only_while_it_is_true() {
    let node = Setup::new().no_simulate().start().await;
    let watch = node.buyer.watch(&Receiver::closed(), json!({})).await;
    let (page, pause) = (format!("/console{}", watch.path), format!("{}/pause", watch.path));
    node.buyer.post(&pause, json!({})).await.expect(200);
    let resumed = submit(&node.operator, &format!("{page}/resume"), &[]).await;
    shows(&resumed, 200, &["watch is resumed"]);

    let told = resumed.header("set-cookie").unwrap().split(';').next().unwrap();
    let address = format!("{page}?done={}", told.split_once('=').unwrap().1);
    let says_so =
        async |visitor: &Client| visitor.get(&address).await.text().contains("watch is resumed");
    assert!(says_so(&node.operator).await);
    assert!(!says_so(&node.operator.with_header("cookie", told)).await);
    node.buyer.post(&pause, json!({})).await.expect(200);
    assert!(!says_so(&node.operator).await);
    shows(
        &submit(&node.operator, &format!("{page}/replay"), &[]).await,
        200,
        &["nothing to replay"],
    );
}

#[tokio::test]
async fn users_text_stays_text_and_is_gone_once_it_is_erased() {
    let node = selling("").start().await;
    let secret = format!("Zebulon{SCRIPT}");
    let (id, buyer) = node.new_buyer(json!({"name": secret})).await;
    let job = buyer.order(with(order_for(&secret), json!({"key": SCRIPT}))).await;
    buyer.act(&job, "messages", json!({"text": secret})).await.expect(200);
    buyer.act(&job, "cancel", json!({})).await.expect(200);
    let search = url::form_urlencoded::byte_serialize(SCRIPT.as_bytes()).collect::<String>();
    let (job, buyer) = (format!("/jobs/{job}"), format!("/buyers/{id}"));
    let statement = format!("/statement?account=buyer:{id}");
    let showing = [
        "/jobs",
        &format!("/search?q={search}"),
        &job,
        "/buyers",
        &buyer,
        "/keys",
        "/balances",
        &statement,
    ];
    let read = async |page: &str| node.operator.get(&format!("/console{page}")).await;
    for page in showing {
        shows(&read(page).await, 200, &["Zebulon&#60;script"]);
    }
    let feed = read("/feed").await;
    assert!(feed.text().contains("Zebulon&#60;script") && !feed.text().contains("<script>"));

    node.operator.post(&format!("/owner{buyer}/erase"), json!({})).await.expect(200);
    for page in showing.into_iter().chain(["/feed"]) {
        let page = read(page).await;
        assert!(page.status == 200 && !page.text().contains("Zebulon"), "{}", page.text());
    }
    shows(&read(&job).await, 200, &["content was erased", "$49.00"]);
}

#[tokio::test]
async fn a_buyers_jobs_are_listed_newest_first() {
    let node = Setup::new().no_simulate().start().await;
    let (id, other) = node.new_buyer(json!({})).await;
    let (first, _) = (other.order(order()).await, node.buyer.order(order()).await);
    let second = other.order(order()).await;
    let listed = node.operator.list(&format!("/owner/buyers/{id}/jobs")).await;
    assert_eq!(Vec::from_iter(listed.iter().map(|job| text(&job["id"]))), [second, first]);
}

#[tokio::test]
async fn the_overview_adds_up_before_and_after_a_rebuild() {
    let node = Setup::new().no_simulate().start().await;
    shows(&node.operator.get("/console").await, 200, &["No money moved", "No watches yet"]);
    let watch = node.operator.watch(&Receiver::closed(), json!({"types": ["job.*"]})).await;
    node.operator.post(&format!("{}/pause", watch.path), json!({})).await.expect(200);
    let lag = async || node.operator.list("/owner/watches").await[0]["lag_seconds"].clone();
    assert!(lag().await.is_null());
    let mut jobs = Vec::new();
    for _ in 0..5 {
        jobs.push(node.buyer.order(order()).await);
    }
    assert!(lag().await.is_u64());
    node.deliver().await;
    node.deliver().await;
    node.buyer.act(&jobs[0], "accept", json!({})).await.expect(200);
    node.buyer.act(&jobs[4], "cancel", json!({})).await.expect(200);
    let refund = format!("/owner/jobs/{}/refund", jobs[1]);
    node.operator.post(&refund, json!({"amount_usd": 10.05})).await.expect(200);

    for _ in 0..2 {
        let totals = node.operator.get("/owner/totals?interval=hour&periods=2").await.expect(200);
        let counts = json!({"working": 2, "waiting": 0, "delivered": 1, "accepted": 1, "canceled": 1, "ended": 0});
        assert_eq!(totals["jobs"], counts);
        assert_eq!(totals["periods"][1]["held_cents"], node.cents("held:").await);
        let figures = ["$98.00", "$10.05", "$87.95", "5 in all", "<polyline"];
        shows(&node.operator.get("/console").await, 200, &figures);
        node.setup.run(&["rebuild"]).await.succeeded();
    }

    // As if all that had been a week ago.
    let age = "UPDATE totals SET hour = hour - interval '168 hours'";
    node.setup.sql().await.execute(age, &[]).await.unwrap();
    node.deliver().await;
    let totals = node.operator.get("/owner/totals?periods=3").await.expect(200);
    assert_has(&totals["periods"][0], json!({"held_cents": 9800, "charged_cents": 0}));
    shows(&node.operator.get("/console?range=24h").await, 200, &["Net revenue</dt><dd>$49.00"]);
    shows(&node.operator.get("/console").await, 200, &["Net revenue</dt><dd>$136.95"]);
}

#[tokio::test]
async fn the_books_show_the_sellers_accounts_on_every_page_and_at_any_seq() {
    let node = Setup::new().no_simulate().start().await;
    node.buyer.order(order()).await;
    let ordered = node.head_seq().await;
    node.deliver().await;
    let read = async |page: &str| node.operator.get(&format!("/console/{page}")).await;
    assert_eq!(read("balances").await.text().matches("Revenue: translation").count(), 1);
    for _ in 0..51 {
        let buyer = node.operator.post("/owner/buyers", json!({})).await.expect(201);
        let payments = format!("/owner/buyers/{}/payments", text(&buyer["id"]));
        node.operator.post(&payments, json!({"amount_usd": 100})).await.expect(200);
    }
    shows(
        &read("balances").await,
        200,
        &["Revenue: translation", "−$5,100.00", "$5,051.00", "Next page"],
    );
    let earlier = read(&format!("balances?as_of={ordered}")).await;
    shows(&earlier, 200, &["No revenue", "Held: Sandbox buyer", "−$49.00"]);
    shows(&read("balances?as_of=soon").await, 400, &["role=\"alert\"", "value=\"soon\""]);

    let first = read("statement?account=cash&from=&to=&tz=").await;
    let second = read(&format!("statement{}", next_page(&first))).await;
    shows(&second, 200, &["Brought forward", ">$5,000.00", "Closing</th>", "Download CSV"]);
    let file = read("statement?account=cash&format=csv").await;
    assert_eq!(
        file.bytes,
        node.operator.get("/owner/statement?account=cash&format=csv").await.bytes
    );
    shows(&read("statement?account=revenue:x&format=csv").await, 400, &["There is no Service x"]);
}

#[tokio::test]
async fn a_read_only_key_lists_tasks_and_only_a_session_is_offered_to_open_them() {
    let node = selling("review = 'person'").start().await;
    let job = node.buyer.order(order_for("Sam")).await;
    node.worker.work(&node.worker.claim(json!({})).await, "complete", json!({})).await.expect(200);
    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    for (visitor, may_open) in [(auditor, false), (node.sign_in_owner().await, true)] {
        let page = visitor.get("/console/tasks").await;
        shows(&page, 200, &["Review", &job]);
        assert_eq!(page.text().contains("/member/tasks/"), may_open);
    }
}
