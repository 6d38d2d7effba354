//! Orders through `/mcp`, against the same orders through `POST /jobs`.

use anyhow::Result;

use crate::{Bench, report, server::Server};

const THROUGHPUT_RATIO_MIN: f64 = 0.7;

/// Each has an empty ledger, so that neither pays for the other's rows.
pub async fn run(bench: &Bench) -> Result<()> {
    let connections = bench.size.connections;
    let server = Server::start(bench).await?;
    let direct = server.sustain(connections).await?;
    server.finish().await?;
    report::figure(format!("POST /jobs, {connections} connections"), &direct);

    let server = Server::start(bench).await?;
    let by_tool = server.sustain_as_agents(connections).await?;
    server.finish().await?;
    report::figure(format!("POST /mcp, {connections} connections"), &by_tool);

    let throughput = by_tool.per_second / direct.per_second;
    report::at_least("orders/s, to POST /jobs", throughput, THROUGHPUT_RATIO_MIN);
    Ok(())
}
