//! A buyer's pages, over plain HTTP. tests/suites/browser has them in a browser.

use super::*;
use crate::pages::{SCRIPT, once_in, shows, submit};

const SECTIONS: [&str; 7] =
    ["", "/jobs", "/statement", "/payments", "/keys", "/watches", "/watches/new"];

/// A new buyer on an open brand, signed in.
struct Customer {
    id: String,
    /// Calls the API with the session.
    api: Client,
    /// Has the session in its cookie.
    browser: Client,
}

impl Customer {
    async fn new(node: &Node, mailbox: &mut Mailbox, email: &str) -> Self {
        let (id, api) = sign_in_buyer(node, mailbox, email).await;
        let cookie = format!("jobledger_session={}", api.key.as_ref().unwrap());
        Self { id, api, browser: crate::pages::browser(node).with_header("cookie", &cookie) }
    }

    async fn open(&self, page: &str) -> Answer {
        self.browser.get(&format!("/account{page}")).await
    }

    async fn send(&self, page: &str, fields: &[(&str, &str)]) -> Answer {
        submit(&self.browser, &format!("/account{page}"), fields).await
    }

    /// Its id, and a client with it.
    async fn new_key(&self) -> (String, Client) {
        let key = self.api.post("/account/keys", json!({"name": "Agent"})).await.expect(201);
        (text(&key["id"]).into(), self.api.with_key(text(&key["secret"])))
    }

    /// Has the seller record a payment, and gives its id.
    async fn pay(&self, node: &Node, payment: Value) -> String {
        let path = format!("/owner/buyers/{}/payments", self.id);
        text(&node.operator.post(&path, payment).await.expect(200)["id"]).into()
    }
}

fn open_brand(mailbox: &Mailbox) -> Setup {
    brand_with("signup = 'open'", mailbox)
}

async fn sandbox() -> (Node, Mailbox, Customer) {
    let mut mailbox = Mailbox::start().await;
    let node = open_brand(&mailbox).no_simulate().start().await;
    let customer = Customer::new(&node, &mut mailbox, "pat@example.com").await;
    (node, mailbox, customer)
}

#[track_caller]
fn between<'p>(page: &'p Answer, start: &str, end: &str) -> &'p str {
    let found = page.text().split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("no {start:?} in {}", page.text())).0
}

/// Where the link with these words leads.
#[track_caller]
fn link(page: &Answer, words: &str) -> String {
    let before = page.text().split_once(&format!(">{words}</a>"));
    let tag = before.unwrap_or_else(|| panic!("no link {words:?} in {}", page.text())).0;
    let address = tag.rsplit_once("href=\"").unwrap().1.split('"').next().unwrap();
    address.replace("&#38;", "&").replace("&amp;", "&")
}

fn secret_in(page: &Answer) -> &str {
    between(page, "<code class=\"secret\">", "<")
}

