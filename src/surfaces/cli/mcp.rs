//! `jobledger mcp`: MCP over standard input and output, for a client that launches its servers.

use std::{fs, path::PathBuf};

use anyhow::Context;
use clap::Args;
use serde_json::{Map, Value};
use url::Url;

use super::{
    brands,
    dev::Dev,
    environment,
    remote::{Remote, web_address},
};
use crate::{
    database::default_data_dir,
    handlers,
    operations::Toolset,
    surfaces::mcp::stdio::{self, Output, Upstream},
};

#[derive(Args)]
pub struct Mcp {
    /// Relay to this server instead of starting the brand [default: JOBLEDGER_URL, unless the
    /// brand or its data is named]
    #[arg(long, alias = "server", value_parser = web_address, conflicts_with = "Local")]
    url: Option<Url>,
    /// The buyer's key to call with [default: JOBLEDGER_KEY]
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// `sandbox` adds test clocks, the event feed and synthetic events, in test mode
    #[arg(long, default_value = "buyer", value_parser = toolset)]
    toolset: Toolset,
    #[command(flatten)]
    local: Local,
}

#[derive(Args)]
struct Local {
    /// The brand's folder [default: the current folder's brand, else the built-in lingua]
    #[arg(long, value_name = "DIR")]
    brand: Option<PathBuf>,
    /// Where the database is kept [default: the folder that `dev` uses for the brand]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The port on loopback for links and workers; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Leave the work to real workers
    #[arg(long)]
    no_simulate: bool,
}

fn toolset(word: &str) -> Result<Toolset, &'static str> {
    Toolset::from_word(word).ok_or("expected buyer or sandbox")
}

impl Mcp {
    pub async fn run(self) -> anyhow::Result<()> {
        let (output, writing) = Output::take_stdout()?;
        let served = self.serve(output).await;
        tokio::task::spawn_blocking(|| writing.join().ok()).await?;
        served
    }

    async fn serve(self, output: Output) -> anyhow::Result<()> {
        let key = self.api_key.clone().or_else(|| environment::variable("JOBLEDGER_KEY"));
        let toolset = self.toolset;
        let upstream = move |url: Url| {
            let remote = Remote::new(url, key)?;
            anyhow::Ok(Upstream::new(remote.http, &remote.url, toolset))
        };
        if let Some(url) = self.running_server().await? {
            stdio::relay(upstream(url)?, output).await;
            return Ok(());
        }
        let Local { brand, data, port, no_simulate } = self.local;
        let mut relaying = None;
        let dev = Dev { brand, port, data, no_simulate, rollback: false };
        dev.run_with(|ready| {
            let (relay, stop) = (stdio::relay(upstream(ready.url.parse()?)?, output), ready.stop);
            tracing::info!("running in test mode on {}", ready.url);
            relaying = Some(tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
                relay.await;
                stop.cancel();
            })));
            Ok(())
        })
        .await
    }

    /// The server that was named, or else a `dev` that already has this brand's data open.
    async fn running_server(&self) -> anyhow::Result<Option<Url>> {
        let Local { brand, data, .. } = &self.local;
        let variable = environment::variable("JOBLEDGER_URL");
        if let Some(url) = &self.url {
            return Ok(Some(url.clone()));
        }
        if let Some(text) = variable.filter(|_| brand.is_none() && data.is_none()) {
            return web_address(&text)
                .map(Some)
                .map_err(anyhow::Error::msg)
                .context("JOBLEDGER_URL");
        }
        let name = brands::here_or_built_in(brand.as_deref())?.settings.name;
        Ok(running_dev(data.clone().unwrap_or_else(|| default_data_dir(&name))).await)
    }
}

/// A stopped `dev` leaves its file behind, and another may have its port: only its own takes its key.
async fn running_dev(data_dir: PathBuf) -> Option<Url> {
    let credentials: Value =
        serde_json::from_slice(&fs::read(data_dir.join("credentials.json")).ok()?).ok()?;
    let url: Url = credentials["url"].as_str()?.parse().ok()?;
    let remote = Remote::new(url.clone(), credentials["buyer"].as_str().map(Into::into)).ok()?;
    remote.call(&handlers::money::BALANCE, &Map::new()).await.ok().map(|_| url)
}
