//! Ten times as many callers as the server takes from one buyer at once: small orders, and then bodies of a megabyte.
//!
//! Each caller orders again as soon as it is answered, or after `Retry-After` if it was refused.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{
    Bench,
    load::{self, Latencies},
    report,
    server::{ORDER, Server},
};

const TIMES_CAPACITY: usize = 10;
/// How many bodies of a megabyte a buyer has room for.
const LARGE_BODIES_AT_ONCE: usize = 14;
const RETRY_AFTER: Duration = Duration::from_secs(1);
const THROUGHPUT_RATIO_MIN: f64 = 0.5;
const REFUSAL_LATENCY_RATIO_MAX: f64 = 1.0;
const MEMORY_MEGABYTES_MAX: f64 = 400.0;

struct Tally {
    count: u64,
    latencies: Latencies,
}

pub async fn run(bench: &Bench) -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let capacity = bench.size.capacity;
    // A lone buyer gets 7/16 of them.
    let calls_at_once = (16 * capacity).div_ceil(7).to_string();
    let server = Server::start_with(bench, &[("JOBLEDGER_CALLS_AT_ONCE", calls_at_once)]).await?;
    let (usual, ..) = offer(bench, &server, capacity, ORDER).await?;
    let (rate, taken, refused) = offer(bench, &server, TIMES_CAPACITY * capacity, ORDER).await?;
    ensure!(refused.count > 0, "the server refused nothing");
    report::at_least("orders/s, to those at capacity", rate / usual, THROUGHPUT_RATIO_MIN);
    let latency = refused.latencies.median().div_duration_f64(taken.latencies.median());
    report::at_most("p50 of a 429, to that of a 202", latency, REFUSAL_LATENCY_RATIO_MAX);
    report::memory(server.peak_memory(), MEMORY_MEGABYTES_MAX);
    server.finish().await?;

    let server = Server::start(bench).await?;
    let large = format!("{}{ORDER}", " ".repeat((1 << 20) - ORDER.len()));
    offer(bench, &server, TIMES_CAPACITY * LARGE_BODIES_AT_ONCE.min(capacity), &large).await?;
    report::memory(server.peak_memory(), MEMORY_MEGABYTES_MAX);
    server.finish().await
}

/// Answers the orders taken each second, and the tallies of those taken and those refused.
async fn offer(
    bench: &Bench,
    server: &Server<'_>,
    callers: usize,
    order: &str,
) -> Result<(f64, Tally, Tally)> {
    let tallies = RefCell::new([(); 2].map(|()| Tally { count: 0, latencies: Latencies::new() }));
    let buyers = server.connect_many(callers).await?;
    let (start, time) = (Instant::now(), bench.size.measured);
    load::patiently(try_join_all(buyers.into_iter().map(async |mut buyer| {
        while start.elapsed() < time {
            let sent_at = Instant::now();
            let is_taken = buyer.offer(order).await?;
            {
                let tally = &mut tallies.borrow_mut()[usize::from(is_taken)];
                tally.count += 1;
                tally.latencies.record(sent_at.elapsed())?;
            }
            if !is_taken {
                tokio::time::sleep(RETRY_AFTER.min(time.saturating_sub(start.elapsed()))).await;
            }
        }
        Ok(())
    })))
    .await?;
    let [refused, taken] = tallies.into_inner();
    let rate = load::rate(taken.count, start);
    let label = format!("{callers} callers, {} bytes each", order.len());
    report::figure(label, format!("{rate:.0} orders/s, {}", taken.latencies));
    report::figure("  refused with 429", format!("{}, {}", refused.count, refused.latencies));
    Ok((rate, taken, refused))
}
