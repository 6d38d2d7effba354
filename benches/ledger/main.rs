//! The benchmarks: the built server, over HTTP, on a PostgreSQL with fsync on.
//!
//! `cargo bench` runs all but three, and `cargo bench -- orders feed` runs those named. Machines differ,
//! so each target is a ratio to a figure from the same run. A missed target is printed; a wrong answer
//! fails the run. `cargo test --bench ledger` runs a tiny version, to show that they still work.

mod audit;
mod baseline;
mod close;
mod crowd;
mod distance;
mod duel;
mod feed;
mod http;
mod jobs;
mod load;
mod mcp;
mod nodes;
mod orders;
mod overload;
mod reads;
mod receiver;
mod relay;
mod report;
mod rounds;
mod scale;
mod search;
mod server;
mod timers;
mod webhooks;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use jobledger::database::{Connector, Embedded};

const SCENARIOS: &[&str] = &[
    "orders",
    "buyers",
    "distant",
    "jobs",
    "nodes",
    "mcp",
    "webhook-drain",
    "webhook-latency",
    "feed",
    "crowd",
    "overload",
    "timers-due",
    "timers-idle",
    "rebuild",
    "million",
    "search",
    "close",
    "relay",
    "scale",
    "duel",
];
/// These run only when they are named. They need nats-server, 20 GB of disk and another build, in that order.
const UNUSUAL: [&str; 3] = ["relay", "scale", "duel"];

/// How much work a run does.
#[derive(Clone, Copy)]
struct Size {
    connections: usize,
    warm_up: Duration,
    measured: Duration,
    backlog_events: u64,
    latency_samples: u64,
    /// How many idle watches there are in a crowd, and how many idle streams.
    crowd: usize,
    rounds: usize,
    /// How many calls the overloaded server takes at once.
    capacity: usize,
    /// A small one and a large one, in buyers and events.
    businesses: [(u64, u64); 2],
    /// The same, for the one whose feed is searched, and whose month is closed.
    searched: (u64, u64),
}

const FULL: Size = Size {
    connections: 256,
    warm_up: Duration::from_secs(1),
    measured: Duration::from_secs(5),
    backlog_events: 100_000,
    latency_samples: 300,
    crowd: 1000,
    rounds: 5,
    capacity: 1024,
    businesses: [(100, 10_000), (100_000, 10_000_000)],
    searched: (30_000, 1_000_000),
};

const TINY: Size = Size {
    connections: 8,
    warm_up: Duration::from_millis(50),
    measured: Duration::from_millis(200),
    backlog_events: 250,
    latency_samples: 5,
    crowd: 10,
    rounds: 1,
    capacity: 8,
    businesses: [(2, 60), (20, 600)],
    searched: (20, 600),
};

/// What the scenarios share.
#[derive(Clone)]
struct Bench {
    size: Size,
    binary: PathBuf,
    /// Another build, to measure in turns with this one.
    rival: Option<PathBuf>,
    database_url: String,
    database: deadpool_postgres::Pool,
}

// One thread: the load shares its cores with the server and the database.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (flags, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    for name in &names {
        let is_known = SCENARIOS.iter().any(|scenario| scenario.starts_with(name));
        ensure!(is_known, "no scenario starts with {name}; there are {}", SCENARIOS.join(", "));
    }
    // Cargo passes --bench under `cargo bench`, and not under `cargo test`.
    let is_full = flags.iter().any(|flag| flag == "--bench");
    let size = if is_full {
        FULL
    } else {
        println!("This is a tiny run: its figures and verdicts mean nothing.");
        TINY
    };

    // Not in /tmp: that is often memory, where fsync costs nothing.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let postgres = Embedded::start(&folder.path().join("postgres")).await?;
    let database_url = postgres.url().to_string();
    let database = Connector::new(&database_url)?.pool(baseline::CLIENTS_MAX);
    let binary = env!("CARGO_BIN_EXE_jobledger").into();
    let rival = std::env::var_os("JOBLEDGER_COMPARE_WITH").map(PathBuf::from);
    let bench = Bench { size, binary, rival, database_url, database };
    bench.describe().await?;

    for &scenario in SCENARIOS {
        let is_usual = !UNUSUAL.contains(&scenario);
        if (names.is_empty() && is_usual) || names.iter().any(|name| scenario.starts_with(name)) {
            println!("\n{scenario}");
            bench.run(scenario).await?;
        }
    }
    postgres.stop().await;
    Ok(())
}

impl Bench {
    async fn run(&self, scenario: &str) -> Result<()> {
        match scenario {
            "orders" => orders::run(self).await,
            "jobs" => jobs::run(self).await,
            "nodes" => nodes::run(self).await,
            "mcp" => mcp::run(self).await,
            "webhook-drain" => webhooks::drain(self).await,
            "webhook-latency" => webhooks::latency(self).await,
            "feed" => feed::catch_up(self).await,
            "crowd" => crowd::run(self).await,
            "overload" => overload::run(self).await,
            "rebuild" => audit::rebuild(self).await,
            "million" => audit::million(self).await,
            "buyers" => search::orders_of_many(self).await,
            "search" => search::run(self).await,
            "close" => close::run(self).await,
            "relay" => relay::run(self).await,
            "scale" => scale::run(self).await,
            "duel" => duel::run(self).await,
            "distant" => orders::distant(self).await,
            "timers-due" => timers::due(self).await,
            "timers-idle" => timers::idle(self).await,
            _ => unreachable!("every scenario has an arm"),
        }
    }

    /// Prints what the figures depend on, and refuses a database that does not wait for its disk.
    async fn describe(&self) -> Result<()> {
        let query = "SELECT current_setting('server_version'), \
            current_setting('fsync') = 'on' AND current_setting('synchronous_commit') = 'on'";
        let row = self.database.get().await?.query_one(query, &[]).await?;
        ensure!(row.get::<_, bool>(1), "fsync and synchronous_commit must be on");
        let (version, cores) = (row.get::<_, &str>(0), std::thread::available_parallelism()?);
        println!("PostgreSQL {version}, fsync on; {cores} cores for it, the server and the load");
        Ok(())
    }

    /// Empties `schema` and flushes, so that no measurement pays for the writes of the one before.
    async fn clear(&self, schema: &str) -> Result<()> {
        let client = self.database.get().await?;
        client.batch_execute(&format!("DROP SCHEMA IF EXISTS {schema} CASCADE")).await?;
        Ok(client.batch_execute("CHECKPOINT").await?)
    }
}
