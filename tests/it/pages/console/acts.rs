//! Confirming an act, and having it done once.

use futures_util::future::join_all;

use super::*;

/// The confirmation of an act, with what its form would send.
struct Review {
    page: Answer,
    path: String,
    hidden: Vec<(String, String)>,
}

fn hidden_in(page: &Answer) -> Vec<(String, String)> {
    let field = |rest: &str| {
        let (name, rest) = rest.split_once("\" value=\"").unwrap();
        (name.into(), rest.split_once('"').unwrap().0.into())
    };
    page.text().split("<input type=\"hidden\" name=\"").skip(1).map(field).collect()
}

impl Review {
    /// Opens an act's page, and fills in its fields if it has any.
    async fn of(node: &Node, path: &str, fields: &[(&str, &str)]) -> Self {
        let path = format!("/console/{path}");
        let mut page = node.operator.get(&path).await;
        if page.text().contains("value=\"review\"") {
            let hidden = hidden_in(&page);
            let step = hidden.iter().map(|(name, value)| (&**name, &**value));
            let step = step.chain([("do", "review")]).chain(fields.iter().copied());
            page = submit(&node.operator, &path, &Vec::from_iter(step)).await;
        }
        Self { hidden: hidden_in(&page), page, path }
    }

    async fn confirm(&self, visitor: &Client) -> Answer {
        let hidden = self.hidden.iter().map(|(name, value)| (&**name, &**value));
        submit(visitor, &self.path, &Vec::from_iter(hidden.chain([("do", "confirm")]))).await
    }

    /// Confirms three times at once and once more later, and returns the types that this logged.
    async fn confirm_repeatedly(&self, node: &Node, said: &str) -> Vec<String> {
        let after = node.head_seq().await;
        for page in join_all([(); 3].map(|()| self.confirm(&node.operator))).await {
            shows(&page, 200, &[said]);
        }
        shows(&self.confirm(&node.operator).await, 200, &[said]);
        let logged = node.operator.list(&format!("/events?after={after}")).await;
        types(&logged).into_iter().map(String::from).collect()
    }
}

async fn charged(node: &Node) -> String {
    let job = node.buyer.order(order()).await;
    node.deliver().await;
    job
}

#[tokio::test]
async fn a_refund_is_of_the_amount_that_was_confirmed_and_is_made_once() {
    let node = Setup::new().no_simulate().start().await;
    let job = charged(&node).await;
    let path = format!("jobs/{job}/refund");
    let refunded = async || node.buyer.job(&job).await["payment"]["refunded_usd"].clone();
    shows(&node.operator.get(&format!("/console/{path}")).await, 200, &["value=\"49.00\""]);
    for (typed, words) in [("10,50", "not an amount"), ("490", "Only $49.00"), ("", "is needed")] {
        let page =
            Review::of(&node, &path, &[("amount_usd", typed), ("reason", "Late")]).await.page;
        shows(&page, 400, &[words, ">Late</textarea>", "aria-invalid"]);
    }

    let all = Review::of(&node, &path, &[("amount_usd", "49")]).await;
    let mut part = Review::of(&node, &path, &[("amount_usd", "$10.05"), ("reason", "Late")]).await;
    shows(&part.page, 200, &["Refund $10.05", "Sandbox buyer", "Late"]);
    assert_eq!(refunded().await, 0);
    assert_eq!(part.confirm_repeatedly(&node, "The refund was made").await, ["payment.refunded"]);
    assert_eq!(node.buyer.events().await.last().unwrap()["data"]["reason"], "Late");

    shows(&all.confirm(&node.operator).await, 409, &["$38.95 left to refund"]);
    part.hidden[1].1 = "1.00".into();
    shows(&part.confirm(&node.operator).await, 409, &["already sent with other values"]);
    part.hidden.remove(1);
    shows(&part.confirm(&node.operator).await, 400, &["is needed"]);
    assert_eq!(refunded().await, json!(10.05));

    // The second tap finds nothing left to refund, and is still told of the first.
    let rest = Review::of(&node, &path, &[("amount_usd", "38.95")]).await;
    assert_eq!(rest.confirm_repeatedly(&node, "The refund was made").await, ["payment.refunded"]);
    shows(&node.operator.get(&rest.path).await, 200, &["Nothing is left to refund"]);
}

