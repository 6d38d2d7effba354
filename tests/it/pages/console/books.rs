//! Balances and statements keep their moment and their zone, and read what they print.

use super::*;

async fn pay(node: &Node, fields: Value) -> String {
    let buyer = node.operator.post("/owner/buyers", fields).await.expect(201);
    let payments = format!("/owner/buyers/{}/payments", text(&buyer["id"]));
    node.operator.post(&payments, json!({"amount_usd": 100})).await.expect(200);
    text(&buyer["id"]).into()
}

fn sum(name: &str, amount: &str) -> String {
    format!("{name}</th><td class=\"number\">{amount}<")
}

#[tokio::test]
async fn balances_sum_to_zero_at_one_seq_on_every_page_and_links_keep_the_date() {
    let node = Setup::new().no_simulate().start().await;
    for _ in 0..52 {
        pay(&node, json!({})).await;
    }
    let first = read(&node, "balances?as_of=2999-01-01&tz=Asia/Tokyo").await;
    let link = "account=cash&#38;tz=Asia%2FTokyo&#38;as_of=2999-01-01";
    let [sellers, buyers] = ["−$5,200.00", "$5,200.00"].map(|it| sum("Subtotal", it));
    let total = sum("Total of all accounts", "$0.00");
    shows(&first, 200, &[link, &sellers, &buyers, &total, &sum("On other pages", "$200.00")]);

    pay(&node, json!({})).await;
    let second = read(&node, &format!("balances{}", next_page(&first))).await;
    shows(&second, 200, &[link, &sellers, &buyers, &sum("On this page", "$200.00")]);
}

#[tokio::test]
async fn a_statements_period_and_file_are_those_of_its_zone() {
    let node = Setup::new().no_simulate().start().await;
    pay(&node, json!({})).await;
    let today = jiff::Timestamp::now().in_tz("Asia/Tokyo").unwrap().date();
    let this_month = read(
        &node,
        &format!("statement?account=cash&tz=Asia/Tokyo&month={}", today.strftime("%Y-%m")),
    )
    .await;
    let from = format!("From {} 00:00", today.first_of_month());
    shows(
        &this_month,
        200,
        &[&from, "in Asia/Tokyo", "Time (Asia/Tokyo)", "Closing balance</dt><dd>$100.00"],
    );

    let file = "statement?account=Cash&from=2020-01-01&month=2026-10&tz=Asia/Tokyo&format=csv";
    let name = "statement-cash-from-2026-10-01-to-2026-11-01-Asia-Tokyo.csv";
    assert!(read(&node, file).await.header("content-disposition").unwrap().contains(name));
    let mistyped = read(&node, "statement?account=cash&tz=Tokio").await;
    shows(&mistyped, 400, &["“Tokio” is not a time zone", "value=\"cash\""]);
}

#[tokio::test]
async fn what_the_console_prints_is_read_back() {
    let node = Setup::new().no_simulate().start().await;
    let nameless = pay(&node, json!({})).await;
    for name in ["Acme: \"West\"", "Twin", "Twin"] {
        pay(&node, json!({"name": name})).await;
    }
    let short = format!("Buyer:+buy_…{}", &nameless[nameless.len() - 8..]);
    for account in ["Buyer:+Acme:+%22West%22", &short, &nameless] {
        shows(&read(&node, &format!("statement?account={account}")).await, 200, &[">$100.00"]);
    }
    for (page, status, words) in [
        ("statement?account=Cash", 200, ">$400.00"),
        ("statement?account=Revenue:+translation", 200, "No money moved"),
        (
            "statement?account=cash&from=2020-11-10+10:00",
            200,
            "type=\"text\" value=\"2020-11-10 10:00",
        ),
        ("statement?account=Buyer:+Twin", 400, "Several buyers"),
        ("statement?account=Buyer:+Acme", 400, "No buyer is called"),
        ("balances?as_of=2999-11-10+10:00", 200, "−$400.00"),
        ("balances?as_of=1,086", 400, "no seq 1086 yet"),
        ("balances?as_of=1,08", 400, "“1,08” is not a seq"),
    ] {
        shows(&read(&node, page).await, status, &[words]);
    }
}
