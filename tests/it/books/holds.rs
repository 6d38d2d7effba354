//! The open holds.

use futures_util::future::join_all;

use super::*;

/// Cents by account.
fn summed(holds: &[Value]) -> BTreeMap<String, i64> {
    let mut sums = BTreeMap::new();
    for hold in holds {
        *sums.entry(text(&hold["account"]).to_owned()).or_default() += number(&hold["cents"]);
    }
    sums
}

impl Shop {
    async fn held(&self, seq: &Value) -> BTreeMap<String, i64> {
        let mut balances = self.balances(&format!("as_of={seq}")).await;
        balances.retain(|account, cents| account.starts_with("held:") && *cents != 0);
        balances
    }
}

#[tokio::test]
async fn the_holds_are_the_jobs_that_hold_money_and_sum_to_the_held_accounts() {
    let shop = Shop::after_trading(5).await;
    // One that is open and charged, and one that is delivered and not.
    let client = &shop.buyers[0].1;
    let [redone, _] =
        [client.order(order_of("quick")).await, client.order(order_of("approved")).await];
    for claim in items(&shop.node.worker.post("/work/claim", json!({"max": 100})).await.json) {
        shop.node.worker.work(claim, "complete", json!({"output": {}})).await.expect(200);
    }
    client.act(&redone, "send_back", json!({"note": "Again"})).await.expect(200);

    let holds = shop.all("/owner/holds?format=json", "data").await;
    assert_eq!(summed(&holds), shop.held(&shop.node.head_seq().await.into()).await);
    let jobs = shop.auditor.list("/jobs").await;
    let holding = jobs.iter().filter(|job| job["payment"]["status"] == "held");
    let hold =
        |job: &Value| json!({"job": job["id"], "status": job["status"], "created": job["created"]});
    assert_has(&holds.clone().into(), holding.map(hold).collect());
    assert!(holds.iter().all(|hold| number(&hold["age_seconds"]) < 3600));

    let buyer = &shop.buyers[1].0;
    let own = shop.all(&format!("/owner/holds?buyer={buyer}"), "data").await;
    let account = format!("held:{buyer}");
    assert_eq!(summed(&own), [(account.clone(), summed(&holds)[&account])].into());
}

#[tokio::test]
async fn a_page_has_the_holds_of_its_head_seq_while_holds_open_and_end() {
    let (shop, is_done) = (Shop::open(0).await, std::cell::Cell::new(false));
    let trade = async |client: &Client| {
        while !is_done.get() {
            let job = client.order(order_of("quick")).await;
            client.act(&job, "cancel", json!({})).await.expect(200);
        }
    };
    let audit = async {
        for _ in 0..40 {
            let page = shop.read("/owner/holds?limit=100").await;
            assert_eq!(summed(items(&page)), shop.held(&page["head_seq"]).await);
        }
        is_done.set(true);
    };
    tokio::join!(audit, join_all((0..8).map(|n| trade(&shop.buyers[n % 2].1))));
}
