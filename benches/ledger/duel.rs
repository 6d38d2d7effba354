//! Orders on two builds that run side by side and take the load in short turns.
//!
//! The machine's speed drifts by more in a few seconds than a small change is worth. Short turns in
//! the order ABBA cancel the drift, and the median of their ratios leaves out the disk's stalls.

use anyhow::Result;
use jobledger::database::Connector;
use url::Url;

use crate::{Bench, load, report, server::Server};

const DATABASE: &str = "rival";
const TURNS_EACH: u32 = 25;
/// Each starts both servers afresh, so its ratio owes nothing to another's.
const BOUTS_PER_ROUND: usize = 4;

pub async fn run(bench: &Bench) -> Result<()> {
    bench.database.get().await?.batch_execute(&format!("CREATE DATABASE {DATABASE}")).await?;
    let mut url = Url::parse(&bench.database_url)?;
    url.set_path(DATABASE);
    let elsewhere = Bench {
        database: Connector::new(url.as_str())?.pool(1),
        database_url: url.into(),
        ..bench.clone()
    };
    // With no rival it meets itself, which shows the noise.
    let rival = bench.rival.as_ref().unwrap_or(&bench.binary);
    let with_rival = |place: &Bench| Bench { binary: rival.clone(), ..place.clone() };
    let mut logarithms = Vec::new();
    for _ in 0..bench.size.rounds * BOUTS_PER_ROUND / 2 {
        logarithms.push(bout([bench, &with_rival(&elsewhere)]).await?.ln());
        logarithms.push(-bout([&with_rival(bench), &elsewhere]).await?.ln());
    }
    let count = logarithms.len() as f64;
    let mean = logarithms.iter().sum::<f64>() / count;
    let variance = logarithms.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let margin = 2.0 * (variance / count).sqrt();
    let [least, ratio, most] = [mean - margin, mean, mean + margin].map(f64::exp);
    let figure = format!("{ratio:.3} ({least:.3} to {most:.3}: two standard errors)");
    report::figure("orders/s, this build to the other", figure);
    Ok(())
}

/// The first build's rate over the second's.
async fn bout([first, second]: [&Bench; 2]) -> Result<f64> {
    let size = first.size;
    let servers = [Server::start(first).await?, Server::start(second).await?];
    let (mut sides, mut ratios) = (Vec::new(), Vec::new());
    for server in &servers {
        let mut clients = server.connect_many(size.connections).await?;
        load::drive(&mut clients, |_, elapsed| elapsed < size.warm_up).await?;
        sides.push(clients);
    }
    for order in [[0, 1], [1, 0]].into_iter().cycle().take(TURNS_EACH as usize) {
        let (goes_on, mut rates) = (|_, elapsed| elapsed < size.measured / TURNS_EACH, [0.0; 2]);
        for side in order {
            rates[side] = load::drive(&mut sides[side], goes_on).await?.per_second;
        }
        ratios.push(rates[0] / rates[1]);
    }
    drop(sides);
    for server in servers {
        server.finish().await?;
    }
    ratios.sort_by(f64::total_cmp);
    Ok(ratios[ratios.len() / 2])
}
