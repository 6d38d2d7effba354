//! What a deployment adds: a pooler, a replica, limits and shares, slow callers, and the operator's manual.

mod costs;
mod limits;
mod manual;
mod plain_http;
mod pooler;
mod quotas;
mod replica;
mod shares;
mod slow_callers;

use std::path::PathBuf;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpSocket, TcpStream},
};

use crate::support::*;

const NOTE: &str = "name = \"Note\"\nprice = 1\n[input]\ntext = \"text\"\n";

fn note(bytes: usize) -> Value {
    json!({"service": "note", "text": "x".repeat(bytes), "max_usd": 1})
}

/// The folder of the programs that run the tests' clusters.
async fn postgres_programs() -> PathBuf {
    let sql = "select setting from pg_config where name = 'BINDIR'";
    connect(database_url()).await.query_one(sql, &[]).await.unwrap().get::<_, &str>(0).into()
}

impl Node {
    /// A metric's value, which is 0 until it is first counted.
    async fn metric(&self, name: &str) -> u64 {
        let answer = self.operator.get("/metrics").await;
        assert_eq!(answer.status, 200);
        let start = format!("jobledger_{name} ");
        let value = answer.text().lines().find_map(|line| line.strip_prefix(&start));
        value.map_or(0, |value| value.parse().unwrap())
    }

    /// A connection that has sent `text`, and has little room for what it does not read.
    async fn sent(&self, text: &str) -> TcpStream {
        let port = self.url.rsplit_once(':').unwrap().1.parse().unwrap();
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        let mut stream = socket.connect(([127, 0, 0, 1], port).into()).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }
}

pub fn allow_many_sockets() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
}

/// The start of a request, up to but not including the blank line after its headers.
fn head(target: &str) -> String {
    format!("{target} HTTP/1.1\r\nhost: localhost\r\n")
}