#[tokio::test]
async fn only_a_buyers_session_opens_the_pages_and_a_program_still_gets_json() {
    let (node, _mailbox, pat) = sandbox().await;
    let owner = node.sign_in_owner().await;
    for page in SECTIONS {
        shows(&pat.open(page).await, 200, &["pat@example.com", "Sign out"]);
        for other in [&node.anonymous, &node.buyer, &node.operator, &owner] {
            let shown = other.with_header("accept", "text/html");
            let shown = shown.get(&format!("/account{page}")).await;
            assert!(shown.text().contains("Mail me a link") && !shown.text().contains("Sign out"));
        }
    }
    shows(&pat.open("/nothing").await, 404, &["no such page", "Sign out"]);
    shows(&pat.open("/jobs?status=lost").await, 400, &["status"]);
    shows(&pat.open("/statement?month=soon").await, 400, &["not a month"]);
    for path in ["/account/keys", "/account/payments"] {
        assert_eq!(pat.api.get(path).await.expect(200)["object"], "list");
    }
    let head = node.head_seq().await;
    let elsewhere = pat.browser.with_header("sec-fetch-site", "cross-site");
    for path in ["/account/keys", "/account/watches/new"] {
        shows(&submit(&elsewhere, path, &[("name", "x")]).await, 403, &["Another site"]);
    }
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn another_buyers_ids_are_not_found_on_any_page() {
    let (node, mut mailbox, pat) = sandbox().await;
    let payment = pat.pay(&node, json!({"amount_usd": 60})).await;
    let (key, agent) = pat.new_key().await;
    let watch = pat.api.watch(&Receiver::closed(), json!({"types": ["job.*"]})).await;
    let job = agent.order(note()).await;
    let delivery = format!("/deliveries/{}", text(&agent.job_events(&job).await[0]["id"]));
    pat.api.post(&format!("{}/pause", watch.path), json!({})).await.expect(200);
    let of_the_watch = |page: &str| format!("{}{page}", watch.path);
    let forms = ["/edit", "/rotate", "/replay", "/delete"].map(of_the_watch).into_iter();
    let forms =
        Vec::from_iter(forms.chain([format!("/keys/{key}"), format!("/keys/{key}/revoke")]));
    let pages = [
        format!("/jobs/{job}"),
        format!("/payments/{payment}"),
        of_the_watch(""),
        of_the_watch(&delivery),
    ];
    let buttons =
        ["/ping", "/pause", "/resume", &format!("{delivery}/skip"), &format!("{delivery}/replay")];

    let sam = Customer::new(&node, &mut mailbox, "sam@example.com").await;
    for page in pages.iter().chain(&forms) {
        pat.open(page).await.expect(200);
        shows(&sam.open(page).await, 404, &["Not found"]);
    }
    for page in buttons.map(of_the_watch).iter().chain(&forms) {
        shows(&sam.send(page, &[("name", "Mine")]).await, 404, &["Not found"]);
    }
    for page in SECTIONS {
        let shown = sam.open(page).await;
        for id in [&job, &payment, &key, &watch.id, &pat.id] {
            assert!(!shown.text().contains(id), "{page} has {id}");
        }
    }
    agent.get("/balance").await.expect(200);
    assert_eq!(pat.api.get(&watch.path).await.expect(200)["status"], "paused");
}

#[tokio::test]
async fn adding_funds_leads_to_wherever_the_seller_takes_money_and_back() {
    let (node, mut mailbox, pat) = sandbox().await;
    let page = link(&pat.open("").await, "Add funds");
    let form = pat.browser.get(&page).await;
    let fields = [once_in(&form), ("amount_usd", "20.5"), ("do", "pretend")];
    for _tap in 0..2 {
        assert_eq!(
            link(&submit(&pat.browser, &page, &fields).await, "Back to your account"),
            "/account"
        );
    }
    shows(&pat.open("").await, 200, &["Balance</dt><dd>$20.50"]);
    let agents = pat.new_key().await.1.post("/topups", json!({})).await.expect(200);
    assert!(!node.anonymous.get(path_of(&agents["url"])).await.text().contains("your account"));

    let live = open_brand(&mailbox).serve().await;
    let shown = Customer::new(&live, &mut mailbox, "pat@example.com").await.open("").await;
    shows(&shown, 200, &["takes no payments here"]);
    assert!(!shown.text().contains("Add funds<") && !shown.text().contains("Test mode"));

    let settings = "signup = 'open'\ntopup_url = 'https://pay.example.com/acme?a=1&b=2'";
    let live = brand_with(settings, &mailbox).serve().await;
    let shown = Customer::new(&live, &mut mailbox, "pat@example.com").await.open("").await;
    assert_eq!(link(&shown, "Add funds"), "https://pay.example.com/acme?a=1&b=2");
    shows(&shown, 200, &["You pay at pay.example.com"]);
}

#[tokio::test]
async fn a_receipt_says_what_became_of_its_payment_and_nothing_of_the_sellers() {
    let (node, _mailbox, pat) = sandbox().await;
    let private = json!({"amount_usd": 100, "fee_usd": 3.21, "note": "Slow", "reference": SCRIPT});
    let paid = pat.pay(&node, private).await;
    let back =
        pat.pay(&node, json!({"kind": "returned", "amount_usd": 30, "reverses": paid})).await;
    let slip = pat.pay(&node, json!({"amount_usd": 5})).await;
    node.operator.post(&format!("/owner/payments/{slip}/void"), json!({})).await.expect(200);
    let receipt = async |id: &str| pat.open(&format!("/payments/{id}")).await;

    let first = receipt(&paid).await;
    shows(
        &first,
        200,
        &["<h1>Receipt", "$100.00", "Reversed since</dt><dd>$30.00", "no real money"],
    );
    shows(&receipt(&back).await, 200, &["Refund receipt", "$30.00", &paid]);
    shows(&receipt(&slip).await, 200, &["Void."]);
    let statement = pat.open("/statement").await;
    shows(&statement, 200, &["Closing balance</dt><dd>$70.00", &format!("/payments/{back}")]);
    let listed = pat.open("/payments").await;
    shows(&listed, 200, &["−$30.00", "Void", "&#60;script"]);
    for page in [first, statement, listed] {
        assert!(!page.text().contains("Slow") && !page.text().contains("$3.21"));
    }
}

#[tokio::test]
async fn a_statement_is_one_month_over_as_many_pages_as_it_takes() {
    let (node, _mailbox, pat) = sandbox().await;
    for _ in 0..51 {
        pat.pay(&node, json!({"amount_usd": 2})).await;
    }
    let month = text(&pat.api.list("/account/payments").await[0]["created"])[..7].to_owned();
    let first = pat.open(&format!("/statement?month={month}")).await;
    pat.pay(&node, json!({"amount_usd": 900})).await;
    let second = pat.open(&format!("/statement{}", link(&first, "Next page"))).await;
    shows(&second, 200, &["Brought forward", "Closing balance</dt><dd>$102.00"]);
    let sheet = pat.open(&format!("/statement?month={month}&format=csv")).await;
    assert!(sheet.header("content-disposition").unwrap().contains(".csv"));
    assert!(sheet.text().lines().last().unwrap().contains(",closing,,,1002.00,"));
    let earlier = pat.open("/statement?month=2020-02").await;
    shows(&earlier, 200, &["February 2020", "No money moved", "Closing balance</dt><dd>$0.00"]);
}

#[tokio::test]
async fn a_key_is_made_once_for_each_showing_of_the_form_and_keeps_to_its_cap() {
    let (node, _mailbox, pat) = sandbox().await;
    pat.pay(&node, json!({"amount_usd": 500})).await;
    let form = pat.open("/keys").await;
    let with_cap = |cap| [once_in(&form), ("name", SCRIPT), ("cap_usd", cap)];
    let refused = pat.send("/keys", &with_cap("lots")).await;
    shows(&refused, 400, &["id=\"cap_usd-error\"", "value=\"&#60;script"]);
    let fields = with_cap("50");
    let (first, second) = tokio::join!(pat.send("/keys", &fields), pat.send("/keys", &fields));
    shows(&first, 200, &["up to $50.00"]);
    assert_eq!(secret_in(&first), secret_in(&second));
    shows(&pat.send("/keys", &with_cap("60")).await, 409, &["already sent", "value=\"60\""]);
    let [key] = pat.api.list("/account/keys").await.try_into().unwrap();

    let (agent, page) =
        (pat.api.with_key(secret_in(&first)), format!("/keys/{}", text(&key["id"])));
    agent.order(note()).await;
    agent.post("/jobs", note()).await.refused(403, "cap_reached");
    for page in ["/keys", &page] {
        let shown = pat.open(page).await;
        shows(&shown, 200, &["$49.00", "$50.00", "&#60;script"]);
        assert!(!shown.text().contains(secret_in(&first)));
    }
    let stale = [("name", "Renamed"), ("cap_usd", "500"), ("cap_shown", "500")];
    shows(
        &pat.send(&page, &stale).await,
        200,
        &["Renamed", "$50.00", "name=\"cap_shown\" value=\"50\""],
    );
    let lifted = [("name", "Buyer"), ("cap_usd", ""), ("cap_shown", "50")];
    shows(&pat.send(&page, &lifted).await, 200, &["No cap", "saved"]);
    agent.order(note()).await;
    for _tap in 0..2 {
        shows(&pat.send(&format!("{page}/revoke"), &[]).await, 200, &["The key is revoked"]);
    }
    agent.get("/balance").await.refused(401, "key_invalid");

    let fields = [("name", "Books"), ("cap_usd", "100"), ("read_only", "on")];
    let past = pat.send("/keys", &[&fields[..], &[("expires_at", "2020-01-01")]].concat()).await;
    shows(&past, 400, &["id=\"expires_at-error\"", "checked"]);
    let made = pat.send("/keys", &[&fields[..], &[("expires_at", "2999-01-31")]].concat()).await;
    pat.api.with_key(secret_in(&made)).post("/jobs", note()).await.refused(403, "not_allowed");
    let expected =
        json!({"read_only": true, "cap_usd": null, "expires_at": "2999-01-31T23:59:59.999Z"});
    assert_has(&pat.api.list("/account/keys").await[0], expected);
}

#[tokio::test]
async fn a_jobs_page_tells_its_story_and_gives_its_files_until_they_are_erased() {
    let (node, _mailbox, pat) = sandbox().await;
    pat.pay(&node, json!({"amount_usd": 49})).await;
    let job = pat.new_key().await.1.order(with(note(), json!({"text": SCRIPT}))).await;
    let claim = node.worker.claim(json!({})).await;
    let file =
        node.worker.put(&format!("/jobs/{job}/files/note.txt"), "Dear Pat").await.expect(200);
    let done = json!({"output": {"document": file}, "cost_usd": 7.77});
    node.worker.work(&claim, "complete", done).await.expect(200);
    let refund = json!({"amount_usd": 10, "reason": "Zebulon was late"});
    node.operator.post(&format!("/owner/jobs/{job}/refund"), refund).await.expect(200);

    let page = pat.open(&format!("/jobs/{job}")).await;
    let story = ["Order placed", "by <bdi>you", "Work delivered", "$10.00", "Zebulon was late"];
    shows(&page, 200, &story);
    shows(&page, 200, &["<h1>Note</h1>", "&#60;script"]);
    assert!(!page.text().contains("$7.77"));
    let file = between(&page, "class=\"file\" href=\"", "\"");
    assert_eq!(pat.browser.get(file).await.text(), "Dear Pat");
    assert_eq!(pat.browser.get(&link(&page, "Download the proof")).await.expect(200)["job"], job);

    node.operator.post(&format!("/jobs/{job}/end"), json!({})).await.expect(200);
    node.operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await.expect(200);
    let page = pat.open(&format!("/jobs/{job}")).await;
    shows(&page, 200, &["were erased", "Order placed", "$49.00"]);
    assert!(["Zebulon", "note.txt", "&#60;script"].iter().all(|it| !page.text().contains(it)));
}

#[tokio::test]
async fn a_watchs_form_keeps_what_was_typed_and_changes_only_what_was_changed() {
    let ((node, _mailbox, pat), receiver) = (sandbox().await, Receiver::start());
    let form = pat.open("/watches/new").await;
    assert!(form.text().contains("type:job.ordered") && !form.text().contains("type:work."));
    let typed = |url, headers| {
        let fixed =
            [("description", SCRIPT), ("type:job.*", "on"), ("type:payment.received", "on")];
        [&fixed[..], &[once_in(&form), ("url", url), ("headers", headers), ("rate", "5")]].concat()
    };
    for (fields, fault) in [
        (typed("ftp://127.0.0.1/", ""), "id=\"url-error\""),
        (typed("", ""), "This is needed."),
        (typed(&receiver.url, "X-Token: a\n\nno colon"), "Line 3 needs a name"),
        (typed(&receiver.url, "X-Token: a\nX-Token: b"), "Line 2 repeats"),
        (typed(&receiver.url, "Host: a"), "id=\"headers-error\""),
    ] {
        let kept = ["type:job.*\" checked", "value=\"&#60;script", "value=\"5\"", fault];
        shows(&pat.send("/watches/new", &fields).await, 400, &kept);
    }
    let fields = typed(&receiver.url, "X-Token: open:sesame");
    let added = pat.send("/watches/new", &fields).await;
    assert_eq!(secret_in(&pat.send("/watches/new", &fields).await), secret_in(&added));
    let [watch] = pat.api.list("/watches").await.try_into().unwrap();
    let page = format!("/watches/{}", text(&watch["id"]));
    pat.pay(&node, json!({"amount_usd": 1})).await;
    let request = receiver.wait_for(1).await.remove(0);
    assert!(request.is_signed_by(secret_in(&added)) && request.headers["x-token"] == "open:sesame");

    let edit = format!("{page}/edit");
    let form = pat.open(&edit).await;
    shows(&form, 200, &["type:payment.received\" checked", "x-token"]);
    assert!(!form.text().contains("sesame"));
    shows(&pat.send(&edit, &[("url", &receiver.url)]).await, 200, &["are saved"]);
    let expected =
        json!({"types": ["*"], "rate": null, "description": null, "header_names": ["x-token"]});
    assert_has(&pat.api.get(&page).await.expect(200), expected);
    let updated = pat.api.get("/events?types=watch.updated").await.expect(200);
    assert!(updated["data"][0]["data"]["url"].is_null(), "{updated}");
    pat.send(&edit, &[("url", &receiver.url), ("drop_headers", "on")]).await.expect(200);
    assert_eq!(pat.api.get(&page).await.expect(200)["header_names"], json!([]));
}

#[tokio::test]
async fn a_second_tap_rotates_replays_or_deletes_nothing_more() {
    let ((node, _mailbox, pat), receiver) = (sandbox().await, Receiver::start());
    let watch = pat.api.watch(&receiver, json!({"types": ["payment.*"]})).await;
    let event = pat.pay(&node, json!({"amount_usd": 1})).await;
    pat.api.drained(&watch).await;
    let twice = async |page: &str, form: &str, fields: &[(&str, &str)]| {
        let shown = pat.open(&format!("{}{page}", watch.path)).await;
        let (path, fields) =
            (format!("{}{form}", watch.path), [fields, &[once_in(&shown)]].concat());
        let first = pat.send(&path, &fields).await;
        if form != "/delete" {
            pat.api.drained(&watch).await;
        }
        [first, pat.send(&path, &fields).await]
    };

    let [first, second] = twice("/rotate", "/rotate", &[("overlap_seconds", "0")]).await;
    assert_eq!(secret_in(&first), secret_in(&second));
    let delivery = format!("/deliveries/{event}");
    for (page, form) in [(&*delivery, &*format!("{delivery}/replay")), ("/replay", "/replay")] {
        receiver.take();
        for page in twice(page, form, &[("which", "all")]).await {
            shows(&page, 200, &["The replay is queued"]);
        }
        pat.api.drained(&watch).await;
        let [request] = receiver.requests().try_into().unwrap();
        assert!(request.is_signed_by(secret_in(&first)) && !request.is_signed_by(&watch.secret));
    }
    let future = [("which", "all"), ("from", "2999-01-01T00:00")];
    pat.send(&format!("{}/replay", watch.path), &future).await.expect(200);
    pat.api.drained(&watch).await;
    assert_eq!(receiver.requests().len(), 1);
    for page in twice("/delete", "/delete", &[]).await {
        shows(&page, 200, &["The watch is deleted", "No watches here"]);
    }
}

#[tokio::test]
async fn every_link_and_form_is_under_the_public_urls_path() {
    let mut mailbox = Mailbox::start().await;
    let setup = open_brand(&mailbox).env("JOBLEDGER_PUBLIC_URL", "http://localhost/api");
    let node = setup.no_simulate().start().await;
    let pat = Customer::new(&node, &mut mailbox, "pat@example.com").await;
    let watch = pat.api.watch(&Receiver::closed(), json!({})).await;
    pat.pay(&node, json!({"amount_usd": 49})).await;
    pat.new_key().await.1.order(note()).await;

    let (mut seen, mut next) = (Vec::<String>::new(), vec!["/account".to_owned()]);
    while let Some(path) = next.pop() {
        let page = pat.browser.get(&path).await;
        page.expect(200);
        seen.push(path);
        for (attribute, is_a_page) in [("href=\"", true), ("action=\"", false)] {
            let addresses = page.text().split(attribute).skip(1);
            for address in addresses.filter_map(|it| it.split('"').next()) {
                let Some(path) = address.strip_prefix("/api") else {
                    assert!(address.starts_with(['?', '#']), "{address} on {:?}", seen.last());
                    continue;
                };
                let is_new = !seen.iter().chain(&next).any(|it| it == path);
                if is_a_page && is_new && path.starts_with("/account/") && !path.contains('?') {
                    next.push(path.into());
                }
            }
        }
    }
    for part in ["/jobs/", "/payments/", "/revoke", "/deliveries/", &format!("{}/edit", watch.id)] {
        assert!(seen.iter().any(|path| path.contains(part)), "{part} is not in {seen:?}");
    }
}

#[tokio::test]
async fn a_suspended_buyer_is_told_so() {
    let (node, _mailbox, pat) = sandbox().await;
    assert!(!pat.open("").await.text().contains("suspended"));
    let buyer = pat.api.get("/balance").await.expect(200);
    let path = format!("/owner/buyers/{}", text(&buyer["buyer"]));
    node.operator.post(&path, json!({"suspended": true})).await.expect(200);
    shows(&pat.open("").await, 200, &["has suspended this account"]);
}
