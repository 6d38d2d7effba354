//! A long log: ordering onto it, reading it, folding it again, and checking its export.
//!
//! The log is filled through the API, so the order rate is that of this very log.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use crate::{
    Bench,
    load::rate,
    reads, report,
    server::{Server, peak_memory_of},
};

const ORDER_RATIO_MIN: f64 = 0.8;
const KILOBYTES_PER_ORDER_MAX: f64 = 2.5;
const SERVER_MEGABYTES_MAX: f64 = 100.0;
const REBUILD_RATIO_MIN: f64 = 4.0;
const VERIFY_RATIO_MIN: f64 = 15.0;
const MEMORY_MEGABYTES_MAX: f64 = 200.0;
const MEMORY_POLL: Duration = Duration::from_millis(10);
/// Filling comes in rounds, since each must end within the load's patience.
const ORDERS_PER_ROUND: u64 = 100_000;

pub async fn run(bench: &Bench) -> Result<()> {
    let (connections, [short, long]) = (bench.size.connections, bench.size.log_lengths);
    // On a ledger of its own, since this many orders would pass the short log's length.
    let empty = Server::start(bench).await?;
    let when_empty = empty.sustain(connections).await?;
    report::figure("on an empty log", &when_empty);
    empty.finish().await?;

    let mut log = GrowingLog { server: Server::start(bench).await?, orders: 0, seconds: 0.0 };
    log.grow_to(short).await?;
    let on_short = reads::time(&log.server, short).await?;
    log.grow_to(long).await?;
    report::figure(format!("filling to {long} events"), format!("{:.0} orders/s", log.rate()));
    let when_long = log.server.sustain(connections).await?;
    report::figure("on the long log", &when_long);
    let kept_up = when_long.per_second / when_empty.per_second;
    report::at_least("to the empty log's rate", kept_up, ORDER_RATIO_MIN);
    // Before the rebuild, which packs the projections tighter than live writes do.
    let bytes = log.server.stored_bytes().await? as f64 / log.server.orders_taken() as f64;
    report::below("stored for each order", bytes / 1e3, KILOBYTES_PER_ORDER_MAX, " kB");
    reads::compare(&on_short, &reads::time(&log.server, long).await?);
    report::memory(log.server.peak_memory(), SERVER_MEGABYTES_MAX);

    log.judge("rebuild", &["rebuild"], REBUILD_RATIO_MIN).await?;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let path = folder.path().join("ledger.jsonl");
    let file = path.to_str().context("the target folder's name is not UTF-8")?;
    log.time("export", &["export", "--out", file]).await?;
    report::figure(
        "the export's size",
        format!("{:.0} MB", fs::metadata(file)?.len() as f64 / 1e6),
    );
    log.judge("verify --file", &["verify", "--file", file], VERIFY_RATIO_MIN).await?;
    log.time("verify, of the database", &["verify"]).await?;
    log.server.finish().await
}

struct GrowingLog<'a> {
    server: Server<'a>,
    orders: u64,
    /// How long they took to place.
    seconds: f64,
}

impl GrowingLog<'_> {
    async fn grow_to(&mut self, length: u64) -> Result<()> {
        while self.orders < length {
            let orders = ORDERS_PER_ROUND.min(length - self.orders);
            self.seconds += orders as f64 / self.server.place(orders).await?.per_second;
            self.orders += orders;
        }
        Ok(())
    }

    fn rate(&self) -> f64 {
        self.orders as f64 / self.seconds
    }

    async fn judge(&self, label: &str, arguments: &[&str], ratio_min: f64) -> Result<()> {
        let (per_second, memory) = self.time(label, arguments).await?;
        report::at_least("to the order rate", per_second / self.rate(), ratio_min);
        report::memory(memory, MEMORY_MEGABYTES_MAX);
        Ok(())
    }

    /// Runs a command over the whole log, and returns its events a second and its peak memory.
    async fn time(&self, label: &str, arguments: &[&str]) -> Result<(f64, Option<u64>)> {
        let (start, mut memory) = (Instant::now(), None);
        let mut process = self.server.command().args(arguments).spawn()?;
        // The system forgets a process's peak when it ends, so the last reading stands.
        let status = loop {
            memory = memory.max(peak_memory_of(&process));
            if let Ok(status) = tokio::time::timeout(MEMORY_POLL, process.wait()).await {
                break status?;
            }
        };
        ensure!(status.success(), "{label} failed");
        let per_second = rate(self.server.orders_taken(), start);
        report::figure(label, format!("{per_second:.0} events/s"));
        Ok((per_second, memory))
    }
}
