//! Three nodes of one ledger, against one node with the same connections.

use anyhow::Result;

use crate::{Bench, load, report, rounds::Rounds, server::Server};

const THROUGHPUT_RATIO_MIN: f64 = 0.7;

pub async fn run(bench: &Bench) -> Result<()> {
    let both = async |bench: &Bench| Ok((rate_of(bench, 1).await?, rate_of(bench, 3).await?));
    let rounds = Rounds::of(bench, both).await?;
    let alone = rounds.report("one node, orders/s", |(one, _)| *one);
    let together = rounds.report("three nodes, sharing its connections", |(_, three)| *three);
    report::at_least("to one node", together / alone, THROUGHPUT_RATIO_MIN);
    Ok(())
}

async fn rate_of(bench: &Bench, nodes: usize) -> Result<f64> {
    let (first, mut others) = (Server::start(bench).await?, Vec::new());
    for _ in 1..nodes {
        others.push(first.beside().await?);
    }
    let mut clients = Vec::new();
    for node in others.iter().chain([&first]).cycle().take(bench.size.connections) {
        clients.push(node.connect().await?);
    }
    let together = load::sustain(&mut clients, bench.size).await?;
    drop(clients);
    for other in others {
        first.absorb(other).await?;
    }
    first.finish().await.and(Ok(together.per_second))
}
