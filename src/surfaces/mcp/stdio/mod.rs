//! MCP over standard input and output, relayed to a server's `/mcp`.
//!
//! A brand that runs in this very process is reached over loopback too. That costs a hop, and in
//! return stdio has no answer of its own to drift. What it adds is a session: cancellation, and the
//! subscriptions and elicitations of the versions that have `initialize`.

mod elicitations;
mod pipes;
mod subscriptions;
mod upstream;

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};
use tokio::{
    sync::Semaphore,
    task::{AbortHandle, JoinSet},
};

use self::{elicitations::Elicitations, pipes::TooLong, subscriptions::Subscriptions};
pub use self::{pipes::Output, upstream::Upstream};
use super::{
    elicitation, headers,
    protocol::{self, Capabilities, Error, Incoming, Message},
};
use crate::operations::BODY_BYTES_MAX;

/// Past this many calls at once, the next line is not read until one ends.
const CALLS_AT_ONCE_MAX: usize = 256;

/// Relays until standard input ends and every call that it sent has been answered.
pub async fn relay(upstream: Upstream, output: Output) {
    let mut session = Session {
        subscriptions: Subscriptions::new(upstream.clone(), output.clone()),
        upstream,
        output,
        places: Arc::new(Semaphore::new(CALLS_AT_ONCE_MAX)),
        elicitations: None,
        calls: JoinSet::new(),
        listens: JoinSet::new(),
        by_id: HashMap::new(),
    };
    let mut lines = pipes::lines();
    while let Some(line) = lines.recv().await {
        session.forget_finished();
        match line {
            Ok(line) => session.take(&line).await,
            Err(TooLong) => {
                let limit = BODY_BYTES_MAX >> 20;
                let message = format!("A message is at most {limit} MiB. Name a file by its URL.");
                session.output.send(&Error::invalid_request(message).response("null")).await;
            }
        }
    }
    while session.calls.join_next().await.is_some() {}
}

struct Session {
    upstream: Upstream,
    output: Output,
    subscriptions: Subscriptions,
    /// `None` unless the client takes them.
    elicitations: Option<Elicitations>,
    places: Arc<Semaphore>,
    calls: JoinSet<()>,
    /// Requests that never end by themselves.
    listens: JoinSet<()>,
    by_id: HashMap<String, AbortHandle>,
}

impl Session {
    fn forget_finished(&mut self) {
        while self.calls.try_join_next().or_else(|| self.listens.try_join_next()).is_some() {}
        self.by_id.retain(|_, call| !call.is_finished());
    }

    async fn take(&mut self, line: &[u8]) {
        let text = match Incoming::read(line) {
            Ok(Incoming::One("")) => return,
            Ok(Incoming::One(text)) => text,
            Ok(Incoming::Batch(texts)) => return self.forward_batch(&texts).await,
            Err(error) => return self.output.send(&error.response("null")).await,
        };
        let message = match Message::read(text) {
            Ok(message) => message,
            Err((id, error)) => return self.output.send(&error.response(id)).await,
        };
        let has_session = message.params.meta.version.is_none();
        let (id, outcome) = match (message.id(), message.method()) {
            (None, "notifications/cancelled") => return self.cancel(&message),
            (None, _) => return,
            (Some(id), "initialize") if has_session => {
                return self.initialize(id, text, &message).await;
            }
            (Some(id), "resources/subscribe") if has_session => {
                (id, self.subscriptions.add(&message).await)
            }
            (Some(id), "resources/unsubscribe") if has_session => {
                (id, self.subscriptions.remove(&message))
            }
            (Some(id), _) => return self.forward(id, text, &message).await,
        };
        let response = outcome.map_or_else(|it| it.response(id), |()| protocol::response(id, "{}"));
        self.output.send(&response).await;
    }

    fn cancel(&mut self, message: &Message) {
        if let Some(call) = message.params.request_id.and_then(|id| self.by_id.remove(id.get())) {
            call.abort();
        }
    }

    /// Answered before the next line is read, so that it comes first even when lines are piped in.
    async fn initialize(&mut self, id: &str, text: &str, message: &Message<'_>) {
        let params = &message.params;
        let elicits = protocol::negotiate(params.protocol_version.as_deref()) >= elicitation::SINCE
            && params.capabilities.as_ref().is_some_and(Capabilities::has_url_elicitation);
        self.elicitations = elicits.then(Elicitations::default);
        let response = match self.upstream.send(text.into(), Vec::new()).await {
            Ok(mut messages) => messages.next().await.unwrap_or_else(|| Err(upstream::cut_short())),
            Err(error) => Err(error),
        };
        let response = response.unwrap_or_else(|error| error.response(id));
        let mut response: Value = response.parse().unwrap_or_default();
        if let Some(resources) = response.pointer_mut("/result/capabilities/resources") {
            *resources = json!({ "subscribe": true });
        }
        self.output.send(&response.to_string()).await;
    }

    async fn forward(&mut self, id: &str, text: &str, message: &Message<'_>) {
        let (answer_to, headers) = (id.to_owned(), headers::of(message));
        let call = self.call(text.into(), headers, move |error| error.response(answer_to)).await;
        let is_listen = message.method() == "subscriptions/listen";
        let tasks = if is_listen { &mut self.listens } else { &mut self.calls };
        self.by_id.insert(id.into(), tasks.spawn(call));
    }

    async fn forward_batch(&mut self, texts: &[&str]) {
        let ids = texts.iter().filter_map(|text| Message::read(text).ok()?.id().map(String::from));
        let ids: Vec<_> = ids.collect();
        let fail_each = move |error: Error| match ids.as_slice() {
            [] => error.response("null"),
            ids => format!(
                "[{}]",
                ids.iter().map(|id| error.response(id)).collect::<Vec<_>>().join(",")
            ),
        };
        let call = self.call(format!("[{}]", texts.join(",")), Vec::new(), fail_each).await;
        self.calls.spawn(call);
    }

    /// Waits for a place, and gives the work of sending `body` and passing on what comes back.
    async fn call<Fail: FnOnce(Error) -> String>(
        &self,
        body: String,
        mut headers: Vec<(&'static str, String)>,
        fail: Fail,
    ) -> impl Future<Output = ()> + use<Fail> {
        let place = self.places.clone().acquire_owned().await;
        let (upstream, output) = (self.upstream.clone(), self.output.clone());
        let elicitations = self.elicitations.clone();
        headers.extend(elicitations.as_ref().map(|_| (elicitation::HEADER, "url".into())));
        async move {
            let _place = place;
            let pass_on = async {
                let mut messages = upstream.send(body, headers).await?;
                while let Some(message) = messages.next().await {
                    let message = message?;
                    if let Some(request) =
                        elicitations.as_ref().and_then(|it| it.request_in(&message))
                    {
                        output.send(&request).await;
                    }
                    output.send(&message).await;
                }
                Ok(())
            };
            if let Err(error) = pass_on.await {
                output.send(&fail(error)).await;
            }
        }
    }
}
