//! Orders over HTTP, against the same writes in plain SQL.

use anyhow::Result;

use crate::{Bench, baseline, report, server::Server};

const THROUGHPUT_RATIO_MIN: f64 = 10.0;
const LATENCY_RATIO_MAX: f64 = 2.0;
const MEMORY_MEGABYTES_MAX: f64 = 100.0;

pub async fn run(bench: &Bench) -> Result<()> {
    let server = Server::start(bench).await?;
    let sample = server.sample().await?;
    let alone = server.sustain(1).await?;
    report::figure("jobledger, 1 connection", &alone);
    let loaded = server.sustain(bench.size.connections).await?;
    report::figure(format!("jobledger, {} connections", bench.size.connections), &loaded);
    let memory = server.peak_memory();
    server.finish().await?;

    let (sql_alone, best_rate) = baseline::sweep(bench, &sample).await?;
    let throughput = loaded.per_second / best_rate;
    report::at_least("orders/s, to plain SQL's best", throughput, THROUGHPUT_RATIO_MIN);
    let latency = alone.latencies.median().div_duration_f64(sql_alone.latencies.median());
    report::at_most("p50 of one connection, to plain SQL's", latency, LATENCY_RATIO_MAX);
    report::memory(memory, MEMORY_MEGABYTES_MAX);
    Ok(())
}
