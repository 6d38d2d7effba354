//! `resources/subscribe`, as one `subscriptions/listen` to the server for each job.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Output, Upstream, upstream::Messages};
use crate::surfaces::mcp::{
    headers,
    listen::{ACKNOWLEDGED, SUBSCRIPTIONS_MAX, UPDATED},
    protocol::{
        self, CAPABILITIES_KEY, Error, INTERNAL_ERROR, Message, Outcome, RESOURCE_NOT_FOUND,
        STATELESS, VERSION_KEY,
    },
};

const RECONNECT_AFTER: Duration = Duration::from_secs(1);

pub struct Subscriptions {
    upstream: Upstream,
    output: Output,
    by_uri: HashMap<String, AbortOnDropHandle<()>>,
}

impl Subscriptions {
    pub fn new(upstream: Upstream, output: Output) -> Self {
        Self { upstream, output, by_uri: HashMap::new() }
    }

    /// Once this returns, no change is missed.
    pub async fn add(&mut self, message: &Message<'_>) -> Outcome<()> {
        let uri = message.require_subject("uri")?;
        if self.by_uri.len() >= SUBSCRIPTIONS_MAX && !self.by_uri.contains_key(uri) {
            let message =
                format!("A session has at most {SUBSCRIPTIONS_MAX} subscriptions. End one first.");
            return Err(Error::invalid_params(message));
        }
        let updates = listen(&self.upstream, uri).await?;
        let following = follow(self.upstream.clone(), self.output.clone(), uri.into(), updates);
        self.by_uri.insert(uri.into(), AbortOnDropHandle::new(tokio::spawn(following)));
        Ok(())
    }

    pub fn remove(&mut self, message: &Message) -> Outcome<()> {
        self.by_uri.remove(message.require_subject("uri")?);
        Ok(())
    }
}

async fn listen(upstream: &Upstream, uri: &str) -> Outcome<Messages> {
    const METHOD: &str = "subscriptions/listen";
    let params = json!({
        "_meta": { VERSION_KEY: STATELESS, CAPABILITIES_KEY: {} },
        "notifications": { "resourceSubscriptions": [uri] },
    });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": METHOD, "params": params });
    let headers = vec![(headers::VERSION, STATELESS.into()), (headers::METHOD, METHOD.into())];
    let mut messages = upstream.send(request.to_string(), headers).await?;
    let first = messages.next().await.unwrap_or_else(|| Err(super::upstream::cut_short()))?;
    let first: Value = first.parse().unwrap_or_default();
    if first["method"] != ACKNOWLEDGED {
        let code = first["error"]["code"].as_i64().and_then(|code| code.try_into().ok());
        let message = first["error"]["message"].as_str().unwrap_or_default();
        return Err(Error::new(code.unwrap_or(INTERNAL_ERROR), message));
    }
    if first["params"]["notifications"]["resourceSubscriptions"][0] != uri {
        let message = "Only your own jobs can be followed. resources/list has them.";
        return Err(Error::new(RESOURCE_NOT_FOUND, message).with(json!({ "uri": uri })));
    }
    Ok(messages)
}

/// Outlasts a restart of the server. The job may have changed meanwhile, so the client is told it did.
async fn follow(upstream: Upstream, output: Output, uri: String, mut updates: Messages) {
    let updated = protocol::notification(UPDATED, json!({ "uri": uri }));
    loop {
        while let Some(Ok(message)) = updates.next().await {
            if message.parse::<Value>().is_ok_and(|message| message["method"] == UPDATED) {
                output.send(&updated).await;
            }
        }
        updates = loop {
            sleep(RECONNECT_AFTER).await;
            match listen(&upstream, &uri).await {
                Ok(updates) => break updates,
                Err(error) if error.code == INTERNAL_ERROR => {}
                Err(error) => {
                    return tracing::warn!("no longer following {uri}: {}", error.message);
                }
            }
        };
        output.send(&updated).await;
    }
}
