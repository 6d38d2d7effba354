//! A buyer with no money and a buggy client, which nobody else may notice.

use futures_util::future::join_all;
use reqwest::Method;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::rig::Rig;
use crate::support::{Answer, Client, eventually};

/// As many as a node takes from everyone.
const STALLED_UPLOADS: usize = 64;
const LEAKED_READS: usize = 100;
/// Its quota has room for one file of this size.
const TOO_MUCH: usize = 600_000;

async fn put(client: &Client, bytes: usize) -> Option<Answer> {
    Answer::to(client.request(Method::PUT, "/files/a").body(vec![0; bytes])).await.ok()
}

async fn leak(client: &Client, target: &str, rest: &str) -> TcpStream {
    let (host, key) = (&client.url["http://".len()..], client.key.as_ref().unwrap());
    let request =
        format!("{target} HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer {key}\r\n{rest}");
    let mut connection = TcpStream::connect(host).await.unwrap();
    connection.write_all(request.as_bytes()).await.unwrap();
    connection
}

/// Has it take all that a node gives, and fill its quota, while another buyer uploads. The model
/// explains no 429, so one for any other call is a finding too.
pub async fn inject(rig: &mut Rig, node: usize) {
    let greedy = rig.greedy.at(&rig.nodes[node].url);
    let is_refused =
        async |code| (put(&greedy, TOO_MUCH).await?.json["code"] == code).then_some(());
    eventually("a full quota", async || is_refused("quota_reached").await).await;
    let stall = ("PUT /files/a", "content-length: 2\r\n\r\na");
    let stalled = std::iter::repeat_n(stall, STALLED_UPLOADS);
    let reads = ["GET /events?wait=50&types=job.*", "GET /events/stream"].repeat(LEAKED_READS);
    let requests = stalled.chain(reads.into_iter().map(|target| (target, "\r\n")));
    let mut leaked = join_all(requests.map(|(target, rest)| leak(&greedy, target, rest))).await;
    // Some may have been refused while another upload, or an ailing database, was in their way.
    eventually("a full share of uploads", async || {
        leaked.push(leak(&greedy, stall.0, stall.1).await);
        is_refused("rate_limited").await
    })
    .await;

    let other = rig.callers.buyers[0].1.at(&greedy.url);
    let answered = async || put(&other, 1).await.filter(|it| !it.text().contains("database"));
    let answer = eventually("another buyer's upload", answered).await;
    if answer.status != 200 {
        rig.callers.findings.borrow_mut().push(format!("starved: an upload got {}", answer.text()));
    }
    rig.serve(&[node]).await;
}
