//! Timers beside orders: a great many that fall due together, and as many that do not.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{Bench, load, report, server::Server};

const ORDER_RATIO_MIN: f64 = 0.5;
const IDLE_COST_PERCENT_MAX: f64 = 10.0;
/// Past the 48 hours that the built-in Service has to deliver.
const HOURS_UNTIL_ALL_ARE_LATE: i32 = 49;
const POLL: Duration = Duration::from_millis(50);

/// Every job of a backlog becomes late at once, while orders keep coming at full load.
pub async fn due(bench: &Bench) -> Result<()> {
    let (server, timers) = (Server::start(bench).await?, bench.size.backlog_events);
    let alone = server.fill().await?;
    report::figure("orders, with no timer due", &alone);

    let mut buyers = server.connect_many(bench.size.connections).await?;
    server.skip(HOURS_UNTIL_ALL_ARE_LATE).await?;
    let (start, is_firing) = (Instant::now(), Cell::new(true));
    let firing = load::patiently(async {
        while server.has_timers_due().await? {
            tokio::time::sleep(POLL).await;
        }
        is_firing.set(false);
        Ok(load::rate(timers, start))
    });
    let (per_second, beside) =
        tokio::try_join!(firing, load::drive(&mut buyers, |_, _| is_firing.get()))?;
    let ended = server.count("job.ended").await?;
    ensure!(ended == timers, "{timers} jobs were late, and {ended} were ended");

    report::figure(format!("{timers} timers"), format!("{per_second:.0} a second"));
    report::figure("orders meanwhile", &beside);
    report::at_least(
        "to their rate with none due",
        beside.per_second / alone.per_second,
        ORDER_RATIO_MIN,
    );
    drop(buyers);
    server.finish().await
}

/// Each open job has a timer, so a backlog of orders is as many timers that are not due.
pub async fn idle(bench: &Bench) -> Result<()> {
    let mut best = [0.0_f64; 2];
    // In turns, so that a slow spell of the machine falls on both.
    for _ in 0..bench.size.rounds {
        for (has_backlog, best) in [false, true].into_iter().zip(&mut best) {
            let server = Server::start(bench).await?;
            if has_backlog {
                server.fill().await?;
            }
            *best = best.max(server.sustain(bench.size.connections).await?.per_second);
            server.finish().await?;
        }
    }
    let ([empty, waiting], timers) = (best, bench.size.backlog_events);
    report::figure("from an empty ledger", format!("{empty:.0} orders/s"));
    report::figure(format!("after {timers} timers are set"), format!("{waiting:.0} orders/s"));
    report::below("cost to orders", 100.0 * (1.0 - waiting / empty), IDLE_COST_PERCENT_MAX, "%");
    Ok(())
}
