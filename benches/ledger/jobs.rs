//! Whole jobs: ordered, claimed, completed and accepted, with a webhook for each acceptance.

use std::{cell::RefCell, collections::HashMap};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    Bench, baseline,
    http::member,
    load::{self, Orderer},
    receiver::Receiver,
    report,
    server::{Buyer, ORDER, Server},
};

const BUYERS: usize = 100;
const THROUGHPUT_RATIO_MIN: f64 = 1.5;
const OUTPUT: &str =
    r#"{"output":{"document":{"url":"https://example.com/bail.pdf","name":"bail.pdf"}}}"#;

/// One connection that plays every part in turn. The job that it claims is often another's.
struct Cast<'a> {
    connection: Buyer<'a>,
    buyer: &'a str,
    worker: &'a str,
    /// The key that ordered each open job.
    ordered_by: &'a RefCell<HashMap<String, &'a str>>,
    accepted: u64,
}

impl Orderer for Cast<'_> {
    async fn order(&mut self) -> Result<()> {
        let Self { connection, buyer, worker, ordered_by, accepted } = self;
        let job = connection.post_as(buyer, ("/jobs", ORDER), 202).await?;
        ordered_by.borrow_mut().insert(member(&job, "id")?.into(), buyer);

        let claim = connection.post_as(worker, ("/work/claim", r#"{"wait":5}"#), 200).await?;
        let (work, job) = (member(&claim, "id")?, member(&claim, "job")?);
        connection.post_as(worker, (&format!("/work/{work}/complete"), OUTPUT), 200).await?;

        let buyer = ordered_by.borrow_mut().remove(job).context("nobody ordered this job")?;
        connection.post_as(buyer, (&format!("/jobs/{job}/accept"), ""), 200).await?;
        *accepted += 1;
        Ok(())
    }
}

pub async fn run(bench: &Bench) -> Result<()> {
    let server = Server::start(bench).await?;
    let sample = server.sample().await?;
    server.finish().await?;

    let server = Server::start(bench).await?;
    let mut receiver = Receiver::start().await?;
    let keys = set_up(&server, &receiver).await?;
    let (worker, ordered_by) = (&server.credentials.worker, &RefCell::default());
    let connections = server.connect_many(bench.size.connections).await?.into_iter();
    let cast = |(connection, buyer)| Cast { connection, buyer, worker, ordered_by, accepted: 0 };
    let mut casts: Vec<_> =
        connections.zip(keys.iter().map(String::as_str).cycle()).map(cast).collect();
    let jobs = load::sustain(&mut casts, bench.size).await?;
    let accepted: u64 = casts.into_iter().map(|cast| cast.accepted).sum();
    let measured_at = std::time::Instant::now();
    for _ in 0..accepted {
        load::patiently(receiver.next()).await?;
    }
    let figures = format!("{:.0} jobs/s, {}", jobs.per_second, jobs.latencies);
    report::figure(format!("whole jobs of {BUYERS} buyers"), figures);
    report::figure("the last webhook came later by", report::millis(measured_at.elapsed()));
    server.finish().await?;

    let (_, best_rate) = baseline::sweep(bench, &sample).await?;
    report::at_least(
        "jobs/s, to plain SQL's orders",
        jobs.per_second / best_rate,
        THROUGHPUT_RATIO_MIN,
    );
    Ok(())
}

/// Makes the watch and the buyers, and answers their keys.
async fn set_up(server: &Server<'_>, receiver: &Receiver) -> Result<Vec<String>> {
    let mut connection = server.connect().await?;
    let mut create = async |path, body: serde_json::Value| {
        connection.post_as(&server.credentials.operator, (path, &body.to_string()), 201).await
    };
    let url = format!("http://{}/", receiver.address);
    create("/watches", json!({ "url": url, "types": ["job.accepted"] })).await?;
    let mut keys = Vec::new();
    for _ in 0..BUYERS {
        let buyer =
            create("/owner/buyers", json!({ "name": "A buyer", "credit_limit_usd": 1e9 })).await?;
        let key = json!({ "role": "buyer", "buyer": member(&buyer, "id")? });
        keys.push(member(&create("/owner/keys", key).await?, "secret")?.into());
    }
    Ok(keys)
}
