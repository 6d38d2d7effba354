//! A closed loop: each client sends its next order when the last one is answered.
//!
//! The server and the SQL baseline are driven and timed by this same code.

use std::{
    cell::{Cell, RefCell},
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use tokio::time::timeout;

use crate::{Size, report::millis};

/// A measurement that takes this long has hung.
const PATIENCE: Duration = Duration::from_secs(300);

/// A connection that can place orders.
pub trait Orderer {
    /// Places one, and fails unless it was taken.
    async fn order(&mut self) -> Result<()>;
}

pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn new() -> Self {
        Self(Histogram::new(3).expect("three significant figures are allowed"))
    }

    pub fn record(&mut self, latency: Duration) -> Result<()> {
        Ok(self.0.record(latency.as_micros().try_into()?)?)
    }

    pub fn median(&self) -> Duration {
        self.quantile(0.5)
    }

    fn quantile(&self, quantile: f64) -> Duration {
        Duration::from_micros(self.0.value_at_quantile(quantile))
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p50 {}, p99 {}", millis(self.median()), millis(self.quantile(0.99)))
    }
}

pub struct Measurement {
    pub latencies: Latencies,
    pub per_second: f64,
}

impl Measurement {
    pub fn millis(&self, quantile: f64) -> f64 {
        self.latencies.quantile(quantile).as_secs_f64() * 1e3
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} orders/s, {}", self.per_second, self.latencies)
    }
}

/// Orders for a set time, after a warm-up that is not counted.
pub async fn sustain(clients: &mut [impl Orderer], size: Size) -> Result<Measurement> {
    drive(clients, |_, elapsed| elapsed < size.warm_up).await?;
    drive(clients, |_, elapsed| elapsed < size.measured).await
}

/// Places exactly `orders`.
pub async fn place(clients: &mut [impl Orderer], orders: u64) -> Result<Measurement> {
    drive(clients, |sent, _| sent < orders).await
}

/// `goes_on` is given the orders sent so far and the time since the start.
pub async fn drive(
    clients: &mut [impl Orderer],
    goes_on: impl Fn(u64, Duration) -> bool,
) -> Result<Measurement> {
    let (sent, latencies) = (Cell::new(0), RefCell::new(Latencies::new()));
    let start = Instant::now();
    patiently(try_join_all(clients.iter_mut().map(async |client| {
        while goes_on(sent.get(), start.elapsed()) {
            sent.set(sent.get() + 1);
            let sent_at = Instant::now();
            client.order().await?;
            latencies.borrow_mut().record(sent_at.elapsed())?;
        }
        Ok(())
    })))
    .await?;
    Ok(Measurement { latencies: latencies.into_inner(), per_second: rate(sent.get(), start) })
}

/// How many a second `count` things since `start` come to.
pub fn rate(count: u64, start: Instant) -> f64 {
    count as f64 / start.elapsed().as_secs_f64()
}

pub async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.context("the benchmark hung")?
}
