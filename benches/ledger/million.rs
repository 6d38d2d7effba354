//! A long log: folding it again, and checking its export.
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
    report,
    server::{Server, peak_memory_of},
};

const REBUILD_RATIO_MIN: f64 = 4.0;
const VERIFY_RATIO_MIN: f64 = 15.0;
const MEMORY_MEGABYTES_MAX: f64 = 200.0;
const MEMORY_POLL: Duration = Duration::from_millis(10);
/// Filling comes in rounds, since each must end within the load's patience.
const ORDERS_PER_ROUND: u64 = 100_000;

pub async fn run(bench: &Bench) -> Result<()> {
    let mut log = GrowingLog { server: Server::start(bench).await?, orders: 0, seconds: 0.0 };
    // A read that must not slow down as the log grows is timed after each of these.
    for length in bench.size.log_lengths {
        log.grow_to(length).await?;
        report::figure(
            format!("filling to {length} events"),
            format!("{:.0} orders/s", log.rate()),
        );
    }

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
        let per_second = rate(self.orders, start);
        report::figure(label, format!("{per_second:.0} events/s"));
        Ok((per_second, memory))
    }
}
