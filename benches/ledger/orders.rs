//! Orders over HTTP, against the same writes in plain SQL.

use anyhow::Result;

use crate::{
    Bench, baseline,
    distance::{self, DELAY},
    load::Measurement,
    report,
    rounds::Rounds,
    server::Server,
};

const THROUGHPUT_RATIO_MIN: f64 = 10.0;
const LATENCY_RATIO_MAX: f64 = 2.0;

pub async fn run(bench: &Bench) -> Result<()> {
    let connections = bench.size.connections;
    let rounds = Rounds::of(bench, async |bench| {
        let server = Server::start(bench).await?;
        let (alone, loaded) = (server.sustain(1).await?, server.sustain(connections).await?);
        let memory = server.peak_memory();
        server.finish().await.and(Ok((alone, loaded, memory)))
    });
    let rounds = rounds.await?;
    let latency = rounds.report("one connection, p50 in ms", |(alone, ..)| alone.millis(0.5));
    let rate = rounds.report(&format!("{connections} connections, orders/s"), |it| it.1.per_second);
    rounds.report("  their p99 in ms", |(_, loaded, _)| loaded.millis(0.99));
    rounds.report("peak resident MB", |(.., memory)| memory.map_or(f64::NAN, |it| it as f64 / 1e6));

    let (sql_alone, best_rate) = baseline::sweep(bench).await?;
    report::at_least("orders/s, to plain SQL's best", rate / best_rate, THROUGHPUT_RATIO_MIN);
    let latency = latency / sql_alone.millis(0.5);
    report::at_most("p50 of one connection, to plain SQL's", latency, LATENCY_RATIO_MAX);
    Ok(())
}

/// One connection's orders, with the database across a network.
pub async fn distant(bench: &Bench) -> Result<()> {
    let far = [("JOBLEDGER_DATABASE_URL", distance::far_from(&bench.database_url)?)];
    let rounds = Rounds::of(bench, async |bench| {
        let server = Server::start_with(bench, &far).await?;
        let alone = server.sustain(1).await?;
        server.finish().await.and(Ok(alone))
    });
    let label = format!("p50 in ms, {DELAY:?} from the database");
    rounds.await?.report(&label, |alone: &Measurement| alone.millis(0.5));
    Ok(())
}