#[tokio::test]
async fn an_ending_returns_what_was_confirmed_or_is_refused_with_its_reason_kept() {
    let node = Setup::new().no_simulate().start().await;
    let job = charged(&node).await;
    let (path, reason) = (format!("jobs/{job}/end"), [("reason", "Wrong language")]);
    let stale = Review::of(&node, &path, &reason).await;
    shows(&stale.page, 200, &["End it and return $49.00"]);
    let refund = format!("/owner/jobs/{job}/refund");
    node.operator.post(&refund, json!({"amount_usd": 9})).await.expect(200);
    let refused = stale.confirm(&node.operator).await;
    shows(&refused, 409, &["$40 back, not $49", ">Wrong language</textarea>"]);
    assert_ne!(once_in(&refused), once_in(&stale.page));
    assert_eq!(node.buyer.job(&job).await["status"], "delivered");

    let (fresh, late) =
        (Review::of(&node, &path, &reason).await, Review::of(&node, &path, &reason).await);
    let logged = fresh.confirm_repeatedly(&node, "Ended by the seller").await;
    assert_eq!(logged, ["job.ended", "payment.refunded"]);
    let ended = json!({"ended_message": "Wrong language", "payment": {"refunded_usd": 49}});
    assert_has(&node.buyer.job(&job).await, ended);
    shows(&late.confirm(&node.operator).await, 409, &["already ended", "Wrong language"]);

    let erase = Review::of(&node, &format!("jobs/{job}/erase"), &[]).await;
    let logged = erase.confirm_repeatedly(&node, "content was erased").await;
    assert_eq!(logged.iter().filter(|it| *it == "erasure.requested").count(), 1);
    assert!(!node.buyer.get("/events").await.text().contains("Wrong language"));
    assert!(node.buyer.job(&job).await["ended_message"].is_null());
    node.setup.run(&["verify"]).await.succeeded();
}

#[tokio::test]
async fn a_reply_is_written_under_the_buyers_message_and_sent_once() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    node.buyer.act(&job, "messages", json!({"text": SCRIPT})).await.expect(200);
    let reply =
        Review::of(&node, &format!("jobs/{job}/reply"), &[("text", "Soon.\r\nSorry.")]).await;
    shows(&reply.page, 200, &["The buyer wrote", "alert(", "Send the reply"]);
    assert_eq!(reply.confirm_repeatedly(&node, "Your reply was sent").await, ["job.messaged"]);
    let thread = node.buyer.list(&format!("/jobs/{job}/messages")).await;
    assert_has(&thread[0], json!({"by": "operator", "text": "Soon.\nSorry."}));
}

#[tokio::test]
async fn a_payment_is_recorded_once_and_a_known_reference_is_not_called_new() {
    let node = Setup::new().serve().await;
    let (buyer, _) = node.new_buyer(json!({"name": "Acme"})).await;
    let (path, today) =
        (format!("buyers/{buyer}/record"), &jiff::Timestamp::now().to_string()[..10]);
    let fields = |amount, reference| {
        let what = [("kind", "received"), ("amount_usd", amount), ("fee_usd", "3.20")];
        [what, [("value_date", today), ("reference", reference), ("note", "By wire")]].concat()
    };
    for reference in ["", "wire 7"] {
        let review = Review::of(&node, &path, &fields("1,250", reference)).await;
        shows(&review.page, 200, &["Record $1,250.00", "adds $1,250.00 to the buyer"]);
        let logged = review.confirm_repeatedly(&node, "The payment was recorded").await;
        assert_eq!(logged, ["payment.received", "entry.recorded"]);
    }
    let again = Review::of(&node, &path, &fields("1250", "wire 7")).await;
    assert!(again.confirm_repeatedly(&node, "nothing was added").await.is_empty());
    let late = [&fields("5", "")[..], &[("value_date", "2999-12-31")]].concat();
    let late = Review::of(&node, &path, &late).await.confirm(&node.operator).await;
    shows(&late, 400, &["2999-12-31 is later than tomorrow"]);
    assert!(!late.text().contains("This 2999"));
    let other = Review::of(&node, &path, &fields("12", "wire 7")).await;
    shows(&other.confirm(&node.operator).await, 409, &["already records", "value=\"12.00\""]);
    assert_eq!(node.cents("buyer:").await, 250_000);

    let paid = &node.operator.list("/owner/payments?reference=wire+7").await[0];
    let void = Review::of(&node, &format!("payments/{}/void", text(&paid["id"])), &[]).await;
    shows(&void.page, 200, &["Void $1,250.00", "takes $1,250.00 off", "fee of $3.20", "Acme"]);
    let logged = void.confirm_repeatedly(&node, "The payment is void").await;
    assert_eq!(logged, ["payment.voided", "entry.voided"]);
    assert_eq!(node.cents("buyer:").await, 125_000);
}

