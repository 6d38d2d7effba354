//! Progress notifications, while a call waits.
//!
//! `progress` must rise, and a worker's own figure starts again with each step and attempt. So it is
//! the seconds waited, and what the worker last reported is the message.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use jobledger_schema::JobId;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Client,
    call::ToolCall,
    protocol::{self, Message},
};
use crate::{log::Subscription, operations::tools::Tools};

/// Well within the time after which a client gives up on a silent call.
const SILENCE_MAX: Duration = Duration::from_secs(2);
const PAUSE_MIN: Duration = Duration::from_millis(100);
const MESSAGE_CHARACTERS_MAX: usize = 1_000;

impl Client {
    /// The call as a stream of events, if it may wait and its client asked for progress.
    pub(super) fn with_progress(
        &self,
        message: &Message,
        tools: &Arc<Tools>,
        call: &ToolCall,
    ) -> Option<BoxStream<'static, Bytes>> {
        let token = message.params.meta.progress_token.as_ref().filter(|_| self.takes_streams)?;
        let arguments = call.arguments.as_ref().ok()?;
        arguments.get("wait")?.as_f64().filter(|seconds| *seconds > 0.0)?;
        let job = arguments.get("id").and_then(|id| JobId::deserialize(id).ok());
        let reporter = Reporter {
            client: self.clone(),
            token: token.clone(),
            job: job.map(|job| (job, self.node.heartbeats(job))),
            started: None,
            message: None,
        };
        let notifications = stream::unfold(reporter, |mut reporter| async {
            Some((reporter.next().await, reporter))
        });

        let (client, tools, id) = (self.clone(), tools.clone(), message.id()?.to_owned());
        let call = ToolCall { arguments: call.arguments.clone(), ..*call };
        let response = async move { protocol::response(&id, &client.run(&tools, call).await.0) };
        let both = (notifications.boxed(), Box::pin(response));
        let events = stream::unfold(Some(both), |both| async {
            let (mut notifications, mut response) = both?;
            Some(tokio::select! {
                biased;
                Some(next) = notifications.next() => (next, Some((notifications, response))),
                last = &mut response => (last, None),
            })
        });
        Some(events.map(|message| protocol::event(&message)).boxed())
    }
}

struct Reporter {
    client: Client,
    token: Value,
    job: Option<(JobId, Subscription)>,
    started: Option<Instant>,
    message: Option<String>,
}

impl Reporter {
    /// The first comes at once, and each later one after a heartbeat or a silence.
    async fn next(&mut self) -> String {
        let waited = match self.started {
            None => Duration::ZERO,
            Some(started) => {
                sleep(PAUSE_MIN).await;
                self.wait_for_news(started.elapsed() < SILENCE_MAX).await;
                started.elapsed()
            }
        };
        self.started.get_or_insert_with(Instant::now);
        let message = self.message.as_deref().unwrap_or("Waiting.");
        let params = json!({
            "progressToken": self.token,
            "progress": waited.as_millis() as f64 / 1000.0,
            "message": format!("{message:.MESSAGE_CHARACTERS_MAX$}"),
        });
        protocol::notification("notifications/progress", params)
    }

    /// `is_early` also looks for a heartbeat from before the call.
    async fn wait_for_news(&mut self, is_early: bool) {
        let Some((job, heartbeats)) = &self.job else { return sleep(SILENCE_MAX).await };
        if timeout(SILENCE_MAX, heartbeats.changed()).await.is_ok() || is_early {
            let Client { node, credential, .. } = &self.client;
            let read = async { node.progress_message(&node.agent(credential).await?, *job).await };
            self.message = read.await.ok().flatten();
        }
    }
}
