//! One claimed step: the program runs while its lease is kept, and the server is told how it went.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::FutureExt;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json, value::RawValue};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Worker, fresh_key, program};
use crate::{
    handlers::{self, description::properties},
    operations::AnyOperation,
    surfaces::cli::remote::Refused,
};

const HEARTBEATS_PER_LEASE: u32 = 4;

#[derive(Deserialize)]
struct Item {
    id: String,
    job: String,
    submits: bool,
}

impl Worker {
    /// It fails only if the program cannot be started, since then no other step could be done either.
    pub(super) async fn step(self: Arc<Self>, json: Box<RawValue>) -> anyhow::Result<()> {
        let item: Item = serde_json::from_str(json.get())?;
        let command = &self.settings.command;
        let ran = tokio::select! {
            ran = program::run(command, json.get(), &self.remote) => ran,
            // A submission that is cut off may have happened, and a late receipt still counts.
            Some(lost) = self.keep_lease(&item).map(|lost| (!item.submits).then_some(lost)) => {
                tracing::warn!("{}: stopped the program: {lost:#}", item.job);
                return Ok(());
            }
        };
        let (printed, failure, not_started) = match ran {
            Ok(ran) => (ran.printed, ran.failure, Ok(())),
            Err(error) => (
                Map::from_iter([("_not_submitted".into(), true.into())]),
                Some(format!("The program could not start: {error}")),
                Err(error).with_context(|| format!("cannot run {}", command[0])),
            ),
        };
        match self.report(&item, printed, failure).await {
            Ok(None) => tracing::info!("{}: completed", item.job),
            Ok(Some(reason)) => tracing::warn!("{}: failed: {reason:?}", item.job),
            Err(error) => tracing::warn!("{}: the result was not taken: {error:#}", item.job),
        }
        not_started
    }

    /// Ends only when the claim is lost.
    async fn keep_lease(&self, item: &Item) -> anyhow::Error {
        let pause = Duration::from_secs(self.settings.lease_seconds.into()) / HEARTBEATS_PER_LEASE;
        loop {
            sleep(pause).await;
            if let Err(error) = self.tell(&handlers::work::HEARTBEAT, item, Map::new()).await {
                return error;
            }
        }
    }

    /// Gives the reason, if the step failed. An output that the server refuses fails it too.
    async fn report(
        &self,
        item: &Item,
        printed: Map<String, Value>,
        mut failure: Option<String>,
    ) -> anyhow::Result<Option<String>> {
        if failure.is_none() {
            let (mut arguments, output) = divide(printed.clone(), &handlers::work::COMPLETE);
            arguments.insert("output".into(), output.into());
            failure = misfit(self.tell(&handlers::work::COMPLETE, item, arguments).await)?;
        }
        let Some(reason) = failure else { return Ok(None) };
        let bare = Map::from_iter([("reason".into(), json!(reason))]);
        let mut arguments = bare.clone();
        arguments.extend(divide(printed, &handlers::work::FAIL).0);
        if misfit(self.tell(&handlers::work::FAIL, item, arguments).await)?.is_some() {
            self.tell(&handlers::work::FAIL, item, bare).await?;
        }
        Ok(Some(reason))
    }

    async fn tell(
        &self,
        operation: &AnyOperation,
        item: &Item,
        mut fields: Map<String, Value>,
    ) -> anyhow::Result<()> {
        fields.insert("id".into(), item.id.as_str().into());
        let (call, never) = ((&fields.into(), &*fresh_key()), CancellationToken::new());
        self.insist::<IgnoredAny>(operation, call, &never).await.map(drop)
    }
}

/// Tells a refusal of what the program printed from any other failure.
fn misfit(answer: anyhow::Result<()>) -> anyhow::Result<Option<String>> {
    match answer.as_ref().map_err(anyhow::Error::downcast_ref::<Refused>) {
        Err(Some(refused)) if matches!(refused.status.as_u16(), 400 | 413) => {
            Ok(Some(format!("The server refused the output: {refused}")))
        }
        _ => answer.map(|()| None),
    }
}

/// Takes the operation's own fields, such as `_cost_usd`, out of what was printed. No output's field can
/// start with an underscore.
fn divide(
    mut printed: Map<String, Value>,
    operation: &AnyOperation,
) -> (Map<String, Value>, Map<String, Value>) {
    let names = properties(operation.input.as_value());
    let own = names
        .filter_map(|it| Some((it.name.into(), printed.shift_remove(&format!("_{}", it.name))?)));
    (own.collect(), printed)
}
