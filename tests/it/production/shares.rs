//! A buyer with a buggy client gets 429, and nobody else notices.

use futures_util::future::join_all;
use tokio::{io::AsyncReadExt, time::timeout};

use super::*;

/// The status and headers of the next answer.
async fn head_of(connection: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(timeout(PATIENCE, connection.read_u8()).await.unwrap().unwrap());
    }
    String::from_utf8(head).unwrap()
}

fn bearing(client: &Client, target: &str) -> String {
    format!("{}authorization: Bearer {}\r\n", head(target), client.key.as_ref().unwrap())
}

/// Sends `request` on new connections, and reads only each answer's head, until one is a 429.
async fn leak_until_refused(node: &Node, request: &str, at_most: usize) -> Vec<TcpStream> {
    let mut leaked = Vec::new();
    loop {
        let mut connection = node.sent(request).await;
        let head = head_of(&mut connection).await;
        if head.starts_with("HTTP/1.1 429") {
            return leaked;
        }
        assert!(head.starts_with("HTTP/1.1 200") && leaked.len() < at_most, "{head}");
        leaked.push(connection);
    }
}

async fn refused_for(what: &str, call: impl AsyncFn() -> Answer) {
    let answer = eventually(what, async || Some(call().await).filter(|it| it.status == 429)).await;
    let reason = &answer.refused(429, "rate_limited")["reason"];
    assert!(text(reason).contains(what), "{reason}");
}

#[tokio::test]
async fn stalled_uploads_stop_their_buyer_and_its_parties_and_no_worker() {
    let service = "name = 'T'\nprice = 1\n[input]\ntext = 'text'
        [[steps]]\nid = 'send'\ndo = 'ask'\nto = 'upload'\nitems = [{ id = 'scan', label = 'Scan' }]
        [[steps]]\nid = 'draft'\ndo = 'work'";
    let node =
        Setup::new().no_simulate().service("note", NOTE).service("scan", service).start().await;
    let (id, greedy) = node.new_buyer(json!({})).await;
    let (_, second_key) = node.new_key(json!({"role": "buyer", "buyer": id})).await;
    let scan = greedy.order(with(note(1), json!({"service": "scan"}))).await;
    let link = greedy.job(&scan).await["next"]["url"].clone();
    let as_party = path_of(&link).replace("/a/", "/asks/").replace('?', "/files/scan?");

    let stalled = bearing(&greedy, "PUT /files/a") + "content-length: 2\r\n\r\na";
    let leaked = join_all((0..64).map(|_| node.sent(&stalled))).await;
    let sql = node.setup.sql().await;
    let begun = async || sql.query("select from uploads", &[]).await.unwrap().len();
    eventually("its share to begin", async || (begun().await == 28).then_some(())).await;
    refused_for("uploads", async || second_key.put("/files/b", "b").await).await;
    refused_for("uploads", async || node.anonymous.put(&as_party, "b").await).await;

    node.buyer.put("/files/b", "b").await.expect(200);
    let job = node.buyer.order(note(1)).await;
    node.worker.claim(json!({})).await;
    node.worker.put(&format!("/jobs/{job}/files/out"), "done").await.expect(200);
    drop(leaked);
    let has_room = async || (greedy.put("/files/b", "b").await.status == 200).then_some(());
    eventually("the places to be free", has_room).await;
}

#[tokio::test]
async fn leaked_long_polls_are_refused_past_a_share_and_others_still_wait() {
    allow_many_sockets();
    let node = Setup::new().no_simulate().start().await;
    let (_, greedy) = node.new_buyer(json!({})).await;
    let poll = bearing(&greedy, "GET /events?types=job.*&wait=50") + "\r\n";
    let mut leaked = Vec::new();
    let short_wait = async |client: &Client| client.get("/events?types=job.*&wait=0.5").await;
    for _ in 0..10 {
        leaked.extend(join_all((0..200).map(|_| node.sent(&poll))).await);
        // Its turn at the database comes after theirs.
        greedy.get("/balance").await;
    }
    refused_for("calls waiting", async || short_wait(&greedy).await).await;
    short_wait(&node.buyer).await.expect(200);
    node.worker.post("/work/claim", json!({"wait": 0.1})).await.expect(200);
    node.anonymous.get("/healthz").await.expect(200);
    greedy.get("/balance").await.expect(200);
}

