//! How fast one watch drains a backlog, and how soon a webhook follows its order.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::{
    Bench,
    http::member,
    load::{Latencies, Orderer, patiently, rate},
    receiver::Receiver,
    report,
    server::Server,
};

const DRAIN_RATIO_MIN: f64 = 1.0;
const LATENCY_RATIO_MAX: f64 = 3.0;
/// Light load is one order at a time, with this pause after each.
const PAUSE: Duration = Duration::from_millis(10);

pub async fn drain(bench: &Bench) -> Result<()> {
    let backlog = bench.size.backlog_events;
    let server = Server::start(bench).await?;
    let orders = server.fill().await?;
    report::figure(format!("placing {backlog} orders"), &orders);

    let mut receiver = Receiver::start().await?;
    let start = Instant::now();
    server.connect().await?.watch(receiver.address, "job.ordered").await?;
    patiently(async {
        let mut seqs = HashSet::new();
        while (seqs.len() as u64) < backlog {
            let seq: i64 = member(&receiver.next().await?.event, "seq")?.parse()?;
            ensure!(seqs.insert(seq), "event {seq} came twice, with no crash or lost reply");
        }
        Ok(())
    })
    .await?;
    let per_second = rate(backlog, start);
    report::figure("one watch draining them", format!("{per_second:.0} events/s"));
    report::at_least("to the order rate", per_second / orders.per_second, DRAIN_RATIO_MIN);
    server.finish().await
}

pub async fn latency(bench: &Bench) -> Result<()> {
    let server = Server::start(bench).await?;
    let mut buyer = server.connect().await?;
    let samples = bench.size.latency_samples;

    // Before there is a watch, so that a slow dispatcher cannot loosen its own target.
    let mut orders = Latencies::new();
    for _ in 0..samples {
        let sent_at = Instant::now();
        buyer.order().await?;
        orders.record(sent_at.elapsed())?;
        sleep(PAUSE).await;
    }
    report::figure("one order, at light load", &orders);

    let mut receiver = Receiver::start().await?;
    buyer.watch(receiver.address, "job.ordered").await?;
    for _ in 0..samples {
        patiently(receiver.next()).await?;
    }
    let mut webhooks = Latencies::new();
    for _ in 0..samples {
        sleep(PAUSE).await;
        let job = buyer.order_job().await?;
        let answered_at = Instant::now();
        let arrival = patiently(receiver.next()).await?;
        ensure!(member(&arrival.event, "job")? == member(&job, "id")?, "another job's event came");
        webhooks.record(arrival.at.saturating_duration_since(answered_at))?;
    }
    report::figure("from its answer to its webhook", &webhooks);
    let ratio = webhooks.median().div_duration_f64(orders.median());
    report::at_most("p50, to one order's", ratio, LATENCY_RATIO_MAX);
    server.finish().await
}
