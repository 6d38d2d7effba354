//! `subscriptions/listen`: a notification each time one of some jobs changes.
//!
//! It is the buyer's event stream in other words, so it has that operation's limit, keep-alives and end at a
//! revocation or a shutdown.

use std::{collections::HashSet, future::ready};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Answer, Client,
    protocol::{self, Era, Error, Message, Outcome},
    resources,
};
use crate::{handlers::events, operations::Body, rules};

pub const SUBSCRIPTIONS_MAX: usize = 100;
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub const UPDATED: &str = "notifications/resources/updated";

/// A job's id, and the URI that the client knows it by.
type Followed = (String, String);

impl Client {
    pub(super) async fn listen(&self, message: &Message<'_>) -> Outcome<Answer> {
        let filter = message.params.notifications.as_ref();
        let uris = filter.map(|it| it.resource_subscriptions.as_slice()).unwrap_or_default();
        if uris.len() > SUBSCRIPTIONS_MAX {
            let message = format!("Listen to at most {SUBSCRIPTIONS_MAX} resources at a time.");
            return Err(Error::invalid_params(message));
        }
        let id = message.id().unwrap_or("null");
        let id_value: Value =
            id.parse().map_err(|_| Error::invalid_request("id must be Unicode text."))?;
        let meta = json!({ "io.modelcontextprotocol/subscriptionId": id_value });

        let jobs = self.own_jobs(uris).await?;
        let (agreed, updates) = match jobs.is_empty() {
            true => (json!({}), stream::empty().boxed()),
            false => {
                let uris: Value = jobs.iter().map(|(_, uri)| uri.as_str()).collect();
                (json!({ "resourceSubscriptions": uris }), self.updates(jobs, meta.clone()).await?)
            }
        };
        let first =
            protocol::notification(ACKNOWLEDGED, json!({ "_meta": meta, "notifications": agreed }));
        let last = protocol::response(id, &Era::Stateless.result(json!({ "_meta": meta }), None));
        let once = |message: String| stream::once(ready(protocol::event(&message)));
        Ok(Answer::Stream(once(first).chain(updates).chain(once(last)).boxed()))
    }

    /// The acknowledgment leaves out whatever else was asked for.
    async fn own_jobs(&self, uris: &[String]) -> Outcome<Vec<Followed>> {
        let mut jobs = Vec::new();
        for uri in uris {
            let Some((operation, Ok(mut arguments))) = resources::resolve(uri) else { continue };
            arguments.retain(|name, _| name == "id");
            let id = arguments["id"].as_str().unwrap_or_default().to_owned();
            match self.read(operation, Ok(arguments)).await {
                Ok(_) if operation.noun() == "job" => jobs.push((id, uri.clone())),
                Err(error) if !error.is_not_found() => return Err(error),
                _ => {}
            }
        }
        Ok(jobs)
    }

    async fn updates(
        &self,
        jobs: Vec<Followed>,
        meta: Value,
    ) -> Outcome<BoxStream<'static, Bytes>> {
        let newest = self.read(&events::LIST, Ok(events::newest())).await?;
        let arguments = newest.parse().ok().as_ref().and_then(events::from_now_on);
        let mut arguments = arguments.ok_or_else(|| rules::Error::fault("a list with no head"))?;
        if let [(only, _)] = jobs.as_slice() {
            arguments.insert("job".into(), only.as_str().into());
        }
        let response = self.call(&events::STREAM, Ok(arguments)).await;
        match response.body {
            Body::Stream { chunks, .. } => {
                Ok(chunks.map(move |frames| notify(&frames, &jobs, &meta)).boxed())
            }
            refusal => {
                let refusal = refusal.into_json().parse().map_err(rules::Error::fault)?;
                let error = Error::refused(response.status, refusal);
                Err(if response.status == 429 { Error { status: 429, ..error } } else { error })
            }
        }
    }
}

/// One notification for each followed job that these whole frames are about, or else a keep-alive.
fn notify(frames: &[u8], jobs: &[Followed], meta: &Value) -> Bytes {
    #[derive(Deserialize)]
    struct Event<'a> {
        job: Option<&'a str>,
    }
    let events =
        frames.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data: "));
    let changed: HashSet<_> =
        events.filter_map(|json| serde_json::from_slice::<Event>(json).ok()?.job).collect();
    let updates = jobs.iter().filter(|(id, _)| changed.contains(id.as_str())).map(|(_, uri)| {
        protocol::event(&protocol::notification(UPDATED, json!({ "_meta": meta, "uri": uri })))
    });
    match updates.collect::<Vec<_>>().concat() {
        none if none.is_empty() => Bytes::from_static(b":\n\n"),
        updates => updates.into(),
    }
}