#[tokio::test]
async fn going_back_to_a_form_finds_the_key_that_it_was_confirmed_with() {
    let node = Setup::new().no_simulate().start().await;
    let job = charged(&node).await;
    let path = format!("jobs/{job}/refund");
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
    let opening = client.build().unwrap().get(format!("{}/console/{path}", node.url));
    let opened =
        Answer::to(opening.bearer_auth(node.operator.key.as_ref().unwrap())).await.unwrap();
    let in_history = opened.header("location").unwrap().strip_prefix("/console/").unwrap();

    let first = Review::of(&node, in_history, &[("amount_usd", "5")]).await;
    shows(&first.confirm(&node.operator).await, 200, &["The refund was made"]);
    let back = Review::of(&node, in_history, &[("amount_usd", "44")]).await;
    shows(&back.confirm(&node.operator).await, 409, &["already sent with other values"]);
    assert_eq!(node.buyer.job(&job).await["payment"]["refunded_usd"], 5);
}

#[tokio::test]
async fn what_is_taken_back_names_its_payment_and_is_no_more_than_is_left() {
    let node = Setup::new().serve().await;
    let (buyer, _) = node.new_buyer(json!({})).await;
    for (kind, event) in [("received", "payment.returned"), ("credited", "payment.debited")] {
        let paid = json!({"amount_usd": 100, "kind": kind});
        let paid = node.operator.post(&format!("/owner/buyers/{buyer}/payments"), paid).await;
        let paid = paid.expect(200);
        let (page, day) = (format!("payments/{}", text(&paid["id"])), text(&paid["value_date"]));
        let path = format!("{page}/reverse");
        let review = async |amount: &str| {
            Review::of(&node, &path, &[("amount_usd", amount), ("value_date", day)]).await
        };
        let void = Review::of(&node, &format!("{page}/void"), &[]).await;
        let (all, part) = (review("100").await, review("30").await);
        shows(&part.page, 200, &["takes $30.00 off"]);
        assert_eq!(part.confirm_repeatedly(&node, "An earlier payment").await, [event]);

        shows(&read(&node, &path).await, 200, &["value=\"70.00\""]);
        shows(&review("71").await.page, 400, &["Only $70.00 is left"]);
        shows(&all.confirm(&node.operator).await, 409, &["$70 left to reverse"]);
        shows(&void.confirm(&node.operator).await, 409, &["was reversed"]);
        shows(&review("70").await.confirm(&node.operator).await, 200, &["was recorded"]);
        assert!(!read(&node, &page).await.text().contains(&path));
        assert_eq!(node.cents("buyer:").await, 0);
    }
}

#[tokio::test]
async fn a_void_is_refused_if_the_fee_is_not_the_one_that_was_shown() {
    let node = Setup::new().serve().await;
    let (buyer, _) = node.new_buyer(json!({})).await;
    let paid = json!({"amount_usd": 100, "fee_usd": 3});
    let paid = node.operator.post(&format!("/owner/buyers/{buyer}/payments"), paid).await;
    let path = format!("payments/{}/void", text(&paid.expect(200)["id"]));
    let stale = Review::of(&node, &path, &[("note", "Twice")]).await;
    let fee = &node.operator.list("/owner/payments").await[0];
    let void_fee = format!("/owner/payments/{}/void", text(&fee["id"]));
    node.operator.post(&void_fee, json!({})).await.expect(200);

    shows(&stale.confirm(&node.operator).await, 409, &["$0, not $3", ">Twice</textarea>"]);
    assert_eq!(node.cents("buyer:").await, 10_000);
    let fresh = Review::of(&node, &path, &[]).await;
    assert_eq!(fresh.confirm_repeatedly(&node, "The payment is void").await, ["payment.voided"]);
}

