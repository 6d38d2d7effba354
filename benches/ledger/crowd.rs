//! What bystanders cost: watches that match nothing, a dead receiver and idle streams.
//!
//! The difference is small beside a machine's noise, so quiet and crowded servers take turns, each
//! on an empty ledger, and their median rates are compared.

use anyhow::{Result, bail};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{Bench, http::Connection, report, server::Server};

const COST_PERCENT_MAX: f64 = 15.0;
const MEMORY_MEGABYTES_MAX: f64 = 200.0;
/// No job is canceled here.
const NEVER: &str = "job.canceled";

pub async fn run(bench: &Bench) -> Result<()> {
    let (mut quiet, mut crowded, mut memory) = (Vec::new(), Vec::new(), None);
    for _ in 0..bench.size.rounds {
        let server = Server::start(bench).await?;
        let measurement = server.sustain(bench.size.connections).await?;
        report::figure("alone", &measurement);
        quiet.push(measurement.per_second);
        server.finish().await?;

        let server = Server::start(bench).await?;
        crowded.push(order_in_a_crowd(bench, &server).await?);
        memory = memory.max(server.peak_memory());
        server.finish().await?;
    }
    let cost_percent = 100.0 * (1.0 - median(crowded) / median(quiet));
    report::below("cost to the order rate", cost_percent, COST_PERCENT_MAX, "%");
    report::memory(memory, MEMORY_MEGABYTES_MAX);
    Ok(())
}

/// Answers the orders a second.
async fn order_in_a_crowd(bench: &Bench, server: &Server<'_>) -> Result<f64> {
    let size = bench.size;
    // Nothing accepts on this socket, so a delivery to it hangs until it times out.
    let dead = TcpListener::bind("127.0.0.1:0").await?;
    let mut buyer = server.connect().await?;
    buyer.allow_watches(size.crowd + 1).await?;
    buyer.watch(dead.local_addr()?, "job.ordered").await?;
    let mut streams = JoinSet::new();
    for _ in 0..size.crowd {
        buyer.watch(dead.local_addr()?, NEVER).await?;
        let stream = server.connect().await?.stream(&format!("types={NEVER}")).await?;
        streams.spawn(listen(stream));
    }

    let measurement = server.sustain(size.connections).await?;
    if let Some(ended) = streams.try_join_next() {
        bail!("an idle stream did not last: {}", ended?);
    }
    report::figure(format!("{0} watches, {0} streams, a dead receiver", size.crowd), &measurement);
    Ok(measurement.per_second)
}

/// Reads a stream's keep-alive comments, and answers why it ended.
async fn listen(mut stream: Connection) -> anyhow::Error {
    loop {
        if let Err(cause) = stream.chunk().await {
            return cause;
        }
    }
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}
