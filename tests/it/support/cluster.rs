//! The one throwaway PostgreSQL that all tests share.

use std::{
    process::{Child, Command, Stdio},
    sync::LazyLock,
    thread,
};

use jobledger::database::{Connector, Embedded};

/// A static is never dropped, so another process removes the folder once this one and the server have ended.
const JANITOR: &str = r#"read -r _; for _ in $(seq 60); do [ -e "$1/postgres/postmaster.pid" ] && sleep 1; done; rm -rf "$1""#;

static CLUSTER: LazyLock<(Embedded, Child)> = LazyLock::new(|| {
    let dir = tempfile::Builder::new().prefix("jobledger-tests-").tempdir().unwrap().keep();
    let janitor = (Command::new("sh").args(["-c", JANITOR, "janitor"]).arg(&dir))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    // On a thread of its own, because the caller is already inside a test's runtime.
    let start = move || {
        tokio::runtime::Runtime::new().unwrap().block_on(Embedded::start_throwaway(&dir)).unwrap()
    };
    (thread::spawn(start).join().unwrap(), janitor.unwrap())
});

pub fn database_url() -> &'static str {
    CLUSTER.0.url()
}

pub async fn connect(url: &str) -> deadpool_postgres::Client {
    Connector::new(url).unwrap().pool(1).get().await.unwrap()
}
