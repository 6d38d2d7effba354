//! Three nodes of one ledger, against one node with the same connections.

use anyhow::Result;

use crate::{Bench, load, report, server::Server};

const THROUGHPUT_RATIO_MIN: f64 = 0.7;

pub async fn run(bench: &Bench) -> Result<()> {
    let connections = bench.size.connections;
    let server = Server::start(bench).await?;
    let alone = server.sustain(connections).await?;
    server.finish().await?;
    report::figure(format!("one node, {connections} connections"), &alone);

    let first = Server::start(bench).await?;
    let (second, third) = (first.beside().await?, first.beside().await?);
    let mut clients = Vec::new();
    for node in [&first, &second, &third].into_iter().cycle().take(connections) {
        clients.push(node.connect().await?);
    }
    let together = load::sustain(&mut clients, bench.size).await?;
    drop(clients);
    first.absorb(second).await?;
    first.absorb(third).await?;
    first.finish().await?;
    report::figure("three nodes, sharing them", &together);
    report::at_least("to one node", together.per_second / alone.per_second, THROUGHPUT_RATIO_MIN);
    Ok(())
}
