//! The search box, a buyer's page, and the feed's filters.

use super::*;

async fn search(node: &Node, text: &str) -> Answer {
    let text = String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes()));
    read(node, &format!("search?q={text}")).await
}

fn short(id: &str) -> String {
    format!("{}…{}", &id[..4], &id[id.len() - 8..])
}

#[tokio::test]
async fn one_box_finds_a_buyer_a_job_and_a_payment() {
    let node = Setup::new().no_simulate().start().await;
    let details = json!({"name": "Acme Ltd", "email": "pat@example.com", "external_id": "crm-9"});
    let (acme, client) = node.new_buyer(details).await;
    let (acorn, _) = node.new_buyer(json!({"name": "Acorn"})).await;
    let job = client.order(with(order(), json!({"key": "PO 7"}))).await;
    let pay = async |reference: &str| {
        let paid = json!({"amount_usd": 5, "reference": reference});
        let paid = node.operator.post(&format!("/owner/buyers/{acme}/payments"), paid).await;
        text(&paid.expect(200)["id"]).to_owned()
    };
    let payment = pay("pi_3").await;
    for (id, texts) in [
        (&acme, vec!["acme", "ME LT", "PAT@example.com", "crm-9", &acme, &short(&acme)]),
        (&job, vec![" PO 7 ", &job.to_uppercase(), &short(&job)]),
        (&payment, vec!["pi_3", &payment]),
    ] {
        for text in texts {
            shows(&search(&node, text).await, 200, &[&format!("class=\"whole\">{id}<")]);
        }
    }

    shows(&search(&node, "ac").await, 200, &["<h1>Search", &acme, &acorn]);
    let (namesake, other) =
        (pay("PO 7").await, node.buyer.order(with(order(), json!({"key": "PO 7"}))).await);
    shows(&search(&node, "PO 7").await, 200, &["<h1>Search", &job, &other, &namesake]);
    let narrowed = read(&node, &format!("buyers/{acme}?show=jobs&key=PO+7")).await;
    assert_eq!([&job, &other].map(|id| narrowed.text().contains(id)), [true, false]);
    let (odd, _) = node.new_buyer(json!({"name": "Jo \"Q\" Smith\0", "external_id": "\0"})).await;
    shows(&search(&node, "\"q\" smith").await, 200, &[&odd, "Open the statement"]);
    node.operator.post(&format!("/owner/buyers/{odd}/erase"), json!({})).await.expect(200);
    for text in [
        "smith",
        "salt",
        "example.com",
        "po 7",
        "%",
        "a\0b",
        SCRIPT,
        &format!("job_{}", "0".repeat(32)),
    ] {
        shows(&search(&node, text).await, 200, &["Nothing was found"]);
    }
    shows(&search(&node, &"a".repeat(256)).await, 400, &["255 characters"]);
}

#[tokio::test]
async fn a_buyers_page_has_its_own_jobs_payments_keys_and_watches_and_nobody_elses() {
    let node = Setup::new().no_simulate().start().await;
    let mut owned = Vec::new();
    for _ in 0..2 {
        let (id, buyer) = node.new_buyer(json!({})).await;
        let paid = format!("/owner/buyers/{id}/payments");
        let paid = node.operator.post(&paid, json!({"amount_usd": 5})).await.expect(200);
        let key = &buyer.list("/account/keys").await[0];
        let watch = buyer.watch(&Receiver::closed(), json!({"types": ["job.ended"]})).await.path;
        let ids =
            [buyer.order(order()).await, text(&paid["id"]).into(), text(&key["id"]).into(), watch];
        owned.push((id, buyer, ids));
    }
    let [(id, buyer, own), (other, _, others)] = &owned[..] else { unreachable!() };
    let page = read(&node, &format!("buyers/{id}")).await;
    assert!(own.iter().all(|it| page.text().contains(it)), "{}", page.text());
    assert!(!others.iter().any(|it| page.text().contains(it)), "{}", page.text());

    for _ in 0..51 {
        node.new_key(json!({"buyer": id})).await;
    }
    shows(&read(&node, &format!("buyers/{id}")).await, 200, &["\"?show=keys\">All keys"]);
    let first = read(&node, &format!("buyers/{id}?show=keys")).await;
    assert!(!first.text().contains(&own[2]) && !first.text().contains(&own[0]));
    shows(&read(&node, &format!("buyers/{id}{}", next_page(&first))).await, 200, &[&own[2]]);

    buyer.get(&format!("/watches?buyer={other}")).await.refused(403, "not_allowed");
    for list in ["/owner/keys", "/owner/watches"] {
        let nobodys = format!("{list}?buyer=buy_{}", "0".repeat(32));
        node.operator.get(&nobodys).await.refused(404, "not_found");
    }
}

#[tokio::test]
async fn the_feed_is_in_words_and_filtered_and_hides_webhook_attempts_until_asked() {
    let other = "name = 'T'\nprice = 49\n[input]\nclient = 'person'";
    let node = selling("").service("t", other).start().await;
    let order = || with(order_for("Sam"), json!({"service": "t"}));
    let (_, acme) = node.new_buyer(json!({"name": "Acme"})).await;
    let (theirs, ours) = (acme.order(order_for("Sam")).await, node.buyer.order(order()).await);
    node.buyer.watch(&Receiver::answering(|_| 200), json!({"after": 0})).await;
    node.operator.get("/events?types=delivery.attempted&wait=50").await.expect(200);
    node.operator.act(&theirs, "end", json!({})).await.expect(200);

    let rows = async |query: &str| {
        let page = read(&node, &format!("feed?{query}")).await;
        page.expect(200);
        page.text().split_once("id=\"feed\"").unwrap().1.to_owned()
    };
    let in_words = "Ended by the seller</span> <code class=\"type\"";
    let today = &node.operator.events().await.pop().unwrap()["created"];
    for (query, expected) in [
        ("", [true, true, false, true]),
        ("types=*", [true, true, true, true]),
        ("types=payment.*", [true, false, false, false]),
        ("buyer=acme", [true, false, false, true]),
        ("service=t", [false, true, false, false]),
        (&format!("day={}&types=job.ended", &text(today)[..10]), [true, false, false, true]),
        ("day=2020-01-01", [false; 4]),
        ("through=1", [false; 4]),
    ] {
        let rows = rows(query).await;
        let found = [&theirs, &ours, ">delivery.attempted<", in_words].map(|it| rows.contains(it));
        assert_eq!(found, expected, "{query}");
    }
    for (query, words) in [("buyer=Nobody", "No buyer is called"), ("types=jb.*", "No event type")]
    {
        shows(&read(&node, &format!("feed?{query}")).await, 400, &[words, "class=\"filters\""]);
    }

    for _ in 0..50 {
        node.buyer.order(order()).await;
    }
    let first = read(&node, "feed?types=job.ordered").await;
    assert_eq!(first.text().matches("Order placed</span>").count(), 50);
    let older = rows(&next_page(&first)[1..]).await;
    assert_eq!(older.matches("class=\"event\"").count(), 2, "{older}");
    assert!(older.contains(&theirs) && older.contains(&ours));
}