#[tokio::test]
async fn past_a_share_of_connections_each_is_closed_after_its_answer() {
    allow_many_sockets();
    let node = Setup::new().no_simulate().start().await;
    let (_, greedy) = node.new_buyer(json!({})).await;
    let is_kept = async |client: &Client| {
        let mut connection =
            node.sent(&(bearing(client, "GET /docs/errors/not_found") + "\r\n")).await;
        let head = head_of(&mut connection).await;
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        (!head.contains("connection: close")).then_some(connection)
    };
    let mut leaked = Vec::new();
    while let Some(connection) = is_kept(&greedy).await {
        leaked.push(connection);
        assert!(leaked.len() <= 3584);
    }
    assert!(leaked.len() > 3500);
    assert!(is_kept(&node.buyer).await.is_some());
}

#[tokio::test]
async fn unread_pages_and_downloads_stop_only_their_buyers_large_reads() {
    let node = Setup::new().no_simulate().service("note", NOTE).start().await;
    let (_, greedy) = node.new_buyer(json!({})).await;
    for _ in 0..5 {
        greedy.order(note(1_000_000)).await;
    }
    let others = node.buyer.order(note(1_000_000)).await;
    let pages = bearing(&greedy, "GET /events?types=job.*") + "\r\n";
    let _pages = leak_until_refused(&node, &pages, 40).await;
    node.buyer.job(&others).await;
    node.operator.get("/jobs").await.expect(200);
    greedy.get("/balance").await.expect(200);

    let file = greedy.put("/files/large", vec![0; 8 << 20]).await.expect(200);
    let download = bearing(&greedy, &format!("GET {}", path_of(&file["url"]))) + "\r\n";
    let _downloads = leak_until_refused(&node, &download, 224).await;
    assert_eq!(node.operator.get(path_of(&file["url"])).await.bytes.len(), 8 << 20);
}

#[tokio::test]
async fn a_buyers_slow_queries_leave_database_connections_for_others() {
    let node = Setup::new().no_simulate().start().await;
    let (_, greedy) = node.new_buyer(json!({})).await;
    greedy.get("/balance").await.expect(200);
    let sql = node.setup.sql().await;
    sql.batch_execute("begin; lock table watches").await.unwrap();
    let slow = bearing(&greedy, "GET /watches") + "\r\n";
    let _waiting = join_all((0..40).map(|_| node.sent(&slow))).await;
    eventually("its queries", async || (blocked_on(&sql, "watches").await >= 4).then_some(()))
        .await;
    node.buyer.get("/balance").await.expect(200);
    node.anonymous.get("/readyz").await.expect(200);
}

async fn blocked_on(sql: &deadpool_postgres::Client, table: &str) -> i64 {
    let count = "select count(*) from pg_locks where relation = $1::text::regclass and not granted";
    sql.query_one(count, &[&table]).await.unwrap().get(0)
}

/// Hangs up on a read that waits for a lock, which is never released.
pub async fn assert_an_abandoned_query_is_canceled(node: &Node) {
    let sql = node.setup.sql().await;
    sql.batch_execute("begin; lock table members").await.unwrap();
    let owner = node.sign_in_owner().await;
    let caller = node.sent(&(bearing(&owner, "GET /owner/members") + "\r\n")).await;
    let blocked = async |count| (blocked_on(&sql, "members").await == count).then_some(());
    eventually("the query to begin", async || blocked(1).await).await;
    drop(caller);
    eventually("the query to be canceled", async || blocked(0).await).await;
    sql.batch_execute("rollback").await.unwrap();
    owner.get("/owner/members").await.expect(200);
}

#[tokio::test]
async fn a_query_whose_caller_has_gone_is_canceled() {
    assert_an_abandoned_query_is_canceled(&Setup::new().no_simulate().start().await).await;
}

#[tokio::test]
async fn each_route_that_needs_no_key_has_a_rate_that_spares_keys_and_probes() {
    let node = Setup::new().env("JOBLEDGER_RATE_LIMIT", "2").serve().await;
    let burst = async |path: &str| {
        let mut answers = join_all([(); 8].map(|()| node.anonymous.get(path))).await;
        answers.sort_by_key(|answer| answer.status);
        answers.pop().unwrap()
    };
    refused_for("callers with no key", async || burst("/").await).await;
    node.buyer.get("/").await.expect(200);
    node.anonymous.get("/docs/errors/not_found").await.expect(200);
    burst("/healthz").await.expect(200);
    burst("/readyz").await.expect(200);

    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let is_limited = async || {
        let answers = join_all([(); 8].map(|()| node.anonymous.post("/mcp", list.clone()))).await;
        answers.iter().any(|answer| answer.status == 429).then_some(())
    };
    eventually("MCP's lists to be limited", is_limited).await;
}
