//! The command line.

mod admin;
mod audit;
mod brands;
mod dev;
mod environment;
mod events;
mod follow;
mod mcp;
mod operations;
mod progress;
mod remote;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

/// An event-sourced job ledger on PostgreSQL.
#[derive(Parser)]
#[command(name = "jobledger", version)]
struct Arguments {
    /// How much to log, on standard error: off, error, warn, info or debug
    #[arg(
        long,
        env = "JOBLEDGER_LOG",
        default_value = "info",
        global = true,
        value_name = "LEVEL"
    )]
    log: LevelFilter,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a brand in test mode on this machine, with its own PostgreSQL
    Dev(dev::Dev),
    /// Run a brand against JOBLEDGER_DATABASE_URL
    Serve(serve::Serve),
    /// Serve MCP over standard input and output, for a client that launches its servers
    Mcp(mcp::Mcp),
    /// Write a brand folder to start from
    Init(brands::Init),
    /// Print a new operator key
    Bootstrap(admin::Bootstrap),
    /// Print a single-use sign-in link, for an owner or a member
    Login(admin::Login),
    /// Rebuild every projection from the log
    Rebuild(admin::Rebuild),
    /// Check the log, its files, the holds and every projection row
    Verify(audit::Verify),
    /// Write the whole ledger to a file that anyone can verify
    Export(audit::Export),
    /// Restore an export into an empty schema
    Import(audit::Import),
    /// Read a running server's feed
    #[command(subcommand)]
    Events(events::Events),
    /// Post a running server's events to your own, signed as webhooks are
    Listen(events::Listen),
    /// Print every operation: its route, callers, effect and tool
    Operations(operations::Operations),
}

/// Runs the `jobledger` command. It exits with 1 on a failure and 2 on misuse.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // Below a warning, libraries log statements and their parameters.
    let levels = Targets::new()
        .with_default(arguments.log.min(LevelFilter::WARN))
        .with_target("jobledger", arguments.log);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(levels).init();

    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    match runtime.and_then(|runtime| runtime.block_on(arguments.command.run())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            match error.downcast_ref::<crate::rules::Refusal>() {
                Some(refusal) => eprintln!("error: {}", refusal.reason),
                None => eprintln!("error: {error:#}"),
            }
            ExitCode::FAILURE
        }
    }
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Dev(command) => command.run().await,
            Self::Serve(command) => command.run().await,
            Self::Mcp(command) => command.run().await,
            Self::Init(command) => command.run(),
            Self::Bootstrap(command) => command.run().await,
            Self::Login(command) => command.run().await,
            Self::Rebuild(command) => command.run().await,
            Self::Verify(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Import(command) => command.run().await,
            Self::Events(command) => command.run().await,
            Self::Listen(command) => command.run().await,
            Self::Operations(command) => command.run(),
        }
    }
}
