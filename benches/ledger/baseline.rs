//! The usual way to take an order: plain SQL, one transaction each, one statement after another.
//!
//! It is given every benefit of the doubt: prepared statements, primary keys only, no HTTP, no
//! checks, no hashing, and its best number of clients. Its rows are as large as the server's own.

use anyhow::{Result, ensure};
use deadpool_postgres::Client;
use jobledger_schema::{Id, JobId};
use uuid::Uuid;

use crate::{
    Bench,
    load::{self, Measurement, Orderer},
    report,
    server::Server,
};

pub const CLIENTS_MAX: usize = 32;
const CLIENT_COUNTS: [usize; 6] = [1, 2, 4, 8, 16, CLIENTS_MAX];
const SCHEMA: &str = "baseline";

const BUMP: &str = "UPDATE baseline.counter SET seq = seq + 1 WHERE id = 1 RETURNING seq";
const EVENT: &str = "INSERT INTO baseline.events VALUES ($1, $2, $3, $4)";
const JOB: &str = "INSERT INTO baseline.jobs \
    VALUES ($1, $2, 'buyer', 'translation', 'working', 4900, now() + interval '48 hours')";
const TRANSFER: &str = "INSERT INTO baseline.transfers VALUES ($1, 'buyer', 'held', 4900)";
const ANSWER: &str = "INSERT INTO baseline.answers VALUES ($1, 202, $2)";
const BALANCES: &str = "UPDATE baseline.balances \
    SET cents = cents + CASE account WHEN 'held' THEN 4900 ELSE -4900 END \
    WHERE account IN ('buyer', 'held')";

/// What the server stored and answered for a real order.
pub struct Sample {
    pub record: String,
    pub content: String,
    pub answer: Vec<u8>,
}

struct Sql<'a> {
    client: Client,
    sample: &'a Sample,
    orders_taken: i64,
}

impl Orderer for Sql<'_> {
    async fn order(&mut self) -> Result<()> {
        let Sample { record, content, answer } = self.sample;
        let (job, key) = (JobId::random(), Uuid::from_u128(rand::random()));
        let hash: &[u8] = &[0; 32];
        let transaction = self.client.transaction().await?;
        let prepared = async |sql| transaction.prepare_cached(sql).await;
        let seq: i64 = transaction.query_one(&prepared(BUMP).await?, &[]).await?.get(0);
        transaction.execute(&prepared(EVENT).await?, &[&seq, record, content, &hash]).await?;
        transaction.execute(&prepared(JOB).await?, &[&job, &seq]).await?;
        transaction.execute(&prepared(TRANSFER).await?, &[&seq]).await?;
        transaction.execute(&prepared(ANSWER).await?, &[&key, answer]).await?;
        transaction.execute(&prepared(BALANCES).await?, &[]).await?;
        transaction.commit().await?;
        self.orders_taken += 1;
        Ok(())
    }
}

/// Measures each number of clients. Answers the figures of one, and the best rate of any.
pub async fn sweep(bench: &Bench) -> Result<(Measurement, f64)> {
    let server = Server::start(bench).await?;
    let sample = &server.sample().await?;
    server.finish().await?;
    let mut measurements = Vec::new();
    for count in CLIENT_COUNTS {
        let measurement = measure(bench, sample, count).await?;
        report::figure(format!("plain SQL, clients: {count}"), &measurement);
        measurements.push(measurement);
    }
    let best_rate = measurements.iter().map(|it| it.per_second).fold(0.0, f64::max);
    Ok((measurements.swap_remove(0), best_rate))
}

/// Measures `count` clients on empty tables.
async fn measure(bench: &Bench, sample: &Sample, count: usize) -> Result<Measurement> {
    bench.database.get().await?.batch_execute(include_str!("baseline.sql")).await?;
    let mut clients = Vec::new();
    for _ in 0..count {
        clients.push(Sql { client: bench.database.get().await?, sample, orders_taken: 0 });
    }
    let measurement = load::sustain(&mut clients, bench.size).await?;

    let taken: i64 = clients.into_iter().map(|client| client.orders_taken).sum();
    let query = "SELECT count(*) FROM baseline.jobs";
    let stored: i64 = bench.database.get().await?.query_one(query, &[]).await?.get(0);
    ensure!(stored == taken, "the baseline committed {taken} orders and stored {stored}");
    bench.clear(SCHEMA).await?;
    Ok(measurement)
}
