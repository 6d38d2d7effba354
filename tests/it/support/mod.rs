//! What the integration tests stand on. A test makes a [`Setup`] (a schema of its own in the shared
//! cluster), starts [`Node`]s from it, and calls them with a [`Client`] per credential:
//!
//! ```ignore
//! let node = Setup::new().no_simulate().start().await;
//! let job = node.buyer.post("/jobs", order()).await.expect(202);
//! ```

mod bucket;
mod client;
mod cluster;
mod database;
mod jobs;
mod node;
mod oauth;
mod people;
mod pgbouncer;
mod proxy;
mod receiver;
mod setup;
mod smtp;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

pub use self::{
    bucket::Bucket,
    client::{Answer, Client},
    cluster::{connect, database_url},
    database::{Backup, fake_the_clock, new_database, postgres_program, set_clock},
    jobs::{DOCKET, translated, types},
    node::Node,
    oauth::{CALLBACK, Connector, VERIFIER, encoded, query_of},
    people::sign_in,
    pgbouncer::PgBouncer,
    proxy::{Fate, Moment, Proxy},
    receiver::{Received, Receiver, Reply, Watch},
    setup::{Ran, SECRET, Setup},
    smtp::{Letter, Mailbox},
};

/// How long anything may take. Generous, since the machine may be busy: only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match timeout_at(deadline, probe()).await {
            Ok(Some(value)) => return value,
            Ok(None) if Instant::now() < deadline => sleep(Duration::from_millis(25)).await,
            _ => panic!("gave up waiting for {what}"),
        }
    }
}

/// The body that orders a $49 translation from the built-in brand.
pub fn order() -> Value {
    json!({
        "service": "translation",
        "document": {"url": "https://example.com/lease.pdf", "name": "lease.pdf"},
        "to": "fr-CA",
        "max_usd": 49,
    })
}

/// `base` with the fields of `changes` set, and those that are null there removed.
pub fn with(mut base: Value, changes: Value) -> Value {
    let fields = base.as_object_mut().unwrap();
    for (name, value) in changes.as_object().unwrap() {
        match value {
            Value::Null => fields.shift_remove(name),
            _ => fields.insert(name.clone(), value.clone()),
        };
    }
    base
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// The path and query of a URL in an answer.
#[track_caller]
pub fn path_of(url: &Value) -> &str {
    let (_, address) = text(url).split_once("://").unwrap();
    address[address.find('/').unwrap()..].trim_end()
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list["data"].as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

/// Asserts that `actual` has everything in `expected`. Its objects may have more fields.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(_), Value::Object(fields)) => {
                fields.iter().all(|(name, field)| has(&actual[name], field))
            }
            (Value::Array(actual), Value::Array(expected)) => {
                actual.len() == expected.len()
                    && actual.iter().zip(expected).all(|(a, e)| has(a, e))
            }
            (Value::Number(actual), Value::Number(expected)) => {
                actual.as_f64() == expected.as_f64()
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected}\n      in {actual}");
}

/// A program in `examples/`. `cargo test` builds them, but `cargo test --test it` alone does not.
pub fn example(name: &str) -> std::path::PathBuf {
    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_jobledger"));
    let program = binary.with_file_name("examples").join(name);
    assert!(program.exists(), "run `cargo build --examples` first");
    program
}
