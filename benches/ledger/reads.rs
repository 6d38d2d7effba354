//! The reads that must not slow down as the log grows.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::{
    http::member,
    load::Latencies,
    report::{self, millis},
    server::Server,
};

const RATIO_MAX: f64 = 2.0;
const WARM_UP_CALLS: usize = 8;
const MEASURED_CALLS: usize = 31;

/// `JOB`, `SEQ` and `TIME` are those of the order halfway through the log, and `BUYER` is its buyer.
const PATHS: &[&str] = &[
    "/jobs/JOB",
    "/jobs/JOB?as_of=SEQ",
    "/jobs",
    "/jobs?starting_after=JOB",
    "/jobs?status=accepted",
    "/events?after=SEQ",
    "/events?types=payment.*",
    "/watches",
    "/subjects",
    "/subscriptions",
    "/clocks",
    "/owner/buyers",
    "/owner/buyer_balances?name=nobody",
    "/owner/jobs?key=unused",
    "/owner/keys",
    "/owner/log?after=SEQ",
    "/owner/balances",
    "/owner/balances?as_of=SEQ",
    "/owner/balances?as_of=TIME",
    "/owner/holds",
    "/owner/holds?buyer=BUYER&starting_after=JOB",
    "/owner/transfers",
    "/owner/transfers?job=JOB",
    "/owner/transfers?account=cash",
    "/owner/transfers?account=held:BUYER&to=TIME",
    "/owner/statement?account=buyer:BUYER&from=TIME",
    "/console",
    "/console/jobs",
    "/console/jobs/JOB",
    "/console/feed",
    "/console/balances",
    "/console/statement",
    "/console/statement?account=buyer:BUYER",
    "/console/watches",
    "/console/tasks",
    "/console/clocks",
    "/console/buyers",
    "/console/keys",
];

/// The median time of each path, for an operator, on a log of that many `events`.
pub async fn time(server: &Server<'_>, events: u64) -> Result<Vec<Duration>> {
    let mut operator = server.connect().await?;
    let halfway =
        operator.audit(&format!("/events?after={}&limit=1&types=job.ordered", events / 2)).await?;
    let mut places = Vec::new();
    for (name, field) in [("JOB", "job"), ("SEQ", "seq"), ("TIME", "created"), ("BUYER", "buyer")] {
        places.push((name, member(&halfway, field)?));
    }
    let mut medians = Vec::new();
    for path in PATHS {
        let path = places.iter().fold(path.to_string(), |path, (name, it)| path.replace(name, it));
        let mut latencies = Latencies::new();
        for call in 0..WARM_UP_CALLS + MEASURED_CALLS {
            let start = Instant::now();
            operator.audit(&path).await.with_context(|| path.clone())?;
            if call >= WARM_UP_CALLS {
                latencies.record(start.elapsed())?;
            }
        }
        medians.push(latencies.median());
    }
    Ok(medians)
}

pub fn compare(on_short: &[Duration], on_long: &[Duration]) {
    for (path, (&short, &long)) in PATHS.iter().zip(on_short.iter().zip(on_long)) {
        report::figure(path, format!("{}, then {}", millis(short), millis(long)));
        report::at_most("  to the short log's", long.div_duration_f64(short), RATIO_MAX);
    }
}
