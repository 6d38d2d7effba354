//! A node decides from the rows that it has in memory, which others may have changed without its knowing.

use serde_json::json;

use crate::support::*;

/// A node that has just decided from memory, and a second one whose writes it does not hear of.
async fn deaf_node_and_another() -> (Node, Node, Proxy) {
    let (proxy, setup) = (Proxy::start().await, Setup::new().no_simulate());
    let other = setup.start().await;
    let deaf = setup.env("JOBLEDGER_DATABASE_URL", &proxy.url).start().await;
    eventually("the node to listen", async || (proxy.listeners() > 0).then_some(())).await;
    proxy.black_hole_listeners();
    (deaf, other, proxy)
}

async fn tries(node: &Node, way: &str) -> u64 {
    let name = format!("jobledger_batch_tries_total{{way=\"{way}\"}} ");
    let metrics = node.operator.get("/metrics").await;
    metrics.text().lines().find_map(|it| it.strip_prefix(&name)?.parse().ok()).unwrap_or(0)
}

/// Sends `call` until the node answers it without taking the lock.
async fn warm_up(node: &Node, call: impl AsyncFn()) {
    let before = tries(node, "one_statement").await;
    eventually("a batch in one statement", async || {
        call().await;
        (tries(node, "one_statement").await > before).then_some(())
    })
    .await;
}

/// Reads all that an order does, and changes nothing.
async fn ask_the_price(client: &Client) {
    client.post("/jobs", with(order(), json!({"max_usd": 0}))).await.expect(200);
}

#[tokio::test]
async fn a_lone_node_stores_each_order_in_one_statement_whatever_the_default_isolation() {
    let url = new_database().await;
    let (_, name) = url.rsplit_once('/').unwrap();
    let setup = Setup::new().no_simulate().env("JOBLEDGER_DATABASE_URL", &url);
    let strict = format!("ALTER DATABASE {name} SET default_transaction_isolation = serializable");
    setup.sql_at(&url).await.batch_execute(&strict).await.unwrap();
    let node = setup.start().await;
    warm_up(&node, async || drop(node.buyer.order(order()).await)).await;

    let before = tries(&node, "one_statement").await;
    for number in 0..20 {
        node.buyer.idempotent(&number.to_string()).order(order()).await;
    }
    // The first of each hour reads that hour's totals.
    assert!(tries(&node, "one_statement").await >= before + 19);
    node.assert_books_agree().await;
}

#[tokio::test]
async fn a_key_that_another_node_revoked_is_refused_at_once() {
    let (deaf, other, _proxy) = deaf_node_and_another().await;
    let (buyer, _) = deaf.new_buyer(json!({})).await;
    for max_usd in [0, 49] {
        let (id, client) = deaf.new_key(json!({"role": "buyer", "buyer": buyer})).await;
        warm_up(&deaf, async || ask_the_price(&client).await).await;
        other.operator.post(&format!("/owner/keys/{id}/revoke"), json!({})).await.expect(200);
        client.post("/jobs", with(order(), json!({"max_usd": max_usd}))).await.expect(401);
    }
}

#[tokio::test]
async fn money_that_another_node_spent_or_freed_counts_at_once() {
    let (deaf, other, _proxy) = deaf_node_and_another().await;
    let (_, here) = deaf.new_buyer(json!({"credit_limit_usd": 49})).await;
    let there = here.at(&other.url);
    warm_up(&deaf, async || ask_the_price(&here).await).await;
    let job = there.order(order()).await;
    warm_up(&deaf, async || {
        assert_eq!(here.post("/jobs", order()).await.json["code"], "funds_short")
    })
    .await;

    there.act(&job, "cancel", json!({})).await.expect(200);
    here.order(order()).await;
    deaf.assert_books_agree().await;
}

#[tokio::test]
async fn an_idempotency_key_that_is_not_in_memory_is_still_used() {
    let (deaf, other, _proxy) = deaf_node_and_another().await;
    let job = other.buyer.idempotent("bound").order(order()).await;
    let accept =
        async |node: &Node| node.buyer.idempotent("refused").act(&job, "accept", json!({})).await;
    let refusal = accept(&other).await.refused(409, "wrong_status");
    other.deliver().await;
    let read_the_job = async || drop(deaf.buyer.act(&job, "cancel", json!({})).await.expect(409));

    warm_up(&deaf, async || ask_the_price(&deaf.buyer).await).await;
    assert_eq!(deaf.buyer.idempotent("bound").order(order()).await, job);
    warm_up(&deaf, read_the_job).await;
    assert_eq!(accept(&deaf).await.refused(409, "wrong_status"), refusal);
    assert!(tries(&deaf, "in_vain").await >= 2);
}

#[tokio::test]
async fn a_rebuild_that_repairs_a_row_is_not_undone_from_memory() {
    let node = Setup::new().no_simulate().start().await;
    node.buyer.order(order()).await;
    let damage = "UPDATE balances SET cents = cents + 1 WHERE account LIKE 'held:%';
                  UPDATE head SET seq = seq";
    node.setup.sql().await.batch_execute(damage).await.unwrap();
    warm_up(&node, async || drop(node.buyer.order(order()).await)).await;

    node.setup.run(&["rebuild"]).await.succeeded();
    node.buyer.order(order()).await;
    node.assert_books_agree().await;
}

#[tokio::test]
async fn an_upload_whose_statement_comes_after_its_bytes_were_cleared_is_not_stored() {
    let proxy = Proxy::start().await;
    let node = Setup::new().no_simulate().env("JOBLEDGER_DATABASE_URL", &proxy.url).start().await;
    let sql = node.setup.sql().await;
    let is_empty = async |rows: &str| sql.query(rows, &[]).await.unwrap().is_empty().then_some(());
    warm_up(&node, async || drop(node.buyer.put("/files/a", "early").await.expect(200))).await;
    eventually("uploads to settle", async || is_empty("SELECT FROM uploads").await).await;

    proxy.trap(Fate::Late, Moment::BeforeStatement, "comes late");
    let keyed = node.buyer.idempotent("comes late");
    keyed.put("/files/b", "late").await.refused(503, "api_error");
    let bytes = "SELECT FROM chunks WHERE bytes = 'late'";
    eventually("the bytes to go", async || is_empty(bytes).await).await;
    let ended = proxy.ended_links();
    proxy.release();
    eventually("the statement to run", async || (proxy.ended_links() > ended).then_some(())).await;

    let file = keyed.put("/files/b", "late").await.expect(200);
    assert_eq!(node.buyer.get(&format!("/files/{}", text(&file["id"]))).await.text(), "late");
}
