//! `jobledger work`: any program as a worker.
//!
//! It runs once for each step, which costs a process and lets it be written with no library at all.

mod program;
mod step;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use clap::{Args, value_parser};
use jobledger_schema::Role;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::remote::{Refused, Remote, Target, with_key};
use crate::{handlers, operations::AnyOperation};

/// While a claim waits, the slots of steps that end go unused.
const CLAIM_WAIT_SECONDS: u32 = 3;
const RETRY_EVERY: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Work {
    /// The Service to work on; repeat it for more
    #[arg(long, value_name = "ID", required = true)]
    service: Vec<String>,
    /// How many steps to run at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=100))]
    concurrency: u8,
    /// How long a step stays claimed after this worker was last heard from
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    lease_seconds: u32,
    #[command(flatten)]
    target: Target,
    /// The program: it reads one work item on stdin, and prints the output, a JSON object
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
}

struct Worker {
    settings: Work,
    remote: Remote,
}

#[derive(Deserialize)]
struct Claimed {
    data: Vec<Box<RawValue>>,
}

impl Work {
    pub async fn run(self) -> anyhow::Result<()> {
        let worker = Arc::new(Worker { remote: self.target.find(Role::Worker)?, settings: self });
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let stopping = CancellationToken::new();
        let signals = async {
            loop {
                tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
                anyhow::ensure!(!stopping.is_cancelled(), "stopped with steps still under way");
                tracing::info!("finishing the steps under way; signal again to stop them");
                stopping.cancel();
            }
        };
        tokio::select! { done = worker.work(&stopping) => done, forced = signals => forced }
    }
}

impl Worker {
    /// Whatever stops the claiming, the steps under way are finished first.
    async fn work(self: Arc<Self>, stopping: &CancellationToken) -> anyhow::Result<()> {
        let mut running = JoinSet::new();
        let mut outcome = self.keep_claiming(&mut running, stopping).await;
        while let Some(ended) = running.join_next().await {
            outcome = outcome.and(ended?);
        }
        outcome
    }

    async fn keep_claiming(
        self: &Arc<Self>,
        running: &mut JoinSet<anyhow::Result<()>>,
        stopping: &CancellationToken,
    ) -> anyhow::Result<()> {
        let Work { service, concurrency, .. } = &self.settings;
        // A wrong address is told at once. Later, the server is waited for.
        self.remote.definitions().await?;
        tracing::info!("working on {} for {}", service.join(", "), self.remote.url);
        while !stopping.is_cancelled() {
            let free = usize::from(*concurrency) - running.len();
            let ended = if free == 0 { running.join_next().await } else { running.try_join_next() };
            if let Some(ended) = ended {
                ended??;
                continue;
            }
            let claimed = self.claim(free, stopping).await?;
            for item in claimed.into_iter().flat_map(|claimed| claimed.data) {
                running.spawn(self.clone().step(item));
            }
        }
        Ok(())
    }

    /// Waits for up to `max` steps. A stop ends the wait at once, and strands no step.
    async fn claim(
        &self,
        max: usize,
        stopping: &CancellationToken,
    ) -> anyhow::Result<Option<Claimed>> {
        let (Work { service, lease_seconds, .. }, key) = (&self.settings, fresh_key());
        let ask = async |wait: u32| {
            let wanted = json!({"services": service, "max": max, "wait": wait, "lease_seconds": lease_seconds});
            self.insist::<Claimed>(&handlers::work::CLAIM, (&wanted, &key), stopping).await
        };
        if let Some(claimed) = stopping.run_until_cancelled(ask(CLAIM_WAIT_SECONDS)).await {
            return claimed;
        }
        // The server may not have seen us hang up. A claim that does not wait uses the key up, so
        // the first can no longer be granted. If it already was, asking again gives its answer.
        match ask(0).await {
            Err(error)
                if error.downcast_ref().is_some_and(|it: &Refused| it.has_code("key_reused")) =>
            {
                ask(CLAIM_WAIT_SECONDS).await
            }
            claimed => claimed,
        }
    }

    /// Calls an operation until it answers or refuses, under one idempotency key. `None` is giving up.
    async fn insist<T: serde::de::DeserializeOwned>(
        &self,
        operation: &AnyOperation,
        (arguments, key): (&Value, &str),
        give_up: &CancellationToken,
    ) -> anyhow::Result<Option<T>> {
        let arguments = arguments.as_object().context("no arguments")?;
        let mut is_reported = false;
        loop {
            match self
                .remote
                .json(with_key(self.remote.request(operation, arguments), Some(key)))
                .await
            {
                Ok(answer) => return Ok(Some(answer)),
                Err(error) if Refused::is_final(&error) => return Err(error),
                Err(_) if give_up.is_cancelled() => return Ok(None),
                Err(_) if is_reported => {}
                Err(error) => tracing::warn!("{}: {error:#}; trying again", operation.name),
            }
            is_reported = true;
            sleep(RETRY_EVERY).await;
        }
    }
}

fn fresh_key() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