#[tokio::test]
async fn a_buyer_is_suspended_and_let_back_has_a_key_revoked_and_is_erased() {
    let node = Setup::new().no_simulate().start().await;
    let (id, buyer) = node.new_buyer(json!({"name": "Acme"})).await;
    let act = async |verb: &str| Review::of(&node, &format!("buyers/{id}/{verb}"), &[]).await;
    let suspend = act("suspend").await;
    assert_eq!(suspend.confirm_repeatedly(&node, "Lift the suspension").await, ["buyer.updated"]);
    buyer.post("/jobs", order()).await.refused(403, "not_allowed");
    assert_eq!(act("lift").await.confirm_repeatedly(&node, "is lifted").await, ["buyer.updated"]);
    // An old form that is sent again undoes nothing.
    suspend.confirm(&node.operator).await.expect(200);
    let job = buyer.order(order()).await;

    let refused = act("erase").await.confirm(&node.operator).await;
    shows(&refused, 409, &[&job, "erased once it is closed", "−$49.00"]);
    buyer.act(&job, "cancel", json!({})).await.expect(200);
    let erase = Review { hidden: hidden_in(&refused), ..act("erase").await };

    let key = &node.operator.list(&format!("/owner/keys?buyer={id}")).await[0];
    let revoke = Review::of(&node, &format!("keys/{}/revoke", text(&key["id"])), &[]).await;
    shows(
        &revoke.page,
        200,
        &["disabled until you resume them", "subscriptions that it ordered go"],
    );
    assert_eq!(revoke.confirm_repeatedly(&node, "The key is revoked").await, ["key.revoked"]);
    buyer.get("/jobs").await.refused(401, "key_invalid");

    let erased = erase.confirm(&node.operator).await;
    shows(&erased, 200, &["is being removed", ">Erased</span>"]);
    assert!(!erased.text().contains(">Erase</a>"));
    assert!(!erased.text().contains("Acme"));
}

#[tokio::test]
async fn a_read_only_key_is_offered_no_act_and_neither_it_nor_another_site_can_post_one() {
    let node = Setup::new().no_simulate().start().await;
    let (job, closed) = (charged(&node).await, node.buyer.order(order()).await);
    node.buyer.act(&closed, "cancel", json!({})).await.expect(200);
    let buyer = text(&node.buyer.job(&job).await["buyer"]).to_owned();
    let (suspended, _) = node.new_buyer(json!({"suspended": true})).await;
    let paid = format!("/owner/buyers/{buyer}/payments");
    let paid = node.operator.post(&paid, json!({"amount_usd": 5})).await.expect(200);
    let (key, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    let (operator, auditor) =
        (signed_in(&node, &node.operator).await, signed_in(&node, &auditor).await);
    let head = node.head_seq().await;

    let typed = [("amount_usd", "1"), ("reason", "Why"), ("text", "Hello"), ("kind", "received")];
    let typed = [&typed[..], &[("value_date", text(&paid["value_date"]))]].concat();
    for (page, verbs) in [
        (format!("jobs/{job}"), "refund end reply"),
        (format!("jobs/{closed}"), "erase"),
        (format!("buyers/{buyer}"), "record suspend erase"),
        (format!("buyers/{suspended}"), "lift"),
        (format!("payments/{}", text(&paid["id"])), "void reverse"),
        ("keys".into(), &*format!("{key}/revoke")),
    ] {
        let address = format!("/console/{page}");
        let (offered, withheld) = (operator.get(&address).await, auditor.get(&address).await);
        assert_eq!(withheld.text().matches("<button").count(), 1, "only Sign out");
        assert!(!withheld.text().contains("class=\"button"), "{}", withheld.text());
        for verb in verbs.split(' ') {
            let review = Review::of(&node, &format!("{page}/{verb}"), &typed).await;
            shows(&review.page, 200, &["value=\"confirm\""]);
            shows(&offered, 200, &[&review.path]);
            assert!(!withheld.text().contains(&review.path));
            shows(&auditor.get(&review.path).await, 403, &["read-only operator"]);
            shows(&review.confirm(&auditor).await, 403, &["read-only operator"]);
            let elsewhere = operator.with_header("sec-fetch-site", "cross-site");
            shows(&review.confirm(&elsewhere).await, 403, &["Another site"]);
            shows(&review.confirm(&browser(&node)).await, 401, &[SIGN_IN, &review.path]);
        }
    }
    assert_eq!(node.head_seq().await, head);

    let reply = Review::of(&node, &format!("jobs/{job}/reply"), &typed).await;
    shows(&reply.confirm(&browser(&node)).await, 401, &["was not recorded", "Hello"]);
}
