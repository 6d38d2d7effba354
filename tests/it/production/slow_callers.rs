//! Callers that stop sending or stop reading.

use futures_util::future::join_all;
use tokio::{io::AsyncReadExt, time::timeout};

use super::*;

fn impatient(timeout: &str) -> Setup {
    Setup::new().no_simulate().env("JOBLEDGER_SLOW_CALLER_TIMEOUT", timeout)
}

/// All that the node says before it closes the connection.
async fn last_words(node: &Node, sent: String) -> String {
    let (mut stream, mut said) = (node.sent(&sent).await, String::new());
    let closed = timeout(PATIENCE, stream.read_to_string(&mut said)).await;
    closed.unwrap_or_else(|_| panic!("still open after {sent:?}")).unwrap();
    said
}

#[tokio::test]
async fn a_request_that_stops_arriving_is_answered_and_its_connection_closed() {
    let node = impatient("4s").start().await;
    let sized = |target| head(target) + "content-length: 100\r\n\r\n{";
    let chunked = |target| head(target) + "transfer-encoding: chunked\r\n\r\n1\r\n{\r\n";
    let cases = [
        (String::new(), "408"),
        (head("GET /jobs"), "408"),
        (head("GET /healthz") + "\r\n" + &head("GET /jobs"), "408"),
        (sized("POST /jobs"), "to arrive"),
        (sized("POST /mcp"), "to arrive"),
        (chunked("POST /jobs"), "to arrive"),
        (chunked("POST /nowhere"), "not_found"),
        (chunked("GET /assets/pages.css"), "text/css"),
        (chunked("PUT /files/lease.txt"), "stopped arriving"),
    ];
    join_all(cases.map(async |(sent, words)| {
        let said = last_words(&node, sent.clone()).await;
        assert!(said.contains(words), "{sent:?}: {said}");
    }))
    .await;

    let whole = head("POST /mcp") + "transfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n";
    let said = last_words(&node, whole + &head("GET /healthz") + "connection: close\r\n\r\n").await;
    assert!(
        said.contains("jsonrpc") && said.contains("release"),
        "a whole body keeps it open: {said}"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn unread_answers_are_bounded_and_their_readers_cut_off() {
    let node = impatient("10s").service("note", NOTE).start().await;
    for _ in 0..12 {
        node.buyer.order(note(1_000_000)).await;
    }
    let mut stalled = vec![node.sent(&(head("GET /events/stream") + "\r\n")).await];
    loop {
        let mut reader = node.sent(&(head("GET /events?types=job.*") + "\r\n")).await;
        let mut status = [0; b"HTTP/1.1 200".len()];
        reader.read_exact(&mut status).await.unwrap();
        if status.ends_with(b"429") {
            break;
        }
        stalled.push(reader);
        assert!(stalled.len() < 30, "a share is about 7 of these");
    }
    node.buyer.get("/balance").await.expect(200);
    node.buyer.order(note(1)).await;

    // A caller that reads nothing cannot see the close, so the kernel is asked for the node's end.
    for reader in &stalled {
        let (ours, theirs) = (reader.local_addr().unwrap(), reader.peer_addr().unwrap());
        let link = format!(":{:04X} 0100007F:{:04X} 01", theirs.port(), ours.port());
        while_listed(&link).await;
    }
    node.buyer.get("/events?types=job.*").await.expect(200);
}

#[cfg(target_os = "linux")]
async fn while_listed(link: &str) {
    eventually("the node to close an unread connection", async || {
        (!std::fs::read_to_string("/proc/net/tcp").unwrap().contains(link)).then_some(())
    })
    .await;
}
