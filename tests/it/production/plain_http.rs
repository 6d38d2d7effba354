//! Requests as people type them, and as proxies and browsers send them.

use reqwest::Method;
use tokio::io::AsyncReadExt;

use super::*;

#[tokio::test]
async fn a_final_slash_is_ignored_and_a_wrong_method_is_told_the_right_ones() {
    let node = Setup::new().no_simulate().start().await;
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    assert_has(&node.buyer.post("/mcp/", ping).await.expect(200), json!({"result": {}}));
    node.buyer.post("/jobs/", order()).await.expect(202);
    assert_eq!(items(&node.buyer.get("/events/?types=job.*").await.json).len(), 1);
    for page in ["/docs/", "/login/"] {
        assert!(node.anonymous.get(page).await.text().contains("<html"), "{page}");
    }
    for (path, allowed) in [("/jobs", "GET, POST, HEAD"), ("/work/claim", "POST"), ("/mcp", "POST")]
    {
        let answer = node.buyer.delete(path).await;
        answer.refused(405, "not_found");
        assert_eq!(answer.header("allow"), Some(allowed));
    }
}

#[tokio::test]
async fn types_may_be_repeated_in_a_query() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    node.buyer.act(&job, "cancel", json!({})).await.expect(200);
    let events =
        node.buyer.get("/events?types=job.ordered&types=payment.released").await.expect(200);
    assert_eq!(types(items(&events)), ["job.ordered", "payment.released"]);
    let as_json = node.buyer.get("/events?types=[%22job.ordered%22]").await;
    assert_eq!(as_json.refused(400, "input_invalid")["param"], "types");
}

#[tokio::test]
async fn a_body_in_an_envelope_is_refused_with_how_to_send_it() {
    let node = Setup::new().no_simulate().start().await;
    let head = node.head_seq().await;
    for (method, path, header, value, advice) in [
        (Method::PUT, "/files/a.pdf", "content-type", "Multipart/Form-Data; boundary=x", "-T FILE"),
        (Method::PUT, "/files/a.pdf", "content-encoding", "gzip", "not compressed"),
        (Method::POST, "/jobs", "content-encoding", "gzip", "not compressed"),
    ] {
        let request = node.buyer.request(method, path).header(header, value).body("--x");
        let refusal = Answer::to(request).await.unwrap().refused(415, "body_invalid");
        assert!(text(&refusal["reason"]).contains(advice), "{refusal}");
    }
    assert_eq!(node.head_seq().await, head);
    node.buyer.with_header("content-encoding", "identity").put("/files/a", "a").await.expect(200);
}

#[tokio::test]
async fn over_http_1_0_a_stream_and_a_sheet_are_not_chunked() {
    let node = Setup::new().no_simulate().start().await;
    let key = node.operator.key.as_ref().unwrap();
    for (path, start) in [("/events/stream", ": keep"), ("/owner/transfers?format=csv", "\u{feff}")]
    {
        let request = format!("GET {path} HTTP/1.0\r\nauthorization: Bearer {key}\r\n\r\n");
        let (mut connection, mut said) = (node.sent(&request).await, Vec::new());
        while !said.ends_with(b"\r\n\r\n") {
            said.push(connection.read_u8().await.unwrap());
        }
        let said = String::from_utf8(said).unwrap();
        assert!(said.contains(" 200 ") && !said.contains("chunked"), "{said}");
        let mut body = vec![0; start.len()];
        connection.read_exact(&mut body).await.unwrap();
        assert_eq!(body, start.as_bytes());
    }
}

#[tokio::test]
async fn a_draining_node_gives_an_event_source_a_stream_that_ends_and_not_a_503() {
    let node = Setup::new().no_simulate().start().await;
    // An upload under way keeps it draining.
    let _upload = node.sent(&(head("PUT /files/a") + "content-length: 2\r\n\r\na")).await;
    let sql = node.setup.sql().await;
    eventually("it to begin", async || sql.query_opt("select from uploads", &[]).await.unwrap())
        .await;
    node.signal(nix::sys::signal::Signal::SIGTERM);
    eventually("a 503", async || (node.buyer.get("/jobs").await.status == 503).then_some(())).await;
    let answer = node.buyer.with_header("accept", "text/event-stream").get("/events/stream").await;
    assert_eq!((answer.status, answer.header("content-type")), (200, Some("text/event-stream")));
    assert!(answer.text().ends_with("\nretry: 1000\n\n"));
}
